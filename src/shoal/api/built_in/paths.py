"""Algorithms that follow or choose edges."""

from typing import TYPE_CHECKING, Annotated, Any, Self

from shoal.api.built_in.declaration import Family, Flag, algorithm
from shoal.api.built_in.parameters import (
    InvalidIds,
    Predecessor,
    SearchDirection,
    Seed,
    Start,
    Weighted,
    ids_argument,
)

if TYPE_CHECKING:
    from shoal.dataflow.result import Result


class PathsAndTrees(Family):
    @algorithm("id", "hops")
    def bfs(
        self,
        start: Start,
        *,
        direction: SearchDirection = "out",
        predecessor: Predecessor = False,
        invalid: InvalidIds = "error",
    ) -> "Result":
        """Count the fewest edges from a start to each vertex, null if unreachable.

        It is a breadth-first search, so weights are ignored.

        Raises
        ------
        InputError
            If `start` is empty, or has an id that is not in the graph.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b"), ("b", "c"), ("d", "a")])
        >>> graph.bfs("a").to_arrow()["hops"].to_pylist()
        [0, 1, 2, None]
        """
        from shoal.algorithms.paths.bfs import bfs

        return self._handle.result(bfs, ids_argument(self._handle, start), direction, predecessor, invalid)

    @algorithm("id", "distance", needs_weights=True)
    def shortest_paths(
        self,
        start: Start,
        *,
        direction: SearchDirection = "out",
        predecessor: Predecessor = False,
        invalid: InvalidIds = "error",
    ) -> "Result":
        """Find the least total weight from a start to each vertex.

        The distance is null for a vertex that is unreachable.

        Raises
        ------
        InputError
            If `start` is empty or has an id that is not in the graph, a weight is negative or NaN, or a
            distance is too large for a float.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b", 1), ("b", "c", 2), ("a", "c", 5)])
        >>> graph.shortest_paths("a").to_arrow()["distance"].to_pylist()
        [0.0, 1.0, 3.0]
        >>> graph.shortest_paths("a", predecessor=True).to_arrow()["predecessor"].to_pylist()
        [None, 'a', 'b']
        """
        from shoal.algorithms.paths.shortest_paths import shortest_paths

        return self._handle.result(
            shortest_paths, ids_argument(self._handle, start), direction, predecessor, invalid
        )

    @algorithm("source", "target", needs_weights=True)
    def minimum_spanning_forest(self) -> Self:
        """Keep the lightest edges that connect each component, with their columns.

        The new graph has all the vertices. Direction is ignored, and of equal weights the earlier edge wins.

        Raises
        ------
        InputError
            If a weight is NaN.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b", 1.0), ("b", "c", 2.0), ("a", "c", 5.0)])
        >>> graph.minimum_spanning_forest().edges.to_arrow().to_pydict()
        {'source': ['a', 'b'], 'target': ['b', 'c'], 'weight': [1.0, 2.0]}
        """
        from shoal.algorithms.paths.spanning_forest import spanning_forest

        return self._from_handle(self._handle.derived(spanning_forest))

    @algorithm("walk", "step", "id")
    def random_walks(
        self,
        length: Annotated[int, "The steps in a walk, after step 0."],
        *,
        walks: Annotated[int, "How many begin at each start."] = 1,
        start: Annotated[
            Any,
            "An id, or a list or a Table of ids. By default every vertex is a start.",
            Flag("May be repeated. Default: every vertex.", repeats="id"),
        ] = None,
        seed: Seed = 0,
        weighted: Weighted = None,
        p: Annotated[float, "node2vec's return parameter. Above 1, a walk seldom steps straight back."] = 1.0,
        q: Annotated[
            float, "node2vec's in-out parameter. Above 1 a walk stays near, and below 1 it moves outwards."
        ] = 1.0,
    ) -> "Result":
        """Walk along out-edges at random.

        There is a row for each visit, in order. Walks begin at each distinct start, in order of id, with
        step 0. A walk ends early at a vertex with no out-edge. An edge's chance is in proportion to its
        weight. After the first step, that is divided by `p` if the edge leads back to the previous vertex,
        and otherwise by `q` unless the previous vertex also has an edge to where it leads.

        Raises
        ------
        InputError
            If a start is not in the graph, there would be over 2^40 steps in all, `p` or `q` is not from
            1e-100 to 1e100, or a weight that is used is negative, infinite or NaN.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b"), ("b", "c")])
        >>> graph.random_walks(5, start="a").to_arrow().to_pydict()
        {'walk': [0, 0, 0], 'step': [0, 1, 2], 'id': ['a', 'b', 'c']}
        >>> ring = shoal.Graph([(0, 1), (1, 2), (2, 3), (3, 0)], directed=False)
        >>> sorted(ring.random_walks(3, start=0, p=1e9).to_arrow()["id"].to_pylist())
        [0, 1, 2, 3]
        """
        from shoal.algorithms.paths.walks import random_walks

        return self._handle.result(
            random_walks, length, walks, ids_argument(self._handle, start), seed, weighted, p, q
        )
