"""The one way to commit a file, and the one way to commit a folder. An output appears whole or not at all."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa

from shoal.formats.fs.drafts import SUCCESS, OverwritePolicy, Staging, Target, Winners
from shoal.formats.fs.local import LocalPlace
from shoal.formats.fs.local_drafts import LocalTarget
from shoal.formats.fs.paths import PathName, is_remote
from shoal.formats.fs.place import Place
from shoal.formats.fs.refusals import writing
from shoal.formats.fs.s3 import S3Place
from shoal.formats.fs.s3_drafts import S3Target
from shoal.runtime.durable import replacing_file


def place_at(path: PathName | Place) -> Place:
    if isinstance(path, Place):
        return path
    return S3Place.at(os.fsdecode(path)) if is_remote(path) else LocalPlace(Path(path))


def _target_at(path: PathName) -> Target:
    return (S3Target if is_remote(path) else LocalTarget)(os.fsdecode(path))


def output_exists(path: PathName) -> bool:
    """What a failed write has left does not count."""
    with writing(path):
        return _target_at(path).exists()


def make_parent(path: PathName) -> None:
    """Make the folders that will hold an output, where they are missing."""
    _target_at(path).make_parent()


def check_file(path: PathName) -> Target:
    """Refuse a place where no file can be put."""
    with writing(path):
        (target := _target_at(path)).check(folder=False)
    return target


def check_folder(path: PathName, policy: OverwritePolicy) -> Target:
    """Refuse a place where no folder can be put, or that holds a file which must not be lost."""
    with writing(path):
        (target := _target_at(path)).check(folder=True)
        policy.check(target.label, target.contents())
    return target


@contextmanager
def committing_file(path: PathName) -> Iterator[tuple[Staging, Callable[[str], None]]]:
    """Yields where attempts write their drafts, and a function that makes one of them the file."""
    target = check_file(path)
    with writing(path), target.staging(folder=False) as staging:
        yield staging, target.commit_file


@contextmanager
def committing_folder(
    path: PathName, policy: OverwritePolicy, seal: str = SUCCESS
) -> Iterator[tuple[Staging, Callable[[Winners], None]]]:
    """Yields where attempts write their drafts, and a function that makes some of them the folder.

    `policy` is checked now and again at the commit. A file called `seal` is the last to appear.
    """
    target = check_folder(path, policy)
    with writing(path), target.staging(folder=True) as staging:
        yield staging, partial(target.commit_folder, policy=policy, seal=seal)


@contextmanager
def writing_file(path: PathName) -> Iterator[pa.NativeFile]:
    """Yields a stream whose bytes become the file if the block ends well."""
    with committing_file(path) as (staging, commit):
        with staging.create("draft") as file:
            yield file
        commit("draft")


def has_local_drafts(path: PathName) -> bool:
    return not is_remote(path)


@contextmanager
def local_draft(path: PathName) -> Iterator[Path]:
    """As `writing_file`, for a library that must open the file itself. It needs `has_local_drafts`."""
    with writing(path):
        (target := LocalTarget(os.fsdecode(path))).check(folder=False)
        with replacing_file(target.path) as draft:
            yield draft
