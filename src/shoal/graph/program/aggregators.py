"""Values that all vertices add to in one superstep and read in the next."""

from typing import Any, ClassVar, NamedTuple

from shoal.errors import ProgramError
from shoal.jit.kinds import Kind, Merge, declared_kind
from shoal.jit.overflow import SumOverflowError
from shoal.jit.scalars import OVERFLOW
from shoal.runtime.blame import explain, place_at_member


class AggregatorSpec(NamedTuple):
    kind: Kind
    merge: Merge
    persistent: bool
    is_series: bool


class Aggregator:
    """Holds a float, int, bool, VertexId or a NamedTuple of those, for one superstep unless `persistent`."""

    _merge: ClassVar[Merge]

    def __init_subclass__(cls) -> None:
        own = [
            name
            for name, member in vars(cls).items()
            if callable(member) and name not in ("__init__", "__repr__")
        ]
        if own and cls.__module__ != __name__:
            raise ProgramError(
                f"{cls.__name__}.{own[0]}() would never be called: a subclass of shoal.Sum, Min or Max "
                "cannot change how it combines. Use several aggregators, and combine them in master()"
            )

    def __init__(self, value_type: type, /, *, persistent: bool = False) -> None:
        kind = declared_kind(value_type)
        if not kind.is_native or kind.array_count:
            raise ProgramError(
                f"an aggregator holds float, int, bool, VertexId or a NamedTuple of those, not {value_type!r}"
            )
        kind.check_mergeable(self._merge)
        self._rule = AggregatorSpec(kind, self._merge, persistent, isinstance(self, SumSeries))


class Sum(Aggregator):
    """The sum, field by field; 0 if nothing was aggregated."""

    _merge = "sum"


class SumSeries(Sum):
    """For built-in programs: a Sum whose result is the list of all its supersteps' values."""


class Min(Aggregator):
    """The least value; infinity, the largest int64, True or NO_VERTEX if nothing was aggregated."""

    _merge = "min"


class Max(Aggregator):
    """The greatest value; -infinity, the smallest int64, False or NO_VERTEX if nothing was aggregated."""

    _merge = "max"


def overflow_of(program: object, member: str) -> ProgramError:
    """The error for an overflow in the sum of a program's `combiner` or `aggregators`."""
    place_at_member(error := OverflowError(OVERFLOW), program, member)
    return ProgramError(f"a sum in {type(program).__name__}.{member} failed: {explain(error)}")


class Aggregates:
    """The aggregators' current values in one run."""

    def __init__(self, aggregators: dict[str, AggregatorSpec], program: object) -> None:
        self._aggregators, self._program = aggregators, program
        self._values: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        aggregator = self._named(name)
        return self._values[name] if name in self._values else aggregator.kind.identity(aggregator.merge)

    def __setitem__(self, name: str, value: Any) -> None:
        self._values[name] = self._named(name).kind.conform(value)

    def as_dict(self) -> dict[str, Any]:
        return {name: self[name] for name in self._aggregators}

    def series(self) -> dict[str, list[Any]]:
        """Each `SumSeries` so far. They are among the values, so that a snapshot has them."""
        names = (name for name, rule in self._aggregators.items() if rule.is_series)
        return {name: self._values.get(f"{name} so far", []) for name in names}

    def snapshot(self) -> dict[str, Any]:
        return self._values

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._values = snapshot

    def advance(self, contributions: list[tuple[str, Any]]) -> None:
        """End a superstep, merging its partial values in the order given."""
        persistent = {name for name, rule in self._aggregators.items() if rule.persistent}
        values = {name: value for name, value in self._values.items() if name in persistent}
        for name, value in contributions:
            kind, merge = self._aggregators[name].kind, self._aggregators[name].merge
            try:
                values[name] = kind.merged(merge, values[name], value) if name in values else value
            except SumOverflowError:
                raise overflow_of(self._program, "aggregators") from None
        series, self._values = self.series(), values
        for name, earlier in series.items():
            earlier.append(self[name])
            values[f"{name} so far"] = earlier

    def _named(self, name: str) -> AggregatorSpec:
        if name not in self._aggregators:
            raise KeyError(f"there is no aggregator {name!r}")
        return self._aggregators[name]
