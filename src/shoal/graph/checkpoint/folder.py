"""The driver's side of checkpoints: when a run keeps one, and which one a later run may go on from.

A run has a folder named by a digest of the graph's contents, the code and the parameters. Threads, memory and
limits are no part of it. The folder goes when the Engine closes without an error, or after a few more
runs, so that it outlasts the writing of the result.

A checkpoint is a file `part-N-*` from each worker, and a file `superstep-N` that lists them.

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

from shoal.errors import ShoalError, warn
from shoal.formats.checkpoint_file import read_checkpoint, write_checkpoint
from shoal.formats.fs.commit import place_at
from shoal.formats.fs.place import Place
from shoal.formats.fs.refusals import writing
from shoal.graph.checkpoint.program_state import NotKeptError, ProgramState
from shoal.graph.storage.store import Store
from shoal.graph.tuning import tuning
from shoal.jit.identity import UnknownValueError, identity
from shoal.jit.kept_values import UnusableError
from shoal.runtime.cancellation import interruptible
from shoal.runtime.engine import Engine, current_engine, on_close
from shoal.runtime.events import RESUMING, report
from shoal.runtime.leftovers import Unlock
from shoal.runtime.private import UntrustedError
from shoal.runtime.scheduler.calls import Lost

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


class CheckpointFolder:
    """Those of one run. Without a folder there are none."""

    def __init__(self, name: str, folder: Place | None = None, context: object = None) -> None:
        self._name, self.folder, self._context = name, folder, context
        #: It is kept with the list of parts.
        self.program: ProgramState | None = None
        self._found_program: Any = None
        self._since = time.monotonic()
        self._cost: float | None = None

    def answer(self, method: str, *arguments: Any) -> Any:
        return getattr(self, method)(*arguments)

    def latest(self, limit: int | None) -> tuple[int, list[str]] | None:
        """The last superstep within the limit that has a sound list of parts, and that list."""
        if self.folder is None:
            return None
        with writing(self.folder):
            kept = _supersteps_in(self.folder)
        for superstep in sorted(kept, reverse=True):
            if limit is not None and superstep > limit:
                continue
            try:
                parts, self._found_program = read_checkpoint(
                    self.folder, f"{_PREFIX}{superstep}", self._context
                )
            except UnusableError as error:
                self.discard(superstep, str(error))
            else:
                return superstep, parts
        return None

    def resume(self, superstep: int) -> None:
        """The workers have read all the parts that `latest` gave."""
        report(RESUMING, superstep, None, "supersteps")
        if self.program:
            self.program.restore(self._found_program)

    def discard(self, superstep: int, reason: str) -> None:
        """Warn of a checkpoint, and remove it with its parts. `reason` completes "the checkpoint ..."."""
        assert self.folder
        path = self.folder / f"{_PREFIX}{superstep}"
        warn(f"the checkpoint {path} {reason}, so {self._name} starts from before it")
        with writing(path):
            path.remove_file()
            _remove_parts(self.folder, lambda other: other == superstep)

    def prepare(self, superstep: int, size: int) -> str | None:
        """If a checkpoint is due, make room for it and return how the names of its parts start.

        `size` is a guess at a part's bytes, which stands in until a checkpoint has been timed.
        """
        cost, now = self._cost or _LEAST_SECONDS + size / _BYTES_A_SECOND, time.monotonic()
        if self.folder is None or now - self._since < tuning.get().checkpoint_spacing * cost:
            return None
        self._since = now
        report("keeping a checkpoint", superstep, None, "supersteps")
        with writing(self.folder / f"{_PREFIX}{superstep}"):
            # Any later ones came from a run with a higher limit, and go first.
            found = sorted(_supersteps_in(self.folder), key=lambda other: (other < superstep, other))
            for stale in found[: 1 - _KEPT]:
                (self.folder / f"{_PREFIX}{stale}").remove_file()
            _remove_parts(self.folder, lambda other: other not in found[1 - _KEPT :])
        return f"part-{superstep}-{os.urandom(8).hex()}"

    def commit(self, superstep: int, parts: list[str], flaw: str | None = None) -> None:
        """`flaw` says why a worker could not write its part."""
        assert self.folder
        with unless_unstorable(self._give_up):
            if flaw:
                raise NotKeptError(flaw)
            program = self.program and self.program.snapshot()
            write_checkpoint(self.folder, f"{_PREFIX}{superstep}", (parts, program))
        started, self._since = self._since, time.monotonic()
        self._cost = self._since - started

    def _give_up(self, reason: object) -> None:
        _warn_of_none(self._name, reason)
        self.folder = None


@contextmanager
def unless_unstorable(give_up: Callable[[str], object]) -> Iterator[None]:
    """A user's value that cannot be stored costs a run its checkpoints, not its answer."""
    try:
        yield
    except NotKeptError as error:
        give_up(str(error))
    except (ShoalError, Lost, MemoryError):
        raise
    except Exception as error:
        give_up(f"its values cannot be stored: {error}")


@contextmanager
def checkpoints_for(name: str, work: object, digest: Callable[[], object]) -> Iterator[CheckpointFolder]:
    """`work` is the code and its parameters. `digest` stands for the input, and is called only if needed."""
    with current_engine() as engine:
        if not (claim := engine.checkpoints and _claim(place_at(engine.checkpoints), name, work, digest)):
            yield CheckpointFolder(name)
            return
        folder, unlock = claim
        release = partial(_release, folder, unlock, os.getpid())
        try:
            yield CheckpointFolder(name, folder, work)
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
        return identity(name, *things)
    except UnknownValueError as error:
        _warn_of_none(name, f"nothing shows whether its {error} has changed")
        return None


def _release_finished(engine: Engine, has_succeeded: bool) -> None:
    for release in _finished.pop(engine).values():
        release(has_succeeded)


def _claim(root: Place, name: str, work: object, digest: Callable[[], object]) -> tuple[Place, Unlock] | None:
    """The run's folder, and what unlocks it."""
    # `Store` stands for Shoal's release, since a library's class counts by its release.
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
            _warn_of_none(name, error)
            return None
        if not _supersteps_in(folder) and (other := _other_run(root, family)):
            warn(
                f"{other} has checkpoints for other input, code or parameters, or from another release of "
                f"Shoal, so {name} starts afresh; remove that folder if no job needs it"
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


def _warn_of_none(name: str, reason: object) -> None:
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
