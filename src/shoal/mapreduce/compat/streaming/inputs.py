"""The files that Hadoop's FileInputFormat would read."""

import os
from collections.abc import Iterator, Sequence

from shoal.errors import InputError
from shoal.formats.fs.files import find_files
from shoal.formats.fs.input_file import InputFile
from shoal.formats.fs.trees import LocalTree, Tree, tree_of
from shoal.formats.unread import refuse_container
from shoal.mapreduce.compat.streaming.arguments import LaunchError, without_scheme
from shoal.mapreduce.compat.streaming.globs import has_wildcard, matches, split_at_commas
from shoal.mapreduce.compat.streaming.properties import RECURSIVE, Subfolders

_UNREAD_ENDINGS = (".deflate", ".snappy", ".lz4", ".lzo", ".lzo_deflate")


def input_files(lists: Sequence[str], subfolders: Subfolders) -> list[InputFile]:
    """There are none if the paths are those of empty folders."""
    try:
        names = [name for listed in lists for name in _listed_files(listed, subfolders)]
        files = find_files(names) if names else []
        for file in files:
            refuse_container(file)
            if file.label.endswith(_UNREAD_ENDINGS):
                raise InputError(f"cannot unpack {file.label}: input can be gzip, bzip2 or zstd")
    except InputError as error:
        raise LaunchError(str(error)) from None
    return files


def _listed_files(listed: str, subfolders: Subfolders) -> list[str]:
    try:
        paths = [without_scheme(path) for path in split_at_commas(listed) if path]
        return [name for path in paths for name in _files_matching(path, subfolders)]
    except InputError:
        if not os.path.lexists(listed):
            raise
        # Hadoop would refuse it, so it can only mean the file whose name looks like a glob or a list.
        return list(_files_at(listed, LocalTree(), subfolders))


def _files_matching(pattern: str, subfolders: Subfolders) -> list[str]:
    tree = tree_of(pattern)
    found = list(matches(pattern if os.path.lexists(pattern) else os.path.expanduser(pattern), tree))
    if has_wildcard(pattern):
        if not (found := [path for path in found if not _is_hidden(os.path.basename(path))]):
            raise InputError(f"no file matches {pattern}")
    elif not found and pattern != "-":
        raise InputError(f"cannot read {pattern}: there is no such file or folder")
    return [name for path in found or [pattern] for name in _files_at(path, tree, subfolders)]


def _files_at(path: str, tree: Tree, subfolders: Subfolders) -> Iterator[str]:
    if not tree.is_folder(path):
        yield path
        return
    for name in sorted(name for name in tree.names_in(path) if not _is_hidden(name)):
        child = os.path.join(path, name)
        if subfolders == "read" or not tree.is_folder(child):
            yield from _files_at(child, tree, subfolders)
        elif subfolders == "refuse":
            raise InputError(f"{child} is a folder inside the input, and {RECURSIVE} is false")


def _is_hidden(name: str) -> bool:
    return name.startswith(("_", "."))
