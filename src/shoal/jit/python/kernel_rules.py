"""What an operation means in a template, in the functions that it calls, and in the methods of views.

Such *kernel code* is trusted. Its numbers and arrays mean what they do in Numba, so an `inline` function is
the same here as in a `@kernel`: integers wrap, and indexes are unchecked. All else is as in users' code.
"""

import operator
from collections.abc import Callable
from functools import cache, partial
from types import FunctionType
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.registry import cpu_target

from shoal.jit.lowering.extend import WORD, definitions
from shoal.jit.lowering.frames import FrameType, PointerType
from shoal.jit.lowering.slots import SlotsType
from shoal.jit.lowering.views import Compiled, ViewType, view_type
from shoal.jit.python.bytecode import OPERATORS
from shoal.jit.python.convention import kernel_context
from shoal.jit.python.failures import KernelError
from shoal.jit.python.joining import joined
from shoal.jit.python.rules import Body, Code, Operation, Rule, Value, constant, has_rule, procedure, resolve
from shoal.jit.python.value_types import Cursor, Known, TextLiteral, class_of_tuple, tuple_type
from shoal.jit.scalars import NUMPY_CLASSES
from shoal.jit.views import View

_NUMBER = types.Number | types.Boolean
_rules: dict[Any, Rule] = {}


def resolve_in_kernel(function: Any, /, *operands: Any, **keywords: Any) -> Operation:
    """As `resolve`."""
    if function == "call" and isinstance(operands[0], Known):
        inner = resolve_in_kernel(operands[0].value, *operands[1:], **keywords)
        return Operation(inner.result, lambda code, _, /, *rest, **named: inner.emit(code, *rest, **named))
    if function in definitions:
        return _intrinsic(function, *operands)
    if isinstance(function, type) and issubclass(function, View):
        return _new_view(function, *operands)
    if hasattr(function, "py_func"):  # another kernel
        return calling_kernel(function.py_func, *operands, **keywords)
    if isinstance(function, FunctionType) and not has_rule(function):
        return calling_kernel(function, *operands, **keywords)
    if isinstance(function, str) and function.startswith("."):
        found = _method(function[1:], *operands, **keywords)
    else:
        found = _rules[function](*operands) if function in _rules and not keywords else None
    return found or resolve(function, *operands, **keywords)


def calling_kernel(function: Any, /, *operands: Any, **keywords: Any) -> Operation:
    """A call of kernel code, or of a view's `Compiled` method. It never widens a container."""
    if isinstance(function, Compiled):
        return function.called_by_kernel(*operands)
    inner = resolve(Body(function, is_kernel=True), *operands, **keywords)
    return Operation(inner.result, inner.emit)


def joined_in_kernel(first: Any, second: Any) -> Any:
    """Numbers of two types are converted to one."""
    if first == second:
        return first
    if isinstance(first, _NUMBER) and isinstance(second, _NUMBER):
        return cpu_target.typing_context.unify_pairs(types.unliteral(first), types.unliteral(second))
    are_tuples = isinstance(first, types.BaseTuple) and isinstance(second, types.BaseTuple)
    if are_tuples and len(first) == len(second) and class_of_tuple(first) is class_of_tuple(second):
        return tuple_type(map(joined_in_kernel, first, second), class_of_tuple(first))
    return joined(first, second)


def _rule(*functions: Any) -> Callable[[Rule], Rule]:
    def register(definition: Rule) -> Rule:
        _rules.update(dict.fromkeys(functions, definition))
        return definition

    return register


# Numba's own operations


def _cast(code: Code, value: Value, wanted: Any) -> Any:
    return kernel_context(code.context).cast(code.builder, value.native, value.type, wanted)


def _generated(signature: Any, generate: Callable[..., Any]) -> Operation:
    """`generate` is written as for Numba."""

    def emit(code: Code, *values: Value) -> Any:
        arguments = [_cast(code, *pair) for pair in zip(values, signature.args, strict=True)]
        result = generate(kernel_context(code.context), code.builder, signature, arguments)
        return code.context.get_dummy_value() if result is None else result

    return Operation(signature.return_type, emit)


