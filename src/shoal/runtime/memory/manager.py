"""Decides which arrays live in memory and which on disk, and keeps the process within the Engine's memory.

Arrays that are read in order may fill half of the budget. Once a graph is on disk, that half is kept for
*state*, which every superstep writes. *Tables*, which are read at random, may fill three quarters. What does
not fit is mapped from a scratch file. Of the last quarter, one *window* is for buffers and one for the mapped
pages that were touched lately: `evict`, called between pieces of work, releases those.
"""

import math
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from shoal.errors import InputError, warn
from shoal.runtime.engine import current_engine
from shoal.runtime.memory.mapping import Extent, extent_of, mapped_bytes, mapping_of, mappings, resident_bytes
from shoal.runtime.memory.scratch import scratch_bytes
from shoal.runtime.sizes import size_text

LEAST_MEMORY = 10**6
#: Less than this is lost among the libraries, which take more themselves.
_NEGLIGIBLE = 64 << 20
#: One touch may map 2 MiB, so releasing less would release what is in use.
_LEAST_EVICTED = 32 << 20
_MOST_SEGMENT = 256 << 20

#: Stands for the Engine's memory, so that tests can put the smallest graph on disk.
forced_budget: ContextVar[int | None] = ContextVar("forced budget", default=None)

# The whole process shares these. Every change is one dict operation, so threads and finalizers need no lock.
_charges: dict[object, int] = {}
_pinned: dict[object, Extent] = {}
_resident_after_release = 0
_cached = 0

Shape = int | tuple[int, ...]


def budget() -> int:
    return forced_budget.get() or current_engine().memory


def window() -> int:
    return budget() // 8


def thread_window() -> int:
    return window() // current_engine().workers


def most_pieces() -> int:
    """However small the budget, a step is cut no finer than this, or the overheads would be all there is."""
    return 6 if forced_budget.get() else 4096


def leeway() -> int:
    """What one table may take beyond the budget, where working around it would cost much time."""
    return 0 if forced_budget.get() else _NEGLIGIBLE // 2


def check_budget() -> None:
    if (memory := current_engine().memory) < LEAST_MEMORY:
        raise InputError(
            f"memory is {size_text(memory)}, too little to work in: a graph needs at least "
            f"{size_text(LEAST_MEMORY)} (--memory)"
        )


def _held() -> int:
    return sum([*_charges.values()])


def room(*, for_tables: bool = False) -> int:
    """The bytes that new arrays may still take in memory."""
    return budget() * (3 if for_tables else 2) // 4 - _held()


def charge(owner: object, size: int) -> None:
    """Count some bytes as held for as long as `owner` lives."""
    if size <= 0:
        return
    _charges[key := object()] = size
    weakref.finalize(owner, _charges.pop, key).atexit = False
    if _cached and _cached > room(for_tables=True):
        _release()


def empty(shape: Shape, dtype: DTypeLike, *, is_table: bool = False) -> np.ndarray:
    return _allocate(np.empty, shape, dtype, _table_space if is_table else _lasting_space)


def zeros(shape: Shape, dtype: DTypeLike, *, is_table: bool = False) -> np.ndarray:
    return _allocate(np.zeros, shape, dtype, _table_space if is_table else _lasting_space)


def table(shape: Shape, dtype: DTypeLike) -> np.ndarray:
    return empty(shape, dtype, is_table=True)


def state(shape: Shape, dtype: DTypeLike) -> np.ndarray:
    """Zeros, for what is written in order again and again."""
    return _allocate(np.zeros, shape, dtype, room)


def unset_state(shape: Shape, dtype: DTypeLike) -> np.ndarray:
    """As `state`, for what is written before it is read. It costs nothing where it is never used."""
    return _allocate(np.empty, shape, dtype, room)


def buffer(shape: Shape, dtype: DTypeLike) -> np.ndarray:
    """For one thread and a short time."""
    size = _bytes(shape, dtype)
    return (state if is_worth_counting(size) and size > thread_window() else np.empty)(shape, dtype)


def on_disk(shape: Shape, dtype: DTypeLike, *, keeps_file: bool = False) -> np.ndarray:
    return scratch_bytes(_bytes(shape, dtype), keeps_file=keeps_file).view(dtype).reshape(shape)


def _table_space() -> int:
    return room(for_tables=True)


