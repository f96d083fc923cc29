"""The changes to the graph that vertices asked for in one superstep, in an order that no thread decides."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal.errors import ProgramError
from shoal.graph.primitives.send_buffer import SendBuffer
from shoal.jit.kinds import declared_kind
from shoal.jit.slots import SlotFamily, Slots

REMOVE_EDGE, REMOVE_VERTEX, ADD_VERTEX, ADD_EDGE = range(4)
NO_VALUE = NO_EDGE = -1
#: The kind; two vertices, each with whether it is a plain integer; its value's place in a buffer; a weight.
#: For an edge to remove, the first pair is its place in its rows and whether those are inward.
REQUEST = declared_kind(tuple[int, int, bool, int, bool, int, float])


class ThreadRequests(NamedTuple):
    """One thread's requests."""

    #: By index.
    askers: np.ndarray
    #: Those of REQUEST.
    columns: list[np.ndarray]
    #: The values of new vertices and of new edges, by the name of their buffer, each with their count.
    values: dict[str, tuple[Slots, int]]

    @classmethod
    def taken_from(cls, buffers: Mapping[str, SendBuffer], index_of: np.ndarray) -> "ThreadRequests":
        """It is valid until a kernel next runs."""
        askers, slots, (_, count) = buffers["requests"].take()
        batches = {
            name: buffers[name].take() for name in ("new_values", "new_edge_values") if name in buffers
        }
        values = {name: (batch.messages, batch.starts[1]) for name, batch in batches.items()}
        return cls(index_of[askers[:count]], slots.columns(np.arange(count)), values)

    def with_removed_edges(self, renamed: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> "ThreadRequests":
        """`renamed` is given the first pair of each request to remove an edge."""
        what, first, is_inward, *rest = self.columns
        chosen, first = what == REMOVE_EDGE, first.copy()
        first[chosen] = renamed(first[chosen], is_inward[chosen])
        return self._replace(columns=[what, first, is_inward, *rest])

    def export(self, position_among_all: Callable[[np.ndarray], np.ndarray]) -> Any:
        """A copy for other workers, which have other positions for the same edges."""
        askers, columns, values = self.with_removed_edges(lambda edges, _: position_among_all(edges))
        return askers, columns, {name: (slots.export(np.arange(n)), n) for name, (slots, n) in values.items()}

    @classmethod
    def from_export(
        cls,
        exported: Any,
        families: Mapping[str, SlotFamily],
        local_position: Callable[[np.ndarray], np.ndarray],
    ) -> "ThreadRequests":
        askers, columns, values = exported
        slots = {name: (families[name].holding(stored, n), n) for name, (stored, n) in values.items()}
        return cls(askers, columns, slots).with_removed_edges(lambda edges, _: local_position(edges))


class Requests:
    """Columns, in order of the asking vertex's id and then of its calls. Edges go by their positions."""

    def __init__(self, parts: Sequence[ThreadRequests]) -> None:
        self._parts = parts
        rows = [[own.askers, np.full(len(own.askers), part), *own.columns] for part, own in enumerate(parts)]
        askers, *columns = map(np.concatenate, zip(*rows, strict=True))
        order = np.argsort(askers, kind="stable")
        self.asker = askers[order]
        self._part, self.what, first, first_is_plain, second, second_is_plain, self._place, self.weight = (
            column[order] for column in columns
        )
        self.first: tuple[np.ndarray, np.ndarray] = first, first_is_plain
        self.second: tuple[np.ndarray, np.ndarray] = second, second_is_plain

    def of_kind(self, what: int) -> np.ndarray:
        return np.flatnonzero(self.what == what)

    def copy_values(self, outgoing: str, chosen: np.ndarray, into: Slots, positions: np.ndarray) -> None:
        """Store the value that came with each chosen request."""
        for part, asked in enumerate(self._parts):
            ours = (self._part[chosen] == part) & (self._place[chosen] != NO_VALUE)
            if ours.any():
                into.store(positions[ours], asked.values[outgoing][0].export(self._place[chosen[ours]]))

    def copy_edge_values(self, chosen: np.ndarray, into: Slots, positions: slice) -> None:
        kind = into.family.kind
        if kind.has_zero:
            into.fill(positions, kind.zero())
        elif (self._place[chosen] == NO_VALUE).any():
            raise ProgramError(f"add_edge() needs a value, since the edges hold {kind.plural}")
        self.copy_values("new_edge_values", chosen, into, np.arange(positions.start, positions.stop))
