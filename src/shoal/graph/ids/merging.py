"""Merges runs of ids that are sorted already, which takes neither a hash table nor another sort."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import take, text_buffers, to_numbers
from shoal.graph.ids.numbering import Numbering, as_bytes
from shoal.graph.ids.table import check_vertex_count
from shoal.jit.indexes import LocalIndex, LocalIndexes
from shoal.jit.kernel import inline, kernel
from shoal.jit.ragged import Ragged, Strings, compare_bytes, span_of
from shoal.jit.signatures import Int64s, UInt64s


def merge(runs: Sequence[pa.Array]) -> tuple[pa.Array, list[np.ndarray]]:
    """The distinct ids of some sorted runs, and the places of each run's ids among them.

    No run is empty, and integers are all of one type. Text and UUIDs may come back as bytes.
    """
    if pa.types.is_struct(runs[0].type):
        numbering = Numbering()
        codes = [numbering.add([run], [""], untyped=False)[0] for run in runs]
        return numbering.finish().values, codes
    if pa.types.is_integer(runs[0].type):
        ids, strings = pa.concat_arrays(runs), Ragged.empty(np.uint8, offset_type=np.int64)
        # With its sign bit flipped, a signed integer sorts as an unsigned one.
        sign = np.uint64(pa.types.is_signed_integer(ids.type) << 63)
        keys = to_numbers(ids).astype(np.uint64) ^ sign
    else:
        runs = list(map(as_bytes, runs))
        is_narrow = len({run.type for run in runs}) == 1 and sum(run.nbytes for run in runs) < 2**31
        ids = pa.concat_arrays(runs if is_narrow else [run.cast(pa.large_binary()) for run in runs])
        keys, strings = np.empty(0, np.uint64), Ragged.of(*text_buffers(ids)).loadable()
    check_vertex_count(len(ids))
    bounds = np.cumsum([0, *map(len, runs)])
    places, firsts = np.empty((2, len(ids)), LocalIndex)
    count = _merge(keys, strings, bounds[:-1].copy(), bounds[1:].copy(), places, firsts)
    return ids if len(runs) == 1 else take(ids, firsts[:count]), np.split(places, bounds[1:-1])


@kernel
def _merge(
    keys: UInt64s, strings: Strings, heads: Int64s, stops: Int64s, places: LocalIndexes, firsts: LocalIndexes
) -> int:
    """The ids are `keys` or else `strings`. The runs' next positions, `heads`, are kept as a binary heap."""
    size, count = len(heads), 0
    for slot in range(size // 2 - 1, -1, -1):
        _sift_down(keys, strings, heads, stops, slot, size)
    while size:
        position = heads[0]
        if count == 0 or _is_less(keys, strings, np.int64(firsts[count - 1]), position):
            firsts[count] = position
            count += 1
        places[position] = count - 1
        heads[0] = position + 1
        if heads[0] == stops[0]:
            size -= 1
            heads[0], stops[0] = heads[size], stops[size]
        _sift_down(keys, strings, heads, stops, 0, size)
    return count


@inline
def _sift_down(keys: UInt64s, strings: Strings, heads: Int64s, stops: Int64s, slot: int, size: int) -> None:
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        if child + 1 < size:
            child += _is_less(keys, strings, heads[child + 1], heads[child])
        if not _is_less(keys, strings, heads[child], heads[slot]):
            break
        heads[slot], heads[child] = heads[child], heads[slot]
        stops[slot], stops[child] = stops[child], stops[slot]
        slot = child


@inline
def _is_less(keys: UInt64s, strings: Strings, one: np.int64, other: np.int64) -> bool:
    if len(keys):
        return bool(keys[one] < keys[other])
    start, length = span_of(strings, one)
    other_start, other_length = span_of(strings, other)
    return compare_bytes(strings.items, start, length, strings.items, other_start, other_length) < 0
