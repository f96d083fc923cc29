"""The driver's handle on a graph that is distributed over a group. It holds no edge, vertex or id."""

from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from shoal.dataflow.result import Result
from shoal.dataflow.sql import clock
from shoal.dataflow.table import Table, as_source
from shoal.errors import ClusterError, InputError, warn
from shoal.formats.source import MemorySource, Source
from shoal.graph.checkpoint.checkpointer import driver_keeps_checkpoints
from shoal.graph.distributed.enumerated import DistributedEnumeration, EnumeratedPart
from shoal.graph.distributed.inputs import NOT_THE_SAME, TableInput, scatter_rows
from shoal.graph.distributed.shard import Shard, as_shard
from shoal.graph.distributed.supervisor import Master, Supervisor
from shoal.graph.distributed.tables import DistributedTable, PartSummary, TablePart
from shoal.graph.engine.run import Schedule
from shoal.graph.ids.dictionary import IdDictionary, as_given
from shoal.graph.ids.table import check_vertex_count
from shoal.graph.operations import Facts, facts_of, run_program
from shoal.graph.primitives.enumeration import EnumeratedSource, Enumeration
from shoal.graph.program.declaration import declaration_of
from shoal.graph.program.parameters import id_fields, names_vertices, with_fields
from shoal.graph.storage.answers import AnswerSource
from shoal.graph.storage.columns import Column
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.store import Store
from shoal.graph.storage.tables import edge_table, vertex_table
from shoal.graph.tuning import Tuning, tuning
from shoal.jit.indexes import LocalIndex
from shoal.runtime.group.communicator import communicator
from shoal.runtime.group.driver import Distributed, WorkerGroup


class _WorkerValue(NamedTuple):
    """What a worker keeps of a call."""

    shard: Shard | None
    tables: dict[str, TablePart | EnumeratedPart]
    #: A small value for the driver, such as the keywords of a Result.
    returned: Any = None
    #: Of a graph that random SQL has made.
    digest: int = 0


class _Summary(NamedTuple):
    facts: Facts | None
    tables: dict[str, PartSummary]
    returned: Any
    digest: int


class _Contents(NamedTuple):
    """A shard on its way to the driver."""

    facts: dict[str, Any]
    ids: pa.Array
    ends: list[np.ndarray]
    vertex_columns: pa.Table
    edge_columns: pa.Table


