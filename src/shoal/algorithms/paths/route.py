"""One shortest path between two vertices, by a search from both ends (see `route_kernels`).

On a social graph such a search takes microseconds, which is less than it takes to begin a job. So the first
call leaves a `RouteFinder` with the graph, and later calls go straight to it.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial, wraps
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from shoal.algorithms.paths.route_kernels import STATE_WORDS, UNFINISHED, meet_breadth_first, meet_by_dijkstra
from shoal.algorithms.paths.route_pages import COLUMNS, PAGE_ROWS, Pages, number_finder
from shoal.algorithms.paths.route_searches import BreadthFirst, Dijkstra, inexact_distance, searched
from shoal.algorithms.weights import length_limit
from shoal.dataflow.plan.nodes import Node, Scan
from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import from_numbers
from shoal.formats.source import Reading
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.primitives import arrays
from shoal.graph.storage.answers import AnswerSource
from shoal.graph.storage.derived import facing
from shoal.graph.storage.store import Store
from shoal.jit.kernel import Kernel
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.lazy import cached_property

_DISTANCE = pa.field("distance", pa.float64())
#: Routes of up to so many vertices share their columns of steps.
_SHORT = 64
_LEAST_ID, _GREATEST_ID = -(2**63), 2**63 - 1


def route(store: Store, start: Any, target: Any, direction: str) -> Result:
    facing(store, direction)  # It checks the direction.
    ends = store.ids.index(start, "start"), store.ids.index(target, "target")
    finder = store.built.get_together(
        ("route finder", direction), lambda: RouteFinder(store, direction), uses_weights=True
    )
    return finder.route(store, *finder.numbers_at(*ends))


def route_at_once(
    store: Store, start: Any, target: Any, direction: str, paths: frozenset[str]
) -> Result | None:
    """None unless the search needs no Engine: all that it reads is in memory, and a scratch is idle.

    `paths` are those that the graph was read from.
    """
    finder = store.built.ready.get(("route finder", direction)) if isinstance(direction, str) else None
    if finder is None or not (finder.is_in_memory and finder.idle):
        return None
    first = last = -1
    are_integers = finder.find_numbers and type(start) is int and type(target) is int
    if are_integers and _LEAST_ID <= start <= _GREATEST_ID and _LEAST_ID <= target <= _GREATEST_ID:
        first, last = finder.find_numbers(start, target)
    if first < 0:
        first, last = finder.numbers_at(store.ids.index(start, "start"), store.ids.index(target, "target"))
    result = finder.route(store, first, last)
    result._route.read_from = paths
    return result


class _Scratch(NamedTuple):
    #: The kernel, with all its arguments but the start and the target.
    meet: Callable[[int, int], int]
    path: np.ndarray
    #: None without weights.
    lengths: np.ndarray | None
    #: All that the kernel reads at random.
    tables: list[np.ndarray]
    #: None unless the ids are 64-bit integers, and all on this machine.
    pages: Pages | None


class RouteFinder:
    """What routes in one direction share. Each thread that searches takes a scratch of its own."""

    def __init__(self, store: Store, direction: str) -> None:
        graph, way, way_back = searched(store, direction, "route")
        self._rows = graph.adjacency(way, weighted=True), graph.adjacency(way_back, weighted=True)
        self._is_weighted, self._limit = graph.is_weighted, length_limit(store)
        self._number_of, self._index_of = graph.layout.number_of, graph.layout.index_of
        self._first = int(store.ids.bounds[0])
        #: On a cluster every worker searches, so that all fail alike, and the first keeps the rows.
        self._keeps_rows = store.communicator.rank == 0
        self.idle: list[_Scratch] = []
        self.is_in_memory = True
        is_plain = not store.is_shard and store.ids.type == pa.int64()
        self._integers = store.ids.numbers if is_plain else None
        self.find_numbers = None if self._integers is None else number_finder(self._integers, self._number_of)

    def numbers_at(self, start: int, target: int) -> tuple[int, int]:
        """From two global indexes."""
        return self._number_of.item(start - self._first), self._number_of.item(target - self._first)

    def route(self, store: Store, start: int, target: int) -> "RouteResult":
        """Between two vertices' numbers. A scratch whose search was interrupted is dropped."""
        try:
            scratch = self.idle.pop()
        except IndexError:
            scratch = self._new_scratch()
        meet, path, lengths, tables, pages = scratch
        count = meet(start, target) if self.is_in_memory else UNFINISHED
        if count == UNFINISHED:
            with arrays.pin(*tables, what="the edges of route"):
                while (count := meet(start, target)) == UNFINISHED:
                    check_cancelled()
        if lengths is not None and count and lengths.item(count - 1) >= self._limit:
            self.idle.append(scratch)
            raise inexact_distance(
                *(store.ids[self._index_of.item(end) + self._first] for end in (start, target))
            )
        source: _RouteSource
        if pages and count <= PAGE_ROWS:
            source = _WrittenRoute(store.ids, pages.add(count))
        else:
            count *= self._keeps_rows
            indexes = self._index_of.take(path[:count])
            if store.is_shard:
                indexes = indexes + np.int64(self._first)
            source = _RouteSource(store.ids, indexes, None if lengths is None else lengths[:count].copy())
        self.idle.append(scratch)
        return RouteResult(source, store.origin.counters)

    def _new_scratch(self) -> _Scratch:
        count, state = len(self._index_of), np.zeros(STATE_WORDS, np.int64)
        parents, path = arrays.zero_table(count + 1, np.uint32), arrays.empty(count, np.uint32)
        tables: list[Any] = [*self._rows[0], *self._rows[1], parents]
        lengths = None
        if self._is_weighted:
            ahead, behind, lengths = (
                Dijkstra.over(count),
                Dijkstra.over(count),
                arrays.empty(count, np.float64),
            )
            meet = partial(meet_by_dijkstra, *self._rows, ahead, behind, parents, state, path, lengths)
            tables += [*ahead.tables, *behind.tables]
        else:
            search = BreadthFirst.over(count)
            meet = partial(meet_breadth_first, *self._rows, search, parents, state, path)
            tables += search.tables
        self.is_in_memory &= arrays.are_in_memory(*tables)
        unchecked = cast(Kernel, meet.func).code_for(*meet.args, 0, 0)
        pages = None if self._integers is None else Pages(self._integers, self._index_of, path, lengths)
        return _Scratch(partial(unchecked, *meet.args), path, lengths, tables, pages)


