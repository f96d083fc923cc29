"""Sets records of results.json as narrow Markdown tables, with notes on what their rows share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from statistics import geometric_mean
from typing import Any

from benchmarks.harness.results import Record


def listing(records: dict[str, Record]) -> str:
    """A line for each record. An input or a peer that they all share is named once."""
    inputs = {_input(record) for record in records.values()}
    peers = {record["peer"]["name"] for record in records.values()}
    usual = _usual_targets(records)
    lines = []
    for name, record in records.items():
        line = {"Work": _stack(record["work"], f"row `{name}`")}
        if len(inputs) > 1:
            line["Input"] = _input(record)
        line["Shoal"] = _stack(*_figures(record["shoal"]))
        if len(peers) > 1:
            line["Peer"] = _stack(record["peer"]["name"], *_figures(record["peer"]))
        else:
            line[record["peer"]["name"]] = _stack(*_figures(record["peer"]))
        lines.append(line | {"Speed-up": _outcome(record, usual)})
    notes = [f"Input: {inputs.pop()}."] if len(inputs) == 1 else []
    return _markdown(lines, [*notes, *_notes(records)])


def grid(records: dict[str, Record]) -> str:
    """A line for each work, and a column for each input."""
    usual = _usual_targets(records)
    lines: dict[str, dict[str, str]] = {}
    for name, record in records.items():
        work, peer = record["work"], record["peer"]
        line = lines.setdefault(work, {"Work": _stack(work, f"against {peer['name']}")})
        costs = f"{_cost(record['shoal'])} / {_cost(peer)}"
        line[_input(record)] = _stack(_outcome(record, usual), costs, f"row `{name}`")
    legend = "Each cell gives the speed-up, then Shoal's time / the peer's."
    return _markdown(list(lines.values()), [legend, *_notes(records)])


def setup_text(setup: Record) -> str:
    return (
        f"- **Hardware:** {setup['cores']} cores, {setup['memory_gib']} GiB, {setup['system']}.\n"
        f"- **Versions:** {_versions(setup['versions'])}.\n"
        f"- **Versions for tables and tasks:** {_versions(setup['dataflow_versions'])}."
    )


def seconds_text(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:.0f} s"


def speedup_text(record: Record) -> str:
    return f"{_over(record['peer'])}{record['speedup']:.3g}x"


def _markdown(lines: list[dict[str, str]], notes: list[str]) -> str:
    columns = list(dict.fromkeys(column for line in lines for column in line))
    body = (_cells(*(line.get(column, "") for column in columns)) for line in lines)
    return "\n".join([_cells(*columns), _cells(*["---"] * len(columns)), *body, "", *notes])


def _notes(records: dict[str, Record]) -> Iterator[str]:
    if usual := _usual_targets(records):
        is_shared = all(tuple(_targets(record)) == usual for record in records.values())
        yield f"Target{'' if is_shared else ', unless a row gives its own'}: {' and '.join(usual)}."
    means = {record["mean"]["name"]: record["mean"] for record in records.values() if "mean" in record}
    for mean in means.values():
        yield _mean(mean, [record["speedup"] for record in records.values() if record.get("mean") == mean])
    processors = {name: record["processor"] for name, record in records.items()}
    commonest = Counter(processors.values()).most_common(1)[0][0]
    others = (
        f"; {processor} for " + ", ".join(f"`{name}`" for name in records if processors[name] == processor)
        for processor in sorted({*processors.values()} - {commonest})
    )
    yield f"Processor: {commonest}{''.join(others)}."


def _mean(mean: Record, speedups: list[float]) -> str:
    speedup, bound = geometric_mean(speedups), _TARGETS["speedup"](mean["bound"])
    start = f"{mean['name']}, the geometric mean of"
    if len(speedups) < mean["rows"]:
        rows = f"{len(speedups)} of the {mean['rows']} rows"
        return f"{start} {rows} is {speedup:.3g}x; the target of {bound} needs them all."
    verdict = "meets" if speedup >= mean["bound"] else "**misses**"
    return f"{start} {mean['rows']} rows is {speedup:.3g}x, which {verdict} the target of {bound}."


def _targets(record: Record) -> dict[str, bool]:
    """Each target in words, and whether it was met."""
    return {
        _TARGETS[kind](target["bound"]): target["met"] for kind, target in record.get("targets", {}).items()
    }


def _usual_targets(records: dict[str, Record]) -> tuple[str, ...]:
    """The targets that most of the rows have, if there are several such rows."""
    targets, count = Counter(tuple(_targets(record)) for record in records.values()).most_common(1)[0]
    return targets if count > max(1, len(records) / 2) else ()


def _outcome(record: Record, usual: tuple[str, ...]) -> str:
    targets = _targets(record)
    met = ", ".join(target for target, is_met in targets.items() if is_met)
    missed = ", ".join(target for target, is_met in targets.items() if not is_met)
    return _stack(
        speedup_text(record),
        _recovery(record["recovery"]) if "recovery" in record else "",
        f"met: {met}" if met and tuple(targets) != usual else "",
        f"**missed:** {missed}" if missed else "",
        "no target" if usual and not targets else "",
    )


def _input(record: Record) -> str:
    return record["input"] + (f", {_edges(record['edges'])}" if "edges" in record else "")


def _cost(side: Record) -> str:
    return ", ".join(_figures(side))


def _figures(side: Record) -> list[str]:
    others = (text(side[figure]) for figure, text in _FIGURES.items() if figure in side)
    return [_over(side) + seconds_text(side["seconds"]), *others]


def _over(side: Record) -> str:
    return "over " if side.get("cut_off") else ""


def _recovery(recovery: Record) -> str:
    share = "nothing to recover" if recovery["share"] is None else f"recovers {recovery['share']:.0%}"
    ideal = seconds_text(recovery["ideal_seconds"])
    return f"{share} (ideal {ideal}; unslowed {_cost(recovery['unslowed'])})"


def _stack(*parts: str) -> str:
    return "<br>".join(filter(None, parts))


def _edges(count: int) -> str:
    millions = count / 1e6
    return f"{millions:.3g}M edges" if millions < 1000 else f"{millions:,.0f}M edges"


def _each_worker(numbers: Iterable[float], unit: float) -> str:
    return " and ".join(f"{number / unit:.3g}" for number in numbers)


def _proofs(instances: Record) -> str:
    return f"{sum(bool(instance['proved']) for instance in instances.values())} proved"


def _memory_saving(saving: float) -> str:
    if saving == 1:
        return "at most the peer's memory"
    return f"{1 / saving:.0%} of the memory" if saving > 1 else f"at most {1 / saving:g} times the memory"


def _versions(versions: dict[str, str]) -> str:
    return ", ".join(f"{package} {version}" for package, version in versions.items())


def _cells(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


# The figures that a contender's cell may give after its time, in order.
_FIGURES: dict[str, Callable[[Any], str]] = {
    "command": "for `{}`".format,
    "peak_bytes": lambda size: f"{size / 1e9:.2f} GB",
    "updates": lambda count: f"{count / 1e6:.3g}M updates",
    "error": "error {:.1e}".format,
    "modularity": "modularity {:.4f}".format,
    "finest_modularity": "{:.4f} at the finest level".format,
    "oversized_share": "{:.1%} in oversized communities".format,
    "serial_share": "{:.0%} serial".format,
    "iterations": "{} rounds".format,
    "loading_seconds": "{:.3g} s of it loading".format,
    "reading_seconds": "{:.2g} s of it reading".format,
    "slowdown": "slowed {:.1f}x".format,
    "balancings": "balancings: {}".format,
    "worker_object_store_bytes": lambda sizes: f"object store mapped {_each_worker(sizes, 1e9)} GB",
    "nodes": "{:,} nodes".format,
    "nodes_per_second": lambda rate: f"{rate / 1e6:.3g}M a second",
    "instances": _proofs,
    "read_bytes": lambda size: f"{size / 1e9:.1f} GB read from disk",
}
_TARGETS: dict[str, Callable[[float], str]] = {
    "speedup": "{:.3g}x".format,
    "memory_saving": _memory_saving,
    "update_saving": "1/{:g} of the updates".format,
    "peak_bytes": lambda size: f"at most {size / 1e9:g} GB",
    "serial_share": "under {:.0%} serial".format,
    "recovery": "recovering {:.0%}".format,
    "modularity": "{:.0%} of the modularity".format,
}
