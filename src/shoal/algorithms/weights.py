"""Weights that are integers above 2^53, which a float may not hold.

Reading such a weight as a float is an error. An algorithm that only compares weights reads integers instead.
One whose answer is a float anyway, to within rounding, asks for `rounded` weights.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers, to_numbers, whole
from shoal.formats.arrow.large_integers import EXACT_BELOW, first_rounded, holds_integers
from shoal.graph.storage.forms import Forms
from shoal.graph.storage.store import Store
from shoal.runtime.memory.pieces import pieces


def would_round(store: Store) -> bool:
    """Whether a float cannot hold some weight. The weights must have passed `check_weights`."""
    if store.weight is None or pa.types.is_floating((column := store.edge_columns[store.weight]).type):
        return False

    def find() -> bool:
        floats = store.weights_reader(rounds=True)
        spans = pieces(len(store.edges))
        return any(first_rounded(whole(column.values[span]), floats(span)) is not None for span in spans)

    return any(store.communicator.all_gather(store.built.get("weights would round", find, uses_weights=True)))


def rounded(store: Store) -> Store:
    """The graph with each weight as the nearest float."""
    if store.weight is None or not would_round(store):
        return store
    floats = from_numbers(store.edge_weights(rounds=True))
    column = replace(store.edge_columns[store.weight], rows=None, kept=pa.chunked_array([floats]))
    return replace(store, edge_columns=store.edge_columns | {store.weight: column}, built=Forms())


def comparable_weights(store: Store) -> Callable[[slice], np.ndarray]:
    """Gives a span's weights exactly: as int64 if floats would round them."""
    if store.weight is None or not would_round(store):
        return store.weights_reader()
    column = store.edge_columns[store.weight]

    def read(span: slice) -> np.ndarray:
        try:
            return to_numbers(whole(column.values[span]).cast(pa.int64()))
        except pa.ArrowInvalid as error:
            raise InputError(
                f"the weights in column {column.name!r} of {column.source.label} can be compared exactly "
                f"neither as floats nor as 64-bit integers: {error}"
            ) from None

    return read


def length_limit(store: Store) -> float:
    """A path must be shorter than this: any float, or for integer weights one that is sure to be exact."""
    is_whole = store.weight is not None and holds_integers(store.edge_columns[store.weight].type)
    return EXACT_BELOW if is_whole or would_round(store) else np.inf
