"""Attributes and methods of modules, of Shoal's views and of the program itself."""

import operator
import random
import re
import sys
from datetime import date, datetime, timedelta
from functools import cache, partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError

from shoal.jit.lowering.scalars import classes_of
from shoal.jit.lowering.slots import SlotsType
from shoal.jit.lowering.views import Compiled, ConstantMember, ViewType
from shoal.jit.python import arrays, texts  # noqa: F401 (it registers rules)
from shoal.jit.python.calls import gathering
from shoal.jit.python.inference import units
from shoal.jit.python.joining import TIME_ADVICE, joined
from shoal.jit.python.kernel_rules import calling_kernel, resolve_in_kernel, view_attribute
from shoal.jit.python.matching import class_of
from shoal.jit.python.records import member_of, method_call
from shoal.jit.python.registries import array_attribute
from shoal.jit.python.routing import Fixed, Picked, as_given, by_key, routed
from shoal.jit.python.rules import (
    Code,
    Operation,
    Value,
    calling,
    constant,
    converting,
    resolve,
    rule,
)
from shoal.jit.python.tuples import picked
from shoal.jit.python.value_types import BoundMethod, Known, Record, Super, TextLiteral, text_type, undefined

_ARRAY_ATTRIBUTES = ("shape", "strides", "size", "ndim", "T")
_NAMESPACES = (ModuleType, np.iinfo, np.finfo, type(sys.float_info))


def _numba_attribute(owner: Any, name: str) -> Operation:
    result = array_attribute(owner, name)

    def emit(code: Code, value: Value, *_: Value) -> Any:
        return code.context.get_getattr(owner, name)(code.context, code.builder, owner, value.native, name)

    return Operation(result, emit)


def _view_attribute(view: ViewType, name: str) -> Operation | None:
    found = view.look_up(name)
    if name in view.fields:
        return view_attribute(view, name)
    if isinstance(found, ConstantMember):
        return constant(found.value)
    if isinstance(found, property) and isinstance(found.fget, Compiled):
        return routed(partial(calling, found.fget.function), {0: view}, [Picked(0)])
    if isinstance(found, Compiled) and found.is_static:
        return constant(found.function)
    if isinstance(found, FunctionType | Compiled | classmethod):
        return None
    view.note_read(name)
    return view_attribute(view, name)


def _class_attribute(cls: type, name: str) -> Operation | None:
    if name == "__name__":
        return constant(cls.__name__)
    found = member_of(cls, name)
    if isinstance(found, FunctionType | staticmethod):
        return constant(getattr(found, "__func__", found))
    if isinstance(getattr(cls, "__members__", {}).get(name), cls):
        return constant(getattr(cls, name))
    return None if found is None or hasattr(found, "__get__") else constant(found)


def attribute_of(owner: Any, name: str) -> Operation | None:
    """Unless it is a method."""
    if isinstance(owner, Known) and isinstance(owner.value, _NAMESPACES):
        return constant(units[-1].reach.read(owner.value, name))
    if isinstance(owner, Known) and isinstance(owner.value, type):
        return _class_attribute(owner.value, name)
    if isinstance(owner, types.BaseNamedTuple) and name in owner.fields:
        return picked(owner, owner.fields.index(name))
    if isinstance(owner, types.Array):
        return _numba_attribute(owner, name) if name in _ARRAY_ATTRIBUTES else arrays.attribute(owner, name)
    if isinstance(owner, Super) and isinstance(found := _inherited(owner, name), property):
        return routed(partial(resolve, found.fget), {0: owner}, [Picked(0, (0,))])
    return _view_attribute(owner, name) if isinstance(owner, ViewType) else None


@rule()
def _attribute(function: Any, owner: Any, attribute: Any, /) -> Operation | None:
    """It comes after the rules for `getattr` alone, since it takes any other name for a method's."""
    if function is not getattr or not isinstance(attribute, TextLiteral) or isinstance(owner, types.Optional):
        return None
    if found := attribute_of(owner, attribute.literal_value):
        return found
    if classes_of(owner) and any(hasattr(cls, attribute.literal_value) for cls in (datetime, timedelta)):
        raise TypingError(f"a number has no .{attribute.literal_value}: {TIME_ADVICE}")
    classes = classes_of(owner) or [class_of(owner)]
    if all(
        cls and not callable(getattr(cls, attribute.literal_value, None)) for cls in classes
    ) and not isinstance(owner, ViewType):
        return None
    bound = BoundMethod(f".{attribute.literal_value}", types.unliteral(owner))
    return routed(lambda _: gathering(bound), {0: owner, 1: attribute}, [Picked(0)])


def _call_attribute(name: str, owner: Any, /, *operands: Any, **keywords: Any) -> Any:
    return getattr(owner, name)(*operands, **keywords)


