import networkit
import numpy as np
import pyarrow as pa
from scipy.sparse import triu

from benchmarks.harness.answers import (
    DAMPING,
    LABEL_ROUNDS,
    PAGERANK_ROUNDS,
    SAMPLES,
    Fetch,
    beside_the_largest,
    by_id,
    modularity_of,
    one_number,
    smallest_members,
    sorted_pairs,
    triangles_from_clustering,
)
from benchmarks.inputs.edges import Edges
from benchmarks.jobs import questions


def directed(edges: Edges) -> networkit.Graph:
    return _graph(edges, directed=True, weighted=False)


def undirected(edges: Edges) -> networkit.Graph:
    return _graph(edges, directed=False, weighted=False)


def weighted_directed(edges: Edges) -> networkit.Graph:
    return _graph(edges, directed=True, weighted=True)


def weighted_undirected(edges: Edges) -> networkit.Graph:
    return _graph(edges, directed=False, weighted=True)


def pagerank(graph: networkit.Graph, edges: Edges) -> Fetch:
    sinks = networkit.centrality.SinkHandling.DistributeSinks
    ranking = networkit.centrality.PageRank(graph, damp=DAMPING, tol=0, distributeSinks=sinks)
    ranking.maxIterations = PAGERANK_ROUNDS
    ranking.run()
    return lambda: by_id(edges.ids, ranking.scores())


def components(graph: networkit.Graph, edges: Edges) -> Fetch:
    return _members(networkit.components.ConnectedComponents(graph).run(), edges)


def parallel_components(graph: networkit.Graph, edges: Edges) -> Fetch:
    return _members(networkit.components.ParallelConnectedComponents(graph).run(), edges)


def bfs(graph: networkit.Graph, edges: Edges) -> Fetch:
    return _distances(networkit.distance.BFS(graph, edges.start, storePaths=False).run(), edges)


def shortest_paths(graph: networkit.Graph, edges: Edges) -> Fetch:
    return _distances(networkit.distance.Dijkstra(graph, edges.start, storePaths=False).run(), edges)


def triangles(graph: networkit.Graph, edges: Edges) -> Fetch:
    # The quickest way to per-vertex counts: TriangleEdgeScore is slower.
    clustering = networkit.centrality.LocalClusteringCoefficient(graph, turbo=True).run()

    def counts() -> pa.Table:
        degrees = networkit.centrality.DegreeCentrality(graph).run().scores()
        return by_id(edges.ids, triangles_from_clustering(clustering.scores(), degrees))

    return counts


def label_propagation(graph: networkit.Graph, edges: Edges) -> Fetch:
    labels = networkit.community.PLP(graph, updateThreshold=0, maxIterations=LABEL_ROUNDS).run()
    return lambda: by_id(edges.ids, labels.getPartition().getVector())


def connected(edges: Edges) -> networkit.Graph:
    return networkit.components.ConnectedComponents.extractLargestConnectedComponent(undirected(edges), True)


def communities(graph: networkit.Graph, edges: Edges) -> Fetch:
    found = networkit.community.ParallelLeiden(graph, iterations=2).run()
    return lambda: modularity_of(edges, found.getPartition().getVector())


def strong_components(graph: networkit.Graph, edges: Edges) -> Fetch:
    return _members(networkit.components.StronglyConnectedComponents(graph).run(), edges)


def core_numbers(graph: networkit.Graph, edges: Edges) -> Fetch:
    found = networkit.centrality.CoreDecomposition(graph).run()
    return lambda: by_id(edges.ids, found.scores())


def forest(graph: networkit.Graph, edges: Edges) -> Fetch:
    found = networkit.graph.KruskalMSF(graph).run()
    return lambda: one_number("weight", found.getTotalWeight())


def routes(graph: networkit.Graph, edges: Edges) -> Fetch:
    return _distances(networkit.distance.Dijkstra(graph, edges.start, storePaths=True).run(), edges)


def betweenness(graph: networkit.Graph, edges: Edges) -> Fetch:
    found = networkit.centrality.Betweenness(graph).run()
    return lambda: by_id(edges.ids, np.array(found.scores()) / 2)


