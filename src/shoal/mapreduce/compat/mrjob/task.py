"""A step's mapper, combiner or reducer, as a worker runs it: through a command, or a process for the job."""

import os
import pickle
import shlex
import signal
import sys
from binascii import a2b_base64
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from shutil import copyfileobj
from typing import IO, Any, NamedTuple

from shoal.errors import ShoalError
from shoal.formats.fs.paths import as_url
from shoal.mapreduce.blocks import GroupBlock, PairBlock
from shoal.mapreduce.commands import (
    Shipped,
    as_variables,
    count_reported,
    task_folder,
    task_properties,
    through_command,
)
from shoal.mapreduce.compat.batching import batches_of
from shoal.mapreduce.compat.lines import KeySplitter, lines_of_groups
from shoal.mapreduce.compat.mrjob.conf_files import combined_variables
from shoal.mapreduce.compat.mrjob.process import OUTCOME_PREFIX, ProcessResult, Request
from shoal.mapreduce.compat.mrjob.script import Script
from shoal.mapreduce.compat.mrjob.stand_ins.util import file_ext
from shoal.mapreduce.report import current_report
from shoal.mapreduce.splits import Split
from shoal.runtime.machine import QUIET_BLAS
from shoal.runtime.programs import through_program
from shoal.runtime.scheduler.calls import Lost

# As in a shell's pipe, a filter may fail, like a grep that finds nothing. But it must have been found.
_FILTER_STATUSES = (*range(126), 141, -13)
# Shoal may be on this process's import path without being installed.
_PROCESS = (
    *(sys.executable, "-P", "-c"),
    f"import sys; sys.path.append({str(Path(__file__).parents[4])!r}); "
    "from shoal.mapreduce.compat.mrjob.process import main; main()",
)
# With less input than this, a task would spend longer in loading a kernel than the kernel saves.
_LARGE_BYTES = 4 << 20
# The source and files of this task's mapper, which its combiner shares.
_mapping: ContextVar[tuple["TaskInput", Sequence[Shipped]]] = ContextVar("mapping")


class _ProcessLost(Lost, ShoalError):
    """The task is run again, as if its worker had died. Any error but a ShoalError is blamed on the job."""


class TaskInput(NamedTuple):
    """What a task reads: blocks of lines, or the groups of a shuffle."""

    number: int
    blocks: Iterable[bytes] = ()
    groups: Iterator[GroupBlock] | None = None
    split: Split | None = None

    def lines(self) -> Iterable[bytes]:
        return self.blocks if self.groups is None else lines_of_groups(self.groups)


@dataclass(frozen=True)
class Substep:
    """A step's mapper, combiner or reducer."""

    script: Script
    arguments: Sequence[str]
    cmdenv: Mapping[str, str]
    sort_values: bool
    #: Of the shipped files.
    digests: object
    #: Where each of them came from, by its name in a task's folder.
    paths: Mapping[str, str]
    step: int
    role: str
    properties: Mapping[str, str]
    command: str | None
    pre_filter: str | None
    is_raw: bool

    def lines(
        self, source: TaskInput, files: Sequence[Shipped], is_shuffled: bool = False
    ) -> Generator[bytes, None, None]:
        with task_folder(files) as folder:
            variables = self._variables(source, folder, files)
            if self.command:
                yield from through_command(shlex.split(self.command), source.lines(), folder, variables)
                return
            if self.pre_filter:
                shell = ["/bin/sh", "-ec", self.pre_filter]
                filtered = through_command(shell, source.lines(), folder, variables, success=_FILTER_STATUSES)
                source = TaskInput(source.number, filtered)
            split = source.split
            request = Request(
                self.script,
                [f"--step-num={self.step}", f"--{self.role}", *self.arguments],
                sys.path,
                self.step,
                self.role,
                reads_groups=source.groups is not None,
                is_shuffled=is_shuffled,
                origin=(split.path, split.span.start) if split else None,
                whole_file=(_copied(split, folder), split.text.file.path) if split and self.is_raw else None,
            )
            if self.is_raw:
                request = request._replace(is_large=bool(split and len(split.span) > _LARGE_BYTES))
            items: Iterable[Any] = source.blocks if source.groups is None else batches_of(source.groups)
            yield from through_program(
                _PROCESS,
                _pickles(request, () if self.is_raw else items),
                success=(0, -signal.SIGKILL),
                folder=folder,
                variables=variables,
                read_stderr=_read_result,
            )

    def _variables(self, source: TaskInput, folder: Path, files: Sequence[Shipped]) -> dict[str, str]:
        properties = {**self.properties, "mapreduce.job.local.dir": str(folder)}
        for kind, is_archive in (("files", False), ("archives", True)):
            names = sorted(file.name for file in files if file.is_archive == is_archive)
            properties[f"mapreduce.job.cache.{kind}"] = ",".join(
                f"{self.paths[name]}#{name}" for name in names
            )
            properties[f"mapreduce.job.cache.local.{kind}"] = ",".join(str(folder / name) for name in names)
        split = source.split and source.split._replace(path=as_url(source.split.path))
        known = task_properties(properties, source.number, folder, is_map=self.role == "mapper", split=split)
        # Hadoop makes every odd character an underscore, and mrjob only dots.
        given = {name.replace(".", "_"): value for name, value in self.properties.items()}
        # With one seed, `hash` gives equal lines one key in all tasks, as under mrjob's inline runner.
        ours = {"PYTHONHASHSEED": "0", **QUIET_BLAS, **os.environ, "PWD": str(folder)}
        return combined_variables(ours | given | as_variables(known), self.cmdenv)


