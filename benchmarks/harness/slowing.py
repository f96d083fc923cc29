"""Slows one node down, with busy processes on its core."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.harness.nodes import NODES, on_core

SLOWDOWN = 4
# How much longer work takes if it is perfectly shared among the nodes, one of which is slow.
IDEAL_FACTOR = NODES / (NODES - 1 + 1 / SLOWDOWN)
# It ends with its parent, however that ends.
_BUSY = "import os\nprint(flush=True)\nwhile os.getppid() == {parent}: sum(range(100_000))"
_PROBE_SECONDS = 0.15


@contextmanager
def slowed(core: int) -> Iterator[None]:
    command = [sys.executable, "-I", "-S", "-c", _BUSY.format(parent=os.getpid())]
    with ExitStack() as stack:
        for _ in range(SLOWDOWN - 1):
            # Linux may share a core among sessions first, so each has its own.
            with on_core(core):
                process = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            assert process.stdout
            process.stdout.readline()
        yield


def felt_slowdown() -> float:
    """The time that some work takes on this thread, divided by its CPU time."""
    started, used = time.perf_counter(), time.thread_time()
    while time.thread_time() - used < _PROBE_SECONDS:
        sum(range(10_000))
    return (time.perf_counter() - started) / (time.thread_time() - used)
