"""Finds and reads the ids and labels in the table `previous`."""

import re
from collections.abc import Iterator

import pyarrow as pa

from shoal.algorithms.table_ids import Columns, TableIds, columns_among, columns_called, no_column
from shoal.errors import warn
from shoal.formats.source import Source
from shoal.graph.storage.store import Store

_THRESHOLD_COLUMN = r"component_(minus_)?\d+(_\d+)?"


def labelled_ids(store: Store, table: Source, column: str) -> Iterator[tuple[pa.Array, pa.Array]]:
    """A collective. The rows that have a label, as pairs of arrays whose types may differ by batch."""
    if any(store.communicator.all_gather(table.is_blank)):
        warn(f"{table.label} is an empty file, so every cluster gets a new label")
        return
    id_key, label_key = _id_key(store, table), _label_key(store, table, column)
    has_rows = has_labels = False
    for ids, labels in TableIds(store, table, [*id_key, *label_key]).batches(id_key, label_key):
        has_rows = has_rows or len(ids) > 0
        if labels.null_count < len(labels):
            has_labels = True
            yield (ids.filter(labels.is_valid()), labels.drop_null()) if labels.null_count else (ids, labels)
    has_rows, has_labels = (any(store.communicator.all_gather(flag)) for flag in (has_rows, has_labels))
    if has_rows and not has_labels:
        warn(f"column {label_key[0]!r} of {table.label} has only nulls, so every cluster gets a new label")


def _id_key(store: Store, table: Source) -> Columns:
    if key := columns_called(store, table, "id") or columns_among(table, store.origin.id):
        return key
    raise no_column(store, table, "previous", "id", "ids")


def _label_key(store: Store, table: Source, column: str) -> Columns:
    """The column that has today's name, or `component`, or that of the table's only threshold."""
    found = (re.match(_THRESHOLD_COLUMN, name.lower()) for name in table.names)
    thresholds = list(dict.fromkeys(match[0] for match in found if match))
    for name in (column, "component", *(thresholds if len(thresholds) == 1 else ())):
        if key := columns_called(store, table, name):
            return key
    raise no_column(store, table, "previous", column, "labels")
