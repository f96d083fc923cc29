"""The shuffle, which sends rows of long columns to the workers that they are for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.long_columns import Collector
from shoal.jit.counting_sort import sort_by_key
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import evicting
from shoal.runtime.threads import parallel_stream

#: Columns of the same rows, each a NumPy or an Arrow array.
Columns = list[Any]

#: What one worker sends in one round of a shuffle, so that the object store need not hold it all.
_ROUND_BYTES = 96 << 20


def by_rank(ranks: np.ndarray, more: np.ndarray | None = None) -> Iterator[tuple[int, np.ndarray]]:
    """Each rank with the places, in order, at which either array names it."""
    places, starts = sort_by_key(ranks, communicator().size, more)
    for rank in np.flatnonzero(np.diff(starts)).tolist():
        yield rank, places[starts[rank] : starts[rank + 1]]


def shuffled(
    items: Sequence[Any], item_bytes: int, deal: Callable[[Any], Iterable[tuple[int, Columns]]]
) -> list[Columns]:
    """The pieces that `deal(item)` sends here on any worker, in order of rank and then of item."""
    step = max(1, min(_ROUND_BYTES, memory.window()) // max(1, item_bytes))
    rounds = max(communicator().all_gather(-(-len(items) // step)))
    kept: list[list[Columns]] = [[] for _ in range(communicator().size)]
    arena, collector = memory.Arena(), Collector()

    def keep(column: Any) -> Any:
        """Copied, or it would hold on to all that came with it."""
        if isinstance(column, np.ndarray):
            return arena.add(column)
        return collector.add(pa.concat_arrays([column]))

    for done in range(rounds):
        dealt = parallel_stream(lambda item: list(deal(item)), items[done * step : (done + 1) * step])
        for rank, stream in enumerate(communicator().all_to_all(chain.from_iterable(dealt))):
            kept[rank] += (list(map(keep, rows)) for rows in evicting(stream))
    return list(chain(*kept))
