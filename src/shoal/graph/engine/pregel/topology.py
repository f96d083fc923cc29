"""The graph as a program has changed it, beside the Store that it came from, which is never written.

A vertex keeps its index and number for the whole run, even while it is removed, so no VertexId that the
program holds goes stale. New vertices and edges get the next indexes and positions.
"""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.errors import ProgramError
from shoal.formats.arrow.arrays import from_numbers, to_numbers
from shoal.formats.source import MemorySource
from shoal.graph.engine.pregel.mutable_csr import MutableCsr
from shoal.graph.engine.pregel.requests import (
    ADD_EDGE,
    ADD_VERTEX,
    REMOVE_EDGE,
    REMOVE_VERTEX,
    Requests,
)
from shoal.graph.ids.dictionary import IdDictionary, as_given
from shoal.graph.storage.columns import ABSENT, Column
from shoal.graph.storage.csr import Csr
from shoal.graph.storage.edges import EdgeList, both_ways
from shoal.graph.storage.forms import Forms
from shoal.graph.storage.layout import Layout, Ranges
from shoal.graph.storage.store import Direction, Store
from shoal.jit.indexes import MAX_VERTICES
from shoal.jit.packed.schemas import Schema
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.manager import zeros
from shoal.runtime.memory.pieces import arange, copy_of, padded, positions_where, tabulate

#: The index of a plain integer that has never been a vertex.
UNKNOWN = -1
_CHANGING = (
    *("alive", "vertex_count", "index_count", "ignored_additions", "is_weighted"),
    *("_new_ids", "_edge_count", "_edge_is_alive", "_new_weights"),
)


class Additions(NamedTuple):
    """The vertices and edges that one barrier made, and the request that each came from."""

    numbers: np.ndarray
    vertex_requests: Requests
    positions: slice
    edge_requests: Requests


