"""What a mapper is called with: lines of text, a table's rows, or the pairs of an earlier job."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.fs.input_file import InputFile
from shoal.formats.text.decoding import Text
from shoal.formats.text.lines import line_starts
from shoal.mapreduce.pickled_blocks import unpickled
from shoal.mapreduce.result import COLUMNS
from shoal.mapreduce.shapes import python_values
from shoal.mapreduce.splits import BLOCK_BYTES, Split
from shoal.runtime.blame import brief
from shoal.runtime.engine import current_engine

_ROWS = 4096
_MARK = "\ufeff"


class Records(NamedTuple):
    keys: Sequence[Any]
    values: Sequence[Any]
    #: Names the record at a position, for a message.
    place: Callable[[int], str]
    #: Why the one record here cannot be read.
    fault: InputError | None = None


@dataclass(frozen=True)
class Lines:
    """Gives `((path, offset), line)`, without the line's end."""

    encoding: str

    @property
    def _has_ascii_lines(self) -> bool:
        """Such text is cut and counted as it is stored. Other text is first turned into UTF-8."""
        return "\r\n".encode(self.encoding) in (b"\r\n", b"\xef\xbb\xbf\r\n")

    def text_of(self, file: InputFile) -> Text:
        return Text(file, None if self._has_ascii_lines else self.encoding)

    def __call__(self, splits: Iterator[Split], task: int) -> Iterator[Records]:
        encoding = self.encoding if self._has_ascii_lines else "utf-8"
        size = min(BLOCK_BYTES, current_engine().memory // 256 + 64)
        for split in splits:
            for offset, data in split.text.marked_chunks(size):
                start = offset + split.span.start - split.text.span.start
                keys = list(zip(repeat(split.path), (line_starts(data)[:-1] + start).tolist()))
                try:
                    yield _decoded(keys, data, encoding)
                except UnicodeError:
                    for key, line in zip(keys, data.splitlines(keepends=True), strict=True):
                        yield _decoded_line(key, line, encoding)


def _decoded(keys: list[tuple[str, int]], data: bytes, encoding: str) -> Records:
    text = data.decode(encoding)
    if b"\0" in data and not keys[0][1] and data.count(0) > len(data) // 4:
        raise InputError(
            f"{keys[0][0]} is full of zero bytes; if it is text, name its encoding, such as utf-16"
        )
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if _MARK in text:
        text = text.removeprefix(_MARK).replace("\n" + _MARK, "\n")
    return Records(keys, text.split("\n")[:-1], partial(_line_at, keys))


def _decoded_line(key: tuple[str, int], line: bytes, encoding: str) -> Records:
    try:
        return _decoded([key], line, encoding)
    except UnicodeError:
        advice = "name its encoding with encoding=, such as cp1252 or utf-16"
        fault = InputError(f"{_line_at([key], 0)}: the text is not {encoding}; {advice}")
        return Records([key], [line], partial(_line_at, [key]), fault)


def _line_at(keys: Sequence[tuple[str, int]], at: int) -> str:
    return f"{keys[at][0]}, offset {keys[at][1]}"


def table_rows(batches: Iterator[pa.RecordBatch], task: int) -> Iterator[Records]:
    """The pairs of a `key, value` table, and otherwise None with each row as a dict."""

    def columns() -> Iterator[tuple[list[Any], list[Any]]]:
        for batch in batches:
            step = max(1, min(_ROWS, BLOCK_BYTES * batch.num_rows // max(1, batch.nbytes)))
            for start in range(0, batch.num_rows, step):
                rows = batch.slice(start, step)
                if sorted(rows.schema.names) == list(COLUMNS):
                    yield python_values(rows["key"]), python_values(rows["value"])
                else:
                    cells = zip(*map(python_values, rows.columns), strict=True)
                    yield [None] * len(rows), list(map(dict, map(zip, repeat(rows.schema.names), cells)))

    return _numbered(columns(), task)


def earlier_pairs(blocks: Iterator[memoryview], task: int) -> Iterator[Records]:
    return _numbered(map(unpickled, blocks), task)


def _numbered(columns: Iterator[tuple[list[Any], list[Any]]], task: int) -> Iterator[Records]:
    done = 0
    for keys, values in columns:
        yield Records(keys, values, partial(_row_at, task, done, keys))
        done += len(keys)


def _row_at(task: int, done: int, keys: Sequence[Any], at: int) -> str:
    place = f"row {done + at + 1} of partition {task}"
    return place if keys[at] is None else f"{place}, with the key {brief(keys[at])}"
