"""Watching tasks and drivers from outside, through files and /proc."""

import os
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

PATIENCE = 90


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return outcome


def note(log, text=None):
    """Add a line, by default this process's id, and return its number. No two callers get the same."""
    with open(log, "ab", buffering=0) as file:
        file.write(f"{os.getpid() if text is None else text}\n".encode())
        return len(log.read_bytes()[: file.tell()].split())


def notes(log):
    return log.read_text().split() if log.exists() else []


def hang(log):
    note(log)
    time.sleep(10 * PATIENCE)


def alive(pid):
    """A process shows as a zombie while its other threads are still ending, and hold its locks."""
    try:
        is_zombie = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
        return not is_zombie or len(os.listdir(f"/proc/{pid}/task")) > 1
    except OSError:
        return False


@contextmanager
def start_script(folder, source):
    """It is killed when the block ends, so that a test that fails does not wait for it."""
    (folder / "job.py").write_text(textwrap.dedent(source))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "job.py"], cwd=folder, text=True, start_new_session=True, **pipes
    ) as driver:
        try:
            yield driver
        finally:
            driver.kill()


def run_script(folder, source):
    """What a script prints. It must succeed."""
    with start_script(folder, source) as driver:
        printed, errors = driver.communicate(timeout=PATIENCE)
    assert driver.returncode == 0, errors
    return printed


def signal_script(folder, source, number, once):
    """Send a signal, as a terminal does, when `once()` holds. Returns the status and both outputs."""
    with start_script(folder, source) as driver:
        until(lambda: once() or driver.poll() is not None)
        assert driver.poll() is None, driver.stderr.read()
        os.killpg(driver.pid, number)
        printed, errors = driver.communicate(timeout=PATIENCE)
    return driver.returncode, printed, errors


def all_end(log):
    """Wait for the processes that a log lists. It must list some."""
    assert notes(log)
    until(lambda: not any(map(alive, notes(log))))
