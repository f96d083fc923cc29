"""Random walks along out-edges. A walk ends early at a vertex that has none.

Each step's draw is a hash of the seed, the walk and the step, so threads and machines may share the walks in
any way. A few walks advance in turn, so that one's wait for memory overlaps the others'.

`node2vec.py` draws the steps that depend on where the walk came from.

Walks may end long before their length, so a batch has room for only so many steps of each, its *reach*. If
one walk fills its room, the batch is walked again with more.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from shoal.algorithms.arguments import check_seed
from shoal.algorithms.paths.node2vec import Bias, biased_edge, draw_edge
from shoal.algorithms.paths.starts import find_some_starts
from shoal.algorithms.patterns.rows import sorted_rows
from shoal.algorithms.weights import rounded
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.primitives import arrays
from shoal.graph.primitives.random_access import as_global, whole_graph
from shoal.graph.storage.answers import VertexIds
from shoal.graph.storage.csr import Csr, blocks
from shoal.graph.storage.store import Store
from shoal.jit.kernel import kernel
from shoal.jit.random import keys_of, random_word, uniform
from shoal.jit.signatures import Floats, Int64s, Matrix, UInt32s, UInt64s
from shoal.runtime.events import report
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import arange, evicting, prefix_sum, tabulate
from shoal.runtime.threads import parallel_map, spans

MOST_STEPS = 2**40
_ABREAST = 32
_STEPS_A_BATCH = 1 << 18
#: A biased step may search two rows, and a call must stay short.
_BIASED_STEPS_A_BATCH = 1 << 14
_FIRST_REACH = 1 << 10


def random_walks(
    store: Store, length: int, walks: int, start: Any, seed: int, weighted: bool | None, p: float, q: float
) -> Result:
    width, each, keys = (
        whole_number(length, "length", 0, 2**31) + 1,
        whole_number(walks, "walks", 1, 2**31),
        keys_of(check_seed(seed)),
    )
    bias = Bias.of(p, q)
    is_biased = min(bias) < 1
    starts = None if start is None else find_some_starts(store, start).indexes - store.ids.bounds[0]
    if (count := each * (store.vertex_count if starts is None else len(starts))) * width > MOST_STEPS:
        raise InputError(f"{count:,} walks of {length:,} steps are over the limit of 2^40 steps in all")
    if is_weighted := store.uses_weights(weighted):
        store.check_weights("random walks", allow_infinite=False)
        store = rounded(store)
    graph, own = whole_graph(store, "random_walks", weighted=is_weighted), store.communicator.own_slice(count)
    rows, number_of, index_of = _rows(graph, is_weighted, is_sorted=is_biased)
    batch_steps = _BIASED_STEPS_A_BATCH if is_biased else _STEPS_A_BATCH
    count, first = own.stop - own.start, own.start
    lengths, arena, reach = arrays.empty(count, np.int64), arrays.Arena(), min(width, _FIRST_REACH)

    def walk(task: slice) -> Iterator[tuple[slice, np.ndarray]]:
        """Batches of the task's walks, each with its visits end to end."""
        nonlocal reach
        done = task.start
        while done < task.stop:
            report("walking", done, count, "walks")
            room = reach
            span = slice(done, min(task.stop, done + max(1, batch_steps // room)))
            chosen = np.arange(first + span.start, first + span.stop) // each
            paths = arrays.buffer((len(chosen), room), np.uint32)
            paths[:, 0] = number_of.take(chosen if starts is None else starts.take(chosen))
            _walk(rows, bias, keys, first + done, paths, lengths[span])
            if room < width and lengths[span].max() == room:
                reach = max(reach, min(width, 8 * room))
            else:
                visits = paths.reshape(-1)
                yield span, arena.add(visits[: _pack(visits, room, lengths[span])])
                done = span.stop

    tasks = spans(count, max(1, _STEPS_A_BATCH // width, min(_STEPS_A_BATCH // reach, count // 64)))
    with arrays.pin(*rows, what="the edges of random walks"):
        walked = parallel_map(lambda task: list(evicting(walk(task))), tasks)
    before = prefix_sum(count, lengths.__getitem__)
    columns = [arrays.empty(int(before[-1]), dtype) for dtype in (np.int64, np.int64, np.uint32)]

    def list_visits(batch: tuple[slice, np.ndarray]) -> None:
        span, visits = batch
        own = [column[before[span.start] : before[span.stop]] for column in columns]
        _number(lengths[span], first + span.start, own[0], own[1])
        own[2][:] = visits

    parallel_map(list_visits, chain.from_iterable(walked))
    numbers, steps, visited = (
        from_numbers(columns[0]),
        from_numbers(columns[1]),
        as_global(store, take(index_of, columns[2])),
    )
    return store.listing({"walk": numbers, "step": steps, "id": VertexIds(visited)}, slice(0, len(visited)))


def _rows(graph: Store, weighted: bool, *, is_sorted: bool) -> tuple[Csr, np.ndarray, np.ndarray]:
    """The out-edges with running weights, the row of each index, and the index of each row."""
    if not is_sorted:
        rows, layout = graph.adjacency("out", weighted=weighted), graph.layout
        return _with_running_weights(rows), layout.number_of, layout.index_of
    offsets, neighbors, positions = sorted_rows(graph, "out")
    weights = take(graph.edge_weights(), positions) if weighted and graph.is_weighted else None
    indexes = arange(graph.vertex_count, np.uint32)
    return _with_running_weights(Csr.of(offsets, neighbors, weights)), indexes, indexes


def _with_running_weights(rows: Csr) -> Csr:
    running = tabulate(len(rows.weights), np.float64, rows.weights.__getitem__, is_table=True)
    tasks = blocks(rows.starts) if len(running) else []
    if not all(parallel_map(lambda span: _add_up(rows.starts[span], rows.ends[span], running), tasks)):
        raise InputError("the weights of a vertex's edges add up to more than a float holds")
    return rows._replace(weights=running)


@kernel
def _add_up(starts: Int64s, ends: Int64s, weights: Floats) -> bool:
    for vertex in range(len(ends)):
        for position in range(starts[vertex] + 1, ends[vertex]):
            weights[position] += weights[position - 1]
            if weights[position] == np.inf:
                return False
    return True


@kernel
def _walk(
    rows: Csr, bias: Bias, keys: UInt64s, first: int, paths: Matrix[np.uint32], lengths: Int64s
) -> None:
    running, is_biased = rows.weights, min(bias.back, bias.near, bias.far) < 1
    for walk in range(len(lengths)):
        lengths[walk] = 1
    for leader in range(0, len(lengths), _ABREAST):
        longest = 1
        for step in range(1, paths.shape[1]):
            if longest < step:
                break
            for walk in range(leader, min(leader + _ABREAST, len(lengths))):
                if lengths[walk] < step:
                    continue
                here, key = paths[walk, step - 1], random_word(keys[0], first + walk)
                start, end = rows.starts[here], rows.ends[here]
                if start == end or (len(running) and running[end - 1] == 0):
                    continue
                if is_biased and step > 1:
                    edge = biased_edge(rows, bias, paths[walk, step - 2], here, random_word(key, step))
                else:
                    edge = draw_edge(rows, start, start, end, uniform(key, step))
                paths[walk, step], lengths[walk] = rows.neighbors[edge], step + 1
                longest = step + 1


@kernel
def _pack(visits: UInt32s, room: int, lengths: Int64s) -> int:
    """Closes the gaps between walks that start `room` apart. Returns the number of visits."""
    count = 0
    for walk in range(len(lengths)):
        if count < walk * room:
            for step in range(lengths[walk]):
                visits[count + step] = visits[walk * room + step]
        count += lengths[walk]
    return count


@kernel
def _number(lengths: Int64s, first: int, numbers: Int64s, steps: Int64s) -> None:
    row = 0
    for walk in range(len(lengths)):
        for step in range(lengths[walk]):
            numbers[row], steps[row] = first + walk, step
            row += 1
