"""What a program's `master` is given between supersteps."""

from typing import Any

from shoal.errors import ProgramError
from shoal.graph.program.aggregators import Aggregates
from shoal.runtime.blame import explain


class Control:
    """What `master` sees between supersteps."""

    def __init__(self, superstep: int, aggregates: Aggregates) -> None:
        #: The superstep that comes next.
        self.superstep = superstep
        self._aggregates = aggregates
        self._halted = self._activates_all = False

    def aggregated(self, name: str) -> Any:
        """What the last superstep aggregated."""
        return self._aggregates[name]

    def set(self, name: str, value: Any) -> None:
        """Change what vertices read from an aggregator in the next superstep."""
        self._aggregates[name] = value

    def halt(self) -> None:
        """End the run now."""
        self._halted = True

    def activate_all(self) -> None:
        """Run every vertex in the next superstep, halted or not."""
        self._activates_all = True


def call_master(program: Any, name: str, control: Control) -> None:
    try:
        program.master(control)
    except Exception as error:
        raise ProgramError(
            f"{name}.master() failed before superstep {control.superstep}: {explain(error)}"
        ) from error
