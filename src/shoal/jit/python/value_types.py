"""The types that users' values have, and the least type that holds the values of two others."""

import enum
import operator
from itertools import takewhile
from types import BuiltinFunctionType, CodeType, ModuleType
from typing import Any

import numpy as np
from numba import typeof, types
from numba.core.datamodel import models
from numba.core.dispatcher import Dispatcher
from numba.core.errors import TypingError
from numba.extending import register_model

from shoal.jit.kinds import is_named_tuple
from shoal.jit.scalars import NUMPY_CLASSES, classes_of, numpy_class, scalar_type
from shoal.jit.vertex_id import VertexId
from shoal.jit.views import ViewType

UNSETTLED = "an array's dtype would depend on which of its items are floats: give it a dtype"
_OPERATOR_METHODS = {
    name
    for name, value in vars(operator).items()
    if name.startswith("__") and isinstance(value, BuiltinFunctionType)
} | {"__bool__", "__iter__", "__len__", "__hash__"}


class Known(types.Dummy):
    """A function, class or module. It is known when compiling, so it takes no space when running."""

    def __init__(self, value: Any) -> None:
        self.value = value
        super().__init__(getattr(value, "__name__", type(value).__name__))

    @property
    def key(self) -> Any:
        return id(self.value)


class BoundMethod(types.Type):
    """A bound method. Its value is its owner's."""

    def __init__(self, owner: Any, attribute: str) -> None:
        self.owner, self.attribute = owner, attribute
        super().__init__(f"{owner}.{attribute}")

    @property
    def key(self) -> Any:
        return self.owner, self.attribute


class Dict(types.Type):
    """See `dicts`. Numba's dict casts keys and values to the first that it was given."""

    def __init__(self, key_type: Any, value_type: Any) -> None:
        self.key_type, self.value_type = types.unliteral(key_type), types.unliteral(value_type)
        super().__init__(f"dict[{self.key_type}, {self.value_type}]")

    @property
    def key(self) -> Any:
        return self.key_type, self.value_type

    @property
    def fields(self) -> dict[str, Any]:
        entry = types.Tuple((types.int64, self.key_type, self.value_type))
        return {"entries": types.List(entry), "table": types.List(types.int64)}

    def is_precise(self) -> bool:
        return self.key_type.is_precise() and self.value_type.is_precise()


class UnsettledArray(types.Array):
    """Float64 here, but in Python of integers if no item happened to be a float.

    It can be passed on, and stored where floats are declared. Computing with it does not compile.
    """

    def __init__(self, ndim: int) -> None:
        super().__init__(types.float64, ndim, "C", name=f"unsettled array({ndim}d)")

    @property
    def key(self) -> Any:
        return "unsettled", self.ndim


register_model(UnsettledArray)(models.ArrayModel)
register_model(Known)(models.OpaqueModel)
register_model(Dict)(lambda manager, it: models.StructModel(manager, it, list(it.fields.items())))
register_model(BoundMethod)(lambda manager, method: manager.lookup(method.owner))


def constant_type(value: Any) -> Any:
    if isinstance(value, np.generic) and type(value) in NUMPY_CLASSES:
        return scalar_type([type(value)])
    if isinstance(value, int) and not isinstance(value, bool):
        if not -(2**63) <= value < 2**64:
            raise TypingError(f"the integer {value} needs more than 64 bits")
        return types.literal(int(value))
    if type(value) in (bool, str):
        return types.literal(value)
    if type(value) is tuple or is_named_tuple(type(value)):
        return tuple_type([constant_type(item) for item in value], type(value))
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.type in NUMPY_CLASSES:
        return typeof(value).copy(readonly=True)
    is_plain = value is None or value is ... or type(value) in (float, slice)
    if is_plain or isinstance(value, VertexId | Dispatcher | enum.Enum):
        return typeof(value)
    if isinstance(value, ModuleType | CodeType | np.dtype | np.iinfo | np.finfo) or callable(value):
        return Known(value)
    raise TypingError(f"a {type(value).__name__} from outside the function does not compile")


def tuple_type(items: Any, cls: Any = tuple) -> Any:
    for base in takewhile(lambda base: base is not tuple, cls.__mro__):
        own = set(vars(base)) & (
            _OPERATOR_METHODS if "_fields" in vars(base) else {*_OPERATOR_METHODS, "__new__"}
        )
        if own:
            raise TypingError(f"{base.__name__}.{min(own)} does not compile")
    return types.BaseTuple.from_types([types.unliteral(item) for item in items], cls)


