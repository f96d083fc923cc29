"""Groups in a form that Python reads with no code for each value, and without NumPy or a kernel."""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, chain, groupby, repeat
from operator import itemgetter
from typing import Any, NamedTuple

#: Makes a list of the lines of a text, and is told how many there are.
Parse = Callable[[bytes, int], list[Any]]


class GroupBatch(NamedTuple):
    """Some groups. A long one goes on in the next batch, under the same key."""

    #: A line for each group.
    keys: bytes
    #: For each group, the number of its values, as a uint32.
    counts: bytes
    #: A line for each run of equal values.
    values: bytes
    #: For each run, the number of its values, as a uint32.
    repeats: bytes


def split_lines(text: bytes, count: int) -> list[bytes]:
    return text.split(b"\n")[:count]


def lists_in(batch: GroupBatch, parse_keys: Parse, parse_values: Parse) -> Iterator[tuple[Any, list[Any]]]:
    """Each key with its values."""
    counts, repeats = memoryview(batch.counts).cast("I"), memoryview(batch.repeats).cast("I")
    keys, values = parse_keys(batch.keys, len(counts)), parse_values(batch.values, len(repeats))
    bounds = [0, *accumulate(counts)]
    if len(values) < bounds[-1]:
        values = [*chain.from_iterable(map(repeat, values, repeats))]
    return zip(keys, map(values.__getitem__, map(slice, bounds, bounds[1:])), strict=True)


def joined_lists(lists: Iterable[tuple[Any, list[Any]]]) -> Iterator[tuple[Any, Iterator[Any]]]:
    """Neighbours with equal keys are one group."""
    second = itemgetter(1)
    return ((key, chain.from_iterable(map(second, some))) for key, some in groupby(lists, itemgetter(0)))
