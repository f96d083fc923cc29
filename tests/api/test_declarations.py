"""An algorithm's one declaration gives its method, its docstring, its command and its entry in the manual."""

import doctest
import inspect
import pydoc
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import pytest
from click.testing import CliRunner

import shoal
from shoal.api.built_in import ALGORITHMS
from shoal.api.built_in.declaration import Flag, algorithm
from shoal.api.built_in.parameters import Start
from shoal.cli.algorithms import command_for
from shoal.cli.command import Command

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("declared", ALGORITHMS, ids=lambda declared: declared.name)
def test_the_example_runs_and_gives_the_declared_columns(declared, monkeypatch):
    method, answers = getattr(shoal.Graph, declared.name), []

    def recorded(*arguments, **keywords):
        answers.append(method(*arguments, **keywords))
        return answers[-1]

    monkeypatch.setattr(shoal.Graph, declared.name, recorded)
    (example,) = doctest.DocTestFinder().find(method, globs={"shoal": shoal})
    assert doctest.DocTestRunner().run(example).failed == 0
    assert declared.definition and isinstance(answers[0], float) == (declared.returns == "float")
    if declared.returns in ("Result", "Table") and declared.columns:
        assert tuple(answers[0].columns) == declared.columns
    elif declared.returns == "Graph":
        assert tuple(answers[0].edges.columns[: len(declared.columns)]) == declared.columns


def test_the_manuals_tables_are_current():
    for page, text in runpy.run_path(ROOT / "docs" / "generate.py")["current_pages"]().items():
        assert page.read_text(encoding="utf-8") == text, "run `make docs`"


def test_help_shows_plain_types_and_every_section():
    assert str(inspect.signature(shoal.Graph.hits)).startswith(
        "(self, *, tolerance: float = 1e-10, max_iterations: int = 5000, weighted: bool | None = None)"
    )
    words = " ".join(pydoc.plain(pydoc.render_doc(shoal.Graph.pagerank)).split())
    parts = "Parameters", "damping The chance of", "Returns", "The columns `id`, `rank`", "Raises", "Examples"
    assert sorted(parts, key=words.index) == list(parts)


def test_a_new_declaration_is_a_command(tmp_path, monkeypatch):
    @algorithm("id", "hops")
    def within(
        self,
        start: Start,
        *,
        most_hops: Annotated[int, "Go no further."] = 1,
        forwards: Annotated[bool, "Follow the edges."] = True,
    ) -> "Result":  # noqa: F821
        """Find the vertices near a start."""
        return self.bfs(start, direction="out" if forwards else "in").filter(f"hops <= {most_hops}")

    monkeypatch.setattr(shoal.Graph, "within", within, raising=False)
    app = Command(command_for(within.algorithm))
    (path := tmp_path / "edges.txt").write_text("1 2\n2 3\n3 4\n")

    def output(flags):
        return " ".join(CliRunner().invoke(app, [str(path), *flags.split()]).stdout.split())

    assert output("--start 1") == "id,hops 1,0 2,1"
    assert output("--start 4 --most-hops 2 --no-forwards") == "id,hops 2,2 3,1 4,0"
    assert "Find the vertices near a start: id, hops." in output("--help")


def test_a_lazy_table_and_flags_that_share_names_with_the_graphs(tmp_path, monkeypatch):
    @algorithm(other_tables={"edges": "Write the edges instead."})
    def into(
        self,
        target: Annotated[object, "An id.", Flag(name="--to", takes="id")],
        *,
        where: Annotated[str, "A condition on the answer.", Flag(takes="sql")] = "true",
        among: Annotated[object, "A Table of ids.", Flag(takes="table")] = None,
        invalid: Annotated[str, "What to do with an unknown id."] = "error",
    ) -> "Table":  # noqa: F821
        """Find the vertices that reach a target."""
        rows = self.bfs(target, direction="in").filter(where).with_columns(invalid=f"'{invalid}'")
        rows = rows if among is None else rows.join(among, on="id")
        rows.edges = self.edges
        return rows

    monkeypatch.setattr(shoal.Graph, "into", into, raising=False)
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text("b,a\n2,1\n3,2\n")
    Path("some.csv").write_text("id\n1\n")

    def output(flags):
        arguments = f"edges.csv --source a --target b --to 3 {flags}".split()
        return " ".join(CliRunner().invoke(Command(command_for(into.algorithm)), arguments).output.split())

    assert output("--where hops=1 --invalid drop") == "id,hops,invalid 2,1,drop"
    assert output("--among some.csv") == "id,hops,invalid 1,2,error"
    assert output("--edges") == "source,target 1,2 2,3"
    assert (output("--count"), output("--edges --count")) == ("3", "2")
    assert "filter hops=1" in output("--where hops=1 --explain")
    assert "--count prints no rows" in output("--count -o rows.csv")


def test_a_parameter_needs_its_help():
    def spread(self, rounds: int = 1) -> float: ...

    with pytest.raises(TypeError, match="rounds of spread must be Annotated"):
        algorithm()(spread)


def test_commands_need_no_docstrings():
    code = "from shoal.cli.commands import app; app(['pagerank', '--help'])"
    assert "--damping" in subprocess.check_output([sys.executable, "-B", "-OO", "-c", code], text=True)
