"""The tree of types that describes a value, and where each part lies in the value's blob.

Every schema has a part of fixed size, which is laid out as a C struct. The items of a string or container lie
later in the blob. The fixed part starts with their distance from itself, and then their count.

| Form | Further words | Items |
|---|---|---|
| TEXT | The length in characters | UTF-8 bytes |
| SEQUENCE | For a deque, its `maxlen` or -1 | In order |
| SET | The distance to a hash table of the same items or 0, and its size | In order of iteration |
| DICT | | Pairs of key and value, in order of insertion |
| ARRAY | The shape | In C order |
"""

import dataclasses
import enum
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from shoal.jit.scalars import NUMPY_CLASSES, class_name, in_tag_order
from shoal.jit.vertex_id import VertexId

WORD_BYTES = 8
#: A number that may be of several classes is a tag, an integer and a float, as in `scalars`.
UNION_BYTES = 3 * WORD_BYTES
DICT_CLASSES = (dict, Counter, defaultdict)
#: A longer tuple is taken for one of any length.
LONGEST_FIXED = 16


class Form(enum.Enum):
    NUMBER = enum.auto()
    ID = enum.auto()
    TEXT = enum.auto()
    ENUM = enum.auto()
    OPTIONAL = enum.auto()
    #: Of fixed length, named or not.
    TUPLE = enum.auto()
    #: A dataclass.
    RECORD = enum.auto()
    #: A list, a deque, or a tuple of any length.
    SEQUENCE = enum.auto()
    SET = enum.auto()
    DICT = enum.auto()
    ARRAY = enum.auto()
    #: What no annotation gives and no use has shown yet, as the items of a bare `list`.
    UNKNOWN = enum.auto()


class MismatchError(TypeError):
    """No one schema describes these values."""


