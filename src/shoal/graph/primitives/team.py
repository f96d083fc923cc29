"""A team: threads that take step after step inside one kernel, and meet after each.

Each thread owns some blocks of vertices, and mails the others their messages. At a meeting it fills a row of
the board, and waits for the others' rows. Rows and mailboxes come in two sets, which are used by turns, so
one meeting a step is enough.
"""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

import numpy as np

from shoal.jit.intrinsics import atomic_load, atomic_store, give_way
from shoal.jit.kernel import inline
from shoal.jit.signatures import Floats, Int64s, UInt8s
from shoal.runtime.cancellation import fulfil, start_thread

Outcome = TypeVar("Outcome")

#: The words of a row. The counts of the mail for each thread come last.
MEETING, IS_SENDING, PENDING, WORK, STALLS, LIMIT, MAIL = range(7)
#: Each pair of threads has mailboxes, so more would not pay.
MOST_THREADS = 16
_ROW, _BLOCKS, _SPINS = 32, 64, 1 << 17


class Team(NamedTuple):
    size: int
    #: The thread that owns each block of `2**shift` vertices.
    owners: UInt8s
    shift: int
    #: Its first word is set if a thread has failed.
    board: Int64s
    #: The same memory.
    floats: Floats

    @classmethod
    def over(cls, starts: np.ndarray, size: int) -> "Team":
        """Neighbouring blocks of these rows go to different threads, so that all share any frontier."""
        shift = ((len(starts) - 1) // _BLOCKS).bit_length()
        owners, loads = [], [0] * size
        for edges in np.diff(starts[:: 1 << shift], append=starts[-1]).tolist() if size > 1 else ():
            owners.append(loads.index(min(loads)))
            loads[owners[-1]] += edges + (1 << shift)
        board = np.zeros((2 * size + 1) * _ROW, np.int64)
        return cls(size, np.array(owners, np.uint8), shift, board, board.view(np.float64))

    def run(self, work: Callable[[int], Outcome]) -> Outcome:
        """Call `work` with each thread's number, all at once. Returns the first one's outcome."""
        if self.size == 1:
            return work(0)
        self.board[:] = 0
        outcomes: list[Future[Outcome]] = [Future() for _ in range(self.size)]

        def attempt(thread: int) -> None:
            fulfil(outcomes[thread], work, thread)
            if outcomes[thread].exception():
                self.board[0] = 1

        try:
            helpers = [start_thread(attempt, thread) for thread in range(1, self.size)]
        except BaseException:
            self.board[0] = 1
            raise
        attempt(0)
        for helper in helpers:
            helper.join()
        return [outcome.result() for outcome in outcomes][0]  # noqa: RUF015


@inline
def row_of(thread: int, meeting: int) -> int:
    return (2 * thread + (meeting & 1) + 1) * _ROW


@inline
def meet(team: Any, thread: int, meeting: int) -> int:
    """Show this thread's row and wait for the others. Returns 1 if that took long, and -1 if one failed."""
    atomic_store(team.board, row_of(thread, meeting), meeting)
    spins = 0
    for other in range(team.size):
        while atomic_load(team.board, row_of(other, meeting)) != meeting:
            spins += 1
            if spins > _SPINS:
                if atomic_load(team.board, 0):
                    return -1
                give_way()
    return int(spins > _SPINS)
