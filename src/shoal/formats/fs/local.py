"""Files and folders on a disk."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from shoal.formats.fs.place import Place
from shoal.runtime.durable import replacing_file
from shoal.runtime.leftovers import Unlock, try_lock
from shoal.runtime.memory.scratch import mapped
from shoal.runtime.private import check_private, make_private, open_private


@dataclass(frozen=True)
class LocalPlace(Place):
    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    def __truediv__(self, name: str) -> "LocalPlace":
        return LocalPlace(self.path / name)

    def __str__(self) -> str:
        return str(self.path)

    def names(self) -> list[str]:
        try:
            return os.listdir(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def is_file(self) -> bool:
        return os.path.isfile(self.path)

    def is_unshared(self) -> bool:
        return not self.path.is_dir()

    def mapped(self, *, private: bool = False) -> np.ndarray:
        with open_private(self.path) if private else self.path.open("rb") as file:
            return mapped(file)

    def remove_file(self) -> None:
        self.path.unlink(missing_ok=True)

    def remove_folder(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def check_private(self, below: str) -> None:
        check_private(self.path, below)

    def make_private(self, below: str) -> None:
        make_private(self.path, below)

    def read_private(self) -> bytes:
        with open_private(self.path) as file:
            return file.read()

    @contextmanager
    def writing_private(self) -> Iterator[IO[bytes]]:
        with replacing_file(self.path, private=True) as draft, draft.open("wb") as file:
            yield file

    def try_lock(self) -> Unlock | None:
        return try_lock(self.path)
