"""What a program's values and messages are made of, read from its type parameters."""

import copy
import typing
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Literal, TypeAlias

import numpy as np

from shoal.errors import ProgramError
from shoal.jit.overflow import CheckedArray, SumOverflowError, checked
from shoal.jit.packed.annotations import declared_schema, is_fixed_tuple, is_native_dtype
from shoal.jit.packed.conforming import SCALARS, conform_array, conform_float, conformer, mismatch
from shoal.jit.packed.schemas import Caching, Form, Schema, field_names, schema_of, taught
from shoal.jit.packed.schemas import is_named_tuple as is_named_tuple
from shoal.jit.scalars import NUMPY_CLASSES, OVERFLOW
from shoal.jit.vertex_id import NO_VERTEX, VertexId

Merge: TypeAlias = Literal["sum", "min", "max"]


class AssumedFloat(float):
    """The type of an operator's values when the user states none."""


SCALAR_DTYPES: dict[type, Any] = {float: np.float64, int: np.int64, bool: np.bool_, VertexId: np.int64}
_IDENTITIES: dict[type, dict[str, Any]] = {
    float: {"sum": 0.0, "min": np.inf, "max": -np.inf},
    int: {"sum": 0, "min": 2**63 - 1, "max": -(2**63)},
    bool: {"min": True, "max": False},
    VertexId: {"min": NO_VERTEX, "max": NO_VERTEX},
}


@dataclass(frozen=True)
class Leaf(Caching):
    """A scalar of SCALAR_DTYPES, an array, a packed value, or another object, which runs interpreted."""

    cls: type
    dtype: np.dtype[Any] | None = None
    dimensions: int = 0
    #: Of a float that the user did not ask for, and that therefore takes no integer above 2**53.
    is_assumed: bool = False
    #: Of a packed value. Its dtype is that of an address.
    schema: Schema | None = None
    #: What compiled code unpacks it as, if a change in place needs a wider type than `schema`.
    unpacked_as: Schema | None = None
    #: Which of a program's packed values it is. Each learns its items' types by itself.
    role: str = ""
    #: Of a packed value that programs may not change in place.
    is_read_only: bool = False

    @classmethod
    def packed(cls, schema: Schema, role: str = "", *, is_read_only: bool = False) -> "Leaf":
        return cls(object, np.dtype(np.int64), schema=schema, role=role, is_read_only=is_read_only)

    @property
    def is_array(self) -> bool:
        return self.cls is np.ndarray

    @property
    def is_object(self) -> bool:
        """Whether no array of numbers holds its values."""
        return self.dtype is None or self.schema is not None

    @property
    def outline(self) -> tuple[Any, ...]:
        """All that it says, as nested tuples."""
        parts = (getattr(self, name) for name in field_names(self))
        return tuple(part.outline if isinstance(part, Schema) else part for part in parts)

    @cached_property
    def _conform_packed(self) -> Any:
        return conformer(self.schema)

    def conform(self, value: Any) -> Any:
        """A copy of `value` as compiled code would store it; a TypeError where that would lose something."""
        cls = self.cls
        if cls is float:
            return value if type(value) is float else conform_float(value, is_assumed=self.is_assumed)
        if cls in SCALARS:
            return SCALARS[cls](value)
        if self.schema:
            return self._conform_packed(value)
        if self.is_array:
            return conform_array(value, self.dtype)
        if self.dtype is None:
            return copy.deepcopy(value)
        if type(value) is cls:  # one of NumPy's scalars, in a field
            return value
        raise mismatch(self, value)

    def taught(self, given: Iterable[Schema]) -> "Leaf":
        """A packed leaf, widened to hold values of these schemas."""
        assert self.schema
        return replace(self, schema=reduce(taught, given, self.schema))

    def zero(self) -> Any:
        """0, False, NO_VERTEX, None, or an empty string or container. Raises TypeError if it has none."""
        if self.schema is None and self.cls in SCALAR_DTYPES:
            return NO_VERTEX if self.cls is VertexId else self.cls()
        if self.schema is None or self.schema.form in (Form.ENUM, Form.RECORD, Form.TUPLE, Form.ARRAY):
            raise TypeError(self)
        if self.schema.form is Form.NUMBER:
            return self.schema.detail[0]()
        if self.schema.cls is defaultdict or (
            self.schema.form is Form.UNKNOWN and self.schema.cls is not tuple
        ):
            raise TypeError(self)
        return None if self.schema.form is Form.OPTIONAL else self.schema.cls()

    def identity(self, merge: Merge) -> Any:
        """An array is empty, since its shape is not known."""
        if self.is_array:
            return np.zeros((0,) * self.dimensions, self.dtype)
        return _IDENTITIES[self.cls][merge] if self.cls in _IDENTITIES else self.zero()

    def __str__(self) -> str:
        name = self.cls.__name__.replace("UnionType", "Union")
        return f"Array[{self.dtype}]" if self.is_array else str(self.schema or name)


