"""node2vec's walks, against the exact chances of their steps."""

from collections import Counter, defaultdict
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest
from effort import examples
from graphs import Sample, copies_allowed, samples, setups, under
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

import shoal

BIASES = [(0.25, 4), (4, 0.25), (0.1, 0.5), (30, 10), (1, 20), (1e-9, 1), (1e100, 1e-100), (1e100, 1e100)]


def chances(sample, weighted, p, q):
    """For each previous and present vertex, the chance of each next one."""
    rows = defaultdict(Counter)
    for source, target, weight in sample.arcs():
        rows[source][target] += weight if weighted else 1

    def after(previous, here):
        biased = {
            other: weight / (p if other == previous else 1 if other in rows[previous] else q)
            for other, weight in rows[here].items()
            if weight
        }
        return {other: weight / sum(biased.values()) for other, weight in biased.items()}

    return after


def check_frequencies(sample, visits, weighted, p, q):
    steps, ids, seen = visits["step"].to_pylist(), visits["id"].to_pylist(), defaultdict(Counter)
    for (previous, here, other), count in Counter(
        tuple(ids[row - 2 : row + 1]) for row, step in enumerate(steps) if step >= 2
    ).items():
        seen[previous, here][other] = count
    after = chances(sample, weighted, p, q)
    cases = []
    for pair, counts in seen.items():
        expected = after(*pair)
        assert set(counts) <= set(expected)
        cases += [(counts[other], counts.total(), chance) for other, chance in expected.items()]
    if cases:
        found, trials, chance = np.array(cases).T
        assert min(binom.cdf(found, trials, chance).min(), binom.sf(found - 1, trials, chance).min()) > 1e-9
    return len(cases)


@pytest.mark.parametrize(("p", "q"), BIASES)
@pytest.mark.parametrize(("directed", "weighted"), [(False, False), (False, True), (True, True)])
def test_frequencies(p, q, directed, weighted):
    """The graph has a clique, a leaf, a loop, parallel edges and an edge that weighs nothing."""
    pairs = [
        *combinations(range(4), 2),
        (3, 4),
        (4, 5),
        (5, 0),
        (5, 6),
        (4, 4),
        (3, 0),
        (3, 0),
        (2, 1),
        (4, 1),
    ]
    edges = [(*pair, float((place + 1) % 7)) for place, pair in enumerate(pairs)]
    sample = Sample(list(range(7)), edges, directed)
    visits = sample.graph().random_walks(3, walks=4000, weighted=weighted, p=p, q=q).to_arrow()
    assert check_frequencies(sample, visits, weighted, p, q) >= 20


@examples(30)
@given(samples(), setups, st.sampled_from(BIASES), st.booleans())
def test_small_graphs_give_the_same_walks_everywhere(sample, setup, bias, weighted):
    def visits():
        return sample.graph().random_walks(6, walks=20, weighted=weighted, p=bias[0], q=bias[1]).to_arrow()

    with under(setup), copies_allowed():
        found = visits()
    assert found == visits()
    check_frequencies(sample, found, weighted, *bias)


@pytest.mark.parametrize(("p", "q"), [(1e100, 1), (1e100, 1e100), (1, 1e100), (1e-100, 1), (1, 1e-100)])
def test_a_hub_is_never_scanned_whatever_the_bias(p, q):
    """A scan at each step would read 10^10 edges."""
    leaves = np.arange(1, 200_001)
    star = shoal.Graph(pa.table({"source": 0 * leaves, "target": leaves}), directed=False)
    ids = star.random_walks(100_000, start=1, p=p, q=q).to_arrow()["id"].to_numpy()
    assert len(ids) == 100_001
    assert not ids[1::2].any()
    assert (ids[::2] == 1).all() if p < q else (ids[2::2] == ids[:-2:2]).mean() < 0.001


def test_unbiased_walks_keep_their_answers():
    edges = [(source, (3 * source + step) % 7, 1.0 + step) for source in range(7) for step in (3, 0, 1)]
    graph = shoal.Graph(edges)
    walks = [graph.random_walks(9, start=0, seed=5, weighted=weighted) for weighted in (False, True)]
    assert [walk.to_arrow()["id"].to_pylist() for walk in walks] == [
        [0, 0, 3, 3, 5, 4, 6, 4, 1, 6],
        [0, 3, 5, 2, 2, 2, 0, 3, 5, 4],
    ]


@pytest.mark.parametrize("name", ["p", "q"])
@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf, "2", None])
def test_wrong_biases(name, value):
    with pytest.raises(shoal.InputError, match=f"{name} must be a number from 1e-100 to 1e"):
        shoal.Graph([(1, 2)]).random_walks(3, **{name: value})
