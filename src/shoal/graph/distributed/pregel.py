"""A vertex program's supersteps on one member of a group.

| Messages | Between members |
|---|---|
| Combined | They are delivered to inboxes here, and each inbox of another's vertex then goes to its owner |
| Broadcast, under a built-in combiner | A notice goes once to each mirror, which pulls or pushes it |
| In order of sender | See `in_order` |
"""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from shoal.graph.distributed.edge_shuffle import Cargo
from shoal.graph.distributed.in_order import Sent, replayed, sent_by
from shoal.graph.distributed.local_partition import LocalPartition, Mirrors, Needs
from shoal.graph.distributed.placement import windows_of
from shoal.graph.distributed.runner import DistributedRunner, StepStatistics
from shoal.graph.distributed.stealing import WorkStealer
from shoal.graph.engine.graph_frames import NativeGraph, PlainGraph, walked_by
from shoal.graph.engine.pregel.requests import Asked
from shoal.graph.engine.pregel.runner import PregelRunner
from shoal.graph.engine.pregel.topology import Topology
from shoal.graph.engine.runner import Orders, Report, Setup
from shoal.graph.engine.thread_context import Contributions
from shoal.graph.primitives.send_buffer import MessageBatch, SendBuffer, Spill
from shoal.graph.storage.csr import tasks_over
from shoal.graph.storage.store import Direction, Store
from shoal.runtime.engine import current_engine
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.pieces import concatenate
from shoal.runtime.threads import spans

_CHANGES = ("Edge.remove", "Vertex.remove_vertex", "Vertex.add_vertex", "Vertex.add_edge")


