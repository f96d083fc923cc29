"""The vertices within some hops of each start, or the edges that lead to them.

Each start has a breadth-first search of its own. A thread marks the vertices that it reaches in a bitmap, and
afterwards clears only those, so a start costs what it reaches. A condition on edges is likewise tested only
on the edges that are within reach, unless those are a large part of the graph.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shoal.algorithms.paths.starts import find_vertices
from shoal.dataflow.arguments import whole_number
from shoal.graph.primitives.arrays import empty, zero_table
from shoal.graph.primitives.enumeration import Enumeration, Found
from shoal.graph.primitives.enumeration_columns import Fetchers, id_fetcher, plain
from shoal.graph.primitives.random_access import is_at_hand, whole_graph
from shoal.graph.storage.csr import Csr
from shoal.graph.storage.derived import are_few, facing
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.store import Store
from shoal.jit.bitmaps import has_bit, set_bit
from shoal.jit.indexes import ONE, LocalIndex, LocalIndexes
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Bools, Int64s, UInt64s
from shoal.runtime.memory.lookups import put, take

_NO_LIMIT = 1 << 62
#: A kernel returns to Python after so many edges and rows.
_CALL_WORK = 1 << 21
_FEW_ROWS = 1 << 16
_AHEAD = 4
_HOPS = plain(np.int64)


class _Walk(NamedTuple):
    """What all threads read. Vertices go by number."""

    rows: Csr
    index_of: LocalIndexes
    starts: LocalIndexes
    max_hops: int
    max_degree: int
    #: Of each arc's edge. It is empty unless the edges are tested or listed.
    positions: Int64s
    #: By position, whether an edge meets the condition. It is empty if there is none.
    is_kept: Bools
    is_two_way: bool
    lists_edges: bool


class _Trail(NamedTuple):
    """One thread's state. Between two starts no bit is set."""

    queue: LocalIndexes
    reached: UInt64s
    #: The vertices whose edges have been listed, so that an edge is not listed again from its other end.
    passed: UInt64s
    #: The search's variables, for the next call.
    cursor: Int64s


class _Visits(NamedTuple):
    """Room for rows: of vertices with their hops, or of edges."""

    starts: LocalIndexes
    vertices: LocalIndexes
    hops_or_edges: Int64s


def neighborhoods(
    store: Store,
    starts: Any,
    max_hops: int,
    direction: str,
    where: str | None,
    max_degree: int | None,
    invalid: str,
    lists_edges: bool,
) -> Enumeration:
    max_hops = whole_number(max_hops, "max_hops")
    max_degree = _NO_LIMIT if max_degree is None else whole_number(max_degree, "max_degree")
    indexes = find_vertices(store, starts, "start", invalid).indexes - store.ids.bounds[0]
    whole = whole_graph(store, "neighborhoods")
    graph = facing(whole, direction)
    walk = _Walk(
        graph.adjacency("out"),
        graph.layout.index_of,
        take(graph.layout.number_of, indexes),
        max_hops,
        max_degree,
        graph.edge_positions("out") if lists_edges or where is not None else np.empty(0, np.int64),
        np.empty(0, np.bool_),
        not graph.directed,
        lists_edges,
    )
    if where is not None:
        walk = walk._replace(is_kept=_edges_meeting(store, where, walk))

    columns = {"start": id_fetcher(store, whole)}
    if lists_edges:
        fields = Fetchers(store, whole).edge_fields
        columns |= {_free_name(name, [*fields]): field for name, field in fields.items()}
    else:
        columns |= {"id": columns["start"], "hops": _HOPS}
    names = [*columns]
    if is_at_hand(graph, walk.positions.nbytes) and (found := _list_if_few(graph, walk, names)):
        return Enumeration("neighborhoods", 1, columns, lambda *_: [found], is_quick=True)
    return Enumeration(
        "neighborhoods",
        len(indexes),
        columns,
        partial(_list_rows, walk, names),
        partial(_new_trail, graph.vertex_count),
        partial(_count_rows, walk),
        tables=(walk.rows.starts, walk.rows.neighbors, walk.index_of, walk.positions, walk.is_kept),
        unit="starts",
    )


def _free_name(name: str, names: list[str]) -> str:
    """An edge column that is called `start` gives way."""
    if name.lower() != "start":
        return name
    while name.lower() in map(str.lower, names):
        name = f"edge_{name}"
    return name


