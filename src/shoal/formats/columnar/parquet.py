"""Parquet files, whole or some of their row groups."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shoal.errors import InputError
from shoal.formats.arrow.arrays import is_text, leaves, text_buffers, to_numbers
from shoal.formats.columnar.source import ColumnarSource
from shoal.formats.columnar.statistics import decoded_bytes, rules_out
from shoal.formats.fs.input_file import InputFile
from shoal.formats.source import Comparison, Source, batch_rows, even_runs
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.engine import current_engine
from shoal.runtime.lazy import LazyModule, cached_property
from shoal.runtime.threads import parallel_stream

pc = LazyModule("pyarrow.compute")

_SAMPLED_GROUPS = 8
#: A column chunk that cannot decode to more than this needs no look at its dictionary.
_HARMLESS_BYTES = 4 << 20
#: Small row groups are decoded together, up to about this size.
_RUN_BYTES = 4 << 20
#: Arrow doubles a buffer of text as it decodes, so a larger batch wastes much memory.
_BATCH_BYTES = 8 << 20
#: DuckDB reads 2,048 rows at a time and writes 122,880, however wide they are.
_WIDEST_DIRECT_ROW = 2 << 10
#: A page often has 1,024 rows. With rows this wide, the allocator must not keep freed pages.
_HUGE_ROW = 16 << 10
#: The Thrift header of the first page: its type and two sizes, and then the optional fourth field, `crc`.
_FIRST_PAGE_HAS_CHECKSUM = re.compile(rb"PAR1(\x15[\x80-\xff]*[\x00-\x7f]){3}\x15")


class ParquetSource(ColumnarSource):
    #: The columns that are read as dictionary arrays.
    _coded: Sequence[str] = ()

    def __init__(self, file: InputFile) -> None:
        file = file.seekable()
        with file.reporting_damage(), file.open_raw() as raw:
            self._metadata = pq.read_metadata(raw)
            self._int96_unit = _int96_unit(raw, self._metadata, file.label)
            parquet = pq.ParquetFile(
                raw, metadata=self._metadata, coerce_int96_timestamp_unit=self._int96_unit
            )
            super().__init__(file, "parquet", parquet.schema_arrow, parquet.num_row_groups)

    @cached_property
    def _metadata(self) -> pq.FileMetaData:
        with self._file.reporting_damage(), self._file.open_raw() as raw:
            return pq.read_metadata(raw)

    def __getstate__(self) -> dict[str, object]:
        """The footer may be megabytes, so another process reads it from the file."""
        return {name: value for name, value in vars(self).items() if name != "_metadata"}

    def _only(self, groups: Sequence[int]) -> "ParquetSource":
        return self._with(_groups=groups, _metadata=self._metadata)

    def _rows(self, groups: Sequence[int]) -> list[int]:
        return [self._metadata.row_group(group).num_rows for group in groups]

    def _leaves(self) -> list[str]:
        return [column.path for column in self._metadata.schema]

    def _leaves_of(self, columns: Sequence[str]) -> list[int]:
        within = tuple(f"{name}." for name in columns)
        return [at for at, path in enumerate(self._leaves()) if f"{path}.".startswith(within)]

    def _sample(self) -> Sequence[int]:
        return self._groups[:: len(self._groups) // _SAMPLED_GROUPS + 1]

    def _row_bytes(self, group: int, leaves: Sequence[int]) -> int:
        """Roughly what a row of the group takes as Arrow, even if a dictionary hides long values."""
        chunks, size = self._metadata.row_group(group), 0
        for at in leaves:
            chunk = chunks.column(at)
            may_hide = (
                chunk.physical_type == "BYTE_ARRAY"
                and chunk.total_uncompressed_size * chunk.num_values > _HARMLESS_BYTES
                and any("DICTIONARY" in encoding for encoding in chunk.encodings)
            )
            hidden = chunk.num_values * self._entry_bytes(group, at) if may_hide else 0
            size += max(decoded_bytes(chunk), hidden)
        return size // max(1, chunks.num_rows)

    def _entry_bytes(self, group: int, leaf: int) -> int:
        """The length to expect of a value, by the chunk's dictionary. Long entries may be common."""
        path = self._metadata.schema.column(leaf).path
        with self._file.reporting_damage(), self._file.open_raw() as raw:
            parquet = pq.ParquetFile(
                raw, metadata=self._metadata, read_dictionary=[path], buffer_size=1 << 16, pre_buffer=False
            )
            first = next(parquet.reader.iter_batches(1, [group], [leaf], use_threads=False), None)
            entries = [leaf for column in (first.columns if first else ()) for leaf in leaves(column)]
        for values in entries:
            if len(values) > values.null_count and (is_text(values.type) or values.type == pa.binary()):
                lengths = pc.binary_length(values.cast(pa.large_binary()))
                return int(max(pc.mean(lengths).as_py(), pc.max(lengths).as_py() / 8))
        return 0

    @cached_property
    def _has_wide_rows(self) -> bool:
        leaves = range(self._metadata.num_columns)
        return any(self._row_bytes(group, leaves) > _WIDEST_DIRECT_ROW for group in self._sample())

    def size(self, columns: Sequence[str]) -> int:
        leaves = self._leaves_of(columns)
        sample = self._sample()
        chunks = (self._metadata.row_group(group).column(at) for group in sample for at in leaves)
        return (
            sum(map(decoded_bytes, chunks)) * sum(self._rows(self._groups)) // (sum(self._rows(sample)) or 1)
        )

    def splits(self, count: int) -> list[Source] | None:
        if not self._file.is_shared:
            return None
        return [self._only(run) for run in even_runs(self._groups, self._rows(self._groups), count)]

    def narrowed(self, comparisons: Sequence[Comparison]) -> Source:
        leaves = self._leaves()
        tests = [
            (leaves.index(comparison.column), type, comparison)
            for comparison in comparisons
            if comparison.column in self.names
            and leaves.count(comparison.column) == 1
            and not pa.types.is_nested(type := self.schema.field(comparison.column).type)
        ]

        def may_pass(group: int) -> bool:
            chunks = self._metadata.row_group(group)
            return not any(rules_out(chunks.column(at), type, comparison) for at, type, comparison in tests)

        kept = list(filter(may_pass, self._groups))
        return self._only(kept) if len(kept) < len(self._groups) else self

    def local_parquet(self) -> list[InputFile] | None:
        is_whole = len(self._groups) == self._metadata.num_row_groups
        has_checksums = _FIRST_PAGE_HAS_CHECKSUM.match(self._file.head(32))
        return (
            [self._file]
            if is_whole and self._file.is_local and not has_checksums and not self._has_wide_rows
            else None
        )

    def locate(self, row: int) -> str:
        for group, rows in zip(self._groups, self._rows(self._groups), strict=True):
            if row < rows:
                return self._file.place("row", sum(self._rows(range(group))) + row + 1)
            row -= rows
        return self.label

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        wanted = self.names if columns is None else list(columns)
        row_bytes = self.size(wanted) // max(1, sum(self._rows(self._groups))) or 1
        least_rows = min(batch_rows(row_bytes) // 4, _RUN_BYTES // row_bytes)
        leaves = self._leaves_of(wanted)

        def begin(run: tuple[list[int], int]) -> Iterator[pa.RecordBatch]:
            groups, rows = run
            widest = max(self._row_bytes(group, leaves) for group in groups)
            most = batch_rows(widest)
            size = min(most, _BATCH_BYTES // max(1, widest) + 1)
            # A huge row group is decoded as it is consumed, its columns side by side.
            if rows > 4 * most:
                return self._decode(groups, wanted, size, use_threads=current_engine().workers > 1)
            return iter(list(self._decode(groups, wanted, size, use_threads=False)))

        done = 0
        for decoded in parallel_stream(begin, self._runs(least_rows)):
            for batch in decoded:
                done += batch.num_rows
                share = done / max(done, self._metadata.num_rows, 1)
                self._file.report_progress(int(self._file.size * share))
                yield batch
        self._file.check_unchanged()

    def coded_batches(self, column: str) -> Iterator[pa.RecordBatch]:
        leaves = self._leaves_of([column])
        chunks = (self._metadata.row_group(group).column(at) for group in self._groups for at in leaves)
        # Every batch has a copy of the dictionary, so that must be short.
        has_few = all(chunk.total_uncompressed_size < 2 * chunk.num_values for chunk in chunks)
        is_coded = has_few and is_text(self.schema.field(column).type)
        return self._with(_coded=[column] * is_coded, _metadata=self._metadata).batches([column])

    def first_batches(self, columns: Sequence[str], count: int) -> Iterator[pa.RecordBatch]:
        self._file.check_unchanged()
        for group in self._groups:
            size = min(count, batch_rows(self._row_bytes(group, self._leaves_of(columns))))
            yield from self._decode([group], list(columns), size, use_threads=False)

    @property
    def row_count(self) -> int:
        self._file.check_unchanged()
        return sum(self._rows(self._groups))

    def _runs(self, least_rows: int) -> Iterator[tuple[list[int], int]]:
        """Row groups, small ones taken together, with their number of rows."""
        groups: list[int] = []
        rows = 0
        for group, more in zip(self._groups, self._rows(self._groups), strict=True):
            groups.append(group)
            rows += more
            if rows >= least_rows or group == self._groups[-1]:
                yield groups, rows
                groups, rows = [], 0

    def _decode(
        self, groups: list[int], columns: list[str], size: int, use_threads: bool
    ) -> Iterator[pa.RecordBatch]:
        with self._file.reporting_damage(), self._file.open_raw() as raw:
            parquet = pq.ParquetFile(
                raw,
                metadata=self._metadata,
                read_dictionary=self._coded or None,
                buffer_size=self._file.read_bytes,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=self._int96_unit,
            )
            # Arrow cannot read a nested dictionary column across row groups.
            nested = any(pa.types.is_nested(self.schema.field(name).type) for name in columns)
            for some in [[group] for group in groups] if nested else [groups]:
                for batch in parquet.iter_batches(size, some, list(dict.fromkeys(columns)), use_threads):
                    check_cancelled()
                    for column in batch.columns:
                        column.validate(full=not _is_ascii(column))
                    if batch.nbytes > _HUGE_ROW * batch.num_rows:
                        pa.default_memory_pool().release_unused()
                    yield batch.select(columns).replace_schema_metadata()


def _is_ascii(column: pa.Array) -> bool:
    """The reader makes a column's offsets itself, so only its text can be invalid. This is far quicker."""
    is_plain_text = column.type in (pa.string(), pa.large_string()) and len(column) > 0
    return is_plain_text and bool(text_buffers(column)[1].max(initial=0) < 128)


def _int96_unit(raw: pa.NativeFile, metadata: pq.FileMetaData, label: str) -> str:
    """The unit that keeps the file's INT96 timestamps, which hold any year to the nanosecond.

    Arrow's microseconds silently drop digits, and its nanoseconds wrap outside the years 1677 to 2262.
    """
    paths = {at: column.path for at, column in enumerate(metadata.schema) if column.physical_type == "INT96"}
    # Spark's own timestamps are microseconds, so its files need no pass.
    if not paths or b"org.apache.spark.version" in (metadata.metadata or ()):
        return "us"

    def times(unit: str) -> Iterator[np.ndarray]:
        parquet = pq.ParquetFile(raw, metadata=metadata, pre_buffer=False, coerce_int96_timestamp_unit=unit)
        for group in range(metadata.num_row_groups):
            for batch in parquet.reader.iter_batches(1 << 16, [group], list(paths), use_threads=False):
                check_cancelled()
                for leaf in (leaf for column in batch.columns for leaf in leaves(column)):
                    if pa.types.is_timestamp(leaf.type):
                        yield to_numbers(leaf.drop_null())

    has_nanoseconds = wraps = False
    for micros, nanos in zip(times("us"), times("ns"), strict=True):
        has_nanoseconds |= bool((micros * 1000 != nanos).any())
        wraps |= bool((micros != nanos // 1000).any())
    if has_nanoseconds and wraps:
        raise InputError(
            f"{label}: no timestamp type holds {', '.join(paths.values())}, where some times have "
            "nanoseconds and some lie outside the years 1677 to 2262; write the file again in microseconds"
        )
    return "ns" if has_nanoseconds else "us"
