"""What a file or folder can do, on a disk and in a bucket alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import IO, Self

import numpy as np

from shoal.runtime.leftovers import Unlock

#: Makes some ranges of a file's bytes readable.
Fetch = Callable[[Sequence[slice]], None]


class Place(ABC):
    """The name of a file or folder, which need not exist. It pickles, and `str` gives it for messages."""

    #: Reading a file copies it to scratch.
    is_downloaded = False

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def __truediv__(self, name: str) -> Self: ...

    @abstractmethod
    def names(self) -> list[str]:
        """The files and folders directly in this folder. One that does not exist is empty."""

    @abstractmethod
    def is_file(self) -> bool: ...

    @abstractmethod
    def mapped(self, *, private: bool = False) -> np.ndarray:
        """The file's bytes. With `private`, UntrustedError if another user could have written them."""

    def mapped_lazily(self) -> tuple[np.ndarray, Fetch]:
        """As `mapped`, but only the ranges that are fetched are sure to hold the file's bytes."""
        return self.mapped(), lambda spans: None

    @abstractmethod
    def remove_file(self) -> None:
        """It is no error if there is none."""

    @abstractmethod
    def remove_folder(self) -> None:
        """What cannot be removed stays, with no error."""

    def is_unshared(self) -> bool:
        """Whether this machine cannot see a folder that another has. All machines see the same bucket."""
        return False

    def storage_options(self) -> dict[str, str] | None:
        """The server and region, for a library that reads through Rust's `object_store`."""
        return None

    # Checkpoints use the rest. In a bucket, its policy decides who else can read and write them.

    @abstractmethod
    def check_private(self, below: str) -> None:
        """Raise UntrustedError if another user can change this folder, or one on the way to `below`."""

    @abstractmethod
    def make_private(self, below: str) -> None:
        """As `check_private`, but it makes the folders, for this user alone."""

    @abstractmethod
    def read_private(self) -> bytes:
        """As `mapped(private=True)`, for a file that fits in memory."""

    @abstractmethod
    def writing_private(self) -> AbstractContextManager[IO[bytes]]:
        """A durable file for this user alone. It needs a checksum: in a bucket, it can be left cut short."""

    @abstractmethod
    def try_lock(self) -> Unlock | None:
        """Lock the folder unless another has it. In a bucket, the lock holds only within this process."""

    def is_idle(self) -> bool:
        if unlock := self.try_lock():
            unlock()
        return unlock is not None
