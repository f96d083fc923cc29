"""What a GAS program sees of the running vertex and of its neighbours."""

from typing import Any, Generic, TypeVar

from shoal.graph.program.views import SCRATCH, AnyVertex, RunningVertex
from shoal.jit.scalars import as_float
from shoal.jit.slot_access import copied, unpacked

Value = TypeVar("Value")


class GASVertex(RunningVertex, Generic[Value]):
    __slots__ = ("_previous", "_value")

    def __init__(self, context: Any, number: int, previous: Value, value: Value) -> None:
        self._context, self._number, self._previous, self._value = context, number, previous, value

    @property
    def value(self) -> Value:
        return self._value

    @property
    def previous(self) -> Value:
        """In `scatter`, the value before `apply`."""
        return unpacked(self._previous)

    def activate(self, priority: float = 1.0) -> None:
        """Have this vertex updated again, whatever its neighbours do."""
        if as_float(priority) > self._context.again[SCRATCH]:
            self._context.again[SCRATCH] = as_float(priority)


class Neighbor(AnyVertex, Generic[Value]):
    __slots__ = ()

    @property
    def value(self) -> Value:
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
        """The superstep of its latest update, or -1."""
        return self._context.run.updated_at[self._number]
