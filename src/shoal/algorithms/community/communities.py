"""Communities by the Leiden method, for one of two objectives. Edges have no direction.

With m the total weight, and a loop counted at both its ends, each objective is a sum over the communities:

    modularity                   (weight inside) / m - resolution * ((weight at its vertices) / 2m)^2
    constant Potts model (CPM)   (weight inside) - resolution * (pairs of its vertices)
"""

import numpy as np

from shoal.algorithms.arguments import check_positive, check_seed, check_total_weight
from shoal.algorithms.community.hierarchy import MOST_LEVELS, Hierarchy, lineages, split_larger
from shoal.algorithms.community.leiden import leiden
from shoal.algorithms.community.levels import Level, label_by_first, strengths_of
from shoal.algorithms.weights import rounded
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import InputError, warn
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.primitives.arrays import pin, zero_table
from shoal.graph.primitives.random_access import as_global, kept_part, whole_graph
from shoal.graph.storage.answers import Answer, VertexIds
from shoal.graph.storage.csr import Csr, blocks, weight_at
from shoal.graph.storage.derived import facing
from shoal.graph.storage.store import Store
from shoal.jit.kernel import kernel
from shoal.jit.random import keys_of
from shoal.jit.signatures import Floats, UInt32s
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import arange, tabulate


def communities(
    store: Store, resolution: float, seed: int, iterations: int, objective: str, max_size: int | None
) -> Result:
    resolution = check_positive("resolution", resolution, or_zero=True)
    iterations = whole_number(iterations, "iterations", 1)
    if objective not in ("modularity", "cpm"):
        raise InputError(f"objective must be 'modularity' or 'cpm', not {objective!r}")
    max_size = None if max_size is None else whole_number(max_size, "max_size", 1)
    key, is_cpm = int(keys_of(check_seed(seed)).view(np.int64)[0]), objective == "cpm"
    store.check_weights("communities", allow_infinite=False, optional=True)
    store = rounded(store)
    graph = facing(whole_graph(store, "communities", weighted=True), "both")
    rows, number_of = graph.adjacency("out", weighted=True), graph.layout.number_of
    level = Level(rows, strengths_of(rows), number_of)
    with np.errstate(over="ignore"):
        total = float(take(level.strengths, number_of).sum())
    if total:
        check_total_weight("communities", total)
    with pin(*rows, level.strengths, what="the edges, for communities,"):
        if is_cpm:
            found = _by_cpm(level, resolution, key, iterations)
        else:
            found = leiden(level, resolution / (total or 1), key, iterations)
        if max_size is not None:
            hierarchy = split_larger(level, found, max_size, is_cpm, resolution, key, iterations)
            found = hierarchy.finest
        aggregates = _quality(level, found, total, resolution, is_cpm)
    labels = take(found, number_of)
    columns: dict[str, Answer]
    if max_size is None:
        label_by_first(labels, arange(len(labels), np.uint32), zero_table(len(labels), np.uint32))
        columns = {"community": VertexIds(as_global(store, kept_part(store, labels)))}
    else:
        labels = kept_part(store, labels)
        numbers = from_numbers(tabulate(len(labels), np.int64, labels.__getitem__))
        columns = {"community": numbers, "levels": lineages(hierarchy, labels)}
        aggregates["oversized"] = len(hierarchy.oversized)
        _warn_of_oversized(hierarchy, max_size, is_cpm)
    return store.result(columns, aggregates=aggregates)


def _warn_of_oversized(hierarchy: Hierarchy, max_size: int, is_cpm: bool) -> None:
    if not len(sizes := hierarchy.oversized):
        return
    if hierarchy.depths[-1] + 1 == MOST_LEVELS:
        cause = f"splitting ends after {MOST_LEVELS} levels"
    else:
        cause = "the Leiden method found no split that improves them, as for a clique"
    warn(
        f"max_size is {max_size:,}, but {len(sizes):,} of the communities stayed larger, with up to "
        f"{sizes.max():,} vertices: {cause}" + ("" if is_cpm else ". A higher resolution splits more of them")
    )


def _by_cpm(level: Level, resolution: float, key: int, iterations: int) -> np.ndarray:
    """Strengths have the unit of the weights, since moves judge by them what may be rounding."""
    strengths = tabulate(len(level.natural), np.float64, lambda _: resolution, is_table=True)
    found = leiden(level._replace(strengths=strengths), 1 / max(resolution, 1e-300), key, iterations)
    if resolution and len(found) > 1 and found.max() + 1 == len(found) and level.strengths.any():
        warn(
            f"every vertex is a community by itself, since no two are joined by more than the resolution, "
            f"{resolution:g}. For cpm, give a resolution below the edges' weights"
        )
    return found


def _quality(
    level: Level, found: np.ndarray, total: float, resolution: float, is_cpm: bool
) -> dict[str, float]:
    """Beside CPM, the modularity has the resolution 1."""
    rows, count = level.rows, int(found.max(initial=0)) + 1
    leaving, strengths, sizes = zero_table(len(found), np.float64), *zero_table((2, count), np.float64)
    rows.scan(lambda span: _weigh_leaving(rows, found, leaving, span.start, span.stop), blocks(rows.starts))
    _add_by_community(level, found, strengths, sizes)
    inside = total - float(take(leaving, level.natural).sum())
    expected = (1 if is_cpm else resolution) * float(np.square(strengths / (total or 1)).sum())
    quality = {"modularity": inside / (total or 1) - expected}
    if is_cpm:
        quality["cpm"] = (inside - resolution * float((sizes * (sizes - 1)).sum())) / 2
    return quality


@kernel
def _weigh_leaving(rows: Csr, found: UInt32s, leaving: Floats, first: int, stop: int) -> None:
    for vertex in range(first, stop):
        own, total = found[vertex], 0.0
        for position in range(np.uint64(rows.starts[vertex]), np.uint64(rows.ends[vertex])):
            total += weight_at(rows.weights, position) * (found[rows.neighbors[position]] != own)
        leaving[vertex] = total


@kernel
def _add_by_community(level: Level, found: UInt32s, strengths: Floats, sizes: Floats) -> None:
    for vertex in level.natural:
        strengths[found[vertex]] += level.strengths[vertex]
        sizes[found[vertex]] += 1
