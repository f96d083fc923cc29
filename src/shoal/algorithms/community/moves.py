"""Sweeps that move each vertex to the neighbouring group where it adds most to the objective.

The vertices come in a random order, which is cut into tasks and batches. All threads choose the moves of a
batch while the groups stand still. One then makes them in order, if they still gain. The order and the cuts
depend on the key and the ids alone, so any number of threads gives the same groups.

When few vertices are left to visit, one thread takes them from a queue, as each sweep passes over all.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from shoal.algorithms.community.levels import Level
from shoal.graph.primitives.arrays import zero_table
from shoal.graph.primitives.contraction import Marks, add_link, prefetch_rows
from shoal.graph.storage.csr import weight_at
from shoal.jit.intrinsics import atomic_load, atomic_store, fetch_add, give_way
from shoal.jit.kernel import inline, kernel
from shoal.jit.random import random_word
from shoal.jit.signatures import Bools, Floats, Int64s, UInt32s
from shoal.runtime.memory.pieces import arange, fill, total
from shoal.runtime.threads import spans

#: Edges plus vertices in a task.
TASK = 1 << 11
#: A sweep has at least so many batches, so that few neighbours choose at once. A batch has at most 16 tasks.
_LEAST_BATCHES, _LONGEST_BATCH = 64, 16
#: Each turn takes one vertex from every run of `_RUN` ids, and all turns keep within a window, for the cache.
_RUN, _WINDOW = 8, 1 << 16
#: A level's sweeps end after so many visits for each vertex, as the next level makes up for later ones. The
#: last levels have few vertices and decide the most, so each level has some more visits for free. A draft has
#: fewer, since what it merges too eagerly is hard to part again.
_VISITS, _FREE_VISITS, _FREE_DRAFT_VISITS = 2, 1 << 16, 1 << 14
#: Edges plus vertices in a large level.
LARGE = 1 << 18
#: Once at most one vertex in `FEW` is due, a queue takes over from the sweeps.
FEW = 8
#: The queue may do this share of the work of a sweep, and some more for free.
_QUEUE_SHARE, _FREE_WORK = 0.25, 1 << 19
#: A gain below this share of a vertex's weight may be rounding.
_ROUNDING = 1e-10
#: The threads return after so many batches, for Ctrl-C.
_BATCHES_A_CALL = 1 << 10
#: The counters of the tasks that were taken, chosen and made. Each has its own cache line.
_TAKEN, _CHOSEN, MADE = 0, 16, 32


class Groups(NamedTuple):
    """A group has the number of a vertex that is in it, or once was."""

    group_of: UInt32s
    totals: Floats
    sizes: UInt32s


class MoveSweep(NamedTuple):
    level: Level
    #: Two vertices in one group cost this times the product of their strengths.
    scale: float
    groups: Groups
    #: While refining, the community that each vertex stays in. Otherwise it is empty.
    within: UInt32s
    #: Task t has the vertices `order[cuts[t] : cuts[t + 1]]`.
    order: UInt32s
    cuts: Int64s
    #: The tasks in a batch, or 0 if one thread makes each move as soon as it is chosen.
    batch: int
    #: The vertices of this sweep, and those of the next. A move `wakes` the neighbours that it leaves behind.
    is_due: Bools
    is_waiting: Bools
    wakes: bool
    #: By place in the batch, the chosen group, and how much more weight leads there than to the vertex's own.
    targets: UInt32s
    gains: Floats


class Sweeps(Marks):
    """The two phases of one level."""

    def __init__(self, level: Level, scale: float, key: int) -> None:
        count, most_work = len(level.natural), len(level.natural) + int(level.rows.starts[-1])
        super().__init__(count + 1, "the tables for communities", [np.float64, np.uint32])
        order, cuts = zero_table(count, np.uint32), zero_table(most_work // TASK + 2, np.int64)
        cuts = cuts[: shuffle(level, key, TASK, order, cuts) + 1]
        batch = min(len(cuts) // _LEAST_BATCHES, _LONGEST_BATCH)
        batch, self.is_large = batch if batch > 1 else 0, TASK * len(cuts) > LARGE
        groups = Groups(order[:0], zero_table(count, np.float64), zero_table(count, np.uint32))
        flags = zero_table(count, np.bool_), zero_table(count, np.bool_)
        choices = np.empty(batch * TASK, np.uint32), np.empty(batch * TASK)
        self._sweep = MoveSweep(level, scale, groups, order[:0], order, cuts, batch, *flags, False, *choices)

    def move(self, community: np.ndarray, *, are_alone: bool, is_draft: bool) -> None:
        """Change the communities in place. If vertices `are_alone`, nearly all move, so all stay due."""
        sweep = self._sweep._replace(groups=self._sweep.groups._replace(group_of=community))
        add_up(sweep.level, sweep.groups)
        fill(sweep.is_due, lambda _: True)
        due = count = len(community)
        visits = most_visits(count, is_draft)
        if are_alone:
            self._run(sweep)
            visits -= due
        while visits > 0 and due * FEW > count:
            visits -= due
            self._run(sweep._replace(wakes=True))
            due = int(total(fill(sweep.is_due, sweep.is_waiting.__getitem__)))
        if 0 < due * FEW <= count:
            self.run(partial(follow, sweep, zero_table(count, np.uint32)), [slice(0, queue_work(sweep))])

    def refine(self, community: np.ndarray) -> np.ndarray:
        """Each vertex's part of its community. Only a lone vertex moves, so the parts are connected."""
        sweep, (_, totals, sizes) = self._sweep, self._sweep.groups
        part, strengths = arange(len(community), np.uint32, is_table=True), sweep.level.strengths
        groups = Groups(part, fill(totals, strengths.__getitem__), fill(sizes, lambda _: 1))
        self._run(sweep._replace(groups=groups, within=community, is_due=fill(sweep.is_due, lambda _: True)))
        return part

    def _run(self, sweep: MoveSweep) -> None:
        for tasks in spans(len(sweep.cuts) - 1, _BATCHES_A_CALL * (sweep.batch or _LONGEST_BATCH)):
            counters = np.full(MADE + 1, tasks.start)
            self.run(partial(take_tasks, sweep, counters), [tasks] * (min(self.threads, sweep.batch) or 1))


