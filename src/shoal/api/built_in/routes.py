"""Shortest paths between given vertices."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

from shoal.api.built_in.declaration import Family, Flag, algorithm
from shoal.api.built_in.parameters import InvalidIds, SearchDirection, Starts, ids_argument
from shoal.api.built_in.searches import search_counters

if TYPE_CHECKING:
    from shoal.api.handle import GraphHandle
    from shoal.api.reached import Reached
    from shoal.dataflow.result import Result


class Routes(Family):
    @algorithm("step", "id", "distance", needs_weights=True)
    def route(
        self,
        start: Annotated[Any, "The id of the vertex to start from.", Flag(takes="id")],
        target: Annotated[Any, "The id of the vertex to end at.", Flag(name="--to", takes="id")],
        *,
        direction: SearchDirection = "out",
    ) -> "Result":
        """Find one shortest path between two vertices.

        There is a row for each vertex of the path, from the start at step 0 to the target, and no row if
        there is no path. The distances are those of `shortest_paths`. The search works from both ends, and
        costs only what it reaches.

        Raises
        ------
        InputError
            If `start` or `target` is not in the graph, a weight is negative or NaN, or the weights or the
            distance are too large for a float.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b", 1), ("b", "c", 2), ("a", "c", 5)])
        >>> graph.route("a", "c").to_arrow().to_pydict()
        {'step': [0, 1, 2], 'id': ['a', 'b', 'c'], 'distance': [0.0, 1.0, 3.0]}
        >>> graph.route("c", "a").count()
        0
        """
        return _route_function()(self._handle, start, target, direction)

    @algorithm("start", "id", "distance", needs_weights=True)
    def distances(
        self,
        starts: Starts,
        targets: Annotated[
            Any,
            "An id, a list of ids, or a Table of them. By default every vertex is a target.",
            Flag(
                "A vertex to measure to. May be repeated. Default: every vertex.", name="--to", repeats="id"
            ),
        ] = None,
        *,
        max_distance: Annotated[float | None, "Leave out the pairs that are farther apart."] = None,
        direction: SearchDirection = "out",
        invalid: InvalidIds = "error",
    ) -> "Reached":
        """Find the least total weight from each start to each target.

        There is a row for each pair that a path connects. The distances are those of `shortest_paths`. Each
        start has a search of its own, which ends at `max_distance` or at the last target. The ids that
        `invalid="drop"` leaves out are counted in the attribute `counters`, under `"dropped_starts"` and
        `"dropped_targets"`.

        Raises
        ------
        InputError
            If a start or a target is not in the graph, `max_distance` is negative, a weight is negative or
            NaN, or the weights or a distance are too large for a float.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b", 1), ("b", "c", 2), ("a", "c", 5)])
        >>> graph.distances(["a", "b"], "c").to_arrow().to_pydict()
        {'start': ['a', 'b'], 'id': ['c', 'c'], 'distance': [3.0, 2.0]}
        >>> graph.distances("a", max_distance=1).to_arrow()["id"].to_pylist()
        ['a', 'b']
        """
        from shoal.algorithms.paths.distances import distances
        from shoal.api.reached import Reached

        ends = [ids_argument(self._handle, ids) for ids in (starts, targets)]
        found = self._handle.enumerated(distances, *ends, max_distance, direction, invalid)
        return Reached(found, search_counters(self._handle, invalid, *ends))


@cache
def _route_function() -> "Callable[[GraphHandle, Any, Any, str], Result]":
    """It imports once, since each import statement would take a good part of a short route's time."""
    from shoal.algorithms.paths.route import route, route_at_once
    from shoal.graph.operations import InProcessGraph
    from shoal.runtime.events import is_observed

    def find_route(handle: "GraphHandle", start: Any, target: Any, direction: str) -> "Result":
        if isinstance(handle.graph, InProcessGraph) and not is_observed():
            result = route_at_once(handle.graph.collect(), start, target, direction, handle.read_from)
            if result is not None:
                return result
        return handle.result(route, start, target, direction)

    return find_route
