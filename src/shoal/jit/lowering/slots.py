"""Machine code that loads, stores and merges the values in slots.

Slots are a pointer to words: the allocator's address, then each leaf's address. An array's is followed by its
shape, and a packed leaf's by the words HEAP and LIVE.
"""

import ctypes
import operator
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.core.runtime import _nrt_python
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from shoal.jit.kinds import Kind, Leaf, Merge
from shoal.jit.lowering.extend import (
    WORD,
    NestedType,
    emit_prefetch,
    lowered,
    mark_invariant,
    passed_by_address,
    read_word,
)
from shoal.jit.lowering.packed.handles import PackedType, packing
from shoal.jit.lowering.scalars import raise_if, scalar_type
from shoal.jit.lowering.stored_numbers import can_store_array, can_store_number, stored_array, stored_number
from shoal.jit.lowering.vertex_id import vertex_id_type
from shoal.jit.overflow import SumOverflowError
from shoal.jit.python.value_types import described, is_flavour, is_mixed_enum, required, without_enums
from shoal.jit.scalars import OVERFLOW
from shoal.jit.slot_access import (
    HEAP,
    LIVE,
    SHAPE_ADVICE,
    copied,
    live,
    merged,
    prefetch_packed,
    prepacked,
    retained,
    rewrite,
    set_live,
    staged,
    unpacked,
    unset,
    word_positions,
)
from shoal.jit.vertex_id import VertexId


@passed_by_address
class SlotsType(NestedType):
    def __init__(self, kind: Kind, merge: Merge | None, read_only: bool, is_constant: bool) -> None:
        self.kind, self.merge, self.read_only, self.is_constant = kind, merge, read_only, is_constant
        self.leaf_types = [_leaf_type(leaf, read_only) for leaf in kind.leaves]
        self.value_type = _joined_type(kind, self.leaf_types)
        assumed = [leaf.is_assumed for leaf in kind.leaves]
        super().__init__(
            f"Slots({self.value_type}, {kind.fields}, {assumed}, {merge}, {read_only}, {is_constant})"
        )

    @cached_property
    def unpacked_type(self) -> Any:
        return _unpacked_type(self.value_type)

    @property
    def key(self) -> Any:
        return self.kind, self.merge, self.read_only, self.is_constant


#: Gives up a reference to a live value.
release = ctypes.CFUNCTYPE(None, ctypes.c_int64)(_nrt_python.c_helpers["MemInfo_release"])


def _joined_type(kind: Kind, leaf_types: list[Any]) -> Any:
    if kind.record is None:
        return leaf_types[0]
    return types.BaseTuple.from_types(leaf_types, kind.record if kind.fields else None)


def _unpacked_type(given: Any) -> Any:
    if isinstance(given, PackedType):
        return packing().unpacked_type(given.leaf)
    if not isinstance(given, types.BaseTuple) or not any(isinstance(part, PackedType) for part in given):
        return given
    return types.BaseTuple.from_types(
        list(map(_unpacked_type, given)), getattr(given, "instance_class", None)
    )


def _leaf_type(leaf: Leaf, read_only: bool) -> Any:
    if leaf.schema:
        return PackedType(leaf)
    if leaf.is_array:
        return types.Array(from_dtype(leaf.dtype), leaf.dimensions, "C", readonly=read_only)
    return vertex_id_type if leaf.cls is VertexId else scalar_type([leaf.cls])


def as_stored(kind: Kind, given: Any) -> Any:
    """The type to which Numba is to cast a value first. Raises TypingError if it cannot be stored."""
    stored = given if kind.record is None else required(given)
    if kind.record is tuple and is_flavour(stored, tuple):
        stored = packing().fixed_tuple(stored, len(kind.leaves))
    if not _can_store(kind, stored):
        raise TypingError(f"expected {kind}, not {described(given)}")
    return stored


def _can_store(kind: Kind, given: Any) -> bool:
    if kind.record is None:
        return _can_store_leaf(kind.leaves[0], given)
    return (
        isinstance(given, types.BaseTuple)
        and len(given) == len(kind.leaves)
        and tuple(getattr(given, "fields", kind.fields)) == kind.fields
        and all(map(_can_store_leaf, kind.leaves, given))
    )


