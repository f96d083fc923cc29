"""Gives local indexes to the vertices that some edges touch."""

from collections.abc import Iterable, Sequence

import numpy as np

from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.graph.ids.numbering import Numbering
from shoal.graph.ids.runs import recode
from shoal.graph.storage.edges import EdgeList
from shoal.jit.indexes import NO_GLOBAL_INDEX, NO_INDEX, GlobalIndex, GlobalIndexes, LocalIndex
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.pieces import arange, concatenate, first_where, pieces, positions_where, tabulate


def localise(pairs: Iterable[Sequence[np.ndarray]]) -> tuple[EdgeList, GlobalIndexes]:
    """From sources and targets by global index: the same edges by local index, and each one's global index.

    Local indexes keep the order of the global ones. The memory follows the edges, not the whole graph.
    """
    numbering = Numbering()
    coded = [
        numbering.add([from_numbers(ends) for ends in pair], ["", ""], untyped=False)
        for pair in pairs
        if len(pair[0])
    ]
    indexes = to_numbers(numbering.finish().values).astype(GlobalIndex, copy=False)
    return EdgeList(coded), indexes


def relocalise(arrays: list[np.ndarray], indexes: GlobalIndexes) -> GlobalIndexes:
    """The arrays hold places among these distinct global indexes. Make them local ones, and return theirs.

    The places of NO_GLOBAL_INDEX become NO_INDEX.
    """
    present = positions_where(len(indexes), lambda span: indexes[span] != NO_GLOBAL_INDEX)
    ordered = indexes if len(present) == len(indexes) else take(indexes, present)
    if first_where(max(0, len(ordered) - 1), lambda span: ordered[1:][span] < ordered[span]) is None:
        if ordered is indexes:
            return indexes
        codes = arange(len(ordered), LocalIndex)
    else:
        numbering = Numbering()
        added = [
            numbering.add([from_numbers(ordered[span])], [""], untyped=False)[0]
            for span in pieces(len(ordered))
        ]
        ordered, codes = to_numbers(numbering.finish().values), concatenate(added, LocalIndex)
    put(local := tabulate(len(indexes), LocalIndex, lambda _: NO_INDEX, is_table=True), present, codes)
    recode(arrays, local)
    return ordered
