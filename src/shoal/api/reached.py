"""The tables that searches from many starts return."""

from collections.abc import Callable, Mapping

from shoal.dataflow.table import Table
from shoal.runtime.lazy import cached_property


class Reached(Table):
    """A lazy Table of the vertices that each start reaches.

    Attributes
    ----------
    counters
        How many edges, starts and targets `invalid="drop"` left out.

    Examples
    --------
    >>> shoal.Graph([("a", "b")]).distances(["a", "z"], invalid="drop").counters
    {'dropped_starts': 1}
    """

    def __init__(self, rows: Table, counters: Mapping[str, int]) -> None:
        super().__init__(rows._node)
        self.counters = dict(counters)


class Neighborhoods(Reached):
    """A lazy Table of `start`, `id` and `hops`.

    Examples
    --------
    >>> shoal.Graph([("a", "b"), ("b", "c")]).neighborhoods("a", 1).to_arrow().to_pydict()
    {'start': ['a', 'a'], 'id': ['a', 'b'], 'hops': [0, 1]}
    """

    def __init__(self, rows: Table, counters: Mapping[str, int], find_edges: Callable[[], Table]) -> None:
        super().__init__(rows, counters)
        self._find_edges = find_edges

    @cached_property
    def edges(self) -> Table:
        """The edges that each start's search walked, with their columns, as a lazy Table.

        Examples
        --------
        >>> shoal.Graph([("a", "b"), ("b", "c")]).neighborhoods("a", 1).edges.to_arrow().to_pylist()
        [{'start': 'a', 'source': 'a', 'target': 'b'}]
        """
        return self._find_edges()
