"""Groups edges by vertex, in input order, with no sort and no atomics.

Writing each edge straight to its row would miss the cache every time. So edges are first dealt into
partitions, in sequence, and then placed one partition at a time. On disk they are dealt in *runs* that fit in
memory, and a partition is placed from its share of each.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shoal.graph.ids.runs import recode_now
from shoal.graph.storage.layout import Ranges, range_of
from shoal.jit.counting_sort import count_key, next_place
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

    @classmethod
    def of(cls, rows: np.ndarray, items: np.ndarray) -> "Arcs":
        """Items that each belong to one row."""
        return cls(rows, rows, False, lambda: (items, items))


#: The first three fields of `Arcs`.
_Ends: TypeAlias = tuple[LocalIndexes, LocalIndexes, bool]
_Rows: TypeAlias = NDArray[np.uint16] | LocalIndexes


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
    # A row's lowest bits are enough to tell it from the others in its partition.
    row_type = np.dtype(np.uint16 if np.diff(partitions.bounds).max() <= 1 << 16 else LocalIndex)
    arc_bytes = row_type.itemsize + dtype.itemsize
    size = total * arc_bytes
    is_in_memory = size <= memory.room(for_tables=True) or not memory.is_worth_counting(size)
    if not is_in_memory:
        check_space(size + total * dtype.itemsize * (total * dtype.itemsize > memory.room()))
    grouped = memory.empty(total, dtype)
    is_in_memory = is_in_memory and not memory.bytes_on_disk(grouped)
    rows = np.empty(total, row_type) if is_in_memory else memory.on_disk(total, row_type, keeps_file=True)
    dealt = grouped if is_in_memory else memory.on_disk(total, dtype, keeps_file=True)
    run_size = total if is_in_memory else max(memory.window() // 2 // arc_bytes, total >> 10, 1)
    shares = _deal_all(chunks, partitions, run_size, rows, dealt)

    def place(partition: int) -> None:
        first, stop = partitions.bounds[partition : partition + 2]
        cursors = offsets.take(row_of[first:stop])
        spans = [slice(*pair) for pair in shares[:, partition : partition + 2].tolist() if pair[0] < pair[1]]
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
        _count(arcs[:3], partitions, counts)
        return counts

    def deal(task: tuple[Arcs, np.ndarray]) -> None:
        arcs, cursors = task
        items, mirrored_items = (as_bits(np.ascontiguousarray(loaded)) for loaded in arcs.items())
        own_cursors = cursors.copy()  # or those of two threads would share cache lines
        _deal(arcs[:3], (items, mirrored_items), partitions, own_cursors, rows, as_bits(dealt))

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
def _count(ends: _Ends, partitions: Ranges, counts: Int64s) -> None:
    rows, others, mirrored = ends
    for position in range(len(rows)):
        count_key(counts, range_of(partitions, rows[position]))
        if mirrored and rows[position] != others[position]:
            count_key(counts, range_of(partitions, others[position]))


@kernel
def _deal(
    ends: _Ends,
    items: tuple[NDArray[Bits], NDArray[Bits]],
    partitions: Ranges,
    cursors: Int64s,
    dealt_rows: _Rows,
    dealt_items: NDArray[Bits],
) -> None:
    rows, others, mirrored = ends
    for position in range(len(rows)):
        row, other = rows[position], others[position]
        place = next_place(cursors, range_of(partitions, row))
        dealt_rows[place], dealt_items[place] = row, items[0][position]
        if mirrored and row != other:
            place = next_place(cursors, range_of(partitions, other))
            dealt_rows[place], dealt_items[place] = other, items[1][position]


@kernel
def _place(rows: _Rows, items: NDArray[Bits], first: int, cursors: Int64s, grouped: NDArray[Bits]) -> None:
    mask = (1 << 8 * rows.itemsize) - 1
    for position in range(len(rows)):
        grouped[next_place(cursors, np.int64(rows[position]) - first & mask)] = items[position]
