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
from shoal.runtime.scheduler.calls import Outcome
from shoal.runtime.serialize.pickling import Packed, pack, unpack


class Shipment(NamedTuple):
    """A call as it stood when it was submitted, and the driver's surroundings then."""

    call: Packed
    folder: str
    import_path: tuple[str, ...]


class Receipt(NamedTuple):
    failure: Packed | None
    warnings: list[str]
    worker: str = ""
    seconds: float = 0.0

    def outcome(self, values: Sequence[Any]) -> Outcome:
        if self.failure is None:
            return Outcome(values, None, self.warnings, self.worker, self.seconds)
        error, error.__cause__ = unpack(self.failure)
        return Outcome((), error, self.warnings, self.worker, self.seconds)


def shipment_of(call: object, name: str) -> Shipment:
    return Shipment(pack(call, name, snapshot=True), os.getcwd(), tuple(sys.path))


def move_in(shipment: Shipment) -> None:
    with suppress(OSError):
        os.chdir(shipment.folder)
    sys.path[:0] = [folder for folder in shipment.import_path if folder not in sys.path]


def failure_of(error: BaseException) -> Packed:
    return pack((_portable(error), _portable(error.__cause__)), "an error")


def perform(shipment: Shipment, inputs: Sequence[Packed], engine: Engine) -> tuple[list[Packed], Receipt]:
    move_in(shipment)
    heard: list[str] = []
    show, worker, began = (
        warnings.showwarning,
        f"{os.uname().nodename}, process {os.getpid()}",
        time.monotonic(),
    )

    def hear(message: Any, category: type[Warning], *place: Any) -> None:
        heard.append(str(message)) if category is ShoalWarning else show(message, category, *place)

    try:
        with warnings.catch_warnings(action="always", category=ShoalWarning):
            warnings.showwarning = hear  # type: ignore[assignment]
            with user_code("loading a task on its worker"):
                call, values = unpack(shipment.call), [unpack(packed) for packed in inputs]
            if "pyarrow" in sys.modules:
                _reuse_arrow_memory()
            outputs = [pack(value, f"the result of {call.name}") for value in call.run(values, engine)]
        return outputs, Receipt(None, heard, worker, time.monotonic() - began)
    except BaseException as error:
        return [], Receipt(failure_of(error), heard, worker, time.monotonic() - began)
    finally:
        with suppress(OSError, ValueError):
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
