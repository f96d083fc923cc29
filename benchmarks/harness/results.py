"""The measured figures, which results.json keeps: a record for each row, and the set-up that gave them.

Times are in seconds and sizes in bytes. A figure that a row does not have is left out of its record.
"""

import json
import platform
import re
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any, TypeAlias

from benchmarks.harness.compare import Comparison
from benchmarks.harness.row import MEMORY_SLACK, Row
from benchmarks.harness.timing import Timing
from benchmarks.inputs.catalog import Inputs
from shoal.runtime.machine import usable_cores, usable_memory
from shoal.runtime.sizes import parse_size

Record: TypeAlias = dict[str, Any]

FILE = Path(__file__).parents[1] / "results.json"
_GRAPH_PACKAGES = (
    *("shoal", "numba", "numpy", "pyarrow", "duckdb", "polars", "scipy", "networkit", "igraph"),
    *("rustworkx", "networkx", "python-graphblas", "suitesparse-graphblas", "ursa-graph"),
    "graspologic-native",
)
_DATAFLOW_PACKAGES = ("ray", "pyspark", "dask", "pandas")


def load(file: Path = FILE) -> Record:
    return json.loads(file.read_text())


def save(new: Record, order: Sequence[str], file: Path = FILE) -> None:
    """Replace the set-up and the rows that `new` has. The other rows that `order` names are kept."""
    old = load(file)
    if old["setup"] != new["setup"]:
        print("warning: the other rows came from other hardware or versions; run them too", file=sys.stderr)
    rows = old["rows"] | new["rows"]
    merged = {"setup": new["setup"], "rows": {name: rows[name] for name in order if name in rows}}
    file.write_text(json.dumps(merged, indent=2) + "\n")


def setup() -> Record:
    return {
        "cores": usable_cores(),
        "memory_gib": round(usable_memory() / 2**30),
        "system": platform.system(),
        "versions": {"Python": platform.python_version()} | _versions(_GRAPH_PACKAGES),
        "dataflow_versions": _versions(_DATAFLOW_PACKAGES),
    }


def record(row: Row, inputs: Inputs, comparison: Comparison) -> Record:
    shoal, peer = _side(comparison.shoal), {"name": comparison.peer_name} | _side(comparison.peer)
    if row.large_work:
        shoal["read_bytes"] = median(timing.read_bytes for timing in comparison.shoal)
    if row.serial_share:
        shoal["serial_share"] = comparison.serial_share
    if comparison.cut_off:
        peer["cut_off"] = True
    recovery = comparison.unslowed and {
        "share": comparison.recovered,
        "ideal_seconds": comparison.ideal_seconds,
        "unslowed": _side(comparison.unslowed),
    }
    return _present(
        {
            "work": row.work,
            "input": inputs.title(row.input),
            "edges": inputs.stated_edge_count(row.input),
            "shoal": shoal,
            "one_thread_seconds": comparison.one_thread and comparison.one_thread.seconds,
            "peer": peer,
            "speedup": comparison.speedup,
            "recovery": recovery,
            "mean": row.mean and row.mean._asdict(),
            "targets": _targets(row, comparison, shoal, peer),
            "rounds": len(comparison.shoal),
            "slower_peers": [
                _present({"name": name, "seconds": seconds, "cut_off": cut_off})
                for name, (seconds, cut_off) in comparison.others.items()
            ],
            "processor": _processor(),
        }
    )


def _side(timings: list[Timing]) -> Record:
    middle = sorted(timings, key=lambda timing: timing.seconds)[len(timings) // 2]
    return _present(
        {
            "seconds": median(timing.seconds for timing in timings),
            "updates": median(timing.updates or 0 for timing in timings),
            "error": median(timing.error for timing in timings),
            "modularity": median(timing.modularity for timing in timings),
            **middle.details,
            "peak_bytes": max(timing.peak_bytes or 0 for timing in timings),
        }
    )


def _targets(row: Row, comparison: Comparison, shoal: Record, peer: Record) -> Record:
    targets = {}

    def judge(kind: str, bound: float, is_met: bool) -> None:
        targets[kind] = {"bound": bound, "met": bool(is_met)}

    peak = shoal.get("peak_bytes", 0)
    if least := row.speedup:
        judge("speedup", least, comparison.speedup >= least)
    if saving := row.memory_saving:
        judge("memory_saving", saving, peak * saving <= peer.get("peak_bytes", 0))
    if saving := row.update_saving:
        judge("update_saving", saving, shoal["updates"] * saving <= peer["updates"])
    if row.budget:
        most = parse_size(row.budget) + MEMORY_SLACK
        judge("peak_bytes", most, peak <= most)
    if share := row.recovery:
        judge("recovery", share, (comparison.recovered or 0) >= share)
    if share := row.quality:
        judge("modularity", share, shoal.get("modularity", 0) >= share * peer.get("modularity", 0))
    if share := row.serial_share:
        judge("serial_share", share, comparison.serial_share < share)
    return targets


def _present(figures: Mapping[str, Any]) -> Record:
    return {name: value for name, value in figures.items() if value}


def _processor() -> str:
    cpu_info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else None
    return re.sub(r"\(R\)| Processor| @", "", model[1]) if model else platform.machine()


def _versions(packages: tuple[str, ...]) -> dict[str, str]:
    return {package: version(package) for package in packages}
