"""The compiler's type for each schema, and the schema for each of its types."""

import dataclasses
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numba import from_dtype, types

from shoal.jit.kinds import Leaf
from shoal.jit.lowering.scalars import classes_of, numpy_class, scalar_type
from shoal.jit.lowering.vertex_id import vertex_id_type
from shoal.jit.lowering.views import SequenceType
from shoal.jit.packed.schemas import (
    UNKNOWN,
    Form,
    MismatchError,
    Schema,
    as_learned,
    field_names,
    learned,
    number,
    taught,
)
from shoal.jit.python.iteration import item_type
from shoal.jit.python.value_types import (
    Dict,
    DictView,
    EnumType,
    Known,
    List,
    Record,
    Set,
    class_of_tuple,
    described,
    is_text,
    read_only,
    text_type,
    tuple_type,
    undefined,
)
from shoal.jit.scalars import LargeInt
from shoal.jit.vertex_id import VertexId


@lru_cache(maxsize=1024)
def type_of(schema: Schema) -> Any:
    parts = [type_of(part) for part in schema.parts]
    match schema.form:
        case Form.NUMBER:
            return scalar_type(schema.detail)
        case Form.ID:
            return vertex_id_type
        case Form.TEXT:
            return text_type
        case Form.ENUM:
            return EnumType(schema.cls)
        case Form.OPTIONAL:
            return types.none if parts[0] is undefined else types.Optional(parts[0])
        case Form.TUPLE:
            # Numba's own code cannot hold a tuple of which a part is undefined.
            return tuple_type([types.none if part is undefined else part for part in parts], schema.cls)
        case Form.RECORD:
            return Record(schema.cls, dict(zip(schema.names, parts, strict=True)))
        case Form.SEQUENCE | Form.SET:
            return (List if schema.form is Form.SEQUENCE else Set)(parts[0], schema.cls)
        case Form.DICT:
            return Dict(
                parts[0], parts[1], schema.cls, factory=Known(schema.detail) if schema.detail else types.none
            )
        case Form.ARRAY if schema.detail:
            return types.Array(from_dtype(schema.item.dtype), schema.dimensions, "C")
    return List(undefined, tuple) if schema.cls is tuple else undefined  # Nothing has been stored here.


def schema_of_type(given: Any) -> Schema:
    """Raises MismatchError if such values cannot be stored."""
    given = types.unliteral(given)
    if classes := classes_of(given):
        return number((int if cls is LargeInt else cls for cls in classes), is_learned=True)
    if given is undefined:
        return UNKNOWN
    if given == vertex_id_type or is_text(given):
        return learned(Form.TEXT, str) if is_text(given) else learned(Form.ID, VertexId)
    match given:
        case types.NoneType() | types.Optional():
            return learned(Form.OPTIONAL, parts=[schema_of_type(getattr(given, "type", undefined))])
        case EnumType():
            return learned(Form.ENUM, given.cls)
        case types.BaseTuple():
            return learned(Form.TUPLE, class_of_tuple(given), map(schema_of_type, given))
        case Record() if dataclasses.is_dataclass(given.cls) and (*given.attributes,) == field_names(
            given.cls
        ):
            return learned(Form.RECORD, given.cls, map(schema_of_type, given.parts), (*given.attributes,))
        case List() | Set():
            form = Form.SET if isinstance(given, Set) else Form.SEQUENCE
            return learned(form, given.flavour, [schema_of_type(given.item)])
        case Dict() if given.flavour is not defaultdict or isinstance(given.factory, Known):
            parts = map(schema_of_type, given.parts[:2])
            return learned(Form.DICT, given.flavour, parts, getattr(given.factory, "value", None))
        case Dict():
            raise MismatchError("to store a defaultdict, give it a class or a global function, not a lambda")
        case types.Array():
            item = number([numpy_class(given.dtype)], is_learned=True)
            return learned(Form.ARRAY, np.ndarray, [item], given.ndim)
        case SequenceType() | DictView() | types.RangeType():
            return learned(Form.SEQUENCE, list, [schema_of_type(item_type(given))])
        case Record():
            raise MismatchError(
                f"to store a {described(given)}, make it a dataclass with a field for each attribute"
            )
    raise MismatchError(f"a {described(given)} cannot be stored")


def unpacked_schema(leaf: Leaf) -> Schema:
    assert leaf.schema
    return taught(as_learned(leaf.schema), leaf.unpacked_as) if leaf.unpacked_as else leaf.schema


def unpacked_type(leaf: Leaf) -> Any:
    found = type_of(unpacked_schema(leaf))
    if found is undefined:  # Any type will do that lets the program's lines compile, up to its first store.
        found = types.float64[::1] if unpacked_schema(leaf).cls is np.ndarray else types.none
    return _without_writing(found) if leaf.is_read_only else found


def _without_writing(given: Any) -> Any:
    if isinstance(given, types.Optional):
        return types.Optional(_without_writing(given.type))
    return given.copy(readonly=True) if isinstance(given, types.Array) else read_only(given)


def grown(leaf: Leaf, narrow: Any, wide: Any) -> Leaf:
    """The leaf, unpacked so that its containers of the `narrow` type have the `wide` one."""

    def grow(schema: Schema) -> Schema:
        if type_of(schema) == narrow:
            return taught(as_learned(schema), schema_of_type(wide))
        return replace(schema, parts=tuple(map(grow, schema.parts)))

    wider = grow(before := unpacked_schema(leaf))
    return leaf if type_of(wider) == type_of(before) else replace(leaf, unpacked_as=as_learned(wider))
