"""Bridges and articulation points: the edges and vertices that a component would fall apart without.

The method is Tarjan and Vishkin's (1985), which takes any spanning forest. So it reads the edges in order and
builds no rows, unlike a depth-first search. Each tree is numbered in preorder, which makes a subtree a range.
A tree edge is a bridge if no other edge leaves the subtree below it. A *block* is a largest set of edges in
which any two share a cycle, and an articulation point has edges in two blocks.

The arrays by vertex are read at random.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.primitives.arrays import pin, zero_table, zeros
from shoal.graph.primitives.random_access import kept_part, whole_graph
from shoal.graph.primitives.union_find import root_of, singletons, unite
from shoal.graph.storage.derived import subgraph
from shoal.graph.storage.store import Store
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Bools, UInt32s
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report

#: Leaves are removed among so many vertices at a time, which stay in cache.
_WINDOW = 4096


class _Trees(NamedTuple):
    """A spanning forest, by index."""

    parents: UInt32s
    #: The preorder number, 0 for every root. A subtree has the numbers from `first` to `first + below`.
    first: UInt32s
    below: UInt32s
    #: The least and the greatest number in the subtree, or at the end of an edge from it that is in no tree.
    low: UInt32s
    high: UInt32s


def articulation_points(store: Store) -> Result:
    graph = whole_graph(store, "the search for articulation points")
    with _spanning_forest(graph) as (trees, order, _):
        # A vertex stands for the edge to its parent.
        blocks, flags = singletons(graph.vertex_count), zero_table(graph.vertex_count, np.bool_)
        with pin(blocks, flags):
            interruptible(lambda: _join_upwards(trees, order, blocks))
            graph.edges.scan(lambda chunk: _join_across(*chunk.ends, trees, blocks))
            interruptible(lambda: _flag_articulations(trees, order, blocks, flags))
    return store.result({"is_articulation": from_numbers(kept_part(store, flags))})


def bridges(store: Store) -> Store:
    """The graph with only its bridges."""
    graph = whole_graph(store, "the search for bridges")
    with _spanning_forest(graph) as (trees, _, flags):
        graph.edges.scan(lambda chunk: _keep_bridges(*chunk.ends, trees, flags[chunk.span]))
    first = sum(store.communicator.all_gather(len(store.edges))[: store.communicator.rank])
    return subgraph(store, flags[first : first + len(store.edges)], None)


@contextmanager
def _spanning_forest(graph: Store) -> Iterator[tuple[_Trees, UInt32s, Bools]]:
    """The trees, pinned; all vertices but the roots, each before its parent; and the tree edges' flags."""
    report("searching")
    count, is_in_tree = graph.vertex_count, _find_tree_edges(graph)
    trees = _Trees(*(zero_table(count, np.uint32) for _ in _Trees._fields))
    order = zero_table(count + 1, np.uint32)
    with pin(*trees, order, what="the trees that span the graph"):
        degrees = trees.low  # They are all 0 again before `low` is written.
        for chunk in graph.edges:
            _add_tree_edges(*chunk.ends, is_in_tree[chunk.span], degrees, trees.parents)
        order = order[: interruptible(lambda: _root_and_number(trees, degrees, order))]
        for chunk in graph.edges:
            _add_other_edges(*chunk.ends, is_in_tree[chunk.span], trees)
        interruptible(lambda: _pass_up(trees, order))
        yield trees, order, is_in_tree


def _find_tree_edges(graph: Store) -> Bools:
    """Which forest the threads find is a matter of chance, but the answers do not depend on it."""
    sets, is_in_tree = singletons(graph.vertex_count), zeros(len(graph.edges), np.bool_)
    with pin(sets):
        graph.edges.scan(lambda chunk: _flag_tree_edges(*chunk.ends, sets, is_in_tree[chunk.span]))
    return is_in_tree


@kernel
def _flag_tree_edges(sources: UInt32s, targets: UInt32s, sets: UInt32s, is_in_tree: Bools) -> None:
    for edge in range(len(sources)):
        if sets[sources[edge]] != sets[targets[edge]]:
            one, other = unite(sets, sources[edge], targets[edge], 0)
            is_in_tree[edge] = one != other


