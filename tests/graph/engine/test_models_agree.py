"""PageRank, components and shortest paths, in every model and under every schedule, against NetworkX."""

import math
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pytest
from effort import examples
from graphs import PARTITIONINGS, SAVED, Sample, Setup, answers, samples, setups, under
from hypothesis import given
from hypothesis import strategies as st
from programs import Label, example

import shoal
from shoal.graph.tuning import Tuning

SCHEDULES = {
    "sync": {},
    "fifo": {"schedule": "fifo"},
    "priority": {"schedule": "priority"},
    "fifo, vertex": {"schedule": "fifo", "consistency": "vertex"},
    "priority, full": {"schedule": "priority", "consistency": "full"},
}
MODELS = ["vertex", "pregel", "gimv", *SCHEDULES]


class RankByMessages(shoal.VertexProgram[float, float]):
    combiner = sum

    def initial(self, vertex):
        return 0.0

    def compute(self, vertex, messages):
        gain = 0.85 * sum(messages) if vertex.superstep else 0.15
        vertex.value += gain
        if gain > 1e-7 and vertex.out_degree:
            vertex.send_to_neighbors(gain / vertex.out_degree)
        vertex.vote_to_halt()


def pagerank(graph, model, compile):
    if model == "vertex":
        return graph.run(RankByMessages(), compile=compile)
    if model == "pregel":
        found = graph.pregel(
            (0.15, 0.15),
            lambda vertex, gain: (vertex.value[0] + 0.85 * gain, 0.85 * gain),
            lambda sender, edge, _: sender.value[1] / sender.out_degree if sender.value[1] > 1e-7 else None,
            sum,
            value_type=tuple[float, float],
            message_type=float,
            compile=compile,
        )
        return found.select("id", "value0")
    if model == "gimv":
        arcs = graph.edges.select("source", "target")
        if not graph.directed:
            arcs = arcs.union(arcs.filter("source <> target").select(source="target", target="source"))
        shares = arcs.select("*", weight="1 / count(*) OVER (PARTITION BY source)")
        return shoal.Graph(shares, vertices=graph.vertices).gimv(
            lambda share, rank: share * rank,
            sum,
            lambda _, total: 0.15 + 0.85 * total,
            tolerance=1e-7,
            compile=compile,
        )
    return graph.run(example("ranks")["ByGathering"](), compile=compile, **SCHEDULES[model])


class LabelByMessages(shoal.VertexProgram[shoal.VertexId, shoal.VertexId]):
    combiner = min

    def initial(self, vertex):
        return shoal.NO_VERTEX

    def compute(self, vertex, messages):
        least = min(messages, default=vertex.id)
        if least < vertex.value:
            vertex.value = least
            vertex.send_to_neighbors(least)
            for edge in vertex.in_edges:
                edge.send(least)
        vertex.vote_to_halt()


def components(graph, model, compile):
    options = {"value_type": shoal.VertexId, "compile": compile}
    if model == "vertex":
        return graph.run(LabelByMessages(), compile=compile)
    if model == "pregel":
        return graph.pregel(
            lambda vertex: vertex.id,
            lambda vertex, label: label,
            lambda sender, edge, receiver: sender.value if sender.value < receiver.value else None,
            min,
            direction="all",
            **options,
        )
    if model == "gimv":
        both_ways = shoal.Graph(graph.edges, vertices=graph.vertices, directed=False)
        return both_ways.gimv(lambda _, label: label, min, min, initial=lambda vertex: vertex.id, **options)
    return graph.run(Label(), compile=compile, **SCHEDULES[model])


@dataclass
class Path(shoal.GASProgram[float, float]):
    start: shoal.VertexId
    combiner = min

    def initial(self, vertex):
        return 0.0 if vertex.id == self.start else math.inf

    def gather(self, vertex, edge, neighbor):
        return neighbor.value + edge.weight

    def apply(self, vertex, total):
        return vertex.value if total is None else min(total, vertex.value)

    def scatter(self, vertex, edge, neighbor):
        offer = vertex.value + edge.weight
        return 1 / (1 + offer) if offer < neighbor.value else 0


