"""The commands that several suites use."""

import sys

from benchmarks.harness.answers import PAGERANK_ROUNDS
from benchmarks.harness.commands import Command
from benchmarks.inputs.catalog import SHOAL

FILE_JOBS = {
    "pagerank": (f"PageRank, {PAGERANK_ROUNDS} rounds", ("--iterations", str(PAGERANK_ROUNDS))),
    "components": ("Components", ()),
}


def shoal_to_file(*arguments: str) -> Command:
    return Command("Shoal", (SHOAL, *arguments, "-o", "{scratch}/out.parquet"))


def file_job(work: str, *options: str) -> Command:
    return shoal_to_file(work, "{input}", *FILE_JOBS[work][1], *options)


def floor(name: str, work: str) -> Command:
    return Command(
        name, (sys.executable, "-m", "benchmarks.peers.floors", work, "{input}", "{scratch}"), None
    )
