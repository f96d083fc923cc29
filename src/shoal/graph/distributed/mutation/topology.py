"""One worker's part of a graph as a program has changed it: the rows of its own vertices, and their edges.

A request goes to the owners of the vertices that it concerns, so a barrier costs what its changes touch. An
edge is held by the owners of both its ends. Here it has a local place, as it has a position on one machine,
and `positions` gives its position among all edges. Indexes and positions are those of one machine.
"""

from copy import deepcopy
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from shoal.graph.distributed.local_partition import LocalPartition
from shoal.graph.distributed.mutation.collectives import ask, count_before
from shoal.graph.distributed.mutation.ids import GrowingIds
from shoal.graph.distributed.mutation.placement import Growing, GrowingPlacement
from shoal.graph.engine.pregel.requests import (
    ADD_EDGE,
    ADD_VERTEX,
    NO_VALUE,
    REMOVE_EDGE,
    REMOVE_VERTEX,
    Requests,
    ThreadRequests,
)
from shoal.graph.engine.pregel.topology import UNKNOWN, Additions, Topology, check_new_ids, unknown_vertex
from shoal.graph.primitives.shuffle import by_rank
from shoal.graph.storage.store import Direction
from shoal.jit.indexes import LocalIndex
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import pieces, positions_where


class ChangedEdges(NamedTuple):
    """Edges that were added or removed, or both."""

    positions: np.ndarray
    #: By global index.
    sources: np.ndarray
    targets: np.ndarray
    #: Of those that were added.
    weights: np.ndarray
    is_alive: np.ndarray


