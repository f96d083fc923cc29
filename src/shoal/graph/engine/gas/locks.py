"""Consistency: which updates may run at the same time.

A thread writes its tag into `owners` at the vertex that it updates. Under edge consistency it then looks
at the neighbours' cells, so of two neighbours that start together at least one sees the other; that costs
no write for each edge. Under full consistency it claims those cells too. Where two threads meet, the lower
tag waits and the higher lets go, so they cannot wait in a circle.
"""

from typing import Any

from shoal.jit.intrinsics import atomic_load, atomic_store, compare_and_swap, give_way
from shoal.jit.kernel import inline

_CLEAR = -1


@inline
def acquire(run: Any, number: int, thread_tag: int) -> bool:
    """False if the run was stopped first."""
    while not run.stop.requested:
        blocked = _enter(run, number, thread_tag)
        if blocked == _CLEAR:
            return True
        release(run, number, thread_tag)
        while atomic_load(run.owners, blocked) and not run.stop.requested:
            give_way()
    return False


@inline
def release(run: Any, number: int, thread_tag: int) -> None:
    for side in range(run.locked_sides if run.holds_neighbors else 0):
        edges = run.in_edges if side else run.out_edges
        for position in range(edges.offsets[number], edges.ends[number]):
            if atomic_load(run.owners, edges.neighbors[position]) == thread_tag:
                atomic_store(run.owners, edges.neighbors[position], 0)
    if atomic_load(run.owners, number) == thread_tag:
        atomic_store(run.owners, number, 0)


@inline
def _enter(run: Any, number: int, thread_tag: int) -> int:
    """The vertex at which this thread must let go, if any."""
    if not _passes(run, number, thread_tag, True):
        return number
    owners, claims = run.owners, run.holds_neighbors != 0
    for side in range(run.locked_sides):
        edges = run.in_edges if side else run.out_edges
        neighbors = edges.neighbors
        for position in range(edges.offsets[number], edges.ends[number]):
            other = neighbors[position]
            if (claims or atomic_load(owners, other)) and not _passes(run, other, thread_tag, claims):
                return other
    return _CLEAR


@inline
def _passes(run: Any, number: int, thread_tag: int, claims: bool) -> bool:
    while True:
        owner = atomic_load(run.owners, number)
        if owner == thread_tag or (
            not owner and (not claims or compare_and_swap(run.owners, number, 0, thread_tag))
        ):
            return True
        if 0 < owner < thread_tag or run.stop.requested:
            return False
        give_way()