def _intrinsic(function: Any, *operands: Any) -> Operation:
    given = [types.unliteral(it) if isinstance(it, types.IntegerLiteral) else it for it in operands]
    if found := definitions[function](cpu_target.typing_context, *given):
        return _generated(*found)
    raise KernelError(f"{function.__name__} does not take {', '.join(map(str, given))}")


@cache
def _by_numba(function: Any, *operands: Any) -> Operation:
    context = cpu_target.typing_context
    callee = context.resolve_value_type(function)
    signature = context.resolve_function_type(callee, tuple(map(types.unliteral, operands)), {})

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_function(callee, signature)(builder, arguments)

    return _generated(signature, generate)


def _is_numeric(operand: Any) -> bool:
    return (
        all(map(_is_numeric, operand))
        if isinstance(operand, types.BaseTuple)
        else isinstance(operand, _NUMBER)
    )


def _arithmetic(function: Any, *operands: Any) -> Operation | None:
    return _by_numba(function, *operands) if all(map(_is_numeric, operands)) else None


def _item(function: Any, items: Any, *others: Any) -> Operation | None:
    is_unchecked = isinstance(items, types.Array | PointerType | SlotsType)
    return _by_numba(function, items, *others) if is_unchecked else None


def _conversion(wanted: Any, number: Any) -> Operation | None:
    return Operation(wanted, partial(_cast, wanted=wanted)) if isinstance(number, _NUMBER) else None


def _extreme(is_better: Any, *numbers: Any) -> Operation | None:
    if len(numbers) != 2 or not all(isinstance(it, _NUMBER) for it in numbers):
        return None
    common = types.unliteral(joined_in_kernel(*numbers))
    test = _by_numba(is_better, common, common)

    def emit(code: Code, *values: Value) -> Any:
        first, second = (Value(common, _cast(code, it, common)) for it in values)
        return code.builder.select(test.emit(code, second, first), second.native, first.native)

    return Operation(common, emit)


def _truth(comparison: Any, number: Any) -> Operation | None:
    if isinstance(number, types.BooleanLiteral | types.IntegerLiteral):
        return constant(comparison(number.literal_value, 0))
    if not isinstance(number, types.Number):
        return None
    test = _by_numba(comparison, number, number)
    return Operation(types.boolean, lambda code, value: test.emit(code, value, code.null(number)))


_rules |= {it: partial(_arithmetic, it) for it in (*OPERATORS.values(), operator.neg, operator.invert)}
_rules |= {it: partial(_item, it) for it in (operator.getitem, operator.setitem)}
_rules |= {cls: partial(_conversion, from_dtype(np.dtype(cls))) for cls in (int, float, *NUMPY_CLASSES)}
_rules |= {min: partial(_extreme, operator.lt), max: partial(_extreme, operator.gt)}
_rules |= {bool: partial(_truth, operator.ne), operator.not_: partial(_truth, operator.eq)}


# Loops


@_rule(range)
def _range(*limits: Any) -> Operation | None:
    """It gives its iterator at once: the next number, and the end."""
    if len(limits) > 2:
        return None
    item = types.int64 if any(it.signed for it in limits) else types.uint64
    cursor = Cursor(_range, item, item)

    def emit(code: Code, *values: Value) -> Any:
        return code.struct(cursor, [WORD(0), *(_cast(code, it, item) for it in values)][-2:]).native

    return Operation(cursor, emit)


@_rule("getiter")
def _iterate(items: Any) -> Operation | None:
    if not isinstance(items, types.Array):
        return None
    cursor = Cursor(_iterate, types.int64, types.int64, items)

    def emit(code: Code, array: Value) -> Any:
        return code.retained(code.struct(cursor, [WORD(0), code.call(len, array).native, array.native]))

    return Operation(cursor, emit)


