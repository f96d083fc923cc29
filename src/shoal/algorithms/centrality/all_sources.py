"""A breadth-first search from every vertex, 64 at a time with a bit for each (Then and others, 2014).

A batch visits a vertex once for each different distance that its sources have from it. So a batch is made of
sources that lie close together, which on a road map or a grid saves most of the visits.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np

from shoal.graph.primitives.arrays import pin, zero_table
from shoal.graph.primitives.random_access import deal_to_threads
from shoal.graph.storage.csr import Csr
from shoal.graph.storage.store import Store
from shoal.jit.intrinsics import count_bits, lowest_bit, prefetch, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Bools, Floats, Int64s, UInt32s
from shoal.runtime.cancellation import check_cancelled, interruptible
from shoal.runtime.events import report
from shoal.runtime.memory.pieces import copy_of, positions_where, tabulate
from shoal.runtime.threads import parallel_map

_BATCH, _AHEAD = 64, 8
#: A kernel returns after a batch that ends so many visits, so that Ctrl-C takes effect.
_VISITS = 1 << 21


class Folding(NamedTuple):
    """Vertices that the searches leave out, since another stands for them. All go by number."""

    is_folded: Bools
    #: How many vertices each one stands for, itself included.
    sizes: UInt32s
    #: The sum of their hops to it.
    depths: Floats


class _Searches(NamedTuple):
    """One thread's arrays. `arrived` goes by place in the frontier, and `seen` and `arriving` by vertex."""

    sums: Floats
    counts: Floats
    seen: Int64s
    arrived: Int64s
    arriving: Int64s
    frontier: UInt32s
    following: UInt32s
    visited: UInt32s
    #: Plane p has the bits of the sources whose size has the binary digit p.
    planes: Int64s


def search_from_all(store: Store, rows: Csr, folding: Folding | None = None) -> tuple[np.ndarray, np.ndarray]:
    """A collective, for the rows of the whole graph.

    Returns each vertex's sum of 1 / hops from the others, and how many pairs are each number of hops apart.
    With a `folding`, it returns each vertex's sum of hops, and how many vertices reach it, itself included.
    """
    count = len(rows.ends)
    is_folded = folding.is_folded if folding else zero_table(count, np.bool_)
    folding = folding or Folding(is_folded, np.empty(0, np.uint32), np.empty(0))
    sources = positions_where(count, lambda span: ~is_folded[span], np.uint32)
    dealt = deal_to_threads(store, np.arange(0, len(sources), _BATCH))
    dtypes = [np.float64] * 2 + [np.int64] * 3 + [np.uint32] * 3
    searches = [
        _Searches(*(zero_table(count + 1, dtype) for dtype in dtypes), planes=np.zeros(32, np.int64))  # type: ignore[misc]
        for _ in dealt
    ]

    def search(thread: int) -> None:
        firsts, done = dealt[thread], 0
        np.copyto(searches[thread].seen[:count], -1, where=is_folded)
        while done < len(firsts):
            check_cancelled()
            report("searching", done, len(firsts), "batches a thread")
            done += _search_batches(rows, sources, firsts[done:], folding, searches[thread])

    with pin(*rows, *folding, *chain(*searches), what="the edges and their searches"):
        # Balls that start in the order of a search leave fewer scraps between them.
        for size in count, _BATCH:
            seeds, is_taken = copy_of(sources), copy_of(is_folded, is_table=True)
            interruptible(lambda: _gather_balls(rows, seeds, size, is_taken, sources))  # noqa: B023
        parallel_map(search, range(len(dealt)))

    def total(name: str) -> np.ndarray:
        sums = tabulate(count, np.float64, lambda span: sum(getattr(own, name)[span] for own in searches))
        return store.communicator.all_reduce(sums)

    return total("sums"), total("counts")


