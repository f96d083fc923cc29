"""Calling the user's mapper, reducer and partitioner, and naming the record or key when one fails."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, starmap
from operator import index, length_hint
from typing import Any, NoReturn

from shoal.dataflow.plan.operators import name_of
from shoal.errors import InputError, ProgramError, ShoalError, warn
from shoal.mapreduce.records import Records
from shoal.mapreduce.report import current_report
from shoal.mapreduce.shuffle import Groups, Pair, PairBatches
from shoal.mapreduce.single_pass import SinglePass
from shoal.mapreduce.values import snapshot
from shoal.runtime.blame import brief, user_code

Function = Callable[[Any, Any], Iterable[Pair] | None]

SKIPPED = "skipped_records"


@dataclass(frozen=True)
class Mapper:
    function: Function
    skip_records: int
    #: Its keys are grouped, so they must be hashable.
    is_shuffled: bool

    def __call__(self, batches: Iterator[Records], task: int) -> PairBatches:
        call = _yielding(self.function)
        for records in batches:
            if self.skip_records:
                yield self._skipping(call, records)
                continue
            if records.fault:
                raise records.fault
            values = iter(records.values)
            try:
                yield chain.from_iterable(_first_checked(map(call, records.keys, values)))
            except (Exception, SystemExit) as error:
                self._blame(error, records, len(records.values) - length_hint(values) - 1)

    def _skipping(self, call: Callable[..., Iterable[Pair]], records: Records) -> Iterator[Pair]:
        """A record that fails leaves neither pairs nor counts."""
        report = current_report()
        for at, record in enumerate(zip(records.keys, records.values, strict=True)):
            counters = report.counters.copy() if report.counters else None
            try:
                try:
                    if records.fault:
                        raise records.fault
                    pairs = [(snapshot(key), snapshot(value)) for key, value in map(_pair, call(*record))]
                    if self.is_shuffled:
                        dict(pairs)
                except Exception as error:
                    self._blame(error, records, at)
            except ShoalError as error:
                report.counters.clear()
                report.counters.update(counters)
                report.counters[SKIPPED] += 1
                if report.counters[SKIPPED] > self.skip_records:
                    error.args = (f"{too_many_skipped(self.skip_records)}; the last: {error}",)
                    raise
                if report.counters[SKIPPED] == 1:
                    warn(f"skipped a record: {error}")
            else:
                yield from pairs

    def _blame(self, error: BaseException, records: Records, at: int) -> NoReturn:
        _blame(error, f"{name_of(self.function)} at {records.place(at)}", brief(records.values[at]))


def too_many_skipped(limit: int) -> str:
    return f"more records failed than skip_records={limit} allows"


@dataclass(frozen=True)
class Reducer:
    """Also a combiner."""

    function: Function

    def __call__(self, groups: Groups, task: int = 0) -> PairBatches:
        name, call = name_of(self.function), _yielding(self.function)
        latest: list[Any] = [None]

        def reduce(key: Any, values: Iterator[Any]) -> Iterable[Pair]:
            latest[0] = key
            return call(key, SinglePass(values))

        try:
            yield chain.from_iterable(_first_checked(starmap(reduce, groups)))
        except (Exception, SystemExit) as error:
            _blame(error, f"{name} for the key {brief(latest[0])}")


def _first_checked(results: Iterator[Iterable[Pair]]) -> Iterator[Iterable[Pair]]:
    """Unpacking would take a dict or a string of two for a pair. Checking every pair would be slow."""
    for pairs in map(iter, results):
        if first := [*map(_pair, islice(pairs, 1))]:
            yield from (first, pairs)
            break
    yield from results


def _pair(item: Any) -> Pair:
    if isinstance(item, str | bytes | dict | set | frozenset):
        raise TypeError(f"it gave the {type(item).__name__} {brief(item)}")
    return item


def _blame(error: BaseException, name: str, record: str | None = None) -> NoReturn:
    is_bad_pair = isinstance(error, TypeError | ValueError) and not _reached_user(error)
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


def _reached_user(error: BaseException) -> bool:
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__package__") == __package__:
        trace = trace.tb_next
    return trace is not None


def _yielding(function: Function) -> Callable[..., Any]:
    return function if inspect.isgeneratorfunction(function) else partial(_returned, function)


def _returned(function: Function, key: Any, value: Any) -> Iterable[Pair]:
    try:
        pairs: Any = function(key, value)
    except StopIteration as error:  # it would pass for the end of the input
        raise RuntimeError("StopIteration was raised") from error
    if isinstance(pairs, dict):
        return pairs.items()
    if isinstance(pairs, tuple) and pairs:
        # One pair could be taken for two, as (("a", 1), ("b", 2)) shows.
        raise TypeError("it returned a tuple, where a list or yield is needed")
    return () if pairs is None else pairs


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

    def __call__(self, key: Any, count: int) -> int:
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