@inline
def most_visits(count: int, is_draft: bool) -> int:
    return _VISITS * count + (_FREE_DRAFT_VISITS if is_draft else _FREE_VISITS)


@inline
def queue_work(sweep: MoveSweep) -> int:
    return int(_QUEUE_SHARE * TASK * len(sweep.cuts)) + _FREE_WORK


@kernel
def shuffle(level: Level, key: int, task_size: int, order: UInt32s, cuts: Int64s) -> int:
    """Returns the number of tasks."""
    (starts, ends, _, _), _, natural = level
    end = work = task = 0
    for start in range(0, len(natural), _WINDOW):
        for turn in range(_RUN):
            for first in range(start, min(start + _WINDOW, len(natural)), _RUN):
                word = np.int64(random_word(key, first) >> 32)
                index = first + ((turn * (word >> 16 | 1) + word) & (_RUN - 1))  # an odd step reaches all
                if index < len(natural):
                    order[end] = vertex = natural[index]
                    end, work = end + 1, work + ends[vertex] - starts[vertex] + 1
                    cuts[task + 1] = end
                    if work >= task_size:
                        task, work = task + 1, 0
    return task + (work > 0)


@kernel
def add_up(level: Level, groups: Groups) -> None:
    for vertex in level.natural:
        groups.totals[groups.group_of[vertex]] += level.strengths[vertex]
        groups.sizes[groups.group_of[vertex]] += 1


@kernel
def take_tasks(
    sweep: MoveSweep, counters: Int64s, links: Floats, seen: UInt32s, first: int, stop: int
) -> None:
    """A thread waits only for tasks that others have taken, so it can also do them all alone."""
    order, cuts, size = sweep.order, sweep.cuts, max(sweep.batch, 1)
    while True:
        task = fetch_add(counters, _TAKEN, 1)
        if task >= stop:
            return
        opening = task - task % size
        start, closing = cuts[opening], min(opening + size, stop)
        while atomic_load(counters, MADE) < opening:
            give_way()
        for place in range(cuts[task], cuts[task + 1]):
            prefetch_rows(sweep.level.rows, order, place)
            vertex = order[place]
            if sweep.is_due[vertex]:
                target, gain = _choose(sweep, vertex, links, seen)
                if sweep.batch:
                    sweep.targets[place - start], sweep.gains[place - start] = target, gain
                else:
                    _move(sweep, vertex, target, gain)
        if fetch_add(counters, _CHOSEN, 1) + 1 == closing:
            for place in range(start, cuts[closing] if sweep.batch else start):
                if sweep.is_due[order[place]]:
                    _move(sweep, order[place], sweep.targets[place - start], sweep.gains[place - start])
            atomic_store(counters, MADE, closing)


