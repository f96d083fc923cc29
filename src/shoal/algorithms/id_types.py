"""Converts between ids and labels, whose types differ if a file of text held them or the user chose them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from shoal.formats.arrow.arrays import from_strings, is_text
from shoal.formats.arrow.casts import as_text, parse, try_convert
from shoal.formats.write.cells import plain_text
from shoal.graph.ids.conversion import cast_ids
from shoal.graph.ids.dictionary import is_bytes
from shoal.runtime.memory.pieces import evicting


def as_type(values: pa.Array, wanted: pa.DataType) -> pa.Array:
    """The same values in another type, with a null for each that it cannot hold."""
    if pa.types.is_struct(wanted):
        parts = [
            as_type(part, field.type) for part, field in zip(_parts(values, wanted), wanted, strict=True)
        ]
        is_null = reduce(pc.or_, (part.is_null() for part in parts))
        return pa.StructArray.from_arrays(parts, wanted.names, mask=is_null)
    if values.type == wanted:
        return values
    if is_text(wanted):
        return (values if is_text(values.type) else plain_text(values)).cast(wanted)
    if pa.types.is_integer(wanted):
        if pa.types.is_integer(values.type) and (exact := try_convert(values, wanted)) is not None:
            return exact
        cast, _ = cast_ids(plain_text(values), wanted)
        return cast
    if is_bytes(values.type) and (exact := try_convert(values, wanted)) is not None:
        return exact
    return _parsed(plain_text(values).cast(pa.string()), wanted)


def all_as_type(chunks: Iterable[pa.Array], wanted: pa.DataType) -> Iterator[pa.Array]:
    return (as_type(chunk, wanted) for chunk in evicting(chunks))


def with_integers_as(id_type: pa.DataType, wanted: pa.DataType) -> pa.DataType:
    """Nothing else holds all of uint64, so that gives way only to text."""
    if pa.types.is_struct(id_type):
        return pa.struct([(field.name, with_integers_as(field.type, wanted)) for field in id_type])
    is_changed = pa.types.is_integer(id_type) and (id_type != pa.uint64() or is_text(wanted))
    return wanted if is_changed else id_type


def _parsed(texts: pa.Array, wanted: pa.DataType) -> pa.Array:
    """UUIDs or bytes."""
    width = getattr(wanted, "storage_type", wanted)
    digits = f"{{{width.byte_width}}}" if pa.types.is_fixed_size_binary(width) else "*"
    texts = pc.replace_substring(texts, "-", "") if wanted == pa.uuid() else texts
    fits = pc.match_substring_regex(texts, f"^([0-9a-fA-F]{{2}}){digits}$")
    return parse(pc.if_else(fits, texts, pa.nulls(len(texts), texts.type)), wanted)


def _parts(values: pa.Array, wanted: pa.DataType) -> list[pa.Array]:
    """Parts are matched by name if they have the same names, and otherwise by position."""
    if pa.types.is_struct(values.type) and values.type.num_fields == wanted.num_fields:
        parts = dict(zip(values.type.names, values.flatten(), strict=True))
        return [parts[name] for name in (wanted.names if set(parts) == set(wanted.names) else parts)]
    if not is_text(values.type):
        return [pa.nulls(len(values), pa.string())] * wanted.num_fields
    names = wanted.names
    rows = [_members(text, names) for text in values.to_pylist()]
    return [from_strings([row[part] for row in rows]) for part in range(len(names))]


def _members(text: str | None, names: list[str]) -> list[str | None]:
    """CSV holds a struct as a JSON object."""
    with suppress(ValueError):
        record = json.loads(text or "")
        if isinstance(record, dict) and len(record) == len(names):
            return [as_text(record[name]) for name in (names if record.keys() == set(names) else record)]
    return [None] * len(names)
