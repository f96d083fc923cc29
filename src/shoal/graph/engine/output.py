"""What a program's run leaves, as columns."""

import dataclasses
from collections import deque
from contextlib import suppress
from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.errors import ProgramError
from shoal.formats.arrow.arrays import from_numbers
from shoal.formats.arrow.long_columns import collected
from shoal.graph.engine.runner import FinalGraph, ProgramRunner
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.program.aggregators import Aggregates
from shoal.graph.program.declaration import column_names
from shoal.graph.program.parameters import outward
from shoal.graph.storage.answers import Answer, VertexIds
from shoal.graph.storage.store import Store
from shoal.jit.kinds import Kind, Leaf
from shoal.jit.packed.schemas import (
    Form,
    MismatchError,
    Schema,
    field_names,
    is_named_tuple,
    schema_of,
    taught,
)
from shoal.jit.slots import Slots
from shoal.jit.vertex_id import VertexId
from shoal.runtime.group.communicator import Communicator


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
    columns = _columns(values, numbers, ids, left)
    edge_columns = {} if edge_values is None else _columns(edge_values, positions, ids, left)
    totals = outward(aggregates.as_dict(), ids) | aggregates.series()
    return RunOutput(columns, converged, supersteps, totals, counters, left, edge_columns)


def _columns(slots: Slots, positions: np.ndarray | None, ids: IdDictionary, left: Store) -> dict[str, Answer]:
    """`ids` are all that a VertexId may stand for, and `left` is the graph as the program left it."""
    kind, columns = slots.family.kind, list[Answer]()
    for field, (leaf, values) in enumerate(zip(kind.leaves, slots.columns(positions), strict=True)):
        if leaf.cls is VertexId:
            columns.append(VertexIds(values) if ids is left.ids else ids.take(values))
        elif not leaf.is_object:
            columns.append(from_numbers(values))
        else:
            try:
                columns.append(_column(left.communicator, ids, leaf, values))
            except (pa.ArrowException, TypeError, OverflowError) as error:
                name = column_names(kind)[field] if kind.record else "value"
                raise ProgramError(f"the final values do not fit the one column {name!r}: {error}") from error
    return named_columns(kind, columns)


def named_columns(kind: Kind, columns: list[Answer]) -> dict[str, Answer]:
    """Given one for each leaf. A dataclass has a column for each field, as a NamedTuple has."""
    schema, first = kind.leaves[0].schema, columns[0]
    if kind.record is None and schema and schema.names and not isinstance(first, VertexIds):
        return {field.name: column for field, column in zip(first.type, first.flatten(), strict=True)}
    return dict(zip(column_names(kind), columns, strict=True))


def _column(group: Communicator, ids: IdDictionary, leaf: Leaf, values: np.ndarray) -> Answer:
    """The values are objects, or the addresses of blobs. Objects are packed too, to give the same column.

    Each worker sees only its own values, so the workers agree on a type that holds them all.
    """
    if leaf.schema and not values.dtype.hasobject:
        return _packed_column(ids, leaf.schema, values)
    if leaf.schema and (schema := _learned_schema(group, leaf.schema, values)):
        column = None
        with suppress(MismatchError):
            column = _packed_column(ids, schema, values)
        if all(group.all_gather(column is not None)):
            return column
    plain = [outward(value, ids) for value in values]
    try:
        return _inferred_column(group, [_for_arrow(value, False) for value in plain])
    except pa.ArrowException:  # A dict may be a record, whose values are of several types, as a TypedDict is.
        return _inferred_column(group, [_for_arrow(value, True) for value in plain])


def _learned_schema(group: Communicator, declared: Schema, values: np.ndarray) -> Schema | None:
    """With what the values show of the parts that are not declared. None if they disagree."""
    if not declared.holds(Form.UNKNOWN, Form.ARRAY, Form.DICT):
        return declared
    seen = None
    with suppress(MismatchError):
        seen = list(dict.fromkeys(map(schema_of, values)))
    if None not in (all_seen := group.all_gather(seen)):
        with suppress(MismatchError):
            return reduce(taught, chain(*filter(None, all_seen)), declared)
    return None


def _inferred_column(group: Communicator, items: list[Any]) -> pa.Array:
    """If Arrow refuses the items of one worker, all workers raise its error."""

    def made(arrow_type: pa.DataType | None) -> tuple[pa.Array, list[pa.DataType]]:
        try:
            outcome = (column := pa.array(items, arrow_type)).type
        except pa.ArrowException as error:
            outcome = error
        outcomes = group.all_gather(outcome)
        if errors := [found for found in outcomes if isinstance(found, Exception)]:
            raise errors[0]
        return column, outcomes

    column, types = made(None)
    if all(found == types[0] for found in types):
        return column
    schemas = [pa.schema({"value": found}) for found in types]
    return made(pa.unify_schemas(schemas, promote_options="permissive").field(0).type)[0]


def _packed_column(ids: IdDictionary, schema: Schema, values: np.ndarray) -> Answer:
    from shoal.graph.storage.packed_columns import to_arrow
    from shoal.jit.packed.blobs import Blobs, spans_of_blobs

    if values.dtype.hasobject:
        blobs = Blobs.of(schema, values)
        addresses = blobs.addresses()
    else:
        addresses = values
    chunks = (to_arrow(schema, Blobs.at(addresses[span]), ids.take) for span in spans_of_blobs(addresses))
    return collected(chunks, to_arrow(schema, Blobs.at(addresses[:0]), ids.take).type)


def _for_arrow(value: Any, has_records: bool) -> Any:
    """NamedTuples and dataclasses become structs, and dicts that are no records lists of key and value."""
    convert = partial(_for_arrow, has_records=has_records)
    if is_named_tuple(type(value)):
        return {name: convert(item) for name, item in value._asdict().items()}
    if dataclasses.is_dataclass(value):
        return {name: convert(getattr(value, name)) for name in field_names(value)}
    if isinstance(value, dict) and has_records and all(isinstance(key, str) for key in value):
        return {name: convert(item) for name, item in value.items()}
    if isinstance(value, dict):
        return [{"key": convert(key), "value": convert(item)} for key, item in value.items()]
    return list(map(convert, value)) if isinstance(value, list | tuple | deque) else value
