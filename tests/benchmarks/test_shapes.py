"""The checks and the figures of the rows against GAP, and the study of growth."""

import math

import numpy as np
import pyarrow as pa
import pytest

from benchmarks import page
from benchmarks.__main__ import run_rows
from benchmarks.harness import results
from benchmarks.harness.answers import Disagreement
from benchmarks.harness.calls import Graphs
from benchmarks.harness.compare import Comparison
from benchmarks.harness.timing import Timing
from benchmarks.inputs import catalog
from benchmarks.inputs.edges import Edges, save_numbered
from benchmarks.peers import gap
from benchmarks.studies import growth
from benchmarks.suites import GROUPS, ROWS
from shoal.api.built_in import ALGORITHMS


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "DATA", tmp_path)
    monkeypatch.setattr(catalog.Inputs, "stated_edge_count", lambda inputs, name: None)
    return catalog.Inputs(catalog.SIZES["small"])


def rendered(inputs, speedups):
    records = {
        row.name: results.record(
            row, inputs, Comparison("Peer", [Timing(1, None)], [Timing(speedup, None)], None, {}, False)
        )
        for row, speedup in speedups
    }
    return page.summary(records)


def test_no_two_rows_share_a_name():
    names = [row.name for row in ROWS]
    assert len(set(names)) == len(names)


def test_the_table_has_the_geometric_mean_of_the_fifteen(inputs):
    rows = [row for row in ROWS if row.mean]
    whole = rendered(inputs, zip(rows, [1, 2, 4] * 5, strict=True))
    assert "geometric mean of 15 rows is 2x, which meets the target of 1.25x" in whole
    some = rendered(inputs, zip(rows[:2], [2, 8], strict=True))
    assert "geometric mean of 2 of the 15 rows is 4x; the target of 1.25x needs them all" in some


@pytest.mark.parametrize(
    ("speedup", "share", "verdicts"),
    [
        (1.6, 25, "**missed:** 1.7x, under 10% serial"),
        (1.75, 14, "met: 1.7x; **missed:** under 10% serial"),
        (2.1, 0, "met: 1.7x, under 10% serial"),
    ],
)
def test_the_serial_share_follows_amdahls_law(inputs, speedup, share, verdicts):
    text = rendered(inputs, [(GROUPS["threads"][0], speedup)])
    assert f"1 s; {share}% serial" in text and f"| {speedup}x; {verdicts} |" in text


def test_gaps_rows_are_skipped_without_its_folder(inputs, monkeypatch, capsys):
    setup = results.load()["setup"]
    monkeypatch.setattr(results, "setup", lambda: setup)
    run_rows(list(GROUPS["gap"]), inputs, Graphs(), 1)
    printed = capsys.readouterr()
    assert "--gap FOLDER: gap-pagerank-rmat" in printed.err and "gap-" not in printed.out


def test_gaps_top_scores_must_be_the_highest_and_of_the_right_vertices():
    ranks = np.array([0.1, 0.3, 0.2, 0.2, 0.15, 0.05])
    gap.check_top_scores("1:0.3\n3:0.2\n2:0.20001\n4:0.15\n0:0.1\n", ranks)
    for wrong in "1:0.3\n3:0.2\n2:0.2\n4:0.15\n5:0.05\n", "1:0.3\n3:0.2\n2:0.2\n0:0.15\n4:0.1\n", "":
        with pytest.raises(Disagreement):
            gap.check_top_scores(wrong, ranks)


@pytest.mark.parametrize(
    ("ids", "stored"), [([2**62, 5, 9], [5, 9, 2**62]), (["c", "a", "bb"], [b"a", b"bb", b"c"])]
)
def test_ids_are_numbered_in_order(tmp_path, ids, stored):
    save_numbered(tmp_path / "g", pa.table({"source": ids[:2], "target": ids[1:], "weight": [2.0, 3.0]}))
    edges = Edges(tmp_path, tmp_path / "g")
    assert edges.ids.tolist() == stored
    assert edges.matrix(directed=True, weighted=True).toarray().tolist() == [[0, 3, 0], [0, 0, 0], [2, 0, 0]]


@pytest.mark.parametrize(
    ("cost", "text", "is_flagged"),
    [
        (lambda n: n / 1e5, "0.01 s at 1,000 edges, then 0.1 s (10.0x)", False),
        (lambda n: n / 1e3, "0.1 s at 100 edges, then 1 s (10.0x)", False),
        (lambda n: n**2 / 2e8, "0.005 s at 1,000 edges, then 0.5 s (100.0x)", True),
        (lambda n: n**2 / 1e10, "0.0001 s at 1,000 edges, then 0.01 s (100.0x)", False),
        (lambda n: n**2 / 1.25e7, "0.08 s at 1,000 edges, then cut off", True),
        (lambda n: n, "cut off at 10 edges", True),
        (lambda n: math.nan, "refused", False),
    ],
)
def test_growth_far_above_ten_is_flagged(cost, text, is_flagged):
    found = growth.measure(lambda size, limit: math.inf if cost(size) > limit else cost(size), 1000, 5)
    assert (str(found), found.is_flagged) == (text, is_flagged)


@pytest.mark.parametrize(("ratio", "is_flagged"), [(40, False), (100, True)])
def test_growth_allows_for_the_caches_in_the_last_step(ratio, is_flagged):
    found = growth.measure(lambda size, _: 0.1 * (ratio if size > 300_000 else size / 300_000), 300_000, 30)
    assert (found.size, found.is_flagged) == (300_000, is_flagged)


def test_growth_has_arguments_for_every_algorithm_and_shapes_of_the_size_asked():
    arguments = {algorithm.name: growth.arguments_of(algorithm) for algorithm in ALGORITHMS}
    assert arguments["bfs"] == {"start": 0} and arguments["random_walks"] == {"length": 10}
    for name, shape in growth.SHAPES.items():
        assert 600 <= shape(600).edge_count <= 664, name
