"""Gives each vertex the label that it has in the table `previous`.

That table is usually an earlier answer, so two shortcuts spare nearly all the hashing of its ids and labels.
Ids that come in order are found by walking beside the graph's. And a row is *settled* if its label is the
smallest id of its vertex's cluster. A cluster that has only settled rows, and whose smallest id no other row
has as its label, keeps that label and is left out of all further work. The other clusters are *open*.

The shortcuts never change the answer, and they are skipped unless all ids are in this process's memory.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.algorithms.components.stable_columns import labelled_ids
from shoal.algorithms.components.stable_zeros import check_leading_zeros
from shoal.algorithms.id_types import all_as_type, as_type, with_integers_as
from shoal.algorithms.table_ids import no_vertex
from shoal.errors import InputError, warn
from shoal.formats.arrow.arrays import is_text, leaves, take, to_numbers
from shoal.formats.arrow.long_columns import Collector, slices
from shoal.formats.source import Source
from shoal.formats.write.cells import plain_text
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.ids.walking import are_at, can_walk, walk
from shoal.graph.primitives import arrays, by_index
from shoal.graph.primitives.keys import Keys, find
from shoal.graph.storage.store import Store
from shoal.jit.indexes import NO_GLOBAL_INDEX
from shoal.runtime.memory import lookups
from shoal.runtime.memory.pieces import concatenate, first_where, positions_where, tabulate
from shoal.runtime.threads import parallel_stream

#: No vertex, label or cluster. It is above every index, so a minimum can start from it.
NONE = NO_GLOBAL_INDEX


class OldLabels(NamedTuple):
    #: Those of the open clusters' members, and of the records that left.
    labels: Keys
    label_type: pa.DataType
    #: The labels are integers and the ids are not, so no id can be a label.
    are_serial: bool
    #: The rows of the open clusters' members among the kept vertices, and each one's label or NONE.
    members: np.ndarray
    member_labels: np.ndarray
    #: The label of each record that left.
    left_labels: np.ndarray
    #: Some of the table's ids, which include all that are no vertex.
    records: IdDictionary


def read_previous(store: Store, roots: np.ndarray, table: Source, column: str) -> OldLabels:
    """A collective. `roots` has the smallest index in each kept vertex's cluster."""
    rows = _OldRows(store, roots)
    rows.read(labelled_ids(store, table, column))
    label_type, are_serial = rows.label_type()
    records = Keys(store, rows.sought_ids.chunks, store.ids.type)
    record_vertices = find(store, store.ids, slices(records.ids.own.values))
    is_vertex = positions_where(len(record_vertices), lambda span: record_vertices[span] != NONE)
    is_gone = positions_where(len(record_vertices), lambda span: record_vertices[span] == NONE)
    vertices = concatenate([*rows.walked, lookups.take(record_vertices, is_vertex)], np.int64)
    members, settled = rows.open_clusters(vertices)

    chunks = chain(
        *(collector.chunks for collector in (rows.sought_labels, rows.stray_labels, rows.walked_labels)),
        store.ids.stream(lookups.take(roots, settled)),
        rows.reserved_labels.chunks,
    )
    labels = Keys(store, all_as_type(chunks, label_type), label_type)
    counts = [len(records.indexes), sum(map(len, rows.stray_labels.chunks)), sum(map(len, rows.walked))]
    sought, stray, walked, of_settled, _ = np.split(labels.indexes, np.cumsum([*counts, len(settled)]))
    of_records = _one_label_each(records.store, records.indexes, sought, labels.ids, table)
    given = concatenate([walked, lookups.take(of_records, is_vertex), of_settled], np.int64)
    of_vertices = _one_label_each(store, concatenate([vertices, settled], np.int64), given, labels.ids, table)
    left = concatenate([lookups.take(of_records, is_gone), stray], np.int64)
    # Only text has leading zeros, so there are none if all ids on both sides are integers.
    has_text = any(is_text(part.type) for part in leaves(pa.nulls(0, store.ids.type)))
    if any(store.communicator.all_gather(len(stray) or (has_text and len(left)))):
        gone = records.ids.stream(
            tabulate(len(is_gone), np.int64, lambda span: is_gone[span] + records.ids.kept.start)
        )
        new = positions_where(len(roots), lambda span: (of_vertices[span] == NONE) & ~rows.is_settled[span])
        check_leading_zeros(store, table, chain(gone, rows.stray_ids.chunks), new)
    _check_overlap(store, table, len(vertices) + rows.settled_count, len(left), rows)
    member_labels = lookups.take(of_vertices, members)
    return OldLabels(labels, label_type, are_serial, members, member_labels, left, records.ids)


class _OldRows:
    """The rows that are not settled. Each was *walked* to, is still *sought*, or has a *stray* id.

    A stray id is one that the type of the graph's ids cannot hold. A row with no id only reserves its label.
    """

    def __init__(self, store: Store, roots: np.ndarray) -> None:
        self._store, self._roots, self._arena = store, roots, arrays.Arena()
        self.is_settled, self._is_closed = (arrays.zero_table(len(roots), np.bool_) for _ in range(2))
        self._walks = can_walk(store.ids) and arrays.are_in_memory(roots, self.is_settled, self._is_closed)
        self.walked: list[np.ndarray] = []
        self.walked_labels, self.sought_ids, self.sought_labels, self.stray_labels = (
            Collector(arena=self._arena) for _ in range(4)
        )
        self.stray_ids, self.reserved_labels = Collector(), Collector()
        self.settled_count = 0
        #: The table's first id, for a message.
        self.example: list[str | None] = []
        self._label_types: set[pa.DataType] = set()
        self._has_own_id_as_number = False

    def read(self, batches: Iterable[tuple[pa.Array, pa.Array]]) -> None:
        for given, ids, labels, vertices in parallel_stream(self._unsettled, self._with_ids(batches)):
            self.example = self.example or plain_text(given[:1]).to_pylist()
            if ids.null_count:
                self.stray_ids.add(given.filter(as_type(given, ids.type).is_null()))
            is_walked, is_valid = vertices != NONE, to_numbers(ids.is_valid())
            self.walked.append(self._arena.add(vertices[is_walked]))
            for collector, values, flags in (
                (self.walked_labels, labels, is_walked),
                (self.sought_ids, ids, is_valid & ~is_walked),
                (self.sought_labels, labels, is_valid & ~is_walked),
                (self.stray_labels, labels, ~is_valid),
            ):
                if flags.any():
                    collector.add(values if flags.all() else take(values, np.flatnonzero(flags)))
        self.settled_count = int(np.count_nonzero(self.is_settled)) if self._walks else 0

    def _with_ids(self, batches: Iterable[tuple[pa.Array, pa.Array]]) -> Iterator[tuple[pa.Array, pa.Array]]:
        for ids, labels in batches:
            if ids.null_count:
                self._label_types.add(labels.type)
                self.reserved_labels.add(labels.filter(ids.is_null()))
                ids, labels = ids.drop_null(), labels.filter(ids.is_valid())
            if len(ids):
                yield ids, labels

    def _unsettled(self, batch: tuple[pa.Array, pa.Array]) -> tuple[pa.Array, pa.Array, pa.Array, np.ndarray]:
        known, (given, labels) = self._store.ids, batch
        ids, are_numbers = as_type(given, known.type), pa.types.is_integer(labels.type)
        self._label_types.add(labels.type)
        if are_numbers and is_text(known.type) and pc.equal(ids, labels.cast(known.type)).true_count:
            self._has_own_id_as_number = True
        if not self._walks:
            return given, ids, labels, np.full(len(ids), NONE)
        vertices = walk(known, ids)
        if not (is_text(labels.type) if is_text(known.type) else are_numbers):
            return given, ids, labels, vertices
        roots = self._roots.take(vertices, mode="clip")
        is_settled = are_at(known, roots, as_type(labels, known.type)) & (vertices != NONE)
        self.is_settled[vertices[is_settled]] = self._is_closed[roots[is_settled].astype(np.intp)] = True
        rest = np.flatnonzero(~is_settled)
        return given, take(ids, rest), take(labels, rest), vertices.take(rest)

    def _labels(self) -> list[pa.Array]:
        collectors = self.walked_labels, self.sought_labels, self.stray_labels, self.reserved_labels
        return [chunk for collector in collectors for chunk in collector.chunks]

    def label_type(self) -> tuple[pa.DataType, bool]:
        """A collective. The type nearest to the ids' that holds all labels, and whether they are serial."""
        gather, id_type = self._store.communicator.all_gather, self._store.ids.type
        given = set().union(*gather(self._label_types))
        if not given:
            return with_integers_as(id_type, pa.int64()), False
        # Text ids such as 12 come back from CSV as numbers, and some record is then its own label.
        are_ids = pa.types.is_integer(id_type) or any(gather(self._has_own_id_as_number))
        are_serial = all(map(pa.types.is_integer, given)) and not are_ids
        if are_serial:
            choices = [pa.int64(), pa.uint64()]
        elif pa.types.is_integer(id_type) and any(map(is_text, given)):
            choices = []
        else:
            choices = [with_integers_as(id_type, wanted) for wanted in (pa.int64(), pa.uint64(), pa.string())]
        for choice in choices:
            if not any(gather(any(some.null_count for some in all_as_type(self._labels(), choice)))):
                return choice, are_serial
        return pa.string(), False

    def open_clusters(self, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of their members, and of the settled ones. `vertices` have rows that are not settled."""
        store, roots, is_closed = self._store, self._roots, self._is_closed
        if not self.settled_count:
            return positions_where(len(roots), lambda span: ~is_closed[span]), np.empty(0, np.int64)
        named = find(store, store.ids, all_as_type(self._labels(), store.ids.type))
        named = lookups.take(named, positions_where(len(named), lambda span: named[span] != NONE))
        lookups.put(is_closed, concatenate([named, lookups.take(roots, vertices)], np.int64), False)
        members = positions_where(
            len(roots), tabulate(len(roots), np.bool_, lambda span: ~is_closed.take(roots[span])).__getitem__
        )
        places = positions_where(len(members), lambda span: self.is_settled.take(members[span]))
        return members, lookups.take(members, places)


def _one_label_each(
    owners: Store, indexes: np.ndarray, given: np.ndarray, labels: IdDictionary, table: Source
) -> np.ndarray:
    """The label of each kept id of `owners`, or NONE. An id may be repeated only with the same label."""
    least = tabulate(len(owners.ids.own), np.int64, lambda _: NONE, is_table=True)
    by_index.put(owners, least, indexes, given, np.minimum)
    other = by_index.take(owners, least, indexes)
    row = first_where(len(given), lambda span: given[span] != other[span])
    own = None if row is None else (owners.ids[indexes[row]], labels[other[row]], labels[given[row]])
    for clash in filter(None, owners.communicator.all_gather(own)):
        raise InputError(
            f"{table.label} lists the id {clash[0]!r} with the label {clash[1]!r}, and also with "
            f"{clash[2]!r}; previous must have one label for each id"
        )
    return least


def _check_overlap(store: Store, table: Source, stayed: int, left: int, rows: _OldRows) -> None:
    gather = store.communicator.all_gather
    stayed, left = sum(gather(stayed)), sum(gather(left))
    has_rows = left or any(gather(bool(rows.reserved_labels.chunks)))
    if has_rows and len(store.ids) and not stayed:
        raise no_vertex(store, table, "previous", next(chain(*gather(rows.example)), None))
    if left > stayed:
        warn(f"{left:,} ids in {table.label}, which is most of them, are not vertices, and count as removed")
