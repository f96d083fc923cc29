"""Union-find across workers. Each holds the parents of the vertices that it keeps, as global indexes.

A round contracts the edges that are left. Each piece of them is first reduced to a link from each vertex to
the smallest that the piece connects it with, so no keeper hears of a vertex more than once for each piece.
The keeper hooks the vertex to the least parent that it is offered, and the other offers become the next
round's edges. Pointer jumping then moves their ends to the roots.

The roots that have edges at least halve in two rounds. A parent is smaller than its child, so a path enters
each keeper once, and the jumps of a round grow with the logarithm of the number of workers.

The public functions are collectives. Edges come as one array of `index_type`, with each one's two ends
side by side.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from shoal.graph.primitives import arrays, by_index
from shoal.graph.primitives.index_table import Index, IndexTable
from shoal.graph.primitives.union_find import unite
from shoal.graph.storage.store import Store
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Bools, UInt32s
from shoal.runtime.events import report
from shoal.runtime.memory import lookups
from shoal.runtime.memory.allocators import release_freed
from shoal.runtime.memory.pieces import concatenate, cut, evicting, fill, positions_where, tabulate

#: Some vertices, and a parent for each that is no larger.
_Links = tuple[np.ndarray, np.ndarray]
#: Longer pieces would take more memory, and shorter ones more collectives.
_MOST_ROWS = 1 << 17


def merge_forests(store: Store, parents: np.ndarray) -> np.ndarray:
    """The root of each kept vertex, from every worker's flat forest over its local indexes.

    A keeper learns each of its vertices' local roots. Only where two workers disagree is there an edge to
    merge, so the vertices that one worker touches take no part in the rounds.
    """
    if not store.is_shard:
        return parents
    labels, spans = _singletons(store), _cut(len(parents))
    # Local indexes are in order of keeper, so each worker starts elsewhere, or one keeper would get all.
    first = store.communicator.own_slice(len(spans)).start
    waves = (
        [
            (
                store.global_indexes(np.arange(span.start, span.stop)),
                store.global_indexes(parents[span]).astype(labels.dtype),
            )
        ]
        for span in by_index.in_step(store, spans[first:] + spans[:first])
    )
    clashes = _hook(store, waves, labels)[1]
    parents = labels  # The local forest is freed.
    release_freed()
    move_to_roots(store, roots_of(store, clashes), labels)
    release_freed()
    return labels


def ends_of(store: Store, pairs: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Some sources and targets by global index, in the form that `roots_of` takes. It is no collective."""
    ends = rest = arrays.empty(2 * sum(len(ones) for ones, _ in pairs), by_index.index_type(store))
    for ones, others in pairs:
        fill(rest[: 2 * len(ones) : 2], ones.__getitem__)
        fill(rest[1 : 2 * len(ones) : 2], others.__getitem__)
        rest = rest[2 * len(ones) :]
    return ends


