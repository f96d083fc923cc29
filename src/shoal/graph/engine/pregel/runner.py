"""Carries out a vertex program's supersteps on all threads."""

import weakref
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal.errors import ProgramError
from shoal.graph.engine.edge_state import NoEdgeState
from shoal.graph.engine.graph_frames import read_from
from shoal.graph.engine.pregel import kernels, message_kernels
from shoal.graph.engine.pregel.broadcasts import Broadcasts, broadcast_kernels
from shoal.graph.engine.pregel.calls import COMBINING, caller
from shoal.graph.engine.pregel.message_store import MessageStore, Receiver
from shoal.graph.engine.pregel.requests import REQUEST, Requests, ThreadRequests
from shoal.graph.engine.runner import (
    FinalGraph,
    ProgramRunner,
    RunSetup,
    Snapshot,
    SuperstepInput,
    VertexTask,
)
from shoal.graph.engine.thread_context import Contributions, ThreadContext
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.primitives.outbox import Outbox
from shoal.graph.primitives.send_buffer import MessageBatch, SendBuffer, Spill
from shoal.graph.program.views import SCRATCH_SLOTS
from shoal.graph.storage.layout import Ranges
from shoal.graph.storage.store import Direction
from shoal.graph.tuning import tuning
from shoal.jit.kinds import declared_kind
from shoal.jit.program import NativeProgram
from shoal.jit.slots import SlotFamily
from shoal.runtime.lazy import LazyModule
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import evicting, padded, positions_where, searchsorted, total

if TYPE_CHECKING:
    from shoal.graph.engine.pregel import topology
else:
    topology = LazyModule("shoal.graph.engine.pregel.topology")

_Sender = Callable[[ThreadContext, slice], None]
#: A task's batches, the number of edges that its stored broadcasts will go along, and what it aggregated.
_Outcome = tuple[tuple[list[MessageBatch], int], Contributions]


