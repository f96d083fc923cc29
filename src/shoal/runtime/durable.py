"""Local files that are old or whole after a power cut: synced, then renamed, and then their folder synced."""

import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from shoal.runtime.cancellation import interruptible
from shoal.runtime.leftovers import drafts_folder


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    interruptible(lambda: _sync(path))


def _sync(path: Path) -> None:
    try:
        handle = os.open(path, os.O_RDONLY)
    except PermissionError:  # a folder may take files from users who cannot list it
        os.sync()
        return
    try:
        os.fsync(handle)
        if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, fsync stops at the drive's cache
            fcntl.fcntl(handle, fcntl.F_FULLFSYNC)
    except OSError as error:
        # Some file systems cannot sync a folder. Any other error means that data was not written.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOTTY, errno.ENOSYS):
            raise
    finally:
        os.close(handle)


def make_folder(folder: Path, mode: int = 0o777) -> None:
    """Make a folder and its parents, where they are missing. `mode` is for the folder itself."""
    if not folder.is_dir():
        if not folder.parent.exists():
            make_folder(folder.parent)
        folder.mkdir(mode, exist_ok=True)
        sync(folder.parent)


def drafts_beside(target: Path) -> AbstractContextManager[Path]:
    """A folder for drafts, closed to those who cannot read the output that they replace."""
    mode = 0o777
    with suppress(FileNotFoundError):
        old = target.stat()
        is_for_our_group = old.st_mode & stat.S_IRGRP and old.st_gid == os.getegid()
        mode = 0o777 if old.st_mode & stat.S_IROTH else 0o770 if is_for_our_group else 0o700
    return drafts_folder(target, mode)


def inherit_permissions(target: Path, draft: Path) -> None:
    """A private output stays private when it is replaced."""
    try:
        old = target.stat()
    except FileNotFoundError:
        return
    mode = stat.S_IMODE(old.st_mode)
    if draft.stat().st_gid != old.st_gid:
        try:
            os.chown(draft, -1, old.st_gid)
        except OSError:  # the new group gets no more than everybody has
            mode &= ~0o070 | (mode & 0o007) << 3
    if stat.S_IMODE(draft.stat().st_mode) != mode:
        draft.chmod(mode)


def commit_file(draft: Path, target: Path, *, private: bool = False) -> None:
    """Rename `draft` to `target`. With `private`, only this user can read it."""
    if not private:
        inherit_permissions(target, draft)
    sync(draft)
    draft.replace(target)
    sync(target.parent)


@contextmanager
def replacing_file(target: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield an empty file that takes the place of `target` if the block ends well."""
    with drafts_beside(target) as drafts:
        (draft := drafts / "draft").touch(0o600 if private else 0o666)
        yield draft
        commit_file(draft, target, private=private)
