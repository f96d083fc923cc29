"""Writes the table in docs/performance.md from the records in results.json."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks.harness.results import Record

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
_BEGIN, _END = "<!-- results: written by python -m benchmarks -->", "<!-- end of results -->"
_COLUMNS = (
    *("Row", "Work", "Input", "Shoal", "One thread", "Peer", "Peer's time", "Speed-up", "Target", "Result"),
    *("Peak memory: Shoal, peer", "Rounds", "Slower peers", "Processor"),
)


def write(results: Record, page: Path = PAGE) -> None:
    """Replace the page's table, and keep the text around it."""
    before, rest = page.read_text().split(_BEGIN)
    _, after = rest.split(_END)
    page.write_text(f"{before}{_BEGIN}\n\n{render(results)}\n\n{_END}{after}")


def render(results: Record) -> str:
    setup = results["setup"]
    return "\n".join(
        [
            _cells(*_COLUMNS),
            _cells(*["---"] * len(_COLUMNS)),
            *_lines(results["rows"]),
            "",
            f"Hardware: {setup['cores']} cores, {setup['memory_gib']} GiB, {setup['system']}.",
            f"Versions: {_versions(setup['versions'])}.",
            f"Versions for tables and tasks: {_versions(setup['dataflow_versions'])}.",
        ]
    )


def seconds_text(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:.0f} s"


def _lines(records: dict[str, Record]) -> Iterator[str]:
    """A line for each record. A geometric mean follows the last of its rows."""
    for name, record in records.items():
        yield _line(name, record)
        if mean := record.get("mean"):
            members = [other for other in records.values() if other.get("mean") == mean]
            if record is members[-1]:
                yield _mean_line(mean, members)


def _mean_line(mean: Record, members: list[Record]) -> str:
    speedup = geometric_mean(member["speedup"] for member in members)
    is_whole = len(members) == mean["rows"]
    cells = {
        "Row": f"**{mean['name']}**",
        "Work": f"Geometric mean of {'the' if is_whole else f'{len(members)} of the'} {mean['rows']} rows",
        "Speed-up": f"{speedup:.3g}x",
        "Target": _TARGETS["speedup"](mean["bound"]),
        "Result": _verdict(speedup >= mean["bound"]) if is_whole else "incomplete",
    }
    return _cells(*(cells.get(column, "") for column in _COLUMNS))


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def _line(name: str, record: Record) -> str:
    shoal, peer = record["shoal"], record["peer"]
    over = "over " if peer.get("cut_off") else ""
    targets = {
        _TARGETS[kind](target["bound"]): target["met"] for kind, target in record.get("targets", {}).items()
    }
    # A row that does not finish with the right answer has no record.
    targets = targets or {"finishes": True}
    return _cells(
        f"`{name}`",
        record["work"],
        record["input"] + (f", {_edges(record['edges'])}" if "edges" in record else ""),
        _cost(shoal),
        seconds_text(record["one_thread_seconds"]) if "one_thread_seconds" in record else "",
        peer["name"],
        over + _cost(peer),
        f"{over}{record['speedup']:.3g}x" + (_recovery(record["recovery"]) if "recovery" in record else ""),
        "; ".join(targets),
        "; ".join(map(_verdict, targets.values())),
        f"{_peak(shoal)}, {_peak(peer)}" if "peak_bytes" in shoal else "",
        str(record["rounds"]),
        ", ".join(map(_slower_peer, record.get("slower_peers", ()))),
        record["processor"],
    )


def _cost(side: Record) -> str:
    return ", ".join(text(side[figure]) for figure, text in _FIGURES.items() if figure in side)


def _recovery(recovery: Record) -> str:
    share = "nothing to recover" if recovery["share"] is None else f"recovers {recovery['share']:.0%}"
    ideal = seconds_text(recovery["ideal_seconds"])
    return f"; {share} (ideal {ideal}; unslowed {_cost(recovery['unslowed'])})"


def _slower_peer(peer: Record) -> str:
    return f"{peer['name']} {'cut off at ' if peer.get('cut_off') else ''}{seconds_text(peer['seconds'])}"


def _edges(count: int) -> str:
    millions = count / 1e6
    return f"{millions:.3g}M edges" if millions < 1000 else f"{millions:,.0f}M edges"


def _peak(side: Record) -> str:
    return f"{side['peak_bytes'] / 1e9:.2f} GB" if "peak_bytes" in side else "unknown"


def _each_worker(numbers: Iterable[float], unit: float) -> str:
    return " and ".join(f"{number / unit:.3g}" for number in numbers)


def _instances(instances: Record) -> str:
    return ", ".join(
        f"{name} {instance['seconds']:.2g} s" + ("" if instance["proved"] else " unproved")
        for name, instance in instances.items()
    )


def _memory_saving(saving: float) -> str:
    if saving == 1:
        return "no more memory"
    return f"1/{saving:g} of the memory" if saving > 1 else f"at most {1 / saving:g} times the memory"


def _versions(versions: dict[str, str]) -> str:
    return ", ".join(f"{package} {version}" for package, version in versions.items())


def _cells(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


# The figures that a contender's cell may give, in order.
_FIGURES: dict[str, Callable[[Any], str]] = {
    "seconds": seconds_text,
    "command": "for `{}`".format,
    "updates": lambda count: f"{count / 1e6:.3g}M updates",
    "error": "error {:.1e}".format,
    "modularity": "modularity {:.4f}".format,
    "serial_share": "{:.0%} serial".format,
    "iterations": "{} rounds".format,
    "loading_seconds": "{:.3g} s of it loading".format,
    "reading_seconds": "{:.2g} s of it reading".format,
    "slowdown": "slowed {:.1f}x".format,
    "balancings": "balancing {}x".format,
    "steals": "stealing {}x".format,
    "worker_read_edges": lambda counts: f"edges read {_each_worker(counts, 1e6)} M",
    "worker_held_edges": lambda counts: f"edges held {_each_worker(counts, 1e6)} M",
    "worker_peak_bytes": lambda sizes: f"peaks {_each_worker(sizes, 1e9)} GB",
    "worker_object_store_bytes": lambda sizes: f"object store mapped {_each_worker(sizes, 1e9)} GB",
    "nodes": "{:,} nodes".format,
    "nodes_per_second": lambda rate: f"{rate / 1e6:.3g}M a second",
    "instances": _instances,
    "read_bytes": lambda size: f"{size / 1e9:.1f} GB read from disk",
}
_TARGETS: dict[str, Callable[[float], str]] = {
    "speedup": "{:.3g}x".format,
    "memory_saving": _memory_saving,
    "update_saving": "1/{:g} of the updates".format,
    "peak_bytes": lambda size: f"at most {size / 1e9:g} GB",
    "edge_share": "at most {:.0%} of the edges".format,
    "serial_share": "under {:.0%} serial".format,
    "recovery": "recovers {:.0%}".format,
    "modularity": "{:.0%} of the modularity".format,
}
