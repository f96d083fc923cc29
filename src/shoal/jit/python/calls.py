"""Calls of Python functions, closures and generators, and of the functions that Numba compiles."""

import inspect
from contextlib import suppress
from functools import cache, partial
from inspect import Parameter
from types import CodeType, FunctionType
from typing import Any

from numba import types
from numba.core.datamodel import models
from numba.core.errors import TypingError
from numba.extending import register_model

from shoal.code_origin import is_versioned
from shoal.jit.lowering.scalars import classes_of
from shoal.jit.lowering.user_code import numba_copy
from shoal.jit.python.flow import Routine
from shoal.jit.python.inference import Instance, Unit, units
from shoal.jit.python.joining import demanded, joined
from shoal.jit.python.lowering import FINISHED, invoke, state_of
from shoal.jit.python.routing import Fixed, Gathered, Given, Picked, as_given, by_key, routed
from shoal.jit.python.rules import (
    Body,
    Code,
    Operation,
    Value,
    by_numba,
    calling,
    constant,
    has_rule,
    identity,
    machine,
    procedure,
    resolve,
    rule,
)
from shoal.jit.python.value_types import (
    BoundMethod,
    Closure,
    Compound,
    IteratorType,
    Keywords,
    Known,
    List,
    holds,
    parts_of,
    tuple_type,
    undefined,
)


class Generator(IteratorType):
    """Its value is its state. Its last part is a list of what its items must grow to, which flows back."""

    def __init__(self, unit: Unit, routine: Routine, *parts: Any) -> None:
        self.unit, self.purpose, self.arguments, self.wanted = unit, routine, parts[:-1], parts[-1].item
        super().__init__(routine.code.co_name, (unit, routine), parts)

    def with_parts(self, parts: Any) -> Any:
        return Generator(self.unit, self.purpose, *parts)

    @property
    def instance(self) -> Instance:
        instance = self.unit.instance(self.purpose, self.arguments, self.wanted)
        if instance.is_recursive:
            raise TypingError(
                "a generator that calls itself does not compile: return a list, or keep a stack"
            )
        return instance


@register_model(Generator)
def _generator_model(manager: Any, generator: Generator) -> Any:
    kept = [types.int32, *map(generator.instance.type_of, state_of(generator.instance))]
    return models.StructModel(manager, generator, [(f"kept{at}", it) for at, it in enumerate(kept)])


def _passed(operand: Any) -> Any:
    """One version of a function serves all numbers. Constant text stays, as it may name an aggregator."""
    return (
        operand
        if isinstance(operand, types.StringLiteral | types.BooleanLiteral)
        else types.unliteral(operand)
    )


def _entered(routine: Routine, wanted: Any, *operands: Any) -> Operation:
    """Takes an operand for each parameter of the routine's flow."""
    unit, arguments = units[-1], tuple(map(_passed, operands))
    if routine.is_generator:
        return _started(Generator(unit, routine, *arguments, List(undefined)))
    for caller in unit.unfinished:
        if caller.routine == routine and routine.is_users:  # else a path that grows would never settle
            arguments = tuple(map(_joined_if_possible, arguments, caller.arguments))
    instance = unit.instance(routine, arguments, wanted)
    emit = partial(_emit_call, instance, instance.result)
    widen = lambda wider: _entered(routine, wider, *operands)  # noqa: E731
    return Operation(instance.result, emit, dict(enumerate(instance.parameters)), widen)


def _joined_if_possible(own: Any, other: Any) -> Any:
    with suppress(TypingError):
        return joined(own, other)
    return own


def _emit_call(instance: Instance, result: Any, code: Code, *values: Value) -> Any:
    arguments = [code.converted(*pair).native for pair in zip(values, instance.parameters, strict=True)]
    return invoke(code, instance, result, arguments)[1]


def _started(generator: Generator) -> Operation:
    while (instance := generator.instance).parameters != generator.arguments:
        generator = generator.with_parts([*instance.parameters, generator.parts[-1]])
    emit = lambda code, *values: _emit_call(generator.instance, generator, code, *values)  # noqa: E731
    widen = lambda wider: _started(demanded(generator, wider))  # noqa: E731
    return Operation(generator, emit, dict(enumerate(generator.arguments)), widen)


@rule("advance")
def _resume(generator: Any) -> Operation | None:
    if not isinstance(generator, Generator):
        return None
    item = generator.instance.result

    def emit(code: Code, state: Value, ended: Any) -> Any:
        status, found = invoke(code, generator.instance, item, [state.native], resumes=True)
        with code.builder.if_then(code.builder.icmp_signed("==", status, FINISHED)):
            code.builder.branch(ended)
        return found

    def widen(wanted: Any) -> Operation:
        wider = generator.with_parts([*generator.arguments, List(wanted)])
        return Operation(wanted, emit, {0: wider})

    return Operation(item, emit, widen=widen)


