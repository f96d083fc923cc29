"""Hive's folders, such as `day=2024-05-01/`, whose names hold a column's value for the files in them."""

import json
import operator
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from itertools import takewhile
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.arrays import (
    decoded_schema,
    decoded_type,
    from_numbers,
    from_strings,
    is_text,
    to_numbers,
)
from shoal.formats.arrow.casts import BadValueError, convert, try_convert
from shoal.formats.arrow.column_names import matching
from shoal.formats.fs.input_file import InputFile
from shoal.formats.fs.paths import PathName, normalized
from shoal.formats.fs.trees import WILDCARD
from shoal.formats.source import Comparison
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.scratch import spooled

#: The value of each key for one file.
Keys = Mapping[str, pa.Scalar]

_NULL = "__HIVE_DEFAULT_PARTITION__"
#: The entry of a Parquet footer in which Shoal keeps the types of the keys, so that the text `7` stays text.
_TYPES = b"shoal.hive_keys"
#: The entry that lists all columns, since their order may say which end of an edge is the source.
_ORDER = b"shoal.hive_columns"
_OPERATORS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
#: A key has the first of these types whose values all read back unchanged. So `007` stays text.
_READERS: list[tuple[pa.DataType, Callable[[str], object]]] = [
    (pa.int64(), int),
    (pa.uint64(), int),
    (pa.date32(), date.fromisoformat),
    (pa.bool_(), lambda text: text == "true"),
    (pa.float64(), float),
]


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _steps(path: str) -> list[str]:
    return normalized(path).rstrip("/").split("/")


class WrittenTable(NamedTuple):
    """What Shoal noted in a file of the table whose keys became folders. Other tools note nothing."""

    columns: Sequence[str] = ()
    key_types: Mapping[str, pa.DataType] = {}


def read_written_table(file: InputFile) -> WrittenTable:
    written = WrittenTable()
    if file.delta or file.compression or file.head(4) != b"PAR1":
        return written
    import pyarrow.parquet as pq

    with file.reporting_damage(), file.open_raw() as raw:
        footer = pq.read_metadata(raw).metadata or {}
    with suppress(KeyError, ValueError, TypeError):
        written = written._replace(columns=list(map(str, json.loads(footer[_ORDER]))))
    with suppress(KeyError, ValueError):
        keys = pa.ipc.read_schema(pa.py_buffer(b64decode(footer[_TYPES])))
        written = written._replace(key_types={key.name: key.type for key in keys})
    return written


def folder_keys(paths: Sequence[PathName], files: Sequence[InputFile]) -> dict[str, dict[str, str | None]]:
    """The keys of the files' folders, as text. As in Spark, only folders below those named count."""
    folders = {os.path.dirname(file.path) for file in files if "=" in file.path and not file.delta}
    if not folders:
        return {}
    named = [_steps(os.path.expanduser(os.fsdecode(path))) for path in paths]
    fixed = [list(takewhile(lambda step: not WILDCARD.search(step), steps)) for steps in named]
    depth = len(list(takewhile(lambda steps: len(set(steps)) == 1, zip(*fixed, strict=False))))
    found = {}
    for folder in folders:
        pairs = [step.partition("=") for step in _steps(folder)[depth:] if re.match(r"[^=]+=", step)]
        found[folder] = {unquote(key): None if text == _NULL else unquote(text) for key, _, text in pairs}
    return found


def typed_keys(
    files: Sequence[InputFile],
    texts: Mapping[str, Mapping[str, str | None]],
    stored: Sequence[str],
    types: Mapping[str, pa.DataType],
    written: WrittenTable,
) -> list[Keys]:
    """The same keys for each file, null where it lacks one. A `stored` column comes from the files."""
    folders = [os.path.dirname(file.path) for file in files]
    given: list[Mapping[str, Any]] = [
        file.delta.keys if file.delta else texts.get(folder, {})
        for file, folder in zip(files, folders, strict=True)
    ]
    columns = {}
    for name in dict.fromkeys(name for keys in given for name in keys):
        if name.lower() in map(str.lower, stored):
            continue
        values = [keys.get(name) for keys in given]
        wanted = next((type for key, type in types.items() if matching(key, [name])), None)
        try:
            columns[name] = _column(values, wanted, written.key_types.get(name))
        except BadValueError as bad:
            raise InputError(f"the folder of {files[bad.position].label}: {bad.describe(name)}") from None
    return [{name: column[row] for name, column in columns.items()} for row in range(len(files))]


def stored_schema(schema: pa.Schema, keys: Sequence[str]) -> pa.Schema:
    """That of the files below the keys' folders."""
    fields = decoded_schema(schema)
    types = b64encode(pa.schema(map(fields.field, keys)).serialize())
    return pa.schema(
        (field for field in fields if field.name not in keys),
        {_TYPES: types, _ORDER: json.dumps(fields.names)},
    )


