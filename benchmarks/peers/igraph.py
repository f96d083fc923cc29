import warnings
from functools import partial

import igraph
import numpy as np
from scipy.sparse import triu

from benchmarks.harness.answers import (
    DAMPING,
    SAMPLES,
    WALK_STEPS,
    Fetch,
    beside_the_largest,
    by_id,
    flags,
    modularity_of,
    one_number,
    sampled_sources,
    smallest_members,
    sorted_pairs,
    steps_along_edges,
    triangles_from_clustering,
)
from benchmarks.inputs.edges import Edges
from benchmarks.jobs import questions


def undirected(edges: Edges) -> igraph.Graph:
    return _graph(edges, directed=False, weighted=False)


def weighted_directed(edges: Edges) -> igraph.Graph:
    return _graph(edges, directed=True, weighted=True)


def weighted_undirected(edges: Edges) -> igraph.Graph:
    return _graph(edges, directed=False, weighted=True)


def shortest_paths(graph: igraph.Graph, edges: Edges) -> Fetch:
    [distances] = graph.distances(edges.start, weights="weight", algorithm="dijkstra")
    return lambda: by_id(edges.ids, distances)


def triangles(graph: igraph.Graph, edges: Edges) -> Fetch:
    clustering = graph.transitivity_local_undirected(mode="zero")
    return lambda: by_id(edges.ids, triangles_from_clustering(clustering, graph.degree()))


def directed(edges: Edges) -> igraph.Graph:
    return _graph(edges, directed=True, weighted=False)


def communities(graph: igraph.Graph, edges: Edges) -> Fetch:
    found = graph.community_leiden("modularity", n_iterations=2)
    return lambda: modularity_of(edges, found.membership)


def strong_components(graph: igraph.Graph, edges: Edges) -> Fetch:
    found = igraph.GraphBase.connected_components(graph, "strong")
    return lambda: by_id(edges.ids, edges.ids[smallest_members(found)])


def core_numbers(graph: igraph.Graph, edges: Edges) -> Fetch:
    found = graph.coreness()
    return lambda: by_id(edges.ids, found)


def forest(graph: igraph.Graph, edges: Edges) -> Fetch:
    found = graph.spanning_tree("weight", return_tree=False)
    return lambda: one_number("weight", sum(graph.es[found]["weight"]))


def hits(graph: igraph.Graph, edges: Edges) -> Fetch:
    with warnings.catch_warnings(action="ignore"):  # of scores that are 0
        found = graph.authority_score()
    return lambda: beside_the_largest(edges.ids, found)


def betweenness(graph: igraph.Graph, edges: Edges) -> Fetch:
    found = graph.betweenness()
    return lambda: by_id(edges.ids, found)


def sampled_betweenness(graph: igraph.Graph, edges: Edges) -> Fetch:
    found = graph.betweenness(sources=sampled_sources(edges))
    return lambda: by_id(edges.ids, np.array(found) * len(found) / SAMPLES)


def harmonic(graph: igraph.Graph, edges: Edges) -> Fetch:
    found = graph.harmonic_centrality(normalized=False)
    return lambda: by_id(edges.ids, found)


def walks(graph: igraph.Graph, edges: Edges) -> Fetch:
    found = [graph.random_walk(start, WALK_STEPS) for start in range(graph.vcount())]
    return lambda: steps_along_edges(edges, found)


def bridges(graph: igraph.Graph, edges: Edges) -> Fetch:
    found = graph.bridges()
    return lambda: sorted_pairs(edges.ids[np.array([graph.es[edge].tuple for edge in found])])


def articulation_points(graph: igraph.Graph, edges: Edges) -> Fetch:
    return partial(flags, edges, graph.articulation_points())


def eigenvector(graph: igraph.Graph, edges: Edges) -> Fetch:
    options = igraph.ARPACKOptions()
    # Its default is the machine's precision, which is more than Shoal's.
    options.tol = 1e-10
    with warnings.catch_warnings(action="ignore"):  # of a graph that is not connected
        found = graph.eigenvector_centrality(arpack_options=options)
    return lambda: beside_the_largest(edges.ids, found)


def closeness(graph: igraph.Graph, edges: Edges) -> Fetch:
    found = graph.closeness()

    def scaled() -> np.ndarray:
        """By the share of the others that a vertex reaches, as in NetworkX."""
        components = np.array(graph.connected_components().membership)
        return found * (np.bincount(components)[components] - 1) / (len(found) - 1)

    return lambda: by_id(edges.ids, scaled())


def personalized(graph: igraph.Graph, edges: Edges) -> Fetch:
    found = []
    for start in questions.starts(edges).tolist():
        ranks = np.array(graph.personalized_pagerank(damping=DAMPING, reset_vertices=start))
        top = np.argpartition(-ranks, questions.TOP_RANKS)[: questions.TOP_RANKS].copy()
        found.append((top, ranks[top]))
    return partial(questions.top_ranks, edges, found)


def two_hops(graph: igraph.Graph, edges: Edges) -> Fetch:
    return questions.reached(edges, graph.neighborhood(questions.starts(edges).tolist(), order=2))


def fewest_hops(graph: igraph.Graph, edges: Edges) -> Fetch:
    paths = _edge_paths(graph, questions.pairs(edges, questions.SOCIAL_PAIRS), None)
    return lambda: questions.lengths(np.inf if path is None else len(path) for path in paths)


def lightest_routes(graph: igraph.Graph, edges: Edges) -> Fetch:
    paths = _edge_paths(graph, questions.pairs(edges, questions.ROAD_PAIRS), "weight")
    return lambda: questions.lengths(
        np.inf if path is None else sum(graph.es[path]["weight"]) for path in paths
    )


def _edge_paths(graph: igraph.Graph, pairs: list[list[int]], weights: str | None) -> list[list[int] | None]:
    with warnings.catch_warnings(action="ignore"):  # of targets that cannot be reached
        paths = [graph.get_shortest_path(*pair, weights=weights, output="epath") for pair in pairs]
    return [
        path if path or start == target else None for path, (start, target) in zip(paths, pairs, strict=True)
    ]


def _graph(edges: Edges, *, directed: bool, weighted: bool) -> igraph.Graph:
    matrix = edges.matrix(directed=directed, weighted=weighted)
    pairs = matrix.tocoo() if directed else triu(matrix)
    # igraph takes an iterator of pairs faster than an array, and in less memory.
    ends = zip(memoryview(pairs.row), memoryview(pairs.col), strict=True)
    graph = igraph.Graph(len(edges.ids), ends, directed=directed)
    if weighted:
        graph.es["weight"] = pairs.data.tolist()
    return graph