@kernel
def follow(sweep: MoveSweep, queue: UInt32s, links: Floats, seen: UInt32s, work: int, most_work: int) -> None:
    """Visit the waiting vertices, and those that they wake. On a chain, a move may allow just one more."""
    (starts, ends, neighbors, _), group_of = sweep.level.rows, sweep.groups.group_of
    is_waiting, head, tail = sweep.is_waiting, 0, 0
    for vertex in sweep.order:
        if is_waiting[vertex]:
            queue[tail], tail = vertex, tail + 1
    while head < tail:
        vertex, head = queue[head % len(queue)], head + 1
        own, cost = group_of[vertex], ends[vertex] - starts[vertex] + 1
        if cost * 64 > most_work - work:  # a hub, which every move wakes, must leave work for the others
            continue
        work += cost
        target, gain = _choose(sweep, vertex, links, seen)
        _move(sweep, vertex, target, gain)
        is_waiting[vertex] = False
        for position in range(starts[vertex], ends[vertex] if group_of[vertex] != own else 0):
            other = neighbors[position]
            if not is_waiting[other] and group_of[other] != target:
                queue[tail % len(queue)], is_waiting[other], tail = other, True, tail + 1


@inline
def _choose(sweep: MoveSweep, vertex: int, links: Floats, seen: UInt32s) -> tuple[int, float]:
    """The best group, which may be the vertex's own or a new one, and its gain in links."""
    (starts, ends, neighbors, weights), (group_of, totals, sizes) = sweep.level.rows, sweep.groups
    own, strength, count = group_of[vertex], sweep.level.strengths[vertex], np.uint64(0)
    edges = range(np.uint64(starts[vertex]), np.uint64(ends[vertex]))
    if not len(sweep.within):
        for position in edges:
            other = neighbors[position]
            weight = weight_at(weights, position) * (other != vertex)
            count = add_link(links, seen, count, group_of[other], weight)
    elif sizes[own] == 1:
        community = sweep.within[vertex]
        for position in edges:
            other = neighbors[position]
            if sweep.within[other] == community and other != vertex:
                count = add_link(links, seen, count, group_of[other], weight_at(weights, position))
    pull, rest, own_link = sweep.scale * strength, totals[own] - strength, links[own]
    best, most, best_link = own, own_link - pull * rest + _ROUNDING * (strength + pull * rest), 0.0
    for slot in range(count):
        group = seen[slot]
        link, links[group] = links[group], 0.0
        gain = link - pull * totals[group]
        if gain > most:
            best, most, best_link = group, gain, link
    if most < 0 and not sizes[vertex]:
        best, best_link = vertex, 0.0
    if sweep.wakes and best != own:
        for position in edges:
            other = neighbors[position]
            if (not sweep.is_waiting[other]) & (group_of[other] != best):
                sweep.is_waiting[other] = True
    return best, best_link - own_link


@inline
def _move(sweep: MoveSweep, vertex: int, target: int, gain: float) -> None:
    """If earlier moves of the batch have spoilt this one, its vertex waits for the next sweep."""
    group_of, totals, sizes = sweep.groups
    own, strength = group_of[vertex], sweep.level.strengths[vertex]
    sweep.is_waiting[vertex] = target != own
    if target == own or (sizes[target] == 0 and target != vertex) or (len(sweep.within) and sizes[own] > 1):
        return
    rest = totals[own] - strength if sizes[own] > 1 else 0.0
    if gain > sweep.scale * strength * (totals[target] - rest):
        group_of[vertex], sweep.is_waiting[vertex] = target, False
        totals[own], totals[target] = rest, totals[target] + strength
        sizes[own], sizes[target] = sizes[own] - 1, sizes[target] + 1
