"""Calling the user's mapper, reducer and partitioner, and naming the record or key when one fails."""

import inspect
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from operator import index, itemgetter
from typing import Any, NoReturn

import numpy as np

from shoal.dataflow.plan.operators import name_of
from shoal.errors import InputError, ProgramError, ShoalError, warn
from shoal.jit.signatures import Int64s
from shoal.mapreduce.blocks import GroupBlock, PairBlock
from shoal.mapreduce.objects.reading import group_keys, group_objects
from shoal.mapreduce.objects.writing import CallError, PairWriter
from shoal.mapreduce.parameters import ignores_key, reads_values_once
from shoal.mapreduce.records import Batch, Records
from shoal.mapreduce.report import count_calls, current_report
from shoal.mapreduce.single_pass import SinglePass
from shoal.runtime.blame import brief, has_place, user_code

Function = Callable[[Any, Any], Iterable[tuple[Any, Any]] | None]

SKIPPED = "skipped_records"


@dataclass(frozen=True)
class Mapper:
    function: Function
    skip_records: int
    #: Its keys are grouped, so they must have an order.
    is_shuffled: bool

    def __call__(self, batches: Iterator[Batch], task: int) -> Iterator[PairBlock]:
        writer = PairWriter(self.function, is_shuffled=self.is_shuffled, holds_records=self.skip_records > 0)
        for records in chain.from_iterable(batch.records() for batch in batches):
            if records.fault:
                self._skip(records.fault)
            else:
                yield from self._map(records, writer)
        yield from writer.flush()
        count_calls("mapper", name_of(self.function), interpreted=writer.calls)

    def _map(self, records: Records, writer: PairWriter) -> Iterator[PairBlock]:
        """A record that is skipped leaves neither pairs nor counts."""
        keys = repeat(None) if ignores_key(self.function) else records.keys()
        values, first = iter(records.values), writer.calls
        counters, earlier = current_report().counters, deque[dict[Hashable, int]](maxlen=1)
        if self.skip_records:  # Taking a record copies the counters.
            copies = map(earlier.append, map(dict.copy, repeat(counters)))
            values = map(itemgetter(0), zip(values, copies, strict=False))
        while True:
            try:
                return (yield from writer.write(keys, values))
            except CallError as failure:
                error, at = failure.error, writer.calls - first - 1
            try:
                _blame(error, f"{name_of(self.function)} at {records.place(at)}", brief(records.values[at]))
            except ShoalError as blamed:
                if not self.skip_records or isinstance(error, SystemExit):
                    raise
                counters.clear()
                counters.update(earlier[0])
                self._skip(blamed)

    def _skip(self, error: ShoalError) -> None:
        if not self.skip_records:
            raise error
        counters = current_report().counters
        counters[SKIPPED] += 1
        if counters[SKIPPED] > self.skip_records:
            error.args = (f"{too_many_skipped(self.skip_records)}; the last: {error}",)
            raise error
        if counters[SKIPPED] == 1:
            warn(f"skipped a record: {error}")


def too_many_skipped(limit: int) -> str:
    return f"more records failed than skip_records={limit} allows"


@dataclass(frozen=True)
class Reducer:
    function: Function
    is_combiner: bool = False

    def __call__(self, blocks: Iterator[GroupBlock], task: int = 0) -> Iterator[PairBlock]:
        name, guard = name_of(self.function), iter if reads_values_once(self.function) else SinglePass
        writer = PairWriter(self.function, is_shuffled=self.is_combiner, holds_records=False)
        for keys, values in chain.from_iterable(map(group_objects, blocks)):
            first = writer.calls
            try:
                yield from writer.write(iter(keys), map(guard, values))
            except CallError as failure:
                error = failure.error
            else:
                continue
            _blame(error, f"{name} for the key {brief(keys[writer.calls - first - 1])}")
        yield from writer.flush()
        count_calls("combiner" if self.is_combiner else "reducer", name, interpreted=writer.calls)


def _blame(error: BaseException, name: str, record: str | None = None) -> NoReturn:
    is_bad_pair = isinstance(error, TypeError | ValueError) and not has_place(error)
    if isinstance(error, StopIteration):  # It would pass for the end of a generator.
        error = RuntimeError("StopIteration was raised").with_traceback(error.__traceback__)
    try:
        with user_code(name):
            raise error
    except ProgramError as blamed:
        if blamed is not error:
            if is_bad_pair:
                blamed.args = (
                    f"{blamed}; it must yield (key, value) pairs, with a tuple for a key of parts",
                )
                blamed.__notes__.clear()
            if record:
                blamed.add_note(f"The record: {record}")
        raise


class Partitioner:
    """The user's takes a key, or a key and the number of partitions."""

    def __init__(self, function: Callable[..., int]) -> None:
        self._function = function
        try:
            parameters = inspect.signature(function).parameters.values()
            required = [
                parameter
                for parameter in parameters
                if parameter.default is parameter.empty and parameter.kind < parameter.VAR_POSITIONAL
            ]
        except ValueError:  # such as `int`
            required = []
        self.takes_count = len(required) > 1

    def __call__(self, groups: GroupBlock, count: int) -> Int64s:
        return np.fromiter(map(self._choose, group_keys(groups), repeat(count)), np.int64)

    def _choose(self, key: Any, count: int) -> int:
        try:
            chosen = index(self._function(key, count) if self.takes_count else self._function(key))
        except Exception:
            with user_code(f"the partitioner {name_of(self._function)} for the key {brief(key)}"):
                raise
        if not 0 <= chosen < count:
            raise ProgramError(
                f"the partitioner {name_of(self._function)} chose {chosen} for the key {brief(key)}, "
                f"outside 0 to {count - 1}"
            )
        return chosen


def check_function(role: str, function: Any) -> None:
    if not callable(function):
        raise InputError(f"{role} must be a function, not {brief(function)}")
