"""Folders and globs, on a disk and in a bucket."""

import glob
import os
import re
from collections.abc import Hashable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Protocol

from shoal.errors import InputError
from shoal.formats.fs.input_file import InputFile, S3File, reporting_damage
from shoal.formats.fs.local_drafts import recover
from shoal.formats.fs.paths import SCHEME, absolute, is_remote
from shoal.formats.fs.s3 import S3Place
from shoal.formats.fs.s3_drafts import DRAFT, INCOMPLETE

WILDCARD = re.compile(r"[*?[]")


class Tree(Protocol):
    def exists(self, path: str) -> bool: ...

    def is_folder(self, path: str) -> bool: ...

    def names_in(self, folder: str) -> list[str]: ...

    def matches(self, pattern: str) -> list[str]: ...

    def identity(self, path: str) -> Hashable | None:
        """Equal for all names of one file or folder. It may be None if there is none."""

    def ancestors(self, path: str) -> set[Hashable]:
        """The identities of the folders that hold it, at any depth."""

    def resolved(self, path: str) -> str:
        """The absolute name, with links followed."""

    def is_root(self, folder: str) -> bool:
        """Whether no folder holds this resolved one."""

    def open(self, path: str) -> InputFile: ...

    def version(self, path: str) -> object:
        """Changes whenever the file's bytes may have."""


def tree_of(path: str) -> Tree:
    return S3Tree() if is_remote(path) else LocalTree()


class LocalTree:
    def __init__(self) -> None:
        self._lineages: dict[str, set[Hashable]] = {}

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def is_folder(self, path: str) -> bool:
        if not os.path.exists(path):
            recover(path)
        return os.path.isdir(path)

    def names_in(self, folder: str) -> list[str]:
        try:
            return os.listdir(folder)
        except OSError as error:
            raise InputError(f"cannot read the folder {folder}: {error.strerror}") from None

    def matches(self, pattern: str) -> list[str]:
        return glob.glob(pattern, recursive=True)

    def identity(self, path: str) -> Hashable | None:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return None
        return status.st_dev, status.st_ino

    def ancestors(self, path: str) -> set[Hashable]:
        """Those of a link are its own and its target's."""
        folder, name = os.path.split(path.rstrip(os.sep))
        found = set() if name in ("", ".", "..") else self._lineage(folder)
        if not found or os.path.islink(os.path.join(folder, name)):
            return found | self._lineage(os.path.dirname(os.path.realpath(path)))
        return found

    def resolved(self, path: str) -> str:
        return os.path.realpath(absolute(path))

    def is_root(self, folder: str) -> bool:
        return os.path.dirname(folder) == folder

    def open(self, path: str) -> InputFile:
        return InputFile(path)

    def version(self, path: str) -> object:
        # A copy can be given the old modification time, but not the old time of change.
        status = os.stat(path)
        return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _lineage(self, folder: str) -> set[Hashable]:
        if folder not in self._lineages:
            real = PurePath(os.path.realpath(folder))
            self._lineages[folder] = {self.identity(str(holder)) for holder in (real, *real.parents)} - {None}
        return self._lineages[folder]


class S3Tree:
    """It remembers what it has listed, so each look at a bucket takes a new one."""

    def __init__(self) -> None:
        #: True for a folder, False for an object, None for neither.
        self._kinds: dict[str, bool | None] = {}
        self._names: dict[str, list[str]] = {}

    def _kind(self, url: str) -> bool | None:
        place = S3Place.at(url)
        if place.url not in self._kinds:
            with reporting_damage(url):
                found = place.info()
                if found is None and place.bucket_is_missing():
                    raise InputError(f"cannot read {url}: there is no bucket {place.bucket.key}")
            self._kinds[place.url] = found and not found.is_file
        return self._kinds[place.url]

    def exists(self, path: str) -> bool:
        return self._kind(path) is not None

    def is_folder(self, path: str) -> bool:
        return bool(self._kind(path))

    def names_in(self, folder: str) -> list[str]:
        place = S3Place.at(folder)
        if place.url not in self._names:
            with reporting_damage(folder):
                entries = [entry for entry in place.entries() if not entry.base_name.startswith(DRAFT)]
            names = [entry.base_name for entry in entries]
            if INCOMPLETE in names:
                raise InputError(
                    f"{place.url}/ is incomplete: a job is replacing its parts, or stopped while it did"
                )
            if len(set(names)) < len(names):
                raise InputError(f"{place / max(names, key=names.count)} is an object and a folder too")
            self._kinds |= {(place / entry.base_name).url: not entry.is_file for entry in entries}
            self._names[place.url] = names
        return self._names[place.url]

    def matches(self, pattern: str) -> list[str]:
        steps = S3Place.at(pattern).key.split("/")
        fixed = next(at for at, step in enumerate(steps) if WILDCARD.search(step))
        found = self._below(SCHEME + "/".join(steps[:fixed]), steps[fixed:])
        return [f"{url}/" for url in found if self.is_folder(url)] if pattern.endswith("/") else list(found)

    def identity(self, path: str) -> Hashable | None:
        return PurePath(S3Place.at(path).key)

    def ancestors(self, path: str) -> set[Hashable]:
        return set(PurePath(S3Place.at(path).key).parents)

    def resolved(self, path: str) -> str:
        return path

    def is_root(self, folder: str) -> bool:
        return "/" not in folder.removeprefix(SCHEME)

    def open(self, path: str) -> InputFile:
        return S3File(path)

    def version(self, path: str) -> object:
        return S3File(path).identity()

    def _below(self, url: str, steps: Sequence[str]) -> Iterator[str]:
        """As `glob` does it: `**` is any number of folders, and no wildcard matches a leading dot."""
        if not steps:
            yield url
        elif self.is_folder(url):
            step = steps[0]
            if step == "**":
                yield from self._below(url, steps[1:])
            for name in self.names_in(url):
                if fnmatchcase(name, step) and (step.startswith(".") or not name.startswith(".")):
                    child = f"{url}/{name}"
                    yield from self._below(
                        child, steps if step == "**" and self.is_folder(child) else steps[1:]
                    )
