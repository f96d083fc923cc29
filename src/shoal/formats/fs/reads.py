"""Which files some work has read, so that its result is not used again once they have changed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import xxhash

from shoal.errors import InputError
from shoal.formats.fs.paths import absolute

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
    # These import PyArrow, which a task that reads no file does not need.
    from shoal.formats.columnar.lakes import Lakes
    from shoal.formats.fs.listing import expand
    from shoal.formats.fs.trees import tree_of

    try:
        tree, lakes = tree_of(path), Lakes()
        found = lakes.live(expand(path, tree), tree)
        versions = [tree.version(name) for name, entry in found if not (entry and entry.contents)]
        return xxhash.xxh3_128_hexdigest(ascii([*versions, *lakes.versions]).encode())
    except (InputError, OSError, ValueError):
        return "unreadable"
