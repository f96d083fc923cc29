"""Ordinary ways to number the ids in a Parquet edge file, for the peers' pipelines.

Each returns the distinct ids, in any order, and each edge's two ends as positions among them.
Each imports its own library, because a pipeline is timed with its imports.
"""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

Numbered: TypeAlias = tuple[pa.Array, np.ndarray, np.ndarray]
_ENDS = ["source", "target"]


def with_numpy(path: str) -> Numbered:
    """A look-up table, for small non-negative integers only."""
    sources, targets = (pq.read_table(path, columns=[end])[end].to_numpy() for end in _ENDS)
    present = np.zeros(max(sources.max(), targets.max()) + 1, bool)
    present[sources] = present[targets] = True
    numbers = np.cumsum(present, dtype=np.int32) - 1
    return pa.array(np.flatnonzero(present)), numbers[sources], numbers[targets]


def with_pyarrow(path: str) -> Numbered:
    sources, targets = pq.read_table(path, columns=_ENDS).columns
    chunks = pa.chunked_array(sources.chunks + targets.chunks).dictionary_encode().chunks
    numbers = np.concatenate([chunk.indices for chunk in chunks])
    return chunks[-1].dictionary, numbers[: len(sources)], numbers[len(sources) :]


def with_polars(path: str) -> Numbered:
    import polars

    edges = polars.read_parquet(path, columns=_ENDS).lazy()
    ends = polars.concat([edges.select(id=end) for end in _ENDS])
    vertices = ends.unique().collect(engine="streaming").with_row_index("number")
    for end in _ENDS:
        edges = edges.join(vertices.lazy(), left_on=end, right_on="id").drop(end).rename({"number": end})
    numbered = edges.cast(polars.Int32).collect(engine="streaming")
    return vertices["id"].to_arrow(), numbered["source"].to_numpy(), numbered["target"].to_numpy()


def with_duckdb(path: str) -> Numbered:
    import duckdb

    duckdb.read_parquet(path).create_view("edges")
    duckdb.execute("CREATE TABLE vertices AS SELECT source AS id FROM edges UNION SELECT target FROM edges")
    numbered = duckdb.sql("""SELECT a.rowid::INTEGER AS source, b.rowid::INTEGER AS target FROM edges
                             JOIN vertices a ON source = a.id JOIN vertices b ON target = b.id""")
    ids = duckdb.table("vertices").to_arrow_table()["id"].combine_chunks()
    return ids, *numbered.fetchnumpy().values()
