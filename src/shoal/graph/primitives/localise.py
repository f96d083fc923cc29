"""Gives local indexes to the vertices that some edges touch."""

from collections.abc import Iterable, Sequence

import numpy as np

from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.graph.ids.numbering import Numbering
from shoal.graph.storage.edges import EdgeList
from shoal.jit.indexes import GlobalIndex, GlobalIndexes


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
