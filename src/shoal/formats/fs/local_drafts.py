"""Outputs on a disk. Drafts are written in a hidden folder beside the output, synced, and renamed.

A folder that is not empty is exchanged with the new one in one system call. Where the file system cannot do
that, the old folder is first renamed to a backup, which anybody puts back who finds the folder missing. That
needs no lock: a writer that is still alive just finds the old folder in its way again.
"""

import ctypes
import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from shoal.formats.fs.drafts import OverwritePolicy, Staging, Target, UnsharedError, Winners
from shoal.formats.fs.local import LocalPlace
from shoal.formats.fs.paths import PathName, looks_remote
from shoal.formats.fs.refusals import UNSHARED, writing
from shoal.runtime.durable import commit_file, drafts_beside, inherit_permissions, make_folder, sync
from shoal.runtime.leftovers import hidden_stem
from shoal.runtime.working_dir import warn_if_temporary

_NOT_EMPTY = (errno.ENOTEMPTY, errno.EEXIST)
_AT_FDCWD = -100
#: RENAME_EXCHANGE on Linux, and RENAME_SWAP on macOS.
_EXCHANGE = 2


@dataclass(frozen=True)
class _LocalStaging:
    label: str
    folder: Path

    @contextmanager
    def create(self, name: str) -> Iterator[pa.NativeFile]:
        with writing(self.label):
            if not self.folder.is_dir():
                raise UnsharedError(
                    f"cannot write {self.label}: a worker cannot see its folder; {UNSHARED}, or s3://"
                )
            with pa.OSFile(os.fsencode(self.folder / name), "wb") as file:
                yield file
            sync(self.folder / name)  # only the machine that wrote the bytes can flush them


class LocalTarget(Target):
    def __init__(self, label: str) -> None:
        super().__init__(label)
        #: With links followed.
        self.path = Path(os.path.realpath(label))
        recover(self.path)

    def check(self, *, folder: bool) -> None:
        path = self.path
        if looks_remote(self.label):
            raise self.refusal("it is not a local path, or an s3:// URL given as a string")
        if not path.parent.is_dir():
            raise self.refusal(f"there is no folder {path.parent}")
        if path.exists() and not (path.is_dir() if folder else path.is_file()):
            raise self.refusal(f"it exists and is not a {'folder' if folder else 'file'}")
        if Path.cwd().is_relative_to(path):
            raise self.refusal("that would replace the working folder")
        if folder and os.path.ismount(path):
            raise self.refusal("a mount point cannot be replaced; name a folder in it")
        if not os.access(path.parent, os.W_OK):
            raise self.refusal(f"the folder {path.parent} is read-only")
        if path.exists() and not os.access(path, os.W_OK):
            raise self.refusal("it is read-only")
        warn_if_temporary(self.label, path)

    def make_parent(self) -> None:
        if looks_remote(self.label):
            raise self.refusal("it is not a local path or s3://")
        try:
            make_folder(Path(os.path.abspath(self.label)).parent)
        except OSError as error:
            raise self.refusal(str(error.strerror)) from None

    def contents(self) -> list[str]:
        return LocalPlace(self.path).names()

    def exists(self) -> bool:
        return os.path.lexists(self.label)

    @contextmanager
    def staging(self, *, folder: bool) -> Iterator[Staging]:
        with drafts_beside(self.path) as drafts:
            self._attempts = attempts = drafts / "attempts"
            attempts.mkdir()
            try:
                yield _LocalStaging(self.label, attempts)
            finally:
                # Under another name, the folder is out of reach of attempts that are still running.
                with suppress(OSError):
                    attempts.rename(drafts / "losers")

    def commit_file(self, draft: str) -> None:
        commit_file(self._attempts / draft, self.path)

    def commit_folder(self, winners: Winners, policy: OverwritePolicy, seal: str) -> None:
        (new := self._attempts.with_name("new")).mkdir()
        folders = sorted({new / parent for _, name in winners for parent in Path(name).parents} - {new})
        for folder in folders:
            folder.mkdir()
        for draft, name in sorted(winners, key=lambda winner: winner[1] == seal):
            (self._attempts / draft).rename(new / name)
        inherit_permissions(self.path, new)
        for folder in (*folders, new):
            sync(folder)
        try:
            # The system refuses this rename unless the folder is missing or empty, so it can lose nothing.
            while not _rename_unless_filled(new, self.path):
                if not (names := self.contents()):
                    _remove_if_empty(self.path)  # some file systems rename over no folder at all
                    continue
                policy.check(self.label, names)
                if old := self._replace_with(new):
                    self._rescue(old, policy)
                    break
        except BaseException:
            recover(self.path)
            raise
        sync(self.path.parent)
        with suppress(OSError):
            _backup_of(self.path).rename(new.with_name("old"))

    def _replace_with(self, new: Path) -> Path | None:
        """Returns where the old folder now is, or None if another writer came in between."""
        if _exchange(new, self.path):
            return new
        backup = _backup_of(self.path)
        with suppress(FileNotFoundError):
            if _rename_unless_filled(self.path, backup):
                return backup if _rename_unless_filled(new, self.path) else None
            # An earlier writer left it. It is removed with the drafts, so half of it is never put back.
            backup.rename(new.with_name(os.urandom(8).hex()))
        return None

    def _rescue(self, old: Path, policy: OverwritePolicy) -> None:
        """Move the files that arrived between the last check and the rename into the new folder."""
        for name in policy.protected(LocalPlace(old).names()):
            is_taken = os.path.lexists(self.path / name)
            (old / name).rename(self.path / (f"{name}.{os.urandom(4).hex()}" if is_taken else name))
            sync(self.path)


def recover(path: PathName) -> None:
    """Put a folder back if its writer stopped between the two renames that replace it."""
    with suppress(OSError, ValueError):
        folder = Path(os.path.realpath(path))
        _backup_of(folder).rename(folder)


def _backup_of(folder: Path) -> Path:
    return folder.parent / f"{hidden_stem(folder.name)}.old"


def _rename_unless_filled(folder: Path, target: Path) -> bool:
    try:
        folder.rename(target)
    except OSError as error:
        if error.errno not in _NOT_EMPTY:
            raise
        return False
    return True


def _remove_if_empty(folder: Path) -> None:
    try:
        folder.rmdir()
    except OSError as error:
        if error.errno not in (errno.ENOENT, *_NOT_EMPTY):
            raise


def _exchange(first: Path, second: Path) -> bool:
    """Exchange two names at once. After a failure nothing has changed, and a rename will tell any cause."""
    libc, one, other = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        return not libc.renameat2(_AT_FDCWD, one, _AT_FDCWD, other, _EXCHANGE)
    return hasattr(libc, "renamex_np") and not libc.renamex_np(one, other, _EXCHANGE)
