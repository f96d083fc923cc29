"""The receiving end of a sorted merge: several sorted streams become one, a few batches at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from shoal.dataflow.shuffle.bundles import conformed
from shoal.dataflow.shuffle.routing import Formula, chunks, reordered
from shoal.dataflow.sql.query import QueryInput
from shoal.formats.arrow.arrays import takeable, to_numbers
from shoal.runtime.lazy import LazyModule

pc = LazyModule("pyarrow.compute")


@dataclass
class _Head:
    rest: Iterator[pa.Table]
    rows: pa.Table
    keys: pa.Array


def merged(schema: pa.Schema, key: Formula, *runs: QueryInput) -> Iterator[pa.RecordBatch]:
    def head(rest: Iterator[pa.Table]) -> _Head | None:
        rows = next(rest, None)
        return None if rows is None else _Head(rest, takeable(rows), key(rows))

    heads = [first for run in runs if (first := head(chunks(run.batches(), share=len(runs))))]
    while heads:
        # No stream can still bring a key below the least of the heads' last keys.
        safe = min((run.keys[-1:] for run in heads), key=lambda last: last[0].as_py())
        counts = [int(to_numbers(pc.search_sorted(run.keys, safe, side="right"))[0]) for run in heads]
        taken = list(zip(heads, counts, strict=True))
        order = pc.sort_indices(pa.concat_arrays([run.keys[:count] for run, count in taken]))
        for batch in reordered(
            pa.concat_tables(run.rows[:count] for run, count in taken), order
        ).to_batches():
            yield conformed(batch, schema)
        following = (
            _Head(run.rest, run.rows[count:], run.keys[count:]) if count < len(run.keys) else head(run.rest)
            for run, count in taken
        )
        heads = [run for run in following if run]
