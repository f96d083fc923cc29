"""The declaration of `cycles`."""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

from shoal.api.built_in.declaration import Family, Flag, algorithm

if TYPE_CHECKING:
    from shoal.dataflow.table import Table


class Cycles(Family):
    @algorithm("length", "vertices", "edges")
    def cycles(
        self,
        max_length: Annotated[int, "The most edges in a cycle."],
        *,
        min_length: Annotated[int, "The fewest edges in a cycle. With 1, each loop is a cycle."] = 2,
        increasing: Annotated[
            str | None,
            "An edge column of numbers, dates or timestamps that must rise from each edge to the next.",
            Flag(takes="column"),
        ] = None,
        within: Annotated[
            float | timedelta | str | None,
            "The most by which that column may rise from the first edge to the last. For dates and "
            "timestamps it is a timedelta, or text such as '1 day'.",
            Flag("The most by which that column may rise in all: a number, or such as '1 day'.", type=str),
        ] = None,
    ) -> "Table":
        """List each cycle that visits no vertex twice, up to some length.

        `vertices` lists a cycle's ids, and `edges` lists its edges with their columns. Edge i leads from
        vertex i to the next. A cycle starts at its smallest id or, with `increasing`, at its earliest edge.
        Parallel edges make different cycles. In an undirected graph a cycle is listed in one direction only,
        and uses no edge twice.

        Equal values do not count as increasing, and an edge whose value is null or NaN is in no such cycle.

        Raises
        ------
        InputError
            If `increasing` is not a column of numbers, dates or timestamps, or `within` does not suit it.

        Examples
        --------
        >>> payments = shoal.table(
        ...     {"source": ["a", "b", "c", "b"], "target": ["b", "c", "a", "a"], "hour": [11, 9, 10, 40]}
        ... )
        >>> graph = shoal.Graph(payments)
        >>> sorted(graph.cycles(3).to_arrow()["vertices"].to_pylist())
        [['a', 'b'], ['a', 'b', 'c']]
        >>> graph.cycles(3, increasing="hour", within=24).to_arrow()["vertices"].to_pylist()
        [['b', 'c', 'a']]
        """
        from shoal.algorithms.patterns.cycles import cycles

        return self._handle.enumerated(cycles, max_length, min_length, increasing, within)
