"""A job from file to file, timed without its start-up.

Run it as `python -m benchmarks.jobs.warm_job LIBRARY WORK SAMPLE INPUT SCRATCH OPTION...`. The job first runs
untimed on the small SAMPLE, which loads the modules and the compiled code that it needs.
"""

import json
import os
import sys
import time
from importlib import import_module
from pathlib import Path

from benchmarks.harness.timing import MEASURED


def _shoal(work: str, source: str, output: str, *options: str) -> None:
    from shoal.cli.commands import app

    app([work, source, "-o", output, *options], standalone_mode=False)


def main(library: str, work: str, sample: str, source: str, scratch: str, *options: str) -> None:
    if (workers := os.environ.get("SHOAL_WORKERS")) and hasattr(os, "sched_setaffinity"):
        # Otherwise a thread that reads or writes beside the one worker would have a second core.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(workers)])
    job = _shoal if library == "shoal" else import_module(f"benchmarks.peers.{library}").main
    job(work, sample, f"{scratch}/sample.parquet", *options)
    started = time.perf_counter()
    job(work, source, f"{scratch}/out.parquet", *options)
    Path(scratch, MEASURED).write_text(json.dumps({"seconds": time.perf_counter() - started}))


if __name__ == "__main__":
    main(*sys.argv[1:])
