"""Jobs on tables, and tasks."""

import sys
from dataclasses import replace

from benchmarks.harness.calls import Call
from benchmarks.harness.commands import Command
from benchmarks.harness.row import Row
from benchmarks.jobs.table_job import fetched_answer
from benchmarks.suites.shared import floor

# For each job on tables: its description and its input.
_JOBS = {
    "join": ("Join and group-by", "sales"),
    "sort": ("Sort, Parquet to Parquet", "records"),
    "function": ("Python function over batches, then a group-by", "posts"),
}
_PEER_LIMIT_SECONDS = 150


def _in_sessions(name: str, work: str, input: str, shoal: Call, *peers: Call, speedup: float) -> Row:
    work = f"{work}; warm sessions"
    return Row(
        name, work, input, shoal, peers, speedup, one_thread=False, limit=_PEER_LIMIT_SECONDS, sessions=True
    )


def _against_duckdb(job: str, work: str) -> Row:
    calls = Call("Shoal", "local", work), Call("DuckDB", "local", work)
    return replace(_in_sessions(f"{job}-duckdb", *_JOBS[job], *calls, speedup=1 / 1.2), one_thread=True)


def _against_spark_and_dask(job: str) -> Row:
    peers = Call("Dask", "threads", job, "threads"), Call("Dask", "local", job), Call("PySpark", "local", job)
    return _in_sessions(f"{job}-spark-dask", *_JOBS[job], Call("Shoal", "local", job), *peers, speedup=2)


def _against_ray_data(job: str) -> Row:
    work, input = _JOBS[job]
    calls = Call("Shoal", "on_ray", job), Call("Ray Data", "on_ray", job)
    return replace(_in_sessions(f"{job}-ray", f"{work}, on Ray", input, *calls, speedup=2), on_ray=True)


def _job_process(name: str, form: str, job: str, input: str | None = None) -> Command:
    arguments = sys.executable, "-m", "benchmarks.jobs.table_job", form, job, "{input}", "{scratch}"
    return Command(name, arguments, fetched_answer, input=input)


def _peak_memory(name: str, work: str, input: str, shoal: Command, peer: Command) -> Row:
    return Row(name, f"{work}; whole process", input, shoal, (peer,), None, one_thread=False, most_rounds=1)


def _driver_memory(job: str) -> Row:
    work, input = _JOBS[job]
    whole = _job_process("Shoal", "on_ray", job)
    quarter = _job_process("Shoal on a quarter of the data", "on_ray", job, f"{input}-quarter")
    row = _peak_memory(f"{job}-ray-driver", f"{work}, on Ray: the driver's memory", input, whole, quarter)
    return replace(row, memory_saving=1 / 1.1, on_ray=True)


def _no_ops(name: str, how: str, input: str, work: str) -> Row:
    calls = Call("Shoal", "local", work), Call("Dask", "local", work, "distributed")
    return _in_sessions(name, f"No-op tasks, {how}", input, *calls, speedup=1)


DATAFLOW_ROWS = (
    _against_duckdb("join", "join"),
    _against_duckdb("sort", "sort_to_file"),
    *map(_against_spark_and_dask, _JOBS),
    replace(
        _against_spark_and_dask("function"),
        name="function-alone",
        peers=(floor("The function alone"),),
        speedup=None,
    ),
    *map(_against_ray_data, _JOBS),
    *map(_driver_memory, _JOBS),
    _peak_memory(
        "sort-256mb",
        'Sort under `memory="256MB"`',
        "records",
        _job_process("Shoal", "in_256mb", "sort"),
        _job_process("Shoal with the default memory", "local", "sort"),
    ),
    _no_ops("task-throughput", "all submitted at once", "many-calls", "many_tasks"),
    _no_ops("task-latency", "one at a time", "few-calls", "single_tasks"),
)
