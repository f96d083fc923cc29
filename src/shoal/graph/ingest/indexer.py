"""Gives indexes to the ids in a graph's edges, and to those in tables of its vertices."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from shoal.errors import InputError
from shoal.formats.source import Source
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.ids.numbering import Coder, Lookup, Numbering, Sieve
from shoal.graph.ingest.id_reader import IdReader
from shoal.graph.storage.columns import ABSENT, Column
from shoal.runtime.group.communicator import ALONE, Communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import put
from shoal.runtime.memory.pieces import first_where, tabulate, total


class Indexer:
    """For one table on one machine. Call a `start` method, read the table while `reading`, and `finish`."""

    #: The workers that have the rest of the table.
    group: Communicator = ALONE
    _coder: Numbering | Lookup

    def __init__(self) -> None:
        #: Those of the listed vertices, once it has finished.
        self.listed_columns: dict[str, Column] = {}

    def start(self, arena: memory.Arena, sieve: Sieve | None, expected_bytes: int) -> Coder:
        """The ids that are read are the vertices."""
        self._coder = Numbering(arena, sieve)
        return self._coder

    def start_listed(self, listed: IdReader, numbering: Numbering, arena: memory.Arena) -> Coder:
        """The vertices are those that `listed` has read into `numbering`."""
        ids = numbering.finish()
        self.listed_columns = self.vertex_columns(listed, ids)
        self._coder = Lookup(ids, listed.places[0], untyped=listed.source.reading.untyped, arena=arena)
        return self._coder

    def start_known(self, ids: IdDictionary, *, untyped: bool) -> Coder:
        """The vertices are those of a graph."""
        self._coder = Lookup(ids, "the graph", untyped=untyped)
        return self._coder

    def reading(self) -> AbstractContextManager[None]:
        return nullcontext()

    def finish(self, reader: IdReader) -> IdDictionary:
        """The graph's ids. The reader then has local indexes, and NO_INDEX for what is no vertex."""
        return self._coder.finish()

    def vertices_in(self, reader: IdReader, ids: IdDictionary) -> np.ndarray:
        """The rows, among those that this worker keeps, of the vertices that were read. Some may repeat."""
        return reader.known()[0]

    def vertex_columns(self, reader: IdReader, ids: IdDictionary) -> dict[str, Column]:
        """The other columns of the table of vertices that was read."""
        if not (names := other_columns(reader)):
            return {}
        return columns_by_vertex(reader.source, names, *reader.known(), ids, self.group, int)


def other_columns(reader: IdReader) -> list[str]:
    return [name for name in reader.source.names if name not in reader.keys[0]]


def columns_by_vertex(
    table: Source,
    names: list[str],
    vertices: np.ndarray,
    rows: np.ndarray,
    ids: IdDictionary,
    group: Communicator,
    position_of: Callable[[int], int],
) -> dict[str, Column]:
    """The table's `rows` are for these of `ids`. `position_of` gives a row's place in the whole input."""
    row_of, error = tabulate(len(ids), np.int64, lambda _: ABSENT), None
    put(row_of, vertices, rows)
    if total(tabulate(len(ids), np.bool_, lambda span: row_of[span] != ABSENT)) < len(rows):
        repeat = _first_repeat(vertices, len(ids))
        error = position_of(row := int(rows[repeat]))
    if errors := [position for position in group.all_gather(error) if position is not None]:
        if error == min(errors):
            raise InputError(
                f"{table.locate(row)}: vertex {ids[vertices[repeat]]!r} is listed a second time, "
                "so its columns are ambiguous"
            )
        group.all_gather(None)  # The worker that has the first of them ends the job.
    return {name: Column(table, name, row_of) for name in names}


def _first_repeat(indexes: np.ndarray, vertex_count: int) -> int:
    is_seen = memory.zeros(vertex_count, np.bool_, is_table=True)

    def repeats(span: slice) -> np.ndarray:
        is_repeat = np.ones(span.stop - span.start, np.bool_)
        is_repeat[np.unique(indexes[span], return_index=True)[1]] = False
        is_repeat |= is_seen[indexes[span]]
        is_seen[indexes[span]] = True
        return is_repeat

    return first_where(len(indexes), repeats) or 0
