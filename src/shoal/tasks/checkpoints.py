"""The values of cached calls on disk, one file to a call: `tasks/FUNCTION/CODE/ARGUMENTS`.

A file (see `formats.checkpoint_file`) lists the files that the call read, and holds a pickle of its value. A
call that delegated to another cached call holds only that call's name.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shoal.errors import warn
from shoal.formats.checkpoint_file import MissingError, read_checkpoint, write_checkpoint
from shoal.formats.fs.commit import place_at
from shoal.formats.fs.place import Place
from shoal.formats.fs.reads import Read, are_unchanged
from shoal.formats.fs.refusals import writing
from shoal.jit.kept_values import dumps, loads, why_unusable
from shoal.runtime.private import UntrustedError


class _SameAs(NamedTuple):
    name: str


class Kept(NamedTuple):
    value: Any
    reads: frozenset[Read]


class Entry(NamedTuple):
    folder: Place
    name: str

    @classmethod
    def of(cls, checkpoints: Path | str, function: str, code: str, arguments: str) -> "Entry":
        root = place_at(checkpoints)
        return cls(root, f"tasks/{re.sub('[^A-Za-z0-9_]+', '-', function)[-100:]}/{code}/{arguments}")

    @property
    def path(self) -> str:
        return str(self.folder / self.name)

    def versions(self) -> set[str]:
        """The digests of the code for which this entry's function has checkpoints."""
        function = self.name.rsplit("/", 2)[0]
        with writing(self.path):
            try:
                self.folder.make_private(function)  # fails before any work is done
                self.folder.check_private(self._parent)
            except UntrustedError as error:
                warn(f"cached tasks keep no checkpoint: {error}")
                return set()
            return set((self.folder / function).names())

    @property
    def _parent(self) -> str:
        return self.name.rpartition("/")[0]

    def load(self, task: str, context: object) -> Kept | None:
        """None unless it still holds. Classes are those that can be reached from `context`."""
        try:
            self.folder.check_private(self._parent)
        except UntrustedError:  # `versions` has warned of it
            return None
        try:
            kept = self._read(context)
            if kept and type(kept.value) is _SameAs:
                other = Entry(self.folder, kept.value.name)._read(context)
                return other and Kept(other.value, kept.reads | other.reads)
            return kept
        except MissingError:
            return None
        except Exception as error:
            warn(f"the checkpoint {self.path} {why_unusable(error)}; {task} is run again")
            return None

    @property
    def _file(self) -> tuple[Place, str]:
        return self.folder / self._parent, self.name.rpartition("/")[2]

    def _read(self, context: object) -> Kept | None:
        reads, pickled = read_checkpoint(*self._file, None, in_memory=True)
        return Kept(loads(pickled.tobytes(), context), reads) if are_unchanged(reads) else None

    def _write(self, value: object, reads: frozenset[Read]) -> None:
        # In a pickle of its own, a value's arrays come back writable, and a stale value is never loaded.
        pickled = np.frombuffer(dumps(value), np.uint8)
        with writing(self.path), suppress(UntrustedError):
            self.folder.make_private(self._parent)
            write_checkpoint(*self._file, (reads, pickled))


def save(entries: Sequence[Entry], value: object, reads: frozenset[Read]) -> None:
    """Keep the one value of calls that each delegated to the next."""
    entries[-1]._write(value, reads)
    for entry in entries[:-1]:
        entry._write(_SameAs(entries[-1].name), reads)
