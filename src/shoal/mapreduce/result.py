"""A job's pairs: kept exactly as they were yielded, and made a table when one is asked for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.dataflow.execution.flow import Distribution, Flow, Parts, Recipe, Settled, Work
from shoal.dataflow.plan.nodes import Node, Scan
from shoal.dataflow.result import Result
from shoal.errors import ProgramError
from shoal.formats.source import Reading, Source
from shoal.mapreduce.blocks import SPARE, PairBlock, size_of
from shoal.mapreduce.job import LazyPartition, LazyPartitions, MapReduceJob
from shoal.mapreduce.objects.columns import array_of, shape_of_column
from shoal.mapreduce.objects.reading import end_of_pair, pair_columns
from shoal.mapreduce.pickles import load_classes
from shoal.mapreduce.report import current_report
from shoal.mapreduce.shapes import NULL, Shape, UnfitError, arrow_type, joined, joined_all, shape_of
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.allocators import release_freed

COLUMNS = ("key", "value")
_TITLE = "the result of map_reduce"
# Less than this is converted sooner than worker processes would start.
_SMALL_BYTES = 16 << 20
_LARGEST_BLOCK = 2 << 20
#: The allocators would keep the copies of a larger block, and seldom have a use for them.
_HUGE_BYTES = 16 << 20


class Pairs(Result):
    """The columns `key` and `value`. The next job gets the Python objects themselves."""

    def __init__(self, node: Node, blocks: LazyPartitions[PairBlock], counters: Mapping[Any, int]) -> None:
        super().__init__(node, counters=counters)
        self._blocks = blocks


def blocks_of(pairs: Pairs) -> LazyPartitions[PairBlock]:
    return pairs._blocks


def result_of(job: MapReduceJob, pairs: LazyPartitions[PairBlock]) -> Pairs:
    """Run the last stage of a job."""
    size = min(8 * job.limits.block_bytes, _LARGEST_BLOCK)
    kept, reports = job.keep(pairs.through(pairs.titles[-1], _Packer(size)))
    blocks = replace(kept.through("read pairs", _blocks, job.definitions), titles=kept.titles)
    *shapes, need_python = zip(*reports, strict=True)
    types = []
    for column, found in zip(COLUMNS, shapes, strict=True):
        try:
            types.append(arrow_type(joined_all(found)))
        except UnfitError as error:
            unfit = _Unfit(f"the {column}s have {error}")
            job.stages.keep(_flow(blocks, pa.schema([]), needs_python=False))
            return Pairs(Scan(unfit), blocks, job.counters)
    flow = _flow(blocks, pa.schema(zip(COLUMNS, types, strict=True)), needs_python=any(need_python))
    job.stages.keep(flow)
    return Pairs(Settled(flow, _TITLE), blocks, job.counters)


@dataclass(frozen=True)
class _Packer:
    """Joins blocks, finds the shapes of their keys and values, and whether a table of them needs Python."""

    block_bytes: int

    def __call__(self, blocks: Iterator[PairBlock], task: int) -> Iterator[bytes]:
        load_classes(current_report().definitions)  # This step starts first, so it serves the reducer too.
        shapes, needs_python = [NULL, NULL], False

        def of_objects(objects: list[Any]) -> Shape:
            nonlocal needs_python
            needs_python = True
            return shape_of(objects)

        for data in self._joined(blocks):
            for columns in pair_columns(np.frombuffer(data, np.uint8)):
                shapes = list(
                    map(joined, shapes, (shape_of_column(column, of_objects) for column in columns))
                )
            yield data
            is_huge = len(data) > _HUGE_BYTES
            del data, columns  # or a huge pair would be held while the next is made
            if is_huge:
                release_freed()
        current_report().result = (*shapes, needs_python)

    def _joined(self, blocks: Iterator[PairBlock]) -> Iterator[bytes]:
        """They are cut by their pairs alone, so a task that is run again gives the same blocks."""
        held = bytearray()
        for block in blocks:
            at, size = 0, size_of(block)
            while at < size:
                end = end_of_pair(block, at, at + self.block_bytes - len(held))
                if len(held) + end - at < self.block_bytes:
                    held += block[at:end].data
                else:
                    # The last pair may be huge, so it is copied once, and its block is let go of first.
                    data = b"".join((held, block[at:end].data, bytes(SPARE)))
                    held.clear()
                    if end == size:
                        del block
                    yield data
                    del data
                at = end
        if held:
            yield b"".join((held, bytes(SPARE)))


def _blocks(kept: Iterator[memoryview], task: int, definitions: dict[bytes, bytes]) -> Iterator[PairBlock]:
    load_classes(definitions)
    for data in kept:
        yield np.frombuffer(data, np.uint8)
        memory.evict()  # The block may be mapped from a file.


def _flow(blocks: LazyPartitions[PairBlock], schema: pa.Schema, *, needs_python: bool) -> Flow:
    recipes = [Recipe(_batches, (schema, partition)) for partition in blocks.each]
    parts = Parts(schema, None, recipes, blocks.size, [blocks.origin], blocks.owners)
    layout = Distribution(pinned=True, numbered=True)
    if blocks.size < _SMALL_BYTES:
        return Flow.of(parts, layout)
    return Flow.of(parts, layout, Work(own=True, python=needs_python), _TITLE)


def _batches(schema: pa.Schema, partition: LazyPartition) -> Iterator[pa.RecordBatch]:
    for columns in chain.from_iterable(map(pair_columns, partition.items())):
        try:
            arrays = list(map(array_of, columns, schema.types))
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise ProgramError(f"{_TITLE} cannot be a table: {error}") from error
        memory.evict()
        yield from pa.Table.from_arrays(arrays, schema=schema).to_batches()
        del arrays


class _Unfit(Source):
    """Pairs that only another job can read."""

    label, names, reading = _TITLE, list(COLUMNS), Reading("query")

    def __init__(self, reason: str) -> None:
        self._reason = reason

    @property
    def schema(self) -> pa.Schema:
        raise self._error()

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        raise self._error()

    def _error(self) -> ProgramError:
        return ProgramError(
            f"{_TITLE} cannot be a table, because {self._reason}; yield values of one type, or pass the "
            "result to another map_reduce that makes them so"
        )
