"""Closeness centrality, as Wasserman and Faust scale it for a graph that is not connected.

    closeness(v) = (r / the sum of their hops to v) * (r / (n - 1)), where r other vertices reach v

It takes the exact search from every vertex that `harmonic.py` has.
"""

import numpy as np

from shoal.algorithms.centrality.harmonic import search_from_all
from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.primitives.random_access import kept_part
from shoal.graph.storage.store import Store
from shoal.runtime.memory.pieces import tabulate


def closeness_centrality(store: Store) -> Result:
    hops, _, reachers = search_from_all(store, sums_hops=True)
    others = max(store.vertex_count - 1, 1)

    def closeness(span: slice) -> np.ndarray:
        return reachers[span] / np.maximum(hops[span], 1) * (reachers[span] / others)

    scores = tabulate(store.vertex_count, np.float64, closeness)
    return store.result({"closeness": from_numbers(kept_part(store, scores))})
