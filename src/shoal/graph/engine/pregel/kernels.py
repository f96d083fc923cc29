"""The loops that call a vertex program, compiled together with it or interpreted."""

from typing import Any

import numpy as np

from shoal.graph.engine.pregel.views import ArrayVertex, NewVertex, Vertex
from shoal.graph.primitives.send_buffer import end_sender
from shoal.graph.primitives.vertex_subset import wake
from shoal.jit.kernel import inline, inline_allocating, template
from shoal.jit.slots import copied
from shoal.jit.views import Items


@template
def initialise(program: Any, context: Any, numbers: np.ndarray) -> None:
    state = context.state
    for position in range(len(numbers)):
        if context.run.stop.requested:
            return
        state.vertex = number = int(np.int64(numbers[position]))
        state.draws = 0
        context.run.values[number] = program.initial(NewVertex(context, number))


@inline
def _begin(context: Any, number: int) -> Any:
    """Ready the context for a vertex, and take its messages."""
    state, inbox = context.state, context.run.inbox
    state.vertex, state.draws, state.halted = number, 0, 0
    count = inbox.counts[number]
    inbox.counts[number] = 0
    return Items(count, inbox.messages, number if context.run.combines else inbox.ends[number] - count)


@inline_allocating
def _end(context: Any, number: int) -> None:
    if not context.state.halted:
        wake(context.run.awake, number)
    if context.run.marks_senders:
        end_sender(context.outgoing)


@template
def compute(program: Any, context: Any, numbers: np.ndarray) -> None:
    for position in range(len(numbers)):
        if context.run.stop.requested:
            return
        number = int(np.int64(numbers[position]))
        program.compute(Vertex(context, number), _begin(context, number))
        _end(context, number)


@template
def compute_with_arrays(program: Any, context: Any, numbers: np.ndarray) -> None:
    for position in range(len(numbers)):
        if context.run.stop.requested:
            return
        number = int(np.int64(numbers[position]))
        held = [copied(context.run.values, number)]
        program.compute(ArrayVertex(context, number, held), _begin(context, number))
        context.run.values[number] = held[0]
        _end(context, number)
