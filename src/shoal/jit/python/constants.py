"""Containers from outside a function. Each is built when it is first needed, and then lasts, read-only."""

import operator
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.errors import TypingError

from shoal.jit.python.convention import STATUS
from shoal.jit.python.dicts import new_dict
from shoal.jit.python.heap import make_lasting, new_object, store_field
from shoal.jit.python.joining import constant_type
from shoal.jit.python.lists import new_list
from shoal.jit.python.records import store_attribute
from shoal.jit.python.routing import Fixed, routed
from shoal.jit.python.rules import Code, Lasting, Operation, Value, rarely, resolve, rule
from shoal.jit.python.sets import new_set, resize
from shoal.jit.python.texts import part_of
from shoal.jit.python.value_types import (
    NO_ITEMS,
    Container,
    Dict,
    Known,
    List,
    Record,
    Set,
    required,
    text_type,
)
from shoal.jit.user_code import attributes_in

#: Items other than plain numbers and texts each take a call to put in place, and so time to compile.
_MOST_CALLS = 5000
#: A larger table would no longer stay in the processor's cache.
_MOST_SPARE = 4095


@rule()
def _constant(lasting: Any, /) -> Operation | None:
    if not isinstance(lasting, Lasting):
        return None
    result = constant_type(lasting.value)

    def emit(code: Code) -> Any:
        builder, (place, build) = code.builder, _builder_of(code, lasting.value, result)
        with builder.if_then(
            cgutils.is_null(builder, builder.load_atomic(place, "acquire", 8)), likely=False
        ):
            status = builder.call(build, [place, builder.function.args[1]])
            with builder.if_then(builder.icmp_signed("!=", status, STATUS(0))):
                code.context.call_conv._return_errcode_raw(builder, status)
        return builder.load_atomic(place, "acquire", 8)

    return Operation(result, emit)


@rule(NO_ITEMS)
def _empty(wanted: Any) -> Operation:
    new = {List: new_list, Set: new_set, Dict: new_dict}.get(type(wanted), Code.null)
    return Operation(wanted, lambda code, _: new(code, wanted).native)


rule("getiter")(
    lambda it: routed(partial(resolve, iter), {0: it}, [Fixed(())]) if it == Known(NO_ITEMS) else None
)


def _builder_of(outer: Code, value: Any, numba_type: Any) -> tuple[Any, Any]:
    """Where the constant is kept, and the function that puts it there. Two threads may each build one."""
    module = outer.builder.module
    made = vars(module).setdefault("constants", {})
    if id(value) not in made:
        place = ir.GlobalVariable(module, cgutils.voidptr_t, module.get_unique_name("shoal.constant"))
        signature = ir.FunctionType(STATUS, [place.type, outer.builder.function.args[1].type])
        function = ir.Function(module, signature, module.get_unique_name("shoal.build_constant"))
        place.initializer, place.linkage, function.linkage = cgutils.voidptr_t(None), "internal", "internal"
        function.attributes.add("noinline")
        code = Code(outer.context, ir.IRBuilder(function.append_basic_block()))
        code.builder.store_atomic(
            _Building(code).built(value, numba_type).native, function.args[0], "release", 8
        )
        code.builder.ret(STATUS(0))
        made[id(value)] = place, function, value
    return made[id(value)][:2]


class _Building:
    def __init__(self, code: Code) -> None:
        self._code, self._calls = code, 0

    def built(self, value: Any, wanted: Any) -> Value:
        code, own = self._code, required(wanted)
        if value is None or not isinstance(own, Container):
            is_nested = isinstance(value, tuple) and value
            parts = [self.built(*pair) for pair in zip(value, own, strict=True)] if is_nested else []
            return code.converted(code.tuple(own, parts) if is_nested else code.constant(value), wanted)
        if isinstance(own, Record):
            made = new_object(code, own)
            for name, part in attributes_in(value).items():
                store_attribute(code, made, name, self.built(part, own.attributes[name]))
        elif isinstance(own, Dict):
            made = new_dict(code, Dict(own.key_type, own.item, factory=own.factory))
            self._fill(made, _store, [[*value], [*value.values()]], own.parts)
        elif isinstance(own, Set):
            made = new_set(code, Set(own.item))
            if (
                own.item == text_type
            ):  # Its order is free, and most look-ups in a sparse table take one probe.
                code.call(resize, made, code.constant(min(8 * len(value), _MOST_SPARE)))
            self._fill(made, _add, [_order_to_add(value)], own.parts)
        else:
            self._fill(made := new_list(code, List(own.item)), _append, [[*value]], own.parts)
            if (limit := getattr(value, "maxlen", None)) is not None:
                store_field(code, made, "_limit", code.constant(limit + 1))
        make_lasting(code, made)
        return code.converted(Value(own, made.native), wanted)

    def _fill(self, made: Value, put: Any, columns: list[list[Any]], wanted: tuple[Any, ...]) -> None:
        code, packed = self._code, [*map(_packed, columns)]
        if all(it is not None for it in packed):
            code.call(_put_packed, code.constant(put), made, *map(code.constant, packed))
            return
        self._calls += len(columns[0])
        if self._calls > _MOST_CALLS:
            raise TypingError("a global container with so many items does not compile: make it a field")
        for row in zip(*columns, strict=True):
            code.call(put, made, *(self.built(*pair) for pair in zip(row, wanted, strict=False)))


def _packed(column: list[Any]) -> Any:
    """An array of numbers, or one text with the bytes at which its parts start. None for other items."""
    classes = set(map(type, column))
    if classes == {str}:
        sizes = [len(text.encode(errors="surrogatepass")) for text in column]
        return "".join(column), np.cumsum([0, *sizes])
    return np.array(column) if classes in ({int}, {float}) and np.array(column).dtype.kind in "if" else None


def _order_to_add(items: Any) -> list[Any]:
    """One in which a new set ends up giving its items as this one does, if a likely one does."""
    listed = list(items)
    orders = [listed, listed[::-1], sorted(listed) if all(type(it) is int for it in listed) else listed]
    return next((order for order in orders if list(set(order)) == listed), listed)


@rarely
def _append(items: Any, item: Any) -> None:
    items.append(item)


@rarely
def _add(items: Any, item: Any) -> None:
    items.add(item)


@rarely
def _store(mapping: Any, key: Any, value: Any) -> None:
    operator.setitem(mapping, key, value)


def _unpacked(column: Any, position: int) -> Any:
    if isinstance(column, tuple):
        text, starts = column
        return part_of(text, starts[position].item(), starts[position + 1].item())
    return column[position].item()


def _put_packed(put: Any, container: Any, first: Any, second: Any = None) -> None:
    for position in range(len(first[1]) - 1 if isinstance(first, tuple) else len(first)):
        if second is None:
            put(container, _unpacked(first, position))
        else:
            put(container, _unpacked(first, position), _unpacked(second, position))
