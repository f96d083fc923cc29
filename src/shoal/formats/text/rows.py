"""Text as rows of fields, and fields as Arrow arrays."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shoal.formats.arrow.arrays import allocate, from_numbers
from shoal.formats.arrow.casts import BadValueError, convert, parse
from shoal.formats.text import tokenizer
from shoal.formats.text.decoding import MAX_LINE_BYTES, NOT_UTF8, Chunk, Quoting, Text, TextError
from shoal.jit.intrinsics import VECTOR_BYTES
from shoal.runtime.lazy import cached_property

Outcome = TypeVar("Outcome")

#: As a delimiter, any run of spaces and tabs.
BLANKS = " "
MAX_FIELDS = 100_000
NO_QUOTES = "if quotes are ordinary characters, pass --quote none (quote=None in Python)"
BACKSLASHES = "if a backslash escapes quotes, as Spark writes them, pass --escape '\\' (escape= in Python)"
_UNCLOSED = f"a quote opens a field and is not closed at the end of one; {NO_QUOTES}; {BACKSLASHES}"
_FAULTS = {
    tokenizer.STRAY_QUOTE: _UNCLOSED,
    tokenizer.ESCAPED_QUOTE: f"a quoted field has a backslash before a quote; {BACKSLASHES}; {NO_QUOTES}",
    tokenizer.TOO_WIDE: f"the row has more fields than the limit of {MAX_FIELDS:,}",
}
#: The tokenizer sees a long delimiter as one of these bytes and then padding. UTF-8 has neither byte.
_STAND_IN, _PADDING = b"\xff", b"\xfe"


@dataclass(frozen=True)
class Dialect:
    delimiter: str = BLANKS
    #: The characters that start a comment line.
    marks: str = "#%"
    keep_marked: bool = False
    keep_empty: bool = False
    #: Keep a row whose fields are all empty if any is quoted.
    keep_quoted: bool = False
    #: A row lists a vertex's neighbours, so it may have more than MAX_FIELDS.
    has_lists: bool = False

    @cached_property
    def stand_in(self) -> bytes | None:
        """What takes the place of a delimiter of several bytes. It is as long, so that offsets hold."""
        size = len(self.delimiter.encode())
        return _STAND_IN.ljust(size, _PADDING) if size > 1 else None

    @cached_property
    def delimiter_byte(self) -> int:
        """What the tokenizer takes for the delimiter."""
        if self.delimiter == BLANKS:
            return tokenizer.NO_BYTE
        return ord(_STAND_IN if self.stand_in else self.delimiter)

    @cached_property
    def classes(self) -> NDArray[np.uint8]:
        classes = np.full(256, tokenizer.PLAIN, np.uint8)
        classes[list(self.marks.encode())] = tokenizer.MARK
        classes[list(b" \t")] = tokenizer.BLANK
        classes[list(b"\r\n")] = tokenizer.LINE_END
        if self.stand_in:
            classes[ord(_PADDING)] = tokenizer.BLANK
        if self.delimiter != BLANKS:
            classes[self.delimiter_byte] = tokenizer.DELIMITER
        return classes


class SampledRow(NamedTuple):
    """A row of a sample."""

    offset: int
    cells: list[str]
    #: It starts with a comment mark.
    marked: bool
    #: Whether each cell is in quotes.
    quoted: Sequence[bool] = ()


class TextRows:
    """The rows of one chunk."""

    def __init__(self, chunk: Chunk, dialect: Dialect, quoting: Quoting) -> None:
        self.chunk = chunk
        self.dialect = dialect
        self.quote, escape = (ord(mark) if mark else tokenizer.NO_BYTE for mark in quoting)
        size = len(chunk.data)
        self.text = allocate(size + VECTOR_BYTES, np.uint8)
        self.text[:size] = np.frombuffer(_with_stand_ins(chunk, dialect), np.uint8)
        self.text[size:] = 0
        bounds, firsts, starts = (allocate(count, np.int32) for count in (2 * size + 2, size + 1, size))
        marks = dialect.delimiter_byte, self.quote, escape
        flags = dialect.keep_empty, dialect.keep_marked, dialect.keep_quoted
        max_fields = size if dialect.has_lists else MAX_FIELDS
        count, reached, status = tokenizer.split_fields(
            self.text, size, dialect.classes, *marks, max_fields, *flags, bounds, firsts, starts
        )
        if status in _FAULTS or size - reached > MAX_LINE_BYTES:
            raise TextError(chunk.offset + reached, _FAULTS.get(status, _UNCLOSED))
        if dialect.stand_in and quoting.quote and quoting.quote.encode() in chunk.data:
            # A quoted field may hold the delimiter.
            restored = self.text.tobytes().replace(dialect.stand_in, dialect.delimiter.encode())
            self.text[:] = np.frombuffer(restored, np.uint8)
        #: A last row whose quoted field goes on in the next chunk.
        self.unfinished = Chunk(chunk.offset + reached, chunk.data[reached:]) if reached < size else None
        self.bounds = bounds[: firsts[count]]
        self.firsts = firsts[:count]
        self.starts = starts[:count]
        self.widths = np.diff(firsts[: count + 1]) >> 1
        #: Warnings with their offsets, held back until the chunk is known to start at a row.
        self.doubts: list[tuple[int, str]] = []

    def __len__(self) -> int:
        return len(self.firsts)

    def keep(self, wanted: NDArray[np.bool_]) -> None:
        self.firsts, self.starts, self.widths = self.firsts[wanted], self.starts[wanted], self.widths[wanted]

    def drop_row_at(self, offset: int) -> None:
        """`offset` is where a scan started."""
        if self.chunk.offset == offset:
            self.keep(self.starts > 0)

    def offset(self, row: int | np.integer[Any]) -> int:
        return self.chunk.offset + int(self.starts[row])

    def offsets(self) -> NDArray[np.int64]:
        return self.starts + np.int64(self.chunk.offset)

    def refuse(self, bad: NDArray[np.bool_], message: str) -> None:
        if bad.any():
            raise TextError(self.offset(bad.argmax()), message)

    def marked(self) -> NDArray[np.bool_]:
        marked: NDArray[np.bool_] = self.dialect.classes[self.text[self.starts]] == tokenizer.MARK
        # The mark may be the start of a long delimiter, after an empty field.
        return marked & (self.column(0).lengths() > 0) if self.dialect.stand_in else marked

    def column(self, position: int) -> "Fields":
        fields = self.firsts + np.int32(2 * position)
        if len(self) and self.widths.min() <= position:
            fields[self.widths <= position] = 0
        return Fields(self, fields)

    @cached_property
    def all_null(self) -> NDArray[np.bool_]:
        """The rows whose every field is `""`, which is how a row of nulls is written."""
        first = self.column(0)
        found = (first.lengths() == 0) & first.quoted()
        if found.any():
            fields, owners = self.tails(1)
            found[owners[(fields.lengths() > 0) | ~fields.quoted()]] = False
        return found

    def tails(self, skip: int, step: int = 1) -> tuple["Fields", NDArray[np.intp]]:
        """Every `step`th field of each row after its first `skip`, and the row that each is in."""
        counts = (np.maximum(self.widths - skip, 0) + step - 1) // step
        owners = np.repeat(np.arange(len(self)), counts)
        origins = self.firsts + 2 * skip - 2 * step * (np.cumsum(counts) - counts)
        return Fields(self, (origins[owners] + 2 * step * np.arange(len(owners))).astype(np.int32)), owners

    def lines(self) -> Iterator[SampledRow]:
        for row, marked in enumerate(self.marked().tolist()):
            bounds = (
                self.bounds[self.firsts[row] :][: 2 * min(self.widths[row], MAX_FIELDS)]
                .reshape(-1, 2)
                .tolist()
            )
            # Only values and names have to be UTF-8, and they are checked when they are used.
            cells = [self.text[start:end].tobytes().decode(errors="surrogateescape") for start, end in bounds]
            yield SampledRow(
                self.offset(row), cells, marked, [int(self.text[at - 1]) == self.quote for at, _ in bounds]
            )


def _with_stand_ins(chunk: Chunk, dialect: Dialect) -> bytes:
    if not dialect.stand_in:
        return chunk.data
    for byte in (_STAND_IN, _PADDING):
        if byte in chunk.data:
            raise TextError(chunk.offset + chunk.data.index(byte), NOT_UTF8)
    return chunk.data.replace(dialect.delimiter.encode(), dialect.stand_in)


@dataclass(frozen=True)
class Fields:
    """Some fields of a chunk. An empty one is a null."""

    rows: TextRows
    fields: NDArray[np.int32]

    def lengths(self) -> NDArray[np.int32]:
        return self.rows.bounds[self.fields + 1] - self.rows.bounds[self.fields]

    def offsets(self) -> NDArray[np.int64]:
        return self.rows.bounds[self.fields] + np.int64(self.rows.chunk.offset)

    def quoted(self) -> NDArray[np.bool_]:
        return self.rows.text[self.rows.bounds[self.fields] - 1] == np.int16(self.rows.quote)

    def error(self, position: int | np.integer[Any], message: str) -> TextError:
        return TextError(self.rows.chunk.offset + int(self.rows.bounds[self.fields[position]]), message)

    def equal(self, value: bytes) -> NDArray[np.bool_]:
        same = self.lengths() == len(value)
        candidates = np.flatnonzero(same)
        for position, byte in enumerate(value):
            same[candidates] = self.rows.text[self.rows.bounds[self.fields[candidates]] + position] == byte
            candidates = candidates[same[candidates]]
        return same

    def integers(self) -> pa.Array | None:
        """As int64, or else uint64, if every field reads back unchanged."""
        values = allocate(len(self.fields), np.uint64)
        parsed, empty, negative, large = tokenizer.parse_integers(
            self.rows.text, self.rows.bounds, self.fields, values
        )
        if not parsed or (negative and large):
            return None
        return from_numbers(values if large else values.view(np.int64), self.lengths() > 0 if empty else None)

    def strings(self) -> pa.Array:
        return self._strings(self.lengths() > 0)

    def texts(self) -> pa.Array:
        """Like `strings`, but `""` is empty text. There is one field for each row."""
        filled = self.lengths() > 0
        if not filled.all() and (empty := ~filled & self.quoted()).any():
            filled |= empty & ~self.rows.all_null
        return self._strings(filled)

    def _strings(self, filled: NDArray[np.bool_]) -> pa.Array:
        # With the bounds as its offsets, the text is an Arrow array of fields and the gaps between them.
        buffers = [None, pa.py_buffer(self.rows.bounds), pa.py_buffer(self.rows.text)]
        pieces = pa.Array.from_buffers(pa.binary(), len(self.rows.bounds) - 1, buffers)
        picked = pieces.take(from_numbers(self.fields, None if filled.all() else filled))
        if self.rows.chunk.data.isascii():
            return picked.view(pa.string())
        try:
            return convert(picked, pa.string())
        except BadValueError as bad:
            raise self.error(bad.position, NOT_UTF8) from None

    def ids(self) -> pa.Array:
        integers = self.integers()
        return self.strings() if integers is None else integers

    def typed(self, wanted: pa.DataType, name: str, decimal: str = ".") -> pa.Array:
        integers = self.integers() if pa.types.is_integer(wanted) else None
        try:
            return parse(self.strings() if integers is None else integers, wanted, decimal)
        except BadValueError as bad:
            raise self.error(bad.position, bad.describe(name)) from None


def scan_rows(
    text: Text, dialect: Dialect, start: int, work: Callable[[TextRows], Outcome]
) -> Iterator[Outcome]:
    """`work(rows)` for each chunk from offset `start`, in order, on all cores.

    Each chunk is split as if it began a row. Where a quoted line break proves that wrong, it is split again.
    """

    def attempt(chunk: Chunk) -> tuple[Chunk, Chunk | None, list[tuple[int, str]], Outcome | TextError]:
        try:
            rows = TextRows(chunk, dialect, text.quoting)
            return chunk, rows.unfinished, rows.doubts, work(rows)
        except TextError as fault:
            return chunk, None, [], fault

    carried = None
    for chunk, unfinished, doubts, outcome in text.scan(attempt, start):
        if carried:
            _, unfinished, doubts, outcome = attempt(Chunk(carried.offset, carried.data + chunk.data))
        if isinstance(outcome, TextError):
            raise text.error(outcome.offset, outcome.message)
        for doubt in doubts:
            text.warn_once(*doubt)
        carried = unfinished
        yield outcome
    if carried:
        raise text.error(carried.offset, _UNCLOSED)


def sample_lines(text: Text, dialect: Dialect) -> Iterator[SampledRow]:
    """The rows as Python strings, for as far as the caller reads."""
    carried = None
    for chunk in text.chunks(sampling=True):
        try:
            rows = TextRows(
                Chunk(carried.offset, carried.data + chunk.data) if carried else chunk, dialect, text.quoting
            )
        except TextError as fault:
            raise text.error(fault.offset, fault.message) from None
        carried = rows.unfinished
        yield from rows.lines()
    if carried:
        raise text.error(carried.offset, _UNCLOSED)
