"""The edges and vertices that hold a component together."""

from typing import TYPE_CHECKING, Any

from shoal.api.built_in.declaration import Family, algorithm

if TYPE_CHECKING:
    from shoal.dataflow.result import Result
    from shoal.dataflow.table import Table


class Cuts(Family):
    @algorithm("source", "target", needs_weights=True)
    def bridges(self) -> "Table":
        """Find the edges whose removal would split a component.

        They come in input order, with their other columns. Direction is ignored. Two edges between the same
        vertices are not bridges, even if they point opposite ways.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")])
        >>> graph.bridges().to_arrow().to_pylist()
        [{'source': 'c', 'target': 'd'}]
        """
        from shoal.algorithms.components.cuts import bridges

        graph: Any = self._from_handle(self._handle.derived(bridges))
        return graph.edges

    @algorithm("id", "is_articulation")
    def articulation_points(self) -> "Result":
        """Flag the vertices whose removal would split a component.

        Direction is ignored.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")])
        >>> graph.articulation_points().to_arrow()["is_articulation"].to_pylist()
        [False, False, True, False]
        """
        from shoal.algorithms.components.cuts import articulation_points

        return self._handle.result(articulation_points)
