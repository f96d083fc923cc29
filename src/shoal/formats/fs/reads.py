"""Which files some work has read, so that its result is not used again once they have changed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import xxhash

from shoal.errors import InputError
from shoal.formats.fs.paths import absolute, is_remote

#: A path, glob or folder, and the version of the files that it stood for.
Read = tuple[str, str]

_recorded: ContextVar[set[Read] | None] = ContextVar("reads", default=None)


@contextmanager
def recording() -> Iterator[set[Read]]:
    """Collects what is read in the block."""
    reads: set[Read] = set()
    token = _recorded.set(reads)
    try:
        yield reads
    finally:
        _recorded.reset(token)


def note_read(path: str) -> None:
    """Call it before the path is read. It counts even if there is nothing there, as something may appear."""
    if _recorded.get() is not None:
        path = absolute(path if os.path.lexists(path) else os.path.expanduser(path))
        note_reads([(path, _version(path))])


def note_reads(reads: Iterable[Read]) -> None:
    """For what was read on this work's behalf, in another process."""
    if (recorded := _recorded.get()) is not None:
        recorded.update(reads)


def are_unchanged(reads: Iterable[Read]) -> bool:
    return all(_version(path) == version for path, version in reads)


def _version(path: str) -> str:
    from shoal.formats.columnar.lakes import Lakes
    from shoal.formats.fs.files import expand
    from shoal.formats.fs.input_file import S3File
    from shoal.formats.fs.trees import tree_of

    def version(name: str) -> object:
        if is_remote(name):
            return S3File(name).identity()
        # A copy can be given the old modification time, but not the old time of change.
        status = os.stat(name)
        return name, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    try:
        tree, lakes = tree_of(path), Lakes()
        found = lakes.live(expand(path, tree), tree)
        versions = [version(name) for name, entry in found if not (entry and entry.contents)]
        return xxhash.xxh3_128_hexdigest(ascii([*versions, *lakes.versions]).encode())
    except (InputError, OSError, ValueError):
        return "unreadable"