@kernel
def _add_tree_edges(
    sources: UInt32s, targets: UInt32s, is_in_tree: Bools, degrees: UInt32s, neighbors: UInt32s
) -> None:
    """A vertex keeps only the exclusive or of its neighbours. For a leaf, that is its parent."""
    for edge in range(len(sources)):
        if is_in_tree[edge]:
            for one, other in (sources[edge], targets[edge]), (targets[edge], sources[edge]):
                degrees[one] += 1
                neighbors[one] ^= other


@kernel
def _root_and_number(trees: _Trees, degrees: UInt32s, order: UInt32s) -> int:
    """Remove leaves until only the roots are left, and list them in `order`. Returns their count."""
    parents, first, below, low, high = trees
    count = 0
    for start in range(0, len(parents), _WINDOW):
        # Leaves queue up in `order`. To avoid a branch, any vertex is written, but only a leaf moves `end`.
        head, end, stop = count, count, min(start + _WINDOW, len(parents))
        for vertex in range(start, stop):
            order[end], end = vertex, end + (degrees[vertex] == 1)
        while head < end:
            leaf, head = order[head], head + 1
            if degrees[leaf]:  # Otherwise its last neighbour was removed first, and it is a root.
                parent, degrees[leaf], order[count], count = parents[leaf], 0, leaf, count + 1
                parents[parent] ^= leaf
                degrees[parent] -= 1
                first[leaf] = below[parent] + 1  # For now it counts from the parent's number.
                below[parent] += below[leaf] + 1
                order[end], end = parent, end + ((degrees[parent] == 1) & (parent < stop))
    for vertex in order[:count][::-1]:
        low[vertex] = high[vertex] = first[vertex] = first[vertex] + first[parents[vertex]]
    return count


@kernel
def _add_other_edges(sources: UInt32s, targets: UInt32s, is_in_tree: Bools, trees: _Trees) -> None:
    for edge in range(len(sources)):
        if not is_in_tree[edge]:
            for one, other in (sources[edge], targets[edge]), (targets[edge], sources[edge]):
                trees.low[one] = min(trees.low[one], trees.first[other])
                trees.high[one] = max(trees.high[one], trees.first[other])


@kernel
def _pass_up(trees: _Trees, order: UInt32s) -> None:
    for vertex in order:
        parent = trees.parents[vertex]
        trees.low[parent] = min(trees.low[parent], trees.low[vertex])
        trees.high[parent] = max(trees.high[parent], trees.high[vertex])


@inline
def _covers(trees: _Trees, top: int, low: int, high: int) -> bool:
    """Whether the subtree of `top` has all the numbers from `low` to `high`."""
    return (trees.first[top] <= low) & (high <= trees.first[top] + trees.below[top])


@kernel
def _keep_bridges(sources: UInt32s, targets: UInt32s, trees: _Trees, flags: Bools) -> None:
    """Clear the flags of the tree edges that are not bridges."""
    for edge in range(len(sources)):
        if flags[edge]:
            one, other = sources[edge], targets[edge]
            child = one if trees.first[one] > trees.first[other] else other
            flags[edge] = _covers(trees, child, trees.low[child], trees.high[child])


@kernel
def _join_upwards(trees: _Trees, order: UInt32s, blocks: UInt32s) -> None:
    """An edge that leaves the parent's subtree closes a cycle through the edge above the parent.

    A root has no edge above it, so it stands for the edge to its first child, whose number is 1.
    """
    for vertex in order[::-1]:
        parent = trees.parents[vertex]
        is_apart = _covers(trees, parent, trees.low[vertex], trees.high[vertex]) & (trees.first[vertex] != 1)
        blocks[vertex] = blocks[vertex if is_apart else parent]


@kernel
def _join_across(sources: UInt32s, targets: UInt32s, trees: _Trees, blocks: UInt32s) -> None:
    """An edge between two subtrees closes a cycle through the edges above both."""
    for edge in range(len(sources)):
        one, other = sources[edge], targets[edge]
        ours, theirs = trees.first[one], trees.first[other]
        is_across = (ours + trees.below[one] < theirs) | (theirs + trees.below[other] < ours)
        if is_across & (blocks[one] != blocks[other]):
            unite(blocks, one, other, 0)


@kernel
def _flag_articulations(trees: _Trees, order: UInt32s, blocks: UInt32s, flags: Bools) -> None:
    for vertex in order:
        parent = trees.parents[vertex]
        if blocks[vertex] != blocks[parent] and root_of(blocks, vertex, 0) != root_of(blocks, parent, 0):
            flags[parent] = True
