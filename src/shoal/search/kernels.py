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
from shoal.jit.slot_access import unpacked
from shoal.jit.views import View

#: When the stack is emptied into the pool, so that the best bound is next.
DIVE, DEPTH, BEST = range(3)
STRATEGIES = {"dive": DIVE, "depth": DEPTH, "best": BEST}
#: Places in the shared `costs`. A node at or past the first is dropped, and past the second it is left open.
CUTOFF, GOAL = range(2)
#: Places in a context's `found`.
COST, PROMISED = range(2)
# A dive ends at a dead end, but not sooner than this: the heap would cost more than cheap nodes do.
_DIVE_NODES, _FIRST_DIVE_NODES = 32, 1024


class Children(View):
    __slots__ = ("_open_list",)

    def __init__(self, open_list: Any) -> None:
        self._open_list = open_list

    def add(self, node: Any) -> None:
        _add(self._open_list, node)


@inline_allocating
def _add(open_list: Any, node: Any) -> None:
    if open_list.spare == 0 and open_list.grow():
        raise MemoryError("no memory is left for nodes")
    spare, top = open_list.spare - 1, open_list.top
    slot = open_list.free[spare]
    open_list.nodes[slot] = node
    open_list.stack[top] = slot
    open_list.spare, open_list.top = spare, top + 1


@template
def explore(problem: Any, context: Any, counters: Any, open_list: Any) -> None:
    """Visit nodes until none is worth it, the lease is used, a solution is found or attention is wanted.

    The stack changes only once a node is done, so an exception loses nothing.
    """
    costs, is_called = context.costs, False
    while counters.lease and not is_called:
        is_called = atomic_load(context.attention, 0) != 0
        if open_list.height == 0:
            if open_list.pooled == 0 or open_list.keys[0] >= costs[GOAL]:
                return
            open_list.stack[0] = _pop_best(open_list)
            open_list.height = 1
        open_list.top = open_list.height
        slot, cutoff = open_list.stack[open_list.height - 1], costs[CUTOFF]
        inherited = bound = open_list.bounds[slot]
        if inherited < cutoff:
            # The slots may move while it is branched.
            if context.copies:
                context.current[0] = open_list.nodes[slot]
            node = unpacked(context.current[0] if context.copies else open_list.nodes[slot])
            counters.method = 0
            bound = max(inherited, context.sign * _number(problem.bound(node)))
            counters.method = 1
            cost = _cost(problem.objective(node), context.sign) if bound < math.inf else math.inf
            if cost < cutoff:
                context.best[0] = node
                context.found[COST], context.found[PROMISED] = cost, bound
                cutoff, is_called = cost, True
            if bound < cutoff:
                counters.method = 2
                problem.push(Children(open_list), node)
            counters.lease -= 1
            counters.dived += 1
        is_dead_end = open_list.top == open_list.height
        _replace_by_children(open_list, bound)
        is_deep = is_dead_end and counters.dived >= (_DIVE_NODES if cutoff < math.inf else _FIRST_DIVE_NODES)
        is_due = context.strategy == BEST or (context.strategy == DIVE and is_deep)
        if is_due and open_list.pooled + open_list.height <= counters.pool_limit:
            _pool_from(open_list, -math.inf, cutoff)
            counters.dived = 0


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
def _replace_by_children(open_list: Any, bound: float) -> None:
    """They lie above their parent, and are turned over so that the first is on top."""
    stack, low, high = open_list.stack, open_list.height - 1, open_list.top - 1
    parent = stack[low]
    for place in range(low + 1, high + 1):
        open_list.bounds[stack[place]], open_list.depths[stack[place]] = bound, open_list.depths[parent] + 1
    open_list.height = high
    while low < high:
        stack[low], stack[high] = stack[high], stack[low]
        low, high = low + 1, high - 1
    _release(open_list, parent)


@inline
def _release(open_list: Any, slot: int) -> None:
    open_list.free[open_list.spare] = slot
    open_list.spare += 1


@template
def pool_from(open_list: Any, least: float, cutoff: float) -> None:
    _pool_from(open_list, least, cutoff)


@inline
def _pool_from(open_list: Any, least: float, cutoff: float) -> None:
    """Move the stack's nodes whose bound is at least `least`."""
    kept = 0
    for place in range(open_list.height):
        slot = open_list.stack[place]
        bound = open_list.bounds[slot]
        if bound >= cutoff:
            _release(open_list, slot)
        elif bound >= least:
            open_list.pooled += 1
            _rise(open_list, open_list.pooled - 1, bound, slot)
        else:
            open_list.stack[kept] = slot
            kept += 1
    open_list.height = kept


@template
def stack_best(open_list: Any, count: int) -> None:
    """Move the pool's best nodes to the stack."""
    for _ in range(min(count, open_list.pooled)):
        open_list.stack[open_list.height] = _pop_best(open_list)
        open_list.height += 1


@inline
def _goes_before(open_list: Any, key: float, slot: int, place: int) -> bool:
    """Of equal bounds the deepest goes first, or a plateau would be searched breadth first."""
    other = open_list.keys[place]
    return key < other or (key == other and open_list.depths[slot] > open_list.depths[open_list.pool[place]])


@inline
def _rise(open_list: Any, place: int, key: float, slot: int) -> None:
    keys, pool = open_list.keys, open_list.pool
    while place and _goes_before(open_list, key, slot, (place - 1) >> 1):
        above = (place - 1) >> 1
        keys[place], pool[place] = keys[above], pool[above]
        place = above
    keys[place], pool[place] = key, slot


@inline
def _pop_best(open_list: Any) -> int:
    keys, pool, count = open_list.keys, open_list.pool, open_list.pooled - 1
    best, place, below = pool[0], 0, 1
    while below < count:
        if below + 1 < count and _goes_before(open_list, keys[below + 1], pool[below + 1], below):
            below += 1
        keys[place], pool[place] = keys[below], pool[below]
        place, below = below, 2 * below + 1
    _rise(open_list, place, keys[count], pool[count])
    open_list.pooled = count
    return best
