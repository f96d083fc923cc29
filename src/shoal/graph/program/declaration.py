"""What a program's class says about it, checked before anything runs."""

import inspect
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from types import FunctionType, NoneType
from typing import Any, Literal, NamedTuple

from shoal.errors import ProgramError
from shoal.graph.program.aggregators import Aggregator, AggregatorSpec
from shoal.graph.program.base import GASProgram, Program, VertexProgram
from shoal.jit.kinds import Kind, Merge, declared_kind, type_arguments

MERGES: dict[Any, Merge] = {sum: "sum", min: "min", max: "max"}
EDGE_CHOICES = ("in", "out", "all", "none")
#: "VertexRow" or "EdgeRow", and the name of a column.
ColumnName = tuple[str, str]
#: "weight", the place of an operand, or the name of an operation with its two terms.
Term = Any


class EdgeFormula(NamedTuple):
    """How a broadcast's message along an edge follows from the sender's operands and the edge's weight."""

    term: Term
    operand_count: int


@dataclass(frozen=True)
class ProgramDeclaration:
    name: str
    value: Kind
    #: Of a GAS program, the accumulator.
    message: Kind
    edge: Kind | None
    #: The combiner, if it is a built-in one and not late.
    merge: Merge | None
    #: The methods that kernels call.
    entries: tuple[str, ...]
    has_master: bool
    aggregators: dict[str, AggregatorSpec]
    #: Which edges a GAS program gathers from and scatters to.
    phases: tuple[str, str] | None
    #: As `Program._shoal_functions`.
    functions: Mapping[str, str]
    #: How the compiled program's broadcasts depend on the weight, if they do.
    formula: EdgeFormula | None = None
    #: A combiner that is left until just before `compute`, since on delivery each step would pack its result.
    late_combiner: Merge | Literal["method"] | None = None
    #: Of the columns that a compiled program reads and that have nulls: at which depths of their lists.
    nulls: Mapping[ColumnName, frozenset[int]] = field(default_factory=dict)

    @property
    def has_combiner_method(self) -> bool:
        return "combiner" in self.entries and not self.late_combiner

    @property
    def combines(self) -> bool:
        return self.merge is not None or self.has_combiner_method

    @property
    def kinds(self) -> list[Kind]:
        own = [self.value, self.message, *filter(None, [self.edge])]
        return own + [rule.kind for rule in self.aggregators.values()]

    def with_kinds(self, kinds: Iterable[Kind]) -> "ProgramDeclaration":
        """They are in the order of `kinds`."""
        value, message, *rest = kinds
        edge = rest.pop(0) if self.edge else None
        rules = {name: rule._replace(kind=rest.pop(0)) for name, rule in self.aggregators.items()}
        return replace(self, value=value, message=message, edge=edge, aggregators=rules)

    def with_each_dimensionality(self) -> list["ProgramDeclaration"]:
        """`Array` does not say how many dimensions it has, so the compiler is offered the likely cases."""
        rules = list(self.aggregators.values())
        is_known = [False] * (len(self.kinds) - len(rules)) + [bool(rule.combining) for rule in rules]
        kinds = [kind for kind, known in zip(self.kinds, is_known, strict=True) if not known]
        arrays = sum(kind.array_count for kind in kinds)
        distinct = sum(kind.array_count for kind in set(kinds))
        choices = (1, 2, 3) if distinct < 3 else (1, 2) if distinct < 6 else (1,)
        cases = []
        for case in map(iter, product(choices, repeat=arrays) if arrays < 8 else [[1] * arrays]):
            cases.append([kind.with_dimensions(case) for kind in kinds])

        def splits(case: list[Kind]) -> int:
            """Types that are declared alike mostly are alike."""
            return len(set(case)) - len(set(kinds))

        cases = [case for case in cases if arrays < 4 or not splits(case)]
        cases.sort(key=lambda case: (max(sizes := _dimensions(case)), splits(case), sum(sizes)))
        return [
            self.with_kinds(
                kind if known else next(case) for kind, known in zip(self.kinds, is_known, strict=True)
            )
            for case in map(iter, cases)
        ]


def _dimensions(kinds: list[Kind]) -> list[int]:
    return [leaf.dimensions for kind in kinds for leaf in kind.leaves]


def column_names(kind: Kind) -> list[str]:
    if kind.record is None:
        schema = kind.leaves[0].schema
        return list(schema.names) if schema and schema.names else ["value"]
    return list(kind.fields) or [f"value{position}" for position in range(len(kind.leaves))]


