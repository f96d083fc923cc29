"""Rows too long for one task's memory, and walks far shorter than their length."""

import numpy as np
import pytest
from effort import examples
from graphs import (
    Sample,
    Setup,
    Tuning,
    answers,
    copies_allowed,
    graph_of,
    plain_label_propagation,
    samples,
    setups,
    under,
)
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.algorithms.paths import walks
from shoal.api.graph import describe
from shoal.runtime.memory import manager as memory


@examples(25)
@given(samples(), setups, st.sampled_from([1, 3, 8]))
def test_info_counts_the_loops_and_repeats_of_hubs(sample, setup, block_size):
    pairs = [edge[:2] if sample.directed else frozenset(edge[:2]) for edge in sample.edges]
    with under(setup._replace(sizes=setup.sizes._replace(block_size=block_size))):
        found = dict(describe(sample.graph()))
    assert int(found["loops"]) == sum(source == target for source, target, _ in sample.edges)
    assert int(found["repeated edges"]) == len(pairs) - len(set(pairs))


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("workers", [0, 3])
def test_hubs_take_their_neighbours_commonest_label(directed, workers):
    random = np.random.default_rng(workers)
    hubs, others = random.choice([3, 50, 99], 150), random.integers(100, size=(3, 150))
    ends = [
        *zip(hubs[:90], others[0], strict=False),
        *zip(others[0, 90:], hubs[90:], strict=True),
        *others[1:].T,
    ]
    sample = Sample(list(range(100)), [(int(one), int(other), 1) for one, other in ends], directed)
    with under(Setup(2, Tuning(), 2000, workers)):
        for rounds in 1, 8:
            assert answers(sample.graph().label_propagation(rounds)) == plain_label_propagation(
                sample, rounds
            )


@copies_allowed()
def test_short_walks_take_no_space_for_their_length(monkeypatch):
    sizes, size_of = [], memory._bytes
    monkeypatch.setattr(memory, "_bytes", lambda *array: sizes.append(size_of(*array)) or sizes[-1])
    graph = shoal.Graph({"source": np.arange(0, 2000, 2), "target": np.arange(1, 2000, 2)})
    found = graph.random_walks(10**8).to_arrow()
    assert found["id"].to_pylist() == [
        id for first in range(0, 2000, 2) for id in (first, first + 1, first + 1)
    ]
    assert max(sizes) <= 2**20


@copies_allowed()
def test_walks_do_not_depend_on_how_much_room_they_first_get(monkeypatch):
    graph = graph_of(*[(step, (step + gap) % 30) for step in range(30) for gap in (1, 2, 7)], (0, 99))
    wanted = graph.random_walks(200, walks=5, seed=3).to_arrow()
    assert {1, 201} < set(np.bincount(wanted["walk"]))
    monkeypatch.setattr(walks, "_FIRST_REACH", 2)
    monkeypatch.setattr(walks, "_STEPS_A_BATCH", 300)
    assert graph.random_walks(200, walks=5, seed=3).to_arrow() == wanted
