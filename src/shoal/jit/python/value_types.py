"""The types that users' values have."""

import dataclasses
import enum
import operator
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import takewhile
from types import BuiltinFunctionType, FunctionType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.datamodel import models
from numba.core.errors import TypingError
from numba.extending import lower_cast, register_model

from shoal.jit.lowering.scalars import numpy_class, scalar_type
from shoal.jit.lowering.views import SequenceType, ViewType

UNSETTLED = "an array's dtype would depend on which of its items are floats: give it a dtype"
#: The type of no value at all: of the items of a container that is always empty, or of a call that raises.
undefined = types.undefined
_OPERATOR_METHODS = {
    name
    for name, value in vars(operator).items()
    if name.startswith("__") and isinstance(value, BuiltinFunctionType)
} | {"__bool__", "__iter__", "__len__", "__hash__"}


#: A closure that nests deeper in itself is taken to do so without end. Each level multiplies the work.
_MOST_NESTED = 2
#: Stands for `()` in `for item in items or ()`, where an empty container of any class would do.
NO_ITEMS = object()


class Known(types.Dummy):
    """A function, class or module. It is known when compiling, so it takes no space when running."""

    def __init__(self, value: Any) -> None:
        self.value = value
        super().__init__(getattr(value, "__name__", type(value).__name__))

    @property
    def key(self) -> Any:
        return id(self.value)


class UnsettledArray(types.Array):
    """Float64 here, but in Python of integers if no item happened to be a float.

    It can be passed on, and stored where floats are declared. Computing with it does not compile.
    """

    def __init__(self, ndim: int) -> None:
        super().__init__(types.float64, ndim, "C", name=f"unsettled array({ndim}d)")

    @property
    def key(self) -> Any:
        return "unsettled", self.ndim


class Owner(types.Type):
    """A counted reference to the memory of a text, or null."""


class TextType(types.Type):
    """UTF-8, by value. `_size` counts bytes and `_length` characters, so they are equal for ASCII."""

    fields = {"_owner": Owner("owner"), "_data": types.int64, "_size": types.int64, "_length": types.int64}


text_type = TextType("str")


class TextLiteral(types.StringLiteral):
    literal_type, fields = text_type, TextType.fields

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return context.can_convert(text_type, other)


class EnumType(types.Type):
    """A member, as its position in `members`."""

    def __init__(self, cls: Any) -> None:
        self.cls, self.members = cls, list(cls)
        super().__init__(f"{cls.__qualname__}{[member.name for member in self.members]}")

    @property
    def key(self) -> Any:
        return self.cls


class Compound(types.Type):
    """Made of other types, its `parts`. Two can be joined if they are of one `family`."""

    def __init__(self, label: str, family: Any, parts: Sequence[Any], detail: Any = None) -> None:
        self.family, self.parts = (type(self), family), tuple(parts)
        self._key = self.family, self.parts, detail
        self._hash = hash(self._key)
        super().__init__(f"{label}[{', '.join(part.name for part in self.parts)}]")
        if len(self.name) > 20_000:
            raise TypingError("a value that nests without end does not compile: keep its parts in a list")

    @property
    def key(self) -> Any:
        return self._key

    def __hash__(self) -> int:
        return self._hash

    def with_parts(self, parts: Sequence[Any]) -> Any:
        raise NotImplementedError


class Group(Compound):
    """Its value is its parts' values. It holds a few values together, for the `purpose` that rules go by."""

    def __init__(self, purpose: Any, *parts: Any) -> None:
        self.purpose = purpose
        super().__init__(type(self).__name__, purpose, parts)

    def with_parts(self, parts: Sequence[Any]) -> Any:
        return type(self)(self.purpose, *parts)


class BoundMethod(Group):
    """Its purpose is `".name"`, and its part the owner."""


class Closure(Group):
    """Its purpose is a `Routine`. Its parts are what it captured, a tuple of defaults, and `Keywords`."""

    def __init__(self, purpose: Any, *parts: Any) -> None:
        super().__init__(purpose, *parts)
        if _depth(self, purpose) > _MOST_NESTED:
            raise TypingError(
                "a nested function that reaches itself through another variable does not compile: "
                "define it at the top level, and pass it what it needs"
            )


def _depth(numba_type: Any, routine: Any) -> int:
    """How many closures of a routine lie one inside the other, each of them holding a container."""
    if not holds(numba_type, Container):
        return 0
    is_own = isinstance(numba_type, Closure) and numba_type.purpose == routine
    return is_own + max((_depth(part, routine) for part in parts_of(numba_type)), default=0)


