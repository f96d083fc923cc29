"""Values that all vertices add to in one superstep and read in the next."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, ClassVar, NamedTuple

from shoal.errors import ProgramError
from shoal.jit.kinds import Kind, Merge, declared_kind
from shoal.jit.overflow import SumOverflowError
from shoal.jit.scalars import OVERFLOW
from shoal.jit.slot_access import SHAPE_ADVICE
from shoal.runtime.blame import explain, place_at_member


class Combining:
    """An aggregator's function, as an object that compiles as a program does."""

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        is_plain = isinstance(function, FunctionType)
        self.function = function if is_plain else lambda first, second: function(first, second)

    def combiner(self, first: Any, second: Any) -> Any:
        return self.function(first, second)


class AggregatorSpec(NamedTuple):
    kind: Kind
    #: How it combines: in a built-in way, or else by `combining`, starting from `initial`.
    merge: Merge | None
    persistent: bool
    is_series: bool = False
    combining: Combining | None = None
    initial: Any = None


class Aggregator:
    """An aggregator that combines values with any associative function.

    A program names its aggregators in the class attribute `aggregators`. Vertices add to one with
    `vertex.aggregate`, and read the total in the next superstep with `vertex.aggregated`. Values reach
    the function in an order that repeats from run to run, but is not that of the ids.

    Parameters
    ----------
    value_type
        The type of the values, declared as a vertex's value is.
    combine
        An associative function of two values.
    initial
        The value to start from, and so the total when nothing was aggregated.
    persistent
        Keep the value from one superstep to the next, instead of starting anew.

    Raises
    ------
    ProgramError
        If `combine` is not callable, or `initial` is not of the type.

    Examples
    --------
    >>> class Degrees(shoal.VertexProgram[int, int]):
    ...     aggregators = {"seen": shoal.Aggregator(set[int], lambda a, b: a | b, initial=set())}
    ...     def initial(self, vertex):
    ...         return 0
    ...     def compute(self, vertex, messages):
    ...         vertex.aggregate("seen", {vertex.out_degree})
    ...         vertex.vote_to_halt()
    >>> result = shoal.Graph([("a", "b"), ("a", "c")]).run(Degrees(), compile=False)
    >>> result.aggregates
    {'seen': [0, 2]}
    """

    def __init_subclass__(cls) -> None:
        own = [
            name
            for name, member in vars(cls).items()
            if (callable(member) or isinstance(member, classmethod)) and name not in ("__init__", "__repr__")
        ]
        if own and cls.__module__ != __name__:
            raise ProgramError(
                f"{cls.__name__}.{own[0]}() would never be called: a subclass of an aggregator cannot change "
                "how it combines. Pass the function instead, as in shoal.Aggregator(int, combine, initial=0)"
            )

    def __init__(
        self,
        value_type: Any,
        combine: Callable[[Any, Any], Any],
        /,
        initial: Any,
        *,
        persistent: bool = False,
    ) -> None:
        kind = declared_kind(value_type)
        if not callable(combine):
            raise ProgramError(f"an aggregator needs a function of two values, not {combine!r}")
        try:
            initial = kind.conform(initial)
        except (TypeError, OverflowError) as error:
            raise ProgramError(f"an aggregator's initial value is not of its type: {error}") from None
        combining = Combining(_added if combine is sum else combine)
        self._rule = AggregatorSpec(kind.fitted_to(initial), None, persistent, False, combining, initial)


def _added(first: Any, second: Any) -> Any:
    return first + second


class _BuiltIn(Aggregator):
    _merge: ClassVar[Merge]

    def __init__(self, value_type: Any, /, *, persistent: bool = False) -> None:
        kind = declared_kind(value_type)
        kind.check_mergeable(self._merge)
        try:
            initial = kind.identity(self._merge)
        except TypeError:
            raise ProgramError(
                f"shoal.{type(self).__name__} has no {kind} to read as when nothing was aggregated: "
                "use shoal.Aggregator, with a function and an initial value"
            ) from None
        self._rule = AggregatorSpec(kind, self._merge, persistent, isinstance(self, SumSeries), None, initial)


