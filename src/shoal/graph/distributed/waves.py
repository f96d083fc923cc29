"""Numbers the ends of the edges that the workers read, so that no worker's hash table has most of the ids.

Where ids repeat often, each worker numbers those that it reads, and only distinct ones travel. Where they
rarely do, as in shuffled pairs of records, one of two workers would meet most of them. After a trial, such
ids are sent on as they are read, in *waves*, to the worker that their hash names. The sample sort then merges
whatever each worker holds, so no answer depends on where an id was sent.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers, take, to_numbers
from shoal.formats.arrow.long_columns import concatenated
from shoal.graph.distributed.sample_sort import examples_of, sample_of, sort_together, wave_bytes
from shoal.graph.ids.conversion import converted
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.ids.hashing import hashed_ranks
from shoal.graph.ids.integers import IntegerIds
from shoal.graph.ids.numbering import Numbering, Sieve
from shoal.graph.ids.runs import recode
from shoal.graph.ids.table import Piece
from shoal.graph.ingest.id_reader import IdReader
from shoal.graph.primitives.shuffle import by_rank
from shoal.graph.tuning import tuning
from shoal.jit.indexes import GlobalIndex, GlobalIndexes, LocalIndex
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import lookups
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.allocators import release_freed
from shoal.runtime.memory.pieces import evicting, tabulate
from shoal.runtime.threads import parallel_stream, spans

#: Waves pay while a worker reads fewer ends than this for each id that there is.
_MOST_ENDS_PER_ID = 4


class _Codes(NamedTuple):
    """Where the local indexes of some ids belong: a span of one of a batch's arrays."""

    batch: list[np.ndarray]
    column: int
    span: slice


class _Waiting(NamedTuple):
    ids: pa.Array
    codes: _Codes
    place: str
    untyped: bool


class _Wave(NamedTuple):
    #: For the ids that this worker sent, the rank that each went to.
    sent: list[tuple[_Codes, np.ndarray]]
    #: The codes of the ids that arrived, with the rank that sent them.
    arrived: list[tuple[int, np.ndarray]]


