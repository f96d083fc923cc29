"""Components of a graph whose rows are built, without reading most of its edges.

As in Multistep (Slota, Rajamanickam and Madduri, 2014), a search from a hub finds most of the giant
component, and union-find gets only the edges of the other vertices. A bit for each tells them apart.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from shoal.graph.primitives.union_find import flatten, forest_of, unite
from shoal.graph.storage.csr import Csr
from shoal.graph.storage.store import Store
from shoal.jit.bitmaps import has_bit, new_bitmap, set_bit
from shoal.jit.indexes import ONE
from shoal.jit.intrinsics import lowest_bit, prefetch
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import UInt32s, UInt64s
from shoal.runtime.cancellation import interruptible
from shoal.runtime.memory import manager as memory

#: With fewer edges to a vertex, reading them all costs no more than searching.
_DENSE = 4
#: The search is pushed until it has found one in so many vertices, and then pulled.
_SEEDS = 8
_AHEAD = np.uint64(32)


def connect_all(store: Store) -> np.ndarray:
    """Each vertex's root by local index, from this worker's edges alone."""
    count, directions = store.local_count, store.stored_directions
    has_rows = not store.is_shard and all(map(store.has_built, directions))
    if len(store.edges) <= _DENSE * count or not has_rows or memory.is_streaming():
        return forest_of(store.edges, count)
    sides = [(store.adjacency(direction), store.blocks(direction)) for direction in directions]
    found, layout = new_bitmap(count), store.layout
    hubs = layout.partitions.bounds[:-1]  # A partition starts with its highest degrees.
    seeds = np.empty(count // _SEEDS + 1, np.uint32)
    interruptible(partial(_push, sides[0][0], hubs[layout.out_degree[hubs].argmax()], found, seeds))
    for rows, blocks in sides[0], sides[-1]:
        rows.scan(partial(_for_block, partial(_pull, rows, found)), blocks)
    if 2 * int(np.bitwise_count(found).sum()) < count:
        return forest_of(store.edges, count)

    parents = memory.empty(count, np.uint32, is_table=True)
    interruptible(partial(_plant, layout.number_of, found, parents))
    for rows, blocks in sides:
        rows.scan(partial(_for_block, partial(_join_rest, rows, found, layout.index_of, parents)), blocks)
    interruptible(partial(flatten, parents, 0, count))
    return parents


def _for_block(work: Callable[[int, int], None], block: slice) -> None:
    work(block.start, block.stop)


@inline
def _missing(found: UInt64s, word: int, first: int, stop: int) -> np.uint64:
    """A bit for each of a word's vertices that lies in the range and has not been found."""
    ones = ~np.uint64(0)
    within = ones << np.uint64(max(first - 64 * word, 0)) & ones >> np.uint64(max(64 * word + 64 - stop, 0))
    return ~found[word] & within


@kernel
def _push(rows: Csr, hub: int, found: UInt64s, queue: UInt32s) -> None:
    """Search until the queue is full, or as many arcs have been read as it has room for, twice over."""
    queue[0], place, count, arcs = hub, 0, 1, 0
    set_bit(found, hub)
    while place < count < len(queue) and arcs < 2 * len(queue):
        prefetch(rows.starts, queue[min(place + 8, count - 1)])
        prefetch(rows.neighbors, rows.starts[queue[min(place + 4, count - 1)]])
        start = rows.starts[queue[place]]
        end = min(rows.ends[queue[place]], start + len(queue) - count)
        for position in range(np.uint64(start), np.uint64(end)):
            queue[np.uint64(count)] = neighbor = rows.neighbors[position]
            count += not has_bit(found, neighbor)
            set_bit(found, neighbor)
        place, arcs = place + 1, arcs + end - start


@kernel
def _pull(rows: Csr, found: UInt64s, first: int, stop: int) -> None:
    """Threads may lose each other's bits in a word that they share, which only leaves more for union-find."""
    for word in range(first // 64, (stop + 63) // 64):
        missing, added = _missing(found, word, first, stop), np.uint64(0)
        while missing:
            bit, missing = np.uint64(lowest_bit(missing)), missing & (missing - ONE)
            vertex = np.uint64(64 * word) + bit
            prefetch(rows.neighbors, rows.starts[min(vertex + _AHEAD, np.uint64(stop))])
            position, end, is_near = np.uint64(rows.starts[vertex]), np.uint64(rows.ends[vertex]), False
            while position < end and not is_near:
                for lane in range(np.uint64(4)):
                    is_near |= has_bit(found, rows.neighbors[min(position + lane, end - ONE)])
                position += np.uint64(4)
            added |= np.uint64(is_near) << bit
        if added:
            found[word] |= added


@kernel
def _plant(number_of: UInt32s, found: UInt64s, parents: UInt32s) -> None:
    """Make one tree of the vertices that were found, and one of each other."""
    root = 0
    while not has_bit(found, number_of[root]):
        root += 1
    for index in range(np.uint64(len(parents))):
        parents[index] = np.uint32(root) if has_bit(found, number_of[index]) else np.uint32(index)


@kernel
def _join_rest(rows: Csr, found: UInt64s, index_of: UInt32s, parents: UInt32s, first: int, stop: int) -> None:
    for word in range(first // 64, (stop + 63) // 64):
        missing = _missing(found, word, first, stop)
        while missing:
            vertex, missing = 64 * word + lowest_bit(missing), missing & (missing - ONE)
            is_in_giant = False
            for position in range(rows.starts[vertex], rows.ends[vertex]):
                neighbor = rows.neighbors[position]
                if not (is_in_giant and has_bit(found, neighbor)):
                    unite(parents, index_of[vertex], index_of[neighbor], 0)
                    is_in_giant |= has_bit(found, neighbor)
