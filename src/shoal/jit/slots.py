"""Numbered slots that each hold one value of a kind: an array to a leaf, or objects when interpreted."""

import copy
import ctypes
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shoal.jit.callbacks import address_of, deferring
from shoal.jit.extend import lowered
from shoal.jit.kinds import Kind, Merge
from shoal.jit.slots_lowering import (
    SHAPE_ADVICE,
    lower_copied,
    lower_merged,
    slots_type,
    word_positions,
)
from shoal.jit.vertex_id import VertexId, index_of
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.pieces import fill, pieces

Allocate = Callable[[tuple[int, ...], Any], np.ndarray]
_Allocator = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64))


class SlotFamily:
    """Makes slots for one kind. The first array stored in any of them settles that field's shape."""

    def __init__(self, kind: Kind, *, native: bool, merge: Merge | None = None) -> None:
        self.kind = kind
        self.merge = merge
        self.native = native
        self.shapes: dict[int, tuple[int, ...]] = {}

    def new(self, capacity: int, allocate: Allocate = memory.state) -> "Slots":
        return NativeSlots(self, capacity, allocate) if self.native else ObjectSlots(self, capacity)

    def holding(self, exported: Any, count: int) -> "Slots":
        """New slots with the `count` values that others exported."""
        (slots := self.new(count, memory.buffer)).store(slice(None), exported)
        return slots

    def settle(self, field: int, shape: tuple[int, ...]) -> None:
        if self.shapes.setdefault(field, shape) != shape:
            raise ValueError(f"{SHAPE_ADVICE}: {self.shapes[field]} came first, then {shape}")

    @property
    def slot_bytes(self) -> int:
        return sum(
            (leaf.dtype.itemsize if leaf.dtype and self.native else 32)
            * math.prod(self.shapes.get(field, ()))
            for field, leaf in enumerate(self.kind.leaves)
        )


class Slots:
    """Indexed alike from Python and from kernels. Storing checks the type and copies."""

    family: SlotFamily
    capacity: int

    def __getitem__(self, position: int) -> Any:
        raise NotImplementedError

    def __setitem__(self, position: int, value: Any) -> None:
        raise NotImplementedError

    def copy_of(self, position: int) -> Any:
        return self.family.kind.checked(self.family.kind.conform(self[position]))

    def fill(self, span: slice, value: Any) -> None:
        """For a kind without arrays."""
        raise NotImplementedError

    def columns(self, positions: np.ndarray | None = None) -> list[np.ndarray]:
        """An array for each leaf, of some slots or all, with vertex ids as their indexes."""
        raise NotImplementedError

    def export(self, positions: np.ndarray | slice) -> Any:
        """A copy of some slots that have values, for `store` in any process."""
        raise NotImplementedError

    def store(self, positions: np.ndarray | slice, exported: Any, chosen: np.ndarray | None = None) -> None:
        """Store what was exported, or its `chosen` items."""
        raise NotImplementedError

    def arrays(self) -> list[np.ndarray]:
        """Those that compiled code reads and writes."""
        return []

    def snapshot(self, positions: np.ndarray | slice) -> Any:
        """As `export`, but it may share the slots' memory."""
        return self.export(positions)

    def grown(self, capacity: int) -> "Slots":
        raise NotImplementedError

    def read_only(self) -> "Slots":
        """The same slots, through which nothing can be changed. Arrays must be stored before it is read."""
        raise NotImplementedError

    def constant(self) -> "Slots":
        """The same single slot, for kernels during which it does not change."""
        return self


