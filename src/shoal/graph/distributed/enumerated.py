"""Enumerations on a cluster. Every worker can search from any root, so a reader deals out ranges of them.

A worker keeps a *cursor* for each range that is being read, and each request moves it on by one batch.
"""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from itertools import count, pairwise
from typing import Any

import pyarrow as pa

from shoal.formats.arrow.arrays import record_batch
from shoal.graph.distributed.tables import DistributedTable, PartSummary, RemoteRows, RowsLostError
from shoal.graph.primitives.enumeration import EnumeratedSource, waiting_room
from shoal.runtime.events import report
from shoal.runtime.group.communicator import communicator
from shoal.runtime.group.driver import MOST_LOSSES, Distributed, RemotePart
from shoal.runtime.ordered_ranges import OrderedRanges
from shoal.runtime.scheduler.calls import Lost

_RANGE_SECONDS = 0.25


class EnumeratedPart:
    """A worker's end of an enumeration. Its summary counts roots, since the rows are not known."""

    def __init__(self, source: EnumeratedSource) -> None:
        self._source, self._own = source, communicator().own_slice(source.roots.stop)
        self._cursors: dict[int, Generator[Any, None, None]] = {}
        self._numbers = count()
        self.summary = PartSummary(source.label, source.reading, source.schema, source.roots.stop, True)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """This worker's share of the rows, for writing them."""
        return self._source.batches_of(self._own)

    def open(self, roots: slice, names: Sequence[str] | None) -> int:
        """With no names, the cursor only counts."""
        source, number = self._source, next(self._numbers)
        self._cursors[number] = source.batches_of(roots, names) if names else source.counts_of(roots)
        return number

    def advance(self, cursor: int) -> pa.RecordBatch | int | None:
        items = self._cursors[cursor]
        if isinstance(item := next(items, None), int):  # a request for each small count would be slow
            item += sum(more for _, more in zip(range(3), items, strict=False))
        return item

    def close(self, cursor: int) -> None:
        self._cursors.pop(cursor).close()


def _call(value: Any, method: str, *arguments: Any) -> Any:
    return getattr(value.tables["rows"], method)(*arguments)


def _read(part: RemotePart, roots: slice, names: Sequence[str]) -> Generator[Any, None, None]:
    """Batches or, with no names, counts."""
    cursor = part.read(_call, "open", roots, names)
    try:
        while (item := part.read(_call, "advance", cursor)) is not None:
            yield item
    finally:
        with suppress(Lost):
            part.read(_call, "close", cursor)


def _as_batch(item: pa.RecordBatch | int) -> pa.RecordBatch:
    return record_batch([], [], item) if isinstance(item, int) else item


class _RootRange(RemoteRows):
    """The rows of a span of roots, from one worker. It pickles, and may raise Lost."""

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        with closing(_read(self._part, self._span, self.names if columns is None else columns)) as items:
            yield from map(_as_batch, items)


class _FinalRootRange(_RootRange):
    """For a reader that cannot have the enumeration made again."""

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        try:
            yield from super().batches(columns)
        except Lost as loss:
            raise RowsLostError.of(self.label, loss) from None


class DistributedEnumeration(DistributedTable):
    def __init__(self, distributed: Distributed) -> None:
        super().__init__(distributed, "rows", is_sorted=True)
        self._root_count = self._summaries()[0].count

    @property
    def row_count(self) -> None:  # type: ignore[override]
        return None

    def size(self, columns: Sequence[str]) -> int:
        return 64 * self._root_count * len(columns)

    def count_rows(self) -> int:
        losses = 0
        while True:
            try:
                return sum(self._from_all_workers([]))
            except Lost as loss:
                if (losses := losses + 1) == MOST_LOSSES:
                    raise RowsLostError.of(self.label, loss) from None

    def runs(self, count: int, is_final: bool = False) -> list[RemoteRows]:
        parts, summary = self._distributed.remote_parts(), self._summaries()[0]
        count, kind = max(count, len(parts)), _FinalRootRange if is_final else _RootRange
        ends = pairwise(self._root_count * number // count for number in range(count + 1))
        return [kind(summary, parts[at % len(parts)], "rows", slice(*span)) for at, span in enumerate(ends)]

    def _batches_after(self, skipped: int, columns: Sequence[str] | None) -> Iterator[pa.RecordBatch]:
        with closing(self._from_all_workers(self.names if columns is None else columns)) as items:
            for batch in map(_as_batch, items):
                yield batch.slice(min(skipped, batch.num_rows))
                skipped = max(0, skipped - batch.num_rows)

    def _from_all_workers(self, names: Sequence[str]) -> Generator[Any, None, None]:
        parts = self._distributed.remote_parts()
        ranges = OrderedRanges[Any](
            lambda rank, roots: _read(parts[rank], roots, names),
            slice(0, self._root_count),
            threads=len(parts),
            size_of=lambda item: getattr(item, "nbytes", 0),
            room=waiting_room(4 * len(parts)),
            seconds=_RANGE_SECONDS,
        )
        with closing(ranges.items()) as items:
            for item in items:
                report("searching", ranges.done, self._root_count)
                if item is not None:
                    yield item
