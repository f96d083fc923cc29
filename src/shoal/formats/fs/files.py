"""From paths, URLs, globs, folders and pipes to files."""

import os
import stat
import sys
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING

from shoal.errors import InputError
from shoal.formats.columnar.lakes import DELTA_LOG, STREAM_LOG, Lakes, committed_by_stream, is_delta_table
from shoal.formats.fs.input_file import InputFile, S3File, spool
from shoal.formats.fs.paths import PathName, absolute, is_remote, looks_remote
from shoal.formats.fs.reads import note_read
from shoal.formats.fs.trees import WILDCARD, LocalTree, S3Tree, Tree
from shoal.runtime.threads import parallel_map

if TYPE_CHECKING:
    from shoal.formats.columnar.delta import DeltaFile

#: The file that marks a folder as a saved graph.
MANIFEST = "shoal-graph.json"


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
    return [_opened(_open, it) for it in lakes.live(expand(path, tree), tree)]


def _objects_at(url: str, lakes: Lakes) -> list[InputFile]:
    urls = expand(url, tree := S3Tree())
    files: list[InputFile] = parallel_map(partial(_opened, S3File), lakes.live(urls, tree))
    # Parts are replaced one by one, so a list from before could pick only some of the new ones.
    if urls != [url] and expand(url, S3Tree()) != urls:
        raise InputError(f"{url} has changed while it was opened; read it again")
    return files


def _opened(open_file: Callable[[str], InputFile], found: "tuple[str, DeltaFile | None]") -> InputFile:
    name, entry = found
    file = InputFile(name, entry.contents) if entry and entry.contents else open_file(name)
    file.delta = entry
    return file


def expand(path: str, tree: Tree) -> list[str]:
    """The files that a path stands for. The name of a Delta table's log stands for its folder."""
    if tree.is_folder(path):
        if parts := _parts_in(path, tree):
            return parts
        raise InputError(f"the folder {path} has no files to read")
    if not WILDCARD.search(path) or tree.exists(path):
        return [path]
    # Unfinished outputs lie in hidden folders, so a hidden name counts only where the pattern asks for it.
    asked = [step for step in path.split("/") if not _is_part(step)]
    matches = [it for it in sorted(tree.matches(path)) if _hides_only(asked, it)]
    # `**` matches a folder and also the files in it.
    names = dict.fromkeys(name for it in matches for name in _files_under(it, tree))
    if not names:
        raise InputError(f"no file matches {path}")
    return list(names)


def _is_part(path: str) -> bool:
    name = os.path.basename(path)
    # As in Spark, `_key=1` is a Hive folder.
    return not name.startswith(".") and (not name.startswith("_") or "=" in name)


def _hides_only(asked: Sequence[str], path: str) -> bool:
    hidden = (step for step in path.split("/") if not _is_part(step))
    return all(any(fnmatchcase(step, pattern) for pattern in asked) for step in hidden)


def _files_under(path: str, tree: Tree) -> list[str]:
    return _parts_in(path, tree) if tree.is_folder(path) else [path]


def _parts_in(folder: str, tree: Tree) -> list[str]:
    names = sorted(tree.names_in(folder))
    if MANIFEST in names:
        raise InputError(
            f"{folder} is a saved graph: it opens only as a graph, alone and by its own name, "
            "not as a table or among other files"
        )
    if is_delta_table(folder, names, tree):
        return [os.path.join(folder, DELTA_LOG)]
    parts = [
        part for name in names if _is_part(name) for part in _files_under(os.path.join(folder, name), tree)
    ]
    return committed_by_stream(folder, parts, tree) if STREAM_LOG in names else parts


def _open(path: str) -> InputFile:
    try:
        if stat.S_ISREG(os.stat(path).st_mode):
            return InputFile(path)
        with open(path, "rb") as pipe:
            return spool(path, pipe)
    except OSError as error:
        raise InputError(f"cannot read {path}: {str(error.strerror).lower()}") from None
