"""The kernel of the join: Leapfrog Triejoin (Veldhuizen, 2014), driven by tables so that no pattern compiles.

A *step* binds a variable to each vertex that all its *probes* agree on, or a term to each of its parallel
edges. A probe is the sorted row of a variable that is already bound. Its cursor only moves forwards, and it
gallops, so an intersection costs about as much as its shortest row. The search keeps its stack in arrays,
so it can stop after any amount of work and go on later.

In a cycle without chords, most paths from the root never close. The search therefore *marks* the vertices two
edges back from the root, and the step that must find one of those skips all others and their rows.

Counts stop rising at `MOST`. A count below that is exact.
"""

from typing import Any, NamedTuple

import numpy as np

from shoal.jit.intrinsics import prefetch, to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Int64s, Matrix, UInt32s
from shoal.jit.sorted_search import gallop

MOST = 2**63 - 1
#: In a table, the number of no row.
NONE = -1
#: The bits of `JoinCheck.accepts`.
LESS, EQUAL, GREATER = 1, 2, 4
#: What a probe does with the parallel edges that it finds: it counts them, leaves them to a later step, or
#: requires that there are none.
COUNTS, BINDS, FORBIDS = range(3)
#: Vertices share so many marks, which fit in a core's cache. A mark that is another's only costs time.
_MARKS = 1 << 15
_PREFETCHED_ROWS = 16


class JoinStep(NamedTuple):
    #: Where the vertex's index or the edge's position goes in `JoinStack.bound`.
    slot: int
    #: For a step over parallel edges, the probe that found them.
    edges_of: int
    #: The probes up to `first_test` are intersected. The rest are for loops and negated terms.
    first_probe: int
    first_test: int
    stop_probe: int
    first_check: int
    stop_check: int
    weights: int = NONE
    #: Nothing later depends on the value, so the step adds up its matches and the search goes on once.
    is_summed: int = 0
    #: How a vertex's rank may compare with the root's, as bits.
    ranks: int = LESS | EQUAL | GREATER
    #: For the step that takes only marked vertices, the two relations that lead to them from the root. The
    #: vertex in between never ranks below the root. This step has one probe to intersect.
    first_hop: int = NONE
    second_hop: int = NONE
    #: The relation in which the rows of the step's vertices are loaded ahead.
    prefetched: int = NONE


class JoinProbe(NamedTuple):
    relation: int
    #: The slot of the vertex whose row is read.
    anchor: int
    role: int


class JoinCheck(NamedTuple):
    """Compares a step's value with that in another slot or, if there are rows of keys, their keys."""

    other: int
    accepts: int
    keys: int = NONE
    other_keys: int = NONE


class JoinPlan(NamedTuple):
    """Each row of these is one of the three tuples above."""

    steps: Matrix[np.int64]
    probes: Matrix[np.int64]
    checks: Matrix[np.int64]


class JoinInputs(NamedTuple):
    #: For each relation, where each vertex's row starts in the next two, and where the last one ends.
    starts: Matrix[np.int64]
    neighbors: UInt32s
    positions: Int64s
    weights: Matrix[np.int64]
    keys: Matrix[np.int64]
    ranks: UInt32s


class JoinStack(NamedTuple):
    #: Its one entry is the step at work.
    depth: Int64s
    bound: Int64s
    #: For each step: its next value, where its values stop, the weight of the steps before it, and its sum.
    levels: Matrix[np.int64]
    #: For each probe: its cursor, the end of its row, and the end of the parallel edges at its cursor.
    cursors: Matrix[np.int64]
    #: Each holds one more than the last root that set it, and the extra one at the end is set by every root.
    marks: UInt32s

    @classmethod
    def start(cls, plan: JoinPlan, slots: int, roots: slice) -> "JoinStack":
        levels = np.zeros((len(plan.steps), 4), np.int64)
        levels[0] = roots.start, roots.stop, 1, 0
        return cls(
            np.zeros(1, np.int64),
            np.zeros(slots, np.int64),
            levels,
            np.zeros((len(plan.probes), 3), np.int64),
            np.zeros(_MARKS + 1 if (plan.steps[:, _FIRST_HOP] != NONE).any() else 0, np.uint32),
        )

    @property
    def is_done(self) -> bool:
        return bool(self.depth[0] < 0)


_SLOT, _EDGES_OF, _FIRST_PROBE, _FIRST_TEST, _STOP_PROBE, _FIRST_CHECK, _STOP_CHECK = range(7)
_WEIGHTS, _IS_SUMMED, _RANKS, _FIRST_HOP, _SECOND_HOP, _PREFETCHED = range(7, 13)
_RELATION, _ANCHOR, _ROLE = range(3)
_OTHER, _ACCEPTS, _KEYS, _OTHER_KEYS = range(4)
_NEXT, _STOP, _WEIGHT, _SUM = range(4)
_AT, _END, _RUN_END = range(3)


