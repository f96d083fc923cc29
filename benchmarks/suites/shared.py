"""The commands and rows that several suites use."""

import sys
from dataclasses import replace
from typing import Any

from benchmarks.harness.answers import PAGERANK_ROUNDS
from benchmarks.harness.calls import Call
from benchmarks.harness.commands import Command
from benchmarks.harness.row import Row
from benchmarks.inputs.catalog import SHOAL

FILE_JOBS = {
    "pagerank": (f"PageRank, {PAGERANK_ROUNDS} rounds", ("--iterations", str(PAGERANK_ROUNDS))),
    "components": ("Components", ()),
}


def row_of_calls(
    name: str, title: str, input: str, shoal: Call, peers: list[Call], speedup: float, **more: Any
) -> Row:
    return Row(name, title, f"{input}.parquet", shoal, tuple(peers), speedup, one_thread=False, **more)


def shoal_to_file(*arguments: str) -> Command:
    return Command("Shoal", (SHOAL, *arguments, "-o", "{scratch}/out.parquet"))


def file_job(work: str, *options: str) -> Command:
    return shoal_to_file(work, "{input}", *FILE_JOBS[work][1], *options)


def first_run(command: Command) -> Command:
    """Each run has an empty cache of compiled code."""
    return replace(command, environment={**command.environment, "SHOAL_CACHE_DIR": "{scratch}/cache"})


def floor(name: str) -> Command:
    return Command(name, (sys.executable, "-m", "benchmarks.peers.floors", "{input}", "{scratch}"), None)
