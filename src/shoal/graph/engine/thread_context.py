"""A thread's own part of a run."""

from typing import Any

import numpy as np

from shoal.graph.primitives.send_buffer import SendBuffer
from shoal.graph.program.declaration import Declaration
from shoal.graph.program.views import SCRATCH, SCRATCH_SLOTS
from shoal.jit.mode import Mode
from shoal.jit.slots import SlotFamily

Contributions = list[tuple[str, Any]]


class ThreadContext:
    """What one thread writes to while it runs a task."""

    def __init__(self, run: Any, declaration: Declaration, mode: Mode, own: dict[str, Any]) -> None:
        """`own` are the model's further fields."""
        counts = dict.fromkeys(("vertex", "phase", "halted", "draws", "noticed_edges", "slot"), 0)
        self.state = mode.frame(counts, mutable=True)
        self.partials = {
            name: mode.frame(
                {
                    "values": SlotFamily(it.kind, native=mode.native, merge=it.merge).new(
                        SCRATCH_SLOTS, np.empty
                    ),
                    "is_set": 0,
                },
                mutable=True,
            )
            for name, it in declaration.aggregators.items()
        }
        self.logs = {name: it for name, it in own.items() if isinstance(it, SendBuffer)}
        own = own | {name: log.frame for name, log in self.logs.items()}
        self.frame = mode.frame(
            {"run": run, "state": self.state, "partials": mode.frame(self.partials), **own}
        )

    def take_contributions(self) -> Contributions:
        contributions = [(name, it.values[SCRATCH]) for name, it in self.partials.items() if it.is_set]
        for name, _ in contributions:
            self.partials[name].is_set = 0
        return contributions