def class_of_tuple(numba_type: Any) -> Any:
    return numba_type.instance_class if isinstance(numba_type, types.BaseNamedTuple) else tuple


def item_class(array: Any) -> type:
    return numpy_class(array.dtype)


def required(numba_type: Any) -> Any:
    """The type without None."""
    return numba_type.type if isinstance(numba_type, types.Optional) else numba_type


def is_text(numba_type: Any) -> bool:
    return types.unliteral(numba_type) == types.unicode_type


def is_complete(numba_type: Any) -> bool:
    """False while it holds an empty container whose items' type is yet to be seen."""
    return numba_type is not types.undefined and all(map(is_complete, _parts(numba_type)))


def holds_unsettled(numba_type: Any) -> bool:
    return isinstance(numba_type, UnsettledArray) or any(map(holds_unsettled, _parts(numba_type)))


def holds_container(numba_type: Any) -> bool:
    return isinstance(numba_type, types.List | Dict) or any(map(holds_container, _parts(numba_type)))


def _parts(numba_type: Any) -> tuple[Any, ...]:
    match numba_type:
        case types.List():
            return (numba_type.dtype,)
        case Dict():
            return numba_type.key
        case types.BaseTuple():
            return tuple(numba_type)
        case types.Optional():
            return (numba_type.type,)
        case BoundMethod():
            return (numba_type.owner,)
    return ()


class DictView(types.Type):
    """What `keys`, `values` and `items` give. Its value is the dict's."""

    def __init__(self, mapping: Any, part: str) -> None:
        self.mapping, self.part = mapping, part
        super().__init__(f"{mapping}.{part}()")

    @property
    def key(self) -> Any:
        return self.mapping, self.part


# These follow the type of the container that they came from, so a later one replaces an earlier one.
_DERIVED = (types.IteratorType, types.Pair, DictView)


def joined(first: Any, *others: Any) -> Any:
    for other in others:
        first = _joined(first, other)
    return first


def _joined(first: Any, second: Any) -> Any:
    if first == second or second is types.undefined:
        return first
    if first is types.undefined:
        return second
    first, second = types.unliteral(first), types.unliteral(second)
    if first == second:
        return first
    if classes_of(first) and classes_of(second):
        return scalar_type(classes_of(first) + classes_of(second))
    match first, second:
        case (types.NoneType(), other) | (other, types.NoneType()):
            return types.Optional(required(other))
        case (types.Optional(), _) | (_, types.Optional()):
            return types.Optional(_joined(required(first), required(second)))
        case types.BaseTuple(), types.BaseTuple() if len(first) == len(second):
            cls = class_of_tuple(first) if class_of_tuple(first) is class_of_tuple(second) else tuple
            return tuple_type(map(_joined, first, second), cls)
        case types.List(), types.List():
            return types.List(_joined(first.dtype, second.dtype))
        case Dict(), Dict():
            return Dict(*map(_joined, first.key, second.key))
        case _ if isinstance(first, _DERIVED) and isinstance(second, _DERIVED):
            return second
        case BoundMethod(), BoundMethod() if first.attribute == second.attribute:
            return BoundMethod(_joined(first.owner, second.owner), first.attribute)
        case types.Array(), types.Array() if (first.dtype, first.ndim) == (second.dtype, second.ndim):
            if unsettled := [it for it in (first, second) if isinstance(it, UnsettledArray)]:
                if first.layout == second.layout and first.mutable and second.mutable:
                    return unsettled[0]
                raise TypingError(UNSETTLED)
            layout = first.layout if first.layout == second.layout else "A"
            return first.copy(layout=layout, readonly=not (first.mutable and second.mutable))
    raise TypingError(
        f"one variable or container cannot hold both {described(first)} and {described(second)}"
    )


def described(numba_type: Any) -> str:
    """A type as a user would write it."""
    numba_type = types.unliteral(numba_type)
    inner = ", ".join(map(described, _parts(numba_type)))
    match numba_type:
        case types.List():
            return f"list[{inner}]"
        case Dict():
            return f"dict[{inner}]"
        case types.BaseTuple():
            return f"{class_of_tuple(numba_type).__name__}[{inner}]"
        case types.Optional():
            return f"{inner} | None"
        case types.Array():
            return f"{'' if numba_type.mutable else 'read-only '}Array[{numba_type.dtype}]"
        case ViewType():
            return numba_type.cls.__name__
    names = {types.none: "None", types.unicode_type: "str", types.boolean: "bool", types.float64: "float"}
    return "int" if numba_type in (types.int64, types.uint64) else names.get(numba_type, str(numba_type))
