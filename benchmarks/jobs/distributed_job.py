"""A graph's job on warm workers, which times or weighs itself.

Run it as `python -m benchmarks.jobs.distributed_job INPUT SCRATCH ...`.

Each run has a process, and so new workers: they would keep a balanced placement, and memory that was freed.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import shoal
from benchmarks.harness import memory
from benchmarks.harness.answers import PAGERANK_ROUNDS
from benchmarks.harness.isolation import demand_isolation
from benchmarks.harness.slowing import felt_slowdown, slowed
from benchmarks.harness.timing import MEASURED
from benchmarks.jobs import probes
from shoal.graph.tuning import tuning
from shoal.runtime.events import BALANCING, listening
from shoal.runtime.group.communicator import in_process_workers

IN_PROCESS_WORKERS = 8
_ENGINES = {"machine": {}, "nodes": {"cluster": "auto"}, "process": {"workers": 1}}


def weigh(input: Path, output: Path, work: str, place: str) -> dict[str, object]:
    """The peak above idle of the fullest worker. Workers in one process share its peak evenly."""
    tiny = probes.warmed_up()

    def on_each(probe: Callable[[], int]) -> list[int]:
        return probes.group_of(tiny).evaluate(probe) if place == "nodes" else [probe()]

    idle, started = on_each(memory.reset_peak), time.perf_counter()
    graph = shoal.read_graph(input, weight=False)
    (graph.pagerank(iterations=PAGERANK_ROUNDS) if work == "pagerank" else graph.components()).write(output)
    seconds = time.perf_counter() - started
    peaks = [peak - before for peak, before in zip(on_each(memory.peak_bytes), idle, strict=True)]
    measured = {"seconds": seconds, "peak_bytes": max(peaks) // (in_process_workers.get() or 1)}
    if place != "nodes":
        return {**measured}
    return measured | {"details": {"worker_object_store_bytes": on_each(memory.shared_bytes)}}


def timed(input: Path, output: Path, rounds: int, *, is_built: bool, is_slow: bool) -> dict[str, object]:
    group = probes.group_of(probes.warmed_up())
    graph, details, events = None, {}, Counter[str]()
    if is_built:
        graph = shoal.read_graph(input)
        graph.pagerank(iterations=2)
    with slowed(group.evaluate(probes.own_core)[-1]) if is_slow else nullcontext():
        started = time.perf_counter()
        if graph is None:
            graph = shoal.read_graph(input)
            details["reading_seconds"] = time.perf_counter() - started
        with listening(lambda progress: events.update([progress.stage])):
            ranks = graph.pagerank(iterations=rounds)
        seconds = time.perf_counter() - started
        if is_slow:
            details["slowdown"] = group.evaluate(felt_slowdown)[-1]
    ranks.write(output)
    details["balancings"] = events[BALANCING]
    return {"seconds": seconds, "peak_bytes": None, "details": details}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.jobs.distributed_job")
    parser.add_argument("input", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.set_defaults(place="nodes", balancing="on")
    jobs = parser.add_subparsers(dest="job", required=True)
    weighing = jobs.add_parser("weigh")
    weighing.add_argument("work", choices=("pagerank", "components"))
    weighing.add_argument("place", choices=("machine", "nodes", "process"))
    timing = jobs.add_parser("time")
    timing.add_argument("--rounds", type=int, default=PAGERANK_ROUNDS)
    timing.add_argument("--built", action="store_true", help="build the graph before the clock starts")
    timing.add_argument("--slow", action="store_true", help="slow the last worker while the clock runs")
    timing.add_argument("--balancing", choices=probes.BALANCINGS, default="on")
    options = parser.parse_args()

    if options.place == "nodes":
        demand_isolation()
    # Threads that wait for a core would look like slow machines.
    tuning.set(probes.BALANCINGS["off" if options.place == "process" else options.balancing])
    in_process_workers.set(IN_PROCESS_WORKERS * (options.place == "process"))
    paths = options.input, options.scratch / "out.parquet"
    with shoal.Engine(**_ENGINES[options.place]):
        if options.job == "weigh":
            measured = weigh(*paths, options.work, options.place)
        else:
            measured = timed(*paths, options.rounds, is_built=options.built, is_slow=options.slow)
    (options.scratch / MEASURED).write_text(json.dumps(measured))


if __name__ == "__main__":
    main()
