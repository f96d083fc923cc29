"""What an unfinished output can do, on a disk and in a bucket alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import pyarrow as pa

from shoal.errors import InputError, ShoalError

#: Each winning draft's name, with its name in the output, which may lie in subfolders.
Winners = Sequence[tuple[str, str]]

#: The file by which Hadoop, Spark and schedulers know that a folder is whole.
SUCCESS = "_SUCCESS"


class UnsharedError(ShoalError):
    """A worker cannot see a folder that the driver can."""


class OverwritePolicy(NamedTuple):
    """What the user has agreed to lose when a folder is replaced."""

    #: Of the names in the folder, those that must not be lost.
    protected: Callable[[Collection[str]], Collection[str]]
    remedy: str = ""

    def check(self, label: str, names: Collection[str]) -> None:
        if protected := self.protected(names):
            more = f" and {len(protected) - 1:,} more" if len(protected) > 1 else ""
            raise InputError(f"{label} is not empty: it holds {min(protected)}{more}; {self.remedy}")


OVERWRITE = OverwritePolicy(lambda names: ())
ONLY_EMPTY = OverwritePolicy(lambda names: names, "overwrite=True (--overwrite) replaces all in it")
#: For commands that have no --overwrite.
ONLY_NEW = ONLY_EMPTY._replace(remedy="remove it, or choose another")


class Staging(Protocol):
    """Where attempts write drafts. It pickles, and takes no more once the output is committed or given up."""

    def create(self, name: str) -> AbstractContextManager[pa.NativeFile]: ...


class Target(ABC):
    """The place of an output, and the steps that commit drafts to it. They raise OSError as it comes."""

    def __init__(self, label: str) -> None:
        self.label = label

    @abstractmethod
    def check(self, *, folder: bool) -> None:
        """Refuse a place where no file, or no folder, can be put."""

    @abstractmethod
    def make_parent(self) -> None: ...

    @abstractmethod
    def contents(self) -> list[str]:
        """The names in the folder, without what Shoal's own unfinished writes have left."""

    @abstractmethod
    def exists(self) -> bool:
        """Something is there that no unfinished write has left."""

    @abstractmethod
    def staging(self, *, folder: bool) -> AbstractContextManager[Staging]:
        """The commit happens in this block. Its end removes the drafts."""

    @abstractmethod
    def commit_file(self, draft: str) -> None: ...

    @abstractmethod
    def commit_folder(self, winners: Winners, policy: OverwritePolicy, seal: str) -> None:
        """No reader sees a file called `seal` beside a part of the output, or beside old files."""

    def refusal(self, reason: str) -> InputError:
        return InputError(f"cannot write {self.label}: {reason}")
