"""Harmonic centrality and the effective diameter, from how the set of vertices that reach each one grows.

    harmonic(v) = sum of 1 / hops(u, v) over the other vertices u that reach v

`hyperball.py` estimates the sets' sizes. Exact answers take a search from every vertex. These run 64 at a
time, with a bit for each.
"""

from collections.abc import Sequence
from itertools import chain
from numbers import Real
from typing import NamedTuple

import numpy as np

from shoal.algorithms.centrality.hyperball import hyperball
from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.primitives.arrays import pin, zero_table
from shoal.graph.primitives.random_access import deal_to_threads, kept_part, whole_graph
from shoal.graph.storage.csr import Csr
from shoal.graph.storage.store import Store
from shoal.jit.intrinsics import count_bits
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Floats, Int64s, UInt32s
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.events import report
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import tabulate
from shoal.runtime.threads import parallel_map


def harmonic_centrality(store: Store, registers: int, seed: int, exact: bool) -> Result:
    if exact:
        return store.result({"harmonic": from_numbers(kept_part(store, search_from_all(store)[0]))})
    harmonic, pairs = hyperball(store, registers, seed)
    return store.result({"harmonic": harmonic}, supersteps=len(pairs))


def estimated_pairs(store: Store, registers: int, seed: int) -> list[float]:
    return hyperball(store, registers, seed)[1]


def check_fraction(fraction: float) -> None:
    if not isinstance(fraction, Real) or not 0 < fraction <= 1:
        raise InputError(f"fraction must be above 0 and at most 1, not {fraction!r}")


def hops_within(pairs: Sequence[float], fraction: float) -> float:
    """The hops within which this share of the pairs lie, interpolated between whole numbers."""
    within = np.cumsum([0.0, *pairs[1:]])
    if not (goal := fraction * within[-1]):
        return 0.0
    hops = int(np.searchsorted(within, goal))
    return float(hops - (within[hops] - goal) / (within[hops] - within[hops - 1]))


def exact_pairs(store: Store) -> list[float]:
    pairs = search_from_all(store)[1]
    return np.trim_zeros(pairs, "b").tolist()


class _Searches(NamedTuple):
    """One thread's arrays. `arrived` goes by place in the frontier, and `seen` and `arriving` by vertex."""

    sums: Floats
    pairs: Floats
    #: Empty unless the sums are of hops.
    reachers: Floats
    seen: Int64s
    arrived: Int64s
    arriving: Int64s
    frontier: UInt32s
    following: UInt32s
    visited: UInt32s


def search_from_all(store: Store, *, sums_hops: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Harmonic centrality by index, how many pairs are each number of hops apart, and an empty array.

    sums_hops: the first sums the hops instead of their inverses, and the last counts the sums' terms.
    """
    graph, count = whole_graph(store, "an exact search from every vertex"), store.vertex_count
    rows, number_of = graph.adjacency("out"), graph.layout.number_of
    dealt, dtypes = (
        deal_to_threads(store, np.arange(0, count, 64)),
        [np.float64] * 3 + [np.int64] * 3 + [np.uint32] * 3,
    )
    sizes = [count + 1 if sums_hops or name != "reachers" else 0 for name in _Searches._fields]
    searches = [_Searches(*map(zero_table, sizes, dtypes)) for _ in dealt]

    def search(thread: int) -> None:
        for done, first in enumerate(dealt[thread]):
            check_cancelled()
            report("searching", done, len(dealt[thread]), "batches a thread")
            _search(rows, number_of[first : first + 64], searches[thread])

    with pin(*rows, *chain(*searches), what="the edges and their searches"):
        parallel_map(search, range(len(dealt)))

    def total(name: str) -> np.ndarray:
        return tabulate(count, np.float64, lambda span: sum(getattr(own, name)[span] for own in searches))

    shared = store.communicator.all_reduce
    reachers = shared(take(total("reachers"), number_of)) if sums_hops else np.empty(0)
    return shared(take(total("sums"), number_of)), shared(total("pairs")), reachers


@kernel
def _search(rows: Csr, sources: UInt32s, searches: _Searches) -> None:
    sums, pairs, reachers, seen, arrived, arriving, frontier, following, visited = searches
    size = reached = len(sources)
    for place in range(size):
        frontier[place] = visited[place] = sources[place]
        seen[sources[place]] = arrived[place] = 1 << place
    hops = 0
    while size:
        hops, offered = hops + 1, 0
        for place in range(size):
            vertex, bits = frontier[place], arrived[place]
            for other in rows.neighbors[rows.starts[vertex] : rows.ends[vertex]]:
                following[offered] = other
                offered += arriving[other] == 0
                arriving[other] |= bits
        size = count = 0
        for vertex in following[:offered]:
            bits, arriving[vertex] = arriving[vertex] & ~seen[vertex], 0
            frontier[size], arrived[size], visited[reached] = vertex, bits, vertex
            size, reached = size + (bits != 0), reached + (seen[vertex] == 0)
            seen[vertex] |= bits
            if len(reachers):
                sums[vertex] += count_bits(bits) * hops
                reachers[vertex] += count_bits(bits)
            else:
                sums[vertex] += count_bits(bits) / hops
            count += count_bits(bits)
        pairs[hops] += count
    for vertex in visited[:reached]:
        seen[vertex] = 0
