"""When a function is compiled, and how its code reaches the tasks.

Compiling takes seconds, and both ways give the same answers, so a task interprets its function until
compiling is worth it. One process of a machine then compiles, while the others go on interpreting until
the code is in the cache. Loading it from there needs only LLVM's linker.
"""

import marshal
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import xxhash

from shoal.jit.code_store import recall, remember, turn_to_compile
from shoal.jit.precompiled.loading import LoadedEntry, fitting_levels, is_provided
from shoal.jit.precompiled.stored import StoredEntry, sources_digest
from shoal.mapreduce.compiled.kinds import ArgumentKind
from shoal.mapreduce.in_driver import driver_threads

#: A job with less input does not even look for code, and one with more compiles its mapper at once.
_SMALL_BYTES, _LARGE_BYTES = 1 << 20, 64 << 20
#: How long a process interprets a function before it compiles it: in any job, and a reducer in a large one.
_SECONDS, _REDUCER_SECONDS = 2.0, 0.05

_forced: ContextVar[bool | None] = ContextVar("forced", default=None)


@contextmanager
def forcing(compiled: bool) -> Iterator[None]:
    """For tests. Jobs in the block compile whatever can be compiled at once, or else nothing."""
    token = _forced.set(compiled)
    try:
        yield
    finally:
        _forced.reset(token)


class Patience(NamedTuple):
    """For how many seconds a process interprets a function before it does each of these."""

    look_up: float
    compile: float
    #: Whether it compiles even while another process does.
    is_forced: bool = False

    @staticmethod
    def for_job(size: int, *, is_mapper: bool) -> "Patience":
        if (forced := _forced.get()) is not None:
            return Patience(0, 0, True) if forced else Patience(np.inf, np.inf)
        if size >= _LARGE_BYTES:
            return Patience(0, 0 if is_mapper else _REDUCER_SECONDS)
        return Patience(0 if size >= _SMALL_BYTES else _REDUCER_SECONDS, _SECONDS)


class Loop(NamedTuple):
    """What the code around a function depends on."""

    #: "lines", "pairs", "groups", "rows", or "columns" for a table of keys and values.
    records: str
    #: Of the keys and the values, or of the rows.
    kinds: tuple[ArgumentKind, ...]


class LoadedLoop:
    """A loaded loop. It takes the array of `state`, and returns False if a record has failed."""

    def __init__(self, entry: StoredEntry) -> None:
        self._call = LoadedEntry(entry).or_else(print)

    def __call__(self, state: np.ndarray) -> bool:
        # `shoal.count` finds the state in a variable of the code, so what counts never runs on threads.
        return self._call(state)


#: By key, the code that this process has loaded, or why there can be none.
_found: dict[str, LoadedLoop | str] = {}
#: By key, for how long this process has interpreted the function.
_seconds: defaultdict[str, float] = defaultdict(float)


def code_for(
    function: Any, digest: str, loop: Loop, patience: Patience, seconds: float
) -> LoadedLoop | str | None:
    """The code, why there is none, or None for not yet. It was interpreted for `seconds` since last asked."""
    system = sys.version, sys.platform, os.uname().machine, _level(), np.__version__, sources_digest()
    key = xxhash.xxh3_128_hexdigest(repr((system, digest, loop)).encode())
    _seconds[key] += seconds
    if key not in _found:
        stored = recall(key)
        if stored is None and _seconds[key] >= patience.compile:
            # The driver does not compile, since a thread cannot be stopped and Numba cannot be unloaded.
            if threads := driver_threads.get():
                if threads.would_repay_compiling or not patience.compile:
                    threads.leave()
                return None
            with turn_to_compile() as has_turn:
                if (has_turn or patience.is_forced) and (stored := recall(key)) is None:
                    building = import_module("shoal.mapreduce.compiled.native.building")
                    made = building.build(function, loop, key, _level())
                    remember(key, stored := marshal.dumps(made if isinstance(made, str) else tuple(made)))
        if stored is not None:
            _found[key] = _loaded(marshal.loads(stored))
    return _found.get(key)


@cache
def _level() -> str:
    return fitting_levels()[0]


def _loaded(stored: Any) -> LoadedLoop | str:
    if isinstance(stored, str):
        return stored
    entry = StoredEntry(*stored)
    missing = [symbol for symbol in entry.imports if not is_provided(symbol)]
    return f"it needs Numba's {missing[0]}" if missing else LoadedLoop(entry)