def _edges_meeting(store: Store, condition: str, walk: _Walk) -> np.ndarray:
    """A flag for each edge of the whole graph. It may be false for one that no search can get to."""
    from shoal.algorithms.text_times import with_edge_times
    from shoal.dataflow.predicate import is_row_wise
    from shoal.graph.selection import chosen_edges
    from shoal.graph.storage.tables import edge_table

    condition = with_edge_times(store, condition)
    near = None if store.is_shard else _edges_in_reach(walk, len(store.edges))
    if near is None or not is_row_wise(edge_table(store), condition):
        return store.communicator.all_gather_array(chosen_edges(store, condition))
    columns = {name: column.subset(near, shares=True) for name, column in store.edge_columns.items()}
    is_chosen = chosen_edges(store.with_run(EdgeList([[*store.edges.take(near)]]), columns), condition)
    put(flags := zero_table(len(store.edges), np.bool_), near[is_chosen], True)
    return flags


def _edges_in_reach(walk: _Walk, edge_count: int) -> np.ndarray | None:
    """The sorted positions of the edges that would be walked with no condition. None unless they are few."""
    rows, frontier, found, count = walk.rows, walk.starts, [np.empty(0, np.int64)], 0
    is_reached = zero_table(len(walk.index_of), np.bool_)
    for hops in range(walk.max_hops):
        put(is_reached, frontier, True)
        degrees = take(rows.ends, frontier) - take(rows.starts, frontier)
        is_passed = (degrees <= walk.max_degree) | (hops == 0)
        if not are_few(count := count + int(degrees[is_passed].sum()), edge_count):
            return None
        if not len(arcs := rows.places(frontier[is_passed])):
            break
        found.append(take(walk.positions, arcs))
        frontier = np.unique(take(rows.neighbors, arcs))
        frontier = frontier[~take(is_reached, frontier)]
    return np.unique(np.concatenate(found))


