"""A row of measures for each cluster of a labelling. Direction is ignored, as it is in `leiden.py`.

    volume = 2 * (weight inside) + (weight of the edges that leave)
    conductance = (weight of the edges that leave) / min(volume, the volume of all other vertices)
    modularity = sum over clusters of (weight inside) / m - (volume / 2m)^2, where m is all the weight

One pass over the edges as they were read gives all of these, so no rows are built. Each worker tallies its
own edges in input order, and sends its tallies to the workers that keep the labels.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from shoal.algorithms.arguments import check_total_weight
from shoal.algorithms.community.labels import number_labels, read_labels
from shoal.algorithms.weights import rounded
from shoal.dataflow.result import Result
from shoal.errors import InputError, warn
from shoal.formats.arrow.arrays import from_numbers
from shoal.formats.arrow.long_columns import with_nulls
from shoal.formats.source import Source
from shoal.graph.primitives import by_index
from shoal.graph.primitives.arrays import pin
from shoal.graph.primitives.index_table import IndexTable
from shoal.graph.storage.answers import Answer
from shoal.graph.storage.csr import weight_at
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.store import Store
from shoal.jit.indexes import NO_GLOBAL_INDEX, GlobalIndex, LocalIndex
from shoal.jit.intrinsics import prefetch
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Floats, UInt32s
from shoal.runtime.events import report
from shoal.runtime.memory.lookups import parts_for, put, take
from shoal.runtime.memory.pieces import for_pieces, positions_where, tabulate

_MEASURES = ("size", "edges", "density", "conductance", "min_weight", "mean_weight")
#: A cluster's tallies lie side by side, so that an edge costs one read from memory.
_EDGES, _INSIDE, _LIGHTEST, _LEAVING = range(_WIDTH := 4)
_AHEAD = 16


def summarize(store: Store, table: Source) -> Result:
    store.check_weights("summarize", allow_infinite=False, allow_negative=True, optional=True)
    labels, store = read_labels(store, table), rounded(store)
    if labels.name.lower() in _MEASURES:
        raise InputError(f"the labels' column cannot be called {labels.name}, as a measure is: rename it")
    report("summarizing")
    clusters, rows = number_labels(store, labels.values)
    cluster_of = tabulate(len(store.ids.own), GlobalIndex, lambda _: NO_GLOBAL_INDEX)
    put(cluster_of, rows, clusters.indexes)
    sizes = clusters.reduce(np.add, clusters.indexes, tabulate(len(rows), np.int64, lambda _: 1), 0)
    vertices = tabulate(len(rows), GlobalIndex, lambda span: rows[span] + store.ids.kept.start)
    members = clusters.reduce(np.minimum, clusters.indexes, vertices, NO_GLOBAL_INDEX)
    tallies, count = _tallies(store, clusters.store, cluster_of), len(sizes)
    edges, inside, lightest, leaving = tallies.T
    all_volume, modularity = _modularity(store, tallies, cluster_of)

    def measure(dtype: type, values: Callable[[slice], np.ndarray]) -> pa.Array:
        return from_numbers(tabulate(count, dtype, values))

    def conductance(span: slice) -> np.ndarray:
        volumes = _volumes(tallies[span])
        # Rounding must not make the rest smaller than what leads there.
        return _ratio(leaving[span], np.minimum(volumes, np.maximum(all_volume - volumes, leaving[span])))

    def has_edges(span: slice) -> np.ndarray:
        return edges[span] > 0

    # Widened, a float32 score of 0.9 would meet the condition `< 0.9`.
    is_single = store.weight and store.edge_columns[store.weight].type == pa.float32()
    measures: list[Answer] = [
        from_numbers(sizes),
        measure(np.int64, edges.__getitem__),
        measure(np.float64, lambda span: _ratio(2 * edges[span], sizes[span] * (sizes[span] - 1.0))),
        pa.nulls(count, pa.float64()) if modularity is None else measure(np.float64, conductance),
        with_nulls(measure(np.float32 if is_single else np.float64, lightest.__getitem__), has_edges),
        with_nulls(measure(np.float64, lambda span: _ratio(inside[span], edges[span])), has_edges),
    ]
    columns = {labels.name: labels.labels_of(members)}
    columns |= zip(_MEASURES, measures, strict=True)
    return store.listing(columns, slice(0, count), aggregates={"modularity": modularity})


def _modularity(store: Store, tallies: np.ndarray, cluster_of: np.ndarray) -> tuple[float, float | None]:
    """The volume of all vertices, and the modularity. A vertex without a label is a cluster by itself."""
    weights = store.weights_reader()
    if _sum(store, len(store.edges), lambda span: np.count_nonzero(weights(span) < 0)):
        warn("summarize gives no conductance and no modularity, since some weights are negative")
        return 0.0, None
    parts, first = [tallies], store.ids.kept.start
    loners = positions_where(len(cluster_of), lambda span: cluster_of[span] == NO_GLOBAL_INDEX)
    if any(store.communicator.all_gather(len(loners))):
        itself = tabulate(len(cluster_of), GlobalIndex, lambda span: first + np.arange(span.start, span.stop))
        parts.append(take(_tallies(store, store, itself), loners))

    def over_clusters(terms: Callable[[np.ndarray], np.ndarray]) -> float:
        return sum(_sum(store, len(part), lambda span, part=part: terms(part[span]).sum()) for part in parts)  # type: ignore[misc]

    if not (total := over_clusters(_volumes)):
        return 0.0, 0.0
    check_total_weight("summarize", total)
    return total, over_clusters(lambda some: 2 * some[:, _INSIDE] / total - (_volumes(some) / total) ** 2)


def _tallies(store: Store, clusters: Store, cluster_of: np.ndarray) -> np.ndarray:
    """A collective. A row of tallies for each kept cluster, from all workers' edges."""
    at_ends = store.at_ends(cluster_of)
    if not store.is_shard:
        # The low bits of NO_GLOBAL_INDEX are above every cluster's index.
        codes = tabulate(len(at_ends), LocalIndex, at_ends.__getitem__, is_table=True)
        return _own_tallies(store, codes, len(clusters.ids))
    met = IndexTable(at_ends)
    known = positions_where(len(met.distinct), lambda span: met.distinct[span] != NO_GLOBAL_INDEX)
    own, indexes = take(_own_tallies(store, met.codes, len(met.distinct)), known), take(met.distinct, known)
    tallies = _no_tallies(len(clusters.ids.own))
    for place in range(_WIDTH):
        combine = np.minimum if place == _LIGHTEST else np.add
        by_index.put(clusters, tallies[:, place], indexes, own[:, place], combine)
    return tallies


