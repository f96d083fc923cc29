"""A job's steps, one after another. Between them, the lines are kept as blocks.

Each task starts a new interpreter, so a stage has as few tasks as will keep all cores busy.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, cast

from shoal.dataflow.execution.stages import Stages
from shoal.mapreduce.compat.lines import KeySplitter
from shoal.mapreduce.compat.mrjob.inputs import input_files
from shoal.mapreduce.compat.mrjob.plan import JobPlan, PlannedStep
from shoal.mapreduce.compat.mrjob.task import StepCombiner, StepMapper, StepReducer
from shoal.mapreduce.job import LazyPartitions, MapReduceJob, fetched
from shoal.mapreduce.shuffle.options import Shuffle
from shoal.mapreduce.splits import split_files


def run(plan: JobPlan, show: Callable[[Iterable[Any]], None]) -> Sequence[Counter[Hashable]]:
    """Gives each step's counters. `show` gets the output's blocks, if they are to be printed."""
    inputs, counters = input_files(plan.inputs), []
    with Stages() as stages:
        size = 1 + sum(file.size for file in inputs) if plan.steps[0].reads_whole_files else None
        lines: LazyPartitions[Any] = split_files(stages, inputs, size, combined=True)
        files = stages.tasks.put(plan.files)
        for number, step in enumerate(plan.steps, 1):
            job = MapReduceJob(stages, on_threads=True)
            lines = _through(job, step, f"step {number}", lines, files)
            is_last = number == len(plan.steps)
            if not is_last or plan.prints_output:
                lines = cast(LazyPartitions[Any], job.keep(lines)[0])
            if is_last and plan.output:
                job.write(lines, plan.output)
            counters.append(job.counters)
        if plan.prints_output:
            show(fetched(lines))
    return counters


def _through(
    job: MapReduceJob, step: PlannedStep, title: str, lines: LazyPartitions[Any], files: Any
) -> LazyPartitions[Any]:
    mapper, combiner, reducer = map(step.parts.get, ("mapper", "combiner", "reducer"))
    last = reducer or combiner
    cut = KeySplitter(sorts_tab=last.sort_values) if last else None
    mapped = lines.through(f"{title}: map", StepMapper(mapper, cut, not lines.size), files)
    if not (last and cut):
        return mapped
    combine = StepCombiner(combiner, cut) if combiner else None
    reducers = step.reducers or min(job.stages.partitions_for(mapped.size), job.stages.tasks.slots)
    groups = job.shuffle(mapped, Shuffle(reducers, None, combine, last.sort_values))
    return groups.through(f"{title}: reduce", StepReducer(reducer, not groups.size), files)
