"""Runs a function of the benchmarks in a new process, under any interpreter.

`multiprocessing` cannot: it gives the child this process's `sys.path`, and so this checkout's Shoal.
A module that runs this way uses only Shoal's public names, which another checkout has too.
"""

import os
import subprocess
from collections.abc import Callable, Mapping
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

ROOT = Path(__file__).parents[2]


def precompile(python: str) -> None:
    """Give that interpreter's Shoal the machine code that a wheel has, unless it is too old to have any."""
    probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('shoal.precompile'))"
    if not subprocess.run([python, "-c", probe]).returncode:
        subprocess.run([python, "-m", "shoal.precompile"], check=True)


def start(
    python: str, serve: Callable[[Connection], None], environment: Mapping[str, str]
) -> tuple[subprocess.Popen[bytes], Connection]:
    """Call `serve` in a new process. Returns the process, and the other end of its connection."""
    ours, theirs = Pipe()
    script = (
        "import os\n"
        "from multiprocessing.connection import Connection\n"
        f"from {serve.__module__} import {serve.__name__} as serve\n"
        # Or a worker that outlives the process would keep the connection open.
        f"os.set_inheritable({theirs.fileno()}, False)\n"
        f"serve(Connection({theirs.fileno()}))"
    )
    with theirs:
        process = subprocess.Popen(
            [python, "-c", script],
            cwd=ROOT,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            # Standard output is for the results.
            stdout=2,
            pass_fds=[theirs.fileno()],
        )
    return process, ours
