"""A value for each edge, by its position in the input.

Both ends of an edge may run at once. So in a synchronous run each writes to its own draft, `2 * position`
for the end with the smaller id and the next for the other, and the barrier settles them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal.graph.engine.edge_copies import EdgeCopies
from shoal.graph.primitives.send_buffer import SendBuffer
from shoal.graph.program.views import BareEdge, global_index
from shoal.jit.kernel import template
from shoal.jit.kinds import Kind
from shoal.jit.mode import Mode
from shoal.jit.slots import SlotFamily
from shoal.runtime.memory import manager as memory


class EdgeState:
    def __init__(self, kind: Kind, count: int, mode: Mode, *, has_drafts: bool) -> None:
        self.family, self._mode = SlotFamily(kind, native=mode.native), mode
        self.values, self._capacity = self.family.new(count, memory.table), count
        if kind.has_zero:
            self.values.fill(slice(None), kind.zero())
        self._copies: EdgeCopies | None = None
        self.frame = mode.frame({"has_drafts": int(has_drafts), "has_copies": 0, **self._arrays(0)})

    @property
    def needs_copies(self) -> bool:
        draft_bytes = 2 * self._capacity * (self.family.slot_bytes + 1)
        can_have_them = self._mode.native and self.frame.has_drafts and self._copies is None
        return can_have_them and not memory.fit(*self.values.arrays(), more=draft_bytes)

    def use(self, copies: EdgeCopies | None) -> None:
        """From here on, let programs work on copies of the values, or on the values themselves."""
        if copies is not self._copies:
            self._copies, self.frame.has_copies = copies, int(copies is not None)
            self._make_drafts()

    def begin(self) -> None:
        """Call it once the values, or their drafts, are set, and with them the shapes of their arrays."""
        if self._copies is None:
            self._make_drafts()
            return
        if len(self.values.arrays()) < len(self.family.kind.leaves):
            self.values = self.family.new(self._capacity)
        self._copies.keep(self.frame.drafts, self.frame.drafted, self.values)
        self.frame.settled = self._copies.of(self.values)

    def grow(self, count: int) -> None:
        if count > self._capacity:
            self._capacity = 2 * count
            self.values = self.values.grown(self._capacity)
            self.begin()

    def random_reads(self) -> list[np.ndarray]:
        if self._copies is not None:
            return []
        return [*self.values.arrays(), *self.frame.drafts.arrays(), self.frame.drafted]

    def snapshot(self) -> Any:
        return self._capacity, self.values.snapshot(slice(None))

    def restore(self, snapshot: Any) -> None:
        """`begin` must follow."""
        capacity, values = snapshot
        if capacity != self._capacity:
            self.values, self._capacity = self.family.new(capacity, memory.table), capacity
        self.values.store(slice(None), values)

    def forget(self, outgoing: SendBuffer) -> bool:
        """Empty a buffer of drafts, if settling will not need it."""
        if self._copies is not None:
            outgoing.frame.count = 0
        return self._copies is not None

    def settle(self, written: Sequence[np.ndarray]) -> None:
        """Make these drafts the edges' values. Where both ends wrote, the smaller id wins."""
        if self._copies is None:
            for step in (_keep, _forget):
                for drafts in written:
                    self._mode.call(step, self.frame, drafts)
        elif written and self._copies.keep(self.frame.drafts, self.frame.drafted, self.values):
            self.frame.settled = self._copies.of(self.values)

    def _make_drafts(self) -> None:
        count = self._capacity * self.frame.has_drafts if self._copies is None else len(self._copies)
        for name, value in self._arrays(2 * count).items():
            setattr(self.frame, name, value)

    def _arrays(self, draft_count: int) -> dict[str, Any]:
        is_table = self._copies is None
        drafts = self.family.new(draft_count, memory.table if is_table else memory.state)
        return {
            "values": self.values,
            "settled": self.values.read_only(),
            "drafts": drafts,
            "shown_drafts": drafts.read_only(),
            "drafted": memory.zeros(draft_count, np.uint8, is_table=is_table),
        }


class NoEdgeState:
    """Stands for the frame when an interpreted program declares no edge values."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            "edges have a value only if the program has a third type parameter, for its type"
        )


@template
def initialise_edges(program: Any, context: Any, numbers: np.ndarray) -> None:
    run, state = context.run, context.state
    edges = run.out_edges
    for place in range(len(numbers)):
        if run.stop.requested:
            return
        state.vertex = number = int(np.int64(numbers[place]))
        for position in range(edges.offsets[number], edges.ends[number]):
            if run.directed or global_index(run, number) <= global_index(run, edges.neighbors[position]):
                value = program.initial_edge(BareEdge(context, edges, False, number, position))
                if run.edge_state.has_copies:
                    run.edge_state.drafts[2 * edges.positions[position]] = value
                    run.edge_state.drafted[2 * edges.positions[position]] = 1
                else:
                    run.edge_state.values[edges.positions[position]] = value


@template
def _keep(state: Any, drafts: np.ndarray) -> None:
    for draft in drafts:
        if draft & 1 == 0 or not state.drafted[draft - 1]:
            state.values[draft >> 1] = state.drafts[draft]


@template
def _forget(state: Any, drafts: np.ndarray) -> None:
    for draft in drafts:
        state.drafted[draft] = 0