def roots_of(store: Store, ends: np.ndarray) -> np.ndarray:
    """For each kept vertex, the smallest that the edges of all workers connect it with."""
    parents, rounds = _singletons(store), list[np.ndarray]()
    while left := sum(store.communicator.all_gather(len(ends) // 2)):
        report("merging components", left, None, "links")
        pairs = ends.reshape(-1, 2)
        is_hooked, ends = _hook(
            store, [(_links(pairs[span]) for span in evicting(_cut(len(pairs))))], parents
        )
        rounds.append(positions_where(len(is_hooked), is_hooked.__getitem__, np.uint32))
        _flatten(store, parents, rounds[-1])
        move_to_roots(store, parents, ends)
        ends = ends[: _drop_loops(ends)]
    for hooked in reversed(rounds[:-1]):  # their roots may have been hooked in later rounds
        _jump(store, parents, hooked)
    return parents


def move_to_roots(store: Store, parents: np.ndarray, indexes: np.ndarray) -> None:
    """Replace each index with its parent. A giant component's root is asked for only once in each piece."""
    for span in by_index.in_step(store, _cut(len(indexes))):
        table = IndexTable(indexes[span])
        indexes[span] = by_index.take(store, parents, table.distinct).take(table.codes)


def _cut(count: int) -> list[slice]:
    return cut(count, most_rows=_MOST_ROWS)


def _singletons(store: Store) -> np.ndarray:
    kept, dtype = store.ids.kept, by_index.index_type(store)
    return tabulate(
        len(kept),
        dtype,
        lambda span: np.arange(kept.start + span.start, kept.start + span.stop),
        is_table=True,
    )


def _links(pairs: np.ndarray) -> _Links:
    table = IndexTable(pairs.reshape(-1))
    indexes, least = table.distinct, table.distinct.copy()
    _least_connected(table.codes, np.arange(len(indexes), dtype=np.uint32), least)
    children = np.flatnonzero(least != indexes)
    return indexes.take(children), least.take(children)


def _hook(
    store: Store, waves: Iterable[Iterable[_Links]], parents: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a flag for each kept vertex that was offered a parent, and edges between rival parents.

    Only one wave of links is in flight at a time. All workers must have the same number.
    """
    is_hooked, clashes, arena = arrays.zero_table(len(parents), np.bool_), list[np.ndarray](), arrays.Arena()

    def hook(rows: np.ndarray, offered: np.ndarray) -> None:
        ends = np.empty(2 * len(rows), parents.dtype)
        clashes.append(arena.add(ends[: _take_least(rows, offered, parents, is_hooked, ends)]))

    def for_others(links: Iterable[_Links]) -> Iterator[tuple[int, _Links]]:
        for children, offered in links:
            for rank, places, rows in by_index.requests(store, children):
                if rank == store.communicator.rank:  # at once, so that they need not be held
                    hook(rows, offered[places])
                else:
                    yield rank, (rows, offered[places])

    with arrays.pin(parents, is_hooked):
        for links in waves:
            for arrived in evicting(chain(*store.communicator.all_to_all(for_others(links)))):
                hook(*arrived)
    return is_hooked, concatenate(clashes, parents.dtype)


def _flatten(store: Store, parents: np.ndarray, rows: np.ndarray) -> None:
    """Point the vertices that were just hooked, in these sorted rows, at their roots."""
    with arrays.pin(parents):
        _skip_kept_parents(rows, store.ids.kept.start, parents)
    while any(store.communicator.all_gather(len(rows))):
        rows = _jump(store, parents, rows)


def _jump(store: Store, parents: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Point some rows at their grandparents. Returns those that this changed."""
    before, after = lookups.take(parents, rows), lookups.take(parents, rows)
    move_to_roots(store, parents, after)
    lookups.put(parents, rows, after)
    return lookups.take(rows, positions_where(len(rows), lambda span: before[span] != after[span], np.uint32))


@kernel
def _least_connected(ends: UInt32s, parents: UInt32s, least: NDArray[Index]) -> None:
    """The ends are codes. `least` starts as each code's global index."""
    for place in range(0, len(ends), 2):
        unite(parents, ends[place], ends[place + 1], 0)
    for code in range(len(parents)):
        parents[code] = root = parents[parents[code]]  # a parent has a smaller code, so it is already done
        least[root] = min(least[root], least[code])
    for code in range(len(parents)):
        least[code] = least[parents[code]]


@kernel
def _take_least(
    rows: UInt32s, offered: NDArray[Index], parents: NDArray[Index], is_hooked: Bools, ends: NDArray[Index]
) -> int:
    """Returns the number of ends. Two large trees meet at many vertices, so a repeated edge is left out."""
    count = 0
    for place in range(len(rows)):
        row = rows[place]
        low, high = min(parents[row], offered[place]), max(parents[row], offered[place])
        is_repeat = count > 0 and ends[count - 2] == low and ends[count - 1] == high
        if is_hooked[row] and low != high and not is_repeat:
            ends[count], ends[count + 1] = low, high
            count += 2
        parents[row], is_hooked[row] = low, True
    return count


@kernel
def _skip_kept_parents(rows: UInt32s, first: int, parents: NDArray[Index]) -> None:
    for row in rows:
        if parents[row] >= first:
            parents[row] = parents[parents[row] - first]


@kernel
def _drop_loops(ends: NDArray[Index]) -> int:
    count = 0
    for place in range(0, len(ends), 2):
        one, other = ends[place], ends[place + 1]
        ends[count], ends[count + 1] = one, other
        count += 2 * (one != other)
    return count