class PathByMessages(shoal.VertexProgram[float, float]):
    combiner = min

    def initial(self, vertex):
        return math.inf

    def compute(self, vertex, messages):
        best = min(messages, default=0.0)
        if best < vertex.value:
            vertex.value = best
            for edge in vertex.edges:
                edge.send(best + edge.weight)
        vertex.vote_to_halt()


def shortest_paths(graph, model, compile):
    start = graph.vertices.limit(1)
    initial = "CASE WHEN row_number() OVER (ORDER BY id) = 1 THEN 0 ELSE 'inf'::DOUBLE END"
    if model == "vertex":
        return graph.run(PathByMessages(), active=start, compile=compile)
    if model == "pregel":

        def offer(sender, edge, receiver):
            if sender.value + edge.weight < receiver.value:
                return sender.value + edge.weight
            return None

        return graph.pregel(initial, lambda _, best: best, offer, lambda a, b: min(a, b), compile=compile)
    if model == "gimv":
        return graph.gimv(lambda weight, far: weight + far, min, min, initial=initial, compile=compile)
    program = Path(start.to_arrow()["id"][0].as_py())
    return graph.run(program, active=start, compile=compile, **SCHEDULES[model])


def references(vertices, arcs):
    network = nx.MultiDiGraph()
    network.add_nodes_from(sorted(vertices))
    network.add_weighted_edges_from(arcs)
    counts = nx.to_numpy_array(network, weight=None)
    moves = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ranks = np.linalg.solve(np.eye(len(counts)) - 0.85 * moves.T, np.full(len(counts), 0.15))
    reached = nx.single_source_dijkstra_path_length(network, min(vertices))
    return {
        pagerank: pytest.approx(dict(zip(network, ranks, strict=True)), rel=1e-3),
        components: {it: min(part) for part in nx.weakly_connected_components(network) for it in part},
        shortest_paths: {vertex: reached.get(vertex, math.inf) for vertex in vertices},
    }


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("algorithm", [pagerank, components, shortest_paths])
@given(sample=samples(), setup=setups)
@examples(4)
def test_small_graphs(algorithm, model, compile, sample, setup):
    with under(setup):
        found = algorithm(sample.graph(), model, compile)
    assert answers(found) == references(sample.vertices, sample.arcs())[algorithm]


@pytest.mark.parametrize("compile", [True, False])
def test_shared_blocks_are_pulled_though_some_vertices_never_broadcast(compile):
    sample = Sample([0, 1, 2, 3], [(0, 1, 1.0), (2, 1, 1.0)], directed=True)
    with under(Setup(1, Tuning(block_size=1, pull_share=0.0), None, 2, SAVED)):
        found = pagerank(sample.graph(), "vertex", compile)
    assert answers(found) == references(sample.vertices, sample.arcs())[pagerank]


@pytest.mark.parametrize("partitioning", [*PARTITIONINGS, SAVED])
@pytest.mark.parametrize("algorithm", [components, shortest_paths])
@given(sample=samples(), workers=st.integers(2, 4), model=st.sampled_from(MODELS))
@examples(3)
def test_every_partitioning(algorithm, partitioning, sample, workers, model):
    with under(Setup(1, Tuning(), None, workers, partitioning)):
        found = [answers(algorithm(sample.graph(), it, False)) for it in {"sync", model}]
    assert found == [references(sample.vertices, sample.arcs())[algorithm]] * len(found)


@pytest.mark.parametrize("algorithm", [pagerank, components, shortest_paths])
def test_threads_that_really_meet(algorithm):
    random = np.random.default_rng(0)
    sources, targets = (random.random((2, 9000)) ** 2 * 1500).astype(int).tolist()
    weights = (random.integers(1, 80, 9000) / 8).tolist()
    graph = shoal.Graph({"source": sources, "target": targets, "weight": weights})
    wanted = references({*sources, *targets}, zip(sources, targets, weights, strict=True))[algorithm]
    with under((5, Tuning(grain=50))):
        for model in [*SCHEDULES] * 3:
            assert answers(algorithm(graph, model, True)) == wanted
