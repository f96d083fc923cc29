"""One thread's open nodes. The kernels have the stack and the pool; this adds nodes and takes them away."""

import math
import weakref

import numpy as np

from shoal.jit.callbacks import deferring
from shoal.jit.mode import Mode
from shoal.jit.slots import SlotFamily
from shoal.runtime.memory import manager as memory
from shoal.search.kernels import pool_from, stack_best
from shoal.search.nodes import Nodes

_ARRAYS = {
    **dict.fromkeys(("bounds", "keys"), np.float64),
    **dict.fromkeys(("depths", "stack", "pool", "free"), np.int64),
}
#: What a slot takes beside its node.
SLOT_BYTES = 8 * len(_ARRAYS)


class OpenList:
    def __init__(self, family: SlotFamily, mode: Mode) -> None:
        self._mode, self._capacity = mode, 0
        self._arrays: dict[str, np.ndarray] = {name: np.empty(0, dtype) for name, dtype in _ARRAYS.items()}
        itself = weakref.proxy(self)  # or its arrays would last until the collector runs
        own = {"nodes": family.new(0, memory.buffer), "grow": deferring(lambda: itself._grow(), 1)}
        counts = dict.fromkeys(("height", "top", "pooled", "spare"), 0)
        self.frame = mode.frame(counts | self._arrays | own, mutable=True)

    def _grow(self) -> int:
        old, frame = self._capacity, self.frame
        self._capacity = new = old * 3 // 2 + 16
        for name, array in self._arrays.items():
            (larger := memory.buffer(new, array.dtype))[:old] = array
            self._arrays[name] = larger
            setattr(frame, name, larger)
        frame.nodes = frame.nodes.grown(new)
        self._release(np.arange(old, new)[::-1])
        return 0

    def _release(self, slots: np.ndarray) -> None:
        self._arrays["free"][self.frame.spare :][: len(slots)] = slots
        self.frame.spare += len(slots)

    @property
    def _stack(self) -> np.ndarray:
        return self._arrays["stack"][: self.frame.height]

    @property
    def _pool(self) -> np.ndarray:
        return self._arrays["pool"][: self.frame.pooled]

    def _set_stack(self, slots: np.ndarray) -> None:
        self._arrays["stack"][: len(slots)], self.frame.height = slots, len(slots)

    def _nodes(self, slots: np.ndarray) -> Nodes:
        arrays = self._arrays
        return Nodes.in_slots(self.frame.nodes, slots, arrays["bounds"][slots], arrays["depths"][slots])

    def all(self) -> Nodes:
        return self._nodes(np.concatenate([self._pool, self._stack]))

    def next(self) -> Nodes:
        return self._nodes(self._stack[-1:])

    def least_bound(self) -> float:
        pooled = self.frame.keys[0] if self.frame.pooled else math.inf
        return float(self._arrays["bounds"][self._stack].min(initial=pooled))

    def add(self, nodes: Nodes, *, to_pool: bool) -> None:
        """On the stack they go with the deepest on top, which keeps their number bounded."""
        if not len(nodes):
            return
        while self.frame.spare < len(nodes):
            self._grow()
        self.frame.spare -= len(nodes)
        slots, stack = self._arrays["free"][self.frame.spare :][: len(nodes)].copy(), self._stack.copy()
        nodes.store(self.frame.nodes, slots)
        self._arrays["bounds"][slots], self._arrays["depths"][slots] = nodes.bounds, nodes.depths
        if to_pool:
            self._set_stack(slots)
            self.pool_from(-math.inf, math.inf)
        self._set_stack(
            stack if to_pool else np.append(stack, slots[np.argsort(nodes.depths, kind="stable")])
        )

    def pool_from(self, least: float, cutoff: float) -> None:
        self._mode.call(pool_from, self.frame, least, cutoff)

    def give_half(self, goal: float, most: int) -> Nodes:
        """Every other one of the best pooled nodes, or else of the stack's, from the root's end."""
        stack, bounds = self._stack.copy(), self._arrays["bounds"]
        if is_pooled := self.frame.pooled > 1 and self.frame.keys[0] < goal:
            self.frame.height = 0
            self._mode.call(stack_best, self.frame, 2 * most)
        choices = self._stack.copy()
        given = np.flatnonzero(bounds[choices] < goal)
        given = (given[1::2] if is_pooled else given[:-1:2])[:most]
        self._set_stack(np.delete(choices, given))
        if is_pooled:
            self.pool_from(-math.inf, math.inf)
            self._set_stack(stack)
        self._release(choices[given])
        return self._nodes(choices[given])

    def prune(self, cutoff: float) -> None:
        """Make room in the pool. A sorted array is a heap."""
        keys, pool = self._arrays["keys"][: self.frame.pooled], self._pool
        if not (is_alive := keys < cutoff).all():
            self._release(pool[~is_alive])
            alive = pool[is_alive]
            alive = alive[np.lexsort((-self._arrays["depths"][alive], keys[is_alive]))]
            pool[: len(alive)], keys[: len(alive)] = alive, self._arrays["bounds"][alive]
            self.frame.pooled = len(alive)
