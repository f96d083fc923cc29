"""PageRank on warm workers, which times or weighs itself.

Run it as `python -m benchmarks.jobs.distributed_pagerank INPUT SCRATCH ...`.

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
from benchmarks.harness.answers import PAGERANK_ROUNDS
from benchmarks.harness.isolation import demand_isolation
from benchmarks.harness.slowing import felt_slowdown, slowed
from benchmarks.harness.timing import MEASURED
from benchmarks.jobs import probes
from shoal.graph.tuning import tuning
from shoal.runtime.events import BALANCING, STEALING, listening


def weigh(input: Path, output: Path, *, is_local: bool) -> dict[str, object]:
    tiny = probes.warmed_up()

    def on_each(probe: Callable[[], int]) -> list[int]:
        return [probe()] if is_local else probes.group_of(tiny).evaluate(probe)

    idle, started = on_each(probes.reset_peak), time.perf_counter()
    graph = shoal.read_graph(input)
    graph.pagerank(iterations=PAGERANK_ROUNDS).write(output)
    seconds = time.perf_counter() - started
    peaks = [peak - before for peak, before in zip(on_each(probes.peak_bytes), idle, strict=True)]
    measured: dict[str, object] = {"seconds": seconds, "peak_bytes": max(peaks)}
    if is_local:
        return measured
    shared = on_each(probes.shared_bytes)
    read, held, _ = zip(*probes.shard_sizes(graph), strict=True)
    details = {
        "worker_read_edges": read,
        "worker_held_edges": held,
        "worker_peak_bytes": peaks,
        "worker_object_store_bytes": shared,
    }
    return measured | {"edge_share": max(*read, *held) / sum(read), "details": details}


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
    details |= {"balancings": events[BALANCING], "steals": events[STEALING]}
    return {"seconds": seconds, "peak_bytes": None, "details": details}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.jobs.distributed_pagerank")
    parser.add_argument("input", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.set_defaults(local=False, balancing="on")
    jobs = parser.add_subparsers(dest="job", required=True)
    jobs.add_parser("weigh").add_argument("--local", action="store_true", help="without a cluster")
    timing = jobs.add_parser("time")
    timing.add_argument("--rounds", type=int, default=PAGERANK_ROUNDS)
    timing.add_argument("--built", action="store_true", help="build the graph before the clock starts")
    timing.add_argument("--slow", action="store_true", help="slow the last worker while the clock runs")
    timing.add_argument("--balancing", choices=probes.BALANCINGS, default="on")
    options = parser.parse_args()

    demand_isolation()
    tuning.set(probes.BALANCINGS[options.balancing])
    paths = options.input, options.scratch / "out.parquet"
    with shoal.Engine() if options.local else shoal.Engine(cluster="auto"):
        if options.job == "weigh":
            measured = weigh(*paths, is_local=options.local)
        else:
            measured = timed(*paths, options.rounds, is_built=options.built, is_slow=options.slow)
    (options.scratch / MEASURED).write_text(json.dumps(measured))


if __name__ == "__main__":
    main()
