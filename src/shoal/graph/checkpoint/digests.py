"""A digest of a graph's contents, by which a later run knows that it has the same graph.

Each edge, id and value is hashed with its position in the whole graph, and the hashes are added up. So the
digest does not depend on which worker has which edges or keeps which ids.
"""

from collections.abc import Collection, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers, is_text, null_flags, text_buffers, to_numbers, whole
from shoal.formats.arrow.long_columns import row_bytes
from shoal.graph.storage.columns import Column
from shoal.graph.storage.edges import EdgeChunk
from shoal.graph.storage.store import Store
from shoal.jit.kernel import kernel
from shoal.jit.random import GOLDEN_GAMMA, mix
from shoal.jit.signatures import Int64s, UInt8s, UInt64s
from shoal.runtime.memory.pieces import cut, evicting

#: Nulls are hashed at positions that no value has.
_NULL_POSITIONS = 1 << 62


def graph_digest(store: Store, columns: Collection[str] | None) -> object:
    """A collective. The digest covers these `columns`, or all for None."""
    first_vertex = store.ids.kept.start - int(store.ids.bounds[0])
    own: dict[tuple[str, ...], int | None] = {
        ("ends",): sum(store.edges.scan(partial(_hash_ends, store, store.first_position))),
        ("ids", str(store.ids.type)): sum(_hash_pieces(first_vertex, store.ids.own.values)),
    }
    if not store.is_shard:  # One machine keeps its state by number.
        own["layout",] = sum(_hash_pieces(0, from_numbers(store.layout.index_of)))
    for owner, first, owned in (
        ("edges", store.first_position, store.edge_columns),
        ("vertices", first_vertex, store.vertex_columns),
    ):
        for name in sorted(owned):
            if columns is None or name in columns:
                own[owner, name, str(owned[name].type)] = _hash_column(first, owned[name])
    sums = zip(*store.communicator.all_gather([*own.values()]), strict=True)
    return (
        store.directed,
        store.weight,
        [*own],
        [None if None in each else sum(each) % 2**64 for each in sums],
    )


def _hash_column(first: int, column: Column) -> int | None:
    try:
        return sum(_hash_pieces(first, column.values))
    except InputError:  # which is an error only for a program that reads it
        return None


def _hash_ends(store: Store, first: int, chunk: EdgeChunk) -> int:
    lowest = np.uint64(store.ids.bounds[0])
    sources, targets = (store.global_indexes(ends).astype(np.uint64) - lowest for ends in chunk.ends)
    return _hash_words(first + chunk.span.start, sources * GOLDEN_GAMMA + targets)


def _hash_pieces(first: int, column: pa.Array | pa.ChunkedArray) -> Iterator[int]:
    for span in evicting(cut(len(column), 8 + row_bytes(column))):
        values, start = whole(column[span]), first + span.start
        if is_text(values.type):
            yield _hash_nulls(start, values)
            texts = values.cast(pa.large_string())
            yield _hash_texts(start, *text_buffers(texts.fill_null("") if texts.null_count else texts))
        elif pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            yield _hash_nulls(start, values)
            numbers = to_numbers(values.fill_null(0) if values.null_count else values)
            yield _hash_words(start, numbers.view(f"u{values.type.byte_width}").astype(np.uint64))
        else:
            from shoal.dataflow.execution.digests import digest_of

            positions = from_numbers(np.arange(start, start + len(values)))
            yield digest_of([pa.RecordBatch.from_arrays([positions, values], ["position", "value"])])


def _hash_nulls(first: int, values: pa.Array) -> int:
    """Rows with a value add nothing, so it does not matter which piece they are in."""
    if not values.null_count:
        return 0
    flags, first = null_flags(values).astype(np.uint64), _NULL_POSITIONS + first
    return _hash_words(first, flags) - _hash_words(first, np.zeros_like(flags))


@kernel
def _hash_words(first: int, words: UInt64s) -> int:
    total = np.uint64(0)
    for place in range(len(words)):
        total += mix(words[place] ^ mix(np.uint64(first + place + 1)))
    return int(np.int64(total))


@kernel
def _hash_texts(first: int, offsets: Int64s, data: UInt8s) -> int:
    total = np.uint64(0)
    for place in range(len(offsets) - 1):
        start, stop = offsets[place], offsets[place + 1]
        hashed = mix(mix(np.uint64(first + place + 1)) ^ np.uint64(stop - start))
        for word_start in range(start, stop, 8):
            word = np.uint64(0)
            for at in range(word_start, min(word_start + 8, stop)):
                word = word << np.uint64(8) | np.uint64(data[at])
            hashed = mix(hashed ^ word)
        total += hashed
    return int(np.int64(total))
