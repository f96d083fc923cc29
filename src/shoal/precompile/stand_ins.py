"""Stand-ins for users' programs. All programs share the kernels that only move their messages."""

import math
from itertools import product
from typing import Any

from shoal.api.graph import Graph
from shoal.graph.program.base import VertexProgram
from shoal.jit.vertex_id import VertexId


def run_stand_ins(graph: Graph) -> None:
    for message, combiner in [
        *product((float, int), (sum, min, max, None)),
        (VertexId, min),
        (VertexId, None),
    ]:
        graph.run(_broadcasting(message, combiner))
    graph.run(_distance())


def _broadcasting(message: Any, merge: Any) -> Any:
    class Broadcasting(VertexProgram[message, message]):
        """First all vertices send, and then a few."""

        combiner = merge

        def initial(self, vertex: Any) -> Any:
            return vertex.id if sends_ids else 1

        def compute(self, vertex: Any, messages: Any) -> None:
            if vertex.superstep == 0 or (vertex.superstep == 1 and vertex.index > 60):
                vertex.send_to_neighbors(vertex.value)
            vertex.vote_to_halt()

    sends_ids = message is VertexId
    return Broadcasting()


def _distance() -> Any:
    class Distance(VertexProgram[float, float]):
        combiner = min

        def initial(self, vertex: Any) -> float:
            return math.inf

        def compute(self, vertex: Any, messages: Any) -> None:
            best = min(messages, default=0.0 if vertex.index == 0 else math.inf)
            if best < vertex.value:
                vertex.value = best
                for edge in vertex.edges:
                    edge.send(best + edge.weight)
            vertex.vote_to_halt()

    return Distance()
