"""Its planner chooses the joins. A hint can force a worst-case optimal join, but that miscounts here."""

import ladybug

from benchmarks.harness.answers import Fetch
from benchmarks.inputs.edges import Edges
from benchmarks.jobs import questions


def payments(edges: Edges) -> ladybug.Connection:
    connection = ladybug.Connection(ladybug.Database())
    for statement in questions.CYPHER_SCHEMA:
        connection.execute(statement)
    for table, file in questions.numbered_files(edges).items():
        connection.execute(f'COPY {table} FROM "{file}" (header=true)')
    return connection


def count_triangles(connection: ladybug.Connection, edges: Edges) -> Fetch:
    return _closed_walks(connection, 3)


def count_squares(connection: ladybug.Connection, edges: Edges) -> Fetch:
    return _closed_walks(connection, 4)


def _closed_walks(connection: ladybug.Connection, length: int) -> Fetch:
    [[count]] = connection.execute(questions.closed_walks_in_cypher(length)).get_all()
    return questions.counted(count)