@cache
def _parameters(code: CodeType) -> list[Parameter]:
    """In the order of the code's variables, in which `*args` comes after the keywords."""
    names, count, named = code.co_varnames, code.co_argcount, code.co_kwonlyargcount
    kinds: list[Any] = [Parameter.POSITIONAL_ONLY] * code.co_posonlyargcount
    kinds += [Parameter.POSITIONAL_OR_KEYWORD] * (count - len(kinds)) + [Parameter.KEYWORD_ONLY] * named
    kinds += [Parameter.VAR_POSITIONAL] * bool(code.co_flags & inspect.CO_VARARGS)
    kinds += [Parameter.VAR_KEYWORD] * bool(code.co_flags & inspect.CO_VARKEYWORDS)
    return [Parameter(name, kind) for name, kind in zip(names, kinds, strict=False)]


def _bound(code: CodeType, given: Given, first: int, defaults: list[Any], named: dict[str, Any]) -> list[Any]:
    """The source of each parameter, for the operands from `first` on."""
    parameters, (positional, keywords) = _parameters(code), as_given(given, first)
    last = [it.name for it in parameters[code.co_argcount - len(defaults) : code.co_argcount]]
    defaults_of = dict(zip(last, defaults, strict=True)) | named
    signature = [it.replace(default=defaults_of.get(it.name, it.empty)) for it in parameters]
    try:
        bound = inspect.Signature(sorted(signature, key=lambda it: it.kind)).bind(*positional, **keywords)
    except TypeError as error:
        raise TypingError(f"{code.co_name.lstrip('_')}(): {error}") from None
    bound.apply_defaults()
    sources = []
    for parameter in parameters:
        source = bound.arguments[parameter.name]
        if parameter.kind is Parameter.VAR_POSITIONAL:
            source = Gathered(tuple_type, source)
        elif parameter.kind is Parameter.VAR_KEYWORD:
            source = Gathered(partial(_keywords_type, tuple(source)), [*source.values()])
        sources.append(source)
    return sources


def _keywords_type(names: tuple[str, ...], parts: list[Any]) -> Any:
    return Keywords(names, *map(types.unliteral, parts))


@rule()
def _python_function(callee: Any, /, *operands: Any, **keywords: Any) -> Operation | None:
    is_kernel = False
    if isinstance(callee, Body):
        callee, is_kernel = callee
    elif not isinstance(callee, FunctionType) or has_rule(callee) or is_versioned(callee.__module__):
        return None
    if callee is print:  # Ray puts a function of its own in its place.
        return None
    routine, given = units[-1].routine(callee)._replace(is_kernel=is_kernel), by_key(operands, keywords)
    return routed(partial(_entered, routine, undefined), given, _with_defaults(routine, given, 0))


def _with_defaults(routine: Routine, given: Given, first: int) -> list[Any]:
    reach = units[-1].reach
    defaults, named = (reach.read(routine.function, name) for name in ("__defaults__", "__kwdefaults__"))
    named = {name: Fixed(it) for name, it in (named or {}).items()}
    return _bound(routine.code, given, first, [*map(Fixed, defaults or ())], named)


def pushing(generator: FunctionType, sink: Any, /, *operands: Any, **keywords: Any) -> Operation:
    """Runs a generator to its end, and each `yield` calls `sink.add`, with whatever type it has.

    A generator that need not pause keeps its variables in registers.
    """
    routine, given = units[-1].routine(generator)._replace(pushes=True), by_key((sink, *operands), keywords)
    sources = [*_with_defaults(routine, given, 1), Picked(0)]
    return routed(partial(_entered, routine, undefined), given, sources)


def push_items(function: Any, owner: Any, argument: Any, sink: Any) -> None:
    """Add what a method gives or yields to a sink."""
    for item in function(owner, argument):
        sink.add(item)


@rule(push_items)
def _push_items(function: Any, *operands: Any) -> Operation:
    routine = units[-1].routine(function.value)
    is_plain = len(_parameters(routine.code)) == routine.code.co_argcount == 2
    if not routine.is_generator or not is_plain:
        return calling(push_items, function, *operands)
    given = by_key((function, *operands), {})
    return routed(partial(pushing, function.value), given, [Picked(3), Picked(1), Picked(2)])


