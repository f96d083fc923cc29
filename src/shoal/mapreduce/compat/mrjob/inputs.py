"""The files that mrjob's local runner would read."""

import glob
import os
import re
from collections.abc import Iterator, Sequence

from shoal.formats.fs.files import find_files
from shoal.formats.fs.input_file import InputFile
from shoal.formats.fs.paths import looks_remote
from shoal.formats.fs.trees import LocalTree


def input_files(patterns: Sequence[str]) -> list[InputFile]:
    """`**` is no more than `*`, and all files in a folder count, whatever their names. There may be none."""
    names: list[str] = []
    for pattern in patterns:
        found = [] if pattern == "-" or looks_remote(pattern) else sorted(glob.glob(pattern))
        if not (found or looks_remote(pattern) or os.path.lexists(pattern)):
            pattern = re.sub(r"\*+", "*", pattern)  # `find_files` would search every depth
        names += [name for path in found for name in _files_at(path)] if found else [pattern]
    return find_files(names) if names else []


def _files_at(path: str) -> Iterator[str]:
    if os.path.isdir(path):
        for name in sorted(LocalTree().names_in(path)):
            yield from _files_at(os.path.join(path, name))
    else:
        yield path
