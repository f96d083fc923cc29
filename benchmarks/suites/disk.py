"""Graphs under a memory budget, and checkpoints."""

import sys
from dataclasses import replace

from benchmarks.harness.commands import Command
from benchmarks.harness.row import Row
from benchmarks.suites.shared import FILE_JOBS, file_job, shoal_to_file

_LONG_PAGERANK = ("pagerank", "{input}", "--iterations", "150")


def _within(work: str, budget: str) -> Command:
    return file_job(work, "--memory", budget, "--scratch", "{scratch}")


def _on_disk(name: str, work: str, input: str, budget: str, peer: Command, speedup: float | None) -> Row:
    title = f"{FILE_JOBS[work][0]}, file to file, `--memory {budget}`"
    return Row(name, title, input, _within(work, budget), (peer,), speedup, one_thread=False, budget=budget)


def _against_memory(name: str, work: str, input: str, speedup: float | None = 1 / 2) -> Row:
    peer = replace(file_job(work), name="Shoal in memory")
    return _on_disk(name, work, input, "256MB", peer, speedup)


def _against_sql(work: str) -> Row:
    arguments = (
        sys.executable,
        "-m",
        "benchmarks.peers.sql",
        work,
        "256MB",
        "{input}",
        "{scratch}/out.parquet",
    )
    return _on_disk(f"{work}-sql", work, "rmat.parquet", "256MB", Command("DuckDB SQL", arguments), 3)


def _large(work: str, size: str, budget: str, speedup: float | None) -> Row:
    peer = replace(_within(work, "256MB"), name="Shoal on R-MAT under 256MB, by edge", input="rmat.parquet")
    row = _on_disk(f"{work}-{size}", work, f"rmat-{size}", budget, peer, speedup)
    # The peer is Shoal too, and warms up for both.
    return replace(row, large_work=work, most_rounds=1, warms_up=False)


def _uncached(row: Row, free_bytes: int) -> Row:
    assert isinstance(row.shoal, Command)
    work = f"{row.work}, with {free_bytes / 1e9:g} GB for it and the page cache"
    shoal = replace(row.shoal, free_bytes=free_bytes)
    return replace(row, name=f"{row.name}-uncached", work=work, shoal=shoal, speedup=None)


DISK_ROWS = (
    *(_against_memory(f"{work}-256mb", work, "rmat.parquet") for work in FILE_JOBS),
    _against_memory("components-strings-256mb", "components", "linkage.parquet", None),
    *map(_against_sql, FILE_JOBS),
    *(_large(work, "large", "1GB", 1 / 2) for work in FILE_JOBS),
    _uncached(_large("pagerank", "large", "1GB", None), 2 * 10**9),
    *(_large(work, "huge", "4GB", None) for work in FILE_JOBS),
    Row(
        "checkpoints",
        "PageRank, 150 rounds, file to file, with `--checkpoints`",
        "rmat.parquet",
        shoal_to_file(*_LONG_PAGERANK, "--checkpoints", "{scratch}/checkpoints"),
        (replace(shoal_to_file(*_LONG_PAGERANK), name="Shoal without"),),
        speedup=1 / 1.1,
        one_thread=False,
    ),
)
