"""Reads, before a loop, all that frames and slots hold fixed.

LLVM will not move a load out of a loop unless every pass makes it, and few do in a user's code. Each vertex
would follow three or four pointers to reach an array. A load that has been made already is not made again.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types

from shoal.jit.frames import load_invariants
from shoal.jit.lowering.extend import lowered, read_word
from shoal.jit.lowering.frames import FrameType
from shoal.jit.lowering.slots import SlotsType, fixed_loads
from shoal.jit.lowering.views import ViewType


def _loads(context: Any, builder: Any, holder: Any, value: Any) -> Iterator[Any]:
    if isinstance(holder, SlotsType):
        yield from fixed_loads(context, builder, holder, value)
    elif isinstance(holder, ViewType):
        for position, field in enumerate(holder.fields.values()):
            yield from _loads(context, builder, field, builder.extract_value(value, position))
    elif isinstance(holder, FrameType) and not holder.mutable:
        for position, field in enumerate(holder.fields.values()):
            word = read_word(builder, value, position, context.get_value_type(field), fixed=True)
            if not isinstance(field, ViewType | types.NoneType):
                yield word
            yield from _loads(context, builder, field, word)


@lowered(load_invariants)
def _load_invariants(typing: Any, holder: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for value in _loads(context, builder, holder, arguments[0]):
            # An empty instruction that takes the value keeps the load from being dropped as unused.
            builder.asm(ir.FunctionType(ir.VoidType(), [value.type]), "", "r", [value], side_effect=True)

    return types.void(holder), generate
