"""The process around a command: signals, messages and exit codes."""

import gc
import os
import signal
import sys
import warnings
from contextlib import suppress
from typing import NoReturn

from shoal.cli.terminal import tell
from shoal.errors import ShoalError
from shoal.runtime.machine import QUIET_BLAS

_USER_CODE_COMMANDS = {"run", "mrjob", "streaming"}


def main() -> None:
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    warnings.showwarning = lambda message, *details: tell(f"warning: {' '.join(str(message).split())}")
    runs_user_code = not _USER_CODE_COMMANDS.isdisjoint(sys.argv[1:2])
    _tune_process(runs_user_code=runs_user_code)
    try:
        from shoal.cli.commands import app

        app(prog_name="shoal")
    except BaseException as error:
        # Libraries turn an interrupt into errors of their own, so the signal decides.
        if received:
            _leave(128 + received[0])
        if isinstance(error, MemoryError):
            tell("error: out of memory; the job does not fit in what this machine has free")
        elif isinstance(error, ShoalError):
            tell("\n".join([f"error: {error}", *getattr(error, "__notes__", ())]))
        else:
            gc.freeze()
            if not runs_user_code and (connection := sys.modules.get("shoal.runtime.ray.connection")):
                connection.disconnect()
            raise
    _leave(1)


# CPython maps and unmaps a 16 kB chunk of stack each time a call crosses its end. An import that loops there
# can cost a sixth of the start-up. This frame gets a chunk of 1 MB, and leaves half of it for the calls.
main.__code__ = main.__code__.replace(co_stacksize=1 << 16)


def _tune_process(*, runs_user_code: bool) -> None:
    # Importing makes many objects and no garbage.
    gc.set_threshold(100_000 if runs_user_code else 1_000_000)
    if runs_user_code:
        os.environ.update(QUIET_BLAS | dict(os.environ))
    else:
        # Shoal has threads of its own. OpenBLAS's would start with NumPy, and spin on the other cores.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _leave(code: int) -> NoReturn:
    """Exit without finalising the interpreter, whose daemon threads may be inside native code."""
    if sys.stdout.isatty() or code == 1:
        with suppress(OSError):
            sys.stdout.flush()
    os._exit(code)
