"""What an operation means for the types of its operands: the type of its result, and its machine code.

A *rule* takes the operands' types and gives an `Operation`, or None if it does not know those types. Most
rules hand the work to a function that is written in Python, which `calling` compiles as users' code is.
"""

import inspect
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from types import FunctionType, MappingProxyType
from typing import Any, NamedTuple, NoReturn

from numba import types
from numba.core import cgutils, typing
from numba.core.errors import TypingError

from shoal.jit.kinds import is_named_tuple
from shoal.jit.lowering.extend import WORD
from shoal.jit.lowering.scalars import Number, Scalar, classes_of, machine_type, raise_if
from shoal.jit.lowering.vertex_id import vertex_id_type
from shoal.jit.lowering.views import ViewType
from shoal.jit.python import convention, failures, references
from shoal.jit.python.bytecode import OPERATORS
from shoal.jit.python.joining import constant_type
from shoal.jit.python.registries import typing_context_for
from shoal.jit.python.value_types import (
    NO_ITEMS,
    UNSETTLED,
    Choice,
    Compound,
    Container,
    EnumType,
    Group,
    Known,
    Shared,
    TextLiteral,
    UnsettledArray,
    described,
    functions_in,
    holds,
    is_text,
    parts_of,
    read_only,
    required,
    undefined,
    without_enums,
)
from shoal.jit.scalars import OVERFLOW


class Value(NamedTuple):
    type: Any
    #: As LLVM holds it.
    native: Any


class Operation(NamedTuple):
    #: `undefined` if it never returns.
    result: Any
    #: Takes a `Code` and a `Value` for each operand, and gives a new reference to the result.
    emit: Callable[..., Any]
    #: By position or keyword, the types to which the containers in operands must grow, as a list must when a
    #: float is added to its integers.
    needs: Mapping[Any, Any] = MappingProxyType({})
    #: Gives the same operation for a result whose containers have grown to those of a type.
    widen: Callable[[Any], "Operation"] | None = None


Rule = Callable[..., Operation | None]


class Body(NamedTuple):
    """A Python function as it is written, whatever rules it has."""

    function: FunctionType
    is_kernel: bool = False


class Lasting:
    """Takes no operands, and gives a constant that holds containers."""

    def __init__(self, value: Any) -> None:
        self.value = value


class NoRuleError(TypingError):
    pass


_rules: dict[Any, list[Rule]] = defaultdict(list)
#: The rules for calling things that are too many to list, such as the classes of NamedTuples.
_general_rules: list[Rule] = []
_PHRASES: dict[Any, str] = {
    **{function: f"{{0}} {symbol} {{1}}" for symbol, function in OPERATORS.items()},
    operator.getitem: "{0}[{1}]",
    operator.setitem: "{0}[{1}] = {2}",
    operator.delitem: "del {0}[{1}]",
    operator.contains: "{1} in {0}",
    operator.is_: "{0} is {1}",
    operator.neg: "-{0}",
    **dict.fromkeys(("getiter", "advance", "unpack"), "iterating over {0}"),
    **dict.fromkeys(("call", "call_starred"), "this call of {0}"),
}
#: They raise a TypeError if their first operand is None.
_REFUSE_NONE = (
    *(
        abs,
        round,
        int,
        float,
        len,
        iter,
        next,
        reversed,
        ord,
        chr,
        "getiter",
        "unpack",
        "call",
        operator.index,
    ),
    *(operator.neg, operator.pos, operator.invert, operator.contains),
    *(operator.getitem, operator.setitem, operator.delitem),
)
_ID_ADVICE = (
    "a VertexId has no text or number of its own. Use vertex.index, or give the vertices a column for it"
)
#: They take an unsettled array, as they do not compute with it.
_PASS_ON = ("._replace", "build_tuple", "present", "call", "call_starred", "join_tuples", operator.truediv)


