"""The quicker ways for the steps that `idioms` has marked."""

import operator
from collections.abc import Iterator
from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils

from shoal.jit.lowering.extend import WORD
from shoal.jit.python.hashing import key_hash
from shoal.jit.python.heap import (
    allocate,
    fill_bytes,
    free,
    item_at,
    on_words,
    primitive,
    read_index,
    read_number,
    write_index,
    write_number,
)
from shoal.jit.python.idioms import NEAR_PARTS
from shoal.jit.python.library import splitting, strings
from shoal.jit.python.library.characters import ASCII
from shoal.jit.python.library.tables import NumberTable
from shoal.jit.python.lists import list_with_room
from shoal.jit.python.routing import Fixed, Picked, as_given, by_key, routed
from shoal.jit.python.rules import (
    Code,
    Operation,
    Value,
    calling,
    converting,
    give_up,
    resolve,
    rule,
    unchecked,
)
from shoal.jit.python.texts import part_of
from shoal.jit.python.value_types import SplitParts, is_flavour, is_text, text_type
from shoal.jit.python.windows import after_last_bit

_read_word = primitive(lambda address, position: on_words(types.int64, partial(read_number, WORD), 2))
_write_word = primitive(lambda address, position, word: on_words(None, partial(write_number, WORD), 3))


def _plain(function: Any, /, *operands: Any, **named: Any) -> Operation:
    """The step as it was written. The first operand is the hint."""
    given = by_key(operands, named)
    return routed(partial(resolve, function), given, *as_given(given, 1))


# A split with no list


@unchecked
def _slot_of(number: int) -> int:
    """Where the bounds of a part are noted. The first parts keep their slots, and later ones take turns."""
    return 2 * min(number, NEAR_PARTS + (number & NEAR_PARTS - 1))


@unchecked
def _note_bounds(text: str, separator: str | None, limit: int, enough: int, slots: int) -> int:
    count = 0
    for start, stop in splitting.bounds(text, separator, limit):
        if slots:
            _write_word(slots, _slot_of(count), start)
            _write_word(slots, _slot_of(count) + 1, stop)
        if (count := count + 1) == enough:
            break
    return count


@unchecked
def _noted(slots: int, count: int, place: int) -> tuple[int, int]:
    """They mean nothing if there is no such part."""
    slot = _slot_of(max(count + place, 0)) if place < 0 else 2 * place
    return _read_word(slots, slot), _read_word(slots, slot + 1)


def _split(result: SplitParts, code: Code, text: Value, separator: Value, limit: Value) -> Any:
    (places, enough), count, slots = result.purpose, code.constant(0), Value(types.int64, WORD(0))
    if is_text(separator.type):
        code.call(strings.check_separator, separator)
    if places:
        room = cgutils.alloca_once(code.builder, WORD, 4 * NEAR_PARTS)
        slots = Value(types.int64, code.builder.ptrtoint(room, WORD))
    if enough:
        count = code.call(_note_bounds, text, separator, limit, code.constant(enough), slots)
    noted = [code.call(_noted, slots, count, code.constant(place)) for place in places]
    return code.retained(code.tuple(result, [text, separator, limit, count, *noted]))


@rule("split_to_read")
def _split_to_read(hint: Any, text: Any, /, *operands: Any, **named: Any) -> Operation:
    given = by_key((hint, text, *operands), named)
    separator, limit = (
        Picked(position) if position in given else Picked(name) if name in given else Fixed(default)
        for position, name, default in ((2, "sep", None), (3, "maxsplit", -1))
    )
    own = [types.unliteral(it.type(given)) for it in (Picked(1), separator, limit)]
    are_all_used = len(given) == 2 + sum(isinstance(it, Picked) for it in (separator, limit))
    if not are_all_used or own not in ([text_type, it, types.int64] for it in (text_type, types.none)):
        return _plain(".split", hint, text, *operands, **named)
    reading = hint.value.value
    result = SplitParts(reading, *own, types.int64, *[types.UniTuple(types.int64, 2)] * len(reading.places))
    operation = converting(Operation(result, partial(_split, result)), *own)
    return routed(lambda *_: operation, given, [Picked(1), separator, limit])


def _each(text: str, separator: str | None, limit: int) -> Iterator[str]:
    for start, stop in splitting.bounds(text, separator, limit):
        yield part_of(text, start, stop)


def _picked(text: str, count: int, needed: int, bounds: tuple[int, int]) -> str:
    if count < needed:
        raise IndexError("index out of range")
    return part_of(text, bounds[0], bounds[1])


_TEXT, _SEPARATOR, _LIMIT, _COUNT = (Picked(0, (position,)) for position in range(4))


def _of_parts(function: Any, sources: list[Any], parts: Any) -> Operation | None:
    return routed(partial(resolve, function), {0: parts}, sources) if isinstance(parts, SplitParts) else None


rule("getiter", iter)(partial(_of_parts, _each, [_TEXT, _SEPARATOR, _LIMIT]))
rule(len)(partial(_of_parts, int, [_COUNT]))


@rule(operator.getitem)
def _part(parts: Any, place: Any) -> Operation | None:
    if not isinstance(parts, SplitParts):
        return None
    number = place.literal_value
    bounds = Picked(0, (4 + parts.purpose.places.index(number),))
    return _of_parts(_picked, [_TEXT, _COUNT, Fixed(max(number + 1, -number)), bounds], parts)


# Constants


@rule("translate_by_constant")
def _translate(hint: Any, text: Any, table: Any) -> Operation:
    forms = list(range(256))
    for old, new in hint.value.value.items():
        code = ord(new) if type(new) is str and len(new) == 1 else new
        is_dropped = new is None or (type(new) is str and not new)
        if not (_is_ascii_code(old) and (is_dropped or _is_ascii_code(code))):
            return _plain(".translate", hint, text, table)
        forms[old] = strings.DROPPED if is_dropped else code
    if not is_text(text):
        return _plain(".translate", hint, text, table)
    return routed(
        partial(calling, strings.translate_bytes), {1: text}, [Picked(1), Fixed(NumberTable(forms))]
    )


def _is_ascii_code(value: Any) -> bool:
    return type(value) is int and 0 <= value < ASCII


@rule("is_among_constants")
def _is_among(hint: Any, items: Any, wanted: Any) -> Operation:
    if not is_text(wanted):
        return _plain(operator.contains, hint, items, wanted)
    return routed(partial(resolve, operator.contains), {2: wanted}, [Fixed(hint.value.value), Picked(2)])


# A set that is only iterated


@unchecked
def _distinct_texts(texts: list[str]) -> list[str]:
    """Python's order for a set of texts changes from one process to the next, so any will do."""
    if len(texts) >= 2**31:
        give_up(MemoryError, "a set has too many items")
    found, mask = list_with_room(splitting.USUAL_PARTS), (4 << after_last_bit(len(texts))) - 1
    fill_bytes(table := allocate(4 * (mask + 1)), 4 * (mask + 1), 0)
    for text in texts:
        slot = key_hash(text) & mask
        while (number := read_index(table, slot)) and item_at(found, number - 1) != text:
            slot = slot + 1 & mask
        if not number:
            found.append(text)
            write_index(table, slot, len(found))
    free(table)
    return found


@rule("distinct")
def _distinct(items: Any) -> Operation:
    is_of_texts = is_flavour(items, list) and items.item == text_type
    return calling(_distinct_texts, items) if is_of_texts else resolve(set, items)
