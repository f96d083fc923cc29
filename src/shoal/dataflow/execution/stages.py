"""Running stages: a task for each partition of a flow, whose outputs are kept and measured."""

from __future__ import annotations

import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from shoal.dataflow.execution.checkpoints import StageCheckpoint, StageCheckpoints
from shoal.dataflow.execution.digests import Digest
from shoal.dataflow.execution.flow import Flow, Recipe
from shoal.dataflow.shuffle.bundles import Bundle, BundleStorage, CheckedBundle, Summary, bundled, conformed
from shoal.dataflow.shuffle.routing import Router
from shoal.formats.fs.reads import note_reads, recording
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.engine import current_engine
from shoal.runtime.events import is_observed, note, report, step_numbers
from shoal.runtime.leftovers import sweep, temporary_folder
from shoal.runtime.memory.scratch import scratch_folder
from shoal.runtime.scheduler.calls import replaced
from shoal.runtime.scheduler.stragglers import Siblings
from shoal.runtime.scheduler.tasks import Ref, current_tasks

# A file reaches another process faster than a pipe does.
_HELD_BYTES = 1 << 20


@dataclass
class StageTuning:
    """Tests change these, to reach every path with a few rows."""

    most_bytes: int = 128 << 20
    least_bytes: int = 256 << 10
    fan_in: int = 32
    #: Plan for one machine as for a cluster.
    always_staged: bool = False


tuning = StageTuning()


@dataclass(eq=False)
class StageRecord:
    """What `explain` tells of a stage."""

    steps: Sequence[str]
    connector: str
    tasks: int
    inputs: list[StageRecord]
    rows: int = 0
    bytes: int = 0
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)
    number: int = field(default_factory=step_numbers.__next__)

    @property
    def title(self) -> str:
        return "; ".join(filter(None, self.steps)) or "a stage"

    def publish(self, *, is_counted: bool = True) -> None:
        note(
            "step",
            number=self.number,
            title=f"{self.tasks:,} task{'s' * (self.tasks != 1)}: {self.title}",
            inputs=[record.number for record in self.inputs],
            channel=self.connector,
            rows=self.rows if is_counted else None,
            bytes=self.bytes,
        )


class Stage:
    """A flow's outputs. Its scratch files go when nothing refers to it any more."""

    def __init__(self, flow: Flow, router: Router | None, channel: str | None, record: StageRecord) -> None:
        self.router, self.channel, self.record = router, channel, record
        self.layout, self.schema = flow.layout, flow.schema
        #: DuckDB's types, if a query may read the outputs.
        self.types: dict[str, str] = {}
        self.bundles: list[Ref] = []
        self.summaries: list[Summary] = []
        #: Tells this run of the stage from any other.
        self.token = ""
        self.checkpoint: StageCheckpoint | None = None
        self.discard: Callable[[], object] = lambda: None
        #: Kept while a lost output may need them.
        self.upstream: Sequence[Any] = ()

    @property
    def bytes(self) -> int:
        return sum(summary.bytes for summary in self.summaries)

    def bytes_by_bucket(self) -> np.ndarray:
        return np.sum([summary.bytes_by_bucket() for summary in self.summaries], axis=0)

    def output(self, at: int) -> Ref | CheckedBundle:
        """One task's bundle, to pass to the tasks that read it."""
        digest = self.summaries[at].digest
        return CheckedBundle(self.bundles[at], digest) if digest else self.bundles[at]

    def note(self, revision: str) -> None:
        self.record.notes.append(revision)


