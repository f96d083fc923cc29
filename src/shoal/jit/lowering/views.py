"""The Numba types of views, and the code that makes them and calls their methods."""

import inspect
import operator
import re
from contextvars import ContextVar
from functools import cache, cached_property
from types import FunctionType
from typing import Any, NamedTuple

import numba
import xxhash
from numba import types
from numba.core import cgutils
from numba.core.datamodel import models
from numba.core.errors import TypingError
from numba.core.imputils import RefType, impl_ret_borrowed, iternext_impl
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    lower_builtin,
    lower_getattr_generic,
    overload,
    register_model,
    type_callable,
    unbox,
)

from shoal.jit.inlining import NO_WRAPPERS, InliningPipeline
from shoal.jit.lowering.extend import WORD, lowered
from shoal.jit.views import SequenceView, for_each_view

_INLINED_OVERLOAD = {"jit_options": {"forceinline": True}, "strict": False}

#: Gains "Class.attribute" for each attribute of a view that the code being compiled reads.
attributes_read: ContextVar[set[str] | None] = ContextVar("attributes_read", default=None)


class Compiled:
    """A method of a view that Shoal's own compiler compiles (see `python.compiler`)."""

    def __init__(self, function: FunctionType, is_static: bool) -> None:
        self.function, self.is_static = function, is_static

    def result_for(self, arguments: tuple[Any, ...]) -> Any:
        raise NotImplementedError

    def lower(self, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        raise NotImplementedError


class ConstantMember(NamedTuple):
    """An attribute of a view that users' code takes as a constant."""

    value: Any


def _constructor(cls: Any) -> Any:
    def construct(typing: Any, *given: Any) -> Any:
        field_types = tuple(map(types.unliteral, given))
        view = (SequenceType if issubclass(cls, SequenceView) else ViewType)(cls, field_types)

        def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
            value = context.get_value_type(view)(None)
            for position, argument in enumerate(arguments):
                value = builder.insert_value(value, argument, position)
            return impl_ret_borrowed(context, builder, view, value) if context.enable_nrt else value

        return view(*field_types), generate

    # Numba folds a call's arguments by this signature.
    names = ("typing", *cls._field_names)
    construct.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    )
    return construct


for_each_view(cache(lambda cls: lowered(cls)(_constructor(cls))))


class ViewType(types.Type):
    def __init__(self, cls: Any, field_types: tuple[Any, ...]) -> None:
        self.cls = cls
        self.fields = dict(zip(cls._field_names, field_types, strict=True))
        outline = repr((cls.__qualname__, [field_type.name for field_type in field_types]))
        super().__init__(f"{cls.__name__}#{xxhash.xxh3_128_hexdigest(outline.encode())}")

    @property
    def key(self) -> Any:
        return self.cls, tuple(self.fields.values())

    @property
    def label(self) -> str:
        """What a program calls it."""
        last_word = re.findall("[A-Z]?[a-z]+", self.cls.__name__)[-1].lower()
        return {"row": "data", "edges": "edges"}.get(
            last_word, "list" if isinstance(self, SequenceType) else last_word
        )

    def note_read(self, name: str) -> None:
        if (read := attributes_read.get()) is not None:
            read.add(f"{self.cls.__name__}.{name}")

    def look_up(self, name: str) -> Any:
        return inspect.getattr_static(self.cls, name, None)


class SequenceType(ViewType, types.IterableType):
    @cached_property
    def iterator_type(self) -> Any:
        return _IteratorType(self)

    @property
    def dtype(self) -> Any:
        return self.iterator_type.yield_type


class _IteratorType(types.SimpleIteratorType):
    def __init__(self, sequence: SequenceType) -> None:
        self.sequence = sequence
        at = _call_signature(sequence.look_up("_at"), (sequence, types.int64))
        super().__init__(f"iter({sequence.name})", at.return_type)

    @property
    def key(self) -> Any:
        return self.sequence


class _MethodType(types.BoundFunction):
    def get_impl_key(self, call: Any) -> Any:
        callee = self.template.dispatcher
        return callee if isinstance(callee, Compiled) else types.Dispatcher(callee).get_impl_key(call)


@register_model(_MethodType)
class _MethodModel(models.ProxyModel):
    def __init__(self, manager: Any, method: _MethodType) -> None:
        super().__init__(manager, method)
        self._proxied_model = manager.lookup(method.this)


@register_model(ViewType)
@register_model(SequenceType)
class ViewModel(models.StructModel):
    def __init__(self, manager: Any, view: ViewType) -> None:
        super().__init__(manager, view, [(f"field{name}", it) for name, it in view.fields.items()])


@register_model(_IteratorType)
class _IteratorModel(models.StructModel):
    def __init__(self, manager: Any, iterator: _IteratorType) -> None:
        fields = [("sequence", iterator.sequence), ("position", types.EphemeralPointer(types.int64))]
        super().__init__(manager, iterator, fields)


@cache
def _inlined(function: FunctionType) -> Any:
    options = {"forceinline": True, "boundscheck": False, "error_model": "numpy", **NO_WRAPPERS}
    return numba.njit(pipeline_class=InliningPipeline, **options)(function)


def dispatcher_of(function: Any) -> Any:
    return _inlined(function) if isinstance(function, FunctionType) else function


