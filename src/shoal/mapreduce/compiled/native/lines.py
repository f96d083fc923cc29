"""Finds where a line ends, and checks its UTF-8."""

from shoal.jit.packed.addresses import byte_at, uint32_at, word_at
from shoal.jit.python.rules import rarely
from shoal.jit.python.windows import WIDEST, between, first_bit, first_bits, load_window
from shoal.mapreduce.compiled.native.basics import trusted

_FEED, _RETURN = b"\n\r"
_MARK = int.from_bytes("\ufeff".encode(), "little")
_HIGH_BITS = ~0x7F7F7F7F7F7F7F7F


@trusted
def line_at(at: int) -> tuple[int, bool, int]:
    """Where it stops, whether it is ASCII, and where the next line starts."""
    high_bytes = 0
    while True:
        window = load_window(at, WIDEST, WIDEST)
        if ends := between(window, _FEED, _FEED) | between(window, _RETURN, _RETURN):
            stop = at + first_bit(ends)
            high_bytes |= between(window, 0x80, 0xFF) & first_bits(stop - at)
            return stop, not high_bytes, stop + 1 + int(uint32_at(stop) & 0xFFFF == _RETURN | _FEED << 8)
        high_bytes |= between(window, 0x80, 0xFF)
        at += WIDEST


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