def declaration_of(program: object) -> ProgramDeclaration:
    if not isinstance(program, VertexProgram | GASProgram):
        is_class = isinstance(program, type) and issubclass(program, Program)
        advice = ": call it, as in graph.run(Program())" if is_class else ""
        raise ProgramError(
            f"expected an instance of a shoal.VertexProgram or shoal.GASProgram, not {program!r}{advice}"
        )
    cls, is_gas = type(program), isinstance(program, GASProgram)
    entries = ["initial", "apply" if is_gas else "compute"]
    for method in entries:
        if not _defines(cls, method):
            raise ProgramError(f"{cls.__name__} has no method {method}()")
    value_type, message_type, edge_type = type_arguments(cls, Program)
    value, message = declared_kind(value_type, "value"), declared_kind(message_type, "message")
    check_fields(value, "id")
    if edge := _edge_kind(cls, edge_type):
        entries += ["initial_edge"] * _defines(cls, "initial_edge")

    phases = None
    if is_gas:
        phases = _edges_of(program, "gather"), _edges_of(program, "scatter")
        entries += ["gather", "scatter"]
    if phases and phases[0] == "none":
        merge, is_method = None, False
        message = message if message.is_native and not message.has_packed else declared_kind(float)
    else:
        merge, is_method = _combiner_of(program, message)
        if is_gas and not (merge or is_method):
            raise ProgramError(f"{cls.__name__} gathers, so it needs a combiner: min, max, sum or a method")
    entries += ["combiner"] * is_method
    is_late = not is_gas and bool(merge or is_method) and message.keeps_order(merge)

    aggregators = program.aggregators
    if not isinstance(aggregators, Mapping) or not all(
        isinstance(name, str) and isinstance(given, Aggregator) for name, given in aggregators.items()
    ):
        raise ProgramError(f'{cls.__name__}.aggregators must look like {{"total": shoal.Sum(float)}}')
    has_master = _defines(cls, "master")
    rules = {name: _with_role(given._rule, name) for name, given in aggregators.items()}
    return ProgramDeclaration(
        cls.__name__,
        value,
        message,
        edge,
        None if is_late else merge,
        tuple(entries),
        has_master,
        rules,
        phases,
        cls._shoal_functions,
        late_combiner=(merge or "method") if is_late else None,
    )


def _with_role(rule: AggregatorSpec, name: str) -> AggregatorSpec:
    return rule._replace(
        kind=rule.kind.with_packed(lambda leaf: replace(leaf, role=f"aggregator {name}{leaf.role}"))
    )


def _defines(cls: type, method: str) -> bool:
    return getattr(cls, method) is not getattr(GASProgram, method, getattr(VertexProgram, method, None))


def check_fields(kind: Kind, *taken: str) -> None:
    for name in set(taken) & set(column_names(kind)):
        owner = kind.record.__name__ if kind.record else kind
        raise ProgramError(f"{owner} has a field `{name}`, which clashes with the result's {name} column")


def _edge_kind(cls: type, annotation: Any) -> Kind | None:
    if annotation in (None, NoneType) or isinstance(annotation, typing.TypeVar):
        if _defines(cls, "initial_edge"):
            raise ProgramError(f"{cls.__name__} has initial_edge(), but no third type parameter for its type")
        return None
    kind = declared_kind(annotation, "edge").with_packed(partial(replace, is_read_only=True))
    check_fields(kind, "source", "target")
    if not kind.is_native:
        raise ProgramError(f"an edge holds a value of a type that compiles, not {kind}")
    if not kind.has_zero and not _defines(cls, "initial_edge"):
        raise ProgramError(f"{cls.__name__} needs initial_edge(), since its edges hold {kind.plural}")
    return kind


def _edges_of(program: object, phase: str) -> str:
    cls, choice = type(program), getattr(program, f"{phase}_edges")
    if choice not in EDGE_CHOICES:
        raise ProgramError(f"{cls.__name__}.{phase}_edges must be in, out, all or none, not {choice!r}")
    return choice if _defines(cls, phase) else "none"


def _combiner_of(program: object, message: Kind) -> tuple[Merge | None, bool]:
    """The built-in one, and whether it is a method instead."""
    combiner = inspect.getattr_static(program, "combiner")
    is_method = isinstance(combiner, FunctionType | staticmethod)
    merge = next((merge for builtin, merge in MERGES.items() if combiner is builtin), None)
    if merge:
        message.check_mergeable(merge)
    elif combiner is not None and not is_method:
        name = type(program).__name__
        raise ProgramError(f"{name}.combiner must be min, max, sum or a method, not {combiner!r}")
    return merge, is_method
