"""Reads and writes the values of any vertices, by global index. Both are collectives.

The values are in an array with a row for each vertex whose id this worker keeps, in order of id.
"""

from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np

from shoal.graph.primitives.shuffle import by_range
from shoal.graph.storage.store import Store
from shoal.jit.indexes import GlobalIndexes, LocalIndex
from shoal.runtime.memory import lookups
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import evicting, pieces, row_size


def take(store: Store, values: np.ndarray, indexes: np.ndarray) -> np.ndarray:
    """`values[indexes]`, as if this worker had the values of all vertices."""
    if not store.is_shard:
        return lookups.take(values, indexes)
    group, bounds = store.communicator, store.ids.bounds
    asked = group.all_to_all((rank, rows) for rank, _, rows in _requests(bounds, indexes))
    answers = group.all_to_all(
        (rank, lookups.take(values, rows)) for rank, stream in enumerate(asked) for rows in evicting(stream)
    )
    found = memory.empty((len(indexes), *values.shape[1:]), values.dtype)
    for rank, places, _ in _requests(bounds, indexes):
        found[places] = next(answers[rank])
    return found


def put(
    store: Store, values: np.ndarray, indexes: np.ndarray, given: np.ndarray, combine: np.ufunc | None = None
) -> None:
    """`values[indexes] = given`, or `combine(values[indexes], given)`, in order of rank."""
    arrived: Iterator[tuple[np.ndarray, np.ndarray]]
    if store.is_shard:
        sent = ((rank, (rows, given[places])) for rank, places, rows in _requests(store.ids.bounds, indexes))
        arrived = chain(*store.communicator.all_to_all(sent))
    else:
        arrived = ((indexes[span], given[span]) for span in pieces(len(indexes), row_size(given)))
    write: Callable[..., Any] = combine.at if combine else lookups.put
    with memory.pin_if_they_fit(values):
        for rows, some in evicting(arrived):
            write(values, rows.astype(np.intp), some.astype(values.dtype, copy=False))


def _requests(bounds: GlobalIndexes, indexes: np.ndarray) -> Iterator[tuple[int, Any, np.ndarray]]:
    """Each keeper's rank, with the places of some of its indexes, and its own rows for them."""
    for span in pieces(len(indexes)):
        some = indexes[span]
        routes: Iterator[tuple[int, Any]]
        if (some[1:] >= some[:-1]).all():
            cuts = enumerate(pairwise((span.start + np.searchsorted(some, bounds)).tolist()))
            routes = ((rank, slice(start, stop)) for rank, (start, stop) in cuts if start < stop)
        else:
            routes = ((rank, span.start + places.astype(np.int64)) for rank, places in by_range(bounds, some))
        for rank, places in routes:
            yield rank, places, (indexes[places] - bounds[rank]).astype(LocalIndex)