class Stages:
    """Runs the stages of one job, and cleans up after it."""

    def __init__(self) -> None:
        engine = current_engine()
        self.tasks = current_tasks()
        self.staged = self.tasks.remote or tuning.always_staged
        self.records: list[StageRecord] = []
        #: The bytes that a partition should have.
        self.target = max(1, min(tuning.most_bytes, self.tasks.slot_memory // 4))
        #: And may have, where fewer partitions save work.
        self.largest = min(16 * self.target, self.tasks.slot_memory // 4)
        self._checkpoints = StageCheckpoints(engine.checkpoints) if engine.checkpoints else None
        self._memory = engine.memory
        self._pending: weakref.WeakSet[Ref] = weakref.WeakSet()
        self._stages: weakref.WeakSet[Stage] = weakref.WeakSet()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self.tasks.cancel(
            [ref for ref in self._pending if not ref.done()], patient=kind is not KeyboardInterrupt
        )
        for stage in list(self._stages):
            stage.discard()
        if self._checkpoints:
            self._checkpoints.close(remove=kind is None)

    def keep(self, flow: Flow) -> None:
        """Let a flow's stages outlive the job."""
        waiting = flow.owners()
        while waiting:
            if (stage := waiting.pop()) in self._stages:
                self._stages.remove(stage)
                waiting += stage.upstream
                if self._checkpoints and stage.checkpoint:
                    self._checkpoints.hand_over(stage.checkpoint, stage)

    def partitions_for(self, size: float) -> int:
        """Enough that each fits a task's memory, and if they are not tiny, to fill every CPU twice."""
        spread = min(2 * self.tasks.slots, int(size // tuning.least_bytes))
        return max(1, spread, int(-(-size // self.target)))

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> list[Ref]:
        refs = self.tasks.submit(function, *arguments, **options)
        self._pending.add(refs[0])
        return refs

    def run_each(
        self, flow: Flow, function: Callable[..., Any], *arguments: Any, outputs: int = 1
    ) -> Iterator[list[Ref]]:
        """Submit `function(recipe, *arguments)` for each partition, as the iterator is advanced."""
        work, group = flow.work, Siblings(flow.work.is_excused)
        # DuckDB on one thread repeats its order of rows, which a task that is run again must.
        spare = 1 if self.tasks.remote or work.own else self.tasks.slots // flow.count
        options = {"cpus": max(work.needs.cpus, spare), "memory": work.needs.memory, "python": work.python}
        name = flow.steps[-1] if flow.steps else "a stage"
        for recipe in flow.recipes():
            yield self.submit(
                function, recipe, *arguments, outputs=outputs, group=group, name=name, **options
            )

    def record(self, flow: Flow, connector: str) -> StageRecord:
        inputs = list(dict.fromkeys(stage.record for stage in flow.owners()))
        self.records.append(StageRecord(flow.steps, connector, flow.count, inputs))
        self.records[-1].publish(is_counted=False)
        return self.records[-1]

    def store(
        self,
        flow: Flow,
        connector: str = "one-to-one",
        router: Router | None = None,
        channel: str | None = None,
    ) -> Stage:
        return self.finish([self.start(flow, connector, router, channel)])[0]

    def start(
        self,
        flow: Flow,
        connector: str = "one-to-one",
        router: Router | None = None,
        channel: str | None = None,
    ) -> tuple[Stage, list[Ref], float]:
        stage, began = Stage(flow, router, channel, self.record(flow, connector)), time.monotonic()
        stage.types = flow.node.types
        self._stages.add(stage)
        stage.checkpoint = checkpoint = self._checkpoints.claim(flow, router) if self._checkpoints else None
        if checkpoint and (saved := checkpoint.load(self.submit)):
            stage.token, stage.summaries = saved
            stage.bundles = [
                self.tasks.put(
                    Bundle((), checkpoint.folder / summary.file if summary.file else None, summary.digest)
                )
                for summary in stage.summaries
            ]
            stage.note("skipped: restored from its checkpoint")
            return stage, [], began
        storage = (
            BundleStorage(checkpoint.folder, checksums=True)
            if checkpoint
            else self._storage(stage, flow.count)
        )
        # Only a cluster loses finished outputs. An even split deals rows by position, so their order counts.
        digest = None
        if self.tasks.remote and flow.work.may_vary:
            digest = Digest(is_ordered=connector == "even split")
        outputs = list(self.run_each(flow, _stored, router, storage, digest, outputs=2))
        stage.bundles = [bundle for bundle, _ in outputs]
        # The tasks read their inputs' files until they end.
        stage.upstream = flow.owners()
        return stage, [summary for _, summary in outputs], began

    def finish(self, started: Sequence[tuple[Stage, list[Ref], float]]) -> list[Stage]:
        self.tasks.wait([ref for _, summaries, _ in started for ref in summaries])
        for stage, summaries, began in started:
            if summaries:
                stage.summaries = [ref.result() for ref in summaries]
                if stage.checkpoint:
                    stage.token = stage.checkpoint.commit(stage.summaries)
            note_reads(read for summary in stage.summaries for read in summary.reads)
            if not self.tasks.remote or stage.checkpoint:
                stage.upstream = ()
            stage.record.rows = sum(int(summary.rows.sum()) for summary in stage.summaries)
            stage.record.bytes, stage.record.seconds = stage.bytes, time.monotonic() - began
            stage.record.publish()
            if is_observed() and stage.summaries:
                by_task_and_bucket = [summary.rows for summary in stage.summaries]
                sizes = np.sum(by_task_and_bucket, axis=0 if stage.router else 1).tolist()
                note("partitions", name=f"the output of “{stage.record.title}”", unit="rows", sizes=sizes)
        return [stage for stage, _, _ in started]

    def stream(self, flow: Flow, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """A flow's rows, in order. Tasks stay only a few partitions ahead of the reader."""
        record, began = self.record(flow, "gather to the caller"), time.monotonic()
        for batch in self._streamed(flow, record):
            record.rows, record.bytes = record.rows + batch.num_rows, record.bytes + batch.nbytes
            yield conformed(batch, schema)
        record.seconds = time.monotonic() - began
        record.publish()

    def read(self, flow: Flow) -> Iterator[pa.RecordBatch]:
        """A flow's rows, computed in this process."""
        for recipe in flow.recipes():
            yield from replaced(recipe, Ref, Ref.result).batches()

    def _streamed(self, flow: Flow, record: StageRecord) -> Iterator[pa.RecordBatch]:
        if flow.is_stored or not (self.tasks.remote or flow.work.own):
            yield from self.read(flow)
            return
        stage = Stage(flow, None, None, record)
        self._stages.add(stage)
        window = 2 * self.tasks.slots
        waiting = self.run_each(flow, _stored, None, self._storage(stage, window), None, outputs=2)
        ahead: deque[list[Ref]] = deque()
        for done in range(flow.count):
            while len(ahead) < window and (outputs := next(waiting, None)):
                ahead.append(outputs)
            _wait_for_first([bundle for bundle, _ in ahead])
            bundle, summary = (ref.result() for ref in ahead.popleft())
            note_reads(summary.reads)
            report("running", done + 1, flow.count, "tasks")
            yield from bundle.batches()
            if bundle.path:
                bundle.path.unlink()

    def _storage(self, stage: Stage, bundles: int) -> BundleStorage:
        if stage.channel == "memory" or (self.tasks.remote and stage.channel != "files"):
            return BundleStorage()
        removal = ExitStack()
        stage.discard = weakref.finalize(stage, removal.close)
        with scratch_folder() as scratch:
            sweep(scratch)  # what a killed driver left
            folder = removal.enter_context(temporary_folder(scratch))
        return BundleStorage(
            folder, 0 if stage.channel == "files" else min(self._memory // 16 // bundles, _HELD_BYTES)
        )


def _wait_for_first(refs: Sequence[Ref]) -> None:
    """Until the first is done, or any has failed."""
    changed = threading.Event()
    for ref in refs:
        if not ref.done():
            ref.on_done(lambda _: changed.set())
    while not refs[0].done():
        if error := next(filter(None, (ref.error() for ref in refs)), None):
            raise error
        changed.wait(0.1)
        changed.clear()
        check_cancelled()


def _stored(
    recipe: Recipe, router: Router | None, storage: BundleStorage, digest: Digest | None
) -> tuple[Bundle, Summary]:
    with recording() as reads:
        batches = router.routed(recipe.batches()) if router else recipe.batches()
        bundle, summary = bundled(
            digest.passing(batches) if digest else batches, router.buckets if router else None, storage
        )
    summary.reads, summary.digest = sorted(reads), digest.value if digest else 0
    return replace(bundle, digest=summary.digest), summary
