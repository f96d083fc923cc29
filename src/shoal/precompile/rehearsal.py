"""Runs the built-in algorithms in each of the ways that give their generic kernels other types.

What it misses is compiled when it is first called, as a user's program is.
"""

import warnings
from collections.abc import Callable
from contextvars import Context
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.api.graph import Graph
from shoal.errors import ShoalWarning
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.tuning import Tuning, tuning
from shoal.runtime.engine import Engine
from shoal.runtime.group.communicator import in_process_workers
from shoal.runtime.memory.manager import forced_budget

#: It makes a small graph take the ways of a large one.
_AS_IF_LARGE = Tuning(partition_size=500, block_size=200, grain=20, wave_bytes=2000, small_graph_edges=0)
_PLACES: list[dict[Any, Any]] = [
    {},
    {tuning: _AS_IF_LARGE},
    {tuning: _AS_IF_LARGE, forced_budget: 4096},
    {tuning: _AS_IF_LARGE, in_process_workers: 2},
]


def _graph(*, directed: bool, weighted: bool) -> Graph:
    """A dense part with hubs, and a thin tail."""
    draw = np.random.default_rng(0)
    ends = np.c_[(60 * draw.random((2, 700)) ** 2).astype(np.int64), [range(59, 70), range(60, 71)]]
    columns = {"source": ends[0], "target": ends[1]} | (
        {"weight": 1 + draw.random(ends.shape[1])} if weighted else {}
    )
    return Graph(
        pa.table({name: from_numbers(it) for name, it in columns.items()}),
        directed=directed,
        weight="weight" if weighted else None,
    )


def _pagerank(graph: Graph) -> None:
    graph.pagerank(iterations=2)


def _sketches(graph: Graph) -> None:
    graph.harmonic_centrality(registers=16)
    graph.effective_diameter(exact=True)


def _betweenness(graph: Graph) -> None:
    graph.betweenness(samples=2)


def _paths(graph: Graph) -> None:
    for search, direction in product((graph.bfs, graph.shortest_paths), ("out", "both")):
        search(0, direction=direction, predecessor=True)  # type: ignore[arg-type]
    graph.minimum_spanning_forest()
    graph.random_walks(2)


def _clusters(graph: Graph) -> None:
    graph.components()
    graph.strong_components()
    graph.core_numbers()
    graph.label_propagation(4)
    graph.communities(iterations=1)
    graph.clustering()


def _scores(graph: Graph) -> None:
    graph.hits(tolerance=1.0)
    graph.katz_centrality(0.001, tolerance=1.0)
    if graph.directed and graph.edges.columns[-1] == "weight":
        graph.factorize(2, iterations=1)


def _everywhere(algorithms: Callable[[Graph], None]) -> None:
    def run(settings: dict[Any, Any], directed: bool, weighted: bool) -> None:
        for variable, value in settings.items():
            variable.set(value)
        with Engine(workers=2), warnings.catch_warnings(action="ignore", category=ShoalWarning):
            algorithms(_graph(directed=directed, weighted=weighted))

    for case in product(_PLACES, (True, False), (True, False)):
        Context().run(run, *case)


#: They run side by side, so the slowest come first.
SCENES = [partial(_everywhere, it) for it in (_pagerank, _clusters, _paths, _sketches, _betweenness, _scores)]
