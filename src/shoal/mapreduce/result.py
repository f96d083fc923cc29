"""A job's pairs: kept exactly as they were yielded, and made a table when one is asked for."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa

from shoal.dataflow.execution.flow import Distribution, Flow, Parts, Recipe, Settled, Work
from shoal.dataflow.plan.nodes import Node, Scan
from shoal.dataflow.result import Result
from shoal.errors import ProgramError
from shoal.formats.source import Reading, Source
from shoal.mapreduce.job import LazyPartition, LazyPartitions, MapReduceJob
from shoal.mapreduce.pickled_blocks import BlockSizer, unpickled
from shoal.mapreduce.report import current_report
from shoal.mapreduce.shapes import NULL, UnfitError, arrow_type, joined, joined_all, shape_of
from shoal.mapreduce.shuffle import Pair, PairBatches, consume
from shoal.mapreduce.values import ATOMS, snapshot

COLUMNS = ("key", "value")
_TITLE = "the result of map_reduce"
# Less than this is converted sooner than worker processes would start.
_SMALL_BYTES = 16 << 20


class Pairs(Result):
    """The columns `key` and `value`. The next job gets the Python objects themselves."""

    def __init__(self, node: Node, blocks: LazyPartitions[memoryview], counters: Mapping[Any, int]) -> None:
        super().__init__(node, counters=counters)
        self._blocks = blocks


def blocks_of(pairs: Pairs) -> LazyPartitions[memoryview]:
    """Each is a pickle of a list of keys and a list of values."""
    return pairs._blocks


def result_of(job: MapReduceJob, batches: LazyPartitions[Any]) -> Pairs:
    """Run the last stage of a job."""
    blocks, shapes = job.keep(batches.through(batches.titles[-1], _Packer(job.limits.block_bytes)))
    types = []
    for column, found in zip(COLUMNS, zip(*shapes, strict=True), strict=True):
        try:
            types.append(arrow_type(joined_all(found)))
        except UnfitError as error:
            unfit = _Unfit(f"the {column}s have {error}")
            job.stages.keep(_flow(blocks, pa.schema([])))
            return Pairs(Scan(unfit), blocks, job.counters)
    flow = _flow(blocks, pa.schema(zip(COLUMNS, types, strict=True)))
    job.stages.keep(flow)
    return Pairs(Settled(flow, _TITLE), blocks, job.counters)


class _Packer:
    def __init__(self, block_bytes: int) -> None:
        self._block_bytes = block_bytes

    def __call__(self, batches: PairBatches, task: int) -> Iterator[bytes]:
        sizer, shapes = BlockSizer(8 * self._block_bytes), [NULL, NULL]
        keys: list[Any] = []
        values: list[Any] = []

        def block() -> bytes:
            shapes[:] = map(joined, shapes, map(shape_of, (keys, values)))
            packed = sizer.pickled((keys, values), len(keys))
            keys.clear()
            values.clear()
            return packed

        def take(pairs: Iterator[Pair]) -> Iterator[bytes]:
            while True:
                for key, value in islice(pairs, sizer.objects - len(keys)):
                    keys.append(key if type(key) in ATOMS else snapshot(key))
                    values.append(value if type(value) in ATOMS else snapshot(value))
                if len(keys) < sizer.objects:
                    return
                yield block()

        yield from consume(batches, take)
        if keys:
            yield block()
        current_report().result = shapes


def _flow(blocks: LazyPartitions[memoryview], schema: pa.Schema) -> Flow:
    recipes = [Recipe(_batches, (schema, partition)) for partition in blocks.each]
    parts = Parts(schema, None, recipes, blocks.size, [blocks.origin], blocks.owners)
    layout = Distribution(pinned=True, numbered=True)
    if blocks.size < _SMALL_BYTES:
        return Flow.of(parts, layout)
    return Flow.of(parts, layout, Work(own=True, python=True), _TITLE)


def _batches(schema: pa.Schema, partition: LazyPartition) -> Iterator[pa.RecordBatch]:
    for block in partition.items():
        try:
            columns = list(map(pa.array, unpickled(block), schema.types))
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise ProgramError(f"{_TITLE} cannot be a table: {error}") from error
        yield from pa.Table.from_arrays(columns, schema=schema).to_batches()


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
