"""Communities within communities: each one that is too large is split as if it were a graph by itself.

The vertices stand in one order, in which every community of every level is a range. Splitting a community
rearranges only its own range, so the threads split all those of a level side by side.

For the modularity, a community's own total weight takes the place of the graph's, which makes the cut finer.
The constant Potts model has no such total, and would find the same community again. There the resolution
becomes the community's own density, its weight over n^2 / 2, at which a clique just holds together.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shoal.algorithms.community.leiden import leiden
from shoal.algorithms.community.levels import Level
from shoal.algorithms.community.serial import Workspace, blank_level, first_vertices, serial_leiden
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.primitives.arrays import empty, pin, zero_table
from shoal.graph.primitives.contraction import prefetch_rows
from shoal.graph.storage.csr import Csr, tasks_over, weight_at
from shoal.jit.counting_sort import count_key, next_place, start_cursors
from shoal.jit.kernel import kernel
from shoal.jit.random import random_word
from shoal.jit.signatures import Int64s, UInt32s
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import copy_of, for_pieces, prefix_sum
from shoal.runtime.threads import parallel_map

#: One thread splits a community whose edges plus vertices, times the iterations, are at most this.
_MOST_SERIAL_WORK = 1 << 21
#: At a resolution just above 1, each level takes only a few leaves off a star, in quadratic time.
MOST_LEVELS = 64


class Splitting(NamedTuple):
    rows: Csr
    is_cpm: bool
    resolution: float
    key: int
    iterations: int
    #: The vertex at each place, and each vertex's place. In a range, they are in the order of their ids.
    members: UInt32s
    places: UInt32s
    #: At the first place of each of the finest communities so far, its size and the edges at its vertices.
    sizes: Int64s
    volumes: Int64s


class Hierarchy(NamedTuple):
    """Communities are numbered from 0, level by level."""

    #: Each vertex's finest community.
    finest: UInt32s
    #: For each community, its level, and the one that it is a part of, or -1.
    depths: Int64s
    parents: Int64s
    #: The sizes of the communities that are too large, but that did not split.
    oversized: Int64s


def split_larger(
    graph: Level, top: np.ndarray, max_size: int, is_cpm: bool, resolution: float, key: int, iterations: int
) -> Hierarchy:
    """`top` has each vertex's community at level 0, as `leiden` numbers them."""
    count = len(top)
    members, places, numbers = copy_of(graph.natural, is_table=True), *zero_table((2, count), np.uint32)
    sizes, volumes = zero_table((2, count), np.int64)
    job = Splitting(graph.rows, is_cpm, resolution, key, iterations, members, places, sizes, volumes)
    parents, oversized, total = [], [np.empty(0, np.int64)], 0
    with pin(members, places, what="the tables for communities"):
        labels, cursors = take(top, graph.natural), zero_table(int(top.max(initial=0)) + 1, np.int64)
        _rearrange(job, 0, labels, cursors[:count], zero_table(count, np.uint32))
        # The communities that were just split: their first places, their numbers and their sizes before.
        firsts, owners, known = np.zeros(1, np.int64), np.full(1, -1), np.full(1, count)
        while len(firsts):
            firsts, owners = _parts(sizes, firsts, known, owners)
            parents.append(owners)
            owners, total = np.arange(total, total + len(firsts)), total + len(firsts)
            numbers[firsts] = owners
            firsts, owners = firsts[is_large := sizes[firsts] > max_size], owners[is_large]
            known = sizes[firsts]
            report("splitting communities", len(firsts), None, "communities")
            if len(parents) < MOST_LEVELS:
                interruptible(partial(_split_all, job, firsts))
            is_split = sizes[firsts] < known
            oversized.append(known[~is_split])
            firsts, owners, known = firsts[is_split], owners[is_split], known[is_split]
        _spread(sizes, numbers)
    depths = np.repeat(np.arange(len(parents)), list(map(len, parents)))
    return Hierarchy(take(numbers, places), depths, np.concatenate(parents), np.concatenate(oversized))


def lineages(hierarchy: Hierarchy, finest: np.ndarray) -> pa.Array:
    """For each of these communities, a list of those that hold it from coarse to fine, itself included."""
    offsets = prefix_sum(len(finest), lambda span: hierarchy.depths[finest[span]] + 1)
    items = empty(int(offsets[-1]), np.int64)
    for_pieces(
        lambda span: _trace(hierarchy.parents, finest[span], offsets[span.start :], items), len(finest), 8
    )
    return pa.LargeListArray.from_arrays(from_numbers(offsets), from_numbers(items))


