"""Spanning forests. Ties go to the earlier edge, as in NetworkX's Kruskal, so the forests are the same."""

from collections.abc import Iterator
from functools import partial
from itertools import compress
from typing import Any

import networkx as nx
import numpy as np

from shoal.nx_backend.converted import Converted, columns_of, decline_if


def _edges(
    sign: int,
    G: Converted,
    algorithm: str = "kruskal",
    weight: Any = "weight",
    keys: bool = True,
    data: bool = True,
    ignore_nan: bool = False,
) -> Iterator[tuple[Any, ...]]:
    if algorithm not in ("kruskal", "prim", "boruvka", "borůvka"):
        raise ValueError(f"{algorithm} is not a valid choice for an algorithm.")
    decline_if(algorithm != "kruskal", "the order and ties of any algorithm but kruskal")
    weights = sign * G.weights(weight, in_own_types=True).astype(np.float64)

    def lightest_first() -> Iterator[tuple[Any, ...]]:
        if (is_nan := np.isnan(weights)).any() and not ignore_nan:
            ends = tuple(G.nodes[end[is_nan.argmax()]] for end in G.ends)
            raise ValueError(f"NaN found as an edge weight. Edge {ends}")
        graph = G.with_columns({"weight": weights, "position": np.arange(len(weights))}, ~is_nan)
        is_chosen = np.zeros(len(weights), np.bool_)
        is_chosen[columns_of(graph.minimum_spanning_forest().edges)[-1]] = True
        # To `edges`, any `data` but True and False names an attribute.
        listed = G.original.edges(data=bool(data), **({"keys": bool(keys)} if G.is_multigraph() else {}))
        chosen = list(compress(listed, is_chosen.tobytes()))
        yield from map(chosen.__getitem__, np.argsort(weights[is_chosen], kind="stable").tolist())

    return lightest_first()


def _tree(
    sign: int, G: Converted, weight: Any = "weight", algorithm: str = "kruskal", ignore_nan: bool = False
) -> Any:
    if G.is_directed():
        raise nx.NetworkXNotImplemented("not implemented for directed type")
    edges, tree = _edges(sign, G, algorithm, weight, ignore_nan=ignore_nan), type(G.original)()
    tree.graph.update(G.original.graph)
    tree.add_nodes_from(G.original.nodes(data=True))
    tree.add_edges_from(edges)
    return tree


minimum_spanning_edges, maximum_spanning_edges = partial(_edges, 1), partial(_edges, -1)
minimum_spanning_tree, maximum_spanning_tree = partial(_tree, 1), partial(_tree, -1)