@dataclass(frozen=True)
class Kind(Caching):
    """One leaf or, with `record`, a tuple of them."""

    leaves: tuple[Leaf, ...]
    record: Any = None

    @property
    def fields(self) -> tuple[str, ...]:
        return getattr(self.record, "_fields", ())

    @property
    def outline(self) -> tuple[Any, ...]:
        return self.record, *(leaf.outline for leaf in self.leaves)

    @property
    def is_native(self) -> bool:
        return all(leaf.dtype is not None for leaf in self.leaves)

    @cached_property
    def has_packed(self) -> bool:
        return any(leaf.schema for leaf in self.leaves)

    @cached_property
    def is_mutable(self) -> bool:
        """Whether a packed part of a value can be changed in place."""
        return any(leaf.schema and leaf.schema.is_mutable for leaf in self.leaves)

    @cached_property
    def is_scalar(self) -> bool:
        """Whether each leaf is one number or id."""
        return not any(leaf.is_array or leaf.is_object for leaf in self.leaves)

    @cached_property
    def array_count(self) -> int:
        return sum(leaf.is_array for leaf in self.leaves)

    def with_dimensions(self, dimensions: Iterator[int]) -> "Kind":
        leaves = (
            replace(leaf, dimensions=next(dimensions)) if leaf.is_array else leaf for leaf in self.leaves
        )
        return replace(self, leaves=tuple(leaves))

    def fitted_to(self, value: Any) -> "Kind":
        """With the dimensions that a value's arrays have."""
        return self.with_dimensions(map(len, self.shapes_of(value)))

    def taught_by(self, value: Any) -> "Kind":
        """With packed leaves that hold this value too. Raises MismatchError if none can."""
        parts = iter(part for leaf, part in zip(self.leaves, self.split(value), strict=True) if leaf.schema)
        return self.with_packed(lambda leaf: leaf.taught([schema_of(next(parts))]))

    def shapes_of(self, value: Any) -> tuple[tuple[int, ...], ...]:
        """Of a value's arrays."""
        parts = zip(self.leaves, self.split(value), strict=True) if self.array_count else ()
        return tuple(part.shape for leaf, part in parts if leaf.is_array)

    def with_packed(self, change: Callable[[Leaf], Leaf]) -> "Kind":
        return replace(self, leaves=tuple(change(leaf) if leaf.schema else leaf for leaf in self.leaves))

    def join(self, parts: Sequence[Any]) -> Any:
        if self.record is None:
            return parts[0]
        return self.record(*parts) if self.fields else tuple(parts)

    def split(self, value: Any) -> Sequence[Any]:
        return (value,) if self.record is None else value

    def conform(self, value: Any) -> Any:
        if self.record is None:
            return self.leaves[0].conform(value)
        is_alike = isinstance(value, tuple) and getattr(value, "_fields", self.fields) == self.fields
        if not is_alike or len(value) != len(self.leaves):
            raise mismatch(self, value)
        return self.join([leaf.conform(part) for leaf, part in zip(self.leaves, value, strict=True)])

    def checked(self, value: Any) -> Any:
        """For interpreted code: the value, with arrays of integers that refuse to wrap."""
        return self.join([*map(checked, self.split(value))]) if self.array_count else value

    def check_mergeable(self, merge: Merge) -> None:
        has_sum = all(leaf.cls not in (bool, VertexId) and leaf.dtype != np.bool_ for leaf in self.leaves)
        has_order = self.record is None or not self.array_count
        if not (has_sum if merge == "sum" else has_order):
            raise ProgramError(f"values of type {self} have no {merge}")

    def identity(self, merge: Merge) -> Any:
        """What stands for the merge of no values. Raises TypeError if nothing does."""
        return self.join([leaf.identity(merge) for leaf in self.leaves])

    @property
    def plural(self) -> str:
        return "arrays" if self.array_count else f"values of type {self}"

    @property
    def has_zero(self) -> bool:
        try:
            self.zero()
        except TypeError:
            return False
        return True

    def zero(self) -> Any:
        return self.join([leaf.zero() for leaf in self.leaves])

    def keeps_order(self, merge: Merge | None) -> bool:
        """Whether values must be merged in order, as lists are when they are summed."""
        return self.has_packed and merge not in ("min", "max")

    def merged(self, merge: Merge, left: Any, right: Any) -> Any:
        """Sums are field by field, tuples are ordered as in Python, and a NaN wins in either order."""
        if merge == "sum":
            return self.join(list(map(_added, self.split(left), self.split(right))))
        if self.array_count:
            return (np.minimum if merge == "min" else np.maximum)(left, right)
        is_better = right < left if merge == "min" else right > left
        return right if is_better or right != right else left

    def __str__(self) -> str:
        if self.record is None:
            return str(self.leaves[0])
        names = [f"{name}: " for name in self.fields] or [""] * len(self.leaves)
        return f"{self.record.__name__}({', '.join(map('{}{}'.format, names, self.leaves))})"


