"""Reads the ids in some columns of a table that is an argument, such as `previous`, `apart` or `labels`.

Shoal, a spreadsheet or pandas may have saved the table, and the reader undoes what each does to ids. They
come in the table's own types, which `id_types.as_type` converts for a look-up among the vertices.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.errors import InputError
from shoal.formats.arrow.arrays import decoded_type, is_text, leaves, take
from shoal.formats.arrow.casts import try_convert
from shoal.formats.arrow.column_names import matching
from shoal.formats.arrow.long_columns import slices
from shoal.formats.source import Source
from shoal.formats.write.cells import ESCAPED_FORMULA
from shoal.graph.ids.numbering import missing_ids, whole_numbers
from shoal.graph.ingest.choose_columns import record_names
from shoal.graph.ingest.column_samples import sample_columns
from shoal.graph.ingest.guess_ends import listed_columns
from shoal.graph.ingest.vertex_kinds import kinds_in
from shoal.graph.storage.store import Store

#: The column that holds an id, or one for each of its parts. It is empty if the table has none.
Columns: TypeAlias = tuple[str, ...]

_WHOLE_FLOAT = r"^-?\d+[.,]0+$"


def columns_called(store: Store, table: Source, name: str) -> Columns:
    """The column of this name, or those that `flatten` makes of it.

    An id's parts are named after the vertices' columns or else the edges', which may have changed since.
    """
    spellings: list[Sequence[str]] = [[name]]
    if pa.types.is_struct(store.ids.type):
        own, source = store.ids.type.names, store.origin.source
        parts = own, source, record_names(source), [f"{part}_l" for part in own]
        spellings += [[f"{name}_{part}" for part in some] for some in parts if len(some) == len(own)]
    return next(filter(None, (columns_among(table, names) for names in spellings)), ())


def columns_among(table: Source, names: Sequence[str]) -> Columns:
    found = [matching(name, table.names) for name in names]
    return tuple(name for (name,) in found) if all(len(some) == 1 for some in found) else ()


def flattened(store: Store, name: str) -> list[str]:
    is_compound = pa.types.is_struct(store.ids.type)
    return [f"{name}_{part}" for part in store.ids.type.names] if is_compound else [name]


def holds_plain_ids(store: Store, table: Source, key: Columns) -> bool:
    """A collective. Whether the first rows have ids of one part, and so neither structs nor JSON."""
    values = sample_columns(table, key, store.communicator.all_gather)[key[0]].values
    return len(key) == 1 and bool(values) and not any(value.startswith("{") for value in values)


def vertex_kinds(store: Store) -> set[str]:
    """A collective."""
    return set[str]().union(*store.communicator.all_gather(kinds_in(store.ids.own)))


def no_column(store: Store, table: Source, argument: str, name: str, contents: str) -> InputError:
    parts = flattened(store, name)
    others = f", or the columns {' and '.join(parts)}" * (parts != [name])
    return InputError(
        f"{argument} needs a column {name}{others}, but {table.label} has only {listed_columns(table)}; "
        f"rename what holds the {contents}"
    )


def no_vertex(store: Store, table: Source, argument: str, first: str | None) -> InputError:
    return InputError(
        f"no id in {table.label} is a vertex: its first id is {first!r}, and the graph's is "
        f"{store.ids[int(store.ids.bounds[0])]!r}. Give {argument} the ids as the graph has them"
    )


class TableIds:
    """Reads ids, or labels like them, from these columns of a table. Making one is a collective."""

    def __init__(self, store: Store, table: Source, names: Iterable[str]) -> None:
        self._store, self._table = store, table
        # If the graph's own ids look escaped or like floats, those in the table are taken to be theirs.
        self._unescapes = table.reading.untyped and not self._any_id(_has_escapes)
        #: The columns of text in which pandas has written integers as floats, as it does if they have gaps.
        self.floats = self._float_columns(list(dict.fromkeys(names))) if table.reading.untyped else []

    def batches(self, *keys: Columns) -> Iterator[list[pa.Array]]:
        """An array for each key, whose type may differ by batch. An id that lacks a part is null."""
        names = list(dict.fromkeys(name for key in keys for name in key))
        for batch in self._table.loose_batches(names, ids=set(names).difference(self.floats)):
            yield [self.ids_in(batch, key) for key in keys]

    def ids_in(self, batch: pa.RecordBatch, key: Columns) -> pa.Array:
        parts = [self._plain(batch[name], name) for name in key]
        return parts[0] if len(key) == 1 else _null_if_missing(pa.StructArray.from_arrays(parts, key))

    def _plain(self, values: pa.Array, name: str) -> pa.Array:
        if values.type != (decoded := decoded_type(values.type)):
            values = values.cast(decoded)
        if pa.types.is_struct(values.type):
            parts = [self._plain(part, name) for part in values.flatten()]
            return _null_if_missing(pa.StructArray.from_arrays(parts, values.type.names))
        values = _null_if_missing(values, untyped=self._table.reading.untyped)
        if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
            return whole_numbers(values, f"column {name!r} of {self._table.label}")
        if is_text(values.type) and pa.types.is_struct(self._store.ids.type):
            self._check_is_no_repr(values, name)
        if self._unescapes and _has_escapes(values):
            return pc.replace_substring_regex(values, ESCAPED_FORMULA, r"\1")
        return values

    def _check_is_no_repr(self, texts: pa.Array, name: str) -> None:
        """DuckDB does not quote the parts, so such text cannot be read back for certain."""
        if re.fullmatch(r"\{'[^']+': .*, '[^']+': .*\}", first := (len(texts) and texts[0].as_py()) or ""):
            raise InputError(
                f"column {name!r} of {self._table.label} holds ids of several parts as pandas or DuckDB "
                f"prints them, such as {first}. Call flatten() (--flatten) before they write the table, so "
                "that each part has a column"
            )

    def _float_columns(self, names: list[str]) -> list[str]:
        table, gather = self._table, self._store.communicator.all_gather

        def is_whole(name: str) -> bool:
            return pa.types.is_floating(table.schema.field(name).type) and all(
                try_convert(batch[0], pa.int64()) is not None for batch in table.batches([name])
            )

        # The first rows spare nearly every table the passes that decide.
        likely = [
            name
            for name, sample in sample_columns(table, names, gather).items()
            if sample.values and all(re.match(_WHOLE_FLOAT, cell) for cell in sample.values)
        ]
        if not likely or self._any_id(lambda ids: _any_match(ids, _WHOLE_FLOAT)):
            return []
        return [name for name in likely if all(gather(is_whole(name)))]

    def _any_id(self, test: Callable[[pa.Array], bool]) -> bool:
        parts = (part for ids in slices(self._store.ids.own.values) for part in leaves(ids))
        return any(self._store.communicator.all_gather(any(map(test, parts))))


def _null_if_missing(ids: pa.Array, *, untyped: bool = False) -> pa.Array:
    flags = missing_ids(ids, untyped=untyped)
    if flags is None or np.count_nonzero(flags) == ids.null_count:
        return ids
    return take(ids, np.arange(len(ids)), ~flags)


def _any_match(values: pa.Array, pattern: str) -> bool:
    return is_text(values.type) and pc.match_substring_regex(values, pattern).true_count > 0


def _has_escapes(values: pa.Array) -> bool:
    is_likely = is_text(values.type) and pc.starts_with(values, "'").true_count > 0
    return is_likely and _any_match(values, ESCAPED_FORMULA)
