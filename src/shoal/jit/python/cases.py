"""Operations on numbers whose class is known only at run time.

A rule says what to do for each combination of classes. Those that need the same machine code share it,
so that adding a float to a value that is an int or a float costs no test.
"""

from collections import defaultdict
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from numba.core import cgutils

from shoal.jit.lowering.scalars import Number, Scalar, classes_of, scalar_type, tag_of
from shoal.jit.python.joining import joined
from shoal.jit.python.rules import Code, Operation, Value
from shoal.jit.scalars import class_name


class Case(NamedTuple):
    #: A class, or a Numba type.
    result: Any
    #: Takes a `Code`, the settings and a `Number` for each operand.
    emit: Callable[..., Any]
    settings: tuple[Any, ...] = ()

    @property
    def type(self) -> Any:
        return scalar_type([self.result]) if isinstance(self.result, type) else self.result


Combination = tuple[type, ...]


def by_class(choose: Callable[..., Case | None], *operands: Any, error: type = TypeError) -> Operation | None:
    """`choose` takes a class for each operand, and gives None where Python raises `error`."""
    cases = {classes: choose(*classes) for classes in product(*map(classes_of, operands))}
    groups: dict[Any, dict[Combination, Case]] = defaultdict(dict)
    for classes, case in cases.items():
        if case:
            groups[case.emit, case.settings][classes] = case
    if not groups:
        return None
    result = joined(*(case.type for case in cases.values() if case))

    def emit(code: Code, *values: Value) -> Any:
        builder, numbers = code.builder, [code.number(value) for value in values]
        for classes in (classes for classes, case in cases.items() if case is None):
            names = " and ".join(map(class_name, classes))
            code.raise_if(_is_among(code, numbers, [classes]), error, f"this does not work on {names}")
        if len(groups) == 1:
            return _emit_group(code, next(iter(groups.values())), numbers, result)
        answer = cgutils.alloca_once(builder, code.context.get_value_type(result), zfill=True)
        for group in groups.values():
            with builder.if_then(_is_among(code, numbers, list(group))):
                builder.store(_emit_group(code, group, numbers, result), answer)
        return builder.load(answer)

    return Operation(result, emit)


def _is_among(code: Code, numbers: list[Number], combinations: list[Combination]) -> Any:
    builder, found = code.builder, cgutils.false_bit
    for classes in combinations:
        matches = cgutils.true_bit
        for number, cls in zip(numbers, classes, strict=True):
            matches = builder.and_(matches, number.is_of([cls]))
        found = builder.or_(found, matches)
    return found


def _emit_group(code: Code, group: dict[Combination, Case], numbers: list[Number], result: Any) -> Any:
    """The group's cases give the same bits, though perhaps as different classes, such as int and np.int64."""
    first = next(iter(group.values()))
    value = Value(first.type, first.emit(code, *first.settings, *numbers))
    if not isinstance(result, Scalar):
        return value.native
    tag = code.number(value).tag
    for cls in sorted({case.result for case in group.values()} - {first.result}, key=class_name):
        combinations = [classes for classes, case in group.items() if case.result is cls]
        tag = code.builder.select(_is_among(code, numbers, combinations), tag_of(cls), tag)
    return code.number(value).widened(result, tag)
