"""Sorted runs of groups, as pickled blocks that are small enough for many runs to be merged at once.

A run is Arrow rows in order of partition and key. Each row has a block and the block's first sort key, so
a merge knows when it needs a block without reading it. A long group goes on in the next rows.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_bytes, from_numbers, text_buffers, to_numbers
from shoal.runtime.memory import manager as memory
from shoal.runtime.serialize.pickling import Packed, pack, unpack

#: A sort key, the key itself, and its values: a list, or for a long group any iterable.
Group = tuple[bytes, Any, Any]

SCHEMA = pa.schema(
    {"kind": pa.uint8(), "first": pa.large_binary(), "block": pa.large_binary(), "shoal:bucket": pa.uint16()}
)
# An unpickled value takes about this much more than its pickle, and a group as much as four values.
_OBJECT_BYTES, _GROUP_OBJECTS = 48, 4


class BlockKind(IntEnum):
    GROUPS = 0
    #: More values of the last group.
    MORE = 1
    #: How many pairs a mapper gave for the partition.
    TALLY = 2


class BlockRow(NamedTuple):
    kind: int
    first: bytes
    block: Any


def pickled(value: object) -> bytes:
    return pack(value, "a key or a value", snapshot=True).data


def unpickled(block: Any) -> Any:
    value = unpack(Packed(block, []))
    memory.evict()  # the block may be mapped from a file
    return value


class BlockSizer:
    """Learns from each block how many objects make one of a given size."""

    def __init__(self, block_bytes: int) -> None:
        self._block_bytes = block_bytes
        self.objects = 8

    def pickled(self, value: object, objects: int) -> bytes:
        block = pickled(value)
        fitting = self._block_bytes * objects // (len(block) + objects * _OBJECT_BYTES)
        self.objects = max(1, min(fitting, 4 * self.objects))
        return block


def rows_of(groups: Iterable[Group], sizer: BlockSizer, arrange: Callable[[Any], Any]) -> Iterator[BlockRow]:
    """`arrange` puts a list of values in order. Short groups can wait for the merge to do that."""
    held: list[Group] = []
    objects = 0
    for group in groups:
        values = group[2]
        if type(values) is list and len(values) <= sizer.objects:
            held.append(group)
            objects += len(values) + _GROUP_OBJECTS
            if objects < sizer.objects:
                continue
            rest: Iterator[Any] = iter(())
        else:
            held.append((*group[:2], []))
            objects += _GROUP_OBJECTS
            rest = iter(arrange(values) if type(values) is list else values)
        yield BlockRow(BlockKind.GROUPS, held[0][0], sizer.pickled(held, objects))
        held, objects = [], 0
        while piece := list(islice(rest, sizer.objects)):
            yield BlockRow(BlockKind.MORE, b"", sizer.pickled(piece, len(piece)))
    if held:
        yield BlockRow(BlockKind.GROUPS, held[0][0], sizer.pickled(held, objects))


def batch_of(rows: Sequence[BlockRow], partitions: Sequence[int]) -> pa.RecordBatch:
    kinds, firsts, blocks = zip(*rows, strict=True)
    columns = [
        from_numbers(np.array(kinds, np.uint8)),
        from_bytes(firsts),
        from_bytes(blocks),
        from_numbers(np.array(partitions, np.uint16)),
    ]
    return pa.RecordBatch.from_arrays(columns, schema=SCHEMA)


def rows_in(batch: pa.RecordBatch) -> Iterator[BlockRow]:
    """The blocks stay where they are."""
    kinds, firsts, blocks, _ = batch.columns
    return map(BlockRow, to_numbers(kinds).tolist(), map(bytes, views_of(firsts)), views_of(blocks))


def views_of(column: pa.Array) -> Iterator[memoryview]:
    offsets, data = text_buffers(column)
    bounds = offsets.tolist()
    return map(data.data.__getitem__, map(slice, bounds, bounds[1:]))


class LongValues:
    """A group's values in one run, in order, read a block at a time."""

    def __init__(self, blocks: Sequence[Any]) -> None:
        self._blocks = blocks

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(map(unpickled, self._blocks))
