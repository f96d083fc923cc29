"""Searches that answer only for the vertices that they reach, and the order of a graph without cycles."""

from collections.abc import Mapping
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from shoal.api.built_in.declaration import Family, Flag, algorithm
from shoal.api.built_in.parameters import InvalidIds, SearchDirection, Starts, ids_argument

if TYPE_CHECKING:
    from shoal.api.handle import GraphHandle
    from shoal.api.reached import Neighborhoods
    from shoal.dataflow.result import Result


def search_counters(handle: "GraphHandle", invalid: str, *ends: Any) -> Mapping[str, int]:
    """Those that a Result would have. `ends` are the search's starts and its targets."""
    from shoal.algorithms.paths.starts import count_dropped

    return (handle.result(count_dropped, *ends) if invalid == "drop" else handle.facts).counters


class Searches(Family):
    @algorithm("start", "id", "hops", other_tables={"edges": "Write the edges that were walked instead."})
    def neighborhoods(
        self,
        starts: Starts,
        max_hops: Annotated[int, "The most edges between a start and a vertex."],
        *,
        direction: SearchDirection = "out",
        where: Annotated[
            str | None, "An SQL condition on edges. Only those that meet it are walked.", Flag(takes="sql")
        ] = None,
        max_degree: Annotated[
            int | None, "A vertex with more edges in that direction is reached, but not passed through."
        ] = None,
        invalid: InvalidIds = "error",
    ) -> "Neighborhoods":
        """List the vertices within some hops of each start.

        Each distinct start has a row for every vertex that it reaches, itself included, with the fewest hops.
        The rows are in order of start and then of hops. The attribute `edges` is a lazy Table of `start` and
        the edges that leave each vertex that was passed through. `max_degree` counts all edges, whether or
        not they meet `where`, and never stops a search at its own start. The starts that `invalid="drop"`
        leaves out are counted in the attribute `counters`, under `"dropped_starts"`.

        Raises
        ------
        InputError
            If a start is not in the graph, or `where` is not a condition on the edges' columns.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b"), ("b", "c"), ("c", "d")])
        >>> near = graph.neighborhoods(["a", "c"], 2)
        >>> near.to_arrow().to_pydict()
        {'start': ['a', 'a', 'a', 'c', 'c'], 'id': ['a', 'b', 'c', 'c', 'd'], 'hops': [0, 1, 2, 0, 1]}
        >>> near.edges.to_arrow().to_pydict()
        {'start': ['a', 'a', 'c'], 'source': ['a', 'b', 'c'], 'target': ['b', 'c', 'd']}
        >>> graph.neighborhoods(["a", "z"], 2, invalid="drop").counters
        {'dropped_starts': 1}
        """
        from shoal.algorithms.paths.neighborhoods import neighborhoods
        from shoal.api.reached import Neighborhoods

        starts = copy(ids_argument(self._handle, starts))  # The list may change before `edges` is asked for.
        search = partial(
            self._handle.enumerated, neighborhoods, starts, max_hops, direction, where, max_degree, invalid
        )
        return Neighborhoods(
            search(False), search_counters(self._handle, invalid, starts), partial(search, True)
        )

    @algorithm("id", "arrival", per_vertex=False)
    def earliest_arrivals(
        self,
        starts: Starts,
        time: Annotated[str, "The edge column of numbers, dates or timestamps.", Flag(takes="column")],
        *,
        after: Annotated[
            Any,
            "Only later edges are taken. It is a number, a date or a datetime, or the text of one.",
            Flag(
                "Only later edges are taken: a number, or a time such as 2024-01-31T12:00.", type=str | None
            ),
        ] = None,
        invalid: InvalidIds = "error",
    ) -> "Result":
        """Find how early each vertex can be reached along edges whose times increase.

        Each edge of a path is strictly later than the one before, and an edge with a null or NaN time is
        never taken. The arrival is the time of the last edge, from whichever start gives the earliest. Only
        the vertices that are reached have rows, in order of id. The arrival of a start is null.

        Raises
        ------
        InputError
            If a start is not in the graph, the column holds no times, or `after` is not of their kind.

        Examples
        --------
        >>> graph = shoal.Graph({"source": ["a", "b", "b"], "target": ["b", "c", "d"], "day": [5, 3, 8]})
        >>> graph.earliest_arrivals("a", "day").to_arrow().to_pydict()
        {'id': ['a', 'b', 'd'], 'arrival': [None, 5, 8]}
        """
        from shoal.algorithms.paths.arrivals import earliest_arrivals

        return self._handle.result(
            earliest_arrivals, ids_argument(self._handle, starts), time, after, invalid
        )

    @algorithm("id", "level")
    def topological_order(self) -> "Result":
        """Give each vertex a level, so that every edge leads to a higher one.

        The level is the number of edges in the longest path that ends at the vertex. Sorting by it gives a
        topological order.

        Raises
        ------
        InputError
            If the graph is undirected, or has a cycle or a loop. The message shows one.

        Examples
        --------
        >>> graph = shoal.Graph([("c", "a"), ("a", "b"), ("c", "b")])
        >>> graph.topological_order().sort("level").to_arrow().to_pydict()
        {'id': ['c', 'a', 'b'], 'level': [0, 1, 2]}
        """
        from shoal.algorithms.paths.topological import topological_order

        return self._handle.result(topological_order)
