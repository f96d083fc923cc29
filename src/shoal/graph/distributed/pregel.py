"""A vertex program's supersteps on one worker of a group.

| Messages | Between workers |
|---|---|
| Combined | They are delivered to inboxes here, and each inbox of another's vertex then goes to its owner |
| Broadcast, under a built-in combiner | The value goes once to each mirror, which pulls or pushes it |
| In order of sender | See `in_order` |
"""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from typing import Any

import numpy as np

from shoal.graph.distributed.edge_shuffle import EdgeFields
from shoal.graph.distributed.in_order import SentMessages, address_messages, replay
from shoal.graph.distributed.local_partition import EdgeNeeds, LocalPartition, Mirrors
from shoal.graph.distributed.placement import windows_of
from shoal.graph.distributed.runner import DistributedRunner
from shoal.graph.distributed.stealing import WorkStealer
from shoal.graph.engine.graph_frames import NativeGraph, PlainGraph, walked_by
from shoal.graph.engine.pregel.requests import ThreadRequests
from shoal.graph.engine.pregel.runner import PregelRunner
from shoal.graph.engine.pregel.topology import Topology
from shoal.graph.engine.runner import RunSetup
from shoal.graph.engine.thread_context import Contributions, ThreadContext
from shoal.graph.primitives.send_buffer import MessageBatch, SendBuffer, Spill
from shoal.graph.storage.csr import tasks_over
from shoal.graph.storage.store import Direction, Store
from shoal.jit.slots import Slots
from shoal.runtime.engine import current_engine
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.pieces import concatenate, positions_where
from shoal.runtime.threads import spans

_CHANGES = ("Edge.remove", "Vertex.remove_vertex", "Vertex.add_vertex", "Vertex.add_edge")


