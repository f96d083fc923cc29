"""Counts references. Containers and texts belong to one thread, so their counts need no atomic instruction.

One that threads share is *lasting*: its count is so large that it is never changed, nor reaches zero.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import default_manager, models

from shoal.jit.lowering.extend import WORD
from shoal.jit.python.value_types import Container, Owner

LASTING = 1 << 60
_CHANGE = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])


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
        builder.call(_changing(builder.module, change), [native])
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


def _changing(module: Any, change: int) -> Any:
    name = "shoal.retain" if change > 0 else "shoal.release"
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
            # Numba cancels pairs of its own counts unless it sees such a call between them.
            with builder.if_then(builder.icmp_unsigned("==", before, WORD(1))):
                builder.call(cgutils.get_or_insert_function(module, _CHANGE, "NRT_decref"), [pointer])
                builder.ret_void()
        with builder.if_then(builder.icmp_unsigned("<", before, WORD(LASTING // 2)), likely=True):
            builder.store(builder.add(before, WORD(change)), place)
    builder.ret_void()
    return function
