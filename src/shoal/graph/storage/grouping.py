"""Groups edges by vertex, in input order, with no sort and no atomics.

Writing each edge straight to its row would miss the cache every time. So edges are first dealt into
partitions, in sequence, and then placed one partition at a time. On disk they are dealt in *runs* that fit in
memory, and a partition is placed from its share of each.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal.graph.ids.runs import recode_now
from shoal.graph.storage.layout import Ranges, range_of
from shoal.jit.indexes import LocalIndex, LocalIndexes
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Bits, Int64s, as_bits
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take_in_place
from shoal.runtime.memory.mapping import read_ahead, read_into
from shoal.runtime.memory.pieces import evicting, pieces, scan
from shoal.runtime.memory.scratch import check_space
from shoal.runtime.threads import parallel_map


class Arcs(NamedTuple):
    """Edges seen from `rows` and, if `mirrored`, also from `others`, bar loops."""

    rows: np.ndarray
    others: np.ndarray
    mirrored: bool
    #: Loads an item for each edge, and one for its mirror image.
    items: Callable[[], tuple[np.ndarray, np.ndarray]]


def group(
    chunks: Sequence[Arcs],
    dtype: np.dtype,
    partitions: Ranges,
    offsets: np.ndarray,
    row_of: np.ndarray,
    recoding: np.ndarray | None = None,
) -> np.ndarray:
    """Vertex v's items, or their `recoding`, from `offsets[row_of[v]]` on, a row in v's partition."""
    total = int(offsets[-1])
    if not total:
        return np.empty(0, dtype)
    size = total * (4 + dtype.itemsize)
    is_in_memory = size <= memory.room(for_tables=True) or not memory.is_worth_counting(size)
    if not is_in_memory:
        check_space(total * (4 + dtype.itemsize * (1 + (total * dtype.itemsize > memory.room()))))
    grouped = memory.empty(total, dtype)
    is_in_memory = is_in_memory and not memory.bytes_on_disk(grouped)
    rows = np.empty(total, LocalIndex) if is_in_memory else memory.on_disk(total, LocalIndex, keeps_file=True)
    dealt = grouped if is_in_memory else memory.on_disk(total, dtype, keeps_file=True)
    run_size = total if is_in_memory else max(memory.window() // 2 // (4 + dtype.itemsize), total >> 10, 1)
    shares = _deal_all(chunks, partitions, run_size, rows, dealt)

    def place(partition: int) -> None:
        first, stop = partitions.bounds[partition : partition + 2]
        cursors = offsets.take(row_of[first:stop])
        spans = [slice(*it) for it in shares[:, partition : partition + 2].tolist() if it[0] < it[1]]
        for span, following in evicting(pairwise([*spans, slice(0)])):
            read_ahead(rows[following], dealt[following])
            for piece in [slice(None)] if is_in_memory else pieces(span.stop - span.start):
                items, owners = (
                    _read(dealt[span][piece]),
                    rows[span] if is_in_memory else _read(rows[span][piece]),
                )
                if recoding is not None and recodes_now:
                    recode_now(items, recoding)
                _place(owners, as_bits(items), first, cursors, as_bits(grouped))

    with memory.pin_if_they_fit(recoding) as recodes_now:
        parallel_map(place, range(len(partitions.bounds) - 1))
    if recoding is not None and not recodes_now:
        rows = dealt = np.empty(0)  # their scratch space is free for the look-ups
        take_in_place(recoding, grouped)
    return grouped


def _read(piece: np.ndarray) -> np.ndarray:
    read_into(copy := np.empty_like(piece), piece)
    return copy


def _deal_all(
    chunks: Sequence[Arcs], partitions: Ranges, run_size: int, rows: np.ndarray, dealt: np.ndarray
) -> np.ndarray:
    """For each run, where each partition's share of `rows` and `dealt` starts, and the last one's end."""

    def count(arcs: Arcs) -> np.ndarray:
        counts = np.zeros(len(partitions.bounds) - 1, np.int64)
        _count(arcs.rows, arcs.others, arcs.mirrored, *partitions, counts)
        return counts

    def deal(task: tuple[Arcs, np.ndarray]) -> None:
        arcs, cursors = task
        items, mirrored_items = (as_bits(np.ascontiguousarray(items)) for items in arcs.items())
        cursors, (bounds, guesses, shift) = cursors.copy(), partitions  # or they would share cache lines
        _deal(
            arcs.rows,
            arcs.others,
            items,
            mirrored_items,
            arcs.mirrored,
            bounds,
            guesses,
            shift,
            cursors,
            rows,
            as_bits(dealt),
        )

    counts = np.array(scan(count, chunks, lambda arcs: arcs[: 1 + arcs.mirrored]))
    sizes = counts.sum(axis=1)
    runs = np.split(counts, 1 + np.flatnonzero(np.diff((np.cumsum(sizes) - 1).clip(0) // run_size)))
    shares, starts, done = [], [], 0
    for run in runs:
        shares.append(done + np.cumsum([0, *run.sum(axis=0)]))
        starts += list(shares[-1][:-1] + np.cumsum(run, axis=0) - run)
        done = shares[-1][-1]
    scan(deal, list(zip(chunks, starts, strict=True)), lambda task: task[0][:2])
    return np.array(shares)


@kernel
def _count(
    rows: LocalIndexes,
    others: LocalIndexes,
    mirrored: bool,
    bounds: Int64s,
    guesses: Int64s,
    shift: int,
    counts: Int64s,
) -> None:
    for position in range(len(rows)):
        counts[range_of(rows[position], bounds, guesses, shift)] += 1
        if mirrored and rows[position] != others[position]:
            counts[range_of(others[position], bounds, guesses, shift)] += 1


@kernel
def _deal(
    rows: LocalIndexes,
    others: LocalIndexes,
    items: NDArray[Bits],
    mirrored_items: NDArray[Bits],
    mirrored: bool,
    bounds: Int64s,
    guesses: Int64s,
    shift: int,
    cursors: Int64s,
    dealt_rows: LocalIndexes,
    dealt_items: NDArray[Bits],
) -> None:
    for position in range(len(rows)):
        row, other = rows[position], others[position]
        part = np.uint64(range_of(row, bounds, guesses, shift))
        place = np.uint64(cursors[part])
        cursors[part] += 1
        dealt_rows[place], dealt_items[place] = row, items[position]
        if mirrored and row != other:
            part = np.uint64(range_of(other, bounds, guesses, shift))
            place = np.uint64(cursors[part])
            cursors[part] += 1
            dealt_rows[place], dealt_items[place] = other, mirrored_items[position]


@kernel
def _place(
    rows: LocalIndexes, items: NDArray[Bits], first: int, cursors: Int64s, grouped: NDArray[Bits]
) -> None:
    for position in range(len(rows)):
        row = np.uint64(rows[position] - first)
        grouped[np.uint64(cursors[row])] = items[position]
        cursors[row] += 1
