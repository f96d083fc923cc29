"""PageRank around each of many starts, by pushing from it until its error is sure to be small.

Around hubs a push soon reaches every vertex, so several starts share each pass over the edges, in the lanes
of one vector. On roads and in small clusters the same passes visit only what has been reached.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.algorithms.arguments import check_positive
from shoal.algorithms.features.best import ScoredRows
from shoal.algorithms.features.personalized_push import (
    PushState,
    ReachedSet,
    advance,
    begin,
    finish,
    make_chances,
)
from shoal.algorithms.paths.starts import find_vertices
from shoal.algorithms.patterns.rows import EdgeGrouping
from shoal.algorithms.weights import rounded
from shoal.dataflow.arguments import whole_number
from shoal.errors import InputError
from shoal.graph.primitives import arrays
from shoal.graph.primitives.enumeration import Enumeration, Found, is_worth_grouping
from shoal.graph.primitives.enumeration_columns import id_fetcher, plain
from shoal.graph.primitives.random_access import whole_graph
from shoal.graph.storage.csr import Csr, blocks
from shoal.graph.storage.store import Store
from shoal.jit.lanes import DOUBLE_LANES, aligned

_COLUMNS = ("start", "id", "rank")
#: Rounding could break a tighter promise.
_LEAST_TOLERANCE = 1e-12


def personalized_pagerank(
    store: Store, given: Any, top: int, damping: Any, tolerance: float, weighted: bool | None, invalid: str
) -> Enumeration:
    top = whole_number(top, "top", 1)
    if not isinstance(damping, Real) or not 0 <= float(damping) < 1:
        raise InputError(f"damping must be at least 0 and below 1, not {damping!r}")
    if (tolerance := check_positive("tolerance", tolerance)) < _LEAST_TOLERANCE:
        raise InputError(f"tolerance must be at least {_LEAST_TOLERANCE:g}, not {tolerance!r}")
    id_type = store.ids.type
    parts = {part.name for part in id_type} if pa.types.is_struct(id_type) else None
    if isinstance(given, Mapping) and set(given) != parts:
        raise InputError(
            "starts must be an id, or a list or a Table of ids, not a mapping, since each start is ranked by "
            "itself; for one ranking in which the starts have shares, use pagerank(personalize=...)"
        )
    starts = (find_vertices(store, given, "start", invalid).indexes - store.ids.bounds[0]).astype(np.uint32)
    weighted = store.uses_weights(weighted)
    if weighted:
        store.check_weights("PageRank", allow_infinite=False)
    graph = whole_graph(rounded(store) if weighted else store, "personalized_pagerank", weighted=weighted)
    rows, count = _steps(graph, weighted and graph.is_weighted), graph.vertex_count
    top = min(top, count)
    width = (
        DOUBLE_LANES if is_worth_grouping(store.communicator, len(starts), 16 * DOUBLE_LANES * count) else 1
    )

    def search(lanes: PushState, groups: slice, _: int) -> Iterator[Found | None]:
        for group in range(groups.start, groups.stop):
            own, vertex = starts[group * width : (group + 1) * width], 0
            found = ScoredRows.empty(top * len(own))
            with arrays.pin(lanes.residuals, lanes.estimates, *lanes.reached):
                begin(rows, own, lanes)
                while (vertex := advance(rows, float(damping), tolerance, own, lanes, vertex)) >= 0:
                    yield None
                length = finish(own, lanes, top, found)
            yield found.found(_COLUMNS, length)

    ids = id_fetcher(store, graph)
    return Enumeration(
        "personalized_pagerank",
        -(-len(starts) // width),
        dict(zip(_COLUMNS, (ids, ids, plain(np.float64)), strict=True)),
        search,
        partial(_lanes, count, width),
        tables=rows,
        unit="searches",
    )


def _steps(graph: Store, weighted: bool) -> Csr:
    """The out-edges by index, with the chance of each as its weight. The graph keeps them."""

    def build() -> Csr:
        grouping = EdgeGrouping(graph.edges, graph.vertex_count, "out" if graph.directed else "both")
        weights = grouping.column(np.float64, graph.weights_reader()) if weighted else None
        rows = Csr.of(grouping.starts, grouping.neighbors(), weights)
        if weighted:
            rows.scan(lambda span: make_chances(rows, span.start, span.stop), blocks(rows.starts))
        return rows

    return graph.built.get(("steps of a walk", weighted), build, uses_weights=weighted)


def _lanes(count: int, width: int) -> PushState:
    zeros = partial(aligned, arrays.zero_table, dtype=np.float64)
    words = count // 64 + 1
    bitmaps = (arrays.zero_table(length, np.uint64) for length in (words, words // 64 + 1))
    reached = ReachedSet(next(bitmaps), next(bitmaps), arrays.zero_table(count, np.bool_))
    by_lane = zeros(4 * DOUBLE_LANES).reshape(4, DOUBLE_LANES)
    return PushState(zeros(count * width), zeros(count * width), reached, width, *by_lane)
