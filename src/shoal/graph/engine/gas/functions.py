"""What the layers over GAS share: making a program of a user's plain functions."""

import operator
from collections.abc import Callable
from dataclasses import replace
from types import FunctionType, new_class
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.dataflow.predicate import is_row_wise, values_of
from shoal.errors import InputError
from shoal.formats.arrow.arrays import whole
from shoal.formats.arrow.long_columns import row_bytes
from shoal.formats.source import MemorySource, Source
from shoal.graph.storage.columns import Column
from shoal.graph.storage.store import Store
from shoal.graph.storage.tables import vertex_table
from shoal.runtime.memory.pieces import cut

UserFunction = Callable[..., Any]

_OPPOSITE = {"out": "in", "in": "out", "all": "all"}


def program_class(
    name: str, layer: Any, value_type: Any, message_type: Any, merge: Any, direction: str = "out"
) -> Any:
    """A layer's class for these types. Its messages travel along the edges in `direction`."""
    if direction not in tuple(_OPPOSITE):
        raise InputError(f"direction must be out, in or all, not {direction!r}")
    check_functions(merge=merge)
    merge = sum if merge is operator.add else merge
    members = {
        "combiner": merge if merge in (sum, min, max) else staticmethod(of_two(merge)),
        "gather_edges": _OPPOSITE[direction],
        "scatter_edges": direction,
    }
    return new_class(name, (layer[value_type, message_type],), exec_body=lambda body: body.update(members))


def check_functions(**functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise InputError(f"{name} must be a function, not {function!r}")


def of_two(function: UserFunction) -> UserFunction:
    """A program's field compiles only if it is a Python function, which `min` and `operator.mul` are not."""
    return function if isinstance(function, FunctionType) else lambda first, second: function(first, second)


def starting(store: Store, initial: Any) -> tuple[Store, UserFunction]:
    """A function that gives each vertex its first value, from one, from SQL or from a constant."""
    if callable(initial):
        return store, initial
    if not isinstance(initial, str):
        return store, lambda vertex: initial
    if store.communicator.is_alone or is_row_wise(vertex_table(store), initial):
        rows = values_of(vertex_table(store), initial)
    else:
        rows = _values_over_all(store, initial)
    rows.label = "initial"
    columns = store.vertex_columns | {"shoal_initial": Column(rows, rows.names[0])}
    return replace(store, vertex_columns=columns), lambda vertex: vertex.data.shoal_initial


def _values_over_all(shard: Store, sql: str) -> Source:
    """A collective. A window or a subquery must see every vertex, so the first worker evaluates it."""
    from shoal.graph.distributed.gathering import vertices_on_first
    from shoal.graph.primitives.shuffle import by_range, shuffle

    rows = values_of(vertex_table(vertices_on_first(shard)), sql)
    values, bounds = Column(rows, rows.names[0]).values, shard.ids.bounds - shard.ids.bounds[0]
    spans = cut(len(values), size := row_bytes(values))
    arrived = shuffle(
        spans,
        size * (spans[0].stop if spans else 0),
        lambda span: ([whole(values[span])], by_range(bounds, np.arange(span.start, span.stop))),
    )
    return MemorySource(pa.table({"value": pa.chunked_array([own for (own,) in arrived], values.type)}))
