"""Constant tables of numbers, which are read with no check."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from shoal.jit.lowering.extend import WORD
from shoal.jit.python.heap import primitive, read_number
from shoal.jit.python.joining import constant_typers
from shoal.jit.python.rules import Code, Operation, Value, unchecked
from shoal.jit.python.value_types import Known

_BLOCK_BITS = 7


class NumberTable:
    """Numbers that are not negative, each in as few bytes as the largest takes."""

    def __init__(self, numbers: Any) -> None:
        self.numbers = np.asarray(numbers).astype(np.min_scalar_type(int(np.max(numbers))))


constant_typers.append(lambda value: Known(value) if isinstance(value, NumberTable) else None)


@primitive
def entry_of(table: Known, position: Any) -> Operation:
    numbers = table.value.numbers

    def emit(code: Code, _: Value, position: Value) -> Any:
        module = code.builder.module
        addresses = vars(module).setdefault("tables", {})
        if table not in addresses:
            addresses[table] = code.context.insert_const_bytes(module, numbers.tobytes()).ptrtoint(WORD)
        return read_number(ir.IntType(8 * numbers.itemsize), code, addresses[table], position.native)

    return Operation(types.int64, emit)


def in_two_stages(numbers: Any) -> tuple[NumberTable, NumberTable]:
    """For a number for each character. Equal blocks of them are kept once, and the first table says which."""
    places: dict[bytes, int] = {}
    blocks = numbers.reshape(-1, 1 << _BLOCK_BITS)
    first = [places.setdefault(block.tobytes(), len(places)) for block in blocks]
    return NumberTable(first), NumberTable(np.frombuffer(b"".join(places), numbers.dtype))


@unchecked
def look_up(stages: tuple[NumberTable, NumberTable], code: int) -> int:
    block = entry_of(stages[0], code >> _BLOCK_BITS)
    return entry_of(stages[1], block << _BLOCK_BITS | code & (1 << _BLOCK_BITS) - 1)
