"""An adjacency that changes. A row that is touched moves to the end, so a change costs only its rows."""

from collections.abc import Callable, Hashable

import numpy as np

from shoal.graph.storage.csr import Csr
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import copy_of, padded, pieces, prefix_sum

#: From edges' positions to a value for each.
EdgeLookup = Callable[[np.ndarray], np.ndarray]


class MutableCsr:
    def __init__(self, rows: Csr, positions: np.ndarray) -> None:
        self.starts, self.ends = copy_of(rows.starts[:-1]), copy_of(rows.ends)
        # These are the input graph's. They are full, so they are copied before anything is written.
        self.neighbors, self.positions = rows.neighbors, positions
        self._used = len(positions)
        self._columns: dict[Hashable, tuple[np.ndarray, EdgeLookup]] = {}

    @property
    def csr(self) -> Csr:
        return Csr(self.starts, self.ends, self.neighbors, np.empty(0))

    def grow(self, vertex_count: int) -> None:
        self.starts, self.ends = padded(self.starts, vertex_count), padded(self.ends, vertex_count)

    def snapshot(self) -> tuple[int, list[np.ndarray]]:
        return self._used, [self.starts, self.ends, self.neighbors, self.positions]

    def restore(self, snapshot: tuple[int, list[np.ndarray]]) -> None:
        self._used = snapshot[0]
        self.starts, self.ends, self.neighbors, self.positions = map(copy_of, snapshot[1])

    def column(self, key: Hashable, lookup: EdgeLookup) -> np.ndarray:
        """A value beside each neighbour, kept up from now on."""
        if key not in self._columns:
            self._columns[key] = padded(lookup(self.positions[: self._used]), len(self.positions)), lookup
        return self._columns[key][0]

    def rewrite(
        self, rows: np.ndarray, is_alive: np.ndarray, added: tuple[np.ndarray, np.ndarray, np.ndarray]
    ) -> np.ndarray:
        """Keep the living edges of some sorted rows, append the `added` rows, neighbours and positions, and
        return the rows' lengths.
        """
        places = self.csr.places(rows)
        old = (
            np.repeat(rows, self.ends[rows] - self.starts[rows]),
            self.neighbors[places],
            self.positions[places],
        )
        kept = is_alive[old[2]]
        owners, neighbors, positions = (
            np.concatenate([before[kept], new]) for before, new in zip(old, added, strict=True)
        )
        order = np.argsort(owners, kind="stable")
        self.ends[rows] = self.starts[rows]
        if self._used + len(order) > len(self.positions):
            self._compact(len(order))
        span = slice(self._used, self._used + len(order))
        if len(order):
            self.neighbors[span], self.positions[span] = neighbors[order], positions[order]
            for values, lookup in self._columns.values():
                values[span] = lookup(self.positions[span])
        bounds = span.start + np.append(np.searchsorted(owners[order], rows), len(order))
        self.starts[rows], self.ends[rows], self._used = bounds[:-1], bounds[1:], span.stop
        return np.diff(bounds)

    def _compact(self, wanted: int) -> None:
        count = len(self.starts)
        offsets = prefix_sum(count, lambda span: self.ends[span] - self.starts[span])
        self._used = int(offsets[-1])

        def compacted(old: np.ndarray) -> np.ndarray:
            new = memory.zeros(((self._used + wanted + count) * 3 // 2, *old.shape[1:]), old.dtype)
            for span in pieces(count, 16 * self._used // max(1, count)):
                new[offsets[span.start] : offsets[span.stop]] = old[
                    self.csr.places(np.arange(span.start, span.stop))
                ]
            return new

        self.neighbors, self.positions = compacted(self.neighbors), compacted(self.positions)
        self._columns = {key: (compacted(values), lookup) for key, (values, lookup) in self._columns.items()}
        self.starts, self.ends = copy_of(offsets[:-1]), copy_of(offsets[1:])
