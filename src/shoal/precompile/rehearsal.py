"""Runs the built-in algorithms and solvers in each of the ways that give their generic kernels other types.

What it misses is compiled when it is first called, as a user's program is.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.api.graph import Graph
from shoal.errors import InputError, ShoalWarning
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.tuning import Tuning, tuning
from shoal.precompile.stand_ins import run_stand_ins
from shoal.runtime.engine import Engine
from shoal.runtime.group.communicator import in_process_workers
from shoal.runtime.memory.manager import forced_budget
from shoal.search.declaration import declared
from shoal.search.kernels import stack_best
from shoal.search.searcher import SearchContext, Searcher
from shoal.solvers.catalogue import SOLVERS
from shoal.solvers.instances import KnapsackInstance, Network, Terminals

#: It makes a small graph take the ways of a large one.
_AS_IF_LARGE = Tuning(partition_size=500, block_size=200, grain=20, wave_bytes=2000, small_graph_edges=0)
_PLACES: list[dict[Any, Any]] = [
    {},
    {tuning: _AS_IF_LARGE._replace(pull_share=2.0)},
    {tuning: _AS_IF_LARGE, forced_budget: 4096},
    {tuning: _AS_IF_LARGE, in_process_workers: 2},
]


def _graph(ends: np.ndarray, weights: np.ndarray | None, directed: bool) -> Graph:
    columns = {"source": ends[0], "target": ends[1]} | ({} if weights is None else {"weight": weights})
    edges = pa.table({name: from_numbers(it) for name, it in columns.items()})
    return Graph(edges, weight=None if weights is None else "weight", directed=directed)


def _usual_graph(directed: bool, weight_type: type | None) -> Graph:
    """A dense part with hubs, a thin tail, and a pair whose labels swap for ever."""
    draw = np.random.default_rng(0)
    dense = (60 * draw.random((2, 700)) ** 2).astype(np.int64)
    ends = np.c_[dense, [range(59, 70), range(60, 71)], [80, 81]]
    weights = 1 + 9 * draw.random(ends.shape[1])
    return _graph(ends, weights.astype(weight_type) if weight_type else None, directed)


def _pagerank(graph: Graph) -> None:
    for weighted in (False, True):
        graph.pagerank(iterations=2, weighted=weighted)


def _sketches(graph: Graph) -> None:
    graph.harmonic_centrality(registers=16)
    graph.effective_diameter(exact=True)


def _betweenness(graph: Graph) -> None:
    for weighted in (False, True):
        graph.betweenness(samples=2, weighted=weighted)


def _paths(graph: Graph) -> None:
    for search, direction in product((graph.bfs, graph.shortest_paths), ("out", "both")):
        search(0, direction=direction, predecessor=True)  # type: ignore[arg-type]
    graph.minimum_spanning_forest()
    graph.random_walks(2)


def _levels(graph: Graph) -> None:
    """The edges that lead to larger ids have an order, and all of them together have a cycle."""
    if graph.directed:
        graph.subgraph("source < target").topological_order()
        with suppress(InputError):
            graph.topological_order()


def _paths_in_order() -> None:
    """Each step along a chain improves a hub, until the search gives up its buckets for Dijkstra's order."""
    chain, far = np.arange(length := 3000), 3 * length + np.arange(64)
    hub = np.full(length, length + 1)
    ends = np.c_[[chain, chain + 1], [chain, hub], [hub, hub + 1 + chain], [0 * far, far]]
    weights = np.r_[
        np.ones(length), 2.0 * (length - chain), np.ones(length), np.full(len(far), 10.0 * length)
    ]
    _graph(ends, weights, True).shortest_paths(0)


def _weights_of_nothing() -> None:
    """Distances then do not show which way an edge was taken, and so few ranks move that they are pushed."""
    graph = _graph(np.array([range(20), range(1, 21)]), np.r_[np.zeros(19), 1], True)
    graph.shortest_paths(0, predecessor=True)
    graph.pagerank(iterations=2)


def _wide_indexes() -> None:
    """Labels and predecessors take 64 bits in a graph of over 2^32 vertices."""

    def name_vertices(graph: Graph) -> None:
        graph.label_propagation(2)
        graph.shortest_paths(0, predecessor=True)

    _everywhere(name_vertices, [{tuning: _AS_IF_LARGE._replace(first_index=2**32), in_process_workers: 2}])


def _clusters(graph: Graph) -> None:
    graph.components()
    graph.strong_components()
    graph.core_numbers()
    graph.label_propagation(8)
    graph.communities(iterations=1)
    graph.clustering()


def _scores(graph: Graph) -> None:
    graph.degrees()
    graph.degrees(weighted=True)
    graph.eigenvector_centrality(tolerance=1.0)
    graph.embeddings(1)
    graph.hits(tolerance=1.0)
    graph.katz_centrality(0.001, tolerance=1.0)
    if graph.directed and graph.edges.columns[-1] == "weight":
        graph.factorize(2, iterations=1)


def _everywhere(algorithms: Callable[[Graph], None], places: Sequence[dict[Any, Any]] = _PLACES) -> None:
    def run(settings: dict[Any, Any], *form: Any) -> None:
        for variable, value in settings.items():
            variable.set(value)
        with Engine(workers=2), warnings.catch_warnings(action="ignore", category=ShoalWarning):
            algorithms(_usual_graph(*form))

    for case in product(places, (True, False), (None, np.float64, np.int64)):
        Context().run(run, *case)


_TRIANGLE = Network(3, [(0, 1), (1, 2), (0, 2)])
_INSTANCES = {
    "steiner": Terminals(_TRIANGLE, [1, 1, 3], [0, 2]),
    "tsp": 1 - np.eye(4, dtype=np.int64),
    "clique": _TRIANGLE,
    "knapsack": KnapsackInstance([3, 2], [2, 1], 2),
}


def _search(kind: str) -> None:
    """Only a search that is long enough to share among threads moves nodes between its stack and its pool."""
    problem = SOLVERS[kind].problem(_INSTANCES[kind])
    open_list = SearchContext(Searcher.of(problem, declared(problem)[0], True), np.zeros(2), 0).open_list
    open_list.pool_from(0.0, 0.0)
    stack_best(open_list.frame, 0)


def _users_programs() -> None:
    _everywhere(run_stand_ins, [{}, {tuning: _AS_IF_LARGE}])


#: They run side by side, so the slowest come first.
SCENES: list[Callable[[], None]] = [
    *(partial(_everywhere, it) for it in (_clusters, _paths, _pagerank, _betweenness, _sketches, _scores)),
    *(partial(_search, kind) for kind in SOLVERS),
    partial(_everywhere, _levels),
    _users_programs,
    _paths_in_order,
    _weights_of_nothing,
    _wide_indexes,
]
