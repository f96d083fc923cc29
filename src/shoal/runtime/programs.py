"""Bytes through another program, with back-pressure both ways."""

import fcntl
import os
import select
import shlex
import signal
import subprocess
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from pathlib import Path
from shutil import which
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import IO, Any

from shoal.errors import ProgramError
from shoal.runtime.cancellation import cancel_on, check_cancelled
from shoal.runtime.engine import current_engine, on_close
from shoal.runtime.memory.scratch import scratch_folder

_BATCH_BYTES = 1 << 20
_PIPE_BYTES = 1 << 18
_MAX_LINE_BYTES = 1 << 28
_SHOWN_BYTES = 2000
# Kills a process group if its own input ends without a line, as it does when we are killed.
# It waits in a subshell, because Ray kills a worker's direct children.
_GUARD = '(read -r _ || kill -s KILL -- "-$0"); :'
# Writes a program's status to a file.
_RELAY = '"$@"; echo $? > "$0"'
#: Held while a process starts, and while a program's file is written. A new process has all our open files
#: for a moment, and a file cannot be run while any process has it open for writing.
SPAWN_LOCK = threading.Lock()


def files_named(command: Sequence[str]) -> list[tuple[str, int, int]]:
    """What shows that a program, or a script that it is given, has changed."""
    paths = [path for path in (which(command[0]), *command[1:]) if path and os.path.isfile(path)]
    return [(os.path.abspath(path), (status := os.stat(path)).st_size, status.st_mtime_ns) for path in paths]


def through_program(
    command: Sequence[str],
    blocks: Iterable[bytes | memoryview],
    *,
    success: Sequence[int] | None = (0,),
    folder: Path | None = None,
    variables: Mapping[str, str] | None = None,
    read_stderr: Callable[[IO[bytes]], None] | None = None,
) -> Generator[bytes, None, None]:
    """The program's output, in blocks of whole lines. Another thread feeds it.

    success: the good exit statuses; None takes any.
    variables: added to this process's environment.
    read_stderr: is given the program's standard error, once it has ended well.
    """
    shown = shlex.join(command)
    with scratch_folder() as scratch:
        stderr = TemporaryFile(dir=scratch)  # noqa: SIM115
    failures: list[BaseException] = []
    over = threading.Event()
    with (
        stderr,
        ExitStack() as afterwards,
        _keeping_status(command) as (words, status_of),
        _running(words, stderr, cwd=folder, env={**os.environ, **(variables or {})}) as process,
    ):
        assert process.stdout
        feeder = threading.Thread(
            target=copy_context().run, args=(_feed, blocks, process.stdin, failures, over), daemon=True
        )
        feeder.start()
        # Only the program's end frees a feeder that is blocked in a write.
        afterwards.callback(feeder.join)
        afterwards.callback(over.set)
        last = yield from _output(process.stdout, shown, failures)
        while process.poll() is None:
            check_cancelled()
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
        if failures:
            raise failures[0]
        status = status_of(process)
        if success is not None and status not in success:
            stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - _SHOWN_BYTES))
            said = stderr.read().decode(errors="replace").strip()
            ending = f"was stopped by signal {-status}" if status < 0 else f"ended with status {status}"
            raise ProgramError(f"{shown} {ending}" + (f":\n{said}" if said else ""))
        if read_stderr:
            stderr.seek(0)
            read_stderr(stderr)
    if last:  # only now, since a program that died may have left half a line
        yield last


@contextmanager
def _keeping_status(
    command: Sequence[str],
) -> Iterator[tuple[Sequence[str], Callable[[subprocess.Popen[bytes]], int]]]:
    """What to run, and what gives the command's status once that has ended.

    A process that ignores SIGCHLD, as it may have inherited, is never told a child's status, and Python then
    reports 0. The setting belongs to the whole process, so a shell waits for the command instead.
    """
    if signal.getsignal(signal.SIGCHLD) != signal.SIG_IGN:
        yield command, lambda process: process.returncode
        return
    with scratch_folder() as scratch:
        record = NamedTemporaryFile(prefix="shoal-status-", dir=scratch)  # noqa: SIM115

    def status_of(_: object) -> int:
        status = int(record.read() or -signal.SIGKILL)
        if status in (126, 127):
            raise ProgramError(f"cannot run {shlex.join(command)}: it was not found, or is no program")
        return 128 - status if status - 128 in signal.valid_signals() else status

    with record:
        yield ["/bin/sh", "-c", _RELAY, record.name, *command], status_of


@contextmanager
def _running(command: Sequence[str], stderr: IO[bytes], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A program that is killed, with its children, when the block or its task ends, or this process dies.

    A generator that has not finished can keep the block open for as long as a traceback refers to it.
    """

    def start(words: Sequence[str], stdout: int) -> subprocess.Popen[bytes]:
        with SPAWN_LOCK:
            return subprocess.Popen(
                words, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, start_new_session=True, **options
            )

    try:
        process = start(command, stdout=subprocess.PIPE)
    except OSError as error:
        raise ProgramError(f"cannot run {shlex.join(command)}: {error.strerror}") from error
    assert process.stdin
    assert process.stdout
    _widen(process.stdin)
    _widen(process.stdout)
    guard, once = None, threading.Lock()

    def kill() -> None:
        if not once.acquire(blocking=False):
            return  # its id may be another process's by now
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        if guard:
            guard.communicate(b"\n")
        process.wait()

    try:
        guard = start(["/bin/sh", "-c", _GUARD, str(process.pid)], stdout=subprocess.DEVNULL)
        on_close(current_engine(), lambda _: kill())
        yield process
    finally:
        kill()
        process.stdout.close()


def _widen(pipe: IO[bytes]) -> None:
    """Lets one side work on while the other handles a whole block. Linux may refuse, and others cannot."""
    with suppress(AttributeError, OSError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _feed(
    blocks: Iterable[bytes | memoryview],
    sink: IO[bytes],
    failures: list[BaseException],
    over: threading.Event,
) -> None:
    cancel_on(over)
    # A program such as `head` may stop reading, and then its status decides.
    with suppress(BrokenPipeError), sink:
        try:
            for block in blocks:
                sink.write(block)
                sink.flush()
        except BrokenPipeError:
            raise
        except BaseException as error:
            # Nobody would read it now, and its traceback would keep the input open, in a cycle.
            if not over.is_set():
                failures.append(error)


def _output(source: IO[bytes], shown: str, failures: list[BaseException]) -> Generator[bytes, None, bytes]:
    """Returns the last block, and yields the others."""
    held, size = list[bytes | memoryview](), 0
    waiting = select.poll()
    waiting.register(source, select.POLLIN)
    while True:
        check_cancelled()
        if failures:
            raise failures[0]
        if not waiting.poll(100):
            continue
        if not (more := os.read(source.fileno(), _BATCH_BYTES)):
            last = b"".join(held)
            return last + b"\n" if last and not last.endswith(b"\n") else last
        size += len(more)
        if size > _MAX_LINE_BYTES:
            raise ProgramError(f"{shown} wrote a line of more than {_MAX_LINE_BYTES:,} bytes")
        if size >= _BATCH_BYTES and (cut := more.rfind(b"\n") + 1):
            yield b"".join([*held, memoryview(more)[:cut]])
            held, size = [more[cut:]], len(more) - cut
        else:
            held.append(more)
