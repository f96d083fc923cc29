"""Nodes as plain arrays, which pass between threads, machines and runs, whether compiled or not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal.jit.kinds import Kind
from shoal.jit.slots import SlotFamily, Slots


@dataclass(frozen=True)
class Nodes:
    #: One for each leaf of the kind.
    columns: Sequence[np.ndarray]
    #: What each has inherited from its ancestors.
    bounds: np.ndarray
    depths: np.ndarray

    @classmethod
    def of(cls, kind: Kind, node: Any) -> "Nodes":
        (slots := SlotFamily(kind, native=False).new(1))[0] = node
        return cls.in_slot(slots)

    @classmethod
    def in_slot(cls, slots: Slots) -> "Nodes":
        return cls(slots.columns(np.array([0])), np.array([-math.inf]), np.zeros(1, np.int64))

    @classmethod
    def joined(cls, parts: Sequence["Nodes"]) -> "Nodes":
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        sides = zip(*((*part.columns, part.bounds, part.depths) for part in parts), strict=True)
        *columns, bounds, depths = map(np.concatenate, sides)
        return cls(columns, bounds, depths)

    def __len__(self) -> int:
        return len(self.bounds)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Nodes":
        return Nodes([column[chosen] for column in self.columns], self.bounds[chosen], self.depths[chosen])

    def value(self, kind: Kind, position: int = 0) -> Any:
        """A node as the user knows it."""
        parts = (
            column[position].copy() if column.ndim > 1 else column.item(position) for column in self.columns
        )
        return kind.join([*parts])

    def store(self, slots: Slots, positions: np.ndarray) -> None:
        kind = slots.family.kind
        if slots.family.native:
            slots.store(positions, dict(enumerate(self.columns)))
        else:
            slots.store(positions, [self.value(kind, at) for at in range(len(self))])


@dataclass(frozen=True)
class State:
    """A search at rest, or one worker's share of it."""

    open: Nodes
    #: The incumbent: one node, or None if there is none or only its cost was given.
    best: Nodes | None = None
    cost: float = math.inf
    visited: int = 0
    #: A solution's cost, and a bound that it should not have beaten.
    bound_violation: tuple[float, float] | None = None

    @property
    def bound(self) -> float:
        return float(self.open.bounds.min(initial=self.cost))

    @classmethod
    def joined(cls, parts: Sequence["State"]) -> "State":
        leader = min(parts, key=lambda part: (part.cost, part.best is None))
        nodes = Nodes.joined([part.open for part in parts])
        is_alive = nodes.bounds < leader.cost
        return cls(
            nodes if is_alive.all() else nodes[is_alive],
            leader.best,
            leader.cost,
            sum(part.visited for part in parts),
            next((part.bound_violation for part in parts if part.bound_violation), None),
        )
