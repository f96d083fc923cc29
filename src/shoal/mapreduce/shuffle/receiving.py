"""A reducer's end of the shuffle: its segments are checked, and merged into one stream of groups."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from shoal.dataflow.shuffle.bundles import Bundle
from shoal.errors import ProgramError
from shoal.formats.arrow.arrays import text_buffers, to_numbers
from shoal.mapreduce.blocks import GroupBlock, block_of, head_of, read_group, size_of
from shoal.mapreduce.objects.reading import group_keys
from shoal.mapreduce.shuffle.merge import merged
from shoal.mapreduce.shuffle.options import Shuffle, ShuffleLimits
from shoal.mapreduce.shuffle.value_order import with_sorted_values
from shoal.runtime.blame import brief
from shoal.runtime.memory.pieces import evicting

#: So many of each segment's keys are given to the partitioner again.
_CHECKED_KEYS = 4


def received(
    bundles: Sequence[Bundle], partition: int, tally: int, how: Shuffle, limits: ShuffleLimits
) -> Iterator[GroupBlock]:
    """A partition's groups, in order. `tally` is the number of pairs that the mappers reported for it."""
    segments: list[GroupBlock] = []
    for bundle in bundles:
        for batch in evicting(bundle.between(range(partition, partition + 1))):
            offsets, data = text_buffers(batch.column(0))
            segments += [data[start:stop] for start, stop in pairwise(offsets.tolist()) if stop > start]
            tally -= int(to_numbers(batch.column(1)).sum())
    if tally:
        raise ProgramError(
            "a mapper was run again after a loss and gave other keys than the first time; it must give equal "
            "results for equal inputs, so seed whatever is random"
        )
    if segments:
        _check_partitioner(segments, partition, how)
    yield from with_sorted_values(merged(segments, limits), how, limits)


def _check_partitioner(segments: Sequence[GroupBlock], partition: int, how: Shuffle) -> None:
    if not how.partitioner:
        return
    block = block_of(b"".join(key for segment in evicting(segments) for key in _first_keys(segment)))
    if len(strays := np.flatnonzero(np.asarray(how.partitioner(block, how.partitions or 1)) != partition)):
        # Only a user's function can waver, so the key is in the encoding of `keys`.
        shown = brief(list(group_keys(block))[strays[0]])
        raise ProgramError(
            f"the partitioner chose different partitions for the key {shown} in different calls; "
            "it must depend on the key alone, and not on Python's hash(), which differs between processes"
        )


def _first_keys(segment: GroupBlock) -> Iterator[bytes]:
    """As groups with no runs."""
    at = 0
    for _ in range(_CHECKED_KEYS):
        if at < size_of(segment):
            end = read_group(segment, at)[3]
            yield head_of(segment, at, 0).tobytes()
            at = end