class DistributedPregelRunner(DistributedRunner, PregelRunner):
    def __init__(self, setup: RunSetup) -> None:
        self._is_marking = [False]
        super().__init__(setup)
        self._pull_from, self._pulled_edges = -1, self._pull_from  # so that every broadcast is stored
        # Mirrors are sent whole messages, not the operands of a formula. Uncombined ones are relayed.
        self._may_store_broadcasts &= not (self._declaration.formula or self._is_uncombined)
        #: The vertices that may have posted a broadcast.
        self._broadcasters = np.empty(0, np.uint32)
        self._was_dense = False
        self._stealer = WorkStealer()
        #: Every barrier's requests to change the graph, from which a checkpoint's graph is made again.
        self._history: list[list[Any]] = []
        self._relays = self._mode.native and self._may_broadcast and not self._declaration.merge

    def _may(self, *calls: str) -> bool:
        return not self._mode.native or any(read.endswith(calls) for read in self._program.attributes_read)

    def _sides(self) -> Iterable[Direction]:
        return ("in", "out") if self._may(*_CHANGES) else walked_by(self._program.attributes_read)

    def needs(self) -> EdgeNeeds:
        needs = super().needs()
        if self._may(*_CHANGES):
            return needs._replace(fields=EdgeFields(frozenset(self._store.edge_columns), has_positions=True))
        return needs

    def join(self, local: LocalPartition) -> None:
        super().join(local)
        self._sends, self._changes = self._may(".send", *_CHANGES), self._may(*_CHANGES)
        self._inbound: tuple[Store, Mirrors, Any] | None = None

    def _snapshot_changes(self) -> Any:
        """No worker holds all the edges, so a snapshot has the requests that changed them."""
        return None if communicator().rank else self._history

    def _restore_changes(self, changes: Any) -> None:
        for requests in changes:
            self._apply_all(requests)
        self._frontier.keep(np.zeros(len(self._layout.index_of), np.bool_))

    def _forget_others(self) -> None:
        self._messages.drop(self._frontier.keep(self.local.placement.is_own))
        super()._forget_others()
        self._keep_counters()

    def gather_values(self) -> None:
        super().gather_values()
        self._keep_counters()

    def surviving_edges(self) -> np.ndarray | None:
        return self._changed.living_edges() if self._changed else None

    def _keep_counters(self) -> None:
        """Every worker sees every request, so this count is not to be added up."""
        self.counters.pop("ignored_additions", None)
        if self._changed:
            self.counters["ignored_additions"] = self._changed.ignored_additions

    def _compute_all(self) -> Contributions:
        is_combined = self._declaration.merge or (
            self._declaration.combines and self.local.placement.is_in_order and not self._relays
        )
        if not is_combined or (self._changed and self._declaration.has_combiner_method):
            return self._compute_in_order()
        contributions = super()._compute_all()
        if self.broadcast_edges:
            self._broadcasters, self._was_dense = self._active.copy(), bool(self._run.is_dense)
        if self._sends:
            self._send_inboxes()
        return contributions

    def _send_inboxes(self) -> None:
        inbox, is_own = self._messages.incoming, self.local.placement.is_own
        leaving = self._frontier.keep(is_own)
        if self._declaration.has_combiner_method:  # then this worker's own must take their turn by rank
            awake = self._frontier.peek()
            leaving = concatenate([leaving, awake[inbox.counts[awake] != 0]], np.uint32)

        def take_out(numbers: np.ndarray) -> Any:
            inbox.counts[numbers] = 0
            return inbox.frame.messages.export(numbers)

        for targets, messages in self.local.to_owners(leaving, take_out):
            slots = self._message_family.holding(messages, len(targets))
            self._messages.deliver([MessageBatch(targets.astype(np.uint32), slots, [0, len(targets)])])

    def _may_be_dense(self) -> bool:
        """No other worker may fill an inbox, and the frame of in-edges must be free for the inbound ones."""
        graph = self._graph
        is_free = isinstance(graph, NativeGraph) and "in" not in graph.walked
        return is_free and not (self._sends or self.local.placement.blocks)

    def _begin_dense(self) -> bool:
        """Workers need not agree on this, since they exchange the same broadcasts either way."""
        edges = self.broadcast_edges
        if not (self._may_be_dense() and edges > self._pulled_edges and super()._begin_dense()):
            return False
        self._mirror_broadcasts(edges, pulls=True)
        return True

    def _dense_blocks(self) -> list[slice]:
        store = self._inbound_edges()[0]
        edges: Any = self._graph.edges["in"]
        edges.offsets, edges.ends, edges.neighbors, _ = store.adjacency("in")
        return store.blocks("in")

    def _inbound_edges(self) -> tuple[Store, Mirrors, Any]:
        if self._inbound is None:
            store, mirrors = self.local.inbound(no_others=self._relays)
            graph = (
                NativeGraph(store, (), {}, has_edge_values=False) if self._mode.native else PlainGraph(store)
            )
            self._inbound = store, mirrors, graph
        return self._inbound

    def _deliver_broadcasts(self) -> None:
        store, _, graph = self._inbound_edges()
        edges, self.broadcast_edges = self.broadcast_edges, 0
        is_shared, can_pull = bool(self.local.placement.blocks), self._messages.can_pull
        can_pull = all(communicator().all_gather(can_pull)) if is_shared else can_pull
        pulls = edges > self._pulled_edges and can_pull
        senders = self._mirror_broadcasts(edges, pulls=pulls)
        if pulls:
            pull = partial(
                self._messages.pull,
                self._broadcast.pull,
                graph.neighbors("in"),
                all_posted=edges == self._arc_count,
            )
            if is_shared:
                self._stealer.pull(pull, self.local.placement, self._send_inboxes)
            else:
                pull(store.blocks("in"))
            self._messages.broadcasts.clear()
            self._goes_by_blocks = self._may_be_dense() and self._bounds is None
        else:
            self._active, self._bounds = np.sort(concatenate(senders, np.uint32)), None
            self._tasks = tasks_over(store.row_lengths("out").take(self._active))
            self._push_broadcasts(graph.neighbors("out"))
            if is_shared:
                self._send_inboxes()

    def _mirror_broadcasts(self, edges: int, *, pulls: bool) -> list[np.ndarray]:
        """Exchange broadcasts that go along so many `edges`. Unless it `pulls`, returns their senders."""
        posted, values = self._messages.broadcasts.posted, self._messages.broadcasts.messages
        mirrors, is_shared = self._inbound_edges()[1], bool(self.local.placement.blocks)
        all_posted = edges == self._arc_count and not self._changed
        own = self._broadcasters[:0] if pulls and (is_shared or all_posted) else self._posted_broadcasters()
        senders, self._broadcasters = [own], self._broadcasters[:0]
        if is_shared:
            if pulls:
                self._all_gather_broadcasts(posted, values)
            return senders
        send = self.local.lists_of(mirrors).send if all_posted else partial(mirrors.send, own)
        for numbers, messages in send(values.export):
            values.store(numbers, messages)
            if not (pulls and all_posted):
                posted[numbers.astype(np.intp)] = 1
            senders += [] if pulls else [numbers.copy()]
        return senders

    def _posted_broadcasters(self) -> np.ndarray:
        posted = np.asarray(self._messages.broadcasts.posted)
        if self._was_dense:  # It has not listed its vertices.
            return positions_where(len(posted), posted.__getitem__, np.uint32)
        return self._broadcasters[posted.take(self._broadcasters) != 0]

    def _all_gather_broadcasts(self, posted: np.ndarray, messages: Slots) -> None:
        """Every worker may pull any block. Blocks are runs of numbers, so these need no gathering."""
        placement = self.local.placement
        own = compress(placement.blocks, placement.owner_of_part == communicator().rank)
        sent = ((rows, posted[rows].copy(), messages.export(rows)) for rows in own)
        for rows, flags, exported in communicator().others(communicator().all_gather_streams(sent)):
            posted[rows] = flags
            messages.store(rows, exported)

    def _spill(self) -> Spill:
        spill, is_marking = super()._spill(), self._is_marking
        return lambda outgoing: not is_marking[0] and spill(outgoing)

    def _compute_in_order(self) -> Contributions:
        relays, run = self._relays and not self._changed, self._run
        _, mirrors, graph = self._inbound_edges() if relays else (None, None, None)
        windows, contributions = windows_of(self.local.shard), Contributions()

        def compute(context: ThreadContext, task: slice) -> list[tuple[int, SentMessages]]:
            self._compute_task(context, task)
            numbers, batch = self._active[task], context.buffers["outgoing"].take()
            return list(address_messages(numbers, batch, self.local.placement, mirrors, windows))

        def sent() -> Iterator[tuple[int, SentMessages]]:
            for span in spans(len(self._tasks), 4 * current_engine().workers):
                for addressed, partials in self._mode.map(
                    partial(self._in_context, compute), self._tasks[span]
                ):
                    contributions.extend(partials)
                    yield from addressed

        self._is_marking[0], run.marks_senders, run.relays = True, 1, int(relays)
        streams = communicator().all_to_all(sent())
        self._is_marking[0], run.marks_senders, run.relays = False, 0, 0
        outbox, outgoing = self._outbox, SendBuffer(self._message_family, self._mode, self._outbox.spill)
        outbox.partitions = self._layout.partitions
        edges = self._graph.edges["out"] if graph is None else graph.neighbors("out")
        outbox.clear()
        for _ in replay(streams, outgoing, self._message_family, self._layout.number_of, edges, self._mode):
            self._deliver(outbox.take(outgoing, is_alone=False))
            if self._messages.can_flush:
                outbox.clear()
        return contributions

    def _handle_requests(self) -> None:
        """Every worker receives every request, so all agree on the vertices and the places of new edges."""
        if not self._changes:
            return
        found = communicator().all_gather((self._has_requests(), self.broadcast_edges))
        if any(has_requests for has_requests, _ in found):
            self.broadcast_edges = sum(edges for _, edges in found)
            exported = [part.export(self.positions_of) for part in self._take_requests()]
            self._apply_all(list(chain(*communicator().all_gather_streams(exported))))
        if self._changed:
            self._frontier.keep(self.local.placement.is_own)

    def _apply_all(self, parts: list[Any]) -> None:
        self._history.append(parts := deepcopy(parts))  # what was received would pin the object store
        families = {"new_values": self.values.family}
        if self.edge_state:
            families["new_edge_values"] = self.edge_state.family
        self._apply([ThreadRequests.from_export(part, families, self._local_edges) for part in parts])

    def _make_room(self, changed: Topology) -> None:
        super()._make_room(changed)
        if len(changed.layout.index_of) > len(self.local.placement.part_of):
            self.local = replace(self.local, placement=self.local.placement.grown(changed.layout))

    def _wake_all(self) -> None:
        super()._wake_all()
        if self._changed:
            self._frontier.keep(self._changed.alive)

    def _owned(self) -> np.ndarray:
        own = super()._owned()
        return own[self._changed.alive[own]] if self._changed else own

    def _ends(self) -> list[np.ndarray]:
        return self._changed.ends if self._changed else super()._ends()