class ObjectSlots(Slots):
    def __init__(self, family: SlotFamily, capacity: int) -> None:
        self.family, self.capacity = family, capacity
        self._kind = family.kind
        self._arrays = [field for field, leaf in enumerate(family.kind.leaves) if leaf.is_array]
        self._values: list[Any] = [None] * capacity

    def __getitem__(self, position: int) -> Any:
        return self._values[position]

    def __setitem__(self, position: int, value: Any) -> None:
        value = self._kind.conform(value)
        for field in self._arrays:
            self.family.settle(field, self._kind.split(value)[field].shape)
        self._values[position] = self._kind.checked(value) if self._arrays else value

    def fill(self, span: slice, value: Any) -> None:
        self._values[span] = [self._kind.conform(value)] * len(self._values[span])

    def columns(self, positions: np.ndarray | None = None) -> list[np.ndarray]:
        values = self._values if positions is None else [self._values[it] for it in positions]
        columns = []
        for field, leaf in enumerate(self._kind.leaves):
            parts = [self._kind.split(value)[field] for value in values]
            if leaf.is_array:
                shape = self.family.shapes.get(field, (0,))
                columns.append(np.array(parts, leaf.dtype).reshape(len(parts), *shape))
            else:
                items = map(index_of, parts) if leaf.cls is VertexId else parts
                columns.append(np.fromiter(items, leaf.dtype or object, len(parts)))
        return columns

    def export(self, positions: np.ndarray | slice) -> Any:
        if isinstance(positions, slice):
            return self._values[positions]
        return [self._values[it] for it in positions.tolist()]

    def store(self, positions: np.ndarray | slice, exported: Any, chosen: np.ndarray | None = None) -> None:
        places = range(self.capacity)[positions] if isinstance(positions, slice) else positions.tolist()
        values = exported if chosen is None else [exported[it] for it in chosen.tolist()]
        for place, value in zip(places, values, strict=True):
            if value is None:  # a slice may hold slots that were never set
                self._values[place] = None
            else:
                self[place] = value

    def grown(self, capacity: int) -> Slots:
        larger = ObjectSlots(self.family, capacity)
        larger._values[: len(self._values)] = self._values
        return larger

    def read_only(self) -> Slots:
        return self if self._kind.is_native and not self._arrays else _GuardedSlots(self)


class _GuardedSlots(Slots):
    def __init__(self, slots: ObjectSlots) -> None:
        self.family, self._slots = slots.family, slots

    def __getitem__(self, position: int) -> Any:
        kind = self.family.kind
        parts = kind.split(self._slots.copy_of(position))
        for leaf, part in zip(kind.leaves, parts, strict=True):
            if leaf.is_array:
                part.flags.writeable = False
        return kind.join(parts)

    def copy_of(self, position: int) -> Any:
        return self[position]


