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
def initialise(program: Any, lane: Any, numbers: np.ndarray) -> None:
    state = lane.state
    for position in range(len(numbers)):
        if lane.run.stop.requested:
            return
        state.vertex = number = int(np.int64(numbers[position]))
        state.draws = 0
        lane.run.values[number] = program.initial(NewVertex(lane, number))


@inline
def _begin(lane: Any, number: int) -> Any:
    """Ready the lane for a vertex, and take its messages."""
    state, inbox = lane.state, lane.run.inbox
    state.vertex, state.draws, state.halted = number, 0, 0
    count = inbox.counts[number]
    inbox.counts[number] = 0
    return Items(count, inbox.messages, number if lane.run.combines else inbox.ends[number] - count)


@inline_allocating
def _end(lane: Any, number: int) -> None:
    if not lane.state.halted:
        wake(lane.run.awake, number)
    if lane.run.marks_senders:
        end_sender(lane.log)


@template
def compute(program: Any, lane: Any, numbers: np.ndarray) -> None:
    for position in range(len(numbers)):
        if lane.run.stop.requested:
            return
        number = int(np.int64(numbers[position]))
        program.compute(Vertex(lane, number), _begin(lane, number))
        _end(lane, number)


@template
def compute_with_arrays(program: Any, lane: Any, numbers: np.ndarray) -> None:
    for position in range(len(numbers)):
        if lane.run.stop.requested:
            return
        number = int(np.int64(numbers[position]))
        held = [copied(lane.run.values, number)]
        program.compute(ArrayVertex(lane, number, held), _begin(lane, number))
        lane.run.values[number] = held[0]
        _end(lane, number)