def sampled_betweenness(graph: networkit.Graph, edges: Edges) -> Fetch:
    found = networkit.centrality.EstimateBetweenness(graph, SAMPLES, False, True).run()
    return lambda: by_id(edges.ids, found.scores())


def harmonic(graph: networkit.Graph, edges: Edges) -> Fetch:
    found = networkit.centrality.HarmonicCloseness(graph, normalized=False).run()
    return lambda: by_id(edges.ids, found.scores())


def diameter(graph: networkit.Graph, edges: Edges) -> Fetch:
    """Its EffectiveDiameterApproximation makes the same passes, but is a mean over the vertices."""
    within = [0, *networkit.distance.NeighborhoodFunctionApproximation(graph).run().getNeighborhoodFunction()]
    return lambda: one_number("hops", np.interp(0.9 * within[-1], within, np.arange(len(within))))


def bridges(graph: networkit.Graph, edges: Edges) -> Fetch:
    """A bridge is a biconnected component of two vertices."""
    found = networkit.components.BiconnectedComponents(graph).run()
    return lambda: sorted_pairs(
        edges.ids[np.array([block for block in found.getComponents() if len(block) == 2])]
    )


def articulation_points(graph: networkit.Graph, edges: Edges) -> Fetch:
    """They are the vertices that several biconnected components share."""
    found = networkit.components.BiconnectedComponents(graph).run()
    return lambda: by_id(edges.ids, np.bincount(np.concatenate(found.getComponents())) > 1)


def eigenvector(graph: networkit.Graph, edges: Edges) -> Fetch:
    # Its tolerance is on the eigenvalue, whose error is about the square of the scores'.
    found = networkit.centrality.EigenvectorCentrality(graph, tol=1e-12).run()
    return lambda: beside_the_largest(edges.ids, found.scores())


def closeness(graph: networkit.Graph, edges: Edges) -> Fetch:
    found = networkit.centrality.Closeness(
        graph, True, networkit.centrality.ClosenessVariant.GENERALIZED
    ).run()
    return lambda: by_id(edges.ids, found.scores())


def two_hops(graph: networkit.Graph, edges: Edges) -> Fetch:
    """Its searches cannot stop at a depth, and each would visit the whole graph."""
    found = []
    for start in questions.starts(edges).tolist():
        near = list(graph.iterNeighbors(start))
        found.append({start}.union(near, *map(graph.iterNeighbors, near)))
    return questions.reached(edges, found)


def fewest_hops(graph: networkit.Graph, edges: Edges) -> Fetch:
    return _routes(networkit.distance.BidirectionalBFS, graph, edges, questions.SOCIAL_PAIRS)


def lightest_routes(graph: networkit.Graph, edges: Edges) -> Fetch:
    return _routes(networkit.distance.BidirectionalDijkstra, graph, edges, questions.ROAD_PAIRS)


def _routes(kind: type[networkit.distance.STSP], graph: networkit.Graph, edges: Edges, count: int) -> Fetch:
    distances = []
    for start, target in questions.pairs(edges, count):
        search = kind(graph, start, target).run()
        search.getPath()
        distances.append(search.getDistance())
    return lambda: questions.lengths(far if far < len(edges.ids) ** 2 else np.inf for far in distances)


def _graph(edges: Edges, *, directed: bool, weighted: bool) -> networkit.Graph:
    matrix = edges.matrix(directed=directed, weighted=weighted)
    pairs = matrix.tocoo() if directed else triu(matrix)
    ends = pairs.row.astype(np.uint64), pairs.col.astype(np.uint64)
    return networkit.GraphFromCoo((pairs.data, ends), n=len(edges.ids), weighted=weighted, directed=directed)


def _members(found: networkit.components.ComponentDecomposition, edges: Edges) -> Fetch:
    return lambda: by_id(edges.ids, edges.ids[smallest_members(found.getPartition().getVector())])


def _distances(search: networkit.distance.SSSP, edges: Edges) -> Fetch:
    def distances() -> pa.Table:
        found = np.array(search.getDistances())
        return by_id(edges.ids, np.where(found == np.finfo(np.float64).max, np.inf, found))

    return distances
