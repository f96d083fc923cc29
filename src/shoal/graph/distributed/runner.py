"""What the runners of all models do on a cluster: run only their own vertices, and share edges' values."""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from shoal.errors import ProgramError
from shoal.graph.distributed.edge_shuffle import EdgeFields
from shoal.graph.distributed.local_partition import EdgeNeeds, LocalPartition
from shoal.graph.distributed.local_store import LocalStore
from shoal.graph.distributed.placement import Payload, placement_of
from shoal.graph.distributed.shard import Shard
from shoal.graph.distributed.sharded_slots import Keyed, joined, put_by_range, take_by_range
from shoal.graph.engine.runner import FinalGraph, ProgramRunner, Snapshot
from shoal.graph.primitives.shuffle import by_rank
from shoal.graph.storage.store import Direction
from shoal.jit.indexes import GlobalIndex, LocalIndex
from shoal.jit.slots import SlotFamily, Slots
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.lookups import put
from shoal.runtime.memory.pieces import (
    arange,
    concatenate,
    copy_of,
    fill,
    padded,
    pieces,
    positions_where,
    tabulate,
)

Report = TypeVar("Report")


class DistributedRunner(ProgramRunner):
    """It is first made over no vertices, to learn what it `needs`. It is then made again, to `join`.

    Its snapshots name vertices by index and edges by position, so any group can take them up.
    """

    local: LocalPartition
    _store: LocalStore
    is_cut = False

    def needs(self) -> EdgeNeeds:
        store, columns = self._store, self.columns_read()
        sides = frozenset[Direction]((*self._sides(), *(("out",) if self.edge_state else ())))
        edge_columns, vertex_columns = (
            frozenset(names if columns is None else names.keys() & columns)
            for names in (store.edge_columns, store.vertex_columns)
        )
        return EdgeNeeds(
            sides, EdgeFields(edge_columns, bool(self.edge_state) or columns is None), vertex_columns
        )

    def _sides(self) -> Iterable[Direction]:
        return self._walked()

    def placer(self) -> Callable[[Shard], LocalPartition]:
        """A collective that gives this worker its vertices and edges. It must not keep the runner."""
        needs = self.needs()
        return lambda shard: LocalPartition.of(shard, placement_of(shard), needs)

    def join(self, local: LocalPartition) -> None:
        self.local = local

    def use_program(self, program: Any) -> None:
        self._program = program

    def _index_fields(self) -> dict[str, Any]:
        ids, first_own = self._store.ids, self._store.first_own
        return {
            "vertex_count": len(ids),
            "index_count": int(ids.bounds[-1]),
            "is_sharded": 1,
            "global_of": self._store.listed_indexes,
            "first_own": -1 if first_own is None else first_own,
            "first_index": int(ids.bounds[0]),
        }

    @property
    def _index_table(self) -> np.ndarray:
        return self._store.global_of

    def start(self, aggregated: dict[str, Any], active: np.ndarray | None) -> bool:
        """`active` has a flag for each vertex that this worker keeps."""
        if active is not None:
            active = padded(self.local.placement.from_keepers(active), self._store.vertex_count)
        super().start(aggregated, active)
        self._all_gather_shapes()
        return not self._frontier.is_empty()

    def exchange(self, report: Report) -> list[Report]:
        """The last collective of a superstep. It gives every worker's report, and may carry more."""
        return communicator().all_gather(report)

    def snapshot(self) -> Snapshot:
        own, edges = self._own_numbers(), None
        if self.edge_state:
            edges = self.positions_of(rows := self.own_edges()), self.edge_state.values.export(rows)
        return {
            "indexes": self._saved_indexes(self._store.global_of[own]),
            "arrays": {name: array[own] for name, array in self._vertex_arrays().items()},
            "values": self.values.snapshot(own),
            "edges": edges,
            "counters": self.counters,
        }

    def _own_numbers(self) -> slice | np.ndarray:
        return slice(0, self._store.own_count)

    def _saved_indexes(self, indexes: np.ndarray) -> np.ndarray:
        first = self._store.ids.bounds[0]
        dtype = LocalIndex if len(self.ids) < 2**32 else GlobalIndex
        return tabulate(len(indexes), dtype, lambda span: indexes[span] - first)

    def restore(self, snapshots: list[Snapshot]) -> None:
        """A collective. Each snapshot of an earlier group must be given to one worker, whichever."""
        self._load()
        arrays = self._vertex_arrays()
        saved = {
            name: concatenate([part["arrays"][name] for part in snapshots], array.dtype)
            for name, array in arrays.items()
        }
        for numbers, values, more in self._send_saved(
            self.values.family,
            [(part["indexes"], part["values"]) for part in snapshots],
            lambda places: {name: array.take(places) for name, array in saved.items()},
        ):
            self.values.store(numbers, values)
            for name, array in arrays.items():
                put(array, numbers, more[name])
        if self.edge_state:
            self._restore_edges_from(self.edge_state.values, [part["edges"] for part in snapshots])
        for counters in (part["counters"] for part in snapshots):
            self.counters |= {name: self.counters.get(name, 0) + count for name, count in counters.items()}
        self._frontier.wake_flagged(self._frontier.flags)
        self._all_gather_shapes()
        self._begin_edges()

    def _send_saved(
        self, family: SlotFamily, parts: list[Keyed], more: Payload = lambda _: None
    ) -> Iterator[tuple[np.ndarray, Any, Any]]:
        """A collective. The owners of some saved indexes get their numbers, values and `more(places)`."""
        indexes, slots = joined(family, parts)
        fill(indexes, lambda span: indexes[span] + self._store.ids.bounds[0])
        arrived = self.local.placement.send(indexes, lambda places: (slots.export(places), more(places)))
        return ((numbers, self._writable(values), rest) for numbers, (values, rest) in arrived)

    def _writable(self, exported: Any) -> Any:
        """An interpreted program may change a value in place, and arrays may arrive read-only."""
        return exported if self._mode.native else deepcopy(exported)

    def _restore_edges_from(self, values: Slots, parts: list[Keyed]) -> None:
        """Only the workers that hold an edge know that they do, so they fetch it from its shard."""
        assert self._store.positions is not None
        starts = self.edge_starts()
        in_shard = put_by_range(starts, *joined(values.family, parts))
        for edges, exported in take_by_range(starts, in_shard, self._store.positions):
            values.store(edges, self._writable(exported))

    def return_values(self) -> None:
        """Give each value to the keeper of its vertex, and every worker the counts of all."""
        self._send_values_home()
        self._all_gather_shapes()
        counters = communicator().all_gather(self.counters)
        names = dict.fromkeys(chain(*counters))
        self.counters = {name: sum(own.get(name, 0) for own in counters) for name in names}

    def _send_values_home(self) -> None:
        if not self.local.placement.is_home:
            own = self._store.global_of[: self._store.own_count]
            self.values = put_by_range(self._store.ids.bounds, own, self.values)

    def edge_starts(self) -> np.ndarray:
        """The position at which each worker's run of the edges begins, and then the end of the last."""
        return np.array(self.local.shard.starts)

    def final_graph(self) -> FinalGraph:
        """After `return_values`. The edges' values are those of `own_edges`."""
        placement, shard = self.local.placement, self.local.shard
        slots = placement.layout.number_of if placement.is_home else arange(len(shard.ids.own), LocalIndex)
        return FinalGraph(shard, slots, self.own_edges() if self.edge_state else None)

    def own_edges(self) -> np.ndarray:
        """The local edges that this worker owns."""
        if self.is_cut:
            return np.arange(len(self._store.edges))
        sources = self._ends()[0]
        return positions_where(len(sources), lambda span: sources[span] < self._store.own_count)

    def _wake_all(self) -> None:
        self._frontier.wake_flagged(np.broadcast_to(True, self._store.own_count))

    def _take_awake_ghosts(self) -> np.ndarray:
        """Put the ghosts to sleep, and return those that were awake, in order."""
        awake = self._frontier.take_all()
        first = int(np.searchsorted(awake, LocalIndex(self._store.own_count)))
        self._frontier.wake(awake[:first])
        return copy_of(awake[first:])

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
        return store.built.get("ends", lambda: [store.edges.column(end) for end in ("sources", "targets")])

    def positions_of(self, edges: np.ndarray) -> np.ndarray:
        """The positions among all edges of some local ones."""
        assert self._store.positions is not None
        return self._store.positions[edges]

    def _local_edges(self, positions: np.ndarray) -> np.ndarray:
        """The reverse, with -1 for an edge that is not local."""
        assert self._store.positions is not None
        known = self._store.positions
        edges = np.searchsorted(known, positions)
        is_local = edges < len(known)
        is_local[is_local] = known[edges[is_local]] == positions[is_local]
        return np.where(is_local, edges, -1)

    def _store_edges(self, slots: Slots, positions: np.ndarray, values: Any) -> None:
        edges = self._local_edges(positions)
        chosen = np.flatnonzero(edges >= 0)
        slots.store(edges[chosen], values, chosen)

    def _send_to_ends(self, edges: np.ndarray, payload: Payload) -> Iterator[tuple[np.ndarray, Any]]:
        """A collective. The other owners of these edges' ends get their positions, and `payload(places)`."""

        def sent() -> Iterator[tuple[int, tuple[np.ndarray, Any]]]:
            for span in pieces(len(edges)):
                owners = (self.local.mirrors.owners(ends.take(edges[span])) for ends in self._ends())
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
            store = self._store

            def were_set(span: slice) -> np.ndarray:
                is_first = store.directed or store.global_of[sources[span]] <= store.global_of[targets[span]]
                return np.where(is_first, sources[span], targets[span]) < store.own_count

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
