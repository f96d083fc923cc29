"""Arrays in memory and on disk, and NumPy's operations on them."""

import os
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shoal import Engine
from shoal.formats.arrow.long_columns import collected, concatenated, taken
from shoal.runtime.memory import lookups, pieces
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.mapping import mapping_of
from shoal.runtime.memory.scratch import mapped
from shoal.runtime.sizes import parse_size, size_text

budgets = st.sampled_from([64, 3000, 10**9])


@contextmanager
def within(budget):
    token = memory.forced_budget.set(budget)
    try:
        yield
    finally:
        memory.forced_budget.reset(token)


def test_arrays_fill_the_memory_and_then_go_to_disk():
    with within(2**20):
        size = memory.room() // 2 - 8
    with within(2**20 + 4 * max(0, 2**17 - size)):  # other tests' arrays may still be held
        size = memory.room() // 2
        first, second, third = (memory.zeros(size, np.uint8) for _ in range(3))
        table = memory.table(size // 2, np.uint8)
        assert [mapping_of(it) is None for it in (first, second, third, table)] == [True, True, False, True]
        del first, second
        assert mapping_of(memory.zeros(size, np.uint8)) is None


def test_releasing_pages_loses_nothing(tmp_path):
    with Engine(memory="1MB", scratch=tmp_path):
        numbers = pieces.arange(5_000_000, np.int64)
        assert mapping_of(numbers) and not os.listdir(tmp_path)
        with memory.pin(numbers[1000:3000]):
            assert pieces.total(numbers) == 5_000_000 * 4_999_999 // 2
    assert np.array_equal(numbers, np.arange(5_000_000))


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.integers(1, 300), st.integers(0, 500), budgets)
def test_look_ups_are_numpys(seed, rows, count, budget):
    random = np.random.default_rng(seed)
    plain, positions = random.random((rows, 3)), random.integers(0, rows, count)
    with within(budget):
        table = pieces.copy_of(plain)
        assert np.array_equal(lookups.take(table, positions), plain[positions])
        positions = random.permutation(rows)[:count]
        plain[positions] = values = random.random((len(positions), 3))
        lookups.put(table, positions, values)
        assert np.array_equal(table, plain)
        flags = plain[:, 0] > 0.7
        assert np.array_equal(pieces.positions_where(rows, flags.__getitem__), np.flatnonzero(flags))
        assert np.array_equal(pieces.prefix_sum(rows, flags.__getitem__)[1:], np.cumsum(flags))


@settings(max_examples=40)
@given(st.lists(st.lists(st.text("ab", max_size=9), max_size=30), min_size=1, max_size=5), st.data(), budgets)
def test_long_columns_are_arrows(chunks, data, budget):
    texts = [text for chunk in chunks for text in chunk]
    positions = data.draw(st.lists(st.integers(-1, len(texts) - 1), max_size=60))
    with within(budget):
        column = collected((pa.array(chunk, pa.string()) for chunk in chunks), pa.string())
        flat = concatenated(column, pa.large_string())
        assert flat.to_pylist() == texts
        for values in (column, flat):
            found = collected(taken(values, np.array(positions, np.int64)), values.type)
            assert found.to_pylist() == [None if it < 0 else texts[it] for it in positions]
            spans = [slice(0, 0), slice(0, len(positions))]
            none, every = taken(values, np.array(positions, np.int64), spans=spans)
            assert (none.to_pylist(), every.to_pylist()) == ([], found.to_pylist())


@pytest.mark.parametrize(
    ("size", "text"), [(1, "1B"), (999, "999B"), (1001, "1.01kB"), (256 * 10**6, "256MB"), (10**9 - 1, "1GB")]
)
def test_a_size_is_rounded_up_and_reads_back(size, text):
    assert size_text(size) == text
    assert parse_size(text) >= size


def test_a_file_larger_than_memory_can_be_mapped(tmp_path):
    size = 4 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with open(tmp_path / "sparse", "w+b") as file:
        file.seek(size - 1)
        file.write(b"\7")
        file.flush()
        assert mapped(file)[[0, size - 1]].tolist() == [0, 7]
    (tmp_path / "sparse").unlink()


def test_a_long_prefix_sum_passes_32_bits():
    amounts = np.random.default_rng(0).integers(0, 2**32, 1_000_003, np.uint32)
    found = pieces.prefix_sum(len(amounts), amounts.__getitem__)
    assert np.array_equal(found, np.append(0, np.cumsum(amounts, dtype=np.int64)))
