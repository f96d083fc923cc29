"""Algorithms that give each vertex a score, or the graph one number."""

from typing import TYPE_CHECKING, Annotated, Any

from shoal.api.built_in.declaration import Family, Flag, algorithm
from shoal.api.built_in.parameters import Exact, MaxIterations, Registers, Rounds, Seed, Weighted, sendable

if TYPE_CHECKING:
    from shoal.dataflow.result import Result

_MostRounds = Annotated[int, "It is an error if so many rounds are not enough."]


class Scores(Family):
    @algorithm("id", "rank")
    def pagerank(
        self,
        damping: Annotated[float, "The chance of following an edge."] = 0.85,
        *,
        iterations: Annotated[int | None, "Run exactly this many rounds."] = None,
        tolerance: Annotated[float, "Stop when the total L1 change in a round is less."] = 1e-6,
        max_iterations: MaxIterations = 1000,
        weighted: Weighted = None,
        personalize: Annotated[
            Any,
            "Where to restart: an id, a list of ids, or a mapping from ids to shares. By default anywhere.",
            Flag("Restart only at this vertex. May be repeated.", repeats="share"),
        ] = None,
    ) -> "Result":
        """Rank vertices by PageRank, summing to 1.

        A vertex's rank is the share of its time that a random walk spends there, if each step either follows
        an out-edge or restarts. Vertices without out-edges pass their rank on as a restart does.

        Raises
        ------
        InputError
            If `damping` is not from 0 to 1, `personalize` has an unknown id or no share above 0, or a weight
            that is used is negative, infinite or NaN.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b"), ("b", "c"), ("c", "a"), ("a", "c")])
        >>> graph.pagerank().to_arrow()["rank"].to_numpy().round(2).tolist()
        [0.39, 0.21, 0.4]
        """
        from shoal.algorithms.centrality.pagerank import pagerank

        return self._handle.result(
            pagerank, damping, iterations, tolerance, max_iterations, weighted, sendable(personalize)
        )

    @algorithm("id", "degree", "in_degree", "out_degree")
    def degrees(
        self, *, weighted: Annotated[bool, "Sum the edges' weights, as floats, instead of counting."] = False
    ) -> "Result":
        """Count the edges at each vertex.

        In a directed graph, `degree` is `in_degree` plus `out_degree`. In an undirected graph the three are
        equal, and a loop counts once. Each of several parallel edges counts.

        Raises
        ------
        InputError
            If a weight that is used is infinite or NaN.

        Examples
        --------
        >>> shoal.Graph([("a", "b"), ("a", "c"), ("b", "c")]).degrees()
        id  degree  in_degree  out_degree
        --  ------  ---------  ----------
        a        2          0           2
        b        2          1           1
        c        2          2           0
        (3 rows)
        """
        from shoal.graph.operations import degrees

        if weighted:
            from shoal.algorithms.centrality.degrees import weighted_degrees

            return self._handle.result(weighted_degrees)
        return self._handle.result(degrees)

    @algorithm("id", "hub", "authority")
    def hits(
        self,
        *,
        tolerance: Annotated[
            float, "Stop when a round would change the authorities by less than this times their length."
        ] = 1e-10,
        max_iterations: MaxIterations = 5000,
        weighted: Weighted = None,
    ) -> "Result":
        """Score vertices as hubs and as authorities, each summing to 1.

        A good hub has edges to good authorities, and a good authority has edges from good hubs. The scores
        are the limit of Kleinberg's rounds from equal hubs.

        Raises
        ------
        InputError
            If `tolerance` is not above 0, or a weight that is used is negative, infinite or NaN.

        Examples
        --------
        >>> scores = shoal.Graph([("a", "b"), ("a", "c"), ("b", "c")]).hits().to_arrow()
        >>> [scores[name].to_numpy().round(2).tolist() for name in ("hub", "authority")]
        [[0.62, 0.38, 0.0], [0.0, 0.38, 0.62]]
        """
        from shoal.algorithms.centrality.hits import hits

        return self._handle.result(hits, tolerance, max_iterations, weighted)

    @algorithm("id", "eigenvector")
    def eigenvector_centrality(
        self,
        *,
        tolerance: Annotated[
            float, "Stop when the scores are this near to their scaled sums over the in-neighbours."
        ] = 1e-10,
        max_iterations: _MostRounds = 5000,
        weighted: Weighted = None,
    ) -> "Result":
        """Score each vertex in proportion to the sum of its in-neighbours' scores.

        As in NetworkX, the scores are the limit of rounds from equal scores, and their squares sum to 1. They
        tend to 0 outside the part of the graph that has the largest eigenvalue and what that part reaches.
        So `katz_centrality` says more about a graph with many components, or a directed one with few cycles.

        Raises
        ------
        InputError
            If the scores have not converged after `max_iterations` rounds, `tolerance` is not above 0, or a
            weight that is used is negative, infinite or NaN.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b"), ("b", "c")], directed=False)
        >>> graph.eigenvector_centrality().to_arrow()["eigenvector"].to_numpy().round(2).tolist()
        [0.5, 0.71, 0.5]
        """
        from shoal.algorithms.centrality.eigenvector import eigenvector_centrality

        return self._handle.result(eigenvector_centrality, tolerance, max_iterations, weighted)

    @algorithm("id", "katz")
    def katz_centrality(
        self,
        alpha: Annotated[float, "What each further edge of a walk multiplies its worth by."] = 0.1,
        *,
        tolerance: Annotated[float, "Stop when a round adds less than this to the mean score."] = 1e-10,
        max_iterations: _MostRounds = 1000,
        weighted: Weighted = None,
    ) -> "Result":
        """Score each vertex by the walks that end there, where one of k edges counts for alpha^k.

        Each score is 1 plus `alpha` times the sum of the in-neighbours' scores. As in NetworkX, they are then
        scaled so that their squares sum to 1.

        Raises
        ------
        InputError
            If the sums do not converge, since `alpha` is not below 1 over the graph's largest eigenvalue or
            `max_iterations` is too low; or a weight that is used is negative, infinite or NaN.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b"), ("a", "c"), ("b", "c")])
        >>> graph.katz_centrality(0.5).to_arrow()["katz"].to_numpy().round(2).tolist()
        [0.35, 0.52, 0.78]
        """
        from shoal.algorithms.centrality.katz import katz_centrality

        return self._handle.result(katz_centrality, alpha, tolerance, max_iterations, weighted)

    @algorithm("id", "betweenness")
    def betweenness(
        self,
        *,
        samples: Annotated[
            int | None, "Estimate it from so many sources, instead of searching from every vertex."
        ] = None,
        seed: Seed = 0,
        weighted: Weighted = None,
    ) -> "Result":
        """Count the shortest paths through each vertex.

        It is the sum, over all pairs of other vertices, of the share of their shortest paths that pass
        through the vertex. It is not normalised, an undirected pair counts once, and parallel edges make no
        more paths. Sums of whole numbers tie if they are equal, and other lengths if they are within a
        relative 1e-13, or 2^-23 for float32 weights.

        Raises
        ------
        InputError
            If `samples` is below 1, or a weight that is used is 0, negative or NaN.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b"), ("a", "c"), ("b", "d"), ("c", "d")])
        >>> graph.betweenness().to_arrow()["betweenness"].to_pylist()
        [0.0, 0.5, 0.5, 0.0]
        """
        from shoal.algorithms.centrality.betweenness import betweenness

        return self._handle.result(betweenness, samples, seed, weighted)

    @algorithm("id", "closeness")
    def closeness_centrality(self) -> "Result":
        """Score each vertex by 1 over the mean hops from the vertices that reach it.

        As in NetworkX, that is multiplied by the share of the other vertices that reach it, and is 0 if none
        does. Weights are ignored. It searches from every vertex, so for a large component use
        `harmonic_centrality`, which estimates.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b"), ("b", "c")])
        >>> graph.closeness_centrality().to_arrow()["closeness"].to_numpy().round(2).tolist()
        [0.0, 0.5, 0.67]
        """
        from shoal.algorithms.centrality.closeness import closeness_centrality

        return self._handle.result(closeness_centrality)

    @algorithm("id", "harmonic")
    def harmonic_centrality(
        self, *, registers: Registers = 256, seed: Seed = 0, exact: Exact = False
    ) -> "Result":
        """Estimate the sum of 1 / hops from every other vertex.

        A vertex that has no path to this one adds nothing.

        Raises
        ------
        InputError
            If it is an estimate, and `registers` is not from 16 to 65,536.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b"), ("b", "c")])
        >>> graph.harmonic_centrality(exact=True).to_arrow()["harmonic"].to_pylist()
        [0.0, 1.0, 1.5]
        """
        from shoal.algorithms.centrality.harmonic import harmonic_centrality

        return self._handle.result(harmonic_centrality, registers, seed, exact)

    @algorithm()
    def effective_diameter(
        self,
        fraction: Annotated[float, "The share of the connected pairs."] = 0.9,
        *,
        registers: Registers = 256,
        seed: Seed = 0,
        exact: Exact = False,
    ) -> float:
        """Estimate the hops within which most connected pairs lie.

        The answer is interpolated between whole numbers. It is estimated as `harmonic_centrality` is.

        Raises
        ------
        InputError
            If `fraction` is not above 0 and at most 1, or an estimate's `registers` is not from 16 to 65,536.

        Examples
        --------
        >>> shoal.Graph([(1, 2), (2, 3), (3, 4)]).effective_diameter(0.75, exact=True)
        1.75
        """
        from shoal.algorithms.centrality import harmonic

        harmonic.check_fraction(fraction)
        if exact:
            return harmonic.hops_within(self._handle.value(harmonic.exact_pairs), fraction)
        return harmonic.hops_within(self._handle.value(harmonic.estimated_pairs, registers, seed), fraction)

    @algorithm("id", "source_factors", "target_factors", needs_weights=True)
    def factorize(
        self,
        rank: Annotated[int, "The length of each vector."] = 8,
        *,
        iterations: Rounds = 20,
        penalty: Annotated[
            float, "For the vectors' squared lengths at each edge, against overfitting."
        ] = 0.05,
        seed: Seed = 0,
    ) -> "Result":
        """Fit vectors whose dot products predict the weights.

        It uses alternating least squares, and `aggregates["rmse"]` is the error on the edges. Raters and
        items may share ids: a vector is null for a vertex that is no edge's source, or target. Unlike
        GraphX's SVD++ it has no biases or implicit feedback, so subtract the mean rating first. A `penalty`
        below the rounding error of very large ratings is raised to it.

        Raises
        ------
        InputError
            If the graph is undirected, `rank` is not from 1 to 1,024, `penalty` is not above 0, or a weight
            is infinite or NaN.

        Examples
        --------
        >>> ratings = shoal.Graph([("ann", "film", 4.0), ("bob", "film", 2.0)])
        >>> ann, bob, film = ratings.factorize(1, penalty=1e-6).to_arrow().to_pylist()
        >>> round(ann["source_factors"][0] * film["target_factors"][0], 2)
        4.0
        """
        from shoal.algorithms.factorization import factorize

        return self._handle.result(factorize, rank, iterations, penalty, seed)
