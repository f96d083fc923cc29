"""The loops of `EdgeMap`, compiled for one edge function."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, get_type_hints

import numpy as np

from shoal.graph.primitives.buckets import sample_limit
from shoal.graph.primitives.functions import always, method_of, unchanged
from shoal.graph.primitives.send_buffer import post
from shoal.graph.primitives.vertex_subset import wake
from shoal.graph.storage.csr import Csr, weight_at
from shoal.jit.indexes import ONE, LocalIndexes
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import generic_kernel
from shoal.jit.kinds import declared_kind
from shoal.jit.signatures import Bools, Floats
from shoal.jit.slots import SlotFamily

#: Of a sample of the waiting vertices, so many are in a bucket.
NEAREST = 4
_ROWS_AHEAD, _EDGES_AHEAD = 4, 24


class ThinQueue(NamedTuple):
    waiting: LocalIndexes
    bucket: LocalIndexes
    #: Empty if all waiting vertices go at once.
    priorities: Floats
    sample: Floats
    #: It holds the share of the latest messages that met the condition.
    useful: Floats
    #: A bucket is left for all threads if it has so many edges, and less than this share was useful.
    wide: int
    most_useful: float
    #: The work after which Python is to look up.
    budget: int


class EdgeKernels(NamedTuple):
    messages: SlotFamily
    run_thin: Callable[..., bool]
    visit: Callable[..., None]
    send: Callable[..., None]
    receive: Callable[..., None]
    pull: Callable[..., None]
    combine: Callable[..., None] | None


@cache
def kernels_for(function_class: Any) -> EdgeKernels:
    # These mistakes would otherwise show only on some of the ways that a step can take.
    if not (message_type := get_type_hints(function_class.message).get("return")):
        raise TypeError(f"{function_class.__name__}.message needs an annotation of what it returns")
    if hasattr(function_class, "is_unvisited") and {"along", "condition"} & {*dir(function_class)}:
        raise TypeError(f"{function_class.__name__} has is_unvisited, and so cannot have along or condition")
    message, update = method_of(function_class, "message"), method_of(function_class, "update")
    along, is_unvisited = (
        method_of(function_class, "along", unchanged),
        method_of(function_class, "is_unvisited", always),
    )
    condition = method_of(
        function_class, "condition", lambda function, target, _: is_unvisited(function, target)
    )
    may_repeat = not hasattr(function_class, "is_unvisited")
    combine = method_of(function_class, "combine", unchanged)

    @generic_kernel
    def run_thin(function: Any, rows: Csr, awake: Any, queue: ThinQueue, count: int) -> bool:
        """Run steps on this thread, leave the frontier in `awake`, and say if it may still be thin."""
        starts, ends, neighbors, weights = rows
        waiting, bucket, priorities, sample, useful, wide, most_useful, budget = queue
        is_waiting, is_wide = awake.vertices, False
        for place in range(count * may_repeat):
            is_waiting[waiting[place]] = 1
        while count and budget > 0:
            limit = sample_limit(priorities, waiting, count, NEAREST, sample) if len(priorities) else 0.0
            size = kept = edges = updates = np.uint64(0)
            for place in range(np.uint64(count)):
                vertex = waiting[place]
                if len(priorities) and priorities[vertex] > limit:
                    waiting[kept], kept = vertex, kept + ONE
                    continue
                prefetch(neighbors, starts[vertex])
                prefetch(weights, starts[vertex] if len(weights) else 0)
                bucket[size], size, edges = (
                    vertex,
                    size + ONE,
                    edges + np.uint64(ends[vertex] - starts[vertex]),
                )
                if may_repeat:
                    is_waiting[vertex] = 0
            if edges >= wide and useful[0] < most_useful:
                is_wide = True
                for place in range(size):
                    waiting[kept + place] = bucket[place]
                break
            for place in range(size):
                source = bucket[place]
                signal = message(function, source)
                for position in range(np.uint64(starts[source]), np.uint64(ends[source])):
                    target, sent = neighbors[position], along(function, signal, weight_at(weights, position))
                    if condition(function, target, sent):
                        updates += ONE
                        if update(function, target, sent) and not (may_repeat and is_waiting[target]):
                            waiting[kept], kept = target, kept + ONE
                            if may_repeat:
                                is_waiting[target] = 1
            useful[0] = updates / edges if edges else useful[0]
            budget, count = budget - int(np.int64(edges)) - count, int(np.int64(kept))
        for place in range(count):
            wake(awake, waiting[place])
        return not is_wide

    @generic_kernel
    def send(function: Any, rows: Csr, buffer: Any, sources: LocalIndexes, checked: int) -> None:
        """The condition is tested here only for the targets below `checked`, whose values are at hand."""
        starts, ends, neighbors, weights = rows
        for place in range(len(sources)):
            source, soon = sources[place], sources[min(place + _ROWS_AHEAD, len(sources) - 1)]
            prefetch(neighbors, starts[soon])
            prefetch(weights, starts[soon] if len(weights) else 0)
            signal, start, end = message(function, source), starts[source], ends[source]
            for position in range(np.uint64(start), np.uint64(min(end, start + _EDGES_AHEAD))):
                prefetch(function[0], neighbors[position])
            ahead = np.uint64(_EDGES_AHEAD * (start + _EDGES_AHEAD < end < len(neighbors) - _EDGES_AHEAD))
            for position in range(np.uint64(start), np.uint64(end)):
                prefetch(function[0], neighbors[position + ahead])
                target, sent = neighbors[position], along(function, signal, weight_at(weights, position))
                if target >= checked or condition(function, target, sent):
                    post(buffer, target, sent)

    @generic_kernel
    def visit(function: Any, rows: Csr, awake: Any, sources: LocalIndexes) -> None:
        """Any message will do for an unvisited vertex, so threads may race to give it one."""
        for source in sources:
            signal = message(function, source)
            for position in range(np.uint64(rows.starts[source]), np.uint64(rows.ends[source])):
                target = rows.neighbors[position]
                if is_unvisited(function, target) and update(function, target, signal):
                    wake(awake, target)

    @generic_kernel
    def receive(
        function: Any, awake: Any, targets: LocalIndexes, messages: Any, start: int, stop: int
    ) -> None:
        for position in range(np.uint64(start), np.uint64(stop)):
            target, sent = targets[position], messages[position]
            if condition(function, target, sent) and update(function, target, sent):
                wake(awake, target)

    @generic_kernel
    def pull(function: Any, rows: Csr, awake: Any, is_source: Bools, first: int, stop: int) -> None:
        """Each unvisited vertex takes the first message that it finds."""
        for target in range(first, stop):
            if is_unvisited(function, target):
                for position in range(np.uint64(rows.starts[target]), np.uint64(rows.ends[target])):
                    source = rows.neighbors[position]
                    if is_source[source]:
                        if update(function, target, message(function, source)):
                            wake(awake, target)
                        break

    @generic_kernel
    def hold(
        function: Any,
        held: Any,
        is_held: Bools,
        first: int,
        targets: LocalIndexes,
        messages: Any,
        start: int,
        stop: int,
    ) -> None:
        """Combine the messages for each ghost. The `first` one has the first slot."""
        for position in range(start, stop):
            ghost, sent = targets[position] - first, messages[position]
            held[ghost] = combine(function, held[ghost], sent) if is_held[ghost] else sent
            is_held[ghost] = True

    messages = SlotFamily(declared_kind(message_type), native=True)
    return EdgeKernels(
        messages, run_thin, visit, send, receive, pull, hold if hasattr(function_class, "combine") else None
    )
