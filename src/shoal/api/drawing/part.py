"""The part of a graph that a picture has room for.

The vertices of highest degree need not be joined to each other, so they only start the search. Queries over
the edges add some of their neighbours, and the part is grown among those few candidates. The queries run
where the graph is, within the memory budget, and return a bounded number of rows.
"""

from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shoal.api.handle import GraphHandle
from shoal.dataflow.inputs import table
from shoal.dataflow.table import Table, from_source
from shoal.formats.arrow.arrays import from_numbers
from shoal.formats.source import Source
from shoal.graph.storage.columns import ColumnSource
from shoal.graph.storage.store import Store
from shoal.graph.storage.tables import degree_columns, held
from shoal.jit.indexes import GlobalIndex
from shoal.runtime.memory.pieces import fill, tabulate

MOST_VERTICES = 200
#: Pairs of vertices that have an edge, in either direction.
MOST_PAIRS = 1000
_HOPS, _NEIGHBORS_PER_HOP = 2, 300


class DrawnPart(NamedTuple):
    #: The vertices' indexes in the graph, in order.
    indexes: np.ndarray
    #: How many edges lead from each of them to each. An undirected edge leads from its smaller end.
    edge_counts: np.ndarray


def most_connected_part(graph: GraphHandle) -> DrawnPart:
    """The whole graph, if it fits."""
    if not graph.facts.vertex_count:
        return DrawnPart(np.empty(0, np.int64), np.empty((0, 0), np.int64))
    edges = from_source(graph.rows(_ends))
    degrees = from_source(graph.rows(_degrees, are_vertices=True))
    hubs = degrees.sort("degree", "vertex", descending=[True, False]).limit(MOST_VERTICES)
    candidates = hubs.to_arrow()["vertex"].to_pylist()
    counts = _edge_counts(edges, candidates)
    # Hubs whose edges to each other fill the picture need no neighbours.
    if graph.facts.vertex_count > len(candidates) == len(_grow(counts)):
        candidates = _with_neighbors(edges, candidates)
        counts = _edge_counts(edges, candidates)
    kept = sorted(_grow(counts), key=candidates.__getitem__)
    inside = counts[np.ix_(kept, kept)]
    if len(kept) < graph.facts.vertex_count and inside.any():
        # A vertex whose neighbours found no room would look isolated.
        kept = [*compress(kept, (inside + inside.T).any(axis=0))]
    counts = counts[np.ix_(kept, kept)]
    if not graph.facts.directed:
        counts = np.triu(counts) + np.tril(counts, -1).T
    return DrawnPart(np.array(candidates, np.int64)[kept], counts)


def _ends(store: Store) -> Source:
    def indexes(end: str) -> pa.Array:
        found, first = store.global_indexes(store.edges.column(end)), int(store.ids.bounds[0])
        return from_numbers(fill(found, lambda span: found[span] - first))

    return ColumnSource("the edges", {}, {end: held(indexes(f"{end}s")) for end in ("source", "target")})


def _degrees(store: Store) -> Source:
    first = store.ids.kept.start - store.ids.bounds[0]
    indexes = tabulate(len(store.ids.own), GlobalIndex, lambda span: first + np.arange(span.start, span.stop))
    columns = {"vertex": held(from_numbers(indexes)), "degree": held(degree_columns(store)["degree"])}
    return ColumnSource("the vertices", {}, columns)


def _with_neighbors(edges: Table, hubs: list[int]) -> list[int]:
    """The hubs and some vertices near them, first those near the first hub."""
    hub_of = {vertex: rank for rank, vertex in enumerate(hubs)}
    for _ in range(_HOPS):
        known = table({"near": np.array([*hub_of], GlobalIndex), "hub": [*hub_of.values()]}).broadcast()
        leaving, entering = (
            edges.filter(f"{_is_among(near, hub_of)} AND NOT {_is_among(far, hub_of)}").select(
                near=near, far=far
            )
            for near, far in (("source", "target"), ("target", "source"))
        )
        neighbors = leaving.union(entering).join(known, "near")
        ranked = neighbors.group_by("far").agg(first_hub="min(hub)", links="count(*)")
        best = ranked.sort("first_hub", "links", "far", descending=[False, True, False])
        hub_of |= {
            row["far"]: row["first_hub"] for row in best.limit(_NEIGHBORS_PER_HOP).to_arrow().to_pylist()
        }
    return list(hub_of)


def _edge_counts(edges: Table, vertices: list[int]) -> np.ndarray:
    inside = edges.filter(f"{_is_among('source', vertices)} AND {_is_among('target', vertices)}")
    pairs = inside.group_by("source", "target").agg(edges="count(*)").to_arrow()
    order = np.argsort(vertices)
    sources, targets = (
        order[np.searchsorted(vertices, pairs[end].to_numpy(), sorter=order)] for end in ("source", "target")
    )
    counts = np.zeros((len(vertices), len(vertices)), np.int64)
    counts[sources, targets] = pairs["edges"].to_numpy()
    return counts


def _is_among(column: str, vertices: Iterable[int]) -> str:
    return f"{column} IN ({', '.join(map(str, vertices))})"


def _grow(edge_counts: np.ndarray) -> list[int]:
    """Take the vertex with most neighbours among those taken, the first on a tie, while there is room."""
    is_joined = edge_counts + edge_counts.T > 0
    taken: list[int] = []
    links, pairs = np.zeros(len(is_joined)), 0.0
    for _ in range(min(MOST_VERTICES, len(is_joined))):
        best = int(links.argmax())
        pairs += links[best]
        if pairs > MOST_PAIRS:
            break
        taken.append(best)
        links += is_joined[best]
        links[best] = -np.inf
    return taken
