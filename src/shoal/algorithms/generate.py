"""Synthetic graphs, as tables of edges.

Every random number is a hash of the seed and the edge's number, so batches are made on any thread, in any
order, with the same result.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.algorithms.arguments import check_seed
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.table import Table, from_source
from shoal.formats.arrow.arrays import allocate, from_numbers, record_batch
from shoal.formats.source import Reading, Source
from shoal.jit.kernel import inline, kernel
from shoal.jit.random import keys_of, random_word, uniform
from shoal.jit.signatures import Floats, Int64s, UInt64s
from shoal.runtime.threads import parallel_stream

BATCH_ROWS = 1 << 19
MAX_SCALE = 40

# Graph500's quadrant shares 0.57, 0.19, 0.19 and 0.05, as cuts of a 16-bit number.
_A, _AB, _ABC = (round(share * 2**16) for share in (0.57, 0.76, 0.95))
# One for the edges, one for the weights, and the rest for the shuffle.
_KEYS = 6


def rmat(scale: int, *, edge_factor: int = 16, seed: int = 0, weighted: bool = False) -> Table:
    """Graph500's skewed graph: `edge_factor * 2**scale` edges over shuffled ids below `2**scale`.

    Loops and repeated edges are kept. Weights are uniform in (0, 1].
    """
    whole_number(scale, "scale", 0, MAX_SCALE)
    whole_number(edge_factor, "edge_factor", 1, 2**20)
    keys = keys_of(check_seed(seed), _KEYS)

    def fill(first: int, sources: np.ndarray, targets: np.ndarray) -> None:
        _rmat_edges(keys, scale, first, sources, targets)

    return from_source(
        _Edges(f"the R-MAT graph of scale {scale}", edge_factor << scale, fill, keys, weighted)
    )


def grid(rows: int, columns: int, *, seed: int = 0) -> Table:
    """Each pair of neighbouring cells once, with a weight uniform in (0, 1]. Ids count along the rows."""
    whole_number(rows, "rows", 1, 2**30)
    whole_number(columns, "columns", 1, 2**30)
    across = rows * (columns - 1)

    def fill(first: int, sources: np.ndarray, targets: np.ndarray) -> None:
        edges = np.arange(first, first + len(sources))
        sources[:] = np.where(edges < across, edges + edges // max(columns - 1, 1), edges - across)
        targets[:] = sources + np.where(edges < across, 1, columns)

    count = across + (rows - 1) * columns
    return from_source(
        _Edges(f"the {rows} x {columns} grid", count, fill, keys_of(check_seed(seed), _KEYS), weighted=True)
    )


class _Edges(Source):
    def __init__(
        self,
        label: str,
        count: int,
        fill: Callable[[int, np.ndarray, np.ndarray], None],
        keys: np.ndarray,
        weighted: bool,
    ) -> None:
        self.label, self.count, self.fill, self.keys = label, count, fill, keys
        self.names = ["source", "target", "weight"] if weighted else ["source", "target"]
        self.reading = Reading("generated")

    @property
    def schema(self) -> pa.Schema:
        return pa.schema((name, pa.float64() if name == "weight" else pa.int64()) for name in self.names)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        names = self.names if columns is None else columns

        def batch(first: int) -> pa.RecordBatch:
            size = min(BATCH_ROWS, self.count - first)
            made = {
                "source": allocate(size, np.int64),
                "target": allocate(size, np.int64),
                "weight": allocate(size, np.float64),
            }
            self.fill(first, made["source"], made["target"])
            if "weight" in names:
                _weights(self.keys, first, made["weight"])
            return record_batch([from_numbers(made[name]) for name in names], names, size)

        return parallel_stream(batch, range(0, self.count, BATCH_ROWS))


@kernel
def _rmat_edges(keys: UInt64s, scale: int, first: int, sources: Int64s, targets: Int64s) -> None:
    words = (scale + 3) // 4
    for edge in range(len(sources)):
        source = target = 0
        for word in range(words):
            draws: Any = np.int64(random_word(keys[0], (first + edge) * words + word))
            for shift in range(0, 64, 16):
                draw = (draws >> shift) & 0xFFFF
                source = source << 1 | (draw >= _AB)
                target = target << 1 | ((draw >= _A) ^ (draw >= _AB) ^ (draw >= _ABC))
        sources[edge] = _shuffled(keys, scale, source)
        targets[edge] = _shuffled(keys, scale, target)


@inline
def _shuffled(keys: UInt64s, scale: int, vertex: int) -> int:
    """A permutation of the lowest `scale` bits that needs no table: each step can be undone."""
    for step in range(2, 6):
        key: Any = np.int64(keys[step])
        vertex = (vertex * (key | 1) + (key >> 20)) & ((1 << scale) - 1)
        vertex ^= vertex >> (scale + 1) // 2
    return vertex


@kernel
def _weights(keys: UInt64s, first: int, weights: Floats) -> None:
    for edge in range(len(weights)):
        weights[edge] = uniform(keys[1], first + edge) + 2.0**-53
