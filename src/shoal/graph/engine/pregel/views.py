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
    """An edge of the running vertex in a `VertexProgram`, annotated as `Edge[message type]`.

    Examples
    --------
    >>> class WeightOut(shoal.VertexProgram[float, int]):
    ...     def initial(self, vertex):
    ...         return 0.0
    ...     def compute(self, vertex, messages):
    ...         vertex.value = sum(edge.weight for edge in vertex.edges)
    ...         vertex.vote_to_halt()
    >>> graph = shoal.Graph({"source": [1], "target": [2], "weight": [2.5]})
    >>> result = graph.run(WeightOut(), compile=False)
    >>> result.to_arrow()["value"].to_pylist()
    [2.5, 0.0]
    """

    __slots__ = ()

    def send(self, message: Message) -> None:
        """Send a message to the edge's `other` end.

        Parameters
        ----------
        message
            A value of the program's message type. It is copied, and arrives in the next superstep.

        Examples
        --------
        >>> class Back(shoal.VertexProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         vertex.value += sum(messages)
        ...         if vertex.superstep == 0:
        ...             for edge in vertex.in_edges:
        ...                 edge.send(1)
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b"), ("a", "c")]).run(Back(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [2, 0, 0]
        """
        post(self._context.outgoing, self._edges.neighbors[self._position], message)

    def remove(self) -> None:
        """Take the edge out of the graph when the superstep ends.

        Edges that are parallel to it stay, and messages that were sent along it still arrive.

        Examples
        --------
        >>> class NoLoops(shoal.VertexProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         for edge in vertex.edges:
        ...             if edge.other == vertex.id:
        ...                 edge.remove()
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "a"), ("a", "b")]).run(NoLoops(), compile=False)
        >>> result.graph.edges.to_arrow().to_pylist()
        [{'source': 'a', 'target': 'b'}]
        """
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
    """The vertex that a `VertexProgram` is running, annotated as `Vertex[value type, message type]`.

    Examples
    --------
    >>> from collections.abc import Sequence
    >>> from shoal.typing import Vertex
    >>> class Degree(shoal.VertexProgram[int, int]):
    ...     def initial(self, vertex: Vertex[int, int]) -> int:
    ...         return vertex.out_degree
    ...     def compute(self, vertex: Vertex[int, int], messages: Sequence[int]) -> None:
    ...         vertex.vote_to_halt()
    >>> result = shoal.Graph([("a", "b"), ("a", "c")]).run(Degree(), compile=False)
    >>> result.to_arrow()["value"].to_pylist()
    [2, 0, 0]
    """

    __slots__ = ()

    @property
    def value(self) -> Value:
        """The vertex's value. Assign to it to change it. In `initial` there is none yet.

        Examples
        --------
        >>> class Double(shoal.VertexProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return 3
        ...     def compute(self, vertex, messages):
        ...         vertex.value *= 2
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b")]).run(Double(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [6, 6]
        """
        return unpacked(self._context.run.values[self._number])

    @value.setter
    def value(self, value: Value) -> None:
        self._context.run.values[self._number] = value

    @property
    def edges(self) -> Edges[Message]:
        """The out-edges, as a sequence of `Edge` in input order. In an undirected graph it has all edges.

        Examples
        --------
        >>> class Children(shoal.VertexProgram[list[shoal.VertexId], int]):
        ...     def initial(self, vertex):
        ...         return []
        ...     def compute(self, vertex, messages):
        ...         vertex.value = [edge.target for edge in vertex.edges]
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b"), ("a", "c")]).run(Children(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [['b', 'c'], [], []]
        """
        edges = self._context.run.out_edges
        start = edges.offsets[self._number]
        return Edges(self._context, edges, False, edges.ends[self._number] - start, self._number, start)

    @property
    def in_edges(self) -> Edges[Message]:
        """The in-edges, as a sequence of `Edge` in input order. In an undirected graph it has all edges.

        Examples
        --------
        >>> class Parents(shoal.VertexProgram[list[shoal.VertexId], int]):
        ...     def initial(self, vertex):
        ...         return []
        ...     def compute(self, vertex, messages):
        ...         vertex.value = [edge.source for edge in vertex.in_edges]
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "c"), ("b", "c")]).run(Parents(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [[], [], ['a', 'b']]
        """
        edges = self._context.run.in_edges
        start = edges.offsets[self._number]
        return Edges(self._context, edges, True, edges.ends[self._number] - start, self._number, start)

    def send(self, id: VertexId, message: Message) -> None:
        """Send a message to any vertex, whether or not an edge leads there.

        Parameters
        ----------
        id
            The receiver's `VertexId`. It may not be `NO_VERTEX`.
        message
            A value of the program's message type. It is copied, and arrives in the next superstep.

        Examples
        --------
        >>> class ToSelf(shoal.VertexProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         vertex.value += sum(messages)
        ...         if vertex.superstep == 0:
        ...             vertex.send(vertex.id, 7)
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b")]).run(ToSelf(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [7, 7]
        """
        context = self._context
        run, index = context.run, index_of(id)
        if index >= run.index_count:
            raise ValueError("a message cannot be sent to NO_VERTEX")
        if not run.is_sharded:
            post(context.outgoing, run.number_of[index], message)
            return
        # The receiver may have no number here, so its index waits beside the message, and names its place.
        post(context.addresses, context.outgoing.count, index)
        if run.marks_senders:
            post(context.outgoing, 0, message)
        else:
            post(context.addressed, 0, message)

    def send_to_neighbors(self, message: Message) -> None:
        """Send one message along every edge of `edges`.

        With `min`, `max`, `sum` or no combiner, this is faster than a loop over the edges.

        Parameters
        ----------
        message
            A value of the program's message type. It is copied, and arrives in the next superstep.

        Examples
        --------
        >>> class Greet(shoal.VertexProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         vertex.value += sum(messages)
        ...         if vertex.superstep == 0:
        ...             vertex.send_to_neighbors(1)
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "c"), ("b", "c")]).run(Greet(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [0, 0, 2]
        """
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
        """Let the vertex sleep until a message arrives. The current call of `compute` goes on.

        Examples
        --------
        >>> class Once(shoal.VertexProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b")]).run(Once(), compile=False)
        >>> result.supersteps
        1
        """
        self._context.state.halted = 1

    def remove_vertex(self, id: VertexId | int) -> None:
        """Take a vertex and its edges out of the graph when the superstep ends.

        Parameters
        ----------
        id
            A `VertexId` or, if the graph's ids are integers, one of those.

        Examples
        --------
        >>> class NoSinks(shoal.VertexProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         if vertex.out_degree == 0:
        ...             vertex.remove_vertex(vertex.id)
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b"), ("b", "c")]).run(NoSinks(), compile=False)
        >>> result.to_arrow()["id"].to_pylist()
        ['a', 'b']
        """
        vertex, is_plain = self._reference(id)
        post(self._context.requests, self._number, (REMOVE_VERTEX, vertex, is_plain, 0, False, NO_VALUE, 0.0))

    def add_vertex(self, id: VertexId | int, value: Value) -> None:
        """Add an active vertex when the superstep ends, or bring back a removed one without its edges.

        If the vertex exists, the request is ignored. If several vertices ask, the one with the smallest id
        wins.

        Parameters
        ----------
        id
            An integer, if the graph's ids are integers, or the `VertexId` of a removed vertex.
        value
            The new vertex's value.

        Examples
        --------
        >>> class Grow(shoal.VertexProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         if vertex.superstep == 0:
        ...             vertex.add_vertex(9, 90)
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([(1, 2)]).run(Grow(), compile=False)
        >>> result.to_arrow().to_pydict()
        {'id': [1, 2, 9], 'value': [0, 0, 90]}
        """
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
        """Add an edge when the superstep ends, even if it is parallel to another. It wakes neither end.

        Parameters
        ----------
        source, target
            The ends. Each is a `VertexId` or, if the graph's ids are integers, one of those, perhaps of a
            vertex that is added in the same superstep.
        weight
            The edge's weight.
        value
            The edge's value, if the program has a third type parameter.

        Examples
        --------
        >>> class BothWays(shoal.VertexProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         for edge in vertex.edges:
        ...             vertex.add_edge(edge.target, edge.source)
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b")]).run(BothWays(), compile=False)
        >>> result.graph.edges.to_arrow().to_pylist()
        [{'source': 'a', 'target': 'b'}, {'source': 'b', 'target': 'a'}]
        """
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
