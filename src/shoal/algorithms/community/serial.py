"""The Leiden method for a small graph, on one thread and in one call, where Python would take longest.

It calls the kernels of `leiden.py` and `moves.py` in the same order as they do, and so gives the same
communities for a graph that is too small for batches.
"""

from typing import NamedTuple

import numpy as np

from shoal.algorithms.community.levels import Level, label_by_first, number_parts
from shoal.algorithms.community.moves import (
    FEW,
    MADE,
    TASK,
    Groups,
    MoveSweep,
    add_up,
    follow,
    most_visits,
    queue_work,
    shuffle,
    take_tasks,
)
from shoal.graph.primitives.arrays import buffer, zero_table
from shoal.graph.primitives.contraction import contract_rows, sort_members
from shoal.graph.storage.csr import Csr
from shoal.jit.kernel import inline, kernel
from shoal.jit.random import random_word
from shoal.jit.signatures import Bools, Floats, Int64s, UInt32s


def blank_level(size: int, edges: int) -> Level:
    """Room for a level of up to so many vertices and edges."""
    starts, ends = zero_table(size + 1, np.int64), zero_table(size, np.int64)
    rows = Csr(starts, ends, buffer(edges, np.uint32), buffer(edges, np.float64))
    return Level(rows, zero_table(size, np.float64), np.arange(size, dtype=np.uint32))


@inline
def first_vertices(level: Level, size: int) -> Level:
    starts, ends, neighbors, weights = level.rows
    rows = Csr(starts[: size + 1], ends[:size], neighbors, weights)
    return Level(rows, level.strengths[:size], level.natural[:size])


class Workspace(NamedTuple):
    """The arrays of `serial_leiden`. They serve for one graph after another."""

    #: Each level is contracted into the one that it does not lie in.
    even: Level
    odd: Level
    community: UInt32s
    part: UInt32s
    order: UInt32s
    sizes: UInt32s
    seen: UInt32s
    spare: UInt32s
    totals: Floats
    links: Floats
    is_due: Bools
    is_waiting: Bools
    cuts: Int64s
    firsts: Int64s
    counters: Int64s

    @classmethod
    def of(cls, size: int, edges: int) -> "Workspace":
        kinds = [np.uint32] * 6 + [np.float64] * 2 + [np.bool_] * 2 + [np.int64] * 2
        arrays = [zero_table(size + 2, kind) for kind in kinds]
        return cls._make(
            [blank_level(size, edges), blank_level(size, edges), *arrays, np.zeros(MADE + 1, int)]
        )


@kernel
def serial_leiden(
    graph: Level, scale: float, key: int, iterations: int, found: UInt32s, space: Workspace
) -> int:
    """Write each vertex's community to `found`, and return how many there are."""
    drawn, left = 0, len(found)
    _count_up(found)
    for done in range(iterations):
        level, depth, community = graph, 0, space.community[: len(found)]
        _copy(found, community)
        _count_up(found)
        while True:
            size, part = len(level.natural), space.part[: len(level.natural)]
            label_by_first(community, level.natural, _zeroed(space.spare[: len(found)]))
            tasks = shuffle(level, int(np.int64(random_word(key, drawn) >> 1)), TASK, space.order, space.cuts)
            _move(level, scale, community, tasks, done == 0 and iterations > 1, space)
            _refine(level, scale, community, tasks, part, space)
            merged = space.odd if depth & 1 else space.even
            numbers, strengths = _zeroed(space.spare[:size]), _zeroed(merged.strengths[:size])
            left = number_parts(level, part, community, numbers, strengths, space.sizes)
            for vertex in range(len(found)):
                found[vertex] = part[found[vertex]]
            drawn += 1
            if left == size and depth:
                break
            merged, firsts = first_vertices(merged, left), _zeroed(space.firsts[: left + 1])
            sort_members(level.rows, part, level.natural, numbers, firsts[1:], _zeroed(merged.rows.starts))
            contract_rows(level.rows, part, numbers, firsts, merged.rows, space.links, 0, left)
            level, depth, community = merged, depth + 1, community[:left]
            _copy(space.sizes, community)
    return left


@inline
def _move(
    level: Level, scale: float, community: UInt32s, tasks: int, is_draft: bool, space: Workspace
) -> None:
    """As `Sweeps.move`."""
    due = count = len(community)
    sweep, visits = (
        _sweep(level, scale, community, community[:0], tasks, True, space),
        most_visits(count, is_draft),
    )
    _start(sweep)
    while visits > 0 and due * FEW > count:
        take_tasks(sweep, _zeroed(space.counters), space.links, space.seen, 0, tasks)
        visits, due = visits - due, 0
        for vertex in range(count):
            sweep.is_due[vertex] = sweep.is_waiting[vertex]
            due += sweep.is_waiting[vertex]
    if 0 < due * FEW <= count:
        sweep = _sweep(level, scale, community, community[:0], tasks, False, space)
        follow(sweep, space.spare[:count], space.links, space.seen, 0, queue_work(sweep))


@inline
def _refine(
    level: Level, scale: float, community: UInt32s, tasks: int, part: UInt32s, space: Workspace
) -> None:
    """As `Sweeps.refine`."""
    _count_up(part)
    sweep = _sweep(level, scale, part, community, tasks, False, space)
    _start(sweep)
    take_tasks(sweep, _zeroed(space.counters), space.links, space.seen, 0, tasks)


@inline
def _sweep(
    level: Level, scale: float, group_of: UInt32s, within: UInt32s, tasks: int, wakes: bool, space: Workspace
) -> MoveSweep:
    size = len(group_of)
    groups = Groups(group_of, space.totals[:size], space.sizes[:size])
    order, cuts, due, waiting = space.order[:size], space.cuts[: tasks + 1], space.is_due, space.is_waiting
    return MoveSweep(
        level, scale, groups, within, order, cuts, 0, due, waiting, wakes, order[:0], space.totals[:0]
    )


@inline
def _start(sweep: MoveSweep) -> None:
    for vertex in range(len(sweep.order)):
        sweep.groups.totals[vertex], sweep.groups.sizes[vertex] = 0, 0
        sweep.is_due[vertex], sweep.is_waiting[vertex] = True, False
    add_up(sweep.level, sweep.groups)


@inline
def _zeroed(array: np.ndarray) -> np.ndarray:
    for position in range(len(array)):
        array[position] = 0
    return array


@inline
def _count_up(array: UInt32s) -> None:
    for position in range(len(array)):
        array[position] = position


@inline
def _copy(source: UInt32s, target: UInt32s) -> None:
    for position in range(len(target)):
        target[position] = source[position]
