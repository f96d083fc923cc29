"""The time of the user's Python alone, which no system can beat.

Run it as `python -m benchmarks.peers.floors INPUT SCRATCH`.

Each process is timed only while it calls the function, over its share of input that it has already decoded.
"""

import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.harness.timing import MEASURED
from benchmarks.jobs.workloads import BATCH_ROWS, measure
from shoal.runtime.machine import usable_cores


def _seconds(path: Path) -> float:
    total = 0.0
    for batch in pq.ParquetFile(path).iter_batches(BATCH_ROWS):
        started = time.perf_counter()
        measure(batch)
        total += time.perf_counter() - started
    return total


def main(input: str, scratch: str) -> None:
    cores = usable_cores()
    with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        seconds = sum(pool.map(_seconds, Path(input, "posts").iterdir()))
    Path(scratch, MEASURED).write_text(json.dumps({"seconds": seconds / cores}))


if __name__ == "__main__":
    main(*sys.argv[1:])
