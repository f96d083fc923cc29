"""The Numba types of frames and of their arrays, and the code that reads and writes them."""

import operator
from typing import Any

import numpy as np
import xxhash
from numba import from_dtype, types
from numba.core.errors import TypingError
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import lower_builtin, lower_getattr_generic, lower_setattr_generic

from shoal.jit.frames import FrameDescription, member
from shoal.jit.lowering.extend import WORD, NestedType, lowered, passed_by_address, read_word

_callback_type = types.ExternalFunctionPointer(types.int64(), get_pointer=id)


@passed_by_address
class FrameType(NestedType):
    def __init__(self, fields: tuple[tuple[str, Any], ...], mutable: bool) -> None:
        self.fields = dict(fields)
        self.mutable = mutable
        outline = repr([(name, "callback" if it == _callback_type else it.name) for name, it in fields])
        super().__init__(f"Frame{xxhash.xxh3_128_hexdigest(f'{outline}{mutable}'.encode())}")

    @property
    def key(self) -> Any:
        return tuple(self.fields.items()), self.mutable

    def read(self, context: Any, builder: Any, words: Any, name: str) -> Any:
        as_type = context.get_value_type(self.fields[name])
        return read_word(builder, words, list(self.fields).index(name), as_type, fixed=not self.mutable)

    def write(self, builder: Any, words: Any, name: str, number: Any) -> None:
        assert self.mutable and self.fields[name] == types.int64
        builder.store(number, builder.gep(words, [WORD(list(self.fields).index(name))]))


@passed_by_address
class PointerType(types.Type):
    """An array of numbers with no length. Integers are read as int64, so that sums stay integers."""

    def __init__(self, element: Any) -> None:
        self.element = element
        self.widened = types.int64 if isinstance(element, types.Integer) else element
        super().__init__(f"Pointer({element})")


def frame_type(description: FrameDescription) -> FrameType:
    fields = tuple((name, _field_type(field)) for name, field in description.fields.items())
    return FrameType(fields, description.mutable)


def _field_type(field: Any) -> Any:
    if isinstance(field, str):
        return {"none": types.none, "int": types.int64, "callback": _callback_type}[field]
    return PointerType(from_dtype(field)) if isinstance(field, np.dtype) else field.numba_type


@infer_getattr
class _FieldTyping(AttributeTemplate):
    key = FrameType

    def generic_resolve(self, owner: FrameType, name: str) -> Any:
        return owner.fields.get(name)


@lower_getattr_generic(FrameType)
def _read_field(context: Any, builder: Any, owner: FrameType, words: Any, name: str) -> Any:
    return owner.read(context, builder, words, name)


@lower_setattr_generic(FrameType)
def _write_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    owner, given = signature.args
    owner.write(builder, arguments[0], name, context.cast(builder, arguments[1], given, types.int64))


@lowered(member)
def _member(typing: Any, owner: Any, name: Any) -> Any:
    if not isinstance(name, types.StringLiteral):
        return None
    if name.literal_value not in owner.fields:
        raise TypingError(
            f"{name.literal_value!r} is unknown, or not of a type that compiles: check its spelling"
        )

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return owner.read(context, builder, arguments[0], name.literal_value)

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
