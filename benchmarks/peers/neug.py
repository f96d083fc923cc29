"""It pins a protobuf that PySpark cannot use, so it runs under the interpreter that --neug names."""

import os

from benchmarks.harness.answers import Fetch
from benchmarks.inputs.edges import Edges
from benchmarks.jobs import questions

os.environ["GLOG_minloglevel"] = "2"  # noqa: SIM112  It would log every step of loading.

import neug

# A connection does not keep its database open.
Session = tuple[neug.Database, neug.Connection]


def payments(edges: Edges) -> Session:
    database = neug.Database(":memory:")
    connection = database.connect()
    for statement in questions.CYPHER_SCHEMA:
        connection.execute(statement)
    for table, file in questions.numbered_files(edges).items():
        connection.execute(f'COPY {table} FROM "{file}" (header=true, delim=",")')
    return database, connection


def count_triangles(session: Session, edges: Edges) -> Fetch:
    return _closed_walks(session, 3)


def count_squares(session: Session, edges: Edges) -> Fetch:
    return _closed_walks(session, 4)


def _closed_walks(session: Session, length: int) -> Fetch:
    [[count]] = session[1].execute(questions.closed_walks_in_cypher(length))
    return questions.counted(count)
