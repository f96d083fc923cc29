"""`str`, `repr` and `format` of any value, and the templates of `%` and `str.format`."""

import dataclasses
import re
import string
from collections import Counter, deque
from collections.abc import Iterator
from enum import Enum
from functools import partial
from itertools import count
from operator import index, mod
from types import FunctionType
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError

from shoal.jit.lowering.scalars import classes_of
from shoal.jit.python.joining import blurred
from shoal.jit.python.library import formats
from shoal.jit.python.library.definitions import listed, writer
from shoal.jit.python.library.formats import FormatSpec
from shoal.jit.python.matching import class_of
from shoal.jit.python.records import member_of, users_class
from shoal.jit.python.routing import Fixed, Picked, routed
from shoal.jit.python.rules import (
    Code,
    Operation,
    Value,
    calling,
    calling_with,
    constant,
    converting,
    resolve,
    rule,
    wrapped,
)
from shoal.jit.python.texts import concatenated, padded_digits  # noqa: F401 (written functions call the first)
from shoal.jit.python.value_types import EnumType, Record, TextLiteral, is_text, is_tuple, text_type
from shoal.jit.scalars import is_float, is_numpy

_written = writer(globals())
_CONVERSIONS = {"s": "str", "r": "repr"}


# str and repr


def _number_text(number: Any) -> str:
    if isinstance(number, float):
        return formats.float_repr(float(number))
    if isinstance(number, (bool, np.bool_)):
        return "True" if number else "False"
    return str(int(number))


def _text_or_none(show: Any, value: Any) -> str:
    return "None" if value is None else show(value)


def _commas(items: Any) -> str:
    return ", ".join([repr(item) for item in items])


def _braced(pairs: Any) -> str:
    return "{" + ", ".join([repr(key) + ": " + repr(value) for key, value in pairs]) + "}"


_REPRS: dict[Any, Any] = {
    list: lambda items: "[" + _commas(items) + "]",
    tuple: lambda items: "(" + _commas(items) + (",)" if len(items) == 1 else ")"),
    set: lambda items: "{" + _commas(items) + "}" if items else "set()",
    frozenset: lambda items: "frozenset({" + _commas(items) + "})" if items else "frozenset()",
    dict: lambda mapping: _braced(mapping.items()),
    Counter: lambda counts: "Counter(" + (_braced(counts.most_common()) if counts else "") + ")",
    deque: lambda it: "deque([" + _commas(it) + ("])" if it.maxlen is None else f"], maxlen={it.maxlen})"),
    range: lambda it: f"range({it.start}, {it.stop}" + (")" if it.step == 1 else f", {it.step})"),
}


def _joined_source(parts: list[str]) -> str:
    return f"concatenated({', '.join(parts)})"


def _with_fields(name: str, fields: Any, value: Any) -> Operation:
    parts = [f"{', ' * bool(at) + field + '='!r} + repr(value.{field})" for at, field in enumerate(fields)]
    return calling(_written("value", _joined_source([repr(f"{name}("), *parts, "')'"])), value)


def _object_repr(value: Any) -> Operation | None:
    cls = users_class(value)
    method = member_of(cls, "__repr__")
    if not isinstance(method, FunctionType):
        return None
    if method.__code__.co_filename == Counter.__init__.__code__.co_filename:  # `namedtuple` made it
        return _with_fields(cls.__name__, cls._fields, value)
    if hasattr(method, "__wrapped__") and method.__wrapped__.__code__.co_filename.startswith("<"):
        maker = next(base for base in cls.__mro__ if "__repr__" in vars(base))
        return _with_fields(cls.__qualname__, [it.name for it in dataclasses.fields(maker) if it.repr], value)
    return resolve(method, value)


