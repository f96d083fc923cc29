"""Folders whose log says which files are live. Reading them all would bring deleted rows back."""

import json
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from shoal.errors import InputError
from shoal.formats.fs.input_file import DeltaFile
from shoal.formats.fs.trees import Tree

if TYPE_CHECKING:
    from shoal.formats.columnar.delta import DeltaLog

DELTA_LOG = "_delta_log"
STREAM_LOG = "_spark_metadata"
_MARKS = (DELTA_LOG, ".hoodie", "metadata")
_DATA_ENDINGS = (".parquet", ".orc")


def is_delta_table(folder: str, names: Sequence[str], tree: Tree) -> bool:
    """Refuse Iceberg and Hudi tables. `names` are in the folder."""
    if DELTA_LOG in names:
        return True
    kind = "a Hudi" if ".hoodie" in names else None
    if "metadata" in names and tree.is_folder(metadata := os.path.join(folder, "metadata")):
        kind = "an Iceberg" if any(".metadata.json" in name for name in tree.names_in(metadata)) else kind
    if kind:
        raise InputError(
            f"{folder} is {kind} table, which Shoal does not read, and its files may hold deleted rows; "
            "export it as Parquet, or load it with its own library and pass that to shoal.table"
        )
    return False


def committed_by_stream(folder: str, parts: list[str], tree: Tree) -> list[str]:
    """A Spark stream leaves failed tasks' files beside those that it logs. Each name holds a UUID."""
    log, committed = os.path.join(folder, STREAM_LOG), set[str]()
    for batch in tree.names_in(log):
        if batch.removesuffix(".compact").isdecimal():
            file = tree.open(os.path.join(log, batch))
            try:
                entries = map(json.loads, file.read().splitlines()[1:])  # the first line is a version
                committed.update(os.path.basename(entry["path"]) for entry in entries)
            except (ValueError, LookupError, TypeError):
                raise InputError(
                    f"{file.label} is damaged, so the stream's finished files are unknown"
                ) from None
    return [part for part in parts if os.path.basename(part) in committed]


class Lakes:
    """The tables among one input's files. Each log is read once, so all files are of one version."""

    def __init__(self) -> None:
        self._roots: dict[str, str | None] = {}
        self._logs: dict[str, DeltaLog] = {}
        #: A file that was named, but that its table no longer holds.
        self.dead: str | None = None

    def live(self, names: Sequence[str], tree: Tree) -> list[tuple[str, DeltaFile | None]]:
        """The names without dead files. The name of a log stands for all the files of its table."""
        # A table's files go by their real paths, since `**` matches both the table and what is in it.
        found: dict[str, tuple[str, DeltaFile | None]] = {}
        for name in names:
            folder, base = os.path.split(name)
            if base == DELTA_LOG:
                log = self._log(root := tree.resolved(folder))
                for path, entry in log.files.items():
                    found[f"{root}/{path}"] = os.path.join(folder, path), entry
                if not log.files:
                    found[root] = folder, log.empty_file()
            elif name.endswith(_DATA_ENDINGS) and (table := self._root(folder, tree)):
                real = f"{tree.resolved(folder)}/{base}"
                if file := self._log(table).files.get(real[len(table) + 1 :]):
                    found[real] = name, file
                elif tree.exists(name):
                    self.dead = name
                else:
                    found[name] = name, None
            elif not (name.endswith(".bin") and self._root(folder, tree)):  # a deletion vector
                found[name] = name, None
        return list(found.values())

    @property
    def versions(self) -> list[int]:
        return [log.version for log in self._logs.values()]

    def _log(self, root: str) -> "DeltaLog":
        if root not in self._logs:
            from shoal.formats.columnar.delta import DeltaLog

            self._logs[root] = DeltaLog(root)
        return self._logs[root]

    def _root(self, folder: str, tree: Tree) -> str | None:
        """The Delta table that holds the folder, at any depth."""
        if folder not in self._roots:
            real = tree.resolved(folder)
            parent, name = os.path.split(real)
            marks = [mark for mark in _MARKS if _is_visible_folder(os.path.join(real, mark), tree)]
            if is_delta_table(real, marks, tree):
                self._roots[folder] = real
            else:
                # Hidden folders, such as `_change_data`, are no part of a table.
                is_top = tree.is_root(real) or (name.startswith(("_", ".")) and "=" not in name)
                self._roots[folder] = None if is_top else self._root(parent, tree)
        return self._roots[folder]


def _is_visible_folder(path: str, tree: Tree) -> bool:
    """An account may be allowed only a part of a bucket."""
    try:
        return tree.exists(path) and tree.is_folder(path)
    except InputError:
        return False
