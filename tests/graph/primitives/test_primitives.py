"""The primitives, on workers in this process that each have only their own vertices."""

from collections import Counter
from typing import NamedTuple

import networkx as nx
import numpy as np
import pytest
from effort import examples
from graphs import ON_DISK, SAVED, SMALL, Sample, answers, as_igraph, resumed, samples, setups, stopped, under
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.algorithms.generate import grid, rmat
from shoal.graph.primitives import random_access
from shoal.graph.primitives.buckets import Buckets
from shoal.graph.primitives.edge_map import EdgeMap
from shoal.graph.primitives.local_graph import LocalGraph
from shoal.graph.primitives.neighbor_reduce import neighbor_sum
from shoal.graph.tuning import Tuning
from shoal.runtime.memory import manager as memory

SHARED = SMALL._replace(sizes=SMALL.sizes._replace(small_graph_edges=0))


class AddUp(NamedTuple):
    totals: np.ndarray
    values: np.ndarray

    def message(self, source) -> float:
        return self.values[source]

    def along(self, value, weight):
        return value * weight

    def update(self, target, value):
        self.totals[target] += value
        return value > 0


class AddUpAtGhosts(AddUp):
    def combine(self, first, second):
        return first + second


def on_each_worker(graph, work):
    def gathered(store):
        return store.communicator.all_gather(work(LocalGraph(store)))

    return graph._handle.value(gathered)


def positions(graph):
    return graph.indexes() - graph.bounds[0]


def test_a_worker_has_only_its_own_vertices_and_their_neighbours():
    def holdings(graph):
        csr, _, _, ghosts = graph.rows("out")
        owned = slice(graph.owned.start - graph.bounds[0], graph.owned.stop - graph.bounds[0])
        return (
            owned,
            len(graph.array(float)),
            (ghosts.indexes - graph.bounds[0]).tolist(),
            csr.neighbors.tolist(),
        )

    with under(SMALL._replace(workers=4)):
        found = on_each_worker(shoal.Graph(grid(20, 20), directed=False), holdings)
    peer = nx.convert_node_labels_to_integers(nx.grid_2d_graph(20, 20))
    assert [index for owned, *_ in found for index in range(400)[owned]] == list(range(400))
    for owned, size, ghosts, neighbors in found:
        own = range(400)[owned]
        assert 90 < size == len(own) < 110
        assert ghosts == sorted(nx.node_boundary(peer, own))
        assert set(neighbors) == set(range(size + len(ghosts)))
        assert len(neighbors) == sum(degree for _, degree in peer.degree(own))


@examples(40)
@given(samples(), setups, st.sampled_from([AddUp, AddUpAtGhosts]), st.integers(1, 3))
def test_pushing_and_pulling_agree_with_a_plain_loop(sample, setup, function, stride):
    """Every `stride`th vertex has a value, and is in the frontier."""

    def sums(graph):
        indexes, pushed = positions(graph), graph.array(np.float64)
        values = graph.vertex_map(
            np.float64, lambda span: (1 + indexes[span]) * (indexes[span] % stride == 0)
        )
        edges = EdgeMap(graph, weighted=True)
        edges.step(graph.where(values.__getitem__), function(pushed, values))
        pulled = neighbor_sum(graph, graph.rows("in", weighted=True), values)
        chosen = indexes[edges.waiting.take_all()].tolist()
        return graph.by_index(pushed).tolist(), graph.by_index(pulled).tolist(), chosen

    index, wanted = {id: place for place, id in enumerate(sorted(sample.vertices))}, Counter()
    for source, target, weight in sample.arcs():
        wanted[index[target]] += (1 + index[source]) * (index[source] % stride == 0) * weight
    with under(setup):
        found = on_each_worker(sample.graph(), sums)
    pushed, pulled = ([value for own in found for value in own[way]] for way in range(2))
    assert pushed == pulled == [wanted[vertex] for vertex in range(len(index))]
    assert sorted(vertex for *_, chosen in found for vertex in chosen) == sorted(+wanted)


@examples(120)
@given(samples(), setups, st.sampled_from(["out", "in", "both"]))
def test_traversals_give_the_same_answers_everywhere(sample, setup, direction):
    def traversals():
        graph, start = sample.graph(), sample.vertices[0]
        paths = (
            search(start, direction=direction, predecessor=True)
            for search in (graph.bfs, graph.shortest_paths)
        )
        return [*map(answers, (*paths, graph.core_numbers(), graph.strong_components()))]

    wanted = traversals()
    with under(setup):
        assert traversals() == wanted


def test_a_saved_graph_with_weights_and_no_edges():
    with under(SMALL._replace(workers=3, partitioning=SAVED)):
        assert answers(Sample([1, 2], [], True).graph().shortest_paths(1)) == {1: 0, 2: None}


