"""Turns the workers' own dictionaries into one directory, by a sample sort, and finds ids in a directory.

Samples of the edges' ends decide the ranges, so that the workers keep about equal vertices plus edges. Each
range is cut into *parts*, and a few parts of every range travel at a time, so that little is in flight. What
arrives for a part is a sorted run from each worker, and the keeper merges those.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import to_numbers, whole
from shoal.formats.arrow.long_columns import Collector, row_bytes
from shoal.graph.ids.conversion import converted, joined
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.ids.directory import IdDirectory, directory_of
from shoal.graph.ids.merging import merge
from shoal.graph.ids.numbering import Numbering
from shoal.graph.ids.table import check_vertex_count
from shoal.graph.tuning import tuning
from shoal.jit.indexes import MAX_VERTICES, NO_GLOBAL_INDEX, NO_INDEX, GlobalIndex, GlobalIndexes, LocalIndex
from shoal.runtime.engine import current_engine
from shoal.runtime.events import report
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.allocators import release_freed
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import evicting, fill, pieces
from shoal.runtime.threads import parallel_map

#: From each worker, of its edges and of its ids. The ranges are then even to about 2%.
_SAMPLES = 2048
#: Long ids get fewer samples, since every worker gets those of all.
_SAMPLE_BYTES, _FEWEST_SAMPLES = 1 << 18, 16
#: Merging takes several times what has arrived, so even ids that would fit one wave travel in many.
_FEWEST_WAVES = 16

#: The number of a part of this worker's range, and the runs that arrived for it.
_Arrival = tuple[int, list[pa.Array]]


class Sample(NamedTuple):
    ids: pa.Array
    #: How many vertices or ends of edges each of them stands for.
    work: float


def wave_bytes() -> int:
    """How much of its ids a worker has in flight."""
    return max(1, min(tuning.get().wave_bytes // 8, memory.window() // 4))


def sample_of(ids: IdDictionary, ends: Sequence[np.ndarray], new_indexes: np.ndarray | None = None) -> Sample:
    """Of the ids that some arrays of indexes name. `new_indexes` are as `converted` gives them."""
    starts = np.cumsum([0, *map(len, ends)])
    positions = _spread(int(starts[-1]), 2 * _sample_count(ids))
    spans = pairwise(np.searchsorted(positions, starts).tolist())
    found = [
        array[positions[slice(*span)] - start]
        for array, start, span in evicting(zip(ends, starts, spans, strict=False))
    ]
    indexes = np.concatenate([np.empty(0, LocalIndex), *found])
    indexes = indexes if new_indexes is None else take(new_indexes, indexes)
    return Sample(whole(ids.take(indexes[indexes != NO_INDEX])), starts[-1] / max(1, len(positions)))


def examples_of(ids: IdDictionary, place: str, *, untyped: bool) -> IdDictionary:
    """A collective. A few of all workers' ids, which have the type that one machine would give them all."""
    everyones = communicator().all_gather(
        whole(ids.take(np.array([0, *_extremes(ids.values)] if len(ids) else [], np.int64)))
    )
    if not any(map(len, everyones)):
        return IdDictionary(everyones[0])
    numbering = Numbering()
    for some in filter(len, everyones):
        numbering.add([some], [place], untyped=untyped)
    return numbering.finish()


