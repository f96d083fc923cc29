"""Least total weight from the nearest start; null where unreachable. Weights must not be negative or NaN.

Each step relaxes the nearer half of the waiting vertices. Relaxing them all would need many corrections.
"""

from typing import Any, NamedTuple

import numpy as np

from shoal.algorithms.paths.predecessors import find_predecessors
from shoal.algorithms.paths.starts import find_some_starts
from shoal.algorithms.weights import length_limit, rounded
from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.graph.primitives.edge_map import EdgeMap
from shoal.graph.primitives.local_graph import LocalGraph, VertexArray
from shoal.graph.storage.columns import ROUNDING_ADVICE
from shoal.graph.storage.derived import facing
from shoal.graph.storage.store import Store
from shoal.jit.signatures import Floats
from shoal.runtime.memory.pieces import first_where

#: Adding a finite weight to a smaller distance cannot overflow.
_NEAR_OVERFLOW = 2.0**969


class _Relax(NamedTuple):
    distances: Floats

    def message(self, source: int) -> float:
        return self.distances[source]

    def along(self, distance: float, weight: float) -> float:
        return distance + weight

    def condition(self, target: int, distance: float) -> bool:
        return distance < self.distances[target]

    def combine(self, first: float, second: float) -> float:
        return min(first, second)

    def update(self, target: int, distance: float) -> bool:
        self.distances[target] = distance
        return True


def shortest_paths(store: Store, start: Any, direction: str, predecessor: bool, invalid: str) -> Result:
    starts, dropped = find_some_starts(store, start, invalid)
    store.check_weights("shortest paths", allow_infinite=True)
    graph = LocalGraph(facing(rounded(store), direction))
    distances = graph.array(np.float64, np.inf)
    frontier, edges = graph.put(distances, starts, 0), EdgeMap(graph, weighted=True)
    checkpoints = "shortest_paths", starts - graph.bounds[0]
    edges.traverse(frontier, _Relax(distances), by=distances, checkpoints=checkpoints)
    _check_exact(graph, distances, length_limit(store))

    columns = {
        "distance": graph.column(
            distances, where=graph.vertex_map(np.bool_, lambda span: distances[span] < np.inf)
        )
    }
    if predecessor:
        columns["predecessor"] = find_predecessors(edges, distances, starts)
    result = graph.result(columns)
    result.counters |= dropped
    return result


def _check_exact(graph: LocalGraph, own: VertexArray, limit: float) -> None:
    """Refuse a distance that has reached the limit. A weight that was rounded is on no shorter path."""

    def are_too_far(distances: np.ndarray) -> np.ndarray:
        return (distances >= min(limit, _NEAR_OVERFLOW)) & (distances < np.inf)

    if not graph.vertex_reduce(any, lambda span: are_too_far(own[span]).any()):
        return
    if limit < np.inf:
        in_order = graph.by_index(own)
        place = first_where(graph.size, lambda span: are_too_far(in_order[span]))
        firsts = graph.communicator.all_gather(None if place is None else graph.owned.start + place)
        index = min(first for first in firsts if first is not None)
        raise InputError(
            f"the distance to {graph.describe_vertex(index)} is 2^53 or more, where a float would round "
            f"a sum of integers; {ROUNDING_ADVICE}"
        )
    store, distances = graph.store, graph.at_ends(own)
    weights_of = store.weights_reader()
    for chunk in store.edges:
        for near, far in [chunk.ends] if store.directed else [chunk.ends, chunk.ends[::-1]]:
            is_lost = (
                (distances[near] < np.inf) & (weights_of(chunk.span) < np.inf) & (distances[far] == np.inf)
            )
            if is_lost.any():
                vertex = graph.describe_vertex(store.global_indexes(far[is_lost][:1])[0])
                raise InputError(
                    f"the distance to {vertex} is beyond the largest float; scale the weights down"
                )
