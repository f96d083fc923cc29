"""The opaque id that programs see: a global index, which cannot be used as a number."""

import sys
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from numbers import Integral
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from shoal.jit.descriptions import lowering
from shoal.jit.indexes import NO_GLOBAL_INDEX
from shoal.jit.plain_ids import check_lookup

COMPARISON_ADVICE = (
    "a VertexId can only be compared with another VertexId. To name a vertex, declare the dataclass field "
    "`start: shoal.VertexId` and write `vertex.id == self.start`; for a number, use `vertex.index`"
)

#: Finds the user's id at an index, so that `print` and `pdb` show it while a program runs.
id_at: ContextVar[Callable[[int], object] | None] = ContextVar("id_at", default=None)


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
        """A vertex as a program sees it, whatever the type of the graph's ids.

        A program can compare it, hash it, store it and send to it, but cannot compute with it. Ids are
        ordered as the graph's own are. A dataclass field of this type takes one of the graph's own ids, and
        a result shows those again.

        `shoal.NO_VERTEX` is the id of no vertex. It sorts after all others, and is null in a result.

        Examples
        --------
        >>> from dataclasses import dataclass
        >>> @dataclass
        ... class Mark(shoal.VertexProgram[shoal.VertexId, int]):
        ...     start: shoal.VertexId
        ...     def initial(self, vertex):
        ...         return vertex.id if vertex.id == self.start else shoal.NO_VERTEX
        ...     def compute(self, vertex, messages):
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b")]).run(Mark(start="b"), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [None, 'b']
        """

        __slots__ = ("_index",)
        __array_ufunc__ = None  # so that NumPy numbers leave comparisons to us

        def __init__(self, index: int) -> None:
            self._index = index

        @property
        def _numba_type_(self) -> Any:
            return lowering("vertex_id").vertex_id_type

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
            if (find := id_at.get()) and self._index != NO_GLOBAL_INDEX:
                check_lookup(self, sys._getframe(1), find)
            return self._index

        def __reduce__(self) -> str | tuple[Any, ...]:
            return "NO_VERTEX" if self is NO_VERTEX else (VertexId, (self._index,))

        def __deepcopy__(self, memo: object) -> "VertexId":
            return self

        def __repr__(self) -> str:
            if self._index == NO_GLOBAL_INDEX:
                return "NO_VERTEX"
            find = id_at.get()
            return f"VertexId({find(self._index)!r})" if find else f"VertexId(index={self._index})"


def to_vertex_id(index: int) -> VertexId:
    return VertexId(index)  # type: ignore[misc, call-arg]


NO_VERTEX = to_vertex_id(NO_GLOBAL_INDEX)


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
