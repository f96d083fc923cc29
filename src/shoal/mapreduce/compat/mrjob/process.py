"""The process in which a job's Python code runs for one task.

As under mrjob, each task has a new interpreter. Nothing that an earlier task set in a library reaches it, and
variables that Python reads as it starts, such as PYTHONHASHSEED, take effect. To start quickly, this module
imports neither NumPy nor Arrow, even indirectly. Only a task with much input loads a kernel.

Standard input has pickles: a `Request`, and then blocks of lines or batches of groups. Standard output has
lines. The last line of standard error is the `ProcessResult`.
"""

import gc
import io
import os
import pickle
import sys
from binascii import b2a_base64
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from operator import length_hint
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from shoal.errors import ProgramError, ShoalError
from shoal.mapreduce.compat.mrjob import wire
from shoal.mapreduce.compat.mrjob.faults import job_code
from shoal.mapreduce.compat.mrjob.script import Script, Stop
from shoal.mapreduce.compat.mrjob.stand_ins.job import MRJob
from shoal.mapreduce.single_pass import SinglePass
from shoal.runtime.blame import brief

if TYPE_CHECKING:
    from shoal.mapreduce.compat.mrjob.json_lines import JsonWriter

OUTCOME_PREFIX = b"reporter:outcome:"
_BUFFER_BYTES = 1 << 16


class Request(NamedTuple):
    script: Script
    arguments: Sequence[str]
    #: The worker's import path.
    import_path: Sequence[str]
    step: int
    role: str
    #: The input has batches of groups, and not blocks of lines.
    reads_groups: bool
    is_shuffled: bool
    #: The input file, and the offset of the first line in it.
    origin: tuple[str, int] | None
    #: What `mapper_raw` is called with.
    whole_file: tuple[str, str] | None
    #: There is so much input that a kernel would save more time than it takes to load.
    is_large: bool = False


class ProcessResult(NamedTuple):
    counters: Counter[Hashable]
    error: ShoalError | None


def main() -> None:
    gc.set_threshold(100_000)  # a batch has many lists and no garbage
    if sys.platform == "darwin" or sys.version_info >= (3, 14):
        import multiprocessing  # there it does not fork by default, and no other child finds the job's code

        multiprocessing.set_start_method("fork")
    with open(os.dup(0), "rb") as stdin, open(os.dup(2), "wb") as stderr, open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
        items, counters, error = _unpickled(stdin), Counter[Hashable](), None
        MRJob._counters = counters
        os.register_at_fork(after_in_child=lambda: setattr(MRJob, "_counters", None))
        try:
            _run(next(items), items)
        except ShoalError as raised:
            error = raised
        sys.stderr.flush()
        stderr.write(b"\n" + OUTCOME_PREFIX + b2a_base64(pickle.dumps(ProcessResult(counters, error))))


def _unpickled(source: IO[bytes]) -> Iterator[Any]:
    with suppress(EOFError):
        while True:
            yield pickle.load(source)


def _run(request: Request, items: Iterator[Any]) -> None:
    json_writer = None
    if request.is_large:  # now, since a module of the job may hide one that the kernel needs
        from shoal.mapreduce.compat.mrjob.json_lines import JsonWriter

        json_writer = JsonWriter()
    output = _Output(request.is_shuffled, json_writer)

    def start(job: MRJob) -> None:
        output.begin()
        calls = _Calls(request)
        try:
            read, write = job.pick_protocols(request.step, request.role)
            calls_made = filter(None, chain.from_iterable(calls.of(job.steps()[request.step], items, read)))
            output.write(chain.from_iterable(calls_made), write)
        except (Exception, SystemExit) as error:
            calls.blame(error)
        raise Stop  # the lines after run() are the driver's

    sys.path += [folder for folder in request.import_path if folder not in sys.path]
    here = os.getcwd()
    shipped = [here, *(folder for folder in sys.path if folder.startswith(here + os.sep))]
    request.script.run(request.arguments, start, shipped)


class _PrintBuffer(io.BufferedWriter):
    """The buffer of `sys.stdout`. What was yielded before a print must go before it."""

    catch_up: Callable[[], None] = staticmethod(lambda: None)

    def write(self, data: Any) -> int:
        self.catch_up()
        return super().write(data)

    def flush(self) -> None:
        self.catch_up()
        super().flush()


