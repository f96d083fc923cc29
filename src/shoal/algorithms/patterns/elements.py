"""The vertices and edges of a graph, as the plans of patterns read them.

A plan's rows are flat. The column `(a)` is the *key* of the vertex `a`, on which terms are joined, and the
column `x.amount` is a field of the element `x`. A key is the id if that is an integer, or else the index.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from shoal.dataflow.plan.nodes import Scan
from shoal.dataflow.plan.relational import Select
from shoal.dataflow.sql.catalog import evaluate, time_zone
from shoal.dataflow.sql.expressions import has_class, mentioned
from shoal.dataflow.table import Table
from shoal.formats.arrow.arrays import from_numbers
from shoal.formats.source import MemorySource, Reading, Source
from shoal.graph.operations import Facts
from shoal.graph.storage.columns import ColumnSource, IdColumn
from shoal.graph.storage.store import Store
from shoal.graph.storage.tables import edge_table, vertex_table
from shoal.runtime.memory.pieces import tabulate

SOURCE_KEY, TARGET_KEY, VERTEX_KEY = "shoal:source", "shoal:target", "shoal:vertex"
_SAMPLE_SIZE = 1 << 13
#: The share of rows that a condition with a subquery is taken to keep. It is often a list of suspects.
_SUBQUERY_SHARE = 0.01


class PatternGraph(Protocol):
    """What a plan needs of a graph's handle."""

    read_from: frozenset[str]

    @property
    def facts(self) -> Facts: ...

    def rows(self, function: Callable[[Store], Source], *, are_vertices: bool = False) -> Source: ...

    def value(self, function: Callable[..., Any], *arguments: Any) -> Any: ...

    def enumerated(self, prepare: Callable[..., Any], *arguments: Any) -> Table: ...


def key_of(vertex: str) -> str:
    return f"({vertex})"


def column_of(element: str, field: str) -> str:
    return f"{element}.{field}"


class Elements:
    def __init__(self, graph: PatternGraph) -> None:
        self.graph = graph
        self.edges = Scan(graph.rows(_keyed_edges))
        self.vertices = Scan(graph.rows(_keyed_vertices, are_vertices=True))
        self.edge_fields, self.vertex_fields = self.edges.columns[2:], self.vertices.columns[1:]
        #: Whether `id`, `source` and `target` have their usual meanings, and are not a user's columns.
        self.has_id, self.has_ends, is_integer = graph.value(_naming)
        self.id_is_key: bool = self.has_id and is_integer

    def table(self, kind: str) -> Scan:
        return self.edges if kind == "edge" else self.vertices

    def fields(self, kind: str) -> list[str]:
        return self.edge_fields if kind == "edge" else self.vertex_fields


class Survey(NamedTuple):
    """Estimates from a sample, by which joins are ordered. No answer depends on them."""

    #: The share of the edges or the vertices that meets each condition.
    shares: list[float]
    #: The chance that an end of one edge is an end of another. Hubs raise it.
    meeting: float


def survey(store: Store, conditions: Sequence[tuple[str, str]]) -> Survey:
    """Each condition is a kind of element and SQL over its fields. This is a collective."""
    sampled = cache(lambda kind, sql: _sampled(own_table(store, kind), _count(store, kind), sql))
    counts = [sampled(kind, sql) for kind, sql in conditions]  # Terms often have the same condition.
    totals = np.sum(store.communicator.all_gather(np.array(counts, float).reshape(-1, 2)), axis=0)
    # A condition that no row of the sample meets may still hold of a few.
    shares = [max(kept, 0.3) / max(seen, 1) for kept, seen in totals.tolist()]
    ends = store.edges.take(_sample_of(len(store.edges))).ravel()
    repeats = np.unique(ends, return_counts=True)[1]
    meeting = float(np.sum(repeats * (repeats - 1))) / max(1, len(ends)) ** 2
    return Survey(shares, max(meeting, 1 / max(1, store.vertex_count)))


def own_table(store: Store, kind: str) -> Source:
    """The rows of `graph.edges` or `graph.vertices` that this worker has."""
    return (edge_table if kind == "edge" else vertex_table)(store, aliases=False)


def _count(store: Store, kind: str) -> int:
    return len(store.edges if kind == "edge" else store.ids.own)


def _sample_of(count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(count, min(count, _SAMPLE_SIZE), replace=False))


def _sampled(table: Source, count: int, sql: str) -> tuple[float, int]:
    """How many rows of a sample meet the condition, and the sample's size."""
    rows = _sample_of(count)
    if not count or has_class([sql], "SUBQUERY"):
        return _SUBQUERY_SHARE * len(rows), len(rows)
    parts, start = [], 0
    for batch in table.batches(mentioned([sql], table.names) or table.names[:1]):
        first, last = np.searchsorted(rows, [start, start + batch.num_rows])
        parts.append(batch.take(from_numbers(rows[first:last] - start)))
        start += batch.num_rows
    sample = pa.Table.from_batches(parts)
    reading = Reading("arrow", numerals=tuple(table.numerals))
    kept = Select(Scan(MemorySource(sample, table.label, reading)), [], {"kept": f"count(*) FILTER ({sql})"})
    return evaluate(kept.sql("frame"), sample, time_zone())[0].as_py(), len(rows)


class _KeyedRows(ColumnSource):
    """Keys, and then the fields. It knows its size, from which a join chooses the side to hash."""

    def __init__(self, fields: Source, keys: dict[str, IdColumn], count: int) -> None:
        assert isinstance(fields, ColumnSource)
        super().__init__(fields.label, fields._columns, keys | fields._ids)
        self._count = count

    def size(self, columns: Sequence[str]) -> int:
        return 8 * len(columns) * self._count


def _naming(store: Store) -> tuple[bool, bool, bool]:
    return (
        "id" not in map(str.lower, store.vertex_columns),
        {"source", "target"}.isdisjoint(map(str.lower, store.edge_columns)),
        pa.types.is_integer(store.ids.type),
    )


def _keyed_edges(store: Store) -> Source:
    def indexes(end: str) -> np.ndarray:
        return store.global_indexes(store.edges.column(end))

    keys = {SOURCE_KEY: _keys(store, SOURCE_KEY, partial(indexes, "sources"))}
    keys[TARGET_KEY] = _keys(store, TARGET_KEY, partial(indexes, "targets"))
    return _KeyedRows(own_table(store, "edge"), keys, len(store.edges))


def _keyed_vertices(store: Store) -> Source:
    kept = store.ids.kept

    def indexes() -> np.ndarray:
        dtype = np.int64 if store.is_shard else np.uint32
        return tabulate(len(kept), dtype, lambda span: kept.start + np.arange(span.start, span.stop))

    return _KeyedRows(own_table(store, "vertex"), {VERTEX_KEY: _keys(store, VERTEX_KEY, indexes)}, len(kept))


def _keys(store: Store, name: str, indexes: Callable[[], np.ndarray]) -> IdColumn:
    """Every term reads the keys, so they are kept with the graph."""
    is_integer = pa.types.is_integer(store.ids.type)
    kind = store.ids.type if is_integer else pa.int64() if store.is_shard else pa.uint32()

    def load() -> pa.ChunkedArray:
        return store.ids.take(indexes()) if is_integer else pa.chunked_array([from_numbers(indexes())])

    return IdColumn(kind, partial(store.built.get, ("keys", name, kind), load))
