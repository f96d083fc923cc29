"""Processor instructions for kernels. `lowering.intrinsics` has the native version of each function.

`cells` is a flat, contiguous array of integers, passed by itself or held by a frame. Interpreted code has
only one thread, so the atomic operations need no lock here.
"""

import struct
from typing import Any, TypeAlias

import numpy as np

from shoal.jit.signatures import UInt8s

Position: TypeAlias = int | np.integer[Any]


def atomic_load(cells: Any, position: Position) -> int:
    """Read `cells[position]` as it is now. All that its writer wrote earlier is then visible too."""
    return int(cells[position])


def atomic_store(cells: Any, position: Position, value: int) -> None:
    """Set `cells[position]`, after all that this thread has written."""
    cells[position] = value


def compare_and_swap(cells: Any, position: Position, expected: int, value: int) -> bool:
    """Set `cells[position]` if it holds `expected`, and say whether it did."""
    if matches := bool(cells[position] == expected):
        cells[position] = value
    return matches


def fetch_add(cells: Any, position: Position, amount: int) -> int:
    """Add to `cells[position]`, and return what it held."""
    held = int(cells[position])
    cells[position] = held + amount
    return held


def atomic_min(cells: Any, position: Position, value: int) -> None:
    """Lower `cells[position]` to `value`. It is slow, so compare first."""
    cells[position] = min(cells[position], value)


def fence() -> None:
    """Let other threads see this one's writes before it reads any further."""


def give_way() -> None:
    """Let another thread have this core, since the one that is waited for may have none."""


def prefetch(items: Any, position: Position) -> None:
    """Start loading `items[position]`, of an array, of slots or of a tuple's arrays. Any position is safe."""


def prefetch_once(items: Any, position: Position) -> None:
    """As `prefetch`, for what is read once. It then pushes nothing out of the shared cache."""


def opaque(number: int) -> int:
    """The same integer, of which the compiler knows nothing."""
    return number


def to_word(number: Any) -> Any:
    """The lowest 64 bits of an integer, unsigned. Arithmetic inside it wraps when interpreted too."""
    return int(number) & 0xFFFFFFFFFFFFFFFF


def load_word(array: UInt8s, position: Position) -> np.uint64:
    """The eight bytes from `array[position]` on, which must all exist, as a little-endian number."""
    return np.uint64(struct.unpack_from("<Q", array.data, int(position))[0])


def store_word(array: UInt8s, position: Position, word: Any) -> None:
    """Write the lowest 64 bits of an integer where `load_word` reads them."""
    struct.pack_into("<Q", array.data, int(position), to_word(word))


def store_uint32(array: UInt8s, position: Position, number: Any) -> None:
    """As `store_word`, for the lowest 32 bits. It leaves the next four bytes alone."""
    struct.pack_into("<I", array.data, int(position), int(number) & 0xFFFFFFFF)


def swap_bytes(word: np.uint64) -> np.uint64:
    return np.uint64(int.from_bytes(int(word).to_bytes(8), "little"))


def is_float64(number: Any) -> bool:
    """Whether a number is a float of Python's precision. Compiled, it is false unless the type shows it."""
    return isinstance(number, float)


def float_bits(number: float) -> int:
    """The bits of a float as an integer. For numbers that are not negative, both have the same order."""
    return int(np.float64(number).view(np.int64))


def copy_items(array: Any, position: Position, source: Any, start: int, count: int) -> None:
    """Copy `count` items between two arrays of the same dtype. The two stretches must not overlap."""
    array[position : position + count] = source[start : start + count]


def take_flags(array: Any, position: Position) -> int:
    """Clear the 64 bytes from `array[position]` on, and return a bit for each that was set."""
    flags = np.asarray(array)[position : position + 64]
    bits = int(np.packbits(flags, bitorder="little").view("<i8")[0])
    flags[:] = 0
    return bits


#: So many bytes are compared at once.
VECTOR_BYTES = 32


def equal_bytes(array: UInt8s, position: Position, byte: int) -> int:
    """A bit for each of the VECTOR_BYTES from `array[position]` on that equals the low bits of `byte`."""
    flags = array[position : position + VECTOR_BYTES] == int(byte) & 0xFF
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def lowest_bit(bits: Any) -> int:
    """The position of the lowest of 64 bits that is set."""
    return count_bits((int(bits) & -int(bits)) - 1)


def count_bits(bits: Any) -> int:
    return to_word(bits).bit_count()
