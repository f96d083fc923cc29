"""The Graph's methods that run built-in algorithms."""

from collections.abc import Iterable, Iterator, KeysView, ValuesView
from typing import Any, Literal, Self

from shoal.algorithms.centrality import harmonic
from shoal.algorithms.centrality.betweenness import betweenness
from shoal.algorithms.centrality.hits import hits
from shoal.algorithms.centrality.pagerank import pagerank
from shoal.algorithms.community.core_numbers import core_numbers
from shoal.algorithms.community.label_propagation import label_propagation
from shoal.algorithms.community.leiden import communities
from shoal.algorithms.components.strong import strong_components
from shoal.algorithms.components.thresholds import components_at
from shoal.algorithms.components.weak import components
from shoal.algorithms.factorization import factorize
from shoal.algorithms.paths.bfs import bfs
from shoal.algorithms.paths.shortest_paths import shortest_paths
from shoal.algorithms.paths.spanning_forest import spanning_forest
from shoal.algorithms.paths.walks import random_walks
from shoal.algorithms.patterns.clustering import clustering
from shoal.algorithms.patterns.triangles import triangles
from shoal.api.handle import GraphHandle
from shoal.dataflow.result import Result
from shoal.graph.engine.run import Schedule

Way = Literal["out", "in", "both", "all"]


class BuiltIn:
    _handle: GraphHandle

    @classmethod
    def _of(cls, home: GraphHandle) -> Self:
        graph = cls.__new__(cls)
        graph._handle = home
        return graph

    def pagerank(
        self,
        damping: float = 0.85,
        *,
        iterations: int | None = None,
        tolerance: float = 1e-6,
        max_iterations: int = 1000,
        weighted: bool | None = None,
        personalize: Any = None,
    ) -> Result:
        """`rank`, which sums to 1. Vertices without out-edges pass theirs on as a restart does.

        It stops once the total L1 change is below `tolerance`, or after exactly `iterations`.
        personalize: the id, ids or mapping from ids to shares where walks restart; by default everywhere.
        weighted: whether to use the weights. By default they are used if `weight=` named their column.
        """
        return self._handle.result(
            pagerank, damping, iterations, tolerance, max_iterations, weighted, _sendable(personalize)
        )

    def components(self, *, thresholds: Iterable[float] | float | None = None) -> Result:
        """`component`: the smallest id that each vertex is connected to, whatever the edges' direction.

        thresholds: gives a column for each, such as `component_0_95`, of the edges that weigh at least that.
        """
        if thresholds is None:
            return self._handle.result(components)
        return self._handle.result(components_at, _sendable(thresholds))

    def strong_components(self) -> Result:
        """`component`: the smallest id that each vertex both reaches and is reached from."""
        return self._handle.result(strong_components)

    def communities(self, *, resolution: float = 1.0, seed: int = 0, iterations: int = 2) -> Result:
        """`community`, by the Leiden method: connected, and labelled by the smallest id.

        Weights count and direction does not. `aggregates["modularity"]` is the quality.
        resolution: higher gives smaller communities.
        """
        return self._handle.result(communities, resolution, seed, iterations)

    def core_numbers(self) -> Result:
        """`core`: the largest k for which a vertex is among vertices that each have k neighbours there."""
        return self._handle.result(core_numbers)

    def minimum_spanning_forest(self) -> Self:
        """The graph of the lightest edges that keep each component connected. On a tie the earlier wins."""
        return self._of(self._handle.derived(spanning_forest))

    def bfs(self, start: Any, *, direction: Way = "out", predecessor: bool = False) -> Result:
        """`hops` from `start`, or the nearest of a list of starts; null where unreachable.

        direction: "in" goes against the edges, and "both" either way.
        predecessor: adds a column with the vertex before each on its path.
        """
        return self._handle.result(bfs, _sendable(start), direction, predecessor)

    def shortest_paths(self, start: Any, *, direction: Way = "out", predecessor: bool = False) -> Result:
        """`distance`: as `bfs`, by least total weight. No weight may be negative or NaN."""
        return self._handle.result(shortest_paths, _sendable(start), direction, predecessor)

    def label_propagation(self, iterations: int = 10) -> Result:
        """`label`: in each round, a vertex takes its neighbours' commonest, the smallest on a tie."""
        return self._handle.result(label_propagation, iterations)

    def triangles(self) -> Result:
        """`triangles` at each vertex, ignoring direction, loops and repeated edges."""
        return self._handle.result(triangles)

    def clustering(self) -> Result:
        """`clustering`: the arcs among a vertex's k distinct neighbours over k(k - 1); 0 if k < 2."""
        return self._handle.result(clustering)

    def hits(
        self, *, tolerance: float = 1e-10, max_iterations: int = 5000, weighted: bool | None = None
    ) -> Result:
        """`hub` and `authority`, which each sum to 1.

        It stops once another round would change the authorities by less than `tolerance` times their length.
        weighted: whether to use the weights. By default they are used if `weight=` named their column.
        """
        return self._handle.result(hits, tolerance, max_iterations, weighted)

    def betweenness(
        self, *, samples: int | None = None, seed: int = 0, weighted: bool | None = None
    ) -> Result:
        """`betweenness`: over all pairs of other vertices, the share of shortest paths through each vertex.

        samples: estimate it from so many sources. Otherwise it takes a search from every vertex.
        weighted: whether to use the weights. By default they are used if `weight=` named their column.
        """
        return self._handle.result(betweenness, samples, seed, weighted)

    def harmonic_centrality(self, *, registers: int = 256, seed: int = 0, exact: bool = False) -> Result:
        """`harmonic`: the sum of 1 / hops from every other vertex.

        It is an estimate, with a relative standard error of about 1.04 / sqrt(registers).
        exact: take a search from every vertex instead.
        """
        return self._handle.result(harmonic.harmonic_centrality, registers, seed, exact)

    def effective_diameter(
        self, fraction: float = 0.9, *, registers: int = 256, seed: int = 0, exact: bool = False
    ) -> float:
        """The hops within which this fraction of the connected pairs lie, interpolated between whole numbers.

        It is estimated as `harmonic_centrality` is.
        """
        harmonic.check_fraction(fraction)
        if exact:
            return harmonic.hops_within(self._handle.value(harmonic.exact_pairs), fraction)
        self._handle.run(program := harmonic.balls(registers), None, seed, True, Schedule(), None)
        return harmonic.hops_within(program.pairs, fraction)

    def random_walks(
        self, length: int, *, walks: int = 1, start: Any = None, seed: int = 0, weighted: bool | None = None
    ) -> Result:
        """A row for each visit, in order: `walk`, `step` and `id`. A walk ends early at a dead end.

        length: the steps in a walk, after step 0.
        walks: how many begin at each start.
        start: an id or a list of ids; by default every vertex.
        weighted: whether to use the weights. By default they are used if `weight=` named their column.
        """
        return self._handle.result(random_walks, length, walks, _sendable(start), seed, weighted)

    def factorize(
        self, rank: int = 8, *, iterations: int = 20, penalty: float = 0.05, seed: int = 0
    ) -> Result:
        """`source_factors` and `target_factors`: vectors whose dot product predicts an edge's weight.

        Each is null for a vertex that is no edge's source, or target. `aggregates["rmse"]` is the fit.
        penalty: for the vectors' squared lengths, at each edge.
        """
        return self._handle.result(factorize, rank, iterations, penalty, seed)


def _sendable(values: Any) -> Any:
    """An iterator or a view of a dict cannot be sent to a cluster."""
    return list(values) if isinstance(values, Iterator | KeysView | ValuesView) else values
