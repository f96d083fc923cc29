"""Runs a function over batches of records: compiled where it can, and interpreted in between, in order."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from shoal.dataflow.plan.operators import name_of
from shoal.jit.packed.addresses import start_of
from shoal.mapreduce.blocks import PAIR_BLOCK_BYTES, PairBlock, filled, new_block
from shoal.mapreduce.compiled import state as fields
from shoal.mapreduce.compiled.kinds import MOST_PARTS, ArgumentKind, NoKindError
from shoal.mapreduce.compiled.policy import LoadedLoop, Loop, Patience, code_for
from shoal.mapreduce.compiled.screening import digest_of
from shoal.mapreduce.in_driver import driver_threads, metered
from shoal.mapreduce.report import count_calls, current_report
from shoal.runtime.cancellation import check_cancelled

_USUAL_ROOM = 2 * PAIR_BLOCK_BYTES
#: The most room that is made before a record has asked for it.
_MOST_GUESSED_ROOM = 256 << 20
#: Handing over to Python and back costs about as much as interpreting this many records.
_FEW_RECORDS = 32
#: The most compiled records that count against later failures.
_MOST_CREDIT = 16 * _FEW_RECORDS
#: While there is no code yet, a task interprets for this long between two looks into the cache.
_ASKING_SECONDS = 0.02


class Batch(Protocol):
    """Records at *places*, which are the numbers that compiled code finds them by."""

    #: As in `Loop`.
    records: str

    def kinds(self) -> tuple[ArgumentKind, ...]: ...

    def describe(self, state: np.ndarray) -> range | None:
        """Set the fields that its loop reads, and give its places; None if it must be interpreted."""

    def interpreted(self, places: range | None = None, done: int = 0) -> Iterator[PairBlock]:
        """The pairs of the whole batch, or of the records at some places, which follow `done` others."""


class Runner:
    """It serves one task's calls of one function."""

    def __init__(self, role: str, function: Any, patience: Patience, *, is_shuffled: bool) -> None:
        self._role, self._function, self._patience = role, function, patience
        self._state = np.zeros(fields.COLUMNS + fields.COLUMN_WORDS * MOST_PARTS, np.int64)
        self._state[fields.IS_SHUFFLED] = is_shuffled
        self._digest: str | None = None
        self._loop: Loop | None = None
        self._code: LoadedLoop | None = None
        self._has_given_up = False
        #: Spent interpreting, since it last asked for code.
        self._seconds = 0.0
        #: How many places Python gets at the next failure. It grows while failures are frequent.
        self._stretch = 1
        #: Each compiled record adds one, and each failure takes what it costs.
        self._credit = _MOST_CREDIT
        # Unless the job is small, its mapper stays in the driver only if its code is in the cache already.
        self._threads = driver_threads.get() if role == "mapper" and not patience.look_up else None

    def pairs(self, batch: Batch) -> Iterator[PairBlock]:
        is_due = self._seconds >= (_ASKING_SECONDS if self._loop else self._patience.look_up)
        if is_due and not self._code and not self._has_given_up:
            self._ask_for_code(batch)
            if self._threads and not self._code:
                self._threads.leave()
        places = batch.describe(self._state) if self._code and self._fits(batch) else None
        return self._timed(metered(batch.interpreted())) if places is None else self._compiled(batch, places)

    def _fits(self, batch: Batch) -> bool:
        """Other records have tags that compiled code checks, but it trusts the types of columns."""
        return batch.records not in ("rows", "columns") or self._loop == Loop(batch.records, batch.kinds())

    def _ask_for_code(self, batch: Batch) -> None:
        # The digest is taken anew, since the calls so far may have changed what the function reads.
        self._digest = digest_of(self._function)
        with suppress(NoKindError):
            if self._digest and not self._loop:
                self._loop = Loop(batch.records, batch.kinds())
        if not self._digest or not self._loop:
            self._has_given_up = True
            return
        found = code_for(self._function, self._digest, self._loop, self._patience, self._seconds)
        self._seconds, self._has_given_up = 0.0, isinstance(found, str)
        if isinstance(found, LoadedLoop):
            self._code = found
            self._make_room(_USUAL_ROOM)

    def _make_room(self, size: int) -> None:
        self._room, self._block, self._log = size, new_block(size), new_block(2 * size)

    def _timed(self, blocks: Iterator[PairBlock]) -> Iterator[PairBlock]:
        started = perf_counter()
        for block in blocks:
            self._seconds += perf_counter() - started
            yield block
            started = perf_counter()
        self._seconds += perf_counter() - started

    def _compiled(self, batch: Batch, places: range) -> Iterator[PairBlock]:
        state, at, done = self._state, places.start, 0
        if batch.records == "groups" and self._room < (guess := min(len(places), _MOST_GUESSED_ROOM)):
            # Pages that are never written cost nothing, and a long group should not be reduced twice.
            self._make_room(guess)
        while at < places.stop and self._code:
            check_cancelled()
            has_succeeded = self._run(at, places.stop)
            at, calls = int(state[fields.NEXT]), int(state[fields.CALLS])
            done, self._credit = done + calls, min(self._credit + calls, _MOST_CREDIT)
            count_calls(self._role, name_of(self._function), compiled=calls)
            self._add_counts()
            if size := int(state[fields.KEPT]) - start_of(self._block):
                yield self._take(size)
            if (needed := int(state[fields.NEEDED])) and not calls:
                self._make_room(max(4 * self._room, 2 * needed))
            if has_succeeded or needed:
                continue
            if pays := self._credit >= _FEW_RECORDS or self._patience.is_forced:
                self._stretch = 1
            self._credit = max(0, self._credit - _FEW_RECORDS)
            self._run(at, min(at + self._stretch, places.stop), skipping=True)
            stop, calls = int(state[fields.NEXT]), int(state[fields.CALLS])
            if not pays:
                self._stretch = min(4 * max(self._stretch, (stop - at) // calls), len(places))
            yield from metered(batch.interpreted(range(at, stop), done))
            at, done = stop, done + calls
            # For other types, the function may have changed what the code holds as constant.
            if batch.records != "lines" and digest_of(self._function) != self._digest:
                self._code, self._has_given_up = None, True
        if at < places.stop:
            yield from metered(batch.interpreted(range(at, places.stop), done))

    def _take(self, size: int) -> PairBlock:
        """A huge block is not used again, so it is freed as soon as its reader lets go of it."""
        block = filled(self._block, size)
        if size > fields.MOST_HELD_BYTES:
            self._make_room(_USUAL_ROOM)
        return block

    def _run(self, start: int, stop: int, *, skipping: bool = False) -> bool:
        block, log, room = start_of(self._block), start_of(self._log), self._room
        self._state[: fields.NEEDED + 1] = (
            *(start, stop, 0, skipping),
            *(block, block, block + PAIR_BLOCK_BYTES, block + room),
            *(log, log, log + PAIR_BLOCK_BYTES, log + room, log),
            0,
        )
        assert self._code
        return self._code(self._state)

    def _add_counts(self) -> None:
        at, end = (int(self._state[it]) - start_of(self._log) for it in (fields.LOG_START, fields.LOG_KEPT))
        while at < end:
            amount, size = struct.unpack_from("<qI", self._log.data, at)
            at += fields.LOG_HEADER + size
            current_report().counters[self._log[at - size : at].tobytes().decode()] += amount
