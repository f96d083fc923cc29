"""How a graph was understood, and its counts, for `shoal info`."""

from itertools import chain

import numpy as np

from shoal.formats.arrow.arrays import to_numbers
from shoal.graph.storage.store import Store
from shoal.graph.storage.tables import degree_columns
from shoal.graph.tuning import tuning
from shoal.runtime.cancellation import interruptible
from shoal.runtime.group.communicator import Communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.pieces import arange, for_pieces
from shoal.runtime.threads import parallel_map


def describe(store: Store, by_pair: Store) -> list[tuple[str, str]]:
    """A collective. `by_pair` has this worker's share of the edges, where parallel edges are together."""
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
        *interruptible(lambda: _counts(store, by_pair)),
        *[(name.replace("_", " "), str(count)) for name, count in origin.counters.items()],
    ]


def _counts(store: Store, by_pair: Store) -> list[tuple[str, str]]:
    if store.is_shard:
        columns = degree_columns(store)
        leaving, entering = to_numbers(columns["out_degree"]), to_numbers(columns["in_degree"])
    else:  # their order does not matter
        leaving, entering = store.layout.out_degree, store.layout.in_degree
    isolated = for_pieces(lambda span: np.count_nonzero(leaving[span] + entering[span] == 0), len(leaving))
    own = [len(store.edges), *_loops_and_repeats(by_pair), sum(isolated)]
    labels = "vertices", "edges", "loops", "repeated edges", "isolated vertices"
    counts = [store.vertex_count, *map(sum, zip(*store.communicator.all_gather(own), strict=True))]
    names = ("out-degree", "in-degree") if store.directed else ("degree",)
    return [(label, str(count)) for label, count in zip(labels, counts, strict=True)] + [
        (label, _spread(degrees, store.communicator))
        for label, degrees in zip(names, (leaving, entering), strict=False)
        if store.vertex_count
    ]


def _loops_and_repeats(store: Store) -> tuple[int, int]:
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

    loops, repeats = sum(parallel_map(loops_and_repeats, store.blocks("out")), np.zeros(2, int))
    for hub in filter(is_hub, (block.stop - 1 for block in store.blocks("out"))):
        own = _hub_loops_and_repeats(store, hub, edges.block(slice(hub, hub + 1))[0])
        loops, repeats = loops + own[0], repeats + own[1]
    return loops, repeats


def _hub_loops_and_repeats(store: Store, hub: int, others: np.ndarray) -> np.ndarray:
    """For a row that may be too long to sort. Each neighbour marks one of its places, and the rest repeat."""
    places = arange(len(others), np.min_scalar_type(len(others)))
    put(marks := memory.table(store.vertex_count, places.dtype), others, places)
    marked = take(marks, others)

    def count(span: slice) -> np.ndarray:
        is_repeat = (marked[span] != places[span]) & (store.directed | (hub <= others[span]))
        return np.array([np.count_nonzero(others[span] == hub), np.count_nonzero(is_repeat)])

    return sum(for_pieces(count, len(others)), np.zeros(2, int))


def _spread(degrees: np.ndarray, group: Communicator) -> str:
    found = for_pieces(lambda span: np.unique(degrees[span], return_counts=True), len(degrees))
    values, counts = map(np.concatenate, zip(*chain(*group.all_gather(found)), strict=True))
    order, count = np.argsort(values), int(counts.sum())
    middles = np.searchsorted(np.cumsum(counts[order]), [(count - 1) // 2, count // 2], "right")
    median, mean = values[order[middles]].mean(), values @ counts / count
    return f"min {values.min()}, median {median:g}, mean {mean:.2f}, max {values.max()}"
