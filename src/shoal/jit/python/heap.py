"""Containers in memory, and the unchecked steps of which their methods are made in plain Python.

An object is Numba's header, which counts the references and knows the destructor, then its fields, and then
perhaps its first entries. Addresses are plain integers. The functions here exist only in compiled code.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError

from shoal.jit.lowering.extend import WORD
from shoal.jit.python.references import DESTRUCTOR, HEADER, LASTING, is_counted
from shoal.jit.python.rules import Code, Operation, Value, converting, is_fixed, procedure, rule
from shoal.jit.python.value_types import Collection, Container, Dict, List, described

_POINTER, _INDEX = cgutils.voidptr_t, ir.IntType(32)


def primitive(definition: Callable[..., Operation | None]) -> Any:
    """Makes a function for our compiled Python to call, of the rule for it."""

    def function(*operands: Any) -> Any:
        raise NotImplementedError(f"{definition.__name__} exists only in compiled code")

    function.__name__, function.__doc__ = definition.__name__, definition.__doc__
    rule(function)(definition)
    return function


def on_words(result: Any, emit: Callable[..., Any], count: int) -> Operation:
    """An operation on integers, whose `emit` takes them as LLVM's."""
    plain = lambda code, *values: emit(code, *(it.native for it in values))  # noqa: E731
    return converting(
        procedure(plain) if result is None else Operation(result, plain), *[types.int64] * count
    )


def check_changeable(container: Any) -> bool:
    """False for a class that has no methods that change it."""
    if container.is_read_only:
        raise TypingError(
            f"this {described(container)} is read-only, like fields, globals and columns: change a copy, "
            "or keep what changes in the vertex's value or an aggregator"
        )
    return not is_fixed(container)


def _layout(code: Code, container: Container) -> Any:
    return ir.LiteralStructType([code.context.get_value_type(it) for it in container.fields.values()])


def field_address(code: Code, owner: Value, name: str) -> Any:
    builder = code.builder
    fields = builder.bitcast(
        builder.gep(owner.native, [WORD(HEADER)]), _layout(code, owner.type).as_pointer()
    )
    return cgutils.gep_inbounds(builder, fields, 0, list(owner.type.fields).index(name))


def load_field(code: Code, owner: Value, name: str) -> Value:
    """It is no new reference."""
    return Value(owner.type.fields[name], code.builder.load(field_address(code, owner, name)))


def replace(code: Code, address: Any, value: Value) -> None:
    """Store a value where another of its type was."""
    old = Value(value.type, code.builder.load(address))
    code.builder.store(code.retained(value), address)
    code.release(old)


def store_field(code: Code, owner: Value, name: str, value: Value) -> None:
    replace(code, field_address(code, owner, name), code.converted(value, owner.type.fields[name]))


def _check_allocated(code: Code, pointer: Any) -> Any:
    code.give_up_if(cgutils.is_null(code.builder, pointer), MemoryError, "out of memory")
    return pointer


def allocate_counted(code: Code, size: Any, destructor: Any = None) -> tuple[Any, Any]:
    """A counted reference to so many bytes, and their address.

    The header is written here, since Numba's function for that takes as long as allocating does.
    """
    builder = code.builder
    pointer = _check_allocated(code, code.call_c("NRT_Allocate", _POINTER, builder.add(size, WORD(HEADER))))
    address = builder.add(builder.ptrtoint(pointer, WORD), WORD(HEADER))
    words = builder.bitcast(pointer, WORD.as_pointer())
    header = [WORD(1), destructor.ptrtoint(WORD) if destructor else WORD(0), WORD(0), address, size, WORD(0)]
    for position, word in enumerate(header):
        builder.store(word, builder.gep(words, [WORD(position)]))
    return pointer, address


def new_object(code: Code, container: Container, spare: Any = 0) -> Value:
    """Its fields are zero. A collection's `_items` are the `spare` bytes after them, an int or LLVM's."""
    layout = _layout(code, container)
    size = code.context.get_abi_sizeof(layout)
    whole = WORD(size + spare) if isinstance(spare, int) else code.builder.add(WORD(size), spare)
    pointer, address = allocate_counted(code, whole, _destructor(code, container))
    made = Value(container, pointer)
    first = field_address(code, made, next(iter(container.fields)))
    code.builder.store(layout(None), code.builder.bitcast(first, layout.as_pointer()))
    if isinstance(container, Collection):
        code.builder.store(code.builder.add(address, WORD(size)), field_address(code, made, "_items"))
    return made


