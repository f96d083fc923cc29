"""Reads and writes the values of any vertices, by global index. All but `requests` are collectives.

The values are in an array with a row for each vertex whose id this worker keeps, in order of id.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from typing import Any, TypeVar

import numpy as np

from shoal.graph.primitives.shuffle import by_range
from shoal.graph.storage.store import Store
from shoal.jit.indexes import MAX_VERTICES, GlobalIndex, LocalIndex
from shoal.runtime.memory import lookups
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import cut, evicting, pieces, row_size

Answer = TypeVar("Answer")


def index_type(store: Store) -> type[np.integer]:
    """The narrowest type that holds the global indexes."""
    return LocalIndex if store.ids.bounds[-1] <= MAX_VERTICES else GlobalIndex


def in_step(store: Store, spans: list[slice]) -> Iterator[slice]:
    """For a loop that has collectives: the spans, and then empty ones until all workers are done."""
    return evicting(spans + [slice(0, 0)] * (max(store.communicator.all_gather(len(spans))) - len(spans)))


def take(store: Store, values: np.ndarray, indexes: np.ndarray) -> np.ndarray:
    """`values[indexes]`, as if this worker had the values of all vertices."""
    if not store.is_shard:
        return lookups.take(values, indexes)
    answers = ask(store, indexes, lambda rows: lookups.take(values, rows))
    found = memory.empty((len(indexes), *values.shape[1:]), values.dtype)
    for places, answer in answers:
        found[places] = answer
    return found


def ask(
    store: Store,
    indexes: np.ndarray,
    answer: Callable[[np.ndarray], Answer],
    spans: list[slice] | None = None,
) -> Iterator[tuple[Any, Answer]]:
    """Places among the indexes, each time with their keeper's `answer` for its rows. See `requests`."""
    group = store.communicator
    asked = group.all_to_all((rank, rows) for rank, _, rows in requests(store, indexes, spans))
    answers = group.all_to_all(
        (rank, answer(rows)) for rank, stream in enumerate(asked) for rows in evicting(stream)
    )
    return ((places, next(answers[rank])) for rank, places, _ in requests(store, indexes, spans))


def put(
    store: Store, values: np.ndarray, indexes: np.ndarray, given: np.ndarray, combine: np.ufunc | None = None
) -> None:
    """`values[indexes] = given`, or `combine(values[indexes], given)`, in order of rank."""
    arrived: Iterator[tuple[np.ndarray, np.ndarray]]
    if store.is_shard:
        sent = ((rank, (rows, given[places])) for rank, places, rows in requests(store, indexes))
        arrived = chain(*store.communicator.all_to_all(sent))
    else:
        arrived = ((indexes[span], given[span]) for span in pieces(len(indexes), row_size(given)))
    write: Callable[..., Any] = combine.at if combine else lookups.put
    with memory.pin_if_they_fit(values):
        for rows, some in evicting(arrived):
            write(values, rows.astype(np.intp), some.astype(values.dtype, copy=False))


def requests(
    store: Store, indexes: np.ndarray, spans: Iterable[slice] | None = None
) -> Iterator[tuple[int, Any, np.ndarray]]:
    """Each keeper's rank, with the places of its indexes within one of the spans, and its rows for them."""
    bounds = store.ids.bounds
    for span in evicting(spans or cut(len(indexes))):
        some = indexes[span]
        routes: Iterator[tuple[int, Any]]
        if (some[1:] >= some[:-1]).all():
            cuts = enumerate(pairwise((span.start + np.searchsorted(some, bounds)).tolist()))
            routes = ((rank, slice(start, stop)) for rank, (start, stop) in cuts if start < stop)
        else:
            routes = ((rank, span.start + places.astype(np.int64)) for rank, places in by_range(bounds, some))
        for rank, places in routes:
            yield rank, places, (indexes[places] - bounds[rank]).astype(LocalIndex)