class Caching:
    """A dataclass whose cached properties stay out of its pickles, and so out of a program's identity."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in field_names(self)}


@dataclass(frozen=True)
class Schema(Caching):
    form: Form
    cls: Any = object
    parts: tuple["Schema", ...] = ()
    #: A number's classes, an array's dimensions or 0, a defaultdict's factory, or a record's field names.
    detail: Any = None
    #: It comes from use and not from an annotation, so further use may widen it.
    is_learned: bool = False

    @cached_property
    def dtype(self) -> np.dtype[Any] | None:
        """Of a part that is stored as one number."""
        if self.form is Form.NUMBER and len(self.detail) == 1:
            return np.dtype(self.detail[0])
        return np.dtype(np.int64) if self.form in (Form.ID, Form.ENUM) else None

    @property
    def names(self) -> tuple[str, ...]:
        """Of the parts of a record or a NamedTuple."""
        return self.detail if self.form is Form.RECORD else getattr(self.cls, "_fields", ())

    @cached_property
    def item(self) -> "Schema":
        """What a container holds. Of a dict that is a pair."""
        return Schema(Form.TUPLE, tuple, self.parts) if self.form is Form.DICT else self.parts[0]

    @property
    def dimensions(self) -> int:
        return self.detail or 1

    @property
    def is_struct(self) -> bool:
        return self.form in (Form.TUPLE, Form.RECORD)

    @cached_property
    def alignment(self) -> int:
        if self.is_struct or self.form is Form.OPTIONAL:
            return max((part.alignment for part in self.parts), default=1)
        return 1 if self.form is Form.UNKNOWN else self.dtype.itemsize if self.dtype else WORD_BYTES

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        """Where each part of a struct starts, and where the last one ends."""
        starts, end = [], 0
        for part in self.parts:
            starts.append(aligned(end, part.alignment))
            end = starts[-1] + part.size
        return *starts, end

    @cached_property
    def size(self) -> int:
        """Of the fixed part. An optional value is followed by a byte that says whether it is there."""
        if self.is_struct or self.form is Form.OPTIONAL:
            return aligned(self.offsets[-1] + (self.form is Form.OPTIONAL), self.alignment)
        if self.form in (Form.NUMBER, Form.ID, Form.ENUM):
            return self.dtype.itemsize if self.dtype else UNION_BYTES
        if self.form is Form.ARRAY:
            return (2 + self.dimensions) * WORD_BYTES
        words = {Form.UNKNOWN: 0, Form.TEXT: 3, Form.SET: 4}
        return words.get(self.form, 2 + (self.cls is deque)) * WORD_BYTES

    @cached_property
    def is_fixed(self) -> bool:
        """Whether the fixed part is all there is."""
        has_items = self.form in (Form.TEXT, Form.SEQUENCE, Form.SET, Form.DICT, Form.ARRAY)
        return not has_items and all(part.is_fixed for part in self.parts)

    @cached_property
    def is_plain(self) -> bool:
        """Whether it is numbers and ids alone, which lie in a blob just as compiled code holds them."""
        return self.form in (Form.NUMBER, Form.ID, Form.TUPLE) and all(part.is_plain for part in self.parts)

    @cached_property
    def is_mutable(self) -> bool:
        is_container = self.form in (Form.SEQUENCE, Form.SET, Form.DICT, Form.ARRAY, Form.RECORD)
        is_frozen = self.cls in (tuple, frozenset) or (self.form is Form.RECORD and is_frozen_class(self.cls))
        may_be_anything = self.form is Form.UNKNOWN
        return (is_container and not is_frozen) or may_be_anything or any(it.is_mutable for it in self.parts)

    @property
    def outline(self) -> tuple[Any, ...]:
        """All that it says, as nested tuples."""
        members = tuple(self.cls.__members__) if self.form is Form.ENUM else ()
        return (
            self.form.name,
            self.cls,
            self.detail,
            self.is_learned,
            members,
            *(part.outline for part in self.parts),
        )

    def holds(self, *forms: Form) -> bool:
        return self.form in forms or any(part.holds(*forms) for part in self.parts)

    def __str__(self) -> str:
        inner = ", ".join(map(str, self.parts))
        match self.form:
            case Form.NUMBER:
                return " | ".join(map(class_name, self.detail))
            case Form.OPTIONAL:
                return "None" if self.item.form is Form.UNKNOWN else f"{inner} | None"
            case Form.ARRAY:
                return f"Array[{inner}]"
        if self.names or all(part.form is Form.UNKNOWN for part in self.parts):
            return self.cls.__name__
        return f"{self.cls.__name__}[{inner}{', ...' * (self.cls is tuple and not self.is_struct)}]"


UNKNOWN = Schema(Form.UNKNOWN, is_learned=True)
#: A bare `tuple`, which may prove to have a fixed length or any.
UNKNOWN_TUPLE = Schema(Form.UNKNOWN, tuple, is_learned=True)


def aligned(size: int, alignment: int = WORD_BYTES) -> int:
    return size + -size % alignment


def is_named_tuple(cls: object) -> bool:
    return isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_fields")


def is_frozen_class(cls: Any) -> bool:
    return dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen  # type: ignore[union-attr]


def field_names(cls: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(cls))


def number(classes: Iterable[type], *, is_learned: bool = False) -> Schema:
    return Schema(Form.NUMBER, object, (), in_tag_order(classes), is_learned)


def learned(form: Form, cls: Any = object, parts: Iterable[Schema] = (), detail: Any = None) -> Schema:
    return Schema(form, cls, tuple(parts), detail, True)


def as_learned(schema: Schema) -> Schema:
    if schema.form is Form.ARRAY and not schema.detail:
        return UNKNOWN
    return replace(schema, parts=tuple(map(as_learned, schema.parts)), is_learned=True)


_ATOMS: dict[Any, Schema] = {
    **{cls: number([cls], is_learned=True) for cls in (bool, int, float, *NUMPY_CLASSES)},
    VertexId: learned(Form.ID, VertexId),
    str: learned(Form.TEXT, str),
    type(None): learned(Form.OPTIONAL, parts=[UNKNOWN]),
}
_CONTAINERS: dict[Any, Form] = {list: Form.SEQUENCE, deque: Form.SEQUENCE, set: Form.SET, frozenset: Form.SET}


def schema_of(value: Any) -> Schema:
    """The narrowest that describes a value. Raises MismatchError if none does."""
    cls = getattr(type(value), "_shoal_stands_for", type(value))
    if cls in _ATOMS:
        return _ATOMS[cls]
    if cls in _CONTAINERS:
        return learned(_CONTAINERS[cls], cls, [schema_of_all(value)])
    if cls in DICT_CLASSES:
        parts = schema_of_all(value), schema_of_all(value.values())
        return learned(Form.DICT, cls, parts, getattr(value, "default_factory", None))
    if cls is tuple and len(value) > LONGEST_FIXED:
        return learned(Form.SEQUENCE, cls, [schema_of_all(value)])
    if cls is tuple or is_named_tuple(cls):
        return learned(Form.TUPLE, cls, map(schema_of, value))
    if isinstance(value, enum.Enum) and not isinstance(value, enum.Flag):
        return learned(Form.ENUM, cls)
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.type in NUMPY_CLASSES:
        return learned(Form.ARRAY, np.ndarray, [_ATOMS[value.dtype.type]], value.ndim)
    if dataclasses.is_dataclass(cls) and {*getattr(value, "__dict__", ())} <= {*(names := field_names(cls))}:
        return learned(Form.RECORD, cls, (schema_of(getattr(value, name, None)) for name in names), names)
    raise MismatchError(f"a {cls.__name__} cannot be stored by compiled code")


def schema_of_all(values: Any) -> Schema:
    classes = set(map(type, values))
    schemas = map(_ATOMS.__getitem__, classes) if classes <= _ATOMS.keys() else map(schema_of, values)
    return reduce(taught, dict.fromkeys(schemas), UNKNOWN)


def taught(schema: Schema, given: Schema) -> Schema:
    """`schema`, with its learned parts widened to hold `given` too. Declared parts stay as they are."""
    if given.form is Form.UNKNOWN or schema == given:
        return schema
    if given.form is Form.OPTIONAL and (schema.form is not Form.OPTIONAL):
        present = taught(schema, given.item)
        return learned(Form.OPTIONAL, parts=[present]) if schema.is_learned else present
    if schema.form is Form.OPTIONAL:
        present = given.item if given.form is Form.OPTIONAL else given
        return replace(schema, parts=(taught(schema.item, present),))
    if schema.form is Form.UNKNOWN:
        return given
    if schema.is_learned:
        return _joined(schema, given)
    if schema.form is Form.ARRAY:
        return replace(schema, detail=schema.detail or given.detail) if given.form is Form.ARRAY else schema
    if schema.form is Form.DICT and given.form is Form.DICT and given.cls is not dict:
        # Programs count on a Counter that they store being one still, though they declared a dict.
        is_open = schema.cls is dict or schema.cls is given.cls is defaultdict
        schema = replace(schema, cls=given.cls, detail=given.detail, is_learned=True) if is_open else schema
    if schema.form in (Form.SEQUENCE, Form.SET) and given.form in (Form.SEQUENCE, Form.SET, Form.TUPLE):
        return replace(schema, parts=(reduce(taught, given.parts, schema.item),))
    if schema.form is Form.TUPLE and given.form is Form.SEQUENCE:
        return replace(schema, parts=tuple(taught(part, given.item) for part in schema.parts))
    if schema.form is given.form and len(schema.parts) == len(given.parts):
        return replace(schema, parts=tuple(map(taught, schema.parts, given.parts)))
    return schema  # Storing will say what is wrong, if anything is.


def _joined(first: Schema, second: Schema) -> Schema:
    if first.form is second.form is Form.NUMBER:
        return number(first.detail + second.detail, is_learned=True)
    outlines = [(it.form, it.cls, it.detail, len(it.parts)) for it in (first, second)]
    if outlines[0] == outlines[1]:
        return replace(first, parts=tuple(map(taught, first.parts, second.parts)))
    if first.cls is second.cls is tuple:
        return learned(Form.SEQUENCE, tuple, [reduce(taught, first.parts + second.parts, UNKNOWN)])
    raise MismatchError(f"compiled code cannot store both {first} and {second} in one place")
