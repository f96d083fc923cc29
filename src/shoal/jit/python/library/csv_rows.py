"""`csv.reader`, for the default dialect with any delimiter and quote."""

import csv
from collections.abc import Iterator
from typing import Any

from shoal.jit.python.iteration import item_type
from shoal.jit.python.library.characters import byte_after
from shoal.jit.python.library.splitting import USUAL_PARTS
from shoal.jit.python.library.strings import is_at, rest_of, search
from shoal.jit.python.lists import list_with_room
from shoal.jit.python.rules import Operation, calling, give_up, rarely, rule, unchecked
from shoal.jit.python.texts import part_of, size_of
from shoal.jit.python.value_types import TextLiteral, is_text

#: The default of `csv.field_size_limit`, which compiled code cannot ask.
_LONGEST_FIELD = 131_072


def _checked(field: str) -> str:
    if len(field) > _LONGEST_FIELD:
        give_up(ValueError, "a field of csv.reader has more than 131,072 characters")
    return field


@rarely
def _unquoted_end(line: str, byte: int, delimiter: str) -> int:
    """In a line that holds a line break."""
    while byte < size_of(line) and not (
        is_at(line, delimiter, byte) or is_at(line, "\r", byte) or is_at(line, "\n", byte)
    ):
        byte = byte_after(line, byte)
    return byte


@rarely
@unchecked
def _read_line(
    line: str, row: list[str], field: str, is_open: bool, delimiter: str, quote: str
) -> tuple[str, bool]:
    """Adds fields to the row. Takes and gives the text so far of a field whose quotes are open, if one is."""
    byte, has_breaks = 0, "\n" in line or "\r" in line
    while True:
        if not is_open and is_at(line, quote, byte):
            byte, is_open = byte + size_of(quote), True
        while is_open:
            if (stop := search(line, quote, byte)) < 0:
                return _checked(field + rest_of(line, byte)), True
            is_open = is_at(line, quote, after := stop + size_of(quote))  # Two stand for one.
            part = part_of(line, byte, after if is_open else stop)
            field, byte = _checked(field + part if field else part), after + is_open * size_of(quote)
        stop = _unquoted_end(line, byte, delimiter) if has_breaks else search(line, delimiter, byte)
        part = part_of(line, byte, stop := size_of(line) if stop < 0 else stop)
        is_last = not is_at(line, delimiter, stop)
        if row or stop or not is_last:  # An empty line has no fields.
            row.append(_checked((field + part if part else field) if field else part))
        if is_last:
            if has_breaks and rest_of(line, stop).strip("\r\n"):
                raise csv.Error("new-line character seen in unquoted field")
            return "", False
        field, byte = "", stop + size_of(delimiter)


def _rows(lines: Iterator[str], delimiter: str, quote: str) -> Iterator[list[str]]:
    for line in lines:
        row: list[str] = list_with_room(USUAL_PARTS)
        field, is_open = _read_line(line, row, "", False, delimiter, quote)
        while is_open:
            for following in lines:
                field, is_open = _read_line(following, row, field, True, delimiter, quote)
                break
            else:
                row.append(field)
                is_open = False
        yield row


def _reader(lines: Any, /, *, delimiter: str = ",", quotechar: str = '"') -> Iterator[list[str]]:
    return _rows(iter(lines), delimiter, quotechar)


@rule(csv.reader)
def _read(lines: Any, /, **named: Any) -> Operation | None:
    marks = {"delimiter": TextLiteral(","), "quotechar": TextLiteral('"')} | named
    given = {it.literal_value for it in marks.values() if isinstance(it, TextLiteral)} - {"\r", "\n"}
    are_plain = len(marks) == len(given) == 2 and all(len(it) == 1 for it in given)
    return calling(_reader, lines, **named) if are_plain and is_text(item_type(lines)) else None
