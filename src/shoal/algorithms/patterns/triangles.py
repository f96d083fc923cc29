"""Triangles at each vertex of the simple undirected graph."""

from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.primitives.intersect import Oriented
from shoal.graph.storage.store import Store
from shoal.runtime.cancellation import interruptible


def triangles(store: Store) -> Result:
    oriented = interruptible(lambda: Oriented(store, counts_directions=False))
    return store.result({"triangles": from_numbers(oriented.arcs_among_neighbors())})
