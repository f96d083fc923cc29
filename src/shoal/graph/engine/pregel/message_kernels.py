"""The loops that move messages. Each runs compiled, or interpreted over objects, from the same source."""

from typing import Any

import numpy as np

from shoal.graph.primitives.vertex_subset import wake
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import inline_allocating, template
from shoal.jit.slot_access import merged

_AHEAD = 16


@template
def combine(inbox: Any, awake: Any, targets: np.ndarray, messages: Any, start: int, stop: int) -> None:
    combine_each(inbox, awake, targets, messages, start, stop)


@inline_allocating
def combine_each(inbox: Any, awake: Any, targets: Any, messages: Any, start: int, stop: int) -> None:
    for position in range(start, stop):
        target, later = targets[position], targets[min(position + _AHEAD, stop - 1)]
        prefetch(inbox.counts, later)
        prefetch(inbox.messages, later)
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
