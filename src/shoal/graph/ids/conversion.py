"""Puts a dictionary into the order of another type, as when integers must become text or text integers."""

from decimal import Decimal

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_numbers, is_text, to_numbers
from shoal.formats.arrow.long_columns import slices
from shoal.graph.ids.dictionary import IdDictionary, as_given
from shoal.graph.ids.numbering import Numbering, as_bytes
from shoal.jit.indexes import NO_INDEX, LocalIndex
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import evicting

#: Text that is an integer which reads back unchanged.
_INTEGER = r"\A(0|-?[1-9][0-9]{0,19})\z"


def converted(ids: IdDictionary, arrow_type: pa.DataType) -> tuple[IdDictionary, np.ndarray | None]:
    """The ids that this type can hold, in its order, and the new index of each old one or NO_INDEX.

    Ids that compare with those of the type as they are come back unchanged, with None.
    """
    if not len(ids) or not _differ(ids.type, arrow_type):
        return ids, None
    numbering, arena, added = Numbering(), memory.Arena(), []
    for some in slices(ids.values):
        cast, fits = cast_ids(some, arrow_type)
        added.append((arena.add(fits), numbering.add([cast.filter(from_numbers(fits))], [""], untyped=False)))
    new_ids, indexes, done = numbering.finish(), memory.table(len(ids), LocalIndex), 0
    for fits, (codes,) in evicting(added):
        span = indexes[done : (done := done + len(fits))]
        span[:], span[fits] = NO_INDEX, codes
    return new_ids, indexes


def _differ(given: pa.DataType, wanted: pa.DataType) -> bool:
    if pa.types.is_struct(wanted):
        return any(_differ(one.type, other.type) for one, other in zip(given, wanted, strict=True))
    return given != wanted and (pa.types.is_integer(given) or pa.types.is_integer(wanted))


def cast_ids(ids: pa.Array, wanted: pa.DataType) -> tuple[pa.Array, np.ndarray]:
    """The ids in this type, and which of them it holds. The others have any value."""
    import pyarrow.compute as pc  # slow to import

    if pa.types.is_struct(wanted):
        pairs = [cast_ids(part, field.type) for part, field in zip(ids.flatten(), wanted, strict=True)]
        parts, flags = zip(*pairs, strict=True)
        return pa.StructArray.from_arrays(parts, wanted.names), np.logical_and.reduce(flags)
    if not _differ(ids.type, wanted):
        return ids, np.ones(len(ids), np.bool_)
    if not pa.types.is_integer(wanted):
        return ids.cast(wanted), np.ones(len(ids), np.bool_)
    if is_text(ids.type):
        ids = pc.if_else(pc.match_substring_regex(ids, _INTEGER), ids, None)
    numbers, limits = ids.cast(pa.decimal128(38)), np.iinfo(wanted.to_pandas_dtype())
    fits = pc.and_(
        pc.greater_equal(numbers, Decimal(limits.min)), pc.less_equal(numbers, Decimal(limits.max))
    ).fill_null(False)
    return pc.if_else(fits, numbers, None).cast(wanted), to_numbers(fits)


def joined(chunks: list[pa.Array], arrow_type: pa.DataType) -> pa.Array:
    """As `as_given`, for chunks whose types may differ in the width of their offsets."""
    if len({chunk.type for chunk in chunks}) > 1:
        chunks = [_widened(chunk, arrow_type) for chunk in chunks]
    return as_given(pa.chunked_array(chunks or [pa.nulls(0, arrow_type)]), arrow_type)


def _widened(ids: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    if pa.types.is_struct(arrow_type):
        parts = [_widened(part, field.type) for part, field in zip(ids.flatten(), arrow_type, strict=True)]
        return pa.StructArray.from_arrays(parts, arrow_type.names)
    return ids.cast(arrow_type) if pa.types.is_integer(arrow_type) else as_bytes(ids).cast(pa.large_binary())
