"""What programs of every model see of a vertex and an edge. Compiled, these classes vanish into the kernel.

Each holds its thread's context, a frame that leads to all the run's arrays (see `engine.thread_context`).
"""

from typing import Any

import numpy as np

from shoal.graph.primitives.send_buffer import post
from shoal.jit.frames import member
from shoal.jit.kernel import inline, inline_allocating
from shoal.jit.random import random_word, uniform
from shoal.jit.slot_access import copied, live, merged, set_live, staged, unpacked
from shoal.jit.vertex_id import VertexId, to_vertex_id
from shoal.jit.views import Row, View, takes_name

#: A context's scratch slots start this far in, so that those of two threads share no cache line.
SCRATCH = 64
SCRATCH_SLOTS = 2 * SCRATCH


@inline
def global_index(run: Any, number: Any) -> int:
    """One machine reads it from an array of 32-bit indexes, which takes half as much of the cache.

    So does a worker that owns a range of the vertices, if the program cannot see its ghosts.
    """
    if not run.is_sharded:
        return run.index_of[number]
    return run.global_of[number] if run.first_own < 0 else run.first_own + np.int64(run.index_of[number])


class _DataRow(Row):
    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        return unpacked(member(self._columns, name)[self._position])


class VertexRow(_DataRow):
    __slots__ = ()


class EdgeRow(_DataRow):
    __slots__ = ()


class BareEdge(View):
    """An edge that has no `value`, as `initial_edge` is given it.

    Examples
    --------
    >>> class IsLoop(shoal.VertexProgram[int, int, bool]):
    ...     def initial(self, vertex):
    ...         return 0
    ...     def initial_edge(self, edge):
    ...         return edge.source == edge.target
    ...     def compute(self, vertex, messages):
    ...         vertex.vote_to_halt()
    >>> result = shoal.Graph([("a", "a"), ("a", "b")]).run(IsLoop(), compile=False)
    >>> result.edges.to_arrow()["value"].to_pylist()
    [True, False]
    """

    __slots__ = ("_context", "_edges", "_inward", "_number", "_position")

    def __init__(self, context: Any, edges: Any, inward: bool, number: int, position: int) -> None:
        self._context, self._edges, self._inward = context, edges, inward
        self._number, self._position = number, position

    @property
    def other(self) -> VertexId:
        """The id of the end that is not the running vertex.

        Examples
        --------
        >>> class Parent(shoal.VertexProgram[shoal.VertexId, int]):
        ...     def initial(self, vertex):
        ...         return shoal.NO_VERTEX
        ...     def compute(self, vertex, messages):
        ...         for edge in vertex.in_edges:
        ...             vertex.value = edge.other
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b"), ("b", "c")]).run(Parent(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [None, 'a', 'b']
        """
        return self._end(self._edges.neighbors[self._position])

    @property
    def source(self) -> VertexId:
        """The id of the vertex that the edge leaves.

        Examples
        --------
        >>> class Sources(shoal.VertexProgram[int, int, shoal.VertexId]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def initial_edge(self, edge):
        ...         return edge.source
        ...     def compute(self, vertex, messages):
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b"), ("b", "c")]).run(Sources(), compile=False)
        >>> result.edges.to_arrow()["value"].to_pylist()
        ['a', 'b']
        """
        return self._end(self._edges.neighbors[self._position] if self._inward else self._number)

    @property
    def target(self) -> VertexId:
        """The id of the vertex that the edge enters.

        Examples
        --------
        >>> class Targets(shoal.VertexProgram[int, int, shoal.VertexId]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def initial_edge(self, edge):
        ...         return edge.target
        ...     def compute(self, vertex, messages):
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b"), ("b", "c")]).run(Targets(), compile=False)
        >>> result.edges.to_arrow()["value"].to_pylist()
        ['b', 'c']
        """
        return self._end(self._number if self._inward else self._edges.neighbors[self._position])

    @property
    def weight(self) -> float:
        """The edge's weight, or 1.0 if the graph has no weights.

        Examples
        --------
        >>> graph = shoal.Graph({"source": [1], "target": [2], "weight": [2.5]})
        >>> def send(sender, edge, receiver):
        ...     return edge.weight
        >>> graph.aggregate_messages(send, sum, compile=False).to_arrow()["value"].to_pylist()
        [None, 2.5]
        """
        return self._edges.weights[self._position] if self._context.run.weighted else 1.0

    @property
    def data(self) -> Any:
        """The edge's columns, as attributes. An edge that the program added has none.

        Examples
        --------
        >>> graph = shoal.Graph({"source": [1], "target": [2], "fare": [4.5]})
        >>> def send(sender, edge, receiver):
        ...     return edge.data.fare
        >>> graph.aggregate_messages(send, sum, compile=False).to_arrow()["value"].to_pylist()
        [None, 4.5]
        """
        run = self._context.run
        if run.first_added_edge >= 0 and self._edges.positions[self._position] >= run.first_added_edge:
            raise AttributeError("an edge that the program added has no data")
        return EdgeRow(self._edges.columns, self._position)

    def _end(self, number: int) -> VertexId:
        return to_vertex_id(global_index(self._context.run, number))

    def __repr__(self) -> str:
        return f"Edge(source={self.source}, target={self.target}, weight={self.weight!r})"

    def _from_other_end(self) -> "FarEdge":
        return FarEdge(self._context, self._edges, self._inward, self._number, self._position)


