"""Algorithms that find the vertices which are most like another, or nearest to it."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from shoal.api.built_in.declaration import Family, Flag, algorithm
from shoal.api.built_in.parameters import InvalidIds, Starts, Weighted, ids_argument
from shoal.api.built_in.searches import search_counters

if TYPE_CHECKING:
    from shoal.api.reached import Reached
    from shoal.dataflow.table import Table


class Similarity(Family):
    @algorithm("id", "other", "similarity", per_vertex=False)
    def similarity(
        self,
        *,
        measure: Annotated[
            Literal["jaccard", "overlap", "cosine", "adamic_adar", "common"],
            "How the shared neighbours become a score.",
        ] = "jaccard",
        top: Annotated[int, "The most rows for each vertex."] = 10,
        pairs: Annotated[
            Any,
            "A Table or a list of pairs of ids, to score instead. `top` then has no effect.",
            Flag("Score these pairs of ids instead.", takes="table"),
        ] = None,
        direction: Annotated[
            Literal["out", "in", "both", "all"],
            'A vertex\'s neighbours are at the ends of its `"out"` edges, its `"in"` edges, or `"both"`.',
            Flag("The edges that lead to a vertex's neighbours.", type=Literal["out", "in", "both"]),
        ] = "out",
    ) -> "Table":
        """Find each vertex's most similar vertices, by the neighbours that they share.

        The answer is exact. The rows are in order of `id` and then of falling similarity, and a tie goes to
        the smaller `other`. Vertices that share no neighbour have no row. With `pairs`, each pair has a row,
        in the given order. Neighbours are sets, so weights and parallel edges make no difference.

        Raises
        ------
        InputError
            If `measure` or `direction` is unknown, `top` is below 1, or an id in `pairs` is not in the graph.

        Examples
        --------
        >>> bought = shoal.Graph([("ann", "tea"), ("ann", "jam"), ("bob", "tea"), ("cy", "ink")])
        >>> bought.similarity().to_arrow().to_pydict()
        {'id': ['ann', 'bob'], 'other': ['bob', 'ann'], 'similarity': [0.5, 0.5]}
        >>> pairs = [("tea", "jam"), ("tea", "ink")]
        >>> buyers = bought.similarity(measure="common", pairs=pairs, direction="in")
        >>> buyers.to_arrow()["similarity"].to_pylist()
        [1.0, 0.0]
        """
        from shoal.algorithms.features.similarity import similarity
        from shoal.api.loading import rows_of

        table = None if pairs is None else self._handle.table_argument(rows_of(pairs, are_edges=True))
        return self._handle.enumerated(similarity, measure, top, table, direction)

    @algorithm("start", "id", "rank")
    def personalized_pagerank(
        self,
        starts: Starts,
        *,
        top: Annotated[int, "The most rows for each start."] = 100,
        damping: Annotated[float, "The chance of following an edge."] = 0.85,
        tolerance: Annotated[float, "No rank differs from the exact one by more than this."] = 1e-6,
        weighted: Weighted = None,
        invalid: InvalidIds = "error",
    ) -> "Reached":
        """Find the vertices with the highest PageRank around each start.

        Each start has the ranks of `pagerank(personalize=start)`, which sum to 1 over all vertices. The rows
        are in order of `start` and then of falling rank, and the start is ranked like any other vertex. A
        vertex that the start does not reach has no row, and one whose rank is below `tolerance` may have
        none.

        Raises
        ------
        InputError
            If a start is not in the graph, `top` is below 1, `damping` is not at least 0 and below 1,
            `tolerance` is below 1e-12, or a weight that is used is negative, infinite or NaN.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b"), ("b", "c"), ("c", "a"), ("a", "c")])
        >>> ranks = graph.personalized_pagerank(["a", "b"], top=2).to_arrow().to_pylist()
        >>> [(row["start"], row["id"], round(row["rank"], 2)) for row in ranks]
        [('a', 'a', 0.45), ('a', 'c', 0.36), ('b', 'c', 0.38), ('b', 'a', 0.33)]
        """
        from shoal.algorithms.features.personalized import personalized_pagerank
        from shoal.api.reached import Reached

        given = ids_argument(self._handle, starts)
        found = self._handle.enumerated(
            personalized_pagerank, given, top, damping, tolerance, weighted, invalid
        )
        return Reached(found, search_counters(self._handle, invalid, given))