def building(new: Callable[..., Value], result: Collection, count: int) -> Operation:
    """Makes a list or set of its operands."""
    emit = lambda code, *items: new(code, result, items).native  # noqa: E731
    needs = dict.fromkeys(range(count), result.item)
    return Operation(result, emit, needs, lambda wanted: building(new, wanted, count))


def make_lasting(code: Code, owner: Value) -> None:
    """Threads may then share it, once the same has been done to all that it holds. It is never freed."""
    code.builder.store(WORD(LASTING), code.builder.bitcast(owner.native, WORD.as_pointer()))


def _destructor(outer: Code, container: Container) -> Any:
    module = outer.builder.module
    made = vars(module).setdefault("destructors", {})
    if container not in made:
        made[container] = function = ir.Function(module, DESTRUCTOR, module.get_unique_name("shoal.destroy"))
        function.linkage = "internal"
        code = Code(outer.context, builder := ir.IRBuilder(function.append_basic_block()))
        owner = Value(container, builder.gep(function.args[0], [WORD(-HEADER)]))
        if isinstance(container, Collection):
            if is_counted(container.entry):
                with cgutils.for_range(builder, load_field(code, owner, "_size").native) as loop:
                    _drop(code, owner, Value(types.int64, loop.index))
            _free(code, load_field(code, owner, "_block").native)
        for name in (name for name, it in container.fields.items() if is_counted(it)):
            code.release(load_field(code, owner, name))
        builder.ret_void()
    return made[container]


@rule(getattr)
def _field(owner: Any, attribute: Any) -> Operation | None:
    name = getattr(attribute, "literal_value", None)
    if not isinstance(owner, Collection) or name not in owner.fields:
        return None
    return Operation(owner.fields[name], lambda code, it, _: code.retained(load_field(code, it, name)))


@rule(setattr)
def _set_field(owner: Any, attribute: Any, value: Any) -> Operation | None:
    if not isinstance(owner, Collection) or attribute.literal_value not in owner.fields:
        return None
    return procedure(lambda code, it, _, given: store_field(code, it, attribute.literal_value, given))


# Entries


def bytes_of_entry(code: Code, collection: Collection) -> int:
    return code.context.get_abi_sizeof(code.context.get_value_type(collection.entry))


def _entry_address(code: Code, owner: Value, position: Value, part: int | None = None) -> Any:
    """Of the entry or, unless it is a list's, of one of its parts."""
    builder, entry = code.builder, code.context.get_value_type(owner.type.entry)
    start = builder.inttoptr(load_field(code, owner, "_items").native, entry.as_pointer())
    address = builder.gep(start, [code.converted(position, types.int64).native], inbounds=True)
    if part is None or isinstance(owner.type, List):
        return address
    return cgutils.gep_inbounds(builder, address, 0, part % len(owner.type.entry))


def _part_at(part: int, result: Any, owner: Any, grown: Callable[[Any], Any]) -> Operation:
    def emit(code: Code, collection: Value, position: Value) -> Any:
        address = _entry_address(code, code.converted(collection, owner), position, part)
        return code.retained(Value(result, code.builder.load(address)))

    return Operation(result, emit, {0: owner}, lambda wanted: _part_at(part, wanted, grown(wanted), grown))


@primitive
def item_at(items: Any, position: Any) -> Operation | None:
    """A list's or set's item, or a dict's value. Other sequences add rules of their own."""
    return _part_at(-1, items.item, items, items.with_item) if isinstance(items, Collection) else None


@primitive
def key_at(mapping: Dict, position: Any) -> Operation:
    return _part_at(1, mapping.key_type, mapping, lambda key: mapping.with_parts([key, *mapping.parts[1:]]))


@primitive
def mark_at(table: Any, position: Any) -> Operation:
    """The first part of a set's or dict's entry."""
    emit = lambda code, it, at: code.builder.zext(code.builder.load(_entry_address(code, it, at, 0)), WORD)  # noqa: E731
    return Operation(types.int64, emit)


