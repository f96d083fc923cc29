"""The native version of `jit.c_api.c_call`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from shoal.jit.c_api import SIGNATURES, c_call
from shoal.jit.lowering.extend import WORD, lowered

_TYPES = {"p": cgutils.voidptr_t, "n": WORD, "i": ir.IntType(32), "d": ir.DoubleType(), "v": ir.VoidType()}
_NUMBA_TYPES = {"p": types.int64, "n": types.int64, "i": types.int64, "d": types.float64, "v": types.void}


@lowered(c_call)
def _c_call(typing: Any, name: Any, *given: Any) -> Any:
    if not isinstance(name, types.StringLiteral):
        return None
    result, *letters = list(SIGNATURES[name.literal_value])

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shape = ir.FunctionType(_TYPES[result], [_TYPES[letter] for letter in letters])
        casts = {"p": builder.inttoptr, "i": builder.trunc}
        values = [
            casts[letter](value, _TYPES[letter]) if letter in casts else value
            for letter, value in zip(letters, cgutils.unpack_tuple(builder, arguments[1]), strict=True)
        ]
        made = builder.call(cgutils.get_or_insert_function(builder.module, shape, name.literal_value), values)
        if result in "pi":
            return builder.ptrtoint(made, WORD) if result == "p" else builder.sext(made, WORD)
        return context.get_dummy_value() if result == "v" else made

    wanted = types.StarArgTuple.from_types([_NUMBA_TYPES[letter] for letter in letters])
    return _NUMBA_TYPES[result](name, wanted), generate
