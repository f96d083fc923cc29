"""CSV, TSV and whitespace lists."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shoal.formats.arrow.arrays import is_text, record_batch
from shoal.formats.arrow.casts import try_convert, with_decimal_points
from shoal.formats.csv.layout import DECIMAL_ADVICE, CsvLayout
from shoal.formats.csv.punctuation import EITHER_MARK
from shoal.formats.csv.ruled import drawn_starts, is_drawn
from shoal.formats.options import ReadOptions
from shoal.formats.source import Reading
from shoal.formats.text import tokenizer
from shoal.formats.text.cuts import pieces_of
from shoal.formats.text.decoding import Text, TextError
from shoal.formats.text.inference import CellKind, Contents, contents_of_integers, contents_of_text
from shoal.formats.text.lines import line_starts
from shoal.formats.text.rows import (
    BACKSLASHES,
    BLANKS,
    NO_QUOTES,
    Dialect,
    Fields,
    TextRows,
    sample_lines,
    scan_rows,
)
from shoal.formats.text.untyped import FORMATTED_IDS, UntypedSource, are_formatted_integers
from shoal.runtime.lazy import LazyModule

pc = LazyModule("pyarrow.compute")

Outcome = TypeVar("Outcome")

_FORMATS = {BLANKS: "edgelist", "\t": "tsv"}
_DELIMITER_NAMES = {BLANKS: "spaces or tabs", "\t": "tab", ",": "comma", ";": "semicolon"}
_MARKED_ROW = (
    "lines that start with # or % and have the form of a row are read as rows, here and below; "
    "put a space after the mark for a comment, or quote the field for a row"
)
_MARKED_COMMENT = (
    "lines that start with # or % are skipped as comments, here and below, though they have the form of "
    "a row; quote the first field to keep one"
)
_SWALLOWED_ROWS = (
    f"a quoted field starts here and ends on a later line, but both lines are whole rows; {NO_QUOTES}; "
    "if it is one field, with any quotes in it doubled, pass --escape '\"'"
)
_SPREADSHEET_ERRORS = (b"#N/A", b"#REF!", b"#VALUE!", b"#NAME?", b"#NUM!", b"#DIV/0!", b"#NULL!")


def _are_spreadsheet_errors(fields: Fields) -> NDArray[np.bool_]:
    return np.logical_or.reduce([fields.equal(error) for error in _SPREADSHEET_ERRORS])


class DelimitedSource(UntypedSource):
    def __init__(self, text: Text, layout: CsvLayout, options: ReadOptions) -> None:
        super().__init__(text, layout.names, options)
        self.layout = layout
        self._positions = {name: position for position, name in enumerate(self.names)}
        self.is_blank = layout.is_blank
        for doubt in layout.doubts:
            text.warn_once(*doubt)
        is_plain_list = layout.delimiter == BLANKS and layout.numbered
        self._dialect = Dialect(
            layout.delimiter, keep_marked=not is_plain_list, keep_quoted=layout.has_null_rows
        )
        details = [("delimiter", _DELIMITER_NAMES.get(layout.delimiter, repr(layout.delimiter)))]
        if layout.decimal == ",":
            details.append(("decimal mark", "comma"))
        if layout.titles:
            details.append(("title rows", str(layout.titles)))
        self.reading = Reading(
            _FORMATS.get(layout.delimiter, "csv"),
            named=layout.named or bool(options.names),
            header_guessed=layout.header_guessed,
            untyped=True,
            details=(*details, *text.file.details),
        )

    def scan(self, work: Callable[[TextRows], Outcome]) -> Iterator[Outcome]:
        has_top = not self._text.span.start

        def on_data(rows: TextRows) -> Outcome:
            if self.layout.header and has_top:
                rows.drop_row_at(self.layout.start)
            if self.layout.is_ruled:
                rows.keep(~np.isin(rows.starts, drawn_starts(rows.chunk.data)))
            self._drop_comments(rows)
            self._drop_repeated_headers(rows)
            self._check_line_breaks(rows)
            self.check_rows(rows)
            return work(rows)

        return scan_rows(self._text, self._dialect, self.layout.start if has_top else 0, on_data)

    def pieces(self, count: int) -> list[Self]:
        pieces = pieces_of(self._text, count, self._dialect, self.layout.start)
        return [self._with(_text=piece) for piece in pieces]

    def _settings(self) -> tuple[object, ...]:
        return *super()._settings(), repr(self.layout)

    def _drop_comments(self, rows: TextRows) -> None:
        """Ids such as #tag make some marked lines rows. No line that could be one goes unmentioned."""
        if not self._dialect.keep_marked or not (b"#" in rows.chunk.data or b"%" in rows.chunk.data):
            return
        marked = rows.marked()
        spaced = self._dialect.classes[rows.text[rows.starts + 1]] == tokenizer.BLANK
        row_like = marked & (rows.widths >= min(2, len(self.names))) & (rows.widths <= len(self.names))
        if self.layout.numbered or (self.layout.delimiter == BLANKS and not self.layout.has_marked_ids):
            # A spreadsheet writes errors such as #N/A in the place of numbers.
            kept = row_like & _are_spreadsheet_errors(rows.column(0))
            doubtful = row_like & ~spaced & ~kept
        elif self.layout.delimiter == BLANKS:
            kept = row_like & ~spaced & (rows.column(0).lengths() > 1)
            doubtful = np.zeros_like(marked)
        else:
            kept, doubtful = row_like & ~spaced, row_like & spaced & (len(self.names) > 1)
        for found, message in ((kept, _MARKED_ROW), (doubtful, _MARKED_COMMENT)):
            if found.any():
                rows.doubts.append((rows.offset(found.argmax()), message))
        rows.keep(~marked | kept)

    def _drop_repeated_headers(self, rows: TextRows) -> None:
        """Files that were joined end to end have a header each."""
        if not self.layout.header or self.layout.header_guessed:
            return
        same = np.ones(len(rows), bool)
        for position, name in enumerate(self.layout.header):
            same &= rows.column(position).equal(name.encode())
            if not same.any():
                return
        # A row of data that equals the header is written with quotes on its first field alone.
        differences = [
            rows.column(at).quoted() != quotes for at, quotes in enumerate(self.layout.header_quotes)
        ]
        if differences and not self.layout.header_quotes[0]:
            same &= ~differences[0] | np.any(differences[1:], axis=0)
        if not same.any():
            return
        rows.doubts.append((rows.offset(same.argmax()), "rows that repeat the header are skipped"))
        rows.keep(~same)

    def _check_line_breaks(self, rows: TextRows) -> None:
        """Outside CSV, many writers quote nothing. Two stray quotes would then swallow the rows between."""
        (quote, escape), data = self._text.quoting, rows.chunk.data
        is_in_doubt = self.layout.delimiter not in (",", ";", BLANKS) and len(self.names) > 1 and not escape
        if not is_in_doubt or not quote or quote.encode() not in data:
            return
        starts = line_starts(data)
        ends = rows.bounds[rows.firsts + 2 * rows.widths - 1]
        firsts, lasts = (np.searchsorted(starts, offsets, "right") - 1 for offsets in (rows.starts, ends))
        delimiter = self.layout.delimiter.encode()
        for row in np.flatnonzero(lasts > firsts):
            counts = {
                data.count(delimiter, starts[line], starts[line + 1]) for line in (firsts[row], lasts[row])
            }
            has_doubled_quote = data.count(2 * quote.encode(), rows.starts[row], starts[lasts[row] + 1])
            if counts == {len(self.names) - 1} and not has_doubled_quote:
                raise TextError(rows.offset(row), _SWALLOWED_ROWS)

    def check_rows(self, rows: TextRows) -> None:
        width = len(self.names)
        if len(rows) and rows.widths.max() > width:
            extra, owners = rows.tails(width)
            too_long = np.zeros(len(rows), bool)
            too_long[owners[extra.lengths() > 0]] = True
            advice = "quote a field that holds the delimiter, or name the right one with --delimiter"
            if b'\\"' in rows.chunk.data and not self._text.quoting.escape:
                advice += f"; {BACKSLASHES}"
            rows.refuse(too_long, f"the row has more fields than the table's {width} columns; {advice}")

    def fields(self, rows: TextRows, position: int) -> Fields:
        return rows.column(position)

    def _find_kinds(self) -> dict[str, Contents]:
        kinds = {name: Contents() for name in self.names if name not in self.declared}

        def classify(rows: TextRows) -> dict[str, Contents]:
            open_names = [name for name in kinds if CellKind.TEXT not in kinds[name].kind]
            return {name: self._contents(self.fields(rows, self._positions[name])) for name in open_names}

        for found in self.scan(classify):
            for name, contents in found.items():
                kinds[name] |= contents
            if all(CellKind.TEXT in contents.kind for contents in kinds.values()):
                break
        return kinds

    def _contents(self, fields: Fields) -> Contents:
        integers = fields.integers()
        if integers is None:
            return contents_of_text(fields.strings(), self.layout.notation)
        return contents_of_integers(integers)

    def _check_decimal_mark(self, fields: Fields) -> None:
        """For fields that are to be numbers."""
        if self.layout.decimal == EITHER_MARK:
            strings = fields.strings()
            unclear = pc.match_substring_regex(strings, r"^[+-]?[1-9]\d{0,2}\.\d{3}$")
            if unclear.true_count:
                position = pc.indices_nonzero(unclear)[0].as_py()
                problem = f"{strings[position]} may be a fraction or thousands"
                raise fields.error(position, f"{problem}; {DECIMAL_ADVICE}")

    def read(
        self, types: Sequence[tuple[str, pa.DataType | None]], ids: Collection[str]
    ) -> Iterator[pa.RecordBatch]:
        def array(rows: TextRows, name: str, wanted: pa.DataType | None) -> pa.Array:
            fields = self.fields(rows, self._positions[name])
            if wanted is not None:
                if pa.types.is_floating(wanted) or pa.types.is_decimal(wanted):
                    self._check_decimal_mark(fields)
                if is_text(wanted) and name not in ids and self.layout.has_empty_text:
                    return fields.texts().cast(wanted)
                return fields.typed(wanted, name, self.layout.notation)
            values = fields.ids()
            if values.type != pa.string():
                return values
            if name in ids:
                if are_formatted_integers(values):
                    rows.doubts.append((rows.offset(0), FORMATTED_IDS))
                return values
            self._check_decimal_mark(fields)
            numbers = try_convert(values, pa.float64(), self.layout.notation)
            # Where it fails, the numbers get points, so that the caller's error names the value at fault.
            return with_decimal_points(values, self.layout.notation) if numbers is None else numbers

        def batch(rows: TextRows) -> pa.RecordBatch:
            arrays = [array(rows, name, wanted) for name, wanted in types]
            return record_batch(arrays, [name for name, _ in types], len(self.fields(rows, 0).fields))

        return (batch for batch in self.scan(batch) if batch.num_rows)

    def first_rows(self, columns: Sequence[str], count: int) -> list[tuple[str | None, ...]]:
        """From the top of the text alone, and with no check of columns that may never be read."""
        positions = [self.names.index(name) for name in columns]
        top = -1 if self._text.span.start else self.layout.start - (not self.layout.header)
        lines = sample_lines(self._text, Dialect(self.layout.delimiter))
        rows = (line.cells for line in lines if line.offset > top and line.cells != self.layout.header)
        if self.layout.is_ruled:
            rows = (cells for cells in rows if not is_drawn(self.layout.delimiter.join(cells)))
        return [
            tuple(cells[at] or None if at < len(cells) else None for at in positions)
            for cells in islice(rows, count)
        ]

    def locate(self, row: int) -> str:
        return self._text.place_of_row(self.scan(lambda rows: self.fields(rows, 0).offsets()), row)