class DistributedPregelRunner(DistributedRunner, PregelRunner):
    def __init__(self, setup: Setup) -> None:
        self._is_marking = [False]
        super().__init__(setup)
        self._pull_from, self._pulled_edges = -1, self._pull_from  # so that every broadcast is a notice
        #: The vertices that may have posted a notice.
        self._noticers = np.empty(0, np.uint32)
        self._thief = WorkStealer()
        #: Every barrier's requests to change the graph, from which a checkpoint's graph is made again.
        self._history: list[list[Any]] = []
        self._relays = self._mode.native and self._broadcasts and not self._declaration.merge

    def _may(self, *calls: str) -> bool:
        return not self._mode.native or any(it.endswith(calls) for it in self._program.attributes_read)

    def _sides(self) -> Iterable[Direction]:
        return ("in", "out") if self._may(*_CHANGES) else walked_by(self._program.attributes_read)

    def needs(self) -> Needs:
        needs = super().needs()
        if self._may(*_CHANGES):
            return needs._replace(cargo=Cargo(frozenset(self._store.edge_columns), has_positions=True))
        return needs

    def join(self, site: LocalPartition) -> None:
        super().join(site)
        self._sends, self._changes = self._may(".send", *_CHANGES), self._may(*_CHANGES)
        self._inbound: tuple[Store, Mirrors, Any] | None = None

    def noticed_edges(self) -> int:
        return self._noticed_edges

    def hear(self, tidings: list[StepStatistics]) -> None:
        self._noticed_edges = sum(it.noticed_edges for it in tidings)

    def _snapshot_changes(self) -> Any:
        """No worker holds all the edges, so a snapshot has the requests that changed them."""
        return None if communicator().rank else self._history

    def _restore_changes(self, changes: Any) -> None:
        for requests in changes:
            self._apply_all(requests)
        self._frontier.keep(np.zeros(len(self._layout.index_of), np.bool_))

    def _forget_others(self) -> None:
        self._mail.drop(self._frontier.keep(self.site.placement.is_own))
        super()._forget_others()
        self._keep_counters()

    def gather_values(self) -> None:
        super().gather_values()
        self._keep_counters()

    def surviving_edges(self) -> np.ndarray | None:
        return self._changed.living_edges() if self._changed else None

    def _keep_counters(self) -> None:
        """Every member sees every request, so this count is not to be added up."""
        self.counters.pop("ignored_additions", None)
        if self._changed:
            self.counters["ignored_additions"] = self._changed.ignored_additions

    def _round(self, orders: Orders) -> Report:
        if self._noticed_edges:
            self._deliver_notices()
        self._prepare(orders)
        is_combined = self._declaration.merge or (
            self._declaration.combines and self.site.placement.is_in_order and not self._relays
        )
        if is_combined and not (self._changed and self._declaration.has_combiner_method):
            contributions = self._run_tasks(partial(self._call, "compute", self._compute))
            if self._noticed_edges:
                self._noticers = self._active.copy()
            if self._sends:
                self._send_inboxes()
        else:
            contributions = self._compute_in_order()
        self._settle_edges()
        if self._changes:
            self._heed_requests()
        return Report(bool(self._noticed_edges) or not self._frontier.is_empty(), contributions)

    def _send_inboxes(self) -> None:
        mail, is_own = self._mail, self.site.placement.is_own
        leaving = self._frontier.keep(is_own)
        if self._declaration.has_combiner_method:  # then this member's own must take their turn by rank
            awake = self._frontier.peek()
            leaving = concatenate([leaving, awake[mail.incoming.counts[awake] != 0]], np.uint32)

        def take_out(numbers: np.ndarray) -> Any:
            mail.incoming.counts[numbers] = 0
            return mail.incoming.frame.messages.export(numbers)

        for targets, messages in self.site.to_owners(leaving, take_out):
            slots = self._messages.holding(messages, len(targets))
            mail.deliver([MessageBatch(targets.astype(np.uint32), slots, [0, len(targets)])])

    def _inbound_edges(self) -> tuple[Store, Mirrors, Any]:
        if self._inbound is None:
            store, mirrors = self.site.inbound(no_others=self._relays)
            graph = NativeGraph(store, (), has_edge_values=False) if self._mode.native else PlainGraph(store)
            self._inbound = store, mirrors, graph
        return self._inbound

    def _deliver_notices(self) -> None:
        (store, mirrors, graph), mail = self._inbound_edges(), self._mail
        edges, self._noticed_edges = self._noticed_edges, 0
        noticers, self._noticers = self._noticers, self._noticers[:0]
        is_shared = bool(self.site.placement.blocks)
        can_pull = all(communicator().all_gather(mail.can_pull)) if is_shared else mail.can_pull
        pulls = edges > self._pulled_edges and can_pull
        if pulls and is_shared:
            self._share_all_notices()
        else:
            senders = [noticers[np.asarray(mail.posted)[noticers] != 0]]
        if not is_shared:
            for numbers, messages in mirrors.send(senders[0], mail.notices.messages.export):
                mail.notices.messages.store(numbers, messages)
                mail.posted[numbers] = 1
                senders += [] if pulls else [numbers.copy()]
        if pulls:
            pull = partial(mail.pull, graph.neighbors("in"), all_posted=edges == self._arc_count)
            if is_shared:
                self._thief.pull(pull, self.site.placement, self._send_inboxes)
            else:
                pull(store.blocks("in"))
            mail.take_down_notices()
        else:
            self._active, self._bounds = np.sort(concatenate(senders, np.uint32)), None
            self._tasks = tasks_over(store.row_lengths("out").take(self._active))
            self._push_notices(graph.neighbors("out"))
            if is_shared:
                self._send_inboxes()

    def _share_all_notices(self) -> None:
        """Every member may pull any block. Blocks are runs of numbers, so these need no gathering."""
        placement, posted, messages = self.site.placement, self._mail.posted, self._mail.notices.messages
        own = (
            it
            for it, rank in zip(placement.blocks, placement.owner_of_part, strict=True)
            if rank == communicator().rank
        )
        sent = ((rows, posted[rows].copy(), messages.export(rows)) for rows in own)
        for rows, flags, exported in communicator().others(communicator().all_gather_streams(sent)):
            posted[rows] = flags
            messages.store(rows, exported)

    def _spill(self) -> Spill:
        spill, is_marking = super()._spill(), self._is_marking
        return lambda log: not is_marking[0] and spill(log)

    def _compute_in_order(self) -> Contributions:
        relays, run = self._relays and not self._changed, self._run
        _, mirrors, graph = self._inbound_edges() if relays else (None, None, None)
        windows, contributions = windows_of(self.site.share), Contributions()

        def run_task(task: slice) -> tuple[list[tuple[int, Sent]], Contributions]:
            lane, numbers = self._borrow_lane(), self._active[task]
            self._call("compute", self._compute, lane, numbers)
            sent = list(sent_by(numbers, lane.logs["log"].take(), self.site.placement, mirrors, windows))
            outcome = sent, lane.take_contributions()
            self._idle_lanes.append(lane)
            return outcome

        def sent() -> Iterator[tuple[int, Sent]]:
            for wave in spans(len(self._tasks), 4 * current_engine().workers):
                for letters, partials in self._mode.map(run_task, self._tasks[wave]):
                    contributions.extend(partials)
                    yield from letters

        self._is_marking[0], run.marks_senders, run.relays = True, 1, int(relays)
        streams = communicator().all_to_all(sent())
        self._is_marking[0], run.marks_senders, run.relays = False, 0, 0
        outbox, log = self._outbox, SendBuffer(self._messages, self._mode, self._outbox.spill)
        outbox.partitions = self._layout.partitions
        edges = self._graph.edges["out"] if graph is None else graph.neighbors("out")
        outbox.clear()
        for _ in replayed(streams, log, self._messages, self._layout.number_of, edges, self._mode):
            self._deliver(outbox.take(log, is_alone=False))
            if self._mail.takes_waves:
                outbox.clear()
        return contributions

    def _heed_requests(self) -> None:
        found = communicator().all_gather((self._has_requests(), self._noticed_edges))
        if any(has_requests for has_requests, _ in found):
            self._noticed_edges = sum(edges for _, edges in found)
            self._change_graph()
        if self._changed:
            self._frontier.keep(self.site.placement.is_own)
            self.counters["dropped_messages"] += self._mail.drop(self._frontier.keep(self._changed.alive))

    def _change_graph(self) -> None:
        """Every member hears every request, so all agree on the vertices and on the places of new edges."""
        if self._noticed_edges:
            self._deliver_notices()
        asked = [
            it.with_removed_edges(lambda edges, _: self.positions_of(edges))
            for it in self._asked(self._topology())
        ]
        exported = [
            (askers, columns, {name: (it.export(np.arange(n)), n) for name, (it, n) in values.items()})
            for askers, columns, values in asked
        ]
        self._apply_all(list(chain(*communicator().all_gather_streams(exported))))

    def _apply_all(self, parts: list[Any]) -> None:
        self._history.append(parts := deepcopy(parts))  # what was received would pin the object store
        families = {"new_values": self.values.family}
        if self.edge_state:
            families["new_edge_values"] = self.edge_state.family
        asked = [
            Asked(
                askers,
                columns,
                {name: (families[name].holding(it, n), n) for name, (it, n) in values.items()},
            )
            for askers, columns, values in parts
        ]
        self._apply([it.with_removed_edges(lambda positions, _: self._here(positions)) for it in asked])

    def _make_room(self, changed: Topology) -> None:
        super()._make_room(changed)
        if len(changed.layout.index_of) > len(self.site.placement.part_of):
            self.site = replace(self.site, placement=self.site.placement.grown(changed.layout))

    def _wake_all(self) -> None:
        super()._wake_all()
        if self._changed:
            self._frontier.keep(self._changed.alive)

    def _owned(self) -> np.ndarray:
        own = super()._owned()
        return own[self._changed.alive[own]] if self._changed else own

    def _ends(self) -> list[np.ndarray]:
        return self._changed.ends if self._changed else super()._ends()
