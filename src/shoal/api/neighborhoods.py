"""The table that `Graph.neighborhoods` returns."""

from collections.abc import Callable

from shoal.dataflow.table import Table
from shoal.runtime.lazy import cached_property


class Neighborhoods(Table):
    """A lazy Table of `start`, `id` and `hops`.

    Examples
    --------
    >>> shoal.Graph([("a", "b"), ("b", "c")]).neighborhoods("a", 1).to_arrow().to_pydict()
    {'start': ['a', 'a'], 'id': ['a', 'b'], 'hops': [0, 1]}
    """

    def __init__(self, vertices: Table, find_edges: Callable[[], Table]) -> None:
        super().__init__(vertices._node)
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
