"""A small job starts with unoptimised code, and nothing but its speed shows that."""

import math
import os
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import networkx as nx
import pytest
from differential import DRAWERS, compare_drawn
from effort import scaled
from graphs import Setup, answers, under

import shoal
from shoal.graph.tuning import Tuning
from shoal.jit.kernel import Template
from shoal.jit.program import NativeProgram
from shoal.jit.tiers import _WarmingCode
from shoal.runtime.events import listening

EXAMPLES = Path(__file__).parents[2] / "examples"
RING = [(vertex, (vertex + 1) % 9, 1.0 + vertex) for vertex in range(9)]


def ring():
    return shoal.Graph(dict(zip(("source", "target", "weight"), zip(*RING, strict=True), strict=True)))


def distance(label):
    """Another label makes another program."""

    class Distance(shoal.VertexProgram[float, float]):
        combiner = min

        def initial(self, vertex):
            return math.inf * len(label)

        def compute(self, vertex, messages):
            best = min(messages, default=0.0 if vertex.index == 0 else math.inf)
            if best < vertex.value:
                vertex.value = best
                for edge in vertex.edges:
                    edge.send(best + edge.weight)
            vertex.vote_to_halt()

    return Distance()


def distances():
    peer = nx.DiGraph()
    peer.add_weighted_edges_from(RING)
    return nx.single_source_dijkstra_path_length(peer, 0)


def test_a_small_graph_runs_unoptimised_until_optimised_code_is_at_hand(tiers):
    for compile, wanted in [(None, [False]), (None, [False]), (True, [False, True]), (None, [False, True])]:
        assert answers(ring().run(distance("small"), compile=compile)) == distances()
        assert tiers() == wanted


def test_a_large_graph_is_optimised_from_the_start(tiers):
    with under(Setup(1, Tuning(unoptimised_size=2 * len(RING)))):
        assert answers(ring().run(distance("large"))) == distances()
    assert answers(ring().run(distance("large"))) == distances()
    assert tiers() == [True]


def test_hot_code_is_replaced_and_nothing_runs_twice(tiers, monkeypatch):
    class Adding(shoal.VertexProgram[list[int], int]):
        def initial(self, vertex):
            return [vertex.index]

        def master(self, control):
            seen.append((control.superstep, tiers()))

        def compute(self, vertex, messages):
            vertex.value.extend(messages)
            if vertex.superstep < 3:
                vertex.send_to_neighbors(vertex.value[-1])
            vertex.vote_to_halt()

    seen, heard = [], []
    monkeypatch.setattr(Template, "hot_seconds", 1e-9)
    with listening(heard.append):
        found = answers(ring().run(Adding()))
    assert found == {vertex: [(vertex - back) % 9 for back in range(4)] for vertex in range(9)}
    assert seen == [(0, [False]), *((superstep, [False, True]) for superstep in range(1, 5))]
    stages = [progress.stage for progress in heard]
    assert "compiling" in stages[stages.index("running") :]


def test_a_long_run_of_thin_supersteps_returns_for_optimised_code(tiers, monkeypatch):
    class Token(shoal.VertexProgram[int, int]):
        combiner = max

        def initial(self, vertex):
            return 0

        def compute(self, vertex, messages):
            if messages or vertex.index == vertex.superstep == 0:
                vertex.value += 1
                if vertex.superstep < 899:
                    vertex.send_to_neighbors(1)
            vertex.vote_to_halt()

    heard, graph = [], shoal.Graph([(vertex, (vertex + 1) % 100) for vertex in range(100)])
    monkeypatch.setattr(Template, "hot_seconds", 0.01)
    with listening(heard.append):
        assert answers(graph.run(Token())) == dict.fromkeys(range(100), 9)
    assert tiers() == [False, True]
    # Only optimised code runs on from one superstep to the next.
    starts = [progress.done for progress in heard if progress.stage == "running"]
    assert starts == [*range(len(starts))] and len(starts) <= 201


@pytest.mark.parametrize("model", ["pregel", "gas"])
def test_a_long_superstep_does_not_stay_unoptimised(tiers, monkeypatch, model):
    class Squares(shoal.VertexProgram[int, int]):
        def initial(self, vertex):
            return 0

        def compute(self, vertex, messages):
            vertex.value = vertex.index**2
            vertex.vote_to_halt()

    class Applied(shoal.GASProgram[int, int]):
        combiner = max

        def initial(self, vertex):
            return 0

        def gather(self, vertex, edge, neighbor):
            return 0

        def apply(self, vertex, total):
            return vertex.index**2

    sizes, call = [], _WarmingCode.__call__

    def watched(code, *given):
        if code.is_unoptimised and isinstance(given[0], NativeProgram):
            _, _, numbers, *more = given
            sizes.append(more[1] - more[0] if more and model == "pregel" else len(numbers))
        return call(code, *given)

    monkeypatch.setattr(Template, "hot_seconds", 1e-9)
    monkeypatch.setattr(_WarmingCode, "__call__", watched)
    found = answers(ring().run(Squares() if model == "pregel" else Applied(), max_supersteps=1))
    assert found == {vertex: vertex**2 for vertex in range(9)}
    assert sizes == [1, 1]


def test_gas_and_searches_start_unoptimised(tiers):
    class Reach(shoal.GASProgram[int, int]):
        combiner = max

        def initial(self, vertex):
            return vertex.index

        def gather(self, vertex, edge, neighbor):
            return neighbor.value

        def apply(self, vertex, total):
            return max(vertex.value, total or 0)

        def scatter(self, vertex, edge, neighbor):
            return vertex.value > neighbor.value

    @dataclass
    class Halving(shoal.SearchProblem[int]):
        sense = "min"

        def root(self):
            return 100

        def bound(self, node):
            return 0

        def objective(self, node):
            return node

        def branch(self, node):
            if node > 3:
                yield node // 2

    for schedule in ("sync", "priority"):
        assert answers(ring().run(Reach(), schedule=schedule)) == dict.fromkeys(range(9), 8)
    assert shoal.solve(Halving()).objective == 3
    assert [tiers(name) for name in ("_apply_all", "_drain", "explore")] == [[False], [True], [False]]
    assert shoal.solve(Halving(), time_limit=60).objective == 3
    assert tiers("explore") == [False, True]


def of_index(function, value_type=int):
    class OfIndex(shoal.VertexProgram[value_type, int]):
        def initial(self, vertex):
            return function(vertex.index)

        def compute(self, vertex, messages):
            vertex.vote_to_halt()

    return OfIndex()


def test_it_stops_where_optimised_code_does_though_python_would_go_on(tiers):
    program, errors = of_index(lambda index: (index << 62) // 2**10), []
    for compile in (None, True):
        with pytest.raises(shoal.ProgramError, match=r"at vertex 2 .* more than 64 bits") as raised:
            ring().run(program, compile=compile)
        errors.append(str(raised.value))
    assert errors[0] == errors[1]
    assert tiers("initialise") == [False, True]


def test_types_that_the_compiler_finds_are_the_same(tiers):
    program = of_index(lambda index: [0.5] if index > 100 else [index], list)
    first, second = (ring().run(program, compile=compile).to_arrow() for compile in (None, True))
    assert first.equals(second)
    assert set(tiers("initialise")) == {False, True}


def test_what_does_not_compile_is_still_refused(tiers):
    with pytest.warns(
        shoal.ShoalWarning, match=r"runs interpreted.*test_tiers.py, line \d+.*cannot hold both"
    ):
        assert answers(ring().run(of_index(lambda index: len([index, "a"])))) == dict.fromkeys(range(9), 2)


def test_a_recursion_goes_as_deep(tiers):
    def depth(left):
        return 0 if left == 0 else 1 + max([depth(left - 1), 0])

    def deepest(compile):
        fits, fails = 1, 1 << 20
        while fails - fits > fits // 8:
            middle = (fits + fails) // 2
            try:
                ring().run(Deep(middle), compile=compile)
                fits = middle
            except shoal.ProgramError:
                fails = middle
        return fits

    @dataclass
    class Deep(shoal.VertexProgram[int, int]):
        levels: int

        def initial(self, vertex):
            return depth(self.levels)

        def compute(self, vertex, messages):
            vertex.vote_to_halt()

    assert 1000 < deepest(None) == deepest(True) < 1 << 19


@pytest.mark.parametrize("kind", DRAWERS)
def test_drawn_functions_agree_with_python(kind, monkeypatch):
    monkeypatch.setattr(Template, "hot_seconds", math.inf)
    endings = sum((compare_drawn(kind, 9000 + seed, quickly=True) for seed in range(scaled(12))), Counter())
    assert endings["same answer"] > 30, endings


def test_a_new_process_loads_only_what_the_program_needs(tmp_path):
    """Storing the tuple needs a cast that is registered only while the program is being compiled."""
    script = f"""
import runpy, sys, shoal
from shoal.jit.precompiled.stored import LEVELS, read_level

class Pairs(shoal.VertexProgram[tuple[int, int], int]):
    def initial(self, vertex):
        return tuple(vertex.index + step for step in range(2))

    def compute(self, vertex, messages):
        vertex.vote_to_halt()

graph = shoal.read_graph({str(EXAMPLES / "ferries.csv")!r})
distance = runpy.run_path({str(EXAMPLES / "distance.py")!r})["Distance"]
print(graph.run(distance("Anchorhead")).to_arrow()["value"][1])
print(graph.run(Pairs(), compile=True).to_arrow().num_rows)
print("numba.np.linalg" in sys.modules and all(map(read_level, LEVELS)))
"""
    variables = {name: it for name, it in os.environ.items() if name != "SHOAL_CPU"}
    command = [sys.executable, "-W", "error", "-c", script]
    done = subprocess.run(
        command, env=variables | {"SHOAL_CACHE_DIR": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.stdout.split() == ["25.0", "7", "False"], done.stderr


def test_print_is_refused_by_name_when_a_library_has_replaced_it(monkeypatch):
    monkeypatch.setattr("builtins.print", lambda *words: sys.stdout.write(" ".join(map(str, words))))
    with pytest.raises(shoal.CompileError, match=r"print\(\) needs the interpreter"):
        ring().run(of_index(lambda index: print(index) or 1), compile=True)
