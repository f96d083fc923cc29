"""A program is compiled while its graph is read."""

import math
from dataclasses import dataclass

import pytest
from click.testing import CliRunner
from graphs import answers
from processes import until

import shoal
from shoal.cli import program_file
from shoal.cli.commands import app
from shoal.graph.engine.ahead import compiling_ahead
from shoal.graph.engine.run import Schedule
from shoal.graph.ingest import build

EDGES = {"source": ["a", "b", "a"], "target": ["b", "c", "c"], "weight": [1.0, 2.0, 5.0]}


@dataclass
class Routes(shoal.VertexProgram[float, float]):
    starts: set[shoal.VertexId]
    combiner = min

    def initial(self, vertex):
        return math.inf

    def compute(self, vertex, messages):
        best = 0.0 if vertex.id in self.starts else min(messages, default=math.inf)
        if best < vertex.value:
            vertex.value = best
            for edge in vertex.edges:
                edge.send(best + edge.weight)
        vertex.vote_to_halt()


class Senders(shoal.GASProgram[list, list]):
    combiner = sum

    def initial(self, vertex):
        return []

    def gather(self, vertex, edge, neighbor):
        return [neighbor.index]

    def apply(self, vertex, total):
        return sorted(total or [])

    def scatter(self, vertex, edge, neighbor):
        return False


@pytest.mark.parametrize(
    ("program", "schedule", "kernel", "wanted"),
    [
        (Routes({"a"}), "sync", "compute", {"a": 0, "b": 1, "c": 3}),
        (Senders(), "fifo", "_drain", {"a": [], "b": [0], "c": [0, 1]}),
    ],
)
def test_the_run_finds_its_code(tiers, program, schedule, kernel, wanted):
    with compiling_ahead(program, Schedule(schedule)):
        graph = shoal.Graph(EDGES)
    assert tiers(kernel) == [True]
    assert answers(graph.run(program, schedule=schedule)) == wanted
    assert tiers(kernel) == [True]


def test_it_learns_that_the_graph_has_no_weights(tiers):
    with compiling_ahead(Routes({"a"}), Schedule()):
        graph = shoal.Graph(EDGES, weight=False)
    assert answers(graph.run(Routes({"a"}))) == {"a": 0, "b": 1, "c": 1}
    assert tiers() == [True]


def test_only_the_run_reports_a_fault(tiers):
    class Printing(Routes):
        def initial(self, vertex):
            print(end="")
            return math.inf

    with compiling_ahead(Printing({"a"}), Schedule()):
        graph = shoal.Graph(EDGES)
    with pytest.warns(shoal.ShoalWarning, match=r"line \d+ .*print\(\) needs the interpreter") as warned:
        assert answers(graph.run(Printing({"a"}))) == {"a": 0, "b": 1, "c": 3}
    assert len(warned) == 1
    with compiling_ahead(Routes({"z"}), Schedule()), pytest.raises(shoal.InputError, match="'z'"):
        graph.run(Routes({"z"}))


def test_a_program_that_reads_columns_waits_for_their_types(tiers):
    class Heaviest(shoal.VertexProgram[float, float]):
        def initial(self, vertex):
            return max([edge.data.weight for edge in vertex.edges], default=0.0)

        def compute(self, vertex, messages):
            vertex.vote_to_halt()

    with compiling_ahead(Heaviest(), Schedule()):
        graph = shoal.Graph(EDGES)
    assert not tiers("initialise")
    assert answers(graph.run(Heaviest(), compile=True)) == {"a": 5, "b": 2, "c": 0}


@pytest.mark.parametrize("is_large", [True, False])
def test_the_command_compiles_while_it_reads_a_large_input(tiers, monkeypatch, tmp_path, is_large):
    (folder := tmp_path / "edges").mkdir()
    for part in "ab":
        (folder / f"{part}.csv").write_text(f"source,target\n{part},c\n")
    (tmp_path / "degrees.py").write_text(
        "import shoal\n"
        "class Degrees(shoal.VertexProgram[int, int]):\n"
        f"    def initial(self, vertex): return vertex.in_degree + {is_large}\n"
        "    def compute(self, vertex, messages): vertex.vote_to_halt()\n"
    )
    read_edges = build._read_edges

    def read_slowly(*arguments, **named):
        until(lambda: bool(tiers()) == is_large)
        return read_edges(*arguments, **named)

    monkeypatch.setattr(build, "_read_edges", read_slowly)
    monkeypatch.setattr(program_file, "_LARGE_BYTES", 36 if is_large else 37)
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    done = CliRunner().invoke(app, ["run", str(tmp_path / "degrees.py"), str(folder)], catch_exceptions=False)
    assert done.stdout.split() == [
        "id,value",
        *(f"{id},{it + is_large}" for id, it in zip("abc", (0, 0, 2), strict=True)),
    ]
    assert tiers() == [is_large]
