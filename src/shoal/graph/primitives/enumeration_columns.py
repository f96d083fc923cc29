"""How the vertex indexes and edge positions that an enumeration finds become columns of ids and values."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from shoal.formats.arrow.arrays import allocate, from_numbers, whole
from shoal.formats.arrow.long_columns import taken
from shoal.graph.storage.columns import Column, IdColumn, load_columns
from shoal.graph.storage.forms import Forms
from shoal.graph.storage.store import Store
from shoal.graph.storage.tables import endpoint_columns, vertex_id_columns
from shoal.runtime.memory.lookups import is_direct, take

#: A guess at the size of a value whose type does not give it.
_VALUE_BYTES = 32


class Lists(NamedTuple):
    """List `i` is `items[offsets[i] : offsets[i + 1]]`."""

    offsets: np.ndarray
    items: np.ndarray

    @property
    def row_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def nbytes(self) -> int:
        return self.offsets.nbytes + self.used_items().nbytes

    def used_items(self) -> np.ndarray:
        return self.items[self.offsets[0] : self.offsets[-1]]

    def part(self, rows: slice) -> "Lists":
        return Lists(self.offsets[rows.start : rows.stop + 1], self.items)

    def copy(self) -> "Lists":
        return Lists(self.offsets - self.offsets[0], self.used_items().copy())


def joined(parts: Sequence[Any]) -> Any:
    """Arrays, or Lists, end to end."""
    if not isinstance(parts[0], Lists):
        if len(parts) == 1:
            return np.ascontiguousarray(parts[0])
        return np.concatenate(parts, out=allocate(sum(map(len, parts)), parts[0].dtype))
    lengths = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
    return Lists(lengths.cumsum(), joined([part.used_items() for part in parts]))


class Fetcher(NamedTuple):
    """One column of an enumeration."""

    type: pa.DataType
    #: From what the search found for some rows, their values.
    fetch: Callable[[Any], pa.Array]
    #: About what a row takes, for sizing batches.
    row_bytes: int


def plain(dtype: DTypeLike) -> Fetcher:
    """Numbers that the search itself gives."""
    kind = np.dtype(dtype)
    return Fetcher(
        pa.from_numpy_dtype(kind), lambda values: from_numbers(values.astype(kind, copy=False)), kind.itemsize
    )


def list_of(item: Fetcher, length: int = 4) -> Fetcher:
    """For `Lists` of up to about `length` items."""

    def fetch(lists: Lists) -> pa.Array:
        return pa.ListArray.from_arrays(from_numbers(lists.offsets.astype(np.int32)), item.fetch(lists.items))

    return Fetcher(pa.list_(item.type), fetch, 4 + length * item.row_bytes)


def struct_of(fields: Mapping[str, Fetcher]) -> Fetcher:
    """All fields are fetched from the same indexes or positions."""
    kind = pa.struct({name: field.type for name, field in fields.items()})

    def fetch(found: np.ndarray) -> pa.Array:
        return pa.StructArray.from_arrays(
            [field.fetch(found) for field in fields.values()], fields=list(kind)
        )

    return Fetcher(kind, fetch, sum(field.row_bytes for field in fields.values()))


def id_fetcher(store: Store, graph: Store) -> Fetcher:
    """Vertices' ids, from their indexes. `graph` is `whole_graph(store)`."""
    ids = graph.ids
    numbers = None if store.is_shard else ids.numbers

    def fetch(indexes: np.ndarray) -> pa.Array:
        if numbers is not None and is_direct(indexes, numbers):
            # NumPy would fault in new pages for every batch, which takes longer than the look-ups.
            return from_numbers(numbers.take(indexes, out=allocate(len(indexes), numbers.dtype), mode="clip"))
        return _whole(ids.stream(indexes, [slice(0, len(indexes))]), ids.type)

    return _fetcher(ids.type, fetch)


class Fetchers:
    """The fetchers of a store's ids and columns. Making them is a collective, and fetching is not.

    `graph` is `whole_graph(store)`. The fields are named as in `Graph.vertices` and `Graph.edges`.
    """

    def __init__(self, store: Store, graph: Store) -> None:
        self._store, self._graph, self._loaded = store, graph, Forms()
        self.ids = id_fetcher(store, graph)
        self.vertex_fields = self._fields(self._vertex_ids, store.vertex_columns, "vertices")
        self.edge_fields = self._fields(self._endpoints, store.edge_columns, "edges")
        self.vertices, self.edges = struct_of(self.vertex_fields), struct_of(self.edge_fields)

    def vertex_field(self, name: str) -> Fetcher:
        return self.vertex_fields[name]

    def edge_field(self, name: str) -> Fetcher:
        return self.edge_fields[name]

    def _ids(self, indexes: np.ndarray) -> pa.ChunkedArray:
        return pa.chunked_array([self.ids.fetch(indexes)])

    def _vertex_ids(self, indexes: np.ndarray) -> dict[str, IdColumn]:
        return vertex_id_columns(self._store, partial(self._ids, indexes), aliases=False)

    def _endpoints(self, positions: np.ndarray) -> dict[str, IdColumn]:
        def load(end: str) -> pa.ChunkedArray:
            graph = self._graph
            return self._ids(
                take(graph.built.get(("ends", end), partial(graph.edges.column, end)), positions)
            )

        return endpoint_columns(self._store, load, aliases=False)

    def _fields(
        self, ids_at: Callable[[np.ndarray], dict[str, IdColumn]], columns: dict[str, Column], owners: str
    ) -> dict[str, Fetcher]:
        def fetch_id(name: str, found: np.ndarray) -> pa.Array:
            return whole(ids_at(found)[name].load())

        ids, read = ids_at(np.empty(0, np.int64)), self._reader(columns, owners)
        fields = {name: _fetcher(column.type, partial(fetch_id, name)) for name, column in ids.items()}
        others = (name for name in columns if name not in ids)
        return fields | {name: _fetcher(columns[name].type, partial(read, name)) for name in others}

    def _reader(self, columns: dict[str, Column], owners: str) -> Callable[[str, np.ndarray], pa.Array]:
        def values(name: str) -> pa.Array | pa.ChunkedArray:
            return self._loaded.get((owners, name), lambda: columns[name].in_one_piece)

        def read_here(name: str, rows: np.ndarray) -> pa.Array:
            return _whole(taken(values(name), rows, spans=[slice(0, len(rows))]), columns[name].type)

        store = self._store
        if not store.is_shard:
            return read_here
        from shoal.graph.ids.directory import ShardedColumn

        load_columns(columns.values())  # now, since that may read windows too
        for name in columns:
            values(name)
        if owners == "edges":
            bounds = np.cumsum([0, *store.communicator.all_gather(len(store.edges))])
        else:
            bounds = store.ids.bounds - store.ids.bounds[0]
        shared = ShardedColumn(values, bounds, pa.null())
        return lambda name, rows: whole(shared.named(name, columns[name].type).take(rows.astype(np.int64)))


def _fetcher(kind: pa.DataType, fetch: Callable[[np.ndarray], pa.Array]) -> Fetcher:
    return Fetcher(kind, fetch, max(8, kind.bit_width // 8) if pa.types.is_primitive(kind) else _VALUE_BYTES)


def _whole(pieces: Iterable[pa.Array], kind: pa.DataType) -> pa.Array:
    return whole(pa.chunked_array(list(pieces), kind))
