"""The native versions of the functions in `jit.intrinsics`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from shoal.jit import intrinsics
from shoal.jit.lowering.extend import WORD, emit_prefetch, lowered
from shoal.jit.lowering.frames import PointerType, element_of
from shoal.jit.lowering.scalars import classes_of
from shoal.jit.lowering.slots import SlotsType, slot_addresses


def _item_type(items: Any) -> Any:
    return items.element if isinstance(items, PointerType) else items.dtype


def _address(context: Any, builder: Any, items: Any, arguments: Any) -> Any:
    """Where an item lies. `arguments` start with the array or pointer, and the position."""
    if isinstance(items, PointerType):
        return element_of(context, builder, items, arguments)
    return builder.gep(context.make_array(items)(context, builder, arguments[0]).data, [arguments[1]])


@lowered(intrinsics.atomic_load)
def _atomic_load(typing: Any, cells: Any, position: Any) -> Any:
    item = _item_type(cells)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cell = _address(context, builder, cells, arguments)
        value = builder.load_atomic(cell, "seq_cst", item.bitwidth // 8)
        return context.cast(builder, value, item, signature.return_type)

    return _widened(item)(cells, types.intp), generate


def _widened(item: Any) -> Any:
    return item if item.bitwidth == 64 else types.int64


@lowered(intrinsics.atomic_store)
def _atomic_store(typing: Any, cells: Any, position: Any, value: Any) -> Any:
    item = _item_type(cells)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cell = _address(context, builder, cells, arguments)
        builder.store_atomic(arguments[2], cell, "release", item.bitwidth // 8)

    return types.void(cells, types.intp, item), generate


@lowered(intrinsics.compare_and_swap)
def _compare_and_swap(typing: Any, cells: Any, position: Any, expected: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cell = _address(context, builder, cells, arguments)
        return builder.extract_value(builder.cmpxchg(cell, *arguments[2:], "seq_cst", "seq_cst"), 1)

    return types.boolean(cells, types.intp, _item_type(cells), _item_type(cells)), generate


@lowered(intrinsics.fetch_add)
def _fetch_add(typing: Any, cells: Any, position: Any, amount: Any) -> Any:
    item = _item_type(cells)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        held = builder.atomic_rmw(
            "add", _address(context, builder, cells, arguments), arguments[2], "seq_cst"
        )
        return context.cast(builder, held, item, signature.return_type)

    return _widened(item)(cells, types.intp, item), generate


@lowered(intrinsics.atomic_min)
def _atomic_min(typing: Any, cells: Any, position: Any, value: Any) -> Any:
    item = _item_type(cells)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cell = _address(context, builder, cells, arguments)
        builder.atomic_rmw("min" if item.signed else "umin", cell, arguments[2], "monotonic")

    return types.void(cells, types.intp, item), generate


@lowered(intrinsics.fence)
def _fence(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), generate


@lowered(intrinsics.give_way)
def _give_way(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        shape = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, shape, "sched_yield"), [])

    return types.void(), generate


def _prefetching(items: Any, locality: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if isinstance(items, SlotsType):
            addresses = slot_addresses(context, builder, items, *arguments)
        elif isinstance(items, types.BaseTuple):
            fields = zip(items, cgutils.unpack_tuple(builder, arguments[0]), strict=True)
            addresses = [
                _address(context, builder, field, [value, arguments[1]])
                for field, value in fields
                if isinstance(field, types.Array)
            ]
        else:
            addresses = [_address(context, builder, items, arguments)]
        for address in addresses:
            emit_prefetch(builder, address, locality=locality)

    return types.void(items, types.intp), generate


@lowered(intrinsics.prefetch)
def _prefetch(typing: Any, items: Any, position: Any) -> Any:
    return _prefetching(items, 3)


@lowered(intrinsics.prefetch_once)
def _prefetch_once(typing: Any, items: Any, position: Any) -> Any:
    return _prefetching(items, 0)


@lowered(intrinsics.opaque)
def _opaque(typing: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        same = builder.asm(ir.FunctionType(WORD, [WORD]), "", "=r,0", arguments, side_effect=False)
        same.attributes.add("readnone")
        same.attributes.add("nounwind")
        return same

    return types.int64(types.int64), generate


@lowered(intrinsics.to_word)
def _to_word(typing: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return arguments[0]

    return (types.uint64(types.uint64), generate) if isinstance(number, types.Integer) else None


@lowered(intrinsics.is_float64)
def _is_float64(typing: Any, number: Any) -> Any:
    classes = classes_of(number)
    answer = bool(classes) and all(issubclass(cls, float) for cls in classes)
    return types.boolean(number), lambda context, *_: context.get_constant(types.boolean, answer)


@lowered(intrinsics.load_word)
def _load_word(typing: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = _address(context, builder, array, arguments)
        return builder.load(builder.bitcast(start, WORD.as_pointer()), align=1)

    return types.uint64(array, types.intp), generate


def _storing(array: Any, stored: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = _address(context, builder, array, arguments)
        builder.store(arguments[2], builder.bitcast(start, arguments[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, stored), generate


@lowered(intrinsics.store_word)
def _store_word(typing: Any, array: Any, position: Any, word: Any) -> Any:
    return _storing(array, types.uint64)


@lowered(intrinsics.store_uint32)
def _store_uint32(typing: Any, array: Any, position: Any, number: Any) -> Any:
    return _storing(array, types.uint32)


@lowered(intrinsics.swap_bytes)
def _swap_bytes(typing: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bswap(arguments[0])

    return types.uint64(types.uint64), generate


@lowered(intrinsics.float_bits)
def _float_bits(typing: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], WORD)

    return types.int64(types.float64), generate


@lowered(intrinsics.copy_items)
def _copy_items(typing: Any, array: Any, position: Any, source: Any, start: Any, count: Any) -> Any:
    if _item_type(array) != _item_type(source):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = _address(context, builder, array, arguments)
        origin = _address(context, builder, source, arguments[2:])
        cgutils.raw_memcpy(builder, target, origin, arguments[4], context.get_abi_sizeof(target.type.pointee))

    return types.void(array, types.intp, source, types.intp, types.intp), generate


@lowered(intrinsics.take_flags)
def _take_flags(typing: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros = ir.VectorType(ir.IntType(8), 64)(None)
        flags = builder.bitcast(_address(context, builder, array, arguments), zeros.type.as_pointer())
        are_set = builder.icmp_unsigned("!=", builder.load(flags, align=1), zeros)
        builder.store(zeros, flags, align=1)
        return builder.bitcast(are_set, WORD)

    return types.int64(array, types.intp), generate


@lowered(intrinsics.equal_bytes)
def _equal_bytes(typing: Any, array: Any, position: Any, byte: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count, lane = intrinsics.VECTOR_BYTES, ir.IntType(32)
        vector = ir.VectorType(ir.IntType(8), count)
        first = builder.insert_element(vector(None), builder.trunc(arguments[2], vector.element), lane(0))
        wanted = builder.shuffle_vector(first, first, ir.VectorType(lane, count)(None))
        place = builder.bitcast(_address(context, builder, array, arguments), vector.as_pointer())
        are_equal = builder.icmp_unsigned("==", builder.load(place, align=1), wanted)
        return builder.zext(builder.bitcast(are_equal, ir.IntType(count)), WORD)

    return types.int64(array, types.intp, types.int64), generate


@lowered(intrinsics.lowest_bit)
def _lowest_bit(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.int64), generate


@lowered(intrinsics.count_bits)
def _count_bits(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate
