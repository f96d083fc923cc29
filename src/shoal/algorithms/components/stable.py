"""Labels that stay the same from one run of `components` to the next, and a table of what changed.

A *flow* is the records that had one old label and are now in one cluster. A cluster prefers the label of its
largest flow, and keeps it if no flow of that label is larger. Only the open clusters take part, as
`stable_previous.py` defines them. Clusters, labels and flows are each numbered as `Keys`, so that every step
is a read or a reduction by index, which works on disk and on a cluster.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.algorithms.components.stable_fresh import free_ids, invent_labels
from shoal.algorithms.components.stable_previous import NONE, OldLabels, read_previous
from shoal.algorithms.id_types import as_type
from shoal.dataflow.result import Result
from shoal.dataflow.table import as_source
from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers, take, to_numbers
from shoal.formats.arrow.long_columns import collected, row_bytes
from shoal.formats.source import Source
from shoal.graph.ids.dictionary import CHUNK, IdDictionary
from shoal.graph.primitives.keys import Keys
from shoal.graph.storage.answers import Answer, AnswerSource, PatchedIds
from shoal.graph.storage.store import Store
from shoal.jit.indexes import MAX_VERTICES, GlobalIndex, LocalIndex
from shoal.runtime.events import report
from shoal.runtime.memory import lookups
from shoal.runtime.memory.pieces import concatenate, cut, evicting, pieces, positions_where, tabulate

_FLOW = pa.struct([("cluster", pa.int64()), ("label", pa.int64())])


def stable_components(
    store: Store, previous: Source, cluster: Callable[..., Result], *options: Any
) -> Result:
    """`cluster(store, *options)` gives one column of labels, each of which is a cluster's smallest id."""
    name, roots = _roots(cluster(store, *options))
    report("matching labels")
    old = read_previous(store, roots, previous, name)
    clusters = Keys(store, _chunks(lookups.take(roots, old.members)), pa.int64())
    flows = _Flows(store, old, clusters)
    new = _NewLabels(store, old, clusters, flows.kept)

    labels = new.decode(clusters.take(new.codes, clusters.indexes))
    result = store.result(
        {name: labels if len(labels) == len(roots) else PatchedIds(roots, old.members, labels)}
    )
    changes = flows.changes(new)
    result.changes = store.listing(changes, slice(0, len(changes["members"])))
    return result


def _roots(result: Result) -> tuple[str, np.ndarray]:
    _, name, *others = result.columns
    if others:
        raise InputError("previous goes with one threshold, not several; run each with its own old labels")
    source = as_source(result)
    assert isinstance(source, AnswerSource)
    return name, source.indexes(name)


class _Flows:
    """Each worker has a range of the flows, in order of cluster and then of label."""

    def __init__(self, store: Store, old: OldLabels, clusters: Keys) -> None:
        self._old, self._clusters = old, clusters
        nowhere = tabulate(len(old.left_labels), np.int64, lambda _: NONE)
        ends = (clusters.indexes, nowhere), (old.member_labels, old.left_labels)
        pairs = zip(*(_chunks(concatenate(end, np.int64)) for end in ends), strict=True)
        flows = Keys(store, (pa.StructArray.from_arrays(pair, _FLOW.names) for pair in pairs), _FLOW)
        self._sizes = flows.reduce(np.add, flows.indexes, np.broadcast_to(1, len(flows.indexes)), 0)
        self._cluster, self._label = map(to_numbers, flows.ids.own.values.flatten())
        #: The old label that each of this worker's clusters keeps, and the cluster that keeps each label.
        self.kept, self._heirs = self._match()

    def _match(self) -> tuple[np.ndarray, np.ndarray]:
        clusters, labels = self._clusters, self._old.labels
        votes = _where(lambda cluster, label: (cluster != NONE) & (label != NONE), self._cluster, self._label)
        cluster, label, size = lookups.take_from_each([self._cluster, self._label, self._sizes], votes)

        def least(keys: Keys, indexes: np.ndarray, values: np.ndarray, places: np.ndarray) -> np.ndarray:
            return keys.reduce(np.minimum, lookups.take(indexes, places), lookups.take(values, places), NONE)

        def largest(keys: Keys, indexes: np.ndarray) -> np.ndarray:
            return keys.take(keys.reduce(np.maximum, indexes, size, 0), indexes)

        preferred = least(clusters, cluster, label, _where(np.equal, size, largest(clusters, cluster)))
        claims = _where(
            lambda label, preferred, size, most: (label == preferred) & (size == most),
            *(label, clusters.take(preferred, cluster), size, largest(labels, label)),
        )
        heirs = least(labels, label, cluster, claims)
        return least(clusters, cluster, label, _where(np.equal, cluster, labels.take(heirs, label))), heirs

    def changes(self, new: "_NewLabels") -> dict[str, Answer]:
        """The flows between two labels, those of new records to a new label, and the rest of retired ones."""
        clusters, labels = self._clusters, self._old.labels
        present = _where(lambda cluster: cluster != NONE, self._cluster)
        cluster, label = self._cluster[: len(present)], self._label[: len(present)]
        moves = _where(
            lambda label, kept: np.where(label == NONE, kept == NONE, label != kept),
            *(label, clusters.take(self.kept, cluster)),
        )
        ends = _where(lambda heir: heir == NONE, labels.take(self._heirs, self._label[len(present) :]))
        rows = concatenate([moves, _map(lambda place: place + len(present), ends)], np.int64)
        after = [clusters.take(new.codes, lookups.take(cluster, moves)), np.broadcast_to(NONE, len(ends))]
        return {
            "old": new.decode(new.code_of_old(lookups.take(self._label, rows))),
            "new": new.decode(concatenate(after, np.int64)),
            "members": from_numbers(lookups.take(self._sizes, rows)),
        }


