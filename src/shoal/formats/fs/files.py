"""From paths, URLs, globs, folders and pipes to files."""

import os
import stat
import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate

from shoal.errors import InputError
from shoal.formats.columnar.lakes import Lakes
from shoal.formats.fs.input_file import DeltaFile, InputFile, S3File, spool
from shoal.formats.fs.listing import expand
from shoal.formats.fs.paths import PathName, absolute, is_remote, looks_remote
from shoal.formats.fs.reads import note_read
from shoal.formats.fs.trees import WILDCARD, LocalTree, S3Tree
from shoal.runtime.threads import parallel_map


def find_files(paths: PathName | Sequence[PathName]) -> list[InputFile]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not isinstance(listed, Sequence) or not all(isinstance(path, str | os.PathLike) for path in listed):
        raise InputError(f"expected a path or a list of paths, not {type(paths).__name__}")
    if not listed:
        raise InputError("the list of files to read is empty")
    for path in listed:
        note_read(os.fsdecode(path))
    lakes = Lakes()
    files = [
        file
        for path in map(os.fsdecode, listed)
        for file in _named(path, (_objects_at if is_remote(path) else _files_at)(path, lakes))
    ]
    if not files:
        raise InputError(
            f"{lakes.dead or os.fsdecode(listed[0])} is not a live file of its Delta table, so it may hold "
            "deleted rows; read the table's folder"
        )
    *befores, total = accumulate((file.size for file in files), initial=0)
    for file, before in zip(files, befores, strict=True):
        file.share = before, total
    return files


def _named(path: str, files: list[InputFile]) -> list[InputFile]:
    if not WILDCARD.search(path):
        for file in files:
            file.named_by = absolute(os.path.expanduser(path))
    return files


def paths_of(files: Sequence[InputFile]) -> frozenset[str]:
    """The files, and the folders by which they were named, for `Source.read_from`."""
    return frozenset(path for file in files if file.is_shared for path in (file.path, file.named_by))


def file_if_there(path: str) -> InputFile | None:
    note_read(path)
    if is_remote(path):
        return S3File(path) if S3Tree().exists(path) else None
    return InputFile(path) if os.path.isfile(path) else None


def _files_at(path: str, lakes: Lakes) -> list[InputFile]:
    if path == "-":
        if sys.stdin is None:
            raise InputError("cannot read standard input: it is closed")
        return [spool("standard input", sys.stdin.buffer)]
    if "\0" in path or looks_remote(path):
        raise InputError(
            f"cannot read {path!r}: it is not the path of a local file, or an s3:// URL as a string"
        )
    path = path if os.path.lexists(path) else os.path.expanduser(path)
    tree = LocalTree()
    return [_opened(_open, found) for found in lakes.live(expand(path, tree), tree)]


def _objects_at(url: str, lakes: Lakes) -> list[InputFile]:
    urls = expand(url, tree := S3Tree())
    files: list[InputFile] = parallel_map(partial(_opened, S3File), lakes.live(urls, tree))
    # Parts are replaced one by one, so a list from before could pick only some of the new ones.
    if urls != [url] and expand(url, S3Tree()) != urls:
        raise InputError(f"{url} has changed while it was opened; read it again")
    return files


def _opened(open_file: Callable[[str], InputFile], found: tuple[str, DeltaFile | None]) -> InputFile:
    name, entry = found
    file = InputFile(name, entry.contents) if entry and entry.contents else open_file(name)
    file.delta = entry
    return file


def _open(path: str) -> InputFile:
    try:
        if stat.S_ISREG(os.stat(path).st_mode):
            return InputFile(path)
        with open(path, "rb") as pipe:
            return spool(path, pipe)
    except OSError as error:
        raise InputError(f"cannot read {path}: {str(error.strerror).lower()}") from None
