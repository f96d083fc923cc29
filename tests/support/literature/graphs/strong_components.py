"""Strongly connected components by colouring, with a master that switches phases, as in Giraph."""

from dataclasses import dataclass
from enum import IntEnum

import networkx as nx
from literature.inputs import column, random_graph

import shoal


class Phase(IntEnum):
    START = 0
    FORWARD = 1
    TURN = 2
    BACKWARD = 3


@dataclass
class State:
    colour: shoal.VertexId
    done: bool = False


class StrongComponents(shoal.VertexProgram[State, shoal.VertexId]):
    aggregators = {"phase": shoal.Max(int, persistent=True), "changed": shoal.Sum(int)}

    def initial(self, vertex):
        return State(vertex.id)

    def master(self, control):
        phase = control.aggregated("phase")
        if control.superstep == 0:
            control.set("phase", int(Phase.START))
        elif phase in (Phase.START, Phase.TURN) or not control.aggregated("changed"):
            control.set("phase", (phase + 1) % len(Phase))

    def compute(self, vertex, messages):
        state = vertex.value
        phase = Phase(vertex.aggregated("phase"))
        if state.done:
            vertex.vote_to_halt()
        elif phase == Phase.START:
            self.paint(vertex, vertex.id)
        elif phase == Phase.FORWARD:
            if messages and (least := min(messages)) < state.colour:
                self.paint(vertex, least)
        elif state.colour in messages or (phase == Phase.TURN and state.colour == vertex.id):
            state.done = True
            vertex.value = state
            vertex.aggregate("changed", 1)
            for edge in vertex.in_edges:
                edge.send(state.colour)

    def paint(self, vertex, colour):
        vertex.value = State(colour)
        vertex.send_to_neighbors(colour)
        vertex.aggregate("changed", 1)


def check(compile):
    g = random_graph(50, 80)
    want = {v: min(part) for part in nx.strongly_connected_components(g) for v in part}
    assert column(shoal.Graph(g).run(StrongComponents(), compile=compile), "colour") == want
