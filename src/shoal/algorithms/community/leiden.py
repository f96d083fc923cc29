"""Communities by the Leiden method (Traag, Waltman and van Eck, 2019), each labelled by its smallest id.

It raises the modularity, for which edges have no direction and a loop counts at both its ends:

    sum over communities of (weight inside) / m - resolution * ((weight at its vertices) / 2m)^2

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

from shoal.algorithms.arguments import check_positive, check_seed, check_total_weight
from shoal.algorithms.community.moves import Level, Sweeps
from shoal.algorithms.weights import rounded
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.graph.primitives.arrays import pin, zero_table
from shoal.graph.primitives.contraction import contract
from shoal.graph.primitives.random_access import as_global, kept_part, whole_graph
from shoal.graph.storage.answers import VertexIds
from shoal.graph.storage.csr import Csr, blocks, weight_at
from shoal.graph.storage.derived import facing
from shoal.graph.storage.store import Store
from shoal.jit.kernel import kernel
from shoal.jit.random import keys_of, random_word
from shoal.jit.signatures import Floats, UInt32s
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import arange, copy_of


def communities(store: Store, resolution: float, seed: int, iterations: int) -> Result:
    resolution = check_positive("resolution", resolution, or_zero=True)
    whole_number(iterations, "iterations", 1)
    (key,) = keys_of(check_seed(seed))
    store.check_weights("communities", allow_infinite=False, optional=True)
    store = rounded(store)
    graph = facing(whole_graph(store, "communities", weighted=True), "both")
    rows, number_of = graph.adjacency("out", weighted=True), graph.layout.number_of
    strengths, community = _strengths(rows), arange(len(number_of), np.uint32, is_table=True)
    with np.errstate(over="ignore"):
        total = float(take(strengths, number_of).sum())
    modularity, keys = 0.0, (random_word(key, position) >> 1 for position in count())
    if total:
        check_total_weight("communities", total)
        iterate = partial(_iterate, Level(rows, strengths, number_of), resolution / total, keys)
        with pin(*rows, strengths, what="the edges, for communities,"):
            for done in range(iterations):
                community, last = interruptible(partial(iterate, community, not done, iterations > 1))
        between = _strengths(last.rows).sum()
        modularity = float(1 - between / total - resolution * np.square(last.strengths / total).sum())
    labels = take(community, number_of)
    _label_by_first(labels, arange(len(labels), np.uint32), zero_table(len(labels), np.uint32))
    labels = as_global(store, kept_part(store, labels))
    return store.result({"community": VertexIds(labels)}, aggregates={"modularity": modularity})


def _iterate(
    level: Level, scale: float, keys: Iterator[int], community: np.ndarray, is_first: bool, has_more: bool
) -> tuple[np.ndarray, Level]:
    """Each vertex's community after one iteration from the given ones, and the graph of those communities."""
    parts: list[np.ndarray] = []
    is_draft = is_first and has_more
    while True:
        report("finding communities", size := len(community), None, "vertices")
        _label_by_first(community, level.natural, zero_table(len(parts[-1]) if parts else size, np.uint32))
        with Sweeps(level, scale, next(keys)) as sweeps:
            sweeps.move(community, are_alone=is_first and sweeps.is_large, is_draft=is_draft)
            is_rough = is_draft and sweeps.is_large
            part = copy_of(community, is_table=True) if is_rough else sweeps.refine(community)
        parts.append(part)
        strengths, outer = zero_table(size, np.float64), zero_table(size, np.uint32)
        left = _number_parts(level, part, community, zero_table(size, np.uint32), strengths, outer)
        if left == size and len(parts) > 1:  # only a contracted level is sure to have no loops
            return reduce(take, reversed(parts)), level
        rows = contract(level.rows, part, left, level.natural)
        level, community = Level(rows, strengths[:left], arange(left, np.uint32)), outer[:left]


def _strengths(rows: Csr) -> np.ndarray:
    strengths = zero_table(len(rows.ends), np.float64)
    rows.scan(lambda span: _weigh(rows, strengths, span.start, span.stop), blocks(rows.starts))
    return strengths


@kernel
def _weigh(rows: Csr, strengths: Floats, first: int, stop: int) -> None:
    for vertex in range(first, stop):
        total = 0.0
        for position in range(np.uint64(rows.starts[vertex]), np.uint64(rows.ends[vertex])):
            total += weight_at(rows.weights, position) * (1 + (rows.neighbors[position] == vertex))
        strengths[vertex] = total


@kernel
def _number_parts(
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
def _label_by_first(groups: UInt32s, order: UInt32s, firsts: UInt32s) -> None:
    for vertex in order:
        firsts[groups[vertex]] = first = firsts[groups[vertex]] or vertex + 1
        groups[vertex] = first - 1
