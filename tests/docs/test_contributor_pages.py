"""The examples of the pages for contributors."""

import doctest
import math
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from graphs import answers
from manual import ROOT, run_python, run_shell

import shoal
from shoal.formats import open as opening
from shoal.formats.options import FORMATS

pytestmark = pytest.mark.usefixtures("manual_folder")


def test_the_new_algorithm_is_katz_centrality_unscaled(monkeypatch):
    page = run_python("CONTRIBUTING")
    monkeypatch.setitem(sys.modules, "shoal.algorithms.centrality.walk_scores", SimpleNamespace(**page))
    monkeypatch.setattr(shoal.Graph, "walk_scores", method := page["Scores"].walk_scores, raising=False)
    example = doctest.DocTestParser().get_doctest(method.__doc__, {"shoal": shoal}, "walk_scores", None, 0)
    assert doctest.DocTestRunner().run(example) == (0, 1)

    graph = shoal.read_graph("examples/ferries.csv", weight=False)
    scores = answers(graph.walk_scores(0.1))
    length = math.hypot(*scores.values())
    scaled = {harbour: score / length for harbour, score in scores.items()}
    assert scaled == pytest.approx(answers(graph.katz_centrality(alpha=0.1)), rel=1e-4)


def test_the_new_format_reads_edges_and_names_a_bad_line(monkeypatch):
    source = run_python("CONTRIBUTING")["LinksSource"]
    monkeypatch.setitem(FORMATS, "links", ())
    monkeypatch.setattr(opening, "_open_typed", lambda text, format, role: {"links": source}[format](text))
    Path("good.links").write_text("a b -> c\nc -> d\n")
    edges = shoal.read_graph("good.links").edges.to_arrow().to_pydict()
    assert edges == {"source": ["a b", "c"], "target": ["c", "d"]}
    Path("bad.links").write_text("a -> b\nc\n")
    with pytest.raises(shoal.InputError, match=r"bad\.links, line 2: expected SOURCE -> TARGET"):
        shoal.read_graph("bad.links").components()


def test_one_test_runs_by_itself(monkeypatch):
    monkeypatch.chdir(ROOT)
    (printed,) = run_shell("CONTRIBUTING")
    assert " passed" in printed
