"""Calls a user's function for each record, and writes each pair into a block as soon as it is yielded.

Writing a pair also copies it. The kernel writes the usual types itself, and calls Python for the others.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from shoal.errors import ProgramError
from shoal.jit.c_api import c_call
from shoal.jit.kernel import inline, kernel
from shoal.jit.packed.addresses import (
    byte_at,
    copy_bytes,
    set_uint32_at,
    set_word_at,
    start_of,
    word_at,
)
from shoal.jit.python_objects import caught_error, class_of, drop_gil, release, retained, take_gil
from shoal.jit.signatures import Int64s, UInt8s
from shoal.mapreduce import keys, values
from shoal.mapreduce.blocks import (
    HAS_ORIGINAL,
    ORIGINAL_HEADER,
    PAIR_BLOCK_BYTES,
    PAIR_HEADER,
    PairBlock,
    filled,
    new_block,
    size_of,
)
from shoal.mapreduce.objects.known import (
    FRAME_BYTES,
    KNOWN,
    KnownObjects,
    bytes_of,
    call,
    container,
    int64_of,
    new_scratch,
    next_item,
    utf8_of,
)
from shoal.mapreduce.values import DEEPEST, pickle_value
from shoal.runtime.blame import brief

# A writer returns one of the last three in the place of an address.
_DONE, _FULL, _FAILED, _NO_ROOM, _UNUSUAL = 1, 0, -1, -2, -3
#: Writers check their room once for each item. This covers headers, numbers and the ends of tuples.
_SLACK = 64 + DEEPEST
_LARGEST_PAIR = 2**31 - 1
_REMEMBERED_KEYS, _REMEMBERED_BYTES = 1 << 12, 256
#: The places in the list that owns the kernel's objects between its calls.
_PAIRS, _PAIR, _ERROR = range(3)


class CallError(Exception):
    """The latest call raised `error`, or gave something that cannot be written."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class _Setup(NamedTuple):
    is_shuffled: bool
    holds_records: bool
    # The addresses of Python functions, and of the list that owns objects.
    function: int
    iterate: int
    as_pair: int
    encode_key: int
    pickle: int
    held: int


class PairWriter:
    """With `holds_records`, a call that fails leaves no pairs. Keys that are not shuffled may be anything."""

    def __init__(
        self, function: Callable[[Any, Any], Any], *, is_shuffled: bool, holds_records: bool
    ) -> None:
        #: How often the function has been called.
        self.calls = 0
        self._block, self._size = new_block(2 * PAIR_BLOCK_BYTES), 0
        self._held: list[Any] = [None] * 3
        self._keys = _UnusualKeys()
        self._objects = function, _iterate, _as_pair, self._keys.encode, pickle_value, self._held
        self._setup = _Setup(is_shuffled, holds_records, *map(id, self._objects))
        self._scratch = new_scratch()

    def write(self, firsts: Iterator[Any], seconds: Iterator[Any]) -> Iterator[PairBlock]:
        """Call the function with an item of each. Gives the blocks that fill up, or raises CallError."""
        arguments, record = (id(firsts), id(seconds)), self._size
        while True:
            status, self._size, record, calls = _write_calls(
                self._block, self._size, record, *arguments, self._setup, KNOWN, self._scratch
            )
            self.calls += calls
            if status == _DONE:
                return
            if status == _FULL:
                yield from self.flush()
                record = 0
            elif status == _FAILED or not self._grow():
                error = (
                    self._held[_ERROR] if status == _FAILED else ProgramError("a pair is larger than 2 GB")
                )
                self._held[:] = [None] * 3
                self._keys.forget()
                self._size = record if self._setup.holds_records else self._size
                raise CallError(error)

    def flush(self) -> Iterator[PairBlock]:
        if size := self._size:
            self._size = 0
            yield filled(self._block, size)

    def _grow(self) -> bool:
        if size_of(self._block) - self._size >= _LARGEST_PAIR:
            return False
        wanted = int(self._scratch[0]) + 4 * size_of(self._block)
        larger = new_block(self._size + min(wanted, _LARGEST_PAIR))
        larger[: self._size] = self._block[: self._size]
        self._block = larger
        return True


class _UnusualKeys:
    """Dates and the like are slow to encode, and usually few. Equal keys get the first one's original."""

    def __init__(self) -> None:
        self._known: dict[Any, bytes] = {}
        self.forget = self._known.clear

    def encode(self, key: Any) -> bytes:
        """The size that the header gives, and then all that precedes the value."""
        if (stored := self._known.get(key)) is None:
            data, original = keys.encode_key(key), values.encode_value(key)
            sizes = (len(data) | HAS_ORIGINAL).to_bytes(4, "little"), len(original).to_bytes(4, "little")
            stored = b"".join((sizes[0], bytes(4), data, sizes[1], original))
            if len(self._known) == _REMEMBERED_KEYS:
                self.forget()
            if len(stored) <= _REMEMBERED_BYTES:
                self._known[key] = stored
        return stored


