import numpy as np
from scipy.sparse import csgraph, csr_array

from benchmarks.harness.answers import Fetch, by_id, smallest_members
from benchmarks.inputs.edges import Edges


def directed(edges: Edges) -> csr_array:
    return edges.matrix(directed=True, weighted=True)


def undirected(edges: Edges) -> csr_array:
    """Searched as a directed graph, which spares SciPy a transposition on every call."""
    return edges.matrix(directed=False, weighted=True)


def components(matrix: csr_array, edges: Edges) -> Fetch:
    _, numbers = csgraph.connected_components(matrix, connection="weak")
    return lambda: by_id(edges.ids, edges.ids[smallest_members(numbers)])


def bfs(matrix: csr_array, edges: Edges) -> Fetch:
    order, parents = csgraph.breadth_first_order(matrix, edges.start)
    return lambda: by_id(edges.ids, _depths(order, parents))


def shortest_paths(matrix: csr_array, edges: Edges) -> Fetch:
    distances = csgraph.dijkstra(matrix, indices=edges.start)
    return lambda: by_id(edges.ids, distances)


def _depths(order: np.ndarray, parents: np.ndarray) -> np.ndarray:
    children = order[1:]
    tree = csr_array((np.ones(len(children)), (parents[children], children)), shape=(len(parents),) * 2)
    return csgraph.dijkstra(tree, indices=order[0])
