"""The local clustering coefficient, as LDBC Graphalytics defines it.

With k distinct in- and out-neighbours, it is the arcs among them over k(k - 1), and 0 if k < 2. An
undirected edge is two arcs.
"""

import numpy as np

from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.primitives.intersect import oriented
from shoal.graph.storage.store import Store
from shoal.runtime.memory.pieces import tabulate


def clustering(store: Store) -> Result:
    rows = oriented(store, counts_directions=store.directed)
    arcs = rows.arcs_among_neighbors(store)
    degrees = store.built.get_together("simple degrees", lambda: rows.degrees(store))

    def coefficients(span: slice) -> np.ndarray:
        pairs = degrees[span] * (degrees[span] - 1.0)
        return arcs[span] * (1 if store.directed else 2) / np.maximum(pairs, 1)

    return store.result({"clustering": from_numbers(tabulate(len(arcs), np.float64, coefficients))})