def rule(*functions: Any, first: bool = False) -> Callable[[Rule], Rule]:
    """Register a rule for functions, or with `".name"` for a method. With none, it gets the callee too."""

    def register(definition: Rule) -> Rule:
        for rules in [_rules[function] for function in functions] or [_general_rules]:
            rules.insert(0 if first else len(rules), definition)
        return definition

    return register


def has_rule(function: Any) -> bool:
    return function in _rules


def resolve(function: Any, /, *operands: Any, **keywords: Any) -> Operation:
    """`function` is an object, the `Known` type of one, or `".name"` for a method of the first operand."""
    function, given = (
        function.value if isinstance(function, Known) else function,
        (*operands, *keywords.values()),
    )
    if any(holds(it, UnsettledArray) for it in given) and not _only_passes_on(function, operands):
        raise TypingError(UNSETTLED)
    has_enums = any(holds(it, EnumType) and without_enums(it) != it for it in operands)
    try:
        if found := _matching(function, operands, keywords):
            return found
    except TypingError:
        if not has_enums:
            raise
    if (plainer := [*map(required, operands)]) != list(operands):
        found = converting(resolve(function, *plainer, **keywords), *plainer)
        return wrapped(found, partial(_refusing_none, function))
    if (plainer := [*map(without_enums, operands)]) != list(operands):
        return converting(resolve(function, *plainer, **keywords), *plainer)
    advice = f": {_ID_ADVICE}" if _takes_id_for_text(function, operands) else ""
    if function == "call_starred":
        advice = ": the number of arguments after `*` varies. Name each one, or pass them as one list"
    raise NoRuleError(f"{phrase(function, operands, keywords)} does not compile{advice}")


def _is_attribute(function: Any) -> bool:
    return function in (getattr, setattr) or (isinstance(function, str) and function.startswith("."))


def _is_private(function: Any, values: tuple[Value, ...]) -> bool:
    """Our own functions read such fields of their operands, where Python's would raise a TypeError."""
    return function is getattr and values[1].type.literal_value.startswith("_")


def _takes_id_for_text(function: Any, operands: tuple[Any, ...]) -> bool:
    is_of_text = _is_attribute(function) or function in (str, repr, format, int, len, operator.getitem)
    return is_of_text and operands[:1] == (vertex_id_type,)


def _refusing_none(
    function: Any, inner: Operation, code: "Code", /, *values: Value, **keywords: Value
) -> Any:
    """Raises what Python would for an operand that is None. Where that is not known, converting gives up."""
    first = values[0].type
    is_operator = function in OPERATORS.values() and function not in (operator.eq, operator.ne)
    takes_numbers = getattr(function, "__module__", None) == "math" or function in (
        min,
        max,
        range,
        divmod,
        pow,
    )
    is_strict = takes_numbers or (is_operator and not (function is operator.mod and is_text(required(first))))
    for value in values if is_strict else values[:1]:
        if _is_attribute(function) and not _is_private(function, values):
            code.raise_if(code.is_none(value), AttributeError, "None has no such attribute")
        elif is_strict or function in _REFUSE_NONE:
            code.raise_if(code.is_none(value), TypeError, "expected a value, not None")
    return inner.emit(code, *values, **keywords)


def phrase(function: Any, operands: Any, keywords: dict[str, Any]) -> str:
    """An operation on these types, much as a user would write it."""
    shown = [*map(described, operands), *(f"{key}={described(it)}" for key, it in keywords.items())]
    if function in (getattr, setattr) and isinstance(operands[1], TextLiteral):
        return f"{shown[0]}.{operands[1].literal_value}"
    if function in _PHRASES and len(shown) >= _PHRASES[function].count("{"):
        return _PHRASES[function].format(*shown)
    if isinstance(function, str) and function.startswith("."):
        return f"{shown[0]}{function}({', '.join(shown[1:])})"
    name = getattr(function.function if isinstance(function, Body) else function, "__name__", None)
    return f"{name}({', '.join(shown)})" if name else "this expression"


