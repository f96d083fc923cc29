"""Weak components at several thresholds: at each, only the edges that weigh at least as much count.

One pass deals each edge to the highest threshold that it meets. The components at a threshold are those of
the next higher one, joined by its own edges, so no edge is joined twice.
"""

import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from shoal.algorithms.weights import comparable_weights, would_round
from shoal.dataflow.result import Result
from shoal.errors import InputError, warn
from shoal.graph.primitives.arrays import Arena
from shoal.graph.primitives.random_access import count_edges
from shoal.graph.primitives.sharded_forest import merge_forests
from shoal.graph.primitives.union_find import join_edges, singletons
from shoal.graph.storage.answers import Answer, VertexIds
from shoal.graph.storage.edges import EdgeChunk, EdgeList
from shoal.graph.storage.store import Store
from shoal.jit.counting_sort import count_key, next_place, start_cursors
from shoal.jit.kernel import kernel
from shoal.jit.signatures import Int64s, Matrix, UInt8s, UInt32s
from shoal.runtime.memory.pieces import copy_of, first_where

MOST_THRESHOLDS = 255
_Weight = TypeVar("_Weight", np.float64, np.int64)
#: Says which of some weights meet a threshold.
EdgeTest = Callable[[np.ndarray], np.ndarray]


def components_at(
    store: Store, thresholds: Any, split: Callable[[np.ndarray, EdgeTest], np.ndarray] | None = None
) -> Result:
    """`split` gives finer labels in the place of each threshold's."""
    given = _checked(thresholds)
    if store.weight is None:
        raise InputError(
            "thresholds need weights, but this graph has none. Name their column with weight= (--weight); "
            f"the edges have {', '.join(store.edge_columns) or 'no other column'}"
        )
    store.check_weights("thresholds", allow_infinite=True, allow_negative=True)
    falling = sorted(given, reverse=True)
    limits = _integer_limits(falling) if would_round(store) else np.array([*map(_float_limits, falling)])
    weights_of, arena = comparable_weights(store), Arena()

    def deal(chunk: EdgeChunk) -> list[np.ndarray]:
        bands, ends = np.empty(len(chunk.sources), np.uint8), np.empty((2, len(chunk.sources)), np.uint32)
        starts = np.zeros(len(limits) + 2, np.int64)
        _deal(*chunk.ends, weights_of(chunk.span), limits, bands, starts[1:], ends)
        return np.split(arena.add(ends[:, : starts[len(limits)]]), starts[1 : len(limits)], axis=1)

    dealt, parents = store.edges.scan(deal), singletons(store.local_count)
    found: dict[float, Answer] = {}
    for band, threshold in enumerate(falling):
        edges = EdgeList([tuple(bands[band]) for bands in dealt])
        join_edges(edges, parents := copy_of(parents, is_table=True))
        labels = merge_forests(store, parents)
        found[threshold] = VertexIds(split(labels, partial(_meet, limits[: band + 1])) if split else labels)
    has_joined = first_where(len(parents), partial(_are_joined, parents)) is not None
    if count_edges(store) and not any(store.communicator.all_gather(has_joined)):
        warn(f"no edge between two vertices weighs {falling[-1]:g} or more, so each vertex is a component")
    return store.result({column_name(threshold): found[threshold] for threshold in given})


def _meet(limits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Whether `_deal` would put each weight under one of these falling limits."""
    return (weights >= limits[-1, 0]) | np.isin(weights, limits[:, 1])


def _are_joined(parents: np.ndarray, span: slice) -> np.ndarray:
    return parents[span] != np.arange(span.start, span.stop)


def column_name(threshold: float) -> str:
    """One that SQL takes without quotes."""
    digits = (
        str(threshold) if type(threshold) is int else np.format_float_positional(threshold + 0.0, trim="-")
    )
    return "component_" + digits.replace("-", "minus_").replace(".", "_")


def _checked(thresholds: Any) -> list[float]:
    given = list(thresholds) if isinstance(thresholds, Iterable) else [thresholds]
    if not all(isinstance(threshold, Real | Decimal) and math.isfinite(threshold) for threshold in given):
        raise InputError(f"thresholds must be finite numbers, not {thresholds!r}")
    if not 0 < len(given) <= MOST_THRESHOLDS:
        raise InputError(f"there must be from 1 to {MOST_THRESHOLDS} thresholds, not {len(given)}")
    return list(dict.fromkeys(map(_number, given)))


def _number(threshold: Any) -> float:
    """A float, or an int if it is a whole number that a float would round."""
    if isinstance(threshold, np.floating):
        return float(str(threshold))
    whole = int(threshold)
    return whole if whole == threshold and whole != float(whole) else float(threshold)


def _integer_limits(thresholds: list[float]) -> np.ndarray:
    if (most := max(map(abs, thresholds))) >= 2**63:
        raise InputError(f"the weights are 64-bit integers, so a threshold cannot be as far from 0 as {most}")
    return np.array([[math.ceil(threshold)] * 2 for threshold in thresholds], np.int64)


def _float_limits(threshold: float) -> tuple[float, float]:
    """The least float that meets it, and one more that is taken to."""
    least = float(threshold) if float(threshold) >= threshold else math.nextafter(threshold, math.inf)
    return least, _as_float32(least)


def _as_float32(threshold: float) -> float:
    """What a float32 column holds for a score that prints as the threshold. For 0.9 that is a little less."""
    if abs(threshold) < 2**24 and float(str(np.float32(threshold))) == threshold:
        return float(np.float32(threshold))
    return threshold


@kernel
def _deal(
    sources: UInt32s,
    targets: UInt32s,
    weights: NDArray[_Weight],
    limits: Matrix[_Weight],
    bands: UInt8s,
    cursors: Int64s,
    ends: Matrix[np.uint32],
) -> None:
    """Sort the edges by the first limit that each meets."""
    for edge in range(len(sources)):
        band = len(limits)
        for place in range(len(limits) - 1, -1, -1):
            meets = (weights[edge] >= limits[place, 0]) | (weights[edge] == limits[place, 1])
            band = place if meets else band
        bands[edge] = band
        count_key(cursors, band)
    start_cursors(cursors, 0)
    for edge in range(len(sources)):
        place = next_place(cursors, bands[edge])
        ends[0, place], ends[1, place] = sources[edge], targets[edge]