def _iterate(returned: Any) -> Iterator[Any]:
    if isinstance(returned, tuple) and returned:
        # One pair could be taken for two, as (("a", 1), ("b", 2)) shows.
        raise TypeError("it returned a tuple, where a list or yield is needed")
    return iter(returned.items() if isinstance(returned, dict) else returned)


def _as_pair(item: Any) -> tuple[Any, Any]:
    if isinstance(item, str | bytes | dict | set | frozenset):
        raise TypeError(f"it gave the {type(item).__name__} {brief(item)}")
    key, value = item
    return key, value


@kernel
def _write_calls(
    block: UInt8s,
    size: int,
    record: int,
    firsts: int,
    seconds: int,
    setup: _Setup,
    known: KnownObjects,
    memory: Int64s,
) -> tuple[int, int, int, int]:
    """Returns why it stopped, the block's size, where the latest call's pairs start, and a count of calls."""
    start, scratch = start_of(block), start_of(memory)
    limit, status, calls = start + size_of(block) - _SLACK, _FULL, 0
    gil = take_gil()
    pairs, pair = _taken(setup.held, _PAIRS, known), _taken(setup.held, _PAIR, known)
    while pair or size < PAIR_BLOCK_BYTES or (pairs and setup.holds_records):
        if not pairs:
            second = c_call("PyIter_Next", seconds)
            first = c_call("PyIter_Next", firsts) if second else 0
            if first:
                record, calls = size, calls + 1
                pairs = _called(first, second, setup, known, scratch)
            release(first)
            release(second)
            if not pairs:
                if first and not c_call("PyErr_Occurred"):
                    continue
                status = _DONE
                break
        pair = pair or c_call("PyIter_Next", pairs)
        if not pair:
            if c_call("PyErr_Occurred"):
                break
            release(pairs)
            pairs = 0
            continue
        if class_of(pair) != known.tuple_class or c_call("PyTuple_Size", pair) != 2:
            item, pair = pair, call(setup.as_pair, pair, scratch)
            release(item)
            if not pair:
                break
        end = _write_pair(start + size, limit, pair, setup, known, scratch)
        if end < 0:
            status = end
            break
        release(pair)
        pair, size = 0, end - start
    error = caught_error(scratch)
    _give(setup.held, _PAIRS, pairs, known)
    _give(setup.held, _PAIR, pair, known)
    _give(setup.held, _ERROR, error, known)
    drop_gil(gil)
    return _FAILED if error else status, size, record, calls


@inline
def _taken(held: int, place: int, known: KnownObjects) -> int:
    value = c_call("PyList_GetItem", held, place)
    if value == known.none:
        return 0
    retained(value)
    _give(held, place, 0, known)
    return value


@inline
def _give(held: int, place: int, value: int, known: KnownObjects) -> None:
    c_call("PyList_SetItem", held, place, value or retained(known.none))


@inline
def _called(first: int, second: int, setup: _Setup, known: KnownObjects, scratch: int) -> int:
    """An iterator of the function's pairs, or 0 if it returned None or raised."""
    set_word_at(scratch, first)
    set_word_at(scratch + 8, second)
    returned = c_call("PyObject_Vectorcall", setup.function, scratch, 2, 0)
    if not returned or class_of(returned) == known.generator_class:
        return returned
    pairs = 0
    if class_of(returned) == known.list_class:
        pairs = c_call("PyObject_GetIter", returned)
    elif returned != known.none:
        pairs = call(setup.iterate, returned, scratch)
    release(returned)
    return pairs


@inline
def _write_pair(start: int, limit: int, pair: int, setup: _Setup, known: KnownObjects, scratch: int) -> int:
    key = c_call("PyTuple_GetItem", pair, 0)
    at, is_exact = _write_key(start + PAIR_HEADER, limit, key, known, scratch)
    if at == _NO_ROOM:
        return at
    if is_exact:
        set_uint32_at(start, at - start - PAIR_HEADER)
    elif at == _UNUSUAL and setup.is_shuffled:
        at = _write_encoded(start, limit, setup.encode_key, key, scratch)
    else:
        end = at if setup.is_shuffled else start + PAIR_HEADER
        set_uint32_at(start, end - start - PAIR_HEADER | HAS_ORIGINAL)
        at = _write_value(end + ORIGINAL_HEADER, limit, key, setup, known, scratch)
        set_uint32_at(end, at - end - ORIGINAL_HEADER)
    if at < 0:
        return at
    end = _write_value(at, limit, c_call("PyTuple_GetItem", pair, 1), setup, known, scratch)
    set_uint32_at(start + 4, end - at)
    return end


