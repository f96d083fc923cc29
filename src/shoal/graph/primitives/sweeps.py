"""`sweep_from_each`: from each of many sources, a search in order of distance and then back again.

It takes two edge functions (see `edge_map`), which share their arrays. Both also have `settle(vertex)`, which
is called once a vertex has had all its messages, and before it sends its own.

- The forward one sends along the edges. Its first field holds the distances, with -1 for a vertex that is not
  reached, and its `update` says whether the distance fell. It has `start(source)` and `clear(vertex)` too.
- The backward one sends against the edges, from far to near. The source is not settled by it.

If the graph is at hand, each thread runs whole searches on arrays of its own. Otherwise all threads and
workers share one search at a time, and settle together the vertices that no waiting one can bring nearer
(Crauser, Mehlhorn, Meyer and Sanders, 1998).
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from shoal.graph.primitives.arrays import zero_table
from shoal.graph.primitives.buckets import take_up_to
from shoal.graph.primitives.edge_map import EdgeMap
from shoal.graph.primitives.functions import arrays_of, method_of
from shoal.graph.primitives.heap import Heap, pop, rise
from shoal.graph.primitives.local_graph import LocalGraph, VertexArray
from shoal.graph.primitives.neighbor_reduce import neighbor_reduce
from shoal.graph.primitives.random_access import deal_to_threads, is_at_hand, kept_part, whole_graph
from shoal.graph.storage.csr import Csr
from shoal.graph.storage.store import Store
from shoal.jit.indexes import LocalIndexes
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import generic_kernel
from shoal.jit.signatures import Floats
from shoal.runtime.cancellation import check_cancelled, interruptible
from shoal.runtime.engine import current_engine
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import for_pieces, pieces
from shoal.runtime.threads import parallel_map, spans

_SOURCES_A_CALL, _AHEAD, _BYTES_PER_VERTEX = 16, 6, 60
#: Lengths that differ by less than this share may count as equal, so a bucket stops short by as much.
_MARGIN = 1e-6


class Sweep(NamedTuple):
    forward: Any
    backward: Any
    #: What the searches add up.
    totals: VertexArray
    #: It is called between searches, and may raise an error.
    check: Callable[[], None]


def sweep_from_each(
    store: Store, sources: np.ndarray | None, weighted: bool, new_sweep: Callable[[LocalGraph], Sweep]
) -> np.ndarray:
    """The totals of the vertices that this worker keeps, in order of id. This is a collective.

    The searches go over the simple graph. `sources` are positions among the ids, from 0, or None for all.
    """
    more_bytes = _BYTES_PER_VERTEX * current_engine().workers * store.vertex_count
    if not is_at_hand(store, more_bytes):
        graph = LocalGraph(store)
        interruptible(partial(_sweep_together, graph, sources, weighted, sweep := new_sweep(graph)))
        return graph.by_index(sweep.totals)
    graph = LocalGraph(whole_graph(store, None, weighted=weighted))
    rows = interruptible(lambda: graph.rows("out", weighted=weighted, simple=True)).csr
    if not len(rows.weights):  # hops then stay integers
        rows = rows._replace(weights=np.empty(0, np.int32))
    numbers = graph.layout.number_of if sources is None else graph.numbers_of(sources)
    dealt = deal_to_threads(store, numbers)
    sweeps = [new_sweep(graph) for _ in dealt]

    def search(thread: int) -> None:
        (forward, backward, _, check), own = sweeps[thread], dealt[thread]
        heap = Heap(*(zero_table(graph.size * bool(len(rows.weights)), np.uint32) for _ in range(2)))
        order, run = (
            zero_table(graph.size, np.uint32),
            _kernel_for(forward.__class__, backward.__class__, bool(len(rows.weights))),
        )
        with memory.pin(*arrays_of(forward), *arrays_of(backward), *heap, order):
            for span in spans(len(own), _SOURCES_A_CALL):
                check_cancelled()
                report("searching", span.start, len(own), "sources a thread")
                run(forward, backward, rows, heap, order, own[span])
                check()

    with memory.pin(*rows):
        parallel_map(search, range(len(dealt)))
    totals = graph.vertex_map(np.float64, lambda span: sum(sweep.totals[span] for sweep in sweeps))
    return kept_part(store, store.communicator.all_reduce(graph.by_index(totals)))


def _sweep_together(graph: LocalGraph, sources: np.ndarray | None, weighted: bool, sweep: Sweep) -> None:
    outward = EdgeMap(graph, "out", weighted=weighted, simple=True)
    inward = EdgeMap(graph, "in", weighted=weighted, simple=True) if graph.store.directed else outward
    forward, backward, _, check = sweep
    distances, lightest = forward[0], graph.array(np.float64, np.inf)
    neighbor_reduce(graph, [outward.rows], graph.array(np.bool_), lambda _: _Lightest(lightest))

    def bounds_of(waiting: np.ndarray) -> tuple[float, float]:
        near = distances.take(waiting)
        return near.min(), (near + lightest.take(waiting)).min()

    positions = range(graph.vertex_count) if sources is None else sources
    for done, position in enumerate(positions):
        report("searching", done, len(positions), "sources")
        outward.waiting.wake(source := graph.numbers_of(graph.bounds[:1] + position))
        _call_for(source, forward, "start")
        buckets, arena = list[np.ndarray](), memory.Arena()
        while True:
            waiting = outward.waiting.take_all()
            own = for_pieces(lambda span, waiting=waiting: bounds_of(waiting[span]), len(waiting))  # type: ignore[misc]
            if not (bounds := [pair for pairs in graph.communicator.all_gather(own) for pair in pairs]):
                break
            nearest, offer = np.min(bounds, axis=0).tolist()
            buckets.append(
                arena.add(
                    take_up_to(max(nearest, offer * (1 - _MARGIN)), distances, waiting, outward.waiting)
                )
            )
            _call_for(buckets[-1], forward, "settle")
            outward.step(buckets[-1], forward)
        for bucket in buckets[:0:-1]:
            _call_for(bucket, backward, "settle")
            inward.step(bucket, backward)
        for bucket in buckets:
            _call_for(bucket, forward, "clear")
        check()


class _Lightest(NamedTuple):
    weights: Floats

    def begin(self, vertex: int, degree: int) -> float:
        return np.inf

    def add(self, total: float, values: Any, place: int, weight: float) -> float:
        return min(total, weight)

    def finish(self, vertex: int, total: float) -> float:
        self.weights[vertex] = total
        return 0.0


def _call_for(vertices: np.ndarray, function: Any, name: str) -> None:
    for span in pieces(len(vertices)):
        _calling(function.__class__, name)(function, vertices[span])


@cache
def _calling(function_class: type, name: str) -> Callable[..., None]:
    method = method_of(function_class, name)

    @generic_kernel
    def call_for_each(function: Any, vertices: LocalIndexes) -> None:
        for vertex in vertices:
            method(function, vertex)

    return call_for_each


@cache
def _kernel_for(forward_class: type, backward_class: type, weighted: bool) -> Callable[..., None]:
    names = ("settle", "message", "along", "update")
    start, clear, settle, message, along, update = (
        method_of(forward_class, name) for name in ("start", "clear", *names)
    )
    settle_back, message_back, along_back, update_back = (method_of(backward_class, name) for name in names)

    @generic_kernel
    def sweep(
        forward: Any, backward: Any, rows: Csr, heap: Heap, order: LocalIndexes, sources: LocalIndexes
    ) -> None:
        """On the way back each vertex fetches its messages, so only the out-edges are needed."""
        (starts, ends, neighbors, weights), distances = rows, forward[0]
        for source in sources:
            start(forward, source)
            order[0], done, found = source, 0, 1
            while done < found:
                if weighted and done:
                    order[done] = pop(heap, distances, found - done - 1)
                elif done + _AHEAD < found:
                    prefetch(neighbors, starts[order[np.uint64(done + _AHEAD)]])
                vertex, done = order[np.uint64(done)], done + 1
                settle(forward, vertex)
                signal = message(forward, vertex)
                for position in range(np.uint64(starts[vertex]), np.uint64(ends[vertex])):
                    other = neighbors[position]
                    is_new = distances[other] < 0
                    if update(forward, other, along(forward, signal, weights[position] if weighted else 1)):
                        if weighted:
                            rise(heap, distances, other, found - done if is_new else heap.places[other])
                        else:
                            order[np.uint64(found)] = other
                        found += is_new or not weighted
            for place in range(found - 1, 0, -1):
                prefetch(neighbors, starts[order[np.uint64(max(place - _AHEAD, 0))]])
                vertex = order[np.uint64(place)]
                for position in range(np.uint64(starts[vertex]), np.uint64(ends[vertex])):
                    sent = message_back(backward, neighbors[position])
                    update_back(
                        backward, vertex, along_back(backward, sent, weights[position] if weighted else 1)
                    )
                settle_back(backward, vertex)
            for place in range(found):
                clear(forward, order[place])

    return sweep
