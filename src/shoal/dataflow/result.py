"""What an eager job returns."""

from collections.abc import Mapping
from typing import Any

from shoal.dataflow.plan.nodes import Node, Scan
from shoal.dataflow.table import Table
from shoal.errors import ShoalError
from shoal.formats.source import Source
from shoal.runtime.monitor.words import shortened


class Result(Table):
    """A Table of answers, with facts about the job that computed them.

    Algorithms and programs return one. It stays readable after its Engine closes. Printing it shows its
    first rows and its facts.

    Attributes
    ----------
    converged
        False if a limit stopped the job first.
    supersteps
        How many supersteps the job ran.
    aggregates
        The last value of each aggregator, by name.
    counters
        Counts by name, such as `"dropped_edges"`.
    changes
        After `components(previous=...)`, a Table of `old`, `new` and `members`. Otherwise None.

    Examples
    --------
    >>> result = shoal.Graph([("a", "b"), ("c", None)], invalid="drop").components()
    >>> result
    id  component
    --  ---------
    a   a
    b   a
    (2 rows; dropped_edges 1)
    >>> result.converged, result.counters["dropped_edges"]
    (True, 1)
    """

    # With Any in the place of None, a checker lets `result.changes.write(...)` pass.
    changes: Table | Any = None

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

    def _facts(self) -> str:
        facts = {"supersteps": self.supersteps, **self.aggregates, **self.counters}
        shown = [
            f"{name} {value:.6g}" if isinstance(value, float) else f"{name} {shortened(str(value), 60)}"
            for name, value in facts.items()
            if value is not None and not (isinstance(value, int | float) and value == 0)
        ]
        return "".join(f"; {fact}" for fact in ["not converged"] * (not self.converged) + shown)

    def __repr__(self) -> str:
        from shoal.dataflow.preview import as_text

        try:
            return as_text(self._node, self._facts())
        except ShoalError as error:  # A debugger or a traceback must still be able to show it.
            return f"Result({', '.join(self.columns)}{self._facts()}): {error}"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        from shoal.dataflow.preview import as_html

        return as_html(self._node, self._facts())
