"""The operators and methods of `str`, and reading numbers from text."""

import operator
from contextlib import suppress
from functools import partial
from typing import Any

from numba import types
from numba.core.errors import TypingError

from shoal.jit.lowering.scalars import classes_of
from shoal.jit.python.iteration import item_type
from shoal.jit.python.library import characters, letter_case, numerals, splitting, strings
from shoal.jit.python.routing import Fixed, Picked, routed
from shoal.jit.python.rules import Operation, calling, calling_with, converting, rule
from shoal.jit.python.value_types import (
    Known,
    TextLiteral,
    described,
    is_flavour,
    is_text,
    required,
    text_type,
    undefined,
)

_METHODS = {
    strings: "find rfind rindex count startswith endswith removeprefix removesuffix partition rpartition "
    "replace ljust rjust center zfill",
    splitting: "split rsplit splitlines",
    letter_case: "lower upper casefold capitalize title swapcase istitle isprintable isidentifier",
}


def _of_text(find: Any, /, *operands: Any, **named: Any) -> Operation | None:
    """One version serves all constants. If the operands do not fit, the failure names the user's call."""
    if operands and is_text(operands[0]):
        plain = [*map(types.unliteral, operands)]
        with suppress(TypingError):
            return converting(find(*plain, **named), *plain)
    return None


def _define(function: Any, *callees: Any) -> None:
    rule(*callees)(partial(_of_text, partial(calling, function)))


for _module, _names in _METHODS.items():
    for _name in _names.split():
        _define(getattr(_module, _name), f".{_name}")
for _name in ("isalpha", "isalnum", "isdigit", "isdecimal", "isnumeric", "isspace", "islower", "isupper"):
    _test = letter_case.has_only_case if _name in ("islower", "isupper") else letter_case.all_pass
    rule(f".{_name}")(partial(_of_text, partial(calling_with, _test, getattr(str, _name))))
_define(strings.index_of, ".index")
_define(strings.contains, operator.contains)
_define(strings.backwards, reversed)
_define(strings.listed, list)
_define(strings.in_order, sorted)
_define(characters.is_ascii, ".isascii")
_define(characters.characters, "getiter", iter)
_define(characters.code_of, ord)
_define(numerals.read_integer, int)
_define(numerals.read_in_base, int)
_define(numerals.read_real, float)
rule(chr)(partial(calling, characters.character_of))


def _strip(sides: str, text: Any, chars: Any = types.none, /) -> Operation | None:
    if not is_text(text) or not (chars == types.none or isinstance(chars, TextLiteral)):
        return _of_text(partial(_strip_any, sides), text, chars)
    given = characters.SPACES if chars == types.none else chars.literal_value
    sources = [Fixed(sides), Picked(0), Fixed(given), Fixed(given.isascii())]
    return converting(
        routed(partial(calling, strings.stripped_of_constant), {0: text_type}, sources), text_type
    )


def _strip_any(sides: str, *operands: Any) -> Operation:
    return calling_with(strings.stripped, sides, *operands)


for _name, _sides in {".strip": "lr", ".lstrip": "l", ".rstrip": "r"}.items():
    rule(_name)(partial(_strip, _sides))


@rule(operator.getitem)
def _item(text: Any, place: Any) -> Operation | None:
    function: Any = strings.character_at
    if isinstance(place, types.SliceType):
        function = strings.sliced if place.has_step else strings.between_places
    return _of_text(partial(calling, function), text, place)


def _count_times(count: int, text: str) -> str:
    return text * count


@rule(operator.mul)
def _repeat(left: Any, right: Any) -> Operation | None:
    if classes_of(left) and is_text(right):
        return calling(_count_times, left, right)
    return _of_text(partial(calling, strings.repeated), left, right)


@rule(".translate")
def _translate(text: Any, table: Any) -> Operation | None:
    """Not for a Counter or a defaultdict, which would answer for every character."""
    return _of_text(partial(calling, strings.translate), text, table) if is_flavour(table, dict) else None


@rule(".maketrans")
def _make_table(owner: Any, *texts: Any) -> Operation | None:
    fits = (owner == Known(str) or is_text(owner)) and len(texts) in (2, 3) and all(map(is_text, texts))
    return calling(strings.maketrans, owner, *texts) if fits else None


@rule(".join")
def _join(separator: Any, parts: Any) -> Operation | None:
    if not is_text(separator):
        return None
    if (item := required(item_type(parts))) is not undefined and not is_text(item):
        raise TypingError(f"join() takes texts, not {described(item)}: write `map(str, ...)`")
    return _of_text(
        partial(calling, strings.join_list if is_flavour(parts, list) else strings.join), separator, parts
    )
