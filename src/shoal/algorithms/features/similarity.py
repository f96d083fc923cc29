"""How alike two vertices' sets of neighbours are: for each vertex's most similar, or for given pairs.

Each vertex has a search of its own, which keeps only its best few. So no product of matrices is ever held,
and a thread needs only a few bytes for each vertex, whatever the hubs.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from shoal.algorithms.features.best import ScoredRows
from shoal.algorithms.features.similarity_search import MEASURES, Measure, most_similar, score_pairs
from shoal.algorithms.features.similarity_sets import NeighborSets, neighbor_sets
from shoal.algorithms.pairs import read_pairs
from shoal.algorithms.paths.starts import UNKNOWN
from shoal.dataflow.arguments import whole_number
from shoal.errors import InputError
from shoal.formats.source import Source
from shoal.graph.primitives import arrays
from shoal.graph.primitives.enumeration import Enumeration, Found
from shoal.graph.primitives.enumeration_columns import id_fetcher, plain
from shoal.graph.primitives.random_access import whole_graph
from shoal.graph.storage.derived import facing
from shoal.graph.storage.store import Store
from shoal.runtime.memory.pieces import searchsorted, tabulate

_COLUMNS = ("id", "other", "similarity")
#: The exponents up to 8 divide it.
_EXPONENTS = 840


def similarity(store: Store, name: str, top: int, pairs: Source | None, direction: Any) -> Enumeration:
    if name not in MEASURES:
        raise InputError(f"measure must be {', '.join(MEASURES[:-1])} or {MEASURES[-1]}, not {name!r}")
    top = whole_number(top, "top", 1)
    facing(store, "out" if direction == "in" else direction)  # It checks the direction.
    ends = None if pairs is None else _known_pairs(store, pairs)
    graph = whole_graph(store, "similarity")
    sets, count = neighbor_sets(graph, "both" if direction == "all" else direction), graph.vertex_count
    largest = int(sets.sizes[-1]) if count else 0
    measure = Measure(MEASURES.index(name), np.empty(0, np.int64), 1.0)
    if name == "adamic_adar":
        measure = Measure(measure.kind, *_inverse_logs(sets, largest))

    ids = id_fetcher(store, graph)
    columns = dict(zip(_COLUMNS, (ids, ids, plain(np.float64)), strict=True))
    tables: list[Any] = [*sets, measure.worths]
    if ends is not None:
        score = partial(_score_pairs, sets, measure, ends)
        return Enumeration("similarity", ends.shape[1], columns, score, tables=tables, unit="pairs")

    def scratch() -> tuple[np.ndarray, ...]:
        totals = arrays.zero_table(count, np.int64 if len(measure.worths) else np.uint32)
        return totals, arrays.empty(count, np.uint32), arrays.zero_table(count, np.bool_)

    size_ends = searchsorted(sets.sizes, np.arange(1, largest + 2, dtype=np.uint32)).astype(np.uint32)
    top = min(top, count)
    search = partial(_search, partial(most_similar, sets, measure, size_ends, top), top)
    return Enumeration("similarity", count, columns, search, scratch, tables=tables)


def _search(fill: Callable[..., Any], top: int, scratch: Any, roots: slice, room: int) -> Iterator[Found]:
    root = roots.start
    while root < roots.stop:
        rows = ScoredRows.empty(room + top)
        with arrays.pin(*scratch):
            root, found = fill(*scratch, rows, root, roots.stop)
        yield rows.found(_COLUMNS, found)


def _score_pairs(
    sets: NeighborSets, measure: Measure, ends: np.ndarray, _: None, pairs: slice, room: int
) -> Iterator[Found]:
    first = pairs.start
    while first < pairs.stop:
        ones, others = ends[:, first : min(first + room, pairs.stop)]
        rows = ScoredRows(ones, others, np.empty(len(ones)))
        first += (done := score_pairs(sets, measure, *rows))
        yield rows.found(_COLUMNS, done)


def _known_pairs(store: Store, table: Source) -> np.ndarray:
    """A row of indexes in the whole graph for each end."""
    wanted, pairs = read_pairs(store, table, "pairs")
    if len(unknown := np.argwhere(pairs == UNKNOWN)):
        row, end = unknown[0]
        raise InputError(
            f"pair {row + 1} of pairs names {wanted[end][row]}, which is not a vertex of this graph. Remove "
            "that pair, or add the id to the graph with vertices= (--vertices)"
        )
    return np.ascontiguousarray((pairs - store.ids.bounds[0]).T, np.uint32)


def _inverse_logs(sets: NeighborSets, largest_set: int) -> tuple[np.ndarray, float]:
    """By neighbour, 1 / ln(its holders) as a whole number of units, which add up alike in any order.

    Two neighbours with 9 holders are worth just as much as one with 3, and so for the other low powers.
    """
    unit, starts = 2.0 ** (largest_set.bit_length() - 62), sets.holder_starts
    most = int(starts[-1] - starts[-2]) if len(starts) > 1 else 0
    worths = np.zeros(most + 1, np.int64)
    worths[2:] = 1 / np.log(np.arange(2, most + 1)) / unit
    for base in range(math.isqrt(most), 1, -1):  # The smallest base of a power has the last word.
        worths[base] -= worths[base] % _EXPONENTS
        for exponent in range(2, most.bit_length()):
            if base**exponent <= most:
                worths[base**exponent] = worths[base] // exponent
    np.minimum.accumulate(worths[2:], out=worths[2:])  # Pruning needs them to fall, despite that rounding.
    by_neighbor = tabulate(len(starts) - 1, np.int64, lambda span: worths[starts[1:][span] - starts[span]])
    return by_neighbor, unit