class WaveNumbering:
    """As `Numbering`, on all workers together. Any `add` may be a collective."""

    def __init__(self, arena: memory.Arena, sieve: Sieve | None, expected_bytes: int) -> None:
        self._arena, self._numbering = arena, Numbering(arena, sieve)
        self._expected_bytes, self._bytes = expected_bytes, 0
        #: None during the trial.
        self._sends: bool | None = False if communicator().is_alone else None
        #: The batches that were numbered here.
        self._own: list[list[np.ndarray]] = []
        self._waiting: list[_Waiting] = []
        self._waves: list[_Wave] = []
        #: For what is needed only until the local indexes are known.
        self._scratch = memory.Arena()

    def add(self, columns: Sequence[pa.Array], places: Sequence[str], *, untyped: bool) -> list[np.ndarray]:
        if self._sends and all(len(ids) and _can_travel(ids.type) for ids in columns):
            # These take no memory. `_localise` replaces them, once the hash table is gone.
            codes = [np.broadcast_to(LocalIndex(0), len(ids)) for ids in columns]
            for column, (ids, place) in enumerate(zip(columns, places, strict=True)):
                for span in spans(len(ids), tuning.get().block_size // 4 + 1):
                    self._waiting.append(_Waiting(ids[span], _Codes(codes, column, span), place, untyped))
        else:
            self._own.append(codes := self._numbering.add(columns, places, untyped=untyped))
        self._bytes += sum(ids.nbytes for ids in columns)
        if self._bytes >= wave_bytes():
            if self._sends is None:
                self._decide(self._are_rarely_repeated())
            elif self._sends:
                self._send(is_done=False)
            self._bytes = 0
        return codes

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A worker that meets a bad row waits for the others, since one before it may have an earlier one."""
        try:
            yield
        except InputError:
            self._waiting = []
            self._wait_for_others()
            raise
        self._wait_for_others()

    def finish(self, reader: IdReader) -> tuple[IdDictionary, np.ndarray]:
        """The directory, and the global index of each local one, in 32 bits if that is enough."""
        release_freed()
        ids = [self._numbering.finish()]  # in a list, so that it can be given away
        del self._numbering
        # Only now, since a sieve replaces the arrays of the last batches.
        own = [codes for batch in self._own for codes in batch]
        held = own + [codes for wave in self._waves for _, codes in wave.arrived]
        arrow_type = examples_of(ids[0], reader.places[0], untyped=reader.is_untyped).type
        ids[0], new_indexes = converted(ids[0], arrow_type)
        if new_indexes is not None:
            recode(held, new_indexes)
        ends = sample_of(ids[0], held)
        del held, new_indexes
        directory, indexes = sort_together(ids.pop(), ends, arrow_type)
        if not self._waves:
            return directory, indexes
        first, index_type = directory.bounds[0], LocalIndex if len(directory) < 2**32 else GlobalIndex
        dtype = indexes.dtype
        indexes = tabulate(len(indexes), index_type, lambda span: indexes[span] - first, is_table=True)
        touched = self._localise(own, indexes, first)
        return directory, tabulate(len(touched), dtype, touched.__getitem__)

    def _are_rarely_repeated(self) -> bool:
        """If m ends are drawn from n ids, about m / 2n of them are repeats."""
        growth = max(1, self._expected_bytes / self._bytes)
        share = self._numbering.repeated_share()
        return share < 0.5 and 2 * share * growth < _MOST_ENDS_PER_ID

    def _decide(self, vote: bool | None) -> None:
        """A worker that has read all its edges has no vote."""
        votes = [cast for cast in communicator().all_gather(vote) if cast is not None]
        self._sends = bool(votes) and all(votes)
        if self._sends:  # What arrives are single ids, and no edges.
            self._numbering.stop_sieving()

    def _wait_for_others(self) -> None:
        if self._sends is None:
            self._decide(None)
        while self._sends:
            self._send(is_done=True)

    def _send(self, *, is_done: bool) -> None:
        group, waiting, self._waiting = communicator(), self._waiting, []
        self._sends = False  # After an error in a wave, the workers are out of step.

        rank_type = np.min_scalar_type(group.size - 1)
        wave = _Wave([(some.codes, self._scratch.empty(len(some.ids), rank_type)) for some in waiting], [])

        def deal(place: int) -> list[tuple[int, tuple[pa.Array, str, bool]]]:
            some = waiting[place]
            wave.sent[place][1][:] = ranks = hashed_ranks(some.ids, group.size)
            return [(rank, (take(some.ids, rows), some.place, some.untyped)) for rank, rows in by_rank(ranks)]

        streams = group.all_to_all(chain.from_iterable(parallel_stream(deal, range(len(waiting)))))
        waiting.clear()
        for rank, stream in enumerate(streams):
            for ids, place, untyped in evicting(stream):
                wave.arrived.append((rank, self._numbering.add([ids], [place], untyped=untyped)[0]))
        self._waves.append(wave)
        self._sends = not all(group.all_gather(is_done))

    def _localise(self, own: list[np.ndarray], places: np.ndarray, first: GlobalIndex) -> GlobalIndexes:
        """Fill in the local indexes, given where each id held stands among all. Returns the global ones."""
        group, coder = communicator(), IntegerIds()

        def fill_in(codes: np.ndarray, found: np.ndarray) -> None:
            coder.encode([Piece(from_numbers(found + first), codes)]).append(codes)

        for codes in filter(len, evicting(own)):
            fill_in(codes, lookups.take(places, codes))
        while self._waves:
            sent, arrived = self._waves.pop()
            streams = group.all_to_all((rank, lookups.take(places, codes)) for rank, codes in arrived)
            del arrived
            for (batch, column, span), ranks in evicting(sent):
                if not batch[column].flags.writeable:
                    batch[column] = self._arena.empty(len(batch[column]), LocalIndex)
                found = np.empty(len(ranks), GlobalIndex)
                for rank, rows in by_rank(ranks.astype(np.uint16)):
                    found[rows] = next(streams[rank])
                fill_in(batch[column][span], found)
        release_freed()
        return to_numbers(concatenated(coder.finish(), pa.int64()))


def _can_travel(id_type: pa.DataType) -> bool:
    plain = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary(), pa.uuid())
    return id_type in plain or pa.types.is_integer(id_type) or pa.types.is_fixed_size_binary(id_type)
