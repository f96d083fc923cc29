"""PageRank and components in DuckDB's SQL: `python -m benchmarks.peers.sql WORK MEMORY INPUT OUTPUT`.

The edges are loaded once into a compressed table on disk, so that no round decodes Parquet again.
"""

import sys
from pathlib import Path

import duckdb

from benchmarks.harness.answers import DAMPING, PAGERANK_ROUNDS


def pagerank(database: duckdb.DuckDBPyConnection) -> str:
    database.execute("""
        CREATE TABLE ranks AS
        SELECT id, sum(leaves)::INTEGER AS degree, 1 / count(*) OVER () AS rank
        FROM (SELECT source AS id, 1 AS leaves FROM edges UNION ALL SELECT target, 0 FROM edges)
        GROUP BY id""")
    for _ in range(PAGERANK_ROUNDS):
        totals = "SELECT count(*), coalesce(sum(rank) FILTER (degree = 0), 0) FROM ranks"
        ((count, lost),) = database.execute(totals).fetchall()
        database.execute(
            """CREATE OR REPLACE TABLE sums AS
            SELECT target AS id, sum(share) AS total
            FROM edges JOIN (SELECT id, rank / degree AS share FROM ranks WHERE degree > 0) ON source = id
            GROUP BY target"""
        )
        database.execute(
            """CREATE OR REPLACE TABLE ranks AS
            SELECT id, degree, $1 + $2 * coalesce(total, 0) AS rank FROM ranks LEFT JOIN sums USING (id)""",
            [(1 - DAMPING + DAMPING * lost) / count, DAMPING],
        )
    return "SELECT id, rank FROM ranks ORDER BY id"


def components(database: duckdb.DuckDBPyConnection) -> str:
    """The least label spreads, from the vertices that changed in the round before."""
    database.execute("""
        CREATE VIEW arcs AS FROM edges UNION ALL SELECT target, source FROM edges;
        CREATE TABLE labels AS
        SELECT source AS id, least(source, min(target)) AS label FROM arcs GROUP BY source;
        CREATE TABLE changed AS FROM labels WHERE label < id""")
    while database.execute("SELECT count(*) FROM changed").fetchall()[0][0]:
        database.execute("""
            CREATE OR REPLACE TABLE offers AS
            SELECT target AS id, min(label) AS offer FROM arcs JOIN changed ON source = id GROUP BY target;
            CREATE OR REPLACE TABLE changed AS
            SELECT id, offer AS label FROM offers JOIN labels USING (id) WHERE offer < label;
            UPDATE labels SET label = changed.label FROM changed WHERE labels.id = changed.id""")
    return "SELECT id, label FROM labels ORDER BY id"


def main(work: str, memory: str, source: str, output: str) -> None:
    settings = {"memory_limit": memory, "preserve_insertion_order": False}
    with duckdb.connect(Path(output).with_name("graph.duckdb"), config=settings) as database:
        database.execute("SET enable_progress_bar = false")
        database.execute(
            """CREATE TABLE edges AS
            SELECT source::INTEGER AS source, target::INTEGER AS target FROM read_parquet(?)""",
            [source],
        )
        answer = {"pagerank": pagerank, "components": components}[work](database)
        database.execute(f"COPY ({answer}) TO ? (FORMAT parquet)", [output])


if __name__ == "__main__":
    main(*sys.argv[1:])
