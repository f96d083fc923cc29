"""Makes Python objects of the keys and values in blocks, many at a time."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from shoal.jit.c_api import c_call
from shoal.jit.kernel import inline, kernel
from shoal.jit.packed.addresses import byte_at, copy_bytes, set_word_at, start_of, uint32_at, word_at
from shoal.jit.python_objects import caught_error, drop_gil, release, retained, take_gil
from shoal.jit.signatures import Int64s, UInt8s
from shoal.mapreduce import keys, values
from shoal.mapreduce.blocks import (
    GROUP_HEADER,
    HAS_ORIGINAL,
    ORIGINAL_HEADER,
    PAIR_HEADER,
    GroupBlock,
    PairBlock,
    new_block,
    read_group,
    read_pair,
    read_run,
    size_of,
)
from shoal.mapreduce.objects.known import FRAME_BYTES, KNOWN, KnownObjects, call, new_scratch
from shoal.mapreduce.pickles import unpickled
from shoal.mapreduce.values import HEADER_BYTES, NUMBER_BYTES, count_at
from shoal.runtime.blame import user_code
from shoal.runtime.memory import manager as memory

#: Objects are made in batches of about this size, counting `_OBJECT_BYTES` beside the bytes of each.
_BATCH_BYTES, _OBJECT_BYTES = 1 << 17, 32
_MOST_OBJECTS = _BATCH_BYTES // _OBJECT_BYTES + 1
#: A key grows by at most this factor in the encoding of values.
_KEY_GROWTH = 3


class EncodedValues(NamedTuple):
    """Encoded values, each at one of `starts` in `data`."""

    data: UInt8s
    starts: Int64s

    def objects(self) -> list[Any]:
        made = [None] * (len(self.starts) + 1)
        _make_objects(self.data, self.starts, id(made), id(unpickled), KNOWN, new_scratch())
        return _checked(made)


def pair_columns(
    block: PairBlock, *, in_batches: bool = False
) -> Iterator[tuple[EncodedValues, EncodedValues]]:
    """The keys and the values, all at once or in batches that are small enough to be made objects."""
    room = _MOST_OBJECTS if in_batches else count_pairs(block)
    at = 0
    while at < size_of(block):
        pairs, starts = np.empty((2, room), np.int64)
        end = min(at + _BATCH_BYTES, size_of(block)) if in_batches else size_of(block)
        at, count, key_bytes = _find_pairs(block, at, end, pairs, starts)
        yield _key_column(block, pairs[:count], PAIR_HEADER, key_bytes), EncodedValues(block, starts[:count])


def group_keys(block: GroupBlock) -> Iterator[Any]:
    for found, _ in _group_batches(block, counts_values=False):
        yield from found.objects()


def group_objects(block: GroupBlock) -> Iterator[tuple[list[Any], list[Iterable[Any]]]]:
    """Batches of keys, and the values of each. Those of a long group are made as they are read."""
    for found, (runs, ends, counts) in _group_batches(block, counts_values=True):
        if counts[0] < 0:
            with closing(_pieces(block, int(runs[0]), int(ends[0]))) as pieces:
                yield found.objects(), [chain.from_iterable(pieces)]
        else:
            made = [None] * (len(runs) + 1)
            _make_lists(block, runs, counts, id(made), id(unpickled), KNOWN, new_scratch())
            yield found.objects(), _checked(made)


def _group_batches(block: GroupBlock, *, counts_values: bool) -> Iterator[tuple[EncodedValues, Int64s]]:
    at, places = 0, np.empty((4, _MOST_OBJECTS), np.int64)
    while at < size_of(block):
        at, count, key_bytes = _find_groups(block, at, counts_values, *places)
        yield _key_column(block, places[0, :count], GROUP_HEADER, key_bytes), places[1:, :count]


def _pieces(block: GroupBlock, at: int, end: int) -> Generator[Iterable[Any], None, None]:
    done, (starts, repeats) = 0, np.empty((2, _MOST_OBJECTS), np.int64)
    while at < end:
        at, done, count, total = _find_runs(block, at, done, end, starts, repeats)
        made = EncodedValues(block, starts[:count]).objects()
        yield made if total == count else chain.from_iterable(map(repeat, made, repeats[:count].tolist()))
        if at < end:
            memory.evict()  # The block may be mapped from a file.


def _key_column(block: UInt8s, records: Int64s, header: int, key_bytes: int) -> EncodedValues:
    column = EncodedValues(new_block(_KEY_GROWTH * key_bytes), np.empty_like(records))
    _keys_as_values(block, records, header, column.data, column.starts, new_scratch())
    return column


def _checked(made: list[Any]) -> list[Any]:
    """A kernel leaves its exception in the last place."""
    if (error := made.pop()) is not None:
        with user_code("unpickling a key or a value"):
            raise error
    return made


@kernel
def count_pairs(block: UInt8s) -> int:
    at = count = 0
    while at < size_of(block):
        _, _, value, size = read_pair(block, at)
        at, count = value + size, count + 1
    return count


@kernel
def end_of_pair(block: UInt8s, at: int, least: int) -> int:
    """From the pair at `at` on, the first end that is `least` or more, or else the block's."""
    while at < min(least, size_of(block)):
        _, _, value, size = read_pair(block, at)
        at = value + size
    return at


