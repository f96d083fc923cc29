"""The pages that a new user reads first, followed block by block as a reader would."""

import io
import json
import os
import pty
import re
import runpy
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from csv import DictReader
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import pyarrow.parquet as pq
import pytest
from manual import PAGES, ROOT
from processes import PATIENCE, until

#: A block, the file that the sentence before it names, and the output that is shown right after it.
STEP = re.compile(
    r"(?:[Ss]ave this as `(?P<file>\S+)`:\n\n)?^```(?P<language>sh|python)\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<shown>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("COLUMNS", "110")


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """For the pages that are followed in a checkout."""
    Path("examples").symlink_to(ROOT / "examples")
    monkeypatch.syspath_prepend(tmp_path)


def in_terminal(script):
    """What a script shows in a terminal, where commands print tables and not CSV. It may not warn."""
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown:
        with open(terminal, "wb") as stdout:
            command = ["bash", "-e", "-o", "pipefail", "-c", script]
            done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, timeout=PATIENCE)
        assert (done.returncode, done.stderr.decode()) == (0, ""), script
        printed = b""
        with suppress(OSError):  # Linux ends a closed terminal with an error.
            while chunk := shown.read(4096):
                printed += chunk
    return re.sub(r"\x1b\[[\d;]*m", "", printed.decode())


@contextmanager
def ray_in_second_terminal(script):
    log = Path("ray.log")
    with log.open("w") as output:
        pipes = {"stdout": output, "stderr": output}
        with subprocess.Popen(["bash", "-e", "-c", script], start_new_session=True, **pipes) as shell:
            try:
                until(lambda: "Ray runtime started" in log.read_text() or shell.poll() is not None)
                assert shell.poll() is None, log.read_text()
                yield
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGINT)


def outputs(text, scope):
    """Takes each step of a page in order, and yields it with what it printed."""
    with ExitStack() as terminals:
        for step in STEP.finditer(text):
            code, printed = step["code"], io.StringIO()
            if step["file"]:
                Path(step["file"]).write_text(code)
            elif step["language"] == "python":
                with redirect_stdout(printed):
                    exec(code, scope)
            elif "ray start" in code:
                terminals.enter_context(ray_in_second_terminal(code))
            elif "pip install" not in code:  # `make test-install` tests installing.
                printed.write(in_terminal(code))
            yield step, "".join(line.rstrip() + "\n" for line in printed.getvalue().splitlines())


def follow(page, *, stop_at=None):
    """Checks that each step prints what the page shows, and returns the names that its Python defines."""
    text, scope = PAGES[page].read_text(), {"__name__": "__main__"}
    assert "```" not in STEP.sub("", text), "a block is neither a step nor a step's output"
    for step, printed in outputs(text[: text.index(stop_at)] if stop_at else text, scope):
        assert printed == (step["shown"] or ""), step["code"]
    return scope


def rows(path):
    with open(path, newline="") as file:
        return list(DictReader(file))


def smallest_ids(ids, pairs):
    """The label of each id's component, by NetworkX."""
    graph = nx.empty_graph(ids)
    graph.add_edges_from(pairs)
    return {id: min(component) for component in nx.connected_components(graph) for id in component}


def by_id(table, key, value):
    return {row[key]: row[value] for row in table.to_arrow().to_pylist()}


def confidences(records, pairs):
    """The highest threshold at which each record shares a component with a record of the CRM."""
    found = {row["id"]: float(row["system"] == "crm") for row in records}
    members = {id: [id] for id in found}
    for row in sorted(pairs, key=lambda row: -float(row["score"])):
        one, other = members[row["left_id"]], members[row["right_id"]]
        if one is not other and not (found[one[0]] and found[other[0]]):
            reached, unreached = (one, other) if found[one[0]] else (other, one)
            score = float(row["score"]) if found[reached[0]] else 0.0
            for id in unreached:
                found[id], members[id] = score, reached
            reached += unreached
    return found


