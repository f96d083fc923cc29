"""One thread's search. The same source runs interpreted.

A node stays in the slot that it was yielded into. Only slots' numbers move: between a stack, which is
searched depth first, and a pool, which is a heap by bound. A node waits with its parent's bound and is
bounded when its turn comes, so one that a later solution cuts off costs nothing.
"""

import math
from typing import Any

from shoal.jit.intrinsics import atomic_load
from shoal.jit.kernel import inline, inline_allocating, template
from shoal.jit.scalars import as_float, is_integer
from shoal.jit.views import View

#: When the stack is emptied into the pool, so that the best bound is next.
DIVE, DEPTH, BEST = range(3)
STRATEGIES = {"dive": DIVE, "depth": DEPTH, "best": BEST}
#: Places in the shared `costs`. A node at or past the first is dropped, and past the second it is left open.
CUTOFF, GOAL = range(2)
#: Places in a lane's `found`.
COST, PROMISED = range(2)
# A dive ends at a dead end, but not sooner than this: the heap would cost more than cheap nodes do.
_DIVE_NODES, _FIRST_DIVE_NODES = 32, 1024


class Children(View):
    __slots__ = ("_shelf",)

    def __init__(self, shelf: Any) -> None:
        self._shelf = shelf

    def add(self, node: Any) -> None:
        _add(self._shelf, node)


@inline_allocating
def _add(shelf: Any, node: Any) -> None:
    if shelf.spare == 0 and shelf.grow():
        raise MemoryError("no memory is left for nodes")
    spare, top = shelf.spare - 1, shelf.top
    slot = shelf.free[spare]
    shelf.nodes[slot] = node
    shelf.stack[top] = slot
    shelf.spare, shelf.top = spare, top + 1


@template
def explore(problem: Any, lane: Any, tally: Any, shelf: Any) -> None:
    """Visit nodes until none is worth it, the lease is used, a solution is found or attention is wanted.

    The stack changes only once a node is done, so an exception loses nothing.
    """
    costs, is_called = lane.costs, False
    while tally.lease and not is_called:
        is_called = atomic_load(lane.attention, 0) != 0
        if shelf.height == 0:
            if shelf.pooled == 0 or shelf.keys[0] >= costs[GOAL]:
                return
            shelf.stack[0] = _pop_best(shelf)
            shelf.height = 1
        shelf.top = shelf.height
        slot, cutoff = shelf.stack[shelf.height - 1], costs[CUTOFF]
        inherited = bound = shelf.bounds[slot]
        if inherited < cutoff:
            # The slots may move while it is branched.
            if lane.copies:
                lane.current[0] = shelf.nodes[slot]
            node = lane.current[0] if lane.copies else shelf.nodes[slot]
            tally.method = 0
            bound = max(inherited, lane.sign * _number(problem.bound(node)))
            tally.method = 1
            cost = _cost(problem.objective(node), lane.sign) if bound < math.inf else math.inf
            if cost < cutoff:
                lane.best[0] = node
                lane.found[COST], lane.found[PROMISED] = cost, bound
                cutoff, is_called = cost, True
            if bound < cutoff:
                tally.method = 2
                problem.push(Children(shelf), node)
            tally.lease -= 1
            tally.dived += 1
        is_dead_end = shelf.top == shelf.height
        _replace_by_children(shelf, bound)
        is_deep = is_dead_end and tally.dived >= (_DIVE_NODES if cutoff < math.inf else _FIRST_DIVE_NODES)
        is_due = lane.strategy == BEST or (lane.strategy == DIVE and is_deep)
        if is_due and shelf.pooled + shelf.height <= tally.pool_limit:
            _pool_from(shelf, -math.inf, cutoff)
            tally.dived = 0


@inline
def _number(value: Any) -> float:
    number = as_float(value)
    if number != number:
        raise ValueError("it returned NaN")
    return number


@inline
def _cost(objective: Any, sign: int) -> float:
    if objective is None:
        return math.inf
    number = _number(objective)
    if abs(number) >= 2.0**53 and is_integer(objective):
        raise ValueError("it returned an integer of 2^53 or more, which a float cannot tell from the next")
    return sign * number


@inline
def _replace_by_children(shelf: Any, bound: float) -> None:
    """They lie above their parent, and are turned over so that the first is on top."""
    stack, low, high = shelf.stack, shelf.height - 1, shelf.top - 1
    parent = stack[low]
    for place in range(low + 1, high + 1):
        shelf.bounds[stack[place]], shelf.depths[stack[place]] = bound, shelf.depths[parent] + 1
    shelf.height = high
    while low < high:
        stack[low], stack[high] = stack[high], stack[low]
        low, high = low + 1, high - 1
    _release(shelf, parent)


@inline
def _release(shelf: Any, slot: int) -> None:
    shelf.free[shelf.spare] = slot
    shelf.spare += 1


@template
def pool_from(shelf: Any, least: float, cutoff: float) -> None:
    _pool_from(shelf, least, cutoff)


@inline
def _pool_from(shelf: Any, least: float, cutoff: float) -> None:
    """Move the stack's nodes whose bound is at least `least`."""
    kept = 0
    for place in range(shelf.height):
        slot = shelf.stack[place]
        bound = shelf.bounds[slot]
        if bound >= cutoff:
            _release(shelf, slot)
        elif bound >= least:
            shelf.pooled += 1
            _rise(shelf, shelf.pooled - 1, bound, slot)
        else:
            shelf.stack[kept] = slot
            kept += 1
    shelf.height = kept


@template
def stack_best(shelf: Any, count: int) -> None:
    """Move the pool's best nodes to the stack."""
    for _ in range(min(count, shelf.pooled)):
        shelf.stack[shelf.height] = _pop_best(shelf)
        shelf.height += 1


@inline
def _goes_before(shelf: Any, key: float, slot: int, place: int) -> bool:
    """Of equal bounds the deepest goes first, or a plateau would be searched breadth first."""
    other = shelf.keys[place]
    return key < other or (key == other and shelf.depths[slot] > shelf.depths[shelf.pool[place]])


@inline
def _rise(shelf: Any, place: int, key: float, slot: int) -> None:
    keys, pool = shelf.keys, shelf.pool
    while place and _goes_before(shelf, key, slot, (place - 1) >> 1):
        above = (place - 1) >> 1
        keys[place], pool[place] = keys[above], pool[above]
        place = above
    keys[place], pool[place] = key, slot


@inline
def _pop_best(shelf: Any) -> int:
    keys, pool, count = shelf.keys, shelf.pool, shelf.pooled - 1
    best, place, below = pool[0], 0, 1
    while below < count:
        if below + 1 < count and _goes_before(shelf, keys[below + 1], pool[below + 1], below):
            below += 1
        keys[place], pool[place] = keys[below], pool[below]
        place, below = below, 2 * below + 1
    _rise(shelf, place, keys[count], pool[count])
    shelf.pooled = count
    return best
