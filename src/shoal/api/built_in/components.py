"""Algorithms that put vertices into groups, or measure how closely they are grouped."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

from shoal.api.built_in.declaration import Family, Flag, SideTable, algorithm
from shoal.api.built_in.parameters import Rounds, sendable

if TYPE_CHECKING:
    from shoal.dataflow.result import Result


def _read_for_components(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Without options, an edge inside a known component can be dropped as soon as it is read."""
    from shoal.graph.primitives.sieve import Forest

    is_plain = all(arguments[name] is None for name in ("thresholds", "unique", "apart"))
    return {"sieve": Forest()} if is_plain else {"weighted": True}


class ComponentsAndCommunities(Family):
    @algorithm(
        "id",
        "component",
        read_with=_read_for_components,
        side_tables={"changes": SideTable("Write the changes since --previous here.", needs="previous")},
    )
    def components(
        self,
        *,
        thresholds: Annotated[
            Iterable[float] | float | None,
            "Up to 255 numbers. Each gives a column in the place of `component`, such as `component_0_95` "
            "for 0.95, from only the edges that weigh at least that much. A float32 score of 0.9 meets 0.9, "
            "though it is a little less. It warns if no edge meets the lowest.",
            Flag(
                "Use only edges that weigh at least this. Repeat it for a column each.",
                name="--threshold",
                repeats="number",
            ),
        ] = None,
        unique: Annotated[
            str | None,
            "A column of the vertices, or a part of their ids. Edges are taken by falling weight, and one is "
            "skipped if its cluster would hold the same value twice. Nulls are not limited.",
            Flag("No cluster holds a value of this vertex column twice.", takes="column"),
        ] = None,
        apart: Annotated[
            Any,
            "A Table or a list of pairs of ids. Edges are taken by falling weight, and one is skipped if its "
            "cluster would hold both ids of a pair.",
            Flag("Pairs of ids that must not share a cluster.", takes="table"),
        ] = None,
        previous: Annotated[
            Any,
            "A Table of `id` and `component`, such as an earlier result. A cluster keeps the label that most "
            "of its old members had, unless another cluster has more of that label's members. The result's "
            "`changes` then has `old`, `new` and `members` for each merge, split, new and retired label.",
            Flag(
                "An earlier answer, whose labels the clusters keep. The output may replace it.",
                takes="table",
                is_answer=True,
                is_replaceable=True,
            ),
        ] = None,
    ) -> "Result":
        """Label each weakly connected component by its smallest id.

        Two vertices are in the same weak component if a path joins them, whatever its edges' direction.

        Raises
        ------
        InputError
            If there are thresholds but no weights, a threshold is not finite, or a weight is NaN; if the
            vertices have no column `unique`; if a pair in `apart` names one vertex twice; or if `previous`
            gives an id two labels, has no id that is a vertex, or comes with several thresholds.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b", 0.99), ("c", "b", 0.5), ("d", "e", 0.95)])
        >>> graph.components().to_arrow()["component"].to_pylist()
        ['a', 'a', 'a', 'd', 'd']
        >>> graph.components(thresholds=[0.9]).to_arrow()["component_0_9"].to_pylist()
        ['a', 'a', 'c', 'd', 'd']
        >>> graph.components(apart=[("a", "c")]).to_arrow()["component"].to_pylist()
        ['a', 'a', 'c', 'd', 'd']
        >>> result = graph.components(previous={"id": ["b", "c", "d"], "component": [7, 7, 8]})
        >>> result.to_arrow()["component"].to_pylist()
        [7, 7, 7, 8, 8]
        >>> shoal.Graph([("a", "b"), ("b", "d"), ("c", "d")]).components(previous=result).changes
        old   new  members
        ---  ----  -------
          8     7        1
          8  null        1
        (2 rows)
        """
        job: tuple[Any, ...]
        if unique is not None or apart is not None:
            from shoal.algorithms.components.constrained import constrained_components
            from shoal.api.loading import rows_of

            pairs = None if apart is None else self._handle.table_argument(rows_of(apart, are_edges=True))
            job = constrained_components, sendable(thresholds), unique, pairs
        elif thresholds is not None:
            from shoal.algorithms.components.thresholds import components_at

            job = components_at, sendable(thresholds)
        else:
            from shoal.algorithms.components.weak import components

            job = (components,)
        if previous is None:
            return self._handle.result(*job)
        from shoal.algorithms.components.stable import stable_components
        from shoal.api.loading import rows_of

        old = self._handle.table_argument(rows_of(previous), is_replaceable=True)
        return self._handle.result(stable_components, old, *job)

    @algorithm("id", "component")
    def strong_components(self) -> "Result":
        """Label each strongly connected component by its smallest id.

        Two vertices are in the same strong component if each reaches the other along the edges.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b"), ("b", "a"), ("b", "c")])
        >>> graph.strong_components().to_arrow()["component"].to_pylist()
        ['a', 'a', 'c']
        """
        from shoal.algorithms.components.strong import strong_components

        return self._handle.result(strong_components)

    @algorithm("id", "label")
    def label_propagation(self, iterations: Rounds = 10) -> "Result":
        """Find communities by taking the neighbours' commonest label.

        A vertex's first label is its id. In each synchronous round, it takes the commonest label of its in-
        and out-neighbours, and the smallest on a tie.

        Raises
        ------
        InputError
            If `iterations` is not a whole number, 0 or more.

        Examples
        --------
        >>> graph = shoal.Graph([(1, 2), (2, 3), (3, 1), (4, 5), (5, 6), (6, 4)])
        >>> graph.label_propagation().to_arrow()["label"].to_pylist()
        [1, 1, 1, 4, 4, 4]
        """
        from shoal.algorithms.community.label_propagation import label_propagation

        return self._handle.result(label_propagation, iterations)

    @algorithm("id", "core")
    def core_numbers(self) -> "Result":
        """Find the largest k for which each vertex is in a k-core.

        A k-core is a set of vertices that each have at least k neighbours in the set, in the simple
        undirected graph.

        Examples
        --------
        >>> graph = shoal.Graph([(1, 2), (2, 3), (3, 1), (3, 4)])
        >>> graph.core_numbers().to_arrow()["core"].to_pylist()
        [2, 2, 2, 1]
        """
        from shoal.algorithms.community.core_numbers import core_numbers

        return self._handle.result(core_numbers)

    @algorithm("id", "triangles")
    def triangles(self) -> "Result":
        """Count each vertex's triangles in the simple undirected graph.

        Direction, loops and repeated edges are ignored.

        Examples
        --------
        >>> graph = shoal.Graph([(1, 2), (2, 3), (3, 1), (3, 4)])
        >>> graph.triangles().to_arrow()["triangles"].to_pylist()
        [1, 1, 1, 0]
        """
        from shoal.algorithms.patterns.triangles import triangles

        return self._handle.result(triangles)

    @algorithm("id", "clustering")
    def clustering(self) -> "Result":
        """Find each vertex's local clustering coefficient.

        It is the number of arcs among the vertex's k distinct neighbours, over k(k - 1), or 0 if k < 2.

        Examples
        --------
        >>> graph = shoal.Graph([(1, 2), (2, 3), (3, 1), (3, 4)], directed=False)
        >>> graph.clustering().to_arrow()["clustering"].to_numpy().round(2).tolist()
        [1.0, 1.0, 0.33, 0.0]
        """
        from shoal.algorithms.patterns.clustering import clustering

        return self._handle.result(clustering)
