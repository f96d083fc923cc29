"""Decides when parts should move off a worker that stays slow.

How long a run will last is unknown, so it is the ski-rental rule: move once the waiting has cost as much as a
move would. Every worker reaches the same verdict, from the same times.
"""

from collections.abc import Sequence

import numpy as np

from shoal.graph.distributed.placement import VertexParts
from shoal.graph.tuning import tuning

#: The first supersteps after a move build what later ones use, and so count toward the cost of moving.
_SETTLING_SUPERSTEPS = 2
_LEAST_SUPERSTEPS = 3
_LEAST_GAIN = 1.25
#: A worker with no parts may have recovered. A mistake costs two moves, so trying it waits this many more.
_RETRY_PATIENCE = 7


class Balancer:
    def __init__(self, parts: VertexParts, setup_seconds: Sequence[float]) -> None:
        self._parts = parts
        self._setup = np.array(setup_seconds)
        self._busy = np.zeros(len(self._setup))
        self._supersteps = 0

    def better_parts(self, seconds: Sequence[float]) -> VertexParts | None:
        """After each superstep, with the time that each worker worked in it."""
        self._supersteps += 1
        if self._supersteps <= _SETTLING_SUPERSTEPS:
            self._setup += seconds
            return None
        self._busy += seconds
        loads = self._parts.loads()
        if self._supersteps < _SETTLING_SUPERSTEPS + _LEAST_SUPERSTEPS or not loads.any():
            return None
        speeds = loads / np.maximum(self._busy, 1e-9)
        speeds[loads == 0] = speeds[loads > 0].min()
        waited = self._busy.max() - loads.sum() / speeds.sum()
        # After a move the work is even, so it costs what the last did for workers of these speeds.
        cost = max(float(np.average(self._setup, weights=speeds)), tuning.get().least_move_seconds)
        if waited < cost * (tuning.get().move_patience + (0 if loads.all() else _RETRY_PATIENCE)):
            return None
        better = self._parts.at_speeds(speeds)
        if _LEAST_GAIN * (better.loads() / speeds).max() < self._busy.max():
            return better
        self._busy[:], self._supersteps = 0, _SETTLING_SUPERSTEPS  # old times would hide a new slowdown
        return None
