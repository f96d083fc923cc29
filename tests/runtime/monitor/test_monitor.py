"""The report, the JSON log, the live line and what a notebook shows."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from graphs import SMALL, graph_of, under
from processes import PATIENCE, note, until

import shoal
from shoal.algorithms.generate import rmat
from shoal.runtime import events
from shoal.runtime.monitor import line, report, usage

HOSTILE = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'<"
ROOT = Path(__file__).parents[3]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.plots = "", set(), {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            alt, source = dict(attributes)["alt"], dict(attributes)["src"]
            self.plots[alt] = b64decode(source.removeprefix("data:image/svg+xml;base64,")).decode()

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.html"


def read(path):
    return Page(path.read_text())


def notes_of(job, kind):
    heard = []
    with events.observing(lambda *it: heard.append(it)):
        job()
    return [facts for it, facts in heard if it == kind]


@pytest.mark.parametrize("workers", [0, 2])
def test_supersteps_count_their_vertices_and_messages(workers, monkeypatch):
    # Thin frontiers are followed inside one kernel, which notes no supersteps.
    monkeypatch.setattr("shoal.graph.primitives.edge_map._THIN_GRAINS", 0)
    with under(SMALL._replace(workers=workers, budget=100)):
        graph = graph_of("ab", "ac", "bc", "cd")
        search, ranks = (notes_of(it, "superstep") for it in (lambda: graph.bfs("a"), graph.pagerank))
    assert [(it["active"], it["messages"]) for it in search] == [(1, 2), (2, 2), (1, 0)]
    assert {(it["active"], it["messages"]) for it in ranks} == {(4, 4)}
    assert ranks[1]["aggregates"]["change"] > 1e-6 > ranks[-1]["aggregates"]["change"]


def test_a_graph_job_names_its_spill_and_its_interpreter(path):
    class Slow(shoal.VertexProgram[int, int]):
        def initial(self, vertex):
            return 0

        def compute(self, vertex, messages):
            vertex.vote_to_halt()

    with shoal.Engine(memory="2MB", report=path):
        graph = shoal.Graph(rmat(14))
        graph.pagerank(iterations=4)
        graph_of((1, 2)).run(Slow(), compile=False)
    page = read(path)
    for words in (
        "Finished",
        "R-MAT graph of scale 14",
        "262,144 rows",
        "Spilling: up to",
        "Interpreted: Slow",
    ):
        assert words in page.text
    assert "change" in page.plots["PageRank: convergence, by aggregator"]
    assert "thread 1" in page.plots["Workers"]


def die_once(rows, log):
    if note(log) == 1:
        os._exit(1)
    return rows


def test_a_table_job_names_its_skew_and_its_retry(path, tmp_path):
    keys = np.r_[np.zeros(40_000, int), np.arange(1000)]
    with shoal.Engine(workers=2, report=path):
        table = shoal.table({"k": keys}).repartition(4, by="k")
        log = tmp_path / "log"
        assert table.map_partitions(lambda rows: die_once(rows, log)).to_arrow().num_rows == len(keys)
    page = read(path)
    assert re.search(r"Skew: .* has 40,\d\d\d rows, 3.9 times the mean", page.text)
    assert "41,000 rows" in page.text and "done again, 1 time." in page.text
    assert all(f">{kind}<" in page.plots["Workers"] for kind in ("task", "retry", "lost"))


@pytest.mark.parametrize("output", ["out.parquet", "out.csv", "parts/"])
def test_a_written_table_counts_its_rows(path, tmp_path, output):
    rows = shoal.table({"k": np.arange(5000)}).filter("k >= 766")
    with shoal.Engine(report=path):
        (rows.repartition(2) if output == "parts/" else rows).write(f"{tmp_path}/{output}")
    assert re.search(r"Finished.*(file|files|caller), 4,234 rows, \S+B", read(path).text, re.DOTALL)


def test_work_that_fails_is_in_the_job_graph(path):
    with pytest.raises(shoal.InputError), shoal.Engine(report=path):
        with pytest.raises(shoal.InputError):
            graph_of((1, 2)).bfs(9)
        shoal.table({"k": ["x"]}).select(n="k::INT").to_arrow()
    assert re.search(r"Failed.*Job graph.*bfs.*gather to the caller", read(path).text, re.DOTALL)


def test_a_page_that_cannot_be_drawn_still_tells_the_end(path, monkeypatch):
    monkeypatch.setattr("shoal.runtime.monitor.page.plots", None)
    with pytest.warns(shoal.ShoalWarning, match="cannot write the report"), shoal.Engine(report=path):
        pass
    assert "Finished" in read(path).text


def test_rows_between_stages_are_no_spill(path):
    with shoal.Engine(memory="1GB", report=path):
        parts = shoal.table({"k": np.arange(10**6)}).repartition(2, by="k").cache()
        assert parts.to_arrow().num_rows == 10**6 and usage.spilled_bytes() > 1 << 20
    assert "Spilling" not in read(path).text


@pytest.mark.parametrize("workers", [0, 2])
def test_a_program_that_never_halts_is_told_so(workers, monkeypatch):
    class Restless(shoal.VertexProgram[int, int]):
        def initial(self, vertex):
            return 0

        def compute(self, vertex, messages):
            if vertex.superstep < 8:
                vertex.send(vertex.id, 1)
            assert vertex.superstep <= 12

    monkeypatch.setattr("shoal.graph.engine.loop._SUSPECT_SILENCE", 5)
    heard = []
    with (
        under(SMALL._replace(workers=workers)),
        events.observing(
            lambda kind, facts: heard.extend([facts["messages"]] if kind == "superstep" else [])
        ),
        pytest.raises(shoal.ShoalWarning, match="vote_to_halt"),
    ):
        graph_of((1, 2)).run(Restless(), compile=False)
    assert heard[:12] == [2] * 8 + [0] * 4


def test_a_search_plots_its_end(path):
    class Count(shoal.SearchProblem[int]):
        sense = "max"

        def root(self):
            return 0

        def branch(self, node):
            yield from range(node + 1, min(node + 2, 8))

        def bound(self, node):
            return 7

        def objective(self, node):
            return node

    with shoal.Engine(workers=1, report=path):
        assert notes_of(lambda: shoal.solve(Count(), compile=False), "searched") == [
            {"incumbent": 7, "bound": 7}
        ]
    assert "Incumbent against bound" in read(path).plots


def test_a_quiet_job_is_blamed_for_nothing(path):
    with shoal.Engine(report=path):
        graph_of((1, 2)).pagerank()
    assert not re.search("Skew|Spilling|Interpreted|Retries", read(path).text)


def test_the_page_is_current_while_a_job_runs_and_tells_of_its_failure(path, monkeypatch):
    monkeypatch.setattr(report, "_LEAST_REFRESH_SECONDS", 0)
    with pytest.raises(shoal.InputError), shoal.Engine(report=path):
        graph = graph_of((1, 2))
        until(lambda: "a graph of 2 vertices" in read(path).text)
        assert "Running" in read(path).text
        graph.bfs(9)
    assert re.search("Failed.*InputError: start is 9", read(path).text, re.DOTALL)
    assert [it.name for it in path.parent.iterdir()] == [path.name]


@pytest.mark.parametrize(
    ("name", "message"), [("edges.csv", "ends in .html"), ("no/job.html", "cannot write")]
)
def test_a_bad_place_is_refused_before_any_work(tmp_path, name, message):
    with pytest.raises(shoal.InputError, match=message), shoal.Engine(report=tmp_path / name):
        pytest.fail("the block ran")


def test_a_hundred_thousand_tasks_and_supersteps_make_a_small_page(path):
    with shoal.Engine(report=path):
        events.note("program", name="Long")
        for it in range(100_000):
            role = "backup" if it == 77 else "first"
            events.note("attempt", task="t", worker=f"w{it % 100}", seconds=1e-6, role=role, outcome="done")
            events.note("superstep", number=it, active=it % 97, messages=it, aggregates={"x": float("inf")})
    assert path.stat().st_size < 500_000
    assert "100,000" in read(path).text and ">backup<" in read(path).plots["Workers"]


def test_chromium_shows_every_plot_and_users_text_as_text(path, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    (edges := tmp_path / f"{HOSTILE}.csv").write_text("source,target\n1,2\n2,3\n")
    with pytest.raises(shoal.InputError), shoal.Engine(report=path):
        shoal.read_graph(edges).pagerank().write(tmp_path / f"{HOSTILE}.parquet")
        events.report("searching", 1, None, "nodes", {"incumbent": float("inf"), "bound": 3.0})
        shoal.read_graph(edges).bfs(HOSTILE)
    # A page of the test's own decodes the report's images, since the report may run no script.
    (frame := tmp_path / "frame.html").write_text(
        '<iframe src="job.html"></iframe><script>onload = () => { const page = frames[0].document; '
        "document.body.textContent = JSON.stringify([page.title, page.body.innerText, page.scripts.length, "
        "[...page.images].map(it => it.naturalWidth)]) }</script>"
    )
    flags = (
        "--headless --disable-gpu --disable-background-networking --allow-file-access-from-files --dump-dom"
    )
    command = [
        chromium,
        *flags.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path}/user",
    ]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    shown = subprocess.run(
        [*command, frame.as_uri()], capture_output=True, text=True, timeout=PATIENCE
    ).stdout
    title, text, scripts, widths = json.loads(Page(shown).text)
    assert (title, scripts) == ("Failed: Shoal job", 0)
    assert text.count("<script>document.title=") >= 2  # the error and the input
    assert len(widths) == len(read(path).plots) >= 6 and min(widths) > 500


def test_a_pipe_gets_json_or_nothing(tmp_path):
    def run(*more):
        command = [sys.executable, "-m", "shoal", "pagerank", ROOT / "examples" / "ferries.csv", *more]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE).stderr

    assert run() == ""
    heard = [json.loads(it) for it in run("--log-json", "--max-iterations", "2").splitlines()]
    assert [it["number"] for it in heard if it["event"] == "superstep"] == [0, 1, 2]
    assert any("had not converged" in it.get("text", "") for it in heard)
    assert (
        "error: an id in personalize"
        in json.loads(run("--log-json", "--personalize", "x").splitlines()[-1])["text"]
    )


def test_the_line_gives_rate_time_left_and_retries(monkeypatch):
    monkeypatch.setattr(time, "monotonic", iter([0, 10, 12]).__next__)
    status = line.Status()
    status.on_progress(events.Progress("reading\x07", 10**6, 61 * 10**6, "bytes"))
    status.on_progress(events.Progress("reading\x07", 21 * 10**6, 61 * 10**6, "bytes"))
    status.observe("attempt", {"outcome": "lost"})
    assert re.fullmatch(
        r"Reading\\x07: 21MB of 61MB, 10MB/s, 0:00:04 left, memory \S+B, .*retries 1", status.text()
    )


NOTEBOOK = """
import os, sys, time, shoal
from shoal.runtime import events
from shoal.runtime.monitor import line, watching

