"""The time of the user's Python alone, which no system can beat.

Run it as `python -m benchmarks.peers.floors WORK INPUT SCRATCH`.

Each process is timed only while it calls the function, over its share of input that it has already decoded.
"""

import json
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain, repeat
from multiprocessing import get_context
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.harness.timing import MEASURED
from benchmarks.inputs import corpus
from benchmarks.jobs import text_jobs
from benchmarks.jobs.workloads import BATCH_ROWS, measure
from shoal.runtime.machine import usable_cores

Calls = Iterator[Callable[[], object]]


def _mapping(path: Path) -> Calls:
    with path.open() as file:
        while lines := file.readlines(1 << 18):
            yield partial(deque, chain.from_iterable(map(text_jobs.ones, repeat(None), lines)), 0)


def _measuring(path: Path) -> Calls:
    return (partial(measure, batch) for batch in pq.ParquetFile(path).iter_batches(BATCH_ROWS))


def _seconds(calls_for: Callable[[Path], Calls], path: Path) -> float:
    total = 0.0
    for call in calls_for(path):
        started = time.perf_counter()
        call()
        total += time.perf_counter() - started
    return total


def main(work: str, input: str, scratch: str) -> None:
    calls_for, folder = {"words": (_mapping, corpus.FOLDER), "function": (_measuring, "posts")}[work]
    cores = usable_cores()
    with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        seconds = sum(pool.map(partial(_seconds, calls_for), Path(input, folder).iterdir()))
    Path(scratch, MEASURED).write_text(json.dumps({"seconds": seconds / cores}))


if __name__ == "__main__":
    main(*sys.argv[1:])
