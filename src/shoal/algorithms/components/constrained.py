"""Components that keep some vertices apart: the single best links of record linkage.

Both constraints become tokens, of which a cluster may hold each only once. A value of the column `unique` is
a token, and so is a pair of `apart`, which both its vertices hold.

Plain components come first, and most hold no token twice. Only the edges of the others are sorted and taken
one at a time. Components do not affect each other, so they are dealt into batches by their label,
and the batches are shared among the workers and their threads. A giant component makes one batch large: all
of its worker's threads then sort it, and its tables are paged if they exceed the budget.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from shoal.algorithms.components.constrained_kruskal import link
from shoal.algorithms.components.constrained_tokens import pairs_apart, value_codes
from shoal.algorithms.components.thresholds import EdgeTest, components_at
from shoal.algorithms.weights import comparable_weights
from shoal.dataflow.result import Result
from shoal.formats.source import Source
from shoal.graph.primitives import arrays, by_index
from shoal.graph.primitives.giant import connect_all
from shoal.graph.primitives.index_table import IndexTable
from shoal.graph.primitives.random_access import count_edges
from shoal.graph.primitives.sharded_forest import merge_forests
from shoal.graph.primitives.shuffle import Columns, Routes, by_rank, shuffle
from shoal.graph.storage.answers import VertexIds
from shoal.graph.storage.edges import EdgeChunk
from shoal.graph.storage.store import Store
from shoal.jit.counting_sort import sort_by_key
from shoal.runtime.events import report
from shoal.runtime.memory.pieces import concatenate, copy_of, cut
from shoal.runtime.threads import parallel_map

#: A batch of about so many edges is sorted and linked within the cache.
_BATCH_EDGES = 1 << 16
_MOST_BATCHES = 251


def constrained_components(store: Store, thresholds: Any, unique: str | None, apart: Source | None) -> Result:
    constraints = _Constraints(store, unique, apart)
    if thresholds is not None:
        return components_at(store, thresholds, constraints.split)
    store.check_weights("components with unique or apart", allow_infinite=True, allow_negative=True)
    labels = merge_forests(store, connect_all(store))
    return store.result({"component": VertexIds(constraints.split(labels, None))})


class _Constraints:
    """All methods are collectives."""

    def __init__(self, store: Store, unique: str | None, apart: Source | None) -> None:
        self._store, self._index_type = store, by_index.index_type(store)
        self._codes: np.ndarray
        self._codes, first_token = (
            (np.empty(0, np.int32), 0) if unique is None else value_codes(store, unique)
        )
        pairs = np.empty((0, 2), np.int64) if apart is None else pairs_apart(store, apart)
        own = store.communicator.own_slice(len(pairs))
        self._paired = pairs[own].reshape(-1).astype(self._index_type)
        self._token_type = np.min_scalar_type(first_token + len(pairs))
        self._pair_tokens = (first_token + np.arange(own.start, own.stop)).astype(self._token_type).repeat(2)
        edges_each = count_edges(store) // store.communicator.size
        self._batch_count = min(edges_each // _BATCH_EDGES | 1, _MOST_BATCHES)

    def split(self, labels: np.ndarray, counts: EdgeTest | None) -> np.ndarray:
        """The clusters' labels, from those of the plain components of the edges whose weight `counts`."""
        report("splitting components")
        store, arena = self._store, arrays.Arena()
        rivals = parallel_map(lambda batch: list(map(arena.add, _rivals(batch))), self._holdings(labels))
        is_broken = arrays.zero_table(len(labels), np.bool_)
        for roots, *_ in rivals:
            by_index.put(store, is_broken, roots, np.ones(len(roots), np.bool_))
        if not any(store.communicator.all_gather(any(len(roots) for roots, *_ in rivals))):
            return labels

        def relabel(batch: tuple[list[Columns], Columns]) -> Columns:
            edges, (_, holders, tokens) = batch
            if not edges:
                return [holders, holders]
            ones, others, weights = _joined(edges)
            return list(map(arena.add, link(ones, others, weights, holders, tokens)))

        batches = zip(self._edges(labels, is_broken, counts), rivals, strict=True)
        found, labels = parallel_map(relabel, list(batches)), copy_of(labels, is_table=True)
        vertices, least = (concatenate(parts, self._index_type) for parts in zip(*found, strict=True))
        by_index.put(store, labels, vertices, least)
        return labels

    def _holdings(self, labels: np.ndarray) -> list[list[Columns]]:
        """By batch, each token with its holder and the holder's label."""
        roots = by_index.take(self._store, labels, self._paired)

        def of_values(span: slice) -> tuple[np.ndarray, Columns]:
            rows = np.flatnonzero(self._codes[span] >= 0) + span.start
            holders, own = (rows + self._store.ids.kept.start).astype(self._index_type), labels.take(rows)
            return own, [own, holders, self._codes.take(rows).astype(self._token_type)]

        def of_pairs(span: slice) -> tuple[np.ndarray, Columns]:
            return roots[span], [roots[span], self._paired[span], self._pair_tokens[span]]

        parts = [partial(of_values, span) for span in cut(len(self._codes), most_rows=1 << 18)]
        parts += [partial(of_pairs, span) for span in cut(len(roots))]
        return self._deal(parts, max(map(_length, cut(len(labels)) + cut(len(roots))), default=0))

    def _edges(
        self, labels: np.ndarray, is_broken: np.ndarray, counts: EdgeTest | None
    ) -> list[list[Columns]]:
        """By batch, the ends and weights of the broken components' edges."""
        store, weights_of = self._store, comparable_weights(self._store)
        roots = store.at_ends(labels)
        is_in_broken = by_index.take(store, is_broken, roots)

        def of_chunk(chunk: EdgeChunk) -> tuple[np.ndarray, Columns]:
            weights = weights_of(chunk.span) if store.is_weighted else np.zeros(len(chunk.sources))
            is_wanted = is_in_broken.take(chunk.sources)
            places = np.flatnonzero(is_wanted & counts(weights) if counts else is_wanted)
            ends = [end.take(places) for end in chunk.ends]
            indexes = [store.global_indexes(end).astype(self._index_type, copy=False) for end in ends]
            return roots.take(ends[0]), [*indexes, weights.take(places)]

        with arrays.pin(roots, is_in_broken):
            return self._deal(
                [partial(of_chunk, chunk) for chunk in store.edges.chunks], store.edges.longest_chunk
            )

    def _deal(
        self, parts: Sequence[Callable[[], tuple[np.ndarray, Columns]]], most_rows: int
    ) -> list[list[Columns]]:
        """Each part gives labels and rows. Returns the pieces of each of this worker's batches, in order."""
        size, count, arena = self._store.communicator.size, self._batch_count, arrays.Arena()

        def route(part: Callable[[], tuple[np.ndarray, Columns]]) -> tuple[Columns, Routes]:
            roots, columns = part()
            return [roots, *columns], by_rank((roots % size).astype(np.uint16))

        def sort(roots: np.ndarray, columns: Columns) -> tuple[list[int], Columns]:
            # A batch chosen by the hash that IndexTable uses would crowd into a small part of its table.
            order, starts = sort_by_key((roots // size % count).astype(np.uint8), count)
            return starts.tolist(), [arena.add(column.take(order)) for column in columns]

        if self._store.is_shard:
            dealt = parallel_map(lambda rows: sort(rows[0], rows[1:]), shuffle(parts, 32 * most_rows, route))
        else:
            dealt = parallel_map(lambda part: sort(*part()), parts)
        return [
            [
                [column[starts[batch] : starts[batch + 1]] for column in columns]
                for starts, columns in dealt
                if starts[batch] < starts[batch + 1]
            ]
            for batch in range(count)
        ]


def _length(span: slice) -> int:
    return int(span.stop - span.start)


def _joined(pieces: list[Columns]) -> Columns:
    count = sum(len(columns[0]) for columns in pieces)
    return [
        np.concatenate(parts, out=arrays.buffer(count, parts[0].dtype)) for parts in zip(*pieces, strict=True)
    ]


def _rivals(holdings: list[Columns]) -> Columns:
    """The labels, holders and tokens of the holdings whose component has their token more than once."""
    if not holdings:
        return [np.empty(0, np.uint32)] * 3
    roots, holders, tokens = _joined(holdings)
    # Labels that differ only beyond 32 bits may give a few more, which does no harm.
    codes = IndexTable(roots.astype(np.int64) << 32 | tokens).codes
    places = np.flatnonzero(np.bincount(codes).take(codes) > 1)
    return [roots.take(places), holders.take(places), tokens.take(places).astype(np.uint32)]
