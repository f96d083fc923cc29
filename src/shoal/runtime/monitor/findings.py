"""Says in words where a job's time went, and what made it slow."""

from collections.abc import Iterator

from shoal.runtime.events import OUTSIDE
from shoal.runtime.monitor.history import History
from shoal.runtime.sizes import size_text

_SKEW = 2.0
#: A partition this small is over at once, however uneven.
_LEAST_SKEWED = 10_000
_LEAST_SPILL = 1 << 20


def findings(history: History) -> Iterator[str]:
    phases = {name: seconds for name, seconds in history.phases().items() if name != OUTSIDE}
    if total := sum(phases.values()):
        longest = max(phases, key=phases.__getitem__)
        seconds = phases[longest]
        yield f"The longest part was {longest}: {seconds:.3g} s, or {seconds / total:.0%} of Shoal's time."
        if longest == "compiling":
            yield "Compiled code is cached, so the next run skips that."
    for name, reason in history.interpreted.items():
        yield f"Interpreted: {name} ran as plain Python, which is many times slower, because of {reason}."
    for (role, name), calls in history.calls.items():
        yield _how_it_ran(role, name, *calls)
    for output in history.partition_sizes:
        if output.skew >= _SKEW and output.sizes[0] >= _LEAST_SKEWED:
            yield (
                f"Skew: in {output.name}, the largest of {output.count_in_all:,} partitions has "
                f"{output.sizes[0]:,.0f} {output.unit}, {output.skew:.1f} times the mean. "
                "The others may wait for it."
            )
    # Stages pass their rows through scratch files under any budget, so little there says nothing.
    is_tight = history.peak_spill + history.peak_memory > history.budget / 2
    if is_tight and history.peak_spill >= max(_LEAST_SPILL, history.budget / 16):
        yield f"Spilling: up to {size_text(history.peak_spill)} was on disk. More memory may be faster."
    if lost := history.counts["lost"] + history.counts["recoveries"]:
        yield f"Retries: work was lost with its worker, and done again, {lost:,} time{'s' * (lost > 1)}."
    if backups := history.counts["backup"]:
        yield f"Backups: {backups:,} slow task{'s' * (backups > 1)} got a second copy."


def _how_it_ran(role: str, name: str, compiled: int, interpreted: int) -> str:
    def counted(calls: int) -> str:
        return f"{calls:,} {'record' if role == 'mapper' else 'group'}{'s' * (calls != 1)}"

    if not compiled:
        return f"The {role} {name} ran in Python, on {counted(interpreted)}."
    rest = f", and {interpreted:,} went to Python" if interpreted else ""
    return f"Compiled: the {role} {name} ran as native code on {counted(compiled)}{rest}."
