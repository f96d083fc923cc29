"""Answers that are found one row after another and may be huge, such as cycles or neighbourhoods.

An algorithm describes a search from each of its *roots*, as an `Enumeration`. Nothing runs until the rows are
read. The threads then search ranges of roots and hand over arrays of vertex indexes and edge positions,
which are put in order of root and cut into batches. Only then are ids and columns fetched, and only those
that the reader wants.
"""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import empty_batch, record_batch
from shoal.formats.source import Reading, Source, batch_rows
from shoal.graph.primitives.enumeration_columns import Fetcher, Lists, joined
from shoal.runtime.engine import current_engine
from shoal.runtime.events import report
from shoal.runtime.group.communicator import Communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.ordered_ranges import OrderedRanges
from shoal.runtime.threads import parallel_stream

Item = TypeVar("Item")
#: Some rows, as what each column's Fetcher takes.
Found: TypeAlias = Mapping[str, np.ndarray | Lists]

_MOST_FOUND_ROWS = 1 << 16
_MOST_BATCH_ROWS = 1 << 18
_FIRST_BATCH_ROWS = 1 << 10
_MOST_WAITING_BYTES = 8 << 20
_RANGE_SECONDS = 0.01
#: A search that finds nothing for so long gives an empty batch, so that its reader can stop.
_QUIET_SECONDS = 0.25


class Enumeration(NamedTuple):
    """The rows of a root must not depend on the range that it is searched in."""

    #: The method's name, for messages.
    name: str
    root_count: int
    columns: Mapping[str, Fetcher]
    #: `search(scratch, roots, room)` yields new arrays of about `room` rows at most. It also yields, if only
    #: None, after every few milliseconds of work, since that is where it can be stopped.
    search: Callable[[Any, slice, int], Iterable[Found | None]]
    #: Makes one thread's state. A search that has run to its end passes it on to a later one.
    scratch: Callable[[], Any] = lambda: None
    #: `count(scratch, roots)` yields numbers whose sum counts the rows, if that is faster than `search`.
    count: Callable[[Any, slice], Iterable[int]] | None = None  # type: ignore[assignment]
    #: The arrays that the search reads at random.
    tables: Sequence[np.ndarray] = ()
    #: What the roots are, for showing progress.
    unit: str = "vertices"
    #: The whole search is known to take less time than starting threads would.
    is_quick: bool = False


class _FoundRows(NamedTuple):
    length: int
    columns: list[np.ndarray | Lists]

    def part(self, span: slice) -> "_FoundRows":
        columns = [
            column.part(span) if isinstance(column, Lists) else column[span] for column in self.columns
        ]
        return _FoundRows(span.stop - span.start, columns)

    def size(self) -> int:
        return sum(column.nbytes for column in self.columns)