@primitive
def put(items: Any, position: Any, *parts: Any) -> Operation:
    """Write an entry where none is. The parts that are left out are zero."""

    def emit(code: Code, owner: Value, place: Value, *values: Value) -> None:
        if isinstance(items, List):
            entry = code.converted(values[0], items.entry)
        else:
            entry = code.tuple(items.entry, [*values, *map(code.null, items.entry.types[len(values) :])])
        code.builder.store(code.retained(entry), _entry_address(code, owner, place))

    return procedure(emit)


@primitive
def set_item(items: Any, position: Any, item: Any) -> Operation:
    """Replace what `item_at` gives."""
    return procedure(
        lambda code, owner, at, it: replace(
            code, _entry_address(code, owner, at, -1), code.converted(it, items.item)
        )
    )


def _drop(code: Code, owner: Value, position: Value) -> None:
    code.release(Value(owner.type.entry, code.builder.load(_entry_address(code, owner, position))))


@primitive
def drop(items: Any, position: Any) -> Operation:
    """Release an entry, which must then be overwritten or left out."""
    return procedure(_drop)


@primitive
def entry_bytes(items: Any) -> Operation:
    return Operation(types.int64, lambda code, _: WORD(bytes_of_entry(code, items)))


def _relabelled(given: Any, flavour: type) -> Operation:
    is_dict = isinstance(given, Dict)
    result = Dict(given.key_type, given.item, flavour) if is_dict else type(given)(given.item, flavour)
    emit = lambda code, value, _: code.retained(code.converted(value, given))  # noqa: E731
    return Operation(
        result, emit, {0: given}, lambda wanted: _relabelled(given.with_parts(wanted.parts), flavour)
    )


@primitive
def relabelled(new: Any, model: Any) -> Operation:
    """A new collection that nothing else refers to, as one of a like class, or of the class of another."""
    return _relabelled(new, getattr(model, "value", None) or getattr(model, "flavour", list))


# Memory


def _pointer(code: Code, address: Any, pointee: Any = _POINTER.pointee) -> Any:
    return code.builder.inttoptr(address, pointee.as_pointer())


@primitive
def allocate(size: Any) -> Operation:
    def emit(code: Code, size: Any) -> Any:
        return code.builder.ptrtoint(_check_allocated(code, code.call_c("malloc", _POINTER, size)), WORD)

    return on_words(types.int64, emit, 1)


def _free(code: Code, address: Any) -> None:
    with code.builder.if_then(code.builder.icmp_signed("!=", address, WORD(0))):
        code.call_c("free", ir.VoidType(), _pointer(code, address))


@primitive
def free(address: Any) -> Operation:
    return on_words(None, _free, 1)


@primitive
def copy_bytes(target: Any, source: Any, size: Any) -> Operation:
    """They may overlap."""

    def emit(code: Code, target: Any, source: Any, size: Any) -> None:
        cgutils.raw_memmove(code.builder, _pointer(code, target), _pointer(code, source), size, 1)

    return on_words(None, emit, 3)


@primitive
def fill_bytes(target: Any, size: Any, byte: Any) -> Operation:
    def emit(code: Code, target: Any, size: Any, byte: Any) -> None:
        cgutils.memset(code.builder, _pointer(code, target), size, code.builder.trunc(byte, ir.IntType(8)))

    return on_words(None, emit, 3)


def _number_address(code: Code, cls: Any, address: Any, position: Any) -> Any:
    return code.builder.gep(_pointer(code, address, cls), [position], inbounds=True)


def read_number(cls: Any, code: Code, address: Any, position: Any) -> Any:
    """From an array of unsigned integers."""
    return code.builder.zext(code.builder.load(_number_address(code, cls, address, position), align=1), WORD)


def write_number(cls: Any, code: Code, address: Any, position: Any, number: Any) -> None:
    code.builder.store(code.builder.trunc(number, cls), _number_address(code, cls, address, position))


@primitive
def read_index(address: Any, position: Any) -> Operation:
    """From an array of unsigned 32-bit integers."""
    return on_words(types.int64, partial(read_number, _INDEX), 2)


@primitive
def write_index(address: Any, position: Any, index: Any) -> Operation:
    return on_words(None, partial(write_number, _INDEX), 3)
