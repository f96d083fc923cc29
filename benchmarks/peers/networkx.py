"""NetworkX by itself, and with Shoal as its backend. No conversion is kept from one call to the next."""

from collections.abc import Callable
from functools import partial

import networkx as nx
import numpy as np
from scipy.sparse import triu

from benchmarks.harness.answers import SAMPLES, Fetch, by_id, modularity_of
from benchmarks.inputs.edges import Edges


def undirected(edges: Edges) -> nx.Graph:
    nx.config.cache_converted_graphs = False
    graph, pairs = nx.empty_graph(len(edges.ids)), triu(edges.matrix(directed=False))
    graph.add_edges_from(zip(pairs.row.tolist(), pairs.col.tolist(), strict=True))
    return graph


def _scores(function: Callable[..., dict], graph: nx.Graph, edges: Edges, **options: object) -> Fetch:
    found = function(graph, **options)
    return lambda: by_id(edges.ids, [found[node] for node in graph])


def _communities(function: Callable[..., list], graph: nx.Graph, edges: Edges, **options: object) -> Fetch:
    found = function(graph, seed=0, **options)

    def labels() -> np.ndarray:
        numbers = np.empty(len(graph), np.int64)
        for number, members in enumerate(found):
            numbers[list(members)] = number
        return numbers

    return lambda: modularity_of(edges, labels())


triangles = partial(_scores, nx.triangles)
triangles_on_shoal = partial(triangles, backend="shoal")
betweenness = partial(_scores, nx.betweenness_centrality, k=SAMPLES, seed=0)
betweenness_on_shoal = partial(betweenness, backend="shoal")
communities = louvain = partial(_communities, nx.community.louvain_communities)
louvain_on_shoal = partial(louvain, backend="shoal")
communities_on_shoal = partial(_communities, nx.community.leiden_communities, backend="shoal")
