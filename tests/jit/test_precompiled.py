"""Entries take just the types that they were compiled for, and only while the sources are unchanged."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import shoal
from shoal.graph.primitives.neighbor_reduce import _kernel_for, _WeightedSum
from shoal.graph.primitives.sweeps import _Lightest
from shoal.jit.frames import frame
from shoal.jit.intrinsics import atomic_load, atomic_store
from shoal.jit.kernel import generic_kernel, kernel, template
from shoal.jit.precompiled.compiling import compile_declared, compile_for
from shoal.jit.precompiled.loading import LoadedEntry, fitting_levels
from shoal.jit.precompiled.naming import name_of
from shoal.jit.precompiled.stored import LEVELS, read_level
from shoal.jit.signatures import Int64s, Matrix, UInt32s

OTHER = object()


class Part(NamedTuple):
    items: UInt32s
    first: int


class Twin(NamedTuple):
    items: UInt32s
    first: int


@kernel
def weigh(part: Part, table: Matrix[np.float64], scale: float, is_negative: bool) -> tuple[float, int]:
    if part.first < 0:
        raise IndexError("before the first")
    total = 0.0
    for place in range(part.first, len(part.items)):
        total += scale * table[part.items[place], table.shape[1] - 1]
    return -total if is_negative else total, len(table)


def loaded(entries, level=None):
    return LoadedEntry(entries[level or fitting_levels()[0]]).or_else(lambda *given, **named: OTHER)


@pytest.fixture(scope="module")
def weighing():
    return compile_declared(weigh, *weigh.signatures)


ITEMS, TABLE = np.array([2, 0, 1, 1], np.uint32), np.arange(12.0).reshape(3, 4)
USUAL = {"part": Part(ITEMS, 1), "table": TABLE, "scale": 0.5, "is_negative": True}


def call(function, **changes):
    return function(*(USUAL | changes).values())


@pytest.mark.parametrize("level", fitting_levels())
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"scale": 3},
        {"scale": np.float32(0.25), "is_negative": np.False_},
        {"part": Part(ITEMS, np.uint8(2))},
        {"part": Part(ITEMS[:0], 0)},
        {"part": Part(np.frombuffer(ITEMS.tobytes(), np.uint32), 0)},
        {"table": TABLE.view(np.memmap)},
        {"table": TABLE[:, :1].copy()},
    ],
)
def test_an_entry_gives_what_python_does(weighing, level, changes):
    assert call(loaded(weighing, level), **changes) == call(weigh.py_func, **changes)


@pytest.mark.parametrize(
    "changes",
    [
        {"part": Twin(ITEMS, 1)},
        {"part": (ITEMS, 1)},
        {"part": Part(ITEMS.astype(np.int32), 1)},
        {"part": Part(ITEMS.astype(np.uint64), 1)},
        {"part": Part(ITEMS.astype(">u4"), 1)},
        {"part": Part(ITEMS[::2], 1)},
        {"part": Part(np.zeros(17, np.uint8)[1:].view(np.uint32), 1)},
        {"part": Part(ITEMS.tolist(), 1)},
        {"part": Part(ITEMS, 1.0)},
        {"part": Part(ITEMS, True)},
        {"part": Part(ITEMS, 2**63)},
        {"table": TABLE.T},
        {"table": TABLE.ravel()},
        {"table": None},
        {"scale": "1"},
        {"is_negative": 1},
        {"one more": 1},
    ],
)
def test_other_types_are_passed_on(weighing, changes):
    assert call(loaded(weighing), **changes) is OTHER
    assert not call(LoadedEntry(weighing[fitting_levels()[0]]).accepts, **changes)


def test_keywords_are_passed_on(weighing):
    assert loaded(weighing)(**USUAL) is OTHER
    assert loaded(weighing)(*USUAL.values(), **{}) == call(weigh.py_func)  # noqa: PIE804


def test_an_error_has_its_class_and_message_and_no_call_keeps_a_reference(weighing):
    function, part = loaded(weighing), Part(ITEMS, -1)
    before = [sys.getrefcount(it) for it in (ITEMS, TABLE, part, Part)]
    for _ in range(10):
        with pytest.raises(IndexError, match="before the first"):
            call(function, part=part)
        assert call(function) != call(function, scale=None)
    assert [sys.getrefcount(it) for it in (ITEMS, TABLE, part, Part)] == before


def test_a_generic_kernel_takes_only_frames_and_numbers_of_the_types_it_was_shown():
    @generic_kernel
    def store(run, number):
        run.cells[0] = number

    def frame_of(**fields):
        return frame(fields, native=True)

    cells = np.zeros(1, np.int64)
    function = loaded(compile_for(store, (frame_of(cells=np.ones(5, np.int64)), 1)))
    assert function(frame_of(cells=cells), 7) is None and cells[0] == 7
    others = frame_of(cells=cells.view(float)), frame_of(size=1, cells=cells), cells
    assert [function(other, 8) for other in others] == [OTHER] * 3
    assert function(frame_of(cells=cells), np.uint64(8)) is OTHER and cells[0] == 7


def test_an_entry_may_allocate():
    @template
    def squares(count):
        made = np.zeros(count, np.int64)
        for place in range(count):
            made[place] = place * place
        return made[count // 2]

    assert loaded(compile_for(squares, (1,)))(10) == 25


def test_an_entry_lets_other_threads_run():
    @kernel
    def wait(flags: Int64s) -> bool:
        atomic_store(flags, 0, 1)
        tries = 1 << 36
        while tries and not atomic_load(flags, 1):
            tries -= 1
        return tries > 0

    def answer():
        while not flags[0]:
            pass
        flags[1] = 1

    function, flags = loaded(compile_declared(wait, *wait.signatures)), np.zeros(2, np.int64)
    threading.Thread(target=answer, daemon=True).start()
    assert function(flags) is True


def test_a_name_tells_closures_apart_and_nothing_of_a_users_has_one():
    class Own(_Lightest):
        def finish(self, vertex, total):
            return 1.0

    summing, lightest, own = (name_of(_kernel_for(it).py_func) for it in (_WeightedSum, _Lightest, Own))
    assert summing and lightest and summing != lightest
    assert own is None and name_of(weigh.py_func) is None


@pytest.mark.skipif(not all(map(read_level, LEVELS)), reason="run `make precompile`")
class TestACopyOfThePackage:
    SCRIPT = """
