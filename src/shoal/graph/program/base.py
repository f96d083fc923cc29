"""The classes that users write programs on."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from shoal.graph.engine.gas.views import GASVertex, Neighbor
from shoal.graph.engine.pregel.views import Vertex
from shoal.graph.program.aggregators import Aggregator
from shoal.graph.program.control import Control
from shoal.graph.program.views import BareEdge, ReadOnlyEdge, WritableEdge

Value = TypeVar("Value")
Message = TypeVar("Message")
if TYPE_CHECKING:
    import typing_extensions

    EdgeValue = typing_extensions.TypeVar("EdgeValue", default=None)
else:
    EdgeValue = TypeVar("EdgeValue")


class Program(Generic[Value, Message, EdgeValue]):
    """What all models share. An optional third type parameter gives each edge a `value`."""

    #: `min`, `max`, `sum`, or an associative method `combiner(self, first, second)`.
    combiner: ClassVar[Any] = None
    aggregators: ClassVar[Mapping[str, Aggregator]] = {}
    #: For a layer over a model: the user's functions that each method calls, which errors name in its place.
    _shoal_functions: ClassVar[Mapping[str, str]] = {}

    def __class_getitem__(cls, given: Any) -> Any:
        if isinstance(given, tuple) and cls.__parameters__[len(given) :] == (EdgeValue,):  # type: ignore[attr-defined, misc]
            given = (*given, None)
        return super().__class_getitem__(given)  # type: ignore[misc]

    def initial(self, vertex: Vertex[Value, Message]) -> Value:
        """Return a vertex's value before the first superstep.

        Parameters
        ----------
        vertex
            The vertex, which has no `value` yet.

        Examples
        --------
        >>> class Degree(shoal.VertexProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return vertex.out_degree
        ...     def compute(self, vertex, messages):
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b"), ("a", "c")]).run(Degree(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [2, 0, 0]
        """
        raise NotImplementedError

    def initial_edge(self, edge: BareEdge) -> EdgeValue:
        """Return an edge's value before the first superstep.

        Edges have values only if the program has a third type parameter. Without this method, each starts as
        0, False, `NO_VERTEX`, None or empty.

        Parameters
        ----------
        edge
            The edge. In an undirected graph, its `source` is the smaller id.

        Examples
        --------
        >>> class Doubled(shoal.VertexProgram[int, int, float]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def initial_edge(self, edge):
        ...         return 2 * edge.weight
        ...     def compute(self, vertex, messages):
        ...         vertex.vote_to_halt()
        >>> graph = shoal.Graph({"source": [1], "target": [2], "weight": [2.5]})
        >>> result = graph.run(Doubled(), compile=False)
        >>> result.edges.to_arrow()["value"].to_pylist()
        [5.0]
        """
        raise NotImplementedError

    def master(self, control: Control) -> None:
        """Steer the run from one place. This method is optional.

        It runs uncompiled before every superstep, and once more when all vertices have halted.

        Parameters
        ----------
        control
            Reads and sets the aggregators, ends the run, or wakes all vertices.

        Examples
        --------
        >>> class ThreeSteps(shoal.VertexProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         vertex.value += 1
        ...     def master(self, control):
        ...         if control.superstep == 3:
        ...             control.halt()
        >>> result = shoal.Graph([("a", "b")]).run(ThreeSteps(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [3, 3]
        """


class VertexProgram(Program[Value, Message, EdgeValue]):
    """The base class of a Pregel program, declared as `VertexProgram[value type, message type]`.

    A subclass defines `initial` and `compute`, and `Graph.run` runs it. Every vertex starts active. In
    each superstep, `compute` runs on the vertices that are active or have messages. The run ends when
    all have voted to halt and no message is under way.

    A third type parameter gives each edge a `value`. The fields of a dataclass are the program's read-
    only parameters.

    Attributes
    ----------
    combiner
        `min`, `max`, `sum`, or an associative method `combiner(self, first, second)`. With one, a
        vertex gets at most one message. Without one, every message arrives, in order of sender id.
    aggregators
        The program's aggregators, as a dict from names to `Sum`, `Min`, `Max` or `Aggregator` objects.

    Examples
    --------
    Each vertex learns the smallest id from which it can be reached.

    >>> class Smallest(shoal.VertexProgram[shoal.VertexId, shoal.VertexId]):
    ...     combiner = min
    ...     def initial(self, vertex):
    ...         return shoal.NO_VERTEX
    ...     def compute(self, vertex, messages):
    ...         best = min(messages, default=vertex.id)
    ...         if best < vertex.value:
    ...             vertex.value = best
    ...             vertex.send_to_neighbors(best)
    ...         vertex.vote_to_halt()
    >>> result = shoal.Graph([("a", "b"), ("b", "c"), ("x", "y")]).run(Smallest(), compile=False)
    >>> result.to_arrow()["value"].to_pylist()
    ['a', 'a', 'a', 'x', 'x']
    """

    def compute(self, vertex: Vertex[Value, Message], messages: Sequence[Message]) -> None:
        """Do one vertex's part of a superstep.

        Parameters
        ----------
        vertex
            The vertex that is running.
        messages
            What was sent to it in the superstep before.

        Examples
        --------
        >>> class Senders(shoal.VertexProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         if vertex.superstep == 0:
        ...             vertex.send_to_neighbors(1)
        ...         vertex.value = len(messages)
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "c"), ("b", "c")]).run(Senders(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [0, 0, 2]
        """
        raise NotImplementedError


class GASProgram(Program[Value, Message, EdgeValue]):
    """The base class of a gather-apply-scatter program, declared as `GASProgram[value type, total type]`.

    An active vertex gathers a part from each of its edges, combines the parts, applies the total to its
    value, and scatters to choose the neighbours that are active next. The run ends when no vertex is
    active. A subclass defines `initial` and `apply`, and usually `gather` and `scatter`. `Graph.run`
    runs it.

    A third type parameter gives each edge a `value`. The fields of a dataclass are the program's read-
    only parameters.

    Attributes
    ----------
    combiner
        What joins the gathered parts: `min`, `max`, `sum`, or an associative method `combiner(self,
        first, second)`.
    gather_edges
        The edges that `gather` sees: "in" (the default), "out", "all" or "none".
    scatter_edges
        The edges that `scatter` sees: "out" (the default), "in", "all" or "none".
    aggregators
        The program's aggregators, as a dict from names to `Sum`, `Min`, `Max` or `Aggregator` objects.

    Examples
    --------
    Each vertex finds the length of the longest path that ends there.

    >>> class Depth(shoal.GASProgram[int, int]):
    ...     combiner = max
    ...     def initial(self, vertex):
    ...         return 0
    ...     def gather(self, vertex, edge, neighbor):
    ...         return neighbor.value + 1
    ...     def apply(self, vertex, total):
    ...         return total or 0
    ...     def scatter(self, vertex, edge, neighbor):
    ...         return vertex.value != vertex.previous
    >>> result = shoal.Graph([("a", "b"), ("b", "c")]).run(Depth(), compile=False)
    >>> result.to_arrow()["value"].to_pylist()
    [0, 1, 2]
    """

    #: "in", "out", "all" or "none".
    gather_edges: ClassVar[str] = "in"
    scatter_edges: ClassVar[str] = "out"

    def gather(
        self, vertex: GASVertex[Value], edge: ReadOnlyEdge, neighbor: Neighbor[Value]
    ) -> Message | None:
        """Return one edge's part of the total, or None for no part.

        Parameters
        ----------
        vertex
            The vertex that is being updated.
        edge
            The edge that joins it to the neighbour.
        neighbor
            The vertex at the other end.

        Examples
        --------
        >>> class WeightIn(shoal.GASProgram[float, float]):
        ...     combiner = sum
        ...     def initial(self, vertex):
        ...         return 0.0
        ...     def gather(self, vertex, edge, neighbor):
        ...         return edge.weight
        ...     def apply(self, vertex, total):
        ...         return total or 0.0
        >>> graph = shoal.Graph({"source": [1], "target": [2], "weight": [2.5]})
        >>> result = graph.run(WeightIn(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [0.0, 2.5]
        """
        return None

    def apply(self, vertex: GASVertex[Value], total: Message | None) -> Value:
        """Return the vertex's new value.

        Parameters
        ----------
        vertex
            The vertex, which still has its old value.
        total
            The gathered parts, combined. It is None if nothing was gathered.

        Examples
        --------
        >>> class IsSource(shoal.GASProgram[bool, int]):
        ...     combiner = sum
        ...     def initial(self, vertex):
        ...         return False
        ...     def gather(self, vertex, edge, neighbor):
        ...         return 1
        ...     def apply(self, vertex, total):
        ...         return total is None
        >>> result = shoal.Graph([("a", "b"), ("b", "c")]).run(IsSource(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [True, False, False]
        """
        raise NotImplementedError

    def scatter(
        self, vertex: GASVertex[Value], edge: WritableEdge, neighbor: Neighbor[Value]
    ) -> bool | float | None:
        """Return True, or a priority above 0, to activate the neighbour.

        Parameters
        ----------
        vertex
            The vertex, which has its new value.
        edge
            The edge that joins it to the neighbour.
        neighbor
            The vertex at the other end.

        Examples
        --------
        >>> class Reached(shoal.GASProgram[bool, int]):
        ...     def initial(self, vertex):
        ...         return False
        ...     def apply(self, vertex, total):
        ...         return True
        ...     def scatter(self, vertex, edge, neighbor):
        ...         return not neighbor.value
        >>> result = shoal.Graph([("a", "b"), ("b", "c")]).run(Reached(), active="id = 'b'", compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [False, True, True]
        """
        return False
