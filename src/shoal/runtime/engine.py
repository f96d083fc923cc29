"""The settings that a job runs under."""

import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from copy import copy
from pathlib import Path
from typing import Any, Protocol, Self

from shoal.errors import InputError
from shoal.runtime.machine import usable_cores, usable_memory, usable_scratch
from shoal.runtime.sizes import parse_size, size_text

_MAX_WORKERS = 1024
_entered: ContextVar[tuple["Engine", ...]] = ContextVar("engines", default=())


class Stoppable(Protocol):
    def stop(self, *, patient: bool) -> None: ...


class Engine:
    """Where the jobs inside a `with` block run, and within what limits.

    Without an Engine, jobs run on all usable cores of this machine. Each argument that is left out is
    read from its environment variable: `SHOAL_WORKERS`, `SHOAL_MEMORY` and so on. Leaving the block
    cancels the tasks that have not finished. Results stay readable.

    Parameters
    ----------
    workers
        The number of threads, or of processes for Python functions. By default there is one for each
        usable core.
    memory
        Bytes, or a size such as "4GB", for Shoal's own arrays and buffers. The default is 60% of the
        machine's or container's memory. What does not fit goes to `scratch`.
    scratch
        The folder for temporary files. The default is the system's, or `/var/tmp` if `/tmp` is in
        memory.
    checkpoints
        A folder for finished stages, supersteps and cached tasks, which a job skips when it is run
        again.
    cluster
        The address of a running Ray cluster, or "auto". There `workers`, `memory` and `scratch` are for
        each machine, and default to what that machine has.
    report
        An HTML file that shows what the block's jobs are doing, and at its end what they did.

    Raises
    ------
    InputError
        If `workers` is not a whole number from 1 to 1024, or `memory` is not a size.

    Examples
    --------
    >>> with shoal.Engine(workers=2, memory="256MB"):
    ...     clusters = shoal.Graph([(1, 2), (3, 4)]).components()
    >>> clusters.to_arrow()["component"].to_pylist()
    [1, 1, 3, 3]
    """

    def __init__(
        self,
        *,
        workers: int | None = None,
        memory: int | str | None = None,
        scratch: str | os.PathLike[str] | None = None,
        checkpoints: str | os.PathLike[str] | None = None,
        cluster: str | None = None,
        report: str | os.PathLike[str] | None = None,
    ) -> None:
        self.workers = _parse_workers(_setting(workers, "SHOAL_WORKERS", usable_cores()))
        self.memory = parse_size(_setting(memory, "SHOAL_MEMORY", usable_memory() * 6 // 10))
        self.scratch = Path(_setting(scratch, "SHOAL_SCRATCH", usable_scratch())).absolute()
        self.checkpoints = _parse_folder(_setting(checkpoints, "SHOAL_CHECKPOINTS", ""))
        self.cluster = _setting(cluster, "SHOAL_CLUSTER", "").strip() or None
        self.report = _parse_folder(_setting(report, "SHOAL_REPORT", ""))
        limits = {"workers": workers, "memory": memory, "scratch": scratch}
        # The others are this machine's defaults, which say nothing about a cluster's machines.
        self._stated = frozenset(
            name for name, given in limits.items() if _setting(given, f"SHOAL_{name.upper()}", "")
        )
        self._implicit = False
        self._entries: list[None] = []
        self._tasks: Stoppable | None = None
        self._on_close: list[Callable[[bool], None]] = []
        self._reporting: AbstractContextManager[None] | None = None

    def __enter__(self) -> Self:
        if self.report and not self._entries and not self._implicit:
            self._reporting = new_report(self)
            self._reporting.__enter__()
        _entered.set((*_entered.get(), self))
        self._entries.append(None)
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> None:
        _entered.set(_entered.get()[:-1])
        self._entries.pop()
        if self._tasks is not None and not self._entries:
            self._tasks.stop(patient=kind is None or issubclass(kind, Exception))
        while self._on_close and not self._entries:
            self._on_close.pop()(kind is None)
        if self._reporting and not self._entries:
            reporting, self._reporting = self._reporting, None
            reporting.__exit__(kind, *details)

    def __repr__(self) -> str:
        settings = f"workers={self.workers}, memory={self.memory}, scratch={str(self.scratch)!r}"
        for name in ("checkpoints", "cluster"):
            if value := getattr(self, name):
                settings += f", {name}={str(value)!r}"
        return f"Engine({settings})"


def current_engine() -> Engine:
    """The innermost Engine entered by this thread, or one with the default settings."""
    if entered := _entered.get():
        return entered[-1]
    engine = Engine()
    engine._implicit = True
    return engine


def new_report(engine: Engine) -> AbstractContextManager[None]:
    """A block in which the Engine's report is kept current."""
    from shoal.runtime.monitor.report import LiveReport

    names = ("workers", "scratch", "checkpoints", "cluster")
    settings = {name: str(getattr(engine, name) or "") for name in names}
    settings["memory"] = size_text(engine.memory)
    if engine.cluster:  # this machine's defaults say nothing of the others
        settings |= dict.fromkeys({"workers", "memory", "scratch"} - engine._stated, "each machine's own")
    return LiveReport(engine.report, engine.memory, settings)


def on_close(engine: Engine, callback: Callable[[bool], None]) -> None:
    """Call back when the outermost block of an Engine ends, saying whether it ended well."""
    engine._on_close.append(callback)


def leased(engine: Engine, workers: int, memory: int) -> Engine:
    """The part of an Engine's threads and memory that one task runs under.

    It is never a cluster and keeps no checkpoints.
    """
    part = copy(engine)
    part.workers, part.memory, part.checkpoints, part.cluster = workers, memory, None, None
    part._implicit, part._entries, part._tasks, part._on_close = False, [], None, []
    part.report = part._reporting = None
    return part


def _setting(argument: object, variable: str, default: object) -> str:
    if isinstance(argument, os.PathLike):
        return os.fsdecode(argument)
    return str((os.environ.get(variable) or default) if argument is None else argument)


def _parse_folder(text: str) -> Path | str | None:
    """A URL stays text, since Path would fold its two slashes into one."""
    return text if "://" in text else Path(text).absolute() if text else None


def _parse_workers(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,4}", text.strip()) or not 1 <= int(text) <= _MAX_WORKERS:
        raise InputError(f"workers must be a whole number from 1 to {_MAX_WORKERS}, not {text!r}")
    return int(text)
