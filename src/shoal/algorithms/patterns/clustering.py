"""The local clustering coefficient, as LDBC Graphalytics defines it.

With k distinct in- and out-neighbours, it is the arcs among them over k(k - 1), and 0 if k < 2. An
undirected edge is two arcs.
"""

import numpy as np

from shoal.algorithms.patterns.triangles import arcs_among_neighbors, oriented
from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.storage.csr import blocks
from shoal.graph.storage.store import Store
from shoal.jit.kernel import template as kernel
from shoal.runtime.cancellation import interruptible
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import evicting, tabulate


def clustering(store: Store) -> Result:
    graph = interruptible(lambda: oriented(store, count_directions=store.directed))
    arcs, count = arcs_among_neighbors(graph), store.vertex_count
    degrees = tabulate(count, np.int64, graph.lengths.__getitem__, is_table=True)

    def add_far_ends() -> None:
        for rows in evicting(blocks(graph.offsets)):
            _add_far_ends(graph.offsets[rows], graph.lengths[rows], graph.neighbors, degrees)

    def coefficients(span: slice) -> np.ndarray:
        pairs = degrees[span] * (degrees[span] - 1.0)
        return arcs[span] * (1 if store.directed else 2) / np.maximum(pairs, 1)

    with memory.pin(degrees):
        interruptible(add_far_ends)
    if graph.shares:
        degrees = communicator().all_reduce_counts(degrees)
    by_rank = tabulate(count, np.float64, coefficients)
    return store.result({"clustering": from_numbers(take(by_rank, graph.ranks))})


@kernel
def _add_far_ends(
    offsets: np.ndarray, lengths: np.ndarray, neighbors: np.ndarray, degrees: np.ndarray
) -> None:
    for vertex in range(len(lengths)):
        for neighbor in neighbors[offsets[vertex] : offsets[vertex] + lengths[vertex]]:
            degrees[neighbor] += 1
