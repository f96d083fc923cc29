"""What a cluster's machines offer to one Engine."""

import math
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import uuid4

import ray
from ray._raylet import IMPLICIT_RESOURCE_PREFIX  # type: ignore[attr-defined]
from ray.core.generated.common_pb2 import NodeDeathInfo  # type: ignore[attr-defined]
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from shoal.runtime.engine import Engine
from shoal.runtime.machine import usable_memory
from shoal.runtime.ray.connection import check_connected

_PARTS = 10_000  # Ray counts resources in ten-thousandths
#: Ray kills workers once this share of a machine's memory is in use.
_KILL_THRESHOLD = 0.95
#: The rest is for Python, the libraries and Ray's own processes.
_BUDGET_SHARE = 0.8
_PROBE_SECONDS = 30
#: The most that a default budget may be, by machine.
_safe_memory: dict[str, int] = {}


class Size(NamedTuple):
    cpus: int
    memory: int

    def holds(self, other: "Size") -> bool:
        return self.cpus >= other.cpus and self.memory >= other.memory

    def __str__(self) -> str:
        return f"{self.cpus} CPU{'s' * (self.cpus != 1)} and {self.memory:,} bytes"


def one_per_machine() -> str:
    """The name of a new resource, of which every machine has exactly 1."""
    return f"{IMPLICIT_RESOURCE_PREFIX}shoal-{uuid4().hex}"


def lost_machines() -> frozenset[str]:
    """The ids of the machines that left the cluster with no orderly end."""
    check_connected()
    orderly = (NodeDeathInfo.EXPECTED_TERMINATION, NodeDeathInfo.AUTOSCALER_DRAIN_IDLE)
    return frozenset(
        node["NodeID"] for node in ray.nodes() if not node["Alive"] and node["DeathReason"] not in orderly
    )


class MachineLimits:
    """An Engine's `workers` and `memory`, which hold on each machine if they were stated."""

    def __init__(self, engine: Engine) -> None:
        self._cpus = engine.workers if "workers" in engine._stated else math.inf
        self._memory = engine.memory if "memory" in engine._stated else math.inf
        self._allowance = one_per_machine()

    def machines(self) -> dict[str, Size]:
        """The part that may be used of each living machine that takes tasks, by its id."""
        check_connected()
        offers = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        return {
            node: Size(int(min(offer["CPU"], self._cpus)), int(min(offer.get("memory", 0), self._memory)))
            for node, offer in offers.items()
            if offer.get("CPU", 0) >= 1
        }

    def budgets(self, machines: dict[str, Size]) -> dict[str, Size]:
        """What work that states no memory may use of these machines."""
        if self._memory < math.inf:
            return machines
        if unknown := machines.keys() - _safe_memory.keys():
            _safe_memory.update(_find_safe_memory(unknown))
        return {
            node: Size(size.cpus, min(size.memory, _safe_memory.get(node, size.memory)))
            for node, size in machines.items()
        }

    def request(self, size: Size) -> dict[str, Any]:
        """The options that make Ray set this much aside."""
        shares = {"cpus": (size.cpus, self._cpus), "memory": (size.memory, self._memory)}
        resources = {
            f"{self._allowance}-{name}": max(1, wanted * _PARTS // limit) / _PARTS
            for name, (wanted, limit) in shares.items()
            if limit < math.inf
        }
        return {"num_cpus": size.cpus, "memory": size.memory, "resources": resources}


def _memory_limit() -> int:
    return usable_memory()


_probe: Any = ray.remote(num_cpus=0, max_retries=0, enable_task_events=False)(_memory_limit)  # type: ignore[call-overload]


def _find_safe_memory(nodes: set[str]) -> dict[str, int]:
    """Only a machine itself knows its limit.

    `ray start` offers what is left beside the object store, but KubeRay offers the container's whole limit.
    """
    offers = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["NodeID"] in nodes}
    probes = {
        node: _probe.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote()
        for node in offers
    }
    ray.wait([*probes.values()], num_returns=len(probes), timeout=_PROBE_SECONDS)
    safe = {}
    for node, offer in offers.items():
        limit = offer.get("memory", 0)  # the least that it can be, for a machine that does not answer
        with suppress(RayError):
            limit = ray.get(probes[node], timeout=0)
        room = _KILL_THRESHOLD * limit - offer.get("object_store_memory", 0)
        safe[node] = int(max(_BUDGET_SHARE * room, limit / 10))
    return safe
