"""Labels for the clusters that keep no old one. Both functions are collectives."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.algorithms.components.stable_previous import NONE, OldLabels
from shoal.algorithms.id_types import all_as_type, as_type
from shoal.formats.arrow.arrays import from_numbers, is_text, leaves, to_numbers
from shoal.formats.arrow.long_columns import Collector, slices
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.primitives import arrays
from shoal.graph.primitives.keys import Keys, find
from shoal.graph.storage.store import Store
from shoal.runtime.memory import lookups
from shoal.runtime.memory.pieces import arange, concatenate, fill, positions_where


def free_ids(store: Store, old: OldLabels, vertices: np.ndarray) -> np.ndarray:
    """The places of those vertices whose id may become a label, since no old label equals it."""
    if old.are_serial or not len(old.labels.ids):
        return arange(0 if old.are_serial else len(vertices), np.int64)
    found = find(store, old.labels.ids, all_as_type(store.ids.stream(vertices), old.label_type))
    return positions_where(len(found), lambda span: found[span] == NONE)


def invent_labels(store: Store, old: OldLabels, roots: np.ndarray) -> tuple[IdDictionary, np.ndarray]:
    """Labels that are neither old ones nor ids, for the clusters with these smallest ids, which are in order.

    Returns a dictionary, and each cluster's index in it.
    """
    group, waiting = store.communicator, arange(len(roots), np.int64)
    taken = [old.labels.ids] if old.are_serial else [old.labels.ids, store.ids, old.records]
    labels, places, serial = Collector(), list[np.ndarray](), None
    # Ids usually count upwards, so negative labels stay clear of tomorrow's records.
    step = 1 if old.are_serial else -1
    for attempt in count(2):
        if not any(counts := group.all_gather(len(waiting))):
            break
        if serial is None:
            serial = step * max(group.all_gather(_furthest(old.labels.ids, step))) + step
        offered, first = Collector(), serial + step * sum(counts[: group.rank])
        for ids in store.ids.stream(lookups.take(roots, waiting)):
            numbers = np.uint64(first % 2**64) + (step * np.arange(len(ids))).view(np.uint64)
            offered.add(_varied(as_type(ids, old.label_type), attempt, numbers))
            first += step * len(ids)
        serial += step * sum(counts)
        is_taken = arrays.zeros(len(waiting), np.bool_)
        for known in taken:
            found = find(store, known, all_as_type(offered.chunks, known.type))
            fill(is_taken, lambda span: is_taken[span] | (found[span] != NONE))  # noqa: B023
        for chunk, span in _with_spans(offered.chunks):
            labels.add(chunk.filter(from_numbers(~is_taken[span])))
        places.append(lookups.take(waiting, positions_where(len(waiting), lambda span: ~is_taken[span])))  # noqa: B023
        waiting = lookups.take(waiting, positions_where(len(waiting), is_taken.__getitem__))
    keys, indexes = Keys(store, labels.chunks, old.label_type), arrays.empty(len(roots), np.int64)
    lookups.put(indexes, concatenate(places, np.int64), keys.indexes)
    return keys.ids, indexes


def _with_spans(chunks: list[pa.Array]) -> Iterator[tuple[pa.Array, slice]]:
    done = 0
    for chunk in chunks:
        yield chunk, slice(done, done := done + len(chunk))


def _furthest(labels: IdDictionary, step: int) -> int:
    """How far from 0 the integers that end the labels go, in the direction of `step`."""
    lasts = ([*leaves(some)][-1] for some in slices(labels.own.values))
    numbers = (to_numbers(last) for last in lasts if pa.types.is_integer(last.type))
    return max([0, *(step * int(some.max() if step > 0 else some.min()) for some in numbers)])


def _varied(labels: pa.Array, attempt: int, numbers: np.ndarray) -> pa.Array:
    """Text gets a suffix such as #2, and a part of fixed width is replaced with a serial number."""
    kind = labels.type
    if pa.types.is_struct(kind):
        *parts, last = labels.flatten()
        return pa.StructArray.from_arrays([*parts, _varied(last, attempt, numbers)], kind.names)
    if pa.types.is_integer(kind):
        return from_numbers(numbers).view(kind)
    if is_text(kind) or kind in (pa.binary(), pa.large_binary()):
        return pc.binary_replace_slice(labels, 2**31 - 1, 2**31 - 1, f"#{attempt}")
    stored = getattr(kind, "storage_type", kind)
    width = stored.byte_width
    return pa.array([(number % 256**width).to_bytes(width) for number in numbers.tolist()], stored).cast(kind)