@pytest.mark.parametrize("workers", [0, 3])
def test_buckets_rise_and_skip_what_has_fallen_below_them(workers):
    def buckets(graph):
        indexes, found = positions(graph), []
        priorities = graph.vertex_map(np.uint32, lambda span: indexes[span] % 4 * 1000)
        for level, bucket in Buckets(graph, priorities).rising_from(1):
            own = graph.communicator.all_gather(indexes[bucket].tolist())
            found.append((level, sorted(index for some in own for index in some)))
            graph.put(priorities, graph.bounds[:1] + 2, 1000)
            graph.put(priorities, graph.bounds[:1] + 3, 2000)
        return found

    with under(SMALL._replace(workers=workers)):
        found = on_each_worker(shoal.Graph(grid(2, 4)), buckets)
    assert found == [[(1000, [1, 5]), (2000, [3, 6]), (3000, [7])]] * max(workers, 1)


def test_strong_components_and_betweenness_share_the_edges(monkeypatch):
    gathered, gather_edges = [0], random_access.gather_edges

    def counting(*arguments):
        gathered.append(len((found := gather_edges(*arguments))[0]))
        return found

    def scores(graph):
        return [answers(graph.betweenness(samples=3, weighted=weighted)) for weighted in (False, True)]

    monkeypatch.setattr(random_access, "gather_edges", counting)
    edges = rmat(9, edge_factor=3, weighted=True)
    with under(SHARED._replace(workers=3)):
        strong, shared = answers((graph := shoal.Graph(edges)).strong_components()), scores(graph)
    assert max(gathered) == 0
    peer, ids = as_igraph(graph := shoal.Graph(edges))
    assert strong == {ids[vertex]: ids[min(part)] for part in peer.connected_components() for vertex in part}
    assert shared == [pytest.approx(alone) for alone in scores(graph)]


@pytest.mark.parametrize(
    "job",
    [lambda graph: graph.bfs(0), lambda graph: graph.shortest_paths(0), lambda graph: graph.core_numbers()],
    ids=["bfs", "shortest paths", "core numbers"],
)
@pytest.mark.parametrize(("before", "after"), [(0, 0), (3, 2)])
def test_a_traversal_goes_on_from_a_checkpoint(job, before, after, tmp_path):
    edges = rmat(8, edge_factor=4, weighted=True).union(grid(16, 16)).to_arrow()

    def run():
        return job(shoal.Graph(edges, directed=False))

    thin = ON_DISK.sizes._replace(block_size=16, grain=4)
    stopped(run, 2, SMALL._replace(sizes=thin, workers=before), tmp_path)
    result, start = resumed(run, ON_DISK._replace(workers=after), tmp_path)
    assert (answers(result), start) == (answers(run()), 2)


def test_labels_go_on_from_a_checkpoint_wherever_the_indexes_start(tmp_path):
    edges = rmat(8, edge_factor=4).to_arrow()

    def run():
        return shoal.Graph(edges).label_propagation(3)

    def setup(workers, first_index):
        return SMALL._replace(sizes=SMALL.sizes._replace(first_index=first_index), workers=workers)

    stopped(run, 1, setup(2, 2**40), tmp_path)
    result, start = resumed(run, setup(3, 7), tmp_path)
    assert (answers(result), start) == (answers(run()), 1)


@pytest.mark.parametrize("setup", [SMALL, SHARED], ids=["copied", "shared"])
@pytest.mark.parametrize("workers", [1, 3])
def test_seeded_draws_are_those_of_one_machine(setup, workers):
    edges = rmat(6, edge_factor=3, weighted=True).to_arrow()

    def draws():
        graph = shoal.Graph(edges)
        return answers(graph.factorize(2, iterations=1, seed=5)), answers(
            graph.betweenness(samples=3, seed=5)
        )

    factors, scores = draws()
    with under(setup._replace(workers=workers)):
        assert draws() == (factors, pytest.approx(scores))


@pytest.mark.parametrize("first_index", [1, 2**40])
def test_no_worker_makes_an_array_of_all_vertices(first_index, monkeypatch):
    count, lengths = 60_000, []

    def measuring(allocate):
        def measured(shape, dtype, **options):
            array = allocate(shape, dtype, **options)
            if array.dtype != np.uint8:  # An Arrow buffer's length is in bytes.
                lengths.append(len(array))
            return array

        return measured

    pairs = np.random.default_rng(0).permutation(count).reshape(2, -1)
    with under(SMALL._replace(sizes=Tuning(small_graph_edges=0, first_index=first_index), workers=6)):
        graph = shoal.Graph({"source": pairs[0], "target": pairs[1]})
        for name in ("empty", "zeros", "table"):
            monkeypatch.setattr(memory, name, measuring(getattr(memory, name)))
        graph.bfs(0, predecessor=True)
        graph.core_numbers()
        graph.label_propagation(2)
        graph.katz_centrality(0.1)
        graph.betweenness(samples=1)
    assert count / 6 <= max(lengths) < count / 2
