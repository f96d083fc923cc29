"""Edge lists as NetworkX writes them by default, with a dict of attributes: `0 1 {'weight': 4}`."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_strings, record_batch
from shoal.formats.arrow.casts import BadValueError, as_text, parse, try_convert
from shoal.formats.options import ReadOptions
from shoal.formats.source import Reading
from shoal.formats.text.decoding import NOT_UTF8, Chunk, Text, TextError
from shoal.formats.text.inference import Contents, contents_of_integers, contents_of_text
from shoal.formats.text.untyped import UntypedSource

#: The offset of a line, and its values as text.
Row = tuple[int, dict[str, str | None]]

_ENDS = ("source", "target")
#: NumPy 2 prints a number as np.float64(0.5).
_NUMPY_NUMBER = re.compile(r"(?<=: )np\.\w+\(([-+.\w]+)\)")


class NetworkxListSource(UntypedSource):
    def __init__(self, text: Text, delimiter: str, options: ReadOptions) -> None:
        self._delimiter = delimiter
        keys = dict.fromkeys(_ENDS)
        for rows in text.scan(self._rows):
            keys |= dict.fromkeys(key for _, values in rows for key in values)
        super().__init__(text, list(keys), options)
        self.reading = Reading("networkx", untyped=True, details=text.file.details)

    def _settings(self) -> tuple[object, ...]:
        return *super()._settings(), self._delimiter

    def _rows(self, chunk: Chunk) -> list[Row]:
        rows, offset = [], chunk.offset
        for line in chunk.data.splitlines(keepends=True):
            if line.strip() and not line.startswith(b"# "):
                rows.append((offset, self._values(offset, line)))
            offset += len(line)
        return rows

    def _values(self, offset: int, line: bytes) -> dict[str, str | None]:
        try:
            cells = line.decode().strip().split(self._delimiter.strip(" ") or None, 2)
            source, target, written = cells if len(cells) > 2 else (*cells, "{}")
            attributes: Any = {} if written == "{}" else ast.literal_eval(_NUMPY_NUMBER.sub(r"\1", written))
            values = {
                f"{key}_" if key in _ENDS else str(key): as_text(value) for key, value in attributes.items()
            }
        except UnicodeDecodeError:
            raise TextError(offset, NOT_UTF8) from None
        except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError, MemoryError):
            raise TextError(
                offset,
                "expected two ids and a dict of plain values, as in `0 1 {'weight': 4}`; if ids hold spaces, "
                "give write_edgelist another delimiter",
            ) from None
        return {"source": source or None, "target": target or None} | values

    def _find_kinds(self) -> dict[str, Contents]:
        kinds = {name: Contents() for name in self.names if name not in self.declared}
        for batch in self.read([(name, pa.string()) for name in kinds], ()):
            for name in kinds:
                if (integers := _integers(batch[name])) is None:
                    kinds[name] |= contents_of_text(batch[name], ".")
                else:
                    kinds[name] |= contents_of_integers(integers)
        return kinds

    def read(
        self, types: Sequence[tuple[str, pa.DataType | None]], ids: Collection[str]
    ) -> Iterator[pa.RecordBatch]:
        def array(rows: list[Row], name: str, wanted: pa.DataType | None) -> pa.Array:
            strings = from_strings([values.get(name) for _, values in rows])
            if wanted is None:
                numbers = _integers(strings)
                if numbers is None and name not in ids:
                    numbers = try_convert(strings, pa.float64())
                return strings if numbers is None else numbers
            try:
                return parse(strings, wanted)
            except BadValueError as bad:
                raise TextError(rows[bad.position][0], bad.describe(name)) from None

        def batch(chunk: Chunk) -> pa.RecordBatch:
            rows = self._rows(chunk)
            return record_batch(
                [array(rows, *column) for column in types], [name for name, _ in types], len(rows)
            )

        return (scanned for scanned in self._text.scan(batch) if scanned.num_rows)

    def locate(self, row: int) -> str:
        offsets = self._text.scan(lambda chunk: np.array([at for at, _ in self._rows(chunk)], np.int64))
        return self._text.place_of_row(offsets, row)


def _integers(strings: pa.Array) -> pa.Array | None:
    """As int64, if every value reads back unchanged."""
    integers = try_convert(strings, pa.int64())
    return integers if integers is not None and integers.cast(pa.string()).equals(strings) else None
