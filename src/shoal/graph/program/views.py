"""What programs of every model see of a vertex and an edge. Compiled, these classes vanish into the kernel.

Each holds its thread's context, a frame that leads to all the run's arrays (see `engine.thread_context`).
"""

from typing import Any

from shoal.graph.primitives.send_buffer import post
from shoal.jit.frames import member
from shoal.jit.kernel import inline_allocating
from shoal.jit.random import random_word, uniform
from shoal.jit.slot_access import copied, live, merged, set_live, staged, unpacked
from shoal.jit.vertex_id import VertexId, to_vertex_id
from shoal.jit.views import Row, View, takes_name

#: A context's scratch slots start this far in, so that those of two threads share no cache line.
SCRATCH = 64
SCRATCH_SLOTS = 2 * SCRATCH


class _DataRow(Row):
    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        return unpacked(member(self._columns, name)[self._position])


class VertexRow(_DataRow):
    __slots__ = ()


class EdgeRow(_DataRow):
    __slots__ = ()


class BareEdge(View):
    """An edge with no value, as seen from the vertex that is running."""

    __slots__ = ("_context", "_edges", "_inward", "_number", "_position")

    def __init__(self, context: Any, edges: Any, inward: bool, number: int, position: int) -> None:
        self._context, self._edges, self._inward = context, edges, inward
        self._number, self._position = number, position

    @property
    def other(self) -> VertexId:
        return self._end(self._edges.neighbors[self._position])

    @property
    def source(self) -> VertexId:
        return self._end(self._edges.neighbors[self._position] if self._inward else self._number)

    @property
    def target(self) -> VertexId:
        return self._end(self._number if self._inward else self._edges.neighbors[self._position])

    @property
    def weight(self) -> float:
        return self._edges.weights[self._position] if self._context.run.weighted else 1.0

    @property
    def data(self) -> Any:
        run = self._context.run
        if run.first_added_edge >= 0 and self._edges.positions[self._position] >= run.first_added_edge:
            raise AttributeError("an edge that the program added has no data")
        return EdgeRow(self._edges.columns, self._position)

    def _end(self, number: int) -> VertexId:
        return to_vertex_id(self._context.run.index_of[number])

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
    __slots__ = ()

    @property
    def value(self) -> Any:
        return copied(self._context.run.edge_state.settled, self._edges.positions[self._position])


class WritableEdge(BareEdge):
    """Until the barrier, each end of the edge writes to a draft of its own (see `edge_state`)."""

    __slots__ = ()

    @property
    def value(self) -> Any:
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
        indexes = self._context.run.index_of
        is_larger = indexes[self._number] > indexes[self._edges.neighbors[self._position]]
        return 2 * self._edges.positions[self._position] + is_larger


class AnyVertex(View):
    __slots__ = ("_context", "_number")

    def __init__(self, context: Any, number: int) -> None:
        self._context, self._number = context, number

    @property
    def id(self) -> VertexId:
        return to_vertex_id(self._context.run.index_of[self._number])

    @property
    def index(self) -> int:
        """The id's position in sorted order."""
        return self._context.run.index_of[self._number]

    @property
    def data(self) -> Any:
        if self._number >= self._context.run.first_added_vertex:
            raise AttributeError("a vertex that the program added has no data")
        return VertexRow(self._context.run.columns, self._number)

    @property
    def out_degree(self) -> int:
        return self._context.run.out_degree[self._number]

    @property
    def in_degree(self) -> int:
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
        return self._context.run.clock.superstep

    @property
    def vertex_count(self) -> int:
        return self._context.run.vertex_count

    @takes_name(_aggregator_names)
    def aggregate(self, name: str, value: Any) -> None:
        _contribute(member(self._context.partials, name), value)

    @takes_name(_aggregator_names)
    def aggregated(self, name: str) -> Any:
        """What the superstep before aggregated, or what `master` set."""
        return live(member(self._context.run.aggregated, name), 0)

    def random(self) -> float:
        """The next number in [0, 1) of a sequence that depends only on the seed, vertex and superstep."""
        state = self._context.state
        state.draws += 1
        return uniform(random_word(self._context.run.random_key, self.index), state.draws)
