"""Finds and reads the ids and labels in the table `previous`, as Shoal, a spreadsheet or pandas saved it."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from shoal.errors import InputError, warn
from shoal.formats.arrow.arrays import decoded_type, from_numbers, is_text, leaves
from shoal.formats.arrow.column_names import matching
from shoal.formats.arrow.long_columns import slices
from shoal.formats.source import Source
from shoal.formats.write.cells import ESCAPED_FORMULA
from shoal.graph.ids.numbering import missing_ids, whole_numbers
from shoal.graph.ingest.guess_ends import listed_columns
from shoal.graph.storage.store import Store

_THRESHOLD_COLUMN = r"component_(minus_)?\d+(_\d+)?"


def labelled_ids(store: Store, table: Source, column: str) -> Iterator[tuple[pa.Array, pa.Array]]:
    """A collective. The rows that have a label, as pairs of arrays whose types may differ by batch."""
    if any(store.communicator.all_gather(table.is_blank)):
        warn(f"{table.label} is an empty file, so every cluster gets a new label")
        return
    keys = _id_key(store, table), _label_key(store, table, column)
    names = list(dict.fromkeys(name for key in keys for name in key))
    unescapes = table.reading.untyped and not _has_escaped_ids(store)
    has_rows = has_labels = False
    for batch in table.loose_batches(names, ids=names):
        parts = [[_plain(batch[name], table, name, unescapes) for name in key] for key in keys]
        ids, labels = (
            some[0] if len(key) == 1 else pa.StructArray.from_arrays(some, key)
            for key, some in zip(keys, parts, strict=True)
        )
        if (is_missing := missing_ids(labels, untyped=table.reading.untyped)) is not None:
            ids, labels = (column.filter(from_numbers(~is_missing)) for column in (ids, labels))
        has_rows, has_labels = has_rows or len(batch) > 0, has_labels or len(labels) > 0
        if len(labels):
            yield ids, labels
    has_rows, has_labels = (any(store.communicator.all_gather(flag)) for flag in (has_rows, has_labels))
    if has_rows and not has_labels:
        warn(f"column {keys[1][0]!r} of {table.label} has only nulls, so every cluster gets a new label")


def _id_key(store: Store, table: Source) -> tuple[str, ...]:
    for names in (*_spellings(store, "id"), store.origin.id):
        if key := _columns(table, names):
            return key
    raise InputError(f"previous needs a column id, but {table.label} has only {listed_columns(table)}")


def _label_key(store: Store, table: Source, column: str) -> tuple[str, ...]:
    """The column that has today's name, or `component`, or that of the table's only threshold."""
    found = (re.match(_THRESHOLD_COLUMN, name.lower()) for name in table.names)
    thresholds = list(dict.fromkeys(match[0] for match in found if match))
    for name in (column, "component", *(thresholds if len(thresholds) == 1 else ())):
        for names in _spellings(store, name):
            if key := _columns(table, names):
                return key
    raise InputError(
        f"previous needs a column {column}, but {table.label} has only {listed_columns(table)}; "
        f"rename the one that holds the labels to {column}"
    )


def _spellings(store: Store, name: str) -> list[tuple[str, ...]]:
    """A column's name, and the names that `flatten` gives its parts."""
    parts = store.ids.type.names if pa.types.is_struct(store.ids.type) else []
    return [(name,), tuple(f"{name}_{part}" for part in parts)]


def _columns(table: Source, names: tuple[str, ...]) -> tuple[str, ...]:
    found = [matching(name, table.names) for name in names]
    return tuple(name for (name,) in found) if all(len(some) == 1 for some in found) else ()


def _plain(values: pa.Array, table: Source, name: str, unescapes: bool) -> pa.Array:
    if values.type != (decoded := decoded_type(values.type)):
        values = values.cast(decoded)
    if pa.types.is_floating(values.type):  # as pandas holds integers with gaps
        values = pc.if_else(pc.is_nan(values), pa.nulls(len(values), values.type), values)
    if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        return whole_numbers(values, f"column {name!r} of {table.label}")
    if unescapes and _has_escapes(values):
        return pc.replace_substring_regex(values, ESCAPED_FORMULA, r"\1")
    return values


def _has_escapes(values: pa.Array) -> bool:
    return bool(
        is_text(values.type)
        and pc.starts_with(values, "'").true_count
        and pc.match_substring_regex(values, ESCAPED_FORMULA).true_count
    )


def _has_escaped_ids(store: Store) -> bool:
    """If the graph's own ids have such apostrophes, those in the table are taken to be theirs."""
    parts = (part for ids in slices(store.ids.own.values) for part in leaves(ids))
    return any(store.communicator.all_gather(any(map(_has_escapes, parts))))
