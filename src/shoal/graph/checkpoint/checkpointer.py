"""A worker's side of checkpoints, on one machine or on a cluster.

A checkpoint takes two phases. Every worker writes its own part, and the driver then commits the list of
parts, so a worker that is lost in between leaves no checkpoint. On one machine, the driver is this process.
"""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from shoal.errors import ShoalError
from shoal.formats.fs.place import Place
from shoal.formats.fs.refusals import UNSHARED
from shoal.graph.storage.store import Store
from shoal.runtime.engine import current_engine
from shoal.runtime.group.communicator import ALONE, Communicator

#: On a cluster's worker, whether the driver's Engine keeps checkpoints. It comes with each call.
driver_keeps_checkpoints = ContextVar("driver keeps checkpoints", default=False)


class Checkpointer:
    """Both methods are collectives. Without a folder they do nothing."""

    def __init__(
        self, group: Communicator, folder: Place | None, ask: Callable[..., Any], work: object
    ) -> None:
        """`ask` calls a method of the driver's `Checkpoints`, by name."""
        self._group, self._folder, self._ask, self._work = group, folder, ask, work
        self.is_keeping = bool(folder)

    def resume(self, limit: int | None) -> tuple[int, list[Any]] | None:
        """The last sound checkpoint within `limit` supersteps: its superstep, and this worker's states.

        The group that saved it may have had another size, so a worker may get several states or none. They
        are dealt in order of rank, and the first worker always gets the first. Their arrays are mapped, and
        read-only.
        """
        rank, size = self._group.rank, self._group.size
        while self._folder and (found := self._ask("latest", limit)):
            from shoal.formats.checkpoint_file import read_checkpoint
            from shoal.jit.kept_values import UnusableError

            (superstep, names), states, flaw = found, [], None
            own = [name for place, name in enumerate(names) if place * size // len(names) == rank]
            try:
                states = [read_checkpoint(self._folder, name, self._work) for name in own]
            except UnusableError as error:
                flaw = f"has a part that {error}"
            if flaw := next(filter(None, self._group.all_gather(flaw)), None):
                self._ask("discard", superstep, flaw)
            else:
                self._ask("resume", superstep)
                return superstep, states
        return None

    def save_if_due(self, superstep: int, size: int, state: Callable[[], object]) -> None:
        """Keep what `superstep` supersteps have left, if the run has worked long enough since the last time.

        `size` is a guess at the bytes of this worker's state. All workers call `state`, or none does. Its
        arrays are written a piece at a time, with no copy.
        """
        if not self._folder or not (stem := self._ask("prepare", superstep, size)):
            return
        from shoal.formats.checkpoint_file import write_checkpoint
        from shoal.graph.checkpoint.folder import unless_unstorable

        names, own = [f"{stem}-{rank}" for rank in range(self._group.size)], state()
        flaws: list[str] = []
        with unless_unstorable(flaws.append):
            write_checkpoint(self._folder, names[self._group.rank], own)
        flaw = next((flaw for found in self._group.all_gather(flaws) for flaw in found), None)
        self._ask("commit", superstep, names, flaw)


@contextmanager
def checkpointing(
    store: Store, name: str, work: object, columns: Collection[str] | None = (), program: object = None
) -> Iterator[Checkpointer]:
    """A collective. `work` is the code and its parameters, and reads these `columns`, or any for None.

    On one machine, what uncompiled code changes on `program` is kept too. On a cluster that is the
    driver's task, since the master runs there.
    """
    group = store.communicator
    if group is ALONE and not (engine := current_engine()).checkpoints:
        with engine:
            yield Checkpointer(group, None, lambda *_: None, work)
        return
    from shoal.graph.checkpoint.digests import graph_digest
    from shoal.graph.checkpoint.folder import checkpoints_for, key_of
    from shoal.graph.checkpoint.program_state import ProgramState

    if group is ALONE:
        with checkpoints_for(name, work, partial(graph_digest, store, columns)) as checkpoints:
            if checkpoints.folder and program is not None:
                checkpoints.program = ProgramState(program)
            yield Checkpointer(group, checkpoints.folder, checkpoints.answer, work)
        return
    key = folder = None
    if driver_keeps_checkpoints.get():
        digest = graph_digest(store, columns)
        key = None if group.rank else key_of(name, work, digest)
        folder = group.ask("open_checkpoints", name, key)
    if folder and folder.is_unshared():
        raise ShoalError(
            f"a worker cannot see the checkpoints in {os.path.dirname(str(folder))}: {UNSHARED}, or s3://"
        )
    yield Checkpointer(group, folder, partial(group.ask, "ask_checkpoints", key), work)
