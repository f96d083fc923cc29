"""Objects of the user's classes, and the methods of those, of NamedTuples and of enums.

An object's type grows to hold whatever is assigned to its attributes. Operators call its special methods.
"""

import operator
from functools import partial
from types import FunctionType, MemberDescriptorType
from typing import Any

from numba import types
from numba.core.errors import TypingError

from shoal.jit.lowering.extend import WORD
from shoal.jit.python.bytecode import OPERATORS
from shoal.jit.python.comparisons import EQUALITY
from shoal.jit.python.hashing import key_hash
from shoal.jit.python.heap import (
    check_changeable,
    field_address,
    load_field,
    new_object,
    primitive,
    store_field,
)
from shoal.jit.python.inference import units
from shoal.jit.python.joining import constant_type, joined
from shoal.jit.python.routing import Fixed, Picked, as_given, by_key, routed
from shoal.jit.python.rules import (
    Code,
    Operation,
    Value,
    calling,
    calling_with,
    constant,
    converting,
    procedure,
    resolve,
    rule,
)
from shoal.jit.python.value_types import (
    EnumType,
    Known,
    Record,
    class_of_tuple,
    undefined,
)
from shoal.jit.user_code import is_record_class

_REFLECTED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_INTERFERING = ("__getattr__", "__getattribute__", "__del__")


def users_class(owner: Any) -> Any:
    """The class in which a value's methods are found, if the user wrote it."""
    if isinstance(owner, Record | EnumType):
        return owner.cls
    return class_of_tuple(owner) if isinstance(owner, types.BaseNamedTuple) else None


def member_of(cls: Any, name: str, after: Any = None) -> Any:
    """A class's attribute as it is written, or None. With `after`, from the classes that follow that one."""
    bases = cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
    owner = next((base for base in bases if name in vars(base)), None)
    return owner and units[-1].reach.read(owner, name)


def method_call(member: Any, cls: Any, owner: Any, /, *operands: Any, **keywords: Any) -> Operation | None:
    """A call of a class's member through an object, or through the class if `owner` is `Known`."""
    positional, named = as_given(given := by_key((owner, *operands), keywords), 1)
    if isinstance(member, FunctionType):
        first: list[Any] = [] if isinstance(owner, Known) else [Picked(0)]
    elif isinstance(member, staticmethod | classmethod):
        first, member = [Fixed(cls)] * isinstance(member, classmethod), member.__func__
    else:
        return None
    return routed(partial(resolve, member), given, [*first, *positional], named)


@rule()
def _method(name: Any, owner: Any, /, *operands: Any, **keywords: Any) -> Operation | None:
    cls = owner.value if isinstance(owner, Known) and isinstance(owner.value, type) else users_class(owner)
    if not isinstance(name, str) or cls is None or name[1:] in getattr(owner, "attributes", ()):
        return None
    return method_call(member_of(cls, name[1:]), cls, owner, *operands, **keywords)


# Attributes


def _new(record: Record) -> Operation:
    return Operation(record, lambda code, *_: new_object(code, record).native, widen=_new)


@primitive
def new_record(cls: Any) -> Operation:
    """With no attribute assigned."""
    if name := next(
        (name for name in _INTERFERING if isinstance(member_of(cls.value, name), FunctionType)), None
    ):
        raise TypingError(f"{cls.value.__name__}.{name} does not compile")
    return _new(Record(cls.value, {}))


def _constructed(cls: Any, /, *operands: Any, **keywords: Any) -> Any:
    record = new_record(cls)
    record.__init__(*operands, **keywords)
    return record


@rule()
def _construct(cls: Any, /, *operands: Any, **keywords: Any) -> Operation | None:
    if not is_record_class(cls):
        return None
    if isinstance(member_of(cls, "__init__"), FunctionType):
        return calling_with(_constructed, cls, *operands, **keywords)
    return None if operands or keywords else resolve(new_record, Known(cls))


def _bit(record: Record, name: str) -> Any:
    return WORD(1 << list(record.attributes).index(name) if name in record.attributes else 0)


def _is_assigned(code: Code, owner: Value, name: str) -> Any:
    flags = code.builder.and_(load_field(code, owner, "_assigned").native, _bit(owner.type, name))
    return code.builder.icmp_signed("!=", flags, WORD(0))


def store_attribute(code: Code, owner: Value, name: str, value: Value) -> None:
    store_field(code, owner, f".{name}", value)
    flags = field_address(code, owner, "_assigned")
    code.builder.store(code.builder.or_(code.builder.load(flags), _bit(owner.type, name)), flags)


def _with_attribute(record: Record, name: str, value: Any) -> Record:
    return joined(record, Record(record.cls, {name: value}))


def _attribute(record: Record, name: str) -> Operation:
    result = record.attributes.get(name, undefined)

    def emit(code: Code, given: Value, *_: Value) -> Any:
        owner, message = code.converted(given, record), f"{record.cls.__name__} has no attribute {name!r}"
        code.raise_if(code.builder.not_(_is_assigned(code, owner, name)), AttributeError, message)
        return code.retained(
            code.null(result) if result is undefined else load_field(code, owner, f".{name}")
        )

    return Operation(
        result, emit, {0: record}, lambda it: _attribute(_with_attribute(record, name, it), name)
    )


own_attribute = primitive(lambda record, name: _attribute(record, name.literal_value))
has_own = primitive(
    lambda record, name: Operation(
        types.boolean, lambda code, it, _: _is_assigned(code, it, name.literal_value)
    )
)


def _own_or_default(default: Any, record: Any, name: str) -> Any:
    return own_attribute(record, name) if has_own(record, name) else default


