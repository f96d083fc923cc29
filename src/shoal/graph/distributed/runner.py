"""What the workers of all models do on a cluster: run only their own vertices, and share edges' values."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from shoal.errors import ProgramError
from shoal.graph.distributed.edge_shuffle import Cargo, ShuffledEdges
from shoal.graph.distributed.local_partition import LocalPartition, Needs
from shoal.graph.engine.edge_state import EdgeState
from shoal.graph.engine.runner import ProgramRunner
from shoal.graph.primitives.shuffle import by_rank
from shoal.graph.storage.store import Direction
from shoal.jit.slots import Slots
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import pieces, positions_where


class StepStatistics(NamedTuple):
    """What members tell each other after a superstep."""

    has_work: bool
    contributions: list[tuple[str, Any]]
    active: int
    messages: int
    noticed_edges: int
    busy_seconds: float


class DistributedRunner(ProgramRunner):
    """It is first made over no vertices, to learn what it `needs`. Then it is made again and `join`s."""

    site: LocalPartition
    is_cut = False

    def needs(self) -> Needs:
        sides = {*self._sides(), *(["out"] if self.edge_state else [])}
        columns, names = self.columns_read(), frozenset(self._store.edge_columns)
        cargo = Cargo(names if columns is None else names & columns, bool(self.edge_state) or columns is None)
        return Needs(frozenset(sides), cargo)  # type: ignore[arg-type]

    def _sides(self) -> Iterable[Direction]:
        return self._walked()

    def join(self, site: LocalPartition) -> None:
        self.site = site

    def use_program(self, program: Any) -> None:
        self._program = program

    def hear(self, tidings: list[StepStatistics]) -> None:
        """What all members reported of the superstep."""

    def noticed_edges(self) -> int:
        return 0

    def start(self, aggregated: dict[str, Any], active: np.ndarray | None) -> bool:
        super().start(aggregated, active)
        self._frontier.keep(self.site.placement.is_own)
        self._agree_on_shapes()
        return not self._frontier.is_empty()

    def _snapshot_edges(self, state: EdgeState) -> Any:
        edges = self.own_edges()
        return self.positions_of(edges), state.values.export(edges)

    def _restore_edges(self, state: EdgeState, snapshot: Any) -> None:
        self._store_edges(state.values, *snapshot)

    def _forget_others(self) -> None:
        self._frontier.keep(self.site.placement.is_own)
        if communicator().rank:  # The first worker carries the counts so far.
            self.counters = dict.fromkeys(self.counters, 0)

    def gather_values(self) -> None:
        """Give every member the values of all vertices, and the counts of all members."""
        own = self._owned()
        sent = ((own[span], self.values.export(own[span])) for span in pieces(len(own)))
        for numbers, values in communicator().others(communicator().all_gather_streams(sent)):
            self.values.store(numbers, values)
        self._agree_on_shapes()
        counters = communicator().all_gather(self.counters)
        self.counters = {name: sum(it.get(name, 0) for it in counters) for name in self.counters}

    def surviving_edges(self) -> np.ndarray | None:
        """Those of the held edges that `remains` has, if the program changed the graph."""
        return None

    def own_edges(self) -> np.ndarray:
        """Of the edges that are held here, those for which this member answers."""
        if self.is_cut:
            return np.arange(len(self._store.edges))
        sources = self._ends()[0]
        return positions_where(len(sources), take(self.site.placement.is_own, sources).__getitem__)

    def _owned(self) -> np.ndarray:
        return self.site.placement.own_numbers()

    def _wake_all(self) -> None:
        self._frontier.wake_flagged(self.site.placement.is_own)

    def _agree_on_shapes(self) -> None:
        for family in (it.family for it in (self.values, self.edge_state) if it is not None):
            if family.kind.array_count:
                for field, shape in chain(*(it.items() for it in communicator().all_gather(family.shapes))):
                    try:
                        family.settle(field, shape)
                    except ValueError as error:
                        raise ProgramError(f"{self._declaration.name} failed: {error}") from None

    def _copy_edges_if_needed(self) -> None:
        """Copies are by row, and drafts from other members come by position."""

    def _ends(self) -> list[np.ndarray]:
        """The numbers of the held edges' sources and targets."""
        store = self._store
        return store.built.get(
            "ends",
            lambda: [take(self._layout.number_of, store.edges.column(it)) for it in ("sources", "targets")],
        )

    def positions_of(self, edges: np.ndarray) -> np.ndarray:
        """The positions among all edges of some that are held here. Added ones follow the input's."""
        assert isinstance(self._store, ShuffledEdges) and self._store.positions is not None
        held, positions = self._store.positions, edges + (self.site.share.starts[-1] - len(self._store.edges))
        is_old = edges < len(held)
        positions[is_old] = held[edges[is_old]]
        return positions

    def _here(self, positions: np.ndarray) -> np.ndarray:
        """The reverse, with -1 for an edge that is not held."""
        assert isinstance(self._store, ShuffledEdges) and self._store.positions is not None
        held, total = self._store.positions, self.site.share.starts[-1]
        edges = np.searchsorted(held, positions)
        is_held = edges < len(held)
        is_held[is_held] = held[edges[is_held]] == positions[is_held]
        return np.where(positions >= total, positions - total + len(held), np.where(is_held, edges, -1))

    def _store_edges(self, slots: Slots, positions: np.ndarray, values: Any) -> None:
        edges = self._here(positions)
        chosen = np.flatnonzero(edges >= 0)
        slots.store(edges[chosen], values, chosen)

    def _to_other_holders(self, edges: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each member that owns an end of some of these edges, with their places among them."""
        sources, targets = self._ends()
        for span in pieces(len(edges)):
            owners = (self.site.placement.owner.take(ends.take(edges[span])) for ends in (sources, targets))
            yield from (
                (rank, span.start + it) for rank, it in by_rank(*owners) if rank != communicator().rank
            )

    def _publish_edges(self, edges: np.ndarray) -> None:
        assert self.edge_state
        values = self.edge_state.values
        sent = (
            (rank, (self.positions_of(edges[places]), values.export(edges[places])))
            for rank, places in self._to_other_holders(edges)
        )
        for positions, exported in chain(*communicator().all_to_all(sent)):
            self._store_edges(values, positions, exported)

    def _initialise_edges(self) -> None:
        super()._initialise_edges()
        if not self.is_cut:
            sources, targets = self._ends()
            index_of, is_own = self._layout.index_of, self.site.placement.is_own

            def were_set(span: slice) -> np.ndarray:
                is_first = self._store.directed or index_of[sources[span]] <= index_of[targets[span]]
                return is_own[np.where(is_first, sources[span], targets[span])]

            self._publish_edges(positions_where(len(sources), were_set))
            self._agree_on_shapes()

    def _take_drafts(self) -> list[np.ndarray]:
        """Both holders of an edge get both its drafts, and so settle on the same value."""
        written = super()._take_drafts()
        if self.is_cut or not self.edge_state or not self.edge_state.frame.has_drafts:
            return written
        frame = self.edge_state.frame
        sent = (
            (rank, (self.positions_of(it[places] >> 1), it[places] & 1, frame.drafts.export(it[places])))
            for it in written
            for rank, places in self._to_other_holders(it >> 1)
        )
        for positions, ends, exported in chain(*communicator().all_to_all(sent)):
            edges = self._here(positions)
            chosen = np.flatnonzero(edges >= 0)
            written = [*written, drafts := 2 * edges[chosen] + ends[chosen]]
            frame.drafts.store(drafts, exported, chosen)
            np.asarray(frame.drafted)[drafts] = 1
        return written
