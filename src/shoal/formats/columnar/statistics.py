"""What a Parquet footer shows of a row group's values."""

from typing import TYPE_CHECKING

import pyarrow as pa

from shoal.formats.arrow.arrays import is_text
from shoal.formats.source import Comparison

if TYPE_CHECKING:
    from pyarrow.parquet import ColumnChunkMetaData

#: A query may round a number to float32 before it compares. This is more than that can change it.
_RELATIVE_SLACK, _LEAST_SLACK = 1e-6, 1e-37
_LARGEST = 2**127


def rules_out(chunk: "ColumnChunkMetaData", type: pa.DataType, comparison: Comparison) -> bool:
    """Whether every value in the chunk is sure to fail the comparison, as SQL makes it."""
    _, operator, value = comparison
    statistics = chunk.statistics
    if statistics is None:
        return False
    if statistics.has_null_count and statistics.null_count == chunk.num_values:
        return True
    if not statistics.has_min_max:
        return False
    if isinstance(value, str):
        if not is_text(type.value_type if pa.types.is_dictionary(type) else type):
            return False
        # The bounds may be cut short, even within a character.
        text, most = value.encode(errors="surrogatepass"), statistics.max_raw
        above, below = statistics.min_raw > text, most < text[: len(most)]
    elif pa.types.is_integer(type) and isinstance(value, int):
        above = statistics.min > value - (operator == "<")
        below = statistics.max < value + (operator == ">")
    elif (pa.types.is_integer(type) or type in (pa.float32(), pa.float64())) and abs(value) < _LARGEST:
        slack = abs(value) * _RELATIVE_SLACK + _LEAST_SLACK
        above, below = statistics.min > value + slack, statistics.max < value - slack
        # The bounds leave out NaN, which SQL puts above every number.
        below &= pa.types.is_integer(type) or operator == "="
    else:
        return False
    return bool((above and operator in ("=", "<", "<=")) or (below and operator in ("=", ">", ">=")))


def decoded_bytes(chunk: "ColumnChunkMetaData") -> int:
    """Roughly what the chunk takes as Arrow. A dictionary hides that, so the bounds stand for all values."""
    statistics = chunk.statistics
    width = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}.get(chunk.physical_type, 8)
    if chunk.physical_type.endswith("BYTE_ARRAY") and statistics is not None and statistics.has_min_max:
        width = 4 + (len(statistics.min_raw) + len(statistics.max_raw)) // 2
    return int(max(chunk.total_uncompressed_size, width * chunk.num_values))
