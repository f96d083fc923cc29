"""The driver's handle on a graph that is spread over a group. It holds no edge, vertex or id."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.dataflow.result import Result
from shoal.dataflow.sql import clock
from shoal.dataflow.table import Table, as_source
from shoal.errors import ClusterError, InputError, warn
from shoal.formats.source import MemorySource, Source
from shoal.graph.checkpoint.checkpointer import driver_keeps_checkpoints
from shoal.graph.distributed.inputs import NOT_THE_SAME, Delivery, to_all
from shoal.graph.distributed.shard import Shard, as_shard
from shoal.graph.distributed.supervisor import Master, Supervisor
from shoal.graph.distributed.tables import DistributedTable, Listing, TablePart
from shoal.graph.engine.run import Schedule
from shoal.graph.operations import Facts, Ran, facts_of
from shoal.graph.program.declaration import declaration_of
from shoal.graph.program.parameters import id_fields, names_vertices, with_fields
from shoal.graph.storage.answers import AnswerSource
from shoal.graph.storage.columns import Column
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.store import Store
from shoal.graph.storage.tables import edge_table, vertex_table
from shoal.graph.tuning import Tuning, tuning
from shoal.runtime.engine import current_engine
from shoal.runtime.group.communicator import communicator
from shoal.runtime.group.driver import Distributed, WorkerGroup


class _Kept(NamedTuple):
    """What a member keeps of a call."""

    share: Shard | None
    tables: dict[str, TablePart]
    #: The keywords of a Result.
    ending: dict[str, Any] | None = None
    #: Of a graph that random SQL has made.
    digest: int = 0


class _Summary(NamedTuple):
    facts: Facts | None
    tables: dict[str, Listing]
    ending: dict[str, Any] | None
    digest: int


class DistributedGraph:
    """It has the methods of `operations.LocalGraph`. Each calls its function on every member's share."""

    def __init__(self, spread: Distributed) -> None:
        self._spread = spread
        self.facts: Facts = spread.summaries[0].facts

    @classmethod
    def built(cls, group: WorkerGroup, function: Callable[..., Shard], *arguments: Any) -> "DistributedGraph":
        return cls(_make(group, _built, function, *arguments))

    def table_argument(self, rows: Source | Table) -> Any:
        return to_all(rows)

    def derived(self, function: Callable[..., Store], *arguments: Any) -> "DistributedGraph":
        return DistributedGraph(self._make(_derived, clock.now(), function, *arguments))

    def result(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return _result_in(self._make(_result, function, *arguments))

    def rows(self, function: Callable[[Store], Source], *, are_vertices: bool = False) -> Source:
        return DistributedTable(self._make(_rows, function, are_vertices), "rows", is_sorted=are_vertices)

    def value(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """What the first member returns."""
        return self._make(_value, function, *arguments, summarise=_itself).summaries[0]

    def run(self, function: Callable[..., Ran], program: Any, *arguments: Any) -> tuple[Result, Any, Source]:
        declaration, master = declaration_of(program), None
        if declaration.has_master:
            fields = self.value(_id_fields, program) if names_vertices(program) else {}
            master = Master(program, with_fields(program, fields), declaration, partial(self.value, _id_at))
        check = _check
        if any(isinstance(it, Schedule) and it.name != "sync" for it in arguments):
            self._spread.group.is_repeatable, check = False, _check_and_warn
        spread = self._make(_ran, function, program, *arguments, master=master, check=check)
        graph = DistributedGraph(spread) if spread.summaries[0].facts else self
        return _result_in(spread), graph, DistributedTable(spread, "edges")

    def here(self) -> Store:
        """All of the graph, brought to the driver."""
        parts = self._make(_value, _contents, summarise=_itself).summaries
        store, vertices = parts[0][:2]
        edges = MemorySource(pa.concat_tables([it[2] for it in parts]), store["origin"].label)
        columns = [{name: Column(it, name) for name in it.names} for it in (edges, MemorySource(vertices))]
        ends = EdgeList([[it.copy() for it in part[3]] for part in parts])
        return Store(edges=ends, edge_columns=columns[0], vertex_columns=columns[1], **store)

    def _make(self, adapter: Callable[..., Any], *arguments: Any, **options: Any) -> Distributed:
        return _make(self._spread.group, adapter, self._spread, *arguments, **options)


def _result_in(spread: Distributed) -> Result:
    return Result(DistributedTable(spread, "rows", is_sorted=True), **spread.summaries[0].ending)


def _check(first: list[_Summary], again: list[_Summary]) -> None:
    if (first[0].facts, first[0].digest) != (again[0].facts, again[0].digest):
        raise ClusterError(NOT_THE_SAME)


def _check_and_warn(first: list[_Summary], again: list[_Summary]) -> None:
    _check(first, again)
    warn(
        "an asynchronous run was repeated after a machine was lost. If its answer depends on the order of "
        "updates, rows that were read before may differ from those read from now on"
    )


def _make(
    group: WorkerGroup,
    adapter: Callable[..., Any],
    *arguments: Any,
    master: Master | None = None,
    **options: Any,
) -> Distributed:
    options = {"summarise": _summary, "check": _check} | options
    with Supervisor(master) as host:
        keeps_checkpoints = bool(current_engine().checkpoints)
        return group.make(_call, tuning.get(), keeps_checkpoints, adapter, *arguments, host=host, **options)


# The rest runs on the members.


def _itself(value: Any) -> Any:
    return value


def _call(sizes: Tuning, keeps_checkpoints: bool, adapter: Callable[..., Any], *arguments: Any) -> Any:
    def opened(argument: Any) -> Any:
        if isinstance(argument, _Kept):
            return argument.share
        return argument.source() if isinstance(argument, Delivery) else argument

    tuning.set(sizes)
    driver_keeps_checkpoints.set(keeps_checkpoints)
    return adapter(*map(opened, arguments))


def _summary(kept: _Kept) -> _Summary:
    facts = facts_of(kept.share)._replace(edge_count=kept.share.starts[-1]) if kept.share else None
    return _Summary(
        facts, {name: rows.listing for name, rows in kept.tables.items()}, kept.ending, kept.digest
    )


def _built(function: Callable[..., Shard], *arguments: Any) -> _Kept:
    return _Kept(function(*arguments), {})


def _derived(share: Shard, time: datetime, function: Callable[..., Store], *arguments: Any) -> _Kept:
    with clock.stopped_at(time):
        derived = as_shard(function(share, *arguments), share.partitioning)
    given = [it for one in arguments for it in (one.values() if isinstance(one, dict) else [one])]
    return _Kept(derived, {}, digest=_digest(derived, [it for it in given if isinstance(it, str)]))


def _digest(share: Shard, texts: list[str]) -> int:
    """Of a graph's rows, if any of the texts that made it is SQL that may vary."""
    if not texts:
        return 0
    from shoal.dataflow.execution.digests import digest_of, total
    from shoal.dataflow.sql.expressions import may_vary

    try:
        if not may_vary(texts):
            return 0
    except InputError:  # it is a column's name
        return 0
    return total(
        [
            *communicator().all_gather(digest_of(edge_table(share).batches())),
            digest_of(vertex_table(share).batches()),
        ]
    )


def _result(share: Shard, function: Callable[..., Result], *arguments: Any) -> _Kept:
    return _kept_result(function(share, *arguments))


def _kept_result(result: Result) -> _Kept:
    ending = {name: getattr(result, name) for name in ("converged", "supersteps", "aggregates", "counters")}
    source = as_source(result)
    assert isinstance(source, AnswerSource)
    return _Kept(None, {"rows": TablePart(source, slice(0, source.row_count))}, ending)


def _rows(share: Shard, function: Callable[[Store], Source], are_vertices: bool) -> _Kept:
    span = share.answered if are_vertices else slice(0, len(share.edges))
    return _Kept(None, {"rows": TablePart(function(share), span)})


def _value(share: Shard, function: Callable[..., Any], *arguments: Any) -> Any:
    return function(share, *arguments)


def _ran(share: Shard, function: Callable[..., Ran], *arguments: Any) -> _Kept:
    result, left, edges = function(share, *arguments)
    kept = _kept_result(result)
    kept.tables["edges"] = TablePart(edges, slice(0, len(left.edges)))
    return kept._replace(share=None if left is share else left)  # type: ignore[arg-type]


def _id_at(share: Shard, index: int) -> Any:
    return share.ids[index] if index < share.vertex_count else f"added vertex {index}"


def _id_fields(share: Shard, program: Any) -> dict[str, Any]:
    return id_fields(program, share.ids)


def _contents(share: Shard) -> tuple[Any, Any, pa.Table, list[np.ndarray]]:
    def table(columns: dict[str, Column]) -> pa.Table:
        return pa.table({name: column.values for name, column in columns.items()})

    edges = table(share.edge_columns), [share.edges.column(end) for end in ("sources", "targets")]
    if communicator().rank:
        return None, None, *edges
    rest = {name: getattr(share, name) for name in ("ids", "directed", "origin", "weight", "ignores_weights")}
    return rest, table(share.vertex_columns), *edges
