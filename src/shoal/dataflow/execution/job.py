"""One run of a plan, from its scans to the caller or to files."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from typing import Any, Self, TypeVar

import pyarrow as pa

from shoal.dataflow.execution.flow import Distribution, Flow, Parts, Recipe, Settled, Work, conforming
from shoal.dataflow.execution.functions import as_batches, collected, common_schema
from shoal.dataflow.execution.planner import flow_of, is_one_query, planned
from shoal.dataflow.execution.stages import Stage, Stages
from shoal.dataflow.execution.streams import spool
from shoal.dataflow.plan.nodes import Node, Scan, SqlStep, postorder, selected, substituted
from shoal.dataflow.plan.operators import Cache, Futures, Operator
from shoal.dataflow.plan.refusals import refuse_collated_columns, refuse_inferred_floats
from shoal.dataflow.plan.rewrite import expanded, optimised
from shoal.dataflow.shuffle.connectors import one_to_one, spread
from shoal.dataflow.sql import clock
from shoal.dataflow.sql.database import OverBudgetError
from shoal.dataflow.sql.query import Query, is_literal_path, is_plain, restored
from shoal.formats.source import MemorySource, Reading, Source
from shoal.formats.write.writers import Output, WritePart
from shoal.runtime.events import is_observed, note, report
from shoal.runtime.scheduler.calls import replaced
from shoal.runtime.scheduler.futures import Future, future_of, refs_of
from shoal.runtime.scheduler.tasks import Ref

Outcome = TypeVar("Outcome")


class QueryJob:
    """Entering it runs the branches that must run before the rest can be planned; `plan` is that rest."""

    def __init__(self, plan: Node) -> None:
        self.plan, self._time = plan, clock.now()

    def __enter__(self) -> Self:
        refuse_inferred_floats(self.plan)
        for node in postorder(self.plan) if is_observed() else ():
            if isinstance(node, Scan):
                note("input", label=node.source.label)
        report("querying")
        self.stages = Stages()
        with ExitStack() as stack:
            stack.push(self.__exit__)
            self._within_budget(self._settle)
            stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self.stages.__exit__(kind)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        return self.collect(lambda rest: chain(list(islice(rest, 1)), rest), columns)

    def collect(
        self, consumer: Callable[[Iterator[pa.RecordBatch]], Outcome], columns: Sequence[str] | None = None
    ) -> Outcome:
        """What `consumer` makes of the rows. It may have to start again."""
        schema = self.plan.output_schema
        schema = schema if columns is None else selected(schema, columns)
        return self._within_budget(
            lambda: consumer(self.stages.stream(self._flow(self.plan, columns), schema))
        )

    def write(self, output: Output) -> None:
        self._within_budget(lambda: self._write(output))

    def partitions(self) -> list[Future[pa.Table]]:
        return self._within_budget(self._partitions)

    def spread(self) -> Flow:
        """The rows in partitions that suit a user's code, for another model to run its own tasks on."""
        return self._within_budget(lambda: spread(self.stages, self._flow(self.plan)))

    def _within_budget(self, work: Callable[[], Outcome]) -> Outcome:
        """DuckDB cannot spill a skewed join, or an aggregate such as `median`. Small partitions may fit."""
        try:
            return work()
        except OverBudgetError:
            if self.stages.staged:
                raise
        self.stages.staged = True
        return work()

    def _write(self, output: Output) -> None:
        schema, flow = self.plan.output_schema, self._flow(self.plan)
        stages = self.stages
        if output.is_folder and (stages.staged or flow.count > 1 or flow.work.own):

            def produce(write_part: WritePart) -> list[object]:
                record = stages.record(flow, "part files")
                refs = [ref for (ref,) in stages.run_each(flow, _written, schema, write_part)]
                try:
                    stages.tasks.wait(refs)
                finally:
                    stages.tasks.cancel(refs)
                written = [ref.result() for ref in refs]
                record.rows, record.bytes = (sum(part[at] for part in written) for at in (1, 2))
                record.publish()
                return [part[0] for part in written]

            output.write_parts(produce)
        elif not self._write_directly(output, schema, flow):
            output.write(_Streamed(schema, stages.stream(flow, schema)))

    def _partitions(self) -> list[Future[pa.Table]]:
        flow = spread(self.stages, self._flow(self.plan))
        if not flow.is_stored:
            flow = one_to_one(self.stages.store(flow))
        schema = self.plan.output_schema
        refs = [self.stages.submit(collected, schema, recipe)[0] for recipe in flow.recipes()]
        self.stages.tasks.wait(refs)
        return list(map(future_of, refs))

    def _write_directly(self, output: Output, schema: pa.Schema, flow: Flow) -> bool:
        if self.stages.staged or flow.count > 1 or flow.work.own or not is_plain(schema):
            return False
        (recipe,) = flow.recipes()
        is_possible = (
            isinstance(recipe.step, Query) and flow.schema == schema and is_literal_path(output.path)
        )
        if not is_possible or (drafting := output.local_parquet_draft()) is None:
            return False
        record, inputs = self.stages.record(flow, "to the file"), replaced(recipe.arguments, Ref, Ref.result)
        with drafting as draft:
            record.rows = recipe.step.write_parquet(draft, schema, *inputs)  # type: ignore[attr-defined]
            record.bytes = draft.stat().st_size
        record.publish()
        return True

    def _flow(self, plan: Node, columns: Sequence[str] | None = None) -> Flow:
        with clock.stopped_at(self._time):
            plan = expanded(plan, columns)
        is_cut = not is_one_query(plan, staged=self.stages.staged)
        if is_cut:
            refuse_collated_columns(plan)
        return planned(self.stages, optimised(clock.at_time(plan, self._time), columns, staged=is_cut))

    def _settle(self) -> None:
        """Run caches and operators of unknown columns, and the shared branches that they read."""
        done: dict[Node, Node] = {
            node: node.kept for node in postorder(self.plan) if isinstance(node, Cache) and node.kept
        }
        order = list(postorder(self.plan, done.__contains__))
        uses = Counter(child for node in order if node not in done for child in node.inputs)
        due, feeding = set[Node](), set[Node]()
        for node in reversed(order):
            is_shared = node in feeding and uses[node] > 1 and bool(node.inputs)
            if node not in done and (is_shared or _must_run_first(node)):
                due.add(node)
            if node in due or node in feeding:
                feeding.update(node.inputs)

        # Branches that do not depend on each other run at the same time.
        depths: dict[Node, int] = {}
        levels: dict[int, list[Node]] = defaultdict(list)
        for node in order:
            inputs = () if node in done else node.inputs
            depths[node] = max((depths[child] + (child in due) for child in inputs), default=0)
            if node in due:
                levels[depths[node]].append(node)

        for depth in sorted(levels):
            others = [node for node in levels[depth] if not isinstance(node, Cache)]
            started = [self.stages.start(self._first_flow(substituted(node, done))) for node in others]
            for node, stage in zip(others, self.stages.finish(started), strict=True):
                done[node] = _settled(node, stage)
            for node in levels[depth]:
                if isinstance(node, Cache):
                    done[node] = self._cached(node, substituted(node.inputs[0], done))
        self.plan = substituted(self.plan, done)

    def _first_flow(self, node: Node) -> Flow:
        if isinstance(node, Futures):
            recipes = [Recipe(as_batches, (ref, "a task")) for ref in refs_of(node.futures)]
            rows = Parts(pa.schema([]), None, recipes, 0, None)
            return Flow.of(rows, Distribution(pinned=True, numbered=True), Work(own=True), node.title)
        if node.known:
            return self._flow(node)
        return flow_of(self.stages, node, [self._flow(child) for child in node.inputs])

    def _cached(self, cache: Cache, rows: Node) -> Node:
        with cache.lock:
            if cache.kept is None:
                refuse_collated_columns(rows)
                flow = self._flow(rows)
                if self.stages.staged or flow.layout != Distribution() or flow.work.own:
                    flow = flow if flow.is_stored else one_to_one(self.stages.store(flow))
                    self.stages.keep(flow)
                    cache.kept = Settled(flow, "cache", rows)
                else:
                    table = spool(rows.output_schema, self.stages.stream(flow, rows.output_schema))
                    cache.kept = _with_types_of(rows, Scan(MemorySource(table, "the cache")))
            return cache.kept


