"""Named arrays, slots and numbers that a kernel reaches through a single pointer.

A kernel then has few arguments, which keeps calls, and compiling, quick. Interpreted, a frame is an
ordinary object, so the same kernel source runs both ways.
"""

import ctypes
import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import xxhash
from numba import from_dtype, types
from numba.core.errors import TypingError
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import lower_builtin, lower_getattr_generic, lower_setattr_generic

from shoal.jit.callbacks import address_of
from shoal.jit.extend import WORD, lowered, passed_by_address, read_word

_Callback = ctypes.CFUNCTYPE(ctypes.c_int64)
_callback_type = types.ExternalFunctionPointer(types.int64(), get_pointer=id)
_PADDING = 16  # words on each side, so that the frames of two threads share no cache line


@passed_by_address
class FrameType(types.Type):
    def __init__(self, fields: tuple[tuple[str, Any], ...], mutable: bool) -> None:
        self.fields = dict(fields)
        self.mutable = mutable
        outline = repr([(name, "callback" if it == _callback_type else it.name) for name, it in fields])
        super().__init__(f"Frame{xxhash.xxh3_128_hexdigest(f'{outline}{mutable}'.encode())}")

    @property
    def key(self) -> Any:
        return tuple(self.fields.items()), self.mutable


@passed_by_address
class PointerType(types.Type):
    """An array of numbers with no length. Integers are read as int64, so that sums stay integers."""

    def __init__(self, element: Any) -> None:
        self.element = element
        self.widened = types.int64 if isinstance(element, types.Integer) else element
        super().__init__(f"Pointer({element})")


class NativeFrame:
    """Fields keep the types that they start with. Kernels may set the integers of a mutable frame."""

    def __init__(self, fields: dict[str, Any], mutable: bool) -> None:
        words = np.zeros(len(fields) + 2 * _PADDING, np.int64)[_PADDING:]
        numba_type = FrameType(tuple((name, _field_type(value)) for name, value in fields.items()), mutable)
        positions = {name: position for position, name in enumerate(fields)}
        vars(self).update(_words=words.data, _positions=positions, _numba_type_=numba_type)
        vars(self).update(address=words.ctypes.data)
        for name, value in fields.items():
            setattr(self, name, value)

    def __getattr__(self, name: str) -> Any:
        if name not in self._positions:
            raise AttributeError(name)
        return self._words[self._positions[name]]

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, int | None):
            word = value or 0
        else:
            if callable(value):
                value = _Callback(value)
                word = address_of(value)
            else:
                word = value.ctypes.data if isinstance(value, np.ndarray) else value.address
            vars(self)[name] = value
        self._words[self._positions[name]] = word


class PlainFrame(SimpleNamespace):
    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = plain(value)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"{name!r} is not declared, only {', '.join(map(repr, vars(self))) or 'nothing'}"
        )


class LazyFrame:
    """An interpreted frame whose fields are loaded when first read."""

    def __init__(self, load: Callable[[str], Any]) -> None:
        self.__load = load

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = value = plain(self.__load(name))
        return value


def plain(value: Any) -> Any:
    """An array of numbers as a memoryview, whose items are Python's numbers and not NumPy's."""
    is_numbers = isinstance(value, np.ndarray) and value.ndim == 1 and not value.dtype.hasobject
    return value.data if is_numbers else value


def frame(fields: dict[str, Any], *, native: bool, mutable: bool = False) -> Any:
    """Fields are integers, None, flat arrays, slots, frames, programs, or callbacks that give an integer."""
    if native:
        return NativeFrame(fields, mutable)
    return PlainFrame(**{name: plain(value) for name, value in fields.items()})


def member(owner: Any, name: str) -> Any:
    """`getattr` for a frame. In a kernel the name must be a constant."""
    return getattr(owner, name)


def _field_type(value: Any) -> Any:
    if value is None:
        return types.none
    if isinstance(value, int):
        return types.int64
    if isinstance(value, np.ndarray):
        return PointerType(from_dtype(value.dtype))
    return _callback_type if callable(value) else value._numba_type_


@infer_getattr
class _FieldTyping(AttributeTemplate):
    key = FrameType

    def generic_resolve(self, owner: FrameType, name: str) -> Any:
        return owner.fields.get(name)


@lower_getattr_generic(FrameType)
def _read_field(context: Any, builder: Any, owner: FrameType, words: Any, name: str) -> Any:
    as_type = context.get_value_type(owner.fields[name])
    return read_word(builder, words, list(owner.fields).index(name), as_type, fixed=not owner.mutable)


@lower_setattr_generic(FrameType)
def _write_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    owner, given = signature.args
    assert owner.mutable and owner.fields[name] == types.int64
    place = builder.gep(arguments[0], [WORD(list(owner.fields).index(name))])
    builder.store(context.cast(builder, arguments[1], given, types.int64), place)


@lowered(member)
def _member(typing: Any, owner: Any, name: Any) -> Any:
    if not isinstance(name, types.StringLiteral):
        return None
    if name.literal_value not in owner.fields:
        raise TypingError(
            f"{name.literal_value!r} is unknown, or not of a type that compiles: check its spelling"
        )

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _read_field(context, builder, owner, arguments[0], name.literal_value)

    return owner.fields[name.literal_value](owner, name), generate


@infer_global(operator.getitem)
class _LoadTyping(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        pointer = arguments[0]
        return pointer.widened(pointer, types.intp) if isinstance(pointer, PointerType) else None


@infer_global(operator.setitem)
class _StoreTyping(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        pointer = arguments[0]
        return types.void(pointer, types.intp, pointer.element) if isinstance(pointer, PointerType) else None


def element_of(context: Any, builder: Any, pointer: PointerType, arguments: Any) -> Any:
    start = builder.bitcast(arguments[0], context.get_data_type(pointer.element).as_pointer())
    return builder.gep(start, [arguments[1]])


@lower_builtin(operator.getitem, PointerType, types.Integer)
def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer = signature.args[0]
    value = context.unpack_value(builder, pointer.element, element_of(context, builder, pointer, arguments))
    return context.cast(builder, value, pointer.element, pointer.widened)


@lower_builtin(operator.setitem, PointerType, types.Integer, types.Any)
def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer = signature.args[0]
    context.pack_value(
        builder, pointer.element, arguments[2], element_of(context, builder, pointer, arguments)
    )
    return context.get_dummy_value()
