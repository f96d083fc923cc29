"""Arrow columns as the text of CSV and JSON Lines, a column at a time.

Arrow's own CSV writer quotes every string or none, and knows no UUIDs or nested values.
"""

import binascii
import json
from collections.abc import Sequence
from functools import cache, reduce

import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_strings, is_numeric, text_buffers
from shoal.runtime.lazy import LazyModule

pc = LazyModule("pyarrow.compute")

_TEXT = pa.large_string()
_UNITS = ("s", "ms", "us", "ns")
#: Arrow formats years of 16 bits. This is from 1970 to the year 32767.
_MOST_DAYS = 11_248_373
# Whatever a reader might take for a delimiter, a comment, padding, a byte-order mark or a null.
_NEEDS_QUOTES = '[",;|\t\r\n]|^[ #%\ufeff]| $|^$'
_FORMULA_MARKS = "-=+@\uff0d\uff1d\uff0b\uff20"
#: The text that gets an apostrophe, for each value of `escape_formulas`.
_FORMULAS = {
    # Without a call, a reference or a DDE link, text such as @handle or -7 can do no harm.
    None: f"(?s)^(=|(\\s*[{_FORMULA_MARKS}]|[\t\r\n]).*[(!|])",
    # The apostrophe is escaped too, so that distinct ids stay distinct.
    True: f"^(\\s*[{_FORMULA_MARKS}]|['\t\r\n])",
    False: None,
}
#: The start of text that may have been given an apostrophe. The group is what follows that.
ESCAPED_FORMULA = f"^'(\\s*[{_FORMULA_MARKS}]|['\t\r\n])"


class CsvEncoder:
    """Rows as lines of CSV or TSV. Several threads may use one."""

    def __init__(self, names: Sequence[str], delimiter: str, escape_formulas: bool | None) -> None:
        self._delimiter = delimiter
        self._formula = _FORMULAS[escape_formulas if escape_formulas is None else bool(escape_formulas)]
        #: Whether any text has been given an apostrophe.
        self.has_escaped = False
        self._header = [self._cells(from_strings([name])) for name in names]

    def header(self) -> pa.Buffer:
        return self._joined(self._header)

    def lines(self, batch: pa.RecordBatch) -> pa.Buffer:
        cells = [self._cells(_decoded(column)) for column in batch.columns]
        if all(cell.null_count for cell in cells):
            # Readers skip a row with nothing in it, so a row of nulls has quotes.
            is_blank = reduce(pc.and_, (cell.is_null() for cell in cells))
            cells = [pc.if_else(is_blank, _scalar('""'), cell) for cell in cells]
        if len(batch) and (repeats := self._repeats_header(cells)) is not None:
            cells[0] = _where(repeats, cells[0], '"', '"')
        return self._joined([pc.coalesce(cell, _scalar("")) for cell in cells])

    def _repeats_header(self, cells: Sequence[pa.Array]) -> pa.Array | None:
        """The rows that equal the header, if any do. Without quotes, they would be skipped when read."""
        same = None
        for cell, name in zip(cells, self._header, strict=True):
            equal = pc.and_kleene(pc.equal(cell, name[0]), cell.is_valid())
            same = equal if same is None else pc.and_(same, equal)
            if not same.true_count:
                return None
        return None if self._header[0][0].as_py().startswith('"') else same

    def _joined(self, cells: Sequence[pa.Array]) -> pa.Buffer:
        return _characters(_join(*[part for cell in cells for part in (self._delimiter, cell)][1:], "\n"))

    def _cells(self, column: pa.Array) -> pa.Array:
        text = plain_text(column)
        # Most columns need no change, and one search shows that.
        special = "|".join(filter(None, (_NEEDS_QUOTES, self._formula)))
        if is_numeric(column.type) or not pc.match_substring_regex(text, special).true_count:
            return text
        if self._formula and (formulas := pc.match_substring_regex(text, self._formula)).true_count:
            text, self.has_escaped = _where(formulas, text, "'", ""), True
        quoted = pc.match_substring_regex(text, _NEEDS_QUOTES)
        return _where(quoted, pc.replace_substring(text, '"', '""'), '"', '"')


def json_lines(batch: pa.RecordBatch) -> pa.Buffer:
    return _characters(_join(_json_objects(batch.schema.names, batch.columns), "\n"))


def shown_values(column: pa.Array) -> list[str | None]:
    """For a screen, where ten digits of a float are enough."""
    if pa.types.is_floating(column.type):
        return [None if value is None else f"{value:.10g}" for value in column.to_pylist()]
    return plain_text(column).to_pylist()


def plain_text(column: pa.Array) -> pa.Array:
    """Values as a person would type them: binary in hexadecimal, nested values as JSON. Nulls stay."""
    column = _decoded(column)
    kind = column.type
    if isinstance(kind, pa.UuidType):
        text = _hexadecimal(column.storage)
        for position in (20, 16, 12, 8):
            text = pc.binary_replace_slice(text, position, position, "-")
        return text
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind):
        return _hexadecimal(column)
    if pa.types.is_nested(kind):
        return pc.if_else(column.is_valid(), _json_values(column), pa.nulls(1, _TEXT)[0])
    if pa.types.is_interval(kind):
        return pa.array([span and _interval_text(*span) for span in column.to_pylist()], _TEXT)
    text = _cast(column, _TEXT)
    if pa.types.is_floating(kind):
        text = _where(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")), text, "", ".0")
    is_time = pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind)
    return _with_extreme_times(text, column) if is_time else text


