"""`table[positions]`, for tables too large to be read at random.

It is X-Stream's shuffle. Each piece of the positions is sorted by the part of the table that they fall in,
the parts are visited one at a time, and each piece of what was found is put back in order. All three steps
read and write in sequence.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.mapping import read_ahead
from shoal.runtime.memory.pieces import cut, evicting, fill, for_pieces, row_size, tabulate
from shoal.runtime.threads import parallel_map, spans

#: The most that the system maps when one byte is touched.
_LARGEST_PAGE = 2 << 20


def parts_of(rows: int, row_bytes: int) -> list[slice]:
    """Cut a table into parts that can each be read at random."""
    most_parts = min(256, memory.most_pieces())
    return spans(rows, max(memory.table_room() // max(1, row_bytes), -(-rows // most_parts), 1))


def parts_for(*tables: np.ndarray) -> list[slice]:
    """Cut tables of one length so that the same part of each can be read at random."""
    rows = len(tables[0])
    return [slice(0, rows)] if memory.fit(*tables) else parts_of(rows, memory.bytes_on_disk(*tables) // rows)


class Route:
    """The order in which some positions visit a table. A position outside it goes with an end part."""

    def __init__(
        self, positions: np.ndarray, rows: int, row_bytes: int, pieces: list[slice] | None = None
    ) -> None:
        self.parts = parts_of(rows, row_bytes)
        self.pieces = pieces or cut(len(positions), row_bytes)
        #: Within each piece, by part.
        self.positions = memory.state(len(positions), positions.dtype)
        #: Where in its piece each of those stood.
        self.origins = memory.state(len(positions), np.uint32)

        def sort_by_part(piece: slice) -> list[int]:
            parts = (positions[piece] // self.parts[0].stop).clip(0, len(self.parts) - 1).astype(np.uint8)
            self.origins[piece] = order = np.argsort(parts, kind="stable")
            self.positions[piece] = positions[piece].take(order)
            ends = np.cumsum(np.bincount(parts, minlength=len(self.parts)))
            return [piece.start, *(piece.start + ends).tolist()]

        self._starts = np.array(parallel_map(sort_by_part, self.pieces), np.int64).reshape(
            -1, len(self.parts) + 1
        )

    def spans_in(self, part: int) -> Iterator[tuple[int, slice]]:
        """The pieces that have positions in a part, each with its span of them."""
        starts, ends = self._starts[:, part], self._starts[:, part + 1]
        visits = [(int(piece), slice(starts[piece], ends[piece])) for piece in np.flatnonzero(starts < ends)]
        for (piece, span), (_, following) in evicting(pairwise([*visits, (0, slice(0))])):
            read_ahead(self.positions[following])
            yield piece, span

    def take(self, table: np.ndarray) -> np.ndarray:
        found = memory.empty((len(self.positions), *table.shape[1:]), table.dtype)
        for part, rows in enumerate(self.parts):
            with memory.pin(table[rows]):
                for _, span in self.spans_in(part):
                    found[span] = table.take(self.positions[span], 0)

        def put_back(piece: slice) -> None:
            found[piece][self.origins[piece]] = found[piece].copy()

        parallel_map(put_back, self.pieces)
        return found

    def put(self, table: np.ndarray, values: np.ndarray) -> None:
        by_part = memory.state(values.shape, values.dtype)
        parallel_map(
            lambda piece: by_part.__setitem__(piece, values[piece].take(self.origins[piece], 0)), self.pieces
        )
        for part, rows in enumerate(self.parts):
            with memory.pin(table[rows]):
                for _, span in self.spans_in(part):
                    table[self.positions[span]] = by_part[span]


def is_direct(positions: np.ndarray, *tables: object) -> bool:
    """Whether the positions can be looked up as they come."""
    return len(positions) * len(tables) * _LARGEST_PAGE <= memory.window() or memory.fit(*tables)


def take(table: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return take_from_each([table], positions)[0]


def take_from_each(tables: Sequence[np.ndarray], positions: np.ndarray) -> list[np.ndarray]:
    """The tables have the same number of rows."""
    route = cache(lambda: Route(positions, len(tables[0]), max(map(row_size, tables))))

    def take_from(table: np.ndarray) -> np.ndarray:
        if not is_direct(positions, table):
            return route().take(table)
        with memory.pin_if_they_fit(table):
            shape = (len(positions), *table.shape[1:])
            return tabulate(shape, table.dtype, lambda span: table.take(positions[span], 0))

    return list(map(take_from, tables))


def put(table: np.ndarray, positions: np.ndarray, values: np.ndarray | int) -> None:
    """`table[positions] = values`. Where a position is repeated, any of its values may win."""
    if not isinstance(values, np.ndarray):
        values = np.broadcast_to(np.array(values, table.dtype), positions.shape)
    if not is_direct(positions, table):
        Route(positions, len(table), row_size(table)).put(table, values)
        return

    def put_piece(span: slice) -> None:
        # NumPy's own widening of the positions takes longer than the writing.
        table[positions[span].astype(np.intp, copy=False)] = values[span]

    with memory.pin_if_they_fit(table):
        for_pieces(put_piece, len(positions), row_size(table))


def take_in_place(table: np.ndarray, positions: np.ndarray) -> None:
    fill(positions, take(table, positions).__getitem__)
