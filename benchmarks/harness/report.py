"""The table in docs/performance.md, which is also the only store of results."""

import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path
from statistics import median

from benchmarks.harness.compare import Comparison
from benchmarks.harness.row import MEMORY_SLACK, Row
from benchmarks.harness.timing import Timing
from benchmarks.suites import ROWS
from shoal.runtime.engine import parse_size
from shoal.runtime.machine import usable_cores, usable_memory

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
_BEGIN, _END = "<!-- results: written by python -m benchmarks -->", "<!-- end of results -->"
_COLUMNS = (
    *("Row", "Work", "Input", "Shoal", "One thread", "Peer", "Peer's time", "Speed-up", "Target", "Result"),
    *("Peak memory: Shoal, peer", "Rounds", "Slower peers", "Processor"),
)
_PACKAGES = (
    *("shoal", "numba", "numpy", "pyarrow", "duckdb", "polars", "scipy", "networkit", "igraph"),
    *("rustworkx", "networkx", "python-graphblas", "suitesparse-graphblas"),
)
_DATAFLOW_PACKAGES = ("ray", "pyspark", "dask", "pandas")


def line(row: Row, input_title: str, comparison: Comparison) -> str:
    shoal_peak, peer_peak = _peak(comparison.shoal), _peak(comparison.peer)
    targets = {f"{row.speedup:.3g}x": comparison.speedup >= row.speedup} if row.speedup else {}
    if saving := row.memory_saving:
        share = f"1/{saving:g} of" if saving > 1 else f"at most {1 / saving:g} times"
        targets[f"{share} the memory"] = shoal_peak * saving <= peer_peak
    if saving := row.update_saving:
        targets[f"1/{saving:g} of the updates"] = _updates(comparison.shoal) * saving <= _updates(
            comparison.peer
        )
    if row.budget:
        most = parse_size(row.budget) + MEMORY_SLACK
        targets[f"at most {most / 1e9:g} GB"] = shoal_peak <= most
    if share := row.edge_share:
        targets[f"at most {share:.0%} of the edges"] = max(it.edge_share for it in comparison.shoal) <= share
    if share := row.recovery:
        targets[f"recovers {share:.0%}"] = (comparison.recovered or 0) >= share
    if share := row.quality:
        ours, theirs = (_modularity(it) for it in (comparison.shoal, comparison.peer))
        targets[f"{share:.0%} of the modularity"] = ours >= share * theirs
    # A row that does not finish with the right answer has no line.
    targets = targets or {"finishes": True}
    over = "over " if comparison.cut_off else ""
    others = (
        f"{name} {'cut off at ' if cut_off else ''}{_seconds(seconds)}"
        for name, (seconds, cut_off) in comparison.others.items()
    )
    return _cells(
        f"`{row.name}`",
        row.work,
        input_title,
        _cost(comparison.shoal) + (f", {_read(comparison.shoal)} read from disk" if row.large_work else ""),
        _seconds(comparison.one_thread.seconds) if comparison.one_thread else "",
        comparison.peer_name,
        over + _cost(comparison.peer),
        f"{over}{comparison.speedup:.3g}x" + (f"; {_recovery(comparison)}" if row.unslowed else ""),
        "; ".join(targets),
        "; ".join(map(_verdict, targets.values())),
        ", ".join(f"{it / 1e9:.2f} GB" if it else "unknown" for it in (shoal_peak, peer_peak))
        * bool(shoal_peak),
        str(len(comparison.shoal)),
        ", ".join(others),
        _processor(),
    )


def _cost(timings: list[Timing]) -> str:
    parts = [_seconds(median(timing.seconds for timing in timings))]
    if updates := _updates(timings):
        parts.append(f"{updates / 1e6:.3g}M updates")
    if error := median(timing.error for timing in timings):
        parts.append(f"error {error:.1e}")
    if modularity := _modularity(timings):
        parts.append(f"modularity {modularity:.4f}")
    middle = sorted(timings, key=lambda timing: timing.seconds)[len(timings) // 2]
    return ", ".join([*parts, *middle.notes])


def _recovery(comparison: Comparison) -> str:
    share = comparison.recovered
    return (
        f"{'nothing to recover' if share is None else f'recovers {share:.0%}'} "
        f"(ideal {_seconds(comparison.ideal_seconds)}; unslowed {_cost(comparison.unslowed)})"
    )


def _read(timings: list[Timing]) -> str:
    return f"{median(timing.read_bytes for timing in timings) / 1e9:.1f} GB"


def _updates(timings: list[Timing]) -> float:
    return median(timing.updates or 0 for timing in timings)


def _modularity(timings: list[Timing]) -> float:
    return median(timing.modularity for timing in timings)


def table(lines: list[str]) -> str:
    return "\n".join([_cells(*_COLUMNS), _cells(*["---"] * len(_COLUMNS)), *lines, "", _set_up()])


def save(row: Row, new_line: str, page: Path = PAGE) -> None:
    """Replace one row's line and keep the others."""
    before, rest = page.read_text().split(_BEGIN)
    old, after = rest.split(_END)
    lines = {match[1]: match[0] for match in re.finditer(r"^\| `([\w-]+)` \|.*$", old, re.MULTILINE)}
    if not set(re.findall(r"^(?:Hardware|Versions).*", old, re.MULTILINE)) <= set(_set_up().splitlines()):
        print("warning: the other rows came from other hardware or versions; run them too", file=sys.stderr)
    lines[row.name] = new_line
    ordered = [lines[known.name] for known in ROWS if known.name in lines]
    page.write_text(f"{before}{_BEGIN}\n\n{table(ordered)}\n\n{_END}{after}")


def _processor() -> str:
    cpu_info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else None
    return re.sub(r"\(R\)| Processor| @", "", model[1]) if model else platform.machine()


def _set_up() -> str:
    return (
        f"Hardware: {usable_cores()} cores, {usable_memory() / 2**30:.0f} GiB, {platform.system()}.\n"
        f"Versions: Python {platform.python_version()}, {_versions(_PACKAGES)}.\n"
        f"Versions for tables and tasks: {_versions(_DATAFLOW_PACKAGES)}."
    )


def _versions(packages: tuple[str, ...]) -> str:
    return ", ".join(f"{package} {version(package)}" for package in packages)


def _cells(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _seconds(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:.0f} s"


def _peak(timings: list[Timing]) -> int:
    return max(timing.peak_bytes or 0 for timing in timings)


def _verdict(met: bool) -> str:
    return "met" if met else "**missed**"