class Topology:
    def __init__(self, store: Store) -> None:
        self._store, layout = store, store.layout
        out_degree = copy_of(layout.out_degree)
        self.layout = replace(
            layout,
            out_degree=out_degree,
            in_degree=copy_of(layout.in_degree) if store.directed else out_degree,
        )
        #: By number.
        self.alive = tabulate(store.vertex_count, np.bool_, lambda _: True)
        self.vertex_count = self.index_count = store.vertex_count
        self.ignored_additions = 0
        self.is_weighted = store.is_weighted
        self._ids = store.ids
        self._new_ids: dict[int, int] = {}
        self._edge_count = len(store.edges)
        self._edge_is_alive = tabulate(self._edge_count, np.bool_, lambda _: True)
        self._ends = [self._numbered(store.edges.column(end)) for end in ("sources", "targets")]
        self._new_weights = np.empty(0)
        self._old_weights = cache(store.edge_weights)
        self._rows = {
            side: MutableCsr(store.adjacency(side), store.edge_positions(side))
            for side in store.stored_directions
        }

    def adjacency(self, direction: Direction) -> Csr:
        return self._toward(direction).csr

    def edge_positions(self, direction: Direction) -> np.ndarray:
        return self._toward(direction).positions

    def positions_at(self, places: np.ndarray, is_inward: np.ndarray) -> np.ndarray:
        """Of the edges at some places in their rows."""
        positions = np.empty(len(places), np.int64)
        positions[is_inward] = self._toward("in").positions[places[is_inward]]
        positions[~is_inward] = self._toward("out").positions[places[~is_inward]]
        return positions

    @property
    def ends(self) -> list[np.ndarray]:
        """The numbers of the sources and of the targets, by position."""
        return [ends[: self._edge_count] for ends in self._ends]

    def weights(self, direction: Direction) -> np.ndarray:
        return self._toward(direction).column(None, self._weights_at)

    def edge_data(self, name: str, direction: Direction, schema: Schema | None = None) -> np.ndarray:
        values = cache(lambda: padded(self._store.edge_values(name, schema), len(self._store.edges) + 1))
        # What an added edge gets here is never read.
        return self._toward(direction).column(
            name, lambda positions: values().take(positions, 0, mode="clip")
        )

    def ids(self) -> IdDictionary:
        """By index, so not always sorted."""
        if len(self._ids) < self.index_count:
            old = self._store.ids.values
            new = from_numbers(np.array([*self._new_ids])).cast(old.type)
            self._ids = IdDictionary(as_given(pa.chunked_array([old, new]), old.type))
        return self._ids

    def snapshot(self) -> dict[str, Any]:
        layout = self.layout
        return {
            "fields": {name: getattr(self, name) for name in _CHANGING},
            "layout": (layout.partitions.bounds, layout.index_of, layout.out_degree, layout.in_degree),
            "ends": self._ends,
            "rows": {direction: rows.snapshot() for direction, rows in self._rows.items()},
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        for name, value in snapshot["fields"].items():
            setattr(self, name, copy_of(value) if isinstance(value, np.ndarray) else value)
        bounds, index_of, out_degree, in_degree = map(copy_of, snapshot["layout"])
        self.layout = Layout(
            Ranges.at(bounds), index_of, out_degree, in_degree if self._store.directed else out_degree
        )
        self._ends = list(map(copy_of, snapshot["ends"]))
        for direction, rows in snapshot["rows"].items():
            self._rows[direction].restore(rows)

    def apply(self, requests: Requests, who: str) -> Additions:
        """Remove edges, remove vertices, add vertices and add edges, in that order."""
        lost = self._remove(requests, who)
        numbers, vertex_requests = self._add_vertices(requests, who)
        positions, edge_requests = self._add_edges(requests, who)
        self._rewrite_rows(lost, positions)
        return Additions(numbers, vertex_requests, positions, edge_requests)

    def _rewrite_rows(self, lost: np.ndarray, positions: slice) -> None:
        """Given the positions of the edges that are gone, and of the new ones."""
        new = np.arange(positions.start, positions.stop)
        touched = [ends[np.concatenate([lost, new])] for ends in self._ends]
        sources, targets = (ends[positions] for ends in self._ends)
        if self._store.directed:
            self._rewrite("out", touched[0], (sources, targets, new))
            self._rewrite("in", touched[1], (targets, sources, new))
        else:
            rows, others, places = both_ways(sources, targets, new)
            self._rewrite("out", np.concatenate(touched), (rows, others, places))

    def living_edges(self) -> np.ndarray:
        return positions_where(len(self._edge_is_alive), self._edge_is_alive.__getitem__)

    def as_store(self) -> tuple[Store, np.ndarray, np.ndarray]:
        """The graph as it is now, with the number of each of its vertices and the position of each edge."""
        store, ids = self._store, self.ids()
        indexes = positions_where(len(self.alive), take(self.alive, self.layout.number_of).__getitem__)
        if self._new_ids:
            indexes = indexes[np.argsort(to_numbers(ids.values)[indexes])]
        numbers, new_index = take(self.layout.number_of, indexes), zeros(len(self.alive), np.uint32)
        put(new_index, numbers, arange(len(numbers), np.uint32))
        positions = self.living_edges()
        edge_columns, weight = subsets(store.edge_columns, positions, len(store.edges)), store.weight
        if self.is_weighted and self._edge_count > len(store.edges):
            weight = weight_name(store)
            edge_columns[weight] = weight_column(weight, self._weights_at(positions))
        changed = replace(
            store,
            ids=ids.subset(indexes),
            edges=EdgeList([[take(new_index, take(ends, positions)) for ends in self._ends]]),
            edge_columns=edge_columns,
            vertex_columns=subsets(store.vertex_columns, indexes, store.vertex_count),
            weight=weight,
            built=Forms(),
        )
        return changed, numbers, positions

    def _numbered(self, ends: np.ndarray) -> np.ndarray:
        return take(self._store.layout.number_of, ends)

    def _toward(self, direction: Direction) -> MutableCsr:
        return self._rows[self._store.stored_direction(direction)]

    def _weights_at(self, positions: np.ndarray) -> np.ndarray:
        first_added = len(self._store.edges)
        old = self._old_weights() if self._store.is_weighted else None

        def weights_in(span: slice) -> np.ndarray:
            some = positions[span]
            weights, is_new = np.ones(len(some)), some >= first_added
            weights[is_new] = self._new_weights[some[is_new] - first_added]
            if old is not None:
                weights[~is_new] = old[some[~is_new]]
            return weights

        return tabulate(len(positions), np.float64, weights_in)

    def _rewrite(
        self, direction: Direction, touched: np.ndarray, added: tuple[np.ndarray, np.ndarray, np.ndarray]
    ) -> None:
        rows = np.unique(touched)
        degrees = self.layout.out_degree if direction == "out" else self.layout.in_degree
        degrees[rows] = self._rows[direction].rewrite(rows, self._edge_is_alive, added)

    def _remove(self, requests: Requests, who: str) -> np.ndarray:
        """Returns the positions of the edges that are gone."""
        numbers = np.unique(self._numbers(requests.of_kind(REMOVE_VERTEX), 0, who))
        positions = np.concatenate(
            [requests.of_kind(REMOVE_EDGE).first]
            + [csr.positions[csr.csr.places(numbers)] for csr in self._rows.values()]
        )
        self.vertex_count -= int(self.alive[numbers].sum())
        self.alive[numbers] = self._edge_is_alive[positions] = False
        return positions

    def _add_vertices(self, requests: Requests, who: str) -> tuple[np.ndarray, Requests]:
        asked = requests.of_kind(ADD_VERTEX)
        given = asked.first[asked.first_is_plain]
        new_ids = np.unique(given[self._indexes_of(given, who) == UNKNOWN])
        if len(new_ids):
            check_new_ids(int(new_ids[0]), int(new_ids[-1]), self._store.ids, who)
            self._new_ids |= {id: self.index_count + place for place, id in enumerate(new_ids.tolist())}
            self.index_count += len(new_ids)
            if self.index_count > MAX_VERTICES:
                raise ProgramError(f"{who} took the graph past {MAX_VERTICES:,} vertices")
            self._make_room(self.index_count)
        return self._revive(self._numbers(asked, 0, who), asked)

    def _revive(self, numbers: np.ndarray, asked: Requests) -> tuple[np.ndarray, Requests]:
        """Of the vertices that some requests would add, those that were absent, with their first requests."""
        numbers, firsts = np.unique(numbers, return_index=True)
        is_absent = ~self.alive[numbers]
        numbers = numbers[is_absent]
        self.alive[numbers] = True
        self.vertex_count += len(numbers)
        self.ignored_additions += len(asked.asker) - len(numbers)
        return numbers, asked.subset(firsts[is_absent])

    def _add_edges(self, requests: Requests, who: str) -> tuple[slice, Requests]:
        asked = requests.of_kind(ADD_EDGE)
        ends = [self._numbers(asked, end, who) for end in (0, 1)]
        is_whole = self.alive[ends[0]] & self.alive[ends[1]]
        kept = asked.subset(is_whole)
        self.ignored_additions += len(asked.asker) - len(kept.asker)
        return self._append_edges([end[is_whole] for end in ends], kept.weight), kept

    def _append_edges(self, ends: list[np.ndarray], weights: np.ndarray) -> slice:
        """Returns their positions. They are in no row yet."""
        first, span = len(self._store.edges), slice(self._edge_count, self._edge_count + len(weights))
        if span.stop > len(self._edge_is_alive):
            capacity = span.stop * 3 // 2
            self._edge_is_alive, *self._ends = (
                padded(array, capacity) for array in (self._edge_is_alive, *self._ends)
            )
            self._new_weights = padded(self._new_weights, capacity - first)
        self._edge_is_alive[span], self._edge_count = True, span.stop
        self._ends[0][span], self._ends[1][span] = ends
        self._new_weights[span.start - first : span.stop - first] = weights
        self.is_weighted |= bool((weights != 1).any())
        return span

    def _make_room(self, count: int) -> None:
        old = self.layout
        if count <= len(old.index_of):
            return
        capacity = min(count * 3 // 2, MAX_VERTICES)
        out_degree = padded(old.out_degree, capacity)
        self.layout = Layout(
            Ranges.at(np.append(old.partitions.bounds, capacity)),
            np.append(old.index_of, np.arange(len(old.index_of), capacity, dtype=np.uint32)),
            out_degree,
            padded(old.in_degree, capacity) if self._store.directed else out_degree,
        )
        self.alive = padded(self.alive, capacity)
        for rows in self._rows.values():
            rows.grow(capacity)

    def _numbers(self, requests: Requests, end: int, who: str) -> np.ndarray:
        given, is_plain = requests.named(end)
        indexes = given.copy()
        indexes[is_plain] = self._indexes_of(given[is_plain], who)
        if len(unknown := np.flatnonzero(indexes == UNKNOWN)):
            raise unknown_vertex(self.ids(), int(requests.asker[unknown[0]]), int(given[unknown[0]]), who)
        return self.layout.number_of[indexes]

    def _indexes_of(self, ids: np.ndarray, who: str) -> np.ndarray:
        """Of plain integers."""
        if not len(ids):
            return ids
        if not pa.types.is_integer(self._store.ids.type):
            raise unknown_vertex(self._store.ids, 0, int(ids[0]), who)
        indexes = rows_of(ids, self._store.ids)
        is_new = indexes == UNKNOWN
        indexes[is_new] = [self._new_ids.get(id, UNKNOWN) for id in ids[is_new].tolist()]
        return indexes


def rows_of(wanted: np.ndarray, ids: IdDictionary) -> np.ndarray:
    """Where plain integers stand among some integer ids, or UNKNOWN."""
    known = to_numbers(ids.values)
    narrowed = wanted.astype(known.dtype)
    rows = np.minimum(np.searchsorted(known, narrowed), len(known) - 1)
    return np.where((known[rows] == narrowed) & (narrowed == wanted), rows, UNKNOWN)


def unknown_vertex(ids: IdDictionary, asker: int, id: int, who: str) -> ProgramError:
    if not pa.types.is_integer(ids.type):
        return ProgramError(f"{who} named the vertex {id}, but the graph's ids are {ids.type}")
    return ProgramError(f"{who} at vertex {ids[asker]!r}, named {id}, which has never been a vertex")


def check_new_ids(least: int, greatest: int, ids: IdDictionary, who: str) -> None:
    limits = np.iinfo(to_numbers(ids.own.values).dtype)
    for id in (least, greatest):
        if not limits.min <= id <= limits.max:
            raise ProgramError(f"{who} added the vertex {id}, but the graph's ids are {limits.dtype}")


def weight_name(store: Store) -> str:
    """Of the column for the weights of a graph that has gained edges."""
    return store.weight or ("new_weight" if "weight" in map(str.lower, store.edge_columns) else "weight")


def weight_column(name: str, weights: np.ndarray) -> Column:
    return Column(MemorySource(pa.table([from_numbers(weights)], [name]), "the changed graph"), name)


def subsets(columns: dict[str, Column], positions: np.ndarray, first_added: int) -> dict[str, Column]:
    rows = tabulate(
        len(positions),
        np.int64,
        lambda span: np.where(positions[span] < first_added, positions[span], ABSENT),
    )
    return {name: column.subset(rows) for name, column in columns.items()}