def _call_signature(function: Any, arguments: tuple[Any, ...], keywords: Any = None) -> Any:
    if isinstance(function, Compiled):
        arguments = tuple(map(types.unliteral, arguments))
        names = [
            inspect.Parameter(f"argument{at}", inspect.Parameter.POSITIONAL_ONLY)
            for at in range(len(arguments))
        ]
        return function.result_for(arguments)(*arguments).replace(pysig=inspect.Signature(names))
    dispatcher = dispatcher_of(function)
    return types.Dispatcher(dispatcher).get_call_type(dispatcher.typingctx, arguments, keywords or {})


def _call(context: Any, builder: Any, function: Any, argument_types: Any, arguments: Any) -> Any:
    call = _call_signature(function, tuple(argument_types))
    sides = zip(arguments, argument_types, call.args, strict=True)
    converted = [context.cast(builder, value, given, wanted) for value, given, wanted in sides]
    if isinstance(function, Compiled):
        return function.lower(context, builder, call, converted)
    return context.get_function(types.Dispatcher(dispatcher_of(function)), call)(builder, converted)


@infer_getattr
class _AttributeTyping(AttributeTemplate):
    key = ViewType

    def generic_resolve(self, view: ViewType, name: str) -> Any:
        if name in view.fields:
            return view.fields[name]
        view.note_read(name)
        found = view.look_up(name)
        if isinstance(found, property):
            return _call_signature(found.fget, (view,)).return_type
        if found is not None:
            return method_type(view, found)
        if fallback := view.look_up("__getattr__"):
            return _call_signature(fallback, (view, types.literal(name))).return_type
        if view.look_up("_written_class"):
            raise TypingError(f"self.{name} is missing, or is not of a type that compiles")
        raise TypingError(f"{view.label} has no attribute {name!r} that compiles")


@cache
def method_type(owner: Any, function: Any) -> Any:
    """The type of `function` bound to a value of type `owner`."""

    class Method(AbstractTemplate):
        key = (owner, function)
        dispatcher = dispatcher_of(function)
        prefer_literal = True

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return _call_signature(function, (owner, *arguments), keywords).as_method()

    if isinstance(function, Compiled):
        lower_builtin(function, types.VarArg(types.Any))(function.lower)
    return _MethodType(Method, owner)


@lower_getattr_generic(ViewType)
def _read(context: Any, builder: Any, view: ViewType, value: Any, name: str) -> Any:
    if name in view.fields:
        field = builder.extract_value(value, list(view.fields).index(name))
        return impl_ret_borrowed(context, builder, view.fields[name], field)
    found = view.look_up(name)
    if isinstance(found, property):
        return _call(context, builder, found.fget, [view], [value])
    literal = types.literal(name)
    text = context.get_constant_null(literal)
    return _call(context, builder, view.look_up("__getattr__"), [view, literal], [value, text])


def setter_of(view: ViewType, name: str) -> Any:
    setter = getattr(view.look_up(name), "fset", None)
    if setter is None:
        raise TypingError(f"{view.label}.{name} is read-only")
    return dispatcher_of(setter)


@unbox(ViewType)
def _unbox(view: ViewType, boxed: Any, unboxer: Any) -> Any:
    value = unboxer.context.get_value_type(view)(None)
    for position, (name, field_type) in enumerate(view.fields.items()):
        field = unboxer.pyapi.object_getattr_string(boxed, name)
        value = unboxer.builder.insert_value(value, unboxer.unbox(field_type, field).value, position)
        unboxer.pyapi.decref(field)
    return NativeValue(value)


@lower_builtin("getiter", SequenceType)
def _start_iterating(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
    iterator = context.make_helper(builder, call.return_type)
    iterator.sequence = arguments[0]
    iterator.position = cgutils.alloca_once_value(builder, WORD(0))
    return iterator._getvalue()


@lower_builtin("iternext", _IteratorType)
@iternext_impl(RefType.NEW)
def _next(context: Any, builder: Any, call: Any, arguments: Any, result: Any) -> None:
    sequence = call.args[0].sequence
    iterator = context.make_helper(builder, call.args[0], arguments[0])
    position = builder.load(iterator.position)
    has_more = builder.icmp_signed(
        "<", position, _read(context, builder, sequence, iterator.sequence, "_length")
    )
    result.set_valid(has_more)
    with builder.if_then(has_more, likely=True):
        at = sequence.look_up("_at")
        result.yield_(_call(context, builder, at, [sequence, types.int64], [iterator.sequence, position]))
        builder.store(builder.add(position, WORD(1)), iterator.position)


@overload(len, **_INLINED_OVERLOAD)
def _length(sequence: Any) -> Any:
    return SequenceView.__len__ if isinstance(sequence, SequenceType) else None


@overload(operator.getitem, **_INLINED_OVERLOAD)
def _item(sequence: Any, position: Any) -> Any:
    return SequenceView._item if isinstance(sequence, SequenceType) else None


def _define_truth(test: Any, comparison: str) -> None:
    @type_callable(test)
    def typing(context: Any) -> Any:
        return lambda sequence: types.boolean if isinstance(sequence, SequenceType) else None

    @lower_builtin(test, SequenceType)
    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        return builder.icmp_signed(
            comparison, _read(context, builder, call.args[0], arguments[0], "_length"), WORD(0)
        )


_define_truth(bool, ">")
_define_truth(operator.not_, "==")
