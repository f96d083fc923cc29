"""JSON Lines: an object on each line.

PyArrow's reader is fast, but rounds large integers, takes some strings for times and refuses mixed types.
So it is told the types of the first lines, and a chunk that does not fit them is read by `json` instead.
"""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from numpy.typing import NDArray

from shoal.formats.arrow.arrays import from_bytes, from_strings, record_batch
from shoal.formats.arrow.casts import BadValueError, as_text, parse
from shoal.formats.options import ReadOptions
from shoal.formats.passes import near_files
from shoal.formats.source import Reading
from shoal.formats.text import untyped
from shoal.formats.text.cuts import pieces_of
from shoal.formats.text.decoding import NOT_UTF8, Chunk, Text, TextError
from shoal.formats.text.inference import CellKind, Contents, kind_of_integers, kind_of_range
from shoal.formats.text.untyped import FORMATTED_IDS, UntypedSource, are_formatted_integers
from shoal.runtime.engine import current_engine

Outcome = TypeVar("Outcome")
Record = dict[str, Any]

_SAMPLE_CHUNKS = 4
#: With more keys or deeper values, the regular expression would be too large to be fast.
_MOST_MATCHED_KEYS, _MOST_MATCHED_LEVELS = 500, 8
_ARRAY = (
    "this is a JSON array, but JSON Lines has one object on each line; convert an array of objects with "
    "jq -c '.[]', or load it with pandas.read_json and pass that to Shoal"
)
_DECODER = json.JSONDecoder()
_KINDS: dict[type, CellKind] = {float: CellKind.FRACTION, bool: CellKind.BOOLEAN}


class _Column(NamedTuple):
    values: pa.Array
    kind: CellKind


class _Piece(NamedTuple):
    chunk: Chunk
    rows: int
    columns: dict[str, _Column]


class JsonLinesSource(UntypedSource):
    def __init__(self, text: Text, options: ReadOptions, names_if_empty: Sequence[str]) -> None:
        try:
            chunks = list(islice(text.chunks(sampling=True), _SAMPLE_CHUNKS))
            sample = [record for chunk in chunks for _, record in _records(chunk)]
        except TextError as fault:
            raise text.error(fault.offset, fault.message) from None
        if not options.names and len(chunks) == _SAMPLE_CHUNKS:
            sample += _with_new_keys(text, _keys_of(sample))
        keys = _keys_of(sample)
        self.is_blank = not keys
        super().__init__(text, list(options.names or keys or names_if_empty), options)
        self.reading = Reading("jsonl", untyped=True, details=text.file.details)
        values = {name: [record.get(name) for record in sample] for name in self.names}
        nested = {
            name for name in self.names if any(isinstance(value, dict | list) for value in values[name])
        }
        self._usual = {name: _kind(values[name]).arrow_type for name in self.names if name not in nested}

    def _scan(self, names: Sequence[str], work: Callable[[_Piece], Outcome]) -> Iterator[Outcome]:
        return self._text.scan(
            lambda chunk: work(self._parse_fast(chunk, names) or self._parse_exactly(chunk, names))
        )

    def _parse_fast(self, chunk: Chunk, names: Sequence[str]) -> _Piece | None:
        text = np.frombuffer(chunk.data, np.uint8)
        ends = np.flatnonzero(text == ord("\n"))
        lines = len(ends)
        objects = np.count_nonzero(text.take(ends + 1, mode="clip") == ord("{")) + chunk.data.startswith(b"{")
        if objects != lines or not set(names) <= set(self._usual):
            return None
        try:
            table = pa.json.read_json(
                pa.BufferReader(chunk.data),
                pa.json.ReadOptions(use_threads=False, block_size=len(chunk.data) + 1),
                pa.json.ParseOptions(
                    explicit_schema=pa.schema(self._usual.items()),
                    unexpected_field_behavior="ignore",
                ),
            )
            table.validate(full=True)
        except pa.ArrowException:
            return None
        columns = {}
        for name in names:
            values = table[name].combine_chunks()
            if (kind := _kind_if_exact(values)) is None:
                return None
            columns[name] = _Column(values, kind)
        return _Piece(chunk, lines, columns) if table.num_rows == lines else None

    def _parse_exactly(self, chunk: Chunk, names: Sequence[str]) -> _Piece:
        records = list(_records(chunk))
        columns = {}
        for name in names:
            values = [record.get(name) for _, record in records]
            try:
                columns[name] = _Column(from_strings([as_text(value) for value in values]), _kind(values))
            except (UnicodeEncodeError, RecursionError):
                raise TextError(
                    chunk.offset, f"a value of {name!r}, here or below, is not valid text"
                ) from None
        return _Piece(chunk, len(records), columns)

    def _find_kinds(self) -> dict[str, Contents]:
        kinds = {name: CellKind.NOTHING for name in self.names if name not in self.declared}
        for columns in self._scan(list(kinds), lambda piece: piece.columns):
            for name, column in columns.items():
                kinds[name] |= column.kind
        return {name: Contents(kind) for name, kind in kinds.items()}

    def read(
        self, types: Sequence[tuple[str, pa.DataType | None]], ids: Collection[str]
    ) -> Iterator[pa.RecordBatch]:
        def array(piece: _Piece, name: str, wanted: pa.DataType | None) -> pa.Array:
            values, kind = piece.columns[name]
            if wanted is None:
                wanted = kind.arrow_type if name not in ids or CellKind.INTEGER in kind else pa.string()
                wanted = pa.string() if name in ids and CellKind.FRACTION in kind else wanted
            if pa.types.is_floating(values.type) and not pa.types.is_floating(wanted):
                # Only the text tells 1.0 from 1.
                values = self._parse_exactly(piece.chunk, [name]).columns[name].values
            if name in ids and values.type == pa.string():
                values = pc.if_else(pc.binary_length(values).cast(pa.bool_()), values, pa.nulls(len(values)))
            try:
                return parse(values, wanted)
            except BadValueError as bad:
                raise TextError(int(_offsets(piece.chunk)[bad.position]), bad.describe(name)) from None

        def batch(piece: _Piece) -> tuple[int | None, pa.RecordBatch]:
            rows = record_batch([array(piece, *column) for column in types], names, piece.rows)
            floats = [name for name in inferred_ids if CellKind.FRACTION in piece.columns[name].kind]
            is_doubtful = any(are_formatted_integers(rows[name]) for name in floats)
            return piece.chunk.offset if is_doubtful else None, rows

        names = [name for name, _ in types]
        inferred_ids = [name for name, wanted in types if name in ids and wanted is None]
        for doubt, rows in self._scan(names, batch):
            if doubt is not None:
                self._text.warn_once(doubt, FORMATTED_IDS)
            if rows.num_rows:
                yield rows

    def locate(self, row: int) -> str:
        return self._text.place_of_row(self._text.scan(_offsets), row)


