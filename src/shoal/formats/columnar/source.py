"""Arrow IPC files, and what they share with Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.fs.input_file import InputFile
from shoal.formats.source import Reading, Source, batch_rows, even_runs
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.threads import spans


def _pandas_index(schema: pa.Schema) -> tuple[str, ...]:
    with suppress(ValueError, LookupError, TypeError):
        return tuple(name for name in schema.pandas_metadata["index_columns"] if name in schema.names)
    return ()


class ColumnarSource(Source):
    def __init__(self, file: InputFile, format: str, schema: pa.Schema, groups: int) -> None:
        self._file = file
        #: The file's row groups, or batches, that this source holds.
        self._groups: Sequence[int] = range(groups)
        self._schema = schema.remove_metadata()
        self.label = file.label
        self.names = schema.names
        self.reading = Reading(format, details=file.details, index=_pandas_index(schema))
        if len(set(self.names)) < len(self.names):
            raise InputError(f"{self.label} has two columns called {max(self.names, key=self.names.count)!r}")

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def identity(self) -> object | None:
        file = self._file.identity()
        return file and (self.reading.format, file, tuple(self._groups))


class ArrowSource(ColumnarSource):
    """The IPC file format (Feather 2) or stream format. A stream has no index, so it is one group."""

    def __init__(self, file: InputFile) -> None:
        file = file.seekable()
        self._is_stream = file.head(6) != b"ARROW1"
        with file.reporting_damage(), file.open_raw() as raw:
            reader = (pa.ipc.open_stream if self._is_stream else pa.ipc.open_file)(raw)
            self._all_groups: int = 1 if self._is_stream else reader.num_record_batches
            super().__init__(file, "arrow", reader.schema, self._all_groups)

    def size(self, columns: Sequence[str]) -> int:
        return self._file.size * len(self._groups) * len(columns) // (self._all_groups * len(self.names) or 1)

    def splits(self, count: int) -> list[Source] | None:
        if not self._file.is_shared:
            return None
        runs = even_runs(self._groups, [1] * len(self._groups), count)
        return [self._with(_groups=run and range(run[0], run[-1] + 1)) for run in runs]

    def locate(self, row: int) -> str:
        first = self._groups[0] if self._groups else 0
        earlier = self._with(_groups=range(first)).batches(self.names[:1]) if first else ()
        return super().locate(sum(batch.num_rows for batch in earlier) + row)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        wanted = self.names if columns is None else list(columns)
        options = pa.ipc.IpcReadOptions(included_fields=sorted({self.names.index(name) for name in wanted}))
        with self._file.reporting_damage(), self._file.open_raw() as raw:
            if self._is_stream:
                stored = pa.ipc.open_stream(raw, options=options)
            else:
                stored = map(pa.ipc.open_file(raw, options=options).get_batch, self._groups)
            for whole in stored:
                check_cancelled()
                batch = whole.select(wanted).replace_schema_metadata()
                # The reader trusts the file's offsets, and native code trusts the batch.
                batch.validate(full=True)
                self._file.report_progress(raw.tell())
                rows = batch_rows(batch.nbytes // max(1, batch.num_rows))
                yield from (batch[span] for span in spans(batch.num_rows, rows))
        self._file.check_unchanged()