def _shown(show: Any, value: Any) -> Operation | None:
    if value == types.none:
        return constant("None")
    if isinstance(value, types.Optional):
        return calling_with(_text_or_none, show, value)
    if classes := classes_of(value):
        if np.float32 in classes or (show is repr and any(map(is_numpy, classes))):
            raise TypingError("NumPy's own way to show this number does not compile: take `.item()` first")
        return calling(_number_text, value)
    if is_text(value):
        return converting(calling(formats.text_repr, text_type), text_type)
    if isinstance(value, Record | types.BaseNamedTuple):
        own = member_of(users_class(value), "__str__") if show is str else None
        return resolve(own, value) if isinstance(own, FunctionType) else _object_repr(value)
    if isinstance(value, types.BaseTuple):
        items = " + ', ' + ".join(f"repr(items[{at}])" for at in range(len(value))) or "''"
        return calling(_written("items", f"'(' + {items} + {',)' if len(value) == 1 else ')'!r}"), value)
    return calling(_REPRS[class_of(value)], value) if class_of(value) in _REPRS else None


def _shown_if_sure(show: Any, value: Any) -> Operation | None:
    """Whether classes were blurred is known only once the whole program has its types."""
    is_plain = show is repr and (is_text(value) or classes_of(value))
    doubt = tuple if class_of(value) is tuple else Enum if is_plain else None

    def emit(inner: Operation, code: Code, given: Value) -> Any:
        if doubt in blurred.get(()):
            sort = (
                "NamedTuples with other tuples" if doubt is tuple else "an enum's members with plain values"
            )
            raise TypingError(f"this text may depend on a class that is lost: do not mix {sort}")
        return inner.emit(code, given)

    return (found := _shown(show, value)) and wrapped(found, emit)


for _show in (str, repr):
    rule(_show)(partial(_shown_if_sure, _show))
rule(str)(lambda: constant(""))
for _function, _form in {bin: ("0b", 2), oct: ("0o", 8), hex: ("0x", 16)}.items():
    rule(_function)(partial(calling_with, formats.with_prefix, _form))


# format


def _format_as_float(number: Any, spec: FormatSpec) -> str:
    return formats.format_float(float(number), spec)


def _format_fixed(number: Any, decimals: int) -> str:
    return formats.format_fixed(float(number), decimals)


def _format_as_integer(number: Any, spec: FormatSpec) -> str:
    return formats.format_integer(int(number), spec)


def _format_number(number: Any, spec: FormatSpec) -> str:
    if isinstance(number, float) or formats.is_for_floats(spec):
        return _format_as_float(number, spec)
    return _format_as_integer(number, spec)


def _format_by_text(value: Any, form: str) -> str:
    if not form:
        return str(value)
    if isinstance(value, str):
        return formats.format_text(value, formats.parse_spec(form))
    return _format_number(value, formats.parse_spec(form))


def _format_or_none(value: Any, form: str) -> str:
    if value is None and form:
        raise TypeError("None takes no format")
    return "None" if value is None else format(value, form)


@rule(format)
def _format(value: Any, form: Any = TextLiteral(""), /) -> Operation | None:  # noqa: B008
    classes, cls = classes_of(value), users_class(value)
    if not is_text(form) or isinstance(value, EnumType) or (cls and cls.__format__ is not object.__format__):
        return None
    if isinstance(value, types.Optional) and form != TextLiteral(""):
        return calling(_format_or_none, value, form)
    if form == TextLiteral(""):
        return routed(partial(resolve, str), {0: value}, [Picked(0)])
    if not (is_text(value) or classes) or np.float32 in classes:
        return None
    try:
        spec = formats.parse_spec(form.literal_value)
    except (AttributeError, ValueError):
        return calling(_format_by_text, value, form)
    if classes and re.fullmatch(r"\.[0-9]+f", form.literal_value):
        return routed(partial(calling, _format_fixed), {0: value}, [Picked(0), Fixed(spec.precision)])
    if classes == (int,) and re.fullmatch(r"(0[0-9]+)?d?", form.literal_value):
        return routed(partial(calling, padded_digits), {0: value}, [Picked(0), Fixed(spec.width)])
    if is_text(value):
        function: Any = formats.format_text
    elif formats.is_for_floats(spec) or all(map(is_float, classes)):
        function = _format_as_float
    else:
        function = _format_number if any(map(is_float, classes)) else _format_as_integer
    return routed(partial(calling, function), {0: value}, [Picked(0), Fixed(spec)])


