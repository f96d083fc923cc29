"""MapReduce jobs on text."""

import sys
from dataclasses import replace

from benchmarks.harness.commands import Command
from benchmarks.harness.row import Row
from benchmarks.inputs import corpus
from benchmarks.inputs.catalog import SHOAL
from benchmarks.jobs import text_jobs
from benchmarks.suites.shared import floor

_TEXT = f"{{input}}/{corpus.FOLDER}"


def _text_job(system: str, job: str, **environment: str) -> Command:
    module = "benchmarks.jobs.text_jobs", system.split()[0].lower(), job
    answer = text_jobs.written_index if job == "index" else text_jobs.written_counts
    return Command(
        system, (sys.executable, "-m", *module, _TEXT, "{scratch}/out.parquet"), answer, environment
    )


def _on_text(name: str, work: str, input: str, shoal: Command, peer: Command, speedup: float) -> Row:
    row = Row(name, work, input, shoal, (peer,), speedup, one_thread=False, sessions=True)
    return replace(row, warms_up=not input.endswith("1gb"))


def _word_count(size: str, peer: str, speedup: float) -> Row:
    jobs = _text_job("Shoal", "count"), _text_job(peer, "count")
    return _on_text(
        f"words-{size}-{peer.split()[0].lower()}", "Word count", f"counted-{size}", *jobs, speedup
    )


def _inverted_index(size: str, memory: str | None = None) -> Row:
    shoal = _text_job("Shoal", "index", **({"SHOAL_MEMORY": memory} if memory else {}))
    work = "Inverted index" + (f', Shoal under `memory="{memory}"`' if memory else "")
    return _on_text(f"index-{size}", work, f"indexed-{size}", shoal, _text_job("PySpark", "index"), 2)


def _word_count_floor(name: str, peer: Command) -> Row:
    row = _on_text(f"words-{name}", "Word count", "counted-1gb", _text_job("Shoal", "count"), peer, 1)
    return replace(row, speedup=None, most_rounds=1)


def _mrjob() -> Row:
    job = "benchmarks/jobs/mr_word_count.py", _TEXT, "-o", "{scratch}/out"
    runner = "-r", "local", "--no-conf", "--no-bootstrap-mrjob", "--local-tmp-dir", "{scratch}/work"
    shoal = Command("Shoal", (SHOAL, "mrjob", *job), text_jobs.json_counts)
    peer = Command("mrjob's local runner", (sys.executable, *job, *runner), text_jobs.json_counts)
    return _on_text("mrjob", "Word count as an mrjob job", "counted-100mb", shoal, peer, 5)


MAPREDUCE_ROWS = (
    *(_word_count(size, *peer) for size in ("100mb", "1gb") for peer in (("PySpark", 3), ("Dask Bag", 2))),
    _word_count_floor("mapper", floor("The mapper alone", "words")),
    _word_count_floor("pool", _text_job("Pool of bare dicts", "count")),
    _mrjob(),
    _inverted_index("100mb"),
    _inverted_index("1gb", "256MB"),
)
