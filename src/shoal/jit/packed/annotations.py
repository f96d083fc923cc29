"""Reads the schema that an annotation declares."""

import dataclasses
import enum
import typing
from collections import Counter, deque
from dataclasses import replace
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from shoal.errors import ProgramError
from shoal.jit.packed.schemas import (
    DICT_CLASSES,
    UNKNOWN,
    UNKNOWN_TUPLE,
    Form,
    MismatchError,
    Schema,
    field_names,
    is_named_tuple,
    number,
)
from shoal.jit.vertex_id import VertexId

Element = TypeVar("Element")

if TYPE_CHECKING:
    from typing_extensions import TypeAliasType

    Array = TypeAliasType("Array", np.ndarray, type_params=(Element,))
else:

    class Array(Generic[Element]):
        """The type of a NumPy array in a value, a message or a node, declared as `Array[dtype]`.

        By itself or in a NamedTuple, the array keeps one shape throughout a run. Inside a container or a
        dataclass it may have any shape.

        Examples
        --------
        >>> import numpy as np
        >>> class Degrees(shoal.VertexProgram[shoal.Array[int], int]):
        ...     def initial(self, vertex):
        ...         return np.array([vertex.in_degree, vertex.out_degree])
        ...     def compute(self, vertex, messages):
        ...         vertex.vote_to_halt()
        >>> result = shoal.Graph([("a", "b")]).run(Degrees(), compile=False)
        >>> result.to_arrow()["value"].to_pylist()
        [[0, 1], [1, 0]]
        """


_NUMBERS = {float: float, int: int, bool: bool, np.float64: float, np.int64: int, np.bool_: bool}


def declared_schema(annotation: Any) -> Schema | None:
    """None for a type that only the interpreter can store."""
    try:
        return _schema(annotation, ())
    except MismatchError:
        return None


def is_fixed_tuple(annotation: Any) -> bool:
    arguments = typing.get_args(annotation)
    return typing.get_origin(annotation) is tuple and bool(arguments) and ... not in arguments


def _schema(annotation: Any, enclosing: tuple[Any, ...]) -> Schema:
    """`enclosing` are the classes whose fields are being read."""
    cls, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if cls is typing.Annotated or isinstance(cls, typing.NewType):
        return _schema(arguments[0] if arguments else annotation.__supertype__, enclosing)
    if cls is typing.Literal:
        return _union([*dict.fromkeys(map(type, arguments))], enclosing)
    if cls in (typing.Union, UnionType):
        return _union(list(arguments), enclosing)
    if cls is Array:
        return Schema(Form.ARRAY, np.ndarray, (number([_array_dtype(arguments).type]),), 0)
    if not isinstance(cls, type) or cls in enclosing:
        raise MismatchError
    if cls in _NUMBERS:
        return number([_NUMBERS[cls]])
    if cls in (VertexId, str):
        return Schema(Form.TEXT if cls is str else Form.ID, cls)
    if issubclass(cls, enum.Enum) and not issubclass(cls, enum.Flag) and len(cls):
        return Schema(Form.ENUM, cls)
    if is_named_tuple(cls) or dataclasses.is_dataclass(cls):
        return _class_schema(cls, (*enclosing, cls))
    if cls is np.ndarray:
        return replace(UNKNOWN, cls=np.ndarray)
    parts = tuple(_schema(argument, enclosing) for argument in arguments if argument is not ...)
    if cls is tuple and ... not in arguments:
        return Schema(Form.TUPLE, tuple, parts) if parts else UNKNOWN_TUPLE
    if cls in DICT_CLASSES and len(parts) in (0, 1 if cls is Counter else 2):
        return Schema(Form.DICT, cls, (*parts, UNKNOWN, UNKNOWN)[:2])
    if cls in (list, tuple, deque, set, frozenset) and len(parts) < 2:
        return Schema(Form.SET if cls in (set, frozenset) else Form.SEQUENCE, cls, parts or (UNKNOWN,))
    raise MismatchError


def _union(choices: list[Any], enclosing: tuple[Any, ...]) -> Schema:
    if NoneType in choices:
        present = _union([choice for choice in choices if choice is not NoneType], enclosing)
        return Schema(Form.OPTIONAL, parts=(present,))
    if len(choices) == 1:
        return _schema(choices[0], enclosing)
    if not choices or not all(choice in _NUMBERS for choice in choices):
        raise MismatchError
    return number(_NUMBERS[choice] for choice in choices)


def _class_schema(cls: Any, enclosing: tuple[Any, ...]) -> Schema:
    try:
        hints = typing.get_type_hints(cls)
    except NameError:
        raise MismatchError from None
    names = cls._fields if is_named_tuple(cls) else field_names(cls)
    parts = tuple(_schema(hints[name], enclosing) if name in hints else UNKNOWN for name in names)
    return Schema(Form.TUPLE, cls, parts) if is_named_tuple(cls) else Schema(Form.RECORD, cls, parts, names)


def _array_dtype(arguments: tuple[Any, ...]) -> np.dtype[Any]:
    if not arguments:
        raise ProgramError("shoal.Array needs a dtype, as in shoal.Array[float]")
    if not isinstance(element := arguments[0], type | np.dtype) or not is_native_dtype(np.dtype(element)):
        raise ProgramError(f"shoal.Array holds numbers or bools, not {element!r}")
    dtype = np.dtype(element)
    return np.dtype(f"{dtype.kind}{dtype.itemsize}")  # `longlong` is another class of the same dtype.


def is_native_dtype(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf" and dtype.isnative and dtype not in (np.float16, np.longdouble)
