import numpy as np
import rustworkx
from scipy.sparse import triu

from benchmarks.harness.answers import (
    WALK_STEPS,
    Fetch,
    beside_the_largest,
    by_id,
    flags,
    one_number,
    smallest_members,
    sorted_pairs,
    steps_along_edges,
)
from benchmarks.inputs.edges import Edges


def directed(edges: Edges) -> rustworkx.PyDiGraph:
    return _filled(rustworkx.PyDiGraph(), edges, edges.matrix(directed=True).tocoo())


def both_ways(edges: Edges) -> rustworkx.PyDiGraph:
    return _filled(rustworkx.PyDiGraph(), edges, edges.matrix(directed=False).tocoo())


def undirected(edges: Edges) -> rustworkx.PyGraph:
    return _filled(rustworkx.PyGraph(), edges, triu(edges.matrix(directed=False, weighted=True)))


weighted_undirected = undirected


def strong_components(graph: rustworkx.PyDiGraph, edges: Edges) -> Fetch:
    found = rustworkx.strongly_connected_components(graph)

    def labels() -> np.ndarray:
        numbers = np.empty(len(edges.ids), np.int64)
        numbers[np.concatenate(found)] = np.repeat(np.arange(len(found)), [*map(len, found)])
        return numbers

    return lambda: by_id(edges.ids, edges.ids[smallest_members(labels())])


def core_numbers(graph: rustworkx.PyGraph, edges: Edges) -> Fetch:
    found = rustworkx.core_number(graph)
    return lambda: by_id(edges.ids, _in_order(found))


def forest(graph: rustworkx.PyGraph, edges: Edges) -> Fetch:
    found = rustworkx.minimum_spanning_edges(graph, float)
    return lambda: one_number("weight", sum(weight for _, _, weight in found))


def hits(graph: rustworkx.PyDiGraph, edges: Edges) -> Fetch:
    # Its tolerance is on the total change in scores whose largest is 1.
    _, found = rustworkx.hits(graph, tol=1e-10 * graph.num_nodes(), max_iter=10**6)
    return lambda: beside_the_largest(edges.ids, _in_order(found))


def betweenness(graph: rustworkx.PyGraph, edges: Edges) -> Fetch:
    found = rustworkx.betweenness_centrality(graph, normalized=False)
    return lambda: by_id(edges.ids, _in_order(found))


def walks(graph: rustworkx.PyGraph, edges: Edges) -> Fetch:
    found = [
        rustworkx.generate_random_path(graph, start, WALK_STEPS, start) for start in graph.node_indices()
    ]
    return lambda: steps_along_edges(edges, [*map(list, found)])


def bridges(graph: rustworkx.PyGraph, edges: Edges) -> Fetch:
    found = rustworkx.bridges(graph)
    return lambda: sorted_pairs(edges.ids[np.array([*found])])


def articulation_points(graph: rustworkx.PyGraph, edges: Edges) -> Fetch:
    found = rustworkx.articulation_points(graph)
    return lambda: flags(edges, [*found])


def eigenvector(graph: rustworkx.PyGraph, edges: Edges) -> Fetch:
    # It multiplies its tolerance by the number of vertices.
    found = rustworkx.eigenvector_centrality(graph, tol=1e-6 / graph.num_nodes(), max_iter=10**6)
    return lambda: beside_the_largest(edges.ids, _in_order(found))


def closeness(graph: rustworkx.PyGraph, edges: Edges) -> Fetch:
    found = rustworkx.closeness_centrality(graph)
    return lambda: by_id(edges.ids, _in_order(found))


def _filled(graph, edges: Edges, pairs):
    graph.add_nodes_from(range(len(edges.ids)))
    graph.add_edges_from(zip(pairs.row.tolist(), pairs.col.tolist(), pairs.data.tolist(), strict=True))
    return graph


def _in_order(values) -> list[float]:
    return [values[node] for node in range(len(values))]
