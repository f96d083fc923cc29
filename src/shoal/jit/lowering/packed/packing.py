"""The machine code for the packed leaves of slots. Each value that it gives is a new reference."""

import operator
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import lower_cast

from shoal.jit.kinds import Leaf
from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.packed.addresses import pointer
from shoal.jit.lowering.packed.allocation import Allocation
from shoal.jit.lowering.packed.converting import Converter, each_entry
from shoal.jit.lowering.packed.layout import BlobReader, BlobWriter
from shoal.jit.lowering.packed.native_types import schema_of_type, type_of, unpacked_schema
from shoal.jit.lowering.packed.native_types import unpacked_type as unpacked_type
from shoal.jit.packed.lessons import Lesson
from shoal.jit.packed.schemas import Form, MismatchError, Schema
from shoal.jit.python import compiler  # noqa: F401 (it registers the rules)
from shoal.jit.python.heap import allocate_counted, field_address, load_field
from shoal.jit.python.references import DESTRUCTOR, HEADER, LASTING
from shoal.jit.python.rules import Code, Value
from shoal.jit.python.value_types import Collection, Container, List, Record, Set, holds, without_enums


def learn(leaf: Leaf, given: Any) -> None:
    """Raise a Lesson if the leaf must widen to store such a value."""
    try:
        wider = leaf.taught([schema_of_type(given)])
    except MismatchError as error:
        raise TypingError(str(error)) from None
    if wider != leaf:
        raise Lesson(wider)


@contextmanager
def _emitting(context: Any, builder: Any) -> Iterator[Code]:
    with (code := Code(context, builder)).scope():
        yield code


def _schema(leaf: Leaf) -> Schema:
    assert leaf.schema
    return leaf.schema


def pack(context: Any, builder: Any, leaf: Leaf, heap: Any, given: Any, value: Any, likely_twin: Any) -> Any:
    """Gives the address of the blob."""
    code, schema, source = Code(context, builder), _schema(leaf), Value(given, value)
    blob = Allocation(code.context, builder, heap)
    address = code.variable(blob.latest())
    is_plain_set = isinstance(given, Set) and schema.form is Form.SET and schema.item.is_plain
    is_stamped = is_plain_set and given.item == type_of(schema.item)
    is_known = _is_unchanged_since(code, source, blob.latest()) if is_stamped else cgutils.false_bit
    with cgutils.ifnot(builder, is_known), code.scope():
        stored = code.temporary(Converter(code, only_reads=True).convert(schema, source))
        size = (writer := BlobWriter(code)).size_of(schema, stored)
        writer.write(schema, stored, blob.begin(size), size)
        builder.store(blob.finish(likely_twin), address)
        if is_stamped:
            _stamp(code, source, builder.load(address))
    return builder.load(address)