def _keys_of(records: Sequence[Record]) -> list[str]:
    return list(dict.fromkeys(key for record in records for key in record))


def _with_new_keys(text: Text, known: Sequence[str]) -> list[Record]:
    """The first record with each other key. That may be on any line, so this costs a pass."""
    count = -(-text.file.size // untyped.INFERENCE_BYTES)
    if count > 1 and text.file.is_shared and current_engine().cluster is not None:
        return [
            value for found in near_files(partial(_search, known), pieces_of(text, count)) for value in found
        ]
    return _search(known, text)


def _search(known: Sequence[str], text: Text) -> list[Record]:
    firsts: list[Record] = []

    def search(chunk: Chunk) -> list[Record]:
        # Only what earlier chunks have shown is in `firsts`, so the order does not depend on timing.
        seen, found = {*known, *_keys_of(firsts[:])}, []
        for _, record in () if _has_only(chunk, sorted(seen)) else _records(chunk):
            if not record.keys() <= seen:
                seen.update(record)
                found.append(record)
        return found

    for found in text.scan(search):
        firsts += found
    return firsts


def _has_only(chunk: Chunk, keys: Sequence[str]) -> bool:
    """True if the records surely have no other keys. A regular expression tells that faster than a parser."""
    if not 0 < len(keys) <= _MOST_MATCHED_KEYS:
        return False
    spellings = {json.dumps(key, ensure_ascii=flag).encode() for key in keys for flag in (True, False)}
    key = "|".join("".join(f"\\x{byte:02x}" for byte in spelling) for spelling in sorted(spellings))
    plain, string, nested = r'[^"\[\]{}]', r'"(?:[^"\\]|\\.)*"', r"\{\}"
    for _ in range(_MOST_MATCHED_LEVELS):
        nested = rf"[\[{{](?:{plain}|{string}|{nested})*[\]}}]"
    record = rf"\{{(?:{plain}|(?:{key})\s*:|{string}\s*,|{nested})*(?:{string}\s*)?\}}"
    return bool(pc.match_substring_regex(from_bytes([chunk.data]), rf"^(?:\s|{record})*$").true_count)


def _filled_lines(chunk: Chunk) -> Iterator[tuple[int, bytes]]:
    offset = chunk.offset
    for line in chunk.data.splitlines(keepends=True):
        if not line.isspace():
            yield offset, line
        offset += len(line)


def _offsets(chunk: Chunk) -> NDArray[np.int64]:
    return np.array([offset for offset, _ in _filled_lines(chunk)], np.int64)


def _records(chunk: Chunk) -> Iterator[tuple[int, Record]]:
    for offset, line in _filled_lines(chunk):
        if line.lstrip().startswith(b"["):
            raise TextError(offset, _ARRAY)
        try:
            record = _DECODER.decode(line.decode())
            if isinstance(record, dict) and b"\\u" in line:
                "".join(record).encode()
        except UnicodeError:
            raise TextError(offset, NOT_UTF8) from None
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            raise TextError(offset, f"JSON Lines has one whole object on each line ({reason})") from None
        if not isinstance(record, dict):
            raise TextError(
                offset, 'JSON Lines has one object, such as {"source": 1, "target": 2}, on each line'
            )
        yield offset, record


def _kind(values: Sequence[object]) -> CellKind:
    kind = CellKind.NOTHING
    for found in set(map(type, values)) - {type(None), int}:
        kind |= _KINDS.get(found, CellKind.TEXT)
    integers = [value for value in values if type(value) is int]
    return kind | kind_of_range(min(integers), max(integers)) if integers else kind


def _kind_if_exact(values: pa.Array) -> CellKind | None:
    """None for doubles that may have been integers."""
    if values.null_count == len(values):
        return CellKind.NOTHING
    if pa.types.is_integer(values.type):
        return kind_of_integers(values)
    if pa.types.is_floating(values.type):
        return CellKind.FRACTION if pc.max(pc.abs(values)).as_py() < 2**53 else None
    return CellKind.BOOLEAN if values.type == pa.bool_() else CellKind.TEXT
