"""Timed calls on a graph in memory or in a warm session. Each has a process, so a call can be cut off."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Collection
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pyarrow as pa

from benchmarks.harness import interpreter
from benchmarks.harness.memory import peak_bytes
from benchmarks.harness.timing import Timing
from benchmarks.inputs.edges import Edges
from benchmarks.jobs.workloads import Dataset

WARM_UP_LIMIT_SECONDS = 180


@dataclass(frozen=True)
class Call:
    """The function `work` of a library's module, on the graph or session that its `form` builds."""

    library: str
    form: str
    work: str
    variant: str = ""
    # In place of the row's input.
    input: str | None = field(default=None, kw_only=True)

    @property
    def name(self) -> str:
        return f"{self.library} {self.variant}".strip()


@dataclass(frozen=True)
class GraphKey:
    library: str
    form: str
    input: str


@dataclass(frozen=True)
class _Holder:
    process: subprocess.Popen[bytes]
    connection: Connection
    scratch: tempfile.TemporaryDirectory[str]


class Graphs:
    """The processes that hold graphs and sessions, shared from row to row."""

    def __init__(self, python: str = sys.executable, **own_pythons: str) -> None:
        """`own_pythons` has the interpreter of each library that cannot share the environment."""
        self._python, self._own_pythons = python, own_pythons
        self._holders: dict[GraphKey, _Holder] = {}

    def time(
        self,
        key: GraphKey,
        source: Edges | Dataset,
        work: str,
        *,
        workers: int | None = None,
        limit: float | None = None,
        fetches: bool = True,
        weighs: bool = False,
    ) -> Timing | None:
        """None if the work took more than `limit` seconds, which costs the graph too."""
        connection = self._connect(key, source)
        _send(connection, (work, workers, fetches, weighs))
        if isinstance(source, Dataset) and not connection.poll(WARM_UP_LIMIT_SECONDS):
            raise ChildProcessError(f"{key.library} was not warm after {WARM_UP_LIMIT_SECONDS} s")
        _receive(connection, key)
        if not connection.poll(limit):
            self.drop({key})
            return None
        seconds, peak = _receive(connection, key)
        return Timing(seconds, _receive(connection, key), peak)

    def keep_only(self, keys: Collection[GraphKey]) -> None:
        self.drop(self._holders.keys() - set(keys))

    def drop(self, keys: Collection[GraphKey]) -> None:
        for key in self._holders.keys() & set(keys):
            holder = self._holders.pop(key)
            # The group holds a session's workers. A process that has only just started has none.
            with suppress(ProcessLookupError):
                os.killpg(holder.process.pid, signal.SIGKILL)
            holder.process.kill()
            holder.process.wait()
            holder.connection.close()
            holder.scratch.cleanup()

    def _connect(self, key: GraphKey, source: Edges | Dataset) -> Connection:
        if key not in self._holders:
            scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            python = self._own_pythons.get(key.library, self._python)
            process, connection = interpreter.start(python, _serve, {"TMPDIR": scratch.name})
            self._holders[key] = _Holder(process, connection, scratch)
            _send(connection, (key, source))
        return self._holders[key].connection


class Held:
    """A library's graph or session in this process."""

    def __init__(self, key: GraphKey, source: Edges | Dataset) -> None:
        self._library = import_module(_module_of(key.library))
        self._form = getattr(self._library, key.form)(source)
        self._source = source
        self._warm: set[str] = set()

    def prepare(self, work: str) -> None:
        """What must be done before a clock starts."""
        if isinstance(self._source, Edges):
            _ = self._source.ids, self._source.start
        elif self._source.sample and work not in self._warm:
            self._warm.add(work)
            self._run(work, Dataset(self._source.sample), lambda seconds: None)

    def run(self, work: str, stopped: Callable[[float], object], *, fetches: bool = True) -> pa.Table | None:
        """Give the work's seconds to `stopped`, and only then fetch its answer."""
        return self._run(work, self._source, stopped, fetches=fetches)

    def _run(
        self, work: str, source: Edges | Dataset, stopped: Callable[[float], object], *, fetches: bool = True
    ) -> pa.Table | None:
        with tempfile.TemporaryDirectory() as scratch:
            output = [Path(scratch, "out")] if isinstance(source, Dataset) else []
            started = time.perf_counter()
            fetch = getattr(self._library, work)(self._form, source, *output)
            stopped(time.perf_counter() - started)
            return fetch() if fetches else None


def _module_of(library: str) -> str:
    if library == "Shoal":
        return "benchmarks.jobs.shoal_calls"
    return f"benchmarks.peers.{library.lower().replace(' ', '_').replace('-', '_')}"


def _send(connection: Connection, message: object) -> None:
    # If the process has died, the next `_receive` says so.
    with suppress(ConnectionError):
        connection.send(message)


def _receive(connection: Connection, key: GraphKey) -> Any:
    try:
        return connection.recv()
    except (EOFError, ConnectionResetError):
        raise ChildProcessError(f"the process of {key.library} on {key.input} died") from None


def _serve(connection: Connection) -> None:
    os.setsid()
    try:
        held = Held(*connection.recv())
        # Later peaks would count what checking an answer took.
        first_peak = cache(peak_bytes)

        def stopped(weighs: bool, seconds: float) -> None:
            connection.send((seconds, first_peak() if weighs else None))

        while True:
            work, workers, fetches, weighs = connection.recv()
            held.prepare(work)
            with import_module("shoal").Engine(workers=workers) if workers else nullcontext():
                connection.send("ready")
                answer = held.run(work, partial(stopped, weighs), fetches=fetches)
                # Pickled as they are, slices would each take their whole buffer along.
                connection.send(None if answer is None else answer.combine_chunks())
    except Exception:
        traceback.print_exc()
        # An ordinary exit would wait for a session's workers, and the harness for this process.
        os.killpg(0, signal.SIGKILL)
