"""`similarity`, against sets in plain Python."""

import math
import tracemalloc
from collections import defaultdict
from decimal import Decimal
from fractions import Fraction
from functools import cache

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from effort import examples
from graphs import Sample, samples, setups, under
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.dataflow.table import as_source

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot share out the edges")
MEASURES = ["jaccard", "overlap", "cosine", "adamic_adar", "common"]


@cache
def inverse_log(count):
    return 1 / Decimal(count).ln() if count > 1 else 0


class Reference:
    """Its scores are exact enough that only true ties are equal."""

    def __init__(self, sample, measure, direction):
        self.measure, self.sets, self.holders = measure, defaultdict(set), defaultdict(set)
        for source, target, _ in sample.arcs():
            ways = {"out": [(source, target)], "in": [(target, source)]}
            for holder, neighbor in ways.get(direction, ways["out"] + ways["in"]):
                self.sets[holder].add(neighbor)
                self.holders[neighbor].add(holder)

    def score(self, one, other):
        first, second = self.sets[one], self.sets[other]
        if not (shared := first & second):
            return 0
        match self.measure:
            case "jaccard":
                return len(shared) / len(first | second)
            case "overlap":
                return len(shared) / min(len(first), len(second))
            case "cosine":
                return math.sqrt(Fraction(len(shared) ** 2, len(first) * len(second)))
            case "adamic_adar":
                return float(round(sum(inverse_log(len(self.holders[it])) for it in shared), 20))
        return len(shared)

    def top(self, vertices, count):
        for one in sorted(vertices):
            others = {other for neighbor in self.sets[one] for other in self.holders[neighbor]} - {one}
            for score, other in sorted((-self.score(one, other), other) for other in others)[:count]:
                yield one, other, -score


def assert_rows(table, expected):
    found, expected = table.to_arrow().to_pydict(), list(expected)
    assert list(zip(found["id"], found["other"], strict=True)) == [row[:2] for row in expected]
    assert found["similarity"] == pytest.approx([row[2] for row in expected], rel=1e-11)


@examples(60)
@given(samples(), setups, st.sampled_from(MEASURES), st.sampled_from(["out", "in", "both"]), st.data())
def test_tops_and_pairs_match_plain_sets(sample, setup, measure, direction, data):
    top, ends = data.draw(st.sampled_from([1, 3, 2**40])), st.sampled_from(sample.vertices)
    pairs = data.draw(st.lists(st.tuples(ends, ends), min_size=1, max_size=12))
    reference, options = Reference(sample, measure, direction), {"measure": measure, "direction": direction}
    with under(setup):
        graph = sample.graph()
        assert_rows(graph.similarity(top=top, **options), reference.top(sample.vertices, top))
        assert_rows(graph.similarity(pairs=pairs, **options), [(*it, reference.score(*it)) for it in pairs])


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("directed", [True, False])
def test_pruning_around_hubs_is_exact(measure, directed):
    """Most users hold one of a few items, whose rows are long enough to prune."""
    draw = np.random.default_rng(1)
    users = np.repeat(draw.permutation(4000), draw.geometric(0.4, 4000))
    items = 4000 + np.minimum(draw.zipf(1.6, len(users)), 300)
    edges = [(user, item, 1.0) for user, item in zip(users.tolist(), items.tolist(), strict=True)]
    sample = Sample(list(range(4301)), edges, directed)
    reference, some = Reference(sample, measure, "out"), range(0, 4301, 107)
    for top in (1, 4, 30):
        found = sample.graph().similarity(measure=measure, top=top).filter("id % 107 = 0")
        assert_rows(
            found.sort("id", "similarity", "other", descending=[False, True, False]), reference.top(some, top)
        )


@pytest.mark.parametrize("measure", ["jaccard", "adamic_adar"])
def test_the_leaves_of_a_large_star_are_not_all_compared(measure):
    """Comparing them all would take 10^11 steps."""
    leaves = np.arange(1, 300_001)
    graph = shoal.Graph(pa.table({"source": leaves, "target": 0 * leaves}), directed=False)
    others = graph.similarity(measure=measure, top=2).to_arrow()["other"].to_numpy()
    assert others[:6].tolist() == [2, 3, 1, 3, 1, 2]
    assert np.array_equal(others[4:], np.tile([1, 2], len(leaves) - 2))