import sys
from shoal.graph.partition import methods
{}
print(methods.hashed_parts(slice(0, 3), 7).tolist(), "numba" in sys.modules)
"""

    @pytest.fixture
    def package(self, tmp_path):
        return shutil.copytree(Path(shoal.__file__).parent, tmp_path / "shoal")

    def run(self, package, step="", **variables):
        command = [sys.executable, "-c", self.SCRIPT.format(step)]
        return subprocess.check_output(
            command, cwd=package.parent, env=os.environ | variables, text=True
        ).strip()

    @pytest.mark.parametrize("cpu", ["", *fitting_levels(), "host"])
    def test_numba_is_needed_only_for_the_host(self, package, cpu):
        assert self.run(package, SHOAL_CPU=cpu) == f"[6, 3, 4] {cpu == 'host'}"

    def test_a_processor_without_a_feature_gets_the_baseline(self, package):
        step = "import llvmlite.binding; llvmlite.binding.get_host_cpu_features = dict"
        for level in [*LEVELS][:-1]:
            (package / "machine_code" / level).unlink()
        assert self.run(package, step) == "[6, 3, 4] False"

    def test_damaged_code_is_not_run(self, package):
        for file in (package / "machine_code").iterdir():
            file.write_bytes(file.read_bytes()[:-1000] + bytes(1000))
        assert self.run(package) == "[6, 3, 4] True"

    EDIT = """
from pathlib import Path
file = Path(methods.__file__).parents[2] / "jit/random.py"
file.write_text(file.read_text() + "\\n@inline\\ndef mix(word):\\n    return to_word(word)\\n")
"""

    def test_an_edit_of_a_helper_in_another_module_takes_effect(self, package):
        exec(self.EDIT.replace("methods.__file__", repr(f"{package}/graph/partition/methods.py")))
        parts, uses_numba = self.run(package).rsplit(" ", 1)
        assert parts != "[6, 3, 4]" and uses_numba == "True"

    def test_so_does_an_edit_that_is_reloaded(self, package):
        reload = "from importlib import reload; reload(sys.modules['shoal.jit.random']); reload(methods)"
        printed = self.run(package, f"methods.hashed_parts(slice(0, 3), 7){self.EDIT}{reload}")
        assert printed == self.run(package) and not printed.startswith("[6, 3, 4]")
