"""The columns beside a graph's edges or vertices, each read from its source only when it is first used."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.arrays import is_text, null_flags, read_only, to_numbers, whole
from shoal.formats.arrow.casts import with_points
from shoal.formats.arrow.iso_times import sql_types
from shoal.formats.arrow.large_integers import first_rounded
from shoal.formats.arrow.long_columns import Collector, collected, taken
from shoal.formats.source import MemorySource, Reading, Source
from shoal.runtime.cancellation import interruptible
from shoal.runtime.lazy import cached_property
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import fill, first_where, tabulate

ABSENT = -1
ROUNDING_ADVICE = (
    "use a coarser unit, or cast the weights to DOUBLE (--types NAME=float64) to accept rounding"
)


@dataclass(frozen=True)
class Column:
    source: Source
    name: str
    #: The source's row for each edge or vertex, or ABSENT; None where they are the same.
    rows: np.ndarray | None = None
    #: All the source's rows, where they were kept on an earlier pass.
    kept: pa.ChunkedArray | None = field(default=None, repr=False)
    #: The column of all the source's rows, if several small subsets load it once between them.
    shared: "Column | None" = field(default=None, repr=False)

    @property
    def type(self) -> pa.DataType:
        return _takeable(self._stored_type)

    @property
    def _stored_type(self) -> pa.DataType:
        return self.source.schema.field(self.name).type if self.kept is None else self.kept.type

    @cached_property
    def values(self) -> pa.ChunkedArray:
        values = self.shared.values if self.shared else self.kept
        if values is None and isinstance(self.source, MemorySource):
            values = pa.chunked_array(list(self._read()), self._stored_type)  # which copies nothing
        if values is None or values.type != self.type:
            (values,) = interruptible(partial(_read_together, [self]))
        return self._at_rows(values)

    @cached_property
    def in_one_piece(self) -> pa.Array | pa.ChunkedArray:
        """The values, for many look-ups. If there is room, their chunks are joined once and for all."""
        values = self.values
        if values.num_chunks < 2 or values.nbytes > memory.room():
            return values
        memory.charge(joined := whole(values), values.nbytes)
        return joined

    @cached_property
    def time_types(self) -> set[str]:
        """For a column of text, the SQL types of the times that it holds."""
        return sql_types(self.values)

    def _at_rows(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        if self.rows is None:
            return values
        return interruptible(partial(collected, taken(values, self.rows, ABSENT), self.type))

    def _read(self) -> Iterator[pa.Array]:
        return (batch.column(0) for batch in self.source.batches([self.name]))

    @cached_property
    def _all_rows(self) -> "Column":
        return replace(self, rows=None)

    def subset(self, positions: np.ndarray, *, shares: bool = False) -> "Column":
        """A position that is ABSENT gives a null. One that `shares` leaves what it loads with this column."""
        if shares and not self.shared:
            return replace(self.subset(positions), shared=self if self.rows is None else self._all_rows)
        if self.rows is None:
            return replace(self, rows=positions)
        if not len(self.rows):
            return replace(self, rows=tabulate(len(positions), np.int64, lambda _: ABSENT))
        rows = take(self.rows, positions)
        return replace(self, rows=fill(rows, lambda it: np.where(positions[it] == ABSENT, ABSENT, rows[it])))

    def complete(self, describe: Callable[[int], str]) -> pa.ChunkedArray:
        """The values, none of them null. `describe` names the edge or vertex at a position."""
        if null := self.first_null(describe):
            raise InputError(null)
        return self.values

    def first_null(self, describe: Callable[[int], str]) -> str | None:
        values = self.values
        if not values.null_count:
            return None
        position = first_where(len(values), lambda span: null_flags(whole(values[span]))) or 0
        return f"{self.locate(position)}: column {self.name!r} is null for {describe(position)}"

    def locate(self, position: int) -> str:
        row = position if self.rows is None else int(self.rows[position])
        return self.source.label if row == ABSENT else self.source.locate(row)


def load_columns(columns: Iterable[Column]) -> None:
    """Read the `values` that are still in files, with one pass over each source."""
    by_source: dict[int, list[Column]] = {}
    for column in (given.shared or given for given in columns):
        is_loaded = "values" in vars(column) or column.kept is not None
        if not is_loaded and not isinstance(column.source, MemorySource):
            by_source.setdefault(id(column.source), []).append(column)
    for unread in by_source.values():
        for column, values in zip(unread, interruptible(partial(_read_together, unread)), strict=True):
            vars(column)["values"] = column._at_rows(values)


def _read_together(columns: Sequence[Column]) -> list[pa.ChunkedArray]:
    """All rows of some columns of one source."""
    types, arena = {column.name: column.type for column in columns}, memory.Arena()
    collectors = {name: Collector(arena=arena) for name in types}
    for batch in columns[0].source.batches(list(types)):
        for name, chunk in zip(types, batch.columns, strict=True):
            collectors[name].add(chunk if chunk.type == types[name] else chunk.cast(types[name]))
    pa.default_memory_pool().release_unused()  # the reader's buffers
    values = {name: collector.finish(types[name]) for name, collector in collectors.items()}
    return [values[column.name] for column in columns]


def _takeable(given: pa.DataType) -> pa.DataType:
    """A type that Arrow can gather into one array of any size."""
    if pa.types.is_dictionary(given):
        return _takeable(given.value_type)
    return pa.large_string() if is_text(given) else pa.large_binary() if given == pa.binary_view() else given


def as_floats(values: pa.Array) -> pa.Array:
    """Raises ArrowException for what is not a number. Integers past 2^53 are rounded."""
    if pa.types.is_decimal(values.type):  # Arrow's own cast may miss the nearest float: 0.05 falls below 0.05
        values = values.cast(pa.string())
    return values.cast(pa.float64(), safe=False)


def weights_of(column: Column, describe: Callable[[int], str], rounds: bool, span: slice) -> np.ndarray:
    """Unless it `rounds`, an integer that no float holds is an error."""
    values = whole(column.complete(describe)[span])
    if is_text(values.type) and column.name in column.source.numerals:
        values = with_points(values)
    try:
        floats = to_numbers(as_floats(values))
    except pa.ArrowException:
        first = _first_not_a_number(values)
        place = column.locate(span.start + first)
        raise InputError(f"{place}: the weight {values[first].as_py()!r} is not a number") from None
    if not rounds and (at := first_rounded(values, floats)) is not None:
        raise InputError(
            f"{column.locate(span.start + at)}: the weight {values[at].as_py()} would be rounded as a float; "
            f"read it as edge.data.{column.name}, {ROUNDING_ADVICE}"
        )
    return floats


def _first_not_a_number(values: pa.Array) -> int:
    first, last = 0, len(values)
    while last - first > 1:
        middle = (first + last) // 2
        try:
            as_floats(values[first:middle])
            first = middle
        except pa.ArrowException:
            last = middle
    return first


def program_dtype(given: pa.DataType) -> tuple[np.dtype, int]:
    """The dtype that programs see a column as, and its dimensions: fixed-size lists are arrays."""
    if pa.types.is_fixed_size_list(given):
        dtype, dimensions = program_dtype(given.value_type)
        return dtype, 0 if dtype.hasobject else dimensions + 1
    if pa.types.is_integer(given) or _in_microseconds(given):
        return np.dtype(np.int64), 0
    if pa.types.is_floating(given) or pa.types.is_decimal(given):
        return np.dtype(np.float64), 0
    return np.dtype(np.bool_ if pa.types.is_boolean(given) else object), 0


def _in_microseconds(given: pa.DataType) -> pa.DataType | None:
    if pa.types.is_timestamp(given) or pa.types.is_date(given):
        return pa.timestamp("us", getattr(given, "tz", None))
    return (
        pa.duration("us")
        if pa.types.is_duration(given)
        else pa.time64("us")
        if pa.types.is_time(given)
        else None
    )


def all_program_values(values: pa.ChunkedArray, name: str) -> np.ndarray:
    """If there are nulls they are objects, which only the interpreter reads."""
    if values.null_count:
        present = all_program_values(values.drop_null(), name)
        items = present.tolist() if present.ndim == 1 else read_only(present)
        objects = np.full(len(values), None, object)
        objects[~null_flags(whole(values))] = np.fromiter(items, object, len(present))
        return objects
    none = program_values(whole(values[:0]), name)
    shape = (len(values), *none.shape[1:])
    return tabulate(shape, none.dtype, lambda span: program_values(whole(values[span]), name))


def program_values(values: pa.Array, name: str) -> np.ndarray:
    dtype, dimensions = program_dtype(values.type)
    if dtype.hasobject:
        return np.fromiter(values.to_pylist(), object, len(values))
    if values.null_count:
        raise InputError(f"column {name!r} has a null inside a list")
    if dimensions:
        items = program_values(values.flatten(), name)
        return items.reshape(len(values), values.type.list_size, *items.shape[1:])
    if microseconds := _in_microseconds(values.type):
        try:
            values = values.cast(microseconds)
        except pa.ArrowInvalid:
            raise InputError(
                f"column {name!r} has parts of a microsecond, or times too far off. Programs see times "
                "as microseconds: make it a column of integers first, as with epoch_ns()"
            ) from None
    if dtype == np.float64:
        floats = to_numbers(as_floats(values))
        if first_rounded(values, floats) is not None:
            raise InputError(f"column {name!r} has an integer above 2**53 as a decimal: cast it to BIGINT")
        return floats
    try:
        return to_numbers(values.cast(pa.from_numpy_dtype(dtype)))
    except pa.ArrowInvalid as error:
        raise InputError(f"column {name!r} does not fit a program's 64-bit integers: {error}") from None


class IdColumn(NamedTuple):
    type: pa.DataType
    load: Callable[[], pa.ChunkedArray]


class ColumnSource(Source):
    """Columns, and columns of ids, as one Source for SQL filters."""

    def __init__(self, label: str, columns: dict[str, Column], ids: dict[str, IdColumn]) -> None:
        self.label, self.reading = label, Reading("graph")
        self._columns, self._ids = columns, ids
        self.names = list(dict.fromkeys([*ids, *columns]))

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(
            (name, self._ids[name].type if name in self._ids else self._columns[name].type)
            for name in self.names
        )

    @property
    def numerals(self) -> list[str]:
        texts = {
            name: column
            for name, column in self._columns.items()
            if name not in self._ids and is_text(column.type)
        }
        return [name for name, column in texts.items() if column.name in column.source.numerals]

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        names = self.names if columns is None else list(columns)
        load_columns(self._columns[name] for name in names if name not in self._ids)
        values = [
            self._ids[name].load() if name in self._ids else self._columns[name].values for name in names
        ]
        return MemorySource(pa.Table.from_arrays(values, names)).batches()