def _column(values: Sequence[Any], wanted: pa.DataType | None, written: pa.DataType | None) -> pa.Array:
    """The values are text from folders' names, or scalars from a Delta table's log."""
    types = {value.type for value in values if isinstance(value, pa.Scalar)}
    if len(types) == 1 and all(isinstance(value, pa.Scalar) for value in values):
        logged = pa.concat_arrays([pa.repeat(value, 1) for value in values])
        return convert(logged, wanted or logged.type)
    plain = [value.as_py() if isinstance(value, pa.Scalar) else value for value in values]
    texts = [None if value is None else _text(value).encode(errors="replace").decode() for value in plain]
    column, distinct = from_strings(texts), set(texts) - {None}
    if wanted:
        return convert(column, wanted)
    # Another tool may have added folders whose values the written type would change.
    if written and (typed := try_convert(column, written)) is not None:
        again = [None if value is None else _text(value) for value in typed.to_pylist()]
        if again == texts:
            return typed
    for type, read in _READERS if distinct else ():
        with suppress(ValueError, BadValueError):
            if all(_text(read(text)) == text for text in distinct if text is not None):
                return convert(column, type)
    return column


def rules_out(keys: Keys, comparison: Comparison) -> bool:
    """Whether the file's key is sure to fail the comparison, as SQL makes it."""
    if (key := keys.get(comparison.column)) is None:
        return False
    if not key.is_valid:
        return True
    bound: Any = comparison.value
    if key.type == pa.date32() and re.fullmatch(r"\d{4}-\d\d-\d\d", str(bound)):
        with suppress(ValueError):
            bound = date.fromisoformat(str(bound))
    is_exact = pa.types.is_integer(key.type) or is_text(key.type) or key.type == pa.date32()
    if not is_exact or type(value := key.as_py()) is not type(bound):
        return False
    return not _OPERATORS[comparison.operator](value, bound)


def check_keys(schema: pa.Schema, keys: Sequence[str], label: str) -> None:
    """Refuse columns that cannot name an output's folders."""
    for key in keys:
        if key not in schema.names:
            raise InputError(
                f"cannot partition {label} by {key!r}: the columns are {', '.join(schema.names)}"
            )
        type = decoded_type(schema.field(key).type)
        if not (pa.types.is_primitive(type) or pa.types.is_decimal(type) or is_text(type)):
            raise InputError(f"cannot partition {label} by {key!r}, which is {type}; cast it to text")
    if len(keys) == len(schema):
        raise InputError(f"cannot partition {label} by all its columns, as the files would have none")


def by_folder(
    schema: pa.Schema, pieces: Iterable[pa.RecordBatch], keys: Sequence[str]
) -> Iterator[tuple[str, Iterator[pa.RecordBatch]]]:
    """Each folder with its rows, in their order and without the keys.

    The rows wait in scratch space, so that any number of folders are written one at a time.
    """
    runs: dict[str, list[tuple[int, slice]]] = {}

    def spool(file: Any) -> None:
        with pa.ipc.new_stream(file, schema) as writer:
            for number, piece in enumerate(pieces):
                order, folders = _grouped(piece, keys)
                writer.write_batch(piece.cast(schema).take(from_numbers(order)))
                for folder, span in folders:
                    runs.setdefault(folder, []).append((number, span))

    schema = decoded_schema(schema)
    batches = [batch.drop_columns(list(keys)) for batch in pa.ipc.open_stream(pa.py_buffer(spooled(spool)))]

    def rows_of(folder: str) -> Iterator[pa.RecordBatch]:
        for number, span in runs[folder]:
            yield batches[number][span]
            memory.evict()

    return ((folder, rows_of(folder)) for folder in sorted(runs))


def _grouped(piece: pa.RecordBatch, keys: Sequence[str]) -> tuple[np.ndarray, list[tuple[str, slice]]]:
    """An order of the rows that brings each folder's together, and where they then lie."""
    encoded = [piece[key].cast(decoded_type(piece[key].type)).dictionary_encode("encode") for key in keys]
    codes = np.array([to_numbers(column.indices) for column in encoded])
    order = np.lexsort(codes)
    starts = np.flatnonzero(np.diff(codes[:, order], prepend=-1).any(axis=0)).tolist()
    steps = [
        [_folder_name(key, value) for value in column.dictionary.to_pylist()]
        for key, column in zip(keys, encoded, strict=True)
    ]
    return order, [
        (
            "/".join(names[code] for names, code in zip(steps, codes[:, order[start]], strict=True)),
            slice(start, stop),
        )
        for start, stop in zip(starts, [*starts[1:], len(order)], strict=True)
    ]


def _folder_name(key: str, value: object) -> str:
    text = _NULL if value is None else f"%5F{_NULL[1:]}" if value == _NULL else quote(_text(value), safe="")
    # A name that starts with a dot would be hidden.
    return f"{re.sub(r'^[.]', '%2E', quote(key, safe=''))}={text}"
