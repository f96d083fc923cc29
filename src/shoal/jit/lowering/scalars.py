"""The types of numbers in users' code, which keep each number's Python class.

`bool`, `int` and `float` are Numba's own three types. A NumPy scalar, or a value that may be of several
classes, is a `Scalar`. So `best = math.inf` can later hold an integer without rounding it.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.datamodel import models
from numba.extending import box, lower_cast, register_model

from shoal.jit.lowering.extend import WORD, lowered
from shoal.jit.scalars import (
    OVERFLOW,
    LargeInt,
    as_float,
    as_int,
    class_name,
    in_tag_order,
    is_bool,
    is_float,
    is_integer,
    is_unsigned,
    tag_number,
)

FLAG, TAG, REAL = ir.IntType(1), ir.IntType(8), ir.DoubleType()


_PYTHON = {bool: types.boolean, int: types.int64, float: types.float64, LargeInt: types.uint64}
_PYTHON_CLASSES = {numba_type: cls for cls, numba_type in _PYTHON.items()}
_UNION = ir.LiteralStructType([TAG, WORD, REAL])


class Scalar(types.Type):
    """With several classes it is a tag, an integer and a float. The float is valid whatever the tag."""

    def __init__(self, classes: tuple[type, ...]) -> None:
        self.classes = classes
        super().__init__(" | ".join(map(class_name, classes)))

    @property
    def key(self) -> Any:
        return self.classes


@cache
def machine_type(cls: type) -> Any:
    """The type by which Numba's own functions know numbers of a class."""
    return _PYTHON[cls] if cls in _PYTHON else from_dtype(np.dtype(cls))


def numpy_class(machine: Any) -> type:
    return np.dtype(str(types.unliteral(machine))).type


def scalar_type(classes: Iterable[type]) -> Any:
    ordered = in_tag_order(classes)
    return _PYTHON[ordered[0]] if len(ordered) == 1 and ordered[0] in _PYTHON else Scalar(ordered)


def classes_of(numba_type: Any) -> tuple[type, ...]:
    """The classes that a value of this type may have; none if it is not a number."""
    if isinstance(numba_type, Scalar):
        return numba_type.classes
    cls = _PYTHON_CLASSES.get(types.unliteral(numba_type))
    return (cls,) if cls else ()


def tag_of(cls: type) -> Any:
    return TAG(tag_number(cls))


@register_model(Scalar)
def _model(manager: Any, scalar: Scalar) -> Any:
    if len(scalar.classes) > 1:
        return models.PrimitiveModel(manager, scalar, _UNION)
    machine = manager.lookup(machine_type(scalar.classes[0]))
    if isinstance(machine, models.BooleanModel):
        return models.BooleanModel(manager, scalar)
    return models.PrimitiveModel(manager, scalar, machine.get_value_type())