def test_the_tutorial_on_small_files():
    scope = follow("tutorial", stop_at="## A million pairs")
    strong = [(row["left_id"], row["right_id"]) for row in rows("pairs.csv") if float(row["score"]) >= 0.9]
    ids = [row["id"] for row in rows("records.csv")]
    assert by_id(scope["clusters"], "id", "component") == smallest_ids(ids, strong)
    for picture in (Path("clusters.svg"), ROOT / "docs" / "tutorial.svg"):
        assert set(ids) <= set(ElementTree.parse(picture).getroot().itertext())


@pytest.mark.usefixtures("isolated")
def test_the_whole_tutorial(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # Ray writes its token there.
    monkeypatch.delenv("RAY_AUTH_TOKEN", raising=False)
    # Not tmp_path, which is too long for the names of Ray's sockets.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("RAY_TMPDIR", folder)
        follow("tutorial")
    expected = confidences(rows("big_records.csv"), rows("big_pairs.csv"))
    assert {row["id"]: float(row["value"]) for row in rows("on_ray.csv")} == expected


def test_resolving_entities():
    scope = follow("entity-resolution")
    ids, pairs = [row["unique_id"] for row in rows("records.csv")], rows("predictions.csv")

    def clusters(threshold):
        strong = (row for row in pairs if float(row["match_probability"]) >= threshold)
        return smallest_ids(ids, [(row["unique_id_l"], row["unique_id_r"]) for row in strong])

    for threshold, column in zip([0.5, 0.9, 0.99], scope["levels"].columns[1:], strict=True):
        assert by_id(scope["levels"], "id", column) == clusters(threshold)
    resolved = pq.read_table("resolved.parquet").to_pylist()
    assert resolved == [row | {"cluster_id": clusters(0.9)[row["unique_id"]]} for row in rows("records.csv")]

    names = {(name, row["unique_id"]): row["name"] for name in ("crm", "shop") for row in rows(f"{name}.csv")}
    links = [
        [(row[f"source_dataset_{side}"], row[f"unique_id_{side}"]) for side in "lr"]
        for row in rows("links.csv")
    ]
    found = {
        row["name"]: (row["component_source_dataset"], str(row["component_unique_id"]))
        for row in scope["linked"].to_arrow().to_pylist()
    }
    assert found == {names[id]: label for id, label in smallest_ids(names, links).items()}

    # The daily job ends with the weakest Tuesday pair and the steward's pair cut, and r0 under an old label.
    kept = [
        (row["unique_id_l"], row["unique_id_r"]) for row in pairs if float(row["match_probability"]) > 0.95
    ]
    expected = smallest_ids([row["unique_id"] for row in rows("people.csv")], kept) | {"r0": "r1"}
    assert {row["id"]: row["component"] for row in rows("clusters.csv")} == expected


@pytest.mark.usefixtures("examples")
def test_deduplicating_a_corpus():
    follow("deduplication")
    texts = {int(row["id"]): row["text"] for row in rows("examples/notices.csv")}
    words = {id: re.sub("[,.:]", "", text).lower().split() for id, text in texts.items()}
    runs = {id: set(zip(text, text[1:], text[2:], strict=False)) for id, text in words.items()}
    similar = [
        (a, b) for a, b in combinations(runs, 2) if len(runs[a] & runs[b]) / len(runs[a] | runs[b]) >= 0.7
    ]
    labels = smallest_ids(texts, similar)
    assert [int(row["id"]) for row in rows("unique.csv")] == sorted(set(labels.values()))
    longest = {labels[id]: id for id in sorted(texts, key=lambda id: (len(texts[id]), -id))}
    assert pq.read_table("kept.parquet")["id"].to_pylist() == sorted(longest.values())


@pytest.mark.usefixtures("examples")
def test_the_page_on_patterns():
    follow("patterns")


@pytest.mark.usefixtures("examples")
def test_the_readme():
    follow("README")


def test_the_readmes_figures_are_the_measured_ones():
    measured = json.loads((ROOT / "benchmarks" / "results.json").read_text())["rows"]
    names = [
        "ursa-components-linkage",
        "components-previous",
        "pagerank-file",
        "pagerank-sql",
        "spread-graphx-file",
        "pagerank-huge",
    ]
    names += ["pagerank-graphblas", "cycles-skewed", "jaccard-ring", "hierarchy-large"]
    names += ["words-1gb-pyspark", "gap-bfs-rmat", "bfs-grid"]
    shown = re.findall(r"\| ([\d.]+) s \| (.*?) ?\|$", PAGES["README"].read_text(), re.MULTILINE)
    for name, (seconds, peer) in zip(names, shown, strict=True):
        row = measured[name]
        assert seconds == f"{row['shoal']['seconds']:.3g}"
        assert peer in ("", f"{row['peer']['name']}, {row['peer']['seconds']:.3g} s")


def test_make_demo():
    as_installed = ["--assume-old=.venv/.installed", f"BIN={Path(sys.executable).parent}"]
    demo = subprocess.check_output(["make", "demo", *as_installed], cwd=ROOT, text=True)
    assert "id,rank" in demo and "Foghorn Rock,80" in demo


def test_the_fraud_guide_finds_the_planted_rings(examples):
    found = follow("fraud")["rings"].to_arrow()["vertices"].to_pylist()
    _, planted = runpy.run_path("examples/payments.py")["generate"]()
    assert sorted(found) == sorted(planted) and len(planted) == 12
    written = [json.loads(line)["vertices"] for line in Path("rings.jsonl").read_text().splitlines()]
    assert sorted(written) == sorted(planted)


def test_the_graphrag_guide_writes_a_tree_of_communities():
    with pytest.warns(UserWarning, match="1 of the communities stayed larger"):
        follow("graphrag")
    found = pq.read_table("communities.parquet").to_pylist()
    members = {row["community"]: row["members"] for row in found} | {-1: list(nx.les_miserables_graph())}
    for parent in {row["parent"] for row in found}:
        parts = [it for row in found if row["parent"] == parent for it in row["members"]]
        assert sorted(parts) == sorted(members[parent])


def test_the_features_of_a_date_know_nothing_of_later_payments(examples):
    scope, day = follow("features"), "2026-03-03"
    found = scope["features_before"](day).sort("id")
    scope["graph"] = scope["shoal"].Graph(scope["graph"].edges.filter(f"time < '{day}'"))
    expected = scope["features_before"](day).sort("id").to_arrow()
    known = found.filter("in_degree + out_degree > 0").to_arrow()
    assert known.drop_columns("rank") == expected.drop_columns("rank")
    assert known["rank"].to_numpy() == pytest.approx(expected["rank"].to_numpy())
    (new, *_) = found.filter("in_degree + out_degree = 0").to_arrow().drop_columns("id").to_pylist()
    zeros = dict.fromkeys(["in_degree", "out_degree", "rank", "similarity"], 0)
    assert new == zeros | {"component_size": 1, "embedding": [0] * 16}
    assert pq.read_metadata("vectors.parquet").num_rows == found.count()


def test_every_call_that_stands_for_one_of_graphframes_runs():
    scope = follow("graphframes")
    scope |= {"v": scope["people"], "e": scope["follows"], "ids": ["a", "b"], "motif": "(a)-[]->(b)"}
    lines = PAGES["graphframes"].read_text().splitlines()
    cells = [line.split(" | ")[1] for line in lines if line.startswith("| `")]
    calls = re.findall(r"`(\[?(?:graph\.|hops\.|shoal\.Graph\()[^`]*)`", " ".join(cells))
    assert len(calls) > 30
    for call in calls:
        answer = eval(call.replace('"kind"', '"since"'), scope)
        for table in answer if isinstance(answer, list) else [getattr(answer, "vertices", answer)]:
            assert table.to_arrow().num_columns, call
