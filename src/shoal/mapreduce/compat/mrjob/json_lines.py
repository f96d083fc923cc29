"""Writes a task's pairs as mrjob's standard JSON protocol does, with no Python code for each pair.

The kernel takes each pair from the iterator as it is yielded. It hands a pair to Python if that holds an
unusual type or does not fit in the buffer, so errors too come from the `json` module itself.
"""

from collections.abc import Callable, Iterator
from json.encoder import encode_basestring_ascii
from threading import get_ident
from typing import NamedTuple

import numpy as np

from shoal.jit.c_api import c_call
from shoal.jit.intrinsics import store_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.packed.addresses import copy_bytes, set_word_at, start_of, word_at
from shoal.jit.python_objects import caught_error, class_of, drop_gil, release, take_gil
from shoal.jit.signatures import Int64s, UInt8s
from shoal.mapreduce.blocks import new_block, size_of
from shoal.mapreduce.compat.lines import LINE_FEED, ONES, TAB_BYTE, TOP_BITS, flag_byte, write_decimal
from shoal.mapreduce.compat.mrjob import wire
from shoal.mapreduce.objects.known import (
    FRAME_BYTES,
    KNOWN,
    KnownObjects,
    call,
    container,
    int64_of,
    new_scratch,
    next_item,
    utf8_of,
)
from shoal.mapreduce.values import DEEPEST, DICT

_FULL_BYTES = 1 << 17
#: Room is checked once for each item. This covers a number, punctuation and the ends of containers.
_SLACK = 64 + DEEPEST
_UNUSUAL = -1
_QUOTE, _BACKSLASH, _SPACE, _COMMA, _COLON, _OPEN_LIST, _CLOSE_LIST, _OPEN_DICT, _CLOSE_DICT = b'"\\ ,:[]{}'
_NULL, _TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false"))


class _Functions(NamedTuple):
    """The addresses of Python functions. The first two are written in C."""

    quote: int
    repr: int
    write_pair: int
    note_error: int


class JsonWriter:
    def __init__(self) -> None:
        self._text, self._size = new_block(2 * _FULL_BYTES), np.zeros(1, np.int64)
        self._put: Callable[[bytes], object] = len
        self._thread = get_ident()
        self.write_lines(iter(()), len)  # loads the kernel

    def flush(self) -> None:
        """The job may call this between two pairs, by printing. Other threads must leave the buffer alone."""
        if get_ident() == self._thread and (size := self._size[0]):
            self._size[0] = 0
            self._put(self._text[:size].tobytes())

    def write_lines(self, pairs: Iterator[wire.Pair], put: Callable[[bytes], object]) -> None:
        def write_pair(pair: wire.Pair) -> None:
            self.flush()
            wire.write_json([pair], put)

        self._put, errors = put, list[BaseException]()
        functions = encode_basestring_ascii, repr, write_pair, errors.append
        settings = _Functions(*map(id, functions)), KNOWN, new_scratch()
        while _write_pairs(self._text, self._size, id(pairs), *settings):
            self.flush()
        if errors:
            raise errors[0]
        self.flush()


@kernel
def _write_pairs(
    text: UInt8s, size: Int64s, pairs: int, functions: _Functions, known: KnownObjects, memory: Int64s
) -> bool:
    """Returns whether it stopped because the buffer is full."""
    scratch, cursor, is_full = start_of(memory), start_of(size), False
    gil = take_gil()
    while not is_full:
        pair = c_call("PyIter_Next", pairs)
        if not pair:
            break
        end = _write_pair(text, word_at(cursor), pair, functions, known, scratch)
        if end == _UNUSUAL:
            written = call(functions.write_pair, pair, scratch)
            release(written)
            release(pair)
            if not written:
                break
        else:
            set_word_at(cursor, end)
            release(pair)
            is_full = end >= _FULL_BYTES
    error = caught_error(scratch)
    if error:
        release(call(functions.note_error, error, scratch))
        release(error)
    drop_gil(gil)
    return is_full