def test_adamic_adar_ties_sums_of_different_terms():
    """1 / ln 2 is 3 / ln 8."""
    for one, other in ("ab", "ba"):
        edges = [("me", "rare"), (one, "rare")]
        edges += [(user, item) for item in "xyz" for user in ["me", other, *(item + n for n in "123456")]]
        rows = shoal.Graph(edges).similarity(measure="adamic_adar", top=2).filter("id = 'me'").to_arrow()
        assert rows["other"].to_pylist() == ["a", "b"]
        assert rows["similarity"][0] == rows["similarity"][1]


def test_its_own_rows_serve_as_pairs_with_kinds_of_vertex():
    graph = shoal.Graph([(1, 1), (1, 2), (2, 2), (3, 1)], kinds=("user", "item"))
    tops = graph.similarity()
    assert tops.head(1).to_arrow().to_pylist() == [
        {"id": {"kind": "user", "id": 1}, "other": {"kind": "user", "id": 2}, "similarity": 0.5}
    ]
    for pairs in (tops, tops.flatten()):
        assert graph.similarity(pairs=pairs).to_arrow() == tops.to_arrow()


def test_no_vertices_or_no_pairs_give_no_rows():
    nothing = pa.table({"source": pa.array([], pa.int64()), "target": pa.array([], pa.int64())})
    for measure in MEASURES:
        assert shoal.Graph(nothing).similarity(measure=measure).count() == 0
    for pairs in (nothing, []):
        assert shoal.Graph([(1, 2)]).similarity(pairs=pairs).count() == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "dice"}, "measure must be jaccard, overlap"),
        ({"top": 0}, "top must be a whole number of at least 1"),
        ({"direction": "up"}, "direction must be out, in or both"),
        ({"pairs": [(1, 2), (2, 9)]}, "pair 2 of pairs names 9, which is not a vertex"),
        ({"pairs": pa.table({"source": [1, None], "target": [2, 2]})}, "pair 2 of pairs names None"),
    ],
)
def test_wrong_arguments(options, message):
    with pytest.raises(shoal.InputError, match=message):
        shoal.Graph([(1, 2)]).similarity(**options)


@pytest.mark.filterwarnings("ignore:Note. conversions")
@pytest.mark.parametrize("function", [nx.jaccard_coefficient, nx.adamic_adar_index])
def test_the_backend_matches_networkx(function):
    peer = nx.relabel_nodes(nx.gnm_random_graph(40, 90, seed=1), {3: "three", 5: (5, 5)})
    peer.add_node("alone")
    for pairs in (None, [], [*peer.edges, ("alone", 0), (0, "alone")]):
        ours, theirs = list(function(peer, pairs, backend="shoal")), list(function(peer, pairs))
        assert [row[:2] for row in ours] == [row[:2] for row in theirs]
        assert [row[2] for row in ours] == pytest.approx([row[2] for row in theirs], rel=1e-12)
    with pytest.raises(nx.NodeNotFound):
        function(peer, [(0, "nobody")], backend="shoal")
    peer.add_edge(0, 0)
    with pytest.raises(NotImplementedError):
        function(peer, backend="shoal")


def test_hubs_need_no_more_than_the_budget():
    """Some 10^8 pairs share a neighbour, so a product of matrices would take over a gigabyte."""
    draw = np.random.default_rng(0)
    edges = pa.table(
        {"source": np.arange(90_000) // 3, "target": -1 - np.minimum(draw.zipf(1.2, 90_000), 2000)}
    )
    expected = shoal.Graph(edges).similarity().to_arrow()["other"].to_numpy().sum()
    with shoal.Engine(memory="16MB", workers=2):
        graph = shoal.Graph(edges)
        tracemalloc.start()
        try:
            batches = as_source(graph.similarity()).batches()
            total = sum(batch["other"].to_numpy().sum() for batch in batches)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert total == expected and peak < 16e6
