"""Values in Ray's object store, and what Ray's errors mean for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ray
from ray import exceptions

from shoal.errors import ClusterError
from shoal.runtime.blame import user_code
from shoal.runtime.ray.connection import check_connected
from shoal.runtime.scheduler.calls import Lost, Stored
from shoal.runtime.serialize.pickling import pack, unpack

_INLINE_BYTES = 100 * 1024  # Ray keeps smaller results in the driver, where they outlive their machine
_DEATHS: dict[type, str] = {
    exceptions.OutOfMemoryError: "Ray ended its worker because the machine was short of memory",
    exceptions.WorkerCrashedError: "its worker died",
    exceptions.RayActorError: "a worker died",
    exceptions.ActorUnschedulableError: "its machine was lost",
    exceptions.NodeDiedError: "its machine was lost",
    exceptions.ObjectLostError: "the machine that held it was lost",
    exceptions.TaskCancelledError: "Ray cancelled it",
}


@dataclass(eq=False, slots=True)
class Object(Stored):
    ref: Any
    machine: str | None = None
    size: int = 0

    def fetch(self) -> Any:
        check_connected()
        try:
            packed = ray.get(self.ref)
        except exceptions.RayError as error:
            raise translated(error, "fetching a result", [self]) from None
        with user_code("loading a result"):
            return unpack(packed)


def put(value: Any, what: str) -> Object:
    check_connected()
    try:
        return Object(ray.put(pack(value, what)))
    except exceptions.RayError as error:
        raise translated(error, f"storing {what}", []) from None


def translated(error: BaseException, doing: str, inputs: Sequence[Object]) -> Exception:
    """Lost if running tasks again may help, else ClusterError."""
    while isinstance(error, exceptions.RayTaskError):
        error = error.cause
    # Ray's message for a worker that cannot import a function ends with the line that matters.
    if "failed to import" in str(error) or isinstance(error, ImportError):
        last = str(error).strip().splitlines()[-1]
        return ClusterError(f"a machine cannot load Shoal, which must be installed on each: {last}")
    for kind, reason in _DEATHS.items():
        if isinstance(error, kind):
            return Lost(reason, _lost_with(getattr(error, "object_ref_hex", None), inputs))
    return ClusterError(f"{doing} failed on the cluster: {type(error).__name__}: {error}")


def _lost_with(name: str | None, inputs: Sequence[Object]) -> list[Object]:
    """Ray names one lost input. Learning of the rest one at a time would recompute them one at a time."""
    named = next((value for value in inputs if value.ref.hex() == name), None)
    if named is None or named.machine is None:
        return [named] if named else []
    least = min(named.size, _INLINE_BYTES)
    return [value for value in inputs if value.machine == named.machine and value.size >= least]
