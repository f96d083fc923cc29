"""Plain Python scripts, over lists of neighbours that are indexed by vertex."""

import heapq
import math
from collections import deque
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness.answers import FEW_LABEL_ROUNDS, FOLLOWED_RELATIONS, Fetch, by_id
from benchmarks.inputs.edges import Edges


def undirected(edges: Edges) -> list[list[int]]:
    matrix = edges.matrix(directed=False)
    neighbors = matrix.indices.tolist()
    return [neighbors[start:stop] for start, stop in pairwise(matrix.indptr.tolist())]


def weighted(edges: Edges) -> list[list[tuple[int, float]]]:
    return _out_edges_with("weight", edges)


def related(edges: Edges) -> list[list[tuple[int, str]]]:
    return _out_edges_with("relation", edges)


def _out_edges_with(column: str, edges: Edges) -> list[list[tuple]]:
    """They are made in order of source, so that a vertex's edges lie together in memory."""
    table = pq.read_table(edges.file).sort_by("source")
    sources, targets = (edges.ids.searchsorted(table[end]).tolist() for end in ("source", "target"))
    rows: list[list[tuple]] = [[] for _ in edges.ids]
    for source, target, item in zip(sources, targets, table[column].to_pylist(), strict=True):
        rows[source].append((target, item))
    return rows


def few_dict_labels(graph: list[list[int]], edges: Edges) -> Fetch:
    def commonest(neighbors: list[int]) -> int:
        counts: dict[int, int] = {}
        for neighbor in neighbors:
            label = labels[neighbor]
            counts[label] = counts.get(label, 0) + 1
        return min(counts, key=lambda label: (-counts[label], label))

    labels = list(range(len(graph)))
    for _ in range(FEW_LABEL_ROUNDS):
        labels = [commonest(neighbors) for neighbors in graph]
    return lambda: by_id(edges.ids, edges.ids[labels])


def set_triangles(graph: list[list[int]], edges: Edges) -> Fetch:
    larger = [{other for other in neighbors if other > vertex} for vertex, neighbors in enumerate(graph)]
    counts = [0] * len(graph)
    for mine in larger:
        for other in mine:
            counts[other] += len(mine & larger[other])
    return lambda: by_id(edges.ids, counts)


def carried_paths(graph: list[list[tuple[int, float]]], edges: Edges) -> Fetch:
    """Dijkstra's algorithm, which looks at each edge once, and copies a path only for a vertex it settles."""
    distances, paths = [math.inf] * len(graph), [[] for _ in graph]
    distances[edges.start], queue = 0.0, [(0.0, edges.start, [])]
    while queue:
        distance, vertex, before = heapq.heappop(queue)
        if distance == distances[vertex]:
            path = paths[vertex] = [*before, vertex]
            for other, weight in graph[vertex]:
                if distance + weight < distances[other]:
                    distances[other] = distance + weight
                    heapq.heappush(queue, (distance + weight, other, path))
    return lambda: pa.table(
        {"id": edges.ids, "distance": distances, "path": [edges.ids[path].tolist() for path in paths]}
    )


def filtered_hops(graph: list[list[tuple[int, str]]], edges: Edges) -> Fetch:
    hops, queue = [math.inf] * len(graph), deque([edges.start])
    hops[edges.start] = 0.0
    while queue:
        vertex = queue.popleft()
        for other, relation in graph[vertex]:
            if relation in FOLLOWED_RELATIONS and hops[other] == math.inf:
                hops[other] = hops[vertex] + 1
                queue.append(other)
    return lambda: by_id(edges.ids, hops)
