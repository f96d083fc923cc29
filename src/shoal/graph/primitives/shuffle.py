"""The shuffle, which sends rows of long columns to the workers that they are for."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import take
from shoal.formats.arrow.long_columns import Collector
from shoal.jit.counting_sort import sort_by_key
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import evicting
from shoal.runtime.threads import parallel_stream

#: Columns of the same rows, each a NumPy or an Arrow array.
Columns = list[Any]
#: Ranks, each with the places of the rows that go to it.
Routes = Iterable[tuple[int, np.ndarray]]
#: The same for rows that are sorted by rank.
Spans = Iterable[tuple[int, slice]]

#: What one worker sends in one round of a shuffle, so that the object store need not hold it all.
_ROUND_BYTES = 96 << 20


def by_rank(ranks: np.ndarray, more: np.ndarray | None = None) -> Routes:
    """Each rank with the places, in order, at which either array names it."""
    places, starts = sort_by_key(ranks, communicator().size, more)
    for rank in np.flatnonzero(np.diff(starts)).tolist():
        yield rank, places[starts[rank] : starts[rank + 1]]


def by_range(bounds: np.ndarray, keys: np.ndarray) -> Routes:
    """As `by_rank`, where worker r has the keys from `bounds[r]` to `bounds[r + 1]`."""
    return by_rank(np.array(np.searchsorted(bounds[1:], keys, "right"), np.uint16))


def shuffle(
    items: Sequence[Any],
    item_bytes: int,
    route: Callable[[Any], tuple[Columns, Routes | Spans]],
    *,
    joins: bool = False,
) -> list[Columns]:
    """A collective. `route(item)` gives some columns, and says which of their rows go to each worker.

    Returns the pieces that arrive here, in order of rank and then of item. If it `joins` them, each has
    the rows of several items: long arrays get huge pages, which cost far less to touch.
    """

    def deal(item: Any) -> list[tuple[int, Columns]]:
        columns, routes = route(item)
        return [(rank, [_take(column, places) for column in columns]) for rank, places in routes]

    step = max(1, min(_ROUND_BYTES, memory.window()) // max(1, item_bytes))
    rounds = max(communicator().all_gather(-(-len(items) // step)))
    kept: list[list[Columns]] = [[] for _ in range(communicator().size)]
    arena, collector = memory.Arena(), Collector()

    def keep(*parts: Any) -> Any:
        """Copied, or they would hold on to all that came with them."""
        if not isinstance(first := parts[0], np.ndarray):
            return collector.add(pa.concat_arrays(parts))
        return np.concatenate(parts, out=arena.empty((sum(map(len, parts)), *first.shape[1:]), first.dtype))

    for done in range(rounds):
        dealt = parallel_stream(deal, items[done * step : (done + 1) * step])
        for rank, stream in enumerate(communicator().all_to_all(chain.from_iterable(dealt))):
            runs = [list(stream)] if joins else ([rows] for rows in stream)
            kept[rank] += (list(map(keep, *run)) for run in evicting(runs) if run)
    return list(chain(*kept))


def _take(column: Any, places: np.ndarray | slice) -> Any:
    if isinstance(places, slice):
        return column[places]
    return column.take(places) if isinstance(column, np.ndarray) else take(column, places)
