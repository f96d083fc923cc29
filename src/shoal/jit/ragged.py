"""Values of any length, such as strings and lists, in Arrow's layout: offsets into one array of items.

A kernel reads them with `span_of`, and appends to them while `has_room`. It cannot make room: it returns, and
Python calls `with_room`. One thread appends at a time. The arrays come from the memory manager, so those that
do not fit in memory are on disk.
"""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from shoal.jit.intrinsics import copy_items, load_word, swap_bytes, to_word
from shoal.jit.kernel import inline
from shoal.jit.random import GOLDEN_GAMMA, mix
from shoal.jit.signatures import Int32s, Int64s, UInt8s
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import pieces

Item = TypeVar("Item", bound=np.generic)
#: Gives an array of at least this length, and of this dtype.
Allocator: TypeAlias = Callable[[int, Any], np.ndarray]


class Ragged(NamedTuple, Generic[Item]):
    """Value i is `items[offsets[i] : offsets[i + 1]]`. Both arrays may have room beyond the last value."""

    #: They have 32 bits in Arrow's types that are not large.
    offsets: Int32s | Int64s
    items: NDArray[Item]
    #: Its one entry is the number of values, so that a kernel can change it.
    filled: Int64s

    @classmethod
    def of(cls, offsets: np.ndarray, items: np.ndarray) -> "Ragged[Any]":
        """These arrays, with no copy. It has no room, so they are never written to."""
        return cls(offsets, items[: offsets[-1]], np.array([len(offsets) - 1]))

    @classmethod
    def empty(
        cls,
        dtype: DTypeLike,
        values: int = 0,
        items: int = 0,
        allocate: Allocator = memory.empty,
        offset_type: DTypeLike = np.int64,
    ) -> "Ragged[Any]":
        """No values, but room for so many values and items."""
        offsets = allocate(values + 1, offset_type)
        offsets[0] = 0
        return cls(offsets, allocate(items, dtype), np.zeros(1, np.int64))

    @classmethod
    def from_arrow(cls, array: pa.Array) -> "Ragged[Any]":
        """The buffers of a large_binary, a large_string or a large_list of numbers. Nulls are not marked."""
        is_list = pa.types.is_large_list(array.type)
        if not is_list and array.type not in (pa.large_binary(), pa.large_string()):
            raise TypeError(f"{array.type} is not large_binary, large_string or large_list")
        items = array.values.to_numpy() if is_list else np.frombuffer(array.buffers()[2] or b"", np.uint8)
        if not len(array):  # it need have no offsets
            return cls.of(np.zeros(1, np.int64), items)
        return cls.of(np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, 8 * array.offset), items)

    def to_arrow(self, arrow_type: pa.DataType) -> pa.Array:
        """With no copy. Bytes can be binary or strings, and any numbers can be lists."""
        is_list = pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type)
        is_large = pa.types.is_large_list(arrow_type) or arrow_type in (pa.large_binary(), pa.large_string())
        item_type = arrow_type.value_type if is_list else pa.uint8()
        # Arrow packs bools into bits.
        items_fit = item_type == pa.from_numpy_dtype(self.items.dtype) and item_type != pa.bool_()
        if not items_fit or is_large != (self.offsets.itemsize == 8):
            raise TypeError(f"{self.items.dtype} items at {self.offsets.dtype} offsets are no {arrow_type}")
        offsets, items = map(pa.py_buffer, self.used())
        if not is_list:
            return pa.Array.from_buffers(arrow_type, value_count(self), [None, offsets, items])
        child = pa.Array.from_buffers(item_type, items.size // self.items.itemsize, [None, items])
        return pa.Array.from_buffers(arrow_type, value_count(self), [None, offsets], children=[child])

    def used(self) -> tuple[Int32s | Int64s, NDArray[Item]]:
        """The offsets and the items, without their room."""
        offsets = self.offsets[: value_count(self) + 1]
        return offsets, self.items[: offsets[-1]]

    def loadable(self) -> "Ragged[Item]":
        """With enough items for `load_bytes`."""
        return self if len(self.items) >= 8 else self._replace(items=np.pad(self.items, (0, 8)))

    @property
    def item_count(self) -> int:
        return int(self.offsets[value_count(self)] - self.offsets[0])

    def with_room(self, values: int, items: int, allocate: Allocator = memory.empty) -> "Ragged[Item]":
        """Itself if so many more values and items fit, and otherwise a copy that has doubled or more."""
        if has_room(self, values, items):
            return self
        values += 2 * value_count(self)
        items += 2 * self.item_count
        larger = Ragged.empty(self.items.dtype, values, items, allocate, self.offsets.dtype)
        larger.extend(self)
        return larger

    def extend(self, other: "Ragged[Item]") -> None:
        """Append all the values of another, for which there must be room."""
        if not has_room(self, value_count(other), other.item_count):
            raise ValueError("there is no room for these values")
        (offsets, items), count = other.used(), value_count(self)
        first, end = int(offsets[0]), int(self.offsets[count])
        for span in pieces(len(offsets) - 1):
            self.offsets[count + 1 :][span] = offsets[1:][span] + (end - first)
        for span in pieces(len(items) - first):
            self.items[end:][span] = items[first:][span]
        self.filled[0] += len(offsets) - 1

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the values are pickled. From protocol 5 on, NumPy passes both arrays out of band."""
        offsets, items = self.used()
        first = offsets[0]
        return Ragged.of, (offsets - first if first else offsets, items[first:])


Strings: TypeAlias = Ragged[np.uint8]


@inline
def value_count(ragged: Ragged[Any]) -> int:
    return int(ragged.filled[0])


@inline
def span_of(ragged: Ragged[Any], position: Any) -> tuple[int, int]:
    """Where a value starts in `items`, and its length."""
    start = int(np.int64(ragged.offsets[position]))
    return start, int(np.int64(ragged.offsets[position + 1])) - start


@inline
def load_bytes(text: UInt8s, position: int, count: int) -> np.uint64:
    """The next `count` bytes, but at most eight, as a little-endian number. `text` has at least eight."""
    beyond = max(position + 8 - len(text), 0)
    word = load_word(text, position - beyond) >> np.uint64(8 * beyond & 63)
    return word if count >= 8 else word & ((np.uint64(1) << np.uint64(8 * count)) - np.uint64(1))


@inline
def hash_bytes(text: UInt8s, start: int, length: int) -> Any:
    """An unsigned 64-bit word, which is the same on every machine."""
    state = to_word(to_word(length) * GOLDEN_GAMMA)
    for done in range(0, length, 8):
        state = mix(state ^ load_bytes(text, start + done, length - done))
    return state


@inline
def same_bytes(text: UInt8s, start: int, other: UInt8s, other_start: int, length: int) -> bool:
    for done in range(0, length, 8):
        left = length - done
        if load_bytes(text, start + done, left) != load_bytes(other, other_start + done, left):
            return False
    return True


@inline
def compare_bytes(
    text: UInt8s, start: int, length: int, other: UInt8s, other_start: int, other_length: int
) -> int:
    """Below zero if the first of two stretches sorts before the second, and zero if they are equal."""
    shorter = min(length, other_length)
    for done in range(0, shorter, 8):
        word = load_bytes(text, start + done, shorter - done)
        other_word = load_bytes(other, other_start + done, shorter - done)
        if word != other_word:
            return -1 if swap_bytes(word) < swap_bytes(other_word) else 1
    return length - other_length


@inline
def has_room(ragged: Ragged[Any], values: int, items: int) -> bool:
    count = value_count(ragged)
    return count + values < len(ragged.offsets) and items <= len(ragged.items) - int(ragged.offsets[count])


@inline
def append(ragged: Ragged[Any], source: np.ndarray, start: int, length: int) -> None:
    """Add `source[start : start + length]` as one value, for which there must be room."""
    count = value_count(ragged)
    end = ragged.offsets[count]
    copy_items(ragged.items, end, source, start, length)
    ragged.offsets[count + 1] = end + length
    ragged.filled[0] = count + 1
