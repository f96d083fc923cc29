"""A mapper's end of the shuffle: each time its table is full, the groups are combined and spilled.

A spill has a *segment* for each partition: a group block with the groups that go there. The segments leave
as Arrow rows in order of partition. A task's last rows hold *tallies*: how many pairs the mapper gave for
each partition. Reducers check those, since a mapper that is run again might give other pairs.
"""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_numbers
from shoal.jit.counting_sort import sort_by_key
from shoal.jit.intrinsics import prefetch, store_uint32
from shoal.jit.kernel import kernel
from shoal.jit.ragged import Ragged, compare_bytes, hash_bytes, same_bytes
from shoal.jit.signatures import Int64s, UInt8s, UInt16s
from shoal.mapreduce.blocks import (
    GROUP_HEADER,
    PAIR_HEADER,
    RUN_HEADER,
    SPARE,
    GroupBlock,
    PairBlock,
    copy_bytes,
    filled,
    load_uint32,
    new_block,
    read_group,
    read_pair,
    size_of,
    with_room,
    write_group_header,
    write_run_header,
)
from shoal.mapreduce.report import current_report
from shoal.mapreduce.shuffle.options import Shuffle, ShuffleLimits
from shoal.mapreduce.shuffle.table import GroupTable, SortedGroups
from shoal.mapreduce.shuffle.value_order import with_sorted_values

#: A row has a segment, or no bytes and a tally.
SCHEMA = pa.schema({"segment": pa.large_binary(), "tally": pa.int64(), "shoal:bucket": pa.uint16()})

#: Each batch is copied on its way out, so it should be a small part of a spill.
_BATCH_BYTES = 4 << 20
_AHEAD = 8


def spills(blocks: Iterable[PairBlock], how: Shuffle, limits: ShuffleLimits) -> Iterator[pa.RecordBatch]:
    """The rows of one mapper task."""
    count = how.partitions or 1
    tallies, is_used = np.zeros(count, np.int64), np.zeros(count, bool)
    with _closing(blocks) as mapped:
        for groups in GroupTable(limits.held_bytes).grouped(mapped):
            partitions = _partitions_of(groups, how)
            tallies += np.bincount(partitions, groups.counts, count).astype(np.int64)
            is_used[partitions] = True
            if not how.combiner:
                yield from _segments(groups, partitions, count)
                continue
            with _closing(how.combiner(with_sorted_values([groups.block], how, limits))) as pairs:
                for combined in _regrouped(pairs, limits.held_bytes):
                    is_same = how.partitioner and _has_same_keys(groups, combined)
                    chosen = partitions if is_same else _partitions_of(combined, how)
                    is_used[chosen] = True
                    yield from _segments(combined, chosen, count)
    used = np.flatnonzero(is_used)
    current_report().tallies = dict(zip(used.tolist(), tallies[used].tolist(), strict=True))
    if len(used):
        yield _batch(np.zeros(len(used) + 1, np.int64), new_block(0), tallies[used], used)


def _closing(blocks: Iterable[PairBlock]) -> closing[Generator[PairBlock, None, None]]:
    """A step may have started a program, which must end as soon as a later step fails."""

    def passed_on() -> Generator[PairBlock, None, None]:
        yield from blocks

    return closing(passed_on())


def _partitions_of(groups: SortedGroups, how: Shuffle) -> UInt16s:
    count = how.partitions or 1
    if how.partitioner:
        return np.asarray(how.partitioner(groups.block, count)).astype(np.uint16)
    partitions = np.zeros(len(groups.counts), np.uint16)
    if count > 1:
        _hash_keys(groups.block, groups.starts, count, partitions)
    return partitions


def _has_same_keys(one: SortedGroups, other: SortedGroups) -> bool:
    return len(one.starts) == len(other.starts) and _same_keys(
        one.block, one.starts, other.block, other.starts
    )


def _regrouped(blocks: Iterator[PairBlock], room: int) -> Iterator[SortedGroups]:
    """A combiner's pairs. For as long as their keys ascend, they need neither a table nor a sort."""
    # The end of the groups, their number, and where the runs of the last one start.
    state = np.zeros(3, np.int64)
    groups = SortedGroups(new_block(0), np.zeros(1, np.int64), np.zeros(0, np.int64))
    rest: Iterable[PairBlock] = ()
    for block in blocks:
        end, count, most = int(state[0]), int(state[1]), size_of(block) // PAIR_HEADER
        # A record grows by a group's header at most, and the first one that is out of order is written too.
        grown = with_room(groups.block, end, size_of(block) + (most + 1) * GROUP_HEADER)
        if count + most >= len(groups.starts):
            groups = groups._replace(starts=np.resize(groups.starts, 2 * (count + most) + 1))
        groups = groups._replace(block=grown)
        if (at := _append_ascending(block, grown, groups.starts, state, room)) < size_of(block):
            rest = chain([block[at:]], blocks)
            break
    end, count = int(state[0]), int(state[1])
    if count:
        groups.starts[count] = end
        # Only the mapper's own pairs are tallied.
        yield SortedGroups(filled(groups.block, end), groups.starts[: count + 1], np.zeros(count, np.int64))
    del groups
    yield from GroupTable(room).grouped(rest)


