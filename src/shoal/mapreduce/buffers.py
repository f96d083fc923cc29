"""Where a mapper's pairs wait to be grouped by key.

A dict suits any key. Once it outgrows the processor's cache, though, each pair costs several misses, which is
more than most mappers take. So many distinct strings are only written down, and Arrow groups them later.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise
from sys import getsizeof
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_bytes, take, text_buffers, to_numbers
from shoal.mapreduce.shuffle import Pair, ShuffleLimits
from shoal.mapreduce.values import ATOMS, snapshot
from shoal.runtime.lazy import LazyModule
from shoal.runtime.memory.object_sizes import weight
from shoal.runtime.threads import spans

pc = LazyModule("pyarrow.compute")

# A key's entry in the dict, its list, and its sort key and group when they leave.
_KEY_BYTES = 320
# A pair's places in the log, and in the arrays that group it.
_PAIR_BYTES = 40
# A counted pair's place in its key's list.
_COUNTED_BYTES = 8
_MOST_UNWEIGHED = 2048
_NOTHING = object()


class GroupedPairs(NamedTuple):
    """Distinct keys, and each one's values in the order that they came."""

    keys: list[Any]
    values: list[list[Any]]


class Buffer:
    def __init__(self, limits: ShuffleLimits) -> None:
        self._limits = limits
        self._by_key = ByKey(limits.held_bytes, limits.few_keys)
        self._log: _Log | None = None

    def fill(self, pairs: Iterator[Pair]) -> bool:
        """Whether it stopped because it must be emptied."""
        if self._log is None:
            return self._by_key.fill(pairs)
        is_full = self._log.fill(pairs)
        if self._log.stray:
            self._by_key.fill(iter(self._log.stray))
        return is_full

    def empty(self) -> Iterator[GroupedPairs]:
        """A key may be in several, the earlier values first."""
        if self._log:
            yield from self._log.empty()
            if self._log.stray:
                self._log = None
        held = self._by_key.take()
        if len(held.keys) > self._by_key.most_keys:
            self._by_key.most_keys = np.inf
            if (kinds := set(map(type, held.keys))) in ({str}, {bytes}):
                self._log = _Log(kinds.pop(), self._limits.logged_bytes)
        yield held


class ByKey:
    def __init__(self, room: float = np.inf, most_keys: float = np.inf) -> None:
        self._room, self.most_keys = room, most_keys
        self._groups: defaultdict[Any, list[Any]] = defaultdict(list)
        self._size, self._step = 0, 1

    def fill(self, pairs: Iterator[Pair]) -> bool:
        """Whether it stopped because it is full. Only the last pair of each step is weighed."""
        groups, atoms, safe = self._groups, ATOMS, None
        while self._size < self._room and len(groups) <= self.most_keys:
            known, key, step = len(groups), _NOTHING, self._step
            for key, value in islice(pairs, step):
                if value is not safe:
                    copy = value if type(value) in atoms else snapshot(value)
                    safe, value = copy if copy is value else None, copy
                groups[key].append(value)
            if key is _NOTHING:
                return False
            each, fresh = 9 + weight(value), len(groups) - known
            self._size += step * each + (fresh and fresh * (_KEY_BYTES + weight(key)))
            self._step = _next_step(step, self._room, each)
        return True

    def take(self) -> GroupedPairs:
        held = GroupedPairs(list(self._groups), list(self._groups.values()))
        self._groups.clear()
        self._size = 0
        return held


class ListsByKey:
    """A buffer for pairs that come already grouped, as a key and a list of values."""

    def __init__(self, room: float = np.inf) -> None:
        self._room, self._size = room, 0
        self._groups: dict[Any, list[Any]] = {}

    def fill(self, lists: Iterator[Pair]) -> bool:
        """Whether it stopped because it is full."""
        for key, values in lists:
            self._size += len(values) * (9 + getsizeof(values[-1]))
            if (known := self._groups.setdefault(key, values)) is values:
                self._size += _KEY_BYTES + getsizeof(key)
            else:
                known += values
            if self._size >= self._room:
                return True
        return False

    def take(self) -> GroupedPairs:
        held = GroupedPairs(list(self._groups), list(self._groups.values()))
        self._groups, self._size = {}, 0
        return held

    def empty(self) -> Iterator[GroupedPairs]:
        yield self.take()


def _next_step(step: int, room: float, pair_bytes: int) -> int:
    return int(max(1, min(2 * step, _MOST_UNWEIGHED, room / 32 / (pair_bytes + _KEY_BYTES))))


