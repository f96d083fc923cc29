"""The events as JSON Lines on standard error."""

import json
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from shoal.runtime.events import Progress, listening, observing
from shoal.runtime.monitor.watching import shows_lines

_REPEAT_SECONDS = 0.1


def _finite(value: Any) -> Any:
    """JSON has no infinity."""
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def log(kind: str, facts: dict[str, Any]) -> None:
    sys.stderr.write(json.dumps({"time": round(time.time(), 3), "event": kind, **_finite(facts)}) + "\n")
    sys.stderr.flush()


@contextmanager
def logging_json() -> Iterator[None]:
    last = "", 0.0

    def on_progress(progress: Progress) -> None:
        nonlocal last
        if progress.stage != last[0] or time.monotonic() > last[1] + _REPEAT_SECONDS:
            last = progress.stage, time.monotonic()
            log(
                "progress",
                {
                    **progress._asdict(),
                    "done": int(progress.done),
                    "total": progress.total and int(progress.total),
                },
            )

    def observe(kind: str, facts: dict[str, Any]) -> None:
        if kind != "busy":  # there are several to a superstep
            log(kind, facts)

    token = shows_lines.set(False)
    try:
        with listening(on_progress), observing(observe):
            yield
    finally:
        shows_lines.reset(token)