@inline
def capped_sum(first: int, second: int) -> int:
    return first + min(second, MOST - first)


@inline
def capped_product(first: int, second: int) -> int:
    if (first | second) >> 31 and first and second > MOST // first:
        return MOST
    return first * second


@inline
def _order(first: int, second: int) -> int:
    return 1 << ((first > second) + (first >= second))


@inline
def _enter(plan: JoinPlan, inputs: JoinInputs, stack: JoinStack, depth: int, weight: int) -> None:
    steps, probes, cursors = plan.steps, plan.probes, stack.cursors
    level, first, stop = to_word(depth), 0, inputs.starts.shape[1] - 1
    if steps[level, _EDGES_OF] != NONE:
        found_by = to_word(steps[level, _EDGES_OF])
        first, stop = cursors[found_by, _AT], cursors[found_by, _RUN_END]
    else:  # a comparison with another vertex cuts off one end of the rows
        for check in range(to_word(steps[level, _FIRST_CHECK]), to_word(steps[level, _STOP_CHECK])):
            other, accepts = stack.bound[to_word(plan.checks[check, _OTHER])], plan.checks[check, _ACCEPTS]
            first = first if accepts & LESS else max(first, other)
            stop = stop if accepts & GREATER else min(stop, other + 1)
    for probe in range(to_word(steps[level, _FIRST_PROBE]), to_word(steps[level, _FIRST_TEST])):
        _open(probes, inputs.starts, stack, probe)
        if steps[level, _PREFETCHED] != NONE:
            _prefetch_rows(inputs, steps[level, _PREFETCHED], cursors[probe, _AT], cursors[probe, _END])
    stack.levels[level, _NEXT], stack.levels[level, _STOP] = first, stop
    stack.levels[level, _WEIGHT], stack.levels[level, _SUM] = weight, 0


@inline
def _open(probes: np.ndarray, starts: np.ndarray, stack: JoinStack, probe: int) -> None:
    relation, anchor = to_word(probes[probe, _RELATION]), stack.bound[to_word(probes[probe, _ANCHOR])]
    stack.cursors[probe, _AT] = stack.cursors[probe, _RUN_END] = starts[relation, to_word(anchor)]
    stack.cursors[probe, _END] = starts[relation, to_word(anchor + 1)]


@inline
def _prefetch_rows(inputs: JoinInputs, relation: int, at: int, end: int) -> None:
    for place in range(at, min(end, at + _PREFETCHED_ROWS)):
        vertex = inputs.neighbors[to_word(place)]
        prefetch(inputs.ranks, vertex)
        prefetch(inputs.neighbors, inputs.starts[to_word(relation), vertex])


@inline
def _mark(inputs: JoinInputs, marks: UInt32s, root: int, first_hop: int, second_hop: int) -> int:
    """Mark the vertices that these two relations lead to from the root. Returns the work."""
    starts, neighbors = inputs.starts, inputs.neighbors
    first, stop = starts[first_hop, root], starts[first_hop, root + 1]
    _prefetch_rows(inputs, second_hop, first, stop)
    marks[_MARKS], work = root + 1, stop - first
    for at in range(first, stop):
        between = np.int64(neighbors[at])
        if inputs.ranks[between] >= inputs.ranks[root] and (at == first or neighbors[at - 1] != between):
            row = neighbors[starts[second_hop, between] : starts[second_hop, between + 1]]
            work += len(row)
            for vertex in row:
                marks[to_word(vertex & (_MARKS - 1))] = root + 1
    return work


@inline
def _skip_unmarked(plan: JoinPlan, inputs: JoinInputs, stack: JoinStack, level: int) -> int:
    """Move the step's probe to its next marked vertex. Returns the work."""
    steps, cursors, marks, neighbors = plan.steps, stack.cursors, stack.marks, inputs.neighbors
    root, probe, work = stack.bound[to_word(steps[0, _SLOT])], to_word(steps[level, _FIRST_PROBE]), 0
    if marks[_MARKS] != root + 1:
        work = _mark(inputs, marks, root, steps[level, _FIRST_HOP], steps[level, _SECOND_HOP])
    end = cursors[probe, _END]
    first = at = gallop(neighbors, cursors[probe, _RUN_END], end, stack.levels[level, _NEXT])
    while at < end and marks[to_word(neighbors[to_word(at)] & (_MARKS - 1))] != root + 1:
        at += 1
    cursors[probe, _RUN_END] = at
    return work + at - first


