"""A digest of a graph's contents, by which a later run knows that it has the same graph."""

from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa
import xxhash

from shoal.errors import InputError
from shoal.formats.arrow.arrays import whole
from shoal.graph.storage.columns import Column
from shoal.graph.storage.store import Store
from shoal.runtime.memory.pieces import byte_pieces, evicting
from shoal.runtime.threads import parallel_map, spans

_DIGEST_ROWS = 1 << 16


def digest_of(store: Store, columns: Collection[str] | None) -> object:
    """It covers these `columns`, or all for None, and does not depend on how the edges were cut."""
    contents = {
        (owner, name): contents_of(column)
        for owner, owned in (("edges", store.edge_columns), ("vertices", store.vertex_columns))
        for name, column in owned.items()
        if columns is None or name in columns
    }
    chunks = store.edges.chunks
    streams = [
        (chunk.sources for chunk in chunks),
        (chunk.targets for chunk in chunks),
        [store.layout.index_of],
        *map(_serialised, [store.ids.values, *contents.values()]),
    ]
    return store.directed, store.weight, list(contents), parallel_map(_hashed, streams)


def contents_of(column: Column) -> pa.Array | pa.ChunkedArray:
    try:
        return column.values
    except InputError:  # which is an error only for a program that reads it
        return pa.nulls(0)


def _serialised(column: pa.Array | pa.ChunkedArray) -> Iterator[Any]:
    yield str(column.type).encode()
    for span in evicting(spans(len(column), _DIGEST_ROWS)):
        yield pa.RecordBatch.from_arrays([pa.concat_arrays([whole(column[span])])], [""]).serialize()


def _hashed(buffers: Any) -> str:
    digest = xxhash.xxh3_128()
    for buffer in buffers:
        for piece in byte_pieces(buffer):
            digest.update(piece)
    return digest.hexdigest()