def _only_passes_on(function: Any, operands: tuple[Any, ...]) -> bool:
    if function in (getattr, operator.getitem, "unpack", tuple):
        return not isinstance(required(operands[0]), types.Array)
    is_python = isinstance(function, Body) or (isinstance(function, FunctionType) and not has_rule(function))
    is_of_view = bool(operands) and isinstance(operands[0], ViewType)
    return is_python or is_of_view or is_named_tuple(function) or function in _PASS_ON


def _matching(function: Any, operands: tuple[Any, ...], keywords: dict[str, Any]) -> Operation | None:
    for definitions, arguments in (
        (_rules.get(function, ()), operands),
        (_general_rules, (function, *operands)),
    ):
        for definition in definitions:
            if _takes(definition, len(arguments), *keywords) and (
                found := definition(*arguments, **keywords)
            ):
                return found
    return None


@cache
def _takes(definition: Rule, count: int, *names: str) -> bool:
    try:
        inspect.signature(definition).bind(*range(count), **dict.fromkeys(names))
    except TypeError:
        return False
    return True


def wrapped(
    inner: Operation,
    emit: Callable[..., Any],
    needs: Callable[[Mapping[Any, Any]], Mapping[Any, Any]] = lambda needs: needs,
) -> Operation:
    """An operation with the result of `inner`, whose `emit` takes `inner` first."""
    widen = inner.widen
    wider = None if widen is None else lambda wanted: wrapped(widen(wanted), emit, needs)
    return Operation(inner.result, partial(emit, inner), needs(inner.needs), wider)


def converting(operation: Operation, *wanted: Any) -> Operation:
    """The operation, after its first operands are converted, or have grown, to these types."""

    def emit(inner: Operation, code: Code, /, *values: Value, **keywords: Value) -> Any:
        converted = [code.converted(value, to) for value, to in zip(values, wanted, strict=False)]
        return inner.emit(code, *converted, *values[len(converted) :], **keywords)

    return wrapped(operation, emit, lambda needs: {**dict(enumerate(wanted)), **needs})


def constant(value: Any) -> Operation:
    """Gives a constant, whatever the operands."""
    return Operation(constant_type(value), lambda code, /, *_, **__: code.constant(value).native)


def procedure(emit: Callable[..., Any]) -> Operation:
    """An operation that gives None."""

    def with_result(code: Code, *values: Value) -> Any:
        emit(code, *values)
        return code.context.get_dummy_value()

    return Operation(types.none, with_result)


def identity(numba_type: Any) -> Operation:
    """Gives its first operand."""
    emit = lambda code, value, /, *_, **__: code.retained(code.converted(value, numba_type))  # noqa: E731
    return Operation(numba_type, emit, {0: numba_type}, identity)


def calling(function: Any, /, *operands: Any, **keywords: Any) -> Operation:
    """A call of a Python function, which is compiled as users' code is."""
    return resolve(Body(function), *operands, **keywords)


def calling_with(function: Any, known: Any, /, *operands: Any, **keywords: Any) -> Operation:
    """`calling`, with a constant put before the operands."""
    return wrapped(
        calling(function, constant_type(known), *operands, **keywords),
        lambda inner, code, /, *values, **named: inner.emit(code, code.constant(known), *values, **named),
        lambda needs: {key - 1 if isinstance(key, int) else key: it for key, it in needs.items() if key != 0},
    )


def by_numba(function: Any, /, *operands: Any, **keywords: Any) -> Operation:
    """Numba's own meaning, for where that is Python's too."""
    context = typing_context_for(function)
    if isinstance(function, str) and function.startswith("."):
        callee, operands = context.resolve_getattr(operands[0], function[1:]), operands[1:]
    else:
        callee = function if isinstance(function, str | types.Type) else context.resolve_value_type(function)
    signature = callee and context.resolve_function_type(callee, operands, keywords)
    if signature is None:
        raise NoRuleError(f"{phrase(function, operands, keywords)} does not compile")

    def emit(code: Code, *values: Value, **named: Value) -> Any:
        owner = [values[0].native] if signature.recvr else []
        arguments = code.folded(signature, values[len(owner) :], named)
        result = code.context.get_function(callee, signature)(code.builder, [*owner, *arguments])
        return code.context.get_dummy_value() if result is None else result

    return Operation(signature.return_type, emit)


