"""Carries out a vertex program's supersteps on all threads."""

import weakref
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from shoal.graph.engine.edge_state import NoEdgeState
from shoal.graph.engine.graph_frames import read_from
from shoal.graph.engine.pregel import kernels, message_kernels
from shoal.graph.engine.pregel.message_store import BroadcastValues, Delivery, MessageStore
from shoal.graph.engine.pregel.requests import REQUEST, Asked, Requests
from shoal.graph.engine.pregel.topology import Topology
from shoal.graph.engine.runner import Orders, ProgramRunner, Remains, Report, Setup, Snapshot
from shoal.graph.engine.thread_context import Contributions, ThreadContext
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.primitives.outbox import Outbox
from shoal.graph.primitives.send_buffer import MessageBatch, SendBuffer, Spill
from shoal.graph.storage.store import Direction
from shoal.graph.tuning import tuning
from shoal.jit.program import NativeProgram
from shoal.jit.slots import SlotFamily
from shoal.runtime.memory.pieces import evicting, padded, searchsorted, total


class PregelRunner(ProgramRunner):
    def __init__(self, setup: Setup) -> None:
        store, program, declaration, _ = setup
        native = isinstance(program, NativeProgram)
        self._messages = SlotFamily(declaration.message, native=native, merge=declaration.merge)
        self._may_post = bool(declaration.merge) and (not native or "send_to_neighbors" in program.names)
        # These come before the other arrays, since they gain most from being in memory.
        notices = BroadcastValues.of(self._messages, store.vertex_count * self._may_post)
        super().__init__(setup, store.layout.out_degree)
        mode, self._outbox = self._mode, Outbox()
        self._mail = MessageStore(store.vertex_count, notices, self._delivery(), self._frontier.awake, mode)
        has_arrays = mode.native and declaration.value.array_count
        self._compute = kernels.compute_with_arrays if has_arrays else kernels.compute
        self._noticed_edges = self._sent = 0
        self._arc_count = total(self._layout.out_degree)
        self._pull_from = tuning.get().pull_share * self._arc_count
        self._broadcasts = True
        #: The graph, once the program has changed it.
        self._changed: Topology | None = None
        self._assemble(
            {
                "combines": int(declaration.combines),
                "posts_notices": 0,
                "marks_senders": 0,
                "relays": 0,
                "inbox": self._mail.opened.frame,
                "notices": self._mail.notices,
            }
        )

    @property
    def ids(self) -> IdDictionary:
        return self._changed.ids() if self._changed else self._store.ids

    def remains(self) -> Remains:
        return Remains(*self._changed.as_store()) if self._changed else super().remains()

    def snapshot(self) -> Snapshot:
        if self._noticed_edges:  # the next superstep would begin with this anyway
            self._deliver_notices()
        messages = self._mail.snapshot(self._owned())
        return super().snapshot() | {"messages": messages, "changes": self._snapshot_changes()}

    def restore(self, snapshots: list[Snapshot]) -> None:
        if changes := snapshots[0]["changes"]:
            self._restore_changes(changes)
        super().restore(snapshots)
        self._mail.restore(
            [(part["numbers"], part["arrays"]["counts"], part["messages"]) for part in snapshots]
        )
        if self._changed:
            self._follow(self._changed)

    def _vertex_arrays(self) -> dict[str, np.ndarray]:
        return super()._vertex_arrays() | {"counts": self._mail.incoming.counts}

    def _snapshot_changes(self) -> Any:
        return self._changed and self._changed.snapshot()

    def _restore_changes(self, changes: Any) -> None:
        self._changed = Topology(self._store)
        self._changed.restore(changes)
        self._make_room(self._changed)

    def _round(self, orders: Orders) -> Report:
        if self._noticed_edges:
            self._deliver_notices()
        self._prepare(orders)
        contributions = self._run_tasks(partial(self._call, "compute", self._compute))
        self._settle_edges()
        if self._has_requests():
            self._change_graph()
        if self._changed:
            self.counters["dropped_messages"] += self._mail.drop(self._frontier.keep(self._changed.alive))
        return Report(bool(self._noticed_edges) or not self._frontier.is_empty(), contributions)

    def _message_count(self) -> int:
        return self._sent + self._noticed_edges

    def _lane_fields(self) -> dict[str, Any]:
        families = {
            "requests": SlotFamily(REQUEST, native=self._mode.native),
            "new_values": self.values.family,
        }
        if self.edge_state:
            families["new_edge_values"] = self.edge_state.family
        logs = {name: SendBuffer(family, self._mode) for name, family in families.items()}
        logs["log"] = SendBuffer(self._messages, self._mode, self._spill())
        return logs if self._mode.native else {"new_edge_values": NoEdgeState(), **logs}

    def _spill(self) -> Spill:
        return self._outbox.spill

    def _compile(self, lane: ThreadContext) -> None:
        program = self._program
        program.compile(self._compute, program, lane.frame, self._active)
        if self._declaration.has_combiner_method:
            shared = (program, lane.state, self._mail.incoming.frame, self._frontier.awake)
            program.compile(message_kernels.combine_by_method, *shared, *lane.logs["log"].take()[:2], 0, 0)
        self._broadcasts = "send_to_neighbors" in read_from(program.attributes_read, "Vertex")

    def _has_acted(self) -> bool:
        return bool(self._noticed_edges) or not self._frontier.is_empty() or self._has_requests()

    def _has_requests(self) -> bool:
        return any(lane.logs["requests"].frame.count for lane in self._idle_lanes)

    def _wake_all(self) -> None:
        super()._wake_all()
        if self._changed:
            self._frontier.keep(self._changed.alive)

    def _prepare(self, orders: Orders) -> int:
        work, self._sent = super()._prepare(orders), 0
        self._mail.open([self._active[task] for task in self._tasks])
        if not self._declaration.merge:  # then the order of messages shows, so vertices run in order of id
            self._order_by_id()
        if self._broadcasts:
            # Broadcasts that are sure to be pushed may as well be pushed at once.
            posts_notices = self._may_post and work > self._pull_from and not self._changed
            self._run.posts_notices = int(posts_notices)
            if not posts_notices:
                self._graph.neighbors("out")
        self._run.inbox = self._mail.opened.frame
        return work

    def _order_by_id(self) -> None:
        active, layout = self._active, self._layout
        cuts = (
            [0, len(active)] if self._bounds is None else searchsorted(active, self._bounds.astype(np.uint32))
        )
        for start, stop in evicting(pairwise(cuts)):
            active[start:stop] = layout.number_of[np.sort(layout.index_of[active[start:stop]])]

    def _change_graph(self) -> None:
        if self._noticed_edges:  # they go along the edges that the sender saw
            self._deliver_notices()
        self._apply(self._asked(self._topology()))

    def _topology(self) -> Topology:
        if self._changed is None:
            self._changed = Topology(self._store)
            self.counters |= {"dropped_messages": 0}
            if self.edge_state:
                self.edge_state.use(None)
        return self._changed

    def _asked(self, changed: Topology) -> list[Asked]:
        parts = [Asked.taken_from(lane.logs, self._layout.index_of) for lane in self._idle_lanes]
        return [part.with_removed_edges(changed.positions_at) for part in parts]

    def _apply(self, asked: list[Asked]) -> None:
        changed, run, requests = self._topology(), self._run, Requests(asked)
        added = changed.apply(requests, f"{self._declaration.name}, in superstep {run.superstep},")
        self.counters["ignored_additions"] = changed.ignored_additions

        self._make_room(changed)
        requests.copy_values("new_values", added.vertex_requests, self.values, added.numbers)
        self._frontier.wake(added.numbers)
        if self.edge_state:
            self.edge_state.grow(added.positions.stop)
            requests.copy_edge_values(added.edge_requests, self.edge_state.values, added.positions)
        self._follow(changed)

    def _make_room(self, changed: Topology) -> None:
        if (capacity := len(changed.layout.index_of)) > len(self._layout.index_of):
            self.values = self._run.values = self.values.grown(capacity)
            self._mail.grow(capacity)
            self._frontier.grow(padded(changed.layout.out_degree, capacity))
        self._layout = changed.layout

    def _follow(self, changed: Topology) -> None:
        run, layout = self._run, changed.layout
        self._graph.follow(changed)
        run.out_edges, run.in_edges = self._graph.edges["out"], self._graph.edges["in"]
        run.index_of, run.number_of = layout.index_of, layout.number_of
        run.out_degree, run.in_degree = layout.out_degree, layout.in_degree
        run.vertex_count, run.index_count = changed.vertex_count, changed.index_count
        run.weighted, run.first_added_edge = int(changed.is_weighted), len(self._store.edges)

    def _deliver_notices(self) -> None:
        edges, self._noticed_edges = self._noticed_edges, 0
        if edges > self._pull_from and self._mail.can_pull:
            self._mail.pull(self._graph.neighbors("in"), self._store.blocks("in"), edges == self._arc_count)
            self._mail.take_down_notices()
        else:
            self._push_notices(self._graph.neighbors("out"))

    def _push_notices(self, edges: Any) -> None:
        push, notices = partial(self._mode.call, message_kernels.push), self._mail.notices
        self._run_tasks(lambda lane, senders: push(lane.frame.log, notices, edges, senders), "out")

    def _run_tasks(
        self, work: Callable[[ThreadContext, np.ndarray], None], *directions: Direction
    ) -> Contributions:
        """What `work` sends is delivered in waves of bounded size, where that saves memory."""
        outbox, is_alone = self._outbox, len(self._tasks) == 1 and self._bounds is None
        outbox.partitions = self._layout.partitions
        contributions: Contributions = []

        def run_task(task: slice) -> tuple[list[MessageBatch], int, Contributions]:
            lane = self._borrow_lane()
            work(lane, self._active[task])
            parcels = outbox.take(lane.logs["log"], is_alone=is_alone)
            noticed_edges, lane.state.noticed_edges = lane.state.noticed_edges, 0
            outcome = parcels, noticed_edges, lane.take_contributions()
            self._idle_lanes.append(lane)
            return outcome

        until = outbox.is_full if len(self._tasks) > 1 and self._mail.takes_waves else bool
        overlapped, done = self._reading_ahead(run_task, *directions), 0
        while done < len(self._tasks):
            outcomes = self._mode.map(overlapped, self._tasks[done:], until=until)
            done += len(outcomes)
            outbox.clear()
            self._deliver([parcel for parcels, _, _ in outcomes for parcel in parcels])
            for _, noticed_edges, partials in outcomes:
                self._noticed_edges += noticed_edges
                contributions += partials
            del outcomes  # or this wave's parcels would last through the next
        return contributions

    def _deliver(self, parcels: list[MessageBatch]) -> None:
        self._mail.deliver(parcels)
        self._sent += sum(int(it.starts[-1]) for it in parcels)

    def _delivery(self) -> Delivery | None:
        if not self._declaration.has_combiner_method:
            return partial(self._mode.call, message_kernels.combine) if self._declaration.merge else None
        itself = weakref.proxy(self)  # or the run's arrays would last until the collector runs
        return lambda *arguments: itself._combine_by_method(*arguments)

    def _combine_by_method(self, *arguments: Any) -> None:
        lane = self._borrow_lane()
        try:
            self._mode.call(message_kernels.combine_by_method, self._program, lane.state, *arguments)
        except Exception as error:
            raise self._blame("combiner", lane, error) from error
        self._idle_lanes.append(lane)
