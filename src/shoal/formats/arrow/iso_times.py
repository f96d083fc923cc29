"""Tells whether text holds ISO 8601 times, and whether they have offsets from UTC."""

import re
from contextlib import suppress

import pyarrow as pa

from shoal.formats.arrow.long_columns import slices
from shoal.runtime.lazy import LazyModule

pc = LazyModule("pyarrow.compute")

TIME_TYPES = {"TIMESTAMP": pa.timestamp("us"), "TIMESTAMPTZ": pa.timestamp("us", "UTC")}
#: What only a time with an offset from UTC has.
_OFFSET = re.compile(r"[T ].*[Z+-]")


def sql_types(texts: pa.Array | pa.ChunkedArray) -> set[str]:
    """Those of the times, with VARCHAR if some text is no time. Nulls have none."""
    types = set[str]()
    for piece in slices(texts):
        if len(present := piece.drop_null()):
            types |= _types_of(present)
        if "VARCHAR" in types:
            break
    return types


def _types_of(texts: pa.Array) -> set[str]:
    with suppress(pa.ArrowInvalid):
        name = "TIMESTAMPTZ" if _OFFSET.search(texts[0].as_py()) else "TIMESTAMP"
        texts[:1].cast(TIME_TYPES[name])  # Arrow is slow to refuse many texts.
        with suppress(pa.ArrowInvalid):
            texts.cast(TIME_TYPES[name])
            return {name}
        has_offset = pc.match_substring_regex(texts, _OFFSET.pattern)
        texts.filter(has_offset).cast(TIME_TYPES["TIMESTAMPTZ"])
        texts.filter(pc.invert(has_offset)).cast(TIME_TYPES["TIMESTAMP"])
        return set(TIME_TYPES)
    return {"VARCHAR"}