def machine(numba_type: Any) -> Any:
    """The type that Numba's own functions take in the place of this one."""
    if isinstance(numba_type, types.BaseTuple):
        return types.BaseTuple.from_types([machine(item) for item in numba_type])
    if isinstance(numba_type, TextLiteral):
        return types.literal(numba_type.literal_value)
    if not isinstance(numba_type, Scalar):
        return numba_type
    found = {machine_type(cls) for cls in classes_of(numba_type)}
    if len(found) == 1:
        return found.pop()
    return types.float64 if any(isinstance(it, types.Float) for it in found) else types.int64


def give_up(error: type, message: str) -> NoReturn:
    """Raise an error that Python would not, and that no `except` may therefore catch."""
    raise error(message)


@rule(give_up)
def _give_up(error: Any, message: Any) -> Operation:
    stop = procedure(lambda code, *_: code.give_up_if(cgutils.true_bit, error.value, message.literal_value))
    return stop._replace(result=undefined)


def rarely(function: Any) -> Any:
    """Marks one of our functions as not worth a copy at each call."""
    function.is_rare = True
    return function


def unchecked(function: Any) -> Any:
    """Marks one of our functions whose integers may wrap, and whose shifts are by 0 to 63 places.

    That suits masks, and places within a text. Its code is smaller, so it also compiles sooner.
    """
    function.is_unchecked = True
    return function


def is_fixed(container: Any) -> bool:
    """Whether it cannot be changed, so that a copy could take its place unnoticed."""
    return container.is_read_only or getattr(container, "flavour", None) in (tuple, frozenset)


