"""How a search goes on and when it stops."""

import math
from contextvars import ContextVar
from typing import NamedTuple

from shoal.runtime.events import report

SEARCHING = "searching"


class SearchPlan(NamedTuple):
    strategy: int
    #: The bytes that the open nodes may take before the search turns to depth first.
    room: int
    seconds: float = math.inf
    nodes: int = 2**62
    gap: float = 0.0

    def goal(self, cost: float) -> float:
        """The bound at which the gap is closed."""
        return cost - self.gap * abs(cost) if math.isfinite(cost) else cost


class SearchTuning(NamedTuple):
    """What may change the speed of a search, but not its optimum. Tests make each tiny."""

    #: How often threads return to Python, to even out their nodes.
    tick_seconds: float = 0.03
    most_lease: int = 2**62
    #: How long the driver searches before it starts processes or calls on a cluster.
    alone_seconds: float = 0.3
    first_round_seconds: float = 0.05
    most_round_nodes: int = 2**62
    #: What a worker is dealt in one round.
    dealt_bytes: int = 4 << 20


tuning: ContextVar[SearchTuning] = ContextVar("search tuning", default=SearchTuning())  # noqa: B039


def relative_gap(cost: float, bound: float) -> float:
    if cost == bound:
        return 0.0
    return abs(cost - bound) / abs(cost) if cost and math.isfinite(cost) else math.inf


def report_search(sign: int, visited: int, rate: float, cost: float, bound: float) -> None:
    figures = {
        "incumbent": sign * cost,
        "bound": sign * bound,
        "gap": relative_gap(cost, bound),
        "rate": rate,
    }
    report(SEARCHING, visited, None, "nodes", figures)
