"""Groups and joins by any column that could be ids, within the budget and across the workers.

The column's distinct values are sorted and shared out as a graph's ids are. A value is then a global index,
and `by_index` reads and writes arrays that have a row for each. Everything here is a collective.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import to_numbers
from shoal.formats.arrow.long_columns import slices
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.ids.numbering import Numbering
from shoal.graph.ids.walking import can_walk, walk
from shoal.graph.primitives import arrays, by_index
from shoal.graph.storage.store import Store
from shoal.jit.indexes import NO_GLOBAL_INDEX, GlobalIndex, GlobalIndexes
from shoal.runtime.memory import lookups
from shoal.runtime.memory.pieces import concatenate, evicting, positions_where, tabulate


class Keys:
    """The distinct values of a column that has no nulls, of which each worker gives some chunks."""

    def __init__(self, store: Store, chunks: Iterable[pa.Array], arrow_type: pa.DataType) -> None:
        ids, indexes = _number(chunks, arrow_type)
        if store.is_shard:
            from shoal.graph.distributed.sample_sort import Sample, sort_together

            ids, moved = sort_together(ids, Sample(pa.nulls(0), 0), arrow_type)
            indexes = concatenate([lookups.take(moved, indexes)], GlobalIndex)
        self.ids: IdDictionary = ids
        #: Of each value that this worker gave.
        self.indexes: GlobalIndexes = indexes
        #: For `by_index`. Only its ids and its communicator have a meaning.
        self.store = replace(store, ids=ids)

    def take(self, values: np.ndarray, indexes: np.ndarray) -> np.ndarray:
        return by_index.take(self.store, values, indexes)

    def reduce(self, combine: np.ufunc, indexes: np.ndarray, given: np.ndarray, initial: int) -> np.ndarray:
        """For each key that this worker keeps, what `combine` makes of the integers given at its index."""
        values = tabulate(len(self.ids.own), np.int64, lambda _: initial, is_table=True)
        by_index.put(self.store, values, indexes, given, combine)
        return values


def find(store: Store, known: IdDictionary, chunks: Iterable[pa.Array]) -> GlobalIndexes:
    """The index of each value among ids of the same type. A null or an unknown one has NO_GLOBAL_INDEX."""
    arena, flags = arrays.Arena(), list[np.ndarray]()

    def without_nulls(chunk: pa.Array) -> pa.Array:
        flags.append(arena.add(to_numbers(chunk.is_valid())))
        return chunk.drop_null() if chunk.null_count else chunk

    wanted, codes = _number(map(without_nulls, chunks), known.type)
    if can_walk(known):
        indexes = concatenate([arena.add(walk(known, ids)) for ids in slices(wanted.values)], GlobalIndex)
    else:
        from shoal.graph.distributed.sample_sort import find_together

        indexes = find_together(known, wanted)
    is_valid = concatenate(flags, np.bool_)
    found = tabulate(len(is_valid), GlobalIndex, lambda _: NO_GLOBAL_INDEX)
    lookups.put(found, positions_where(len(found), is_valid.__getitem__), lookups.take(indexes, codes))
    return found


def _number(chunks: Iterable[pa.Array], arrow_type: pa.DataType) -> tuple[IdDictionary, GlobalIndexes]:
    numbering = Numbering()
    codes = [numbering.add([chunk], [""], untyped=False)[0] for chunk in evicting(chunks) if len(chunk)]
    ids = numbering.finish() if codes else IdDictionary(pa.nulls(0, arrow_type))
    return ids, concatenate(codes, GlobalIndex)
