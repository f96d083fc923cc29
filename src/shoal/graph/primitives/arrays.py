"""How an algorithm asks for scratch space. It says how an array is used, and never learns where it lies."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import DTypeLike

from shoal.runtime.group.communicator import Communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.manager import Arena, buffer, empty, pin, zeros

__all__ = ["Arena", "Replay", "are_in_memory", "buffer", "empty", "pin", "zero_table", "zeros"]


def zero_table(shape: memory.Shape, dtype: DTypeLike) -> np.ndarray:
    """Zeros that will be read at random."""
    return memory.zeros(shape, dtype, is_table=True)


def are_in_memory(*tables: np.ndarray) -> bool:
    """Whether they need no `pin`, which would take longer than a very short job does."""
    return not memory.bytes_on_disk(*tables)


class Replay:
    """Arrays that are needed a second time. Up to `most` are kept if they fit, or else all are made again."""

    def __init__(
        self, communicator: Communicator, again: Callable[[], Iterator[np.ndarray]], most: int
    ) -> None:
        self._again, self._count, self._most = again, 0, most
        self._kept: list[np.ndarray] = []
        self._room, self._communicator = memory.room() // 2, communicator

    def add(self, array: np.ndarray) -> None:
        self._count, self._room = (
            self._count + 1,
            self._room - array.nbytes if self._count < self._most else -1,
        )
        self._kept = [*self._kept, array] if self._room >= 0 else []

    def __iter__(self) -> Iterator[np.ndarray]:
        """Making them again may take collectives, so all workers do if one must."""
        are_kept = all(self._communicator.all_gather(self._room >= 0 or not self._count))
        return iter(self._kept) if are_kept else islice(self._again(), self._count)
