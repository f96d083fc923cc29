"""GraphX's `aggregateMessages` and `pregel`, as GAS programs that hold the user's functions."""

from dataclasses import dataclass
from types import GenericAlias
from typing import Any, Optional

import pyarrow as pa

from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.formats.arrow.arrays import to_numbers
from shoal.formats.arrow.long_columns import with_nulls
from shoal.graph.engine.gas.functions import UserFunction, check_functions, program_class, starting
from shoal.graph.engine.output import named_columns
from shoal.graph.engine.run import execute, result_of
from shoal.graph.program.base import GASProgram, Message, Value
from shoal.graph.program.declaration import check_fields
from shoal.graph.storage.answers import Answer, VertexIds
from shoal.graph.storage.store import Store
from shoal.jit.kinds import declared_kind, leaf_annotations


@dataclass
class MessageSum(GASProgram[Value, Message]):
    """The value is whether any message came, and then the fields of their total."""

    send: UserFunction
    flagged: UserFunction
    default: Any
    _shoal_functions = {"gather": "send() or merge()"}

    def initial(self, vertex: Any) -> Any:
        return self.flagged(False, self.default)

    def gather(self, vertex: Any, edge: Any, neighbor: Any) -> Any:
        return self.send(neighbor, edge, vertex)

    def apply(self, vertex: Any, total: Any) -> Any:
        if total is None:
            return vertex.value
        return self.flagged(True, total)


@dataclass
class Pregel(GASProgram[Value, Message]):
    """Scatter wakes just the vertices that will get a message, and they gather it. Round 0 only scatters."""

    start: UserFunction
    update: UserFunction
    send: UserFunction
    _shoal_functions = {
        "initial": "initial",
        "gather": "send() or merge()",
        "apply": "update()",
        "scatter": "send()",
    }

    def initial(self, vertex: Any) -> Any:
        return self.start(vertex)

    def gather(self, vertex: Any, edge: Any, neighbor: Any) -> Any:
        if vertex.superstep and neighbor.updated_at == vertex.superstep - 1:
            return self.send(neighbor, edge, vertex)
        return None

    def apply(self, vertex: Any, total: Any) -> Any:
        if total is None:
            return vertex.value
        return self.update(vertex, total)

    def scatter(self, vertex: Any, edge: Any, neighbor: Any) -> bool:
        return self.send(vertex, edge._from_other_end(), neighbor) is not None


def aggregate_messages(
    store: Store,
    send: UserFunction,
    merge: Any,
    direction: str,
    message_type: Any,
    default: Any,
    compile: bool | None,
) -> Result:
    check_functions(send=send)
    kind = declared_kind(message_type)
    check_fields(kind, "id")
    parts = leaf_annotations(message_type)
    if default is not None:
        try:
            filler = kind.conform(default)
        except TypeError:
            raise InputError(f"default must be of the messages' type, {kind}, not {default!r}") from None
        if kind.has_packed and type(filler) is list and not filler:
            filler = ()  # As a field, an empty list would be taken for one of integers.
    elif kind.array_count:
        raise InputError(f"messages of type {kind} need a default, for the vertices that get none")
    else:
        parts = [Optional[it] if leaf.is_object else it for it, leaf in zip(parts, kind.leaves, strict=True)]  # noqa: UP045
        filler = kind.join([None if leaf.is_object else leaf.zero() for leaf in kind.leaves])
    value_type = GenericAlias(tuple, (bool, *parts))
    cls = program_class("aggregate_messages", MessageSum, value_type, message_type, merge, direction)
    program = cls(send, _flagged_fields if kind.record else _flagged, filler)
    has_any, *totals = execute(store, program, compile=compile).columns.values()

    def shown(total: Answer) -> Answer:
        if default is not None or isinstance(total, VertexIds):
            return total
        assert isinstance(has_any, pa.Array)
        return with_nulls(total, lambda span: to_numbers(has_any[span]))

    return store.result(named_columns(kind, list(map(shown, totals))), supersteps=1)


def pregel(
    store: Store,
    initial: Any,
    update: UserFunction,
    send: UserFunction,
    merge: Any,
    direction: str,
    types: tuple[Any, Any],
    max_supersteps: int | None,
    compile: bool | None,
) -> Result:
    check_functions(update=update, send=send)
    limit = None if max_supersteps is None else whole_number(max_supersteps, "max_supersteps") + 1
    store, start = starting(store, initial)
    program = program_class("pregel", Pregel, *types, merge, direction)(start, update, send)
    output = execute(store, program, limit, compile=compile)
    output = output._replace(supersteps=max(0, output.supersteps - 1))
    return result_of(output, "pregel", f"max_supersteps={max_supersteps}")


def _flagged(flag: bool, value: Any) -> Any:
    return flag, value


def _flagged_fields(flag: bool, value: Any) -> Any:
    return (flag,) + value[:]  # noqa: RUF005 (a starred NamedTuple does not compile)
