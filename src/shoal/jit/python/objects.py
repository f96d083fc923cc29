"""Attributes, text, and the methods of Shoal's views."""

import enum
import operator
import random
from functools import cache, partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher
from numba.core.errors import TypingError
from numba.core.registry import cpu_target
from numba.core.unsafe import eh

from shoal.jit.python import arrays
from shoal.jit.python.rules import (
    Code,
    Operation,
    Value,
    by_numba,
    constant,
    converting,
    machine,
    resolve,
    rule,
)
from shoal.jit.python.tuples import picked
from shoal.jit.python.value_types import BoundMethod, Dict, Known, described, is_text
from shoal.jit.scalars import classes_of, is_bool, is_float
from shoal.jit.slots_lowering import SlotsType
from shoal.jit.views import ViewType, dispatcher_of, setter_of

_FROM_NUMBA = {
    types.Array: ("shape", "strides", "size", "ndim", "T"),
    types.RangeType: ("start", "stop", "step"),
    types.EnumMember: ("value",),
}


def _numba_attribute(owner: Any, name: str) -> Operation:
    result = cpu_target.typing_context.resolve_getattr(owner, name)

    def emit(code: Code, value: Value, _: Value) -> Any:
        return code.context.get_getattr(owner, name)(code.context, code.builder, owner, value.native, name)

    return Operation(result, emit)


@rule(getattr)
def _attribute(owner: Any, attribute: Any) -> Operation | None:
    if not isinstance(attribute, types.StringLiteral) or isinstance(owner, types.Optional):
        return None
    name = attribute.literal_value
    if isinstance(owner, Known):
        if not isinstance(owner.value, ModuleType | enum.EnumType | np.iinfo | np.finfo) or not hasattr(
            owner.value, name
        ):
            raise TypingError(f"{owner}.{name} does not compile")
        return constant(getattr(owner.value, name))
    if isinstance(owner, types.BaseNamedTuple) and name in owner.fields:
        return picked(owner, owner.fields.index(name))
    if isinstance(owner, Dict) and name in owner.fields:
        field, position = owner.fields[name], list(owner.fields).index(name)
        return Operation(
            field,
            lambda code, it, _: code.retained(Value(field, code.builder.extract_value(it.native, position))),
        )
    if isinstance(owner, types.Array) and (own := arrays.attribute(owner, name)):
        return own
    is_view_field = isinstance(owner, ViewType) and not _is_method(owner, name)
    if is_view_field or any(isinstance(owner, cls) and name in names for cls, names in _FROM_NUMBA.items()):
        return _numba_attribute(owner, name)
    return Operation(BoundMethod(owner, name), lambda code, value, _: code.retained(value))


def _limits(function: Any, dtype: Any) -> Operation | None:
    cls = arrays.dtype_named(dtype)
    return constant(_limits_of(function, cls)) if cls else None


_limits_of = cache(operator.call)
for _function in (np.iinfo, np.finfo):
    rule(_function)(partial(_limits, _function))


def _is_method(view: ViewType, name: str) -> bool:
    return isinstance(view.look_up(name), FunctionType | Dispatcher)


@rule()
def _view_method(name: Any, view: Any, /, *operands: Any, **keywords: Any) -> Operation | None:
    if not isinstance(name, str) or not isinstance(view, ViewType) or not _is_method(view, name[1:]):
        return None
    view.note_read(name[1:])
    return resolve(types.Dispatcher(dispatcher_of(view.look_up(name[1:]))), view, *operands, **keywords)


@rule(setattr)
def _set_attribute(view: Any, attribute: Any, value: Any) -> Operation | None:
    if not isinstance(view, ViewType):
        return None
    setter = resolve(types.Dispatcher(setter_of(view, attribute.literal_value)), view, value)
    return setter._replace(emit=lambda code, owner, _, given: setter.emit(code, owner, given))


@rule(operator.getitem)
def _view_item(owner: Any, place: Any) -> Operation | None:
    """Of text, and of the slots that hold a program's fields."""
    if not is_text(owner) and not isinstance(owner, SlotsType):
        return None
    owner, place = types.unliteral(owner), types.int64 if classes_of(place) else place
    return converting(by_numba(operator.getitem, owner, place), owner, place)


@rule(operator.add)
def _join_text(left: Any, right: Any) -> Operation | None:
    is_both = is_text(left) and is_text(right)
    return by_numba(operator.add, types.unicode_type, types.unicode_type) if is_both else None


def _text_method(name: str, text: Any, /, *operands: Any) -> Operation | None:
    if not all(map(is_text, (text, *operands))):
        return None
    plain = [types.unicode_type] * (1 + len(operands))
    return converting(by_numba(name, *plain), *plain)


for _name in (".startswith", ".endswith", ".lower", ".upper", ".strip"):
    rule(_name)(partial(_text_method, _name))


@rule(str)
def _text(value: Any) -> Operation | None:
    if is_text(value):
        return Operation(value, Code.retained)
    classes = classes_of(value)
    if not classes or any(is_float(cls) or is_bool(cls) for cls in classes):
        return None
    wanted = types.unliteral(machine(value))
    return converting(by_numba(str, wanted), wanted)


def describe(value: Any) -> str:
    """Takes the place of `str` in the message of an exception."""
    return str(value)


@rule(describe)
def _describe(value: Any) -> Operation:
    return _text(value) or constant(f"<{described(value)}>")


for _step in (eh.mark_try_block, eh.end_try_block, eh.exception_check):
    rule(_step)(partial(by_numba, _step))


@rule(eh.exception_match)
def _matches(_: Any, wanted: Any) -> Operation:
    if wanted != Known(Exception):
        raise TypingError("only `except Exception` and a bare `except` compile")
    return constant(True)


@rule()
def _exception(cls: Any, /, *_: Any) -> Operation | None:
    """The `raise` that takes it has been given its class and arguments."""
    return constant(cls) if isinstance(cls, type) and issubclass(cls, BaseException) else None


@rule()
def _refused(function: Any, /, *_: Any, **__: Any) -> None:
    if isinstance(getattr(function, "__self__", None), random.Random | np.random.RandomState):
        raise TypingError("compiled code would ignore this generator's seed: use vertex.random()")
    if function in ("build_set", set, frozenset):
        raise TypingError("sets do not compile")
    if function is print:
        raise TypingError("print() needs the interpreter")
