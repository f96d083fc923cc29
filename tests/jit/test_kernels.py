"""The calling convention of kernels."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pytest
from numba.core.errors import NumbaError
from numpy.typing import NDArray

from shoal.formats.arrow.arrays import read_only
from shoal.jit.dispatch import numba_signature
from shoal.jit.kernel import all_kernels, inline, kernel, template
from shoal.jit.signatures import ArrayType, Bits, Floats, Int64s, Matrix, Signature, TupleType, UInt32s

Number = TypeVar("Number", np.int64, np.float64)


class Window(NamedTuple):
    values: UInt32s
    first: int


class Scaled(NamedTuple, Generic[Number]):
    values: NDArray[Number]
    factor: Number


@kernel
def total(window: Window, stop: int) -> int:
    found = 0
    for position in range(window.first, stop):
        found += window.values[position]
    return found


def test_read_only_arrays_and_other_integers_share_one_compilation():
    values = np.arange(5, dtype=np.uint32)
    calls = [(Window(values, 1), 4), (Window(read_only(values), np.uint32(1)), np.int16(4))] * 8
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda call: total(*call), calls)) == {6}
    assert total(*calls[1]) == 6
    assert len(total.dispatcher.overloads) == 1


@pytest.mark.parametrize(
    ("window", "stop", "fault"),
    [
        (Window(np.arange(5, dtype=np.int32), 0), 1, "window"),
        (Window(np.arange(6, dtype=np.uint32)[::2], 0), 1, "window"),
        (Window(np.zeros((2, 2), np.uint32), 0), 1, "window"),
        ((np.arange(5, dtype=np.uint32), 0), 1, "window"),
        (Window(np.arange(5, dtype=np.uint32), 0), 1.5, "stop"),
    ],
)
def test_other_types_are_refused(window, stop, fault):
    with pytest.raises(TypeError, match=f"the kernel total was given other types: {fault} is"):
        total(window, stop)


def test_a_kernel_cannot_allocate():
    @kernel
    def allocating(count: int) -> float:
        return float(len(np.empty(count)))

    with pytest.raises(NumbaError, match="empty"):
        allocating(1)
    assert template(allocating.py_func)(1) == 1.0


def test_a_kernel_must_declare_its_types():
    def vague(values: np.ndarray) -> None: ...
    def bare(values) -> None: ...

    with pytest.raises(TypeError, match=r"vague declares no signature: .*ndarray"):
        kernel(vague)(np.zeros(1))
    with pytest.raises(TypeError, match="'values' has no annotation"):
        kernel(bare)(np.zeros(1))


def test_a_type_variable_is_chosen_once_and_a_union_each_time():
    @kernel
    def copy(source: NDArray[Bits], target: Matrix[Bits], counts: Int64s | Floats) -> tuple[int, bool]:
        target[1, 0] = source[0]
        return len(counts), True

    assert len(copy.signatures) == 8
    target = np.zeros((2, 1), np.uint16)
    assert copy(np.ones(1, np.uint16), target, np.zeros(3)) == (3, True)
    assert target.tolist() == [[0], [1]]
    with pytest.raises(TypeError, match="other types"):
        copy(np.ones(1, np.uint8), target, np.zeros(3))


def test_a_generic_named_tuple_takes_its_argument():
    @kernel
    def first(scaled: Scaled[np.float64]) -> float:
        return scaled.values[0] * scaled.factor

    real = np.dtype(float)
    assert first.signatures == [Signature((TupleType(Scaled, (ArrayType(real, 1), real)),), real)]
    assert first(Scaled(np.ones(1), 3)) == 3.0


def applying(function):
    @template
    def apply(window):
        return function(total(window, 3))

    return apply


def test_closures_are_cached_apart_and_may_call_kernels():
    window = Window(np.arange(5, dtype=np.uint32), 0)

    def times(factor):
        return applying(inline(lambda number: factor * number))

    assert [times(2)(window), times(3)(window)] == [6, 9]
    assert (again := times(2))(window) == again.py_func(window) == 6
    assert sum(again.dispatcher.stats.cache_hits.values()) == 1


def test_cached_code_follows_the_order_of_a_named_tuples_fields():
    def read(names):
        return template(lambda pair: pair.left)(NamedTuple("Pair", [(name, int) for name in names])(1, 2))

    assert (read(["left", "right"]), read(["right", "left"])) == (1, 2)


def test_a_kernel_is_pickled_by_name():
    from shoal.formats.text.tokenizer import split_fields

    assert pickle.loads(pickle.dumps(split_fields)) is split_fields


def test_numba_is_imported_at_the_first_call_that_is_not_precompiled(monkeypatch):
    monkeypatch.setenv("SHOAL_CPU", "host")
    script = """
import sys
import shoal.formats.text.tokenizer, shoal.graph.storage.store, shoal.graph.ids.numbering
from shoal.graph.partition.methods import hashed_parts, _hash_indexes
assert _hash_indexes.signatures and not {"numba", "llvmlite"} & set(sys.modules)
assert hashed_parts(slice(0, 3), 7).tolist() == [6, 3, 4] and "numba" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_kernel_compiles_from_its_declaration_alone():
    kernels = list(all_kernels())
    assert "split_fields" in [listed.__name__ for listed in kernels]
    for listed in kernels:
        for signature in listed.signatures:
            listed.compile(numba_signature(signature).args)
        assert len(listed.dispatcher.overloads) == len(listed.signatures)