@rule()
def _make_closure(routine: Any, /, *parts: Any) -> Operation | None:
    return gathering(Closure(routine, *map(_passed, parts))) if isinstance(routine, Routine) else None


def gathering(result: Any) -> Operation:
    """Makes a tuple or `Group` of its operands."""
    emit = lambda code, *values: code.retained(code.tuple(result, [*values]))  # noqa: E731
    return Operation(result, emit, dict(enumerate(parts_of(result))), gathering)


@rule("call")
def _call(callee: Any, /, *operands: Any, **keywords: Any) -> Operation | None:
    given = by_key((callee, *operands), keywords)
    positional, named = as_given(given, 1)
    if isinstance(callee, Known):
        return routed(partial(resolve, callee), given, positional, named)
    if isinstance(callee, types.Dispatcher):
        return routed(partial(_numba_function, callee), given, positional, named)
    if isinstance(callee, BoundMethod):
        return routed(partial(resolve, callee.purpose), given, [Picked(0, (0,)), *positional], named)
    if not isinstance(callee, Closure):
        return None
    routine, (*captured, defaults, named_defaults) = callee.purpose, Picked(0).parts(given)
    named = dict(zip(callee.parts[-1].purpose, named_defaults.parts(given), strict=True))
    sources = _bound(routine.code, given, 1, defaults.parts(given), named)
    free = dict(zip(routine.captured, captured, strict=True))
    sources += [free.get(name, Picked(0)) for name in routine.code.co_freevars]
    return routed(partial(_entered, routine, undefined), given, sources)


@rule("as_keywords")
def _as_keywords(*others: Any, **named: Any) -> Operation | None:
    if not all(isinstance(other, Keywords) for other in others):
        raise TypingError("`**` does not compile for a dict: name each argument")
    given = by_key(others, named)
    names = [*named, *(name for other in others for name in other.purpose)]
    sources = [*map(Picked, named), *(part for at in range(len(others)) for part in Picked(at).parts(given))]
    return routed(identity, given, [Gathered(partial(_keywords_type, tuple(names)), sources)])


@rule("call_starred")
def _call_starred(callee: Any, operands: Any, keywords: Any) -> Operation | None:
    if not isinstance(operands, types.BaseTuple):
        return None
    given = by_key((callee, operands, keywords), {})
    named = dict(zip(keywords.purpose, Picked(2).parts(given), strict=True))
    return routed(partial(resolve, "call"), given, [Picked(0), *Picked(1).parts(given)], named)


def when_starred(function: Any, definition: Any) -> None:
    """`definition` stands in for `function(*items)` where their number varies. It takes `items` as one."""

    @rule("call_starred")
    def call(callee: Any, items: Any, keywords: Any) -> Operation | None:
        if callee != Known(function) or isinstance(items, types.BaseTuple):
            return None
        given = by_key((callee, items, keywords), {})
        named = dict(zip(keywords.purpose, Picked(2).parts(given), strict=True))
        return routed(partial(calling, definition), given, [Picked(1)], named)


def _numba_function(callee: Any, /, *operands: Any, **keywords: Any) -> Operation:
    """A function that the user gave to Numba means what Numba says, as it does when Python calls it."""
    if any(holds(it, Compound) for it in (*operands, *keywords.values())):
        raise TypingError(
            "a function with Numba's decorator takes only numbers, tuples and arrays: remove it"
        )
    own = types.Dispatcher(numba_copy(units[-1].reach, callee.dispatcher))
    found = by_numba(own, *map(machine, operands), **{key: machine(it) for key, it in keywords.items()})
    result = found.result
    if isinstance(result, types.Number) and (not classes_of(result) or result == types.uint64):
        result = types.float64 if isinstance(result, types.Float) else types.int64

    def emit(code: Code, /, *values: Value, **named: Value) -> Any:
        return code.converted(Value(found.result, found.emit(code, *values, **named)), result).native

    return Operation(result, emit)


def _read_cell(cell: Any) -> Any:
    if not cell:
        raise NameError("a variable is read before it is assigned")
    return cell[0]


def _write_cell(cell: Any, value: Any) -> None:
    if cell:
        cell[0] = value
    else:
        cell.append(value)


rule("read_cell")(partial(calling, _read_cell))
rule("write_cell")(partial(calling, _write_cell))
rule("rebind")(lambda name: constant(None))


@rule("check_assigned")
def _check_assigned(flag: Any, name: Any) -> Operation:
    message = f"the variable {name.literal_value!r} is read before it is assigned"
    return procedure(
        lambda code, it, _: code.raise_if(code.builder.not_(it.native), UnboundLocalError, message)
    )