def _own_tallies(store: Store, codes: np.ndarray, count: int) -> np.ndarray:
    """`codes` has the cluster of each local index. Tallies that do not fit in memory take several passes."""
    coded = EdgeList([[take(codes, store.edges.column(end)) for end in ("sources", "targets")]])
    tallies, weights = _no_tallies(count), store.weights_reader()
    for part in parts_for(tallies):
        with pin(tallies[part]):
            for chunk in coded:
                _tally(*chunk.ends, weights(chunk.span), part.start, tallies[part].reshape(-1))
    return tallies


def _no_tallies(count: int) -> np.ndarray:
    row = np.where(np.arange(_WIDTH) == _LIGHTEST, np.inf, 0)
    return tabulate((count, _WIDTH), np.float64, lambda _: row, is_table=True)


def _volumes(tallies: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 2 * tallies[:, _INSIDE] + tallies[:, _LEAVING]


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros(len(above)), where=below != 0)


def _sum(store: Store, count: int, part: Callable[[slice], float | np.number]) -> float:
    """A collective, over the spans of each worker's `count` rows."""
    return float(sum(store.communicator.all_gather(sum(for_pieces(part, count)))))


@kernel
def _tally(ones: UInt32s, others: UInt32s, weights: Floats, first: int, tallies: Floats) -> None:
    """The tallies are those of some clusters from `first` on."""
    for position in range(len(ones)):
        prefetch(tallies, _WIDTH * (ones[min(position + _AHEAD, len(ones) - 1)] - first))
        one, other = _WIDTH * (ones[position] - first), _WIDTH * (others[position] - first)
        weight = weight_at(weights, position)
        if one != other:
            for row in (one, other):
                if 0 <= row < len(tallies):
                    tallies[row + _LEAVING] += weight
        elif 0 <= one < len(tallies):
            tallies[one + _EDGES] += 1
            tallies[one + _INSIDE] += weight
            tallies[one + _LIGHTEST] = min(tallies[one + _LIGHTEST], weight)
