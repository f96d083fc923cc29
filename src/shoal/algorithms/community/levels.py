"""One level of the Leiden method, and the numbering of its groups of vertices."""

from typing import NamedTuple

import numpy as np

from shoal.graph.primitives.arrays import zero_table
from shoal.graph.storage.csr import Csr, blocks, weight_at
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Floats, UInt32s


class Level(NamedTuple):
    rows: Csr
    #: For the modularity, the weight at each vertex. For CPM, a multiple of the vertices that it stands for.
    strengths: Floats
    #: The vertices in the order of their ids.
    natural: UInt32s


def strengths_of(rows: Csr) -> np.ndarray:
    strengths = zero_table(len(rows.ends), np.float64)
    rows.scan(lambda span: weigh(rows, strengths, span.start, span.stop), blocks(rows.starts))
    return strengths


@kernel
def weigh(rows: Csr, strengths: Floats, first: int, stop: int) -> None:
    for vertex in range(first, stop):
        total = 0.0
        for position in range(np.uint64(rows.starts[vertex]), np.uint64(rows.ends[vertex])):
            total += weight_at(rows.weights, position) * (1 + (rows.neighbors[position] == vertex))
        strengths[vertex] = total


@kernel
def number_parts(
    level: Level, part: UInt32s, community: UInt32s, numbers: UInt32s, strengths: Floats, outer: UInt32s
) -> int:
    """Number the parts in the order of the ids, and note the weight at each and its community."""
    found = 0
    for vertex in level.natural:
        known = numbers[part[vertex]]
        found += known == 0
        numbers[part[vertex]] = number = known or found
        part[vertex], outer[number - 1] = number - 1, community[vertex]
        strengths[number - 1] += level.strengths[vertex]
    return found


@kernel
def label_by_first(groups: UInt32s, order: UInt32s, firsts: UInt32s) -> None:
    for vertex in order:
        firsts[groups[vertex]] = first = firsts[groups[vertex]] or vertex + 1
        groups[vertex] = first - 1
