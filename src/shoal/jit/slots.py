"""Numbered slots that each hold one value of a kind: an array to a leaf, or objects when interpreted."""

import copy
import ctypes
import math
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal.jit.callbacks import address_of, deferring
from shoal.jit.descriptions import Description, PassedByAddress, lowering
from shoal.jit.kernel import template
from shoal.jit.kinds import Kind, Merge
from shoal.jit.overflow import checked
from shoal.jit.packed.read_only import read_only_copy
from shoal.jit.slot_access import HEAP, LIVE, SHAPE_ADVICE, live, word_positions
from shoal.jit.vertex_id import VertexId, index_of
from shoal.runtime.lazy import LazyModule
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.pieces import fill, pieces

if TYPE_CHECKING:
    from shoal.jit.packed import blobs, heap
else:
    blobs = LazyModule("shoal.jit.packed.blobs")
    heap = LazyModule("shoal.jit.packed.heap")

Allocate = Callable[[tuple[int, ...], Any], np.ndarray]
_Allocator = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64))


class SlotsDescription(Description):
    def __init__(self, kind: Kind, merge: Merge | None, read_only: bool, is_constant: bool) -> None:
        """If it `is_constant`, it has a first slot, and nothing changes that during a call."""
        self.kind, self.merge, self.read_only, self.is_constant = kind, merge, read_only, is_constant
        super().__init__("Slots", kind.outline, merge, read_only, is_constant)

    def _new_numba_type(self) -> Any:
        return lowering("slots").SlotsType(self.kind, self.merge, self.read_only, self.is_constant)


_slots_description = lru_cache(maxsize=256)(SlotsDescription)


class SlotFamily:
    """Makes slots for one kind. The first array stored in any of them settles that field's shape."""

    def __init__(self, kind: Kind, *, native: bool, merge: Merge | None = None) -> None:
        self.kind = kind
        self.merge = merge
        self.native = native
        self.shapes: dict[int, tuple[int, ...]] = {}
        #: Where the packed values of all its slots are. Slots of one family pass addresses to each other.
        self.heap = heap.BlobHeap() if native and kind.has_packed else None

    def new(self, capacity: int, allocate: Allocate = memory.state) -> "Slots":
        return NativeSlots(self, capacity, allocate) if self.native else ObjectSlots(self, capacity)

    def holding(self, exported: Any, count: int) -> "Slots":
        """New slots with the `count` values that others exported."""
        (slots := self.new(count, memory.buffer)).store(slice(None), exported)
        return slots

    def settle(self, field: int, shape: tuple[int, ...]) -> None:
        if self.shapes.setdefault(field, shape) != shape:
            raise ValueError(f"{SHAPE_ADVICE}: {self.shapes[field]} came first, then {shape}")

    @cached_property
    def writable_description(self) -> SlotsDescription:
        """It is kept, since slots are made for each batch of messages and a kind is slow to hash."""
        return _slots_description(self.kind, self.merge, False, False)

    @cached_property
    def word_positions(self) -> tuple[int, ...]:
        return word_positions(self.kind)

    def compact(self) -> None:
        """Free the packed values that no slot holds. No kernel may be using the slots."""
        if self.heap:
            self.heap.compact()

    @property
    def packed_bytes(self) -> int:
        return self.heap.nbytes if self.heap else 0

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
        """An array for each leaf, of some slots or all, with vertex ids as their indexes.

        That of a packed leaf has addresses, or objects when interpreted.
        """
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
                columns.append(np.fromiter(items, object if leaf.is_object else leaf.dtype, len(parts)))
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
        return (
            _GuardedSlots(self) if self._arrays or self._kind.is_mutable or not self._kind.is_native else self
        )


class _GuardedSlots(Slots):
    def __init__(self, slots: ObjectSlots) -> None:
        self.family, self._slots = slots.family, slots

    def __getitem__(self, position: int) -> Any:
        kind = self.family.kind
        parts = zip(kind.leaves, kind.split(self._slots.copy_of(position)), strict=True)
        return kind.join(
            [read_only_copy(it) if leaf.is_array or leaf.is_read_only else it for leaf, it in parts]
        )

    def copy_of(self, position: int) -> Any:
        return self[position]


