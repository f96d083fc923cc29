"""Seeded inputs for the programs, and their results as dicts."""

import random

import networkx as nx


def random_graph(vertices, edges, directed=True, seed=1):
    graph = nx.gnm_random_graph(vertices, edges, seed=seed, directed=directed)
    rng = random.Random(seed)
    for _, _, data in graph.edges(data=True):
        data["weight"] = float(rng.randint(1, 9))
    return graph


def random_matrix(rows, columns, seed=1):
    rng = random.Random(seed)
    return [[rng.randint(1, 30) for _ in range(columns)] for _ in range(rows)]


def column(result, name="value"):
    return {row["id"]: row[name] for row in result.to_arrow().to_pylist()}


def as_dict(entries):
    """A dict comes back as a list of keys and values."""
    return {entry["key"]: entry["value"] for entry in entries or []}
