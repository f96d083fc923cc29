"""The steps of a traversal that run in one kernel, on one thread or on a `Team`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal.graph.primitives.buckets import SAMPLE, median_priority
from shoal.graph.primitives.functions import has_condition, method_of, unchanged
from shoal.graph.primitives.team import IS_SENDING, LIMIT, MAIL, PENDING, STALLS, WORK, Team, meet, row_of
from shoal.graph.primitives.vertex_subset import wake
from shoal.graph.storage.csr import Csr, weight_at
from shoal.jit.indexes import NO_INDEX, ONE, LocalIndex, LocalIndexes
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import generic_kernel, inline
from shoal.jit.signatures import Floats, UInt64s
from shoal.jit.slots import SlotFamily
from shoal.runtime.memory import manager as memory

#: Arcs are listed so many at a time, while their targets are fetched.
LISTED_ARCS = 256
LONG_ROW = 8
#: Why the kernel ended: no vertex waits or the budget is spent, a step is wide, or threads lack cores.
PAUSED, WIDE, STALLED = range(3)
#: A step costs a team at least so much of its budget, so that Python soon sees one that has little to do.
_TEAM_STEP = 4096
#: A team may wait long at so many meetings, and at one more for each so much work.
_FREE_STALLS, _WORK_A_STALL = 32, 1 << 15


class ThinQueue(NamedTuple):
    """What one thread works in."""

    thread: int
    #: Each has room for all the thread's vertices, and one more.
    waiting: LocalIndexes
    bucket: LocalIndexes
    sample: Floats
    #: Where the mail for each thread ends.
    cursors: UInt64s
    #: The mailboxes of all threads, of `room` messages each. Those that a thread has for itself are scratch.
    targets: LocalIndexes
    messages: Any
    room: int


def thin_queues(team: Team, found: LocalIndexes, family: SlotFamily, mail: int) -> list[ThinQueue]:
    """A thread may mail about `mail` messages between two meetings. A lone one's vertices wait in `found`."""
    room = LISTED_ARCS + (mail // team.size if team.size > 1 else 0)
    shared = np.empty(count := 2 * team.size**2 * room, LocalIndex), family.new(count, np.empty), room
    owned = np.bincount(team.owners, minlength=team.size) << team.shift if team.size > 1 else [len(found)]
    return [
        ThinQueue(
            thread,
            found if team.size == 1 else memory.unset_state(int(size) + 1, LocalIndex),
            memory.unset_state(int(size) + 1, LocalIndex),
            np.empty(SAMPLE),
            np.empty(team.size + 16, np.uint64),  # The rest keeps other threads' data off its cache line.
            *shared,
        )
        for thread, size in enumerate(owned)
    ]


@inline
def _mailbox(team: Team, queue: ThinQueue, meeting: int, sender: int, receiver: int) -> np.uint64:
    return np.uint64((((meeting & 1) * team.size + sender) * team.size + receiver) * queue.room)


@inline
def _split(queue: ThinQueue, count: np.uint64, priorities: Floats, limit: float) -> tuple[Any, Any]:
    """Move the vertices up to the limit into the bucket. Returns how many go on waiting, and its size."""
    kept = size = np.uint64(0)
    for place in range(count):
        queue.waiting[kept] = queue.bucket[size] = vertex = queue.waiting[place]
        waits_on = np.uint64(len(priorities) > 0 and priorities[vertex] > limit)
        kept, size = kept + waits_on, size + ONE - waits_on
    return kept, size


@inline
def _mailed(team: Team, queue: ThinQueue, meeting: int, receiver: int) -> int:
    first = _mailbox(team, queue, meeting, queue.thread, receiver)
    return 0 if receiver == queue.thread else int(np.int64(queue.cursors[receiver] - first))


@inline
def _route(team: Team, queue: ThinQueue, first: np.uint64, stop: np.uint64) -> None:
    """Put each listed message in its owner's mailbox."""
    targets, messages, cursors = queue.targets, queue.messages, queue.cursors
    for entry in range(first, stop):
        owner = team.owners[np.uint64(targets[entry] >> team.shift)]
        place, cursors[owner] = cursors[owner], cursors[owner] + ONE
        targets[place], messages[place] = targets[entry], messages[entry]


def thin_kernel(function_class: type, list_useful: Callable[..., Any], accept: Callable[..., bool]) -> Any:
    message, along = method_of(function_class, "message"), method_of(function_class, "along", unchanged)
    may_repeat, takes_all = not hasattr(function_class, "is_unvisited"), not has_condition(function_class)

    @inline
    def send_long_rows(function: Any, rows: Csr, awake: Any, queue: ThinQueue, count: Any, size: Any) -> Any:
        """With no condition and one thread, a list would save neither branches nor waiting."""
        for source in queue.bucket[:size]:
            signal = message(function, source)
            for position in range(np.uint64(rows.starts[source]), np.uint64(rows.ends[source])):
                target, sent = (
                    rows.neighbors[position],
                    along(function, signal, weight_at(rows.weights, position)),
                )
                if accept(function, target, sent) and not awake.vertices[target]:
                    queue.waiting[count], awake.vertices[target], count = target, 1, count + ONE
        return count

    @inline
    def take(
        function: Any, rows: Csr, awake: Any, queue: ThinQueue, count: Any, first: Any, stop: Any
    ) -> Any:
        """Hand these messages to their targets. Returns how many vertices then wait."""
        targets, is_waiting = queue.targets, awake.vertices
        for start in range(first, stop, np.uint64(LISTED_ARCS)):
            end = min(stop, start + np.uint64(LISTED_ARCS))
            for entry in range(start, end):
                prefetch(function, targets[entry])
                prefetch(rows.starts, targets[entry])
                if may_repeat:
                    prefetch(is_waiting, targets[entry])
            for entry in range(start, end):
                queue.waiting[count] = target = targets[entry]
                is_chosen = accept(function, target, queue.messages[entry])
                if may_repeat:
                    was_waiting, is_waiting[target] = is_waiting[target], is_waiting[target] | is_chosen
                    is_chosen &= not was_waiting
                count += np.uint64(is_chosen)
        return count

    @generic_kernel
    def run_thin(
        function: Any,
        rows: Csr,
        awake: Any,
        frontier: LocalIndexes,
        priorities: Floats,
        wide: int,
        budget: int,
        team: Team,
        queue: ThinQueue,
    ) -> tuple[int, int, int]:
        """Leaves the next frontier in `awake`. Returns why it ended, the work, and the number of steps.

        priorities: empty if all waiting vertices go at once.
        wide: one thread leaves a step of so many edges undone. A team ends after one.
        """
        me, board, cursors, is_alone = queue.thread, team.board, queue.cursors, team.size == 1
        count = size = np.uint64(0)
        for vertex in frontier:
            if is_alone or team.owners[vertex >> team.shift] == me:
                queue.waiting[count], count = vertex, count + ONE
                if may_repeat:
                    awake.vertices[vertex] = 1
        at, listing = (size, size), _mailbox(team, queue, 0, me, me)
        ending = meeting = stalls = steps = edges = done = 0
        while True:
            meeting += 1
            for other in range(team.size):
                cursors[other] = _mailbox(team, queue, meeting if other != me else 1, me, other)
            own, has_room, mailed = cursors[me], True, 0
            if takes_all and is_alone and edges > LONG_ROW * np.int64(size):
                count, at = send_long_rows(function, rows, awake, queue, count, size), (size, at[1])
            while at[0] < size and has_room:
                at, stop = list_useful(
                    function, rows, queue.bucket[:size], at, NO_INDEX, queue.targets, queue.messages, listing
                )
                first = listing
                if not is_alone:
                    _route(team, queue, first, stop)
                    first, stop, cursors[me] = own, cursors[me], own
                    for other in range(team.size):
                        has_room &= _mailed(team, queue, meeting, other) + LISTED_ARCS <= queue.room
                count = take(function, rows, awake, queue, count, first, stop)

            row, limit = row_of(me, meeting), np.inf
            if len(priorities) and count and at[0] == size:
                limit = median_priority(priorities, queue.waiting, int(np.int64(count)), queue.sample)
            for other in range(team.size):
                board[row + MAIL + other] = _mailed(team, queue, meeting, other)
                mailed += board[row + MAIL + other]
            board[row + IS_SENDING], board[row + PENDING] = at[0] < size, np.int64(count) + mailed
            board[row + WORK], board[row + STALLS], team.floats[row + LIMIT] = edges, stalls, limit
            stalled = meet(team, me, meeting)
            if stalled < 0:
                return STALLED, 0, 0
            stalls += stalled
            is_sending = pending = work = most_stalls = 0
            for other in range(team.size):
                row, first = row_of(other, meeting), _mailbox(team, queue, meeting, other, me)
                count = take(
                    function, rows, awake, queue, count, first, first + np.uint64(board[row + MAIL + me])
                )
                is_sending, pending = is_sending + board[row + IS_SENDING], pending + board[row + PENDING]
                work, most_stalls = work + board[row + WORK], max(most_stalls, board[row + STALLS])
                limit = min(limit, team.floats[row + LIMIT])
            if is_sending:
                continue

            done, budget = done + work, budget - (work if is_alone else max(work, _TEAM_STEP))
            if most_stalls > _FREE_STALLS + done // _WORK_A_STALL:
                ending = STALLED
            if work >= wide and not is_alone:
                ending = max(ending, WIDE)
            if ending or not pending or (steps and budget <= 0):
                break
            count, size = _split(queue, count, priorities, limit)
            edges = 0
            for place in range(size):
                edges += rows.ends[queue.bucket[place]] - rows.starts[queue.bucket[place]]
                if may_repeat:
                    awake.vertices[queue.bucket[place]] = 0
            if is_alone and edges >= wide:
                for place in range(size):
                    wake(awake, queue.bucket[place])
                ending = WIDE
                break
            at, steps, edges = (np.uint64(0), np.uint64(0)), steps + 1, edges + int(np.int64(count + size))
        for place in range(count):
            wake(awake, queue.waiting[place])
        return ending, done, steps

    return run_thin
