"""A VertexId in compiled code: a global index of 64 bits that can be compared and hashed."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.datamodel import models
from numba.core.imputils import lower_constant
from numba.extending import lower_builtin, overload, register_model, type_callable

from shoal.jit.lowering.extend import WORD, definitions, lowered
from shoal.jit.lowering.scalars import classes_of
from shoal.jit.scalars import as_int, is_bool
from shoal.jit.vertex_id import VertexId, as_reference, index_of, to_vertex_id

COMPARISONS = {
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}


class VertexIdType(types.Hashable):
    def __init__(self) -> None:
        super().__init__("VertexId")


vertex_id_type = VertexIdType()


def _unless_none(given: Any) -> Any:
    """A test of an attribute for None does not narrow its type. Casting None to this type is a TypeError."""
    return given.type if isinstance(given, types.Optional) else given


@lowered(as_reference)
def _as_reference(typing: Any, vertex: Any) -> Any:
    classes = classes_of(_unless_none(vertex))
    is_plain = bool(classes) and not any(map(is_bool, classes))
    if not (found := definitions[as_int if is_plain else index_of](typing, vertex)):
        return None
    number, result = found[0], types.Tuple((types.int64, types.boolean))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = [found[1](context, builder, number, arguments), ir.IntType(1)(is_plain)]
        return context.make_tuple(builder, result, parts)

    return result(*number.args), generate


@register_model(VertexIdType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, front_type: Any) -> None:
        super().__init__(manager, front_type, WORD)


@lower_constant(VertexIdType)
def _constant(context: Any, builder: Any, front_type: Any, value: VertexId) -> Any:
    return WORD(index_of(value))


@lowered(to_vertex_id)
def _to_vertex_id(typing: Any, index: Any) -> Any:
    return vertex_id_type(types.int64), lambda context, builder, signature, arguments: arguments[0]


@lowered(index_of)
def _index_of(typing: Any, vertex: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return arguments[0]

    return (types.int64(vertex_id_type), generate) if _unless_none(vertex) == vertex_id_type else None


@overload(hash)
def _hash(obj: Any) -> Any:
    return (lambda obj: index_of(obj)) if obj == vertex_id_type else None


def _define_comparison(comparison: Any, symbol: str) -> None:
    @type_callable(comparison)
    def typing(context: Any) -> Any:
        # Any other side passes here, for `checks` to refuse with the line and the advice.
        return lambda left, right: types.boolean if _needs_typing(left, right) else None

    @lower_builtin(comparison, VertexIdType, VertexIdType)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.icmp_unsigned(symbol, *arguments)


def _needs_typing(left: Any, right: Any) -> bool:
    return vertex_id_type in (left, right) and types.none not in (left, right)


for _comparison, _symbol in COMPARISONS.items():
    _define_comparison(_comparison, _symbol)