class PregelRunner(ProgramRunner):
    def __init__(self, setup: RunSetup) -> None:
        store, program, declaration, *_ = setup
        native = isinstance(program, NativeProgram)
        merge = "sum" if declaration.late_combiner == "sum" else declaration.merge
        self._message_family = SlotFamily(declaration.message, native=native, merge=merge)
        self._is_uncombined = not declaration.combines
        self._may_store_broadcasts = not declaration.has_combiner_method and (
            not native
            or "send_to_neighbors" in program.names
            or bool(declaration.formula)
            or program.is_edited
        )
        gathers = self._may_store_broadcasts and not self._is_uncombined
        self._new_broadcasts = partial(Broadcasts, self._message_family, formula=declaration.formula)
        # These come before the other arrays, since they gain most from being in memory.
        broadcasts = self._new_broadcasts(store.local_count * gathers)
        work = self._work_of_receivers(setup)
        super().__init__(setup, work)
        mode, self._outbox = self._mode, Outbox()
        self._messages = MessageStore(len(work), broadcasts, self._delivery(), self._frontier.awake, mode)
        self._reads_weights = bool(declaration.formula) and store.is_weighted
        self._broadcast = broadcast_kernels(declaration.formula, self._reads_weights)
        leaves_garbage = declaration.value.has_packed or declaration.message.has_packed
        needs_barriers = (
            declaration.has_master or declaration.aggregators or declaration.edge or leaves_garbage
        )
        self._may_run_on = mode.native and bool(declaration.merge) and not needs_barriers
        self._compute = kernels.compute_kernel(
            caller(declaration, native=mode.native),
            declaration.combines,
            self._broadcast.gather if gathers else None,
            self._may_run_on,
        )
        #: The other set of broadcasts and of the frontier's flags, once there has been a dense superstep.
        self._spare: tuple[Broadcasts, np.ndarray] | None = None
        #: The coming superstep follows a pull, and so has a task for each block of in-edges.
        self._goes_by_blocks = False
        self._ran: list[int] = []
        self._arc_count = total(self._layout.out_degree)
        self._pull_from = tuning.get().pull_share * self._arc_count
        self._may_broadcast = True
        #: The graph, once the program has changed it.
        self._changed: topology.Topology | None = None
        self._assemble(
            {
                "stores_broadcasts": 0,
                "is_uncombined": int(self._is_uncombined),
                "marks_senders": 0,
                "relays": 0,
                "inbox": self._messages.opened.frame,
                "broadcasts": broadcasts.frame,
                "thin": self._frontier.thin_frame(self._pull_from, native=mode.native),
                "row_count": store.vertex_count,
                "is_dense": 0,
                "is_scattered": 0,
                "all_posted": 0,
                "pulled": broadcasts.frame,
                "was_awake": self._frontier.flags,
            }
        )

    def _work_of_receivers(self, setup: RunSetup) -> np.ndarray:
        """For each number that a message may be posted to, how many edges it will walk."""
        return setup.store.layout.out_degree

    @property
    def _receiver_partitions(self) -> Ranges:
        return self._layout.partitions

    @property
    def ids(self) -> IdDictionary:
        return self._changed.ids() if self._changed else self._store.ids

    def final_graph(self) -> FinalGraph:
        return FinalGraph(*self._changed.as_store()) if self._changed else super().final_graph()

    def snapshot(self) -> Snapshot:
        if self.broadcast_edges:  # the next superstep would begin with this anyway
            self._deliver_broadcasts()
        messages, changes = self._messages.snapshot(), self._changed and self._changed.snapshot()
        own = {"messages": messages, "changes": changes, "by blocks": self._goes_by_blocks}
        return super().snapshot() | own

    def restore(self, snapshots: list[Snapshot]) -> None:
        if changes := snapshots[0]["changes"]:
            self._restore_changes(changes)
        super().restore(snapshots)
        self._goes_by_blocks = snapshots[0]["by blocks"]
        self._messages.restore(snapshots[0]["messages"])
        if self._changed:
            self._follow(self._changed)

    def _vertex_arrays(self) -> dict[str, np.ndarray]:
        return super()._vertex_arrays() | {"counts": self._messages.incoming.counts}

    def _restore_changes(self, changes: Any) -> None:
        self._changed = topology.Topology(self._store)
        self._changed.restore(changes)
        self._make_room(self._changed)

    def _superstep(self, step: SuperstepInput) -> Contributions:
        if self.broadcast_edges and not self._begin_dense():
            self._deliver_broadcasts()
        self._prepare(step)
        self._ran, clock = [], self._clock
        runs_on = len(self._tasks) == 1 and self._bounds is None and not self._run.stores_broadcasts
        runs_on = runs_on and self._may_run_on and not (self._changed or self._run.is_dense)
        runs_on = runs_on and not self._mode.may_be_unoptimised(self._compute)
        clock.last = step.superstep + step.more * runs_on
        clock.budget, clock.sent = 16 * tuning.get().block_size, 0
        contributions = self._compute_all()
        self._sent += clock.sent
        if self._run.is_dense:
            self._run.is_dense, self._tasks = 0, []
        self._settle_edges()
        self._handle_requests()
        if self._changed:
            removed = self._frontier.keep(self._changed.alive)
            receivers = np.count_nonzero(self._messages.incoming.counts[removed])
            dropped = self._messages.drop(removed)
            self.counters["dropped_messages"] += (
                int(receivers) if self._declaration.late_combiner else dropped
            )
        return contributions

    def _compute_all(self) -> Contributions:
        return self._send_from_tasks(self._compute_task)

    def _compute_task(self, context: ThreadContext, task: slice) -> None:
        # A kernel that runs on lists later frontiers where this one lies.
        for part in self._mode.calls_for(self._compute, task):
            self._ran.append(
                self._call("compute", self._compute, context, self._frontier.found, part.start, part.stop)
            )

    def _free_garbage(self) -> None:
        super()._free_garbage()
        if self._message_family.heap:
            self._message_family.heap.expire()

    def state_bytes(self) -> int:
        return super().state_bytes() + self._message_family.packed_bytes

    def _blame(self, method: str, context: ThreadContext, error: Exception) -> ProgramError:
        return super()._blame("combiner" if context.state.phase == COMBINING else method, context, error)

    def _active_count(self) -> int:
        return sum(self._ran)

    def _begin_dense(self) -> bool:
        """If it can, let each vertex pull just before it computes, with no inbox and no list of vertices."""
        messages, run = self._messages, self._run
        if (
            self._is_uncombined
            or self._sent
            or self.broadcast_edges <= self._pull_from
            or memory.is_streaming()
        ):
            return False
        if self._spare is None:
            size = sum(array.nbytes for array in (*messages.broadcasts.arrays(), self._frontier.flags))
            if size > memory.room() or not messages.can_pull:
                return False
            self._spare = (
                self._new_broadcasts(self._spare_count),
                memory.zeros(len(self._frontier.flags), np.uint8, is_table=True),
            )
        run.is_dense, run.all_posted, self.broadcast_edges = (
            1,
            int(self.broadcast_edges == self._arc_count),
            0,
        )
        return True

    @property
    def _spare_count(self) -> int:
        """How many vertices the second set of broadcasts has room for."""
        return self._store.local_count

    def _dense_blocks(self) -> list[slice]:
        """Load the in-edges that a dense superstep pulls along, and return its tasks."""
        self._graph.neighbors("in", weighted=self._reads_weights)
        return self._store.blocks("in")

    def _take_frontier(self) -> int:
        goes_by_blocks, self._goes_by_blocks, run = self._goes_by_blocks, False, self._run
        if not (run.is_dense or goes_by_blocks):
            return super()._take_frontier()
        self._tasks = self._dense_blocks()
        if run.is_dense:
            assert self._spare
            pulled, (self._messages.broadcasts, zeros) = self._messages.broadcasts, self._spare
            self._spare = pulled, self._frontier.swap_flags(zeros)
            run.broadcasts, run.pulled, run.was_awake = (
                self._messages.broadcasts.frame,
                pulled.frame,
                self._spare[1],
            )
            self._active = self._active[:0]
        else:  # The tasks of a dense superstep, so that a checkpoint changes no aggregator's rounding.
            self._active = self._frontier.take_all()
            starts = np.array([block.start for block in self._tasks], np.uint32)
            cuts = [*searchsorted(self._active, starts).tolist(), len(self._active)]
            self._tasks = [slice(start, stop) for start, stop in pairwise(cuts)]
        return self._arc_count + self._store.vertex_count

    def _context_fields(self) -> dict[str, Any]:
        families = {
            "requests": SlotFamily(REQUEST, native=self._mode.native),
            "new_values": self.values.family,
            # On a cluster, what `Vertex.send` sends and the global indexes of its receivers.
            "addressed": self._message_family,
            "addresses": SlotFamily(declared_kind(int), native=self._mode.native),
        }
        if self.edge_state:
            families["new_edge_values"] = self.edge_state.family
        buffers = {name: SendBuffer(family, self._mode) for name, family in families.items()}
        buffers["outgoing"] = SendBuffer(self._message_family, self._mode, self._spill())
        fields = {**buffers, "gathered": self._message_family.new(SCRATCH_SLOTS, np.empty)}
        return fields if self._mode.native else {"new_edge_values": NoEdgeState(), **fields}

    def _spill(self) -> Spill:
        return self._outbox.spill

    def _compile(self, context: ThreadContext) -> None:
        program = self._program
        program.compile(self._compute, program, context.frame, self._active, 0, 0)
        if self._declaration.has_combiner_method:
            shared = (program, context.state, self._messages.incoming.frame, self._frontier.awake)
            program.compile(
                message_kernels.combine_by_method, *shared, *context.buffers["outgoing"].take()[:2], 0, 0
            )
        elif self._declaration.merge and self._declaration.message.has_packed:  # They may have no order.
            inbox, awake, batch = (
                self._messages.incoming.frame,
                self._frontier.awake,
                context.buffers["outgoing"].take(),
            )
            program.compile(message_kernels.combine, inbox, awake, *batch[:2], 0, 0)
        read = read_from(program.attributes_read, "Vertex")
        self._may_broadcast = not read.isdisjoint({"send_to_neighbors", "_post_broadcast"})
        self._may_run_on &= "random" not in read  # Python makes each superstep's key.

    def _has_acted(self) -> bool:
        return self._has_work() or self._has_requests()

    def _has_requests(self) -> bool:
        return any(context.buffers["requests"].frame.count for context in self._idle_contexts)

    def _wake_all(self) -> None:
        super()._wake_all()
        if self._changed:
            self._frontier.keep(self._changed.alive)

    def _prepare(self, step: SuperstepInput) -> int:
        work, self._sent = super()._prepare(step), 0
        self._messages.open([self._active[task] for task in self._tasks])
        if not self._declaration.merge:  # then the order of messages shows, so vertices run in order of id
            self._order_by_id()
        if self._may_broadcast:
            # Broadcasts that are sure to be pushed may as well be pushed at once.
            stores_broadcasts = self._may_store_broadcasts and work > self._pull_from and not self._changed
            if self._is_uncombined or not stores_broadcasts:
                self._graph.neighbors("out")
            if self._is_uncombined and stores_broadcasts:
                stores_broadcasts = self._make_room_for_uncombined()
            self._run.stores_broadcasts = int(stores_broadcasts)
            self._run.is_scattered = int(
                self._mode.native and not stores_broadcasts and len(self._tasks) == 1
            )
        self._run.inbox = self._messages.opened.frame
        return work

    def _make_room_for_uncombined(self) -> bool:
        """Returns whether broadcasts are worth storing. A lone task delivers its messages with no sort."""
        if len(self._tasks) < 2 or not self._can_pull_uncombined():
            return False
        if not len(self._messages.broadcasts.posted):
            self._messages.broadcasts = self._new_broadcasts(self._store.vertex_count)
            self._run.broadcasts = self._messages.broadcasts.frame
        return True

    def _can_pull_uncombined(self) -> bool:
        """The in-edges and their sorted copy must be in memory, with 4 bytes an edge each."""
        is_affordable = self._store.has_built_senders or 8 * self._arc_count <= memory.room()
        return is_affordable and not memory.is_streaming() and self._messages.can_pull

    def _order_by_id(self) -> None:
        active, layout = self._active, self._layout
        if len(active) == len(layout.index_of) and self._bounds is None and not self._changed:
            active[:] = layout.number_of
            return
        cuts = (
            [0, len(active)] if self._bounds is None else searchsorted(active, self._bounds.astype(np.uint32))
        )
        for start, stop in evicting(pairwise(cuts)):
            active[start:stop] = layout.number_of[np.sort(layout.index_of[active[start:stop]])]

    def _handle_requests(self) -> None:
        if self._has_requests():
            self._apply(self._take_requests())

    def _topology(self) -> "topology.Topology":
        if self._changed is None:
            self._changed = self._new_topology()
            self.counters |= {"dropped_messages": 0}
            if self.edge_state:
                self.edge_state.use(None)
        return self._changed

    def _new_topology(self) -> "topology.Topology":
        return topology.Topology(self._store)

    def _take_requests(self) -> list[ThreadRequests]:
        if self.broadcast_edges:  # they go along the edges that the sender saw
            self._deliver_broadcasts()
        self._goes_by_blocks = False
        changed = self._topology()
        parts = [
            ThreadRequests.taken_from(context.buffers, self._index_table) for context in self._idle_contexts
        ]
        return [part.with_removed_edges(changed.positions_at) for part in parts]

    def _apply(self, asked: list[ThreadRequests]) -> None:
        changed, run, requests = self._topology(), self._run, Requests.of(asked)
        added = changed.apply(requests, f"{self._declaration.name}, in superstep {run.clock.superstep},")
        self.counters["ignored_additions"] = changed.ignored_additions

        self._make_room(changed)
        added.vertex_requests.copy_values("new_values", self.values, added.numbers)
        self._frontier.wake(added.numbers)
        if self.edge_state:
            self.edge_state.grow(added.positions.stop)
            added.edge_requests.copy_edge_values(self.edge_state.values, added.positions)
        self._follow(changed)

    def _make_room(self, changed: "topology.Topology") -> None:
        if (capacity := len(changed.layout.index_of)) > len(self._layout.index_of):
            self.values = self._run.values = self.values.grown(capacity)
            self._messages.grow(capacity)
            self._frontier.grow(padded(changed.layout.out_degree, capacity))
        self._layout = changed.layout

    def _follow(self, changed: "topology.Topology") -> None:
        run, layout = self._run, changed.layout
        self._graph.follow(changed)
        run.out_edges, run.in_edges = self._graph.edges["out"], self._graph.edges["in"]
        run.index_of, run.number_of = layout.index_of, layout.number_of
        run.out_degree, run.in_degree = layout.out_degree, layout.in_degree
        run.vertex_count, run.index_count = changed.vertex_count, changed.index_count
        run.weighted, run.first_added_edge = int(changed.is_weighted), len(self._store.edges)

    def _deliver_broadcasts(self) -> None:
        edges, self.broadcast_edges = self.broadcast_edges, 0
        if self._is_uncombined:
            # A pull leaves no gaps in the inbox, but the messages to a vertex that is removed would.
            if edges > self._pull_from and self._can_pull_uncombined() and not self._has_requests():
                offsets, _, senders, _ = self._store.senders()
                inward = self._mode.frame({"offsets": offsets, "neighbors": senders})
                self._messages.pull_uncombined(inward, self._store.blocks("in"), edges == self._arc_count)
                self._messages.broadcasts.clear()
                return
        elif edges > self._pull_from and self._messages.can_pull:
            inward, blocks = (
                self._graph.neighbors("in", weighted=self._reads_weights),
                self._store.blocks("in"),
            )
            self._messages.pull(self._broadcast.pull, inward, blocks, edges == self._arc_count)
            self._messages.broadcasts.clear()
            self._goes_by_blocks = self._bounds is None
            return
        if not self._tasks:  # A dense superstep has not listed its vertices.
            self._active = positions_where(
                self._store.vertex_count, self._messages.broadcasts.posted.__getitem__, np.uint32
            )
            self._tasks = self._frontier.cut(self._active, None)[0]
        self._push_broadcasts(self._graph.neighbors("out", weighted=self._reads_weights))

    def _push_broadcasts(self, edges: Any) -> None:
        self._send_from_tasks(partial(self._push_task, edges), "out")

    def _push_task(self, edges: Any, context: ThreadContext, task: slice) -> None:
        broadcasts = self._messages.broadcasts.frame
        self._mode.call(self._broadcast.push, context.frame.outgoing, broadcasts, edges, self._active[task])

    def _run_tasks(self, work: VertexTask, *directions: Direction) -> Contributions:
        return self._send_from_tasks(lambda context, task: work(context, self._active[task]), *directions)

    def _send_from_tasks(self, work: _Sender, *directions: Direction) -> Contributions:
        contributions: Contributions = []
        for outcomes in self._flushes(work, *directions):
            for (_, edges), partials in outcomes:
                self.broadcast_edges += edges
                contributions += partials
            self._deliver(self._batches_in_order(outcomes))
        return contributions

    def _batches_in_order(self, outcomes: list[_Outcome]) -> list[MessageBatch]:
        """Uncombined broadcasts cannot be pulled beside other messages, so each task's go before its own."""
        sent = [batches for (batches, _), _ in outcomes]
        if self._is_uncombined and self.broadcast_edges and any(sent):
            self.broadcast_edges = 0
            flushes = self._flushes(partial(self._push_task, self._graph.neighbors("out")), "out")
            pushed = [batches for flush in flushes for (batches, _), _ in flush]
            sent = [first + second for first, second in zip(pushed, sent, strict=True)]
        return [*chain(*sent)]

    def _flushes(self, work: _Sender, *directions: Direction) -> Iterator[list[_Outcome]]:
        """What `work` sends is flushed whenever the outbox is full, where that saves memory."""
        outbox, is_alone = self._outbox, len(self._tasks) == 1 and self._bounds is None
        outbox.partitions = self._receiver_partitions

        def send(context: ThreadContext, task: slice) -> tuple[list[MessageBatch], int]:
            work(context, task)
            edges, context.state.broadcast_edges = context.state.broadcast_edges, 0
            return outbox.take(context.buffers["outgoing"], is_alone=is_alone), edges

        can_flush = len(self._tasks) > 1 and self._messages.can_flush
        overlapped = self._reading_ahead(partial(self._in_context, send), *directions)
        return outbox.run(self._mode, overlapped, self._tasks, can_flush=can_flush)

    def _deliver(self, batches: list[MessageBatch]) -> None:
        self._messages.deliver(batches)
        self._sent += sum(int(batch.starts[-1]) for batch in batches)

    def _delivery(self) -> Receiver | None:
        if not self._declaration.has_combiner_method:
            return partial(self._mode.call, message_kernels.combine) if self._declaration.merge else None
        itself = weakref.proxy(self)  # or the run's arrays would last until the collector runs
        return lambda *arguments: itself._in_context(itself._combine_by_method, arguments)

    def _combine_by_method(self, context: ThreadContext, arguments: tuple[Any, ...]) -> None:
        try:
            self._mode.call(message_kernels.combine_by_method, self._program, context.state, *arguments)
        except Exception as error:
            raise self._blame("combiner", context, error) from error
