"""The receiving end of a sorted merge: several sorted streams become one, a few batches at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from shoal.dataflow.shuffle.bundles import conformed
from shoal.dataflow.shuffle.routing import Formula, chunks, reordered
from shoal.dataflow.sql.query import QueryInput
from shoal.formats.arrow.arrays import takeable, to_numbers


@dataclass
class _Head:
    rest: Iterator[pa.Table]
    rows: pa.Table
    keys: pa.Array


def merged(schema: pa.Schema, key: Formula, *runs: QueryInput) -> Iterator[pa.RecordBatch]:
    def head(rest: Iterator[pa.Table]) -> _Head | None:
        rows = next(rest, None)
        return None if rows is None else _Head(rest, takeable(rows), key(rows))

    heads = [it for run in runs if (it := head(chunks(run.batches(), share=len(runs))))]
    while heads:
        # No stream can still bring a key below the least of the heads' last keys.
        safe = min((it.keys[-1:] for it in heads), key=lambda last: last[0].as_py())
        counts = [int(to_numbers(pc.search_sorted(it.keys, safe, side="right"))[0]) for it in heads]
        taken = list(zip(heads, counts, strict=True))
        order = pc.sort_indices(pa.concat_arrays([it.keys[:count] for it, count in taken]))
        for batch in reordered(pa.concat_tables(it.rows[:count] for it, count in taken), order).to_batches():
            yield conformed(batch, schema)
        following = (
            _Head(it.rest, it.rows[count:], it.keys[count:]) if count < len(it.keys) else head(it.rest)
            for it, count in taken
        )
        heads = [it for it in following if it]
