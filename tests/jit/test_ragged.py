"""Ragged buffers against lists of lists."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shoal.jit.kernel import kernel
from shoal.jit.ragged import Ragged, append, has_room, span_of, value_count
from shoal.jit.signatures import Bits
from shoal.runtime.memory import manager as memory

LISTS = st.lists(st.lists(st.integers(0, 255), max_size=12), max_size=20)
DTYPES = st.sampled_from([np.uint8, np.uint32, np.uint64])


@kernel
def copy_while_there_is_room(source: Ragged[Bits], first: int, target: Ragged[Bits]) -> int:
    for position in range(first, value_count(source)):
        start, length = span_of(source, position)
        if not has_room(target, 1, length):
            return position
        append(target, source.items, start, length)
    return value_count(source)


def list_type(dtype):
    return pa.large_list(pa.from_numpy_dtype(dtype))


def ragged_of(lists, dtype):
    """A slice of a longer array, so that its offsets do not start at zero."""
    return Ragged.from_arrow(pa.array([[1, 2], *lists, [3]], list_type(dtype))[1:-1])


def lists_of(ragged):
    array = ragged.to_arrow(list_type(ragged.items.dtype))
    array.validate(full=True)
    return array.to_pylist()


@given(st.lists(st.tuples(st.sampled_from(["kernel", "python", "extend"]), LISTS, st.booleans())), DTYPES)
def test_it_holds_what_was_appended_in_any_way(steps, dtype):
    ragged, expected = Ragged.empty(dtype), []
    for way, lists, is_pickled in steps:
        source, done = ragged_of(lists, dtype), 0
        if way == "extend":
            ragged = ragged.with_room(len(lists), source.item_count)
            ragged.extend(source)
        else:
            copy = copy_while_there_is_room if way == "kernel" else copy_while_there_is_room.py_func
            while (done := copy(source, done, ragged)) < len(lists):
                ragged = ragged.with_room(1, len(lists[done]))
        expected += lists
        if is_pickled:
            ragged = pickle.loads(pickle.dumps(ragged))
        assert lists_of(ragged) == expected
        assert ragged.item_count == sum(map(len, expected))


@given(LISTS, DTYPES)
def test_only_the_values_are_pickled_and_out_of_band(lists, dtype):
    source = ragged_of(lists, dtype)
    for ragged in (source, source.with_room(50, 500)):
        buffers = []
        pickled = pickle.dumps(ragged, 5, buffer_callback=buffers.append)
        sizes = [8 * len(lists) + 8, sum(map(len, lists)) * np.dtype(dtype).itemsize]
        assert [buffer.raw().nbytes for buffer in buffers] == sizes
        assert lists_of(pickle.loads(pickled, buffers=[bytes(buffer) for buffer in buffers])) == lists


@given(st.lists(st.text()), st.sampled_from([pa.large_string(), pa.large_binary()]))
def test_strings_go_to_and_from_arrow_with_no_copy(texts, arrow_type):
    array = pa.array(["first", *texts], pa.large_string()).cast(arrow_type)
    again = Ragged.from_arrow(array).to_arrow(arrow_type)
    assert again == array
    assert [buffer.address for buffer in again.buffers()[1:]] == [
        buffer.address for buffer in array.buffers()[1:]
    ]


def test_arrows_buffers_are_never_appended_to():
    array = pa.array(["ab", "cd"], pa.large_string())
    ragged = Ragged.from_arrow(array[:1])
    with pytest.raises(ValueError, match="no room"):
        ragged.extend(ragged)
    ragged = ragged.with_room(1, 2)
    ragged.extend(ragged)
    assert (ragged.to_arrow(array.type).to_pylist(), array.to_pylist()) == (["ab", "ab"], ["ab", "cd"])


def test_types_of_another_layout_are_refused():
    with pytest.raises(TypeError, match="string is not large_binary"):
        Ragged.from_arrow(pa.array(["a"]))
    for dtype, arrow_type in [
        (np.uint8, pa.string()),
        (np.int32, pa.large_binary()),
        (bool, list_type(bool)),
    ]:
        with pytest.raises(TypeError, match="offsets are no"):
            Ragged.empty(dtype).to_arrow(arrow_type)


def test_it_goes_to_disk_when_it_outgrows_the_budget():
    token = memory.forced_budget.set(1 << 16)
    try:
        lists = [[number] * (number % 7) for number in range(500)]
        source, ragged = ragged_of(lists, np.uint64), Ragged.empty(np.uint64)
        for _ in range(20):
            ragged = ragged.with_room(len(lists), source.item_count)
            assert copy_while_there_is_room(source, 0, ragged) == len(lists)
        assert memory.bytes_on_disk(ragged.items) == ragged.items.nbytes
        assert lists_of(pickle.loads(pickle.dumps(ragged))) == 20 * lists
    finally:
        memory.forced_budget.reset(token)