# Templates. Each becomes the source of one expression.


def _template_of(template: Any) -> str:
    if not isinstance(template, TextLiteral):
        raise TypingError("a template must be a constant: write an f-string")
    return template.literal_value


def _braces_source(template: str, names: list[str], automatic: Iterator[int]) -> str:
    parts = []
    for text, field, form, conversion in string.Formatter().parse(template):
        parts += [repr(text)] * bool(text)
        if field is None:
            continue
        found = re.fullmatch(r"(\w*)((?:\.[^\W\d]\w*|\[[^]]+])*)", field)
        name = found and (found[1] or str(next(automatic)))
        if not found or name not in names or conversion not in (None, *_CONVERSIONS):
            raise TypingError(f"format() has no argument for {{{field}}}, or cannot convert it")
        path = re.sub(
            r"\[([^]]+)]", lambda key: f"[{int(key[1]) if key[1].isdigit() else key[1]!r}]", found[2]
        )
        value = f"{_CONVERSIONS.get(conversion or '', '')}(given{names.index(name)}{path})"
        parts.append(f"format({value}, {_braces_source(form or '', names, automatic)})")
    return _joined_source(parts)


@rule(".format")
def _fill_braces(template: Any, /, *values: Any, **named: Any) -> Operation | None:
    if not is_text(template):
        return None
    given = dict(enumerate(values, 1)) | named
    names = [*map(str, range(len(values))), *named]
    function = _written(listed("given{}", len(names)), _braces_source(_template_of(template), names, count()))
    return routed(partial(calling, function), {0: template, **given}, [*map(Picked, given)])


def _as_character(value: Any) -> str:
    return chr(ord(value)) if isinstance(value, str) else format(index(value), "c")


def _percent_source(value: str, flags: str, width: str, precision: str | None, kind: str) -> str:
    digits = "" if precision is None else f".{precision or 0}"
    if kind in "src":
        form = f"{'<' if '-' in flags else '>'}{width}{digits * (kind != 'c')}" * bool(width or digits)
        return f"format({_CONVERSIONS.get(kind, '_as_character')}({value}), {form!r})"
    if kind not in "diuxXoeEfFgG" or (digits and kind in "diuxXo"):
        raise TypingError(f"%{flags}{width}{digits}{kind} does not compile: write an f-string")
    sign = "+" if "+" in flags else " " * (" " in flags)
    is_left = "-" in flags
    form = "<" * is_left + sign + "#" * ("#" in flags) + "0" * ("0" in flags and not is_left) + width + digits
    # The plus refuses text, which `int` and `float` would read.
    number = f"int(+{value})" if kind in "diu" else f"index({value})" if kind in "xXo" else f"float(+{value})"
    return f"format({number}, {form + kind * (kind not in 'diu')!r})"


def _miscounted() -> str:
    raise TypeError("the template takes another number of values")


@rule(mod)
def _fill_percents(template: Any, values: Any) -> Operation | None:
    if not is_text(template):
        return None
    pattern = r"%%|%(?:\((\w+)\))?([-+ #0]*)(\d*)(?:\.(\d*))?(.?)|[^%]+"
    pieces = list(re.finditer(pattern, _template_of(template), re.DOTALL))
    length = sum(piece[5] is not None and not piece[1] for piece in pieces)
    if isinstance(values, types.Optional) and is_tuple(values.type):
        return None
    if not is_tuple(values) and length != (not any(piece[1] for piece in pieces)):
        raise TypingError(f"the template takes {length} values")
    parts, places = [], count()
    for piece in pieces:
        if piece[5] is None:
            parts.append(repr("%" if piece[0] == "%%" else piece[0]))
        else:
            place = repr(piece[1]) if piece[1] else next(places) if is_tuple(values) else None
            value = "values" if place is None else f"values[{place}]"
            parts.append(_percent_source(value, piece[2], piece[3], piece[4], piece[5] or "%"))
    check = f" if len(values) == {length} else _miscounted()" * is_tuple(values)
    return calling(_written("_, values", _joined_source(parts) + check), template, values)