def _lasting_space() -> int:
    return min(room(), window() // 8) if is_streaming() else room()


def _allocate(in_memory: Any, shape: Shape, dtype: DTypeLike, space: Callable[[], int]) -> np.ndarray:
    if not is_worth_counting(size := _bytes(shape, dtype)) or np.dtype(dtype).hasobject:
        return in_memory(shape, dtype)
    if size > space():
        return on_disk(shape, dtype)
    charge(array := in_memory(shape, dtype), size)
    return array


def _bytes(shape: Shape, dtype: DTypeLike) -> int:
    return np.dtype(dtype).itemsize * int(math.prod(shape) if isinstance(shape, tuple) else shape)


def is_worth_counting(size: int) -> bool:
    forced = forced_budget.get()
    return size > forced >> 6 if forced else size > 1 << 14 and size > budget() >> 11


class Arena:
    """Hands out many arrays that are dropped together. Those on disk share a few files."""

    def __init__(self, expected_bytes: int = 0, *, keeps_files: bool = False) -> None:
        # Part of an arena would only take the place of arrays that are read more often.
        self._is_on_disk = expected_bytes > 0 and expected_bytes > room()
        self._expected, self._total, self._keeps_files = expected_bytes, 0, keeps_files
        self._free, self._lock = np.empty(0, np.uint8), threading.Lock()

    def go_to_disk(self) -> None:
        self._is_on_disk = True

    def admits(self, size: int) -> bool:
        """Whether so many more bytes may stay in memory. If not, they are to be put in `empty`."""
        if size and is_worth_counting(self._total + size):
            self._is_on_disk = self._is_on_disk or size > room()
            if self._is_on_disk:
                return False
        self._total += size
        return True

    def empty(self, shape: Shape, dtype: DTypeLike) -> np.ndarray:
        size = _bytes(shape, dtype)
        with self._lock:
            if self.admits(size):
                charge(array := np.empty(shape, dtype), size)
                return array
            if size > len(self._free):
                segment = max(size, min(max(self._total // 2, self._expected // 4), _MOST_SEGMENT))
                later = max(0, self._expected - self._total - segment)
                self._free = scratch_bytes(segment, later, keeps_file=self._keeps_files)
            taken, self._free = self._free[:size], self._free[size + -size % 64 :]
            self._total += size
        return taken.view(dtype).reshape(shape)

    def add(self, values: np.ndarray) -> np.ndarray:
        copy = self.empty(values.shape, values.dtype)
        copy[...] = values
        return copy


def bytes_on_disk(*arrays: Any) -> int:
    """Of NumPy arrays or Arrow buffers."""
    return sum(end - start for start, end in _extents_on_disk(arrays))


def _extents_on_disk(arrays: tuple[Any, ...]) -> set[Extent]:
    return {extent_of(array) for array in arrays if array is not None and mapping_of(array)}


def table_room() -> int:
    """The bytes of tables that a step may read at random: what is free, and at least half a window."""
    return max(room(for_tables=True), window() // 2, 1)


def fit(*tables: Any, more: int = 0) -> bool:
    """Whether these arrays, and new ones of `more` bytes, can be read at random within the budget."""
    pinned = [*_pinned.values()]
    size = more + sum(extent[1] - extent[0] for extent in _extents_on_disk(tables) if extent not in pinned)
    return size <= table_room()


@contextmanager
def pin(*tables: Any, what: str = "") -> Iterator[None]:
    """Keep arrays that the block reads at random in memory, even if they are mapped.

    If they do not fit, they are left to the system to page, with a warning that names them as `what`.
    """
    extents = {object(): extent for extent in _extents_on_disk(tables) if extent not in [*_pinned.values()]}
    size = sum(end - start for start, end in extents.values())
    if what and size > table_room() + _NEGLIGIBLE:
        needed = 4 * (
            size + sum(array.nbytes for array in tables if array is not None and not mapping_of(array))
        )
        warn(
            f"{what} take {size_text(size)} and are read at random, so they exceed the memory budget and "
            f"may be slow; {size_text(needed)} of memory (--memory) would hold them"
        )
    _pinned.update(extents)
    _charges[extents_key := object()] = size
    try:
        yield
    finally:
        for key in extents:
            del _pinned[key]
        del _charges[extents_key]
        if size and is_streaming():
            _release()


@contextmanager
def pin_if_they_fit(*tables: Any, more: int = 0) -> Iterator[bool]:
    """Yields whether they do, as `fit` says."""
    do_fit = fit(*tables, more=more)
    with pin(*tables if do_fit else ()):
        yield do_fit


def reread(array: np.ndarray) -> np.ndarray:
    """Note that every superstep reads this array, so that as much of it as fits stays in memory."""
    if mapping := mapping_of(array):
        mapping.is_reread = True
    return array


def is_streaming(more: int = 0) -> bool:
    """Whether more is mapped, or will be with `more` bytes, than the budget could hold."""
    size = mapped_bytes() + more
    return size > 0 and size > room(for_tables=True)


def evict() -> None:
    """Release the mapped pages once a window's worth has been touched."""
    global _resident_after_release
    if mapped_bytes() > _LEAST_EVICTED:
        now = resident_bytes()
        _resident_after_release = min(_resident_after_release, now)
        touched = now - _resident_after_release
        if touched > _LEAST_EVICTED and touched > window() and is_streaming():
            _release()


def _release() -> None:
    """Always the same pages are kept: in a cycle that does not fit, the latest ones are the last needed."""
    global _resident_after_release, _cached
    pinned, spare, _cached = [*_pinned.values()], max(0, room(for_tables=True)), 0
    for mapping in mappings():
        cached = min(spare - _cached, mapping.size) if mapping.is_reread else 0
        _cached += cached
        mapping.release(sorted([*pinned, (mapping.start, mapping.start + cached)]))
    _resident_after_release = resident_bytes()
