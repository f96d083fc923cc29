"""MapReduce jobs on text."""

import json
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.harness.commands import Command, written_table
from benchmarks.harness.row import Row
from benchmarks.inputs import corpus
from benchmarks.inputs.catalog import SHOAL
from benchmarks.suites.shared import first_run

_TEXT = f"{{input}}/{corpus.FOLDER}"
_POOL = "Pool of bare dicts"
_WORKS = {
    "words": "Word count",
    "requests": "Bytes for each path in a web server's log",
    "hashtags": "Likes for each hashtag, with `json` and `re`",
}


def _written_sums(scratch: Path) -> pa.Table:
    return written_table(scratch).sort_by("key")


def _written_index(scratch: Path) -> pa.Table:
    words, lists = _written_sums(scratch).columns
    counts = pc.list_value_length(lists).to_numpy()
    sums = np.add.reduceat(pc.list_flatten(lists).to_numpy(), np.cumsum(counts) - counts, dtype=np.int64)
    return pa.table([words, counts, sums], ["word", "count", "sum"])


def _part_lines(read_key: Callable[[str], object], scratch: Path) -> pa.Table:
    lines = (line for part in (scratch / "out").glob("part-*") for line in part.read_text().splitlines())
    pairs = sorted((read_key(key), int(value)) for key, value in (line.split("\t") for line in lines))
    return pa.table([*zip(*pairs, strict=True)], ["key", "value"])


def _text_job(system: str, job: str, **environment: str) -> Command:
    module = "benchmarks.jobs.text_jobs", system.split()[0].lower(), job
    answer = _written_index if job == "index" else _written_sums
    return Command(
        system, (sys.executable, "-m", *module, _TEXT, "{scratch}/out.parquet"), answer, environment
    )


def _on_text(name: str, work: str, input: str, shoal: Command, peer: Command, speedup: float | None) -> Row:
    return Row(name, work, input, shoal, (peer,), speedup, one_thread=False, sessions=True)


def _sums(job: str, input: str, peer: str, speedup: float | None) -> Row:
    name = f"{job}-{input.rpartition('-')[2]}-{peer.split()[0].lower()}"
    return _on_text(name, _WORKS[job], input, _text_job("Shoal", job), _text_job(peer, job), speedup)


def _with_empty_cache(row: Row) -> Row:
    shoal = first_run(row.shoal)
    return replace(row, name=f"{row.name}-first", work=f"{row.work}, first run", shoal=shoal, speedup=None)


def _inverted_index() -> Row:
    jobs = _text_job("Shoal", "index", SHOAL_MEMORY="256MB"), _text_job("PySpark", "index")
    row = _on_text("index-1gb", 'Inverted index, Shoal under `memory="256MB"`', "indexed-1gb", *jobs, 4)
    return replace(row, budget="256MB")


def _mrjob(name: str, work: str, script: str, input: str, speedup: float) -> Row:
    job, answer = (
        (f"benchmarks/jobs/{script}", _TEXT, "-o", "{scratch}/out"),
        partial(_part_lines, json.loads),
    )
    runner = "-r", "local", "--no-conf", "--no-bootstrap-mrjob", "--local-tmp-dir", "{scratch}/work"
    shoal = Command("Shoal", (SHOAL, "mrjob", *job), answer)
    peer = Command("mrjob's local runner", (sys.executable, *job, *runner), answer)
    return _on_text(name, work, input, shoal, peer, speedup)


def _streaming() -> Row:
    scripts = [f"benchmarks/jobs/requests_{step}.awk" for step in ("map", "reduce")]
    mapper, reducer = (f"awk -f {Path(script).name}" for script in scripts)
    job = "-input", _TEXT, "-output", "{scratch}/out", "-files", ",".join(scripts)
    answer = partial(_part_lines, str)
    shoal = Command("Shoal", (SHOAL, "streaming", *job, "-mapper", mapper, "-reducer", reducer), answer)
    # With so large a buffer, sort needs no files and uses every core.
    pipeline = 'mkdir "$3" && awk -f "$1" "$0"/* | sort -S 4G | awk -f "$2" > "$3/part-0"'
    words = "/bin/sh", "-c", pipeline, _TEXT, *scripts, "{scratch}/out"
    peer = Command("A pipeline through `sort`", words, answer, {"LC_ALL": "C"})
    return _on_text("streaming", "The log job as Streaming, in `awk`", "requests-1gb", shoal, peer, 1.5)


MAPREDUCE_ROWS = (
    _sums("words", "counted-1gb", _POOL, 5),
    _sums("words", "counted-1gb", "PySpark", 10),
    _sums("words", "counted-100mb", "Dask Bag", 2),
    _sums("requests", "requests-1gb", _POOL, 5),
    _sums("requests", "requests-1gb", "PySpark", 10),
    _sums("requests", "requests-100mb", _POOL, 2),
    _with_empty_cache(_sums("requests", "requests-1gb", _POOL, None)),
    _sums("hashtags", "events-1gb", _POOL, 1.3),
    _inverted_index(),
    _mrjob("mrjob", "Word count as an mrjob job", "mr_word_count.py", "counted-100mb", 20),
    _mrjob("mrjob-small", "An mrjob job of two steps", "mr_spectrum.py", "spectrum-3mb", 4),
    _streaming(),
)
