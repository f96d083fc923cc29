"""The hash table in which a mapper's pairs wait to be grouped by key.

Each key has a *code*, in order of arrival, and an entry of four words that holds a short key itself. Values
go to a *log*, each with its key's code, and are dealt out to their groups when the table is emptied. One
short value is *common*: the first that comes twice in a row. An entry only counts that one, so a job that
yields `word, 1` touches one line of the cache for a pair, and writes no log.

When the table is full depends on the pairs alone, and not on where their blocks end.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from shoal.jit.intrinsics import copy_items, load_word, prefetch, store_uint32, store_word, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.lanes import aligned
from shoal.jit.radix_sort import sort_strings
from shoal.jit.ragged import Ragged, hash_bytes, same_bytes
from shoal.jit.random import GOLDEN_GAMMA
from shoal.jit.signatures import Int64s, UInt8s, UInt32s
from shoal.mapreduce.blocks import (
    GROUP_HEADER,
    HAS_ORIGINAL,
    MOST_REPEATS,
    RUN_HEADER,
    SPARE,
    GroupBlock,
    PairBlock,
    copy_bytes,
    filled,
    load_uint32,
    new_block,
    read_pair,
    size_of,
    with_room,
    write_group_header,
    write_run_header,
)
from shoal.runtime.cancellation import check_cancelled

# An entry's words. The first two are a short key with its size plus one, or a long key's hash and a mark.
# The third has the repeats of the common value since the key's last logged run, and above them the number
# of logged pairs. The last has the code, and above it the size of the logged runs.
_LOW, _HIGH, _COUNTS, _LOGGED, _ENTRY_WORDS = range(5)
_CODE_BITS = 26
_LONGEST_SHORT, _LONG_MARK = 15, 0x7F << 56
# The table's state. The last three describe the common value, or until there is one, the latest short value.
_KEYS, _PAIRS, _LOG_END, _HAS_COMMON, _VALUE_SIZE, _VALUE_LOW, _VALUE_HIGH, _STATE_WORDS = range(8)
# Why `_insert` returned.
_DONE, _FULL, _NO_SLOT, _NO_KEY_ROOM, _NO_LOG_ROOM = range(5)

#: What a key takes apart from its bytes: its share of the slots, and its places in the other arrays.
_KEY_COST = 160
#: A logged run follows its code.
_CODE_BYTES = 4
#: Dealing out a longer log would miss the cache more. That pays only if the groups would else be small.
_LONG_LOG, _GOOD_GROUP = 32 << 20, 256
_FIRST_SLOTS, _SPARSE_SLOTS = 1 << 8, 1 << 16
_BATCH, _AHEAD = 128, 16
#: For each size up to sixteen, two words in which so many bytes are set.
_MASKS = np.frombuffer(b"".join((b"\xff" * size).ljust(16, b"\0") for size in range(17)), np.int64)


class SortedGroups(NamedTuple):
    block: GroupBlock
    #: Where each group starts, and where the last one ends.
    starts: Int64s
    #: How many pairs each group has.
    counts: Int64s


class _Arrays(NamedTuple):
    state: Int64s
    entries: Int64s
    #: By code: where the entry starts, and where the key and `u32 size, original` do.
    places: UInt32s
    key_starts: Int64s
    original_starts: Int64s
    keys: UInt8s
    originals: UInt8s
    log: UInt8s
    #: For each pair of a batch: its start, the two words of its key, and where its search starts.
    batch: Int64s


class GroupTable:
    def __init__(self, room: int) -> None:
        self._room = room
        self._start_small()

    def _start_small(self) -> None:
        codes, first = _most_keys(_FIRST_SLOTS), min(self._room, 1 << 16)
        self._sorted = new_block(0)
        self._arrays = _Arrays(
            np.zeros(_STATE_WORDS, np.int64),
            _new_entries(_FIRST_SLOTS),
            np.empty(codes, np.uint32),
            np.zeros(codes + 1, np.int64),
            np.zeros(codes + 1, np.int64),
            new_block(first),
            new_block(0),
            new_block(first),
            np.empty(4 * _BATCH, np.int64),
        )

    def grouped(self, blocks: Iterable[PairBlock]) -> Iterator[SortedGroups]:
        """All that it holds, each time that it is full and at the end. Each is good until the next."""
        for block in blocks:
            at = 0
            while at < size_of(block):
                at, outcome = _insert(self._arrays, block, at, self._room)
                if outcome == _FULL:
                    yield self._take()
                    self._clear()
                elif outcome != _DONE:
                    self._grow(outcome, block, at)
            check_cancelled()
        if self._arrays.state[_KEYS]:
            groups = self._take()
            self._start_small()
            yield groups

    def _grow(self, lack: int, block: PairBlock, at: int) -> None:
        """Make room for the pair at `at`."""
        arrays = self._arrays
        count = int(arrays.state[_KEYS])
        key, key_size, value, value_size = read_pair(block, at)
        if lack == _NO_SLOT:
            slots = len(arrays.entries) // _ENTRY_WORDS
            slots *= 4 if slots < _SPARSE_SLOTS else 2
            more = _most_keys(slots) - count
            self._arrays = arrays._replace(
                entries=_new_entries(slots),
                places=np.concatenate([arrays.places, np.empty(more, np.uint32)]),
                key_starts=np.concatenate([arrays.key_starts, np.empty(more, np.int64)]),
                original_starts=np.concatenate([arrays.original_starts, np.empty(more, np.int64)]),
            )
            _rehash(arrays.entries, self._arrays.entries, self._arrays.places[:count])
        elif lack == _NO_KEY_ROOM:
            self._arrays = arrays._replace(
                keys=with_room(arrays.keys, int(arrays.key_starts[count]), key_size),
                originals=with_room(
                    arrays.originals, int(arrays.original_starts[count]), value - key - key_size
                ),
            )
        else:
            used, needed = int(arrays.state[_LOG_END]), _log_room(value_size)
            # Pages that are never written cost nothing, so it grows in few steps.
            self._arrays = arrays._replace(
                log=with_room(arrays.log, used, needed + max(0, min(15 * used, self._room - used)))
            )

    def _take(self) -> SortedGroups:
        arrays = self._arrays
        count, log_end = int(arrays.state[_KEYS]), int(arrays.state[_LOG_END])
        order = sort_strings(Ragged.of(arrays.key_starts[: count + 1], arrays.keys))
        stored = int(arrays.key_starts[count] + arrays.original_starts[count]) + log_end
        self._sorted = with_room(self._sorted, 0, stored + count * (GROUP_HEADER + RUN_HEADER + SPARE))
        starts, counts, cursors = (np.empty(length, np.int64) for length in (count + 1, count, count))
        _lay_out(arrays, order, self._sorted, starts, counts, cursors)
        _deal(arrays.log, log_end, cursors, self._sorted)
        return SortedGroups(filled(self._sorted, starts[-1]), starts, counts)

    def _clear(self) -> None:
        arrays = self._arrays
        held = arrays.entries.nbytes + len(arrays.keys) + len(arrays.originals) + len(arrays.log)
        if held > 3 * self._room + (1 << 20):  # after a huge pair, or pairs of several kinds
            self._start_small()
        else:
            arrays.state.fill(0)
            arrays.entries.fill(0)


def _most_keys(slots: int) -> int:
    """While the entries fit in the cache, a collision costs more than empty slots do."""
    return slots // (4 if slots < _SPARSE_SLOTS else 2)


def _new_entries(slots: int) -> Int64s:
    """No entry lies across two lines of the cache."""
    return aligned(np.zeros, slots * _ENTRY_WORDS, np.int64)


@inline
def _log_room(value_size: int) -> int:
    """For a run of this value, and one of the common value before it."""
    return 2 * (_CODE_BYTES + RUN_HEADER) + SPARE + value_size


@inline
def _words(block: UInt8s, start: int, size: int) -> tuple[int, int]:
    """Up to sixteen bytes."""
    low, high = int(np.int64(load_word(block, start))), int(np.int64(load_word(block, start + 8)))
    return low & _MASKS[to_word(2 * size)], high & _MASKS[to_word(2 * size + 1)]


@inline
def _home(low: int, high: int, entries: Int64s) -> int:
    """Where the search for a key starts."""
    word = (to_word(low) ^ to_word(high) * GOLDEN_GAMMA) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> np.uint64(32)) * np.uint64(GOLDEN_GAMMA)
    return int(np.int64(word >> np.uint64(32))) & len(entries) - _ENTRY_WORDS


@inline
def _look_ahead(
    block: PairBlock, at: int, most: int, entries: Int64s, batch: Int64s, common: tuple[int, int, int]
) -> tuple[int, int]:
    """Hash a batch of keys and start loading their entries. Returns how many there were, and their end.

    A pair's start is inverted unless it has a short key and the `common` value, given as its size and words.
    """
    size, common_low, common_high = common
    low_mask, high_mask = _MASKS[2 * max(size, 0)], _MASKS[2 * max(size, 0) + 1]
    count = 0
    while count < most and at < size_of(block):
        key, key_size, value, value_size = read_pair(block, at)
        other = (np.int64(load_word(block, value)) ^ common_low) & low_mask | value_size ^ size
        other |= (np.int64(load_word(block, value + 8)) ^ common_high) & high_mask
        if key_size <= _LONGEST_SHORT:
            low, high = _words(block, key, key_size)
            high |= key_size + 1 << 56
        else:
            low, high, other = int(np.int64(hash_bytes(block, key, key_size))), _LONG_MARK | key_size, 1
        place = _home(low, high, entries)
        prefetch(entries, place)
        batch[to_word(4 * count)], batch[to_word(4 * count + 1)] = ~at if other else at, low
        batch[to_word(4 * count + 2)], batch[to_word(4 * count + 3)] = high, place
        count, at = count + 1, value + value_size
    return count, at


@inline
def _count_common(entries: Int64s, batch: Int64s, item: int, found: int) -> int:
    """Count pairs from `item` on, for as long as that is all they need. Returns where it stopped."""
    while item < found and batch[to_word(4 * item)] >= 0:
        low, high = batch[to_word(4 * item + 1)], batch[to_word(4 * item + 2)]
        place = batch[to_word(4 * item + 3)]
        while (entries[to_word(place + _LOW)] ^ low) | (entries[to_word(place + _HIGH)] ^ high):
            if entries[to_word(place + _HIGH)] == 0:
                return item
            place = place + _ENTRY_WORDS & len(entries) - _ENTRY_WORDS
        entries[to_word(place + _COUNTS)] += 1
        item += 1
    return item


@kernel
def _insert(arrays: _Arrays, block: PairBlock, at: int, room: int) -> tuple[int, int]:
    """Add the pairs from `at` on. Returns where it stopped, and why."""
    state, entries, places, key_starts, _, keys, _, log, batch = arrays
    count, log_end, has_common = state[_KEYS], state[_LOG_END], state[_HAS_COMMON]
    common_size, common_low, common_high = state[_VALUE_SIZE], state[_VALUE_LOW], state[_VALUE_HIGH]
    log_limit, outcome = _log_limit(arrays, count, room), _DONE
    while at < size_of(block) and outcome == _DONE:
        most = min(_BATCH, MOST_REPEATS - state[_PAIRS])
        common = common_size if has_common else -1, common_low, common_high
        found, end = _look_ahead(block, at, most, entries, batch, common)
        item = -1
        while True:
            item = _count_common(entries, batch, item + 1, found)
            if item == found:
                break
            at, low = max(batch[to_word(4 * item)], ~batch[to_word(4 * item)]), batch[to_word(4 * item + 1)]
            high, place = batch[to_word(4 * item + 2)], batch[to_word(4 * item + 3)]
            key, key_size, value, value_size = read_pair(block, at)
            is_new = False
            while True:
                if entries[to_word(place + _LOW)] == low and entries[to_word(place + _HIGH)] == high:
                    if key_size <= _LONGEST_SHORT:
                        break
                    stored = key_starts[entries[place + _LOGGED] & (1 << _CODE_BITS) - 1]
                    if same_bytes(block, key, keys, stored, key_size):
                        break
                elif entries[to_word(place + _HIGH)] == 0:
                    is_new = True
                    break
                place = place + _ENTRY_WORDS & len(entries) - _ENTRY_WORDS
            is_common, value_low, value_high = batch[to_word(4 * item)] >= 0, 0, 0
            if key_size > _LONGEST_SHORT or common[0] < 0:
                value_low, value_high = _words(block, value, min(value_size, SPARE))
                is_common = (
                    value_size == common_size and value_low == common_low and value_high == common_high
                )
            if log_end + _log_room(value_size) > size_of(log):
                outcome = _NO_LOG_ROOM
            elif is_new:
                outcome = _add_key(arrays, count, block, key, key_size, value)
            if outcome != _DONE:
                found, end = item, at
                break
            if is_new:
                entries[place + _LOW], entries[place + _HIGH], entries[place + _LOGGED] = low, high, count
                places[count] = place
                count += 1
                log_limit = _log_limit(arrays, count, room)
            if is_common and (has_common or log_end):
                has_common = 1
                entries[place + _COUNTS] += 1
            else:
                if not has_common and value_size <= SPARE:
                    common_size, common_low, common_high = value_size, value_low, value_high
                counts, logged = entries[to_word(place + _COUNTS)], entries[to_word(place + _LOGGED)]
                code, repeats = logged & (1 << _CODE_BITS) - 1, counts & MOST_REPEATS
                if repeats:
                    store_uint32(log, log_end, code)
                    _write_common(log, log_end + _CODE_BYTES, repeats, common_size, common_low, common_high)
                    log_end += _CODE_BYTES + RUN_HEADER + common_size
                    logged += RUN_HEADER + common_size << _CODE_BITS
                store_uint32(log, log_end, code)
                write_run_header(log, log_end + _CODE_BYTES, 1, value_size)
                copy_bytes(log, log_end + _CODE_BYTES + RUN_HEADER, block, value, value_size)
                log_end += _CODE_BYTES + RUN_HEADER + value_size
                entries[to_word(place + _COUNTS)] = counts - repeats + (repeats + 1 << 32)
                entries[to_word(place + _LOGGED)] = logged + (RUN_HEADER + value_size << _CODE_BITS)
            if log_end >= log_limit:
                found, end, outcome = item + 1, value + value_size, _FULL
                break
        at = end
        state[_PAIRS] += found
        if state[_PAIRS] == MOST_REPEATS:
            outcome = _FULL
    state[_KEYS], state[_LOG_END], state[_HAS_COMMON] = count, log_end, has_common
    state[_VALUE_SIZE], state[_VALUE_LOW], state[_VALUE_HIGH] = common_size, common_low, common_high
    return at, outcome


@inline
def _log_limit(arrays: _Arrays, count: int, room: int) -> int:
    """How long the log is when a table with so many keys is full."""
    left = room - count * _KEY_COST - arrays.key_starts[count] - arrays.original_starts[count]
    return int(min(left, max(_LONG_LOG, count * _GOOD_GROUP)))


@inline
def _add_key(arrays: _Arrays, code: int, block: PairBlock, key: int, key_size: int, value: int) -> int:
    """Store the key and its original, which ends where the value starts, or say what room is lacking."""
    start, original = arrays.key_starts[code], arrays.original_starts[code]
    original_size = value - key - key_size
    if code == len(arrays.places):
        return _NO_SLOT
    if start + key_size > size_of(arrays.keys) or original + original_size > size_of(arrays.originals):
        return _NO_KEY_ROOM
    copy_bytes(arrays.keys, start, block, key, key_size)
    if original_size:
        copy_bytes(arrays.originals, original, block, key + key_size, original_size)
    arrays.key_starts[code + 1], arrays.original_starts[code + 1] = start + key_size, original + original_size
    return _DONE


@inline
def _write_common(block: UInt8s, at: int, repeats: int, size: int, low: int, high: int) -> None:
    write_run_header(block, at, repeats, size)
    store_word(block, at + RUN_HEADER, low)
    store_word(block, at + RUN_HEADER + 8, high)


@kernel
def _rehash(old: Int64s, entries: Int64s, places: UInt32s) -> None:
    """In order of code, so that the frequent keys, which came first, are found at the first try."""
    for code in range(len(places)):
        if code + 2 * _AHEAD < len(places):
            prefetch(old, places[code + 2 * _AHEAD])
            later = np.int64(places[code + _AHEAD])
            prefetch(entries, _home(old[later + _LOW], old[later + _HIGH], entries))
        former = int(np.int64(places[code]))
        place = _home(old[former + _LOW], old[former + _HIGH], entries)
        while entries[place + _HIGH]:
            place = place + _ENTRY_WORDS & len(entries) - _ENTRY_WORDS
        copy_items(entries, place, old, former, _ENTRY_WORDS)
        places[code] = place


@kernel
def _lay_out(
    arrays: _Arrays, order: UInt32s, block: GroupBlock, starts: Int64s, counts: Int64s, cursors: Int64s
) -> None:
    """Write the groups but for their logged runs, which are to go to the `cursors` of their codes."""
    state, entries, places, key_starts, original_starts, keys, originals, _, _ = arrays
    has_originals, at = original_starts[len(order)] > 0, 0
    for rank in range(len(order)):
        if rank + 2 * _AHEAD < len(order):
            prefetch((places, key_starts, cursors), order[rank + 2 * _AHEAD])
            prefetch(entries, places[order[rank + _AHEAD]])
            prefetch(keys, key_starts[order[rank + _AHEAD]])
        code = np.int64(order[rank])
        place, key_size = np.int64(places[code]), key_starts[code + 1] - key_starts[code]
        original_size = original_starts[code + 1] - original_starts[code] if has_originals else 0
        repeats, logged = entries[place + _COUNTS] & MOST_REPEATS, entries[place + _LOGGED] >> _CODE_BITS
        runs_size = logged + (RUN_HEADER + state[_VALUE_SIZE] if repeats else 0)
        starts[rank], counts[rank] = at, repeats + (entries[place + _COUNTS] >> 32 & MOST_REPEATS)
        write_group_header(block, at, key_size + (HAS_ORIGINAL if original_size else 0), runs_size)
        copy_bytes(block, at + GROUP_HEADER, keys, key_starts[code], key_size)
        at += GROUP_HEADER + key_size
        if original_size:
            copy_bytes(block, at, originals, original_starts[code], original_size)
        cursors[code] = at = at + original_size
        if repeats:
            _write_common(
                block, at + logged, repeats, state[_VALUE_SIZE], state[_VALUE_LOW], state[_VALUE_HIGH]
            )
        at += runs_size
    starts[len(order)] = at


@kernel
def _deal(log: UInt8s, end: int, cursors: Int64s, block: GroupBlock) -> None:
    """Copy each logged run to its group. What follows it there may be written already, and must stay."""
    at = ahead = lead = 0
    while at < end:
        while lead < _AHEAD and ahead < end:
            prefetch(block, cursors[to_word(load_uint32(log, ahead))] + SPARE)
            ahead += _CODE_BYTES + RUN_HEADER + load_uint32(log, ahead + _CODE_BYTES + 4)
            lead += 1
        code, run = to_word(load_uint32(log, at)), at + _CODE_BYTES
        size, target = RUN_HEADER + load_uint32(log, run + 4), cursors[code]
        if size <= 24:
            middle = min(8, size - 8)
            store_word(block, target, load_word(log, run))
            store_word(block, target + middle, load_word(log, run + middle))
            store_word(block, target + size - 8, load_word(log, run + size - 8))
        else:
            copy_items(block, target, log, run, size)
        cursors[code], at, lead = target + size, run + size, lead - 1
