"""The options `names` and `types` for a format that has names and types of its own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.arrays import record_batch
from shoal.formats.arrow.casts import BadValueError, convert
from shoal.formats.arrow.column_names import find_column
from shoal.formats.fs.input_file import InputFile
from shoal.formats.source import Comparison, Source


class RetypedSource(Source):
    def __init__(self, source: Source, names: Sequence[str] | None, types: Mapping[str, pa.DataType]) -> None:
        self._source = source
        self.label = source.label
        self.names = list(names or source.names)
        if len(self.names) != len(source.names):
            raise InputError(
                f"{self.label} has {len(source.names)} columns, but {len(self.names)} names were given"
            )
        self._types = {find_column(name, self.names, self.label): type for name, type in types.items()}
        renamed = zip(self.names, source.names, strict=True)
        floats = [
            new for new, old in renamed if old in source.reading.assumed_floats and new not in self._types
        ]
        self.reading = replace(source.reading, assumed_floats=tuple(floats))

    @property
    def schema(self) -> pa.Schema:
        stored = zip(self.names, self._source.schema.types, strict=True)
        return pa.schema((name, self._types.get(name, type)) for name, type in stored)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        wanted = self.names if columns is None else columns
        row = 0
        for batch in self._source.batches(self._stored(wanted)):
            arrays = [self._convert(*column, row) for column in zip(wanted, batch.columns, strict=True)]
            yield record_batch(arrays, wanted, batch.num_rows)
            row += batch.num_rows

    def _stored(self, columns: Sequence[str]) -> list[str]:
        return [self._source.names[self.names.index(name)] for name in columns]

    def size(self, columns: Sequence[str]) -> int:
        return self._source.size(self._stored(columns))

    def splits(self, count: int) -> list[Source] | None:
        splits = self._source.splits(count)
        return splits and [self._with(_source=split) for split in splits]

    def narrowed(self, comparisons: Sequence[Comparison]) -> Source:
        stored = dict(zip(self.names, self._source.names, strict=True))
        narrow = narrowed_as_stored(self._source, comparisons, self.schema, stored)
        return self if narrow is self._source else self._with(_source=narrow)

    def local_parquet(self) -> list[InputFile] | None:
        return self._source.local_parquet() if self.schema == self._source.schema else None

    def identity(self) -> object | None:
        stored = self._source.identity()
        return stored and (stored, tuple((field.name, str(field.type)) for field in self.schema))

    def _convert(self, name: str, array: pa.Array, first_row: int) -> pa.Array:
        try:
            return convert(array, self._types.get(name, array.type))
        except BadValueError as bad:
            raise InputError(f"{self.locate(first_row + bad.position)}: {bad.describe(name)}") from None

    def locate(self, row: int) -> str:
        return self._source.locate(row)

    def vertices(self) -> Source | None:
        vertices = self._source.vertices()
        id_type = self._types.get(self.names[0])
        return (
            vertices
            if vertices is None or id_type is None
            else RetypedSource(vertices, None, {"id": id_type})
        )


def narrowed_as_stored(
    source: Source, comparisons: Sequence[Comparison], shown: pa.Schema, stored: Mapping[str, str]
) -> Source:
    """Narrow by columns that are `stored` under other names. Another type may order values another way."""
    return source.narrowed(
        [
            comparison._replace(column=stored[comparison.column])
            for comparison in comparisons
            if comparison.column in stored
            and shown.field(comparison.column).type == source.schema.field(stored[comparison.column]).type
        ]
    )