class _RouteSource(AnswerSource):
    """The rows of a route. They become Arrow arrays only when they are read."""

    label, names, reading, has_ids = "the result", COLUMNS, Reading("arrow"), True

    def __init__(self, ids: IdDictionary, indexes: np.ndarray, lengths: np.ndarray | None) -> None:
        self._ids, self._indexes, self._lengths = ids, indexes, lengths

    @property
    def row_count(self) -> int:
        return len(self._indexes)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([("step", pa.int64()), ("id", self._ids.type), _DISTANCE])

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        return iter(self.table().select(self.names if columns is None else columns).to_batches())

    def table(self) -> pa.Table:
        count, id_type = len(self._indexes), self._ids.type
        table, id_field = (_kept_steps if count <= _SHORT else _steps)(count, id_type)
        table = table.set_column(1, id_field, pa.chunked_array([*self._ids.stream(self._indexes)], id_type))
        if self._lengths is None:
            return table
        return table.set_column(2, _DISTANCE, [from_numbers(self._lengths)])


class _WrittenRoute(_RouteSource):
    """A route that is a table already."""

    def __init__(self, ids: IdDictionary, rows: pa.Table) -> None:
        self._ids, self._rows = ids, rows

    @property
    def row_count(self) -> int:
        return len(self._rows)

    def table(self) -> pa.Table:
        return self._rows


def _steps(count: int, id_type: pa.DataType) -> tuple[pa.Table, pa.Field]:
    """A route without weights or ids, and the field for its ids."""
    steps = np.arange(count)
    columns = [from_numbers(steps), pa.nulls(count), from_numbers(steps.astype(np.float64))]
    return pa.Table.from_arrays(columns, _RouteSource.names), pa.field("id", id_type)


_kept_steps = lru_cache(256)(_steps)


class RouteResult(Result):
    """It makes its plan only for a query, since that would take longer than a short search does."""

    converged, supersteps = True, 0

    def __init__(self, source: _RouteSource, counters: dict[str, int]) -> None:
        self._route, self.aggregates, self.counters = source, {}, counters.copy()

    @cached_property
    def _given(self) -> Node:  # type: ignore[override]
        return Scan(self._route)

    @wraps(Result.to_arrow)
    def to_arrow(self) -> pa.Table:
        return self._route.table()
