"""A reducer's end of the shuffle: sorted runs are merged into one stream of groups."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice
from operator import itemgetter
from reprlib import repr as brief
from typing import Any, NamedTuple

from shoal.dataflow.execution.streams import spool
from shoal.dataflow.shuffle.bundles import Bundle
from shoal.errors import ProgramError
from shoal.mapreduce.pickled_blocks import (
    SCHEMA,
    BlockKind,
    BlockRow,
    BlockSizer,
    Group,
    LongValues,
    batch_of,
    rows_in,
    rows_of,
    unpickled,
)
from shoal.mapreduce.shuffle import Groups, Shuffle, ShuffleLimits

_SORT_KEY = itemgetter(0)
_SPOOLED_BLOCKS = 16


class _Block(NamedTuple):
    first: bytes
    groups: Any
    #: The blocks in which its last group goes on.
    more: list[Any]


_Run = list[_Block]


def merged(
    bundles: Sequence[Bundle], partition: int, tally: int, how: Shuffle, limits: ShuffleLimits
) -> Groups:
    """A partition's groups, in order. `tally` is the number of pairs that the mappers reported for it."""
    runs = []
    for bundle in bundles:
        for batch in bundle.between(range(partition, partition + 1)):
            rows = list(rows_in(batch))
            if rows[0].kind == BlockKind.TALLY:
                tally -= unpickled(rows[0].block)
            else:
                runs.append(_run_of(iter(rows)))
    if tally:
        raise ProgramError(
            "a mapper was run again after a loss and gave other keys than the first time; it must give equal "
            "results for equal inputs, so seed whatever is random"
        )
    while len(runs) > limits.fan_in:
        some = (runs[start : start + limits.fan_in] for start in range(0, len(runs), limits.fan_in))
        runs = [
            _spooled(_groups(merging, partition, how), how, limits) if len(merging) > 1 else merging[0]
            for merging in some
        ]
    for _, key, values in _groups(runs, partition, how):
        yield key, iter(how.arranged(values) if how.sort_values and type(values) is list else values)


def _run_of(rows: Iterator[BlockRow]) -> _Run:
    run: _Run = []
    for kind, first, block in rows:
        if kind == BlockKind.GROUPS:
            run.append(_Block(first, block, []))
        else:
            run[-1].more.append(block)
    return run


def _spooled(groups: Iterator[Group], how: Shuffle, limits: ShuffleLimits) -> _Run:
    rows = rows_of(groups, BlockSizer(limits.block_bytes), how.arranged)
    pieces = iter(lambda: list(islice(rows, _SPOOLED_BLOCKS)), [])
    table = spool(SCHEMA, (batch_of(piece, [0] * len(piece)) for piece in pieces))
    return _run_of(chain.from_iterable(map(rows_in, table.to_batches())))


def _groups(runs: Sequence[_Run], partition: int, how: Shuffle) -> Iterator[Group]:
    for batch in _sorted_batches(runs, partition, how):
        if len(runs) == 1:
            yield from batch
            continue
        for _, (first, *others) in groupby(batch, _SORT_KEY):
            yield (*first[:2], _joined([first[2], *map(itemgetter(2), others)], how)) if others else first


def _sorted_batches(runs: Sequence[_Run], partition: int, how: Shuffle) -> Iterator[list[Group]]:
    """Sorted lists, in which equal keys are side by side in the order of their runs.

    Blocks are read in order of their first keys. Whatever lies below the next block's is then complete.
    """
    held: list[list[Group]] = [[] for _ in runs]
    blocks = sorted(((block.first, at, block) for at, run in enumerate(runs) for block in run), key=_SORT_KEY)
    step = max(1, len(runs) // 2)
    for count, (first, at, block) in enumerate(blocks):
        if count % step == 0:
            batch = []
            for groups in held:
                cut = bisect_left(groups, first, key=_SORT_KEY)
                batch += groups[:cut]
                del groups[:cut]
            batch.sort(key=_SORT_KEY)
            yield batch
        held[at] += _groups_in(block, partition, how)
    yield sorted(chain.from_iterable(held), key=_SORT_KEY)


def _groups_in(block: _Block, partition: int, how: Shuffle) -> list[Group]:
    groups: list[Group] = unpickled(block.groups)
    if block.more:
        groups[-1] = (*groups[-1][:2], LongValues(block.more))
    key = groups[0][1]
    if how.partitioner and how.partitions_of([key], [block.first]) != [partition]:
        raise ProgramError(
            f"the partitioner chose different partitions for the key {brief(key)} in different calls; "
            "it must depend on the key alone, and not on Python's hash(), which differs between processes"
        )
    return groups


def _joined(parts: list[Any], how: Shuffle) -> Any:
    if LongValues not in map(type, parts):
        return list(chain.from_iterable(parts))
    if not how.sort_values:
        return chain.from_iterable(parts)
    return heapq.merge(
        *(how.arranged(part) if type(part) is list else part for part in parts), key=how.value_key
    )