class FarEdge(BareEdge):
    """The running vertex's edge as its neighbour would see it."""

    __slots__ = ()

    @property
    def other(self) -> VertexId:
        return self._end(self._number)


class ReadOnlyEdge(BareEdge):
    """An edge whose `value` can be read but not set, as `gather` is given it.

    Examples
    --------
    >>> class Loops(shoal.GASProgram[int, int]):
    ...     combiner = sum
    ...     def initial(self, vertex):
    ...         return 0
    ...     def gather(self, vertex, edge, neighbor):
    ...         return int(edge.source == edge.target)
    ...     def apply(self, vertex, total):
    ...         return total or 0
    >>> result = shoal.Graph([("a", "a"), ("a", "b")]).run(Loops(), compile=False)
    >>> result.to_arrow()["value"].to_pylist()
    [1, 0]
    """

    __slots__ = ()

    @property
    def value(self) -> Any:
        """The edge's value, if the program has a third type parameter.

        Examples
        --------
        >>> class Tolls(shoal.GASProgram[int, int, int]):
        ...     combiner = sum
        ...     def initial(self, vertex):
        ...         return 0
        ...     def initial_edge(self, edge):
        ...         return 5
        ...     def gather(self, vertex, edge, neighbor):
        ...         return edge.value
        ...     def apply(self, vertex, total):
        ...         return total or 0
        >>> result = shoal.Graph([("a", "c"), ("b", "c")]).run(Tolls(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [0, 0, 10]
        """
        return copied(self._context.run.edge_state.settled, self._edges.positions[self._position])


class WritableEdge(BareEdge):
    """An edge whose `value` can be set, as `scatter` is given it.

    Examples
    --------
    >>> class Stamp(shoal.GASProgram[int, int, int]):
    ...     def initial(self, vertex):
    ...         return 0
    ...     def apply(self, vertex, total):
    ...         return vertex.out_degree
    ...     def scatter(self, vertex, edge, neighbor):
    ...         edge.value = vertex.value
    >>> result = shoal.Graph([("a", "b"), ("a", "c")]).run(Stamp(), compile=False)
    >>> result.edges.to_arrow()["value"].to_pylist()
    [2, 2]
    """

    __slots__ = ()

    @property
    def value(self) -> Any:
        """The edge's value, if the program has a third type parameter. Assign to it to change it.

        Both ends share the one value. A vertex sees its own writes at once, and the other end sees them in
        the next superstep. If both ends write in one superstep, the smaller id wins.

        Examples
        --------
        >>> class Visits(shoal.VertexProgram[int, int, int]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         for edge in vertex.edges:
        ...             edge.value += 1
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b"), ("b", "c")]).run(Visits(), compile=False)
        >>> result.edges.to_arrow()["value"].to_pylist()
        [1, 1]
        """
        state = self._context.run.edge_state
        if state.has_drafts and state.drafted[self._draft()]:
            return copied(state.shown_drafts, self._draft())
        return copied(state.settled, self._edges.positions[self._position])

    @value.setter
    def value(self, value: Any) -> None:
        state = self._context.run.edge_state
        if not state.has_drafts:
            state.values[self._edges.positions[self._position]] = value
            return
        draft = self._draft()
        state.drafts[draft] = value
        if not state.drafted[draft]:
            state.drafted[draft] = 1
            post(self._context.drafted, self._number, draft)

    def _draft(self) -> int:
        """Until the barrier, each end of the edge writes to a draft of its own (see `edge_state`)."""
        run = self._context.run
        is_larger = global_index(run, self._number) > global_index(run, self._edges.neighbors[self._position])
        return 2 * self._edges.positions[self._position] + is_larger


