"""Kernels that cut lines into fields and fields into integers.

PyArrow's CSV reader has no runs of blanks, comment lines, short rows or padded fields, and cannot say on
which line a row stands, so all delimited text goes through here.
"""

import numpy as np

from shoal.jit.intrinsics import VECTOR_BYTES, equal_bytes, lowest_bit
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Int32s, UInt8s, UInt64s

#: The classes of bytes. All from BLANK on can end a field.
PLAIN, MARK, BLANK, DELIMITER, LINE_END = range(5)
#: Why splitting stopped.
FINISHED, OPEN_QUOTE, STRAY_QUOTE, ESCAPED_QUOTE, TOO_WIDE = range(5)
#: As a delimiter, a quote or an escape, it matches no byte.
NO_BYTE = -1

_CR, _LF, _BACKSLASH, _MINUS, _ZERO, _SPACE, _TAB = b"\r\n\\-0 \t"
_unsigned = np.uint64  # an unsigned index is not checked for counting from the end
_HALF, _TENTH = np.uint64(2**63), np.uint64(2**64 // 10)


@inline
def _next_of(text: UInt8s, at: int, one: int, other: int) -> int:
    """The first place from `at` that has one of the two bytes, or a line end."""
    while True:
        found = equal_bytes(text, at, one) | equal_bytes(text, at, other)
        found |= equal_bytes(text, at, _LF) | equal_bytes(text, at, _CR)
        if found:
            return at + lowest_bit(found)
        at += VECTOR_BYTES


@kernel
def split_fields(
    text: UInt8s,
    size: int,
    classes: UInt8s,
    delimiter: int,
    quote: int,
    escape: int,
    max_fields: int,
    keep_empty: bool,
    keep_marked: bool,
    keep_quoted: bool,
    bounds: Int32s,
    firsts: Int32s,
    starts: Int32s,
) -> tuple[int, int, int]:
    """Split `text[:size]`, which ends with a line end and has VECTOR_BYTES zero bytes after it.

    If the delimiter is NO_BYTE, runs of blanks divide the fields.

    A field is an even index `f`, and is `text[bounds[f]:bounds[f + 1]]`; field 0 is empty. Row `r` stands
    at `starts[r]` and has the fields from `firsts[r]` up to `firsts[r + 1]`. Doubled and escaped quotes
    are undone in place. Returns the number of rows, the offset reached, and the reason for stopping.
    """
    at_blanks = delimiter == NO_BYTE
    field_end, one_end, other_end = (BLANK, _SPACE, _TAB) if at_blanks else (DELIMITER, delimiter, delimiter)
    at = row = 0
    bounds[0] = bounds[1] = 0
    field = firsts[0] = 2
    while at < size:
        line = at
        while classes[text[_unsigned(at)]] == BLANK:
            at += 1
        starts[row] = at
        last_field = field + 2 * max_fields
        marked = classes[text[_unsigned(at)]] == MARK
        quoting = not (marked and (at_blanks or classes[text[at + 1]] == BLANK))
        skipped = marked and not keep_marked
        keep = keep_empty and not skipped
        while skipped and classes[text[_unsigned(at)]] != LINE_END:
            at += 1
        while True:
            kind = classes[text[_unsigned(at)]]
            if kind == BLANK:
                at += 1
                continue
            if kind == LINE_END and at_blanks:
                break
            start = at
            end = -1
            if text[_unsigned(at)] == quote and quoting:
                close = at + 1
                has_break = has_escape = False
                while close < size:
                    close = _next_of(text, close, quote, escape)
                    byte = text[_unsigned(close)]
                    if byte == quote:
                        if text[close + 1] != quote:
                            break
                        has_escape = True
                        close += 1
                    elif byte == escape and (text[close + 1] == quote or text[close + 1] == escape):
                        has_escape = True
                        close += 1
                    elif classes[byte] == LINE_END:
                        if at_blanks:
                            break
                        has_break = True
                    close += 1
                if close >= size:
                    return row, line, OPEN_QUOTE
                after = close + 1
                while not at_blanks and classes[text[after]] == BLANK:
                    after += 1
                if text[close] == quote and classes[text[after]] >= field_end:
                    start += 1
                    end = start if has_escape else close
                    at = end
                    while at < close:
                        is_special = text[at + 1] == quote or text[at + 1] == escape
                        if text[at] == quote or (text[at] == escape and is_special):
                            at += 1
                        text[end] = text[at]
                        at += 1
                        end += 1
                    at = after
                    keep |= keep_quoted
                elif escape == NO_BYTE and text[close] == quote and text[close - 1] == _BACKSLASH:
                    return row, line, ESCAPED_QUOTE
                elif has_break:
                    return row, line, STRAY_QUOTE
            if end < 0:
                end = at = _next_of(text, at, one_end, other_end)
                while end > start and classes[text[_unsigned(end - 1)]] == BLANK:
                    end -= 1
            bounds[_unsigned(field)] = start
            bounds[_unsigned(field + 1)] = end
            field += 2
            if field > last_field:
                return row, line, TOO_WIDE
            keep |= end > start
            if classes[text[_unsigned(at)]] == LINE_END:
                break
            at += 1
        at += 2 if text[_unsigned(at)] == _CR and text[at + 1] == _LF else 1
        if keep:
            row += 1
            firsts[row] = field
        else:
            field = firsts[row]
    return row, size, FINISHED


@kernel
def parse_integers(
    text: UInt8s, bounds: Int32s, fields: Int32s, values: UInt64s
) -> tuple[bool, int, bool, bool]:
    """Fill `values` with the bits of the fields, each of which must be empty or read back unchanged.

    Returns whether they all are, how many are empty, whether any is negative, and whether any is past 2^63-1.
    """
    empty = 0
    any_negative = any_large = False
    for position in range(len(fields)):
        at = np.int64(bounds[_unsigned(fields[position])])
        end = np.int64(bounds[_unsigned(fields[position] + 1)])
        value = _unsigned(0)
        if at == end:
            empty += 1
        else:
            negative = text[_unsigned(at)] == _MINUS
            at += negative
            if at == end or (text[_unsigned(at)] == _ZERO and (negative or end - at > 1)):
                return False, 0, False, False
            while at < end:
                digit = _unsigned(text[_unsigned(at)]) - _unsigned(_ZERO)
                overflows = value >= _TENTH and (value > _TENTH or digit > _unsigned(5))
                if digit > _unsigned(9) or overflows:
                    return False, 0, False, False
                value = value * _unsigned(10) + digit
                at += 1
            if negative:
                if value > _HALF:
                    return False, 0, False, False
                value = _unsigned(0) - value
                any_negative = True
            elif value >= _HALF:
                any_large = True
        values[position] = value
    return True, empty, any_negative, any_large
