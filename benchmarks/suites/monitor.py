"""What a job's report and log cost."""

from dataclasses import replace

from benchmarks.harness.answers import PAGERANK_ROUNDS
from benchmarks.harness.row import Row
from benchmarks.suites.shared import file_job

MONITOR_ROWS = (
    Row(
        "monitor",
        f"Parquet to PageRank file, {PAGERANK_ROUNDS} rounds, with `--report` and `--log-json`",
        "rmat.parquet",
        file_job("pagerank", "--report", "{scratch}/job.html", "--log-json"),
        (replace(file_job("pagerank"), name="Shoal without"),),
        speedup=1 / 1.02,
        one_thread=False,
    ),
)
