"""Numbers ids in sorted order through a hash table, however many there are.

Whenever the table outgrows the budget, its ids are sorted and set aside as a *run*, and an empty table takes
over. At the end the runs are merged, one range of ids at a time. Only distinct ids are ever sorted, and the
occurrences, which are most of the data, are only read in sequence.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import take
from shoal.formats.arrow.long_columns import Collector, slices
from shoal.graph.ids.table import IdTable, Piece, check_vertex_count
from shoal.jit.indexes import LocalIndex, LocalIndexes
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import kernel
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take_in_place
from shoal.runtime.memory.pieces import concatenate, evicting, fill
from shoal.runtime.threads import parallel_map

#: A table with more codes is set aside, since unused ones could take it past 32 bits.
_MOST_CODES = 1 << 31
_AHEAD = 64


class _Run(NamedTuple):
    ids: pa.Array
    #: The arrays that hold places among `ids`.
    coded: list[np.ndarray]


class IdRuns:
    def __init__(self, new_table: Callable[[], IdTable], arrow_type: pa.DataType) -> None:
        self._new_table = new_table
        #: Decides the order. It may change to one that orders the ids so far alike.
        self.type = arrow_type
        self._table, self._coded, self._charged = new_table(), list[np.ndarray](), 0
        self._runs: list[_Run] = []
        self._collector = Collector()

    @property
    def code_limit(self) -> int:
        """The codes that the last `encode` gave are below this."""
        return self._table.code_limit

    @property
    def repeats(self) -> float:
        """About how often each id in the table has occurred. It is infinite while there is none."""
        return self._table.encoded / self._table.code_limit if self._table.code_limit else inf

    @property
    def repeated_share(self) -> float:
        """The share of the ids that the table knew already. It is 1 while no table is in use."""
        return 1 - self._table.distinct / self._table.encoded if self._table.encoded else 1

    def encode(self, columns: Sequence[Piece]) -> list[np.ndarray]:
        """Fill in the codes. `finish` turns them into indexes in each array that is added to the list
        returned, which stays the same list for as long as an id keeps its code.
        """
        if self._charged > memory.window() and memory.room(for_tables=True) < 0:
            self._collector.go_to_disk()
            self._set_aside()
        elif self._table.code_limit > _MOST_CODES:
            self._set_aside()
        self._table.encode(columns)
        memory.charge(self._table, self._table.peak_bytes - self._charged)
        self._charged = self._table.peak_bytes
        return self._coded

    def finish(self) -> pa.ChunkedArray:
        """The distinct ids, sorted."""
        self._set_aside()
        runs, self._runs = self._runs, []
        ids = pa.chunked_array([runs[0].ids]) if len(runs) == 1 else self._merged(runs)
        self._collector = Collector()  # or it would keep the ids for as long as this lives
        return ids

    def _set_aside(self) -> None:
        ids = self._table.finish(self.type, partial(recode, self._coded))
        self._table, coded, self._coded, self._charged = self._new_table(), self._coded, [], 0
        self._runs.append(_Run(self._collector.add(ids), coded))

    def _merged(self, runs: list[_Run]) -> pa.ChunkedArray:
        arena, merged, count = memory.Arena(), Collector(), 0
        arena.go_to_disk()
        merged.go_to_disk()
        indexes = [arena.empty(len(run.ids), LocalIndex) for run in runs]
        ranges = _ranges([run.ids for run in runs])
        for done, shares in enumerate(ranges):
            report("merging ids", done, len(ranges))
            table, filled = self._new_table(), [own[span] for own, span in zip(indexes, shares, strict=True)]
            for run, span, codes in zip(runs, shares, filled, strict=True):
                table.encode([Piece(run.ids[span].cast(self.type), codes)])
            ids = table.finish(self.type, partial(_recode_from, count, filled))
            check_vertex_count(count + len(ids))
            count += len(merged.add(ids.cast(self.type)))
        for run, index_of in zip(runs, indexes, strict=True):
            recode(run.coded, index_of)
        return merged.finish(self.type)


def _recode_from(first: int, arrays: list[np.ndarray], ranks: np.ndarray) -> None:
    recode(arrays, ranks + LocalIndex(first))


def _ranges(runs: list[pa.Array]) -> list[tuple[slice, ...]]:
    """Ranges of ids that each make a smaller table than the longest run did, as a span of every run."""
    total = sum(map(len, runs))
    count = min(2 * total // max(map(len, runs)), max(3, memory.most_pieces() ** 2 // 16 // len(runs)))
    step, samples = max(1, total // count // (2 * len(runs))), []
    for run in runs:
        for piece in slices(run):
            samples += take(piece, np.arange(0, len(piece), step)).to_pylist()
    samples.sort()
    firsts = [samples[len(samples) * part // count] for part in range(1, count)]

    def shares(run: pa.Array) -> list[slice]:
        cuts = [bisect_left(run, first, key=lambda id: id.as_py()) for first in firsts]
        return [slice(*pair) for pair in pairwise([0, *cuts, len(run)])]

    return list(zip(*map(shares, evicting(runs)), strict=True))


def recode(arrays: list[np.ndarray], new_codes: np.ndarray) -> None:
    """Replace each code in the arrays with `new_codes[code]`."""
    with memory.pin_if_they_fit(new_codes) as fits:
        if fits:
            parallel_map(lambda codes: recode_now(codes, new_codes), arrays)
            return
    take_in_place(new_codes, codes := concatenate(arrays, LocalIndex))
    for array in evicting(arrays):
        fill(array, codes.__getitem__)
        codes = codes[len(array) :]


@kernel
def recode_now(codes: LocalIndexes, new_codes: LocalIndexes) -> None:
    for position in range(len(codes)):
        if position + _AHEAD < len(codes):
            prefetch(new_codes, codes[position + _AHEAD])
        codes[position] = new_codes[codes[position]]