@rule(getattr)
def _get(owner: Any, attribute: Any) -> Operation | None:
    if (cls := users_class(owner)) is None or not isinstance(attribute, types.StringLiteral):
        return None
    member = member_of(cls, name := attribute.literal_value)
    if isinstance(member, property) and isinstance(member.fget, FunctionType):
        return routed(partial(resolve, member.fget), {0: owner, 1: attribute}, [Picked(0)])
    is_plain = member is not None and not hasattr(member, "__get__") and not name.startswith("__")
    if not isinstance(owner, Record):
        return constant(member) if is_plain else None
    if name in getattr(cls, "__dataclass_fields__", ()) and name in owner.attributes:
        return _attribute(owner, name)
    if is_plain or (member is None and hasattr(cls, name)):
        return calling_with(_own_or_default, member, owner, attribute)
    return _attribute(owner, name) if member is None or isinstance(member, MemberDescriptorType) else None


@primitive
def assign_attribute(record: Any, attribute: Any, value: Any) -> Operation:
    """Whatever the class's own `__setattr__` does."""
    check_changeable(record)
    wider = _with_attribute(record, name := attribute.literal_value, value)
    store = procedure(lambda code, owner, _, given: store_attribute(code, owner, name, given))
    return converting(store, wider, attribute, wider.attributes[name])


@rule(setattr)
def _set(record: Any, attribute: Any, value: Any) -> Operation | None:
    if not isinstance(record, Record) or not isinstance(attribute, types.StringLiteral):
        return None
    member = member_of(record.cls, attribute.literal_value)
    if isinstance(member_of(record.cls, "__setattr__"), FunctionType):
        raise TypingError(
            f"{record.cls.__name__} is frozen, or has its own __setattr__: use dataclasses.replace"
        )
    if isinstance(member, property):
        given = by_key((record, attribute, value), {})
        return member.fset and routed(partial(resolve, member.fset), given, [Picked(0), Picked(2)])
    is_plain = not hasattr(member, "__get__") or isinstance(member, MemberDescriptorType)
    return resolve(assign_attribute, record, attribute, value) if is_plain else None


@rule(".__setattr__")
def _set_directly(cls: Any, *operands: Any) -> Operation | None:
    positional, _ = as_given(given := by_key((cls, *operands), {}), 1)
    return routed(partial(resolve, assign_attribute), given, positional) if cls == Known(object) else None


def _copied_as(wanted: Record) -> Operation:
    def emit(code: Code, given: Value, *_: Value) -> Any:
        made = new_object(code, wanted)
        for name in given.type.attributes:
            with code.builder.if_then(_is_assigned(code, given, name)):
                store_attribute(code, made, name, load_field(code, given, f".{name}"))
        return made.native

    return Operation(wanted, emit)


rule("copy_as")(lambda given, wanted: _copied_as(wanted) if isinstance(wanted, Record) else None)


# Special methods


def _special(name: str, owner: Any, /, *operands: Any) -> Operation | None:
    member = member_of(owner.cls, f"__{name}__") if isinstance(owner, Record | EnumType) else None
    found = resolve(member, owner, *operands) if isinstance(member, FunctionType) else None
    return None if found is None or found.result == constant_type(NotImplemented) else found


def _binary(function: Any, name: str, left: Any, right: Any) -> Operation | None:
    if found := _special(name, left, right):
        return found
    reflected = _REFLECTED.get(name, f"r{name}")
    if _special(reflected, right, left):
        return routed(partial(_special, reflected), {0: left, 1: right}, [Picked(1), Picked(0)])  # type: ignore[arg-type]
    if function not in EQUALITY or not any(isinstance(it, Record) for it in (left, right)):
        return None
    if any(isinstance(it, types.Optional) for it in (left, right)):
        return None
    if not all(isinstance(it, Record) for it in (left, right)):
        return constant(function is operator.ne)
    if (left.is_read_only or right.is_read_only) and not any(_has_equality(it) for it in (left, right)):
        raise TypingError(f"a {left.cls.__name__} from outside is compared by identity: make it a dataclass")
    return (
        calling(_are_unequal, left, right) if function is operator.ne else resolve(operator.is_, left, right)
    )


def _has_equality(record: Record) -> bool:
    return record.cls.__eq__ is not object.__eq__


def _are_unequal(left: Any, right: Any) -> bool:
    return not left == right  # noqa: SIM201


def _has_length(record: Any) -> bool:
    return len(record) != 0


def _hash_of(record: Any) -> int:
    hashed = operator.index(record.__hash__())
    return -2 if hashed == -1 else hashed


@rule(bool)
def _truth(record: Any) -> Operation | None:
    if not isinstance(record, Record):
        return None
    return _special("bool", record) or (
        calling(_has_length, record) if _special("len", record) else constant(True)
    )


@rule(key_hash)
def _hash(record: Any) -> Operation | None:
    if not isinstance(record, Record):
        return None
    if record.cls.__hash__ is object.__hash__:
        address = lambda code, it: code.builder.lshr(code.builder.ptrtoint(it.native, WORD), WORD(4))  # noqa: E731
        return Operation(types.int64, address)
    if record.cls.__hash__ is None:
        raise TypingError(f"a {record.cls.__name__} cannot be a key: declare it with @dataclass(frozen=True)")
    return calling(_hash_of, record)


for _function in OPERATORS.values():
    rule(_function)(partial(_binary, _function, _function.__name__.rstrip("_")))
for _name in ("neg", "pos", "invert", "getitem", "setitem", "delitem", "contains"):
    rule(getattr(operator, _name))(partial(_special, _name))
for _function in (len, abs, iter, int, float):
    rule(_function)(partial(_special, _function.__name__))
rule("getiter")(partial(_special, "iter"))
rule("call")(partial(_special, "call"))