class AnyVertex(View):
    __slots__ = ("_context", "_number")

    def __init__(self, context: Any, number: int) -> None:
        self._context, self._number = context, number

    @property
    def id(self) -> VertexId:
        """The vertex's id, as a `VertexId`. The result shows it as the graph's own id.

        Examples
        --------
        >>> class Own(shoal.VertexProgram[shoal.VertexId, int]):
        ...     def initial(self, vertex):
        ...         return vertex.id
        ...     def compute(self, vertex, messages):
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b")]).run(Own(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        ['a', 'b']
        """
        return to_vertex_id(global_index(self._context.run, self._number))

    @property
    def index(self) -> int:
        """The position of the vertex's id among the sorted ids, from 0.

        Examples
        --------
        >>> graph = shoal.Graph([("b", "a")])
        >>> def send(sender, edge, receiver):
        ...     return sender.index
        >>> graph.aggregate_messages(send, sum, compile=False).to_arrow()["value"].to_pylist()
        [1.0, None]
        """
        return global_index(self._context.run, self._number) - self._context.run.first_index

    @property
    def data(self) -> Any:
        """The vertex's columns, as attributes. A vertex that the program added has none.

        Examples
        --------
        >>> graph = shoal.Graph([(1, 2)], vertices={"id": [1, 2], "age": [28, 65]})
        >>> def send(sender, edge, receiver):
        ...     return sender.data.age
        >>> graph.aggregate_messages(send, sum, compile=False).to_arrow()["value"].to_pylist()
        [None, 28.0]
        """
        if self._number >= self._context.run.first_added_vertex:
            raise AttributeError("a vertex that the program added has no data")
        return VertexRow(self._context.run.columns, self._number)

    @property
    def out_degree(self) -> int:
        """The number of edges that leave the vertex.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b"), ("a", "c")])
        >>> def send(sender, edge, receiver):
        ...     return sender.out_degree
        >>> graph.aggregate_messages(send, sum, compile=False).to_arrow()["value"].to_pylist()
        [None, 2.0, 2.0]
        """
        return self._context.run.out_degree[self._number]

    @property
    def in_degree(self) -> int:
        """The number of edges that enter the vertex.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b"), ("b", "c")])
        >>> def send(sender, edge, receiver):
        ...     return sender.in_degree
        >>> graph.aggregate_messages(send, sum, compile=False).to_arrow()["value"].to_pylist()
        [None, 0.0, 1.0]
        """
        return self._context.run.in_degree[self._number]

    def __repr__(self) -> str:
        return f"Vertex(id={self.id}, value={self._context.run.values[self._number]!r})"


@inline_allocating
def combined(combining: Any, slots: Any, first: Any, second: Any) -> Any:
    """By the method `combiner` of a program or, given None, in the slots' built-in way."""
    if combining is None:
        return merged(slots, first, second)
    return staged(slots, SCRATCH, combining.combiner(first, second), False, False)


@inline_allocating
def _contribute(partial: Any, value: Any) -> None:
    values = partial.values
    given = staged(values, SCRATCH + 1, value, True, False)
    total = (
        combined(partial.combining, values, live(values, SCRATCH), given) if partial.state.is_set else given
    )
    set_live(values, SCRATCH, total)
    partial.state.is_set = 1


def _aggregator_names(vertex: Any) -> list[str]:
    return list(vertex.fields["_context"].fields["partials"].fields)


class RunningVertex(AnyVertex):
    __slots__ = ()

    @property
    def superstep(self) -> int:
        """The number of the current superstep, from 0.

        Examples
        --------
        >>> class Last(shoal.VertexProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         vertex.value = vertex.superstep
        ...         vertex.send_to_neighbors(0)
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b"), ("b", "c")]).run(Last(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [0, 1, 2]
        """
        return self._context.run.clock.superstep

    @property
    def vertex_count(self) -> int:
        """The number of vertices in the graph.

        Examples
        --------
        >>> class Share(shoal.VertexProgram[float, int]):
        ...     def initial(self, vertex):
        ...         return 1 / vertex.vertex_count
        ...     def compute(self, vertex, messages):
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b")]).run(Share(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [0.5, 0.5]
        """
        return self._context.run.vertex_count

    @takes_name(_aggregator_names)
    def aggregate(self, name: str, value: Any) -> None:
        """Add a value to an aggregator, whose total all vertices can read in the next superstep.

        Parameters
        ----------
        name
            The aggregator's key in the program's `aggregators`.
        value
            A value of the aggregator's type.

        Examples
        --------
        >>> class Count(shoal.VertexProgram[int, int]):
        ...     aggregators = {"count": shoal.Sum(int)}
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         vertex.aggregate("count", 1)
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b"), ("a", "c")]).run(Count(), compile=False)
        >>> result.aggregates
        {'count': 3}
        """
        _contribute(member(self._context.partials, name), value)

    @takes_name(_aggregator_names)
    def aggregated(self, name: str) -> Any:
        """Return what the superstep before aggregated, or what `master` set.

        Parameters
        ----------
        name
            The aggregator's key in the program's `aggregators`.

        Examples
        --------
        >>> class Count(shoal.VertexProgram[int, int]):
        ...     aggregators = {"count": shoal.Sum(int)}
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         vertex.aggregate("count", 1)
        ...         if vertex.superstep == 1:
        ...             vertex.value = vertex.aggregated("count")
        ...             vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b")]).run(Count(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [2, 2]
        """
        return live(member(self._context.run.aggregated, name), 0)

    def random(self) -> float:
        """Return a random number in [0, 1).

        The numbers depend only on the run's `seed`, the vertex and the superstep, so a run repeats.

        Examples
        --------
        >>> class Draw(shoal.VertexProgram[float, int]):
        ...     def initial(self, vertex):
        ...         return vertex.random()
        ...     def compute(self, vertex, messages):
        ...         vertex.vote_to_halt()
        >>> graph = shoal.Graph([("a", "b")])
        >>> first, second = (graph.run(Draw(), seed=1, compile=False).to_arrow() for _ in range(2))
        >>> first == second
        True
        """
        state = self._context.state
        state.draws += 1
        return uniform(random_word(self._context.run.random_key, self.index), state.draws)
