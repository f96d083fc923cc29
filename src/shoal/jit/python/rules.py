"""What an operation means for the types of its operands: the type of its result, and its machine code.

A *rule* takes the operands' types and gives an `Operation`, or None if it does not know those types. Most
rules hand the work to a function that is written in Python, which `calling` compiles as users' code is.
"""

import inspect
import operator
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

import numba
from numba import types
from numba.core import cgutils, typing
from numba.core.errors import TypingError
from numba.core.registry import cpu_target

from shoal.jit.kernel import NO_WRAPPERS
from shoal.jit.kinds import is_named_tuple
from shoal.jit.python.value_types import (
    UNSETTLED,
    BoundMethod,
    Dict,
    DictView,
    Known,
    constant_type,
    described,
    holds_unsettled,
    is_complete,
    required,
)
from shoal.jit.scalars import OVERFLOW, Number, Scalar, classes_of, machine_type, raise_if
from shoal.jit.views import ViewType


class Value(NamedTuple):
    type: Any
    #: As LLVM holds it.
    native: Any


class Operation(NamedTuple):
    result: Any
    #: Takes a `Code` and a `Value` for each operand, and gives a new reference to the result.
    emit: Callable[..., Any]
    #: The types that the first operands must grow to, as a list must when a float is added to its integers.
    needs: tuple[Any, ...] = ()
    #: Whether the result is a new container, so that a copy of another type can take its place.
    is_new: bool = False


Rule = Callable[..., Operation | None]


_rules: dict[Any, list[Rule]] = defaultdict(list)
#: The rules for calling things that are too many to list, such as the classes of NamedTuples.
_general_rules: list[Rule] = []
#: Set by `compiler`, which stands above this module.
pipelines: dict[str, Any] = {}


def rule(*functions: Any) -> Callable[[Rule], Rule]:
    """Register a rule for functions, or with `".name"` for a method. With none, it gets the callee too."""

    def register(definition: Rule) -> Rule:
        for rules in [_rules[function] for function in functions] or [_general_rules]:
            rules.append(definition)
        return definition

    return register


def resolve(function: Any, /, *operands: Any, **keywords: Any) -> Operation:
    """`function` is an object, the type of one, or `".name"` for a method of the first operand."""
    if isinstance(function, Known):
        function = function.value
    elif isinstance(function, BoundMethod):
        function, operands = f".{function.attribute}", (function.owner, *operands)
    if any(map(holds_unsettled, (*operands, *keywords.values()))) and not _only_passes_on(function, operands):
        raise TypingError(UNSETTLED)
    if found := _matching(function, operands, keywords):
        return found
    check_complete(*operands)
    present = [required(operand) for operand in operands]
    if present != list(operands):
        return converting(resolve(function, *present, **keywords), *present)
    name = function if isinstance(function, str | types.Type) else getattr(function, "__name__", "this")
    shown = [*map(described, operands), *(f"{key}={described(it)}" for key, it in keywords.items())]
    raise TypingError(f"{name}({', '.join(shown)}) does not compile")


def _only_passes_on(function: Any, operands: tuple[Any, ...]) -> bool:
    if isinstance(function, types.Dispatcher):
        return function.dispatcher._compiler.pipeline_class is not pipelines["numba"]
    takes_apart = function in (getattr, "unpack", "._replace") and not isinstance(
        required(operands[0]), types.Array
    )
    is_of_view = bool(operands) and isinstance(operands[0], ViewType)
    return (
        takes_apart or is_of_view or is_named_tuple(function) or function in ("build_tuple", operator.truediv)
    )


def _matching(function: Any, operands: tuple[Any, ...], keywords: dict[str, Any]) -> Operation | None:
    own = [(definition, operands) for definition in _rules.get(function, ())]
    for definition, arguments in own + [(definition, (function, *operands)) for definition in _general_rules]:
        try:
            _signature(definition).bind(*arguments, **keywords)
        except TypeError:
            continue
        if found := definition(*arguments, **keywords):
            return found
    return None


_signature = cache(inspect.signature)


def check_complete(*operands: Any) -> None:
    if not all(map(is_complete, operands)):
        raise TypingError("the type of an empty container's items cannot be told here")


def expected(result: Any, *needs: Any) -> Operation:
    """What is known of an operation on a container that is still empty. It is resolved again later."""
    return Operation(result, _never, needs)


def _never(*_: Any) -> NoReturn:
    raise AssertionError("types are complete before code is generated")


def converting(operation: Operation, *wanted: Any) -> Operation:
    """The operation, after its first operands are converted to these types."""

    def emit(code: Code, *values: Value, **keywords: Value) -> Any:
        converted = [code.converted(value, to) for value, to in zip(values, wanted, strict=False)]
        return operation.emit(code, *converted, *values[len(converted) :], **keywords)

    return operation._replace(emit=emit)


def constant(value: Any) -> Operation:
    """Gives a constant, whatever the operands."""
    return Operation(constant_type(value), lambda code, *_: code.constant(value).native)


def compiled(function: Callable[..., Any], pipeline: str = "python") -> Any:
    options = {"forceinline": True, "boundscheck": True, "error_model": "python", **NO_WRAPPERS}
    return numba.njit(pipeline_class=pipelines[pipeline], **options)(function)


_library = cache(compiled)


def calling(function: Any, /, *operands: Any, **keywords: Any) -> Operation:
    """A call of one of this package's own Python functions."""
    return resolve(types.Dispatcher(_library(function)), *operands, **keywords)


