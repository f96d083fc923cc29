"""The annotations with which a kernel declares its signature, and the types that they stand for.

A kernel takes `int`, `float`, `bool`, NumPy's scalars, contiguous arrays, and NamedTuples of all these. It
returns nothing, a number or a tuple of numbers. A union, or a TypeVar with constraints, declares one
signature for each choice.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

Bools: TypeAlias = NDArray[np.bool_]
UInt8s: TypeAlias = NDArray[np.uint8]
UInt16s: TypeAlias = NDArray[np.uint16]
UInt32s: TypeAlias = NDArray[np.uint32]
UInt64s: TypeAlias = NDArray[np.uint64]
Int32s: TypeAlias = NDArray[np.int32]
Int64s: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]

_Element = TypeVar("_Element", bound=np.generic)
#: Two dimensions, row by row, as in `Matrix[np.float64]`.
Matrix: TypeAlias = Annotated[NDArray[_Element], 2]

#: For items that are only moved, so that just their width matters. See `as_bits`.
Bits = TypeVar("Bits", np.uint8, np.uint16, np.uint32, np.uint64)


def as_bits(items: np.ndarray) -> NDArray[Any]:
    """A view of the items as unsigned integers of the same width."""
    return items.view(f"u{items.itemsize}")


class ArrayType(NamedTuple):
    dtype: np.dtype
    dimensions: int


class TupleType(NamedTuple):
    #: `tuple` itself, or a NamedTuple.
    cls: type
    fields: tuple["DeclaredType", ...]


DeclaredType: TypeAlias = np.dtype | ArrayType | TupleType | None
#: What has been chosen for each TypeVar.
_Choices: TypeAlias = dict[Any, Any]


class Signature(NamedTuple):
    arguments: tuple[DeclaredType, ...]
    result: DeclaredType


def signatures_of(function: Callable[..., Any]) -> list[Signature]:
    hints = get_type_hints(function, include_extras=True)
    names = [*inspect.signature(function).parameters, "return"]
    try:
        if missing := [name for name in names if name not in hints]:
            raise TypeError(f"{missing[0]!r} has no annotation")
        combinations = _combinations([hints[name] for name in names], {})
        return [Signature(types[:-1], types[-1]) for types, _ in combinations]
    except TypeError as error:
        raise TypeError(f"the kernel {function.__qualname__} declares no signature: {error}") from None


def _combinations(hints: Sequence[Any], chosen: _Choices) -> Iterator[tuple[tuple[Any, ...], _Choices]]:
    if not hints:
        yield (), chosen
        return
    for first, with_first in _types(hints[0], chosen):
        for rest, with_rest in _combinations(hints[1:], with_first):
            yield (first, *rest), with_rest


def _types(hint: Any, chosen: _Choices) -> Iterator[tuple[Any, _Choices]]:
    """Each type that an annotation allows, with the choices that led to it."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if hint is NoneType:
        yield None, chosen
    elif isinstance(hint, TypeVar) and hint.__constraints__:
        for choice in [chosen[hint]] if hint in chosen else hint.__constraints__:
            yield from _types(choice, chosen | {hint: choice})
    elif origin in (Union, UnionType, np.dtype):
        for argument in arguments:
            yield from _types(argument, chosen)
    elif origin is Annotated:
        for array, choices in _types(arguments[0], chosen):
            yield ArrayType(array.dtype, arguments[1]), choices
    elif origin in (np.ndarray, NDArray) and arguments:
        for dtype, choices in _types(arguments[-1], chosen):
            yield ArrayType(dtype, 1), choices
    elif isinstance(origin, type) and issubclass(origin, tuple):
        for fields, choices in _combinations(_field_hints(origin, arguments), chosen):
            yield TupleType(origin, fields), choices
    elif hint in (int, float, bool) or (isinstance(hint, type) and issubclass(hint, np.number | np.bool_)):
        yield np.dtype(hint), chosen
    else:
        raise TypeError(f"{hint} is not a number, an array of a stated dtype, or a NamedTuple of those")


def _field_hints(cls: Any, arguments: tuple[Any, ...]) -> Sequence[Any]:
    """`arguments` are what stands in the brackets of `tuple[...]`, or of a generic NamedTuple."""
    if cls is tuple:
        return arguments
    given = dict(zip(getattr(cls, "__parameters__", ()), arguments, strict=False))

    def filled_in(hint: Any) -> Any:
        if variables := getattr(hint, "__parameters__", ()):
            return hint[tuple(given.get(variable, variable) for variable in variables)]
        return given.get(hint, hint)

    return [filled_in(hint) for hint in get_type_hints(cls, include_extras=True).values()]
