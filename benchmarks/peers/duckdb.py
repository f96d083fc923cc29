import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from benchmarks.harness.answers import Fetch, by_id
from benchmarks.inputs.edges import Edges
from benchmarks.jobs.workloads import Dataset, grouped, written


def file(edges: Edges) -> Path:
    return edges.file


def read(path: Path, edges: Edges) -> Fetch:
    columns = {"source": "BIGINT", "target": "BIGINT"}
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        table = connection.read_csv(str(path), sep=" ", header=False, columns=columns).to_arrow_table()

    def out_degrees() -> pa.Table:
        return by_id(edges.ids, np.bincount(table["source"], minlength=edges.ids[-1] + 1)[edges.ids])

    return out_degrees


def local(dataset: Dataset) -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"temp_directory": tempfile.mkdtemp()}).execute(
        "SET enable_progress_bar = false"
    )


def join(connection: duckdb.DuckDBPyConnection, dataset: Dataset, output: Path) -> Fetch:
    query = """SELECT day, sum(price * (1 - discount)), count(*)
               FROM read_parquet(?) JOIN read_parquet(?) USING (order_key) GROUP BY day"""
    files = [dataset.table(f"{name}/*.parquet") for name in ("lines", "orders")]
    return grouped(connection.sql(query, params=files).to_arrow_table())


def sort_to_file(connection: duckdb.DuckDBPyConnection, dataset: Dataset, output: Path) -> Fetch:
    output.mkdir()
    query = "COPY (FROM read_parquet($records) ORDER BY key) TO $file (FORMAT parquet, COMPRESSION snappy)"
    connection.execute(
        query, {"records": dataset.table("records/*.parquet"), "file": f"{output}/sorted.parquet"}
    )
    return written(output)
