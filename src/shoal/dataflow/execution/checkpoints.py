"""Finished stages, kept so that a job that is run again can skip them.

A stage has a folder named by a digest of its inputs, partitions, code and parameters. Its files are written
first and `manifest` last. The digest covers the tokens of the stages that it read, so a stage that is
computed again makes all later ones stale.
"""

import os
import shutil
import weakref
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from shoal.dataflow.execution.flow import Flow, Parts
from shoal.dataflow.plan.nodes import Node, Scan, postorder
from shoal.dataflow.shuffle.bundles import Summary
from shoal.dataflow.shuffle.routing import Router
from shoal.dataflow.sql.catalog import time_zone
from shoal.errors import InputError, warn
from shoal.formats.checkpoint_file import read_checkpoint, write_checkpoint
from shoal.formats.fs.local import LocalPlace
from shoal.formats.fs.reads import are_unchanged
from shoal.formats.fs.refusals import writing
from shoal.formats.source import MemorySource
from shoal.jit.identity import UnknownValueError, identity
from shoal.jit.kept_values import UnusableError
from shoal.runtime.durable import sync
from shoal.runtime.leftovers import Unlock, try_lock
from shoal.runtime.private import UntrustedError, make_private, open_private
from shoal.runtime.scheduler.tasks import Ref
from shoal.runtime.threads import parallel_map

#: Of the stages' own files.
FORMAT = 3
_MANIFEST = "manifest"


class StageCheckpoint:
    """One stage's folder, locked against other jobs."""

    def __init__(self, folder: Path, unlock: Unlock) -> None:
        self.folder, self._unlock = folder, unlock
        self._manifest = folder / _MANIFEST

    def load(self, submit: Callable[..., list[Ref]]) -> tuple[str, list[Summary]] | None:
        """The token and the summaries, if the stage is whole. Otherwise its folder is emptied."""
        if self._manifest.exists():
            problem = "is damaged or of another format"
            try:
                token, summaries = read_checkpoint(LocalPlace(self.folder), _MANIFEST, None, in_memory=True)
            except UnusableError as error:
                problem = str(error)
            else:
                reads = frozenset(read for summary in summaries for read in summary.reads)
                if reads and not submit(are_unchanged, reads)[0].result():
                    problem = "was made from a file that has changed since"
                else:
                    checks = [
                        submit(_is_whole, self.folder, summary)[0] for summary in summaries if summary.file
                    ]
                    if all([check.result() for check in checks]):  # noqa: C419 (none may still be running)
                        return token, summaries
            warn(f"the checkpoint {self.folder} {problem}, so its stage runs again")
        with writing(str(self.folder)):
            for file in self.folder.iterdir():
                if file.is_dir():  # the draft of a manifest
                    shutil.rmtree(file)
                else:
                    file.unlink()
        return None

    def commit(self, summaries: Sequence[Summary]) -> str:
        token = os.urandom(16).hex()
        with writing(str(self.folder)):
            parallel_map(_make_durable, [self.folder / summary.file for summary in summaries if summary.file])
            sync(self.folder)
        write_checkpoint(LocalPlace(self.folder), _MANIFEST, (token, list(summaries)))
        return token

    def release(self, remove: bool, owner: int) -> None:
        """The files of an unfinished stage are of no use, so they always go."""
        if os.getpid() == owner and (remove or not self._manifest.exists()):
            shutil.rmtree(self.folder, ignore_errors=True)
        self._unlock()


