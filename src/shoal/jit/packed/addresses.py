"""Reads and writes memory by its address, for the kernels that move blobs."""

import ctypes


def word_at(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def set_word_at(address: int, word: int) -> None:
    ctypes.c_int64.from_address(address).value = word


def copy_bytes(target: int, source: int, size: int) -> None:
    """The two stretches must not overlap."""
    ctypes.memmove(target, source, size)
