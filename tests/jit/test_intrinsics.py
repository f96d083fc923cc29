"""Intrinsics and random numbers are the same compiled and interpreted."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shoal.jit import intrinsics
from shoal.jit.kernel import template
from shoal.jit.mode import Mode
from shoal.jit.random import random_below, random_word, uniform

WORDS = st.integers(0, 2**64 - 1)


class Held(NamedTuple):
    cells: np.ndarray


@template
def use_atomics(held, seen):
    cells = held.cells
    intrinsics.prefetch(cells, 1000)
    intrinsics.prefetch_once(cells, -1000)
    intrinsics.atomic_store(cells, 0, 7)
    seen[0] = intrinsics.compare_and_swap(cells, 0, 6, 1)
    seen[1] = intrinsics.compare_and_swap(cells, 0, 7, 9)
    seen[2] = intrinsics.fetch_add(cells, 0, 3)
    intrinsics.atomic_min(cells, 0, 20)
    seen[3] = intrinsics.atomic_load(cells, 0)
    intrinsics.atomic_min(cells, 0, 2)


@pytest.mark.parametrize("dtype", [np.uint32, np.int64])
@pytest.mark.parametrize("holder", ["tuple", "frame", "interpreted frame"])
def test_atomics_work_on_arrays_and_on_frames(holder, dtype):
    cells, seen = np.zeros(1, dtype), np.zeros(4, np.int64)
    mode = Mode(native=holder != "interpreted frame")
    mode.call(use_atomics, Held(cells) if holder == "tuple" else mode.frame({"cells": cells}), seen)
    assert (seen.tolist(), cells[0]) == ([0, 1, 9, 12], 2)


@template
def use_bits(data, words):
    word = intrinsics.load_word(data, 3)
    intrinsics.copy_items(words, 1, words, 3, 2)
    return (
        intrinsics.swap_bytes(word),
        intrinsics.lowest_bit(np.int64(word) | 1 << 62),
        intrinsics.count_bits(np.int64(word)),
        intrinsics.float_bits(data[0] / 3),
        intrinsics.opaque(intrinsics.count_bits(np.int64(word))),
        intrinsics.is_float64(data[0] / 3),
        intrinsics.is_float64(np.float32(data[0])),
        intrinsics.equal_bytes(data, 3, data[20]),
        intrinsics.equal_bytes(data, 34, -1),
        intrinsics.take_flags(data, 1),
    )


@given(st.binary(min_size=66, max_size=66))
def test_bit_operations_match_their_python_versions(content):
    outcomes = []
    for function in (use_bits, use_bits.py_func):
        data, words = np.frombuffer(content, np.uint8).copy(), np.arange(5)
        outcomes.append((function(data, words), data.tolist(), words.tolist()))
    assert outcomes[0] == outcomes[1]


@template
def draw(key, position):
    return random_word(key, position), uniform(key, position), random_below(key, position, 1000)


@given(WORDS, WORDS)
def test_random_numbers_are_the_same_compiled_and_interpreted(key, position):
    assert draw(np.uint64(key), np.uint64(position)) == draw.py_func(key, position)
    signed = int(np.uint64(position).view(np.int64))
    assert draw(np.uint64(key), signed) == draw.py_func(key, signed) == draw.py_func(key, position)


def test_the_generator_is_splitmix64():
    assert [random_word(0, position) for position in (1, 2)] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


def test_indexes_that_differ_only_above_32_bits_draw_other_numbers():
    assert len({uniform(random_word(1, 5 + (high << 32)), 1) for high in range(100)}) == 100