class Number:
    """A number of any scalar type, while code is being generated."""

    def __init__(self, builder: Any, numba_type: Any, value: Any) -> None:
        self._builder, self._value = builder, value
        self.classes = classes_of(numba_type)

    @property
    def tag(self) -> Any:
        is_union = len(self.classes) > 1
        return self._builder.extract_value(self._value, 0) if is_union else tag_of(self.classes[0])

    @property
    def bits(self) -> Any:
        """An integer or bool, extended to 64 bits."""
        cls = self.classes[0]
        if len(self.classes) > 1:
            return self._builder.extract_value(self._value, 1)
        if is_float(cls):
            return WORD(0)
        extend = self._builder.zext if is_unsigned(cls) or is_bool(cls) else self._builder.sext
        return extend(self._value, WORD)

    @property
    def real(self) -> Any:
        """The nearest float64."""
        cls, builder = self.classes[0], self._builder
        if len(self.classes) > 1:
            return builder.extract_value(self._value, 2)
        if is_float(cls):
            return builder.fpext(self._value, REAL)
        return (builder.uitofp if is_unsigned(cls) or is_bool(cls) else builder.sitofp)(self._value, REAL)

    def is_of(self, classes: Iterable[type]) -> Any:
        possible = [cls for cls in self.classes if cls in set(classes)]
        found = FLAG(len(possible) == len(self.classes))
        for cls in possible if len(possible) < len(self.classes) else ():
            found = self._builder.or_(found, self._builder.icmp_unsigned("==", self.tag, tag_of(cls)))
        return found

    @property
    def is_float(self) -> Any:
        return self.is_of([cls for cls in self.classes if is_float(cls)])

    @property
    def is_above_int64(self) -> Any:
        is_wide = self.is_of([LargeInt, np.uint64])
        return self._builder.and_(is_wide, self._builder.icmp_signed("<", self.bits, WORD(0)))

    def is_within(self, limit: int) -> Any:
        """Whether an integer is at most this far from 0."""
        builder = self._builder
        is_near = builder.icmp_unsigned("<=", builder.add(self.bits, WORD(limit)), WORD(2 * limit))
        return builder.and_(is_near, builder.not_(self.is_above_int64))

    @property
    def is_rounded(self) -> Any:
        """Whether an integer has more significant bits than a float."""
        builder = self._builder
        is_negative = builder.and_(
            builder.icmp_signed("<", self.bits, WORD(0)), builder.not_(self.is_above_int64)
        )
        size = builder.select(is_negative, builder.neg(self.bits), self.bits)
        zeros = builder.add(builder.ctlz(size, FLAG(0)), builder.cttz(size, FLAG(0)))
        return builder.icmp_unsigned("<", zeros, WORD(64 - 53))

    def widened(self, wider: Any, tag: Any = None) -> Any:
        """The same number, as a value of a type that has all its classes."""
        if len(classes_of(wider)) == 1:
            return self._value
        union = ir.Constant(_UNION, ir.Undefined)
        for position, part in enumerate((tag or self.tag, self.bits, self.real)):
            union = self._builder.insert_value(union, part, position)
        return union


def raise_if(context: Any, builder: Any, condition: Any, error: type, message: str) -> None:
    with builder.if_then(condition, likely=False):
        context.call_conv.return_user_exc(builder, error, (message,))


@lower_cast(Scalar, types.Number)
@lower_cast(Scalar, types.Boolean)
def _to_machine(context: Any, builder: Any, scalar: Scalar, wanted: Any, value: Any) -> Any:
    number = Number(builder, scalar, value)
    if [machine_type(cls) for cls in scalar.classes] == [wanted]:
        return value
    if isinstance(wanted, types.Float):
        return context.cast(builder, number.real, types.float64, wanted)
    if wanted == types.boolean:
        return builder.fcmp_unordered("!=", number.real, REAL(0))
    raise_if(context, builder, number.is_float, TypeError, "expected int, not a float")
    if wanted.signed:
        raise_if(context, builder, number.is_above_int64, OverflowError, OVERFLOW)
    return context.cast(builder, number.bits, types.int64, wanted)


@box(Scalar)
def _box(scalar: Scalar, value: Any, boxer: Any) -> Any:
    """For the arguments of an exception."""
    if len(scalar.classes) == 1:
        return boxer.box(machine_type(scalar.classes[0]), value)
    number = Number(boxer.builder, scalar, value)
    real, whole = boxer.box(types.float64, number.real), boxer.box(types.int64, number.bits)
    boxer.pyapi.decref(boxer.builder.select(number.is_float, whole, real))
    return boxer.builder.select(number.is_float, real, whole)


def _define(function: Any, result: Any, read: Any) -> None:
    @lowered(function)
    def definition(typing: Any, number: Any) -> Any:
        given = number.type if isinstance(number, types.Optional) else types.unliteral(number)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return read(context, builder, given, arguments[0])

        return (result(given), generate) if classes_of(given) else None


_define(as_float, types.float64, lambda _, builder, *number: Number(builder, *number).real)
_define(
    as_int,
    types.int64,
    lambda context, builder, given, value: context.cast(builder, value, given, types.int64),
)
_define(
    is_integer, types.boolean, lambda _, builder, *number: builder.not_(Number(builder, *number).is_float)
)
