"""One vertex's gather, apply and scatter, which every schedule calls.

A run walks its edges from some of two sides: 0 is inward and 1 is outward.
"""

from typing import Any

from shoal.graph.engine.gas.neighbor_data import claim_slots, slot_of
from shoal.graph.engine.gas.views import GASVertex, Neighbor
from shoal.graph.program.views import SCRATCH, ReadOnlyEdge, WritableEdge, combined
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import inline, inline_allocating
from shoal.jit.scalars import as_float
from shoal.jit.slot_access import copied, staged, unpacked, unset

PHASES = ("gather", "apply", "scatter")
_GATHER, _APPLY, _SCATTER = range(3)
_AHEAD = 64


@inline_allocating
def gather_and_apply(
    program: Any, combining: Any, context: Any, number: int, into: Any, is_dense: bool
) -> None:
    """Store the vertex's new value `into` some slots."""
    vertex = before_update(context, number)
    total, found = gather(program, combining, context, vertex, number, is_dense)
    apply(program, context, vertex, number, total, found, into)


@inline_allocating
def before_update(context: Any, number: int) -> Any:
    context.state.vertex = number
    return GASVertex(context, number, context.run.shown_values[number], copied(context.run.values, number))


@inline_allocating
def gather(
    program: Any, combining: Any, context: Any, vertex: Any, number: int, is_dense: bool
) -> tuple[Any, bool]:
    """The total, and whether there is one. `combining` is the program if its combiner is a method.

    In a dense pass the next rows come next, so their neighbours are worth fetching early.
    """
    run, sums = context.run, context.sums
    context.state.phase = _GATHER
    total, found = unset(sums, SCRATCH), False
    for side in range(run.first_gather_side, run.last_gather_side + 1):
        edges = run.out_edges if side else run.in_edges
        end = edges.ends[number]
        last, shift = (
            (run.arc_count if is_dense else end) - 1,
            claim_slots(context, edges.offsets[number], end),
        )
        for position in range(edges.offsets[number], end):
            _fetch_vertex(run, edges.neighbors[min(position + _AHEAD, last)])
            edge = ReadOnlyEdge(context, edges, side == 0, number, position)
            part = program.gather(
                vertex, edge, Neighbor(context.around, slot_of(context, edges, position, shift))
            )
            total, found = _added(combining, sums, total, found, part)
    return total, found


@inline_allocating
def apply(program: Any, context: Any, vertex: Any, number: int, total: Any, found: bool, into: Any) -> None:
    context.state.phase = _APPLY
    # Two calls, since `total or 0.0` does not compile for a total that may be either.
    if found:
        into[number] = program.apply(vertex, total)
    else:
        into[number] = program.apply(vertex, None)


@inline
def fetch_rows(run: Any, numbers: Any, count: int) -> None:
    """Scattered vertices would each wait for memory several times. Fetched together, they wait once."""
    for place in range(count):
        number = numbers[place]
        prefetch(run.values, number)
        prefetch(run.in_edges.offsets, number)
        prefetch(run.out_edges.offsets, number)
    for place in range(count):
        for side in range(run.first_gather_side, run.last_gather_side + 1):
            _fetch_row(run, side, numbers[place])
        for side in range(run.first_scatter_side, run.last_scatter_side + 1):
            _fetch_row(run, side, numbers[place])


@inline
def fetch_neighbors(run: Any, number: int) -> None:
    for side in range(run.first_gather_side, run.last_gather_side + 1):
        edges = run.out_edges if side else run.in_edges
        for position in range(edges.offsets[number], min(edges.ends[number], edges.offsets[number] + _AHEAD)):
            _fetch_vertex(run, edges.neighbors[position])


@inline
def _fetch_row(run: Any, side: int, number: int) -> None:
    edges = run.out_edges if side else run.in_edges
    prefetch(edges.neighbors, edges.offsets[number])
    if run.weighted:
        prefetch(edges.weights, edges.offsets[number])


@inline
def _fetch_vertex(run: Any, number: int) -> None:
    prefetch(run.values, number)
    if run.reads_degrees:
        prefetch(run.out_degree, number)


@inline_allocating
def scatter(program: Any, context: Any, number: int, previous: Any, schedule: Any) -> None:
    run = context.run
    context.state.vertex, context.state.phase = number, _SCATTER
    vertex = GASVertex(context, number, unpacked(previous), unpacked(run.shown_values[number]))
    for side in range(run.first_scatter_side, run.last_scatter_side + 1):
        edges = run.out_edges if side else run.in_edges
        shift = claim_slots(context, edges.offsets[number], edges.ends[number])
        for position in range(edges.offsets[number], edges.ends[number]):
            other = edges.neighbors[position]
            neighbor: Any = Neighbor(context.around, slot_of(context, edges, position, shift))
            edge = WritableEdge(context, edges, side == 0, number, position)
            priority = _as_priority(program.scatter(vertex, edge, neighbor))
            if priority > 0:
                schedule.add(other, priority)


@inline_allocating
def schedule_if_activated(context: Any, number: int, schedule: Any) -> None:
    if context.again[SCRATCH] > 0:
        schedule.add(number, context.again[SCRATCH])
        context.again[SCRATCH] = 0.0


@inline_allocating
def _added(combining: Any, sums: Any, total: Any, found: bool, part: Any) -> tuple[Any, bool]:
    """The part is staged, which checks its type and copies it."""
    if part is None:
        return total, found
    if not found:
        return staged(sums, SCRATCH, part, True, False), True
    return combined(combining, sums, total, staged(sums, SCRATCH + 1, part, True, False)), True


@inline
def _as_priority(answer: Any) -> float:
    if answer is None:
        return 0.0
    return as_float(answer)
