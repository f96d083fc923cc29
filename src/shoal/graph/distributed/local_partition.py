"""What one member holds for a run: the edges of the vertices that it owns, and who mirrors those vertices.

A member *mirrors* every vertex at which it holds an edge.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from shoal.graph.distributed.edge_shuffle import Cargo, arcs_of, none_held, shuffle_edges, toward
from shoal.graph.distributed.placement import Placement, weights_of
from shoal.graph.distributed.shard import WHOLE, Shard
from shoal.graph.partition.vertex_cuts import Cut, masters
from shoal.graph.primitives.shuffle import by_rank
from shoal.graph.storage.store import Direction, Store
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Int64s, UInt8s, UInt32s
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import pieces, tabulate

#: Gives what is sent for some vertices.
Load = Callable[[np.ndarray], Any]


class Needs(NamedTuple):
    """What a program does with the graph."""

    #: The directions in which it walks its vertices' edges.
    sides: frozenset[Direction]
    cargo: Cargo = Cargo()


class Mirrors:
    def __init__(self, store: Store, sides: tuple[Direction, ...] = ("out", "in")) -> None:
        """Of the vertices that have rows on these sides of each member's `store`."""
        lengths = [store.row_lengths(side) for side in sides]

        def flags(span: slice) -> np.ndarray:
            rows = slice(8 * span.start, 8 * span.stop)
            return np.packbits(sum(it[rows] for it in lengths) > 0, bitorder="little")

        own = tabulate(-(-store.vertex_count // 8), np.uint8, flags)
        arena, self._count = memory.Arena(), store.vertex_count
        self._bits = [arena.add(next(stream)) for stream in communicator().all_gather_streams([own])]

    def flags(self) -> Iterator[np.ndarray]:
        """For each member, which vertices it mirrors."""
        return (np.unpackbits(it, count=self._count, bitorder="little").view(np.bool_) for it in self._bits)

    def places(self, rank: int, numbers: np.ndarray) -> np.ndarray:
        """Where among `numbers` are those that a member mirrors."""
        places = np.empty(len(numbers), np.int64)
        return places[: _flagged(self._bits[rank], numbers, places)]

    def send(self, numbers: np.ndarray, load: Load) -> Iterator[tuple[np.ndarray, Any]]:
        """Tell the mirrors of these vertices, once each, and give what other members told."""

        def sent() -> Iterator[tuple[int, tuple[np.ndarray, Any]]]:
            for span in pieces(len(numbers)):
                for rank in set(range(communicator().size)) - {communicator().rank}:
                    if len(chosen := numbers[span].take(self.places(rank, numbers[span]))):
                        yield rank, (chosen, load(chosen))

        return chain(*communicator().all_to_all(sent()))


@dataclass
class LocalPartition:
    share: Shard
    placement: Placement
    #: What the run's kernels work on.
    store: Store

    @classmethod
    def of(cls, share: Shard, placement: Placement, needs: Needs) -> "LocalPartition":
        sides = frozenset[Direction](("in", "out")) if needs.sides and not share.directed else needs.sides
        if placement.blocks and not needs.cargo.has_positions:
            store = share.built.ready[WHOLE]
        elif not sides:
            store = none_held(share)
        else:
            route = toward(placement.owner_by_index, sides)
            store = placement.held.get_together(
                (sides, needs.cargo), partial(shuffle_edges, share, route, needs.cargo)
            )
        return cls(share, placement, under_layout(store, share))

    @classmethod
    def of_cut(cls, share: Shard, cargo: Cargo) -> "LocalPartition":
        def place() -> tuple[Store, Placement]:
            cut = Cut(str(share.partitioning), communicator().size, share.layout)
            arena, chunks = memory.Arena(), share.edges.chunks
            ranks = {chunk.span.start: arena.add(cut(*chunk.ends)) for chunk in chunks}
            store = under_layout(shuffle_edges(share, lambda it: (ranks[it.span.start], None), cargo), share)
            owners = masters(Mirrors(store).flags(), communicator().size, share.vertex_count)
            ranks_in_order = np.arange(communicator().size, dtype=np.uint16)
            weights = weights_of(share.layout, owners, communicator().size)
            return store, Placement(share.layout, owners, weights, ranks_in_order)

        store, placement = share.built.get_together(("cut", cargo), place, uses_weights=True)
        return cls(share, placement, under_layout(store, share))

    def mirrors(self) -> Mirrors:
        return self.placement.held.get_together(("mirrors", self.store.built), partial(Mirrors, self.store))

    def inbound(self, *, no_others: bool) -> tuple[Store, Mirrors]:
        """The arcs into this member's vertices, as a directed graph, and who has arcs out of each vertex.

        Over shared storage it is the whole graph, unless `no_others`.
        """
        share, placement = self.share, self.placement
        is_whole = bool(placement.blocks) and not no_others

        def build() -> tuple[Store, Mirrors]:
            if is_whole:
                store = share.built.ready[WHOLE]
            else:
                route = toward(placement.owner_by_index, ["in"])
                store = under_layout(
                    replace(shuffle_edges(share, route, Cargo(), arcs_of(share)), directed=True), share
                )
                degrees = share.layout.in_degree  # an owner has all the arcs, so they need no counting
                store.built.ready["row lengths", "in"] = tabulate(
                    len(degrees), np.int64, lambda span: degrees[span] * placement.is_own[span]
                )
            return store, Mirrors(store, ("out",))

        return placement.held.get_together(("inbound", is_whole), build)

    def to_owners(self, numbers: np.ndarray, load: Load) -> Iterator[tuple[np.ndarray, Any]]:
        """Tell the owners of these vertices, and give what was told here, in order of rank."""

        def sent() -> Iterator[tuple[int, tuple[np.ndarray, Any]]]:
            for span in pieces(len(numbers)):
                for rank, places in by_rank(self.placement.owner.take(numbers[span])):
                    chosen = numbers[span].take(places)
                    yield rank, (chosen, load(chosen))

        return chain(*communicator().all_to_all(sent()))


def under_layout(store: Store, share: Shard) -> Store:
    store.built.ready["layout"] = share.layout
    return replace(store, vertex_columns=share.vertex_columns)


@kernel
def _flagged(bits: UInt8s, numbers: UInt32s | Int64s, places: Int64s) -> int:
    count = 0
    for place in range(len(numbers)):
        places[count] = place
        count += bits[numbers[place] >> 3] >> (numbers[place] & 7) & 1
    return count
