"""Reads and writes memory by its address, which need not be aligned, for the kernels that move bytes."""

import ctypes
import struct
from typing import Any


def start_of(array: Any) -> int:
    return array.ctypes.data


def byte_at(address: int) -> int:
    return ctypes.c_uint8.from_address(address).value


def set_byte_at(address: int, byte: int) -> None:
    ctypes.c_uint8.from_address(address).value = byte


def uint32_at(address: int) -> int:
    return ctypes.c_uint32.from_address(address).value


def set_uint32_at(address: int, number: int) -> None:
    ctypes.c_uint32.from_address(address).value = number


def big_endian_at(address: int) -> int:
    return ctypes.c_int64.__ctype_be__.from_address(address).value


def set_big_endian_at(address: int, word: int) -> None:
    ctypes.c_int64.__ctype_be__.from_address(address).value = word


def float_of_bits(bits: int) -> float:
    return struct.unpack("d", struct.pack("q", bits))[0]


def word_at(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def set_word_at(address: int, word: int) -> None:
    ctypes.c_int64.from_address(address).value = word


def copy_bytes(target: int, source: int, size: int) -> None:
    """The two stretches must not overlap."""
    ctypes.memmove(target, source, size)