def sort_together(ids: IdDictionary, ends: Sample, arrow_type: pa.DataType) -> tuple[IdDirectory, np.ndarray]:
    """A collective. Returns a directory of this type, and the global index of each of `ids`.

    The indexes have 32 bits if that is enough. `ends` must have been `converted` to the type. `ids` is freed
    before the directory is made, unless the caller still refers to it.
    """
    ids, new_indexes = converted(ids, arrow_type)
    release_freed()
    parts, step = _part_counts(ids)
    cuts = _even_cuts(ids, ends, parts)
    kept, count = Collector(), 0

    def keep(arrivals: list[_Arrival]) -> Iterator[list[np.ndarray]]:
        nonlocal count
        for distinct, places in parallel_map(lambda arrival: merge(arrival[1]), arrivals):
            check_vertex_count(count + len(distinct))
            yield [some + LocalIndex(count) for some in places]
            count += len(kept.add(distinct))

    rows = _ask_keepers(ids, cuts, step, keep)
    del ids
    release_freed()
    own, kept = joined(kept.chunks, arrow_type), Collector()
    release_freed()
    directory = directory_of(IdDictionary(own))
    if directory.bounds[-1] <= MAX_VERTICES:
        for first, span in zip(directory.bounds.tolist(), pairwise(cuts[::parts]), strict=False):
            fill(own_rows := rows[slice(*span)], partial(_plus, first, own_rows))
    else:
        rows = _global_indexes(directory, rows, cuts[::parts])
    return directory, rows if new_indexes is None else take(rows, new_indexes)


