"""A program or a search is compiled once for a cluster of like machines, which share no cache folder."""

import os
import random
import signal
import warnings
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from clusters import this_node
from processes import all_end, note, notes
from search.test_solve import EAGER, Knapsack, random_knapsack, tuned

import shoal
from shoal.jit.code_store import cache_folder

EDGES = [(vertex, (3 * vertex + 1) % 50) for vertex in range(50)]
#: The kernel that calls a vertex program's `compute`, and the one that calls a problem's methods.
COMPUTE, EXPLORE = "compute", "explore"


@dataclass(frozen=True)
class Spy:
    """Gives each process that unpickles it a cache folder of its node's, and lists what it compiles."""

    folder: Path
    source: Path
    can_write: bool = True
    kills_first: bool = False

    def __reduce__(self):
        return _installed, (Spy, *vars(self).values())

    def compilers(self, kernel):
        return notes(self.folder / kernel)

    def install(self):
        from numba.core import event

        from shoal.jit import code_store

        if str(os.getpid()) in notes(self.folder / "processes"):
            return
        note(self.folder / "processes")
        os.environ["SHOAL_CACHE_DIR"] = str(self.folder / f"cache-{this_node()}")
        read, began = code_store._read, (self.folder / "began").stat().st_mtime

        def read_or_inherit(path):
            """What was cached before the test, such as Shoal's own kernels, is not compiled again."""
            older = self.source / path.name
            return read(older if older.exists() and older.stat().st_mtime < began else path)

        code_store._read = read_or_inherit
        if not self.can_write:
            code_store.make_private = _refuse
        spy = self

        class Listener(event.Listener):
            def on_start(self, started):
                name = started.data["dispatcher"].py_func.__name__
                if name in (COMPUTE, EXPLORE) and note(spy.folder / name) == 1 and spy.kills_first:
                    os.kill(os.getpid(), signal.SIGKILL)

            def on_end(self, ended):
                pass

        event.register("numba:compile", Listener())


def _installed(cls, *fields):
    (spy := cls(*fields)).install()
    return spy


def _refuse(folder):
    raise PermissionError(folder)


@pytest.fixture
def new_spy(ray_cluster, tmp_path):
    """The processes that it changes end with the test, so its Engine has limits, and a group, of its own."""
    (tmp_path / "began").touch()
    with shoal.Engine(cluster=ray_cluster.address, memory="999MB"):
        yield lambda **options: Spy(tmp_path, cache_folder(), **options)
    for process in notes(tmp_path / "processes"):
        with suppress(ProcessLookupError):
            os.kill(int(process), signal.SIGKILL)
    all_end(tmp_path / "processes")


def new_program(spy):
    """No cache has its code. Also gives its answer."""
    salt = random.SystemRandom().randrange(2**40)

    class Salted(shoal.VertexProgram[int, int]):
        combiner = sum

        def initial(self, vertex):
            return salt

        def compute(self, vertex, messages):
            vertex.value += sum(messages)
            if vertex.superstep == 0:
                vertex.send_to_neighbors(1)
            vertex.vote_to_halt()

    (program := Salted()).spy = spy
    return program, [salt + sum(target == vertex for _, target in EDGES) for vertex in range(50)]


def values(program, **options):
    return shoal.Graph(EDGES).run(program, **options).to_arrow()["value"].to_pylist()


@pytest.mark.parametrize("can_write", [True, False])
def test_one_worker_compiles_a_program(new_spy, can_write):
    program, expected = new_program(spy := new_spy(can_write=can_write))
    assert values(program, compile=True) == expected
    assert len(notes(spy.folder / "processes")) == 2 and len(spy.compilers(COMPUTE)) == 1


def test_the_death_of_the_compiling_worker_holds_nobody_up(new_spy):
    program, expected = new_program(spy := new_spy(kills_first=True))
    assert values(program, compile=True) == expected
    assert len(set(spy.compilers(COMPUTE))) == len(spy.compilers(COMPUTE)) == 2


def test_a_program_that_does_not_compile_is_told_so_as_on_one_machine(new_spy):
    salt = random.SystemRandom().randrange(2**40)

    class Curious(shoal.VertexProgram[int, int]):
        def initial(self, vertex):
            return salt

        def compute(self, vertex, messages):
            vertex.value += len(os.listdir("/proc/self/fd")) > 0
            vertex.vote_to_halt()

    def complaints():
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert values(program) == [salt + 1] * 50
        with pytest.raises(shoal.CompileError) as error:
            values(program, compile=True)
        return [str(warning.message) for warning in caught], str(error.value)

    (program := Curious()).spy = spy = new_spy()
    with shoal.Engine(cluster=""):
        expected = complaints()
    assert len(expected[0]) == 1 and complaints() == expected
    assert len(set(spy.compilers(COMPUTE))) == 1


def new_problem():
    salt = random.SystemRandom().randrange(2**40)

    class Salted(Knapsack):
        def objective(self, node):
            return None if node.room == salt else node.profit

    plain = random_knapsack(9)
    return Salted(plain.weights, plain.profits, plain.capacity, 1000), plain.brute_force()


def solved(problem):
    with tuned(EAGER._replace(most_round_nodes=40, dealt_bytes=10**6)):
        return shoal.solve(problem, compile=True).objective


def test_the_workers_of_a_search_load_the_drivers_code(new_spy):
    problem, optimum = new_problem()
    problem.spy = spy = new_spy(can_write=False)
    assert solved(problem) == optimum
    assert notes(spy.folder / "processes") and not spy.compilers(EXPLORE)


def test_one_worker_compiles_a_search_that_the_driver_cannot_supply(new_spy, monkeypatch):
    """As when it has another processor."""
    monkeypatch.setattr("shoal.search.solve.sharing", lambda code: nullcontext())
    problem, optimum = new_problem()
    problem.spy = spy = new_spy(can_write=False)
    assert solved(problem) == optimum
    assert len(spy.compilers(EXPLORE)) == 1
