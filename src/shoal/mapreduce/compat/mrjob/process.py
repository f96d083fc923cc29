"""The process in which a job's Python code runs for one task.

As under mrjob, each task has a new interpreter. Nothing that an earlier task set in a library reaches it, and
variables that Python reads as it starts, such as PYTHONHASHSEED, take effect. To start quickly, this module
imports neither NumPy nor Arrow, even indirectly.

Standard input has frames: a `Request`, and then the input. Standard output has lines, or frames if they go to
a shuffle. The last line of standard error is the `Outcome`.
"""

import gc
import io
import multiprocessing
import os
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain
from tempfile import TemporaryFile
from typing import Any, NamedTuple

from shoal.errors import ProgramError, ShoalError
from shoal.mapreduce.compat.mrjob import wire
from shoal.mapreduce.compat.mrjob.faults import job_code
from shoal.mapreduce.compat.mrjob.frames import frame, frames_of_pairs, unframed
from shoal.mapreduce.compat.mrjob.script import Script, Stop
from shoal.mapreduce.compat.mrjob.stand_ins.job import MRJob
from shoal.mapreduce.single_pass import SinglePass
from shoal.runtime.blame import brief

OUTCOME_PREFIX = b"reporter:outcome:"
_BUFFER_BYTES = 1 << 16


class Request(NamedTuple):
    script: Script
    arguments: Sequence[str]
    #: The worker's import path.
    import_path: Sequence[str]
    step: int
    role: str
    #: The input's frames hold groups, and not blocks of lines.
    reads_groups: bool
    is_shuffled: bool
    sort_values: bool
    #: The input file, and the offset of the first line in it.
    origin: tuple[str, int] | None
    #: What `mapper_raw` is called with.
    whole_file: tuple[str, str] | None


class ProcessResult(NamedTuple):
    counters: Counter[Hashable]
    error: ShoalError | None


def main() -> None:
    gc.set_threshold(100_000)  # a frame has many lists and no garbage
    if multiprocessing.get_all_start_methods()[0] != "fork":  # no other child would find the job's code
        multiprocessing.set_start_method("fork")
    with open(os.dup(0), "rb") as stdin, open(os.dup(2), "wb") as stderr, open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
        frames, counters, error = unframed(stdin), Counter[Hashable](), None
        MRJob._counters = counters
        os.register_at_fork(after_in_child=lambda: setattr(MRJob, "_counters", None))
        try:
            _run(next(frames), frames)
        except ShoalError as raised:
            error = raised
        sys.stderr.flush()
        stderr.write(b"\n" + OUTCOME_PREFIX + frame(ProcessResult(counters, error)))


def _run(request: Request, frames: Iterator[Any]) -> None:
    output = _Output()

    def start(job: MRJob) -> None:
        output.begin(request.is_shuffled)
        calls = _Calls(request)
        try:
            read, write = job.pick_protocols(request.step, request.role)
            pairs = chain.from_iterable(calls.of(job.steps()[request.step], frames, read))
            if request.is_shuffled:
                output.send(pairs, wire.grouper(write, request.sort_values))
            else:
                output.write(pairs, wire.quickened(write))
        except (Exception, SystemExit) as error:
            calls.blame(error)
        raise Stop  # the lines after run() are the driver's

    sys.path += [folder for folder in request.import_path if folder not in sys.path]
    here = os.getcwd()
    shipped = [here, *(folder for folder in sys.path if folder.startswith(here + os.sep))]
    request.script.run(request.arguments, start, shipped)


class _Output:
    """What the job, or a program that it starts, prints is a part of its output."""

    def __init__(self) -> None:
        self._pipe = open(os.dup(1), "wb")  # noqa: SIM115
        self._printed = TemporaryFile()  # noqa: SIM115
        os.dup2(self._printed.fileno(), 1)
        self._buffer = open(1, "wb", _BUFFER_BYTES, closefd=False)  # noqa: SIM115
        sys.stdout = self._text = io.TextIOWrapper(self._buffer, "utf-8", write_through=True)
        os.register_at_fork(before=self._flush)

    def _flush(self) -> None:
        for stream in (sys.stdout, self._buffer):
            if not getattr(stream, "closed", False):
                stream.flush()

    def begin(self, is_shuffled: bool) -> None:
        """Drops what the script printed as it loaded, which the driver has shown."""
        self._flush()
        os.ftruncate(1, os.lseek(1, 0, os.SEEK_SET))
        if not is_shuffled:
            os.dup2(self._pipe.fileno(), 1)

    def write(self, pairs: Iterator[wire.Pair], write: wire.Write) -> None:
        put = self._buffer.write
        for key, value in pairs:
            put(write(key, value) + b"\n")
        self._flush()

    def send(self, pairs: Iterator[wire.Pair], group: wire.Grouper) -> None:
        for line in chain(frames_of_pairs(pairs, group), frames_of_pairs(self._lines(), wire.group_lines)):
            self._pipe.write(line)
            self._pipe.flush()

    def _lines(self) -> Iterator[bytes]:
        self._flush()
        self._printed.seek(0)
        for line in self._printed:
            yield line.removesuffix(b"\n")


class _Calls:
    """The calls of one task, and which of them is under way."""

    def __init__(self, request: Request) -> None:
        self._request, self._hook = request, request.role
        self._place: Callable[[], str] = str
        self._line: bytes | None = None

    def of(self, step: Any, frames: Iterator[Any], read: wire.Read) -> Iterator[Iterable[wire.Pair]]:
        """What each call of the job's methods yields."""
        request = self._request
        yield self._call(step, "_init")
        self._hook, function = request.role, step[request.role]
        if paths := request.whole_file:
            self._hook, self._place = "mapper_raw", lambda: f" on {paths[1]}"
            yield step["mapper_raw"](*paths) or ()
        elif request.role == "mapper":
            for key, value in self._records(frames, read):
                yield function(key, value) or ()
        else:
            if request.reads_groups:
                groups = wire.to_groups(chain.from_iterable(frames), read)
            else:
                groups = wire.grouped(self._records(frames, read))
            for key, values in groups:
                self._place = lambda: f" for the key {brief(key)}"  # noqa: B023
                yield function(key, SinglePass(values)) or ()
        yield self._call(step, "_final")

    def _call(self, step: Any, ending: str) -> Iterable[wire.Pair]:
        self._hook, self._place, self._line = self._request.role + ending, str, None
        return (step[self._hook] and step[self._hook]()) or ()

    def _records(self, blocks: Iterator[bytes], read: wire.Read) -> Iterator[wire.Pair]:
        path, offset = self._request.origin or ("", 0)
        if path:
            self._place = lambda: f" at {path}, offset {offset}"
        for block in blocks:
            for self._line in wire.lines_in(block):
                yield read(self._line.rstrip(b"\r"))
                offset += len(self._line) + 1

    def blame(self, error: BaseException) -> None:
        name = f"step {self._request.step + 1}: {self._hook}{self._place()}"
        try:
            with job_code(name, " to read or give a (key, value) pair"):
                raise error
        except ProgramError as blamed:
            if blamed is not error and self._line is not None:
                blamed.add_note(f"The record: {brief(self._line.decode(errors='replace'))}")
            raise
