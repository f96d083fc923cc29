"""Several files as one table, with the columns that their folders give and that say where a row came from."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers, from_strings, record_batch
from shoal.formats.arrow.casts import common_type
from shoal.formats.arrow.column_names import matching
from shoal.formats.columnar.hive import Keys, rules_out
from shoal.formats.fs.input_file import InputFile
from shoal.formats.passes import near_files
from shoal.formats.retyped import RetypedSource, narrowed_as_stored
from shoal.formats.source import Comparison, Source, even_runs
from shoal.formats.text.untyped import UntypedSource, contents_of, infer_on_cluster, inferred_type
from shoal.runtime.lazy import cached_property
from shoal.runtime.threads import parallel_stream

_ORIGIN = pa.schema([("file", pa.string()), ("row", pa.int64())])
#: A file this small has too few chunks to fill the cores, so several are read at once.
_SMALL_BYTES = 8 << 20


class Part(NamedTuple):
    file: InputFile
    source: Source
    #: The file's rows before those of `source`, where `origin` needs them.
    rows_before: int = 0
    #: The columns that its folder gives. All parts have the same ones.
    keys: Keys = {}

    def fails(self, comparison: Comparison) -> bool:
        return rules_out(self.keys, comparison)


class PartsSource(Source):
    def __init__(
        self,
        label: str,
        parts: Sequence[Part],
        origin: bool,
        vertices: Callable[[Sequence[Source]], Source | None],
        order: Sequence[str] = (),
    ) -> None:
        """`order` is that of the columns before some became folders, where it is known."""
        first = parts[0].source
        self.label = label
        self._parts = parts
        self._vertices = vertices
        self._stored = first.names
        self._origin = _ORIGIN if origin else pa.schema([])
        self._keys = pa.schema((name, value.type) for name, value in parts[0].keys.items())
        own = [*first.names, *self._keys.names]
        order = delta.schema.names if (delta := parts[0].file.delta) else order
        # A folder may be read from below some of its keys.
        placed = [name for name in order if name in own]
        is_ordered = sorted(placed) == sorted(own)
        own = placed if is_ordered else own
        self.names = [*own, *self._origin.names]
        self.reading = replace(first.reading, folder_keys=() if is_ordered else tuple(self._keys.names))
        self.is_blank = first.is_blank
        if len(parts) > 1:
            self.reading = self.reading.with_details(("files", str(len(parts))))
        for name in own:
            if name.lower() in self._origin.names:
                raise InputError(f"{label} already has a column {name!r}, which origin=True would add")
        #: The types of a split, which depend on files that it does not hold.
        self._imposed: tuple[tuple[str, str], ...] = ()
        #: For each part, what it calls each column.
        self._spellings = [_align(part.source, first) for part in parts]

    @cached_property
    def schema(self) -> pa.Schema:
        infer_on_cluster([part.source for part in self._parts if isinstance(part.source, UntypedSource)])
        types = {name: self._common_type(name) for name in self._stored}
        types |= {field.name: field.type for field in (*self._keys, *self._origin)}
        return pa.schema((name, types[name]) for name in self.names)

    @cached_property
    def numerals(self) -> Collection[str]:
        self.schema  # noqa: B018 - it finds the kinds of all parts at once
        return [name for name in self._stored if contents_of(self.inferred_from(name)).are_numerals]

    def _in_parts(self, name: str) -> list[tuple[Source, str]]:
        return [
            (part.source, spellings[name])
            for part, spellings in zip(self._parts, self._spellings, strict=True)
        ]

    def inferred_from(self, name: str) -> list[tuple[UntypedSource, str]]:
        columns = self._in_parts(name) if name in self._stored else []
        return [
            (source, own)
            for source, own in columns
            if isinstance(source, UntypedSource) and own not in source.declared
        ]

    def _common_type(self, name: str) -> pa.DataType:
        if inferred := self.inferred_from(name):
            return inferred_type(inferred)
        columns = self._in_parts(name)
        common = columns[0][0].schema.field(columns[0][1]).type
        for source, own in columns:
            kind = source.schema.field(own).type
            if (wider := common_type(common, kind)) is None:
                raise InputError(
                    f"{source.label} has {own!r} as {kind}, but earlier files have it as "
                    f"{common}; choose one with types="
                )
            common = wider
        return common

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        schema = self.schema

        def read(source: Source, spellings: dict[str, str]) -> Iterator[pa.RecordBatch]:
            types = {own: schema.field(name).type for name, own in spellings.items()}
            if isinstance(source, UntypedSource):
                return source.read(list(types.items()), ())
            return RetypedSource(source, None, types).batches(list(types))

        return self._pointed(self._join(self.names if columns is None else columns, read))

    def first_batches(self, columns: Sequence[str], count: int) -> Iterator[pa.RecordBatch]:
        if not self.local_parquet():
            return self.batches(columns)
        return (batch for part in self._parts for batch in part.source.first_batches(columns, count))

    @property
    def row_count(self) -> int | None:
        counts = [part.source.row_count for part in self._parts]
        return None if None in counts else sum(filter(None, counts))

    def loose_batches(self, columns: Sequence[str], ids: Collection[str] = ()) -> Iterator[pa.RecordBatch]:
        def read(source: Source, spellings: dict[str, str]) -> Iterator[pa.RecordBatch]:
            own_ids = [own for name, own in spellings.items() if name in ids]
            return source.loose_batches(list(spellings.values()), own_ids)

        return self._join(columns, read) if self.reading.untyped else self.batches(columns)

    def first_rows(self, columns: Sequence[str], count: int) -> list[tuple[str | None, ...]]:
        if not set(columns) <= set(self._stored):
            return super().first_rows(columns, count)
        rows: list[tuple[str | None, ...]] = []
        for part, spellings in zip(self._parts, self._spellings, strict=True):
            rows += part.source.first_rows([spellings[name] for name in columns], count - len(rows))
            if len(rows) == count:
                break
        return rows

    def _join(
        self, columns: Sequence[str], read: Callable[[Source, dict[str, str]], Iterator[pa.RecordBatch]]
    ) -> Iterator[pa.RecordBatch]:
        stored = [name for name in dict.fromkeys(columns) if name in self._stored]

        def begin(position: int) -> tuple[Part, Iterator[pa.RecordBatch]]:
            part = self._parts[position]
            batches = read(part.source, {name: self._spellings[position][name] for name in stored})
            if part.file.size * (8 if part.file.compression else 1) <= _SMALL_BYTES:
                return part, iter(list(batches))
            return part, batches

        for part, batches in parallel_stream(begin, range(len(self._parts))):
            row = part.rows_before + 1
            for batch in batches:
                arrays = dict(zip(stored, batch.columns, strict=True))
                for name in set(columns) - set(stored):
                    arrays[name] = _added_column(name, part, row, batch.num_rows)
                yield record_batch([arrays[name] for name in columns], columns, batch.num_rows)
                row += batch.num_rows

    def locate(self, row: int) -> str:
        for part in self._parts:
            rows = 0
            for batch in part.source.loose_batches([]):
                rows += batch.num_rows
                if row < rows:
                    return part.source.locate(row)
            row -= rows
        return self.label

    def vertices(self) -> Source | None:
        return self._vertices([part.source for part in self._parts])

    def size(self, columns: Sequence[str]) -> int:
        def stored(names: Sequence[str]) -> int:
            parts = zip(self._parts, self._spellings, strict=True)
            return sum(part.source.size([own[name] for name in names]) for part, own in parts)

        # A column of keys or origins is taken to be as large as the first column.
        return sum(stored([name if name in self._stored else self._stored[0]]) for name in columns)

    def splits(self, count: int) -> list[Source] | None:
        schema = self.schema
        self.numerals  # noqa: B018 - a split's depend on the files that it does not hold too
        sizes = [part.source.size(part.source.names) for part in self._parts]
        total = sum(sizes) or 1
        pieces: list[tuple[int, Source]] = []
        weights: list[int] = []
        for position, (part, size) in enumerate(zip(self._parts, sizes, strict=True)):
            if (splits := part.source.splits(max(1, -(-count * size // total)))) is None:
                return None
            pieces += [(position, split) for split in splits]
            weights += [size // len(splits)] * len(splits)
        parts = list(zip(self._numbered(pieces), (self._spellings[at] for at, _ in pieces), strict=True))
        return [
            self._with(
                _imposed=_columns(schema),
                _parts=[part for part, _ in run],
                _spellings=[own for _, own in run],
            )
            for run in even_runs(parts, weights, count)
        ]

    def _numbered(self, pieces: Sequence[tuple[int, Source]]) -> list[Part]:
        """Pieces of the parts at the given positions, each knowing where in its file it starts."""
        parts = [self._parts[position]._replace(source=piece) for position, piece in pieces]
        followed = [
            at for at in range(len(pieces) - 1) if self._origin and pieces[at][0] == pieces[at + 1][0]
        ]
        for at, rows in zip(
            followed, near_files(_count_rows, [pieces[at][1] for at in followed]), strict=True
        ):
            parts[at + 1] = parts[at + 1]._replace(rows_before=parts[at].rows_before + rows)
        return parts

    def narrowed(self, comparisons: Sequence[Comparison]) -> Source:
        if self._keys:
            self.numerals  # noqa: B018 - the types depend on the files that are skipped too
            kept = [at for at, part in enumerate(self._parts) if not any(map(part.fails, comparisons))]
            if len(kept) < len(self._parts):
                return self._with(
                    _imposed=_columns(self.schema),
                    _parts=[self._parts[at] for at in kept],
                    _spellings=[self._spellings[at] for at in kept],
                ).narrowed(comparisons)
        if self._origin or self.reading.untyped:
            return self
        parts = [
            part._replace(source=narrowed_as_stored(part.source, comparisons, self.schema, own))
            for part, own in zip(self._parts, self._spellings, strict=True)
        ]
        return self if parts == list(self._parts) else self._with(_parts=parts)

    def local_parquet(self) -> list[InputFile] | None:
        files: list[InputFile] = []
        for part in self._parts:
            own = part.source.local_parquet()
            if not own or _columns(part.source.schema) != _columns(self.schema):
                return None
            files += own
        return files

    def identity(self) -> object | None:
        parts = tuple(
            (part.source.identity(), part.file.label, part.rows_before, *map(repr, part.keys.values()))
            for part in self._parts
        )
        return None if any(part[0] is None for part in parts) else (parts, tuple(self.names), self._imposed)


def _columns(schema: pa.Schema) -> tuple[tuple[str, str], ...]:
    return tuple((field.name, str(field.type)) for field in schema)


def _count_rows(source: Source) -> int:
    return sum(batch.num_rows for batch in source.loose_batches(source.names[:1]))


def _added_column(name: str, part: Part, first_row: int, rows: int) -> pa.Array:
    if name in part.keys:
        return pa.repeat(part.keys[name], rows)
    if name == "file":
        return pa.repeat(from_strings([part.file.label.encode(errors="replace").decode()])[0], rows)
    return from_numbers(np.arange(first_row, first_row + rows, dtype=np.int64))


def _align(part: Source, first: Source) -> dict[str, str]:
    if part.reading.untyped != first.reading.untyped or part.reading.directed != first.reading.directed:
        raise InputError(
            f"{part.label} is {part.reading.format}, but {first.label} is {first.reading.format}"
        )
    if part.reading.named != first.reading.named:
        named, bare = (part, first) if part.reading.named else (first, part)
        raise InputError(f"{named.label} has a header row, but {bare.label} has none")
    found = {name: own[0] for name in first.names if len(own := matching(name, part.names)) == 1}
    if sorted(found.values()) != sorted(part.names) or len(found) < len(first.names):
        raise InputError(
            f"{part.label} has the columns {', '.join(part.names)}, "
            f"but {first.label} has {', '.join(first.names)}"
        )
    return found
