"""Communities by the Leiden method (Traag, Waltman and van Eck, 2019), each labelled by its smallest id.

It raises the modularity, for which edges have no direction and a loop counts at both its ends:

    sum over communities of (weight inside) / m - resolution * ((weight at its vertices) / 2m)^2

Vertices move to the best neighbouring community; each community is cut into well-connected parts; and the
parts become the vertices of the next level. The vertices of the last level are the answer. A part grows only
along edges, so every community is connected. Parts grow greedily, in random order.

Moves are made one at a time, in an order that depends on the seed and the ids alone, so answers repeat.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from shoal.algorithms.arguments import check_positive, check_seed, check_total_weight
from shoal.algorithms.weights import rounded
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.graph.primitives.arrays import pin, zero_table
from shoal.graph.primitives.contraction import Groups, contract
from shoal.graph.primitives.random_access import whole_graph
from shoal.graph.storage.answers import VertexIds
from shoal.graph.storage.csr import Csr, blocks, weight_at
from shoal.graph.storage.derived import facing
from shoal.graph.storage.store import Store
from shoal.jit.counting_sort import sort_by_key
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Bools, Floats, UInt32s
from shoal.runtime.cancellation import check_cancelled, interruptible
from shoal.runtime.events import report
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import arange, copy_of

#: Vertices are shuffled in runs of this many, so that neighbouring ids still share the cache.
_RUN = 256
#: A level ends after so many visits to a vertex, on average. The next level makes up for most later ones.
_MOST_VISITS, _FREE_VISITS = 2, 1 << 14
#: A gain below this share of a vertex's weight may be rounding, and acting on it might never end.
_ROUNDING = 1e-10


class _Level(NamedTuple):
    rows: Csr
    #: The weight at each vertex.
    strengths: Floats
    #: The vertices in the order of their ids.
    natural: UInt32s


class _Moves(NamedTuple):
    """What moving and refining share."""

    rows: Csr
    strengths: Floats
    #: The resolution over the total weight.
    scale: float
    order: UInt32s
    community: UInt32s
    #: The weight at each community.
    totals: Floats
    #: The weight from one vertex to each group, and the groups that have any.
    links: Floats
    seen: UInt32s


def communities(store: Store, resolution: float, seed: int, iterations: int) -> Result:
    resolution = check_positive("resolution", resolution, or_zero=True)
    whole_number(iterations, "iterations", 1)
    random = np.random.default_rng(check_seed(seed))
    store.check_weights("communities", allow_infinite=False, optional=True)
    store = rounded(store)
    graph = facing(whole_graph(store, "communities", weighted=True), "both")
    rows, number_of = graph.adjacency("out", weighted=True), graph.layout.number_of
    strengths, community = zero_table(len(number_of), np.float64), arange(len(number_of), np.uint32)
    rows.scan(lambda span: _weigh(rows, strengths, span.start, span.stop), graph.blocks("out"))
    with np.errstate(over="ignore"):
        total = float(take(strengths, number_of).sum())
    if total:
        check_total_weight("communities", total)
    first, modularity = _Level(rows, strengths, number_of), 0.0
    with pin(*rows, strengths, what="the edges, for communities,"):
        if total:
            scale = resolution / total
            for _ in range(iterations):
                community, last = interruptible(partial(_leiden, first, community, scale, random))
            between = _inside(last.rows, zero_table(len(last.strengths), np.uint32)).sum()
            modularity = float(1 - between / total - resolution * np.square(last.strengths / total).sum())
    labels = take(community, number_of)
    _label(labels, zero_table(len(labels), np.uint32))
    return store.result({"community": VertexIds(labels)}, aggregates={"modularity": modularity})


def _leiden(
    level: _Level, community: np.ndarray, scale: float, random: np.random.Generator
) -> tuple[np.ndarray, _Level]:
    """Each vertex's community after one iteration from the given ones, and the graph of those communities."""
    found, community = arange(len(community), np.uint32), copy_of(community, is_table=True)
    while True:
        check_cancelled()
        report("finding communities", count := len(community), None, "vertices")
        rows, strengths, natural = level
        order = take(natural, _shuffled(count, random))
        totals, links = (zero_table(count, np.float64) for _ in range(2))
        seen, *spare = (zero_table(count + 1, np.uint32) for _ in range(4))
        moves = _Moves(rows, strengths, scale, order, community, totals, links, seen)
        _move(moves, zero_table(count, np.bool_), *spare)
        part = arange(count, np.uint32, is_table=True)
        _refine(
            moves,
            zero_table(count, np.bool_),
            _inside(rows, community),
            part,
            copy_of(strengths, is_table=True),
        )
        level, community = _aggregated(level, part, community)
        found = take(part, found)
        if len(community) == count:
            return found, level


def _aggregated(level: _Level, part: np.ndarray, community: np.ndarray) -> tuple[_Level, np.ndarray]:
    """The graph of the parts, and their communities. `part` is changed to their new numbers."""
    count = _number_by_first(part, level.natural, zero_table(len(part), np.uint32))
    _number_by_first(community, level.natural, zero_table(len(part), np.uint32))
    order, starts = sort_by_key(take(part, level.natural), count)
    groups = Groups(part, take(level.natural, order), starts)
    strengths, communities = zero_table(count, np.float64), zero_table(count, np.uint32)
    _add_up(level.natural, part, level.strengths, community, strengths, communities)
    rows = contract(level.rows, groups)
    return _Level(rows, strengths, arange(count, np.uint32)), communities


