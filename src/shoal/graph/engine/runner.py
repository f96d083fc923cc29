"""The state of one run of a program, whatever its model, and the threads' ways into it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import xxhash

from shoal.errors import ProgramError, ShoalError
from shoal.graph.engine.edge_copies import EdgeCopies
from shoal.graph.engine.edge_state import EdgeState, NoEdgeState, initialise_edges
from shoal.graph.engine.graph_frames import NativeGraph, PlainGraph, read_from
from shoal.graph.engine.pregel.kernels import initialise
from shoal.graph.engine.thread_context import Contributions, ThreadContext
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.primitives.send_buffer import MessageBatch, SendBuffer
from shoal.graph.primitives.vertex_subset import VertexSubset, dense_range
from shoal.graph.program.aggregators import overflow_of
from shoal.graph.program.declaration import ProgramDeclaration
from shoal.graph.storage.store import Direction, Store
from shoal.jit.indexes import GlobalIndex
from shoal.jit.kinds import declared_kind
from shoal.jit.mode import Mode
from shoal.jit.packed.read_only import read_only_copy
from shoal.jit.program import NativeProgram
from shoal.jit.slots import Allocate, SlotFamily, Slots
from shoal.runtime.blame import explain, place_at_member
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import fill, reading_ahead

# The attributes of an edge that look up the index of its other end.
_FAR_END = ("other", "source", "target", "value")


#: One worker's part of a run's state, whatever its threads and its budget.
Snapshot = dict[str, Any]
#: Runs some vertices on one thread.
VertexTask = Callable[[ThreadContext, np.ndarray], None]


class RunSetup(NamedTuple):
    store: Store
    #: A NativeProgram is compiled by the runner, which may raise CompileError. Any other is interpreted.
    program: Any
    declaration: ProgramDeclaration
    seed: int
    is_synchronous: bool = True


class SuperstepInput(NamedTuple):
    superstep: int
    aggregated: dict[str, Any]
    activate_all: bool
    #: How many more supersteps may follow without a return to the loop.
    more: int = 0


class SuperstepResult(NamedTuple):
    #: A vertex is still active, or a message is under way.
    has_work: bool
    #: (aggregator, partial value), in an order that does not depend on the threads.
    contributions: list[tuple[str, Any]]
    #: For the monitor: how many vertices ran, and how many messages they sent.
    active: int
    messages: int
    #: How many more supersteps followed. All but the last sent messages, and the counts are the last one's.
    more: int = 0


class FinalGraph(NamedTuple):
    """The graph at the end of a run, with the slots of its vertices' values and of its edges'."""

    store: Store
    numbers: np.ndarray
    positions: np.ndarray | None = None


class ProgramRunner(ABC):
    """A subclass's constructor makes its own arrays, and then calls `_assemble`."""

    #: How many edges the broadcasts that wait for delivery will go along.
    broadcast_edges = 0

    def __init__(
        self,
        setup: RunSetup,
        work: np.ndarray,
        *,
        has_barriers: bool = True,
        allocate_values: Allocate = memory.state,
    ) -> None:
        """`work` is the number of edges that each vertex will walk."""
        store, program, declaration, self._seed, _ = setup
        self._store, self._program, self._declaration = store, program, declaration
        is_native = isinstance(program, NativeProgram)
        self._written = program.written if is_native else program
        self._mode = mode = Mode(
            native=is_native,
            compiles_quickly=is_native and program.compiles_quickly,
            on_sum_overflow=partial(overflow_of, self._written, "combiner"),
        )
        #: A kernel may run on to the `last` superstep, for a `budget` of messages. It notes those `sent`.
        self._clock = mode.frame(dict.fromkeys(("superstep", "last", "budget", "sent"), 0), mutable=True)
        self._layout = store.layout
        edge = declaration.edge
        self._graph = (
            NativeGraph(store, program.names, declaration.nulls, has_edge_values=bool(edge))
            if mode.native
            else PlainGraph(store)
        )
        self._frontier = VertexSubset(work, native=mode.native)
        self._active, self._tasks = np.empty(0, np.uint32), list[slice]()
        #: Those of the streaming partitions, in a superstep that has them.
        self._bounds: np.ndarray | None = None
        self._sets_edges = "initial_edge" in declaration.entries
        self.values = SlotFamily(declaration.value, native=mode.native).new(
            store.vertex_count, allocate_values
        )
        self.edge_state = EdgeState(edge, len(store.edges), mode, has_drafts=has_barriers) if edge else None
        self.counters: dict[str, int] = {}
        #: The messages that this superstep has delivered.
        self._sent = 0
        self._aggregated = {name: self._new_aggregated(name) for name in declaration.aggregators}
        self._aggregating = {
            name: NativeProgram(rule.combining, ["combiner"]) if mode.native else rule.combining
            for name, rule in declaration.aggregators.items()
            if rule.combining
        }

    @property
    def ids(self) -> IdDictionary:
        """What each VertexId stands for."""
        return self._store.ids

    @property
    def declaration(self) -> ProgramDeclaration:
        return self._declaration

    def final_graph(self) -> FinalGraph:
        return FinalGraph(self._store, self._layout.number_of)

    def start(self, aggregated: dict[str, Any], active: np.ndarray | None) -> bool:
        """Load what the program reads, give out the initial values, and say whether any vertex is active.

        `active` flags the first vertices to run, by index. By default all do.
        """
        self._load()
        self._copy_edges_if_needed()
        self._prepare(SuperstepInput(-1, aggregated, activate_all=True))
        self._clock.superstep = 0
        if self._sets_edges:
            self._initialise_edges()
        self._begin_edges()
        contributions = self._run_tasks(partial(self._call_for_each, "initial", initialise))
        self._settle_edges()
        if contributions or self._has_acted():
            raise ProgramError(
                f"{self._declaration.name}.initial() may not send or aggregate, or change the graph: "
                "do that in superstep 0"
            )
        if active is None:
            self._wake_all()
        else:
            self._frontier.wake_flagged(take(active, self._layout.index_of))
        return bool(self._store.vertex_count) and not self._frontier.is_empty()

    def _initialise_edges(self) -> None:
        self._run_tasks(partial(self._call_for_each, "initial_edge", initialise_edges))

    def state_bytes(self) -> int:
        """About the size of a snapshot."""
        edges = self.edge_state.family.slot_bytes * len(self._store.edges) if self.edge_state else 0
        packed = sum(family.packed_bytes for family in self._lasting_families())
        return packed + edges + self._store.vertex_count * (2 * self.values.family.slot_bytes + 2)

    def columns_read(self) -> set[str] | None:
        """None if that is not known."""
        if not self._mode.native:
            return None
        read = self._program.attributes_read
        weights = {self._store.weight or ""} if "weight" in read_from(read, "Edge") else set()
        return read_from(read, "Row") | weights

    def snapshot(self) -> Snapshot:
        """All that the supersteps have left for this worker's vertices. On one machine it shares memory."""
        return {
            "arrays": self._vertex_arrays(),
            "values": self.values.snapshot(slice(None)),
            "edges": self.edge_state and self.edge_state.snapshot(),
            "counters": self.counters,
        }

    def restore(self, snapshots: list[Snapshot]) -> None:
        """In the place of `start`. The snapshots are this worker's share of a checkpoint."""
        (snapshot,) = snapshots
        self._load()
        for name, array in self._vertex_arrays().items():
            fill(array, snapshot["arrays"][name].__getitem__)
        self.values.store(slice(None), snapshot["values"])
        if self.edge_state:
            self.edge_state.restore(snapshot["edges"])
        self.counters |= snapshot["counters"]
        self._frontier.wake_flagged(self._frontier.flags)
        self._begin_edges()

    def _vertex_arrays(self) -> dict[str, np.ndarray]:
        """What a snapshot has for each vertex, beside its value."""
        return {"awake": self._frontier.flags}

    def run_superstep(self, step: SuperstepInput) -> SuperstepResult:
        self._free_garbage()
        updates = self.counters.get("updates")
        if self._mode.native and memory.is_streaming():
            tables = self._random_reads()
            on_disk = [name for name, arrays in tables.items() if memory.bytes_on_disk(*arrays)]
            with memory.pin(*chain(*tables.values()), what=" and ".join(on_disk)):
                contributions = self._superstep(step)
        else:
            contributions = self._superstep(step)
        active = self._active_count() if updates is None else self.counters["updates"] - updates
        sent, more = self._sent + self.broadcast_edges, self._clock.superstep - step.superstep
        return SuperstepResult(self._has_work(), contributions, active, sent, more)

    def _lasting_families(self) -> list[SlotFamily]:
        return [self.values.family, *([self.edge_state.family] if self.edge_state else [])]

    def _free_garbage(self) -> None:
        """Before each superstep."""
        for family in self._lasting_families():
            family.compact()

    def _active_count(self) -> int:
        return len(self._active)

    @abstractmethod
    def _superstep(self, step: SuperstepInput) -> Contributions: ...

    def _has_work(self) -> bool:
        return bool(self.broadcast_edges) or not self._frontier.is_empty()

    def _random_reads(self) -> dict[str, list[np.ndarray]]:
        """The arrays that a compiled superstep cannot read in order, by what a user would call them."""
        read, layout = self._program.attributes_read, self._layout
        reads_ends = not read_from(read, "Edge").isdisjoint(_FAR_END)
        sends_to_ids = "send" in read_from(read, "Vertex")
        numbers = [self._index_table] if reads_ends else []
        return {
            "the vertices' numbers": numbers + [layout.number_of] * sends_to_ids,
            "the edges' values": self.edge_state.random_reads() if self.edge_state else [],
        }

    def stop(self) -> None:
        """Make kernels that are running return after their current vertex."""
        self._run.stop.requested = 1

    @abstractmethod
    def _context_fields(self) -> dict[str, Any]: ...

    @abstractmethod
    def _compile(self, context: ThreadContext) -> None:
        """Compile the model's own kernels."""

    def _finish_run(self) -> None:  # noqa: B027
        """Make what needs the run's frame, and that thread contexts need."""

    def _walked(self) -> Collection[Direction]:
        """The directions whose edges the model's kernels hand to the program."""
        return ()

    def _load(self) -> None:
        if isinstance(self._graph, NativeGraph):
            walked: Collection[Direction] = {*self._walked(), "out"} if self._sets_edges else self._walked()
            self._graph.load(self._program.attributes_read, walked)

    def _begin_edges(self) -> None:
        if self.edge_state:
            self._copy_edges_if_needed()  # arrays have only now shown their size
            self.edge_state.begin()

    def _copy_edges_if_needed(self) -> None:
        graph, state = self._graph, self.edge_state
        is_unchanged = self._layout is self._store.layout
        if isinstance(graph, NativeGraph) and graph.walked and is_unchanged and state and state.needs_copies:
            state.use(copies := EdgeCopies(self._store, graph.walked))
            for direction, slots in copies.slots.items():
                graph.edges[direction].positions = slots

    def _has_acted(self) -> bool:
        return False

    def _assemble(self, own: dict[str, Any]) -> None:
        store, mode, layout = self._store, self._mode, self._layout
        if self.edge_state:
            own = {**own, "edge_state": self.edge_state.frame}
        elif not mode.native:
            own = {**own, "edge_state": NoEdgeState()}
        self._run = mode.frame(
            {
                "clock": self._clock,
                "random_key": 0,
                **self._index_fields(),
                "first_added_vertex": store.vertex_count,
                "first_added_edge": -1,
                "directed": int(store.directed),
                "weighted": int(store.is_weighted),
                "index_of": layout.index_of,
                "number_of": layout.number_of,
                "out_degree": layout.out_degree,
                "in_degree": layout.in_degree,
                "out_edges": self._graph.edges["out"],
                "in_edges": self._graph.edges["in"],
                "columns": self._graph.columns,
                "values": self.values,
                "awake": self._frontier.awake,
                "aggregated": mode.frame(
                    {name: slots.constant() for name, slots in self._aggregated.items()}
                ),
                "stop": mode.frame({"requested": 0}, mutable=True),
                **own,
            }
        )
        self._finish_run()
        context = self._new_context()
        self._idle_contexts = [context]
        if mode.native:
            for kernel in (initialise, *[initialise_edges] * self._sets_edges):
                self._program.compile(kernel, self._program, context.frame, self._active)
            self._compile(context)

    def _index_fields(self) -> dict[str, Any]:
        """The fields of the run's frame that lead from numbers to the whole graph."""
        count = self._store.vertex_count
        return {
            "vertex_count": count,
            "index_count": count,
            "is_sharded": 0,
            "global_of": np.empty(0, GlobalIndex),
            "first_index": 0,
            "first_own": -1,
        }

    @property
    def _index_table(self) -> np.ndarray:
        """The global index of each number."""
        return self._layout.index_of

    def _prepare(self, step: SuperstepInput) -> int:
        """Take the frontier, and return a bound on its work."""
        if step.activate_all:
            self._wake_all()
        self._bounds = self._layout.streaming_bounds()
        work = self._take_frontier()
        self._clock.superstep = step.superstep
        self._run.random_key = xxhash.xxh3_64_intdigest(b"%d %d" % (self._seed, step.superstep)) >> 1
        for name, value in step.aggregated.items():
            self._show_aggregated(name, value)
        return work

    def _new_aggregated(self, name: str) -> Slots:
        kind = self._declaration.aggregators[name].kind.with_packed(partial(replace, is_read_only=True))
        return SlotFamily(kind, native=self._mode.native).new(1)

    def _show_aggregated(self, name: str, value: Any) -> None:
        kind = self._declaration.aggregators[name].kind
        if kind.is_scalar:
            self._aggregated[name][0] = value
        elif not self._mode.native:
            setattr(self._run.aggregated, name, [read_only_copy(kind.checked(kind.conform(value)))])
        else:  # New slots, since arrays change their shape once something has been aggregated.
            slots = self._new_aggregated(name)
            parts = zip(kind.leaves, kind.split(value), strict=True)
            try:
                slots[0] = kind.join(
                    [leaf.identity("sum") if leaf.is_array and not it.size else it for leaf, it in parts]
                )
            except (TypeError, ValueError) as error:
                raise ProgramError(
                    f"master() set the aggregator {name!r} to a type that {self._declaration.name} "
                    f"does not aggregate: {error}"
                ) from None
            setattr(self._run.aggregated, name, slots.constant())

    def _take_frontier(self) -> int:
        self._active, self._tasks, work = self._frontier.take(self._bounds)
        return work

    def _wake_all(self) -> None:
        self._frontier.wake_all()

    def _run_tasks(self, work: VertexTask, *directions: Direction) -> Contributions:
        """Run `work` over the active vertices. It walks the edges in `directions`, or as the program does."""

        def run_task(task: slice) -> Contributions:
            return self._in_context(work, self._active[task])[1]

        return [*chain(*self._mode.map(self._reading_ahead(run_task, *directions), self._tasks))]

    def _in_context(
        self, work: Callable[[ThreadContext, Any], Any], argument: Any
    ) -> tuple[Any, Contributions]:
        """Call `work` with a thread context that no other task has. Returns what it aggregated too."""
        try:
            context = self._idle_contexts.pop()
        except IndexError:
            context = self._new_context()
        outcome = work(context, argument), context.take_contributions()
        self._idle_contexts.append(context)
        return outcome

    def _reading_ahead(
        self, run_task: Callable[[slice], Any], *directions: Direction
    ) -> Callable[[slice], Any]:
        graph, active = self._graph, self._active
        if self._bounds is None or not isinstance(graph, NativeGraph):
            return run_task

        def edges_of(task: slice) -> list[np.ndarray]:
            rows = dense_range(active[task])
            return graph.edges_between(rows.start, rows.stop - 1, directions) if rows else []

        return reading_ahead(run_task, self._tasks, edges_of)

    def _settle_edges(self) -> None:
        if self.edge_state:
            self.edge_state.settle(self._take_drafts())

    def _take_drafts(self) -> list[np.ndarray]:
        """Which drafts of edges' values were written, valid until a kernel next runs."""
        buffers = [context.buffers["drafted"] for context in self._idle_contexts]
        return [integers_in(outgoing.take()) for outgoing in buffers if outgoing.frame.count]

    def _new_context(self) -> ThreadContext:
        own, mode = self._context_fields(), self._mode
        if self.edge_state:
            own["drafted"] = SendBuffer(
                SlotFamily(declared_kind(int), native=mode.native), mode, self.edge_state.forget
            )
        return ThreadContext(self._run, self._declaration, mode, self._aggregating, own)

    def _call_for_each(
        self,
        method: str,
        kernel: Any,
        context: ThreadContext,
        numbers: np.ndarray,
        more: tuple[Any, ...] = (),
    ) -> None:
        for part in self._mode.calls_for(kernel, slice(0, len(numbers))):
            self._call(method, kernel, context, numbers[part], *more)

    def _call(self, method: str, kernel: Any, context: ThreadContext, *arguments: Any) -> Any:
        try:
            return self._mode.call(kernel, self._program, context.frame, *arguments)
        except (ShoalError, MemoryError):
            raise
        except Exception as error:
            raise self._blame(method, context, error) from error

    def _blame(self, method: str, context: ThreadContext, error: Exception) -> ProgramError:
        vertex = self.ids[index := int(self._index_table[context.state.vertex])]
        when = (
            "before superstep 0" if method.startswith("initial") else f"in superstep {self._clock.superstep}"
        )
        place_at_member(error, self._written, method)
        name, given = self._declaration.name, self._declaration.functions.get(method)
        failed = f"{given} of {name} failed" if given else f"{name}.{method}() failed"
        blamed = ProgramError(f"{failed} at vertex {vertex!r} {when}: {explain(error)}")
        blamed._position = index
        return blamed


def integers_in(batch: MessageBatch) -> np.ndarray:
    """The messages of a batch that has one partition, as an array."""
    _, slots, (_, count) = batch
    return slots.columns(None if slots.family.native else np.arange(count))[0][:count]
