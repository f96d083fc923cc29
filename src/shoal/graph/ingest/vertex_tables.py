"""Finds the rows of a table among the vertices of a graph that is already built."""

from dataclasses import replace

import numpy as np

from shoal.formats.source import Source
from shoal.graph.ids.dictionary import has_kinds
from shoal.graph.ingest.id_reader import IdReader
from shoal.graph.ingest.indexer import Indexer
from shoal.graph.ingest.vertex_kinds import kinded_key, kinds_in, with_kind_column
from shoal.graph.storage.store import Store
from shoal.runtime.cancellation import interruptible


def attach(store: Store, table: Source, key: tuple[str, ...]) -> Store:
    """The graph with the table's columns on its vertices. Rows for other ids are ignored."""
    indexer, reader = _look_up(store, table, key)
    store = replace(store, vertex_columns=store.vertex_columns | indexer.vertex_columns(reader, store.ids))
    return with_kind_column(store) if has_kinds(store.ids.type) else store


def listed_vertices(store: Store, table: Source, key: tuple[str, ...]) -> np.ndarray:
    """The rows, among those that this worker keeps, of the table's vertices. Some may repeat."""
    indexer, reader = _look_up(store, table, key)
    return indexer.vertices_in(reader, store.ids)


def _look_up(store: Store, table: Source, key: tuple[str, ...]) -> tuple[Indexer, IdReader]:
    indexer, is_kinded, kind = Indexer(), has_kinds(store.ids.type), None
    if store.is_shard:
        from shoal.graph.distributed.indexer import SharedIndexer

        indexer = SharedIndexer()
    lookup = indexer.start_known(store.ids, untyped=store.origin.untyped or is_kinded)
    if is_kinded:
        kinds = set[str]().union(*indexer.group.all_gather(kinds_in(store.ids.own)))
        key, kind = kinded_key(table, key, kinds, indexer.group.all_gather)
    reader = IdReader(table, [key], lookup, drop=True, kinds=[kind])
    interruptible(reader.read)
    interruptible(lambda: indexer.finish(reader))
    return indexer, reader
