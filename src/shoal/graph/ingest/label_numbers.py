"""Numbers the distinct values of a vertex column in sorted order, as if they were the ids of a graph."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from shoal.dataflow.table import as_source, from_source
from shoal.formats.arrow.arrays import is_text
from shoal.formats.source import MemorySource, Source
from shoal.graph.ids.dictionary import is_bytes
from shoal.graph.ingest.id_reader import IdReader
from shoal.graph.ingest.indexer import Indexer
from shoal.graph.storage.store import Store
from shoal.jit.indexes import NO_GLOBAL_INDEX, GlobalIndex
from shoal.runtime.cancellation import interruptible
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.manager import Arena
from shoal.runtime.memory.pieces import tabulate


def number_labels(store: Store, labels: pa.ChunkedArray) -> tuple[Store, np.ndarray]:
    """A collective, for a label of each kept vertex. A null or a NaN is no label.

    Returns a store that has an id for each distinct label, which tells `by_index` who keeps it; and the
    global index there of each vertex's label, or NO_GLOBAL_INDEX.
    """
    indexer = Indexer()
    if store.is_shard:
        from shoal.graph.distributed.indexer import SharedIndexer

        indexer = shared = SharedIndexer()
    reader = IdReader(_as_ids(labels, store.ids.type), [("label",)], indexer.start(Arena(), None, 0), True)
    with indexer.reading():
        interruptible(reader.read)
    ids = interruptible(lambda: indexer.finish(reader))
    found, rows = reader.known()
    indexes = tabulate(len(labels), GlobalIndex, lambda _: NO_GLOBAL_INDEX)
    put(indexes, rows, take(shared.end_indexes, found) if store.is_shard else found)
    return replace(store, ids=ids), indexes


def _as_ids(labels: pa.ChunkedArray, id_type: pa.DataType) -> Source:
    """Labels of a type that ids cannot have become bytes that compare as they do."""
    source, kind = MemorySource(pa.table({"label": labels})), labels.type
    if kind == id_type or pa.types.is_integer(kind) or is_text(kind) or is_bytes(kind):
        return source
    is_absent = "label IS NULL" + " OR isnan(label)" * pa.types.is_floating(kind)
    key = f"CASE WHEN NOT ({is_absent}) THEN create_sort_key(label, 'ASC NULLS LAST') END"
    return as_source(from_source(source).select(label=key))
