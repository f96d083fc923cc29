"""Work stealing over shared storage, as in Chaos (Roy et al., 2015).

Every worker can read every block of in-edges, and has every broadcast. So once the fastest is due to be idle,
any worker can take the blocks that are left. Its sums must then travel to their owners, so it steals only if
that pays.
"""

import time
from collections.abc import Callable

import numpy as np

from shoal.graph.distributed.placement import Placement, assign_ranks
from shoal.graph.tuning import tuning
from shoal.runtime.events import STEALING, report
from shoal.runtime.group.communicator import communicator

#: Takes blocks and something that says when to stop. Returns how many it did.
Pull = Callable[..., int]

#: Workers that are done within this much of the fastest are left to finish.
_SLACK = 1.2
#: What is left of the cost of returning sums after each pull that it deters, so that stealing is tried again.
_FORGETTING = 0.7


class WorkStealer:
    def __init__(self) -> None:
        #: When, at the last pull's speeds, the first worker runs out of blocks.
        self._deadline = float("inf")
        #: What it last took to send the sums of a stolen block back.
        self._return_seconds = 0.0

    def pull(self, pull: Pull, placement: Placement, send_back: Callable[[], None]) -> None:
        """Pull all blocks. `send_back` follows if any worker pulled another's."""
        blocks, owners, rank = placement.blocks, placement.owner_of_part, communicator().rank
        own = np.flatnonzero(owners == rank)
        started, busy = time.perf_counter(), communicator().busy_seconds()
        done = pull(
            [blocks[block] for block in own.tolist()],
            until=lambda: time.perf_counter() - started > self._deadline,
        )
        found = communicator().all_gather((own[done:], done, communicator().busy_seconds() - busy))
        left, counts, seconds = zip(*found, strict=True)
        speeds = np.array(counts) / np.maximum(seconds, 1e-9)
        speeds[speeds == 0] = speeds.max()  # nothing is known of a worker that has no blocks
        owned = np.bincount(owners, minlength=len(speeds))
        self._deadline = _SLACK * np.min(owned / np.maximum(speeds, 1e-9), where=owned > 0, initial=np.inf)
        waiting = np.concatenate(left)
        if not len(waiting):
            return
        saved = max(np.array(list(map(len, left))) / speeds) - len(waiting) / speeds.sum()
        ranks = assign_ranks(np.ones(len(waiting)), speeds)
        stolen, least = int(np.count_nonzero(ranks != owners[waiting])), tuning.get().least_stolen_seconds
        if not stolen or saved <= least + stolen * self._return_seconds:
            self._return_seconds *= _FORGETTING
            pull([blocks[block] for block in waiting[owners[waiting] == rank]])
            return
        report(STEALING, stolen, None, "blocks")
        pull([blocks[block] for block in waiting[ranks == rank]])
        busy = communicator().busy_seconds()
        send_back()
        cost = max(communicator().all_gather(communicator().busy_seconds() - busy))
        # The first return also compiles its kernels, and any may be held up.
        self._return_seconds = min(cost, 2 * saved) / stolen
