"""Consistency: which updates may run at the same time.

A thread writes its ticket into `owners` at the vertex that it updates. Under edge consistency it then looks
at the neighbours' cells, so of two neighbours that start together at least one sees the other; that costs
no write for each edge. Under full consistency it claims those cells too. Where two threads meet, the lower
ticket waits and the higher lets go, so they cannot wait in a circle.
"""

from typing import Any

from shoal.jit.intrinsics import atomic_load, atomic_store, compare_and_swap, give_way
from shoal.jit.kernel import inline

_CLEAR = -1


@inline
def acquire(run: Any, number: int, ticket: int) -> bool:
    """False if the run was stopped first."""
    while not run.stop.requested:
        blocked = _enter(run, number, ticket)
        if blocked == _CLEAR:
            return True
        release(run, number, ticket)
        while atomic_load(run.owners, blocked) and not run.stop.requested:
            give_way()
    return False


@inline
def release(run: Any, number: int, ticket: int) -> None:
    for side in range(run.locked_sides if run.holds_neighbors else 0):
        edges = run.in_edges if side else run.out_edges
        for position in range(edges.offsets[number], edges.ends[number]):
            if atomic_load(run.owners, edges.neighbors[position]) == ticket:
                atomic_store(run.owners, edges.neighbors[position], 0)
    if atomic_load(run.owners, number) == ticket:
        atomic_store(run.owners, number, 0)


@inline
def _enter(run: Any, number: int, ticket: int) -> int:
    """The vertex at which this thread must let go, if any."""
    if not _passes(run, number, ticket, True):
        return number
    owners, claims = run.owners, run.holds_neighbors != 0
    for side in range(run.locked_sides):
        edges = run.in_edges if side else run.out_edges
        neighbors = edges.neighbors
        for position in range(edges.offsets[number], edges.ends[number]):
            other = neighbors[position]
            if (claims or atomic_load(owners, other)) and not _passes(run, other, ticket, claims):
                return other
    return _CLEAR


@inline
def _passes(run: Any, number: int, ticket: int, claims: bool) -> bool:
    while True:
        owner = atomic_load(run.owners, number)
        if owner == ticket or (not owner and (not claims or compare_and_swap(run.owners, number, 0, ticket))):
            return True
        if 0 < owner < ticket or run.stop.requested:
            return False
        give_way()
