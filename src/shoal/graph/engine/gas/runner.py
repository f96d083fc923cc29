"""What the schedules of a GAS program share."""

from collections.abc import Collection
from typing import Any

import numpy as np

from shoal.errors import ProgramError
from shoal.graph.engine.gas.neighbor_data import NeighborData
from shoal.graph.engine.gas.phases import PHASES
from shoal.graph.engine.graph_frames import NativeGraph
from shoal.graph.engine.runner import ProgramRunner, RunSetup
from shoal.graph.engine.thread_context import ThreadContext
from shoal.graph.program.views import SCRATCH_SLOTS
from shoal.graph.storage.store import Direction
from shoal.jit.slots import SlotFamily
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import fill, tabulate, total

_SIDES: dict[str, tuple[Direction, ...]] = {"in": ("in",), "out": ("out",), "all": ("in", "out"), "none": ()}


class GASRunner(ProgramRunner):
    def __init__(self, setup: RunSetup, *, has_barriers: bool) -> None:
        store, program, declaration, *_ = setup
        assert declaration.phases
        self._gathered, self._scattered = (_SIDES[choice] for choice in declaration.phases)
        if not store.directed:  # then either side holds every edge
            self._gathered, self._scattered = self._gathered[:1], self._scattered[-1:]
        walked = [store.row_lengths(side) for side in (*self._gathered, *self._scattered)]
        self._work = work = tabulate(
            store.vertex_count, np.int64, lambda span: sum(lengths[span] for lengths in walked)
        )
        super().__init__(setup, work, has_barriers=has_barriers, allocate_values=memory.table)
        self._updated_at = fill(memory.state(store.vertex_count, np.int64), lambda _: -1)
        self._neighbor_data: NeighborData | None = None
        self._sums = SlotFamily(declaration.message, native=self._mode.native, merge=declaration.merge)
        self._combining = program if declaration.has_combiner_method else None
        self._arc_count = total(store.row_lengths("out"))
        self.counters["updates"] = 0

    def _assemble(self, own: dict[str, Any]) -> None:
        sides = {}
        for phase, directions in (("gather", self._gathered), ("scatter", self._scattered)):
            sides[f"first_{phase}_side"] = int("in" not in directions)
            sides[f"last_{phase}_side"] = int("out" in directions)
        shared = {
            "shown_values": self.values.read_only(),
            "updated_at": self._updated_at,
            "arc_count": self._arc_count,
            "reads_degrees": 0,
            "holds_neighbors": 0,
            "is_shuffled": 0,
        }
        super()._assemble(sides | shared | own)
        self._run.reads_degrees = int(self._reads("Neighbor.out_degree"))

    def _finish_run(self) -> None:
        if isinstance(self._graph, NativeGraph):
            self._neighbor_data = NeighborData(self._run, self._graph, self._program.attributes_read)

    def _vertex_arrays(self) -> dict[str, np.ndarray]:
        return super()._vertex_arrays() | {"updated_at": self._updated_at}

    def _reads(self, attribute: str) -> bool:
        """Whether the program may read an attribute of a view."""
        return not isinstance(self._graph, NativeGraph) or attribute in self._program.attributes_read

    def _walked(self) -> Collection[Direction]:
        return {*self._gathered, *self._scattered}

    def _context_fields(self) -> dict[str, Any]:
        around = self._mode.frame({"run": self._neighbor_data.frame if self._neighbor_data else self._run})
        return {
            "sums": self._sums.new(SCRATCH_SLOTS, np.empty),
            "again": np.zeros(SCRATCH_SLOTS),
            "around": around,
        }

    def _blame(self, method: str, context: ThreadContext, error: Exception) -> ProgramError:
        return super()._blame(method or PHASES[context.state.phase], context, error)
