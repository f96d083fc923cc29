"""What a GAS program reads of its neighbours.

Mostly that is the vertices' own arrays, by number. When those are too large to be read at random, a phase
first lists the neighbours that it will visit, in order, and has their rows shuffled into that order. Each
edge then reads the next *slot* of these copies.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from shoal.graph.engine.graph_frames import NativeGraph
from shoal.graph.storage.store import Direction
from shoal.jit.frames import frame
from shoal.jit.kernel import inline, template
from shoal.jit.mode import Mode
from shoal.jit.slots import read_only_slots
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take_from_each

#: The run's arrays, each with the attributes of a neighbour that read it.
_ARRAYS = {
    "index_of": ("id", "index"),
    "global_of": ("id", "index"),
    "out_degree": ("out_degree",),
    "in_degree": ("in_degree",),
    "updated_at": ("updated_at",),
}


class NeighborData:
    def __init__(self, run: Any, graph: NativeGraph, attributes: Collection[str]) -> None:
        self._run, self._graph, self._attributes = run, graph, attributes
        names = ("holds_neighbors", "is_sharded", "first_index", "first_own")
        constants = {name: getattr(run, name) for name in names}
        constants["first_added_vertex"] = 2**62
        #: Stands for the run, in the thread context that a Neighbor has.
        self.frame = frame(constants | {"is_shuffled": 0} | self._own_fields(), native=True)

    def _own_fields(self) -> dict[str, Any]:
        return {name: getattr(self._run, name) for name in (*_ARRAYS, "columns", "values", "shown_values")}

    def _tables(self) -> dict[tuple[str, Any], np.ndarray]:
        run, reads = self._run, lambda name: f"Neighbor.{name}" in self._attributes
        tables: dict[tuple[str, Any], np.ndarray] = {
            ("run", name): getattr(run, name) for name, readers in _ARRAYS.items() if any(map(reads, readers))
        }
        tables.pop(("run", "index_of" if run.is_sharded else "global_of"), None)
        if reads("value"):
            tables |= {("values", field): array for field, array in enumerate(run.values.columns())}
        if reads("data"):
            tables |= {("columns", name): array for name, array in self._graph.vertex_data.items()}
        return tables

    def arrays(self) -> list[np.ndarray]:
        return list(self._tables().values())

    @contextmanager
    def shuffled(self, neighbors: np.ndarray) -> Iterator[None]:
        """In the block, slot s stands for `neighbors[s]`."""
        tables = self._tables()
        copies = dict(zip(tables, take_from_each(list(tables.values()), neighbors), strict=True))

        def of(owner: str) -> dict[Any, np.ndarray]:
            return {name: copy for (of, name), copy in copies.items() if of == owner}

        fields = of("run") | {"is_shuffled": 1, "columns": self._graph.columns_of(of("columns"))}
        if values := of("values"):
            fields["shown_values"] = read_only_slots(self._run.values.family.kind, list(values.values()))
        self._set(fields)
        try:
            yield
        finally:
            self._set({"is_shuffled": 0} | self._own_fields())

    def _set(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            setattr(self.frame, name, value)


def visited_neighbors(
    run: Any, mode: Mode, tasks: Sequence[np.ndarray], directions: Sequence[Direction]
) -> tuple[np.ndarray, list[int]]:
    """The tasks' neighbours, in the order that a phase visits them, and each task's first slot."""
    sides = range("in" not in directions, 1 + ("out" in directions))
    rows = [run.out_edges if side else run.in_edges for side in sides]
    counts = mode.map(
        lambda task: sum(int((csr.ends[task] - csr.offsets[task]).sum()) for csr in rows), tasks
    )
    starts = np.cumsum([0, *counts]).tolist()
    neighbors = memory.empty(starts[-1], np.uint32)

    def list_task(task: int) -> None:
        mode.call(_list_neighbors, run, tasks[task], sides.start, sides.stop, neighbors, starts[task])

    mode.map(list_task, range(len(tasks)))
    return neighbors, starts[:-1]


@template
def _list_neighbors(
    run: Any, numbers: np.ndarray, first_side: int, stop_side: int, listed: np.ndarray, slot: int
) -> None:
    for number in numbers:
        for side in range(first_side, stop_side):
            edges = run.out_edges if side else run.in_edges
            for position in range(edges.offsets[number], edges.ends[number]):
                listed[slot] = edges.neighbors[position]
                slot += 1


@inline
def claim_slots(context: Any, start: int, end: int) -> int:
    """Take the slots for a row of edges. Returns what `slot_of` needs."""
    first = context.state.slot
    context.state.slot = first + end - start
    return first - start


@inline
def slot_of(context: Any, edges: Any, position: int, shift: int) -> int:
    return position + shift if context.around.run.is_shuffled else edges.neighbors[position]