@rule()
def _method(name: Any, owner: Any, /, *operands: Any, **keywords: Any) -> Operation | None:
    if not isinstance(name, str) or not name.startswith("."):
        return None
    positional, named = as_given(given := by_key((owner, *operands), keywords), 1)
    found = owner.look_up(name[1:]) if isinstance(owner, ViewType) else None
    if isinstance(found, Compiled):
        return routed(
            partial(resolve, found.function), given, [Picked(0)] * (not found.is_static) + positional, named
        )
    if isinstance(found, classmethod):
        return method_call(found, class_of(owner), owner, *operands, **keywords)
    if isinstance(found, FunctionType):
        owner.note_read(name[1:])
        return _kernel_method(found, owner, *operands, **keywords)
    if isinstance(owner, Super):
        member = _inherited(owner, name[1:])
        if member is object.__init__ and not positional:
            return constant(None)
        find: Any = partial(method_call, member, class_of(owner.parts[0]))
        is_method = isinstance(member, FunctionType | staticmethod | classmethod)
        return routed(find, given, [Picked(0, (0,)), *positional], named) if is_method else None
    is_held = (
        name[1:] in getattr(owner, "attributes", ())
        if isinstance(owner, Record)
        else attribute_of(owner, name[1:])
    )
    if is_held:
        return routed(
            partial(calling, _call_attribute), given, [Fixed(name[1:]), Picked(0), *positional], named
        )
    is_class = isinstance(owner, Known) and isinstance(owner.value, type) and hasattr(owner.value, name[1:])
    if (
        is_class and operands and issubclass(class_of(operands[0]) or object, owner.value)
    ):  # as in `str.lower(text)`
        return routed(partial(resolve, name), given, positional, named)
    return None


def _inherited(owner: Super, name: str) -> Any:
    return member_of(class_of(owner.parts[0]), name, owner.purpose)


@rule(super)
def _super(cls: Any, owner: Any) -> Operation | None:
    is_known = isinstance(cls, Known) and class_of(owner)
    return (
        routed(lambda _: gathering(Super(cls.value, owner)), {0: cls, 1: owner}, [Picked(1)])
        if is_known
        else None
    )


def _kernel_method(method: FunctionType, view: ViewType, /, *operands: Any, **keywords: Any) -> Operation:
    """One version serves all numbers, and all texts but names."""
    names = getattr(method, "names_in", None)
    if names and operands and operands[0] == text_type:
        return _by_name(method, names(view), view, *operands)
    given = [it if names and at == 0 else types.unliteral(it) for at, it in enumerate(operands)]
    named = {key: it if names and key == "name" else types.unliteral(it) for key, it in keywords.items()}
    return calling_kernel(method, view, *given, **named)


def _by_name(method: FunctionType, names: list[str], view: ViewType, _: Any, *operands: Any) -> Operation:
    """A call for each name that the operands suit, of which the text chooses one."""
    calls, errors = {}, []
    for name in names:
        try:
            calls[name] = _kernel_method(method, view, TextLiteral(name), *operands)
        except TypingError as error:
            errors.append(error)
    if errors and not calls:
        raise errors[0]
    result = joined(undefined, *(call.result for call in calls.values()))

    def emit(code: Code, owner: Value, text: Value, *values: Value) -> Any:
        builder, answer = code.builder, code.variable(code.null(result).native)
        done = builder.append_basic_block()
        for name, call in calls.items():
            with builder.if_then(code.is_true(operator.eq, text, constant_name := code.constant(name))):
                found = Value(call.result, call.emit(code, owner, constant_name, *values))
                builder.store(code.converted(found, result).native, answer)
                builder.branch(done)
        code.give_up_if(code.constant(True).native, KeyError, "no aggregator of a fitting type has this name")
        builder.branch(done)
        builder.position_at_end(done)
        return builder.load(answer)

    return Operation(result, emit)


@rule(setattr)
def _set_attribute(view: Any, attribute: Any, value: Any) -> Operation | None:
    if not isinstance(view, ViewType):
        return None
    if view.look_up("_written_class"):
        advice = "keep what changes in the vertex's value or an aggregator, or set it in master()"
        raise TypingError(f"self.{attribute.literal_value} is read-only: {advice}")
    if not (setter := getattr(view.look_up(attribute.literal_value), "fset", None)):
        raise TypingError(f"{view.label}.{attribute.literal_value} is read-only")
    store = calling_kernel(setter, view, types.unliteral(value))
    return Operation(store.result, lambda code, owner, _, given: store.emit(code, owner, given))


@rule(operator.getitem)
def _slot(owner: Any, place: Any) -> Operation | None:
    """Of the slots that hold a program's fields."""
    is_slot = isinstance(owner, SlotsType) and classes_of(place)
    load = resolve_in_kernel(operator.getitem, owner, types.int64) if is_slot else None
    return load and converting(load, owner, types.int64)


def _limits(function: Any, dtype: Any) -> Operation | None:
    cls = arrays.dtype_named(dtype)
    return constant(_limits_of(function, cls)) if cls else None


_limits_of = cache(operator.call)
for _function in (np.iinfo, np.finfo):
    rule(_function)(partial(_limits, _function))


@rule()
def _refused(function: Any, /, *_: Any, **__: Any) -> None:
    owner, module = getattr(function, "__self__", None), getattr(function, "__module__", None)
    if isinstance(owner, random.Random | np.random.RandomState) or function in (
        random.Random,
        np.random.default_rng,
    ):
        raise TypingError("compiled code would ignore this generator's seed: use vertex.random()")
    if function in (date, datetime, timedelta):
        raise TypingError(f"making a {function.__name__} does not compile: {TIME_ADVICE}")
    if function is print:
        raise TypingError("print() needs the interpreter: remove it, or pass compile=False while you debug")
    if module == "re" or isinstance(owner, re.Pattern):
        raise TypingError("regular expressions do not compile: use the methods of str, or add a column first")
    if hasattr(function, "cache_info"):
        raise TypingError("a cached function does not compile: remove the decorator, or keep a dict")
