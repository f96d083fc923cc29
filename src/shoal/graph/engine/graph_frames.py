"""The graph's edges and columns as frames, holding only what a program reads."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from shoal.formats.arrow.arrays import read_only
from shoal.graph.program.declaration import ColumnName
from shoal.graph.storage.columns import Column, program_dtype
from shoal.graph.storage.csr import Csr
from shoal.graph.storage.store import Direction, Store
from shoal.jit.frames import LazyFrame, frame
from shoal.jit.kinds import Kind, Leaf, kind_of
from shoal.jit.packed.schemas import Schema
from shoal.jit.slots import Slots, read_only_slots
from shoal.runtime.lazy import LazyModule

if TYPE_CHECKING:
    from shoal.graph.storage import packed_columns
else:
    packed_columns = LazyModule("shoal.graph.storage.packed_columns")

_ROWS = ("offsets", "ends", "neighbors")
_WALKS: dict[str, Direction] = {"edges": "out", "in_edges": "in"}


class EdgeArrays(Protocol):
    """A Store, or what a program has made of it."""

    @property
    def is_weighted(self) -> bool: ...

    def adjacency(self, direction: Direction) -> Csr: ...

    def weights(self, direction: Direction) -> np.ndarray: ...

    def edge_data(self, name: str, direction: Direction, schema: Schema | None = None) -> np.ndarray: ...

    def edge_positions(self, direction: Direction) -> np.ndarray: ...


def read_from(attributes: Collection[str], view: str) -> set[str]:
    """Of `attributes`, each `Class.attribute`, those of the classes whose names end in `view`."""
    read = (attribute.partition(".") for attribute in attributes)
    return {name for owner, _, name in read if owner.endswith(view)}


def walked_by(attributes: Collection[str]) -> set[Direction]:
    """The directions whose edges some code asks a vertex for."""
    return {_WALKS[name] for name in read_from(attributes, "Vertex") if name in _WALKS}


class NativeGraph:
    """Frames start empty but typed, for compiling. `load` then fills in what the compiled code reads."""

    def __init__(
        self,
        store: Store,
        names: Collection[str],
        nulls: Mapping[ColumnName, frozenset[int]],
        *,
        has_edge_values: bool,
    ) -> None:
        """`names` are all that the program mentions, so only columns among them can be read."""
        self._store = store
        self._arrays: EdgeArrays = store
        self._needs_positions = has_edge_values
        self._attributes: Collection[str] = ()
        self._connected: set[Direction] = set()
        self.walked: set[Direction] = set()
        candidates = names if "data" in names else ()
        self._vertex_kinds = _kinds("VertexRow", store.vertex_columns, candidates, nulls)
        self._edge_kinds = _kinds("EdgeRow", store.edge_columns, candidates, nulls)
        #: The vertex columns that are read, by number.
        self.vertex_data: dict[str, np.ndarray] = {}
        self.columns = self.columns_of({})
        self.edges = {
            direction: frame(
                {
                    "offsets": np.empty(0, np.int64),
                    "ends": np.empty(0, np.int64),
                    "neighbors": np.empty(0, np.uint32),
                    "positions": np.empty(0, np.int64),
                    "weights": np.empty(0, np.float64),
                    "columns": _empty_columns(self._edge_kinds),
                },
                native=True,
            )
            for direction in ("out", "in")
        }

    def load(self, attributes: Collection[str], walked: Collection[Direction]) -> None:
        """`attributes` are those that the code reads, each as `Class.attribute`. It is also handed the edges
        of the directions that are `walked`.
        """
        self._attributes = attributes
        for name in read_from(attributes, "VertexRow"):
            kind = self._vertex_kinds[name]
            self.vertex_data[name] = self._store.vertex_data(name, kind.leaves[0].schema)
            setattr(self.columns, name, read_only_slots(kind, [self.vertex_data[name]]))
        self.walked = {*walked_by(attributes), *walked}
        self._load_edges()

    def columns_of(self, vertex_data: dict[str, np.ndarray]) -> Any:
        """A frame like `columns`, of other rows."""
        columns = _empty_columns(self._vertex_kinds)
        for name, values in vertex_data.items():
            setattr(columns, name, read_only_slots(self._vertex_kinds[name], [values]))
        return columns

    def edges_between(
        self, first: int, last: int, directions: Collection[Direction] = ()
    ) -> list[np.ndarray]:
        """The parts of the edges' arrays that a pass over these rows reads. By default the program's pass."""
        found = []
        for edges in (self.edges[side] for side in directions or self.walked):
            rows = slice(edges.offsets[first], edges.ends[last])
            found += [edges.neighbors[rows], edges.weights[rows], edges.positions[rows]]
        return found

    def neighbors(self, direction: Direction, *, weighted: bool = False) -> Any:
        edges = self.edges[direction]
        if weighted and not len(edges.weights):
            edges.weights = self._arrays.weights(direction)
        if direction not in self._connected:
            edges.offsets, edges.ends, edges.neighbors, _ = self._arrays.adjacency(direction)
            self._connected.add(direction)
        return edges

    def follow(self, changed: EdgeArrays) -> None:
        self._arrays, self._needs_positions, self._connected = changed, True, set()
        self._load_edges()

    def _load_edges(self) -> None:
        reads_weights = "weight" in read_from(self._attributes, "Edge")
        for direction in self.walked:
            edges = self.neighbors(direction)
            if self._needs_positions:
                edges.positions = self._arrays.edge_positions(direction)
            if reads_weights and self._arrays.is_weighted:
                edges.weights = self._arrays.weights(direction)
            for name in read_from(self._attributes, "EdgeRow"):
                kind = self._edge_kinds[name]
                values = self._arrays.edge_data(name, direction, kind.leaves[0].schema)
                setattr(edges.columns, name, read_only_slots(kind, [values]))


class PlainGraph:
    """For interpreted programs: each array is loaded when the program first reads it."""

    def __init__(self, store: Store) -> None:
        self.columns = LazyFrame(lambda name: read_only(store.vertex_data(name)))
        self.follow(store)

    def neighbors(self, direction: Direction, *, weighted: bool = False) -> Any:
        return self.edges[direction]

    def follow(self, changed: EdgeArrays) -> None:
        self.edges = {direction: LazyFrame(partial(_load, changed, direction)) for direction in ("out", "in")}


def _load(arrays: EdgeArrays, direction: Any, part: str) -> Any:
    if part == "columns":
        return LazyFrame(lambda name: read_only(arrays.edge_data(name, direction)))
    if part in _ROWS:
        return arrays.adjacency(direction)[_ROWS.index(part)]
    return arrays.weights(direction) if part == "weights" else arrays.edge_positions(direction)


def _kinds(
    owner: str, columns: dict[str, Column], names: Collection[str], nulls: Mapping[ColumnName, frozenset[int]]
) -> dict[str, Kind]:
    """Of the named columns that compiled code can read."""
    kinds = {}
    for name in (name for name in columns if name in names):
        dtype, dimensions = program_dtype(columns[name].type)
        if not dtype.hasobject and (owner, name) not in nulls:
            example = np.zeros((0,) * dimensions, dtype)
            kinds[name] = kind_of(example if dimensions else example.item())
        elif schema := packed_columns.column_schema(
            columns[name].type, nulls.get((owner, name), frozenset())
        ):
            kinds[name] = Kind((Leaf.packed(schema, "column", is_read_only=True),))
    return kinds


def _empty_columns(kinds: dict[str, Kind]) -> Any:
    def empty(kind: Kind) -> Slots:
        (leaf,) = kind.leaves
        return read_only_slots(kind, [np.empty((0,) * (1 + leaf.dimensions), leaf.dtype)])

    return frame({name: empty(kind) for name, kind in kinds.items()}, native=True)