class NativeSlots(Slots, PassedByAddress):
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
        self._describe(
            _slots_description(family.kind, family.merge, True, False)
            if given
            else family.writable_description
        )
        self._positions = family.word_positions
        self._words = np.full(self._positions[-1], -1, np.int64)
        self.address = self._words.ctypes.data
        self._columns: dict[int, np.ndarray] = {}
        #: Copies that differ only in their type share it, so it lasts as long as any of them.
        self._columns_owner = _Owner()
        for field, leaf in enumerate(family.kind.leaves):
            if given:
                self._attach(field, np.ascontiguousarray(given[field]))
            elif leaf.schema:
                self._attach(field, fill(allocate((capacity,), leaf.dtype), lambda _: 0))
            elif not leaf.is_array or field in family.shapes:
                self._attach(field, allocate((capacity, *family.shapes.get(field, ())), leaf.dtype))
            if leaf.schema and family.heap:
                family.heap.watch(self._columns[field])
                self._words[self._positions[field] + HEAP] = family.heap.address
                self._words[self._positions[field] + LIVE] = 0
        if family.heap:
            weakref.finalize(
                self._columns_owner, _release_live, family.kind, self._positions, self._words
            ).atexit = False
        if family.kind.array_count and not given:
            self._allocator = _allocator(family, capacity, allocate, self._columns, self._words)
            self._words[0] = address_of(self._allocator)

    def _attach(self, field: int, column: np.ndarray) -> None:
        _attach(self._columns, self._words, self._positions, field, column)

    def __getitem__(self, position: int) -> Any:
        kind = self.family.kind
        return kind.join([self._part(field, position) for field in range(len(kind.leaves))])

    def _part(self, field: int, position: int) -> Any:
        leaf, stored = self.family.kind.leaves[field], self._columns[field][position]
        if leaf.schema:
            return blobs.value_at(leaf.schema, int(stored))
        return checked(stored.copy()) if leaf.is_array else leaf.cls(stored.item())

    def __setitem__(self, position: int | slice, value: Any) -> None:
        kind = self.family.kind
        for field, part in enumerate(kind.split(kind.conform(value))):
            if schema := kind.leaves[field].schema:
                part = self._heap.add(blobs.Blobs.of(schema, [part]))[0]
            elif kind.leaves[field].is_array:
                self._make_column(field, part.shape, part.dtype)
            self._columns[field][position] = index_of(part) if isinstance(part, VertexId) else part

    @property
    def _heap(self) -> "heap.BlobHeap":
        assert self.family.heap
        return self.family.heap

    def _make_column(self, field: int, shape: tuple[int, ...], dtype: Any) -> None:
        """For arrays of this shape, if none has been stored yet."""
        if len(shape) != (dimensions := self.family.kind.leaves[field].dimensions):
            raise ValueError(f"{SHAPE_ADVICE}: one has {dimensions} dimensions, and another {len(shape)}")
        self.family.settle(field, shape)
        if field not in self._columns:
            self._attach(field, self._allocate((self.capacity, *shape), dtype))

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
        return self._exported(positions, lambda rows: rows)

    def export(self, positions: np.ndarray | slice) -> Any:
        return self._exported(positions, np.ndarray.copy)

    def _exported(self, positions: np.ndarray | slice, detach: Callable[[np.ndarray], np.ndarray]) -> Any:
        """For each field, an array or Blobs."""
        exported: dict[int, Any] = {}
        for field, column in self._columns.items():
            rows = column[positions] if isinstance(positions, slice) else take(column, positions)
            if self.family.kind.leaves[field].schema:
                exported[field] = blobs.Blobs.at(rows)
            else:
                exported[field] = detach(rows) if isinstance(positions, slice) else rows
        return exported

    def store(self, positions: np.ndarray | slice, exported: Any, chosen: np.ndarray | None = None) -> None:
        for field, column in exported.items():
            if not isinstance(column, np.ndarray):
                values = self._heap.add(column, chosen)
            else:
                if column.ndim > 1:
                    self._make_column(field, column.shape[1:], column.dtype)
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
        view._describe(_slots_description(self.family.kind, self.family.merge, True, is_constant))
        return view


class _Owner:
    pass


def _release_live(kind: Kind, positions: Sequence[int], words: np.ndarray) -> None:
    for leaf, position in zip(kind.leaves, positions, strict=False):
        if leaf.schema and words[position + LIVE]:
            lowering("slots").release(words[position + LIVE])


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
    words[positions[field] + 1 : positions[field] + column.ndim] = column.shape[1:]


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


@template
def pack_live(slots: Any, position: int) -> None:
    slots[position] = live(slots, position)