@kernel
def _find_pairs(block: UInt8s, at: int, end: int, pairs: Int64s, starts: Int64s) -> tuple[int, int, int]:
    count = key_bytes = 0
    while at < end and count < len(pairs):
        key, _, value, size = read_pair(block, at)
        pairs[count], starts[count] = at, value
        at, count, key_bytes = value + size, count + 1, key_bytes + value - key
    return at, count, key_bytes


@kernel
def _find_groups(
    block: UInt8s, at: int, counts_values: bool, groups: Int64s, runs: Int64s, ends: Int64s, counts: Int64s
) -> tuple[int, int, int]:
    """A group that is larger than a batch comes alone, with a count of -1."""
    found = key_bytes = weight = 0
    while at < size_of(block) and weight < _BATCH_BYTES:
        key, _, first, end = read_group(block, at)
        run, count, own = first, 0, 0
        while counts_values and run < end and own <= _BATCH_BYTES:
            repeats, value, size = read_run(block, run)
            run, count, own = value + size, count + repeats, own + repeats * (size + _OBJECT_BYTES)
        if own > _BATCH_BYTES and found:
            break
        groups[found], runs[found], ends[found] = at, first, end
        counts[found] = count if own <= _BATCH_BYTES else -1
        at, found, key_bytes = end, found + 1, key_bytes + first - key
        weight += own + first - key + _OBJECT_BYTES
    return at, found, key_bytes


@inline
def _can_be_shared(tag: int) -> bool:
    """A reducer may change a container, so each repeat of one is made anew."""
    return tag <= values.BYTES


@kernel
def _find_runs(
    block: UInt8s, at: int, done: int, end: int, starts: Int64s, repeats: Int64s
) -> tuple[int, int, int, int]:
    """`done` repeats of the run at `at` have been given. Also returns the counts of objects and of values."""
    count = total = weight = 0
    while at < end and weight < _BATCH_BYTES:
        times, value, size = read_run(block, at)
        now = times if _can_be_shared(block[value]) else 1
        starts[count], repeats[count] = value, now
        count, total, done, weight = count + 1, total + now, done + now, weight + size + _OBJECT_BYTES
        if done == times:
            at, done = value + size, 0
    return at, done, count, total


@kernel
def _keys_as_values(
    block: UInt8s, records: Int64s, header: int, target: UInt8s, starts: Int64s, memory: Int64s
) -> None:
    at = start_of(target)
    for place in range(len(records)):
        record = start_of(block) + records[place]
        end = record + header + (uint32_at(record) & HAS_ORIGINAL - 1)
        starts[place] = at - start_of(target)
        if uint32_at(record) & HAS_ORIGINAL:
            copy_bytes(at, end + ORIGINAL_HEADER, uint32_at(end))
            at += uint32_at(end)
        else:
            at = _key_as_value(at, record + header, end, start_of(memory))


@inline
def _key_as_value(at: int, key: int, end: int, frame: int) -> int:
    """A frame has the address of a tuple's header, and the number of its items so far."""
    while key < end:
        tag = byte_at(key)
        if tag == keys.END:
            values.write_header(word_at(frame), values.TUPLE, word_at(frame + 8))
            key, frame = key + 1, frame - FRAME_BYTES
            continue
        set_word_at(frame + 8, word_at(frame + 8) + 1)
        if tag == keys.TEXT:
            size = keys.read_text(key, at + HEADER_BYTES)
            at, key = values.write_header(at, values.TEXT, size) + size, key + size + 2
        elif tag == keys.NUMBER:
            number, key = keys.read_int(key)
            at = values.write_int(at, number)
        elif tag == keys.TUPLE:
            frame += FRAME_BYTES
            set_word_at(frame, at)
            set_word_at(frame + 8, 0)
            at, key = at + HEADER_BYTES, key + 1
        else:
            at, key = values.write_tag(at, values.NONE), key + 1
    return at


