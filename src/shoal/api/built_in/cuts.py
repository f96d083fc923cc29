"""How well clusters hold together, and the edges and vertices that they would fall apart without."""

from collections.abc import Mapping, Set
from numbers import Number
from typing import TYPE_CHECKING, Annotated, Any

from shoal.api.built_in.declaration import Family, Flag, algorithm

if TYPE_CHECKING:
    from shoal.api.handle import TableOrSource
    from shoal.dataflow.result import Result
    from shoal.dataflow.table import Table


class Cuts(Family):
    @algorithm(needs_weights=True)
    def summarize(
        self,
        labels: Annotated[
            Any,
            "A Table of `id` and one column of labels, of any type, such as the Result of `components`. Of "
            "several columns, the one called `component`, `community` or `label` is used. As in "
            "NetworkX, it may also be a dict from vertex to label, or a list of sets of vertices.",
            Flag(
                "A column id and a column of labels, as components writes them.",
                takes="table",
                is_answer=True,
            ),
        ],
    ) -> "Result":
        """Measure the size, density, conductance and weights of each cluster.

        There is a row for each label, which is the first column and sorts the rows. `size` counts its
        vertices, and `edges` the edges between them, whose weights give `min_weight` and `mean_weight`.
        `density` is `edges` over the number of pairs of its vertices. `conductance` is the weight of the
        edges that leave it, over the weight at its vertices or at all others, whichever is less.
        `aggregates["modularity"]` is as in `communities`.

        Direction is ignored, and each loop and parallel edge counts, so a density can exceed 1. A vertex
        with no label, or a null or NaN, is in no row. Ids that are not vertices are left out with a warning.

        Raises
        ------
        InputError
            If `labels` lists a vertex twice or has no id that is a vertex, it is unclear which column has the
            labels, or a weight is infinite or NaN.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b", 0.75), ("b", "c", 0.25), ("d", "e", 1.0)])
        >>> graph.summarize(graph.components()).select("component", "size", "edges", "min_weight").head()
        component  size  edges  min_weight
        ---------  ----  -----  ----------
        a             3      2        0.25
        d             2      1           1
        (2 rows)
        """
        from shoal.algorithms.community.summary import summarize

        return self._handle.result(summarize, self._handle.table_argument(_label_rows(labels)))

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


def _label_rows(labels: Any) -> "TableOrSource":
    """A table as it is, or one made from NetworkX's two forms of a partition."""
    from shoal.api.interchange import from_id_list, plain_items
    from shoal.api.loading import rows_of

    if (items := plain_items(labels)) and all(isinstance(item, Set) for item in items):
        pairs = [(vertex, label) for label, members in enumerate(items) for vertex in members]
    elif isinstance(labels, Mapping) and all(
        isinstance(label, Number | str | None) for label in labels.values()
    ):
        pairs = list(labels.items())
    else:
        return rows_of(labels if items is None else items)
    ids: Any = from_id_list([vertex for vertex, _ in pairs])
    return rows_of({"id": ids.table["id"], "label": [label for _, label in pairs]})
