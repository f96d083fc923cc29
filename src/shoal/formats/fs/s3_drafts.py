"""Outputs in a bucket, which has no rename. Drafts are uploaded to a hidden folder, and copied into place.

A folder's objects cannot be replaced at once. While they are mixed, the folder holds `_INCOMPLETE`, and the
drafts are kept, since they are then the only whole output. Writers take turns at that step.
"""

import os
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from shoal.errors import ShoalError
from shoal.formats.fs.drafts import SUCCESS, OverwritePolicy, Staging, Target, Winners
from shoal.formats.fs.refusals import writing
from shoal.formats.fs.s3 import S3Place
from shoal.runtime.cancellation import check_cancelled, interruptible, start_thread
from shoal.runtime.events import report
from shoal.runtime.threads import parallel_map

if TYPE_CHECKING:
    from pyarrow.fs import FileInfo

#: How the names of folders of drafts, and of leases, start.
DRAFT = "_shoal-"
#: The object that marks a folder while it is replaced. Each line has a draft and the name that it gets.
INCOMPLETE = "_INCOMPLETE"
#: An object among the drafts that exists for as long as attempts are taken.
_PERMIT = "_open"
_LEASE = ".lease"
_LEASE_SECONDS = 60
_GIVEN_UP = "the output is finished or given up, or another job has written the folder meanwhile"


@dataclass(frozen=True)
class _S3Staging:
    label: str
    folder: S3Place

    @contextmanager
    def create(self, name: str) -> Iterator[pa.NativeFile]:
        draft = self.folder / name
        with writing(self.label):
            with draft.uploading() as file:
                yield file
            # Asked last: either the driver's sweep comes after the upload, or the permit is gone by now.
            if not (self.folder / _PERMIT).info():
                draft.discard()
                raise ShoalError(f"cannot write {self.label}: {_GIVEN_UP}")


class S3Target(Target):
    def __init__(self, label: str) -> None:
        super().__init__(label)
        self._place = S3Place.at(label)
        self._is_mixed = False

    def check(self, *, folder: bool) -> None:
        place = self._place
        found = place.info()
        if found is None and place.bucket_is_missing():
            raise self.refusal(f"there is no bucket {place.bucket.key}")
        if found and found.is_file == folder:
            raise self.refusal(f"it exists and is not a {'folder' if folder else 'file'}")
        if folder and place == place.bucket:
            raise self.refusal("that would replace the whole bucket; name a folder in it")

    def make_parent(self) -> None:
        """A bucket has no folders to make."""

    def contents(self) -> list[str]:
        return self._without_leftovers(self._place.names())

    def _without_leftovers(self, names: list[str]) -> list[str]:
        left = {INCOMPLETE, *self._half_copied()} if INCOMPLETE in names else ()
        return [name for name in names if name not in left and not name.startswith(DRAFT)]

    def _half_copied(self) -> set[str]:
        """The names that a writer which stopped was about to replace, with its user's consent."""
        try:
            lines = (self._place / INCOMPLETE).read_private().decode(errors="replace").splitlines()
        except FileNotFoundError:
            return set()
        return {line.partition(" ")[2].partition("/")[0] for line in lines} - {""}

    def exists(self) -> bool:
        """An empty folder does not count, since PyArrow leaves one whenever it deletes."""
        found = self._place.info()
        return bool(found and (found.is_file or self.contents()))

    @contextmanager
    def staging(self, *, folder: bool) -> Iterator[Staging]:
        self._drafts = (self._place if folder else self._place.parent) / f"{DRAFT}{os.urandom(8).hex()}"
        try:
            (self._drafts / _PERMIT).put()
            yield _S3Staging(self.label, self._drafts)
        finally:
            with suppress(OSError):
                (self._drafts / _PERMIT).remove_file()
                if not self._is_mixed:
                    self._drafts.remove_folder()

    def _sizes(self, drafts: list[str]) -> dict[str, int]:
        sizes = {entry.base_name: entry.size for entry in self._drafts.entries()}
        if not sizes.keys() >= {_PERMIT, *drafts}:
            raise ShoalError(f"cannot write {self.label}: {_GIVEN_UP}")
        return sizes

    def commit_file(self, draft: str) -> None:
        size = self._sizes([draft])[draft]
        report("putting in place")
        interruptible(lambda: (self._drafts / draft).copy_to(self._place, size))

    def commit_folder(self, winners: Winners, policy: OverwritePolicy, seal: str) -> None:
        folder, marker = self._place, self._place / INCOMPLETE
        plan = "".join(f"{self._drafts.name}/{draft} {name}\n" for draft, name in winners).encode()

        def copy(winner: tuple[str, str]) -> None:
            (self._drafts / winner[0]).copy_to(folder / winner[1], sizes[winner[0]])

        report("putting in place")
        with _lease(folder / f"{self._drafts.name}{_LEASE}"):
            # Only what is listed here is removed, so an object that arrives later stays.
            old = [entry for entry in folder.entries() if not entry.base_name.startswith(self._drafts.name)]
            names = [entry.base_name for entry in old]
            contents = self._without_leftovers(names)
            policy.check(self.label, contents)
            sizes = self._sizes([draft for draft, _ in winners])
            # The new marker will not list what an earlier writer left, so that goes first.
            left = {name for name in names if not name.startswith(DRAFT)} - {INCOMPLETE, *contents}
            parallel_map(partial(_remove, folder), [entry for entry in old if entry.base_name in left])
            marker.put(plan)
            self._is_mixed = True
            for name in {seal, SUCCESS}.intersection(contents):
                (folder / name).remove_file()
            # Once its drafts are gone, a writer that has slept through its lease can copy no more.
            for entry in old:
                if not entry.is_file and entry.base_name not in left:
                    _remove(folder, entry)
            stale = {entry.base_name for entry in old if entry.is_file} - {
                INCOMPLETE,
                *(name for _, name in winners),
            }
            parallel_map(S3Place.remove_file, [folder / name for name in stale])
            parallel_map(copy, [winner for winner in winners if winner[1] != seal])
            try:
                marker.remove_file()
                parallel_map(copy, [winner for winner in winners if winner[1] == seal])
            except BaseException:
                with suppress(OSError):
                    marker.put(plan)
                raise
            self._is_mixed = False


def _remove(folder: S3Place, entry: "FileInfo") -> None:
    if entry.is_file:
        (folder / entry.base_name).remove_file()
    else:
        folder.store.delete_dir(entry.path)


@contextmanager
def _lease(lease: S3Place) -> Iterator[None]:
    """Wait until no other writer holds a lease in the folder. A killed writer's lease runs out."""
    ended = threading.Event()

    def renew() -> None:
        while not ended.wait(_LEASE_SECONDS / 6):
            with suppress(OSError):
                lease.put()

    renewer = None
    try:
        while not _is_only_lease(lease):
            lease.remove_file()
            check_cancelled()
            time.sleep(random.SystemRandom().uniform(0.1, 1))
        renewer = start_thread(renew)
        yield
    finally:
        ended.set()
        if renewer:
            renewer.join()
        lease.discard()


def _is_only_lease(lease: S3Place) -> bool:
    """Each writes before it lists, so of two writers at least one sees the other. Times are the server's."""
    lease.put()
    leases = (entry for entry in lease.parent.entries() if entry.base_name.startswith(DRAFT))
    renewed = {entry.base_name: entry.mtime_ns / 1e9 for entry in leases if entry.base_name.endswith(_LEASE)}
    now = renewed.pop(lease.name, None)
    return now is not None and all(now - then > _LEASE_SECONDS for then in renewed.values())
