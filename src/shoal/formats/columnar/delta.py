"""Delta tables. `deltalake` reads the log, and our own Parquet reader the files that it lists."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers, record_batch, to_numbers
from shoal.formats.columnar.parquet import ParquetSource
from shoal.formats.extras import library, parsing
from shoal.formats.fs.commit import place_at
from shoal.formats.fs.input_file import DeltaFile, InputFile
from shoal.formats.retyped import RetypedSource
from shoal.formats.source import Comparison, Source

#: The reader features that are honoured here or in `deltalake`.
_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}
_PHYSICAL_NAME = b"delta.columnMapping.physicalName"


class DeltaLog:
    """The latest version of a table."""

    def __init__(self, root: str) -> None:
        self.root = root
        deltalake = library("deltalake", f"the Delta table {root}")
        with parsing(root, "a Delta table"):
            table = deltalake.DeltaTable(root, storage_options=place_at(root).storage_options())
            self.version: int = table.version()
            features, metadata = set(table.protocol().reader_features or ()), table.metadata()
            schema = pa.schema(table.schema().to_arrow())
            mapping = metadata.configuration.get("delta.columnMapping.mode", "none").lower()
            self._check_supported(features, mapping, schema)
            self._schema = pa.schema((field.name, field.type) for field in schema)
            physical = {
                field.name: field.name if mapping == "none" else field.metadata[_PHYSICAL_NAME].decode()
                for field in schema
            }
            keys = metadata.partition_columns
            stored = {name: own for name, own in physical.items() if name not in keys}
            deleted: dict[str, np.ndarray] = {}
            if "deletionVectors" in features:
                for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
                    for url, kept in zip(batch["filepath"], batch["selection_vector"], strict=True):
                        deleted[unquote(url.as_py())] = np.flatnonzero(~to_numbers(kept.values))
            actions = pa.table(table.get_add_actions())
            paths = [self._path(url) for url in actions["path"].to_pylist()]
            vectors = self._by_path(deleted, set(paths))
            #: The live files, by their paths from the root.
            self.files: dict[str, DeltaFile] = {}
            for row in sorted(range(len(paths)), key=paths.__getitem__):
                values = {name: actions["partition"][row][name] for name in keys}
                self.files[paths[row]] = DeltaFile(self._schema, stored, values, vectors.get(paths[row]))

    def _check_supported(self, features: set[str], mapping: str, schema: pa.Schema) -> None:
        unsupported = [f"the feature {feature}" for feature in sorted(features - _FEATURES)]
        if mapping not in ("none", "name"):
            unsupported.append(f"column mapping by {mapping}")
        if mapping != "none":
            structs = [field.name for field in schema if "struct<" in str(field.type)]
            unsupported += [f"column mapping inside the struct {name!r}" for name in structs]
        if unsupported:
            raise InputError(
                f"the Delta table {self.root} uses {unsupported[0]}, which Shoal does not read; "
                "export it as Parquet"
            )

    def _path(self, url: str) -> str:
        if url.startswith("/") or ":/" in url:
            raise InputError(
                f"the Delta table {self.root} is a shallow clone, or lists files by absolute paths, which "
                "Shoal does not read; read the original table, or export this one as Parquet"
            )
        return unquote(url)

    def _by_path(self, deleted: Mapping[str, np.ndarray], paths: set[str]) -> dict[str, np.ndarray]:
        """Deletion vectors name their files by whole URLs, which end with the paths."""
        found = {}
        for url, rows in deleted.items():
            endings = (url[at + 1 :] for at, letter in enumerate(url) if letter == "/")
            if (path := next((ending for ending in endings if ending in paths), None)) is None:
                raise InputError(f"the Delta table {self.root} has a deletion vector for no live file: {url}")
            found[path] = rows
        return found

    def empty_file(self) -> DeltaFile:
        sink = pa.BufferOutputStream()
        pq.ParquetWriter(sink, self._schema).close()
        return DeltaFile(self._schema, {name: name for name in self._schema.names}, {}, None, sink.getvalue())


def open_delta_file(file: InputFile) -> Source:
    """The file's live rows, with the columns that the table has today."""
    if (entry := file.delta) is None:
        raise InputError(f"{file.label} is not in a Delta table, whose folder would hold _delta_log")
    source: Source = ParquetSource(file)
    source.reading = replace(source.reading, format="delta")
    types = {name: entry.schema.field(name).type for name in entry.stored}
    if entry.deleted is not None or not source.names == [*entry.stored] == [*entry.stored.values()]:
        source = _LiveRows(source, entry)
    return source if source.schema.types == [*types.values()] else RetypedSource(source, None, types)


class _LiveRows(Source):
    """A file with deleted rows, or whose columns have since been added, dropped or renamed."""

    def __init__(self, source: Source, entry: DeltaFile) -> None:
        self._source, self._deleted = source, entry.deleted
        self.label, self.reading, self.names = source.label, source.reading, list(entry.stored)
        # Names in a Delta table ignore letter case.
        present = {name.lower(): name for name in source.names}
        self._own = {
            name: present[physical.lower()]
            for name, physical in entry.stored.items()
            if physical.lower() in present
        }
        self._schema = pa.schema(
            (
                name,
                (
                    source.schema.field(self._own[name]) if name in self._own else entry.schema.field(name)
                ).type,
            )
            for name in self.names
        )

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        wanted = self.names if columns is None else columns
        stored = [self._own[name] for name in dict.fromkeys(wanted) if name in self._own]
        start = 0
        for batch in self._source.batches(stored or self._source.names[:1]):
            stop = start + batch.num_rows
            if self._deleted is not None:
                first, last = np.searchsorted(self._deleted, [start, stop])
                kept = np.ones(batch.num_rows, np.bool_)
                kept[self._deleted[first:last] - start] = False
                batch = batch.filter(from_numbers(kept))
            arrays = [
                batch[self._own[name]]
                if name in self._own
                else pa.nulls(len(batch), self.schema.field(name).type)
                for name in wanted
            ]
            yield record_batch(arrays, wanted, batch.num_rows)
            start = stop

    def locate(self, row: int) -> str:
        if self._deleted is not None:
            row += int(np.searchsorted(self._deleted - np.arange(len(self._deleted)), row, "right"))
        return self._source.locate(row)

    def size(self, columns: Sequence[str]) -> int:
        return self._source.size([self._own[name] for name in columns if name in self._own])

    def splits(self, count: int) -> list[Source] | None:
        # A deletion vector counts rows from the start of the file.
        splits = self._source.splits(count if self._deleted is None else 1)
        return splits and [self._with(_source=split) for split in splits]

    def narrowed(self, comparisons: Sequence[Comparison]) -> Source:
        if self._deleted is not None:
            return self
        own = [
            comparison._replace(column=self._own[comparison.column])
            for comparison in comparisons
            if comparison.column in self._own
        ]
        return self._with(_source=self._source.narrowed(own))

    def identity(self) -> object | None:
        stored = self._source.identity()
        deleted = "" if self._deleted is None else xxhash.xxh3_128_hexdigest(self._deleted.tobytes())
        return stored and (stored, tuple(self.names), tuple(self._own.items()), deleted)