class DistributedGraph:
    """It has the methods of `operations.InProcessGraph`. Each calls its function on every worker's shard."""

    def __init__(self, distributed: Distributed) -> None:
        self._distributed = distributed
        self.facts: Facts = distributed.summaries[0].facts

    @classmethod
    def built(cls, group: WorkerGroup, function: Callable[..., Shard], *arguments: Any) -> "DistributedGraph":
        return cls(_make(group, _build, function, *arguments))

    def table_argument(self, rows: Source | Table) -> Any:
        return scatter_rows(rows)

    def derived(self, function: Callable[..., Store], *arguments: Any) -> "DistributedGraph":
        return DistributedGraph(self._make(_derive, clock.now(), function, *arguments))

    def result(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return _result_in(self._make(_result, function, *arguments))

    def rows(self, function: Callable[[Store], Source], *, are_vertices: bool = False) -> Source:
        return DistributedTable(self._make(_rows, function, are_vertices), "rows", is_sorted=are_vertices)

    def enumerated(self, function: Callable[..., Enumeration], *arguments: Any) -> Source:
        return DistributedEnumeration(self._make(_enumerated, clock.now(), function, *arguments))

    def value(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """What the first worker returns."""
        return self._make(_value, function, *arguments).summaries[0].returned

    def run(self, program: Any, *arguments: Any) -> tuple[Result, Any, Source]:
        declaration, master = declaration_of(program), None
        if declaration.has_master:
            fields = self.value(_id_fields, program) if names_vertices(program) else {}
            master = Master(program, with_fields(program, fields), declaration, partial(self.value, _id_at))
        check = _check
        if any(isinstance(argument, Schedule) and argument.name != "sync" for argument in arguments):
            self._distributed.group.is_repeatable, check = False, _check_and_warn
        distributed = self._make(_run, program, *arguments, master=master, check=check)
        graph = DistributedGraph(distributed) if distributed.summaries[0].facts else self
        return _result_in(distributed), graph, DistributedTable(distributed, "edges")

    def collect(self) -> Store:
        """All of the graph, brought to the driver."""
        parts: list[_Contents] = [summary.returned for summary in self._make(_contents).summaries]
        facts, ids = parts[0].facts, pa.chunked_array([part.ids for part in parts])

        def columns(tables: Iterable[pa.Table]) -> dict[str, Column]:
            rows = MemorySource(pa.concat_tables(tables), facts["origin"].label)
            return {name: Column(rows, name) for name in rows.names}

        return Store(
            ids=IdDictionary(as_given(ids, ids.type)),
            edges=EdgeList([[end.copy() for end in part.ends] for part in parts]),
            edge_columns=columns(part.edge_columns for part in parts),
            vertex_columns=columns(part.vertex_columns for part in parts),
            **facts,
        )

    def _make(self, adapter: Callable[..., Any], *arguments: Any, **options: Any) -> Distributed:
        return _make(self._distributed.group, adapter, self._distributed, *arguments, **options)


def _result_in(distributed: Distributed) -> Result:
    summary = distributed.summaries[0]
    result = Result(DistributedTable(distributed, "rows", is_sorted=True), **summary.returned)
    if "changes" in summary.tables:
        result.changes = Result(DistributedTable(distributed, "changes", is_sorted=True))
    return result


def _check(first: list[_Summary], again: list[_Summary]) -> None:
    if (first[0].facts, first[0].digest) != (again[0].facts, again[0].digest):
        raise ClusterError(NOT_THE_SAME)


def _check_and_warn(first: list[_Summary], again: list[_Summary]) -> None:
    _check(first, again)
    warn(
        "an asynchronous run was repeated after a machine was lost. If its answer depends on the order of "
        "updates, rows that were read before may differ from those read from now on"
    )


def _make(group: WorkerGroup, *call: Any, master: Master | None = None, check: Any = _check) -> Distributed:
    """`call` is one of the functions below, and its arguments."""
    with Supervisor(master) as host:
        return group.make(_call, tuning.get(), host.keeps, *call, summarise=_summary, host=host, check=check)


# The rest runs on the workers.


def _call(sizes: Tuning, keeps_checkpoints: bool, adapter: Callable[..., Any], *arguments: Any) -> Any:
    def opened(argument: Any) -> Any:
        if isinstance(argument, _WorkerValue):
            return argument.shard
        return argument.source() if isinstance(argument, TableInput) else argument

    tuning.set(sizes)
    driver_keeps_checkpoints.set(keeps_checkpoints)
    return adapter(*map(opened, arguments))


def _summary(kept: _WorkerValue) -> _Summary:
    facts = facts_of(kept.shard)._replace(edge_count=kept.shard.starts[-1]) if kept.shard else None
    return _Summary(
        facts, {name: rows.summary for name, rows in kept.tables.items()}, kept.returned, kept.digest
    )


def _build(function: Callable[..., Shard], *arguments: Any) -> _WorkerValue:
    return _WorkerValue(function(*arguments), {})


def _derive(shard: Shard, time: datetime, function: Callable[..., Store], *arguments: Any) -> _WorkerValue:
    with clock.stopped_at(time):
        derived = cast(Shard, function(shard, *arguments))
    derived = as_shard(derived, derived.end_indexes, shard.partitioning)
    given = [value for one in arguments for value in (one.values() if isinstance(one, dict) else [one])]
    texts = [value for value in given if isinstance(value, str)]
    return _WorkerValue(derived, {}, digest=_digest(derived, texts))


def _digest(shard: Shard, texts: list[str]) -> int:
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
    own = total([digest_of(edge_table(shard).batches()), digest_of(vertex_table(shard).batches())])
    return total(communicator().all_gather(own))


def _result(shard: Shard, function: Callable[..., Result], *arguments: Any) -> _WorkerValue:
    return _result_value(function(shard, *arguments))


def _result_value(result: Result) -> _WorkerValue:
    ending = {name: getattr(result, name) for name in ("converged", "supersteps", "aggregates", "counters")}
    kept = _WorkerValue(None, {}, ending)
    for name, table in (("rows", result), ("changes", result.changes)):
        if table is not None:
            source = as_source(table)
            assert isinstance(source, AnswerSource)
            kept.tables[name] = TablePart(source, source.row_count)
    return kept


def _rows(shard: Shard, function: Callable[[Store], Source], are_vertices: bool) -> _WorkerValue:
    count = len(shard.ids.own if are_vertices else shard.edges)
    return _WorkerValue(None, {"rows": TablePart(function(shard), count)})


def _enumerated(
    shard: Shard, time: datetime, function: Callable[..., Enumeration], *arguments: Any
) -> _WorkerValue:
    with clock.stopped_at(time):
        return _WorkerValue(None, {"rows": EnumeratedPart(EnumeratedSource(function(shard, *arguments)))})


def _value(shard: Shard, function: Callable[..., Any], *arguments: Any) -> _WorkerValue:
    return _WorkerValue(None, {}, function(shard, *arguments))


def _run(shard: Shard, *arguments: Any) -> _WorkerValue:
    result, left, edges = run_program(shard, *arguments)
    kept = _result_value(result)
    kept.tables["edges"] = TablePart(edges, len(left.edges))
    return kept._replace(shard=None if left is shard else cast(Shard, left))


def _id_at(shard: Shard, index: int) -> Any:
    return shard.ids[index] if index < shard.ids.bounds[-1] else f"added vertex {index}"


def _id_fields(shard: Shard, program: Any) -> dict[str, Any]:
    return id_fields(program, shard.ids)


def _contents(shard: Shard) -> _WorkerValue:
    def table(columns: dict[str, Column]) -> pa.Table:
        return pa.table({name: column.values for name, column in columns.items()})

    check_vertex_count(shard.vertex_count)
    facts = {name: getattr(shard, name) for name in ("directed", "origin", "weight", "ignores_weights")}
    places = (shard.end_indexes - shard.ids.bounds[0]).astype(LocalIndex)
    ends = [places[shard.edges.column(end)] for end in ("sources", "targets")]
    tables = table(shard.vertex_columns), table(shard.edge_columns)
    return _WorkerValue(None, {}, _Contents(facts, shard.ids.own.values, ends, *tables))