def calling_with(function: Any, known: Any, /, *operands: Any, **keywords: Any) -> Operation:
    """`calling`, with a constant put before the operands."""
    call = calling(function, constant_type(known), *operands, **keywords)
    return call._replace(
        emit=lambda code, *values, **named: call.emit(code, code.constant(known), *values, **named)
    )


@rule()
def _own_function(function: Any, /, *operands: Any, **keywords: Any) -> Operation | None:
    is_own = isinstance(function, FunctionType) and function.__module__.startswith(f"{__package__}.")
    return calling(function, *operands, **keywords) if is_own and function not in _rules else None


def by_numba(function: Any, /, *operands: Any, **keywords: Any) -> Operation:
    """Numba's own meaning, for where that is Python's too."""
    check_complete(*operands, *keywords.values())
    context = cpu_target.typing_context
    if isinstance(function, str) and function.startswith("."):
        callee, operands = context.resolve_getattr(operands[0], function[1:]), operands[1:]
    else:
        callee = function if isinstance(function, str | types.Type) else context.resolve_value_type(function)
    signature = callee and context.resolve_function_type(callee, operands, keywords)
    if signature is None:
        raise TypingError(f"{function}({', '.join(map(described, operands))}) does not compile")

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
    def emit(code: Code, *_: Value) -> Any:
        code.give_up_if(cgutils.true_bit, error.value, message.literal_value)
        return code.context.get_dummy_value()

    return Operation(types.none, emit)


class Code:
    """The place in a function where machine code is being generated."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder
        #: While set, a 64-bit result that overflows wraps, and this flag records it (see `modular`).
        self.overflowed: Any = None

    def call(self, function: Any, /, *values: Value, **named: Value) -> Value:
        keywords = {name: value.type for name, value in named.items()}
        operation = resolve(function, *(value.type for value in values), **keywords)
        return Value(operation.result, operation.emit(self, *values, **named))

    def is_true(self, function: Any, *values: Value) -> Any:
        return self.call(bool, self.call(function, *values)).native

    def constant(self, value: Any) -> Value:
        numba_type = constant_type(value)
        if isinstance(numba_type, types.BaseTuple):
            return self.tuple(numba_type, [self.constant(item) for item in value])
        if isinstance(numba_type, Known | types.Dispatcher):
            return Value(numba_type, self.context.get_constant_null(numba_type))
        plain = machine(numba_type)
        value = plain.literal_value if isinstance(plain, types.Literal) else value
        return Value(numba_type, self.context.get_constant_generic(self.builder, plain, value))

    def number(self, value: Value) -> Number:
        return Number(self.builder, *value)

    def items(self, value: Value) -> list[Value]:
        """Of a tuple."""
        return [Value(it, self.builder.extract_value(value.native, at)) for at, it in enumerate(value.type)]

    def tuple(self, numba_type: Any, items: list[Value]) -> Value:
        parts = [self.converted(item, to).native for item, to in zip(items, numba_type, strict=True)]
        return Value(numba_type, self.context.make_tuple(self.builder, numba_type, parts))

    def converted(self, value: Value, wanted: Any) -> Value:
        """The same value in a wider type, or in one that a Numba function takes. It shares references."""
        context, builder, given = self.context, self.builder, value.type
        if given == wanted:
            return value
        if isinstance(wanted, Scalar) and classes_of(given):
            return Value(wanted, self.number(value).widened(wanted))
        if isinstance(wanted, types.Optional):
            return self._optional(value, wanted)
        if isinstance(given, types.Optional):
            raise_if(context, builder, self.is_none(value), TypeError, "expected a value, not None")
            return self.converted(self.unwrapped(value), wanted)
        if isinstance(given, types.BaseTuple) and isinstance(wanted, types.BaseTuple):
            return self.tuple(wanted, self.items(value))
        if isinstance(given, BoundMethod):
            return Value(wanted, self.converted(Value(given.owner, value.native), wanted.owner).native)
        if isinstance(given, types.List | Dict | DictView | types.IteratorType):
            raise TypingError(f"this {described(given)} is shared, so it cannot become a {described(wanted)}")
        if given == types.uint64 and wanted == types.int64:
            self.overflow_if(self.number(value).is_above_int64)
        return Value(wanted, context.cast(builder, value.native, given, wanted))

    def _optional(self, value: Value, wanted: Any) -> Value:
        optional = self.context.make_helper(self.builder, wanted)
        if value.type != types.none:
            optional.valid = self.builder.not_(self.is_none(value))
            optional.data = self.converted(self.unwrapped(value), wanted.type).native
        return Value(wanted, optional._getvalue())

    def is_none(self, value: Value) -> Any:
        if not isinstance(value.type, types.Optional):
            return cgutils.true_bit if value.type == types.none else cgutils.false_bit
        valid = self.context.make_helper(self.builder, value.type, value.native).valid
        return self.builder.not_(cgutils.as_bool_bit(self.builder, valid))

    def unwrapped(self, value: Value) -> Value:
        """A value that is known not to be None."""
        if not isinstance(value.type, types.Optional):
            return value
        return Value(value.type.type, self.context.make_helper(self.builder, value.type, value.native).data)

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

    def call_compiled(self, description: Any, signature: Any, arguments: list[Any]) -> Any:
        return self.context.call_internal(self.builder, description, signature, arguments)

    def retained(self, value: Value) -> Any:
        """A new reference."""
        self.context.nrt.incref(self.builder, *value)
        return value.native

    def release(self, value: Value) -> None:
        self.context.nrt.decref(self.builder, *value)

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
