"""The sketches on long, thin graphs, where the later hops send only the registers that rose."""

from unittest.mock import patch

import numpy as np
import pytest
from effort import examples
from graphs import SMALL, Setup, answers, samples, setups, under
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.algorithms.centrality import hyperball
from shoal.graph.tuning import Tuning
from shoal.runtime.events import listening


def estimates(graph, registers):
    result = graph.harmonic_centrality(registers=registers, seed=2)
    hops = graph.effective_diameter(0.7, registers=registers, seed=2)
    return answers(result), result.supersteps, hops


def assert_as_the_program_alone(make, setup, supersteps, registers):
    with patch.object(hyperball, "_WIDE_SUPERSTEPS", None):
        harmonic, count, hops = estimates(make(), registers)
    with patch.object(hyperball, "_WIDE_SUPERSTEPS", supersteps), under(setup):
        assert estimates(make(), registers) == (harmonic, count, pytest.approx(hops))


@examples(25)
@given(samples(), setups, st.integers(1, 3), st.sampled_from([16, 300]))
def test_the_estimates_do_not_depend_on_where_the_program_stops(sample, setup, supersteps, registers):
    assert_as_the_program_alone(sample.graph, setup, supersteps, registers)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize(
    "setup",
    [SMALL, SMALL._replace(workers=2), SMALL._replace(budget=30_000)],
    ids=["alone", "on a group", "with no room"],
)
def test_a_chain_between_two_stars(setup, directed):
    """All of one star's registers reach the other's leaves in the same hop."""
    edges = [(hop, hop + 1) for hop in range(50)]
    edges += [edge for leaf in range(100, 400) for edge in ((leaf, 0), (50, -leaf))]
    assert_as_the_program_alone(lambda: shoal.Graph(edges, directed=directed), setup, 32, 64)


def test_a_long_chain_takes_few_barriers_and_keeps_within_the_error():
    count, heard = 100_000, []
    ids = np.random.default_rng(0).permutation(count)
    with under(Setup(2, Tuning(), budget=1 << 30)), listening(heard.append):
        chain = shoal.Graph({"source": ids[:-1], "target": ids[1:]}, directed=False)
        result = chain.harmonic_centrality(registers=32)
    assert result.supersteps > count // 2
    assert sum(progress.stage == "running" for progress in heard) < 200
    one_side = np.cumsum([0, *1 / np.arange(1, count)])
    exact = one_side + one_side[::-1]
    errors = (result.to_arrow()["harmonic"].to_numpy()[ids] - exact) / (exact + 1)
    assert np.sqrt(np.mean(errors**2)) < 1.04 / np.sqrt(32)
