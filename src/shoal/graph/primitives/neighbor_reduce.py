"""`neighbor_reduce`: each vertex folds the values of its neighbours.

A *neighbour function* is a NamedTuple (see `functions`). Each task gets its own, so it may hold scratch
space.

| Method | Meaning |
|---|---|
| `condition(vertex, degree)` | Optional. Whether the vertex takes part. |
| `begin(vertex, degree)` | The first total. |
| `add(total, values, place, weight)` | The total with one more neighbour, whose value is `values[place]`. |
| `finish(vertex, total)` | Store the answer. It returns a number, and `neighbor_reduce` the sum of those. |

Neighbours come in input order, wherever they live. Mostly their values are read in place. On a cluster those
of the ghosts are fetched first. If they do not fit in memory, a copy is shuffled into the order of the edges.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from shoal.graph.primitives.functions import always, method_of
from shoal.graph.primitives.local_graph import LocalGraph, LocalRows, VertexArray
from shoal.graph.storage.csr import Csr, blocks, weight_at
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import generic_kernel
from shoal.jit.signatures import Floats
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import scan

#: How many edges ahead a value is prefetched. A row of a matrix is a whole cache line, and misses more often.
_AHEAD, _ROWS_AHEAD = 48, 192


def neighbor_reduce(
    graph: LocalGraph, sides: Sequence[LocalRows], values: VertexArray, function_for: Callable[[slice], Any]
) -> float:
    """A collective, over the rows of all `sides`. `function_for` is given each task's span of vertices."""
    rows, tables = (
        tuple(side.csr for side in sides),
        tuple(side.ghosts.extend(graph.communicator, values) for side in sides),
    )
    tasks = sides[0].blocks if len(sides) == 1 else blocks(*(csr.starts for csr in rows))

    def reduce(span: slice) -> float:
        function = function_for(span)
        return _kernel_for(function.__class__)(function, rows, tables, not in_place, span.start, span.stop)

    with memory.pin_if_they_fit(*tables, more=-memory.leeway()) as in_place:
        if not in_place:
            tables = tuple(take(table, csr.neighbors) for table, csr in zip(tables, rows, strict=True))
        total = sum(scan(reduce, tasks, lambda span: [array for csr in rows for array in csr.block(span)]))
    return sum(graph.communicator.all_gather(total))


def neighbor_sum(graph: LocalGraph, rows: LocalRows, values: VertexArray) -> VertexArray:
    """For each vertex, the sum of its neighbours' values times the weights of the edges."""
    function = _WeightedSum(memory.table(graph.size, np.float64))
    neighbor_reduce(graph, [rows], values, lambda _: function)
    return function.sums


class _WeightedSum(NamedTuple):
    sums: Floats

    def begin(self, vertex: int, degree: int) -> float:
        return 0.0

    def add(self, total: float, values: Floats, place: int, weight: float) -> float:
        return total + weight * values[place]

    def finish(self, vertex: int, total: float) -> float:
        self.sums[vertex] = total
        return 0.0


@cache
def _kernel_for(function_class: type) -> Callable[..., float]:
    begin, add, finish = (method_of(function_class, name) for name in ("begin", "add", "finish"))
    condition = method_of(function_class, "condition", always)

    @generic_kernel
    def reduce_rows(
        function: Any, sides: tuple[Csr, ...], tables: Any, is_shuffled: bool, first: int, stop: int
    ) -> float:
        outcome = 0.0
        for vertex in range(np.uint64(first), np.uint64(stop)):
            degree = 0
            for rows in sides:
                degree += rows.ends[vertex] - rows.starts[vertex]
            if not condition(function, vertex, degree):
                continue
            total = begin(function, vertex, degree)
            for side in range(len(sides)):
                (starts, ends, neighbors, weights), values = sides[side], tables[side]
                width, distance = (values.shape[-1], _ROWS_AHEAD) if values.ndim > 1 else (1, _AHEAD)
                ahead = np.uint64(distance * (ends[vertex] + distance < len(neighbors)))
                for position in range(np.uint64(starts[vertex]), np.uint64(ends[vertex])):
                    prefetch(values, width * neighbors[position + ahead])
                    place = position if is_shuffled else np.uint64(neighbors[position])
                    total = add(function, total, values, place, weight_at(weights, position))
            outcome += finish(function, vertex, total)
        return outcome

    return reduce_rows