class _Output:
    """What the job, or a program that it starts, prints is a part of its output.

    In a task whose output is shuffled, that waits in a file and follows the pairs.
    """

    def __init__(self, is_shuffled: bool, json_writer: "JsonWriter | None") -> None:
        self._is_shuffled, self._json_writer = is_shuffled, json_writer
        self._pipe = open(os.dup(1), "wb", _BUFFER_BYTES)  # noqa: SIM115
        self._printed = TemporaryFile()  # noqa: SIM115
        os.dup2(self._printed.fileno(), 1)
        self._buffer = _PrintBuffer(io.FileIO(1, "wb", closefd=False), _BUFFER_BYTES)
        sys.stdout = self._text = io.TextIOWrapper(self._buffer, "utf-8", write_through=True)
        os.register_at_fork(before=self._flush)

    def _flush(self) -> None:
        for stream in (sys.stdout, self._buffer, self._pipe):
            if not getattr(stream, "closed", False):
                stream.flush()

    def begin(self) -> None:
        """Drops what the script printed as it loaded, which the driver has shown."""
        self._flush()
        os.ftruncate(1, os.lseek(1, 0, os.SEEK_SET))
        if not self._is_shuffled:
            os.dup2(self._pipe.fileno(), 1)

    def write(self, pairs: Iterator[wire.Pair], write: wire.Write) -> None:
        put = self._pipe.write if self._is_shuffled else super(_PrintBuffer, self._buffer).write
        if not wire.is_json(write):
            for key, value in pairs:
                put(write(key, value) + b"\n")
        elif self._json_writer:
            if not self._is_shuffled:
                self._buffer.catch_up = self._json_writer.flush
            self._json_writer.write_lines(pairs, put)
        else:
            wire.write_json(pairs, put)
        self._flush()
        self._printed.seek(0)
        copyfileobj(self._printed, self._pipe)
        self._pipe.flush()


class _Calls:
    """The calls of one task, and which of them is under way."""

    def __init__(self, request: Request) -> None:
        self._request, self._hook = request, request.role
        self._place: Callable[[], str] = str
        #: The block that is being read, its offset in the input, and an iterator over its remaining lines.
        self._block, self._offset, self._rest = b"", 0, iter(list[Any]())

    def of(self, step: Any, items: Iterator[Any], read: wire.Read) -> Iterator[Iterable[Any]]:
        """Runs of calls of the job's methods. Each call gives its pairs, or None."""
        request = self._request
        yield [self._call(step, "_init")]
        self._hook, function = request.role, step[request.role]
        if paths := request.whole_file:
            self._hook, self._place = "mapper_raw", lambda: f" on {paths[1]}"
            yield [step["mapper_raw"](*paths)]
        elif request.role == "mapper":
            for records in self._records(items, read):
                yield (function(key, value) for key, value in records)
        elif request.reads_groups:
            yield self._reduced(function, wire.read_groups(items, read))
        else:
            yield self._reduced(function, wire.grouped(chain.from_iterable(self._records(items, read))))
        yield [self._call(step, "_final")]

    def _call(self, step: Any, ending: str) -> Any:
        self._hook, self._place, self._block = self._request.role + ending, str, b""
        return step[self._hook] and step[self._hook]()

    def _reduced(self, function: Callable[..., Any], groups: wire.Groups) -> Iterator[Any]:
        def place() -> str:
            return f" for the key {brief(key)}"

        for key, values in groups:
            self._place = place
            yield function(key, SinglePass(values))

    def _records(self, blocks: Iterator[bytes], read: wire.Read) -> Iterator[Iterator[wire.Pair]]:
        path, self._offset = self._request.origin or ("", 0)
        if path:
            self._place = lambda: f" at {path}, offset {self._offset + self._line()[0]}"
        for block in blocks:
            self._offset += len(self._block)
            self._block, (self._rest, records) = block, wire.read_lines(block, read)
            yield records

    def _line(self) -> tuple[int, bytes]:
        """The one that was read last, after its offset in the block."""
        *before, line = self._block.rsplit(b"\n", length_hint(self._rest) + 1)[0].rsplit(b"\n", 1)
        return sum(len(text) + 1 for text in before), line

    def blame(self, error: BaseException) -> None:
        name = f"step {self._request.step + 1}: {self._hook}{self._place()}"
        try:
            with job_code(name, " to read or give a (key, value) pair"):
                raise error
        except ProgramError as blamed:
            if blamed is not error and self._block:
                blamed.add_note(f"The record: {brief(self._line()[1].decode(errors='replace'))}")
            raise
