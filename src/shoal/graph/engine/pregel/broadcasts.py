"""Broadcasts: what a vertex sends along all its edges is stored once, and then pushed or pulled.

With no combiner, messages must arrive in order of sender. A task runs its vertices in that order, and stores
their broadcasts only until one sends anything else, so all that it stored comes before all that it sent. They
are pulled only if nothing else was sent, along rows that are sorted by sender.

Each loop runs compiled, or interpreted over objects, from the same source.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from shoal.graph.primitives.send_buffer import post
from shoal.graph.primitives.vertex_subset import wake
from shoal.graph.program.declaration import EdgeFormula, Term
from shoal.jit.frames import frame
from shoal.jit.intrinsics import opaque, prefetch, prefetch_once
from shoal.jit.kernel import inline, inline_allocating, template
from shoal.jit.slot_access import merged
from shoal.jit.slots import SlotFamily
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import fill

_AHEAD = 256
#: The edges are fetched so far ahead, past the cache that the broadcasts need.
_STREAMED = 896


@inline
def _lesser(left: float, right: float) -> float:
    return right if right < left else left


@inline
def _greater(left: float, right: float) -> float:
    return right if right > left else left


_OPERATIONS: dict[str, Callable[[float, float], float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "min": _lesser,
    "max": _greater,
}


class Broadcasts:
    """What each vertex has broadcast, or its operands side by side, and whether it has."""

    def __init__(self, family: SlotFamily, vertex_count: int, formula: EdgeFormula | None) -> None:
        self.messages = family.new((formula.operand_count if formula else 1) * vertex_count, memory.table)
        self.posted = memory.zeros(vertex_count, np.uint8, is_table=True)
        self.frame = frame({"messages": self.messages, "posted": self.posted}, native=family.native)

    def arrays(self) -> list[np.ndarray]:
        return [self.posted, *self.messages.arrays()]

    def clear(self) -> None:
        fill(self.posted, lambda _: 0)


class BroadcastKernels(NamedTuple):
    push: Callable[..., None]
    pull: Callable[..., None]
    gather: Callable[..., bool]


@inline
def edges_ahead(edges: Any, stop: int, vertex_count: int) -> int:
    """How far the rows before `stop` may look ahead."""
    return min(_AHEAD, edges.offsets[vertex_count] - edges.offsets[stop])


@cache
def broadcast_kernels(formula: EdgeFormula | None, is_weighted: bool) -> BroadcastKernels:
    term, width = formula or (0, 1)
    message_along = _evaluator(term, is_weighted)

    @template
    def push(outgoing: Any, broadcasts: Any, edges: Any, senders: np.ndarray) -> None:
        """Post each broadcast along its sender's edges."""
        for sender in senders:
            if broadcasts.posted[sender]:
                broadcasts.posted[sender] = 0
                for position in range(edges.offsets[sender], edges.offsets[sender + 1]):
                    message = message_along(broadcasts.messages, width * sender, edges, position)
                    post(outgoing, edges.neighbors[position], message)

    @inline_allocating
    def gather(
        totals: Any,
        slot: int,
        has_total: bool,
        broadcasts: Any,
        edges: Any,
        vertex: int,
        ahead: int,
        all_posted: bool,
    ) -> bool:
        """Combine what is sent to a vertex in a slot, and say if any is. It prefetches `ahead` edges."""
        messages, posted, neighbors = broadcasts.messages, broadcasts.posted, edges.neighbors
        position, end = edges.offsets[vertex], edges.offsets[vertex + 1]
        while not all_posted and position < end and not posted[neighbors[position]]:
            position += 1
        if position == end:
            return False
        prefetch_once(neighbors, position + _STREAMED)
        if is_weighted:
            prefetch_once(edges.weights, position + _STREAMED // 2)
        if not has_total:
            prefetch(messages, width * neighbors[position + ahead])
            totals[slot] = message_along(messages, width * neighbors[position], edges, position)
            position += 1
        total = totals[slot]
        while position < end:
            prefetch_once(neighbors, position + _STREAMED)
            if is_weighted:
                prefetch_once(edges.weights, position + _STREAMED // 2)
            prefetch(messages, width * neighbors[position + ahead])
            if all_posted or posted[neighbors[position]]:
                message = message_along(messages, width * neighbors[position], edges, position)
                total = merged(messages, total, message)
            position = opaque(position + 1)  # Unrolled, the loop would take long to start on a short row.
        totals[slot] = total
        return True

    @template
    def pull(
        inbox: Any,
        awake: Any,
        broadcasts: Any,
        edges: Any,
        first: int,
        stop: int,
        count: int,
        all_posted: bool,
    ) -> None:
        ahead = edges_ahead(edges, stop, count)
        for vertex in range(first, stop):
            has_total = inbox.counts[vertex] != 0
            if gather(inbox.messages, vertex, has_total, broadcasts, edges, vertex, ahead, all_posted):
                inbox.counts[vertex] = 1
                wake(awake, vertex)

    return BroadcastKernels(push, pull, gather)


@template
def count_pulled(
    inbox: Any, awake: Any, broadcasts: Any, edges: Any, first: int, stop: int, all_posted: bool
) -> int:
    """Count the broadcasts that reach each vertex of a range. Returns their total."""
    total = 0
    for vertex in range(first, stop):
        start, end = edges.offsets[vertex], edges.offsets[vertex + 1]
        count = end - start
        if not all_posted:
            for position in range(start, end):
                count -= broadcasts.posted[edges.neighbors[position]] == 0
        if count:
            inbox.counts[vertex] = count
            wake(awake, vertex)
            total += count
    return total


@template
def line_up_pulled(
    inbox: Any, broadcasts: Any, edges: Any, first: int, stop: int, count: int, slot: int, all_posted: bool
) -> None:
    """Copy the broadcasts that `count_pulled` counted to the inbox, from `slot` on."""
    messages, posted, neighbors, queues = (
        broadcasts.messages,
        broadcasts.posted,
        edges.neighbors,
        inbox.messages,
    )
    ahead = edges_ahead(edges, stop, count) // 4
    for vertex in range(first, stop):
        position, end = edges.offsets[vertex], slot + inbox.counts[vertex]
        while slot < end:
            prefetch(messages, neighbors[position + ahead])
            if all_posted or posted[neighbors[position]]:
                queues[slot] = messages[neighbors[position]]
                slot += 1
            position += 1
        inbox.ends[vertex] = end


def _evaluator(term: Term, is_weighted: bool) -> Callable[[Any, int, Any, int], Any]:
    """A function of the operands' slots, the sender's first one, and an edge's frame and position."""
    if term == "weight":
        return _weight if is_weighted else _unit_weight
    if isinstance(term, int):

        @inline_allocating
        def operand(operands: Any, first: int, edges: Any, position: int) -> Any:
            return operands[first + term]

        return operand
    operate, left, right = _OPERATIONS[term[0]], *(_evaluator(side, is_weighted) for side in term[1:])

    @inline
    def operation(operands: Any, first: int, edges: Any, position: int) -> float:
        return operate(left(operands, first, edges, position), right(operands, first, edges, position))

    return operation


@inline
def _weight(operands: Any, first: int, edges: Any, position: int) -> float:
    return edges.weights[position]


@inline
def _unit_weight(operands: Any, first: int, edges: Any, position: int) -> float:
    return 1.0
