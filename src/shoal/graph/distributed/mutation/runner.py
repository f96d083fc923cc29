"""A vertex program's supersteps on one worker of a group, if it may change the graph.

Until the first change it runs as any other program. From then on no broadcast is stored or relayed, as on one
machine: each message goes along its edge, and then to its receiver's owner by global index.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

import numpy as np

from shoal.graph.distributed.local_partition import EdgeNeeds
from shoal.graph.distributed.mutation.changed_shard import changed_shard
from shoal.graph.distributed.mutation.placement import GrowingMirrors
from shoal.graph.distributed.mutation.topology import ShardedTopology
from shoal.graph.distributed.pregel import DistributedPregelRunner, may_call
from shoal.graph.distributed.shard import Shard
from shoal.graph.distributed.sharded_slots import put_by_range
from shoal.graph.engine.pregel.topology import Topology
from shoal.graph.engine.runner import FinalGraph, RunSetup, Snapshot
from shoal.graph.storage.layout import Ranges
from shoal.graph.storage.store import Direction
from shoal.jit.indexes import LocalIndex
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.pieces import arange, positions_where

_CHANGES = ("Edge.remove", "Vertex.remove_vertex", "Vertex.add_vertex", "Vertex.add_edge")


class MutatingPregelRunner(DistributedPregelRunner):
    _changed: ShardedTopology | None

    def __init__(self, setup: RunSetup) -> None:
        super().__init__(setup)
        self._may_change = may_call(self._program, *_CHANGES)
        #: The changed graph, after `return_values`.
        self._left: Shard | None = None

    def _sides(self) -> Iterable[Direction]:
        return ("in", "out") if self._may_change else super()._sides()

    def needs(self) -> EdgeNeeds:
        needs = super().needs()
        return needs._replace(fields=needs.fields._replace(has_positions=True)) if self._may_change else needs

    def _handle_requests(self) -> None:
        if not (self._may_change and any(communicator().all_gather(self._has_requests()))):
            return
        if self._may_store_broadcasts:  # They must reach the mirrors, to go along the edges that were seen.
            self.exchange(None)
        self._apply(self._take_requests())

    def _new_topology(self) -> ShardedTopology:
        changed = ShardedTopology(self.local)
        self._may_store_broadcasts = self._relays = False
        self._posts_to_ghosts = self._declaration.combines
        mirrors = GrowingMirrors(self.local.mirrors, changed.placement)
        self.local = replace(self.local, placement=changed.placement, mirrors=mirrors)
        return changed

    def _make_room(self, changed: Topology) -> None:
        super()._make_room(changed)
        changed = cast(ShardedTopology, changed)
        self._run.global_of = global_of = changed.placement.global_of.values
        self._store = self.local.store = replace(
            self._store, listed_indexes=global_of, positions=changed.positions.values
        )

    @property
    def _receiver_partitions(self) -> Ranges:
        return self._layout.partitions if self._changed else super()._receiver_partitions

    def _own_numbers(self) -> slice | np.ndarray:
        return self._changed.placement.own_numbers() if self._changed else super()._own_numbers()

    def _ends(self) -> list[np.ndarray]:
        return self._changed.ends if self._changed else super()._ends()

    def own_edges(self) -> np.ndarray:
        """A snapshot has the values of removed edges too, so that every position has one."""
        return self._changed.own_edges(living=bool(self._left)) if self._changed else super().own_edges()

    def edge_starts(self) -> np.ndarray:
        return self._changed.edge_starts() if self._changed else super().edge_starts()

    def _wake_all(self) -> None:
        if self._changed:
            self._frontier.wake_flagged(self._changed.alive)
        else:
            super()._wake_all()

    def _take_awake_ghosts(self) -> np.ndarray:
        if not self._changed:
            return super()._take_awake_ghosts()
        awake = self._frontier.take_all()
        is_own = self._changed.placement.is_own(awake)
        self._frontier.wake(awake[is_own])
        return awake[~is_own]

    def snapshot(self) -> Snapshot:
        return super().snapshot() | {"changes": self._changed and self._changed.snapshot()}

    def restore(self, snapshots: list[Snapshot]) -> None:
        changes = [part["changes"] for part in snapshots if part["changes"]]
        if not any(communicator().all_gather(bool(changes))):
            super().restore(snapshots)
            return
        changed = cast(ShardedTopology, self._topology())
        changed.take_up(changes)
        self._make_room(changed)
        if self.edge_state:
            self.edge_state.grow(len(changed.positions.values))
        super().restore(snapshots)
        changed.ignored_additions = self.counters.setdefault("ignored_additions", 0)
        self._follow(changed)

    def _send_values_home(self) -> None:
        if not (changed := self._changed):
            super()._send_values_home()
            return
        self._left, indexes = changed_shard(changed)
        numbers = positions_where(len(changed.alive), changed.alive.__getitem__)
        values = self.values.family.holding(self.values.export(numbers), len(numbers))
        self.values = put_by_range(self._left.ids.bounds, indexes[numbers], values)

    def final_graph(self) -> FinalGraph:
        if not self._left:
            return super().final_graph()
        edges = self.own_edges() if self.edge_state else None
        return FinalGraph(self._left, arange(len(self._left.ids.own), LocalIndex), edges)
