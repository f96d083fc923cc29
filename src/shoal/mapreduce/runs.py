"""A mapper's end of the shuffle: pairs are grouped in memory, and leave as sorted runs."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, islice, pairwise
from operator import eq, itemgetter

import numpy as np
import pyarrow as pa

from shoal.mapreduce.buffers import Buffer, ByKey, GroupedPairs, ListsByKey
from shoal.mapreduce.pickled_blocks import BlockKind, BlockRow, BlockSizer, Group, batch_of, pickled, rows_of
from shoal.mapreduce.report import current_report
from shoal.mapreduce.shuffle import Pair, PairBatches, Shuffle, ShuffleLimits, consume


def sorted_runs(batches: PairBatches, how: Shuffle, limits: ShuffleLimits) -> Iterator[pa.RecordBatch]:
    """A batch for each run, and a last one of tallies."""
    buffer = ListsByKey(limits.held_bytes) if how.gives_lists else Buffer(limits)
    sizer, tallies = BlockSizer(limits.block_bytes), Counter[int]()

    def flush() -> Iterator[pa.RecordBatch]:
        for held in buffer.empty():
            yield from run_of(_sorted(held, how))

    def run_of(groups: list[Group]) -> Iterator[pa.RecordBatch]:
        partitions = _partitions(groups, how)
        sizes = np.bincount(partitions, list(map(len, map(itemgetter(2), groups))))
        tallies.update({at: int(sizes[at]) for at in np.flatnonzero(sizes).tolist()})
        if how.combiner and groups:
            known = list(map(itemgetter(0), groups))
            groups = _combined(groups, how)
            if known != list(map(itemgetter(0), groups)):
                partitions = _partitions(groups, how)
                tallies.update(dict.fromkeys(partitions.tolist(), 0))
        if groups:
            yield _run(groups, partitions, sizer, how)

    def take(pairs: Iterator[Pair]) -> Iterator[pa.RecordBatch]:
        while buffer.fill(pairs):
            yield from flush()

    yield from consume(batches, take)
    yield from flush()
    current_report().tallies = dict(tallies)
    if tallies:
        filled = sorted(tallies)
        yield batch_of([BlockRow(BlockKind.TALLY, b"", pickled(tallies[at])) for at in filled], filled)


def _sorted(held: GroupedPairs, how: Shuffle) -> list[Group]:
    """`held` is used up."""
    groups = sorted(zip(how.order(held.keys), *held, strict=True), key=itemgetter(0))
    held.values.clear()
    ordered_by = list(map(itemgetter(0), groups))
    if not any(map(eq, ordered_by, islice(ordered_by, 1, None))):
        return groups
    # A dict keeps some keys apart that are one, such as two NaNs.
    joined = []
    for _, (first, *others) in groupby(groups, itemgetter(0)):
        for other in others:
            first[2].extend(other[2])
        joined.append(first)
    return joined


def _partitions(groups: list[Group], how: Shuffle) -> np.ndarray:
    keys, ordered_by = list(map(itemgetter(1), groups)), list(map(itemgetter(0), groups))
    return np.array(how.partitions_of(keys, ordered_by), np.intp)


def _combined(groups: list[Group], how: Shuffle) -> list[Group]:
    """`groups` is used up, so that its values go as the combiner's come."""
    assert how.combiner
    groups.reverse()
    taken = (groups.pop() for _ in range(len(groups)))
    batches = how.combiner((key, iter(how.arranged(values))) for _, key, values in taken)
    buffer = ListsByKey() if how.gives_lists else ByKey()
    for _ in consume(batches, lambda pairs: iter([buffer.fill(pairs)])):
        pass
    return _sorted(buffer.take(), how)


def _run(groups: list[Group], partitions: np.ndarray, sizer: BlockSizer, how: Shuffle) -> pa.RecordBatch:
    order = np.argsort(partitions, kind="stable")
    filled, starts = np.unique(partitions[order], return_index=True)
    rows: list[BlockRow] = []
    owners: list[int] = []
    for partition, (start, stop) in zip(filled.tolist(), pairwise([*starts, len(order)]), strict=True):
        rows += rows_of(map(groups.__getitem__, order[start:stop].tolist()), sizer, how.arranged)
        owners += [partition] * (len(rows) - len(owners))
    return batch_of(rows, owners)
