"""Components and communities, as sets of nodes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np

from shoal.algorithms.components.strong import finishing_order
from shoal.dataflow.result import Result
from shoal.nx_backend.converted import Converted, columns_of, decline_if


def _sets(graph: Converted, result: Result) -> Iterator[set[Any]]:
    [labels] = columns_of(result)
    order = np.argsort(labels, kind="stable")
    nodes, starts = graph.nodes_at(order), np.flatnonzero(np.diff(labels[order], prepend=-1, append=-1))
    return (set(nodes[start:stop]) for start, stop in pairwise(starts.tolist()))


def _count(result: Result) -> int:
    [labels] = columns_of(result)
    return int(np.count_nonzero(labels == np.arange(len(labels))))


def _is_one(count: int) -> bool:
    if not count:
        raise nx.NetworkXPointlessConcept("Connectivity is undefined for the null graph.")
    return count == 1


def connected_components(G: Converted) -> Iterator[set[Any]]:
    return _sets(G, G.graph().components())


def number_connected_components(G: Converted) -> int:
    return _count(G.graph().components())


def is_connected(G: Converted) -> bool:
    return _is_one(number_connected_components(G))


weakly_connected_components = connected_components
number_weakly_connected_components = number_connected_components
is_weakly_connected = is_connected


def strongly_connected_components(G: Converted) -> Iterator[set[Any]]:
    """In NetworkX's order, on which `condensation` relies."""
    return _sets(G, G.graph()._handle.result(finishing_order))


def number_strongly_connected_components(G: Converted) -> int:
    return _count(G.graph().strong_components())


def is_strongly_connected(G: Converted) -> bool:
    return _is_one(number_strongly_connected_components(G))


def leiden_communities(
    G: Converted,
    weight: Any = "weight",
    resolution: float = 1,
    max_level: int | None = None,
    seed: Any = None,
) -> list[set[Any]]:
    if max_level is not None and max_level <= 0:
        raise ValueError("max_level argument must be a positive integer or None")
    decline_if(max_level is not None, "max_level")
    decline_if(not 0 <= resolution < np.inf, "a negative or infinite resolution")
    drawn = nx.utils.create_py_random_state(seed).randint(0, 2**31 - 1)
    return list(_sets(G, G.graph(weight).communities(resolution=resolution, seed=drawn)))


def louvain_communities(
    G: Converted,
    weight: Any = "weight",
    resolution: float = 1,
    threshold: float = 1e-7,
    max_level: int | None = None,
    seed: Any = None,
) -> list[set[Any]]:
    """Leiden raises the same modularity, but it has other levels, and goes on until one gains nothing."""
    decline_if(G.is_directed(), "the modularity of a directed graph")
    decline_if(not 0 <= threshold <= 1e-7, "a threshold that stops early")
    return leiden_communities(G, weight, resolution, max_level, seed)
