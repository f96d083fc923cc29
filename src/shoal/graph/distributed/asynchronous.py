"""Asynchronous GAS on one worker of a group.

In a sweep the workers take turns. The one whose turn it is may update any of its vertices, and then tells the
others what changed. Meanwhile they drain their queues of *inner* vertices, whose updates can touch nothing
that another worker's do. So every run is one that a single machine could have made.
"""

import numpy as np

from shoal.graph.distributed.gas import DistributedGASRunner
from shoal.graph.distributed.local_partition import LocalPartition
from shoal.graph.engine.gas.asynchronous import AsynchronousRunner
from shoal.graph.engine.gas.queues import CLOSED, IDLE
from shoal.graph.engine.runner import SuperstepInput
from shoal.graph.engine.thread_context import Contributions
from shoal.graph.storage.store import Direction
from shoal.jit.indexes import LocalIndex
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import put, take
from shoal.runtime.memory.pieces import concatenate, fill, pieces, positions_where, tabulate, total


class DistributedAsynchronousRunner(DistributedGASRunner, AsynchronousRunner):
    _defers = True

    def _sides(self) -> tuple[Direction, ...]:
        return "in", "out"

    def join(self, local: LocalPartition) -> None:
        super().join(local)
        self._run.keeps_times = 1
        #: The priority with which each vertex waits, between turns.
        self._wanted = memory.zeros(self._store.vertex_count, np.float64, is_table=True)
        self._is_own = is_own = memory.zeros(self._store.vertex_count, np.bool_, is_table=True)
        fill(is_own[: self._store.own_count], lambda _: True)
        is_outer = tabulate(len(is_own), np.bool_, lambda span: ~is_own[span])
        for _ in range(1 + self._run.holds_neighbors):
            is_outer = self._with_neighbors(is_outer)
        self._is_inner = tabulate(len(is_own), np.bool_, lambda span: ~is_outer[span])
        self._inner_updates = total(self._is_inner) // communicator().size

    def _vertex_arrays(self) -> dict[str, np.ndarray]:
        return super()._vertex_arrays() | {"wanted": self._wanted}

    def _superstep(self, step: SuperstepInput) -> Contributions:
        self._prepare(step)
        put(self._wanted, self._active, np.full(len(self._active), np.inf))
        contributions = Contributions()
        last_update = self.counters["updates"] + self._store.own_count
        for turn in range(communicator().size):
            is_mine = turn == communicator().rank
            left = last_update - self.counters["updates"]
            if is_mine:
                contributions += self._take_turn(self._is_own, left)
            else:
                contributions += self._take_turn(self._is_inner, min(left, self._inner_updates))
            self._publish_changes(is_mine, step.superstep)
        return contributions

    def _has_work(self) -> bool:
        return any(self._wanted[span].any() for span in pieces(len(self._wanted)))

    def _take_turn(self, is_open: np.ndarray, most_updates: int) -> Contributions:
        queues, wanted = self._queues, self._wanted
        waiting = positions_where(len(wanted), lambda span: is_open[span] & (wanted[span] > 0))
        if not len(waiting) or not most_updates:
            return []
        # Queues do not last from turn to turn. Without this, some vertices might never reach the front.
        waiting = take(waiting, np.argsort(take(self._updated_at, waiting), kind="stable"))
        fill(queues.states, lambda span: np.where(is_open[span], IDLE, CLOSED))
        fill(queues.asked, lambda _: 0)
        queues.add_all(waiting.astype(LocalIndex), take(wanted, waiting))
        put(wanted, waiting, 0)
        contributions = self._sweep([], most_updates)
        fill(wanted, lambda span: np.maximum(wanted[span], np.where(is_open[span], 0, queues.asked[span])))
        for numbers, priorities in queues.withdraw():
            put(wanted, numbers, priorities)
        return contributions

    def _publish_changes(self, is_mine: bool, superstep: int) -> None:
        mirrors, wanted = self.local.mirrors, self._wanted
        count = len(wanted) * is_mine
        is_updated = tabulate(
            count, np.bool_, lambda span: self._is_own[span] & (self._updated_at[span] == superstep)
        )
        if self._run.holds_neighbors:
            changed = self._return_neighbors(is_updated)
        else:
            changed = positions_where(count, is_updated.__getitem__, LocalIndex)
        self._update_ghosts(mirrors.send(changed, self._value_and_time))

        if self.edge_state:
            ends = self._ends()
            touched = positions_where(
                len(ends[0]) * is_mine, lambda span: is_updated[ends[0][span]] | is_updated[ends[1][span]]
            )
            self._publish_edges(touched)

        elsewhere = positions_where(count, lambda span: ~self._is_own[span] & (wanted[span] > 0))
        for numbers, priorities in mirrors.to_owners(elsewhere, wanted.take):
            wanted[numbers] = np.maximum(wanted[numbers], priorities)
        put(wanted, elsewhere, 0)

    def _return_neighbors(self, is_updated: np.ndarray) -> np.ndarray:
        """A collective. An update may have set any neighbour, so owners get the values of those ghosts.

        Returns the own vertices that may have changed, here or there.
        """
        touched = positions_where(len(is_updated), self._with_neighbors(is_updated).__getitem__, LocalIndex)
        first_ghost = int(np.searchsorted(touched, LocalIndex(self._store.own_count)))
        changed = [touched[:first_ghost]]
        for numbers, values in self.local.mirrors.to_owners(touched[first_ghost:], self.values.export):
            self.values.store(numbers, self._writable(values))
            changed.append(numbers)
        return concatenate(changed, LocalIndex)

    def _with_neighbors(self, flags: np.ndarray) -> np.ndarray:
        """Also flag the vertices that share a local edge with a flagged one."""
        wider = tabulate(len(flags), np.bool_, flags.__getitem__, is_table=True)
        sources, targets = self._ends()
        for span in pieces(len(sources) * bool(len(flags))):
            wider[sources[span][flags[targets[span]]]] = True
            wider[targets[span][flags[sources[span]]]] = True
        return wider
