"""What the public Graph does to a store, whether that is a whole graph or one worker's shard of it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from shoal.dataflow.result import Result
from shoal.dataflow.table import Table, as_source
from shoal.formats.source import Source
from shoal.graph.ingest.choose_columns import Key, Weight, id_columns
from shoal.graph.ingest.vertex_tables import attach
from shoal.graph.storage.store import Store
from shoal.runtime.engine import current_engine
from shoal.runtime.lazy import LazyModule

if TYPE_CHECKING:
    from shoal.graph.engine.run import Schedule
    from shoal.graph.primitives.enumeration import Enumeration
    from shoal.graph.storage import derived
else:
    derived = LazyModule("shoal.graph.storage.derived")

#: An SQL condition, or a table of ids.
Choice = str | Source | None


class Facts(NamedTuple):
    vertex_count: int
    edge_count: int
    directed: bool
    counters: dict[str, int]


def facts_of(store: Store) -> Facts:
    return Facts(store.vertex_count, len(store.edges), store.directed, store.origin.counters)


class InProcessGraph:
    """A graph in this process. Each method calls a function on its store."""

    def __init__(self, store: Store) -> None:
        self._store, self.facts = store, facts_of(store)

    def table_argument(self, rows: Source | Table) -> Any:
        """What reaches a function as a Source."""
        return as_source(rows) if isinstance(rows, Table) else rows

    def derived(self, function: Callable[..., Store], *arguments: Any) -> "InProcessGraph":
        return InProcessGraph(function(self._store, *arguments))

    def result(self, function: Callable[..., Result], *arguments: Any) -> Result:
        with current_engine():  # entered, so that its settings are read once
            return function(self._store, *arguments)

    def rows(self, function: Callable[[Store], Source], *, are_vertices: bool = False) -> Source:
        return function(self._store)

    def enumerated(self, function: Callable[..., "Enumeration"], *arguments: Any) -> Source:
        from shoal.graph.primitives.enumeration import EnumeratedSource

        with current_engine():
            return EnumeratedSource(function(self._store, *arguments))

    def value(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self._store, *arguments)

    def run(self, program: Any, *arguments: Any) -> tuple[Result, Any, Source]:
        result, store, edges = run_program(self._store, program, *arguments)
        return result, InProcessGraph(store), edges

    def collect(self) -> Store:
        return self._store


def run_program(
    store: Store,
    program: Any,
    limit: int | None,
    seed: int,
    compile: bool | None,
    schedule: "Schedule",
    active: Choice,
) -> tuple[Result, Store, Source]:
    """The result, the graph as the program left it, and that graph's edges with their values."""
    from shoal.graph.engine.run import execute, result_of
    from shoal.graph.selection import flags_of
    from shoal.graph.storage.tables import valued_edges

    flags = flags_of(store, active)
    output = execute(store, program, limit, seed, compile, schedule._replace(active=flags))
    result = result_of(output, type(program).__name__, f"max_supersteps={limit}")
    return result, output.store, valued_edges(output.store, output.edge_columns)


def degrees(store: Store) -> Result:
    from shoal.graph.storage.tables import degree_columns

    return store.result(degree_columns(store))


def with_weight(store: Store, weight: Weight) -> Store:
    return store.with_weight(weight)


def with_vertices(store: Store, rows: Source, key: Key) -> Store:
    return attach(store, rows, id_columns(rows, key, store.origin.source))


def subgraph(store: Store, edges: str | None, vertices: Choice) -> Store:
    from shoal.dataflow.predicate import is_row_wise
    from shoal.graph.selection import chosen_edges, chosen_vertices
    from shoal.graph.storage.tables import edge_table

    kept = None if vertices is None else chosen_vertices(store, vertices)
    if edges is None:
        return derived.subgraph(store, None, kept)
    if kept is not None and is_row_wise(edge_table(store), edges):  # it need only see the edges that are left
        store, kept = derived.subgraph(store, None, kept), None
    return derived.subgraph(store, chosen_edges(store, edges), kept)


def merge_edges(store: Store, aggregates: Mapping[str, str]) -> Store:
    checked = derived.checked_aggregates(store, aggregates)
    if not store.is_shard:
        return derived.merged_edges(store, checked)[0]
    from shoal.graph.distributed.parallel_edges import merged_edges

    used = [name for name in store.edge_columns if aggregates or name == store.weight]
    return merged_edges(store, checked, used)


def describe(store: Store, partitions: int | None) -> list[tuple[str, str]]:
    from shoal.graph.partition.quality import compare_partitionings
    from shoal.graph.storage import statistics

    by_pair = whole = store
    if store.is_shard:
        from shoal.graph.distributed.gathering import whole_on_first
        from shoal.graph.distributed.parallel_edges import together

        by_pair = together(store, [], has_positions=False)[0]
        if partitions is not None:
            whole = whole_on_first(replace(store, edge_columns={}, vertex_columns={}, weight=None))
    lines = statistics.describe(store, by_pair)
    if partitions is None or store.communicator.rank:
        return lines
    return lines + compare_partitionings(whole, partitions)