def _can_store_leaf(leaf: Leaf, given: Any) -> bool:
    if leaf.schema:
        if given != PackedType(leaf):
            packing().learn(leaf, given)
        return True  # A value that does not fit is found as it is converted.
    given = without_enums(required(given))
    if leaf.cls is VertexId:
        return given == vertex_id_type
    return (
        can_store_array(leaf.dtype, leaf.dimensions, given)
        if leaf.is_array
        else can_store_number(leaf.cls, given)
    )


@infer_global(operator.getitem)
class _LoadTyping(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        slots = arguments[0]
        return slots.value_type(slots, types.intp) if isinstance(slots, SlotsType) else None


@infer_global(operator.setitem)
class _StoreTyping(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        slots, _, given = arguments
        if not isinstance(slots, SlotsType) or slots.read_only:
            return None
        return types.void(slots, types.intp, as_stored(slots.kind, given))


class _Field:
    """One leaf of some slots, while code is being generated."""

    def __init__(self, context: Any, builder: Any, slots: SlotsType, words: Any, field: int) -> None:
        self.context, self.builder, self.words, self.field = context, builder, words, field
        self.leaf = slots.kind.leaves[field]
        self.type = slots.leaf_types[field]
        self.word = word_positions(slots.kind)[field]
        self.fixed = slots.read_only or not self.leaf.is_array
        self.is_constant = slots.is_constant

    def _shape(self) -> list[Any]:
        builder, positions = self.builder, range(self.word + 1, self.word + 1 + self.leaf.dimensions)
        if self.is_constant:
            return [read_word(builder, self.words, position, WORD, fixed=True) for position in positions]
        return [
            builder.load_atomic(builder.gep(self.words, [WORD(position)]), "acquire", 8)
            for position in positions
        ]

    def fixed_loads(self) -> list[Any]:
        if self.is_constant:
            return [*self._shape(), self._address(WORD(0), []) if self.leaf.is_array else self.load(WORD(0))]
        return [self._address(WORD(0), [])] if self.fixed else []

    def _address(self, position: Any, shape: list[Any]) -> Any:
        element = self.context.get_data_type(self.type.dtype if self.leaf.is_array else self.type)
        start = read_word(self.builder, self.words, self.word, element.as_pointer(), fixed=self.fixed)
        for size in shape:
            position = self.builder.mul(position, size)
        return self.builder.gep(start, [position])

    def start(self, position: Any) -> Any:
        return self._address(position, self._shape() if self.leaf.is_array else [])

    def load(self, position: Any) -> Any:
        if not self.leaf.is_array:
            stored = self.builder.load(self._address(position, []))
            if self.is_constant:
                mark_invariant(stored)
            return self.context.data_model_manager[self.type].from_data(self.builder, stored)
        shape = self._shape()
        strides = [WORD(self.type.dtype.bitwidth // 8 if self.type.dtype != types.boolean else 1)]
        for size in reversed(shape[1:]):
            strides.insert(0, self.builder.mul(strides[0], size))
        array = self.context.make_array(self.type)(self.context, self.builder)
        # No meminfo: counting references to an array that outlives the call would only cost time.
        self.context.populate_array(
            array,
            data=self._address(position, shape),
            shape=shape,
            strides=strides,
            itemsize=strides[-1],
            meminfo=None,
        )
        return array._getvalue()

    def store(self, position: Any, given: Any, value: Any) -> None:
        context, builder = self.context, self.builder
        if self.leaf.schema:
            self.store_packed(position, given, value)
        elif isinstance(given, types.Optional):
            is_none = builder.not_(builder.extract_value(value, 1))
            raise_if(context, builder, is_none, TypeError, f"expected {self.leaf}, not None")
            self.store(position, given.type, builder.extract_value(value, 0))
        elif is_mixed_enum(given):
            self.store(position, without_enums(given), packing().enum_value(context, builder, given, value))
        elif not self.leaf.is_array:
            context.pack_value(builder, self.type, self._exactly(given, value), self._address(position, []))
        elif given.layout == "C" and given.dtype == self.type.dtype:
            self._store_array(position, context.make_array(given)(context, builder, value))
        else:
            converted = stored_array(context, builder, self.type, given, value)
            self.store(position, self.type, converted)
            context.nrt.decref(builder, self.type, converted)

    def store_packed(self, position: Any, given: Any, value: Any, likely_twin: Any = None) -> None:
        if given != self.type:
            heap = read_word(self.builder, self.words, self.word + HEAP, WORD, fixed=True)
            value = packing().pack(self.context, self.builder, self.leaf, heap, given, value, likely_twin)
        # Another thread may read the blob as soon as it sees the address.
        self.builder.store_atomic(value, self._address(position, []), "release", 8)

    @property
    def live_word(self) -> Any:
        return self.builder.gep(self.words, [WORD(self.word + LIVE)])

    def copy(self, position: Any) -> Any:
        part = self.load(position)
        if not self.leaf.is_array:
            return part
        return self.context.compile_internal(self.builder, lambda it: it.copy(), self.type(self.type), [part])

    def _exactly(self, given: Any, value: Any) -> Any:
        if self.leaf.cls is VertexId:
            return value
        return stored_number(
            self.context, self.builder, self.leaf.cls, given, value, is_assumed=self.leaf.is_assumed
        )

    def _store_array(self, position: Any, array: Any) -> None:
        builder = self.builder
        shape = cgutils.unpack_tuple(builder, array.shape)
        differs = cgutils.false_bit
        for size, settled in zip(shape, self._shape(), strict=True):
            differs = builder.or_(differs, builder.icmp_signed("!=", size, settled))
        with builder.if_then(differs, likely=False):
            allocator = ir.FunctionType(WORD, [WORD, WORD.as_pointer()]).as_pointer()
            sizes = builder.bitcast(cgutils.alloca_once_value(builder, array.shape), WORD.as_pointer())
            allocate = read_word(builder, self.words, 0, allocator, fixed=True)
            status = builder.call(allocate, [WORD(self.field), sizes])
            for code, error, message in ((1, ValueError, SHAPE_ADVICE), (2, MemoryError, "out of memory")):
                with builder.if_then(builder.icmp_signed("==", status, WORD(code))):
                    self.context.call_conv.return_user_exc(builder, error, (message,))
        cgutils.raw_memmove(builder, self._address(position, shape), array.data, array.nitems, array.itemsize)


def _fields(context: Any, builder: Any, slots: SlotsType, words: Any) -> list[_Field]:
    return [_Field(context, builder, slots, words, field) for field in range(len(slots.kind.leaves))]


def _join(context: Any, builder: Any, slots: SlotsType, parts: list[Any], joined: Any = None) -> Any:
    """`joined` is the type of the whole, if it is not that which the slots give."""
    if slots.kind.record is None:
        return parts[0]
    return context.make_tuple(builder, joined or slots.value_type, parts)


def _split(builder: Any, slots: SlotsType, value: Any) -> list[Any]:
    return (
        [value] if slots.kind.record is None else cgutils.unpack_tuple(builder, value, len(slots.leaf_types))
    )


def _part_types(slots: SlotsType, whole: Any) -> list[Any]:
    return [whole] if slots.kind.record is None else list(whole)


def _parts(context: Any, builder: Any, slots: SlotsType, words: Any, given: Any, value: Any) -> Any:
    """Each field, with the type and the value of its part."""
    fields = _fields(context, builder, slots, words)
    return zip(fields, _part_types(slots, given), _split(builder, slots, value), strict=True)


@lower_builtin(operator.getitem, SlotsType, types.Integer)
def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    slots, (words, position) = signature.args[0], arguments
    return _join(
        context, builder, slots, [field.load(position) for field in _fields(context, builder, slots, words)]
    )


@lower_builtin(operator.setitem, SlotsType, types.Integer, types.Any)
def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (slots, _, given), (words, position, value) = signature.args, arguments
    for field, part_type, part in _parts(context, builder, slots, words, given, value):
        field.store(position, part_type, part)
    return context.get_dummy_value()


def fixed_loads(context: Any, builder: Any, slots: SlotsType, words: Any) -> list[Any]:
    return [value for field in _fields(context, builder, slots, words) for value in field.fixed_loads()]


def slot_addresses(context: Any, builder: Any, slots: SlotsType, words: Any, position: Any) -> list[Any]:
    return [field.start(position) for field in _fields(context, builder, slots, words)]


def _unpack(context: Any, builder: Any, given: Any, value: Any) -> Any:
    """It takes over the references to the value's arrays."""
    if isinstance(given, PackedType):
        return packing().unpack(context, builder, given.leaf, value)
    if _unpacked_type(given) == given:
        return value
    parts = zip(given, cgutils.unpack_tuple(builder, value, len(given)), strict=True)
    return context.make_tuple(
        builder, _unpacked_type(given), [_unpack(context, builder, *it) for it in parts]
    )


@lowered(unpacked)
def _unpacked(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if context.enable_nrt:
            context.nrt.incref(builder, value, arguments[0])
        return _unpack(context, builder, value, arguments[0])

    return _unpacked_type(value)(value), generate


@lowered(prefetch_packed)
def _prefetch_packed(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        is_tuple = isinstance(value, types.BaseTuple)
        parts = (
            zip(value, cgutils.unpack_tuple(builder, arguments[0]), strict=True)
            if is_tuple
            else [(value, arguments[0])]
        )
        for address in (part for own, part in parts if isinstance(own, PackedType)):
            emit_prefetch(builder, builder.inttoptr(address, cgutils.voidptr_t))

    return types.void(value), generate


def _copy(context: Any, builder: Any, slots: SlotsType, words: Any, position: Any) -> Any:
    return _join(
        context, builder, slots, [it.copy(position) for it in _fields(context, builder, slots, words)]
    )


@lowered(retained)
def _retained(typing: Any, slots: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _copy(context, builder, slots, *arguments)

    return slots.value_type(slots, types.intp), generate


@lowered(copied)
def _copied(typing: Any, slots: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _unpack(context, builder, slots.value_type, _copy(context, builder, slots, *arguments))

    return slots.unpacked_type(slots, types.intp), generate


@lowered(staged)
def _staged(
    typing: Any, slots: Any, position: Any, value: Any, copies_packed: Any, copies_arrays: Any
) -> Any:
    if not isinstance(copies_packed, types.Literal):
        return None
    given = as_stored(slots.kind, value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (words, at, whole, *_), parts = arguments, []
        for field, part_type, part in _parts(context, builder, slots, words, given, whole):
            if field.leaf.schema:
                copies = copies_packed.literal_value
                parts.append(packing().conform(context, builder, field.leaf, part_type, part, copies=copies))
            else:
                field.store(at, part_type, part)
                parts.append(field.copy(at) if copies_arrays.literal_value else field.load(at))
        return _join(context, builder, slots, parts, slots.unpacked_type)

    return slots.unpacked_type(slots, types.intp, given, copies_packed, copies_arrays), generate


@lowered(prepacked)
def _prepacked(typing: Any, slots: Any, position: Any, value: Any) -> Any:
    given = as_stored(slots.kind, value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not slots.kind.has_packed:
            return impl_ret_borrowed(context, builder, given, arguments[2])
        _store(context, builder, signature, arguments)
        return _load(context, builder, signature, arguments[:2])

    return (slots.value_type if slots.kind.has_packed else given)(slots, types.intp, given), generate


def _storing_packed_by(slots: SlotsType, value: Any, store: Any) -> Any:
    """A store in slots, in which `store(field, position, type, part)` takes the parts of packed leaves."""
    given = as_stored(slots.kind, value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words, position, whole = arguments
        for field, *part in _parts(context, builder, slots, words, given, whole):
            (store if field.leaf.schema else _Field.store)(field, position, *part)
        return context.get_dummy_value()

    return types.void(slots, types.intp, given), generate


@lowered(rewrite)
def _rewrite(typing: Any, slots: Any, position: Any, value: Any) -> Any:
    return _storing_packed_by(slots, value, lambda it, at, *part: it.store_packed(at, *part, it.load(at)))


def _loading_packed_by(slots: SlotsType, load: Any) -> Any:
    """A load from slots, in which `load(field, position)` gives the unpacked parts."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words, position = arguments
        fields = _fields(context, builder, slots, words)
        parts = [load(it, position) if it.leaf.schema else it.load(position) for it in fields]
        return _join(context, builder, slots, parts, slots.unpacked_type)

    return slots.unpacked_type(slots, types.intp), generate


@lowered(unset)
def _unset(typing: Any, slots: Any, position: Any) -> Any:
    return _loading_packed_by(
        slots, lambda field, _: field.context.get_constant_null(_unpacked_type(field.type))
    )


@lowered(live)
def _live(typing: Any, slots: Any, position: Any) -> Any:
    return _loading_packed_by(
        slots, lambda it, at: packing().load_live(it.context, it.builder, it.leaf, it.live_word, it.load(at))
    )


@lowered(set_live)
def _set_live(typing: Any, slots: Any, position: Any, value: Any) -> Any:
    return _storing_packed_by(
        slots,
        value,
        lambda it, _, *part: packing().store_live(it.context, it.builder, it.leaf, it.live_word, *part),
    )


@lowered(merged)
def _merged(typing: Any, slots: Any, left: Any, right: Any) -> Any:
    """The values may be packed or not, but only unpacked ones can be summed."""
    whole = slots.unpacked_type if slots.kind.has_packed and left != slots.value_type else slots.value_type

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lefts, rights = (_split(builder, slots, value) for value in arguments[1:])
        sides = list(zip(slots.kind.leaves, _part_types(slots, whole), lefts, rights, strict=True))
        is_packed = whole != slots.unpacked_type
        if slots.merge is None or (is_packed and slots.merge == "sum"):  # in a branch that is never taken
            result = arguments[1]
        elif slots.merge == "sum" or slots.kind.array_count:
            parts = [
                packing().add(context, builder, leaf, *pair)
                if leaf.schema
                else _merge_leaf(context, builder, slots.merge, part_type, *pair)
                for leaf, part_type, *pair in sides
            ]
            return _join(context, builder, slots, parts, whole)
        else:
            result = builder.select(_is_better(context, builder, slots, sides), arguments[2], arguments[1])
        if not slots.kind.is_scalar:
            context.nrt.incref(builder, whole, result)
        return result

    return whole(slots, whole, whole), generate


def _is_better(context: Any, builder: Any, slots: SlotsType, sides: list[Any]) -> Any:
    def compare(comparison: Any, leaf_type: Any, left: Any, right: Any) -> Any:
        return context.generic_compare(builder, comparison, (leaf_type, leaf_type), (left, right))

    order = operator.lt if slots.merge == "min" else operator.gt
    if slots.kind.has_packed:  # Unpacking costs, so a leaf is compared only if all before it are tied.
        better = cgutils.alloca_once_value(builder, cgutils.false_bit)
        with ExitStack() as ties:
            for leaf, leaf_type, left, right in sides:
                if leaf.schema:
                    pair = [(side, isinstance(leaf_type, PackedType)) for side in (right, left)]
                    wins, is_tied = packing().compare(
                        context, builder, order, leaf, pair, is_part=len(sides) > 1
                    )
                else:
                    wins, is_tied = (compare(it, leaf_type, right, left) for it in (order, operator.eq))
                builder.store(wins, better)
                ties.enter_context(builder.if_then(is_tied))
        return builder.load(better)
    better = cgutils.false_bit
    for _, leaf_type, left, right in reversed(sides):
        is_tied = builder.and_(compare(operator.eq, leaf_type, right, left), better)
        better = builder.or_(compare(order, leaf_type, right, left), is_tied)
    if slots.value_type == types.float64:
        better = builder.or_(better, builder.fcmp_unordered("uno", sides[0][3], sides[0][3]))
    return better


def _merge_leaf(context: Any, builder: Any, merge: Merge, leaf_type: Any, left: Any, right: Any) -> Any:
    if not isinstance(leaf_type, types.Array):
        if leaf_type == types.float64:
            return builder.fadd(left, right)
        total = builder.sadd_with_overflow(left, right)
        raise_if(context, builder, builder.extract_value(total, 1), SumOverflowError, OVERFLOW)
        return builder.extract_value(total, 0)
    is_checked = merge == "sum" and isinstance(leaf_type.dtype, types.Integer) and leaf_type.dtype.signed
    most = leaf_type.dtype.maxval if is_checked else 0
    operation = {"sum": np.add, "min": np.minimum, "max": np.maximum}[merge]

    def merge_in_place(into: Any, other: Any) -> None:
        for position in range(into.size):
            before, item = into.flat[position], other.flat[position]
            if is_checked and (before > most - item if item > 0 else before < -most - 1 - item):
                raise SumOverflowError(OVERFLOW)
            into.flat[position] = operation(before, item)

    context.compile_internal(builder, merge_in_place, types.void(leaf_type, leaf_type), [left, right])
    context.nrt.incref(builder, leaf_type, left)
    return left