def _new_trail(vertex_count: int) -> _Trail:
    reached, passed = (zero_table(vertex_count // 64 + 1, np.uint64) for _ in range(2))
    return _Trail(empty(vertex_count + 1, LocalIndex), reached, passed, np.zeros(7, np.int64))


def _new_visits(room: int) -> _Visits:
    return _Visits(np.empty(room, LocalIndex), np.empty(room, LocalIndex), np.empty(room, np.int64))


def _list_if_few(graph: Store, walk: _Walk, names: list[str]) -> Found | None:
    """All the rows, if finding them takes less time than starting threads would.

    The graph keeps the state of a search that ended, since new pages would cost more than the search does.
    """
    idle: list[tuple[_Trail, _Visits]] = graph.built.get(("idle trails", _FEW_ROWS), list)
    try:
        trail, visits = idle.pop()
    except IndexError:
        trail, visits = _new_trail(len(walk.index_of)), _new_visits(_FEW_ROWS)
    root, count = _search(walk, trail, 0, len(walk.starts), visits, 4 * _FEW_ROWS)
    if root < len(walk.starts):
        return None
    found = _Visits(
        visits.starts[:count].copy(), visits.vertices[:count].copy(), visits.hops_or_edges[:count].copy()
    )
    trail.cursor.fill(0)
    idle.append((trail, visits))
    return _as_columns(walk, names, found, count)


def _list_rows(walk: _Walk, names: list[str], trail: _Trail, roots: slice, room: int) -> Iterator[Found]:
    root = roots.start
    while root < roots.stop:
        root, count = _search(walk, trail, root, roots.stop, visits := _new_visits(room), _CALL_WORK)
        yield _as_columns(walk, names, visits, count)


def _as_columns(walk: _Walk, names: list[str], visits: _Visits, count: int) -> Found:
    found = dict.fromkeys(names, visits.hops_or_edges[:count]) | {"start": visits.starts[:count]}
    return found if walk.lists_edges else found | {"id": visits.vertices[:count]}


def _count_rows(walk: _Walk, trail: _Trail, roots: slice) -> Iterator[int]:
    root = roots.start
    while root < roots.stop:
        root, count = _search(walk, trail, root, roots.stop, _new_visits(0), _CALL_WORK)
        yield count


@kernel
def _search(walk: _Walk, trail: _Trail, root: int, stop: int, visits: _Visits, work: int) -> tuple[int, int]:
    """Go on until `visits` is full or the work is done. With no room at all, the rows are only counted.

    Returns the start that it got to, and how many rows it found. The queue's vertices up to `head` have been
    left, those up to `level_end` are one hop nearer than `hops`, and those up to `listed` are in the answer.
    """
    rows, queue, cursor, room, count = walk.rows, trail.queue, trail.cursor, len(visits.starts), 0
    head, tail, level_end, hops, listed = cursor[0], cursor[1], cursor[2], cursor[3], cursor[4]
    arc, arc_end = cursor[5], cursor[6]
    while root < stop and work > 0:
        if not tail:
            queue[0], tail = walk.starts[root], 1
            set_bit(trail.reached, queue[0])
            _prefetch_starts(walk, trail, root, stop - 1)

        start = walk.index_of[queue[0]]
        if walk.lists_edges:
            arc, count = _list_edges(walk, trail, start, queue[max(head - 1, 0)], arc, arc_end, visits, count)
            if arc < arc_end:
                break
        elif room:
            more = min(tail - listed, room - count)
            for step in range(np.uint64(more)):
                row = np.uint64(count) + step
                visits.starts[row], visits.hops_or_edges[row] = start, hops
                visits.vertices[row] = walk.index_of[queue[np.uint64(listed) + step]]
            count, listed = count + more, listed + more
            if listed < tail:
                break
        else:
            count, listed = count + tail - listed, tail

        if head == level_end:
            hops, level_end = hops + 1, tail
        if head == tail or hops > walk.max_hops:
            _clear(trail.reached, queue, tail)
            _clear(trail.passed, queue, head * walk.lists_edges)
            root, head, tail, level_end, hops, listed = root + 1, 0, 0, 0, 0, 0
        else:
            first, end = rows.starts[queue[head]], rows.ends[queue[head]]
            prefetch(rows.starts, queue[min(head + 2 * _AHEAD, tail - 1)])
            prefetch(rows.neighbors, rows.starts[queue[min(head + _AHEAD, tail - 1)]])
            if head == 0 or end - first <= walk.max_degree:
                arc, arc_end, work = first, end, work - (end - first)
                tail = _enqueue(walk, trail, first, end, tail)
            head += 1
        work -= 1
    cursor[0], cursor[1], cursor[2], cursor[3], cursor[4] = head, tail, level_end, hops, listed
    cursor[5], cursor[6] = arc, arc_end
    return root, count


@inline
def _prefetch_starts(walk: _Walk, trail: _Trail, root: int, last: int) -> None:
    """A small search is a chain of cache misses, so each link is asked for some starts ahead."""
    rows, starts = walk.rows, walk.starts
    _prefetch_vertex(walk, trail, starts[min(root + 8, last)])
    prefetch(rows.starts, starts[min(root + 8, last)])
    prefetch(rows.neighbors, rows.starts[starts[min(root + 6, last)]])
    for arc in range(*_first_arcs(rows, starts[min(root + 4, last)])):
        _prefetch_vertex(walk, trail, rows.neighbors[arc])
        prefetch(rows.starts, rows.neighbors[arc])
    for arc in range(*_first_arcs(rows, starts[min(root + 2, last)])):
        prefetch(rows.neighbors, rows.starts[rows.neighbors[arc]])
    for arc in range(*_first_arcs(rows, starts[min(root + 1, last)])):
        for further in range(*_first_arcs(rows, rows.neighbors[arc])):
            _prefetch_vertex(walk, trail, rows.neighbors[further])


@inline
def _first_arcs(rows: Csr, vertex: int) -> tuple[int, int]:
    return rows.starts[vertex], min(rows.ends[vertex], rows.starts[vertex] + _AHEAD)


@inline
def _prefetch_vertex(walk: _Walk, trail: _Trail, vertex: int) -> None:
    prefetch(walk.index_of, vertex)
    prefetch(trail.reached, vertex >> 6)


@inline
def _is_walked(walk: _Walk, arc: int | np.uint64) -> bool:
    return len(walk.is_kept) == 0 or walk.is_kept[walk.positions[arc]]


@inline
def _enqueue(walk: _Walk, trail: _Trail, first: int, end: int, tail: int) -> int:
    """Whether a neighbour is new cannot be foreseen, so no branch depends on it."""
    place = np.uint64(tail)
    for arc in range(np.uint64(first), np.uint64(end)):
        if _is_walked(walk, arc):
            trail.queue[place] = neighbor = walk.rows.neighbors[arc]
            place += ONE - np.uint64(has_bit(trail.reached, neighbor))
            set_bit(trail.reached, neighbor)
    return int(np.int64(place))


@inline
def _list_edges(
    walk: _Walk, trail: _Trail, start: int, vertex: int, arc: int, end: int, visits: _Visits, count: int
) -> tuple[int, int]:
    """The rest of a vertex's row, as far as there is room. Returns the next arc and the new count."""
    room = len(visits.starts)
    while arc < end and (count < room or not room):
        is_listed = walk.is_two_way and has_bit(trail.passed, walk.rows.neighbors[arc])
        if _is_walked(walk, arc) and not is_listed:
            if room:
                visits.starts[count], visits.hops_or_edges[count] = start, walk.positions[arc]
            count += 1
        arc += 1
        if arc == end:
            set_bit(trail.passed, vertex)
    return arc, count


@inline
def _clear(bits: UInt64s, vertices: LocalIndexes, count: int) -> None:
    if count > len(bits) // 4:  # Words in sequence are cleared that much faster.
        for word in range(np.uint64(len(bits))):
            bits[word] = 0
    else:
        for place in range(np.uint64(count)):
            bits[np.uint64(vertices[place] >> 6)] = 0
