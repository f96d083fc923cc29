"""Brings a shard's degrees and edges to the workers that keep their vertices, through collectives."""

from collections.abc import Callable

import numpy as np

from shoal.errors import ClusterError
from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.graph.ids.numbering import Numbering
from shoal.graph.primitives.by_index import index_type
from shoal.graph.primitives.shuffle import Columns, Routes, by_rank, shuffle
from shoal.graph.storage.csr import Csr
from shoal.graph.storage.edges import EdgeChunk, both_ways
from shoal.graph.storage.grouping import Arcs, group
from shoal.graph.storage.layout import Layout, lay_out
from shoal.graph.storage.store import Direction, Store
from shoal.jit.indexes import MAX_VERTICES, GlobalIndex, GlobalIndexes, LocalIndex
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import arange, concatenate, evicting, fill, searchsorted, tabulate


def end_indexes(store: Store) -> np.ndarray:
    """The global index of each of a shard's local indexes. This one is no collective."""
    found = store.global_indexes(arange(store.local_count, LocalIndex))
    return tabulate(len(found), index_type(store), found.__getitem__, is_table=True)


def own_layout(store: Store) -> Layout:
    """The layout of the vertices that this worker keeps, by their degrees in the whole graph."""
    leaving, entering = map(store.sum_at_keepers, store.counted_ends())
    return lay_out(leaving, entering, store.directed)


def own_rows(
    store: Store, layout: Layout, offsets: np.ndarray, direction: Direction, weighted: bool
) -> tuple[Csr, GlobalIndexes]:
    """The rows of the vertices that this worker keeps, and the global indexes of their ghosts, in order."""
    chunks, numbering = _shuffle_arcs(store, direction, weighted), Numbering()
    for chunk in evicting(chunks):
        [chunk[1]] = numbering.add([from_numbers(chunk[1])], [""], untyped=False)
    numbers, ghosts = _numbers_for(to_numbers(numbering.finish().values), store.ids.kept, layout)

    def grouped(column: int, dtype: type, recoding: np.ndarray | None) -> np.ndarray:
        arcs = [Arcs.of(chunk[0], chunk[column]) for chunk in chunks]
        return memory.reread(
            group(arcs, np.dtype(dtype), layout.partitions, offsets, layout.number_of, recoding)
        )

    neighbors = grouped(1, LocalIndex, numbers)
    return Csr.of(offsets, neighbors, grouped(2, np.float64, None) if weighted else None), ghosts


def _numbers_for(neighbors: np.ndarray, kept: range, layout: Layout) -> tuple[np.ndarray, GlobalIndexes]:
    """The number of each of these sorted global indexes, and those of them that are ghosts."""
    start, stop = searchsorted(neighbors, np.array([kept.start, kept.stop])).tolist()
    own, ghosts = neighbors[start:stop], concatenate([neighbors[:start], neighbors[stop:]], GlobalIndex)
    if (count := len(kept) + len(ghosts)) > MAX_VERTICES:
        raise ClusterError(
            f"a worker's vertices and their neighbours number {count:,}, and one worker can hold only "
            f"{MAX_VERTICES:,}; use more machines"
        )
    numbers = memory.table(len(neighbors), LocalIndex)
    fill(numbers[:start], lambda span: len(kept) + np.arange(span.start, span.stop))
    rows = tabulate(len(own), LocalIndex, lambda span: own[span] - kept.start)
    fill(numbers[start:stop], take(layout.number_of, rows).__getitem__)
    fill(numbers[stop:], lambda span: len(kept) + start + np.arange(span.start, span.stop))
    return numbers, ghosts


def _shuffle_arcs(store: Store, direction: Direction, weighted: bool) -> list[Columns]:
    """The arcs of this worker's rows, in input order: each one's row, global neighbour and any weight."""
    report("moving edges")
    bounds, ends_of = store.ids.bounds, _ends_reader(store)
    weights_of = store.weights_reader() if weighted else None

    def route(chunk: EdgeChunk) -> tuple[Columns, Routes]:
        ends = ends_of(chunk)[:: 1 if direction == "out" else -1]
        columns = [*ends, weights_of(chunk.span)] if weights_of else ends
        indexes, *rest = columns if store.directed else both_ways(*columns)
        ranks = np.searchsorted(bounds[1:], indexes, "right")
        return [(indexes - bounds.take(ranks)).astype(LocalIndex), *rest], by_rank(ranks.astype(np.uint16))

    return shuffle(store.edges.chunks, 48 * store.edges.longest_chunk, route)


def _ends_reader(store: Store) -> Callable[[EdgeChunk], list[np.ndarray]]:
    """Gives a chunk's ends by global index. A table that is on disk is read once for all chunks."""
    if memory.fit(indexes := end_indexes(store)):
        return lambda chunk: [indexes.take(ends) for ends in chunk.ends]
    columns = [take(indexes, store.edges.column(end)) for end in ("sources", "targets")]
    return lambda chunk: [column[chunk.span] for column in columns]
