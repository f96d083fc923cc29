"""The table that `Graph.neighborhoods` returns."""

from collections.abc import Callable

from shoal.dataflow.table import Table
from shoal.runtime.lazy import cached_property


class Neighborhoods(Table):
    """A lazy Table of `start`, `id` and `hops`.

    Attributes
    ----------
    edges : Table
        For each `start`, the edges that its search walked, with their columns.

    Examples
    --------
    >>> shoal.Graph([("a", "b"), ("b", "c")]).neighborhoods("a", 1).edges.to_arrow().to_pylist()
    [{'start': 'a', 'source': 'a', 'target': 'b'}]
    """

    def __init__(self, vertices: Table, find_edges: Callable[[], Table]) -> None:
        super().__init__(vertices._node)
        self._find_edges = find_edges

    @cached_property
    def edges(self) -> Table:
        return self._find_edges()
