"""What a mapper is called with: lines of text, a table's rows, or the pairs of an earlier job.

They come in batches that hold no Python objects yet, since a compiled mapper needs none.
"""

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
from shoal.mapreduce.blocks import PairBlock
from shoal.mapreduce.objects.reading import count_pairs, pair_columns
from shoal.mapreduce.result import COLUMNS
from shoal.mapreduce.shapes import python_values
from shoal.mapreduce.splits import BLOCK_BYTES, Split
from shoal.runtime.blame import brief
from shoal.runtime.engine import current_engine

_ROWS = 4096
_MARK = "\ufeff"


class Records(NamedTuple):
    #: Makes the keys, which many mappers never look at.
    keys: Callable[[], Iterator[Any]]
    values: Sequence[Any]
    #: Names the record at a position, for a message.
    place: Callable[[int], str]
    #: Why the one record here cannot be read.
    fault: InputError | None = None


class LineBatch(NamedTuple):
    """Whole lines with their ends, as they are stored from `offset` on."""

    path: str
    offset: int
    data: bytes
    encoding: str

    def records(self) -> Iterator[Records]:
        try:
            text = self.data.decode(self.encoding)
        except UnicodeError:
            text = None
        if text is not None:
            yield Records(self._keys, self._lines(text), self._place)
        elif len(lines := self.data.splitlines(keepends=True)) > 1:
            for (_, offset), line in zip(self._keys(), lines, strict=True):
                yield from self._replace(offset=offset, data=line).records()
        else:
            advice = "name its encoding with encoding=, such as cp1252 or utf-16"
            fault = InputError(f"{self._place(0)}: the text is not {self.encoding}; {advice}")
            yield Records(self._keys, lines, self._place, fault)

    def _lines(self, text: str) -> list[str]:
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if _MARK in text:
            text = text.removeprefix(_MARK).replace("\n" + _MARK, "\n")
        lines = text.split("\n")
        lines.pop()
        return lines

    def _keys(self) -> Iterator[tuple[str, int]]:
        return zip(repeat(self.path), (line_starts(self.data)[:-1] + self.offset).tolist())

    def _place(self, at: int) -> str:
        return f"{self.path}, offset {self.offset + line_starts(self.data)[at]}"


class RowBatch(NamedTuple):
    """The pairs of a `key, value` table, and otherwise None with each row as a dict."""

    rows: pa.RecordBatch
    task: int
    #: The number of the task's records before these.
    done: int

    def records(self) -> Iterator[Records]:
        rows = self.rows
        if sorted(rows.schema.names) == list(COLUMNS):
            keys, values = python_values(rows["key"]), python_values(rows["value"])
        else:
            cells = zip(*map(python_values, rows.columns), strict=True)
            keys, values = [None] * len(rows), list(map(dict, map(zip, repeat(rows.schema.names), cells)))
        yield _numbered(keys, values, self.task, self.done)


class PairBatch(NamedTuple):
    block: PairBlock
    task: int
    done: int

    def records(self) -> Iterator[Records]:
        done = self.done
        for keys, values in pair_columns(self.block, in_batches=True):
            yield _numbered(keys.objects(), values.objects(), self.task, done)
            done += len(keys.starts)


Batch = LineBatch | RowBatch | PairBatch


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

    def __call__(self, splits: Iterator[Split], task: int) -> Iterator[LineBatch]:
        encoding = self.encoding if self._has_ascii_lines else "utf-8"
        size = min(BLOCK_BYTES, current_engine().memory // 256 + 64)
        for split in splits:
            for offset, data in split.text.marked_chunks(size):
                start = offset + split.span.start - split.text.span.start
                if not start and data.count(0) > len(data) // 4:
                    advice = "if it is text, name its encoding, such as utf-16"
                    raise InputError(f"{split.path} is full of zero bytes; {advice}")
                yield LineBatch(split.path, start, data, encoding)


def table_rows(batches: Iterator[pa.RecordBatch], task: int) -> Iterator[RowBatch]:
    done = 0
    for batch in batches:
        step = max(1, min(_ROWS, BLOCK_BYTES * batch.num_rows // max(1, batch.nbytes)))
        for start in range(0, batch.num_rows, step):
            yield RowBatch(batch.slice(start, step), task, done + start)
        done += batch.num_rows


def earlier_pairs(blocks: Iterator[PairBlock], task: int) -> Iterator[PairBatch]:
    done = 0
    for block in blocks:
        yield PairBatch(block, task, done)
        done += count_pairs(block)


def _numbered(keys: list[Any], values: list[Any], task: int, done: int) -> Records:
    return Records(keys.__iter__, values, partial(_row_at, task, done, keys))


def _row_at(task: int, done: int, keys: Sequence[Any], at: int) -> str:
    place = f"row {done + at + 1} of partition {task}"
    return place if keys[at] is None else f"{place}, with the key {brief(keys[at])}"
