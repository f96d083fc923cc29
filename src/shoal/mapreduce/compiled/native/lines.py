"""Finds where a line ends, and checks its UTF-8."""

from typing import Any

from llvmlite import ir
from numba import types

from shoal.jit.intrinsics import lowest_bit
from shoal.jit.lowering.extend import WORD
from shoal.jit.packed.addresses import byte_at, uint32_at, word_at
from shoal.jit.python.heap import on_words, primitive
from shoal.jit.python.rules import Code, Operation, rarely
from shoal.mapreduce.compiled.native.basics import trusted

_WIDTH = 32
_BYTES = ir.VectorType(ir.IntType(8), _WIDTH)
_FEED, _RETURN = b"\n\r"
_MARK = int.from_bytes("\ufeff".encode(), "little")
_HIGH_BITS = ~0x7F7F7F7F7F7F7F7F


@primitive
def _marks(address: Any) -> Operation:
    """Of 32 bytes, a bit for each that ends a line, and above those a bit for each that is not ASCII."""

    def emit(code: Code, address: Any) -> Any:
        builder = code.builder
        data = builder.load(builder.inttoptr(address, _BYTES.as_pointer()), align=1)

        def where(comparison: str, byte: int) -> Any:
            found = builder.icmp_signed(comparison, data, _BYTES([byte] * _WIDTH))
            return builder.zext(builder.bitcast(found, ir.IntType(_WIDTH)), WORD)

        ends = builder.or_(where("==", _FEED), where("==", _RETURN))
        return builder.or_(ends, builder.shl(where("<", 0), WORD(_WIDTH)))

    return on_words(types.int64, emit, 1)


@trusted
def line_at(at: int) -> tuple[int, bool, int]:
    """Where it stops, whether it is ASCII, and where the next line starts."""
    seen = 0
    while not (marks := _marks(at)) & 0xFFFFFFFF:
        seen, at = seen | marks, at + _WIDTH
    before = lowest_bit(marks)
    stop, is_ascii = at + before, not seen | (marks >> _WIDTH & (1 << before) - 1)
    return stop, is_ascii, stop + 1 + int(uint32_at(stop) & 0xFFFF == _RETURN | _FEED << 8)


@trusted
@rarely
def checked_length(at: int, stop: int) -> int:
    """In characters, or -1 if the line is not UTF-8 or starts with a byte-order mark."""
    if uint32_at(at) & 0xFFFFFF == _MARK:
        return -1
    length = 0
    while at < stop:
        if at + 8 <= stop and not word_at(at) & _HIGH_BITS:
            at, length = at + 8, length + 8
            continue
        # A line's end is no continuation byte, so a character that is cut short fails.
        word = uint32_at(at)
        first, second = word & 0xFF, byte_at(at + 1)
        if first < 0x80:
            at += 1
        elif word & 0xC0E0 == 0x80C0 and first >= 0xC2:
            at += 2
        elif (
            word & 0xC0C0F0 == 0x8080E0 and first << 8 | second >= 0xE0A0 and not _is_surrogate(first, second)
        ):
            at += 3
        elif word & 0xC0C0C0F8 == 0x808080F0 and 0xF090 <= first << 8 | second < 0xF490:
            at += 4
        else:
            return -1
        length += 1
    return length


def _is_surrogate(first: int, second: int) -> bool:
    return first == 0xED and second >= 0xA0
