"""A thread's own part of a run."""

from typing import Any

import numpy as np

from shoal.graph.primitives.send_buffer import SendBuffer
from shoal.graph.program.declaration import ProgramDeclaration
from shoal.graph.program.views import SCRATCH, SCRATCH_SLOTS
from shoal.jit.mode import Mode
from shoal.jit.slots import SlotFamily

Contributions = list[tuple[str, Any]]


class ThreadContext:
    """What one thread writes to while it runs a task."""

    def __init__(self, run: Any, declaration: ProgramDeclaration, mode: Mode, own: dict[str, Any]) -> None:
        """`own` are the model's further fields."""
        counts = dict.fromkeys(("vertex", "phase", "halted", "draws", "broadcast_edges", "slot"), 0)
        self.state = mode.frame(counts, mutable=True)
        self.partials = {
            name: mode.frame(
                {
                    "values": SlotFamily(spec.kind, native=mode.native, merge=spec.merge).new(
                        SCRATCH_SLOTS, np.empty
                    ),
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
        contributions = [
            (name, partial.values[SCRATCH]) for name, partial in self.partials.items() if partial.state.is_set
        ]
        for name, _ in contributions:
            self.partials[name].state.is_set = 0
        return contributions