def _stamp(code: Code, items: Value, address: Any) -> None:
    """Note a set's blob, since hashing its items again for each edge would cost more than reading them.

    The set is marked as borrowed, and the first change to it takes that mark away.
    """
    builder = code.builder
    count = builder.load(builder.bitcast(items.native, WORD.as_pointer()))
    with builder.if_then(builder.icmp_unsigned("<", count, WORD(LASTING // 2))):
        builder.store(address, field_address(code, items, "_packed"))
        builder.store(WORD(0), field_address(code, items, "_capacity"))


def _is_unchanged_since(code: Code, items: Value, blob: Any) -> Any:
    builder = code.builder
    stamp, capacity = (load_field(code, items, name).native for name in ("_packed", "_capacity"))
    has_stamp = builder.and_(
        builder.icmp_unsigned("==", stamp, blob), builder.icmp_unsigned("!=", blob, WORD(0))
    )
    return builder.and_(has_stamp, builder.icmp_unsigned("==", capacity, WORD(0)))


def _widened(code: Code, leaf: Leaf, stored: Value) -> Any:
    """It takes over the reference."""
    if not leaf.unpacked_as:
        return stored.native
    return Converter(code).convert(unpacked_schema(leaf), code.temporary(stored)).native


def unpack(context: Any, builder: Any, leaf: Leaf, address: Any) -> Any:
    with _emitting(context, builder) as code:
        schema = _schema(leaf)
        # The type says that an array is read-only only if no container holds it.
        borrows_arrays = leaf.is_read_only and not holds(type_of(schema), Container | types.BaseTuple)
        return _widened(code, leaf, BlobReader(code, borrows_arrays=borrows_arrays).read(schema, address))


def conform(context: Any, builder: Any, leaf: Leaf, given: Any, value: Any, *, copies: bool) -> Any:
    """The value as it would be once packed and unpacked."""
    with _emitting(context, builder) as code:
        return _widened(
            code, leaf, Converter(code, copies=copies).convert(_schema(leaf), Value(given, value))
        )


def fixed_tuple(given: List, count: int) -> Any:
    """The type to which a tuple of any length is cast, to be stored where one of fixed length is declared."""
    return types.UniTuple(given.item, count)


@lower_cast(List, types.UniTuple)
def _to_fixed_tuple(context: Any, builder: Any, given: List, wanted: Any, items: Any) -> Any:
    """As all casts do, it borrows the references."""
    code, value = Code(context, builder), Value(given, items)
    is_misfit = builder.icmp_signed("!=", load_field(code, value, "_size").native, WORD(len(wanted)))
    code.raise_if(is_misfit, TypeError, f"expected a tuple of {len(wanted)} items")
    return builder.load(
        pointer(builder, load_field(code, value, "_items").native, context.get_value_type(wanted))
    )


def enum_value(context: Any, builder: Any, given: Any, member: Any) -> Any:
    """Of an `IntEnum`, which may be stored where a number is declared."""
    return Code(context, builder).converted(Value(given, member), without_enums(given)).native


def add(context: Any, builder: Any, leaf: Leaf, left: Any, right: Any) -> Any:
    """The left value may be changed."""
    with _emitting(context, builder) as code:
        sides = (Value(unpacked_type(leaf), side) for side in (left, right))
        total = code.temporary(
            code.call(operator.iadd if _schema(leaf).cls in (list, deque) else operator.add, *sides)
        )
        learn(leaf, total.type)
        return conform(context, builder, leaf, *total, copies=False)


def compare(
    context: Any, builder: Any, order: Any, leaf: Leaf, sides: Any, *, is_part: bool
) -> tuple[Any, Any]:
    """Whether the first of two values wins, and whether they are tied, which only the part of a tuple can be.

    They are addresses, or else unpacked.
    """
    with _emitting(context, builder) as code:
        wanted, wins = unpacked_type(leaf), code.variable(cgutils.false_bit)
        values = [
            code.temporary(Value(wanted, unpack(context, builder, leaf, side)))
            if is_packed
            else Value(wanted, side)
            for side, is_packed in sides
        ]
        is_tied = code.is_true(operator.eq, *values) if is_part else cgutils.false_bit
        with cgutils.ifnot(builder, is_tied):
            builder.store(code.is_true(order, *values), wins)
        return builder.load(wins), is_tied


# A live value is in a counted box, whose address is in a word of the slots. Python releases it with the
# slots.


def load_live(context: Any, builder: Any, leaf: Leaf, word: Any, address: Any) -> Any:
    """Threads share a read-only one. If two unpack it at once, one drops its own."""
    code, wanted = Code(context, builder), unpacked_type(leaf)
    with builder.if_then(
        builder.icmp_unsigned("==", builder.load_atomic(word, "acquire", 8), WORD(0)), likely=False
    ):
        value = Value(wanted, unpack(context, builder, leaf, address))
        if leaf.is_read_only:
            _set_counts(code, value, LASTING)
        box = _boxed(code, leaf, value)
        with cgutils.ifnot(
            builder, builder.extract_value(builder.cmpxchg(word, WORD(0), box, "acq_rel", "acquire"), 1)
        ):
            _release_box(code, box)
    place = pointer(builder, builder.load_atomic(word, "acquire", 8), context.get_value_type(wanted), HEADER)
    return code.retained(Value(wanted, builder.load(place)))


def store_live(context: Any, builder: Any, leaf: Leaf, word: Any, given: Any, value: Any) -> None:
    code, old = Code(context, builder), builder.load(word)
    stored = Value(unpacked_type(leaf), conform(context, builder, leaf, given, value, copies=False))
    builder.store(_boxed(code, leaf, stored), word)
    _release_box(code, old)


def _release_box(code: Code, box: Any) -> None:
    code.call_c("NRT_decref", ir.VoidType(), code.builder.inttoptr(box, cgutils.voidptr_t))


def _boxed(outer: Code, leaf: Leaf, value: Value) -> Any:
    """It takes over the reference."""
    module, held = outer.builder.module, outer.context.get_value_type(value.type)
    destructor = ir.Function(module, DESTRUCTOR, module.get_unique_name("shoal.destroy_live"))
    destructor.linkage = "internal"
    code = Code(outer.context, builder := ir.IRBuilder(destructor.append_basic_block()))
    dying = Value(value.type, builder.load(builder.bitcast(destructor.args[0], held.as_pointer())))
    if leaf.is_read_only:
        _set_counts(code, dying, 1)
    code.release(dying)
    builder.ret_void()

    box, address = allocate_counted(outer, WORD(outer.context.get_abi_sizeof(held)), destructor)
    outer.builder.store(value.native, pointer(outer.builder, address, held))
    return outer.builder.ptrtoint(box, WORD)


def _set_counts(code: Code, value: Value, count: int) -> None:
    """Of all the containers in a value that was unpacked, in which each therefore has one owner."""
    builder, own = code.builder, value.type
    if not holds(own, Container):
        return
    if isinstance(own, types.Optional):
        with cgutils.ifnot(builder, code.is_none(value)):
            _set_counts(code, code.unwrapped(value), count)
    elif isinstance(own, types.BaseTuple):
        for part in code.items(value):
            _set_counts(code, part, count)
    else:
        builder.store(WORD(count), builder.bitcast(value.native, WORD.as_pointer()))
        if isinstance(own, Record):
            for name in own.attributes:
                _set_counts(code, load_field(code, value, f".{name}"), count)
        elif isinstance(own, Collection) and holds(own.entry, Container):
            with each_entry(code, value) as entry:
                _set_counts(code, entry, count)