def _pickles(request: Request, items: Iterable[Any]) -> Iterator[bytes]:
    """The request waits until it can say whether the input is large."""
    rest, first, size = map(pickle.dumps, items), [], 0
    while size <= _LARGE_BYTES and (item := next(rest, None)):
        first.append(item)
        size += len(item)
    yield pickle.dumps(request._replace(is_large=request.is_large or size > _LARGE_BYTES))
    yield from chain(first, rest)


def _read_result(stderr: IO[bytes]) -> None:
    """Counts the `reporter:` lines, and passes on the others."""
    outcome: ProcessResult | None = None
    for line in stderr:
        if line.startswith(OUTCOME_PREFIX):
            if line.endswith(b"\n"):  # or else the process died as it wrote
                outcome = pickle.loads(a2b_base64(line.removeprefix(OUTCOME_PREFIX)))
        elif line.startswith(b"reporter:"):
            count_reported([line])
        elif line != b"\n":
            print(line.decode(errors="replace").removesuffix("\n"), file=sys.stderr)
    if outcome is None:
        raise _ProcessLost("the job's process ended before its task did")
    if outcome.error:
        raise outcome.error
    current_report().counters.update(outcome.counters)


@dataclass(frozen=True)
class StepMapper:
    """Without a substep, the lines of the step before go on as they are."""

    substep: Substep | None
    #: How the lines become pairs, if they are shuffled.
    cut: KeySplitter | None
    has_no_input: bool

    def __call__(self, items: Iterator[Any], number: int, files: Sequence[Shipped]) -> Iterator[Any]:
        if not (needed := _if_needed(items, number, self.has_no_input)):
            return
        if self.substep and self.substep.step == 0:
            if not (split := next(needed, None)):  # the input is an empty folder
                return
            source = TaskInput(number, split.blocks(), split=split)
        else:
            source = TaskInput(number, map(bytes, needed))
        _mapping.set((source._replace(blocks=()), files))
        lines = self.substep.lines(source, files, bool(self.cut)) if self.substep else None
        with closing(lines) if lines else nullcontext(source.blocks) as blocks:
            yield from self.cut.pairs(blocks) if self.cut else blocks


@dataclass(frozen=True)
class StepCombiner:
    substep: Substep
    cut: KeySplitter

    def __call__(self, groups: Iterator[GroupBlock]) -> Iterator[PairBlock]:
        source, files = _mapping.get()
        with closing(self.substep.lines(source._replace(groups=groups), files, is_shuffled=True)) as lines:
            yield from self.cut.pairs(lines)


@dataclass(frozen=True)
class StepReducer:
    """Without a substep, the combiners' lines go on as they are."""

    substep: Substep | None
    has_no_input: bool

    def __call__(
        self, groups: Iterator[GroupBlock], number: int, files: Sequence[Shipped]
    ) -> Iterator[bytes]:
        if not (needed := _if_needed(groups, number, self.has_no_input)):
            return iter(())
        source = TaskInput(number, groups=needed)
        return self.substep.lines(source, files) if self.substep else iter(source.lines())


def _if_needed(items: Iterator[Any], number: int, has_no_input: bool) -> Iterator[Any] | None:
    """A task for an empty partition would show by its final hook. mrjob runs one only if all is empty."""
    first = [*islice(items, 1)]
    return chain(first, items) if first or (has_no_input and number == 0) else None


def _copied(split: Split, folder: Path) -> str:
    """The whole file, in the task's folder. Only its name says whether to unpack it."""
    file, ending = split.text.file, file_ext(os.path.basename(split.path))
    is_packed = ending.endswith((".gz", ".bz2"))
    name = f"./input-{os.urandom(5).hex()}{ending.rpartition('.')[0] if is_packed else ending}"
    with file.reporting_damage(), file.open_raw() as raw, open(folder / name, "wb") as copy:
        copyfileobj(file.decompressing(raw) if is_packed else raw, copy)
    return name