@kernel
def _gather_balls(rows: Csr, seeds: UInt32s, size: int, is_taken: Bools, order: UInt32s) -> None:
    """Order the seeds by searches from each in turn, which stop whenever another `size` are found."""
    found = 0
    for turn, seed in enumerate(seeds):
        if turn + 2 * _AHEAD < len(seeds):
            prefetch(rows.starts, seeds[turn + 2 * _AHEAD])
            prefetch(rows.neighbors, rows.starts[seeds[turn + _AHEAD]])
        if is_taken[seed]:
            continue
        place, stop = found, found - found % size + size
        order[found], is_taken[seed] = seed, True
        found += 1
        while place < found < stop:
            for position in range(rows.starts[order[place]], rows.ends[order[place]]):
                other = rows.neighbors[position]
                if found < stop and not is_taken[other]:
                    order[found], is_taken[other] = other, True
                    found += 1
            place += 1


@kernel
def _search_batches(
    rows: Csr, sources: UInt32s, firsts: Int64s, folding: Folding, searches: _Searches
) -> int:
    """Returns how many of the batches that start at `firsts` it has searched."""
    done = visits = 0
    while done < len(firsts) and visits < _VISITS:
        visits += _search(rows, sources[firsts[done] : firsts[done] + _BATCH], folding, searches)
        done += 1
    return done


@inline
def _search(rows: Csr, sources: UInt32s, folding: Folding, searches: _Searches) -> int:
    sums, counts, seen, arrived, arriving, frontier, following, visited, planes = searches
    size = reached = visits = len(sources)
    for place in range(size):
        frontier[place] = visited[place] = sources[place]
        seen[sources[place]] = arrived[place] = 1 << place
        # In small components, the sources are most of what a batch visits.
        prefetch((sums, counts, arriving, folding.depths), sources[place])
        prefetch(rows.neighbors, rows.starts[sources[place]])
    digits = _spell_sizes(sources, folding.sizes, planes) if len(folding.sizes) else 0
    hops = 0
    while size:
        hops, offered = hops + 1, 0
        for place in range(np.uint64(size)):
            vertex, bits = frontier[place], arrived[place]
            for position in range(np.uint64(rows.starts[vertex]), np.uint64(rows.ends[vertex])):
                following[to_word(offered)] = other = rows.neighbors[position]
                offered += arriving[other] == 0
                arriving[other] |= bits
        size, visits = 0, visits + offered
        for place in range(np.uint64(offered)):
            vertex = following[place]
            bits, arriving[vertex] = arriving[vertex] & ~seen[vertex], 0
            frontier[to_word(size)] = visited[to_word(reached)] = vertex
            arrived[to_word(size)] = bits
            size, reached = size + (bits != 0), reached + (seen[vertex] == 0)
            seen[vertex] |= bits
        pairs = 0
        for place in range(np.uint64(size)):
            if digits:
                sums[frontier[place]] += _size_of(arrived[place], planes, digits) * hops
            else:
                sums[frontier[place]] += count_bits(arrived[place]) / hops
                pairs += count_bits(arrived[place])
        counts[hops] += pairs
    known, depth = 0, 0.0
    for vertex in visited[:reached]:
        if digits:
            if seen[vertex] != known:  # Mostly the same sources reach one vertex after another.
                known, depth = seen[vertex], _depth_of(seen[vertex], sources, folding.depths)
            sums[vertex] += depth
            counts[vertex] += _size_of(known, planes, digits)
        seen[vertex] = 0
    return visits


@inline
def _spell_sizes(sources: UInt32s, sizes: UInt32s, planes: Int64s) -> int:
    """Fill the planes, and return how many are in use."""
    planes[:], digits = 0, 0
    for place in range(len(sources)):
        size, digit = np.int64(sizes[sources[place]]), 0
        while size >> digit:
            planes[digit] |= (size >> digit & 1) << place
            digit += 1
        digits = max(digits, digit)
    return digits


@inline
def _size_of(bits: int, planes: Int64s, digits: int) -> int:
    """How many vertices these sources stand for."""
    size = count_bits(bits & planes[0])
    for digit in range(1, digits):
        size += count_bits(bits & planes[digit]) << digit
    return size


@inline
def _depth_of(bits: int, sources: UInt32s, depths: Floats) -> float:
    depth = 0.0
    while bits:
        depth += depths[sources[lowest_bit(bits)]]
        bits &= bits - 1
    return depth