@_rule("advance")
def _advance(cursor: Any) -> Operation | None:
    if not isinstance(cursor, Cursor) or cursor.purpose not in (_range, _iterate):
        return None
    counter, _, *arrays = cursor.parts

    def count_on(code: Code, address: Value, ended: Any) -> Any:
        builder = code.builder
        place, end = (cgutils.gep_inbounds(builder, address.native, 0, at) for at in range(2))
        number, compare = (
            builder.load(place),
            builder.icmp_signed if counter.signed else builder.icmp_unsigned,
        )
        with builder.if_then(compare(">=", number, builder.load(end))):
            builder.branch(ended)
        builder.store(builder.add(number, WORD(1), flags=["nsw" if counter.signed else "nuw"]), place)
        return number

    if not arrays:
        return Operation(counter, count_on)
    item = _by_numba(operator.getitem, arrays[0], types.uint64)

    def emit(code: Code, address: Value, ended: Any) -> Any:
        position = Value(types.uint64, count_on(code, address, ended))
        array = code.builder.load(cgutils.gep_inbounds(code.builder, address.native, 0, 2))
        return item.emit(code, Value(arrays[0], array), position)

    return Operation(item.result, emit)


# Frames and views


def _new_view(cls: type[View], *fields: Any) -> Operation:
    view = view_type(cls, tuple(map(types.unliteral, fields)))
    return Operation(
        view, lambda code, *values: code.retained(code.struct(view, [it.native for it in values]))
    )


def view_attribute(view: ViewType, name: str) -> Operation:
    """One that is no method. Its `emit` takes the view, and ignores any further operand."""
    if name in view.fields:
        position, field = list(view.fields).index(name), view.fields[name]
        return Operation(
            field,
            lambda code, it, *_: code.retained(Value(field, code.builder.extract_value(it.native, position))),
        )
    if isinstance(found := view.look_up(name), property):
        getter = calling_kernel(found.fget, view)
        return Operation(getter.result, lambda code, it, *_: getter.emit(code, it))
    if found is None and (fallback := view.look_up("__getattr__")):
        getter = calling_kernel(fallback, view, TextLiteral(name))
        return Operation(getter.result, lambda code, it, *_: getter.emit(code, it, code.constant(name)))
    if view.look_up("_written_class"):
        raise TypingError(f"self.{name} is missing, or is not of a type that compiles")
    raise TypingError(f"{view.label} has no attribute {name!r} that compiles")


@_rule(getattr)
def _attribute(owner: Any, attribute: Any) -> Operation | None:
    name = attribute.literal_value
    if not isinstance(owner, FrameType):
        return view_attribute(owner, name) if isinstance(owner, ViewType) else None
    if name not in owner.fields:
        raise KernelError(f"the frame has no field {name}")

    def emit(code: Code, frame: Value, _: Value) -> Any:
        return owner.read(code.context, code.builder, frame.native, name)

    return Operation(owner.fields[name], emit)


@_rule(setattr)
def _set_field(owner: Any, attribute: Any, number: Any) -> Operation | None:
    def emit(code: Code, frame: Value, _: Value, value: Value) -> None:
        owner.write(code.builder, frame.native, attribute.literal_value, _cast(code, value, types.int64))

    return procedure(emit) if isinstance(owner, FrameType) else None


def _method(name: str, owner: Any, /, *operands: Any, **keywords: Any) -> Operation | None:
    if isinstance(owner, FrameType):  # The field is a callback.
        callback = _attribute(owner, TextLiteral(name))
        assert callback
        return Operation(
            types.int64, lambda code, frame: code.builder.call(callback.emit(code, frame, None), [])
        )
    found = owner.look_up(name) if isinstance(owner, ViewType) else None
    is_method = isinstance(found, FunctionType | Compiled)
    return calling_kernel(found, owner, *operands, **keywords) if is_method else None
