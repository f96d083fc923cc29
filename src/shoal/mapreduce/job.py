"""The driver of a MapReduce job: lazy partitions, and the three ways to run them as a stage."""

from __future__ import annotations

import gc
import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import pyarrow as pa

from shoal.dataflow.execution.flow import Distribution, Flow, Parts, Recipe, Work
from shoal.dataflow.execution.stages import Stage, Stages
from shoal.dataflow.plan.operators import MAX_PARTITIONS
from shoal.dataflow.shuffle.bundles import Bundle, closing_note
from shoal.dataflow.shuffle.connectors import pieces
from shoal.dataflow.shuffle.routing import AsSorted, Router
from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_bytes, text_buffers
from shoal.formats.fs.commit import committing_folder
from shoal.formats.fs.drafts import ONLY_NEW, SUCCESS, Staging
from shoal.jit.code_store import is_compiling
from shoal.mapreduce.blocks import GroupBlock, PairBlock
from shoal.mapreduce.in_driver import DriverThreads, driver_threads
from shoal.mapreduce.report import TaskReport, current_report, reporting
from shoal.mapreduce.shuffle.options import Shuffle, ShuffleLimits
from shoal.mapreduce.shuffle.receiving import received
from shoal.mapreduce.shuffle.spills import SCHEMA, spills
from shoal.runtime.events import note
from shoal.runtime.memory.allocators import release_freed
from shoal.runtime.scheduler.calls import replaced
from shoal.runtime.scheduler.tasks import Ref

Item = TypeVar("Item")
Made = TypeVar("Made")

_KEPT = pa.schema({"block": pa.large_binary()})
_ENDINGS = {None: "", "gzip": ".gz", "bz2": ".bz2", "zstd": ".zst"}


class LazyPartition(NamedTuple):
    """One task's items. The arguments may hold other partitions, and Refs, which the task gets as values."""

    step: Callable[..., Iterator[Any]]
    arguments: tuple[Any, ...]

    def items(self) -> Iterator[Any]:
        return self.step(*self.arguments)


@dataclass(frozen=True)
class LazyPartitions(Generic[Item]):
    each: Sequence[LazyPartition]
    #: About how many bytes they come from.
    size: int
    #: Whatever decides the items, for a checkpoint's key; None if that is unknown.
    origin: object
    #: The stages that they read.
    owners: Sequence[Stage] = ()
    titles: tuple[str, ...] = ()

    def through(self, title: str, step: Callable[..., Iterator[Made]], *handed: Any) -> LazyPartitions[Made]:
        """`step(items, task number, *handed)` in the same tasks. Nothing runs yet.

        `handed` may hold Refs. It is no part of a checkpoint's key, so `step` must tell what they hold.
        """
        each = [
            LazyPartition(_through, (step, partition, number, handed))
            for number, partition in enumerate(self.each)
        ]
        return LazyPartitions(each, self.size, [self.origin, step], self.owners, (*self.titles, title))


