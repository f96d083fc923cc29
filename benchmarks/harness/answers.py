"""Answers, which are tables of an id and one value sorted by id, and the check that two agree."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from benchmarks.inputs.edges import Edges

Fetch: TypeAlias = Callable[[], pa.Table]

DAMPING = 0.85
GAS_THRESHOLD = 1e-6
PAGERANK_ROUNDS = 20
PAGERANK_TOLERANCE = 1e-6
KATZ_ALPHA = 1e-3
KEPT_VERTICES = 6
LABEL_ROUNDS = 10
# As many as an interpreter gets through in reasonable time.
FEW_LABEL_ROUNDS = 3
RELATIONS = ("friend", "follower", "colleague", "former colleague", "family")
FOLLOWED_RELATIONS = ("friend", "colleague", "family")
SAMPLES = 32
WALK_STEPS = 10
THRESHOLDS = (0.9, 0.97, 0.99)
# As in GraphRAG.
MAX_SIZE = 10


class Disagreement(Exception):
    pass


def by_id(ids: np.ndarray, values: object) -> pa.Table:
    return pa.table({"id": ids, "value": np.asarray(values)})


def smallest_members(components: object) -> np.ndarray:
    """For each vertex, the first vertex that has the same component number."""
    components = np.asarray(components)
    first = np.full(components.max() + 1, len(components))
    np.minimum.at(first, components, np.arange(len(components)))
    return first[components]


def triangles_from_clustering(coefficients: object, degrees: object) -> np.ndarray:
    degrees = np.asarray(degrees, np.float64)
    return np.rint(np.asarray(coefficients) * degrees * (degrees - 1) / 2).astype(np.int64)


def one_number(name: str, value: float) -> pa.Table:
    return pa.table({name: [float(value)]})


def beside_the_largest(ids: np.ndarray, scores: object) -> pa.Table:
    """Scores that have no scale of their own, so that a relative tolerance is a share of the largest."""
    scores = np.abs(np.asarray(scores))
    return by_id(ids, 1 + scores / scores.max())


def modularity_of(edges: Edges, labels: object) -> pa.Table:
    """Of the undirected graph without its weights."""
    labels, pairs = np.unique(labels, return_inverse=True)[1], edges.matrix(directed=False).tocoo()
    shares = np.bincount(labels[pairs.row]) / pairs.nnz
    return one_number("modularity", np.mean(labels[pairs.row] == labels[pairs.col]) - shares @ shares)


def quality_of_levels(edges: Edges, coarsest: object, finest: object) -> pa.Table:
    """A side that stopped splitting early would leave more vertices in communities above the size."""
    sizes = np.unique(finest, return_counts=True)[1]
    quality = modularity_of(edges, coarsest).append_column(
        "finest_modularity", modularity_of(edges, finest)[0]
    )
    return quality.append_column("oversized_share", [[sizes[sizes > MAX_SIZE].sum() / sizes.sum()]])


def flags(edges: Edges, vertices: object) -> pa.Table:
    return by_id(edges.ids, np.isin(np.arange(len(edges.ids)), vertices))


def sorted_pairs(pairs: object) -> pa.Table:
    """Of undirected edges, as pairs of ids."""
    low, high = np.sort(pairs).T
    return pa.table({"low": low, "high": high}).sort_by([("low", "ascending"), ("high", "ascending")])


def steps_along_edges(edges: Edges, walks: object) -> pa.Table:
    walks = np.asarray(walks)
    return one_number(
        "steps", edges.matrix(directed=False)[walks[:, :-1].ravel(), walks[:, 1:].ravel()].sum()
    )


def sampled_sources(edges: Edges) -> list[int]:
    """Those that Shoal draws for the seed 0."""
    return np.random.default_rng(0).choice(len(edges.ids), SAMPLES, replace=False).tolist()


def check(name: str, answer: pa.Table, expected: pa.Table, tolerance: float) -> None:
    """Floats may differ by the relative `tolerance`, and null stands for infinity. All else is exact."""
    if answer.num_rows != expected.num_rows:
        raise Disagreement(f"{name} gave {answer.num_rows:,} rows, not {expected.num_rows:,}")
    for found, wanted in zip(answer.columns, expected.columns, strict=True):
        if pa.types.is_floating(found.type) or pa.types.is_floating(wanted.type):
            agrees = np.isclose(_floats(found), _floats(wanted), rtol=tolerance, atol=0)
        elif found.cast(wanted.type).equals(wanted):
            continue
        else:
            agrees = [a == b for a, b in zip(found.to_pylist(), wanted.to_pylist(), strict=True)]
        if not np.all(agrees):
            row = int(np.argmin(agrees))
            raise Disagreement(f"{name} gave {found[row]}, not {wanted[row]}, for id {expected[0][row]}")


def relative_error(answer: pa.Table, expected: pa.Table) -> float:
    """In the L1 norm, of the last column."""
    found, wanted = _floats(answer.columns[-1]), _floats(expected.columns[-1])
    differs = found != wanted
    return float(np.abs(found[differs] - wanted[differs]).sum() / wanted[np.isfinite(wanted)].sum())


def _floats(column: pa.ChunkedArray) -> np.ndarray:
    return column.cast(pa.float64()).fill_null(np.inf).to_numpy()
