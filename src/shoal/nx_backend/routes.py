"""Searches that cost what they reach: between two nodes, up to a distance, and from each node in turn."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np

from shoal.nx_backend import paths
from shoal.nx_backend.converted import Converted, columns_of, decline_if

#: The searches from all nodes run in groups that give at most about so many rows.
_ROWS_AT_ONCE = 1 << 22


def _route(graph: Converted, source: Any, target: Any, weight: Any) -> tuple[Any, list[Any]]:
    """The length and the nodes of a shortest path."""
    for role, node in ("Source", source), ("Target", target):
        if node not in graph.original:
            raise nx.NodeNotFound(f"{role} {node} is not in G")
    ours = graph.graph(weight, in_own_types=True)
    positions, distances = columns_of(ours.route(graph.positions[source], graph.positions[target]))
    if not len(positions):
        raise nx.NetworkXNoPath(f"No path between {source} and {target}.")
    return paths.as_lengths(graph, weight, distances)[-1].item(), graph.nodes_at(positions)


def bidirectional_shortest_path(G: Converted, source: Any, target: Any) -> list[Any]:
    return _route(G, source, target, None)[1]


def has_path(G: Converted, source: Any, target: Any) -> bool:
    try:
        _route(G, source, target, None)
    except nx.NetworkXNoPath:
        return False
    return True


def bidirectional_dijkstra(
    G: Converted, source: Any, target: Any, weight: Any = "weight"
) -> tuple[Any, list[Any]]:
    return _route(G, source, target, weight)


def _one_way_route(graph: Converted, source: Any, target: Any, weight: Any) -> tuple[Any, list[Any]]:
    """To NetworkX's search in one direction, a target that is no node is merely out of reach."""
    if source in graph.original and target not in graph.original:
        raise nx.NetworkXNoPath(f"No path to {target}.")
    return _route(graph, source, target, weight)


def dijkstra_path(G: Converted, source: Any, target: Any, weight: Any = "weight") -> list[Any]:
    decline_if(target is None, "None as the target")
    return _one_way_route(G, source, target, weight)[1]


def dijkstra_path_length(G: Converted, source: Any, target: Any, weight: Any = "weight") -> Any:
    return _one_way_route(G, source, target, weight)[0]


def _check_method(method: str, weight: Any) -> None:
    if method not in ("dijkstra", "bellman-ford"):
        raise ValueError(f"method not supported: {method}")
    decline_if(method != "dijkstra" and weight is not None, "the method of Bellman and Ford")


def shortest_path(
    G: Converted, source: Any = None, target: Any = None, weight: Any = None, method: str = "dijkstra"
) -> Any:
    _check_method(method, weight)
    decline_if(source is None and target is None, "the paths between all pairs")
    if source is None:
        found = paths.search(G, [target], None, weight, direction="in", predecessor=True).paths()
        return {node: path[::-1] for node, path in found.items()}
    if target is None:
        return paths.search(G, [source], None, weight, predecessor=True).paths()
    return _route(G, source, target, weight)[1]


def shortest_path_length(
    G: Converted, source: Any = None, target: Any = None, weight: Any = None, method: str = "dijkstra"
) -> Any:
    _check_method(method, weight)
    if source is None and target is None:
        return all_pairs_dijkstra_path_length(G, None, weight)
    if source is None:
        return paths.search(G, [target], None, weight, direction="in").lengths()
    if target is None:
        return paths.search(G, [source], None, weight).lengths()
    return (_route if weight is None else _one_way_route)(G, source, target, weight)[0]


def all_pairs_dijkstra_path_length(
    G: Converted, cutoff: float | None = None, weight: Any = "weight"
) -> Iterator[tuple[Any, dict[Any, Any]]]:
    """What is declined is declined now, and not when the first node is asked for."""
    most, count = paths.max_distance(cutoff), len(G.nodes)
    if not count or most < 0:
        return ((node, {node: 0}) for node in G.nodes)
    ours, length_type = G.graph(weight, in_own_types=True), paths.as_lengths(G, weight, np.empty(0)).dtype

    def each_node() -> Iterator[tuple[Any, dict[Any, Any]]]:
        done, group = 0, max(1, _ROWS_AT_ONCE // count)
        while done < count:
            starts = np.arange(done, min(done + group, count))
            roots, positions, distances = columns_of(ours.distances(starts, max_distance=most), skipped=0)
            bounds, lengths = (
                [*roots.searchsorted(starts).tolist(), len(roots)],
                distances.astype(length_type),
            )
            for start, (first, stop) in enumerate(pairwise(bounds), done):
                reached = G.nodes_at(positions[first:stop])
                yield G.nodes[start], dict(zip(reached, lengths[first:stop].tolist(), strict=True))
            done, group = done + group, max(1, min(4 * group, group * _ROWS_AT_ONCE // len(roots)))

    return each_node()


def all_pairs_shortest_path_length(
    G: Converted, cutoff: float | None = None
) -> Iterator[tuple[Any, dict[Any, int]]]:
    return all_pairs_dijkstra_path_length(G, paths.whole_hops(cutoff), None)


def descendants_at_distance(G: Converted, source: Any, distance: int) -> set[Any]:
    if source not in G.original:
        raise nx.NetworkXError(f"The node {source} is not in the graph.")
    decline_if(not isinstance(distance, int | np.integer), "a distance that is no integer")
    hops = paths.single_source_shortest_path_length(G, source, distance)
    return {node for node, length in hops.items() if length == distance}


def ego_graph(
    G: Converted,
    n: Any,
    radius: float = 1,
    center: bool = True,
    undirected: bool = False,
    distance: Any = None,
) -> Any:
    is_merged = undirected and distance is not None and G.is_directed()
    decline_if(is_merged, "weights in an undirected copy, which keeps one of two opposite edges")
    cutoff = paths.whole_hops(radius) if distance is None else radius
    near = paths.lengths(G, [n], cutoff, distance, direction="both" if undirected else "out")
    ego = G.original.subgraph(near).copy()
    if not center:
        ego.remove_node(n)
    return ego
