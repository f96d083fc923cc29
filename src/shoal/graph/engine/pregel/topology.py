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
    NO_EDGE,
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

_UNKNOWN = -1
_CHANGING = (
    *("alive", "vertex_count", "index_count", "ignored_additions", "is_weighted"),
    *("_new_ids", "_edge_count", "_edge_is_alive", "_new_weights"),
)


class Additions(NamedTuple):
    """The vertices and edges that one barrier made, and the request that each came from."""

    numbers: np.ndarray
    vertex_requests: np.ndarray
    positions: slice
    edge_requests: np.ndarray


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
        self._ends = [take(layout.number_of, store.edges.column(end)) for end in ("sources", "targets")]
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
        new = np.arange(positions.start, positions.stop)
        touched = [ends[np.concatenate([lost, new])] for ends in self._ends]
        sources, targets = (ends[positions] for ends in self._ends)
        if self._store.directed:
            self._rewrite("out", touched[0], (sources, targets, new))
            self._rewrite("in", touched[1], (targets, sources, new))
        else:
            rows, others, places = both_ways(sources, targets, new)
            self._rewrite("out", np.concatenate(touched), (rows, others, places))
        return Additions(numbers, vertex_requests, positions, edge_requests)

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
        edge_columns, weight = _subsets(store.edge_columns, positions, len(store.edges)), store.weight
        if self.is_weighted and self._edge_count > len(store.edges):
            weight = weight or ("new_weight" if "weight" in map(str.lower, edge_columns) else "weight")
            weights = pa.table([from_numbers(self._weights_at(positions))], [weight])
            edge_columns[weight] = Column(MemorySource(weights, "the changed graph"), weight)
        changed = replace(
            store,
            ids=ids.subset(indexes),
            edges=EdgeList([[take(new_index, take(ends, positions)) for ends in self._ends]]),
            edge_columns=edge_columns,
            vertex_columns=_subsets(store.vertex_columns, indexes, store.vertex_count),
            weight=weight,
            built=Forms(),
        )
        return changed, numbers, positions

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
        named = requests.first[0][requests.of_kind(REMOVE_EDGE)]
        lost = [named[named != NO_EDGE]]
        numbers = np.unique(self._numbers(requests, requests.first, requests.of_kind(REMOVE_VERTEX), who))
        self.vertex_count -= int(self.alive[numbers].sum())
        self.alive[numbers] = False
        positions = np.concatenate(
            lost + [csr.positions[csr.csr.places(numbers)] for csr in self._rows.values()]
        )
        self._edge_is_alive[positions] = False
        return positions

    def _add_vertices(self, requests: Requests, who: str) -> tuple[np.ndarray, np.ndarray]:
        chosen = requests.of_kind(ADD_VERTEX)
        given, is_plain = (column[chosen] for column in requests.first)
        new_ids = np.unique(given[is_plain][self._indexes_of(given[is_plain], who) == _UNKNOWN])
        if len(new_ids):
            limits = np.iinfo(to_numbers(self._store.ids.values).dtype)
            for id in (int(new_ids[0]), int(new_ids[-1])):
                if not limits.min <= id <= limits.max:
                    raise ProgramError(f"{who} added the vertex {id}, but the graph's ids are {limits.dtype}")
            self._new_ids |= {id: self.index_count + place for place, id in enumerate(new_ids.tolist())}
            self.index_count += len(new_ids)
            self._make_room(who)
        numbers, firsts = np.unique(self._numbers(requests, requests.first, chosen, who), return_index=True)
        is_absent = ~self.alive[numbers]
        numbers, kept = numbers[is_absent], chosen[firsts[is_absent]]
        self.alive[numbers] = True
        self.vertex_count += len(kept)
        self.ignored_additions += len(chosen) - len(kept)
        return numbers, kept

    def _add_edges(self, requests: Requests, who: str) -> tuple[slice, np.ndarray]:
        chosen = requests.of_kind(ADD_EDGE)
        ends = [self._numbers(requests, end, chosen, who) for end in (requests.first, requests.second)]
        is_whole = self.alive[ends[0]] & self.alive[ends[1]]
        kept, first = chosen[is_whole], len(self._store.edges)
        self.ignored_additions += len(chosen) - len(kept)
        span = slice(self._edge_count, self._edge_count + len(kept))
        if span.stop > len(self._edge_is_alive):
            capacity = span.stop * 3 // 2
            self._edge_is_alive, *self._ends = (
                padded(array, capacity) for array in (self._edge_is_alive, *self._ends)
            )
            self._new_weights = padded(self._new_weights, capacity - first)
        self._edge_is_alive[span], self._edge_count = True, span.stop
        self._ends[0][span], self._ends[1][span] = (end[is_whole] for end in ends)
        self._new_weights[span.start - first : span.stop - first] = weights = requests.weight[kept]
        self.is_weighted |= bool((weights != 1).any())
        return span, kept

    def _make_room(self, who: str) -> None:
        if self.index_count > MAX_VERTICES:
            raise ProgramError(f"{who} took the graph past {MAX_VERTICES:,} vertices")
        old = self.layout
        if self.index_count <= len(old.index_of):
            return
        capacity = min(self.index_count * 3 // 2, MAX_VERTICES)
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

    def _numbers(
        self, requests: Requests, named: tuple[np.ndarray, np.ndarray], chosen: np.ndarray, who: str
    ) -> np.ndarray:
        indexes, is_plain = (column[chosen] for column in named)
        indexes[is_plain] = self._indexes_of(indexes[is_plain], who)
        if len(unknown := chosen[indexes == _UNKNOWN]):
            asker, id = self.ids()[requests.asker[unknown[0]]], named[0][unknown[0]]
            raise ProgramError(f"{who} at vertex {asker!r}, named {id}, which has never been a vertex")
        return self.layout.number_of[indexes]

    def _indexes_of(self, ids: np.ndarray, who: str) -> np.ndarray:
        """Of plain integers."""
        if not len(ids):
            return ids
        old = self._store.ids.values
        if not pa.types.is_integer(old.type):
            raise ProgramError(f"{who} named the vertex {ids[0]}, but the graph's ids are {old.type}")
        known = to_numbers(old)
        narrowed = ids.astype(known.dtype)
        indexes = np.minimum(np.searchsorted(known, narrowed), len(known) - 1)
        is_new = (known[indexes] != narrowed) | (narrowed != ids)
        indexes[is_new] = [self._new_ids.get(id, _UNKNOWN) for id in ids[is_new].tolist()]
        return indexes


def _subsets(columns: dict[str, Column], positions: np.ndarray, first_added: int) -> dict[str, Column]:
    rows = tabulate(
        len(positions),
        np.int64,
        lambda span: np.where(positions[span] < first_added, positions[span], ABSENT),
    )
    return {name: column.subset(rows) for name, column in columns.items()}