@inline
def _leapfrog(neighbors: UInt32s, cursors: np.ndarray, first: int, stop: int, vertex: int) -> tuple[int, int]:
    """The first vertex from `vertex` on that is in all these probes' rows, or else `MOST`; and the work."""
    probe, agreeing, work = first, 0, 1
    while agreeing < stop - first:
        row = to_word(probe)
        at = gallop(neighbors, cursors[row, _RUN_END], cursors[row, _END], vertex)
        if at == cursors[row, _END]:
            return MOST, work
        cursors[row, _AT] = cursors[row, _RUN_END] = at
        found: Any = np.int64(neighbors[to_word(at)])
        agreeing, vertex, work = agreeing * (found == vertex) + 1, found, work + 1
        probe = probe + 1 if probe + 1 < stop else first
    return vertex, work


@inline
def _passes(plan: JoinPlan, inputs: JoinInputs, bound: Int64s, level: int, value: int) -> bool:
    steps, checks, keys = plan.steps, plan.checks, inputs.keys
    if steps[level, _RANKS] != LESS | EQUAL | GREATER:
        root = to_word(bound[to_word(steps[0, _SLOT])])
        if not steps[level, _RANKS] & _order(inputs.ranks[to_word(value)], inputs.ranks[root]):
            return False
    for check in range(to_word(steps[level, _FIRST_CHECK]), to_word(steps[level, _STOP_CHECK])):
        own, other = value, bound[to_word(checks[check, _OTHER])]
        if checks[check, _KEYS] != NONE:
            own, other = keys[checks[check, _KEYS], own], keys[checks[check, _OTHER_KEYS], other]
        if not checks[check, _ACCEPTS] & _order(own, other):
            return False
    return True


@inline
def _multiplicity(plan: JoinPlan, inputs: JoinInputs, stack: JoinStack, level: int, vertex: int) -> int:
    """How many matches a vertex stands for, once the intersection has found it."""
    steps, probes, cursors, neighbors = plan.steps, plan.probes, stack.cursors, inputs.neighbors
    weight = 1 if steps[level, _WEIGHTS] == NONE else inputs.weights[steps[level, _WEIGHTS], vertex]
    for probe in range(to_word(steps[level, _FIRST_PROBE]), to_word(steps[level, _STOP_PROBE])):
        if not weight:
            break
        at = cursors[probe, _AT]
        if probe >= to_word(steps[level, _FIRST_TEST]):
            _open(probes, inputs.starts, stack, probe)
            at = cursors[probe, _AT] = gallop(neighbors, cursors[probe, _AT], cursors[probe, _END], vertex)
        run_end = cursors[probe, _RUN_END] = gallop(neighbors, at, cursors[probe, _END], vertex + 1)
        if probes[probe, _ROLE] == COUNTS:
            weight = capped_product(weight, run_end - at)
        elif (run_end > at) == (probes[probe, _ROLE] == FORBIDS):
            weight = 0
    return weight


@kernel
def search_join(
    plan: JoinPlan,
    inputs: JoinInputs,
    stack: JoinStack,
    matches: Matrix[np.int64],
    by_root: Int64s,
    work: int,
) -> int:
    """Go on until the roots, the `work` or the room in `matches` run out. Return the matches found.

    `matches` has a row for each slot, or none if they are only counted. `by_root`, unless it is empty,
    gains each root's count.
    """
    steps, (_, bound, levels, cursors, _) = plan.steps, stack
    depth, count = stack.depth[0], 0
    while depth >= 0 and work > 0 and not (len(matches) and count == matches.shape[1]):
        level = to_word(depth)
        value, is_vertex = levels[level, _NEXT], steps[level, _EDGES_OF] == NONE
        if steps[level, _FIRST_HOP] != NONE:
            work -= _skip_unmarked(plan, inputs, stack, level)
        value, spent = _leapfrog(
            inputs.neighbors, cursors, steps[level, _FIRST_PROBE], steps[level, _FIRST_TEST], value
        )
        work -= spent
        if value < levels[level, _STOP]:
            levels[level, _NEXT] = value + 1
            value = value if is_vertex else inputs.positions[to_word(value)]
            bound[to_word(steps[level, _SLOT])] = value
            if not _passes(plan, inputs, bound, level, value):
                continue
            weight = _multiplicity(plan, inputs, stack, level, value)
            if steps[level, _IS_SUMMED]:
                levels[level, _SUM] = capped_sum(levels[level, _SUM], weight)
                continue
        else:
            weight, levels[level, _SUM], levels[level, _STOP] = levels[level, _SUM], 0, 0
            depth -= not weight
        if not weight:
            continue
        weight = capped_product(weight, levels[level, _WEIGHT])
        if depth + 1 < len(steps):
            depth += 1
            _enter(plan, inputs, stack, depth, weight)
            continue
        for slot in range(len(matches)):
            matches[slot, to_word(count)] = bound[slot]
        if len(by_root):
            root = bound[steps[0, _SLOT]]
            by_root[root] = capped_sum(by_root[root], weight)
        count = capped_sum(count, weight)
    stack.depth[0] = depth
    return count
