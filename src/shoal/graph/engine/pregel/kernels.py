"""The loops that call a vertex program, compiled together with it or interpreted."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from shoal.graph.engine.pregel.broadcasts import edges_ahead
from shoal.graph.engine.pregel.calls import Caller
from shoal.graph.engine.pregel.message_kernels import combine_each
from shoal.graph.engine.pregel.views import NewVertex
from shoal.graph.primitives.send_buffer import end_sender
from shoal.graph.primitives.vertex_subset import note_flagged, take_if_thin, wake
from shoal.graph.program.views import SCRATCH
from shoal.jit.frames import load_invariants
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import inline, inline_allocating, template
from shoal.jit.views import Items

_AHEAD, _STREAMED = 6, 256


@template
def initialise(program: Any, context: Any, numbers: np.ndarray) -> None:
    load_invariants(program)
    load_invariants(context)
    state = context.state
    for position in range(len(numbers)):
        if context.run.stop.requested:
            return
        state.vertex = number = int(np.int64(numbers[position]))
        state.draws = 0
        context.run.values[number] = program.initial(NewVertex(context, number))


@inline_allocating
def _run_on(context: Any) -> int:
    """End a thin superstep here. Returns the size of the next, or 0 if Python must take over."""
    run, outgoing, clock = context.run, context.outgoing, context.run.clock
    if clock.superstep >= clock.last or clock.budget <= 0 or outgoing.has_spilled or context.requests.count:
        return 0
    combine_each(run.inbox, run.awake, outgoing.targets, outgoing.messages, 0, outgoing.count)
    clock.sent, outgoing.count = outgoing.count, 0
    count = take_if_thin(run.awake, run.thin) if clock.sent else 0
    if count:
        clock.superstep, clock.budget, clock.sent = clock.superstep + 1, clock.budget - clock.sent, 0
    return count


@inline
def _prefetch_vertices(run: Any, numbers: np.ndarray, position: int, stop: int) -> None:
    """The vertices of a thin frontier lie far apart."""
    if run.is_scattered and position + 2 * _AHEAD < stop:
        soon, later = numbers[np.uint64(position + _AHEAD)], numbers[np.uint64(position + 2 * _AHEAD)]
        prefetch(run.values, later)
        prefetch(run.index_of, later)
        prefetch(run.out_edges.offsets, later)
        prefetch(run.out_edges.neighbors, run.out_edges.offsets[soon])


@inline
def _stream_vertices(run: Any, number: int) -> None:
    """The processor's own prefetching does not keep up with so many arrays."""
    prefetch(run.values, number)
    prefetch(run.broadcasts.messages, number)
    prefetch(run.out_degree, number)
    prefetch(run.in_edges.offsets, number)


@inline
def _return_to_python(context: Any) -> int:
    return 0


@cache
def compute_kernel(call: Caller, combines: bool, gather: Callable[..., bool] | None, may_run_on: bool) -> Any:
    """One kernel serves every kind of superstep, so that a program waits for the compiler once.

    gather: for a program that may broadcast. In a *dense* superstep each vertex of a range pulls its own.
    may_run_on: a lone task may go on through the supersteps that follow, for as long as they are thin.
    """

    @inline_allocating
    def step(program: Any, context: Any, number: int, messages: Any) -> bool:
        """Returns whether the vertex stays awake."""
        state = context.state
        state.vertex, state.draws, state.halted = number, 0, 0
        call(program, context, number, messages)
        return not state.halted

    @inline_allocating
    def run_dense(program: Any, context: Any, first: int, stop: int, all_posted: bool) -> int:
        """All vertices use one slot of the thread's, so the inbox takes no memory. Returns how many ran."""
        run, idle = context.run, 0
        totals, ahead = context.gathered, edges_ahead(run.in_edges, stop, run.row_count)
        for number in range(np.uint64(first), np.uint64(stop)):  # These were pulled in the superstep before.
            run.broadcasts.posted[number] = 0
        for number in range(first, stop):
            if not number & 7:
                if run.stop.requested:
                    return 0
                _stream_vertices(run, number + _STREAMED)
            has_message = pull(totals, SCRATCH, False, run.pulled, run.in_edges, number, ahead, all_posted)
            if not (has_message or run.was_awake[number]):
                idle += 1
            elif step(program, context, number, Items(int(has_message), totals, SCRATCH)):
                run.awake.vertices[number] = 1
        for number in range(np.uint64(first), np.uint64(stop)):
            run.was_awake[number] = 0
        note_flagged(run.awake, first, stop)
        return stop - first - idle

    pull: Any = gather
    dense, run_on = run_dense if gather else _run_nothing, _run_on if may_run_on else _return_to_python

    @template
    def compute(program: Any, context: Any, numbers: np.ndarray, first: int, stop: int) -> int:
        """Returns how many vertices ran."""
        load_invariants(program)
        load_invariants(context)
        run, inbox = context.run, context.run.inbox
        # All but the first follow from it. Testing them lets the compiler drop the other ways of sending.
        if (
            run.is_dense
            and run.stores_broadcasts
            and not (run.relays or run.marks_senders or run.is_uncombined)
        ):
            return dense(program, context, first, stop, run.all_posted != 0)
        while True:
            for position in range(first, stop):
                if run.stop.requested:
                    return 0
                _prefetch_vertices(run, numbers, position, stop)
                number = int(np.int64(numbers[np.uint64(position)]))
                count, inbox.counts[number] = inbox.counts[number], 0
                slot = number if combines else inbox.ends[number] - count
                length = int(count != 0) if combines else count
                if step(program, context, number, Items(length, inbox.messages, slot)):
                    wake(run.awake, number)
                if run.marks_senders:
                    end_sender(context.outgoing)
            size = run_on(context)
            if not size:
                return stop - first
            first, stop = 0, size

    return compute


@inline
def _run_nothing(program: Any, context: Any, first: int, stop: int, all_posted: bool) -> int:
    return 0
