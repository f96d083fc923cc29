"""Timed whole processes, with their peak memory."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from operator import attrgetter
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.harness.ballast import leaving_free
from benchmarks.harness.interpreter import ROOT
from benchmarks.harness.timing import MEASURED, Timing
from benchmarks.inputs.catalog import SHOAL, SIZES, Inputs
from benchmarks.inputs.edges import Edges

HEAVY_MODULES = ("numba", "duckdb", "pyarrow")
_STOPWATCH = Path(__file__).with_name("stopwatch.py")


def written_table(scratch: Path) -> pa.Table:
    return pyarrow.parquet.read_table(scratch / "out.parquet")


def printed_table(scratch: Path) -> pa.Table:
    return pyarrow.csv.read_csv(scratch / "stdout")


def heavy_imports(scratch: Path) -> pa.Table:
    """The heavy modules that a process run with PYTHONPROFILEIMPORTTIME imported."""
    imported = set(re.findall(r"^import time:.*\| +(\w+)", (scratch / "stderr").read_text(), re.MULTILINE))
    if "shoal" not in imported:
        raise ChildProcessError("the command logged no imports")
    heavy = sorted(imported.intersection(HEAVY_MODULES))
    return pa.table({"id": heavy, "value": [1.0] * len(heavy)})


@dataclass(frozen=True)
class Command:
    """`arguments` and `environment` may name {input}, {start}, {sample}, {companion} and {scratch}.

    The sample is the same input at the small size, and the scratch folder is new and empty.
    """

    name: str
    arguments: tuple[str, ...]
    answer: Callable[[Path], pa.Table] | None = written_table
    environment: Mapping[str, str] = field(default_factory=dict)
    # In place of the row's input.
    input: str | None = None
    # All the memory that it and the page cache are left.
    free_bytes: int | None = None
    # Gives a further file that goes with the input.
    companion: Callable[[Edges], Path] | None = None

    def under(self, python: str) -> Self:
        """The same command in another interpreter's environment."""
        program, *rest = self.arguments
        programs = {sys.executable: python, SHOAL: str(Path(python).with_name("shoal"))}
        return replace(self, arguments=(programs[program], *rest))

    def time(self, inputs: Inputs, name: str, *, workers: int | None, limit: float | None) -> Timing | None:
        """None if the process took more than `limit` seconds."""
        with tempfile.TemporaryDirectory(dir=inputs.folder) as folder:
            scratch = Path(folder)
            fields: dict[str, object] = {"input": inputs.path(name), "scratch": scratch}
            if any("{start}" in argument for argument in self.arguments):
                edges = inputs.edges(name)
                fields["start"] = edges.ids[edges.start]
            if self.companion:
                fields["companion"] = self.companion(inputs.edges(name))
            if "{sample}" in self.arguments:
                fields["sample"] = Inputs(SIZES["small"]).path(name)
            arguments = [argument.format(**fields) for argument in self.arguments]
            environment = {variable: value.format(**fields) for variable, value in self.environment.items()}
            if workers:
                environment["SHOAL_WORKERS"] = str(workers)
            with leaving_free(self.free_bytes) if self.free_bytes else nullcontext():
                if not _finishes(arguments, environment, scratch, limit):
                    return None
            seconds, *sizes = (scratch / "report").read_text().split()
            timing = Timing(float(seconds), self.answer(scratch) if self.answer else None, *map(int, sizes))
            measured = scratch / MEASURED
            return replace(timing, **json.loads(measured.read_text())) if measured.exists() else timing


@dataclass(frozen=True)
class Slowest(Command):
    """Of the commands that `endings` make of `arguments`, the one whose median run is longest."""

    endings: tuple[str, ...] = ("",)
    runs: int = 3

    def time(self, inputs: Inputs, name: str, *, workers: int | None, limit: float | None) -> Timing | None:
        timings: dict[str, list[Timing]] = {ending: [] for ending in self.endings}
        for ending in self.endings * self.runs:
            command = replace(self, arguments=(*self.arguments, *ending.split()))
            if not (timing := Command.time(command, inputs, name, workers=workers, limit=limit)):
                return None
            timings[ending].append(replace(timing, details={"command": ending.partition(" ")[0]}))
        seconds = attrgetter("seconds")
        return max((sorted(runs, key=seconds)[self.runs // 2] for runs in timings.values()), key=seconds)


def _finishes(arguments: list[str], environment: dict[str, str], scratch: Path, limit: float | None) -> bool:
    with open(scratch / "stdout", "wb") as stdout, open(scratch / "stderr", "wb") as stderr:
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", _STOPWATCH, scratch / "report", *arguments],
            cwd=ROOT,
            # An installed package has its bytecode.
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            process_group=0,
        )
    try:
        status = process.wait(limit)
    except subprocess.TimeoutExpired:
        return False
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    if status != 0:
        raise ChildProcessError(f"{' '.join(arguments)} failed:\n{(scratch / 'stderr').read_text()}")
    return True
