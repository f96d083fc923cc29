"""Triangles at each vertex of the simple undirected graph."""

from shoal.dataflow.result import Result
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.primitives.intersect import oriented
from shoal.graph.storage.store import Store


def triangles(store: Store) -> Result:
    counts = oriented(store, counts_directions=False).arcs_among_neighbors(store)
    return store.result({"triangles": from_numbers(counts)})
