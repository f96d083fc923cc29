"""The steps that take the place of the interpreted `Mapper` and `Reducer`, and the batches that they run."""

import codecs
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from shoal.jit.packed.addresses import start_of
from shoal.mapreduce.blocks import GroupBlock, PairBlock, filled, size_of
from shoal.mapreduce.calls import Mapper, Reducer
from shoal.mapreduce.compiled import state as fields
from shoal.mapreduce.compiled.kinds import ArgumentKind, kind_of, kind_of_rows
from shoal.mapreduce.compiled.policy import Patience
from shoal.mapreduce.compiled.running import Runner
from shoal.mapreduce.compiled.screening import is_valid_text
from shoal.mapreduce.objects.reading import group_objects
from shoal.mapreduce.records import Batch, LineBatch, PairBatch, RowBatch
from shoal.mapreduce.result import COLUMNS
from shoal.mapreduce.shuffle.value_order import groups_within
from shoal.runtime.memory.mapping import mapping_of

#: How many keys show their type, and how many values of each.
_SAMPLED_KEYS, _SAMPLED_VALUES = 256, 16
_BATCH_BYTES = 1 << 18
#: In the encodings whose names start so, bytes that are ASCII always mean what they do there.
_EXTENDS_ASCII = ("ascii", "cp125", "iso8859", "utf-8")


@dataclass(frozen=True)
class CompilingMapper:
    interpreted: Mapper
    patience: Patience

    def __call__(self, batches: Iterator[Batch], task: int) -> Iterator[PairBlock]:
        mapper = self.interpreted
        runner = Runner("mapper", mapper.function, self.patience, is_shuffled=mapper.is_shuffled)
        for batch in batches:
            yield from runner.pairs(_BATCHES[type(batch)](mapper, batch, task))

    def __shoal_identity__(self) -> object:
        """A checkpoint is good however its functions ran."""
        return self.interpreted


@dataclass(frozen=True)
class CompilingReducer:
    interpreted: Reducer
    patience: Patience

    def __call__(self, blocks: Iterator[GroupBlock], task: int = 0) -> Iterator[PairBlock]:
        reducer = self.interpreted
        role = "combiner" if reducer.is_combiner else "reducer"
        runner = Runner(role, reducer.function, self.patience, is_shuffled=reducer.is_combiner)
        for block in blocks:
            at = 0
            while at < size_of(block):  # A combiner gets all of a mapper's groups in one block.
                start, at = at, groups_within(block, at, _BATCH_BYTES)
                yield from runner.pairs(_Groups(reducer, filled(block[start:], at - start)))

    def __shoal_identity__(self) -> object:
        return self.interpreted


class _Mapped:
    def __init__(self, mapper: Mapper, batch: Any, task: int) -> None:
        self._mapper, self._batch, self._task = mapper, batch, task

    def interpreted(self, places: range | None = None, done: int = 0) -> Iterator[PairBlock]:
        return self._mapper(iter([self._batch if places is None else self._piece(places, done)]), self._task)

    def _piece(self, places: range, done: int) -> Batch:
        raise NotImplementedError


class _Lines(_Mapped):
    records = "lines"

    def kinds(self) -> tuple[ArgumentKind, ...]:
        return ()

    def describe(self, state: np.ndarray) -> range | None:
        path, offset, data, encoding = self._batch
        if not (encoding := codecs.lookup(encoding).name).startswith(_EXTENDS_ASCII) or not is_valid_text(
            path
        ):
            return None
        name, spare = path.encode(), bytes(fields.LINE_SPARE)
        self._copy = np.frombuffer(b"".join((data, spare, name, spare)), np.uint8)
        start = start_of(self._copy)
        state[fields.SHIFT], state[fields.IS_UTF8] = offset - start, encoding.startswith("utf-8")
        state[fields.PATH] = start + len(data) + len(spare)
        state[fields.PATH_SIZE], state[fields.PATH_LENGTH] = len(name), len(path)
        return range(start, start + len(data))

    def _piece(self, places: range, done: int) -> Batch:
        at, batch = places.start - start_of(self._copy), self._batch
        return batch._replace(offset=batch.offset + at, data=batch.data[at : at + len(places)])


class _Pairs(_Mapped):
    records = "pairs"

    def kinds(self) -> tuple[ArgumentKind, ...]:
        found = next(self._batch.records())
        return kind_of([*islice(found.keys(), _SAMPLED_KEYS)]), kind_of(found.values[:_SAMPLED_KEYS])

    def describe(self, state: np.ndarray) -> range:
        return _places_in(self._batch.block)

    def _piece(self, places: range, done: int) -> Batch:
        return self._batch._replace(block=_part_of(self._batch.block, places), done=self._batch.done + done)


class _Rows(_Mapped):
    @property
    def records(self) -> str:
        return "columns" if sorted(self._batch.rows.schema.names) == list(COLUMNS) else "rows"

    def kinds(self) -> tuple[ArgumentKind, ...]:
        return (kind_of_rows(self._batch.rows.schema),)

    def describe(self, state: np.ndarray) -> range:
        for place, column in enumerate(self._batch.rows.columns):
            addresses = [buffer.address if buffer else 0 for buffer in column.buffers()[:3]]
            at = fields.COLUMNS + fields.COLUMN_WORDS * place
            state[at : at + 1 + len(addresses)] = column.offset, *addresses
        return range(self._batch.rows.num_rows)

    def _piece(self, places: range, done: int) -> Batch:
        rows = self._batch.rows.slice(places.start, len(places))
        return self._batch._replace(rows=rows, done=self._batch.done + done)


_BATCHES: dict[type, Any] = {LineBatch: _Lines, PairBatch: _Pairs, RowBatch: _Rows}


class _Groups:
    records = "groups"

    def __init__(self, reducer: Reducer, block: GroupBlock) -> None:
        self._reducer, self._block = reducer, block

    def kinds(self) -> tuple[ArgumentKind, ...]:
        with closing(group_objects(self._block)) as batches:  # type: ignore[type-var]
            keys, groups = next(batches, ([], []))
            values = [value for group in groups[:_SAMPLED_KEYS] for value in islice(group, _SAMPLED_VALUES)]
        return kind_of(keys[:_SAMPLED_KEYS]), kind_of(values)

    def describe(self, state: np.ndarray) -> range:
        places, step = _places_in(self._block), fields.EVICTED_BYTES
        is_evicted = len(places) > step and mapping_of(self._block)
        state[fields.RESIDENT] = places.start + -places.start % step if is_evicted else 0
        return places

    def interpreted(self, places: range | None = None, done: int = 0) -> Iterator[PairBlock]:
        return self._reducer(iter([self._block if places is None else _part_of(self._block, places)]))


def _places_in(block: np.ndarray) -> range:
    return range(start_of(block), start_of(block) + size_of(block))


def _part_of(block: np.ndarray, places: range) -> np.ndarray:
    return filled(block[places.start - start_of(block) :], len(places))
