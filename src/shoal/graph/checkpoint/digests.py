"""A digest of a graph's contents, by which a later run knows that it has the same graph.

Each edge is hashed with its position and the hashes are added up, so the digest does not depend on which
worker has which edges.
"""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers, to_numbers, whole
from shoal.formats.arrow.long_columns import row_bytes
from shoal.graph.storage.columns import Column
from shoal.graph.storage.edges import EdgeChunk
from shoal.graph.storage.store import Store
from shoal.jit.kernel import kernel
from shoal.jit.random import mix
from shoal.jit.signatures import UInt64s
from shoal.runtime.memory.pieces import byte_pieces, cut, evicting
from shoal.runtime.threads import parallel_map, spans

_DIGEST_ROWS = 1 << 16


def graph_digest(store: Store, columns: Collection[str] | None) -> object:
    """A collective. The digest covers these `columns`, or all for None. Only the first worker gets it."""
    by_edge, by_vertex = (
        {name: _contents(owned[name]) for name in sorted(owned) if columns is None or name in columns}
        for owned in (store.edge_columns, store.vertex_columns)
    )
    first, index_of = store.first_position, store.layout.index_of
    own = [
        sum(store.edges.scan(partial(_hash_ends, first))),
        *(sum(_hash_pieces(first, values)) for values in by_edge.values()),
    ]
    sums = [sum(parts) % 2**64 for parts in zip(*store.communicator.all_gather(own), strict=True)]
    if store.communicator.rank:
        return None
    types = {name: str(store.edge_columns[name].type) for name in by_edge}
    streams = [[index_of], *map(_serialised, [store.ids.values, *by_vertex.values()])]
    return store.directed, store.weight, types, sums, list(by_vertex), parallel_map(_hash_stream, streams)


def _contents(column: Column) -> pa.Array | pa.ChunkedArray:
    try:
        return column.values
    except InputError:  # which is an error only for a program that reads it
        return pa.nulls(0)


def _hash_ends(first: int, chunk: EdgeChunk) -> int:
    return _hash_words(first + chunk.span.start, chunk.sources.astype(np.uint64) << 32 | chunk.targets)


def _hash_pieces(first: int, column: pa.Array | pa.ChunkedArray) -> Iterator[int]:
    for span in evicting(cut(len(column), 8 + row_bytes(column))):
        values, start = whole(column[span]), first + span.start
        if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            if values.null_count:
                nulls = np.flatnonzero(values.is_null().to_numpy(zero_copy_only=False))
                yield int((start + 1 + nulls).sum())
                values = values.fill_null(0)
            yield _hash_words(start, to_numbers(values).view(f"u{values.type.byte_width}").astype(np.uint64))
        else:
            from shoal.dataflow.execution.digests import digest_of

            positions = from_numbers(np.arange(start, start + len(values)))
            yield digest_of([pa.RecordBatch.from_arrays([positions, values], ["position", "value"])])


@kernel
def _hash_words(first: int, words: UInt64s) -> int:
    total = np.uint64(0)
    for place in range(len(words)):
        total += mix(words[place] ^ mix(np.uint64(first + place + 1)))
    return int(np.int64(total))


def _serialised(column: pa.Array | pa.ChunkedArray) -> Iterator[Any]:
    yield str(column.type).encode()
    for span in evicting(spans(len(column), _DIGEST_ROWS)):
        yield pa.RecordBatch.from_arrays([pa.concat_arrays([whole(column[span])])], [""]).serialize()


def _hash_stream(buffers: Any) -> str:
    digest = xxhash.xxh3_128()
    for buffer in buffers:
        for piece in byte_pieces(buffer):
            digest.update(piece)
    return digest.hexdigest()