def _added(left: Any, right: Any) -> Any:
    try:
        total = checked(left) + right
    except OverflowError:
        raise SumOverflowError(OVERFLOW) from None
    if type(total) is int and not -(2**63) <= total < 2**63:
        raise SumOverflowError(OVERFLOW)
    return total


def type_arguments(cls: Any, generic: type) -> tuple[Any, ...]:
    """What `cls` passes to its ancestor `generic`, through any generic classes in between."""
    if cls is generic:
        return vars(generic)["__parameters__"]
    for base in vars(cls).get("__orig_bases__", cls.__bases__):
        origin: Any = typing.get_origin(base) or base
        if isinstance(origin, type) and issubclass(origin, generic):
            given = dict(zip(vars(origin)["__parameters__"], typing.get_args(base), strict=False))
            return tuple(given.get(argument, argument) for argument in type_arguments(origin, generic))
    raise AssertionError(cls)


def declared_kind(annotation: Any, role: str = "") -> Kind:
    record = annotation if is_named_tuple(annotation) else tuple if is_fixed_tuple(annotation) else None
    parts = enumerate(leaf_annotations(annotation))
    return Kind(tuple(_declared_leaf(part, f"{role} {field}") for field, part in parts), record)


def leaf_annotations(annotation: Any) -> Sequence[Any]:
    if not is_named_tuple(annotation):
        return typing.get_args(annotation) if is_fixed_tuple(annotation) else [annotation]
    try:
        hints = typing.get_type_hints(annotation)
    except NameError as error:
        raise ProgramError(f"the field types of {annotation.__name__} cannot be read: {error}") from None
    return [hints.get(name) for name in annotation._fields]


def _declared_leaf(annotation: Any, role: str = "") -> Leaf:
    if annotation is AssumedFloat:
        return Leaf(float, np.dtype(np.float64), is_assumed=True)
    if (schema := declared_schema(annotation)) is None:
        cls = typing.get_origin(annotation) or annotation
        return Leaf(cls if isinstance(cls, type) else object)
    if schema.form is Form.ARRAY:
        return Leaf(np.ndarray, schema.item.dtype, 1)
    if schema.dtype and schema.form is not Form.ENUM:
        return Leaf(schema.detail[0] if schema.detail else VertexId, schema.dtype)
    return Leaf.packed(schema, role)


def kind_of(value: Any) -> Kind:
    if isinstance(value, tuple) and value:
        return Kind(tuple(map(_leaf_of, value)), type(value))
    return Kind((_leaf_of(value),))


def _leaf_of(value: Any) -> Leaf:
    if type(value) in (np.ndarray, np.memmap, CheckedArray) and value.ndim and is_native_dtype(value.dtype):
        return Leaf(np.ndarray, value.dtype, value.ndim)
    cls = getattr(type(value), "_shoal_stands_for", type(value))
    if cls in NUMPY_CLASSES:
        return Leaf(cls, np.dtype(cls))
    is_scalar = cls in SCALAR_DTYPES and (cls is not int or -(2**63) <= value < 2**63)
    return _declared_leaf(cls if is_scalar else object)
