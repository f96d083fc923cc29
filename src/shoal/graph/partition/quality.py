"""How many copies of vertices each way of partitioning makes, and how evenly it shares the edges."""

from collections.abc import Callable
from functools import partial

import numpy as np

from shoal.graph.partition.methods import METHODS, check_part_count, hashed_parts, id_ranges
from shoal.graph.partition.vertex_cuts import CUTS, Cut
from shoal.graph.storage.edges import EdgeChunk
from shoal.graph.storage.store import Store
from shoal.jit.indexes import LocalIndexes
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Int64s, Matrix, UInt16s
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import for_pieces, tabulate

#: The two parts that hold each edge of a chunk, which may be the same.
Holders = Callable[[EdgeChunk], tuple[np.ndarray, np.ndarray]]


def compare_partitionings(store: Store, count: int) -> list[tuple[str, str]]:
    """A line for each method, with `count` parts."""
    check_part_count(count)
    return interruptible(lambda: [(f"{name} partitioning", _measure(store, name, count)) for name in METHODS])


def _measure(store: Store, name: str, count: int) -> str:
    if not len(store.edges):
        return "no edges"
    width, loads = -(-count // 8), np.zeros(count, np.int64)
    # A bit for each vertex and part.
    copies = memory.zeros((store.vertex_count, width), np.uint8, is_table=True)
    holders = _holders(name, count, store)
    # Every method takes the same room, so one warning is enough.
    with memory.pin(copies, what="the vertices' sets of parts" if name == METHODS[0] else ""):
        for chunk in store.edges:
            report(f"trying {name} partitioning", chunk.span.start, len(store.edges), "edges")
            _hold(*chunk.ends, *holders(chunk), copies, loads)

    def copies_and_vertices(span: slice) -> np.ndarray:
        each = np.bitwise_count(copies[span]).sum(axis=1, dtype=np.int64)
        return np.array([each.sum(), np.count_nonzero(each)])

    total, vertices = sum(for_pieces(copies_and_vertices, store.vertex_count, width), np.zeros(2))
    return f"replication {total / vertices:.2f}, balance {loads.max() / loads.mean():.2f}"


def _holders(name: str, count: int, store: Store) -> Holders:
    if name in CUTS:
        cut = Cut(name, count, store)
        return lambda chunk: (parts := cut(*chunk.ends), parts)
    if name == "hash":
        parts_in = partial(hashed_parts, count=count)
    else:
        parts_in = partial(_ranges_in, id_ranges(store.layout, count).bounds)
    owners = tabulate(store.vertex_count, np.uint16, parts_in, is_table=True)
    return lambda chunk: (owners.take(chunk.sources), owners.take(chunk.targets))


def _ranges_in(bounds: np.ndarray, span: slice) -> np.ndarray:
    return bounds[1:].searchsorted(np.arange(span.start, span.stop), "right")


@kernel
def _hold(
    sources: LocalIndexes,
    targets: LocalIndexes,
    firsts: UInt16s,
    seconds: UInt16s,
    copies: Matrix[np.uint8],
    loads: Int64s,
) -> None:
    for edge in range(len(sources)):
        _hold_one(sources[edge], targets[edge], firsts[edge], copies, loads)
        if seconds[edge] != firsts[edge]:
            _hold_one(sources[edge], targets[edge], seconds[edge], copies, loads)


@inline
def _hold_one(source: int, target: int, part: int, copies: np.ndarray, loads: np.ndarray) -> None:
    loads[part] += 1
    copies[source, part >> 3] |= 1 << (part & 7)
    copies[target, part >> 3] |= 1 << (part & 7)
