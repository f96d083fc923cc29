from collections.abc import Callable

import numpy as np
import pyarrow as pa
from scipy.sparse import csgraph, csr_array, diags_array

from benchmarks.harness.answers import Fetch, by_id, smallest_members
from benchmarks.inputs.edges import Edges
from benchmarks.jobs.questions import DIMENSIONS, MOST_SIMILAR, projected

_BLOCK_ENTRIES = 1 << 20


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


def ones(edges: Edges) -> csr_array:
    """Undirected, in four bytes for each value."""
    return edges.matrix(directed=False).astype(np.float32)


def jaccard(matrix: csr_array, edges: Edges) -> Fetch:
    common = matrix @ matrix
    return _most_similar(matrix, edges, lambda rows: common[rows])


def jaccard_in_blocks(matrix: csr_array, edges: Edges) -> Fetch:
    return _most_similar(matrix, edges, lambda rows: matrix[rows] @ matrix)


def _most_similar(matrix: csr_array, edges: Edges, common_of: Callable[[slice], csr_array]) -> Fetch:
    """`common_of` gives some rows of the matrix's square, which counts shared neighbours."""
    degrees, found = np.diff(matrix.indptr), []
    longest_row = min(len(degrees), int((matrix @ degrees).max()))
    step = max(1, _BLOCK_ENTRIES // longest_row)
    for first in range(0, len(degrees), step):
        common = common_of(slice(first, first + step))
        lengths, others = np.diff(common.indptr), common.indices
        rows = np.arange(len(lengths)).repeat(lengths)
        scores = common.data / (degrees[first + rows] + degrees[others] - common.data)
        scores[others == first + rows] = 0
        # Partitioning padded rows leaves few scores to sort.
        padded = np.zeros((len(lengths), max(lengths.max(), MOST_SIMILAR)))
        padded[np.arange(padded.shape[1]) < lengths[:, None]] = scores
        padded.partition(-MOST_SIMILAR)
        kept = np.flatnonzero((scores >= padded[:, -MOST_SIMILAR].repeat(lengths)) & (scores > 0))
        kept = kept[np.lexsort((others[kept], -scores[kept], rows[kept]))]
        kept = kept[np.arange(len(kept)) - rows[kept].searchsorted(rows[kept]) < MOST_SIMILAR]
        found.append((first + rows[kept], others[kept], scores[kept]))

    def fetch() -> pa.Table:
        vertices, others, scores = map(np.concatenate, zip(*found, strict=True))
        return pa.table({"id": edges.ids[vertices], "other": edges.ids[others], "similarity": scores})

    return fetch


def fastrp(matrix: csr_array, edges: Edges) -> Fetch:
    """No more than two dense matrices exist at a time."""
    steps = diags_array(1 / matrix.sum(axis=1)) @ matrix
    vectors = steps @ _random_signs(edges.ids)
    vectors = steps @ vectors
    vectors += steps @ vectors
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    vectors /= np.where(lengths > 0, lengths, 1)[:, None]
    return lambda: projected(edges, vectors)


def _random_signs(ids: np.ndarray) -> np.ndarray:
    """Those that Shoal draws for the seed 0: the bits of SplitMix64's words, from each vertex's id."""
    key = np.random.SeedSequence(0).generate_state(1, np.uint64)
    words = _splitmix(_splitmix(key, ids)[:, None], np.arange(DIMENSIONS // 64))
    bits = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little").view(np.int8)
    return (2 * bits - 1).astype(np.float32)


def _splitmix(key: np.ndarray, counts: np.ndarray) -> np.ndarray:
    word = key + counts.astype(np.uint64) * 0x9E3779B97F4A7C15
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9
    word = (word ^ word >> 27) * 0x94D049BB133111EB
    return word ^ word >> 31


def _depths(order: np.ndarray, parents: np.ndarray) -> np.ndarray:
    children = order[1:]
    tree = csr_array((np.ones(len(children)), (parents[children], children)), shape=(len(parents),) * 2)
    return csgraph.dijkstra(tree, indices=order[0])
