"""NumPy's operations for arrays that may be on disk: they work a piece at a time, within the budget."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.engine import current_engine
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.mapping import read_ahead
from shoal.runtime.threads import parallel_map, spans

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_ROWS = 1 << 20
#: NumPy's temporaries for so many rows stay in cache, and need no new pages.
_CACHED_ROWS = 1 << 16
#: NumPy's temporaries, for each row of a piece.
_WORKING_BYTES = 64


def cut(count: int, row_bytes: int = 0, most_rows: int = _MOST_ROWS) -> list[slice]:
    """Spans of rows that all threads can work on at once."""
    if not memory.is_worth_counting(count * (row_bytes + 8)):
        return spans(count, most_rows)
    rows = memory.thread_window() // (_WORKING_BYTES + 2 * row_bytes)
    return spans(count, min(max(1, rows, count // memory.most_pieces()), most_rows))


def evicting(items: Iterable[Item]) -> Iterator[Item]:
    """For a loop over pieces of work: between them, Ctrl-C is handled and mapped pages are evicted."""
    for item in items:
        yield item
        check_cancelled()
        memory.evict()


def pieces(count: int, row_bytes: int = 0) -> Iterator[slice]:
    """As `cut`, for one thread to take in order."""
    return evicting(cut(count, row_bytes))


def for_pieces(work: Callable[[slice], Any], count: int, row_bytes: int = 0) -> list[Any]:
    parts = cut(count, row_bytes)
    return parallel_map(work, parts) if len(parts) > 1 else [work(span) for span in parts]


def reading_ahead(
    work: Callable[[Item], Outcome], items: Sequence[Item], arrays_of: Callable[[Item], Iterable[Any]]
) -> Callable[[Item], Outcome]:
    """`work`, which first asks the disk for the arrays of the item that its thread is likely to take next."""
    if not memory.is_streaming():
        return work
    following = dict(zip(map(id, items), items[current_engine().workers :], strict=False))

    def overlapped(item: Item) -> Outcome:
        if id(item) in following:
            read_ahead(*arrays_of(following[id(item)]))
        return work(item)

    return overlapped


def scan(
    work: Callable[[Item], Outcome], items: Sequence[Item], arrays_of: Callable[[Item], Iterable[Any]]
) -> list[Outcome]:
    """`parallel_map`, with reading overlapped with computing."""
    return parallel_map(reading_ahead(work, items, arrays_of), items)


def row_size(array: np.ndarray) -> int:
    return array.nbytes // max(1, len(array))


def fill(array: np.ndarray, values: Callable[[slice], Any]) -> np.ndarray:
    """Set `array[span] = values(span)` throughout."""

    def fill_piece(piece: slice) -> None:
        for start in range(piece.start, piece.stop, _CACHED_ROWS):
            span = slice(start, min(start + _CACHED_ROWS, piece.stop))
            array[span] = values(span)

    for_pieces(fill_piece, len(array), row_size(array))
    return array


def tabulate(
    shape: memory.Shape, dtype: DTypeLike, values: Callable[[slice], Any], *, is_table: bool = False
) -> np.ndarray:
    return fill(memory.empty(shape, dtype, is_table=is_table), values)


def arange(count: int, dtype: DTypeLike, *, is_table: bool = False) -> np.ndarray:
    return tabulate(
        count, dtype, lambda span: np.arange(span.start, span.stop, dtype=dtype), is_table=is_table
    )


def padded(values: np.ndarray, length: int, *, is_table: bool = False) -> np.ndarray:
    """A copy, with zeros up to `length` rows."""
    longer = memory.zeros((length, *values.shape[1:]), values.dtype, is_table=is_table)
    fill(longer[: len(values)], values.__getitem__)
    return longer


def copy_of(values: np.ndarray, *, is_table: bool = False) -> np.ndarray:
    return tabulate(values.shape, values.dtype, values.__getitem__, is_table=is_table)


def concatenate(parts: Sequence[np.ndarray], dtype: DTypeLike) -> np.ndarray:
    whole, start = memory.empty(sum(map(len, parts)), dtype), 0
    for part in evicting(parts):
        fill(whole[start : start + len(part)], part.__getitem__)
        start += len(part)
    return whole


def total(counts: np.ndarray) -> int:
    return sum(for_pieces(lambda span: int(counts[span].sum()), len(counts)))


def largest(counts: np.ndarray) -> int:
    return max(for_pieces(lambda span: int(counts[span].max()), len(counts)), default=0)


def prefix_sum(count: int, amounts: Callable[[slice], np.ndarray]) -> np.ndarray:
    """The sum before each of `count` amounts, and then that of all."""
    totals = memory.zeros(count + 1, np.int64)
    ends, parts = totals[1:], cut(count, most_rows=1 << 18)
    if len(parts) > 2 and not memory.bytes_on_disk(totals):  # on disk, a second pass costs more than it saves
        sums = parallel_map(lambda span: np.cumsum(amounts(span), out=ends[span])[-1], parts)
        parallel_map(
            lambda part: ends[part[0]].__iadd__(part[1]), zip(parts[1:], np.cumsum(sums), strict=False)
        )
        return totals
    for span in pieces(count):
        np.cumsum(amounts(span), out=ends[span])
        ends[span] += totals[span.start]
    return totals


def searchsorted(ordered: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """`np.searchsorted`."""
    return sum(
        (np.searchsorted(ordered[span], keys) for span in pieces(len(ordered))), np.zeros(len(keys), int)
    )


def first_where(count: int, flags: Callable[[slice], np.ndarray]) -> int | None:
    for span in pieces(count):
        if (found := flags(span)).any():
            return span.start + int(found.argmax())
    return None


def positions_where(
    count: int, flags: Callable[[slice], np.ndarray], dtype: DTypeLike = np.int64
) -> np.ndarray:
    found, done = memory.empty(sum(for_pieces(lambda span: np.count_nonzero(flags(span)), count)), dtype), 0
    for span in pieces(count):
        more = np.flatnonzero(flags(span)) + span.start
        found[done : done + len(more)] = more
        done += len(more)
    return found


def byte_pieces(buffer: Any) -> Iterator[memoryview]:
    view = memoryview(buffer)
    view = view.cast("B") if view.nbytes else memoryview(b"")
    size = min(max(memory.thread_window(), 1 << 16), 16 << 20)
    return (view[span] for span in evicting(spans(len(view), size)))
