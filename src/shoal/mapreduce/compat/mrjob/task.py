"""A step's mapper, combiner or reducer, as a worker runs it: through a command, or a process for the job."""

import os
import shlex
import signal
import sys
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from shutil import copyfileobj
from typing import IO, Any, NamedTuple

from shoal.errors import ShoalError
from shoal.formats.fs.paths import as_url
from shoal.mapreduce.commands import (
    Shipped,
    as_variables,
    count_reported,
    task_folder,
    task_properties,
    through_command,
)
from shoal.mapreduce.compat.mrjob import wire
from shoal.mapreduce.compat.mrjob.conf_files import combined_variables
from shoal.mapreduce.compat.mrjob.frames import frame, frames_of_groups, unframed
from shoal.mapreduce.compat.mrjob.process import OUTCOME_PREFIX, ProcessResult, Request
from shoal.mapreduce.compat.mrjob.script import Script
from shoal.mapreduce.compat.mrjob.stand_ins.util import file_ext
from shoal.mapreduce.report import current_report
from shoal.mapreduce.shuffle import Groups, Pair, PairBatches
from shoal.mapreduce.splits import Split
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
_LINES_IN_BLOCK = 1024
# The source and files of this worker's mapper, which its combiner shares.
_mapping: list[Any] = []


class _ProcessLost(Lost, ShoalError):
    """The task is run again, as if its worker had died. Any error but a ShoalError is blamed on the job."""


class TaskInput(NamedTuple):
    """What a task reads: blocks of lines, or the groups of a shuffle."""

    number: int
    blocks: Iterable[bytes] = ()
    groups: Groups | None = None
    split: Split | None = None

    def lines(self) -> Iterable[bytes]:
        return self.blocks if self.groups is None else blocks_of(wire.to_lines(self.groups))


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

    def lines(self, source: TaskInput, files: Sequence[Shipped]) -> Iterator[bytes]:
        return self._output(source, files, is_shuffled=False)

    def pairs(self, source: TaskInput, files: Sequence[Shipped]) -> PairBatches:
        with closing(self._output(source, files, is_shuffled=True)) as blocks:
            for block in blocks:
                if self.command:
                    yield _lists_in(block)
                else:
                    yield chain.from_iterable(unframed(block.splitlines(keepends=True)))

    def _output(
        self, source: TaskInput, files: Sequence[Shipped], is_shuffled: bool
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
                sort_values=self.sort_values,
                origin=(split.path, split.span.start) if split else None,
                whole_file=(_copied(split, folder), split.text.file.path) if split and self.is_raw else None,
            )
            if source.groups is None:
                frames: Iterator[bytes] = map(frame, () if self.is_raw else source.blocks)
            else:
                frames = frames_of_groups(source.groups)
            yield from through_program(
                _PROCESS,
                chain([frame(request)], frames),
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
        ours = {"PYTHONHASHSEED": "0", **os.environ, "PWD": str(folder), **given, **as_variables(known)}
        return combined_variables(ours, self.cmdenv)


def _read_result(stderr: IO[bytes]) -> None:
    """Counts the `reporter:` lines, and passes on the others."""
    outcome: ProcessResult | None = None
    for line in stderr:
        if line.startswith(OUTCOME_PREFIX):
            outcome = next(unframed([line.removeprefix(OUTCOME_PREFIX)]), None)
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
    is_shuffled: bool
    has_no_input: bool

    def __call__(self, items: Iterator[Any], number: int, files: Sequence[Shipped]) -> Iterator[Any]:
        if not (needed := _if_needed(items, number, self.has_no_input)):
            return (nothing for nothing in items)
        if self.substep and self.substep.step == 0:
            if not (split := next(needed, None)):  # the input is an empty folder
                return (nothing for nothing in items)
            source = TaskInput(number, split.blocks(), split=split)
        else:
            source = TaskInput(number, map(bytes, needed))
        if not self.is_shuffled:
            return self.substep.lines(source, files) if self.substep else iter(source.blocks)
        _mapping[:] = source._replace(blocks=()), files
        return (
            self.substep.pairs(source, files)
            if self.substep
            else (_lists_in(block) for block in source.blocks)
        )


@dataclass(frozen=True)
class StepCombiner:
    substep: Substep

    def __call__(self, groups: Groups) -> PairBatches:
        source, files = _mapping
        return self.substep.pairs(source._replace(groups=groups), files)


@dataclass(frozen=True)
class StepReducer:
    """Without a substep, the combiners' lines go on as they are."""

    substep: Substep | None
    has_no_input: bool

    def __call__(self, groups: Groups, number: int, files: Sequence[Shipped]) -> Iterator[bytes]:
        if not (needed := _if_needed(groups, number, self.has_no_input)):
            return iter(())
        source = TaskInput(number, groups=needed)
        return self.substep.lines(source, files) if self.substep else iter(source.lines())


def _if_needed(items: Iterator[Any], number: int, has_no_input: bool) -> Iterator[Any] | None:
    """A task for an empty partition would show by its final hook. mrjob runs one only if all is empty."""
    first = [*islice(items, 1)]
    return chain(first, items) if first or (has_no_input and number == 0) else None


def _lists_in(block: bytes) -> Iterator[Pair]:
    return ((key, [value]) for key, value in wire.from_lines(wire.lines_in(block)))


def blocks_of(lines: Iterator[bytes]) -> Iterator[bytes]:
    while some := [*islice(lines, _LINES_IN_BLOCK)]:
        yield b"\n".join([*some, b""])


def _copied(split: Split, folder: Path) -> str:
    """The whole file, in the task's folder. Only its name says whether to unpack it."""
    file, ending = split.text.file, file_ext(os.path.basename(split.path))
    is_packed = ending.endswith((".gz", ".bz2"))
    name = f"./input-{os.urandom(5).hex()}{ending.rpartition('.')[0] if is_packed else ending}"
    with file.reporting_damage(), file.open_raw() as raw, open(folder / name, "wb") as copy:
        copyfileobj(file.decompressing(raw) if is_packed else raw, copy)
    return name
