import graspologic_native
import numpy as np
import pyarrow as pa
from scipy.sparse import triu

from benchmarks.harness.answers import MAX_SIZE, Fetch, quality_of_levels
from benchmarks.inputs.edges import Edges


def undirected(edges: Edges) -> list[tuple[str, str, float]]:
    """The only form that `hierarchical_leiden` takes."""
    pairs, names = triu(edges.matrix(directed=False)), list(map(str, range(len(edges.ids))))
    return [(names[one], names[other], 1.0) for one, other in zip(pairs.row, pairs.col, strict=True)]


def hierarchy(pairs: list[tuple[str, str, float]], edges: Edges) -> Fetch:
    # It also splits a community of just `max_cluster_size` vertices.
    found = graspologic_native.hierarchical_leiden(pairs, max_cluster_size=MAX_SIZE + 1, seed=0)

    def fetch() -> pa.Table:
        coarsest, finest = np.full((2, len(edges.ids)), -1)
        for entry in found:
            if entry.level == 0:
                coarsest[int(entry.node)] = entry.cluster
            if entry.is_final_cluster:
                finest[int(entry.node)] = entry.cluster
        return quality_of_levels(edges, coarsest, finest)

    return fetch
