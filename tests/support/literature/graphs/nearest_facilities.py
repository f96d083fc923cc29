"""The three nearest facilities of each vertex, by GraphX's `pregel`."""

import heapq

import networkx as nx
from literature.inputs import column, random_graph

import shoal

K = 3


def nearest(first, second):
    best = {}
    for distance, name in heapq.merge(first, second):
        best.setdefault(name, distance)
    return heapq.nsmallest(K, ((distance, name) for name, distance in best.items()))


def offer(sender, edge, receiver):
    shifted = [(distance + edge.weight, name) for distance, name in sender.value]
    return shifted if nearest(receiver.value, shifted) != receiver.value else None


def check(compile):
    g = random_graph(40, 120)
    names = {v: f"depot {v}" for v in range(0, 40, 7)}
    edges = list(g.edges(data="weight"))
    graph = shoal.Graph(edges, vertices={"id": list(g), "facility": [names.get(v) for v in g]})
    result = graph.pregel(
        lambda vertex: [] if vertex.data.facility is None else [(0.0, vertex.data.facility)],
        lambda vertex, offers: nearest(vertex.value, offers),
        offer,
        nearest,
        value_type=list[tuple[float, str]],
        compile=compile,
    )
    distances = {name: nx.single_source_dijkstra_path_length(g, v) for v, name in names.items()}
    for v, found in column(result).items():
        want = sorted((to[v], name) for name, to in distances.items() if v in to)[:K]
        assert [tuple(pair.values()) for pair in found] == want