@kernel
def _make_objects(
    data: UInt8s, starts: Int64s, made: int, unpickle: int, known: KnownObjects, memory: Int64s
) -> None:
    gil = take_gil()
    for place in range(len(starts)):
        value = _make(start_of(data) + starts[place], unpickle, known, start_of(memory))
        if not value:
            c_call("PyList_SetItem", made, len(starts), caught_error(start_of(memory)))
            break
        c_call("PyList_SetItem", made, place, value)
    drop_gil(gil)


@kernel
def _make_lists(
    block: UInt8s, runs: Int64s, counts: Int64s, made: int, unpickle: int, known: KnownObjects, memory: Int64s
) -> None:
    gil = take_gil()
    for place in range(len(runs)):
        items = _make_list(block, runs[place], counts[place], unpickle, known, start_of(memory))
        if not items:
            c_call("PyList_SetItem", made, len(runs), caught_error(start_of(memory)))
            break
        c_call("PyList_SetItem", made, place, items)
    drop_gil(gil)


@inline
def _make_list(block: UInt8s, run: int, count: int, unpickle: int, known: KnownObjects, scratch: int) -> int:
    items, done = c_call("PyList_New", count), 0
    while items and done < count:
        repeats, start, size = read_run(block, run)
        value = 0
        for place in range(done, done + repeats):
            if value and _can_be_shared(block[start]):
                retained(value)
            else:
                value = _make(start_of(block) + start, unpickle, known, scratch)
            if not value:
                release(items)
                return 0
            c_call("PyList_SetItem", items, place, value)
        run, done = start + size, done + repeats
    return items


@inline
def _make(at: int, unpickle: int, known: KnownObjects, scratch: int) -> int:
    """The object, or 0 with an exception set. A frame has a container, its header, a position and a key."""
    frame = scratch
    while True:
        header = at
        value, at = _make_one(at, unpickle, known, scratch)
        if value and values.TUPLE <= byte_at(header) <= values.DICT and count_at(header):
            frame += FRAME_BYTES
            set_word_at(frame, value)
            set_word_at(frame + 8, header)
            set_word_at(frame + 16, 0)
            set_word_at(frame + 24, 0)
            continue
        while value and frame != scratch:
            left = _put(frame, value)
            if left:
                value = 0 if left < 0 else value
                break
            value, frame = word_at(frame), frame - FRAME_BYTES
        while not value and frame != scratch:
            release(word_at(frame))
            release(word_at(frame + 24))
            frame -= FRAME_BYTES
        if frame == scratch:
            return value


@inline
def _put(frame: int, value: int) -> int:
    """Hand a value to a container. Returns the number of items that it still lacks, or -1 if that failed."""
    container, header, position = word_at(frame), word_at(frame + 8), word_at(frame + 16)
    if byte_at(header) == values.TUPLE:
        c_call("PyTuple_SetItem", container, position, value)
    elif byte_at(header) == values.LIST:
        c_call("PyList_SetItem", container, position, value)
    elif not word_at(frame + 24):
        set_word_at(frame + 24, value)
        return 1
    else:
        failed = c_call("PyDict_SetItem", container, word_at(frame + 24), value)
        release(word_at(frame + 24))
        release(value)
        set_word_at(frame + 24, 0)
        if failed:
            return -1
    set_word_at(frame + 16, position + 1)
    return count_at(header) - position - 1


@inline
def _make_one(at: int, unpickle: int, known: KnownObjects, scratch: int) -> tuple[int, int]:
    """An object and the address after it. A container is still empty."""
    tag, count, body = byte_at(at), count_at(at), at + HEADER_BYTES
    if tag == values.INT:
        return c_call("PyLong_FromLongLong", values.int_at(at)), at + NUMBER_BYTES
    if tag == values.TEXT:
        return c_call("PyUnicode_FromStringAndSize", body, count), body + count
    if tag == values.FLOAT:
        return c_call("PyFloat_FromDouble", values.float_at(at)), at + NUMBER_BYTES
    if tag == values.TUPLE:
        return c_call("PyTuple_New", count), body
    if tag == values.LIST:
        return c_call("PyList_New", count), body
    if tag == values.DICT:
        return c_call("PyDict_New"), body
    if tag == values.BYTES:
        return c_call("PyBytes_FromStringAndSize", body, count), body + count
    if tag == values.PICKLE:
        data = c_call("PyBytes_FromStringAndSize", body, count)
        value = call(unpickle, data, scratch) if data else 0
        release(data)
        return value, body + count
    constant = known.none if tag == values.NONE else known.true if tag == values.TRUE else known.false
    return retained(constant), at + 1