def _must_run_first(node: Node) -> bool:
    return isinstance(node, Cache) or (isinstance(node, Operator) and not node.known)


def _with_types_of(rows: Node, scan: Scan) -> Node:
    return (
        scan
        if scan.types == rows.types
        else SqlStep(scan, "cache", (restored(rows.schema, rows.types, ""), ""))
    )


def _settled(node: Node, stage: Stage) -> Node:
    if isinstance(node, Operator) and not node.known:
        stage.schema, stage.types = common_schema(stage.summaries, node.title), {}
    return Settled(one_to_one(stage), node.title, node if node.known else None)


def _written(recipe: Recipe, schema: pa.Schema, write_part: WritePart) -> tuple[object, int, int]:
    """Also gives the rows and their bytes."""
    rows = size = 0

    def counted(batch: pa.RecordBatch) -> pa.RecordBatch:
        nonlocal rows, size
        rows, size = rows + batch.num_rows, size + batch.nbytes
        return batch

    return write_part(schema, map(counted, conforming(schema, recipe))), rows, size


class _Streamed(Source):
    """Rows for a writer, which reads them once."""

    label, reading = "the table", Reading("query")

    def __init__(self, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
        self.names, self._schema, self._batches = schema.names, schema, batches

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def batches(self, columns: Any = None) -> Iterator[pa.RecordBatch]:
        return self._batches
