"""When a run keeps a checkpoint, and which one a later run may go on from.

A run has a folder named by a digest of the graph's contents, the code and the parameters. Threads, memory and
limits are no part of it. The folder goes when the Engine closes without an error, or after a few more
runs, so that it outlasts the writing of the result.

A checkpoint is a file `superstep-N`, and any files `part-N-*` that were written before it.

A bucket has no locks, so equal runs share a folder there. Either may go on from the other's checkpoint, or
remove it. A file is sealed and whole in itself, but a checkpoint must name parts that are its alone.
"""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from shoal.errors import warn
from shoal.formats.fs.commit import place_at
from shoal.formats.fs.place import Place
from shoal.formats.fs.refusals import writing
from shoal.graph.checkpoint.snapshots import read_snapshot, write_snapshot
from shoal.graph.storage.store import Store
from shoal.graph.tuning import tuning
from shoal.jit.identity import UnknownValueError, identity
from shoal.jit.kept_values import UnusableError
from shoal.runtime.cancellation import interruptible
from shoal.runtime.engine import Engine, current_engine, on_close
from shoal.runtime.events import RESUMING, report
from shoal.runtime.leftovers import Unlock
from shoal.runtime.private import UntrustedError

_PREFIX = "superstep-"
_CHECKPOINT = re.compile(rf"{_PREFIX}(\d+)")
_PART = re.compile(r"part-(\d+)-.*")
_KEPT = 2
# What the first checkpoint is expected to cost.
_LEAST_SECONDS = 0.01
_BYTES_A_SECOND = 200e6
_FINISHED_KEPT = 4

#: For each open Engine, what lets go of the folders of its latest finished runs.
_finished: dict[Engine, dict[Place, Callable[[bool], None]]] = {}


class Checkpoints:
    """Those of one run. Without a folder there are none."""

    def __init__(self, name: str, folder: Place | None = None, context: object = None) -> None:
        self._name, self.folder, self._context = name, folder, context
        self._since = time.monotonic()
        self._cost: float | None = None

    @property
    def are_kept(self) -> bool:
        return self.folder is not None

    def latest(self, limit: int | None) -> tuple[int, Any] | None:
        """The last superstep within the limit that has a sound checkpoint, and its state."""
        if self.folder is None:
            return None
        with writing(self.folder):
            kept = _supersteps_in(self.folder)
        for superstep in sorted(kept, reverse=True):
            if limit is not None and superstep > limit:
                continue
            try:
                state = read_snapshot(self.folder, f"{_PREFIX}{superstep}", self._context)
            except UnusableError as error:
                self.discard(superstep, str(error))
            else:
                report(RESUMING, superstep, None, "supersteps")
                return superstep, state
        return None

    def discard(self, superstep: int, reason: str) -> None:
        """Warn of a checkpoint, and remove it with its parts. `reason` completes "the checkpoint ..."."""
        assert self.folder
        path = self.folder / f"{_PREFIX}{superstep}"
        warn(f"the checkpoint {path} {reason}, so {self._name} starts from before it")
        with writing(path):
            path.remove_file()
            _remove_parts(self.folder, lambda it: it == superstep)

    def is_due(self, size: Callable[[], int]) -> bool:
        """`size` is a guess at a checkpoint's bytes, which stands in until one has been timed."""
        if self.folder is None:
            return False
        cost = self._cost or _LEAST_SECONDS + size() / _BYTES_A_SECOND
        return time.monotonic() - self._since >= tuning.get().checkpoint_spacing * cost

    def save(self, superstep: int, state: object) -> None:
        assert self.folder
        report("keeping a checkpoint", superstep, None, "supersteps")
        name = f"{_PREFIX}{superstep}"
        with writing(self.folder / name):
            # Room is made first. Any later ones came from a run with a higher limit, and go too.
            found = sorted(_supersteps_in(self.folder), key=lambda it: (it < superstep, it))
            for stale in found[: 1 - _KEPT]:
                (self.folder / f"{_PREFIX}{stale}").remove_file()
            kept = {superstep, *found[1 - _KEPT :]}
            _remove_parts(self.folder, lambda it: it not in kept)
        write_snapshot(self.folder, name, state)

    @contextmanager
    def timing(self) -> Iterator[None]:
        """For all the work of keeping one."""
        started = time.monotonic()
        yield
        self._since = time.monotonic()
        self._cost = self._since - started

    def give_up(self, reason: object) -> None:
        _tell_none(self._name, reason)
        self.folder = None


