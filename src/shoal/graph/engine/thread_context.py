"""A thread's own part of a run."""

from typing import Any

import numpy as np

from shoal.graph.primitives.send_buffer import SendBuffer
from shoal.graph.program.declaration import ProgramDeclaration
from shoal.graph.program.views import SCRATCH, SCRATCH_SLOTS
from shoal.jit.mode import Mode
from shoal.jit.slots import SlotFamily, pack_live

Contributions = list[tuple[str, Any]]


class ThreadContext:
    """What one thread writes to while it runs a task."""

    def __init__(
        self,
        run: Any,
        declaration: ProgramDeclaration,
        mode: Mode,
        combining: dict[str, Any],
        own: dict[str, Any],
    ) -> None:
        """`combining` has the aggregators' functions. `own` are the model's further fields."""
        #: A mode calls a kernel with one set of types, and the aggregators' differ.
        self._modes = {
            name: Mode(native=mode.native, compiles_quickly=mode.compiles_quickly)
            for name in declaration.aggregators
        }
        counts = dict.fromkeys(
            ("vertex", "phase", "halted", "draws", "broadcast_edges", "slot", "holds_value"), 0
        )
        self.state = mode.frame(counts, mutable=True)
        self.partials = {
            name: mode.frame(
                {
                    "values": SlotFamily(spec.kind, native=mode.native, merge=spec.merge).new(
                        SCRATCH_SLOTS, np.empty
                    ),
                    "combining": combining.get(name),
                    "state": mode.frame({"is_set": 0}, mutable=True),
                }
            )
            for name, spec in declaration.aggregators.items()
        }
        self.buffers = {name: field for name, field in own.items() if isinstance(field, SendBuffer)}
        own = own | {name: outgoing.frame for name, outgoing in self.buffers.items()}
        self.frame = mode.frame(
            {"run": run, "state": self.state, "partials": mode.frame(self.partials), **own}
        )

    def take_contributions(self) -> Contributions:
        contributions = []
        for name, partial in self.partials.items():
            if partial.state.is_set:
                if (values := partial.values).family.heap:
                    self._modes[name].call(pack_live, values, SCRATCH)
                contributions.append((name, values[SCRATCH]))
                values.family.compact()
                partial.state.is_set = 0
        return contributions
