"""What a vertex program sees of a vertex and its edges."""

from typing import Any, Generic, TypeVar

from shoal.graph.engine.pregel.requests import ADD_EDGE, ADD_VERTEX, NO_VALUE, REMOVE_EDGE, REMOVE_VERTEX
from shoal.graph.primitives.send_buffer import post
from shoal.graph.program.views import SCRATCH, RunningVertex, WritableEdge
from shoal.jit.indexes import EVERY_NEIGHBOR
from shoal.jit.intrinsics import is_float64
from shoal.jit.slot_access import copied, merged, prepacked, retained, staged, unpacked
from shoal.jit.vertex_id import VertexId, as_reference, index_of
from shoal.jit.views import SequenceView

Value = TypeVar("Value")
Message = TypeVar("Message")


class Edge(WritableEdge, Generic[Message]):
    """An edge, as seen from the vertex that is running."""

    __slots__ = ()

    def send(self, message: Message) -> None:
        """Send to `other`."""
        post(self._context.outgoing, self._edges.neighbors[self._position], message)

    def remove(self) -> None:
        """Take the edge out of the graph, at the barrier."""
        request = (REMOVE_EDGE, self._position, self._inward, 0, False, NO_VALUE, 0.0)
        post(self._context.requests, self._number, request)


class Edges(SequenceView[Edge[Message]]):
    __slots__ = ("_context", "_edges", "_inward", "_length", "_number", "_start")

    def __init__(self, context: Any, edges: Any, inward: bool, length: int, number: int, start: int) -> None:
        self._context, self._edges, self._inward = context, edges, inward
        self._length, self._number, self._start = length, number, start

    def _at(self, position: int) -> Edge[Message]:
        return Edge(self._context, self._edges, self._inward, self._number, self._start + position)


class Vertex(RunningVertex, Generic[Value, Message]):
    """The vertex that is running."""

    __slots__ = ()

    @property
    def value(self) -> Value:
        return unpacked(self._context.run.values[self._number])

    @value.setter
    def value(self, value: Value) -> None:
        self._context.run.values[self._number] = value

    @property
    def edges(self) -> Edges[Message]:
        """The out-edges, in input order; in an undirected graph, all edges."""
        edges = self._context.run.out_edges
        start = edges.offsets[self._number]
        return Edges(self._context, edges, False, edges.ends[self._number] - start, self._number, start)

    @property
    def in_edges(self) -> Edges[Message]:
        edges = self._context.run.in_edges
        start = edges.offsets[self._number]
        return Edges(self._context, edges, True, edges.ends[self._number] - start, self._number, start)

    def send(self, id: VertexId, message: Message) -> None:
        """Send to any vertex."""
        run, index = self._context.run, index_of(id)
        if index >= run.index_count:
            raise ValueError("a message cannot be sent to NO_VERTEX")
        post(self._context.outgoing, run.number_of[index], message)

    def send_to_neighbors(self, message: Message) -> None:
        """Send along every edge of `edges`. With a built-in combiner or none, it is faster than a loop."""
        context, number = self._context, self._number
        run = context.run
        messages = run.broadcasts.messages
        if run.relays:
            post(context.outgoing, EVERY_NEIGHBOR, message)
        elif not run.stores_broadcasts or (
            run.is_uncombined and (context.outgoing.count or run.broadcasts.posted[number])
        ):
            shared = prepacked(context.gathered, SCRATCH + 1, message)
            for position in range(run.out_edges.offsets[number], run.out_edges.ends[number]):
                post(context.outgoing, run.out_edges.neighbors[position], shared)
        elif run.broadcasts.posted[number]:
            earlier = retained(messages, number)
            messages[number] = message
            messages[number] = merged(messages, earlier, messages[number])
        elif run.out_degree[number]:
            messages[number] = message
            self._post_broadcast()

    def _post_broadcast(self) -> None:
        run = self._context.run
        run.broadcasts.posted[self._number] = 1
        self._context.state.broadcast_edges += run.out_degree[self._number]

    def _can_store_operands(self) -> bool:
        """For the loops that `edge_loops` rewrites."""
        run = self._context.run
        return run.stores_broadcasts != 0 and not run.broadcasts.posted[self._number]

    def _store_operand(self, place: int, count: int, operand: Any) -> bool:
        if is_float64(operand):
            self._context.run.broadcasts.messages[count * self._number + place] = operand
        return is_float64(operand)

    def vote_to_halt(self) -> None:
        """Sleep until a message arrives."""
        self._context.state.halted = 1

    def remove_vertex(self, id: VertexId | int) -> None:
        """Take a vertex and its edges out of the graph, at the barrier."""
        vertex, is_plain = self._reference(id)
        post(self._context.requests, self._number, (REMOVE_VERTEX, vertex, is_plain, 0, False, NO_VALUE, 0.0))

    def add_vertex(self, id: VertexId | int, value: Value) -> None:
        """At the barrier, make an active vertex with this integer id, or bring back one that was removed."""
        context = self._context
        vertex, is_plain = self._reference(id)
        post(
            context.requests,
            self._number,
            (ADD_VERTEX, vertex, is_plain, 0, False, context.new_values.count, 0.0),
        )
        post(context.new_values, self._number, value)

    def add_edge(
        self, source: VertexId | int, target: VertexId | int, weight: float = 1.0, value: Any = None
    ) -> None:
        """Add an edge, at the barrier. A plain integer is one of the graph's own ids, perhaps a new one."""
        context, place = self._context, NO_VALUE
        if value is not None:
            place = context.new_edge_values.count
            post(context.new_edge_values, self._number, value)
        first, first_is_plain = self._reference(source)
        second, second_is_plain = self._reference(target)
        request = (ADD_EDGE, first, first_is_plain, second, second_is_plain, place, weight)
        post(context.requests, self._number, request)

    def _reference(self, id: VertexId | int) -> tuple[int, bool]:
        vertex, is_plain = as_reference(id)
        if not is_plain and vertex >= self._context.run.index_count:
            raise ValueError("NO_VERTEX cannot be added, removed or joined by an edge")
        return vertex, is_plain


class HoldingVertex(Vertex[Value, Message]):
    """A compiled vertex whose value has arrays or is packed. It works on a copy, to behave as in Python.

    After `old = vertex.value`, changing `old` changes the value, and a new value leaves `old` alone.
    """

    __slots__ = ("_held",)

    def __init__(self, context: Any, number: int, held: list[Value]) -> None:
        self._context, self._number, self._held = context, number, held

    @property
    def value(self) -> Value:
        if not self._context.state.holds_value:
            self._held[0] = copied(self._context.run.values, self._number)
            self._context.state.holds_value = 1
        return self._held[0]

    @value.setter
    def value(self, value: Value) -> None:
        self._held[0] = staged(self._context.run.values, self._number, value, True, True)
        self._context.state.holds_value = 1


class NewVertex(Vertex[Value, Message]):
    """What `initial` sees: a vertex with no value yet."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def value(self) -> Value:
        raise AttributeError("a vertex has no value until initial() returns")
