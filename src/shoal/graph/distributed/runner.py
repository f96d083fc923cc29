"""What the runners of all models do on a cluster: run only their own vertices, and share edges' values."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from shoal.errors import ProgramError
from shoal.graph.distributed.edge_shuffle import EdgeFields, ShuffledEdges
from shoal.graph.distributed.local_partition import EdgeNeeds, LocalPartition, Payload
from shoal.graph.engine.edge_state import EdgeState
from shoal.graph.engine.runner import ProgramRunner
from shoal.graph.primitives.shuffle import by_rank
from shoal.graph.storage.store import Direction
from shoal.jit.slots import Slots
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import concatenate, pieces, positions_where, tabulate


class DistributedRunner(ProgramRunner):
    """It is first made over no vertices, to learn what it `needs`. It is then made again, to `join`."""

    local: LocalPartition
    is_cut = False

    def needs(self) -> EdgeNeeds:
        sides = {*self._sides(), *(["out"] if self.edge_state else [])}
        columns, names = self.columns_read(), frozenset(self._store.edge_columns)
        fields = EdgeFields(
            names if columns is None else names & columns, bool(self.edge_state) or columns is None
        )
        return EdgeNeeds(frozenset(sides), fields)  # type: ignore[arg-type]

    def _sides(self) -> Iterable[Direction]:
        return self._walked()

    def join(self, local: LocalPartition) -> None:
        self.local = local

    def use_program(self, program: Any) -> None:
        self._program = program

    def start(self, aggregated: dict[str, Any], active: np.ndarray | None) -> bool:
        super().start(aggregated, active)
        self._frontier.keep(self.local.placement.is_own)
        self._all_gather_shapes()
        return not self._frontier.is_empty()

    def _snapshot_edges(self, state: EdgeState) -> Any:
        edges = self.own_edges()
        return self.positions_of(edges), state.values.export(edges)

    def _restore_edges(self, state: EdgeState, snapshot: Any) -> None:
        self._store_edges(state.values, *snapshot)

    def _forget_others(self) -> None:
        self._frontier.keep(self.local.placement.is_own)
        if communicator().rank:  # The first worker carries the counts so far.
            self.counters = dict.fromkeys(self.counters, 0)

    def gather_values(self) -> None:
        """Give every worker the values of all vertices, and the counts of all workers."""
        own = self._owned()
        sent = ((own[span], self.values.export(own[span])) for span in pieces(len(own)))
        for numbers, values in communicator().others(communicator().all_gather_streams(sent)):
            self.values.store(numbers, values)
        self._all_gather_shapes()
        counters = communicator().all_gather(self.counters)
        self.counters = {name: sum(own.get(name, 0) for own in counters) for name in self.counters}

    def surviving_edges(self) -> np.ndarray | None:
        """Those of the local edges that `final_graph` has, if the program changed the graph."""
        return None

    def own_edges(self) -> np.ndarray:
        """The local edges that this worker owns."""
        if self.is_cut:
            return np.arange(len(self._store.edges))
        sources = self._ends()[0]
        return positions_where(len(sources), take(self.local.placement.is_own, sources).__getitem__)

    def _owned(self) -> np.ndarray:
        return self.local.placement.own_numbers()

    def _wake_all(self) -> None:
        self._frontier.wake_flagged(self.local.placement.is_own)

    def _all_gather_shapes(self) -> None:
        for family in (owner.family for owner in (self.values, self.edge_state) if owner is not None):
            if family.kind.array_count:
                found = communicator().all_gather(family.shapes)
                for field, shape in chain(*map(dict.items, found)):
                    try:
                        family.settle(field, shape)
                    except ValueError as error:
                        raise ProgramError(f"{self._declaration.name} failed: {error}") from None

    def _copy_edges_if_needed(self) -> None:
        """Copies are by row, and drafts from other workers come by position."""

    def _ends(self) -> list[np.ndarray]:
        """The numbers of the local edges' sources and targets."""
        store = self._store
        return store.built.get(
            "ends",
            lambda: [take(self._layout.number_of, store.edges.column(end)) for end in ("sources", "targets")],
        )

    def positions_of(self, edges: np.ndarray) -> np.ndarray:
        """The positions among all edges of some local ones. Added ones follow the input's."""
        assert isinstance(self._store, ShuffledEdges) and self._store.positions is not None
        known = self._store.positions
        positions = edges + (self.local.shard.starts[-1] - len(self._store.edges))
        is_old = edges < len(known)
        positions[is_old] = known[edges[is_old]]
        return positions

    def _local_edges(self, positions: np.ndarray) -> np.ndarray:
        """The reverse, with -1 for an edge that is not local."""
        assert isinstance(self._store, ShuffledEdges) and self._store.positions is not None
        known, total = self._store.positions, self.local.shard.starts[-1]
        edges = np.searchsorted(known, positions)
        is_local = edges < len(known)
        is_local[is_local] = known[edges[is_local]] == positions[is_local]
        return np.where(positions >= total, positions - total + len(known), np.where(is_local, edges, -1))

    def _store_edges(self, slots: Slots, positions: np.ndarray, values: Any) -> None:
        edges = self._local_edges(positions)
        chosen = np.flatnonzero(edges >= 0)
        slots.store(edges[chosen], values, chosen)

    def _send_to_ends(self, edges: np.ndarray, payload: Payload) -> Iterator[tuple[np.ndarray, Any]]:
        """A collective. The other owners of these edges' ends get their positions, and `payload(places)`."""

        def sent() -> Iterator[tuple[int, tuple[np.ndarray, Any]]]:
            for span in pieces(len(edges)):
                owners = (self.local.placement.owner.take(ends.take(edges[span])) for ends in self._ends())
                for rank, places in by_rank(*owners):
                    if rank != communicator().rank:
                        yield rank, (self.positions_of(edges[span][places]), payload(span.start + places))

        return chain(*communicator().all_to_all(sent()))

    def _publish_edges(self, edges: np.ndarray) -> None:
        assert self.edge_state
        values = self.edge_state.values
        for positions, exported in self._send_to_ends(edges, lambda places: values.export(edges[places])):
            self._store_edges(values, positions, exported)

    def _initialise_edges(self) -> None:
        super()._initialise_edges()
        if not self.is_cut:
            sources, targets = self._ends()
            index_of, is_own = self._layout.index_of, self.local.placement.is_own

            def were_set(span: slice) -> np.ndarray:
                is_first = self._store.directed or index_of[sources[span]] <= index_of[targets[span]]
                return is_own[np.where(is_first, sources[span], targets[span])]

            self._publish_edges(positions_where(len(sources), were_set))
            self._all_gather_shapes()

    def _take_drafts(self) -> list[np.ndarray]:
        """The owners of both ends of an edge get both its drafts, and so settle on the same value."""
        written = super()._take_drafts()
        if self.is_cut or not self.edge_state or not self.edge_state.frame.has_drafts:
            return written
        frame, own = self.edge_state.frame, concatenate(written, np.int64)

        def payload(places: np.ndarray) -> Any:
            return own[places] & 1, frame.drafts.export(own[places])

        for positions, (ends, exported) in self._send_to_ends(
            tabulate(len(own), np.int64, lambda span: own[span] >> 1), payload
        ):
            edges = self._local_edges(positions)
            chosen = np.flatnonzero(edges >= 0)
            written = [*written, drafts := 2 * edges[chosen] + ends[chosen]]
            frame.drafts.store(drafts, exported, chosen)
            np.asarray(frame.drafted)[drafts] = 1
        return written
