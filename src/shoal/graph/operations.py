"""What the public Graph does to a store, whether that is a whole graph or one member's share of it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from shoal.dataflow.predicate import is_row_wise, rows_matching
from shoal.dataflow.result import Result
from shoal.dataflow.table import Table, as_source
from shoal.formats.fs.drafts import Staging
from shoal.formats.source import Source
from shoal.graph.distributed.edge_shuffle import Cargo, as_runs, gathered, shuffle_edges
from shoal.graph.distributed.shard import Shard
from shoal.graph.engine.run import Schedule, execute, result_of
from shoal.graph.ingest.build import attach, listed_vertices
from shoal.graph.ingest.choose_columns import Key, Weight, id_columns
from shoal.graph.partition.methods import hashed_parts
from shoal.graph.storage import derived, saved, statistics
from shoal.graph.storage.store import Store
from shoal.graph.storage.tables import degree_columns, edge_table, valued_edges, vertex_table
from shoal.runtime.group.communicator import communicator

#: An SQL condition, or a table of ids.
Choice = str | Source | None


class Facts(NamedTuple):
    vertex_count: int
    edge_count: int
    directed: bool
    counters: dict[str, int]


class Ran(NamedTuple):
    result: Result
    #: The graph as the program left it, and its edges with their values.
    store: Store
    edges: Source


def facts_of(store: Store) -> Facts:
    return Facts(store.vertex_count, len(store.edges), store.directed, store.origin.counters)


class LocalGraph:
    """A graph in this process. Each method calls a function on its store."""

    def __init__(self, store: Store) -> None:
        self._store, self.facts = store, facts_of(store)

    def table_argument(self, rows: Source | Table) -> Any:
        """What reaches a function as a Source."""
        return as_source(rows) if isinstance(rows, Table) else rows

    def derived(self, function: Callable[..., Store], *arguments: Any) -> "LocalGraph":
        return LocalGraph(function(self._store, *arguments))

    def result(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return function(self._store, *arguments)

    def rows(self, function: Callable[[Store], Source], *, are_vertices: bool = False) -> Source:
        return function(self._store)

    def value(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self._store, *arguments)

    def run(self, function: Callable[..., Ran], program: Any, *arguments: Any) -> tuple[Result, Any, Source]:
        result, store, edges = function(self._store, program, *arguments)
        return result, LocalGraph(store), edges

    def here(self) -> Store:
        return self._store


def run_program(
    store: Store,
    program: Any,
    limit: int | None,
    seed: int,
    compile: bool | None,
    schedule: Schedule,
    active: Choice,
) -> Ran:
    outcome = execute(store, program, limit, seed, compile, schedule._replace(active=_flagged(store, active)))
    result = result_of(outcome, type(program).__name__, f"max_supersteps={limit}")
    return Ran(result, outcome.store, valued_edges(outcome.store, outcome.edge_columns))


def degrees(store: Store) -> Result:
    return store.result(degree_columns(store))


def with_weight(store: Store, weight: Weight) -> Store:
    return store.with_weight(weight)


def with_vertices(store: Store, rows: Source, key: Key) -> Store:
    return attach(store, rows, id_columns(rows, key, store.origin.source))


def subgraph(store: Store, edges: str | None, vertices: Choice) -> Store:
    kept = _flagged(store, vertices)
    if isinstance(store, Shard) and isinstance(edges, str) and not is_row_wise(edge_table(store), edges):
        store = gathered(store)
    return derived.subgraph(store, None if edges is None else rows_matching(edge_table(store), edges), kept)


def merge_edges(store: Store, aggregates: Mapping[str, str]) -> Store:
    if not isinstance(store, Shard):
        return derived.merged_edges(store, aggregates)[0]
    ranks = hashed_parts(slice(0, store.vertex_count), communicator().size)
    together = shuffle_edges(store, lambda it: (ranks.take(np.minimum(*it.ends)), None), Cargo.of_all(store))
    merged, firsts = derived.merged_edges(together, aggregates)
    assert together.positions is not None
    return as_runs(store, merged, np.arange(len(firsts)), together.positions[firsts])[0]


def describe(store: Store, partitions: int | None) -> list[tuple[str, str]]:
    whole = _on_one_machine(store)
    return statistics.describe(whole, partitions) if whole else []


def write_drafts(store: Store, staging: Staging) -> list[str]:
    whole = _on_one_machine(store)
    return saved.write_drafts(whole, staging) if whole else []


def _on_one_machine(store: Store) -> Store | None:
    if not isinstance(store, Shard):
        return store
    whole = gathered(store)
    return None if communicator().rank else whole


def _flagged(store: Store, vertices: Choice) -> np.ndarray | None:
    """For each vertex, whether it is chosen."""
    if vertices is None:
        return None

    def flags() -> np.ndarray:
        if isinstance(vertices, str):
            return rows_matching(vertex_table(store), vertices)
        return listed_vertices(store, vertices, id_columns(vertices, "id", store.origin.source))

    return communicator().broadcast(flags, np.bool_) if isinstance(store, Shard) else flags()
