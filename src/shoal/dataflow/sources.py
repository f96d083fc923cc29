"""A plan's rows as a Source, for the graph builder and others that read more than once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from shoal.dataflow.execution.digests import digest_of, plan_may_vary, total
from shoal.dataflow.execution.job import QueryJob
from shoal.dataflow.execution.streams import spool
from shoal.dataflow.plan.nodes import Node, Scan, postorder
from shoal.dataflow.plan.operators import Cache
from shoal.formats.source import MemorySource, Reading, Source
from shoal.runtime.scheduler.calls import Stored
from shoal.runtime.scheduler.futures import refs_of


class PlanSource(Source):
    """Each pass runs a plan of known columns. Unlike other sources, its order may differ between passes."""

    def __init__(self, plan: Node) -> None:
        self.plan, self.names = plan, plan.columns
        self.label, self.reading = _described(plan, self.names)

    @property
    def schema(self) -> pa.Schema:
        return self.plan.output_schema

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        with QueryJob(self.plan) as job:
            yield from job.batches(columns)


class SpooledSource(MemorySource):
    """A plan's rows, computed now."""

    def __init__(self, plan: Node) -> None:
        self._plain = _plain_source(plan)
        with QueryJob(plan) as job:
            if isinstance(job.plan, Scan) and isinstance(job.plan.source, MemorySource):
                rows = job.plan.source.table
            else:
                rows = job.collect(partial(spool, job.plan.output_schema))
            numerals = (plan if plan.known else job.plan).numerals
        super().__init__(rows, *_described(plan, rows.column_names, numerals))

    def vertices(self) -> Source | None:
        return self._plain and self._plain.vertices()


def partitioned(plan: Node) -> tuple[str, Reading, pa.Schema, list[Stored | pa.Table], int]:
    """Compute a plan's rows now, and leave them where its tasks ran.

    The first two describe them. The last is their digest, or 0 if every run must give the same rows.
    """
    with QueryJob(plan) as job:
        refs, schema = refs_of(job.partitions()), job.plan.output_schema
        digests = [job.stages.submit(_digest, ref)[0] for ref in refs] if plan_may_vary(plan) else []
        digest = total([ref.result() for ref in digests])
        numerals = (plan if plan.known else job.plan).numerals
    return *_described(plan, schema.names, numerals), schema, [ref.held() for ref in refs], digest


def _digest(rows: pa.Table) -> int:
    return digest_of(rows.to_batches())


def declared_vertices(plan: Node) -> Source | None:
    plain = _plain_source(plan)
    return plain and plain.vertices()


def _plain_source(plan: Node) -> Source | None:
    while isinstance(plan, Cache):
        plan = plan.inputs[0]
    return plan.source if isinstance(plan, Scan) else None


def _described(plan: Node, names: list[str], numerals: Iterable[str] = ()) -> tuple[str, Reading]:
    if plain := _plain_source(plan):
        return plain.label, replace(plain.reading, numerals=tuple(numerals))
    sources = [node.source for node in postorder(plan) if isinstance(node, Scan)]
    directions = {source.reading.directed for source in sources} - {None}
    label = "the query over " + (
        " and ".join(dict.fromkeys(source.label for source in sources)) or "tasks' results"
    )
    return label, Reading(
        "query",
        # Filtering a file with no header must not change which column is the weight.
        named=not any(not source.reading.named and source.names == names for source in sources),
        # Nor must it hide that the first edge may have been taken for a header.
        header_guessed=any(
            source.reading.header_guessed and source.names[:2] == names[:2] for source in sources
        ),
        untyped=any(source.reading.untyped for source in sources),
        directed=directions.pop() if len(directions) == 1 else None,
        numerals=tuple(numerals),
        assumed_floats=_assumed_floats(plan)
        if any(source.reading.assumed_floats for source in sources)
        else (),
    )


def _assumed_floats(plan: Node) -> tuple[str, ...]:
    """Those of the scans that the plan passes on unchanged."""
    found: dict[Node, dict[str, bool]] = {}
    for node in postorder(plan):
        if isinstance(node, Scan):
            found[node] = dict.fromkeys(node.source.reading.assumed_floats, True)
        else:
            is_open = node.known and node.keeps_values
            found[node] = node.carried(*(found[child] for child in node.inputs)) if is_open else {}
    return tuple(found[plan])
