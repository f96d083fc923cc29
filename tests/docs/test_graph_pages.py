"""The examples of the pages about graphs and programs."""

import json
import re
from pathlib import Path

import pytest
from graphs import answers
from manual import ROOT, assert_ranked, blocks, run_python, run_shell

import shoal

pytestmark = pytest.mark.usefixtures("manual_folder")


@pytest.mark.parametrize("page", ["algorithms", "programs", "values", "compiling", "models", "terms"])
def test_a_page_shows_what_its_examples_print(page, capsys):
    run_python(page)
    assert capsys.readouterr().out == "".join(blocks(page, "text"))


def test_the_programs_and_the_picture_find_shortest_paths():
    readme, routes = run_python("README"), answers(run_python("programs")["result"])
    found = answers(shoal.read_graph("examples/ferries.csv").shortest_paths("Anchorhead"))
    expected = {harbour: float("inf") if minutes is None else minutes for harbour, minutes in found.items()}
    assert answers(readme["graph"].run(readme["Distance"]("Anchorhead"), compile=True)) == expected
    assert {harbour: minutes for harbour, (minutes, _) in routes.items()} == expected
    assert (routes["Anchorhead"][1], routes["Brinewick"][1]) == (None, "Anchorhead")
    drawn = re.findall(r">([\w ]+)<tspan.*?>(\w+)<", (ROOT / "docs" / "ferries.svg").read_text())
    assert {harbour: float(minutes) for harbour, minutes in drawn} == expected

    models = run_python("models")
    assert answers(models["result"]) == expected
    assert answers(models["oldest_follower"]) == {1: None, 2: 28, 3: 65}
    assert answers(models["distances"]) == {1: 0, 2: 1, 3: 3}


def test_values():
    trips = answers(run_python("values")["trips"])
    found = answers(shoal.read_graph("examples/ferries.csv").shortest_paths("Anchorhead"))
    reached = {harbour: minutes for harbour, (minutes, stops) in trips.items() if stops}
    assert reached == {harbour: minutes for harbour, minutes in found.items() if minutes is not None}
    assert trips["Brinewick"][1] == ["Anchorhead", "Brinewick"]


def test_what_compiles():
    assert answers(run_python("compiling")["groups"]) == dict.fromkeys(range(3), "group-0")


def test_graphs():
    scope = run_python("graphs")
    assert sum(answers(scope["ranks"]).values()) == pytest.approx(1)
    assert 0 < scope["short"].edge_count < scope["graph"].edge_count


def test_algorithms():
    scope = run_python("algorithms")
    assert answers(scope["routes"])["Brinewick"] == (0, None)
    assert answers(scope["routes"])["Driftsand"] == (10 + 30, "Cockle Bay")


def test_terms():
    assert answers(run_python("terms")["components"]) == {1: 1, 2: 1, 3: 1, 4: 4, 5: 4}


def test_large_graphs():
    run_shell("large-graphs")
    assert_ranked()


def test_monitoring():
    run_shell("monitoring")
    assert "Finished" in Path("job.html").read_text()
    assert "superstep" in {json.loads(it)["event"] for it in Path("events.jsonl").read_text().splitlines()}