sys.modules["ipywidgets"], line.QUIET_SECONDS = None, 0  # DuckDB's own progress bar needs that package
with watching.watched():
    events.report("running", 3, 4, "tasks")
    while not os.path.exists("ready"):
        time.sleep(0.05)
shoal.table(shoal.table({"a": [1, 2, 3]}).filter("a > 1").to_arrow())
"""


def test_a_real_notebook_gets_the_line_loses_it_and_runs_a_query(tmp_path):
    from jupyter_client.manager import run_kernel

    shown = []

    def hear(message):
        shown.extend(filter(None, [message["content"].get("data")]))
        if any("Running: 3 of 4 tasks" in it["text/plain"] for it in shown):
            (tmp_path / "ready").touch()

    with run_kernel(cwd=tmp_path) as client:
        reply = client.execute_interactive(NOTEBOOK, output_hook=hear, timeout=PATIENCE)["content"]
    assert reply["status"] == "ok", reply["evalue"]
    assert shown[-2] == {"text/plain": ""} and "<td>3</td>" in shown[-1]["text/html"]


def test_a_notebook_shows_rows_as_text_and_runs_no_query():
    graph = graph_of((HOSTILE, "b"), *((f"v{it}", "b") for it in range(30)))
    page = Page(graph.bfs("b")._repr_html_())
    assert HOSTILE in page.text and "32 rows" in page.text and "v29" not in page.text
    assert not page.tags & {"img", "script"}
    assert "32 vertices and 31 edges" in Page(graph._repr_html_()).text
    query = shoal.table({"a": ["x"]}).select(b="CAST(a AS INTEGER)")
    assert "Not run yet" in Page(query._repr_html_()).text


def test_a_report_shows_no_secret(path, monkeypatch):
    line = "shoal streaming -cmdenv DB=hunter2 --set=pin=hunter2 -phunter2 -o s3://me:hunter2@b/k --workers 2"
    monkeypatch.setattr("sys.argv", line.split())
    program = "false --api-token hunter2 PGPASSWORD=hunter2 'Authorization: Bearer hunter2' ftp://a:hunter2@b"
    with pytest.raises(shoal.ProgramError, match="hunter2"), shoal.Engine(report=path):
        shoal.table({"line": ["a"]}).pipe(program).to_arrow()
    page = read(path)
    assert "shoal streaming … --set … -o … --workers …" in page.text and "false --api-token …" in page.text
    assert "hunter2" not in page.text + "".join(page.plots.values())


def test_a_private_report_stays_private(path):
    path.touch(0o600)
    with shoal.Engine(report=path):
        pass
    assert "Finished" in read(path).text and path.stat().st_mode & 0o777 == 0o600


def test_the_shell_completes_commands_and_flags():
    def completed(words):
        settings = {
            "_SHOAL_COMPLETE": "bash_complete",
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
        }
        command = [sys.executable, "-m", "shoal"]
        return subprocess.run(
            command, env=os.environ | settings, capture_output=True, text=True
        ).stdout.split()

    assert sorted(completed("shoal str")) == ["plain,streaming", "plain,strong-components"]
    assert completed("shoal pagerank --rep") == ["plain,--report"]
