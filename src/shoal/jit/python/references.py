"""Counts references. Containers and texts belong to one thread, so their counts need no atomic instruction.

One that threads share is *lasting*: its count is so large that it is never changed, nor reaches zero.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import default_manager, models

from shoal.jit.lowering.extend import WORD
from shoal.jit.python.value_types import Collection, Container, Owner, Record, TextType, types_in

LASTING = 1 << 60
#: Where the data of a counted object start. Numba's header has the count, and then the destructor or null.
HEADER = 48
DESTRUCTOR = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, WORD, cgutils.voidptr_t])
_CHANGE = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
#: They hold no references but those in their parts, or to the memory of a text.
_TRANSPARENT = (Collection, Record, TextType, types.BaseTuple, types.Optional)


def is_counted(numba_type: Any) -> bool:
    if "_is_counted" not in vars(numba_type):
        numba_type._is_counted = default_manager[numba_type].contains_nrt_meminfo()
    return numba_type._is_counted


def count(context: Any, builder: Any, numba_type: Any, native: Any, *, change: int) -> None:
    """Add 1 or -1 to each count in a value. A null pointer has none."""
    if not is_counted(numba_type):
        return
    model = default_manager[numba_type]
    if isinstance(numba_type, Container | Owner):
        builder.call(
            _changing(builder.module, None if change > 0 else _freeing(builder.module, numba_type)), [native]
        )
    elif isinstance(numba_type, types.Optional):
        with builder.if_then(builder.extract_value(native, 1)):
            count(context, builder, numba_type.type, builder.extract_value(native, 0), change=change)
    elif isinstance(model, models.StructModel | models.UniTupleModel) and not isinstance(
        numba_type, types.Array
    ):
        members = numba_type if isinstance(numba_type, types.BaseTuple) else model._members
        for position, member in enumerate(members):
            if is_counted(member):
                count(context, builder, member, builder.extract_value(native, position), change=change)
    else:
        (context.nrt.incref if change > 0 else context.nrt.decref)(builder, numba_type, native)


def _freeing(module: Any, numba_type: Any) -> Any:
    """The function that frees an object whose count is 1."""
    if isinstance(numba_type, Owner):
        return cgutils.get_or_insert_function(module, _CHANGE, "NRT_Free")
    if any(is_counted(it) and not isinstance(it, _TRANSPARENT) for it in types_in(numba_type)):
        # It may hold an array. Numba cancels pairs of its counts unless it sees this call between them.
        return cgutils.get_or_insert_function(module, _CHANGE, "NRT_decref")
    function = cgutils.get_or_insert_function(module, _CHANGE, "shoal.free")
    if function.is_declaration:
        function.linkage = "internal"
        function.attributes.add("noinline")
        builder, pointer = ir.IRBuilder(function.append_basic_block()), function.args[0]
        words = builder.bitcast(pointer, DESTRUCTOR.as_pointer().as_pointer())
        data = builder.gep(pointer, [WORD(HEADER)])
        builder.call(builder.load(builder.gep(words, [WORD(1)])), [data, WORD(0), pointer.type(None)])
        builder.call(cgutils.get_or_insert_function(module, _CHANGE, "NRT_Free"), [pointer])
        builder.ret_void()
    return function


def _changing(module: Any, free: Any) -> Any:
    """It releases if it is given what `_freeing` gives, and otherwise retains."""
    name, change = (f"shoal.release.{free.name}", -1) if free else ("shoal.retain", 1)
    if name in module.globals:
        return module.globals[name]
    function = ir.Function(module, _CHANGE, name)
    function.linkage = "internal"
    function.attributes.add("alwaysinline")
    builder, pointer = ir.IRBuilder(function.append_basic_block()), function.args[0]
    with builder.if_then(cgutils.is_not_null(builder, pointer), likely=True):
        place = builder.bitcast(pointer, WORD.as_pointer())
        before = builder.load(place)
        if change < 0:
            with builder.if_then(builder.icmp_unsigned("==", before, WORD(1))):
                builder.call(free, [pointer])
                builder.ret_void()
        with builder.if_then(builder.icmp_unsigned("<", before, WORD(LASTING // 2)), likely=True):
            builder.store(builder.add(before, WORD(change)), place)
    builder.ret_void()
    return function
