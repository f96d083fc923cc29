"""The live line on a terminal or in a notebook."""

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from shoal.runtime.events import RECOVERING, Progress, listening, observing
from shoal.runtime.monitor.usage import memory_bytes, spilled_bytes
from shoal.runtime.monitor.words import printable
from shoal.runtime.sizes import size_text

QUIET_SECONDS = 1.0
_PAINT_SECONDS = 0.25


class Status:
    """The latest progress, and enough of the past to give a rate."""

    def __init__(self) -> None:
        self.latest = Progress("starting", 0, None, "")
        self.retries, self.is_debugged = 0, False
        self._superstep = ""
        self._since = time.monotonic(), 0

    def on_progress(self, progress: Progress) -> None:
        before, self.latest = self.latest, progress
        self.retries += progress.stage == RECOVERING
        if (progress.stage, progress.unit) != (before.stage, before.unit) or progress.done < self._since[1]:
            self._since = time.monotonic(), progress.done

    def observe(self, kind: str, facts: dict[str, Any]) -> None:
        self.retries += kind == "attempt" and facts["outcome"] == "lost"
        if kind == "superstep":
            self._superstep = f"{facts['active']:,} active, {facts['messages']:,} messages"
        self.is_debugged |= kind == "interpreted" and facts["is_asked_for"]

    def text(self) -> str:
        (stage, done, total, unit, figures), (began, first) = self.latest, self._since
        amount = size_text if unit == "bytes" else "{:,}".format
        unit = "" if unit == "bytes" else f" {unit}"
        parts = [
            f"{amount(done)} of {amount(total)}{unit}" if total else f"{amount(done)}{unit}" * bool(done)
        ]
        rate = (done - first) / max(time.monotonic() - began, 1e-3)
        if figures:
            parts += [f"{name} {_figure(name, value)}" for name, value in figures.items()]
        elif rate > 0:
            parts.append(f"{amount(round(rate)) if rate >= 10 else f'{rate:.2g}'}/s")
            parts += (
                [f"{timedelta(seconds=round((total - done) / rate))} left"] if total and total > done else []
            )
        parts.append(self._superstep if unit == " supersteps" else "")
        parts.append(f"memory {size_text(memory)}" if (memory := memory_bytes()) else "")
        parts.append(f"scratch {size_text(spilled)}" if (spilled := spilled_bytes()) else "")
        parts.append(f"retries {self.retries}" if self.retries else "")
        return f"{printable(stage[:1].upper() + stage[1:])}: {', '.join(filter(None, parts))}"


def _figure(name: str, value: float) -> str:
    if not math.isfinite(value):
        return "none"
    return f"{value:.2%}" if name == "gap" else f"{value:,.0f}/s" if name == "rate" else f"{value:.8g}"


@contextmanager
def showing(in_notebook: bool) -> Iterator[None]:
    """A brief block shows nothing, and nor does one that may stop in a debugger."""
    status, finished, began = Status(), threading.Event(), time.monotonic()

    def lines() -> Iterator[str]:
        while not finished.is_set() and not status.is_debugged:
            yield f"{timedelta(seconds=int(time.monotonic() - began))} {status.text()}"
            finished.wait(_PAINT_SECONDS)

    def paint() -> None:
        if not finished.wait(QUIET_SECONDS) and not status.is_debugged:
            (_in_notebook if in_notebook else _on_terminal)(lines())

    (painter := threading.Thread(target=paint, daemon=True)).start()
    try:
        with listening(status.on_progress), observing(status.observe):
            yield
    finally:
        finished.set()
        painter.join()


def _on_terminal(lines: Iterator[str]) -> None:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console(stderr=True)
    with Live(
        console=console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as live:
        for line in lines:
            live.update(Text(line), refresh=True)


def _in_notebook(lines: Iterator[str]) -> None:
    from IPython.display import display

    handle = display({"text/plain": ""}, raw=True, display_id=True)
    for line in lines:
        handle.update({"text/plain": line}, raw=True)
    handle.update({"text/plain": ""}, raw=True)