def _segments(groups: SortedGroups, partitions: UInt16s, count: int) -> Iterator[pa.RecordBatch]:
    order, firsts = sort_by_key(partitions, count)
    used = np.flatnonzero(np.diff(firsts))
    sizes = np.bincount(partitions, np.diff(groups.starts), count).astype(np.int64)[used] + SPARE
    bounds, cuts, first = np.append(0, np.cumsum(sizes)), np.append(firsts[used], len(order)), 0
    while first < len(used):
        last = max(first + 1, int(np.searchsorted(bounds, bounds[first] + _BATCH_BYTES, "right")) - 1)
        offsets = bounds[first : last + 1] - bounds[first]
        data = np.empty(offsets[-1], np.uint8)
        _gather(groups.block, groups.starts, order, cuts[first : last + 1], data)
        yield _batch(offsets, data, np.zeros(last - first, np.int64), used[first:last])
        first = last


def _batch(offsets: Int64s, data: UInt8s, tallies: Int64s, partitions: np.ndarray) -> pa.RecordBatch:
    segments = Ragged.of(offsets, data).to_arrow(pa.large_binary())
    columns = [segments, from_numbers(tallies), from_numbers(partitions.astype(np.uint16))]
    return pa.RecordBatch.from_arrays(columns, schema=SCHEMA)


@kernel
def _hash_keys(block: GroupBlock, starts: Int64s, count: int, partitions: UInt16s) -> None:
    for group in range(len(partitions)):
        key, key_size, _, _ = read_group(block, starts[group])
        partitions[group] = np.int64(hash_bytes(block, key, key_size) >> np.uint64(32)) * count >> 32


@kernel
def _same_keys(block: GroupBlock, starts: Int64s, other: GroupBlock, other_starts: Int64s) -> bool:
    for group in range(len(starts) - 1):
        key, key_size, _, _ = read_group(block, starts[group])
        other_key, other_size, _, _ = read_group(other, other_starts[group])
        if key_size != other_size or not same_bytes(block, key, other, other_key, key_size):
            return False
    return True


@kernel
def _append_ascending(pairs: PairBlock, block: GroupBlock, starts: Int64s, state: Int64s, room: int) -> int:
    """Add pairs to the groups until one is out of order or they are full. Returns where it stopped."""
    end, count, runs = state[0], state[1], state[2]
    at = 0
    while at < size_of(pairs) and end < room:
        key, key_size, value, value_size = read_pair(pairs, at)
        copy_bytes(block, end + GROUP_HEADER, pairs, key, value - key)
        order = 1
        if count:
            last, last_size, _, _ = read_group(block, starts[count - 1])
            order = compare_bytes(block, end + GROUP_HEADER, key_size, block, last, last_size)
        if order < 0:
            break
        if order > 0:
            store_uint32(block, end, load_uint32(pairs, at))
            starts[count] = end
            end = runs = end + GROUP_HEADER + value - key
            count += 1
        write_run_header(block, end, 1, value_size)
        copy_bytes(block, end + RUN_HEADER, pairs, value, value_size)
        end += RUN_HEADER + value_size
        write_group_header(block, starts[count - 1], load_uint32(block, starts[count - 1]), end - runs)
        at = value + value_size
    state[0], state[1], state[2] = end, count, runs
    return at


@kernel
def _gather(block: GroupBlock, starts: Int64s, order: Int64s, cuts: Int64s, data: UInt8s) -> None:
    """Write a segment for the groups of `order` between each two `cuts`."""
    at = 0
    for segment in range(len(cuts) - 1):
        for place in range(cuts[segment], cuts[segment + 1]):
            prefetch(block, starts[order[min(place + _AHEAD, len(order) - 1)]])
            start, size = starts[order[place]], starts[order[place] + 1] - starts[order[place]]
            copy_bytes(data, at, block, start, size)
            at += size
        data[at : at + SPARE] = 0  # a task that is run again gives the same bytes
        at += SPARE
