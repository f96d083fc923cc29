"""What one worker holds for a run: the edges of the vertices that it owns, and who mirrors those vertices.

A worker *mirrors* every vertex at which it holds an edge.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from shoal.graph.distributed.edge_shuffle import EdgeFields, shuffle_edges, toward, without_edges
from shoal.graph.distributed.placement import Placement, weights_of
from shoal.graph.distributed.replica import Replica
from shoal.graph.partition.vertex_cuts import Cut, masters
from shoal.graph.primitives.shuffle import Routes, by_rank
from shoal.graph.storage.edges import both_ways
from shoal.graph.storage.store import Direction, Store
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Int64s, UInt8s, UInt32s
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import evicting, pieces, tabulate

#: Gives what is sent for some vertices.
Payload = Callable[[np.ndarray], Any]
_Router = Callable[[np.ndarray], Routes]


class EdgeNeeds(NamedTuple):
    """What a program does with the graph."""

    #: The directions in which it walks its vertices' edges.
    sides: frozenset[Direction]
    fields: EdgeFields = EdgeFields()


class Mirrors:
    def __init__(self, store: Store, sides: tuple[Direction, ...] = ("out", "in")) -> None:
        """Of the vertices that have rows on these sides of each worker's `store`."""
        lengths = [store.row_lengths(side) for side in sides]

        def flags(span: slice) -> np.ndarray:
            rows = slice(8 * span.start, 8 * span.stop)
            return np.packbits(sum(side[rows] for side in lengths) > 0, bitorder="little")

        own = tabulate(-(-store.vertex_count // 8), np.uint8, flags)
        arena, self._count = memory.Arena(), store.vertex_count
        self._bits = [arena.add(next(stream)) for stream in communicator().all_gather_streams([own])]

    def flags(self) -> Iterator[np.ndarray]:
        """For each worker, which vertices it mirrors."""
        return (
            np.unpackbits(bits, count=self._count, bitorder="little").view(np.bool_) for bits in self._bits
        )

    def places(self, rank: int, numbers: np.ndarray) -> np.ndarray:
        """Where among `numbers` are those that a worker mirrors."""
        places = np.empty(len(numbers), np.int64)
        return places[: _flagged(self._bits[rank], numbers, places)]

    def send(self, numbers: np.ndarray, payload: Payload) -> Iterator[tuple[np.ndarray, Any]]:
        """A collective. Send a payload for each vertex to its mirrors, and return what arrives."""
        return exchange(numbers, self.route, payload)

    def route(self, numbers: np.ndarray) -> Routes:
        """Each other worker, with the places of the vertices that it mirrors."""
        others = set(range(communicator().size)) - {communicator().rank}
        return ((rank, self.places(rank, numbers)) for rank in others)


class MirrorLists:
    """For supersteps in which every vertex sends. Both sides keep the vertices, so only payloads travel."""

    def __init__(self, mirrors: Mirrors, own: np.ndarray) -> None:
        """A collective. `own` are the numbers of the vertices that this worker owns."""
        arena = memory.Arena()
        self._sent = [(rank, arena.add(numbers)) for rank, numbers in _routed(own, mirrors.route)]
        self._received = list(map(arena.add, evicting(chain(*communicator().all_to_all(self._sent)))))

    def send(self, payload: Payload) -> Iterator[tuple[np.ndarray, Any]]:
        """As `Mirrors.send`, for all of this worker's vertices."""
        sent = ((rank, payload(numbers)) for rank, numbers in evicting(self._sent))
        return zip(self._received, chain(*communicator().all_to_all(sent)), strict=True)


@dataclass
class LocalPartition:
    shard: Replica
    placement: Placement
    #: What the run's kernels work on.
    store: Store

    @classmethod
    def of(cls, shard: Replica, placement: Placement, needs: EdgeNeeds) -> "LocalPartition":
        sides = frozenset[Direction](("in", "out")) if needs.sides and not shard.directed else needs.sides
        if shard.saved and placement.blocks and not needs.fields.has_positions:
            store = shard.saved
        elif not sides:
            store = without_edges(shard)
        else:
            route = toward(placement.owner_by_index, sides)
            store = placement.forms.get_together(
                (sides, needs.fields), partial(shuffle_edges, shard, route, needs.fields)
            )
        return cls(shard, placement, under_layout(store, shard))

    @classmethod
    def of_cut(cls, shard: Replica, fields: EdgeFields) -> "LocalPartition":
        def place() -> tuple[Store, Placement]:
            cut = Cut(str(shard.partitioning), communicator().size, shard.layout)
            arena, chunks = memory.Arena(), shard.edges.chunks
            ranks = {chunk.span.start: arena.add(cut(*chunk.ends)) for chunk in chunks}
            store = under_layout(
                shuffle_edges(shard, lambda chunk: (ranks[chunk.span.start], None), fields), shard
            )
            owners = masters(Mirrors(store).flags(), communicator().size, shard.vertex_count)
            ranks_in_order = np.arange(communicator().size, dtype=np.uint16)
            weights = weights_of(shard.layout, owners, communicator().size)
            return store, Placement(shard.layout, owners, weights, ranks_in_order)

        store, placement = shard.built.get_together(("cut", fields), place, uses_weights=True)
        return cls(shard, placement, under_layout(store, shard))

    def mirrors(self) -> Mirrors:
        return self.placement.forms.get_together(("mirrors", self.store.built), partial(Mirrors, self.store))

    def inbound(self, *, no_others: bool) -> tuple[Store, Mirrors]:
        """The arcs into this worker's vertices, as a directed graph, and who has arcs out of each vertex.

        Over shared storage it is the whole graph, unless `no_others`.
        """
        shard, placement = self.shard, self.placement
        is_whole = bool(placement.blocks) and not no_others

        def build() -> tuple[Store, Mirrors]:
            if shard.saved and is_whole:
                store = shard.saved
            else:
                route = toward(placement.owner_by_index, ["in"])
                arcs = (
                    shard.edges
                    if shard.directed
                    else shard.edges.rewritten(lambda chunk: both_ways(*chunk.ends))
                )
                store = under_layout(
                    replace(shuffle_edges(shard, route, EdgeFields(), arcs), directed=True), shard
                )
                degrees = shard.layout.in_degree  # an owner has all the arcs, so they need no counting
                store.built.ready["row lengths", "in"] = tabulate(
                    len(degrees), np.int64, lambda span: degrees[span] * placement.is_own[span]
                )
            return store, Mirrors(store, ("out",))

        return placement.forms.get_together(("inbound", is_whole), build)

    def lists_of(self, mirrors: Mirrors) -> MirrorLists:
        return self.placement.forms.get_together(
            ("mirror lists", mirrors), lambda: MirrorLists(mirrors, self.placement.own_numbers())
        )

    def to_owners(self, numbers: np.ndarray, payload: Payload) -> Iterator[tuple[np.ndarray, Any]]:
        """A collective. Send a payload for each vertex to its owner, and return what arrives, by rank."""
        return exchange(numbers, lambda some: by_rank(self.placement.owner.take(some)), payload)


def exchange(items: np.ndarray, route: _Router, payload: Payload) -> Iterator[tuple[np.ndarray, Any]]:
    """A collective. Send items, each with a payload, where `route` says."""
    sent = ((rank, (chosen, payload(chosen))) for rank, chosen in _routed(items, route))
    return chain(*communicator().all_to_all(sent))


def _routed(items: np.ndarray, route: _Router) -> Iterator[tuple[int, np.ndarray]]:
    for span in pieces(len(items)):
        for rank, places in route(items[span]):
            if len(chosen := items[span].take(places)):
                yield rank, chosen


def under_layout(store: Store, shard: Replica) -> Store:
    store.built.ready["layout"] = shard.layout
    return replace(store, vertex_columns=shard.vertex_columns)


@kernel
def _flagged(bits: UInt8s, numbers: UInt32s | Int64s, places: Int64s) -> int:
    count = 0
    for place in range(len(numbers)):
        places[count] = place
        count += bits[numbers[place] >> 3] >> (numbers[place] & 7) & 1
    return count