def _shuffled(count: int, random: np.random.Generator) -> np.ndarray:
    runs = random.permutation(-(-count // _RUN))[:, None] * _RUN + np.arange(_RUN)
    order = random.permuted(runs, axis=1, out=runs).ravel()
    return order[order < count]


def _inside(rows: Csr, community: np.ndarray) -> np.ndarray:
    """The weight from each vertex to the rest of its community."""
    inside = zero_table(len(community), np.float64)
    rows.scan(lambda span: _weigh_inside(rows, community, inside, span.start, span.stop), blocks(rows.starts))
    return inside


@kernel
def _weigh(rows: Csr, strengths: Floats, first: int, stop: int) -> None:
    for vertex in range(first, stop):
        for position in range(rows.starts[vertex], rows.ends[vertex]):
            strengths[vertex] += weight_at(rows.weights, position) * (
                1 + (rows.neighbors[position] == vertex)
            )


@kernel
def _weigh_inside(rows: Csr, community: UInt32s, inside: Floats, first: int, stop: int) -> None:
    for vertex in range(first, stop):
        own, total = community[vertex], 0.0
        for position in range(np.uint64(rows.starts[vertex]), np.uint64(rows.ends[vertex])):
            other = rows.neighbors[position]
            total += weight_at(rows.weights, position) * ((community[other] == own) & (other != vertex))
        inside[vertex] = total


@inline
def _link(links: Floats, seen: UInt32s, count: int, group: int, weight: float) -> int:
    """Add to a group's link, and return how many groups are now `seen`."""
    seen[count], known = group, links[group]
    links[group] = known + weight
    return count + ((known == 0) & (weight > 0))


@kernel
def _move(moves: _Moves, is_waiting: Bools, queue: UInt32s, sizes: UInt32s, unused: UInt32s) -> None:
    """A vertex that moves puts the neighbours outside its new community back in the queue."""
    (starts, ends, neighbors, weights), strengths, scale, order, community, totals, links, seen = moves
    head, tail, free = 0, len(order), 0
    for place in range(len(order)):
        queue[place] = vertex = order[place]
        is_waiting[vertex] = True
        totals[community[vertex]] += strengths[vertex]
        sizes[community[vertex]] += 1
    for group in range(len(order)):
        unused[free] = group
        free += sizes[group] == 0
    for _ in range(_MOST_VISITS * len(order) + _FREE_VISITS):
        if head == tail:
            break
        vertex, head = queue[head], head + 1 if head < len(order) else 0
        if head + 4 < len(order):
            prefetch(neighbors, starts[queue[head + 4]])
        own, strength, count = community[vertex], strengths[vertex], 0
        edges = range(np.uint64(starts[vertex]), np.uint64(ends[vertex]))
        for position in edges:
            other = neighbors[position]
            count = _link(
                links, seen, count, community[other], weight_at(weights, position) * (other != vertex)
            )
        is_waiting[vertex], sizes[own] = False, sizes[own] - 1
        totals[own] = totals[own] - strength if sizes[own] else 0.0
        pull = scale * strength
        best, most = own, links[own] - pull * totals[own] + _ROUNDING * (strength + pull * totals[own])
        for group in seen[:count]:
            gain, links[group] = links[group] - pull * totals[group], 0.0
            if gain > most:
                best, most = group, gain
        if most < 0 and sizes[own]:
            best, free = unused[free - 1], free - 1
        community[vertex], totals[best], sizes[best] = best, totals[best] + strength, sizes[best] + 1
        if best != own:
            unused[free] = own
            free += sizes[own] == 0
            for position in edges:
                other = neighbors[position]
                is_woken = (not is_waiting[other]) & (community[other] != best)
                queue[tail], is_waiting[other] = other, is_waiting[other] | is_woken
                tail = tail + is_woken if tail + is_woken <= len(order) else 0


@kernel
def _refine(moves: _Moves, has_joined: Bools, inside: Floats, part: UInt32s, part_totals: Floats) -> None:
    """A lone vertex joins the best part of its community, if both are well connected to the rest of it."""
    rows, strengths, scale, order, community, totals, links, seen = moves
    for vertex in order:
        own, strength, count = community[vertex], strengths[vertex], 0
        if has_joined[vertex] or inside[vertex] < scale * strength * (totals[own] - strength):
            continue
        for position in range(np.uint64(rows.starts[vertex]), np.uint64(rows.ends[vertex])):
            other = rows.neighbors[position]
            if community[other] == own and other != vertex:
                count = _link(links, seen, count, part[other], weight_at(rows.weights, position))
        best, most, shared = vertex, 0.0, 0.0
        for group in seen[:count]:
            link, total, links[group] = links[group], part_totals[group], 0.0
            gain = link - scale * strength * total
            if gain > most and inside[group] >= scale * total * (totals[own] - total):
                best, most, shared = group, gain, link
        if best != vertex:
            part[vertex], has_joined[best] = best, True
            part_totals[best] += strength
            inside[best] += inside[vertex] - 2 * shared


@kernel
def _number_by_first(groups: UInt32s, order: UInt32s, numbers: UInt32s) -> int:
    count = 0
    for vertex in order:
        if not numbers[groups[vertex]]:
            numbers[groups[vertex]] = count = count + 1
        groups[vertex] = numbers[groups[vertex]] - 1
    return count


@kernel
def _add_up(
    order: UInt32s,
    part: UInt32s,
    strengths: Floats,
    community: UInt32s,
    part_strengths: Floats,
    part_community: UInt32s,
) -> None:
    for vertex in order:
        part_strengths[part[vertex]] += strengths[vertex]
        part_community[part[vertex]] = community[vertex]


@kernel
def _label(groups: UInt32s, firsts: UInt32s) -> None:
    for index in range(len(groups)):
        if not firsts[groups[index]]:
            firsts[groups[index]] = index + 1
        groups[index] = firsts[groups[index]] - 1