class Code:
    """The place in a function where machine code is being generated."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = convention.python_context(context), builder
        #: While set, a 64-bit result that overflows wraps, and this flag records it (see `modular`).
        self.overflowed: Any = None
        #: Whether an exception from here may be caught, so that callees must release what they hold.
        self.is_guarded = False
        #: Whether it is in a function that is `unchecked`.
        self.is_unchecked = False
        self._temporaries: list[Value] = []

    def call(self, function: Any, /, *values: Value, **named: Value) -> Value:
        keywords = {name: value.type for name, value in named.items()}
        operation = resolve(function, *(value.type for value in values), **keywords)
        with self.scope():
            return Value(operation.result, operation.emit(self, *values, **named))

    @contextmanager
    def scope(self) -> Iterator[None]:
        """At its end, what conversions have allocated is released."""
        outer, self._temporaries = self._temporaries, []
        yield
        for numba_type, slot in self._temporaries:
            self.release(Value(numba_type, self.builder.load(slot)))
            self.builder.store(self.null(numba_type).native, slot)
        self._temporaries = outer

    def temporary(self, value: Value) -> Value:
        """Hands a new reference to the scope."""
        if references.is_counted(value.type):
            slot = cgutils.alloca_once(self.builder, value.native.type)
            self.release(Value(value.type, self.builder.load(slot)))
            self.builder.store(value.native, slot)
            self._temporaries.append(Value(value.type, slot))
        return value

    def is_true(self, function: Any, *values: Value) -> Any:
        return self.call(bool, self.call(function, *values)).native

    def null(self, numba_type: Any) -> Value:
        return Value(numba_type, self.context.get_constant_null(numba_type))

    def constant(self, value: Any) -> Value:
        numba_type = constant_type(value)
        if isinstance(numba_type, types.BaseTuple):
            return self.tuple(numba_type, [self.constant(item) for item in value])
        if isinstance(numba_type, Container):
            return self.call(Lasting(value))
        if isinstance(numba_type, Known | types.Dispatcher):
            return self.null(numba_type)
        if isinstance(numba_type, EnumType):
            return Value(numba_type, self.context.get_value_type(numba_type)(numba_type.members.index(value)))
        if isinstance(value, range):
            return self.struct(numba_type, [WORD(it) for it in (value.start, value.stop, value.step)])
        if isinstance(value, str):
            return Value(numba_type, self._text(value))
        plain = machine(numba_type)
        value = plain.literal_value if isinstance(plain, types.Literal) else value
        return Value(
            numba_type, self.context.get_constant_generic(self.builder, types.unliteral(plain), value)
        )

    def _text(self, value: str) -> Any:
        """It takes no instruction, since most name an attribute and are never read."""
        texts = vars(self.builder.module).setdefault("texts", {})
        if value not in texts:
            encoded = value.encode(errors="surrogatepass")
            padded = encoded + bytes(8)  # Kernels may load whole words.
            address = self.context.insert_const_bytes(self.builder.module, padded).ptrtoint(WORD)
            parts = [cgutils.voidptr_t(None), address, WORD(len(encoded)), WORD(len(value))]
            texts[value] = cgutils.ir.Constant.literal_struct(parts)
        return texts[value]

    def number(self, value: Value) -> Number:
        return Number(self.builder, *value)

    def items(self, value: Value) -> list[Value]:
        """Of a tuple or a `Group`."""
        parts = enumerate(parts_of(value.type))
        return [Value(it, self.builder.extract_value(value.native, at)) for at, it in parts]

    def tuple(self, numba_type: Any, items: list[Value]) -> Value:
        """Also makes a `Group`. It shares references."""
        parts = zip(items, parts_of(numba_type), strict=True)
        return self.struct(numba_type, [self.converted(item, to).native for item, to in parts])

    def struct(self, numba_type: Any, members: list[Any]) -> Value:
        native = self.context.get_constant_undef(numba_type)
        for position, member in enumerate(members):
            native = self.builder.insert_value(native, member, position)
        return Value(numba_type, native)

    def converted(self, value: Value, wanted: Any) -> Value:
        """The same value in a wider type, or in one that a Numba function takes. It is no new reference."""
        context, builder, given = self.context, self.builder, value.type
        if given is wanted or given == wanted:
            return value
        if given is undefined or wanted is undefined:
            return self.null(wanted)
        if types.unliteral(given) == wanted:
            return Value(wanted, value.native)
        if isinstance(wanted, Scalar) and classes_of(given):
            return Value(wanted, self.number(value).widened(wanted))
        if isinstance(wanted, types.Optional):
            return self._optional(value, wanted)
        if isinstance(given, types.Optional):
            self.give_up_if(self.is_none(value), TypeError, "expected a value, not None")
            return self.converted(self.unwrapped(value), wanted)
        if isinstance(wanted, Choice):
            return self._chosen(value, wanted)
        if isinstance(given, types.BaseTuple | Group) and isinstance(wanted, types.BaseTuple | Group):
            return self.tuple(wanted, self.items(value))
        if isinstance(given, EnumType):
            return self.converted(self.call(getattr, value, self.constant("value")), wanted)
        if given == Known(NO_ITEMS):
            return self.temporary(self.call(NO_ITEMS, self.null(wanted)))
        if isinstance(wanted, Compound):
            return self._copied(value, wanted)
        if isinstance(given, TextLiteral):
            return Value(wanted, context.get_constant_generic(builder, wanted, given.literal_value))
        if given == types.uint64 and wanted == types.int64:
            self.overflow_if(self.number(value).is_above_int64)
        return Value(wanted, context.cast(builder, value.native, given, wanted))

    def _chosen(self, value: Value, wanted: Choice) -> Value:
        place, *others = (WORD(wanted.purpose.index(it)) for it in functions_in(value.type))
        for own, other in enumerate(others, 1):
            is_other = self.builder.icmp_signed("==", self.items(value)[0].native, WORD(own))
            place = self.builder.select(is_other, other, place)
        return self.struct(wanted, [place])

    def _copied(self, value: Value, wanted: Any) -> Value:
        given = value.type
        if read_only(given) == read_only(wanted):
            return Value(wanted, value.native)
        is_moved = isinstance(wanted, Shared) and not isinstance(given, Container)
        if (
            is_moved
            or isinstance(given, types.BaseTuple)
            or (isinstance(given, Container) and is_fixed(given))
        ):
            return self.temporary(self.call("copy_as", value, self.null(wanted)))
        if isinstance(given, Container) and not isinstance(given, Shared):
            raise failures.too_narrow(given, wanted)
        raise TypingError("an iterator whose items change their type does not compile: make it a list")

    def _optional(self, value: Value, wanted: Any) -> Value:
        if value.type == types.none:
            return self.null(wanted)
        if not isinstance(value.type, types.Optional):
            return self.struct(wanted, [self.converted(value, wanted.type).native, cgutils.true_bit])
        result = self.variable(self.null(wanted).native)
        with cgutils.ifnot(self.builder, self.is_none(value)):
            self.builder.store(self._optional(self.unwrapped(value), wanted).native, result)
        return Value(wanted, self.builder.load(result))

    def is_none(self, value: Value) -> Any:
        if not isinstance(value.type, types.Optional):
            return cgutils.true_bit if value.type == types.none else cgutils.false_bit
        return self.builder.not_(self.builder.extract_value(value.native, 1))

    def unwrapped(self, value: Value) -> Value:
        """A value that is known not to be None."""
        if not isinstance(value.type, types.Optional):
            return value
        return Value(value.type.type, self.builder.extract_value(value.native, 0))

    def folded(self, signature: Any, values: Any, named: dict[str, Value]) -> list[Any]:
        """A call's arguments, in the order and types of its signature."""

        def given(position: int, _: Any, value: Value) -> Any:
            return self.converted(value, signature.args[position]).native

        def omitted(position: int, _: Any, default: Any) -> Any:
            return self.context.get_constant_generic(self.builder, signature.args[position], default)

        def starred(position: int, _: Any, rest: Any) -> Any:
            parts = [
                self.converted(*pair).native for pair in zip(rest, signature.args[position], strict=True)
            ]
            return cgutils.make_anonymous_struct(self.builder, parts)

        if signature.pysig is None:
            if named:
                raise TypingError(f"the keyword argument {min(named)} does not compile here")
            return [given(position, None, value) for position, value in enumerate(values)]
        return list(typing.fold_arguments(signature.pysig, list(values), named, given, omitted, starred))

    def retained(self, value: Value) -> Any:
        """A new reference."""
        references.count(self.context, self.builder, *value, change=1)
        return value.native

    def release(self, value: Value) -> None:
        references.count(self.context, self.builder, *value, change=-1)

    def call_c(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = cgutils.ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, signature, name), arguments
        )

    def variable(self, first: Any) -> Any:
        return cgutils.alloca_once_value(self.builder, first)

    def intrinsic(self, name: str, *arguments: Any) -> Any:
        """One of LLVM's whose arguments and result all have one type."""
        return self.builder.call(
            self.declared(f"llvm.{name}.{arguments[0].type.intrinsic_name}", arguments), arguments
        )

    def declared(self, name: str, arguments: Any) -> Any:
        signature = cgutils.ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
        return cgutils.get_or_insert_function(self.builder.module, signature, name)

    def raise_if(self, condition: Any, error: type, message: str) -> None:
        """Where Python raises too."""
        raise_if(self.context, self.builder, condition, error, message)

    def give_up_if(self, condition: Any, error: type, message: str) -> None:
        """As `give_up`."""
        with self.builder.if_then(condition, likely=False):
            self.context.call_conv.return_uncatchable(self.builder, error, message)

    def overflow_if(self, condition: Any, message: str = OVERFLOW) -> None:
        if self.overflowed is None:
            self.give_up_if(condition, OverflowError, message)
        else:
            self.builder.store(
                self.builder.or_(self.builder.load(self.overflowed), condition), self.overflowed
            )