class EnumeratedSource(Source):
    """Each pass searches again."""

    has_ids = True

    def __init__(self, enumeration: Enumeration) -> None:
        self._enumeration, self.roots = enumeration, slice(0, enumeration.root_count)
        self.label, self.reading = f"the result of {enumeration.name}", Reading("arrow")
        self.names = list(enumeration.columns)
        self._spare_scratch: list[Any] = []

    @property
    def schema(self) -> pa.Schema:
        return pa.schema((name, column.type) for name, column in self._enumeration.columns.items())

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        return self.batches_of(self.roots, columns)

    def first_batches(self, columns: Sequence[str], count: int) -> Iterator[pa.RecordBatch]:
        with closing(self._groups(self.roots, columns, max(1, count))) as groups:
            yield from map(partial(self._fetch, columns), groups)

    def count_rows(self) -> int:
        return sum(self.counts_of(self.roots))

    def batches_of(
        self, roots: slice, columns: Sequence[str] | None = None
    ) -> Generator[pa.RecordBatch, None, None]:
        names = self.names if columns is None else columns
        if self._enumeration.is_quick:
            with current_engine():  # entered, so that its settings are read once
                batches = self._quick_batches(roots, names)
            yield from batches
            return
        with closing(self._groups(roots, names, _FIRST_BATCH_ROWS)) as groups:
            yield from parallel_stream(partial(self._fetch, names), groups)

    def _quick_batches(self, roots: slice, names: Sequence[str]) -> list[pa.RecordBatch]:
        most, batches = self._batch_rows(names), []
        for found in self._enumeration.search(self._enumeration.scratch(), roots, most):
            rows = _FoundRows(_length(found), [found[name] for name in names] if found else [])
            for first in range(0, rows.length, most):
                batches.append(self._fetch(names, [rows.part(slice(first, min(first + most, rows.length)))]))
        return batches

    def counts_of(self, roots: slice) -> Generator[int, None, None]:
        """Numbers that add up to that of the rows."""

        def lengths(scratch: Any, span: slice) -> Iterator[int]:
            return (rows.length if rows else 0 for rows in self._search([], scratch, span))

        with closing(self._in_order(self._enumeration.count or lengths, roots, lambda _: 0)) as counts:
            yield from (int(count or 0) for count in counts)

    def _search(self, names: Sequence[str], scratch: Any, roots: slice) -> Iterator[_FoundRows | None]:
        room = min(_MOST_FOUND_ROWS, self._batch_rows(self.names))
        for found in self._enumeration.search(scratch, roots, room):
            if found and (length := _length(found)):
                # A short slice would keep its whole buffer alive while it waits.
                is_short = 2 * length < room
                yield _FoundRows(length, [found[name].copy() if is_short else found[name] for name in names])
            else:
                yield None

    def _in_order(
        self,
        search: Callable[[Any, slice], Iterable[Item | None]],
        roots: slice,
        size_of: Callable[[Item], int],
    ) -> Generator[Item | None, None, None]:
        enumeration = self._enumeration

        def produce(_: int, span: slice) -> Generator[Item | None, None, None]:
            try:
                scratch = self._spare_scratch.pop()
            except IndexError:
                scratch = enumeration.scratch()
            yield from search(scratch, span)
            self._spare_scratch.append(scratch)

        if enumeration.is_quick:
            yield from produce(0, roots)
            return
        threads = current_engine().workers
        ranges = OrderedRanges(
            produce,
            roots,
            threads=threads,
            size_of=size_of,
            room=waiting_room(threads),
            seconds=_RANGE_SECONDS,
        )
        with (
            memory.pin(*enumeration.tables, what=f"the edges that {enumeration.name} searches"),
            closing(ranges.items()) as items,
        ):
            for item in items:
                report("searching", ranges.done, enumeration.root_count, enumeration.unit)
                yield item

    def _groups(
        self, roots: slice, names: Sequence[str], first: int
    ) -> Generator[list[_FoundRows], None, None]:
        """The rows of each batch. Batches grow from `first` rows, and are cut alike on every pass."""
        most = self._batch_rows(names)
        group, missing = list[_FoundRows](), (limit := min(first, most))
        last_yield = time.monotonic()
        with closing(self._in_order(partial(self._search, names), roots, _FoundRows.size)) as found:
            for rows in found:
                while rows and rows.length >= missing:
                    yield [*group, rows.part(slice(0, missing))]
                    rows, last_yield = rows.part(slice(missing, rows.length)), time.monotonic()
                    group, missing = [], (limit := min(16 * limit, most))
                if rows and rows.length:
                    group.append(rows)
                    missing -= rows.length
                if time.monotonic() - last_yield > _QUIET_SECONDS:
                    yield []
                    last_yield = time.monotonic()
        if group:
            yield group

    def _batch_rows(self, names: Sequence[str]) -> int:
        columns = self._enumeration.columns
        return min(_MOST_BATCH_ROWS, batch_rows(sum(columns[name].row_bytes for name in names)))

    def _fetch(self, names: Sequence[str], group: list[_FoundRows]) -> pa.RecordBatch:
        if not group:
            return empty_batch(self.schema).select(names)
        arrays = [
            self._enumeration.columns[name].fetch(joined([rows.columns[place] for rows in group]))
            for place, name in enumerate(names)
        ]
        return record_batch(arrays, names, sum(rows.length for rows in group))


def _length(found: Found | None) -> int:
    first = next(iter(found.values())) if found else ()
    return first.row_count if isinstance(first, Lists) else len(first)


def is_worth_grouping(communicator: Communicator, searches: int, scratch_bytes: int) -> bool:
    """Whether a root should be several searches, for which each thread needs so many bytes. A collective."""
    threads = current_engine().workers
    does_fit = memory.fit(more=threads * scratch_bytes)
    return all(communicator.all_gather(does_fit and searches > 2 * threads * communicator.size))


def waiting_room(threads: int) -> int:
    """The bytes of rows that may wait for their turn."""
    return max(1, min(threads * _MOST_WAITING_BYTES, memory.window() // 2))