@inline
def _no_room(size: int, scratch: int) -> int:
    set_word_at(scratch, size)
    return _NO_ROOM


@inline
def _write_encoded(at: int, limit: int, encode: int, value: int, scratch: int) -> int:
    """Write the bytes that a Python function makes of a value."""
    data = call(encode, value, scratch)
    if not data:
        return _FAILED
    source, size = bytes_of(data, scratch)
    if at + size <= limit:
        copy_bytes(at, source, size)
    release(data)
    return at + size if at + size <= limit else _no_room(size, scratch)


@inline
def _write_key(at: int, limit: int, key: int, known: KnownObjects, scratch: int) -> tuple[int, bool]:
    """Also says whether the bytes give the key back. A frame has a tuple and the number of its items done."""
    frame, is_exact = scratch, True
    while True:
        if at > limit:
            return _no_room(0, scratch), False
        kind = class_of(key)
        if kind == known.str_class:
            source, size = utf8_of(key, scratch)
            if not source:
                return _UNUSUAL, False
            if at + size > limit:
                return _no_room(size, scratch), False
            at = keys.write_text(at, source, size)
        elif kind == known.int_class:
            number, fits = int64_of(key, scratch)
            if not fits:
                return _UNUSUAL, False
            at = keys.write_int(at, number)
        elif kind == known.tuple_class and frame < scratch + DEEPEST * FRAME_BYTES:
            at, frame = keys.write_tag(at, keys.TUPLE), frame + FRAME_BYTES
            set_word_at(frame, key)
            set_word_at(frame + 8, 0)
        elif key == known.none:
            at = keys.write_tag(at, keys.NONE)
        elif kind == known.float_class:
            at, is_exact = keys.write_float(at, c_call("PyFloat_AsDouble", key)), False
        elif class_of(known.true) == kind:
            at, is_exact = keys.write_int(at, 1 if key == known.true else 0), False
        elif kind == known.bytes_class:
            source, size = bytes_of(key, scratch)
            if at + 2 * size > limit:
                return _no_room(2 * size, scratch), False
            at, is_exact = _write_bytes_key(at, source, size), False
        else:
            return _UNUSUAL, False
        while frame != scratch and word_at(frame + 8) == c_call("PyTuple_Size", word_at(frame)):
            at, frame = keys.write_tag(at, keys.END), frame - FRAME_BYTES
        if frame == scratch:
            return at, is_exact
        key = c_call("PyTuple_GetItem", word_at(frame), word_at(frame + 8))
        set_word_at(frame + 8, word_at(frame + 8) + 1)


@inline
def _write_bytes_key(at: int, source: int, size: int) -> int:
    at = keys.write_tag(at, keys.BYTES)
    for place in range(source, source + size):
        at = keys.write_tag(at, byte_at(place))
        if not byte_at(place):
            at = keys.write_tag(at, 1)
    return keys.write_tag(keys.write_tag(at, 0), 0)


@inline
def _write_value(at: int, limit: int, value: int, setup: _Setup, known: KnownObjects, scratch: int) -> int:
    end = _write_plain(at, limit, value, known, scratch)
    return _write_encoded(at, limit, setup.pickle, value, scratch) if end == _UNUSUAL else end


@inline
def _write_plain(at: int, limit: int, value: int, known: KnownObjects, scratch: int) -> int:
    """No Python code runs meanwhile, so borrowed references stay good."""
    frame = scratch
    while True:
        if at > limit:
            return _no_room(0, scratch)
        kind = class_of(value)
        if kind == known.int_class:
            number, fits = int64_of(value, scratch)
            if not fits:
                return _UNUSUAL
            at = values.write_int(at, number)
        elif kind == known.str_class or kind == known.bytes_class:
            is_text = kind == known.str_class
            source, size = utf8_of(value, scratch) if is_text else bytes_of(value, scratch)
            if not source:
                return _UNUSUAL
            if at + size > limit:
                return _no_room(size, scratch)
            at = values.write_sized(at, values.TEXT if is_text else values.BYTES, source, size)
        elif kind == known.float_class:
            at = values.write_float(at, c_call("PyFloat_AsDouble", value))
        elif value == known.none:
            at = values.write_tag(at, values.NONE)
        elif kind == class_of(known.true):
            at = values.write_tag(at, values.TRUE if value == known.true else values.FALSE)
        else:
            tag, count = container(value, known)
            if count < 0 or frame == scratch + DEEPEST * FRAME_BYTES:
                return _UNUSUAL
            at, frame = values.write_header(at, tag, count), frame + FRAME_BYTES
            set_word_at(frame, value)
            set_word_at(frame + 8, 2 * count if tag == values.DICT else count)
            set_word_at(frame + 16, 0)
        while frame != scratch and not word_at(frame + 8):
            frame -= FRAME_BYTES
        if frame == scratch:
            return at
        value = next_item(frame, known, scratch)
