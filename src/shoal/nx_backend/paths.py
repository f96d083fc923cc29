"""Shortest paths from one or several nodes. Like NetworkX's, the dicts run from near to far."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from shoal.api.built_in.parameters import SearchDirection
from shoal.nx_backend.converted import Converted, columns_of, decline_if, is_plain_number

_ABSENT = "Node {} not found in graph"


class _Reached(NamedTuple):
    graph: Converted
    #: Positions, nearest first.
    order: np.ndarray
    #: The distances, and perhaps the predecessors, by position.
    columns: list[np.ndarray]

    def lengths(self) -> dict[Any, Any]:
        return dict(zip(self.graph.nodes_at(self.order), self.columns[0][self.order].tolist(), strict=True))

    def paths(self) -> dict[Any, list[Any]]:
        nodes, before, found = self.graph.nodes, self.columns[1].tolist(), {-1: list[Any]()}
        for position in self.order.tolist():
            unknown = []  # edges that weigh nothing may put a node ahead of its predecessor
            while position not in found:
                unknown.append(position)
                position = before[position]
            for position in reversed(unknown):
                found[position] = [*found[before[position]], nodes[position]]
        return {nodes[position]: found[position] for position in self.order.tolist()}


def search(
    graph: Converted,
    sources: Iterable[Any],
    cutoff: float | None,
    weight: Any = None,
    *,
    direction: SearchDirection = "out",
    predecessor: bool = False,
    absent: str = _ABSENT,
) -> _Reached:
    starts, most = _starts(graph, sources, absent), max_distance(cutoff)
    ours = graph.graph(weight, in_own_types=True)
    method = ours.bfs if weight is None else ours.shortest_paths
    distances, *rest = columns_of(method(starts, direction=direction, predecessor=predecessor))
    is_near = (distances >= 0) & (distances <= most)
    is_near[starts] = True
    near = np.flatnonzero(is_near)
    order = near[np.argsort(distances[near], kind="stable")]
    return _Reached(graph, order, [as_lengths(graph, weight, distances), *rest])


def lengths(
    graph: Converted,
    sources: Iterable[Any],
    cutoff: float | None,
    weight: Any = None,
    *,
    direction: SearchDirection = "out",
    absent: str = _ABSENT,
) -> dict[Any, Any]:
    """From one source, a cutoff ends the search."""
    starts, most = _starts(graph, sources := list(sources), absent), max_distance(cutoff)
    if len(starts) > 1 or not 0 <= most < math.inf:
        return search(graph, sources, cutoff, weight, direction=direction).lengths()
    near = graph.graph(weight, in_own_types=True).distances(starts, max_distance=most, direction=direction)
    positions, distances = columns_of(near)
    return dict(zip(graph.nodes_at(positions), as_lengths(graph, weight, distances).tolist(), strict=True))


def _starts(graph: Converted, sources: Iterable[Any], absent: str) -> list[int]:
    if not (sources := list(sources)):
        raise ValueError("sources must not be empty")
    for source in sources:
        if source not in graph.original:
            raise nx.NodeNotFound(absent.format(source))
    return [graph.positions[source] for source in sources]


def max_distance(cutoff: float | None) -> float:
    """Nothing is beyond NaN."""
    if cutoff is None:
        return math.inf
    decline_if(not is_plain_number(type(cutoff)), "a cutoff that is neither an int nor a float")
    decline_if(not isinstance(cutoff, float) and abs(cutoff) > 2**53, "a cutoff that a float would round")
    return math.inf if math.isnan(cutoff) else float(cutoff)


def as_lengths(graph: Converted, weight: Any, distances: np.ndarray) -> np.ndarray:
    """Integers, if all the weights are."""
    are_whole = weight is None or graph.weights(weight).dtype.kind != "f"
    return distances.astype(np.int64, copy=False) if are_whole else distances


def whole_hops(cutoff: float | None) -> float | None:
    """NetworkX takes another step while it has taken fewer than `cutoff`."""
    if cutoff is None or cutoff == math.inf:
        return None
    return math.ceil(cutoff) if cutoff > 0 else 0


def single_source_shortest_path_length(
    G: Converted, source: Any, cutoff: float | None = None
) -> dict[Any, int]:
    return lengths(G, [source], whole_hops(cutoff), absent="Source {} is not in G")


def single_target_shortest_path_length(
    G: Converted, target: Any, cutoff: float | None = None
) -> dict[Any, int]:
    return lengths(G, [target], whole_hops(cutoff), direction="in", absent="Target {} is not in G")


def single_source_shortest_path(
    G: Converted, source: Any, cutoff: float | None = None
) -> dict[Any, list[Any]]:
    return search(G, [source], whole_hops(cutoff), predecessor=True, absent="Source {} not in G").paths()


def multi_source_dijkstra_path_length(
    G: Converted, sources: Any, cutoff: float | None = None, weight: Any = "weight"
) -> dict[Any, Any]:
    return lengths(G, sources, cutoff, weight)


def multi_source_dijkstra_path(
    G: Converted, sources: Any, cutoff: float | None = None, weight: Any = "weight"
) -> dict[Any, list[Any]]:
    return search(G, sources, cutoff, weight, predecessor=True).paths()


def single_source_dijkstra_path_length(
    G: Converted, source: Any, cutoff: float | None = None, weight: Any = "weight"
) -> dict[Any, Any]:
    return multi_source_dijkstra_path_length(G, [source], cutoff, weight)


def single_source_dijkstra_path(
    G: Converted, source: Any, cutoff: float | None = None, weight: Any = "weight"
) -> dict[Any, list[Any]]:
    return multi_source_dijkstra_path(G, [source], cutoff, weight)


def _others_reached(graph: Converted, source: Any, direction: SearchDirection) -> set[Any]:
    if source not in graph.original:
        raise nx.NetworkXError(f"The node {source} is not in the {'di' * graph.is_directed()}graph.")
    return set(graph.nodes_at(search(graph, [source], None, direction=direction).order[1:]))


def descendants(G: Converted, source: Any) -> set[Any]:
    return _others_reached(G, source, "out")


def ancestors(G: Converted, source: Any) -> set[Any]:
    return _others_reached(G, source, "in")
