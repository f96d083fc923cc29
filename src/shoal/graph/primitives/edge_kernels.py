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
from shoal.jit.indexes import LocalIndexes
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import template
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
    #: A bucket with this many edges is left for all threads.
    wide: int
    #: The work after which Python is to look up.
    budget: int


class EdgeKernels(NamedTuple):
    messages: SlotFamily
    run_thin: Callable[..., bool]
    send: Callable[..., None]
    receive: Callable[..., None]
    pull: Callable[..., None]
    combine: Callable[..., None] | None


@cache
def kernels_for(function_class: Any) -> EdgeKernels:
    message, update = method_of(function_class, "message"), method_of(function_class, "update")
    along, is_unvisited = (
        method_of(function_class, "along", unchanged),
        method_of(function_class, "is_unvisited", always),
    )
    condition = method_of(
        function_class, "condition", lambda function, target, _: is_unvisited(function, target)
    )
    combine = method_of(function_class, "combine", unchanged)

    @template
    def run_thin(function: Any, rows: Csr, awake: Any, queue: ThinQueue, count: int) -> bool:
        """Run steps on this thread, leave the frontier in `awake`, and say if it may still be thin."""
        (starts, ends, neighbors, weights), (waiting, bucket, priorities, sample, wide, budget) = rows, queue
        is_waiting, edges = awake.vertices, 0
        for place in range(count):
            is_waiting[waiting[place]] = 1
        while count and budget > 0:
            limit = sample_limit(priorities, waiting, count, NEAREST, sample) if len(priorities) else 0.0
            size = kept = edges = 0
            for place in range(count):
                vertex = waiting[place]
                if len(priorities) and priorities[vertex] > limit:
                    waiting[kept], kept = vertex, kept + 1
                else:
                    prefetch(neighbors, starts[vertex])
                    prefetch(weights, starts[vertex] if len(weights) else 0)
                    bucket[size], size, edges = vertex, size + 1, edges + ends[vertex] - starts[vertex]
            if edges >= wide:
                for place in range(size):
                    waiting[kept + place] = bucket[place]
                break
            budget, count = budget - edges - count, kept
            for place in range(size):
                is_waiting[bucket[place]] = 0
            for place in range(size):
                source = bucket[place]
                signal = message(function, source)
                for position in range(np.uint64(starts[source]), np.uint64(ends[source])):
                    target, sent = neighbors[position], along(function, signal, weight_at(weights, position))
                    if (
                        condition(function, target, sent)
                        and update(function, target, sent)
                        and not is_waiting[target]
                    ):
                        is_waiting[target], waiting[count], count = 1, target, count + 1
        for place in range(count):
            wake(awake, waiting[place])
        return edges < wide

    @template
    def send(function: Any, rows: Csr, buffer: Any, sources: LocalIndexes, checked: int) -> None:
        """The condition is tested here only for the targets below `checked`, whose values are at hand."""
        starts, ends, neighbors, weights = rows
        for place in range(len(sources)):
            source, soon = sources[place], sources[min(place + _ROWS_AHEAD, len(sources) - 1)]
            prefetch(neighbors, starts[soon])
            prefetch(weights, starts[soon] if len(weights) else 0)
            signal, start, end = message(function, source), starts[source], ends[source]
            for position in range(start, min(end, start + _EDGES_AHEAD)):
                prefetch(function[0], neighbors[np.uint64(position)])
            for position in range(start, end):
                prefetch(function[0], neighbors[np.uint64(min(position + _EDGES_AHEAD, end - 1))])
                target = neighbors[np.uint64(position)]
                sent = along(function, signal, weight_at(weights, np.uint64(position)))
                if target >= checked or condition(function, target, sent):
                    post(buffer, target, sent)

    @template
    def receive(
        function: Any, awake: Any, targets: LocalIndexes, messages: Any, start: int, stop: int
    ) -> None:
        for position in range(np.uint64(start), np.uint64(stop)):
            target, sent = targets[position], messages[position]
            if condition(function, target, sent) and update(function, target, sent):
                wake(awake, target)

    @template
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

    @template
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

    messages = SlotFamily(declared_kind(get_type_hints(function_class.message)["return"]), native=True)
    return EdgeKernels(
        messages, run_thin, send, receive, pull, hold if hasattr(function_class, "combine") else None
    )
