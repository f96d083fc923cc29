"""The loops of `EdgeMap`, compiled for one edge function."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, get_type_hints

import numpy as np

from shoal.graph.primitives.functions import always, has_condition, method_of, unchanged
from shoal.graph.primitives.heap import Heap, pop, rise
from shoal.graph.primitives.send_buffer import reserve
from shoal.graph.primitives.thin_steps import LISTED_ARCS, thin_kernel
from shoal.graph.primitives.vertex_subset import wake
from shoal.graph.storage.csr import Csr, weight_at
from shoal.jit.bitmaps import has_bit
from shoal.jit.indexes import ONE, LocalIndexes
from shoal.jit.intrinsics import prefetch, prefetch_once
from shoal.jit.kernel import generic_kernel, inline
from shoal.jit.kinds import declared_kind
from shoal.jit.signatures import Bools, UInt64s
from shoal.jit.slots import SlotFamily

_LANES, _ROWS_AHEAD, _PULLED_AHEAD = np.uint64(4), np.uint64(8), np.uint64(32)


class EdgeKernels(NamedTuple):
    messages: SlotFamily
    run_thin: Callable[..., tuple[int, int, int]]
    run_in_order: Callable[..., int]
    visit: Callable[..., None]
    send: Callable[..., None]
    receive: Callable[..., None]
    pull: Callable[..., None]
    combine: Callable[..., None] | None


@inline
def _prefetch_row(rows: Csr, vertex: int) -> None:
    start, weighted = rows.starts[vertex], len(rows.weights) > 0
    if rows.ends[vertex] <= start + 4:  # It shares its lines with other rows.
        prefetch(rows.neighbors, start)
        prefetch(rows.weights, start * weighted)
    else:
        for ahead in (0, 15):
            prefetch_once(rows.neighbors, start + ahead)
        for ahead in (0, 8, 16, 23):
            prefetch_once(rows.weights, (start + ahead) * weighted)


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

    def if_unvisited(function: Any, target: int, sent: Any) -> bool:
        return is_unvisited(function, target)

    condition = method_of(function_class, "condition", if_unvisited)
    is_filtered = has_condition(function_class)
    combine = method_of(function_class, "combine", unchanged)

    @inline
    def list_useful(
        function: Any, rows: Csr, sources: Any, at: Any, checked: int, targets: Any, messages: Any, first: Any
    ) -> tuple[Any, np.uint64]:
        """List the next messages from `first` on. Returns where to go on from, and where the list ends.

        `at` is a place among the sources, and how much of that row is done. The condition is tested only for
        the targets below `checked`, whose values are at hand. Neither its outcome nor the end of a short row
        can be foreseen, so no branch depends on them: a few arcs are listed at once, and some then dropped.
        """
        (place, done), size, count = at, np.uint64(len(sources)), first
        full = first + np.uint64(LISTED_ARCS) - _LANES
        for soon in range(min(size, _ROWS_AHEAD) if place + done == 0 else np.uint64(0)):
            _prefetch_row(rows, sources[soon])
        while place < size and count <= full:
            if place + _ROWS_AHEAD < size:
                prefetch(rows.starts, sources[min(place + _ROWS_AHEAD + _ROWS_AHEAD, size - ONE)])
                _prefetch_row(rows, sources[place + _ROWS_AHEAD])
            source = sources[place]
            start, end = np.uint64(rows.starts[source]), np.uint64(rows.ends[source])
            signal, position = message(function, source), start + done
            while position < end and count <= full:
                for lane in range(_LANES):
                    arc = min(position + lane, end - ONE)
                    targets[count + lane] = target = rows.neighbors[arc]
                    messages[count + lane] = along(function, signal, weight_at(rows.weights, arc))
                    prefetch(function[0], target)
                position, count = position + _LANES, count + min(end - position, _LANES)
            if position < end:
                done = position - start
            else:
                place, done = place + ONE, np.uint64(0)
        useful = first if is_filtered else count
        for entry in range(useful, count):
            targets[useful], messages[useful] = target, sent = targets[entry], messages[entry]
            useful += np.uint64(target >= checked or condition(function, target, sent))
        return (place, done), useful

    @inline
    def accept(function: Any, target: int, sent: Any) -> bool:
        return condition(function, target, sent) and update(function, target, sent)

    @generic_kernel
    def run_in_order(
        function: Any, rows: Csr, awake: Any, added: Any, priorities: Any, heap: Heap, count: int, budget: int
    ) -> int:
        """Dijkstra's order, for the `count` vertices of a heap and those `added`. Returns the new count."""
        for vertex in added:
            rise(heap, priorities, vertex, count)
            count, awake.vertices[vertex] = count + 1, 1
        while count and budget > 0:
            source, count = pop(heap, priorities, count - 1), count - 1
            signal, awake.vertices[source] = message(function, source), 0
            for position in range(rows.starts[source], rows.ends[source]):
                target = rows.neighbors[position]
                sent = along(function, signal, weight_at(rows.weights, position))
                if accept(function, target, sent):
                    rise(heap, priorities, target, heap.places[target] if awake.vertices[target] else count)
                    count, awake.vertices[target] = count + 1 - awake.vertices[target], 1
            budget -= 1 + rows.ends[source] - rows.starts[source]
        return count

    @generic_kernel
    def send(function: Any, rows: Csr, buffer: Any, sources: LocalIndexes, checked: int) -> None:
        at = np.uint64(0), np.uint64(0)
        while at[0] < np.uint64(len(sources)):
            reserve(buffer, LISTED_ARCS)
            first = np.uint64(buffer.count)
            at, buffer.count = list_useful(
                function, rows, sources, at, checked, buffer.targets, buffer.messages, first
            )

    @generic_kernel
    def visit(function: Any, rows: Csr, awake: Any, sources: LocalIndexes) -> None:
        """Any message will do for an unvisited vertex, so threads may race to give it one."""
        for place in range(np.uint64(len(sources))):
            _prefetch_row(rows, sources[min(place + _ROWS_AHEAD, np.uint64(len(sources)) - ONE)])
            source = sources[place]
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
            if accept(function, targets[position], messages[position]):
                wake(awake, targets[position])

    @generic_kernel
    def pull(function: Any, rows: Csr, awake: Any, sources: UInt64s, first: int, stop: int) -> None:
        """Each unvisited vertex takes the first message that it finds. `sources` has a bit for each."""
        for target in range(np.uint64(first), np.uint64(stop)):
            if is_unvisited(function, target):
                prefetch_once(rows.neighbors, rows.starts[min(target + _PULLED_AHEAD, np.uint64(stop))])
                for position in range(np.uint64(rows.starts[target]), np.uint64(rows.ends[target])):
                    source = rows.neighbors[position]
                    if has_bit(sources, source):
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
        messages,
        thin_kernel(function_class, list_useful, accept),
        run_in_order,
        visit,
        send,
        receive,
        pull,
        hold if hasattr(function_class, "combine") else None,
    )
