"""A pickled call as a worker process makes it, on this machine or on a cluster's."""

import os
import sys
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from shoal.errors import ShoalWarning
from shoal.runtime.blame import user_code
from shoal.runtime.engine import Engine
from shoal.runtime.scheduler.calls import AttemptResult
from shoal.runtime.serialize.pickling import Packed, pack, unpack


class PickledCall(NamedTuple):
    """A call as it stood when it was submitted, and the driver's working folder and import path then."""

    call: Packed
    folder: str
    import_path: tuple[str, ...]


class WorkerReply(NamedTuple):
    failure: Packed | None
    warnings: list[str]
    worker: str = ""
    seconds: float = 0.0

    def outcome(self, values: Sequence[Any]) -> AttemptResult:
        if self.failure is None:
            return AttemptResult(values, None, self.warnings, self.worker, self.seconds)
        error, error.__cause__ = unpack(self.failure)
        return AttemptResult((), error, self.warnings, self.worker, self.seconds)


def pickle_call(call: object, name: str) -> PickledCall:
    return PickledCall(pack(call, name, snapshot=True), os.getcwd(), tuple(sys.path))


def adopt_paths(pickled: PickledCall) -> None:
    with suppress(OSError):
        os.chdir(pickled.folder)
    sys.path[:0] = [folder for folder in pickled.import_path if folder not in sys.path]


def failure_of(error: BaseException) -> Packed:
    return pack((_portable(error), _portable(error.__cause__)), "an error")


def perform(
    pickled: PickledCall, inputs: Sequence[Packed], engine: Engine
) -> tuple[list[Packed], WorkerReply]:
    adopt_paths(pickled)
    messages: list[str] = []
    show, worker, began = (
        warnings.showwarning,
        f"{os.uname().nodename}, process {os.getpid()}",
        time.monotonic(),
    )

    def record(message: Any, category: type[Warning], *place: Any) -> None:
        messages.append(str(message)) if category is ShoalWarning else show(message, category, *place)

    try:
        with warnings.catch_warnings(action="always", category=ShoalWarning):
            warnings.showwarning = record  # type: ignore[assignment]
            with user_code("loading a task on its worker"):
                call, values = unpack(pickled.call), [unpack(packed) for packed in inputs]
            if "pyarrow" in sys.modules:
                _reuse_arrow_memory()
            outputs = [pack(value, f"the result of {call.name}") for value in call.run(values, engine)]
        return outputs, WorkerReply(None, messages, worker, time.monotonic() - began)
    except BaseException as error:
        return [], WorkerReply(failure_of(error), messages, worker, time.monotonic() - began)
    finally:
        with suppress(AttributeError, OSError, ValueError):  # It may be closed, or None.
            sys.stdout.flush()


@cache
def _reuse_arrow_memory() -> None:
    """Arrow's usual pool returns pages at once, and faulting them in again took a fifth of a sort's time."""
    import pyarrow as pa

    if "jemalloc" in pa.supported_memory_backends():
        pa.set_memory_pool(pa.jemalloc_memory_pool())


class _Bare(NamedTuple):
    """Pickles as an exception made without its `__init__`, which need not accept its own `args`."""

    error: BaseException

    def __reduce__(self) -> tuple[Any, ...]:
        return _bare, (type(self.error), self.error.args), vars(self.error)


def _bare(kind: type[BaseException], arguments: tuple[Any, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = arguments
    return error


def _portable(error: BaseException | None) -> object:
    """The error in a form that survives pickling, or failing that its text."""
    if error is None:
        return None
    for form in (error, _Bare(error)):
        with suppress(Exception):
            if str(unpack(pack(form, "an error"))) == str(error):
                return form
    return RuntimeError(f"{type(error).__name__}: {error}")
