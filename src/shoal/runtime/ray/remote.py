"""What runs in Ray's workers."""

import sys
import time
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import ray

from shoal.errors import ClusterError
from shoal.runtime.engine import Engine, leased
from shoal.runtime.executors.worker import PickledCall, WorkerReply, perform
from shoal.runtime.lazy import imported
from shoal.runtime.leftovers import sweep
from shoal.runtime.serialize.pickling import Packed, pack

# Pickles, plans and the hashes that route rows must mean the same on every machine.
_MUST_AGREE = ("shoal", "cloudpickle", "duckdb", "numba", "numpy", "pyarrow")
_SWEEP_SECONDS = 2


class TaskOptions(NamedTuple):
    outputs: int
    cpus: int
    memory: int
    scratch: str | None
    versions: tuple[str, ...]


class RayReply(NamedTuple):
    reply: WorkerReply
    machine: str
    sizes: list[int]


@cache
def versions() -> tuple[str, ...]:
    python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    return (python, *(f"{name} {version(name)}" for name in _MUST_AGREE))


def run_task(options: TaskOptions, pickled: PickledCall, *inputs: Packed) -> list[Any]:
    """A RayReply, which is all that the driver fetches, and then the outputs."""
    outputs: list[Any] = []
    if options.versions == versions():
        use_threads(options.cpus)
        engine = leased(Engine(scratch=options.scratch), options.cpus, options.memory)
        _sweep_once(engine.scratch, time.monotonic() // _SWEEP_SECONDS)
        outputs, reply = perform(pickled, inputs, engine)
    else:
        reply = WorkerReply(pack((mismatch(options.versions), None), "an error"), [])
    sizes = [packed.size for packed in outputs]
    return [RayReply(reply, _machine(), sizes), *(outputs or [None] * options.outputs)]


@lru_cache(1)
def _sweep_once(scratch: Path, period: float) -> None:
    """The driver cannot reach what a killed worker left on this machine."""
    sweep(scratch)


@cache
def _machine() -> str:
    return ray.get_runtime_context().get_node_id()


def mismatch(drivers: tuple[str, ...]) -> ClusterError:
    pairs = zip(versions(), drivers, strict=False)
    differences = "; ".join(
        f"{ours}, but the driver has {theirs}" for ours, theirs in pairs if ours != theirs
    )
    return ClusterError(f"the machine {ray.util.get_node_ip_address()} has {differences}")


def use_threads(count: int) -> None:
    """Arrow sizes its pool once, from the OMP_NUM_THREADS that Ray gave the worker's first task."""
    if arrow := imported("pyarrow"):
        arrow.set_cpu_count(count)
