"""The join that lists and counts the matches of patterns, against brute force."""

import operator
from collections import Counter, defaultdict
from itertools import combinations, product

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shoal
from shoal.algorithms.patterns.join import count_matches, describe_join, list_matches
from shoal.algorithms.patterns.join_terms import JoinComparison, JoinTerm, Multijoin
from shoal.graph.primitives.enumeration_columns import plain
from shoal.graph.primitives.random_access import whole_graph
from tests.support.graphs import SMALL, TINY, Sample, setups, under

OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "!=": operator.ne,
}


def ring(length):
    return [(corner, (corner + 1) % length) for corner in range(length)]


SHORT_CYCLES = [ring(3), ring(4), [*ring(3), (0, 3)], [*ring(4), (1, 4), (1, 1)], [*ring(4), (2, 4), (4, 2)]]
SHAPES = [
    *SHORT_CYCLES,
    *(ring(1), ring(2), ring(5), [*ring(4), (0, 2)], list(combinations(range(4), 2))),
    *([*ring(3), (0, 3), (3, 4), (4, 0)], [*ring(3), (3, 4)], [(0, 1), (1, 2), (2, 3)]),
]
any_shape = st.sampled_from(SHAPES) | st.lists(st.tuples(*[st.integers(0, 3)] * 2), min_size=1, max_size=5)


@st.composite
def cases(draw, shapes, is_plain=False):
    """A small multigraph whose ids are its indexes, and a join."""
    count, shape = draw(st.integers(1, 5)), draw(shapes)
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    edges = random.integers(0, count, (random.integers(0, 2 * count + 2), 2)).tolist()
    variables = 1 + max(map(max, shape))

    def rarely():
        return random.random() < 0.15

    masks = [None] * 6 + list(random.random((2, len(edges))) < 0.8)
    terms = [
        JoinTerm(
            *ends[:: -1 if rarely() else 1], masks[random.integers(8)], rarely(), not is_plain and rarely()
        )
        for ends in shape
    ]
    bound = [number for number, term in enumerate(terms) if not term.negated]
    keys = list(random.integers(-2, 2, (2, len(edges))))
    comparisons = [
        JoinComparison(
            int(random.choice(bound)),
            keys[random.integers(2)],
            random.choice(list(OPERATORS)),
            int(random.choice(bound)),
            keys[0],
        )
        for _ in range(random.choice([0, 0, 1, 2]) if bound and not is_plain else 0)
    ]
    filters = {variable: random.random(count) < 0.7 for variable in range(variables) if rarely()}
    distinct = random.permutation(variables)[: random.choice([0, 0, 2, 3, variables])].tolist()
    orderings = [
        (left, random.choice(["!="] if is_plain else list(OPERATORS)), right)
        for left, right in np.ndindex(variables, variables)
        if left != right and random.random() < 0.04
    ]
    sample = Sample(list(range(count)), [(*edge, 1.0) for edge in edges], random.random() < 0.8)
    return sample, Multijoin(
        variables, tuple(terms), filters, *map(tuple, [distinct, comparisons, orderings])
    )


def brute_force(sample, join):
    between = [defaultdict(list) for _ in join.terms]
    for (position, (*ends, _)), (term, edges) in product(
        enumerate(sample.edges), zip(join.terms, between, strict=True)
    ):
        if term.keep is None or term.keep[position]:
            for pair in {tuple(ends), tuple(ends[:: -1 if term.either_way or not sample.directed else 1])}:
                edges[pair].append(position)
    for vertices in product(sample.vertices, repeat=join.variable_count):
        if len({vertices[variable] for variable in join.distinct}) < len(join.distinct):
            continue
        if not all(flags[vertices[variable]] for variable, flags in join.vertex_filters.items()):
            continue
        if not all(OPERATORS[name](vertices[left], vertices[right]) for left, name, right in join.orderings):
            continue
        choices = []
        for term, edges in zip(join.terms, between, strict=True):
            found = edges[vertices[term.source], vertices[term.target]]
            choices.append(([] if found else [None]) if term.negated else found)
        for chosen in product(*choices):
            if all(
                OPERATORS[name](left_keys[chosen[left]], right_keys[chosen[right]])
                for left, left_keys, name, right, right_keys in join.comparisons
            ):
                yield *vertices, *(position for position in chosen if position is not None)


def counted(graph, join):
    return graph._handle.value(lambda store: count_matches(whole_graph(store, None), join, store))


def listed(graph, join):
    columns = {f"v{number}": ("vertex", number, plain(np.uint32)) for number in range(join.variable_count)}
    columns |= {
        f"e{n}": ("edge", n, plain(np.int64)) for n, term in enumerate(join.terms) if not term.negated
    }
    return graph._handle.enumerated(lambda store: list_matches(whole_graph(store, None), join, columns))


def rows_of(table):
    return list(zip(*table.to_arrow().to_pydict().values(), strict=True))


