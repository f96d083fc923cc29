"""What a job asks of the shuffle, and how much memory the shuffle may take."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shoal.mapreduce.blocks import GroupBlock, PairBlock


@dataclass(frozen=True)
class ValueOrder:
    """The order that `sorted` gives to values in the encoding of `mapreduce.values`."""

    key: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class Shuffle:
    #: By default it follows the size of the input and the number of CPUs.
    partitions: int | None = None
    #: From groups and the number of partitions to each group's partition. It must look only at the keys.
    #: By default, a hash of the key's bytes decides.
    partitioner: Callable[[GroupBlock, int], np.ndarray] | None = None
    #: Gets all that a mapper holds, in order, each time that it is full and at the end.
    combiner: Callable[[Iterator[GroupBlock]], Iterator[PairBlock]] | None = None
    #: True is the order of the values' bytes, and False the order of the input.
    sort_values: bool | ValueOrder = False


class ShuffleLimits(NamedTuple):
    """The driver sets them, so that a task that is run again cuts its output at the same places."""

    #: What a mapper holds before it spills. A larger group reaches its reducer from a scratch file.
    held_bytes: int
    #: About the size of the blocks that a reducer gets.
    block_bytes: int
    #: How many segments are merged at once.
    fan_in: int

    @classmethod
    def within(cls, memory: int) -> "ShuffleLimits":
        # A spill takes twice as much again. Less than the least would be lost among the libraries.
        held = min(max(memory // 4, 1 << 16), 256 << 20)
        block = min(max(memory // 256, 1 << 12), 1 << 19)
        return cls(held, block, min(max(memory >> 19, 32), 1024))