class StageCheckpoints:
    """Those of one job."""

    def __init__(self, folder: Path | str) -> None:
        self._folder = folder
        self._claimed: list[StageCheckpoint] = []
        self._digests: weakref.WeakKeyDictionary[Node, str] = weakref.WeakKeyDictionary()
        self._warned: set[str] = set()
        #: A job may have equal stages, and each needs its own folder.
        self._seen: Counter[str] = Counter()
        #: It has reached a stage that no earlier run finished.
        self._is_afresh = False

    def claim(self, flow: Flow, route: Router | None) -> StageCheckpoint | None:
        if not isinstance(root := self._folder, Path):
            raise InputError(
                f"a table's checkpoints need a folder that every machine has mounted, not {root}"
            )
        try:
            key = identity(FORMAT, _versions(), self._digest(flow.node), route, flow.layout)
        except UnknownValueError as error:
            self._warn_once(f"a stage and those after it keep no checkpoint: {error}")
            return None
        except _NotKept:
            return None
        self._seen[key] += 1
        folder = root / f"stage-{key[:40]}-{self._seen[key]}"
        with writing(f"checkpoints in {root}"):
            try:
                make_private(root, folder.name)
            except UntrustedError as error:
                self._warn_once(f"a stage and those after it keep no checkpoint: {error}")
                return None
            if not (self._is_afresh or (folder / _MANIFEST).exists()):
                self._is_afresh = True
                if any(map(_is_left_over, root.glob("stage-*"))):
                    warn(
                        f"{root} has checkpoints of other input, code, partition counts or jobs, so this job "
                        "goes on afresh; remove the stage-* folders if no job needs them"
                    )
            unlock = try_lock(folder)
        if unlock is None:  # an equal job is running
            return None
        self._claimed.append(StageCheckpoint(folder, unlock))
        return self._claimed[-1]

    def hand_over(self, checkpoint: StageCheckpoint, holder: object) -> None:
        self._claimed.remove(checkpoint)
        weakref.finalize(holder, checkpoint.release, True, os.getpid())

    def close(self, *, remove: bool) -> None:
        while self._claimed:
            self._claimed.pop().release(remove, os.getpid())

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)

    def _digest(self, root: Node) -> str:
        for node in postorder(root, self._digests.__contains__):
            if node not in self._digests:
                inputs = [self._digests[child] for child in node.inputs]
                self._digests[node] = identity(type(node).__name__, self._own(node), inputs)
        return self._digests[root]

    def _own(self, thing: Any) -> object:
        """Plain values for a node without its inputs, or for the origin of some Parts."""
        if isinstance(thing, Scan):
            source = thing.source
            rows = (
                source.table.select(thing.columns) if isinstance(source, MemorySource) else source.identity()
            )
            if rows is None:
                raise UnknownValueError(f"nothing shows whether {source.label} has changed")
            strings = sorted(source.kept_as_text), sorted(source.kept_as_codes)
            return rows, thing.columns, thing.comparisons, strings
        if isinstance(thing, Parts):
            # A user's function, or a limit, gives other rows if the same ones are cut or paired otherwise.
            return (
                self._origin(thing.origin),
                [recipe.step for recipe in thing.recipes[:1]],
                len(thing.recipes),
            )
        return thing.settings()

    def _origin(self, origin: object) -> object:
        if origin is None:
            raise _NotKept
        if isinstance(origin, Node):
            return self._digest(origin)
        return [self._origin(part) for part in origin] if isinstance(origin, list) else origin


class _NotKept(Exception):
    """The stage reads one that has no checkpoint."""


def _is_left_over(folder: Path) -> bool:
    """Earlier versions wrote `manifest.json`."""
    return any(folder.glob(f"{_MANIFEST}*")) and LocalPlace(folder).is_idle()


def _make_durable(file: Path) -> None:
    with suppress(PermissionError):  # some file systems have one mode for all files
        file.chmod(0o600)
    sync(file)


def _versions() -> tuple[str, ...]:
    """Buckets are hashes, which may differ between releases."""
    import duckdb

    return duckdb.__version__, pa.__version__, time_zone()


def _is_whole(folder: Path, summary: Summary) -> bool:
    try:
        with open_private(path := folder / str(summary.file)), pa.memory_map(os.fspath(path)) as file:
            return bool(file.size() == summary.bytes and zlib.crc32(file.read_buffer()) == summary.checksum)
    except (FileNotFoundError, UntrustedError):
        return False