class Sum(_BuiltIn):
    """An aggregator that adds up its values.

    NamedTuples are added field by field, and arrays element by element. If nothing was aggregated, the
    sum is 0, or empty.

    Parameters
    ----------
    value_type
        The type of the values, declared as a vertex's value is.
    persistent
        Keep the value from one superstep to the next, instead of starting anew.

    Raises
    ------
    ProgramError
        If values of the type cannot be added.

    Examples
    --------
    >>> class CountEdges(shoal.VertexProgram[int, int]):
    ...     aggregators = {"edges": shoal.Sum(int)}
    ...     def initial(self, vertex):
    ...         return 0
    ...     def compute(self, vertex, messages):
    ...         vertex.aggregate("edges", vertex.out_degree)
    ...         vertex.vote_to_halt()
    >>> result = shoal.Graph([("a", "b"), ("a", "c")]).run(CountEdges(), compile=False)
    >>> result.aggregates
    {'edges': 2}
    """

    _merge = "sum"


class SumSeries(Sum):
    """For built-in programs: a Sum whose result is the list of all its supersteps' values."""


class Min(_BuiltIn):
    """An aggregator that keeps the least of its values.

    If nothing was aggregated, it holds infinity, the largest int64, True, `NO_VERTEX` or an empty value,
    according to its type.

    Parameters
    ----------
    value_type
        The type of the values, declared as a vertex's value is.
    persistent
        Keep the value from one superstep to the next, instead of starting anew.

    Raises
    ------
    ProgramError
        If the type has no order, or no value that can stand for an empty aggregator.

    Examples
    --------
    >>> class FirstId(shoal.VertexProgram[int, int]):
    ...     aggregators = {"first": shoal.Min(shoal.VertexId)}
    ...     def initial(self, vertex):
    ...         return 0
    ...     def compute(self, vertex, messages):
    ...         vertex.aggregate("first", vertex.id)
    ...         vertex.vote_to_halt()
    >>> result = shoal.Graph([("a", "b"), ("a", "c")]).run(FirstId(), compile=False)
    >>> result.aggregates
    {'first': 'a'}
    """

    _merge = "min"


class Max(_BuiltIn):
    """An aggregator that keeps the greatest of its values.

    If nothing was aggregated, it holds minus infinity, the smallest int64, False, `NO_VERTEX` or an
    empty value, according to its type.

    Parameters
    ----------
    value_type
        The type of the values, declared as a vertex's value is.
    persistent
        Keep the value from one superstep to the next, instead of starting anew.

    Raises
    ------
    ProgramError
        If the type has no order, or no value that can stand for an empty aggregator.

    Examples
    --------
    >>> class MostEdges(shoal.VertexProgram[int, int]):
    ...     aggregators = {"most": shoal.Max(int)}
    ...     def initial(self, vertex):
    ...         return 0
    ...     def compute(self, vertex, messages):
    ...         vertex.aggregate("most", vertex.out_degree)
    ...         vertex.vote_to_halt()
    >>> result = shoal.Graph([("a", "b"), ("a", "c")]).run(MostEdges(), compile=False)
    >>> result.aggregates
    {'most': 2}
    """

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
        """A copy, if the value can be changed."""
        rule = self._named(name)
        value = self._values.get(name, rule.initial)
        return value if rule.kind.is_scalar else rule.kind.conform(value)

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
        rules = self._aggregators
        values = {
            name: self[name] for name, rule in rules.items() if rule.persistent and name in self._values
        }
        for name, value in contributions:
            if name not in values and rules[name].combining:
                values[name] = rules[name].kind.conform(rules[name].initial)
            values[name] = self._merged(name, values[name], value) if name in values else value
        series, self._values = self.series(), values
        for name, earlier in series.items():
            earlier.append(self[name])
            values[f"{name} so far"] = earlier

    def _merged(self, name: str, total: Any, part: Any) -> Any:
        kind, merge, _, _, combining, _ = self._aggregators[name]
        try:
            if kind.array_count and kind.shapes_of(total) != kind.shapes_of(part):
                raise ValueError(SHAPE_ADVICE)
            if merge:
                return kind.merged(merge, total, part)
            assert combining
            return kind.conform(combining.combiner(kind.checked(total), kind.checked(kind.conform(part))))
        except SumOverflowError:
            raise overflow_of(self._program, "aggregators") from None
        except Exception as error:
            place_at_member(error, self._program, "aggregators")
            owner = type(self._program).__name__
            raise ProgramError(f"the aggregator {name!r} of {owner} failed: {explain(error)}") from error

    def _named(self, name: str) -> AggregatorSpec:
        if name not in self._aggregators:
            raise KeyError(f"there is no aggregator {name!r}")
        return self._aggregators[name]
