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
        """The vertex's value before the first superstep."""
        raise NotImplementedError

    def initial_edge(self, edge: BareEdge) -> EdgeValue:
        """The edge's value before the first superstep. Without this method it is 0, False or NO_VERTEX."""
        raise NotImplementedError

    def master(self, control: Control) -> None:
        """Runs uncompiled before every superstep, and once all vertices have halted."""


class VertexProgram(Program[Value, Message, EdgeValue]):
    """A Pregel program, declared as `VertexProgram[value type, message type]`.

    Every vertex starts active. In each superstep, `compute` runs on the vertices that are active or have
    messages. The run ends when all have voted to halt and no message is under way. With a `combiner` a vertex
    gets at most one message; without one, every message arrives, in order of sender id.
    """

    def compute(self, vertex: Vertex[Value, Message], messages: Sequence[Message]) -> None:
        """One vertex's part of a superstep. `messages` were sent to it in the one before."""
        raise NotImplementedError


class GASProgram(Program[Value, Message, EdgeValue]):
    """A gather-apply-scatter program, declared as `GASProgram[value type, accumulator type]`.

    An active vertex gathers from its edges, combines what it gathered, applies the total to its value, and
    scatters to choose the neighbours that are active next. The run ends when none is.
    """

    #: "in", "out", "all" or "none".
    gather_edges: ClassVar[str] = "in"
    scatter_edges: ClassVar[str] = "out"

    def gather(
        self, vertex: GASVertex[Value], edge: ReadOnlyEdge, neighbor: Neighbor[Value]
    ) -> Message | None:
        """This edge's part of the total, or None for no part."""
        return None

    def apply(self, vertex: GASVertex[Value], total: Message | None) -> Value:
        """The vertex's new value. `total` is None when nothing was gathered."""
        raise NotImplementedError

    def scatter(
        self, vertex: GASVertex[Value], edge: WritableEdge, neighbor: Neighbor[Value]
    ) -> bool | float | None:
        """True, or a priority above 0, activates the neighbour."""
        return False
