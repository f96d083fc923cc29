"""The examples of the pages for contributors."""

import math

import pytest
from graphs import answers
from manual import run_python

import shoal

pytestmark = pytest.mark.usefixtures("manual_folder")


def test_architecture():
    graph = shoal.read_graph("examples/ferries.csv")
    scores = answers(graph._handle.result(run_python("architecture")["katz"], 0.1))
    length = math.hypot(*scores.values())
    scaled = {harbour: score / length for harbour, score in scores.items()}
    unweighted = shoal.read_graph("examples/ferries.csv", weight=False)
    assert scaled == pytest.approx(answers(unweighted.katz_centrality(alpha=0.1)), rel=1e-4)