def plain_join(shape, **options):
    return Multijoin(1 + max(map(max, shape)), tuple(JoinTerm(*ends) for ends in shape), **options)


def graph_from(sources, targets):
    return shoal.Graph(pa.table({"source": sources, "target": targets}))


@given(cases(any_shape))
@settings(max_examples=600)
def test_the_matches_are_those_of_brute_force(case):
    sample, join = case
    expected, graph = Counter(brute_force(sample, join)), sample.graph()
    assert Counter(rows_of(listed(graph, join))) == expected
    assert counted(graph, join) == expected.total()


@given(cases(st.sampled_from(SHORT_CYCLES), is_plain=True))
@settings(max_examples=600)
def test_counts_from_wedges_are_those_of_brute_force(case):
    sample, join = case
    assert counted(sample.graph(), join) == sum(1 for _ in brute_force(sample, join))


@given(cases(any_shape), setups)
@settings(max_examples=60)
def test_the_rows_and_their_order_are_the_same_wherever_the_join_runs(case, setup):
    sample, join = case
    expected = rows_of(listed(sample.graph(), join))
    with under(setup):
        graph = sample.graph()
        assert (rows_of(listed(graph, join)), counted(graph, join)) == (expected, len(expected))


@pytest.mark.parametrize("setup", [SMALL, TINY._replace(workers=3)])
@pytest.mark.parametrize("length", [2, 3, 4, 5])
def test_cycles_in_a_skewed_graph_are_the_trace_of_a_power_of_its_matrix(setup, length):
    sources, targets = (300 * np.random.default_rng(length).random((2, 1500)) ** 3).astype(np.int64)
    matrix = np.zeros((300, 300), np.int64)
    np.add.at(matrix, (sources, targets), 1)
    with under(setup):
        graph, join = graph_from(sources, targets), plain_join(ring(length))
        assert counted(graph, join) == np.linalg.matrix_power(matrix, length).trace()
        if length < 4:
            assert listed(graph, join).count() == counted(graph, join)


def test_cycles_are_listed_where_vertices_share_marks():
    rings = np.random.default_rng(0).permutation(80_000).reshape(-1, 4)
    sources, targets = rings.ravel(), np.roll(rings, -1, axis=1).ravel()
    targets[::8] = targets[4::8]  # Every other ring now leads into the next one.
    found = rows_of(listed(graph_from(sources, targets), plain_join(ring(4))))
    expected = [tuple(np.roll(row, turn).tolist()) for row in rings[1::2] for turn in range(4)]
    assert sorted(row[:4] for row in found) == sorted(expected)


def test_a_hub_does_not_make_a_square_amount_of_work():
    """There are 40 billion paths of two edges through the hub, and one edge closes one of them."""
    leaves, hub = np.arange(1, 400_001), np.zeros(200_000, np.int64)
    graph = graph_from(np.r_[leaves[:200_000], hub, 400_000], np.r_[hub, leaves[200_000:], 1])
    for length, count in [(3, 3), (4, 0), (5, 0)]:
        join = plain_join(ring(length))
        assert (counted(graph, join), len(rows_of(listed(graph, join)))) == (count, count)


@pytest.mark.parametrize("shape", [ring(4), ring(5)[:4], [(0, 1), (0, 2), (0, 3), (0, 4)], ring(2) * 2])
def test_a_count_is_exact_up_to_63_bits_and_an_error_beyond(shape):
    def loops(count):
        return graph_from(np.zeros(count, np.int64), np.zeros(count, np.int64))

    assert counted(loops(55_107), plain_join(shape)) == 55_107**4
    with pytest.raises(shoal.InputError, match="too many matches to count"):
        counted(loops(70_000), plain_join(shape))


def test_the_plan_is_described():
    assert describe_join(plain_join(ring(3)), "abc") == [
        "a: each vertex",
        "b: follow the edges of a",
        "c: intersect the neighbours of a and b",
    ]


@pytest.mark.parametrize("sign", OPERATORS)
@pytest.mark.parametrize(
    "ids", [[5, -7, 2**40, 0], pa.array([2**63 + 1, 3, 9, 2**64 - 1], pa.uint64()), ["é", "9", "10", "Z"]]
)
def test_find_compares_ids_during_the_search(sign, ids):
    ids = pa.array(ids)
    sources, targets = np.random.default_rng(0).integers(0, 4, (2, 14))
    rings = graph_from(ids.take(sources), ids.take(targets)).find
    pattern, where = "(a)-[]->(b)-[]->(c)-[]->(a)", f"a.id {sign} c.id AND b.id <= a.id"
    every = [tuple(vertex["id"] for vertex in row) for row in rows_of(rings(pattern))]
    expected = Counter((a, b, c) for a, b, c in every if OPERATORS[sign](a, c) and b <= a)
    found = rings(pattern, where=where)
    assert Counter(tuple(vertex["id"] for vertex in row) for row in rows_of(found)) == expected
    assert found.count() == expected.total() > 0
