"""Reads the arguments `unique` and `apart` of `components`. Both functions are collectives."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.algorithms.pairs import read_pairs
from shoal.algorithms.paths.starts import UNKNOWN
from shoal.errors import InputError, warn
from shoal.formats.arrow.arrays import is_text, to_numbers, whole
from shoal.formats.arrow.long_columns import slices
from shoal.formats.source import Source
from shoal.graph.ids.dictionary import is_bytes
from shoal.graph.primitives.arrays import Arena, empty
from shoal.graph.storage.store import Store
from shoal.runtime.memory.lookups import take
from shoal.runtime.threads import parallel_map, parallel_stream


def value_codes(store: Store, name: str) -> tuple[np.ndarray, int]:
    """A number for each kept vertex's value, or -1 for a null; and how many values there are."""
    chunks, rows = _values(store, name)
    group, arena = store.communicator, Arena()

    def encode(values: pa.Array) -> tuple[pa.Array, np.ndarray]:
        # A dictionary that is longer than the chunk is not worth numbering.
        is_coded = pa.types.is_dictionary(values.type) and len(values.dictionary) < len(values)
        encoded = _plain(values.dictionary if is_coded else values, name).dictionary_encode()
        codes = to_numbers(
            (encoded.indices.take(values.indices) if is_coded else encoded.indices).fill_null(-1)
        )
        return encoded.dictionary, arena.add(codes.astype(_code_type(len(encoded.dictionary))))

    # Each chunk is numbered by itself, and then the distinct values of all workers' chunks together.
    encoded = list(parallel_stream(encode, chunks))
    gathered = group.all_gather([values for values, _ in encoded])
    distinct = whole(pa.chunked_array([*chain(*gathered)] or [pa.nulls(0, pa.int8())])).dictionary_encode()
    numbers = to_numbers(distinct.indices)[sum(map(len, chain(*gathered[: group.rank]))) :]
    firsts, starts = (np.cumsum([0, *(len(chunk[part]) for chunk in encoded)]) for part in (0, 1))
    codes = empty(starts[-1] + 1, _code_type(len(distinct.dictionary)))
    codes[-1] = -1  # The row of a vertex that the table lacks is -1, which finds this.

    def renumber(chunk: int) -> None:
        own = np.append(numbers[firsts[chunk] : firsts[chunk + 1]], -1).astype(codes.dtype)
        codes[starts[chunk] : starts[chunk + 1]] = own.take(encoded[chunk][1])

    parallel_map(renumber, range(len(encoded)))
    return codes[:-1] if rows is None else take(codes, rows), len(distinct.dictionary)


def _code_type(count: int) -> np.dtype:
    """A few datasets need only a byte for each vertex."""
    return np.min_scalar_type(-1 - count)


def _values(store: Store, name: str) -> tuple[Iterable[pa.Array], np.ndarray | None]:
    """A column of the vertices, or else a part of their ids; and each vertex's row, unless they are in order.

    A column is left in its table's order, since numbers are put in order much sooner than strings.
    """
    parts = [part.name for part in store.ids.type] if pa.types.is_struct(store.ids.type) else []
    names = list(dict.fromkeys([*store.vertex_columns, *parts]))
    if name not in names:
        raise InputError(
            f"unique is {name!r}, but the vertices have no such column; "
            f"they have {', '.join(names) or 'none'}. Their columns come from vertices= (--vertices)"
        )
    if column := store.vertex_columns.get(name):
        batches = column.source.coded_batches(column.name)
        return (chunk for batch in batches for chunk in slices(batch.column(0))), column.rows
    return slices(store.ids.own.values.flatten()[parts.index(name)]) if len(store.ids.own) else [], None


def _plain(values: pa.Array, name: str) -> pa.Array:
    """The values in a type that Arrow can hash. NaN is what NumPy and pandas have for a null."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if isinstance(values.type, pa.BaseExtensionType):
        values = values.cast(values.type.storage_type)
    if pa.types.is_nested(values.type):
        raise InputError(f"unique needs a column of plain values, but {name!r} has the type {values.type}")
    if is_text(values.type) or is_bytes(values.type):
        return values.cast(pa.large_binary())
    if pa.types.is_null(values.type):
        return values.cast(pa.int8())
    if pa.types.is_floating(values.type):
        values = pc.add(values.cast(pa.float64()), 0.0)  # so that -0.0 is 0.0
        return pc.if_else(pc.is_nan(values), None, values)
    return values


def pairs_apart(store: Store, table: Source) -> np.ndarray:
    """A row of two global indexes for each pair whose ids are both vertices. Every worker gets them all."""
    wanted, pairs = read_pairs(store, table, "apart")
    is_known = (pairs != UNKNOWN).all(axis=1)
    if len(loops := np.flatnonzero(is_known & (pairs[:, 0] == pairs[:, 1]))):
        raise InputError(
            f"pair {loops[0] + 1} of apart names {store.ids[int(pairs[loops[0], 0])]!r} twice, but a vertex "
            "cannot be kept apart from itself. Remove that pair"
        )
    if not is_known.all():
        row, end = np.argwhere(pairs == UNKNOWN)[0]
        warn(
            f"{np.count_nonzero(~is_known):,} of the {len(pairs):,} pairs in apart have no effect, since "
            f"they name an id that is not a vertex, such as {wanted[end][row]}"
        )
    return pairs[is_known]
