"""Edge values that are too large to be read at random.

Each end of an edge then has a *slot* of its own, in the order of its rows, with a copy of the value and room
for a draft. Programs see slots in the place of the edges' positions. At the barrier the drafts are shuffled
to the values, and the values back to the slots.
"""

from collections.abc import Collection

import numpy as np

from shoal.graph.storage.csr import Csr
from shoal.graph.storage.store import Direction, Store
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Int64s
from shoal.jit.slots import NativeSlots, Slots
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import put, take, take_from_each
from shoal.runtime.memory.pieces import arange, concatenate, fill, positions_where
from shoal.runtime.threads import parallel_map


class EdgeCopies:
    def __init__(self, store: Store, walked: Collection[Direction]) -> None:
        stored = sorted({store.stored_direction(side) for side in walked}, reverse=True)
        #: The edge that each slot stands for.
        self._positions = concatenate([store.edge_positions(side) for side in stored], np.int64)
        first = arange(int(store.offsets("out")[-1]), np.int64)
        self.slots = dict.fromkeys(walked, first)
        if len(stored) == 2:
            self.slots["in"] = _inward_slots(store)

    def __len__(self) -> int:
        return len(self._positions)

    def of(self, values: Slots) -> Slots:
        return NativeSlots(values.family, len(self), given=take_from_each(values.columns(), self._positions))

    def keep(self, drafts: Slots, drafted: np.ndarray, values: Slots) -> bool:
        """Make the drafts the values, and say whether there were any. The smaller id's come last, and win."""
        has_any = False
        for end in (1, 0):
            slots = positions_where(len(self), drafted[end::2].__getitem__)
            if len(slots):
                has_any, positions = True, take(self._positions, slots)
                places = fill(slots, lambda span, slots=slots, end=end: 2 * slots[span] + end)  # type: ignore[misc]
                for column, written in zip(values.columns(), drafts.columns(places), strict=True):
                    put(column, positions, written)
        if has_any:
            fill(drafted, lambda _: 0)
        return has_any


def _inward_slots(store: Store) -> np.ndarray:
    outward, inward = store.adjacency("out"), store.adjacency("in")
    slots = memory.empty(len(inward.neighbors), np.int64)
    parallel_map(lambda rows: _number(outward, inward, slots, rows.start, rows.stop), store.blocks("in"))
    return slots


@kernel
def _number(outward: Csr, inward: Csr, slots: Int64s, first: int, stop: int) -> None:
    """They follow the outward slots. A loop has only one end, so it has the same slot both ways."""
    for vertex in range(first, stop):
        twin = outward.starts[vertex]
        for position in range(inward.starts[vertex], inward.starts[vertex + 1]):
            slots[position] = len(outward.neighbors) + position
            if inward.neighbors[position] == vertex:
                while outward.neighbors[twin] != vertex:
                    twin += 1
                slots[position] = twin
                twin += 1
