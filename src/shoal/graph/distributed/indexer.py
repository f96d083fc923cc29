"""Gives indexes to the ids that the workers read, each in its own run of a table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.graph.distributed.sample_sort import Sample, examples_of, find_together, sample_of, sort_together
from shoal.graph.distributed.vertex_rows import columns_at_keepers, to_keepers
from shoal.graph.distributed.waves import WaveNumbering
from shoal.graph.ids.conversion import converted
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.ids.numbering import Coder, Numbering, Sieve, comparable
from shoal.graph.ingest.id_reader import IdReader
from shoal.graph.ingest.indexer import Indexer
from shoal.graph.primitives.localise import relocalise
from shoal.graph.storage.columns import Column
from shoal.graph.storage.derived import flags_at
from shoal.jit.indexes import NO_GLOBAL_INDEX, NO_INDEX, GlobalIndex, GlobalIndexes, LocalIndex
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import concatenate, fill, positions_where, tabulate


class _Wanted:
    """Numbers ids that are to be looked up. A few known ones go first, so types clash as on one machine."""

    def __init__(self, known: IdDictionary, place: str, untyped: bool, arena: memory.Arena | None) -> None:
        examples = examples_of(known, place, untyped=untyped)
        self.type, self._numbering = examples.type, Numbering(arena)
        self._has_known = bool(len(examples))
        self._numbering.add([examples.values], [place], untyped=untyped)

    def add(self, columns: Sequence[pa.Array], places: Sequence[str], *, untyped: bool) -> list[np.ndarray]:
        if not len(columns[0]):
            return [np.empty(0, LocalIndex) for _ in columns]
        return self._numbering.add([comparable(ids, self.type) for ids in columns], places, untyped=untyped)

    def finish(self) -> tuple[IdDictionary, np.ndarray | None]:
        """As `converted`."""
        ids = self._numbering.finish()
        if self._has_known:
            return converted(ids, self.type)
        return IdDictionary(pa.nulls(0, self.type)), tabulate(len(ids), LocalIndex, lambda _: NO_INDEX)


class SharedIndexer(Indexer):
    """Every method is a collective."""

    def __init__(self) -> None:
        super().__init__()
        self.group = communicator()
        #: The global index of each local one, once it has finished.
        self.end_indexes: np.ndarray = np.empty(0, GlobalIndex)
        self._waves: WaveNumbering | None = None
        self._listed: list[tuple[IdReader, IdDictionary]] = []

    def start(self, arena: memory.Arena, sieve: Sieve | None, expected_bytes: int) -> Coder:
        self._waves = WaveNumbering(arena, sieve, expected_bytes)
        return self._waves

    def start_listed(self, listed: IdReader, numbering: Numbering, arena: memory.Arena) -> Coder:
        """They are sorted only after the edges are read, since those decide the ranges too."""
        self._listed = [(listed, ids := numbering.finish())]
        self._wanted = _Wanted(ids, listed.places[0], listed.is_untyped, arena)
        return self._wanted

    def start_known(self, ids: IdDictionary, *, untyped: bool) -> Coder:
        self._known, self._wanted = ids, _Wanted(ids.own, "the graph", untyped, None)
        return self._wanted

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            with self._waves.reading() if self._waves else nullcontext():
                yield
        except InputError:
            if self._listed:  # As on one machine, a fault in the vertices comes before one in the edges.
                self._sort_listed(Sample(pa.nulls(0), 0))
            raise

    def finish(self, reader: IdReader) -> IdDictionary:
        if self._waves:
            self._known, self.end_indexes = self._waves.finish(reader)
            return self._known
        wanted, new_indexes = self._wanted.finish()
        if self._listed:
            self._sort_listed(sample_of(wanted, reader.arrays, new_indexes))
        indexes = find_together(self._known, wanted)
        del wanted
        if new_indexes is not None:
            indexes = _at(indexes, new_indexes)
        self.end_indexes = relocalise(reader.arrays, indexes)
        return self._known

    def _sort_listed(self, ends: Sample) -> None:
        listed = self._listed[0][0]
        self._known, indexes = sort_together(self._listed.pop()[1], ends, self._wanted.type)
        indexes = tabulate(len(indexes), GlobalIndex, indexes.__getitem__)
        self.listed_columns = columns_at_keepers(listed, indexes, self._known)

    def vertices_in(self, reader: IdReader, ids: IdDictionary) -> np.ndarray:
        is_read = flags_at(reader.known()[0], len(self.end_indexes))  # The examples were not.
        indexes = take(self.end_indexes, positions_where(len(is_read), is_read.__getitem__))
        return to_keepers(ids, indexes)[0]

    def vertex_columns(self, reader: IdReader, ids: IdDictionary) -> dict[str, Column]:
        return columns_at_keepers(reader, self.end_indexes, ids)


def _at(indexes: GlobalIndexes, places: np.ndarray) -> GlobalIndexes:
    """`indexes[places]`, where NO_INDEX gives NO_GLOBAL_INDEX."""
    padded = concatenate([indexes, np.array([NO_GLOBAL_INDEX])], GlobalIndex)
    return take(padded, fill(places, lambda span: np.minimum(places[span], len(indexes))))
