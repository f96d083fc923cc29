"""What a cluster's machines offer to one Engine."""

import math
from typing import Any, NamedTuple
from uuid import uuid4

import ray
from ray._raylet import IMPLICIT_RESOURCE_PREFIX  # type: ignore[attr-defined]

from shoal.runtime.engine import Engine
from shoal.runtime.ray.connection import check_connected

_PARTS = 10_000  # Ray counts resources in ten-thousandths


class Size(NamedTuple):
    cpus: int
    memory: int

    def holds(self, other: "Size") -> bool:
        return self.cpus >= other.cpus and self.memory >= other.memory

    def __str__(self) -> str:
        return f"{self.cpus} CPU{'s' * (self.cpus != 1)} and {self.memory:,} bytes"


class MachineLimits:
    """An Engine's `workers` and `memory`, which hold on each machine if they were stated."""

    def __init__(self, engine: Engine) -> None:
        self._cpus = engine.workers if "workers" in engine._stated else math.inf
        self._memory = engine.memory if "memory" in engine._stated else math.inf
        # Every machine has exactly 1 of any resource with this prefix.
        self._allowance = f"{IMPLICIT_RESOURCE_PREFIX}shoal-{uuid4().hex}"

    def machines(self) -> dict[str, Size]:
        """The part that may be used of each living machine that takes tasks, by its id."""
        check_connected()
        offers = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        return {
            node: Size(int(min(offer["CPU"], self._cpus)), int(min(offer.get("memory", 0), self._memory)))
            for node, offer in offers.items()
            if offer.get("CPU", 0) >= 1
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
