"""What a GAS program sees of the running vertex and of its neighbours."""

from typing import Any, Generic, TypeVar

from shoal.graph.program.views import SCRATCH, AnyVertex, RunningVertex
from shoal.jit.scalars import as_float
from shoal.jit.slot_access import copied, unpacked

Value = TypeVar("Value")


class GASVertex(RunningVertex, Generic[Value]):
    """The vertex that a `GASProgram` is updating, annotated as `GASVertex[value type]`.

    Examples
    --------
    >>> from shoal.typing import GASVertex
    >>> class Degree(shoal.GASProgram[int, int]):
    ...     def initial(self, vertex):
    ...         return 0
    ...     def apply(self, vertex: GASVertex[int], total: int | None) -> int:
    ...         return vertex.out_degree
    >>> result = shoal.Graph([("a", "b"), ("a", "c")]).run(Degree(), compile=False)
    >>> result.to_arrow()["value"].to_pylist()
    [2, 0, 0]
    """

    __slots__ = ("_previous", "_value")

    def __init__(self, context: Any, number: int, previous: Value, value: Value) -> None:
        self._context, self._number, self._previous, self._value = context, number, previous, value

    @property
    def value(self) -> Value:
        """The vertex's value. It is read-only, since `apply` returns the new one.

        Examples
        --------
        >>> class Double(shoal.GASProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return 3
        ...     def apply(self, vertex, total):
        ...         return 2 * vertex.value
        >>> result = shoal.Graph([("a", "b")]).run(Double(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [6, 6]
        """
        return self._value

    @property
    def previous(self) -> Value:
        """In `scatter`, the value that the vertex had before `apply`.

        Examples
        --------
        >>> class Change(shoal.GASProgram[int, int, int]):
        ...     def initial(self, vertex):
        ...         return 3
        ...     def apply(self, vertex, total):
        ...         return 10
        ...     def scatter(self, vertex, edge, neighbor):
        ...         edge.value = vertex.value - vertex.previous
        >>> result = shoal.Graph([("a", "b")]).run(Change(), compile=False)
        >>> result.edges.to_arrow()["value"].to_pylist()
        [7]
        """
        return unpacked(self._previous)

    def activate(self, priority: float = 1.0) -> None:
        """Have this vertex updated again, whatever its neighbours do.

        Parameters
        ----------
        priority
            A number above 0. Under `schedule="priority"`, higher ones are updated first.

        Examples
        --------
        >>> class CountToThree(shoal.GASProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def apply(self, vertex, total):
        ...         if vertex.value < 2:
        ...             vertex.activate()
        ...         return vertex.value + 1
        >>> result = shoal.Graph([("a", "b")]).run(CountToThree(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [3, 3]
        """
        if as_float(priority) > self._context.again[SCRATCH]:
            self._context.again[SCRATCH] = as_float(priority)


class Neighbor(AnyVertex, Generic[Value]):
    """The vertex at the other end of an edge in a `GASProgram`, annotated as `Neighbor[value type]`.

    Examples
    --------
    >>> class Rivals(shoal.GASProgram[int, int]):
    ...     combiner = sum
    ...     def initial(self, vertex):
    ...         return 0
    ...     def gather(self, vertex, edge, neighbor):
    ...         return neighbor.out_degree - 1
    ...     def apply(self, vertex, total):
    ...         return total or 0
    >>> result = shoal.Graph([("a", "b"), ("a", "c")]).run(Rivals(), compile=False)
    >>> result.to_arrow()["value"].to_pylist()
    [0, 1, 1]
    """

    __slots__ = ()

    @property
    def value(self) -> Value:
        """The neighbour's value.

        It can be set only in an asynchronous run with `consistency="full"`.

        Examples
        --------
        >>> class Inflow(shoal.GASProgram[int, int]):
        ...     combiner = sum
        ...     def initial(self, vertex):
        ...         return 5
        ...     def gather(self, vertex, edge, neighbor):
        ...         return neighbor.value
        ...     def apply(self, vertex, total):
        ...         return total or 0
        >>> result = shoal.Graph([("a", "c"), ("b", "c")]).run(Inflow(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [0, 0, 10]
        """
        run = self._context.run  # an array that may be replaced must not change under its reader
        return (
            copied(run.shown_values, self._number)
            if run.holds_neighbors
            else unpacked(run.shown_values[self._number])
        )

    @value.setter
    def value(self, value: Value) -> None:
        if not self._context.run.holds_neighbors:
            raise AttributeError(
                'a neighbour can be changed only in an asynchronous run with consistency="full"'
            )
        self._context.run.values[self._number] = value

    @property
    def updated_at(self) -> int:
        """The superstep of the neighbour's latest update, or -1 if it has had none.

        Examples
        --------
        >>> class Latest(shoal.GASProgram[int, int]):
        ...     combiner = max
        ...     def initial(self, vertex):
        ...         return 0
        ...     def gather(self, vertex, edge, neighbor):
        ...         return neighbor.updated_at
        ...     def apply(self, vertex, total):
        ...         return total or 0
        >>> result = shoal.Graph([("a", "b")]).run(Latest(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [0, -1]
        """
        return self._context.run.updated_at[self._number]
