"""Users' Python functions over partitions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa

from shoal.dataflow.execution.flow import Recipe, conforming
from shoal.dataflow.execution.streams import spool
from shoal.dataflow.foreign import arrow_table
from shoal.dataflow.plan.operators import name_of
from shoal.dataflow.shuffle.bundles import Summary, conformed
from shoal.dataflow.sql.syntax import check_unique
from shoal.errors import InputError, ProgramError
from shoal.formats.arrow.arrays import decoded_type, empty_batch, is_text
from shoal.formats.source import BATCH_ROWS
from shoal.runtime.blame import user_code
from shoal.runtime.engine import current_engine

_END = object()


def applied(
    function: Callable[..., Any],
    stream: bool,
    declared: pa.Schema | None,
    schemas: Sequence[pa.Schema],
    *inputs: Recipe,
) -> Iterator[pa.RecordBatch]:
    name = name_of(function)
    pairs = zip(schemas, inputs, strict=True)
    arguments = [_reader(*pair) if stream else collected(*pair) for pair in pairs]
    with user_code(name):
        returned = function(*arguments)
    del arguments
    pieces = returned if isinstance(returned, Iterator) else iter([returned])
    while True:
        with user_code(name):
            piece = next(pieces, _END)
        if piece is _END:
            return
        for batch in as_batches(piece, name):
            yield batch if declared is None else _as_declared(batch, declared, name)


def _reader(schema: pa.Schema, recipe: Recipe) -> pa.RecordBatchReader:
    """It has at least one batch, so that a function of each batch shows its columns even for no rows."""

    def batches() -> Iterator[pa.RecordBatch]:
        rest = conforming(schema, recipe)
        yield next(rest, empty_batch(schema))
        yield from rest

    return pa.RecordBatchReader.from_batches(schema, batches())


def collected(schema: pa.Schema, recipe: Recipe) -> pa.Table:
    """A whole partition. One that would not fit in the task's memory is mapped from a scratch file."""
    batches = conforming(schema, recipe)
    held, room = [], current_engine().memory // 2
    for batch in batches:
        held.append(batch)
        if (room := room - batch.nbytes) < 0:
            return spool(schema, chain((held.pop(0) for _ in range(len(held))), batches))
    return pa.Table.from_batches(held, schema)


def as_batches(piece: Any, name: str) -> Iterator[pa.RecordBatch]:
    """At least one batch, which tells the columns, unless the piece is None."""
    if piece is None:
        return
    try:
        rows = arrow_table(piece)
        check_unique(rows.column_names, "it")
    except InputError as error:
        raise ProgramError(f"cannot use the result of {name}: {error}") from error
    yield from rows.to_batches(BATCH_ROWS) or [empty_batch(rows.schema)]


def _as_declared(batch: pa.RecordBatch, schema: pa.Schema, name: str) -> pa.RecordBatch:
    if sorted(batch.schema.names) != sorted(schema.names):
        raise ProgramError(
            f"{name} gave the columns ({', '.join(batch.schema.names)}), "
            f"but its schema has ({', '.join(schema.names)})"
        )
    try:
        for wanted in schema if batch.num_rows else ():
            _check_convertible(wanted.name, batch.schema.field(wanted.name).type, wanted.type)
        return conformed(batch, schema)
    except ProgramError as error:
        raise ProgramError(f"the result of {name} does not fit its schema: {error}") from error


def _check_convertible(name: str, given: pa.DataType, wanted: pa.DataType) -> None:
    """Arrow calls these casts safe, though they drop fields or make one value of several."""
    given, wanted = decoded_type(given), decoded_type(wanted)
    if pa.types.is_struct(given) and pa.types.is_struct(wanted):
        for field in given:
            if field.name not in wanted.names:
                raise ProgramError(f"column {name!r} has the field {field.name!r}, which {wanted} lacks")
            _check_convertible(f"{name}.{field.name}", field.type, wanted.field(field.name).type)
    elif pa.types.is_map(given) and pa.types.is_map(wanted):
        _check_convertible(name, given.key_type, wanted.key_type)
        _check_convertible(name, given.item_type, wanted.item_type)
    elif given.num_fields == wanted.num_fields == 1:
        _check_convertible(name, given.field(0).type, wanted.field(0).type)
    is_number = pa.types.is_integer(wanted) or pa.types.is_floating(wanted)
    if (
        (is_text(given) and is_number)
        or (pa.types.is_boolean(wanted) and given not in (wanted, pa.null()))
        or (pa.types.is_decimal(given) and not given.scale and pa.types.is_floating(wanted))
        or (pa.types.is_timestamp(given) and (pa.types.is_date(wanted) or pa.types.is_time(wanted)))
    ):
        raise ProgramError(f"column {name!r} is {given}, which would not stay exact as {wanted}")


def common_schema(summaries: Iterable[Summary], title: str) -> pa.Schema:
    """Types that hold what every partition gave. Results with no rows count only if there are no others."""
    seen: dict[bytes, bool] = {}
    for summary in summaries:
        for schema, has_rows in summary.schemas.items():
            seen[schema] = seen.get(schema, False) or has_rows
    chosen = [schema for schema, has_rows in seen.items() if has_rows] or list(seen)[:1]
    schemas = [pa.ipc.read_schema(pa.py_buffer(schema)).remove_metadata() for schema in chosen]
    if not schemas:
        raise ProgramError(f"{title}: no partition gave a table, so the columns are unknown; state a schema")
    for schema in schemas:
        if sorted(schema.names) != sorted(schemas[0].names):
            raise ProgramError(
                f"{title}: one result has the columns ({', '.join(schemas[0].names)}) "
                f"and another ({', '.join(schema.names)})"
            )
    try:
        common = pa.unify_schemas(schemas, promote_options="permissive")
        for given in chain.from_iterable(schemas):
            _check_convertible(given.name, given.type, common.field(given.name).type)
    except (pa.ArrowException, ProgramError) as error:
        raise ProgramError(f"{title}: the results' types differ ({error}); state a schema") from error
    return common
