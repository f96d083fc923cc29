"""A graph's ids, sorted. A vertex's position among them is its index."""

import json
import uuid
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.arrays import is_text, take, text_buffers, to_numbers
from shoal.formats.arrow.long_columns import collected, concatenated, row_bytes, taken, text_sizes
from shoal.jit.indexes import NO_GLOBAL_INDEX, NO_INDEX, GlobalIndex, GlobalIndexes, LocalIndex
from shoal.runtime.lazy import cached_property
from shoal.runtime.memory.pieces import cut, evicting, positions_where

CHUNK = 1 << 18
#: More ids than this are found sooner by one pass over all.
_MOST_SEARCHES = 4096
_FEW = 16


#: The parts of an id where vertices have kinds.
KIND_FIELDS = ["kind", "id"]


def has_kinds(id_type: pa.DataType) -> bool:
    return pa.types.is_struct(id_type) and [field.name for field in id_type] == KIND_FIELDS


class IdText(str):
    """An id as typed on a command line, to be read by the type of the graph's ids."""


def is_bytes(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(
        arrow_type
    )


class IdDictionary:
    def __init__(self, values: pa.Array) -> None:
        self.values = values

    @property
    def type(self) -> pa.DataType:
        return self.own.values.type

    @property
    def own(self) -> "IdDictionary":
        """The ids that this worker keeps. One machine keeps them all."""
        return self

    @property
    def bounds(self) -> GlobalIndexes:
        """Worker r keeps the ids whose global indexes go from `bounds[r]` to `bounds[r + 1]`."""
        return np.array([0, len(self)], GlobalIndex)

    @property
    def kept(self) -> range:
        """The global indexes of `own`."""
        return range(len(self))

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """A view of `values`, if they are integers."""
        return to_numbers(self.values) if pa.types.is_integer(self.type) else None

    @cached_property
    def _text(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The offsets and the bytes of `values`, if they are strings."""
        return text_buffers(self.values) if is_text(self.type) and len(self) else None

    @cached_property
    def _plain_type(self) -> object:
        """The class whose instances are ids just as they are."""
        return int if pa.types.is_integer(self.type) else str if is_text(self.type) else None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: int) -> Any:
        value = self.values[int(index)].as_py()
        return tuple(value.values()) if isinstance(value, dict) else value

    def take(self, indexes: np.ndarray) -> pa.ChunkedArray:
        """The ids at `indexes`. NO_INDEX among 32-bit indexes, or NO_GLOBAL_INDEX, gives a null."""
        return collected(self.stream(indexes), self.type)

    def stream(self, indexes: np.ndarray, pieces: list[slice] | None = None) -> Iterator[pa.Array]:
        """As `take`, in pieces of at most CHUNK ids."""
        # For a few ids, planning the reads would take longer than making them.
        if pieces is None and 0 < len(indexes) <= _FEW and max(indexes.tolist()) < len(self.values):
            if self.numbers is None:
                return iter([take(self.values, indexes)])
            buffer = pa.py_buffer(self.numbers.take(indexes))
            return iter([pa.Array.from_buffers(self.values.type, len(indexes), [None, buffer], 0)])
        return taken(
            self.values,
            indexes,
            absent_in(indexes),
            pieces or cut(len(indexes), row_bytes(self.values), CHUNK),
        )

    def subset(self, indexes: np.ndarray) -> "IdDictionary":
        return IdDictionary(as_given(self.take(indexes), self.type))

    def with_own(self, own: "IdDictionary") -> "IdDictionary":
        """A collective. The ids of a graph of which this worker keeps `own`."""
        return own

    def index(self, wanted: Any, role: str) -> int:
        """Where the user's id stands. `role` says, for the error, what named it."""
        if type(wanted) is self._plain_type and (position := self._position_of(wanted)) is not None:
            return position
        key = None
        with suppress(ValueError):
            key = as_stored(wanted, self.type)
        if key is None and has_kinds(self.type) and len(self):
            first = self[int(self.bounds[0])]
            example = ",".join(map(str, first)) if isinstance(wanted, IdText) else first
            raise InputError(f"{role} is {wanted!r}, but a vertex is named by kind and id, as in {example}")
        if key is None and not isinstance(wanted, IdText):
            raise InputError(f"{role} is {wanted!r}, but this graph's ids are of type {self.type}")
        if key is None or (position := self._position_of(key)) is None:
            shown = wanted if isinstance(wanted, IdText) else repr(wanted)
            raise InputError(f"{role} is {shown}, which is not a vertex of this graph")
        return position

    @property
    def most_searches(self) -> int:
        """So many ids are found sooner by `search` than by numbering all ids again."""
        return min(_MOST_SEARCHES, 8 + len(self) // 1024)

    def search(self, wanted: pa.Array) -> np.ndarray | None:
        """Where each id stands, or NO_INDEX. None if they would first have to be converted."""
        with suppress(ValueError, OverflowError):
            ids = (tuple(id.values()) if isinstance(id, dict) else id for id in wanted.to_pylist())
            if None not in (keys := [as_stored(id, self.type) for id in ids]):
                found = map(self._position_of, evicting(keys))
                return np.array([NO_INDEX if index is None else index for index in found], LocalIndex)
        return None

    def _position_of(self, key: Any) -> int | None:
        """Integers and strings are searched in their buffers, since making Arrow's scalars is slow."""
        if self._text is not None:
            return _position_of_text(*self._text, key)
        ids: Any = self if self.numbers is None else self.numbers.data
        count = len(ids)
        if self.numbers is not None and count and 0 <= (guess := key - ids[0]) < count and ids[guess] == key:
            return guess  # No id before it is missing.
        position = bisect_left(ids, key)
        return position if position < count and ids[position] == key else None

    def indexes(self, wanted: Any, role: str) -> GlobalIndexes:
        """Where one id or several stand, in order. A tuple is one id if ids have several parts."""
        if isinstance(wanted, pa.Array | pa.ChunkedArray | np.ndarray):
            wanted = wanted.tolist() if isinstance(wanted, np.ndarray) else wanted.to_pylist()
        is_parts = pa.types.is_struct(self.type) and isinstance(wanted, tuple | dict)
        if is_parts or isinstance(wanted, str | bytes) or not isinstance(wanted, Iterable):
            wanted = [wanted]
        return self._indexes_of(list(wanted), role)

    def _indexes_of(self, wanted: list[Any], role: str) -> GlobalIndexes:
        if len(wanted) > _MOST_SEARCHES:
            import pyarrow.compute as pc  # slow to import

            with suppress(
                pa.ArrowException, OverflowError, ValueError
            ):  # a search for each then names the fault
                keys = pc.unique(pa.array([as_stored(id, self.type) for id in wanted], self.type))
                found = positions_where(len(self), lambda it: to_numbers(pc.is_in(self.values[it], keys)))
                if len(found) == len(keys):
                    return found
        return np.array(sorted({self.index(id, role) for id in wanted}), GlobalIndex)


def _position_of_text(offsets: np.ndarray, text: np.ndarray, key: str) -> int | None:
    """UTF-8 sorts as the characters do."""
    bounds, data, wanted = offsets.data, text.data, key.encode(errors="surrogatepass")

    def id_at(position: int) -> bytes:
        return data[bounds[position] : bounds[position + 1]].tobytes()

    position = bisect_left(range(count := len(bounds) - 1), wanted, key=id_at)
    return position if position < count and id_at(position) == wanted else None


def absent_in(indexes: np.ndarray) -> int:
    """What stands for no vertex among these local or global indexes."""
    return NO_INDEX if indexes.dtype == LocalIndex else NO_GLOBAL_INDEX


def as_given(ids: pa.ChunkedArray, given: pa.DataType) -> pa.Array:
    """Sorted ids in the user's type, or in its large form where offsets of 32 bits could overflow."""
    if pa.types.is_struct(given):
        parts = [as_given(part, field.type) for part, field in zip(ids.flatten(), given, strict=True)]
        fields = [field.with_type(part.type) for part, field in zip(parts, given, strict=True)]
        return pa.StructArray.from_arrays(parts, fields=fields)
    if (is_text(given) or is_bytes(given)) and not pa.types.is_fixed_size_binary(given):
        size, longest = text_sizes(ids)
        if max(size, longest * CHUNK) >= 2**31 or given in (pa.large_string(), pa.large_binary()):
            given = pa.large_string() if is_text(given) else pa.large_binary()
        else:
            given = pa.string() if is_text(given) else pa.binary()
    return concatenated(ids, given)


def as_stored(wanted: Any, arrow_type: pa.DataType) -> Any:
    """The id as Python sees stored ones, or None if it is of another type."""
    if pa.types.is_struct(arrow_type):
        if isinstance(wanted, IdText) and wanted.startswith("{"):  # as results print it
            wanted = {name: IdText(part) for name, part in json.loads(wanted).items()}
        if isinstance(wanted, IdText):
            split = wanted.split if has_kinds(arrow_type) else wanted.rsplit
            wanted = [IdText(part) for part in split(",", arrow_type.num_fields - 1)]
        elif isinstance(wanted, dict):
            wanted = [wanted.get(field.name) for field in arrow_type]
        if not isinstance(wanted, tuple | list):
            return None
        if has_kinds(arrow_type) and is_text(arrow_type.field("id").type):  # one kind may have had integers
            wanted = [str(part) if isinstance(part, Integral) else part for part in wanted]
        parts = tuple(as_stored(part, field.type) for part, field in zip(wanted, arrow_type, strict=True))
        return None if None in parts else parts
    if arrow_type == pa.uuid():
        return uuid.UUID(str(wanted)) if isinstance(wanted, str | uuid.UUID) else None
    if is_text(arrow_type):
        return str(wanted) if isinstance(wanted, str) else None
    if is_bytes(arrow_type):
        return (
            bytes.fromhex(wanted)
            if isinstance(wanted, IdText)
            else wanted
            if isinstance(wanted, bytes)
            else None
        )
    if isinstance(wanted, IdText):
        return int(wanted) if str(int(wanted)) == wanted else None
    return int(wanted) if isinstance(wanted, Integral) and not isinstance(wanted, bool) else None