def find_together(directory: IdDictionary, ids: IdDictionary) -> GlobalIndexes:
    """A collective. The global index of each of these ids, or NO_GLOBAL_INDEX.

    They must have been `converted` to the directory's type.
    """
    group, own = communicator(), directory.own
    counts, most_searches = zip(*group.all_gather((len(ids), own.most_searches)), strict=True)
    are_few = sum(counts) <= max(most_searches)
    parts, step = (1, 1) if are_few else _part_counts(ids, own)
    spans = list(pairwise(len(own) * part // parts for part in range(parts + 1)))
    cuts = [len(ids)]
    for firsts in reversed(group.all_gather([own[start] if start < stop else None for start, stop in spans])):
        for first in evicting(reversed(firsts)):
            cuts.append(cuts[-1] if first is None else bisect_left(ids, first))
    cuts.reverse()

    def find(arrival: _Arrival) -> list[np.ndarray]:
        (start, stop), runs = spans[arrival[0]], arrival[1]
        if are_few:
            return [found for run in runs if (found := own.search(run)) is not None]
        distinct, (known, *places) = merge([own.values[start:stop], *runs])
        rows = np.full(len(distinct), NO_INDEX, LocalIndex)
        rows[known] = np.arange(start, stop)
        return [rows[some] for some in places]

    rows = _ask_keepers(ids, cuts, step, lambda arrivals: iter(parallel_map(find, arrivals)))
    return _global_indexes(directory, rows, cuts[::parts])


def _part_counts(*dictionaries: IdDictionary) -> tuple[int, int]:
    """A collective. Into how many parts each range is cut, and how many travel at a time: one per thread."""
    size, count = sum(ids.values.nbytes for ids in dictionaries), sum(map(len, dictionaries))
    grains = max(count, size // 32) // tuning.get().grain
    waves = (
        min(max(size // wave_bytes(), _FEWEST_WAVES), grains // 4, memory.most_pieces(), _SAMPLES // 16) + 1
    )
    threads = min(current_engine().workers, grains + 1)
    waves, threads = np.max(communicator().all_gather((waves, threads)), axis=0).tolist()
    return waves * threads, threads


def _even_cuts(ids: IdDictionary, ends: Sample, parts: int) -> list[int]:
    """A collective. Where among these ids each part of each worker's range starts, and then their number."""
    spread = _spread(len(ids), _sample_count(ids))
    own = [ends, Sample(whole(ids.take(spread)), len(ids) / max(1, len(spread)))]
    samples = [sample for sample in chain(*communicator().all_gather(own)) if len(sample.ids)]
    count = parts * communicator().size
    if not len(ids):
        return [0] * (count + 1)
    # Every worker puts the same samples in the same order, and so finds the same splitters.
    numbering = Numbering()
    codes = [numbering.add([some], [""], untyped=False)[0] for some, _ in samples]
    splitters = numbering.finish()
    weights = np.concatenate([np.full(len(some), work) for some, work in samples])
    work = np.cumsum(np.bincount(np.concatenate(codes), weights))
    shares = np.searchsorted(work, work[-1] * np.arange(1, count) / count).tolist()
    return [0, *(bisect_left(ids, splitters[share]) for share in evicting(shares)), len(ids)]


def _ask_keepers(
    ids: IdDictionary,
    cuts: list[int],
    step: int,
    answer: Callable[[list[_Arrival]], Iterator[list[np.ndarray]]],
) -> np.ndarray:
    """The row of each id on its keeper, or NO_INDEX. `answer` gives the rows for the runs of each part."""
    group = communicator()
    parts, rows = (len(cuts) - 1) // group.size, memory.empty(len(ids), LocalIndex)
    fill(rows[: cuts[0]], lambda _: NO_INDEX)

    def span_of(rank: int, part: int) -> slice:
        return slice(*cuts[rank * parts + part :][:2])

    def runs_from(first: int) -> Iterator[tuple[int, tuple[int, pa.Array]]]:
        for rank in range(group.size):
            for part in range(first, first + step):
                if len(run := ids.values[span_of(rank, part)]):
                    # Copied, since a slice would be sent with the whole of its array.
                    yield rank, (part, pa.concat_arrays([run]))

    for first in evicting(range(0, parts, step)):
        report("merging ids", first, parts)
        arrived: dict[int, dict[int, pa.Array]] = {}
        for rank, stream in enumerate(group.all_to_all(runs_from(first))):
            for part, run in stream:
                arrived.setdefault(part, {})[rank] = run
        answers = answer([(part, [*arrived[part].values()]) for part in sorted(arrived)])
        replies = [
            (rank, (part, found))
            for part, by_rank in zip(sorted(arrived), list(answers), strict=True)
            for rank, found in zip(arrived[part], by_rank, strict=True)
        ]
        for rank, stream in enumerate(group.all_to_all(replies)):
            for part, found in stream:
                rows[span_of(rank, part)] = found
    return rows


def _global_indexes(directory: IdDictionary, rows: np.ndarray, cuts: list[int]) -> GlobalIndexes:
    """From rows on the keepers, whose ranges start at `cuts`."""
    indexes = memory.empty(len(rows), GlobalIndex)
    for first, (start, stop) in zip(directory.bounds, pairwise([0, *cuts[1:]]), strict=False):
        fill(indexes[start:stop], partial(_from_row, first, rows[start:stop]))
    return indexes


def _plus(first: int, rows: np.ndarray, span: slice) -> np.ndarray:
    return rows[span] + LocalIndex(first)


def _from_row(first: GlobalIndex, rows: np.ndarray, span: slice) -> GlobalIndexes:
    return np.where(rows[span] == NO_INDEX, NO_GLOBAL_INDEX, first + rows[span])


def _sample_count(ids: IdDictionary) -> int:
    return min(_SAMPLES, max(_FEWEST_SAMPLES, _SAMPLE_BYTES // row_bytes(ids.values)))


def _spread(count: int, most: int) -> np.ndarray:
    """A position in each of so many equal spans: not always its first, since an input may have a period."""
    bounds = np.arange(min(count, most) + 1) * count // max(1, min(count, most))
    return bounds[:-1] + np.arange(len(bounds) - 1) * 2654435761 // 1024 % np.diff(bounds)


def _extremes(ids: pa.Array) -> list[int]:
    """Where the least and the greatest integers are, since they decide which type can hold all."""
    if pa.types.is_struct(ids.type):
        return [*chain(*map(_extremes, ids.flatten()))]
    if not pa.types.is_integer(ids.type):
        return []
    numbers = to_numbers(ids)
    found = [
        span.start + int(pick(numbers[span])) for span in pieces(len(ids)) for pick in (np.argmin, np.argmax)
    ]
    return [min(found, key=numbers.__getitem__), max(found, key=numbers.__getitem__)]