class ShardedTopology(Topology):
    """Making it, `apply` and `take_up` are collectives."""

    def __init__(self, local: LocalPartition) -> None:
        super().__init__(local.store)
        assert local.store.positions is not None
        self.shard, self.placement = local.shard, GrowingPlacement(local)
        self.growing_ids = GrowingIds(local.shard.ids, self.placement)
        self.positions = Growing(local.store.positions)
        #: Of all workers, counting those that were removed.
        self.edge_total = local.shard.starts[-1]
        self.vertex_count, self.index_count = len(local.shard.ids), self.placement.index_count
        self._make_room(self.placement.local_count)

    def ids(self) -> GrowingIds:
        return self.growing_ids

    @property
    def has_new_edges(self) -> bool:
        return self.edge_total > self.shard.starts[-1]

    def edge_starts(self) -> np.ndarray:
        """The positions at which the workers' runs of the changed graph begin, and the end of the last."""
        size = communicator().size
        return (
            np.arange(size + 1) * self.edge_total // size
            if self.has_new_edges
            else np.array(self.shard.starts)
        )

    def own_edges(self, *, living: bool) -> np.ndarray:
        """Those whose source this worker owns: all that it ever had, or only the `living`."""
        sources, is_alive = self.ends[0], self._edge_is_alive
        return positions_where(
            len(sources), lambda span: self.placement.is_own(sources[span]) & (is_alive[span] | (not living))
        )

    def changed_edges(self) -> ChangedEdges:
        """Of the own edges."""
        edges, first_added = self.own_edges(living=False), len(self._store.edges)
        edges = edges[(edges >= first_added) | ~self._edge_is_alive[edges]]
        weights, is_added = np.ones(len(edges)), edges >= first_added
        weights[is_added] = self._new_weights[edges[is_added] - first_added]
        sources, targets = (self.placement.global_of.values[ends[edges]] for ends in self.ends)
        return ChangedEdges(
            self.positions.values[edges], sources, targets, weights, self._edge_is_alive[edges]
        )

    def removed_vertices(self) -> np.ndarray:
        """The global indexes of the own ones."""
        own = self.placement.own_numbers()
        return self.placement.global_of.values[own[~self.alive[own]]]

    def snapshot(self) -> dict[str, Any]:
        """How the own vertices and edges differ from the input's, for any group to `take_up`."""
        first, placement, edges = self.shard.ids.bounds[0], self.placement, self.changed_edges()
        return {
            "ids": self.growing_ids.added.values.astype(np.int64),
            "added": placement.global_of.values[placement.added.values] - first,
            "removed": self.removed_vertices() - first,
            "edges": tuple(edges._replace(sources=edges.sources - first, targets=edges.targets - first)),
        }

    def take_up(self, snapshots: list[dict[str, Any]]) -> None:
        """Make the same changes. Each snapshot must be given to one worker, whichever."""
        group, first, before = communicator(), self.shard.ids.bounds[0], self.vertex_count
        parts = [self.snapshot(), *snapshots]  # Its own is empty, and has the types.
        ids, added, removed = (
            np.concatenate([it[name] for it in parts]) for name in ("ids", "added", "removed")
        )
        self._new_vertices(ids, added + first, sum(group.all_gather(len(ids))))
        self.alive[self.placement.added.values] = True
        self.vertex_count += len(self.placement.added.values)
        self._kill(removed + first)

        saved = ChangedEdges(*map(np.concatenate, zip(*(part["edges"] for part in parts), strict=True)))
        saved = saved._replace(sources=saved.sources + first, targets=saved.targets + first)
        self.edge_total += sum(group.all_gather(int((saved.positions >= self.edge_total).sum())))
        routes = by_rank(self.placement.owners(saved.sources), self.placement.owners(saved.targets))
        streams = group.all_to_all((rank, [column[places] for column in saved]) for rank, places in routes)
        arrived = zip([column[:0] for column in saved], *chain(*streams), strict=True)
        edges = ChangedEdges(*map(np.concatenate, arrived))
        new = np.argsort(edges.positions)[np.count_nonzero(edges.positions < self.shard.starts[-1]) :]
        span = self._new_edges(
            edges.positions[new], edges.sources[new], edges.targets[new], edges.weights[new]
        )
        self._rewrite_rows(np.empty(0, np.int64), span)
        self._rewrite_rows(self._lose(edges.positions[~edges.is_alive]), slice(0, 0))
        self._agree(before)

    def apply(self, requests: Requests, who: str) -> Additions:
        before = self.vertex_count
        #: The kinds of request that any worker has. The others cost no collective.
        self._kinds = set(chain(*communicator().all_gather(np.unique(requests.what).tolist())))
        added = super().apply(requests, who)
        self._agree(before)
        return added

    def _agree(self, before: int) -> None:
        """Each worker has counted only its own vertices since there were `before`."""
        found = communicator().all_gather((self.vertex_count - before, self.is_weighted))
        self.vertex_count = before + sum(change for change, _ in found)
        self.is_weighted = any(is_weighted for _, is_weighted in found)

    def _numbered(self, ends: np.ndarray) -> np.ndarray:
        return ends

    def _rewrite(
        self, direction: Direction, touched: np.ndarray, added: tuple[np.ndarray, np.ndarray, np.ndarray]
    ) -> None:
        """Ghosts keep empty rows."""
        rows, others, places = added
        is_own, touched = self.placement.is_own(rows), touched[self.placement.is_own(touched)]
        super()._rewrite(direction, touched, (rows[is_own], others[is_own], places[is_own]))

    def _remove(self, requests: Requests, who: str) -> np.ndarray:
        edges = requests.of_kind(REMOVE_EDGE).first
        if self._kinds.isdisjoint((REMOVE_EDGE, REMOVE_VERTEX)):
            return edges
        if REMOVE_VERTEX in self._kinds:
            numbers = self._kill(self._resolved(requests.of_kind(REMOVE_VERTEX), 0, who))
            edges = np.concatenate(
                [edges, *(it.positions[it.csr.places(numbers)] for it in self._rows.values())]
            )
        positions = self.positions.values[edges]
        routes = by_rank(*(self.placement.owner_of.values[ends[edges]] for ends in self.ends))
        arrived = communicator().all_to_all((rank, positions[places]) for rank, places in routes)
        return self._lose(np.concatenate([positions[:0], *chain(*arrived)]))

    def _kill(self, indexes: np.ndarray) -> np.ndarray:
        """Returns the numbers of the own vertices that any worker has named."""
        arrived = [numbers for numbers, _ in self.placement.send(np.unique(indexes), lambda _: None)]
        numbers = np.unique(np.concatenate([np.empty(0, LocalIndex), *arrived]))
        self.vertex_count -= int(self.alive[numbers].sum())
        self.alive[numbers] = False
        return numbers

    def _lose(self, positions: np.ndarray) -> np.ndarray:
        edges = np.searchsorted(self.positions.values, positions)
        self._edge_is_alive[edges] = False
        return edges

    def _add_vertices(self, requests: Requests, who: str) -> tuple[np.ndarray, Requests]:
        asked = requests.of_kind(ADD_VERTEX)
        if ADD_VERTEX not in self._kinds:
            return np.empty(0, LocalIndex), asked
        indexes = self._resolved(asked, 0, who, may_be_new=self.growing_ids.are_integers)
        ids, places = np.unique(asked.first[is_new := indexes == UNKNOWN], return_inverse=True)
        if extremes := [*chain(*communicator().all_gather(ids[:1].tolist() + ids[-1:].tolist()))]:
            check_new_ids(min(extremes), max(extremes), self.shard.ids, who)
            before, count = count_before(ids)
            indexes[is_new] = self.index_count + before[places]
            self._new_vertices(ids, self.index_count + before, count)
        asked = _sent(asked._replace(first=indexes), "new_values", self.placement.owners(indexes))
        return self._revive(self.placement.numbers_of(asked.first), asked)

    def _new_vertices(self, ids: np.ndarray, indexes: np.ndarray, count: int) -> None:
        self.placement.add_vertices(count)
        self.growing_ids.record(ids, indexes)
        self.index_count = self.placement.index_count
        self._make_room(self.placement.local_count)

    def _add_edges(self, requests: Requests, who: str) -> tuple[slice, Requests]:
        asked, placement = requests.of_kind(ADD_EDGE), self.placement
        if ADD_EDGE not in self._kinds:
            return slice(self._edge_count, self._edge_count), asked
        sources, targets = (self._resolved(asked, end, who) for end in (0, 1))
        named, places = np.unique(np.append(sources, targets), return_inverse=True)
        owners = placement.owners(named)
        is_alive = ask(owners, named, lambda some: self.alive[placement.numbers_of(some)])
        is_whole = np.logical_and(*is_alive[places].reshape(2, -1))
        self.ignored_additions += int(np.count_nonzero(~is_whole))
        kept = asked._replace(first=sources, second=targets).subset(is_whole)

        askers, firsts, counts = np.unique(kept.asker, return_index=True, return_counts=True)
        before, count = count_before(askers, counts)
        positions = self.edge_total + np.repeat(before - firsts, counts) + np.arange(len(kept.asker))
        self.edge_total += count
        # Positions follow the askers, so they can stand in for them.
        ranks = owners[places].reshape(2, -1)[:, is_whole]
        kept = _sent(kept._replace(asker=positions), "new_edge_values", *map(np.ascontiguousarray, ranks))
        return self._new_edges(kept.asker, kept.first, kept.second, kept.weight), kept

    def _new_edges(
        self, positions: np.ndarray, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> slice:
        ends = self.placement.localise(np.append(sources, targets)).reshape(2, -1)
        self._make_room(self.placement.local_count)
        self.positions.extend(positions)
        return self._append_edges(list(ends), weights)

    def _resolved(self, requests: Requests, end: int, who: str, *, may_be_new: bool = False) -> np.ndarray:
        """The global indexes of the named vertices. All workers raise the error of the first bad request."""
        group, (given, is_plain) = communicator(), requests.named(end)
        if not any(group.all_gather(bool(is_plain.any()))):
            return given.copy()
        indexes = given.copy()
        indexes[is_plain] = self.growing_ids.find(given[is_plain])
        if not may_be_new:
            own = [(int(requests.asker[it]), int(given[it])) for it in np.flatnonzero(indexes == UNKNOWN)[:1]]
            if unknown := [*chain(*group.all_gather(own))]:
                raise unknown_vertex(self.growing_ids, *min(unknown), who)
        return indexes


def _sent(requests: Requests, buffer: str, ranks: np.ndarray, more: np.ndarray | None = None) -> Requests:
    """A collective. Each request goes to a worker or two, with the value that it has in the `buffer`."""
    family = slots.family if (slots := requests.values[0].get(buffer)) is not None else None

    def exported(places: np.ndarray) -> tuple[Any, ...]:
        some = requests.subset(places)
        has_value = some.place != NO_VALUE
        rows, count, values = (
            np.where(has_value, np.cumsum(has_value) - 1, NO_VALUE),
            int(has_value.sum()),
            None,
        )
        if family and count:
            some.copy_values(buffer, held := family.new(count, memory.buffer), rows)
            values = held.export(slice(None))
        return some.asker, list(some._replace(place=rows)[2:-1]), values, count

    def received(askers: np.ndarray, columns: list[np.ndarray], values: Any, count: int) -> ThreadRequests:
        if not (family and count):
            return ThreadRequests(askers, columns, {})
        # An interpreted program may change a value in place, and arrays may arrive read-only.
        held = family.holding(values if family.native else deepcopy(values), count)
        return ThreadRequests(askers, columns, {buffer: held})

    streams = communicator().all_to_all(
        (rank, exported(span.start + places.astype(np.int64)))
        for span in pieces(len(ranks))
        for rank, places in by_rank(ranks[span], None if more is None else more[span])
    )
    parts = chain([exported(np.empty(0, np.int64))], *streams)
    return Requests.of([received(*part) for part in parts])