def _with_extreme_times(text: pa.Array, column: pa.Array) -> pa.Array:
    """For a time that it cannot format, Arrow gives another time, or words about it."""
    kind = column.type
    counts = column.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    day = 1 if kind == pa.date32() else 86_400 * 1000 ** _UNITS.index(getattr(kind, "unit", "ms"))
    if pa.types.is_time(kind):
        limit, names = day, {day: "24:00:00"}
    else:
        most = 2 ** (kind.bit_width - 1) - 1  # as DuckDB and PostgreSQL keep infinity
        limit, names = _MOST_DAYS * day, {most: "infinity", -most: "-infinity"}
    if all(abs(count or 0) < limit for count in pc.min_max(counts).as_py().values()):
        return text
    texts = text.to_pylist()
    for position, count in enumerate(counts.to_pylist()):
        if abs(count or 0) >= limit:
            if count not in names:
                raise InputError(f"the {kind} {count} is too far off to be written as text; use Parquet")
            texts[position] = names[count]
    return from_strings(texts).cast(_TEXT)


def _interval_text(months: int, days: int, nanoseconds: int) -> str:
    """As SQL casts text to an interval, such as `2 days 01:30:00`."""
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    clock = f"{'-' * (nanoseconds < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    counts = [f"{n} {unit}{'s' * (abs(n) != 1)}" for n, unit in ((months, "month"), (days, "day")) if n]
    return " ".join([*counts, clock + f".{fraction:09}".rstrip("0").rstrip(".")])


def _json_values(column: pa.Array) -> pa.Array:
    column = _decoded(column)
    kind = column.type
    if pa.types.is_struct(kind):
        text = _json_objects(kind.names, column.flatten())
    elif pa.types.is_nested(kind):
        text = _json_arrays(column)
    elif pa.types.is_floating(kind):
        text = plain_text(column)
        if pc.is_finite(column).false_count:
            text = pc.replace_substring(pc.replace_substring(text, "inf", "Infinity"), "nan", "NaN")
            text = _where(pc.invert(pc.is_finite(column)), text, '"', '"')
    elif is_numeric(kind) or pa.types.is_boolean(kind):
        text = plain_text(column)
    else:
        text = _json_strings(plain_text(column))
    return pc.if_else(column.is_valid(), text, _scalar("null")) if column.null_count else text


def _json_objects(names: Sequence[str], columns: Sequence[pa.Array]) -> pa.Array:
    parts: list[str | pa.Array] = []
    for name, column in zip(names, columns, strict=True):
        parts += [f"{',' if parts else '{'}{json.dumps(name, ensure_ascii=False)}:", _json_values(column)]
    return _join(*parts, "}")


def _json_arrays(column: pa.Array) -> pa.Array:
    if pa.types.is_union(column.type):
        raise InputError(f"a column of type {column.type} cannot be written as text; use Arrow")
    lists = _cast(column, pa.large_list(column.type.field(0).type))
    first, last = lists.offsets[0], lists.offsets[-1]
    items = _json_values(lists.values[first.as_py() : last.as_py()])
    lists = pa.LargeListArray.from_arrays(pc.subtract(lists.offsets, first), items)
    return _join("[", pc.binary_join(lists, _scalar(",")), "]")


def _json_strings(text: pa.Array) -> pa.Array:
    if pc.match_substring_regex(text, r'["\\\x00-\x1f]').true_count:
        for character in ("\\", '"', *map(chr, range(32))):
            text = pc.replace_substring(text, character, json.dumps(character)[1:-1])
    return _join('"', text, '"')


def _hexadecimal(column: pa.Array) -> pa.Array:
    column = column.cast(pa.large_binary())
    offsets, _ = text_buffers(column)
    buffers = [
        None,
        pa.py_buffer(2 * (offsets - offsets[0])),
        pa.py_buffer(binascii.hexlify(_characters(column))),
    ]
    text = pa.Array.from_buffers(_TEXT, len(column), buffers)
    return pc.if_else(column.is_valid(), text, pa.nulls(1, _TEXT)[0])


def _decoded(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _decoded(column.dictionary_decode())
    if pa.types.is_run_end_encoded(column.type):
        return _decoded(pc.run_end_decode(column))
    if isinstance(column, pa.ExtensionArray) and not isinstance(column.type, pa.UuidType):
        return column.storage
    return column


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    try:
        return column.cast(kind)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
        raise InputError(f"a column of type {column.type} cannot be written as text: {error}") from error


def _where(chosen: pa.Array, text: pa.Array, before: str, after: str) -> pa.Array:
    """`text` with the chosen values put between `before` and `after`."""
    return pc.if_else(chosen, _join(before, text, after), text) if chosen.true_count else text


def _join(*parts: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*[_scalar(p) if isinstance(p, str) else p for p in (*parts, "")])


def _characters(text: pa.Array) -> pa.Buffer:
    offsets, _ = text_buffers(text)
    return text.buffers()[2][offsets[0] : offsets[-1]]


@cache
def _scalar(text: str) -> pa.Scalar:
    return from_strings([text]).cast(_TEXT)[0]
