"""Harmonic centrality and the effective diameter, from how the set of vertices that reach each one grows.

    harmonic(v) = sum of 1 / hops(u, v) over the other vertices u that reach v

`hyperball.py` estimates the sets' sizes. Exact answers take the searches of `all_sources.py`.
"""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from shoal.algorithms.centrality.all_sources import search_from_all
from shoal.algorithms.centrality.hyperball import hyperball
from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.primitives.random_access import kept_part, whole_graph
from shoal.graph.storage.store import Store
from shoal.runtime.memory.lookups import take


def harmonic_centrality(store: Store, registers: int, seed: int, exact: bool) -> Result:
    if exact:
        return store.result({"harmonic": from_numbers(kept_part(store, _exact(store)[0]))})
    harmonic, pairs = hyperball(store, registers, seed)
    return store.result({"harmonic": harmonic}, supersteps=len(pairs))


def estimated_pairs(store: Store, registers: int, seed: int) -> list[float]:
    return hyperball(store, registers, seed)[1]


def check_fraction(fraction: float) -> None:
    if not isinstance(fraction, Real) or not 0 < fraction <= 1:
        raise InputError(f"fraction must be above 0 and at most 1, not {fraction!r}")


def hops_within(pairs: Sequence[float], fraction: float) -> float:
    """The hops within which this share of the pairs lie, interpolated between whole numbers."""
    within = np.cumsum([0.0, *pairs[1:]])
    if not (goal := fraction * within[-1]):
        return 0.0
    hops = int(np.searchsorted(within, goal))
    return float(hops - (within[hops] - goal) / (within[hops] - within[hops - 1]))


def exact_pairs(store: Store) -> list[float]:
    return np.trim_zeros(_exact(store)[1], "b").tolist()


def _exact(store: Store) -> tuple[np.ndarray, np.ndarray]:
    """Harmonic centrality by index, and how many pairs are each number of hops apart."""
    graph = whole_graph(store, "an exact search from every vertex")
    sums, pairs = search_from_all(store, graph.adjacency("out"))
    return take(sums, graph.layout.number_of), pairs
