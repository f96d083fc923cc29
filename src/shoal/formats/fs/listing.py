"""From a glob or a folder to the names of the files that hold its rows."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase

from shoal.errors import InputError
from shoal.formats.columnar.lakes import DELTA_LOG, STREAM_LOG, committed_by_stream, is_delta_table
from shoal.formats.fs.trees import WILDCARD, Tree

#: The file that marks a folder as a saved graph.
MANIFEST = "shoal-graph.json"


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
    matches = [match for match in sorted(tree.matches(path)) if _hides_only(asked, match)]
    # `**` matches a folder and also the files in it.
    names = dict.fromkeys(name for match in matches for name in _files_under(match, tree))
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
