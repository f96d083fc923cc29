"""MapReduce with Python functions."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from shoal.dataflow import arguments
from shoal.dataflow.execution.flow import Recipe
from shoal.dataflow.execution.stages import Stages
from shoal.dataflow.inputs import read, table
from shoal.dataflow.plan.operators import name_of
from shoal.dataflow.result import Result
from shoal.dataflow.table import job_of, read_from
from shoal.errors import InputError, ProgramError
from shoal.formats.fs.files import find_files, paths_of
from shoal.formats.fs.input_file import InputFile
from shoal.formats.open import binary_format
from shoal.formats.options import ReadOptions
from shoal.formats.unread import refuse_container
from shoal.mapreduce.calls import (
    SKIPPED,
    Function,
    Mapper,
    Partitioner,
    Reducer,
    check_function,
    too_many_skipped,
)
from shoal.mapreduce.compiled.policy import Patience
from shoal.mapreduce.compiled.steps import CompilingMapper, CompilingReducer
from shoal.mapreduce.job import LazyPartition, LazyPartitions, MapReduceJob, check_partitions
from shoal.mapreduce.records import Batch, Lines, earlier_pairs, table_rows
from shoal.mapreduce.result import Pairs, blocks_of, result_of
from shoal.mapreduce.shuffle.options import Shuffle, ValueOrder
from shoal.mapreduce.splits import split_files
from shoal.runtime.sizes import parse_size

_LINES = "read lines"


def run_job(
    source: Any,
    mapper: Function,
    reducer: Function | None,
    *,
    combiner: Function | None,
    partitions: int | None,
    partitioner: Callable[..., int] | None,
    sort_values: bool | Callable[[Any], Any],
    split_size: int | str | None,
    encoding: str | None,
    skip_records: int,
    in_driver: bool,
) -> Result:
    """The work of `map_reduce`, which describes the arguments. `in_driver` lets the functions run here."""
    check_function("mapper", mapper)
    how = _shuffle(reducer, combiner, partitions, partitioner, sort_values)
    skip_records = arguments.whole_number(skip_records, "skip_records", 0)
    with _records(source, split_size, encoding, combiner is not None) as (stages, records, paths):
        # Other records than lines may be the user's objects, or come from the user's code.
        job = MapReduceJob(stages, on_threads=in_driver and records.titles == (_LINES,))
        patience = Patience.for_job(records.size, is_mapper=True)
        mapping = CompilingMapper(Mapper(mapper, skip_records, bool(reducer)), patience)
        pairs = records.through(f"map with {name_of(mapper)}", mapping)
        if reducer:
            patience = Patience.for_job(records.size, is_mapper=False)
            if combiner:
                how = replace(how, combiner=CompilingReducer(Reducer(combiner, is_combiner=True), patience))
            groups = job.shuffle(pairs, how)
            _check_skipped(job, skip_records)
            reducing = CompilingReducer(Reducer(reducer), patience)
            pairs = groups.through(f"reduce with {name_of(reducer)}", reducing)
        result = result_of(job, pairs)
        result._node.read_from = paths
        _check_skipped(job, skip_records)
        return result


def _shuffle(reducer: Any, combiner: Any, partitions: Any, partitioner: Any, sort_values: Any) -> Shuffle:
    functions = {"reducer": reducer, "combiner": combiner, "partitioner": partitioner}
    for role, function in functions.items():
        if function is not None:
            check_function(role, function)
    if not isinstance(sort_values, bool) and not callable(sort_values):
        raise InputError(f"sort_values must be True, False or a function, not {sort_values!r}")
    if partitions is not None:
        check_partitions(partitions := arguments.whole_number(partitions, "partitions", 1))
    options = functions | {"partitions": partitions, "sort_values": sort_values}
    if reducer is None and (given := [name for name, value in options.items() if value]):
        raise InputError(f"{given[0]} needs a reducer: without one, nothing is grouped")
    chooser = partitioner and Partitioner(partitioner)
    if chooser and partitions is None and not chooser.takes_count:
        raise InputError("a partitioner that takes only the key needs partitions=")
    order = ValueOrder(sort_values if callable(sort_values) else None) if sort_values else False
    return Shuffle(partitions, partitioner=chooser, sort_values=order)


def _check_skipped(job: MapReduceJob, limit: int) -> None:
    """Each task knows only of its own."""
    if limit and job.counters[SKIPPED] > limit:
        raise ProgramError(f"{too_many_skipped(limit)}: {job.counters[SKIPPED]:,} in all")


@contextmanager
def _records(
    source: Any, split_size: Any, encoding: str | None, combined: bool
) -> Iterator[tuple[Stages, LazyPartitions[Batch], frozenset[str]]]:
    files = _text_files(source)
    if files:
        lines = Lines(ReadOptions(encoding=encoding).encoding or "utf-8")
        size = None if split_size is None else parse_size(str(split_size), "split_size")
        with Stages() as stages:
            splits = split_files(stages, files, size, together=True, combined=combined, as_text=lines.text_of)
            yield stages, splits.through(_LINES, lines), paths_of(files)
    elif split_size is not None or encoding is not None:
        raise InputError("split_size and encoding are for text files; repartition(n) cuts a table")
    elif isinstance(source, Pairs):
        with Stages() as stages:
            yield stages, blocks_of(source).through("read pairs", earlier_pairs), read_from(source)
    else:
        with job_of(given := table(source) if files is None else read(source)) as job:
            flow = job.spread()
            parts = flow.parts()
            each = [LazyPartition(Recipe.batches, (recipe,)) for recipe in parts.recipes]
            rows: LazyPartitions[Any] = LazyPartitions(each, parts.size, parts, parts.owners, flow.steps)
            yield job.stages, rows.through("read rows", table_rows), read_from(given)


def _text_files(source: Any) -> Sequence[InputFile] | None:
    """None if it names no files, and empty if they hold tables."""
    named = arguments.several(source)
    if not all(isinstance(path, str | os.PathLike) for path in named):
        return None
    files = find_files(source)
    if any(map(binary_format, files)):
        return []
    for file in files:
        refuse_container(file)
    return files
