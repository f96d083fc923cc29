"""What every reader gives: rows as Arrow batches, in the same order on every pass."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeVar

import pyarrow as pa

from shoal.formats.arrow.casts import with_points
from shoal.runtime.engine import current_engine
from shoal.runtime.memory import manager as memory

if TYPE_CHECKING:
    from shoal.formats.fs.input_file import InputFile
    from shoal.formats.text.inference import Contents

Item = TypeVar("Item")

BATCH_ROWS = 1 << 20
#: Small batches are slow, so a small budget still gets this many rows, or of wide rows this many bytes.
_LEAST_BATCH_ROWS, _LEAST_BATCH_BYTES = 1 << 14, 1 << 20
_SHORT_BATCH_ROWS = 1 << 17
_most_batch_rows: ContextVar[int] = ContextVar("most batch rows", default=sys.maxsize)


class Comparison(NamedTuple):
    column: str
    #: One of = < <= > >=
    operator: str
    value: int | float | str


@dataclass(frozen=True)
class Reading:
    """How an input was understood."""

    format: str
    #: The columns have names of their own: a header row, a schema, or the `names` option.
    named: bool = True
    #: Nothing showed whether the first row is a header, and it was taken for one.
    header_guessed: bool = False
    #: Column types are inferred from text, so the integer 7 and the string "7" are one value.
    untyped: bool = False
    #: What a graph format says of direction; None where it says nothing.
    directed: bool | None = None
    #: Further (label, value) facts for `shoal info`, such as the delimiter or the compression.
    details: tuple[tuple[str, str], ...] = ()
    #: The columns of a query that hold codes.
    numerals: tuple[str, ...] = ()
    #: The columns that the format makes doubles of, even where it holds only integers.
    assumed_floats: tuple[str, ...] = ()
    #: The columns from Hive folders that come last only because their place in the table is unknown.
    folder_keys: tuple[str, ...] = ()
    #: The columns of a DataFrame's index, which pandas shows first but stores last.
    index: tuple[str, ...] = ()
    #: A graph format has both directed and undirected edges, and a column `directed`.
    has_both_directions: bool = False

    def with_details(self, *details: tuple[str, str]) -> "Reading":
        return replace(self, details=(*self.details, *details))


class TextColumns(Protocol):
    """A file whose columns have no types of their own, and so can be read as any."""

    @property
    def kinds(self) -> Mapping[str, "Contents"]: ...

    def size(self, columns: Sequence[str]) -> int: ...

    def read(
        self, types: Sequence[tuple[str, pa.DataType | None]], ids: Collection[str]
    ) -> Iterator[pa.RecordBatch]: ...


class Source(ABC):
    """Rows that can be read many times. A file that changed between passes is an error."""

    #: What messages call the input: its path, or "the table".
    label: str
    names: list[str]
    reading: Reading
    #: The file has neither rows nor names, so its columns are made up.
    is_blank = False
    #: The rows are an answer about a graph, so their text is mostly its ids.
    has_ids = False
    #: The columns that `as_text` has made strings of.
    kept_as_text: Collection[str] = ()
    #: Those of them that are written with a decimal comma.
    _with_commas: Collection[str] = ()
    #: The columns that `as_codes` has made strings of.
    kept_as_codes: Collection[str] = ()
    #: The absolute names of the files and folders that the rows come from. No output may replace them.
    read_from: frozenset[str] = frozenset()
    #: For rows on a cluster's machines. It calls a function of a schema and batches on those machines, and
    #: returns what the calls return. Given a second function, it calls that one instead, and one machine
    #: passes all that those calls yield to the first.
    write_where_held: Callable[[Any, Any], Sequence[object]] | None = None

    @property
    @abstractmethod
    def schema(self) -> pa.Schema:
        """The column types, which hold for every row. For text this costs a pass."""

    @abstractmethod
    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """The given columns, in that order, with the types of `schema`."""

    def loose_batches(self, columns: Sequence[str], ids: Collection[str] = ()) -> Iterator[pa.RecordBatch]:
        """The rows of `batches` in a single pass, where a text column's type may differ by batch.

        A column in `ids` is an integer only if each value reads back unchanged, and otherwise a string.
        """
        return self.batches(columns)

    def coded_batches(self, column: str) -> Iterator[pa.RecordBatch]:
        """As `batches`, but text that is stored as codes of a few values may come as a dictionary array."""
        return self.batches([column])

    def first_batches(self, columns: Sequence[str], count: int) -> Iterator[pa.RecordBatch]:
        """As `batches`, for a reader that will stop after `count` rows."""
        return self.batches(columns)

    @property
    def row_count(self) -> int | None:
        """None if it would take a pass to find."""
        return None

    def count_rows(self) -> int | None:
        """As `row_count`, but it may work to find it, if that costs less than reading the rows."""
        return self.row_count

    def first_rows(self, columns: Sequence[str], count: int) -> list[tuple[str | None, ...]]:
        """Up to `count` rows as text, from which to judge what the columns hold."""
        from shoal.formats.write.cells import plain_text

        rows: list[tuple[str | None, ...]] = []
        for batch in self.loose_batches(columns):
            texts = [plain_text(column[: count - len(rows)]).to_pylist() for column in batch.columns]
            rows += zip(*texts, strict=True)
            if len(rows) == count:
                break
        return rows

    @property
    def numerals(self) -> Collection[str]:
        """The columns that a text file holds as numbers such as 0.50. Codes are strings, the rest doubles."""
        return self.reading.numerals

    def inferred_from(self, name: str) -> Sequence[tuple[TextColumns, str]]:
        """The columns of text files from which a column's type is inferred."""
        return []

    def as_text(self, numerals: Collection[str]) -> Self:
        """These rows with some of the `numerals` as strings, with the digits as written and a point."""
        from shoal.formats.text.inference import CellKind

        commas = [
            name
            for name in numerals
            if any(CellKind.COMMA in file.kinds[own].kind for file, own in self.inferred_from(name))
        ]
        return self._with(schema=self._with_strings(numerals), kept_as_text=numerals, _with_commas=commas)

    def as_codes(self, numerals: Collection[str]) -> Self:
        """These rows with some of the `numerals` as codes, exactly as they are written."""
        return self._with(schema=self._with_strings(numerals), kept_as_codes=[*self.kept_as_codes, *numerals])

    def _with_strings(self, names: Collection[str]) -> pa.Schema:
        return pa.schema(
            field.with_type(pa.string()) if field.name in names else field for field in self.schema
        )

    def _pointed(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        def pointed(batch: pa.RecordBatch) -> pa.RecordBatch:
            for position, name in enumerate(batch.schema.names):
                if name in self._with_commas:
                    batch = batch.set_column(position, name, with_points(batch[position]))
            return batch

        return (pointed(batch) for batch in batches) if self._with_commas else batches

    def locate(self, row: int) -> str:
        """Where a row, counted from 0 over all batches, stands: "edges.csv, line 12". May be slow."""
        return f"{self.label}, row {row + 1}"

    def vertices(self) -> "Source | None":
        """The vertex list that a graph format declares, with the ids in a column `id`."""
        return None

    def size(self, columns: Sequence[str]) -> int:
        """A cheap estimate of the columns' bytes as Arrow; 0 where nothing is known."""
        return 0

    def splits(self, count: int) -> "list[Source] | None":
        """About `count` sources, at least one, that together hold these rows in order, with this schema.

        Each pickles small, and reads only its own share of the files, in any process on any machine.
        None where the rows exist only in this process.
        """
        return None

    def narrowed(self, comparisons: Sequence[Comparison]) -> "Source":
        """These rows, perhaps without some that fail one of the comparisons."""
        return self

    def local_parquet(self) -> "list[InputFile] | None":
        """The local Parquet files, all of one schema, whose rows are exactly these.

        None if a file has page checksums, which only our own reader verifies, or very wide rows,
        which only it cuts into batches by size.
        """
        return None

    def identity(self) -> object | None:
        """Strings, integers and tuples that change whenever the rows may; None if that is unknown."""
        return None

    def _with(self, **attributes: object) -> Self:
        changed = copy(self)
        vars(changed).update(attributes)
        return changed


def batch_rows(row_bytes: int) -> int:
    """So many rows that a batch for each thread, and their copies, fit the budget."""
    row_bytes = max(1, row_bytes)
    least = min(_LEAST_BATCH_ROWS, _LEAST_BATCH_BYTES // row_bytes)
    most = min(BATCH_ROWS, _most_batch_rows.get())
    return min(most, max(1, least, memory.thread_window() // (2 * row_bytes)))


@contextmanager
def short_batches() -> Iterator[None]:
    """For a cluster's worker, whose buffers do not shrink as workers are added."""
    token = _most_batch_rows.set(_SHORT_BATCH_ROWS * current_engine().workers)
    try:
        yield
    finally:
        _most_batch_rows.reset(token)


def even_runs(items: Sequence[Item], weights: Sequence[int], count: int) -> list[list[Item]]:
    """The items in order, as one to `count` runs of about equal weight."""
    weights = [max(1, weight) for weight in weights]
    total = sum(weights)
    middles = (2 * end - weight for end, weight in zip(accumulate(weights), weights, strict=True))
    runs = groupby(zip(middles, items, strict=True), lambda pair: pair[0] * max(1, count) // (2 * total))
    return [[item for _, item in run] for _, run in runs] or [[]]


class MemorySource(Source):
    """An Arrow table."""

    def __init__(self, table: pa.Table, label: str = "the table", reading: Reading | None = None) -> None:
        self.table = table
        self.label = label
        self.names = table.column_names
        self.reading = reading or Reading("arrow")

    @property
    def schema(self) -> pa.Schema:
        return self.table.schema

    @property
    def row_count(self) -> int:
        return int(self.table.num_rows)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        table = self.table if columns is None else self.table.select(columns)
        for batch in table.to_batches(batch_rows(table.nbytes // max(1, len(table)))):
            yield batch
            memory.evict()  # the table may be mapped from a file

    def size(self, columns: Sequence[str]) -> int:
        return sum(self.table[name].nbytes for name in columns)