class _Log:
    """Pairs whose keys are all of one `kind`, str or bytes."""

    def __init__(self, kind: type, room: int) -> None:
        self._kind, self._room = kind, room
        self._step = 1
        #: The pair with a key of another kind, at which it stopped.
        self.stray: list[Pair] = []
        self._clear()

    def _clear(self) -> None:
        self._distinct = from_bytes([])
        #: While every pair has the first one's value, as when counting, a count for each key is enough.
        self._first: Any = _NOTHING
        self._counts = np.zeros(0, np.int64)
        #: Keys as places in `_distinct`, and then the latest as they are.
        self._codes: list[np.ndarray] = []
        self._latest: list[pa.Array] = []
        #: The values of each step, or just one that stands for them all.
        self._values: list[list[Any]] = []
        self._lengths: list[int] = []
        self._size = self._latest_bytes = 0

    def fill(self, pairs: Iterator[Pair]) -> bool:
        kind, atoms = self._kind, ATOMS
        while self._size + 4 * (self._distinct.nbytes + self._latest_bytes) < self._room and not self.stray:
            keys, values, safe, changes = [], [], _NOTHING, 0
            for key, value in islice(pairs, self._step):
                if type(key) is not kind:
                    self.stray.append((key, value))
                    break
                if value is not safe:
                    copy = value if type(value) in atoms else snapshot(value)
                    safe, value, changes = copy if copy is value else _NOTHING, copy, changes + 1
                keys.append(key)
                values.append(value)
            if not keys:
                return bool(self.stray)
            self._add(_packed(keys), values if changes > 1 else values[:1])
        return True

    def _add(self, keys: pa.Array, values: list[Any]) -> None:
        if self._first is _NOTHING:
            self._first = values[0]
        self._latest.append(keys)
        self._values.append(values)
        self._lengths.append(len(keys))
        each = weight(values[-1])
        self._size += len(keys) * _PAIR_BYTES + len(values) * each
        self._latest_bytes += keys.nbytes
        self._step = _next_step(self._step, self._room, each + keys.nbytes // len(keys))
        if self._latest_bytes > max(self._room // 32, 4 * self._distinct.nbytes):
            self._encode()

    def _encode(self) -> None:
        """Arrow numbers keys as it first meets them, so the known ones keep their codes."""
        coded = pa.concat_arrays([self._distinct, *self._latest]).dictionary_encode()
        codes = to_numbers(coded.indices)[len(self._distinct) :]
        self._distinct, self._latest, self._latest_bytes = coded.dictionary, [], 0
        self._counts = np.pad(self._counts, (0, len(self._distinct) - len(self._counts)))
        if all(len(step) == 1 and step[0] is self._first for step in self._values):
            self._counts += np.bincount(codes, minlength=len(self._counts))
            self._values, self._lengths = [], []
            self._size = int(self._counts.sum()) * _COUNTED_BYTES + weight(self._first)
        else:
            self._codes.append(codes)

    def empty(self) -> Iterator[GroupedPairs]:
        """In order of key, so that the objects lie in memory in the order in which they will be read."""
        if self._first is _NOTHING:
            return
        self._encode()
        distinct, order = self._distinct, to_numbers(pc.array_sort_indices(self._distinct)).astype(np.int64)
        first, counts, logged = self._first, self._counts.take(order), np.zeros(len(order), np.int64)
        for codes in self._codes:
            logged += np.bincount(codes, minlength=len(order))
        bounds = np.append(0, np.cumsum(logged.take(order)))
        values = _in_order(self._values, self._lengths, self._codes, order) if self._codes else None
        self._clear()
        for span in spans(len(order), max(1, self._room // 4 // _KEY_BYTES)):
            lists = [[first] * count for count in counts[span].tolist()]
            if values is not None:
                cuts = pairwise(bounds[span.start : span.stop + 1].tolist())
                tails = (values[start:stop].tolist() for start, stop in cuts)
                lists = [head + tail if head else tail for head, tail in zip(lists, tails, strict=True)]
            yield GroupedPairs(_unpacked(take(distinct, order[span]), self._kind), lists)


def _in_order(
    steps: list[list[Any]], lengths: list[int], codes: list[np.ndarray], order: np.ndarray
) -> np.ndarray:
    """The values, by the place of their code in `order` and then as they came. `steps` is used up."""
    count = sum(lengths)
    values, stop = np.empty(count, object), count
    for length in reversed(lengths):
        values[stop - length : stop] = np.fromiter(steps.pop(), object)
        stop -= length
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) << 32
    places = ranks[np.concatenate(codes)]
    places += np.arange(count, dtype=np.uint32)
    places.sort()
    places &= 0xFFFFFFFF
    return values.take(places)


def _packed(keys: list[Any]) -> pa.Array:
    """Each key's bytes, with a zero after them."""
    if type(keys[0]) is str:
        data = ("\0".join(keys) + "\0").encode("utf-8", "surrogatepass")
    else:
        data = b"\0".join(keys) + b"\0"
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == 0)
    if len(ends) > len(keys):
        encoded = (key.encode("utf-8", "surrogatepass") if type(key) is str else key for key in keys)
        return from_bytes([key + b"\0" for key in encoded])
    buffers = [None, pa.py_buffer(np.append(0, ends + 1)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(keys), buffers)


def _unpacked(packed: pa.Array, kind: type) -> list[Any]:
    offsets, array = text_buffers(packed)
    data = array[offsets[0] : offsets[-1]].tobytes()
    if data.count(0) > len(packed):
        keys = [key[:-1] for key in packed.to_pylist()]
        return [key.decode("utf-8", "surrogatepass") for key in keys] if kind is str else keys
    return data[:-1].decode("utf-8", "surrogatepass").split("\0") if kind is str else data[:-1].split(b"\0")
