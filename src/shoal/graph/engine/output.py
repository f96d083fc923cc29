"""What a program's run leaves, as columns."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.errors import ProgramError
from shoal.formats.arrow.arrays import from_numbers
from shoal.graph.engine.runner import FinalGraph, ProgramRunner
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.program.aggregators import Aggregates
from shoal.graph.program.declaration import column_names
from shoal.graph.program.parameters import outward
from shoal.graph.storage.answers import Answer, VertexIds
from shoal.graph.storage.store import Store
from shoal.jit.kinds import Leaf, is_named_tuple
from shoal.jit.slots import Slots
from shoal.jit.vertex_id import VertexId


class RunOutput(NamedTuple):
    columns: dict[str, Answer]
    converged: bool
    supersteps: int
    aggregates: dict[str, Any]
    counters: dict[str, int]
    #: The graph as the program left it, and a value for each of its edges.
    store: Store
    edge_columns: dict[str, Answer]


class FinalState(NamedTuple):
    """All that the output needs of a runner, so that the rest can be freed before the columns are made."""

    ids: IdDictionary
    graph: FinalGraph
    values: Slots
    edge_values: Slots | None
    counters: dict[str, int]

    @classmethod
    def of(cls, runner: ProgramRunner) -> "FinalState":
        edge_values = runner.edge_state.values if runner.edge_state else None
        return cls(runner.ids, runner.final_graph(), runner.values, edge_values, runner.counters)


def collect_output(state: FinalState, aggregates: Aggregates, supersteps: int, converged: bool) -> RunOutput:
    ids, (left, numbers, positions), values, edge_values, counters = state
    columns = _columns(values, numbers, ids, left.ids)
    edge_columns = {} if edge_values is None else _columns(edge_values, positions, ids, left.ids)
    totals = outward(aggregates.as_dict(), ids) | aggregates.series()
    return RunOutput(columns, converged, supersteps, totals, counters, left, edge_columns)


def _columns(
    slots: Slots, positions: np.ndarray | None, ids: IdDictionary, left: IdDictionary
) -> dict[str, Answer]:
    """`ids` are all that a VertexId may stand for, and `left` those that are still in the graph."""
    kind, columns = slots.family.kind, dict[str, Answer]()
    for name, leaf, values in zip(column_names(kind), kind.leaves, slots.columns(positions), strict=True):
        if leaf.cls is VertexId:
            columns[name] = VertexIds(values) if ids is left else ids.take(values)
        else:
            columns[name] = _column(ids, name, leaf, values)
    return columns


def _column(ids: IdDictionary, name: str, leaf: Leaf, values: np.ndarray) -> Answer:
    if leaf.dtype is not None:
        return from_numbers(values)
    try:
        return pa.array([_for_arrow(outward(value, ids)) for value in values])
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise ProgramError(
            f"the vertices' final values do not fit the one column {name!r}: {error}"
        ) from error


def _for_arrow(value: Any) -> Any:
    """NamedTuples become structs, and dicts lists of key and value."""
    if is_named_tuple(type(value)):
        return {name: _for_arrow(item) for name, item in value._asdict().items()}
    if isinstance(value, dict):
        return [{"key": _for_arrow(key), "value": _for_arrow(item)} for key, item in value.items()]
    return [_for_arrow(item) for item in value] if isinstance(value, list | tuple) else value
