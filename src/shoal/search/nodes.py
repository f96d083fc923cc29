"""Nodes as plain arrays, which pass between threads, machines and runs, whether compiled or not."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shoal.jit.kinds import Kind, Leaf
from shoal.jit.packed.blobs import Blobs
from shoal.jit.packed.schemas import Schema, schema_of
from shoal.jit.slots import SlotFamily, Slots


@dataclass(frozen=True)
class PackedValues:
    """The column of a packed leaf, in a compiled search."""

    schema: Schema
    blobs: Blobs

    def __getitem__(self, chosen: np.ndarray | slice) -> "PackedValues":
        return PackedValues(self.schema, self.blobs[chosen])

    def item(self, position: int) -> Any:
        return self.blobs.value(self.schema, position)

    @property
    def nbytes(self) -> int:
        return self.blobs.nbytes

    def objects(self) -> np.ndarray:
        return np.fromiter(map(self.item, range(len(self.blobs))), object, len(self.blobs))


def _schemas_in(column: Any) -> Iterable[Schema]:
    return [column.schema] if isinstance(column, PackedValues) else map(schema_of, column)


def _concatenated(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], PackedValues):
        return PackedValues(parts[0].schema, Blobs.joined([part.blobs for part in parts]))
    return np.concatenate(parts)


@dataclass(frozen=True)
class Nodes:
    #: One for each leaf of the kind: an array of numbers or of objects, or PackedValues.
    columns: Sequence[Any]
    #: What each has inherited from its ancestors.
    bounds: np.ndarray
    depths: np.ndarray

    @classmethod
    def of(cls, kind: Kind, node: Any) -> "Nodes":
        (slots := SlotFamily(kind, native=False).new(1))[0] = node
        return cls.in_slot(slots)

    @classmethod
    def in_slot(cls, slots: Slots) -> "Nodes":
        return cls.in_slots(slots, np.array([0]), np.array([-math.inf]), np.zeros(1, np.int64))

    @classmethod
    def in_slots(cls, slots: Slots, positions: np.ndarray, bounds: np.ndarray, depths: np.ndarray) -> "Nodes":
        columns = [
            PackedValues(leaf.schema, Blobs.at(column)) if leaf.schema and slots.family.native else column
            for leaf, column in zip(slots.family.kind.leaves, slots.columns(positions), strict=True)
        ]
        return cls(columns, bounds, depths)

    @classmethod
    def joined(cls, parts: Sequence["Nodes"]) -> "Nodes":
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        sides = zip(*((*part.columns, part.bounds, part.depths) for part in parts), strict=True)
        *columns, bounds, depths = map(_concatenated, sides)
        return cls(columns, bounds, depths)

    def __len__(self) -> int:
        return len(self.bounds)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Nodes":
        return Nodes([column[chosen] for column in self.columns], self.bounds[chosen], self.depths[chosen])

    def value(self, kind: Kind, position: int = 0) -> Any:
        """A node as the user knows it."""
        parts = (
            column[position].copy() if leaf.is_array else column.item(position)
            for leaf, column in zip(kind.leaves, self.columns, strict=True)
        )
        return kind.join([*parts])

    def unpacked(self) -> "Nodes":
        """As an interpreted search has them."""
        return replace(
            self, columns=[it.objects() if isinstance(it, PackedValues) else it for it in self.columns]
        )

    def taught(self, kind: Kind) -> Kind:
        """The kind, with packed leaves that hold these nodes. Raises MismatchError if none can."""
        columns = iter(it for leaf, it in zip(kind.leaves, self.columns, strict=True) if leaf.schema)
        return kind.with_packed(lambda leaf: leaf.taught(_schemas_in(next(columns))))

    def packed(self, kind: Kind) -> "Nodes":
        """As a compiled search has them."""

        def pack(leaf: Leaf, column: Any) -> Any:
            if not leaf.schema or getattr(column, "schema", None) == leaf.schema:
                return column
            objects = column.objects() if isinstance(column, PackedValues) else column
            return PackedValues(leaf.schema, Blobs.of(leaf.schema, map(leaf.conform, objects)))

        return replace(self, columns=list(map(pack, kind.leaves, self.columns)))

    def store(self, slots: Slots, positions: np.ndarray) -> None:
        kind = slots.family.kind
        if slots.family.native:
            slots.store(positions, {field: getattr(it, "blobs", it) for field, it in enumerate(self.columns)})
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

    def converted(self, convert: Callable[[Nodes], Nodes]) -> "State":
        return replace(self, open=convert(self.open), best=self.best and convert(self.best))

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