def _parts(
    sizes: np.ndarray, firsts: np.ndarray, lengths: np.ndarray, owners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The first place of each community in these ranges, and the owner of its range."""
    found = empty((2, int(lengths.sum())), np.int64)
    count = _list_parts(sizes, firsts, lengths, owners, found[0], found[1])
    return found[0, :count].copy(), found[1, :count].copy()


def _split_all(job: Splitting, firsts: np.ndarray) -> None:
    def split_some(span: slice) -> None:
        some = small[span]
        size, edges = int(job.sizes[some].max()), int(job.volumes[some].max())
        _split_each(
            job, some, blank_level(size, edges), zero_table(size, np.uint32), Workspace.of(size, edges)
        )

    work = job.sizes[firsts] + job.volumes[firsts]
    is_small = work <= _MOST_SERIAL_WORK // job.iterations
    if len(small := firsts[is_small]):
        parallel_map(split_some, tasks_over(work[is_small] * job.iterations))
    for first in firsts[~is_small].tolist():
        level = blank_level(size := int(job.sizes[first]), int(job.volumes[first]))
        with pin(*level.rows, level.strengths):
            scale, key = _extract(job, first, level)
            labels = leiden(level, scale, key, job.iterations)
        _rearrange(
            job, first, labels, zero_table(int(labels.max()) + 1, np.int64), zero_table(size, np.uint32)
        )


@kernel
def _split_each(job: Splitting, firsts: Int64s, room: Level, labels: UInt32s, space: Workspace) -> None:
    for first in firsts:
        level, found = first_vertices(room, job.sizes[first]), labels[: job.sizes[first]]
        scale, key = _extract(job, first, level)
        count = serial_leiden(level, scale, key, job.iterations, found, space)
        _rearrange(job, first, found, space.firsts[:count], space.spare)


@kernel
def _extract(job: Splitting, first: int, level: Level) -> tuple[float, int]:
    """Copy a community to `level`, and return its scale and its random key."""
    rows, inner, size = job.rows, level.rows, len(level.natural)
    members, end, total = job.members[first : first + size], np.uint64(0), 0.0
    for index in range(size):
        prefetch_rows(rows, members, index)
        inner.starts[index], vertex, strength = end, members[index], 0.0
        for position in range(np.uint64(rows.starts[vertex]), np.uint64(rows.ends[vertex])):
            # Another thread may be changing this place, but only to another outside this range.
            other = job.places[rows.neighbors[position]] - first
            inner.neighbors[end], inner.weights[end] = other, weight_at(rows.weights, position)
            end += np.uint64(np.uint64(other) < np.uint64(size))
        for position in range(np.uint64(inner.starts[index]), end):
            is_loop = inner.neighbors[position] == index
            strength += inner.weights[position] * ((0 if job.is_cpm else 2) if is_loop else 1)
        inner.ends[index], level.strengths[index], total = end, strength, total + strength
    inner.starts[size] = end
    for index in range(size if job.is_cpm else 0):
        level.strengths[index] = total / size
    key = int(np.int64(random_word(job.key, first + (size << 31)) >> 1))
    return (1.0 if job.is_cpm else job.resolution) / total, key


@kernel
def _rearrange(job: Splitting, first: int, labels: UInt32s, cursors: Int64s, before: UInt32s) -> None:
    """Sort the range that starts at `first` by its vertices' labels. There is a cursor for each label."""
    for label in range(len(cursors)):
        cursors[label] = 0
    for index in range(len(labels)):
        before[index] = job.members[first + index]
        count_key(cursors, labels[index])
    start_cursors(cursors, first)
    for index in range(len(labels)):
        place = next_place(cursors, labels[index])
        job.members[place], job.places[before[index]] = before[index], place
    for stop in cursors:
        job.sizes[first], job.volumes[first] = stop - first, 0
        for vertex in job.members[first:stop]:
            job.volumes[first] += job.rows.ends[vertex] - job.rows.starts[vertex]
        first = stop


@kernel
def _list_parts(
    sizes: Int64s, firsts: Int64s, lengths: Int64s, owners: Int64s, parts: Int64s, parents: Int64s
) -> int:
    count = 0
    for index in range(len(firsts)):
        place = firsts[index]
        while place < firsts[index] + lengths[index]:
            parts[count], parents[count] = place, owners[index]
            count, place = count + 1, place + sizes[place]
    return count


@kernel
def _spread(sizes: Int64s, numbers: UInt32s) -> None:
    """Copy the number at each community's first place to its other places."""
    first = 0
    for place in range(len(numbers)):
        first = place if place == first + sizes[first] else first
        numbers[place] = numbers[first]


@kernel
def _trace(parents: Int64s, finest: UInt32s, offsets: Int64s, items: Int64s) -> None:
    for index in range(len(finest)):
        community = np.int64(finest[index])
        for position in range(offsets[index + 1] - 1, offsets[index] - 1, -1):
            items[position], community = community, parents[community]
