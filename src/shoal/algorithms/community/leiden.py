"""The Leiden method (Traag, Waltman and van Eck, 2019).

It raises this sum over all pairs of vertices that share a community, of which the modularity and the constant
Potts model are two cases:

    (weight between the two) - scale * (strength of one) * (strength of the other)

Vertices move to the best neighbouring community; each community is cut into parts; and the parts become the
vertices of the next level. The vertices of the last level are the answer. A part grows greedily and only
along edges, so every community is connected.

Parts are small, so a dense graph keeps most of its edges for several levels. The first of several iterations
is only a draft for the next one. So it does not cut the communities of a large level, as in Louvain.
"""

from collections.abc import Iterator
from functools import partial, reduce
from itertools import count

import numpy as np

from shoal.algorithms.community import moves
from shoal.algorithms.community.levels import Level, label_by_first, number_parts
from shoal.algorithms.community.serial import Workspace, serial_leiden
from shoal.graph.primitives.arrays import zero_table
from shoal.graph.primitives.contraction import contract
from shoal.jit.random import random_word
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import arange, copy_of

#: Ctrl-C cannot stop a kernel, so one call makes no more than these.
_MOST_SERIAL_ITERATIONS = 32


def leiden(level: Level, scale: float, key: int, iterations: int) -> np.ndarray:
    """Each vertex's community. They are numbered from 0, in the order of their smallest ids."""
    size, edges = len(level.natural), int(level.rows.starts[-1])
    community = arange(size, np.uint32, is_table=True)
    if size + edges < moves.LARGE // 2 and iterations <= _MOST_SERIAL_ITERATIONS:
        serial_leiden(level, scale, key, iterations, community, Workspace.of(size, edges))
        return community
    iterate = partial(_iterate, level, scale, (random_word(key, position) >> 1 for position in count()))
    for done in range(iterations):
        community = interruptible(partial(iterate, community, not done, iterations > 1))
    return community


def _iterate(
    level: Level, scale: float, keys: Iterator[int], community: np.ndarray, is_first: bool, has_more: bool
) -> np.ndarray:
    """Each vertex's community after one iteration from the given ones."""
    parts: list[np.ndarray] = []
    is_draft = is_first and has_more
    while True:
        report("finding communities", size := len(community), None, "vertices")
        label_by_first(community, level.natural, zero_table(len(parts[-1]) if parts else size, np.uint32))
        with moves.Sweeps(level, scale, next(keys)) as sweeps:
            sweeps.move(community, are_alone=is_first and sweeps.is_large, is_draft=is_draft)
            is_rough = is_draft and sweeps.is_large
            part = copy_of(community, is_table=True) if is_rough else sweeps.refine(community)
        parts.append(part)
        strengths, outer = zero_table(size, np.float64), zero_table(size, np.uint32)
        left = number_parts(level, part, community, zero_table(size, np.uint32), strengths, outer)
        if left == size and len(parts) > 1:  # only a contracted level is sure to have no loops
            return reduce(take, reversed(parts))
        rows = contract(level.rows, part, left, level.natural)
        level, community = Level(rows, strengths[:left], arange(left, np.uint32)), outer[:left]