class MapReduceJob:
    def __init__(self, stages: Stages, *, on_threads: bool = False) -> None:
        self.stages = stages
        #: On one machine, the next stage starts on the driver's threads. Its tasks then share their steps,
        #: and stop only at a `check_cancelled`. It turns False once a task has moved to a process.
        self.on_threads = on_threads
        self.limits = ShuffleLimits.within(stages.tasks.slot_memory)
        #: The sums over the stages that have run.
        self.counters: Counter[Hashable] = Counter()
        #: As in `TaskReport`, from all stages that have run.
        self.definitions: dict[bytes, bytes] = {}

    def shuffle(self, mapped: LazyPartitions[PairBlock], how: Shuffle) -> LazyPartitions[GroupBlock]:
        """Run the mappers' tasks. Gives each partition's groups, in order of key."""
        count = how.partitions or min(self.stages.partitions_for(mapped.size), 2 * self.stages.tasks.slots)
        check_partitions(count)
        how = replace(how, partitions=count)
        stage, reports = self._run(mapped, SCHEMA, AsSorted(count), spills, how, self.limits)
        tallies = Counter[int]()
        for report in reports:
            tallies.update(report.tallies)
        found = pieces(self.stages, stage, [range(at, at + 1) for at in range(count)])
        each = [
            LazyPartition(received, ([bundle for bundle, _, _ in some], at, tallies[at], how, self.limits))
            for at, some in enumerate(found)
        ]
        return LazyPartitions(each, stage.bytes, stage.token or None, [stage])

    def keep(self, made: LazyPartitions[bytes]) -> tuple[LazyPartitions[memoryview], list[Any]]:
        """Run tasks and keep their blocks. Also gives the `result` in each task's report."""
        stage, reports = self._run(made, _KEPT, None, _batched)
        each = [LazyPartition(_unbatched, (bundle,)) for bundle in stage.bundles]
        return LazyPartitions(each, stage.bytes, stage.token or None, [stage]), [
            report.result for report in reports
        ]

    def write(self, made: LazyPartitions[bytes], folder: str, compression: str | None = None) -> None:
        """Run tasks, each of which writes a file. Those, and then `_SUCCESS`, become the new folder."""
        with committing_folder(folder, ONLY_NEW) as (staging, commit):
            _, reports = self._run(replace(made, origin=None), _KEPT, None, _written, staging, compression)
            with staging.create(SUCCESS):
                pass
            parts = [
                (report.result, f"part-{at:05}{_ENDINGS[compression]}") for at, report in enumerate(reports)
            ]
            commit([*parts, (SUCCESS, SUCCESS)])

    def _run(
        self, partitions: LazyPartitions[Any], schema: pa.Schema, router: Router | None, *sink: Any
    ) -> tuple[Stage, list[TaskReport]]:
        tasks = self.stages.tasks
        threads = DriverThreads(tasks.slots) if self.on_threads and not tasks.remote else None
        settings = threads, dict(self.definitions)
        recipes = [Recipe(_task, (partition, *settings, *sink)) for partition in partitions.each]
        parts = Parts(
            schema, _types(schema), recipes, partitions.size, [partitions.origin, sink], partitions.owners
        )
        # A backup would overtake a task that compiles, and stop it before its code is in the cache.
        work = Work(own=True, python=not threads, is_excused=is_compiling)
        flow = Flow.of(parts, Distribution(pinned=True), work, *partitions.titles)
        stage = self.stages.store(flow, "sorted merge by key" if router else "one-to-one", router)
        if stage.bytes > tasks.slot_memory:
            # Memory is short, and after so much work new workers cost little. An old one may hold Numba.
            tasks.release_idle()
        if threads and threads.are_left:
            self.on_threads = False
        reports = [TaskReport.from_text(summary.note) for summary in stage.summaries]
        for report in reports:
            self.counters.update(report.counters)
            self.definitions |= report.definitions
        _note_functions(reports)
        return stage, reports


def check_partitions(count: int) -> None:
    if count > MAX_PARTITIONS:
        raise InputError(f"there can be at most {MAX_PARTITIONS:,} partitions, not {count:,}")


def fetched(partitions: LazyPartitions[Item]) -> Iterator[Item]:
    """All items, in this process."""
    for partition in partitions.each:
        yield from replaced(partition, Ref, Ref.result).items()


def _note_functions(reports: Sequence[TaskReport]) -> None:
    compiled = sum((report.compiled for report in reports), Counter[tuple[str, str]]())
    interpreted = sum((report.interpreted for report in reports), Counter[tuple[str, str]]())
    for role, name in compiled + interpreted:
        note(
            "function",
            role=role,
            name=name,
            compiled=compiled[role, name],
            interpreted=interpreted[role, name],
        )


def _types(schema: pa.Schema) -> dict[str, str]:
    """No query reads these rows, so DuckDB need not be asked."""
    return dict.fromkeys(schema.names, "BLOB")


def _through(
    step: Callable[..., Iterator[Any]], partition: LazyPartition, number: int, handed: Sequence[Any]
) -> Any:
    return step(partition.items(), number, *handed)


def _task(
    partition: LazyPartition,
    threads: DriverThreads | None,
    definitions: dict[bytes, bytes],
    sink: Callable[..., Iterator[pa.RecordBatch]],
    *rest: Any,
) -> Iterator[pa.RecordBatch]:
    if threads and threads.are_left:
        threads.leave()
    driver_threads.set(threads)
    with nullcontext() if threads else _collecting_rarely(), reporting(owns_process=not threads) as report:
        report.definitions |= definitions
        yield from sink(partition.items(), *rest)
    release_freed()  # Or an idle worker would hold its last buffers while another process needs the memory.
    yield closing_note(report.as_text())


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """A task makes millions of tuples, and each collection would walk all that is alive again."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, 20, 1000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _batched(made: Iterator[bytes]) -> Iterator[pa.RecordBatch]:
    # Unlike a loop, `map` does not hold one block while the next is made.
    return map(_batch_of, made)


def _batch_of(block: bytes) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([from_bytes([block])], schema=_KEPT)


def _unbatched(bundle: Bundle) -> Iterator[memoryview]:
    for batch in bundle.batches():
        yield text_buffers(batch.column(0))[1].data  # A batch holds one block.


def _written(made: Iterator[bytes], staging: Staging, compression: str | None) -> Iterator[pa.RecordBatch]:
    name = current_report().result = os.urandom(8).hex()
    with (
        staging.create(name) as file,
        pa.CompressedOutputStream(file, compression) if compression else nullcontext(file) as sink,
    ):
        for block in made:
            sink.write(block)
    return iter(())