@contextmanager
def checkpoints_for(name: str, work: object, digest: Callable[[], object]) -> Iterator[Checkpoints]:
    """`work` is the code and its parameters. `digest` stands for the input, and is called only if needed."""
    with current_engine() as engine:
        if not (claim := engine.checkpoints and _claim(place_at(engine.checkpoints), name, work, digest)):
            yield Checkpoints(name)
            return
        folder, unlock = claim
        release = partial(_release, folder, unlock, os.getpid())
        try:
            yield Checkpoints(name, folder, work)
        except BaseException:
            release(False)
            raise
        if _is_known_empty(folder):
            release(True)
            return
        if engine not in _finished:
            _finished[engine] = {}
            on_close(engine, partial(_release_finished, engine))
        finished = _finished[engine]
        finished[folder] = release
        if len(finished) > _FINISHED_KEPT:
            finished.pop(next(iter(finished)))(True)


def key_of(name: str, *things: object) -> str | None:
    """What a run's checkpoints are kept under. None, after a warning, if it can keep none."""
    try:
        return identity(*things)
    except UnknownValueError as error:
        _tell_none(name, f"nothing shows whether its {error} has changed")
        return None


def _release_finished(engine: Engine, has_succeeded: bool) -> None:
    for release in _finished.pop(engine).values():
        release(has_succeeded)


def _claim(root: Place, name: str, work: object, digest: Callable[[], object]) -> tuple[Place, Unlock] | None:
    """The run's folder, and what unlocks it."""
    if (key := key_of(name, Store, work, interruptible(digest))) is None:
        return None
    family = f"run-{re.sub('[^A-Za-z0-9_]+', '_', name)[:100]}-"
    folder = root / f"{family}{key}"
    if release := _finished.get(current_engine(), {}).pop(folder, None):
        release(True)
    with writing(f"checkpoints in {root}"):
        try:
            root.make_private(folder.name)
        except UntrustedError as error:
            _tell_none(name, error)
            return None
        if not _supersteps_in(folder) and (other := _other_run(root, family)):
            warn(
                f"{other} has checkpoints for other input, code or parameters, so {name} starts "
                "afresh; remove that folder if no job needs it"
            )
        if (unlock := folder.try_lock()) is None:  # an equal run has it
            return None
        for draft in folder.names():
            if draft.startswith("."):
                (folder / draft).remove_folder()
    return folder, unlock


def _other_run(root: Place, family: str) -> Place | None:
    for name in root.names():
        with suppress(PermissionError):  # it is another user's
            if name.startswith(family) and _supersteps_in(root / name) and (root / name).is_idle():
                return root / name
    return None


def _tell_none(name: str, reason: object) -> None:
    warn(f"{name} keeps no checkpoint: {reason}")


def _supersteps_in(folder: Place) -> list[int]:
    return [int(match[1]) for name in folder.names() if (match := _CHECKPOINT.fullmatch(name))]


def _remove_parts(folder: Place, is_stale: Callable[[int], bool]) -> None:
    for name in folder.names():
        if (match := _PART.fullmatch(name)) and is_stale(int(match[1])):
            (folder / name).remove_file()


def _is_known_empty(folder: Place) -> bool:
    """A server that has gone must not cost a run its result, or hide its error."""
    with suppress(OSError):
        return not _supersteps_in(folder)
    return False


def _release(folder: Place, unlock: Unlock, owner: int, has_succeeded: bool) -> None:
    if os.getpid() == owner and (has_succeeded or _is_known_empty(folder)):
        folder.remove_folder()
    unlock()
