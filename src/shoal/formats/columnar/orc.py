"""ORC files, whole or some of their stripes."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.orc

from shoal.formats.columnar.source import ColumnarSource
from shoal.formats.fs.input_file import InputFile
from shoal.formats.source import Source, batch_rows, even_runs
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.threads import spans

#: About how much larger a stripe is as Arrow.
_PACKING = 4


class OrcSource(ColumnarSource):
    def __init__(self, file: InputFile) -> None:
        file = file.seekable()
        with file.reporting_damage(), file.open_raw() as raw:
            reader = pyarrow.orc.ORCFile(raw)
            self._stripes: int = reader.nstripes
            super().__init__(file, "orc", reader.schema, self._stripes)

    def size(self, columns: Sequence[str]) -> int:
        share = len(self._groups) * len(columns) / (self._stripes * len(self.names) or 1)
        return int(_PACKING * self._file.size * share)

    def splits(self, count: int) -> list[Source] | None:
        if not self._file.is_shared:
            return None
        return [self._with(_groups=run) for run in even_runs(self._groups, [1] * len(self._groups), count)]

    def locate(self, row: int) -> str:
        earlier = self._with(_groups=range(self._groups[0] if self._groups else 0)).batches([])
        return super().locate(sum(batch.num_rows for batch in earlier) + row)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        wanted = self.names if columns is None else list(columns)
        # PyArrow would take a name with a dot for a field of a struct.
        stored = None if any("." in name for name in wanted) else [*dict.fromkeys(wanted or self.names[:1])]
        with self._file.reporting_damage(), self._file.open_raw() as raw:
            reader = pyarrow.orc.ORCFile(raw)
            for stripe in self._groups:
                check_cancelled()
                batch = reader.read_stripe(stripe, stored).select(wanted).replace_schema_metadata()
                batch.validate(full=True)
                self._file.report_progress(self._file.size * (stripe + 1) // self._stripes)
                rows = batch_rows(batch.nbytes // max(1, batch.num_rows))
                yield from (batch[span] for span in spans(batch.num_rows, rows))
        self._file.check_unchanged()
