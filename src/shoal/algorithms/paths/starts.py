"""Finds the vertices that the user names as starts or targets: by an id, a list of ids or a table of them.

The sorted ids are searched for all of them at once, so the cost follows their number, not the graph's size.
On a cluster each worker searches the ids that it keeps.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.formats.arrow.arrays import is_text, to_numbers, whole
from shoal.formats.arrow.long_columns import taken
from shoal.formats.source import Source
from shoal.graph.ids.dictionary import IdDictionary, IdText, as_stored, has_kinds
from shoal.graph.ingest.choose_columns import id_columns
from shoal.graph.ingest.vertex_kinds import kinded_key, kinds_in
from shoal.graph.storage.store import Store
from shoal.jit.indexes import GlobalIndex, GlobalIndexes
from shoal.runtime.memory.pieces import pieces

UNKNOWN = -1
#: So few ids are found sooner one at a time, which also spares the import of Arrow's functions.
_FEW = 64
_GUESSES = 4


class NamedVertices(NamedTuple):
    #: They are distinct, and in order of id.
    indexes: GlobalIndexes
    #: For the result: how many ids were dropped, if any.
    counters: dict[str, int]


def find_vertices(store: Store, given: Any, role: str, invalid: str = "error") -> NamedVertices:
    """`role` is "start" or "target". This is a collective, and every worker gets all the indexes."""
    if invalid not in ("error", "drop"):
        raise InputError(f"invalid must be error or drop, not {invalid!r}")
    wanted = _read(store, given) if isinstance(given, Source) else _listed(given, store.ids.type)
    found = locate(store, wanted, role)
    unknown = np.flatnonzero(found == UNKNOWN)
    if not len(unknown):
        return NamedVertices(_distinct(found), {})
    if invalid == "drop":
        return NamedVertices(_distinct(found)[1:], {f"dropped_{role}s": len(unknown)})
    first = wanted[unknown[0]]
    shown = first if isinstance(first, IdText) or isinstance(wanted, np.ndarray) else repr(first)
    raise InputError(
        f"{role} is {shown}, which is not a vertex of this graph; "
        f'to leave out such {role}s, pass invalid="drop" (--invalid drop)'
    )


def locate(store: Store, wanted: list[Any] | np.ndarray, role: str) -> GlobalIndexes:
    """Each id's index, or UNKNOWN. This is a collective, in which all workers want the same ids."""
    found = _search(store.ids, wanted, role)
    if store.is_shard:
        own = np.where(found == UNKNOWN, found, found + store.ids.kept.start)
        found = np.max(store.communicator.all_gather(own), 0)
    return found


def find_some_starts(store: Store, given: Any, invalid: str = "error") -> NamedVertices:
    """For an algorithm to which an empty list is a mistake."""
    starts = find_vertices(store, given, "start", invalid)
    if not (len(starts.indexes) or starts.counters):
        raise InputError("start is empty: it must name at least one vertex")
    return starts


def count_dropped(store: Store, starts: Any, targets: Any = None) -> Result:
    """No rows, but the counters that a search between these ids has with invalid="drop"."""
    result = store.listing({"id": store.ids.own.values}, slice(0, 0))
    result.counters |= find_vertices(store, starts, "start", "drop").counters
    if targets is not None:
        result.counters |= find_vertices(store, targets, "target", "drop").counters
    return result


def _distinct(indexes: GlobalIndexes) -> GlobalIndexes:
    """`np.unique` hashes first, which is several times slower."""
    indexes.sort()
    is_first = np.ones(len(indexes), np.bool_)
    is_first[1:] = indexes[1:] != indexes[:-1]
    return indexes[is_first]


def _listed(given: Any, id_type: pa.DataType) -> list[Any] | np.ndarray:
    """Integers stay an array if they can. A tuple is one id if ids have several parts."""
    if isinstance(given, pa.Array | pa.ChunkedArray):
        is_plain = pa.types.is_integer(given.type) and not given.null_count
        given = to_numbers(whole(given)) if is_plain else given.to_pylist()
    if isinstance(given, np.ndarray):
        if given.ndim == 1 and given.dtype.kind in "iu" and pa.types.is_integer(id_type):
            return given
        given = given.tolist()
    is_parts = pa.types.is_struct(id_type) and isinstance(given, tuple | dict)
    is_one = is_parts or isinstance(given, str | bytes) or not isinstance(given, Iterable)
    wanted = [given] if is_one else list(given)
    if pa.types.is_integer(id_type) and set(map(type, wanted)) == {int}:
        with suppress(OverflowError):
            return np.array(wanted, np.int64)
    return wanted


