"""The changes to the graph that vertices asked for in one superstep, in an order that no thread decides."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from shoal.errors import ProgramError
from shoal.graph.primitives.send_buffer import SendBuffer
from shoal.jit.kinds import declared_kind
from shoal.jit.slots import Slots

REMOVE_EDGE, REMOVE_VERTEX, ADD_VERTEX, ADD_EDGE = range(4)
NO_VALUE = -1
#: The kind; two vertices, each with whether it is a plain integer; its value's place in a buffer; a weight.
#: For an edge to remove, the first pair is its place in its rows and whether those are inward.
REQUEST = declared_kind(tuple[int, int, bool, int, bool, int, float])


class ThreadRequests(NamedTuple):
    """One thread's requests."""

    #: By global index.
    askers: np.ndarray
    #: Those of REQUEST.
    columns: list[np.ndarray]
    #: The values of new vertices and of new edges, by the name of their buffer.
    values: dict[str, Slots]

    @classmethod
    def taken_from(cls, buffers: Mapping[str, SendBuffer], index_of: np.ndarray) -> "ThreadRequests":
        """It is valid until a kernel next runs."""
        askers, slots, (_, count) = buffers["requests"].take()
        names = buffers.keys() & {"new_values", "new_edge_values"}
        values = {name: buffers[name].take().messages for name in names}
        return cls(index_of[askers[:count]], slots.columns(np.arange(count)), values)

    def with_removed_edges(self, renamed: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> "ThreadRequests":
        """`renamed` is given the first pair of each request to remove an edge."""
        what, first, is_inward, *rest = self.columns
        chosen, first = what == REMOVE_EDGE, first.copy()
        first[chosen] = renamed(first[chosen], is_inward[chosen])
        return self._replace(columns=[what, first, is_inward, *rest])


class Requests(NamedTuple):
    """Columns, in order of the asking vertex's id and then of its calls. Edges go by their positions."""

    asker: np.ndarray
    #: Which of `values` has the value that came with it.
    part: np.ndarray
    what: np.ndarray
    first: np.ndarray
    first_is_plain: np.ndarray
    second: np.ndarray
    second_is_plain: np.ndarray
    place: np.ndarray
    weight: np.ndarray
    values: list[dict[str, Slots]]

    @staticmethod
    def of(parts: Sequence[ThreadRequests]) -> "Requests":
        rows = [[own.askers, np.full(len(own.askers), part), *own.columns] for part, own in enumerate(parts)]
        columns = list(map(np.concatenate, zip(*rows, strict=True)))
        unsorted = Requests._make([*columns, [own.values for own in parts]])
        return unsorted.subset(np.argsort(unsorted.asker, kind="stable"))

    def subset(self, chosen: np.ndarray) -> "Requests":
        return Requests._make([*(column[chosen] for column in self[:-1]), self.values])

    def of_kind(self, what: int) -> "Requests":
        return self.subset(np.flatnonzero(self.what == what))

    def named(self, end: int) -> tuple[np.ndarray, np.ndarray]:
        """The first or the second vertex of each, and whether it is a plain integer."""
        return (self.second, self.second_is_plain) if end else (self.first, self.first_is_plain)

    def copy_values(self, buffer: str, into: Slots, positions: np.ndarray) -> None:
        """Store the value that came with each request."""
        for part, values in enumerate(self.values):
            ours = (self.part == part) & (self.place != NO_VALUE)
            if ours.any():
                into.store(positions[ours], values[buffer].export(self.place[ours]))

    def copy_edge_values(self, into: Slots, positions: slice) -> None:
        kind = into.family.kind
        if kind.has_zero:
            into.fill(positions, kind.zero())
        elif (self.place == NO_VALUE).any():
            raise ProgramError(f"add_edge() needs a value, since the edges hold {kind.plural}")
        self.copy_values("new_edge_values", into, np.arange(positions.start, positions.stop))
