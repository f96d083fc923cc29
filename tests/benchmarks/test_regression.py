"""The comparison of two checkouts."""

import ast
import sys
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa
import pytest

from benchmarks.harness import regression
from benchmarks.harness.regression import Run, alternate, batches
from benchmarks.harness.timing import Timing
from benchmarks.inputs import catalog
from benchmarks.suites import GROUPS, ROWS

NAMED = {row.name: row for row in ROWS}


def side(seconds, *, cold_seconds=None, answer=1.0, log=None):
    def run(*, is_first):
        if log is not None:
            log.append(seconds)
        is_cold = is_first and cold_seconds is not None
        table = pa.table({"modularity": [answer]})
        return Run(Timing(cold_seconds if is_cold else seconds, table), is_warm=not is_cold)

    return run


@pytest.mark.parametrize(
    ("new", "old", "rounds", "is_slower"),
    [
        (0.01, 0.01, 21, False),
        (0.25, 0.25, 8, False),
        (3, 3, 2, False),
        (3.3, 3, 5, True),
        (20, 20, 1, False),
        (22, 20, 2, True),
    ],
)
def test_short_rows_and_slower_ones_get_more_rounds(new, old, rounds, is_slower):
    outcome = alternate(NAMED["bfs"], side(new), side(old), 1)
    assert outcome.ratios == [new / old] * rounds
    assert ("SLOWER" in str(outcome)) == is_slower


def test_a_cold_round_counts_for_neither_side_and_they_take_turns_to_go_first():
    log = []
    outcome = alternate(NAMED["bfs"], side(3, cold_seconds=60, log=log), side(4, log=log), 3)
    assert (outcome.new, outcome.old) == ([3] * 3, [4] * 3)
    assert log == [3, 4, 4, 3, 3, 4, 4, 3]


@pytest.mark.parametrize(
    ("row", "answer", "agrees"),
    [("bfs", 1.0, True), ("bfs", 1.001, False), ("communities", 1.1, True), ("communities", 0.9, False)],
)
def test_answers_are_compared(row, answer, agrees):
    outcome = alternate(NAMED[row], side(3, answer=answer), side(3), 1)
    assert (outcome.disagreement is None) == agrees


def test_a_graph_is_built_once_and_the_same_work_is_timed_once():
    names = "pagerank-graphblas", "pagerank-networkit", "bfs-grid", "gas"
    found = [[[row.name for row in twins] for twins in batch] for batch in batches([*map(NAMED.get, names)])]
    assert found == [[["pagerank-graphblas", "pagerank-networkit"], ["gas"]], [["bfs-grid"]]]


def test_all_graphs_leaves_out_the_largest():
    inputs = {row.input for row in GROUPS["all-graphs"]}
    assert "grid.parquet" in inputs and not inputs & {"rmat-large", "rmat-huge"}


def test_what_the_other_interpreter_runs_uses_only_public_names():
    starts = "harness.calls", "harness.nodes", "jobs.shoal_calls", "peers.networkx"
    waiting, seen = {f"benchmarks.{name}" for name in starts}, set()
    while waiting:
        seen.add(module := waiting.pop())
        spec = find_spec(module)
        for node in ast.walk(ast.parse(Path(spec.origin).read_text())):
            if not isinstance(node, ast.ImportFrom):
                continue
            assert not node.module.startswith("shoal."), module
            if node.module.startswith("benchmarks"):
                is_package = find_spec(node.module).submodule_search_locations
                names = {f"{node.module}.{name.name}" for name in node.names} if is_package else {node.module}
                waiting |= names - seen


def test_the_old_side_runs_the_other_interpreters_shoal(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(catalog, "DATA", tmp_path)
    monkeypatch.setattr(regression, "DATA", tmp_path)
    (tmp_path / "python").symlink_to(sys.executable)
    (tmp_path / "shoal").write_text("#!/bin/sh\necho 'the old one is broken' >&2; exit 1")
    (tmp_path / "shoal").chmod(0o755)
    monkeypatch.setattr(regression.Checkout, "locate", lambda checkout: "somewhere")
    inputs = catalog.Inputs(catalog.SIZES["small"])
    with pytest.raises(SystemExit, match="help"):
        regression.run_against(str(tmp_path / "python"), [NAMED["help"]], inputs, 1)
    printed = capfd.readouterr()
    assert "help  FAILED" in printed.out and "the old one is broken" in printed.err
