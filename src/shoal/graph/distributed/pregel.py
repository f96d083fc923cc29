"""A vertex program's supersteps on one worker of a group.

| Messages | Between workers |
|---|---|
| Combined, along edges | They are delivered to the inboxes of ghosts, which then go to their owners |
| Combined, to any id | They are combined by receiver, and go to its owner with its global index |
| Broadcast, under a built-in combiner | The value goes once to each mirror, which pulls or pushes it |
| In order of sender | See `in_order` |
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from shoal.graph.distributed.edge_shuffle import EdgeFields
from shoal.graph.distributed.in_order import (
    SentMessages,
    TaskMessages,
    address_messages,
    address_through_keepers,
    replay,
)
from shoal.graph.distributed.local_partition import EdgeNeeds, LocalPartition
from shoal.graph.distributed.runner import DistributedRunner, Report
from shoal.graph.distributed.sharded_slots import Keyed, joined
from shoal.graph.engine.graph_frames import NativeGraph, walked_by
from shoal.graph.engine.pregel import message_kernels
from shoal.graph.engine.pregel.message_store import Inbox
from shoal.graph.engine.pregel.runner import PregelRunner
from shoal.graph.engine.runner import ProgramRunner, RunSetup, Snapshot, VertexTask, integers_in
from shoal.graph.engine.thread_context import Contributions, ThreadContext
from shoal.graph.primitives.send_buffer import MessageBatch, SendBuffer, Spill
from shoal.graph.primitives.vertex_subset import VertexSubset
from shoal.graph.storage.csr import tasks_over
from shoal.graph.storage.layout import Ranges
from shoal.graph.storage.store import Direction
from shoal.graph.tuning import tuning
from shoal.jit.indexes import LocalIndex
from shoal.jit.program import NativeProgram
from shoal.runtime.engine import current_engine
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import concatenate, fill, padded, positions_where
from shoal.runtime.serialize.pickling import pack, unpack
from shoal.runtime.threads import spans

#: Up to so many messages of different tasks are combined before they travel.
_MOST_COMBINED = 1 << 20


def may_call(program: Any, *calls: str) -> bool:
    is_known = isinstance(program, NativeProgram)
    return not is_known or any(read.endswith(calls) for read in program.attributes_read)


class DistributedPregelRunner(DistributedRunner, PregelRunner):
    def __init__(self, setup: RunSetup) -> None:
        self._is_marking = [False]
        super().__init__(setup)
        self._pull_from = -1  # so that every broadcast is stored
        # Mirrors are sent whole messages, not the operands of a formula. Uncombined ones are relayed.
        self._may_store_broadcasts &= self._may_broadcast and not self._declaration.formula
        self._may_store_broadcasts &= not self._is_uncombined
        self._relays = self._mode.native and self._may_broadcast and not self._declaration.merge
        self._sends_to_ids = may_call(self._program, "Vertex.send")
        #: The vertices that may have posted a broadcast, if they are listed.
        self._broadcasters: np.ndarray | None = None
        self._has_flagged_ghosts = False
        #: By the start of each task, how many messages `Vertex.send` has sent, and what they combine to.
        self._addressed: dict[int, tuple[int, Keyed]] = {}
        self._inbound: Any = None

    def _work_of_receivers(self, setup: RunSetup) -> np.ndarray:
        """Ghosts have inboxes only if messages are combined in them."""
        store, program, declaration, *_ = setup
        may_push = declaration.merge and not self._may_store_broadcasts
        posts = may_call(program, "Edge.send", *["send_to_neighbors"] * bool(may_push)) or declaration.formula
        self._posts_to_ghosts, degrees = bool(declaration.combines and posts), store.layout.out_degree
        return padded(degrees, store.local_count) if self._posts_to_ghosts else degrees

    @property
    def _receiver_partitions(self) -> Ranges:
        return self._store.local_partitions if self._posts_to_ghosts else self._layout.partitions

    def _sides(self) -> Iterable[Direction]:
        sides = walked_by(self._program.attributes_read)
        if self._may_broadcast:
            sides.add("in" if self._may_store_broadcasts or self._relays else "out")
        return sides

    def needs(self) -> EdgeNeeds:
        needs = super().needs()
        if needs.sides != {"in"} or walked_by(self._program.attributes_read):
            return needs
        return needs._replace(fields=EdgeFields(), only_broadcasts=True)

    def join(self, local: LocalPartition) -> None:
        super().join(local)
        self._own_arc_count, self._arc_count = (
            self._arc_count,
            sum(communicator().all_gather(self._arc_count)),
        )
        self._pulled_edges = tuning.get().pull_share * self._arc_count

    def _vertex_arrays(self) -> dict[str, np.ndarray]:
        return ProgramRunner._vertex_arrays(self)

    def snapshot(self) -> Snapshot:
        if self.broadcast_edges:  # the next superstep would begin with this anyway
            self._deliver_broadcasts()
        targets, messages = self._messages.as_sent()
        indexes = self._saved_indexes(self._store.global_indexes(targets))
        return super().snapshot() | {"messages": (indexes, messages), "by blocks": self._goes_by_blocks}

    def restore(self, snapshots: list[Snapshot]) -> None:
        super().restore(snapshots)
        self._goes_by_blocks = any(part["by blocks"] for part in snapshots)
        saved = [part["messages"] for part in snapshots]
        for targets, messages, _ in self._send_saved(self._message_family, saved):
            self._receive(targets, messages)

    def _receive(self, targets: np.ndarray, messages: Any) -> None:
        slots = self._message_family.holding(messages, len(targets))
        self._messages.deliver([MessageBatch(targets.astype(LocalIndex), slots, [0, len(targets)])])

    def _run_tasks(self, work: VertexTask, *directions: Direction) -> Contributions:
        """For the initial values. What is sent then is an error, and stays in its buffer to be found."""
        self._is_marking[0], self._run.relays = True, int(self._relays)
        contributions = ProgramRunner._run_tasks(self, work, *directions)
        self._is_marking[0], self._run.relays = False, 0
        return contributions

    def _has_acted(self) -> bool:
        return super()._has_acted() or any(
            context.state.broadcast_edges or context.frame.outgoing.count or context.frame.addresses.count
            for context in self._idle_contexts
        )

    def _compute_all(self) -> Contributions:
        keeps_order = self.local.placement.parts.is_in_order and not (self._relays or self._sends_to_ids)
        if not (self._declaration.merge or (self._declaration.combines and keeps_order)):
            return self._compute_in_order()
        contributions = self._send_from_tasks(self._compute_and_address)
        if self._run.is_dense:
            assert self._spare
            if self._has_flagged_ghosts:  # The kernel clears the flags of the own vertices.
                fill(self._spare[0].posted[self._store.own_count :], lambda _: 0)
            if self._spare_count < self._store.local_count:
                self._copy_broadcasts_back()
            self._broadcasters = None
        else:
            posted = self._messages.broadcasts.posted
            active = self._active if self.broadcast_edges else self._active[:0]
            self._broadcasters = active[posted.take(active) != 0]
        if self._posts_to_ghosts:
            self._send_inboxes()
        if self._sends_to_ids:
            self._send_addressed()
        return contributions

    @property
    def _spare_count(self) -> int:
        """Where there are many ghosts, a second slot for each costs more than copying the own vertices'."""
        store, can_copy = self._store, self._mode.native and self._declaration.message.is_scalar
        return store.own_count if can_copy and 2 * store.ghost_count > store.own_count else store.local_count

    def _copy_broadcasts_back(self) -> None:
        """After a dense superstep, into the set that it pulled from, which alone has room for the ghosts."""
        assert self._spare
        written, (pulled, flags) = self._messages.broadcasts, self._spare
        for own, local in zip(written.arrays(), pulled.arrays(), strict=True):
            fill(local[: len(own)], own.__getitem__)
        self._messages.broadcasts, self._spare, self._run.broadcasts = pulled, (written, flags), pulled.frame

    def _send_inboxes(self) -> None:
        inbox, leaving = self._messages.incoming, self._take_awake_ghosts()
        if self._declaration.has_combiner_method:  # then this worker's own must take their turn by rank
            awake = self._frontier.peek()
            leaving = concatenate([awake[inbox.counts[awake] != 0], leaving], LocalIndex)

        def take_out(numbers: np.ndarray) -> Any:
            inbox.counts[numbers] = 0
            return inbox.frame.messages.export(numbers)

        for targets, messages in self.local.mirrors.to_owners(leaving, take_out):
            self._receive(targets, messages)

    def _compute_and_address(self, context: ThreadContext, task: slice) -> None:
        self._compute_task(context, task)
        if count := context.buffers["addresses"].frame.count:
            indexes = integers_in(context.buffers["addresses"].take()).copy()
            messages = context.buffers["addressed"].take().messages.export(slice(0, count))
            self._addressed[task.start] = count, self._combined_by_index(indexes, messages)

    def _combined_by_index(self, indexes: np.ndarray, exported: Any) -> Keyed:
        """One message for each receiver, by the built-in combiner."""
        receivers, slots = np.unique(indexes, return_inverse=True)
        if len(receivers) == len(indexes):
            return indexes, exported
        family, mode = self._message_family, self._mode
        inbox, woken = (
            Inbox(len(receivers), family, True, mode),
            VertexSubset(receivers * 0, native=mode.native),
        )
        batch = slots.astype(LocalIndex), family.holding(exported, len(indexes)), 0, len(indexes)
        mode.call(message_kernels.combine, inbox.frame, woken.awake, *batch)
        return receivers, inbox.frame.messages.export(slice(None))

    def _send_addressed(self) -> None:
        family, tasks = (
            self._message_family,
            [self._addressed.pop(start) for start in sorted(self._addressed)],
        )
        indexes, slots = joined(family, [combined for _, combined in tasks])
        self._sent += sum(count for count, _ in tasks)
        if len(tasks) > 1 and len(indexes) <= _MOST_COMBINED:
            indexes, slots = joined(family, [self._combined_by_index(indexes, slots.export(slice(None)))])
        for targets, messages in self.local.placement.send(indexes, slots.export):
            self._receive(targets, messages)

    def exchange(self, report: Report) -> list[Report]:
        """The broadcasts go to the mirrors with the report, so that most supersteps take one collective."""
        if not self._may_store_broadcasts:
            return super().exchange(report)
        group, mirrors, store = communicator(), self.local.mirrors, self._store
        posted, values = self._messages.broadcasts.posted, self._messages.broadcasts.messages
        # If workers also hold out-edges, some of their ghosts have no edge to broadcast along.
        all_send = self.broadcast_edges == self._own_arc_count and not (
            store.directed and "out" in store.sides
        )
        if self._broadcasters is None and not all_send:
            self._broadcasters = positions_where(store.own_count, posted.__getitem__, LocalIndex)
        first, *later = (
            mirrors.rounds_of_all(values.export)
            if all_send
            else [mirrors.updates(self._broadcasters, values.export)]
        )
        # The report's arrays may yet change.
        head = pack((report, self.broadcast_edges, len(later)), "a report", snapshot=True)
        heads = ((rank, head) for rank in range(group.size))
        streams: list[Iterator[Any]] = group.all_to_all(chain[Any](heads, first))
        reports, edges, later_counts = zip(*(unpack(next(stream)) for stream in streams), strict=True)
        later += [iter(())] * (max(later_counts) - len(later))
        rounds = chain([streams], map(group.all_to_all, later))
        self.broadcast_edges = sum(edges)
        self._has_flagged_ghosts = self.broadcast_edges != self._arc_count
        senders = [self._broadcasters] if self.broadcast_edges <= self._pulled_edges else [None]
        for ghosts, messages in chain.from_iterable(map(mirrors.arrivals, rounds)):
            values.store(ghosts, messages)
            if self._has_flagged_ghosts:
                posted[ghosts] = 1
            senders.append(None if isinstance(ghosts, slice) or senders[0] is None else ghosts)
        listed = [some for some in senders if some is not None]
        self._broadcasters = concatenate(listed, LocalIndex) if len(listed) == len(senders) else None
        return list(reports)

    def _begin_dense(self) -> bool:
        """Workers need not agree on this, since they exchange the same broadcasts either way."""
        return self._may_be_dense and self.broadcast_edges > self._pulled_edges and super()._begin_dense()

    @property
    def _may_be_dense(self) -> bool:
        """It has no inbox for other workers to fill."""
        return not (self._posts_to_ghosts or self._sends_to_ids)

    def _deliver_broadcasts(self) -> None:
        """Those of the ghosts have arrived, so this is no collective."""
        store, broadcasts = self._store, self._messages.broadcasts
        edges, self.broadcast_edges = self.broadcast_edges, 0
        if edges > self._pulled_edges and self._messages.can_pull:
            inward = self._graph.neighbors("in")
            self._messages.pull(self._broadcast.pull, inward, store.blocks("in"), edges == self._arc_count)
            broadcasts.clear()
            self._goes_by_blocks = self._may_be_dense and self._bounds is None
            return
        if not self._has_flagged_ghosts:
            fill(broadcasts.posted[store.own_count :], lambda _: 1)
        senders = self._broadcasters
        if senders is None or not self._has_flagged_ghosts:
            senders = positions_where(store.local_count, broadcasts.posted.__getitem__, LocalIndex)
        rows, self._active, self._bounds = store.inbound(), senders, None
        self._tasks = tasks_over(take(rows.ends, senders) - take(rows.starts, senders))
        self._push_broadcasts(self._inbound_edges())

    def _inbound_edges(self) -> Any:
        """A frame of `LocalStore.inbound`. It has the type of the others, and so shares their kernels."""
        if self._inbound is None:
            offsets, ends, neighbors, _ = self._store.inbound()
            edges = self._inbound = (
                NativeGraph(self._store, (), {}, has_edge_values=False).edges["out"]
                if self._mode.native
                else self._mode.frame(dict.fromkeys(("offsets", "ends", "neighbors")))
            )
            edges.offsets, edges.ends, edges.neighbors = offsets, ends, neighbors
        return self._inbound

    def _spill(self) -> Spill:
        spill, is_marking = super()._spill(), self._is_marking
        return lambda outgoing: not is_marking[0] and spill(outgoing)

    def _compute_in_order(self) -> Contributions:
        run, local, contributions = self._run, self.local, Contributions()
        # Otherwise the keepers must be asked, which is a collective and so waits for all tasks.
        knows_owners = local.placement.is_computed or not self._sends_to_ids

        def compute(context: ThreadContext, task: slice) -> Any:
            self._compute_task(context, task)
            sent = TaskMessages.taken(context, self._active[task], self._store.global_of)
            if not knows_owners:
                return sent.copied()
            is_computed = local.placement.is_computed
            owners = (
                local.placement.owners(sent.indexes) if is_computed else local.mirrors.owners(sent.numbers)
            )
            return list(address_messages(sent, owners, local))

        def outcomes() -> Iterator[Any]:
            for span in spans(len(self._tasks), 4 * current_engine().workers):
                for outcome, partials in self._mode.map(
                    partial(self._in_context, compute), self._tasks[span]
                ):
                    contributions.extend(partials)
                    yield outcome

        self._is_marking[0], run.marks_senders, run.relays = True, 1, int(self._relays)
        addressed = outcomes() if knows_owners else address_through_keepers(list(outcomes()), local)
        streams = communicator().all_to_all(chain.from_iterable(addressed))
        self._is_marking[0], run.marks_senders, run.relays = False, 0, 0
        self._replay(streams)
        return contributions

    def _replay(self, streams: list[Iterator[SentMessages]]) -> None:
        outbox, outgoing = self._outbox, SendBuffer(self._message_family, self._mode, self._outbox.spill)
        outbox.partitions = self._layout.partitions
        edges = self._inbound_edges() if self._relays else self._graph.edges["out"]
        outbox.clear()
        for _ in replay(streams, outgoing, self._message_family, self.local, edges, self._mode):
            self._deliver(outbox.take(outgoing, is_alone=False))
            if self._messages.can_flush:
                outbox.clear()
