"""Turns the workers' own dictionaries into one directory, by a sample sort.

Samples of the edges' ends decide the ranges, so that the workers keep about equal vertices plus edges.
"""

from bisect import bisect_left
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import to_numbers, whole
from shoal.formats.arrow.long_columns import concatenated, slices
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.ids.directory import IdDirectory
from shoal.graph.ids.numbering import Numbering
from shoal.graph.ids.runs import recode
from shoal.graph.storage.edges import EdgeList
from shoal.jit.indexes import GlobalIndex, GlobalIndexes, LocalIndex
from shoal.runtime.events import report
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import concatenate, evicting

#: From each worker, of its edges and of its ids. The ranges are then even to about 2%.
_SAMPLES = 2048


def sort_together(
    ids: IdDictionary, edges: EdgeList, place: str, *, untyped: bool
) -> tuple[IdDirectory, GlobalIndexes]:
    """A collective. Returns the directory, and the global index of each local one.

    If another worker's ids change the order of these, as text does to integers, `edges` are recoded.
    """
    report("merging ids")
    group = communicator()
    samples, work = _all_samples(ids, edges, place, untyped)
    if ids.type != samples.type:
        ids = _converted(ids, edges, samples.type)
    shares = np.searchsorted(np.cumsum(work), work.sum() * np.arange(1, group.size) / group.size)
    cuts = [bisect_left(ids, samples[share]) if len(ids) else 0 for share in shares.tolist()]
    runs = (ids.values[start:stop] for start, stop in pairwise([0, *cuts, len(ids)]))
    # Copied, since a slice would be sent with the whole of its array.
    sent = ((rank, pa.concat_arrays([some])) for rank, run in enumerate(runs) for some in slices(run))
    numbering = Numbering()
    numbering.add([samples.values[:0]], [place], untyped=False)
    rows = [
        (rank, numbering.add([some], [place], untyped=False)[0])
        for rank, stream in enumerate(group.all_to_all(sent))
        for some in evicting(stream)
    ]
    directory = IdDirectory(of_one_type(numbering.finish()))
    indexes, done = memory.empty(len(ids), GlobalIndex), 0
    for first, stream in zip(directory.bounds, group.all_to_all(rows), strict=False):
        for some in evicting(stream):
            np.add(some, first, out=indexes[done : done + len(some)])
            done += len(some)
    return directory, indexes


def of_one_type(own: IdDictionary) -> IdDictionary:
    """A collective. If one worker's ids need offsets of 64 bits, all get them."""
    types = communicator().all_gather(own.type)
    return (
        IdDictionary(concatenated(pa.chunked_array([own.values]), wide))
        if (wide := _widest(types)) != own.type
        else own
    )


def _widest(types: list[pa.DataType]) -> pa.DataType:
    if pa.types.is_struct(types[0]):
        parts = zip(*types, strict=True)
        return pa.struct([(fields[0].name, _widest([field.type for field in fields])) for fields in parts])
    return next(
        (kind for kind in types if kind in (pa.large_string(), pa.large_binary(), pa.uint64())), types[0]
    )


def _all_samples(
    ids: IdDictionary, edges: EdgeList, place: str, untyped: bool
) -> tuple[IdDictionary, np.ndarray]:
    """Some ids of all workers, sorted and in a type that suits all, and the work that each stands for."""
    ends, spread = edges.take(_spread(len(edges))).reshape(-1), _spread(len(ids))
    extremes = np.array(_extremes(ids.values) if len(ids) else [], np.int64)
    counts = [len(ends), len(spread), len(extremes)]
    work = np.repeat([2 * len(edges) / max(1, counts[0]), len(ids) / max(1, counts[1]), 0], counts)
    own = whole(ids.take(np.concatenate([ends, spread, extremes]))), work
    everyones = communicator().all_gather(own)
    found = [pair for pair in everyones if len(pair[0])] or everyones[:1]
    numbering = Numbering()
    codes = [numbering.add([some], [place], untyped=untyped and bool(len(some)))[0] for some, _ in found]
    samples = numbering.finish()
    return samples, np.bincount(
        np.concatenate(codes), np.concatenate([work for _, work in found]), len(samples)
    )


def _spread(count: int) -> np.ndarray:
    samples = min(count, _SAMPLES)
    return np.arange(samples) * count // max(1, samples)


def _extremes(ids: pa.Array) -> list[int]:
    """Where the least and the greatest integers are, since they decide which type can hold all."""
    if pa.types.is_struct(ids.type):
        return [*chain(*map(_extremes, ids.flatten()))]
    return (
        [int(to_numbers(ids).argmin()), int(to_numbers(ids).argmax())]
        if pa.types.is_integer(ids.type)
        else []
    )


def _converted(ids: IdDictionary, edges: EdgeList, arrow_type: pa.DataType) -> IdDictionary:
    if not len(ids):
        return IdDictionary(pa.nulls(0, arrow_type))
    numbering = Numbering()
    codes = [numbering.add([some.cast(arrow_type)], [""], untyped=False)[0] for some in slices(ids.values)]
    converted = numbering.finish()
    recode([ends for chunk in edges.chunks for ends in chunk.ends], concatenate(codes, LocalIndex))
    return converted
