"""Operators and ufuncs on whole arrays: one loop, around the code for single numbers."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.np import arrayobj

from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.scalars import FLAG, Number, classes_of, machine_type, scalar_type
from shoal.jit.python.cases import Case, by_class
from shoal.jit.python.numbers import OPERATORS
from shoal.jit.python.rules import Code, Operation, Value, calling_with, resolve, rule
from shoal.jit.python.ufuncs import UFUNCS, cast_case, store_case, ufunc_case
from shoal.jit.python.value_types import Known, described, item_class
from shoal.jit.scalars import is_numpy

IN_PLACE: dict[Any, Any] = {
    getattr(operator, f"i{function.__name__.rstrip('_')}"): function
    for function in OPERATORS
    if hasattr(operator, f"i{function.__name__.rstrip('_')}")
}
_SHAPES_DIFFER = "operands could not be broadcast together"


def is_array(numba_type: Any) -> bool:
    return isinstance(numba_type, types.Array)


def _element(operand: Any) -> Any:
    return scalar_type([item_class(operand)]) if is_array(operand) else operand


def elementwise(
    choose: Callable[..., Case | None], *operands: Any, is_in_place: bool = False
) -> Operation | None:
    """`choose` is as for `by_class`. In place, the first operand takes the results."""
    each = by_class(choose, *map(_element, operands)) if any(map(is_array, operands)) else None
    if each is None:
        return None
    classes = classes_of(each.result)
    if len(classes) > 1 and not is_in_place:
        raise TypingError("the array's dtype would depend on whether a number is an int or a float")
    dimensions = max(operand.ndim for operand in operands if is_array(operand))
    result = operands[0] if is_in_place else types.Array(machine_type(classes[0]), dimensions, "C")
    if is_in_place:
        can_hold = all(np.can_cast(cls, item_class(result), "same_kind") for cls in classes)
        if not result.mutable or result.ndim != dimensions or not can_hold:
            raise TypingError(f"the result does not fit this {described(result)}")
    store: Any = by_class(store_case(item_class(result)), each.result)

    def emit(code: Code, *values: Value) -> Any:
        context, builder = code.context, code.builder
        shape = _broadcast(code, [value for value in values if is_array(value.type)], dimensions)
        if is_in_place:
            for size, own in zip(shape, _axes(code, values[0], "shape"), strict=True):
                code.raise_if(builder.icmp_signed("!=", size, own), ValueError, _SHAPES_DIFFER)
            output = Value(result, code.retained(values[0]))
        else:
            output = Value(result, arrayobj._empty_nd_impl(context, builder, result, shape)._getvalue())
        with cgutils.loop_nest(builder, shape, WORD) as place:
            items = [
                Value(
                    _element(it.type),
                    arrayobj.load_item(context, builder, it.type, _address(code, it, place)),
                )
                if is_array(it.type)
                else it
                for it in values
            ]
            found = store.emit(code, Value(each.result, each.emit(code, *items)))
            arrayobj.store_item(context, builder, result, found, _address(code, output, place))
        return output.native

    return Operation(result, emit)


def _axes(code: Code, array: Value, name: str) -> list[Any]:
    struct = code.context.make_array(array.type)(code.context, code.builder, array.native)
    return cgutils.unpack_tuple(code.builder, getattr(struct, name))


def _broadcast(code: Code, arrays: list[Value], dimensions: int) -> list[Any]:
    builder, shape, differs = code.builder, [WORD(1)] * dimensions, FLAG(0)
    for array in arrays:
        for axis, size in enumerate(_axes(code, array, "shape"), dimensions - array.type.ndim):
            is_one, was_one = (builder.icmp_signed("==", it, WORD(1)) for it in (size, shape[axis]))
            agrees = builder.or_(builder.or_(is_one, was_one), builder.icmp_signed("==", size, shape[axis]))
            differs, shape[axis] = (
                builder.or_(differs, builder.not_(agrees)),
                builder.select(is_one, shape[axis], size),
            )
    code.raise_if(differs, ValueError, _SHAPES_DIFFER)
    return shape


def _address(code: Code, array: Value, place: Any) -> Any:
    builder, offset = code.builder, WORD(0)
    axes = zip(
        _axes(code, array, "shape"), _axes(code, array, "strides"), place[-array.type.ndim :], strict=True
    )
    for size, stride, position in axes:
        step = builder.select(builder.icmp_signed("==", size, WORD(1)), WORD(0), stride)
        offset = builder.add(offset, builder.mul(position, step))
    data = code.context.make_array(array.type)(code.context, builder, array.native).data
    return builder.bitcast(builder.gep(builder.bitcast(data, cgutils.voidptr_t), [offset]), data.type)


def _apply(ufunc: Any, *operands: Any) -> Operation | None:
    return elementwise(partial(ufunc_case, ufunc), *operands) if len(operands) == ufunc.nin else None


for _function, _ufunc in {**OPERATORS, **{ufunc: ufunc for ufunc in UFUNCS}}.items():
    rule(_function)(partial(_apply, _ufunc))


def _apply_into(ufunc: Any, *operands: Any, out: Any = None) -> Operation | None:
    *inputs, out = operands if out is None else (*operands, out)
    if len(inputs) != ufunc.nin or not is_array(out):
        return None
    found = resolve(ufunc, *inputs)
    if not all(np.can_cast(cls, item_class(out), "same_kind") for cls in classes_of(_element(found.result))):
        return None
    store = resolve(overwrite, types.none, out, found.result)

    def emit(code: Code, *values: Value, **named: Value) -> Any:
        *given, target = (*values, *named.values())
        results = Value(found.result, found.emit(code, *given))
        stored = store.emit(code, code.constant(None), target, results)
        code.release(results)
        return stored

    return Operation(out, emit)


for _ufunc in UFUNCS:
    rule(_ufunc)(partial(_apply_into, _ufunc))


def overwrite(function: Any, target: Any, operand: Any) -> Any:
    """`function` in place, or with None an assignment. The operand shares no memory with the target."""
    raise NotImplementedError


def _second(code: Code, first: Case, _: Number, number: Number) -> Any:
    return first.emit(code, *first.settings, number)


@rule(overwrite)
def _overwrite(function: Any, target: Any, operand: Any) -> Operation | None:
    def assign(wanted: type, given: type) -> Case:
        return Case(wanted, _second, (cast_case(wanted, given, is_store=not is_array(operand)),))

    choose = partial(ufunc_case, OPERATORS[function.value]) if isinstance(function, Known) else assign
    found = elementwise(choose, target, operand, is_in_place=True)
    is_fill = choose is assign and not is_array(operand)
    check = by_class(store_case(item_class(target)), operand) if found and is_fill else None

    def emit(code: Code, _: Value, array: Value, given: Value) -> Any:
        assert found
        if check:  # NumPy refuses a number that does not fit, even where the target is empty.
            check.emit(code, given)
        return found.emit(code, array, given)

    return found and found._replace(emit=emit)


def _overwrite_safely(function: Any, target: Any, operand: Any) -> Any:
    """NumPy reads an operand as it was before, even if it overlaps the target."""
    return overwrite(function, target, operand.copy() if np.may_share_memory(target, operand) else operand)


@rule(np.may_share_memory)
def _may_share(first: Any, second: Any) -> Operation | None:
    def emit(code: Code, *arrays: Value) -> Any:
        context, builder, extents = code.context, code.builder, []
        for array in arrays:
            struct = context.make_array(array.type)(context, builder, array.native)
            axes = _axes(code, array, "shape"), _axes(code, array, "strides")
            extents += arrayobj.get_array_memory_extents(
                context, builder, array.type, struct, *axes, struct.data
            )
        return arrayobj.extents_may_overlap(context, builder, *extents)

    return Operation(types.boolean, emit) if is_array(first) and is_array(second) else None


def _overwrite_directly(function: Any, target: Any, operand: Any) -> Any:
    return overwrite(function, target, operand)


def in_place(function: Any, target: Any, operand: Any) -> Operation | None:
    if not is_array(target):
        return None
    if not target.mutable:
        raise TypingError("this array is read-only")
    return calling_with(
        _overwrite_safely if is_array(operand) else _overwrite_directly, function, target, operand
    )


for _in_place, _function in IN_PLACE.items():
    rule(_in_place)(partial(in_place, _function))


def _select(code: Code, first: Case, second: Case, condition: Number, *choices: Number) -> Any:
    sides = [case.emit(code, *case.settings, it) for case, it in zip((first, second), choices, strict=True)]
    return code.builder.select(
        code.builder.fcmp_unordered("!=", condition.real, condition.real.type(0)), *sides
    )


@rule(np.where)
def _where(condition: Any, first: Any, second: Any) -> Operation | None:
    def choose(_: type, *classes: type) -> Case:
        result = np.dtype(np.result_type(*(cls if is_numpy(cls) else cls(1) for cls in classes)).name).type
        return Case(result, _select, tuple(cast_case(result, cls) for cls in classes))

    return elementwise(choose, condition, first, second)
