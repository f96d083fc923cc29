"""Making, raising and catching exceptions. Each is a status, Numba's record of it, and its place."""

import operator
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError

from shoal.jit.faults import GAP
from shoal.jit.lowering import faults
from shoal.jit.lowering.extend import WORD
from shoal.jit.python.convention import CLASS_SHIFT, STATUS, UNCATCHABLE, exception_classes, status_of
from shoal.jit.python.routing import Picked, by_key, routed
from shoal.jit.python.rules import Code, Operation, Value, constant, identity, resolve, rule
from shoal.jit.python.value_types import Group, Known, TextLiteral, described

raised_type = Group("exception", types.int32, types.int64, types.voidptr)
rule("caught")(lambda: Operation(raised_type, Code.retained))


def _is_exception_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)


@rule()
def _make(cls: Any, /, *operands: Any) -> Operation | None:
    """Arguments that are not constant become text, which waits with the thread (see `faults`)."""
    if not _is_exception_class(cls):
        return None
    status = status_of(cls)
    arguments = tuple(it.literal_value if isinstance(it, types.Literal) else GAP for it in operands)

    def emit(code: Code, *values: Value) -> Any:
        if shown := [it for it in values if not isinstance(it.type, types.Literal)]:
            message = code.constant("")
            for value in shown:
                for part in (code.call("describe", code.constant(str), value), code.constant(GAP)):
                    message = code.temporary(code.call(operator.add, message, code.temporary(part)))
            faults.note_message(
                code.builder, *(code.builder.extract_value(message.native, at) for at in (1, 2))
            )
        record = code.context.get_python_api(code.builder).serialize_object((cls, arguments, None))
        return code.struct(
            raised_type, [status, code.builder.ptrtoint(record, WORD), cgutils.voidptr_t(None)]
        ).native

    return Operation(raised_type, emit)


@rule("exception")
def _to_raise(value: Any) -> Operation | None:
    if isinstance(value, Known) and _is_exception_class(value.value):
        return routed(partial(resolve, value), {}, [])
    return identity(value) if value == raised_type else None


@rule("describe")
def _describe(function: Any, value: Any, *form: Any) -> Operation:
    """`str`, `repr` or `format` in an exception's message, where a value's type will do for the value."""
    given = by_key((function, value, *form), {})
    try:
        return routed(partial(resolve, function), given, [Picked(key) for key in given][1:])
    except TypingError:
        return constant(f"<{described(value)}>")


@rule("catches")
def _catches(classes: Any, raised: Any) -> Operation | None:
    listed = list(classes) if isinstance(classes, types.BaseTuple) else [classes]
    if not all(isinstance(it, Known) and _is_exception_class(it.value) for it in listed):
        return None
    wanted = tuple(it.value for it in listed)

    def emit(code: Code, _: Value, exception: Value) -> Any:
        builder, (status, details, place) = code.builder, code.items(exception)
        number = builder.ashr(status.native, STATUS(CLASS_SHIFT))
        is_foreign = builder.icmp_signed("==", number, STATUS(0))
        catches_all = issubclass(Exception, wanted)
        with builder.if_then(cgutils.false_bit if catches_all else is_foreign, likely=False):
            record = builder.function.args[1]  # its class is unknown, so it cannot be caught or let pass
            builder.store(builder.inttoptr(details.native, record.type.pointee), record)
            faults.note_place(builder, place.native)
            builder.leave_with_error(builder.or_(status.native, STATUS(UNCATCHABLE)))
        found = is_foreign
        for position, cls in enumerate(exception_classes):
            if cls and issubclass(cls, wanted):
                found = builder.or_(found, builder.icmp_signed("==", number, STATUS(position)))
        return found

    return Operation(types.boolean, emit)


@rule(isinstance)
def _is_instance(raised: Any, classes: Any) -> Operation | None:
    given = {0: raised, 1: classes}
    return (
        routed(partial(resolve, "catches"), given, [Picked(1), Picked(0)]) if raised == raised_type else None
    )


@rule(str, repr, format, getattr)
def _inspected(exception: Any, *name: Any) -> None:
    if exception == raised_type and all(isinstance(it, TextLiteral) for it in name):
        raise TypingError("looking inside an exception does not compile: catch it by its class")