class Choice(Group):
    """One of the functions in its purpose. Its part is a position among them."""


class Keywords(Group):
    """Keyword arguments. Its purpose is their names."""


class Super(Group):
    """What `super()` gives. Its purpose is the class to look beyond, and its part the object."""


class DictView(Group):
    """Its purpose is "keys", "values" or "items", and its part the dict."""


class Opaque(Group):
    """An object of the library that can only be passed to a few functions. Its purpose is its name."""


class SplitParts(Group):
    """The result of a `split` that is only read. Its purpose is a `PartsRead`.

    Its parts are the text, the separator, the limit and the count, and then the bounds of each place.
    """


class IteratorType(Compound):
    """An iterator by value. One that could be reached in two ways is put in a `Shared`."""


class Cursor(IteratorType, Group):
    """A sequence, or for a range its step; then a position and, for a range, how many are left."""


class Container(Compound):
    """A pointer to a counted object that has `fields`. Once it is shared, it cannot change its type."""

    flavour: Any
    is_read_only = False

    @property
    def fields(self) -> dict[str, Any]:
        raise NotImplementedError

    def changed(self, parts: Sequence[Any], is_read_only: bool) -> Any:
        raise NotImplementedError

    def with_parts(self, parts: Sequence[Any]) -> Any:
        return self.changed(parts, self.is_read_only)


class Shared(Container):
    def __init__(self, iterator: Any) -> None:
        self.iterator = iterator
        super().__init__("shared", None, [iterator])

    @property
    def fields(self) -> dict[str, Any]:
        return {"_iterator": self.iterator}

    def changed(self, parts: Sequence[Any], is_read_only: bool) -> Any:
        return Shared(*parts)


class Collection(Container):
    """`_size` entries lie at the address `_items`, in the object itself or in `_block`, which it frees.

    If `_capacity` is less than `_size`, the entries are borrowed, and are copied before they are written.
    """

    item: Any
    #: The type of what lies at `_items`.
    entry: Any
    _numbers: tuple[str, ...]

    def __init__(self, flavour: Any, is_read_only: bool, *parts: Any) -> None:
        self.flavour, self.is_read_only = flavour, is_read_only and flavour not in (tuple, frozenset)
        label = f"{'read-only ' * self.is_read_only}{flavour.__name__}"
        super().__init__(label, flavour, [*map(stored, parts)], self.is_read_only)

    @property
    def fields(self) -> dict[str, Any]:
        return dict.fromkeys(("_items", "_size", "_capacity", "_block", *self._numbers), types.int64)

    def with_item(self, item: Any) -> Any:
        return self.with_parts([item])


class List(Collection):
    """Also a deque, and a tuple of any length. `_room` entries are free before the first."""

    _numbers = ("_room", "_limit", "_additions")

    def __init__(self, item: Any, flavour: Any = list, is_read_only: bool = False) -> None:
        super().__init__(flavour, is_read_only, item)
        self.item = self.entry = self.parts[0]

    def changed(self, parts: Sequence[Any], is_read_only: bool) -> Any:
        return List(parts[0], self.flavour, is_read_only)


class Set(Collection):
    """See `sets`."""

    _numbers = ("_count", "_fill", "_finger", "_packed")

    def __init__(self, item: Any, flavour: Any = set, is_read_only: bool = False) -> None:
        super().__init__(flavour, is_read_only, item)
        self.item = self.parts[0]
        self.entry = types.Tuple((types.uint32, self.item))

    def changed(self, parts: Sequence[Any], is_read_only: bool) -> Any:
        return Set(parts[0], self.flavour, is_read_only)


class Dict(Collection):
    """See `dicts`. Its `item` is its value. `factory` is the type of a defaultdict's function."""

    _numbers = ("_count", "_table", "_mask")

    def __init__(
        self, key: Any, value: Any, flavour: Any = dict, is_read_only: bool = False, factory: Any = types.none
    ) -> None:
        super().__init__(flavour, is_read_only, key, value, factory)
        self.key_type, self.value_type, self.factory = self.parts
        self.item, self.entry = self.value_type, types.Tuple((types.int64, self.key_type, self.value_type))

    @property
    def fields(self) -> dict[str, Any]:
        return super().fields | {"_factory": self.factory}

    def changed(self, parts: Sequence[Any], is_read_only: bool) -> Any:
        return Dict(parts[0], parts[1], self.flavour, is_read_only, parts[2])

    def with_item(self, item: Any) -> Any:
        return self.with_parts([self.key_type, item, self.factory])