class _NewLabels:
    """A label's *code* is its index among the graph's ids, then the old labels, and then invented ones."""

    def __init__(self, store: Store, old: OldLabels, clusters: Keys, kept: np.ndarray) -> None:
        needy = _where(lambda label: label == NONE, clusters.take(kept, clusters.indexes))
        rows, cluster = lookups.take_from_each([old.members, clusters.indexes], needy)
        vertices = _map(lambda row: row + store.ids.kept.start, rows)
        free = lookups.take_from_each([cluster, vertices], free_ids(store, old, vertices))
        smallest = clusters.reduce(np.minimum, free[0], free[1], NONE)
        rest = _where(lambda label, vertex: (label == NONE) & (vertex == NONE), kept, smallest)
        invented, indexes = invent_labels(store, old, lookups.take(to_numbers(clusters.ids.own.values), rest))

        self._type, self._dictionaries = old.label_type, [store.ids, old.labels.ids, invented]
        self._starts = np.cumsum([0, *(ids.bounds[-1] for ids in self._dictionaries)]).tolist()
        #: For each of this worker's clusters.
        self.codes = _map(
            lambda label, vertex: np.where(label == NONE, vertex, label + self._starts[1]), kept, smallest
        )
        lookups.put(self.codes, rest, _map(lambda index: index + self._starts[2], indexes))

    def code_of_old(self, labels: np.ndarray) -> np.ndarray:
        return _map(lambda label: np.where(label == NONE, NONE, label + self._starts[1]), labels)

    def decode(self, codes: np.ndarray) -> pa.ChunkedArray:
        """The labels, with a null for NONE."""
        spans = cut(len(codes), row_bytes(self._dictionaries[0].own.values), CHUNK)
        ranges = list(pairwise(self._starts))
        streams = [
            _stream(ids, codes, *bounds, spans)
            for ids, bounds in zip(self._dictionaries, ranges, strict=True)
        ]

        def interleave(span: slice, *parts: pa.Array) -> pa.Array:
            some, parts = codes[span], tuple(as_type(part, self._type) for part in parts)
            if len(parts[0]) == len(some):
                return parts[0]
            places, done = np.zeros(len(some), np.int64), 0
            for part, (start, stop) in zip(parts, ranges, strict=True):
                places[(start <= some) & (some < stop)] = np.arange(done, done := done + len(part))
            return take(pa.concat_arrays(parts), places, some != NONE)

        return collected(evicting(map(interleave, spans, *streams)), self._type)


def _stream(
    ids: IdDictionary, codes: np.ndarray, start: int, stop: int, spans: list[slice]
) -> Iterator[pa.Array]:
    """For each span, the labels of its codes from `start` to `stop`, which are indexes of `ids`."""
    places = _where(lambda code: (start <= code) & (code < stop), codes)
    if not len(places):
        return iter([pa.nulls(0, ids.type)] * len(spans))
    index_type = LocalIndex if stop - start <= MAX_VERTICES else GlobalIndex
    indexes = tabulate(len(places), index_type, lambda span: codes.take(places[span]) - start)
    cuts = np.searchsorted(places, [0, *(span.stop for span in spans)]).tolist()
    return ids.stream(indexes, [slice(*bounds) for bounds in pairwise(cuts)])


def _chunks(numbers: np.ndarray) -> Iterator[pa.Array]:
    return (from_numbers(numbers[span].astype(np.int64)) for span in pieces(len(numbers), 8))


def _map(function: Callable[..., np.ndarray], *columns: np.ndarray) -> np.ndarray:
    return tabulate(len(columns[0]), np.int64, lambda span: function(*(column[span] for column in columns)))


def _where(test: Callable[..., np.ndarray], *columns: np.ndarray) -> np.ndarray:
    return positions_where(len(columns[0]), lambda span: test(*(column[span] for column in columns)))