def _read(store: Store, table: Source) -> list[Any] | np.ndarray:
    """The ids in all workers' parts of a table. The column is found as that of a table of vertices is."""
    id_type, gather, kind = store.ids.type, store.communicator.all_gather, None
    flattened = tuple(f"id_{part.name}" for part in id_type) if pa.types.is_struct(id_type) else ()
    is_flattened = flattened and set(flattened) <= set(table.names)
    key = flattened if is_flattened else id_columns(table, "id", store.origin.source)
    if has_kinds(id_type):
        key, kind = kinded_key(table, key, set[str]().union(*gather(kinds_in(store.ids.own))), gather)
    is_loose = table.reading.untyped or (store.origin.untyped and is_text(id_type))
    wanted: list[Any] = []
    for batch in table.loose_batches(key, ids=key):
        parts = [_values(batch[name], is_loose) for name in key]
        parts = [[kind] * batch.num_rows, *parts] if kind else parts
        wanted += (
            parts[0] if len(parts) == 1 else (None if None in id else id for id in zip(*parts, strict=True))
        )
    return _listed([id for part in gather(wanted) for id in part], id_type)


def _values(column: pa.Array, is_loose: bool) -> list[Any]:
    """Where a file of text gave no types, an id is read by the type of the graph's ids."""
    values = column.to_pylist()
    return [IdText(id) if isinstance(id, int | str) else id for id in values] if is_loose else values


def _search(ids: IdDictionary, wanted: list[Any] | np.ndarray, role: str) -> GlobalIndexes:
    """Where each stands among the ids that this worker keeps."""
    own, found = ids.own, np.full(len(wanted), UNKNOWN, GlobalIndex)
    if isinstance(wanted, np.ndarray):
        if own.numbers is not None and len(own):
            for span in pieces(len(wanted)):
                found[span] = _search_integers(own.numbers, wanted[span])
        return found
    keys = [_key(ids, id, role) for id in wanted]
    places = [place for place, key in enumerate(keys) if key is not None]
    found[places] = _search_keys(own, [keys[place] for place in places])
    return found


def _key(ids: IdDictionary, wanted: Any, role: str) -> Any:
    """None for what no vertex can be. An id of another type is an error, even with invalid="drop"."""
    key = None
    with suppress(ValueError):
        key = as_stored(wanted, ids.type)
    if (
        key is None
        and wanted is not None
        and len(ids)
        and (has_kinds(ids.type) or not isinstance(wanted, IdText))
    ):
        ids.index(wanted, role)  # It raises the error.
    return key


def _search_integers(ordered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    keys = wanted.astype(ordered.dtype, copy=False)  # or NumPy would convert all the ids
    last, places = len(ordered) - 1, np.zeros(len(keys), GlobalIndex)
    density = last / max(1, ordered.item(last) - ordered.item(0))
    # Where ids are spread evenly, a few guesses find most. Unlike the reads of a binary search, those of
    # one round do not wait for each other.
    for _ in range(1 if density == 1 else _GUESSES):
        steps = np.subtract(keys, ordered.take(places), dtype=np.float64) * density
        places = np.minimum(np.maximum(places + np.rint(steps), 0), last).astype(GlobalIndex)
    if len(missed := (ordered.take(places) != keys).nonzero()[0]):
        missed = missed[keys[missed].argsort()]
        places[missed] = ordered[:last].searchsorted(keys[missed])
    return np.where(ordered[places] == wanted, places, UNKNOWN)


def _search_keys(own: IdDictionary, keys: list[Any]) -> Sequence[int] | np.ndarray:
    if len(keys) > _FEW and len(own):
        with suppress(OverflowError, pa.ArrowInvalid):  # A key that the type cannot hold is no vertex.
            array = pa.array(keys, own.type)
            return np.concatenate([_bisect(own.values, array[span]) for span in pieces(len(keys))])
    return [UNKNOWN if (place := own._position_of(key)) is None else place for key in keys]


def _bisect(ordered: pa.Array, keys: pa.Array) -> np.ndarray:
    """A binary search whose every step is taken for all the keys."""

    def compare(places: np.ndarray) -> np.ndarray:
        return _compare(whole(pa.chunked_array(list(taken(ordered, places)))), keys)

    places, size = np.zeros(len(keys), GlobalIndex), len(ordered)
    while half := size // 2:
        places += half * (compare(places + half) <= 0)
        size -= half
    return np.where(compare(places) == 0, places, UNKNOWN)


def _compare(left: pa.Array, right: pa.Array) -> np.ndarray:
    """The sign of each difference."""
    import pyarrow.compute as pc  # slow to import

    if pa.types.is_struct(left.type):
        signs = np.zeros(len(left), np.int8)
        for parts in zip(left.flatten(), right.flatten(), strict=True):
            signs = np.where(signs, signs, _compare(*parts))
        return signs
    left, right = getattr(left, "storage", left), getattr(right, "storage", right)
    return to_numbers(pc.greater(left, right)).astype(np.int8) - to_numbers(pc.less(left, right))
