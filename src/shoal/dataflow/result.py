"""What an eager job returns."""

from collections.abc import Mapping
from typing import Any

from shoal.dataflow.plan.nodes import Node, Scan
from shoal.dataflow.table import Table
from shoal.formats.source import Source


class Result(Table):
    """A Table of answers, which stays readable after its Engine closes, and how the job went.

    converged: False if a limit stopped the job first.
    supersteps: how many it ran.
    aggregates: each aggregator's last value.
    counters: counts by name, such as "dropped_edges".
    """

    def __init__(
        self,
        rows: Source | Node,
        *,
        converged: bool = True,
        supersteps: int = 0,
        aggregates: Mapping[str, Any] | None = None,
        counters: Mapping[str, int] | None = None,
    ) -> None:
        super().__init__(rows if isinstance(rows, Node) else Scan(rows))
        self.converged = converged
        self.supersteps = supersteps
        self.aggregates = dict(aggregates or {})
        self.counters = dict(counters or {})

    def _caption(self) -> str:
        facts = {"supersteps": self.supersteps, **self.aggregates, **self.counters}
        shown = [
            f"{name} {value:.6g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in facts.items()
            if value
        ]
        return "".join(f"; {fact}" for fact in ["not converged"] * (not self.converged) + shown)

    def __repr__(self) -> str:
        return f"Result(columns={self.columns}, converged={self.converged}, supersteps={self.supersteps})"
