import tempfile
from itertools import pairwise
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from benchmarks.harness.answers import Fetch, by_id
from benchmarks.inputs.edges import Edges
from benchmarks.jobs import questions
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


def local(source: Dataset | Edges) -> duckdb.DuckDBPyConnection:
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


def payments(edges: Edges) -> duckdb.DuckDBPyConnection:
    """A table in memory. It has the accounts as numbers too, `payer` and `payee`, which join faster."""
    query = """CREATE TABLE payments AS
               SELECT *, source[3:]::INTEGER AS payer, target[3:]::INTEGER AS payee FROM read_parquet(?)"""
    return local(edges).execute(query, [str(edges.file)])


def count_triangles(connection: duckdb.DuckDBPyConnection, edges: Edges) -> Fetch:
    query = """SELECT count(*) FROM payments x JOIN payments y ON x.payee = y.payer
               JOIN payments z ON y.payee = z.payer AND z.payee = x.payer"""
    return questions.counted(*connection.execute(query).fetchone())


def count_squares(connection: duckdb.DuckDBPyConnection, edges: Edges) -> Fetch:
    """Joining two halves is faster than a chain of joins, and than grouping the halves first."""
    query = """WITH halves AS MATERIALIZED (
                   SELECT x.payer, y.payee FROM payments x JOIN payments y ON x.payee = y.payer
               )
               SELECT count(*) FROM halves p JOIN halves q ON p.payee = q.payer AND q.payee = p.payer"""
    return questions.counted(*connection.execute(query).fetchone())


def passed_on(connection: duckdb.DuckDBPyConnection, edges: Edges) -> Fetch:
    return _write_chains(connection, "abc", "xy", questions.PASSED_ON)


def large_chains(connection: duckdb.DuckDBPyConnection, edges: Edges) -> Fetch:
    return _write_chains(connection, "abcd", "xyz", questions.LARGE_CHAIN)


def _write_chains(connection: duckdb.DuckDBPyConnection, accounts: str, steps: str, condition: str) -> Fetch:
    """The same struct columns as Shoal's, one for each letter."""
    ids = [f"{steps[0]}.source", *(f"{step}.target" for step in steps)]
    columns = [f"{{id: {id}}} AS {name}" for name, id in zip(accounts, ids, strict=True)]
    columns += [f"struct_pack({s}.source, {s}.target, {s}.amount, {s}.time) AS {s}" for s in steps]
    joins = " ".join(f"JOIN payments {step} ON {last}.payee = {step}.payer" for last, step in pairwise(steps))
    query = f"SELECT {', '.join(columns)} FROM payments {steps[0]} {joins} WHERE {condition}"
    file = questions.new_file()
    connection.execute(f"COPY ({query}) TO ? (FORMAT parquet, COMPRESSION snappy)", [str(file)])
    return questions.matches_in(file)


def timed_cycles(connection: duckdb.DuckDBPyConnection, edges: Edges) -> Fetch:
    """A cycle is two paths that meet at both ends. Among hubs, a chain of five joins is far slower."""
    goes_on = "q.first > p.last AND q.last <= p.first + INTERVAL 1 DAY AND q.payer = p.payee"

    def longer(paths: str, length: int) -> str:
        return f"""SELECT p.* REPLACE (q.payee AS payee, q.last AS last), q.e1 AS e{length}
                   FROM {paths} p JOIN one q ON {goes_on}"""

    def closed(head: str, tail: str, steps: str) -> str:
        return f"SELECT [{steps}] AS steps FROM {head} p JOIN {tail} q ON {goes_on} AND q.payee = p.payer"

    query = f"""
        WITH one AS (SELECT payer, payee, time AS first, time AS last, rowid AS e1 FROM payments),
        two AS MATERIALIZED ({longer("one", 2)}),
        three AS ({longer("two", 3)}),
        walks AS (
            {closed("one", "one", "p.e1, q.e1")} UNION ALL
            {closed("two", "one", "p.e1, p.e2, q.e1")} UNION ALL
            {closed("two", "two", "p.e1, p.e2, q.e1, q.e2")} UNION ALL
            {closed("three", "two", "p.e1, p.e2, p.e3, q.e1, q.e2")}
        )
        SELECT list(source ORDER BY time), list(time ORDER BY time), list(amount ORDER BY time)
        FROM (SELECT steps, unnest(steps) AS step FROM walks) JOIN payments ON step = payments.rowid
        GROUP BY steps HAVING count(DISTINCT payer) = count(*)"""
    found = connection.sql(query).to_arrow_table()
    return lambda: questions.cycles_in(*found.columns[:2])