class Record(Container):
    """An object of the user's class. Bit i of `_assigned` says whether attribute i has a value."""

    def __init__(self, cls: Any, attributes: dict[str, Any], is_read_only: bool = False) -> None:
        self.cls = self.flavour = cls
        self.is_read_only = is_read_only
        declared = [it.name for it in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
        names = (*declared, *sorted(set(attributes) - set(declared)))
        if len(names) > 63:
            raise TypingError("an object with more than 63 attributes does not compile")
        self.attributes = {name: stored(attributes.get(name, undefined)) for name in names}
        label = f"{'read-only ' * is_read_only}{cls.__qualname__}{names}"
        super().__init__(label, cls, [*self.attributes.values()], (names, is_read_only))

    @property
    def fields(self) -> dict[str, Any]:
        return {"_assigned": types.int64} | {f".{name}": it for name, it in self.attributes.items()}

    def changed(self, parts: Sequence[Any], is_read_only: bool) -> Any:
        return Record(self.cls, dict(zip(self.attributes, parts, strict=True)), is_read_only)


#: The type for each class of container.
COLLECTIONS: dict[type, Any] = {
    **dict.fromkeys((list, tuple, deque), List),
    **dict.fromkeys((set, frozenset), Set),
    **dict.fromkeys((dict, Counter, defaultdict), Dict),
}


class _CountedModel(models.OpaqueModel):
    def has_nrt_meminfo(self) -> bool:
        return True

    def get_nrt_meminfo(self, builder: Any, value: Any) -> Any:
        return value


def _struct_model(manager: Any, struct: Group) -> Any:
    return models.StructModel(manager, struct, [(f"part{at}", part) for at, part in enumerate(struct.parts)])


register_model(UnsettledArray)(models.ArrayModel)
for _class in (Known, type(undefined)):
    register_model(_class)(models.OpaqueModel)
register_model(EnumType)(lambda manager, it: models.PrimitiveModel(manager, it, ir.IntType(32)))
for _class in (Owner, Shared, List, Set, Dict, Record):
    register_model(_class)(_CountedModel)
for _class in (Group, BoundMethod, Closure, Choice, Keywords, Super, DictView, Opaque, SplitParts, Cursor):
    register_model(_class)(_struct_model)
for _class in (TextType, TextLiteral):
    register_model(_class)(
        lambda manager, it: models.StructModel(
            manager, it, [(name[1:], of) for name, of in it.fields.items()]
        )
    )
lower_cast(TextLiteral, TextType)(lambda context, builder, given, wanted, value: value)


def tuple_type(items: Any, cls: Any = tuple) -> Any:
    for base in takewhile(lambda base: base is not tuple, cls.__mro__):
        own = set(vars(base)) & (
            _OPERATOR_METHODS if "_fields" in vars(base) else {*_OPERATOR_METHODS, "__new__"}
        )
        if own:
            raise TypingError(f"{base.__name__}.{min(own)} does not compile: make the class a dataclass")
    return types.BaseTuple.from_types([types.unliteral(item) for item in items], cls)


def class_of_tuple(numba_type: Any) -> Any:
    return numba_type.instance_class if isinstance(numba_type, types.BaseNamedTuple) else tuple


def item_class(array: Any) -> type:
    return numpy_class(array.dtype)


def required(numba_type: Any) -> Any:
    """The type without None."""
    return numba_type.type if isinstance(numba_type, types.Optional) else numba_type


def functions_in(numba_type: Any) -> tuple[Any, ...]:
    """The functions that a value may be, if they are all known when compiling."""
    if isinstance(numba_type, Known) and isinstance(numba_type.value, FunctionType | BuiltinFunctionType):
        return (numba_type.value,)
    return numba_type.purpose if isinstance(numba_type, Choice) else ()


def is_text(numba_type: Any) -> bool:
    return isinstance(numba_type, TextType | TextLiteral)


def is_tuple(numba_type: Any) -> bool:
    """Of a fixed length or not."""
    return isinstance(numba_type, types.BaseTuple) or is_flavour(numba_type, tuple)


def is_list(numba_type: Any) -> bool:
    """Views such as `messages` count, since a field that is a list is one."""
    return isinstance(numba_type, SequenceType) or is_flavour(numba_type, list)


def is_flavour(numba_type: Any, *flavours: type) -> bool:
    return isinstance(numba_type, Collection) and numba_type.flavour in flavours


def is_iterator(numba_type: Any) -> bool:
    return isinstance(numba_type, IteratorType | Shared)


def parts_of(numba_type: Any) -> tuple[Any, ...]:
    if isinstance(numba_type, types.BaseTuple):
        return tuple(numba_type)
    return (numba_type.type,) if isinstance(numba_type, types.Optional) else getattr(numba_type, "parts", ())


def with_parts(numba_type: Any, parts: Any) -> Any:
    if isinstance(numba_type, types.BaseTuple):
        return tuple_type(parts, class_of_tuple(numba_type))
    if isinstance(numba_type, types.Optional):
        return types.Optional(*parts)
    return numba_type.with_parts([*parts]) if isinstance(numba_type, Compound) else numba_type


def types_in(numba_type: Any) -> Iterator[Any]:
    yield numba_type
    for part in parts_of(numba_type):
        yield from types_in(part)


def holds(numba_type: Any, cls: Any) -> bool:
    """Whether a type, or one that it is made of, is of this class."""
    if isinstance(numba_type, Compound | types.BaseTuple | types.Optional):
        if "_classes" not in vars(numba_type):
            numba_type._classes = set(map(type, types_in(numba_type)))
        return any(issubclass(found, cls) for found in numba_type._classes)
    return isinstance(numba_type, cls)


def shared(numba_type: Any) -> Any:
    """The type for a value that may be copied, in which each iterator is therefore a `Shared`."""
    if isinstance(numba_type, IteratorType):
        return Shared(numba_type)
    is_same = isinstance(numba_type, Container) or not holds(numba_type, IteratorType)
    return numba_type if is_same else with_parts(numba_type, map(shared, parts_of(numba_type)))


def stored(numba_type: Any) -> Any:
    """The type in which a container holds such a value."""
    return shared(types.unliteral(numba_type))


def read_only(numba_type: Any, is_read_only: bool = True) -> Any:
    """The type through which no container in the value can be changed, or else through which all can."""
    if isinstance(numba_type, IteratorType) and not isinstance(numba_type, Cursor):
        return numba_type
    parts = [read_only(part, is_read_only) for part in parts_of(numba_type)]
    is_container = isinstance(numba_type, Container)
    return numba_type.changed(parts, is_read_only) if is_container else with_parts(numba_type, parts)


def is_mixed_enum(numba_type: Any) -> bool:
    """Whether its members are numbers or strings too."""
    return isinstance(numba_type, EnumType) and issubclass(numba_type.cls, int | float | str)


def without_enums(numba_type: Any) -> Any:
    """With the values in the place of the members of an `IntEnum` or the like."""
    if is_mixed_enum(numba_type):
        cls = numba_type.cls
        return text_type if issubclass(cls, str) else scalar_type([int if issubclass(cls, int) else float])
    is_copied = isinstance(numba_type, types.BaseTuple | types.Optional) and holds(numba_type, EnumType)
    return with_parts(numba_type, map(without_enums, parts_of(numba_type))) if is_copied else numba_type


def is_plain_enum(value: Any) -> bool:
    """Flags combine into members that their class does not list."""
    return isinstance(value, enum.Enum) and not isinstance(value, enum.Flag)


def described(numba_type: Any) -> str:
    """A type as a user would write it."""
    numba_type = types.unliteral(numba_type)
    parts = [described(part) for part in parts_of(numba_type)]
    match numba_type:
        case ViewType():
            return numba_type.label
        case Record() | EnumType():
            return numba_type.cls.__name__
        case Collection():
            inner = ", ".join(parts[:2] + ["..."] * (numba_type.flavour is tuple))
            return numba_type.flavour.__name__ + f"[{inner}]" * (numba_type.item is not undefined)
        case types.BaseNamedTuple():
            return class_of_tuple(numba_type).__name__
        case types.BaseTuple():
            return f"tuple[{', '.join(parts) or '()'}]"
        case types.Optional():
            return f"{parts[0]} | None"
        case types.Array():
            return f"{'' if numba_type.mutable else 'read-only '}Array[{numba_type.dtype}]"
        case DictView():
            return f"{parts[0]}.{numba_type.purpose}()"
        case IteratorType() | Shared():
            return "iterator"
        case Opaque():
            return numba_type.purpose
        case SplitParts():
            return "list[str]"
        case Group():
            return "function"
        case types.Integer() | types.Float() | types.SliceType() | types.RangeType():
            return type(numba_type).__name__.lower().removesuffix("type").removesuffix("eger")
    return {types.none: "None", undefined: "nothing"}.get(numba_type, str(numba_type))