@inline
def _write_pair(
    text: UInt8s, at: int, pair: int, functions: _Functions, known: KnownObjects, scratch: int
) -> int:
    if class_of(pair) != known.tuple_class or c_call("PyTuple_Size", pair) != 2:
        return _UNUSUAL
    for part in range(2):
        at = _write_json(text, at, c_call("PyTuple_GetItem", pair, part), functions, known, scratch)
        if at == _UNUSUAL:
            return at
        text[at] = LINE_FEED if part else TAB_BYTE
        at += 1
    return at


@inline
def _write_json(
    text: UInt8s, at: int, value: int, functions: _Functions, known: KnownObjects, scratch: int
) -> int:
    """No Python code runs meanwhile, so borrowed references stay good."""
    frame = scratch
    while at + _SLACK < size_of(text):
        kind, is_opened = class_of(value), False
        if kind == known.str_class:
            at = _write_string(text, at, value, functions, scratch)
        elif kind == known.int_class:
            number, fits = int64_of(value, scratch)
            at = write_decimal(text, at, number) if fits and number > -(2**63 - 1) else _UNUSUAL
        elif kind == known.float_class:
            real = c_call("PyFloat_AsDouble", value)
            at = _write_result(text, at, functions.repr, value, scratch) if np.isfinite(real) else _UNUSUAL
        elif value in (known.none, known.true, known.false):
            store_word(text, at, _NULL if value == known.none else _TRUE if value == known.true else _FALSE)
            at += 5 if value == known.false else 4
        else:
            tag, count = container(value, known)
            if count < 0 or frame == scratch + DEEPEST * FRAME_BYTES:
                break
            text[at] = _OPEN_DICT if tag == DICT else _OPEN_LIST
            at, frame, is_opened = at + 1, frame + FRAME_BYTES, count > 0
            set_word_at(frame, value)
            set_word_at(frame + 8, 2 * count if tag == DICT else count)
            set_word_at(frame + 16, 0)
        if at == _UNUSUAL:
            break
        while frame != scratch and not word_at(frame + 8):
            text[at] = _CLOSE_DICT if class_of(word_at(frame)) == known.dict_class else _CLOSE_LIST
            at, frame = at + 1, frame - FRAME_BYTES
        if frame == scratch:
            return at
        is_in_dict, is_odd = class_of(word_at(frame)) == known.dict_class, word_at(frame + 8) & 1
        if not is_opened:
            text[at], text[at + 1] = _COLON if is_in_dict and is_odd else _COMMA, _SPACE
            at += 2
        value = next_item(frame, known, scratch)
        if is_in_dict and not is_odd and class_of(value) != known.str_class:
            break
    return _UNUSUAL


@inline
def _flag_escapes(word: np.uint64) -> np.uint64:
    """Sets the top bit of the first byte that JSON escapes, and of none before it."""
    unprintable = (word | word + ONES | word - ONES * np.uint64(_SPACE)) & TOP_BITS
    return unprintable | flag_byte(word, _QUOTE) | flag_byte(word, _BACKSLASH)


@inline
def _write_string(text: UInt8s, at: int, value: int, functions: _Functions, scratch: int) -> int:
    source, size = utf8_of(value, scratch)
    if not source or at + size + _SLACK > size_of(text):
        return _UNUSUAL
    for position in range(0, size, 8):
        word = word_at(source + position)
        inside = ~np.uint64(0) >> np.uint64(8 * max(0, position + 8 - size))
        if _flag_escapes(np.uint64(word)) & inside:
            return _write_result(text, at, functions.quote, value, scratch)
        store_word(text, at + 1 + position, word)
    text[at] = text[at + 1 + size] = _QUOTE
    return at + size + 2


@inline
def _write_result(text: UInt8s, at: int, function: int, value: int, scratch: int) -> int:
    """Write the string that a function makes of a value."""
    result = call(function, value, scratch)
    if not result:
        c_call("PyErr_Clear")
        return _UNUSUAL
    source, size = utf8_of(result, scratch)
    fits = at + size + _SLACK <= size_of(text)
    if fits:
        copy_bytes(start_of(text) + at, source, size)
    release(result)
    return at + size if fits else _UNUSUAL