class NativeSlots(Slots):
    """An array field has no memory until a kernel first stores one and so reveals its shape."""

    def __init__(
        self,
        family: SlotFamily,
        capacity: int,
        allocate: Allocate = memory.state,
        *,
        given: Sequence[np.ndarray] = (),
    ) -> None:
        """`given` are existing columns, which kernels can then only read."""
        self.family = family
        self.capacity, self._allocate = capacity, allocate
        self._numba_type_ = slots_type(family.kind, family.merge, bool(given))
        self._positions = word_positions(family.kind)
        self._words = np.full(self._positions[-1], -1, np.int64)
        self.address = self._words.ctypes.data
        self._columns: dict[int, np.ndarray] = {}
        for field, leaf in enumerate(family.kind.leaves):
            if given:
                self._attach(field, np.ascontiguousarray(given[field]))
            elif not leaf.is_array or field in family.shapes:
                self._attach(field, allocate((capacity, *family.shapes.get(field, ())), leaf.dtype))
        if family.kind.array_count and not given:
            self._allocator = _allocator(family, capacity, allocate, self._columns, self._words)
            self._words[0] = address_of(self._allocator)

    def _attach(self, field: int, column: np.ndarray) -> None:
        _attach(self._columns, self._words, self._positions, field, column)

    def __getitem__(self, position: int) -> Any:
        kind = self.family.kind
        parts = [self._columns[field][position].item() for field in range(len(kind.leaves))]
        return kind.join([leaf.cls(part) for leaf, part in zip(kind.leaves, parts, strict=True)])

    def __setitem__(self, position: int | slice, value: Any) -> None:
        kind = self.family.kind
        for field, part in enumerate(kind.split(kind.conform(value))):
            self._columns[field][position] = index_of(part) if isinstance(part, VertexId) else part

    def fill(self, span: slice, value: Any) -> None:
        start, stop, _ = span.indices(self.capacity)
        for piece in pieces(stop - start):
            self[start + piece.start : start + piece.stop] = value

    def columns(self, positions: np.ndarray | None = None) -> list[np.ndarray]:
        shapes = self.family.shapes
        columns = [
            self._columns[field]
            if field in self._columns
            else np.zeros((self.capacity, *shapes.get(field, (0,))), leaf.dtype)
            for field, leaf in enumerate(self.family.kind.leaves)
        ]
        return columns if positions is None else [take(column, positions) for column in columns]

    def arrays(self) -> list[np.ndarray]:
        return list(self._columns.values())

    def snapshot(self, positions: np.ndarray | slice) -> Any:
        if isinstance(positions, slice):
            return {field: column[positions] for field, column in self._columns.items()}
        return self.export(positions)

    def export(self, positions: np.ndarray | slice) -> Any:
        if isinstance(positions, slice):
            return {field: column[positions].copy() for field, column in self._columns.items()}
        return {field: take(column, positions) for field, column in self._columns.items()}

    def store(self, positions: np.ndarray | slice, exported: Any, chosen: np.ndarray | None = None) -> None:
        for field, column in exported.items():
            if column.ndim > 1:
                self.family.settle(field, column.shape[1:])
            if field not in self._columns:
                self._attach(field, self._allocate((self.capacity, *column.shape[1:]), column.dtype))
            values = column if chosen is None else take(column, chosen)
            if isinstance(positions, slice):
                fill(self._columns[field][positions], values.__getitem__)
            else:
                put(self._columns[field], positions, values)

    def grown(self, capacity: int) -> Slots:
        larger = NativeSlots(self.family, capacity, self._allocate)
        for field, column in self._columns.items():
            fill(larger._columns[field][: self.capacity], column.__getitem__)
        return larger

    def read_only(self) -> Slots:
        return self._with_type(is_constant=False)

    def constant(self) -> Slots:
        return self._with_type(is_constant=True)

    def _with_type(self, *, is_constant: bool) -> Slots:
        view = copy.copy(self)
        view._numba_type_ = slots_type(self.family.kind, self.family.merge, True, is_constant)
        return view


def _attach(
    columns: dict[int, np.ndarray],
    words: np.ndarray,
    positions: Sequence[int],
    field: int,
    column: np.ndarray,
) -> None:
    columns[field] = column
    # The shape goes last: other threads use the address as soon as they see the shape.
    words[positions[field]] = column.ctypes.data
    words[positions[field] + 1 : positions[field + 1]] = column.shape[1:]


def _allocator(
    family: SlotFamily, capacity: int, new_array: Allocate, columns: dict[int, np.ndarray], words: np.ndarray
) -> Any:
    """Called by a kernel when an array does not match its slot. Returns 0, 1 (shape) or 2 (memory)."""
    lock = threading.Lock()

    def allocate(field: int, sizes: Any) -> int:
        leaf = family.kind.leaves[field]
        shape = tuple(sizes[: leaf.dimensions])
        try:
            with lock:
                family.settle(field, shape)
                if field not in columns:
                    column = new_array((capacity, *shape), leaf.dtype)
                    _attach(columns, words, word_positions(family.kind), field, column)
        except ValueError:
            return 1
        return 0

    return _Allocator(deferring(allocate, 2))


def read_only_slots(kind: Kind, columns: Sequence[np.ndarray]) -> NativeSlots:
    return NativeSlots(SlotFamily(kind, native=True), len(columns[0]), given=columns)


def merged(slots: Any, left: Any, right: Any) -> Any:
    """The sum, min or max of two values read from slots, as the family says. It may overwrite `left`."""
    return slots.family.kind.merged(slots.family.merge, left, right)


def copied(slots: Any, position: int) -> Any:
    """`slots[position]`, with arrays that no later store will change."""
    return slots.copy_of(position)


lowered(merged)(lower_merged)
lowered(copied)(lower_copied)
