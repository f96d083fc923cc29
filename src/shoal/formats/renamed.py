"""Some of a source's columns, under other names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from shoal.formats.source import Source


class RenamedSource(Source):
    def __init__(self, source: Source, new_to_old: Mapping[str, str]) -> None:
        self._source, self._old = source, new_to_old
        self.label, self.names = source.label, list(new_to_old)
        codes = (new for new, old in new_to_old.items() if old in source.numerals)
        self.reading = replace(source.reading, numerals=tuple(name for name in codes if self._is_text(name)))

    def _is_text(self, name: str) -> bool:
        return self.schema.field(name).type == pa.string()

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(self._source.schema.field(old).with_name(new) for new, old in self._old.items())

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        names = self.names if columns is None else list(columns)
        return (
            batch.rename_columns(names) for batch in self._source.batches([self._old[it] for it in names])
        )

    def size(self, columns: Sequence[str]) -> int:
        return self._source.size([self._old[name] for name in columns])

    def splits(self, count: int) -> list[Source] | None:
        splits = self._source.splits(count)
        return splits and [self._with(_source=split) for split in splits]
