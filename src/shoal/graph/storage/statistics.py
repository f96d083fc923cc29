"""How a graph was understood, and its counts, for `shoal info`."""

import numpy as np

from shoal.graph.partition.quality import compare_partitionings
from shoal.graph.storage.store import Store
from shoal.graph.tuning import tuning
from shoal.runtime.cancellation import interruptible
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.pieces import arange, for_pieces
from shoal.runtime.threads import parallel_map


def describe(store: Store, partitions: int | None = None) -> list[tuple[str, str]]:
    origin = store.origin
    return [
        ("input", origin.label),
        *origin.details,
        ("source", ", ".join(origin.source)),
        ("target", ", ".join(origin.target)),
        ("weight", "none" if store.weight is None else store.weight),
        *[
            (label, ", ".join(names))
            for label, columns in (
                ("other edge columns", store.edge_columns),
                ("vertex columns", store.vertex_columns),
            )
            if (
                names := [name for name in columns if name != store.weight or columns is store.vertex_columns]
            )
        ],
        ("id type", str(store.ids.type)),
        ("direction", "directed" if store.directed else "undirected"),
        *interruptible(lambda: _counts(store)),
        *[(name.replace("_", " "), str(count)) for name, count in origin.counters.items()],
        *([] if partitions is None else compare_partitionings(store, partitions)),
    ]


def _counts(store: Store) -> list[tuple[str, str]]:
    layout, edges = store.layout, store.adjacency("out")

    def is_hub(number: int) -> bool:
        """A row that is longer than a block is the last of its block."""
        return int(layout.out_degree[number]) > tuning.get().block_size

    def loops_and_repeats(block: slice) -> np.ndarray:
        block = slice(block.start, block.stop - is_hub(block.stop - 1))
        rows = np.repeat(np.arange(block.start, block.stop, dtype=np.uint64), layout.out_degree[block])
        others = edges.neighbors[edges.starts[block.start] : edges.starts[block.stop]]
        pairs = np.sort((rows << 32 | others)[store.directed | (rows <= others)])
        return np.array([np.count_nonzero(rows == others), np.count_nonzero(pairs[1:] == pairs[:-1])])

    def isolated(span: slice) -> int:
        return int(np.count_nonzero(layout.out_degree[span] + layout.in_degree[span] == 0))

    loops, repeats = sum(parallel_map(loops_and_repeats, store.blocks("out")), np.zeros(2, int))
    for hub in filter(is_hub, (block.stop - 1 for block in store.blocks("out"))):
        own = _hub_loops_and_repeats(store, hub, edges.block(slice(hub, hub + 1))[0])
        loops, repeats = loops + own[0], repeats + own[1]
    counts = {
        "vertices": store.vertex_count,
        "edges": len(store.edges),
        "loops": loops,
        "repeated edges": repeats,
        "isolated vertices": sum(for_pieces(isolated, store.vertex_count)),
    }
    names = ("out-degree", "in-degree") if store.directed else ("degree",)
    return [(label, str(count)) for label, count in counts.items()] + [
        (label, _spread(degrees))
        for label, degrees in zip(names, (layout.out_degree, layout.in_degree), strict=False)
        if len(degrees)
    ]


def _hub_loops_and_repeats(store: Store, hub: int, others: np.ndarray) -> np.ndarray:
    """For a row that may be too long to sort. Each neighbour marks one of its places, and the rest repeat."""
    places = arange(len(others), np.min_scalar_type(len(others)))
    put(marks := memory.table(store.vertex_count, places.dtype), others, places)
    marked = take(marks, others)

    def count(span: slice) -> np.ndarray:
        is_repeat = (marked[span] != places[span]) & (store.directed | (hub <= others[span]))
        return np.array([np.count_nonzero(others[span] == hub), np.count_nonzero(is_repeat)])

    return sum(for_pieces(count, len(others)), np.zeros(2, int))


def _spread(degrees: np.ndarray) -> str:
    found = for_pieces(lambda span: np.unique(degrees[span], return_counts=True), len(degrees))
    values, counts = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(values)
    middles = np.searchsorted(np.cumsum(counts[order]), [(len(degrees) - 1) // 2, len(degrees) // 2], "right")
    median, mean = values[order[middles]].mean(), values @ counts / len(degrees)
    return f"min {values.min()}, median {median:g}, mean {mean:.2f}, max {values.max()}"
