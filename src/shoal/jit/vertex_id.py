"""The opaque id that programs see: a position among the sorted ids, which cannot be used as a number."""

import operator
import sys
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from numbers import Integral
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from llvmlite import ir
from numba import types
from numba.core.datamodel import models
from numba.core.imputils import lower_constant
from numba.extending import lower_builtin, overload, register_model, type_callable

from shoal.jit.extend import WORD, lowered
from shoal.jit.indexes import NO_INDEX
from shoal.jit.plain_ids import check_lookup
from shoal.jit.scalars import as_int, classes_of, is_bool

COMPARISON_ADVICE = (
    "a VertexId can only be compared with another VertexId. To name a vertex, declare the dataclass field "
    "`start: shoal.VertexId` and write `vertex.id == self.start`; for a number, use `vertex.index`"
)
COMPARISONS = {
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}

#: Finds the user's id at an index, so that `print` and `pdb` show it while a program runs.
id_at: ContextVar[Callable[[int], object] | None] = ContextVar("id_at", default=None)


class VertexIdType(types.Hashable):
    def __init__(self) -> None:
        super().__init__("VertexId")


vertex_id_type = VertexIdType()


if TYPE_CHECKING:

    @runtime_checkable
    class VertexId(Hashable, Protocol):
        """To a checker it is whatever can be ordered and hashed, since a field is given the user's own id."""

        # NumPy's integers compare to its own bool.
        def __lt__(self, other: Any, /) -> bool | Any: ...
        def __le__(self, other: Any, /) -> bool | Any: ...
        def __gt__(self, other: Any, /) -> bool | Any: ...
        def __ge__(self, other: Any, /) -> bool | Any: ...

else:

    class VertexId:
        """A vertex, whatever the type of the graph's ids: compare it, hash it, store it or send to it.

        Ids are ordered as the user's ids are, and `NO_VERTEX` comes after them all.
        """

        __slots__ = ("_index",)
        _numba_type_ = vertex_id_type
        __array_ufunc__ = None  # so that NumPy numbers leave comparisons to us

        def __init__(self, index: int) -> None:
            self._index = index

        def __eq__(self, other: object) -> bool:
            return other is not None and self._index == index_of(other)

        def __lt__(self, other: "VertexId") -> bool:
            return self._index < index_of(other)

        def __le__(self, other: "VertexId") -> bool:
            return self._index <= index_of(other)

        def __gt__(self, other: "VertexId") -> bool:
            return self._index > index_of(other)

        def __ge__(self, other: "VertexId") -> bool:
            return self._index >= index_of(other)

        def __hash__(self) -> int:
            if (find := id_at.get()) and self._index != NO_INDEX:
                check_lookup(self, sys._getframe(1), find)
            return self._index

        def __reduce__(self) -> str | tuple[Any, ...]:
            return "NO_VERTEX" if self is NO_VERTEX else (VertexId, (self._index,))

        def __deepcopy__(self, memo: object) -> "VertexId":
            return self

        def __repr__(self) -> str:
            if self._index == NO_INDEX:
                return "NO_VERTEX"
            find = id_at.get()
            return f"VertexId({find(self._index)!r})" if find else f"VertexId(index={self._index})"


def to_vertex_id(index: int) -> VertexId:
    return VertexId(index)  # type: ignore[misc, call-arg]


NO_VERTEX = to_vertex_id(NO_INDEX)


def index_of(vertex: object) -> int:
    if not isinstance(vertex, VertexId):
        raise TypeError(f"{vertex!r} is not a VertexId: {COMPARISON_ADVICE}")
    return vertex._index  # type: ignore[attr-defined]


def as_reference(vertex: object) -> tuple[int, bool]:
    """A VertexId's index and False, or a plain integer and True."""
    if isinstance(vertex, VertexId):
        return index_of(vertex), False
    if isinstance(vertex, bool) or not isinstance(vertex, Integral) or not -(2**63) <= int(vertex) < 2**63:
        raise TypeError(f"expected a VertexId or a 64-bit integer, not {vertex!r}")
    return int(vertex), True


def _unless_none(given: Any) -> Any:
    """A test of an attribute for None does not narrow its type. Casting None to this type is a TypeError."""
    return given.type if isinstance(given, types.Optional) else given


@overload(as_reference, strict=False)
def _as_reference(vertex: Any) -> Any:
    vertex = _unless_none(vertex)
    if (classes := classes_of(vertex)) and not any(map(is_bool, classes)):
        return lambda vertex: (as_int(vertex), True)
    return lambda vertex: (index_of(vertex), False)


@register_model(VertexIdType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, front_type: Any) -> None:
        super().__init__(manager, front_type, ir.IntType(32))


@lower_constant(VertexIdType)
def _constant(context: Any, builder: Any, front_type: Any, value: VertexId) -> Any:
    return ir.IntType(32)(index_of(value))


@lowered(to_vertex_id)
def _to_vertex_id(typing: Any, index: Any) -> Any:
    return vertex_id_type(types.uint32), lambda context, builder, signature, arguments: arguments[0]


@lowered(index_of)
def _index_of(typing: Any, vertex: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(arguments[0], WORD)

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
