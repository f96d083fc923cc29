"""The loops that move messages. Each runs compiled, or interpreted over objects, from the same source."""

from typing import Any

import numpy as np

from shoal.graph.primitives.send_buffer import post
from shoal.graph.primitives.vertex_subset import wake
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import template
from shoal.jit.slots import merged

_AHEAD = 128


@template
def push(outgoing: Any, broadcasts: Any, edges: Any, senders: np.ndarray) -> None:
    """Post each broadcast along its sender's edges."""
    for sender in senders:
        if broadcasts.posted[sender]:
            broadcasts.posted[sender] = 0
            message = broadcasts.messages[sender]
            for position in range(edges.offsets[sender], edges.offsets[sender + 1]):
                post(outgoing, edges.neighbors[position], message)


@template
def pull(
    inbox: Any, awake: Any, broadcasts: Any, edges: Any, first: int, stop: int, all_posted: bool
) -> None:
    """Let each vertex combine the broadcasts of its in-neighbours."""
    messages, posted, neighbors = broadcasts.messages, broadcasts.posted, edges.neighbors
    last_with_room = edges.offsets[stop] - _AHEAD
    for vertex in range(first, stop):
        start, end = edges.offsets[vertex], edges.offsets[vertex + 1]
        while not all_posted and start < end and not posted[neighbors[start]]:
            start += 1
        if start == end:
            continue
        if not inbox.counts[vertex]:
            inbox.counts[vertex] = 1
            inbox.messages[vertex] = messages[neighbors[start]]
            start += 1
        total, ahead = inbox.messages[vertex], _AHEAD if end <= last_with_room else 0
        for position in range(start, end):
            prefetch(messages, neighbors[position + ahead])
            if all_posted or posted[neighbors[position]]:
                total = merged(messages, total, messages[neighbors[position]])
        inbox.messages[vertex] = total
        wake(awake, vertex)


@template
def combine(inbox: Any, awake: Any, targets: np.ndarray, messages: Any, start: int, stop: int) -> None:
    for position in range(start, stop):
        target = targets[position]
        if inbox.counts[target]:
            inbox.messages[target] = merged(messages, inbox.messages[target], messages[position])
        else:
            inbox.counts[target] = 1
            inbox.messages[target] = messages[position]
            wake(awake, target)


@template
def combine_by_method(
    program: Any,
    state: Any,
    inbox: Any,
    awake: Any,
    targets: np.ndarray,
    messages: Any,
    start: int,
    stop: int,
) -> None:
    for position in range(start, stop):
        state.vertex = target = targets[position]
        if inbox.counts[target]:
            inbox.messages[target] = program.combiner(inbox.messages[target], messages[position])
        else:
            inbox.counts[target] = 1
            inbox.messages[target] = messages[position]
            wake(awake, target)


@template
def count(inbox: Any, awake: Any, targets: np.ndarray, messages: Any, start: int, stop: int) -> None:
    for position in range(start, stop):
        inbox.counts[targets[position]] += 1
        wake(awake, targets[position])


@template
def line_up(inbox: Any, awake: Any, targets: np.ndarray, messages: Any, start: int, stop: int) -> None:
    """Put each counted message at the end of its target's queue."""
    for position in range(start, stop):
        target = targets[position]
        if inbox.counts[target]:  # or it was removed
            end = inbox.ends[target]
            inbox.messages[end] = messages[position]
            inbox.ends[target] = end + 1
