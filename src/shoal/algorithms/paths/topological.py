"""Each vertex's level in a graph without cycles: the edges in the longest path that ends there.

This is Kahn's method. A vertex sends its level once all of its in-edges have brought theirs. If some vertices
never do, each of them has a predecessor among them, and following those leads to a cycle.
"""

from typing import NamedTuple

import numpy as np

from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.primitives.by_index import take
from shoal.graph.primitives.edge_map import EdgeMap
from shoal.graph.primitives.local_graph import LocalGraph, VertexArray
from shoal.graph.primitives.random_access import kept_part, whole_graph
from shoal.graph.storage.store import Store
from shoal.jit.signatures import Int64s

#: On a cluster each level takes a superstep. A deeper graph is finished sooner by copying it.
_MOST_SUPERSTEPS = 500
_MOST_SHOWN = 12
_NO_VERTEX = 2**63 - 1

#: A level, and how many edges bring it or a lower one.
_Levels = tuple[int, int]


class _Release(NamedTuple):
    #: The in-edges that have yet to bring a level.
    awaited: Int64s
    levels: Int64s

    def message(self, source: int) -> _Levels:
        return self.levels[source] + 1, 1

    def combine(self, first: _Levels, second: _Levels) -> _Levels:
        return max(first[0], second[0]), first[1] + second[1]

    def update(self, target: int, brought: _Levels) -> bool:
        self.levels[target] = max(self.levels[target], brought[0])
        self.awaited[target] -= brought[1]
        return self.awaited[target] == 0


class _LeastPredecessor(NamedTuple):
    predecessors: Int64s
    indexes: Int64s

    def message(self, source: int) -> int:
        return self.indexes[source]

    def combine(self, first: int, second: int) -> int:
        return min(first, second)

    def update(self, target: int, index: int) -> bool:
        self.predecessors[target] = min(self.predecessors[target], index)
        return False


def topological_order(store: Store) -> Result:
    if not store.directed:
        raise InputError("an undirected graph has no topological order; read it as a directed graph")
    levels = _find_levels(store)
    if levels is None:
        levels = _find_levels(whole_graph(store, f"topological_order of over {_MOST_SUPERSTEPS} levels"))
        assert levels is not None
        levels = kept_part(store, levels)
    return store.result({"level": from_numbers(levels)})


def _find_levels(store: Store) -> np.ndarray | None:
    """In the order of the ids. None if the graph is sharded and too deep."""
    graph = LocalGraph(store)
    awaited, levels = graph.vertex_map(np.int64, graph.layout.in_degree.__getitem__), graph.array(np.int64)
    edges, sources = EdgeMap(graph), graph.where(lambda span: awaited[span] == 0)
    if not edges.traverse(
        sources, _Release(awaited, levels), limit=_MOST_SUPERSTEPS if store.is_shard else None
    ):
        return None
    if graph.vertex_reduce(any, lambda span: awaited[span].any()):
        raise InputError(
            f"the graph has no topological order, since it has the cycle {_describe_cycle(edges, awaited)}; "
            "strong_components finds all the vertices that lie on cycles"
        )
    return graph.by_index(levels)


def _describe_cycle(edges: EdgeMap, awaited: VertexArray) -> str:
    """It is the same cycle wherever the graph lies. A long one is shown by its last vertices."""
    graph, store = edges.graph, edges.graph.store
    indexes = graph.vertex_map(np.int64, graph.indexes().__getitem__)
    predecessors = graph.vertex_map(np.int64, lambda span: np.where(awaited[span], _NO_VERTEX, indexes[span]))
    vertex = graph.vertex_reduce(min, lambda span: np.where(awaited[span], indexes[span], _NO_VERTEX).min())
    edges.step(graph.where(lambda span: awaited[span] > 0), _LeastPredecessor(predecessors, indexes))

    def follow(pointers: np.ndarray, index: int) -> int:
        return int(take(store, pointers, np.array([index]))[0])

    # Going back by more steps than there are vertices ends on a cycle.
    jumps = predecessors = graph.by_index(predecessors)
    for _ in range(graph.vertex_count.bit_length()):
        jumps = take(store, jumps, jumps)
    cycle = [follow(jumps, vertex)]
    while (before := follow(predecessors, cycle[0])) != cycle[-1] and len(cycle) < _MOST_SHOWN:
        cycle.insert(0, before)
    if before != cycle[-1]:
        return " -> ".join([repr(store.ids[cycle[-1]]), "...", *(repr(store.ids[index]) for index in cycle)])
    first = cycle.index(min(cycle))
    return " -> ".join(repr(store.ids[index]) for index in cycle[first:] + cycle[: first + 1])
