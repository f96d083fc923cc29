"""Makes the functions that read objects of a `ArgumentKind`. Each gives up on an object of another kind.

A reader of keys or values takes an address, and gives the object and the address after it. Text in a value
or a column is a view of its bytes.
"""

import mmap
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from llvmlite import ir

from shoal.jit.packed.addresses import byte_at, float_of_bits, uint32_at, word_at
from shoal.jit.python.comparisons import scan_for
from shoal.jit.python.heap import on_words, primitive
from shoal.jit.python.routing import Fixed, Picked, routed
from shoal.jit.python.rules import Code, Operation, calling, constant, give_up, rule
from shoal.jit.python.texts import characters_in, new_text, text_in
from shoal.jit.python.value_types import COLLECTIONS, Known
from shoal.mapreduce import keys, values
from shoal.mapreduce.blocks import RUN_HEADER
from shoal.mapreduce.compiled.kinds import UNREADABLE, ArgumentKind
from shoal.mapreduce.compiled.native.basics import Sealed, get, put, trusted
from shoal.mapreduce.compiled.native.rows import FixedRow, unreadable
from shoal.mapreduce.compiled.state import (
    COLUMN_WORDS,
    COLUMNS,
    EVICTED_BYTES,
    IS_TAKEN,
    REPEATS,
    RESIDENT,
    RUN,
    RUNS_END,
    VALUE,
)

Reader = Callable[[int], tuple[Any, int]]


def _misfit() -> Any:
    give_up(TypeError, "the code was compiled for another type")


def _expect(condition: bool) -> None:
    if not condition:
        _misfit()


def _view(address: int, size: int) -> str:
    return text_in("", address, size, characters_in(address, size))


@trusted
def _real_at(address: int) -> float:
    return float_of_bits(word_at(address))


def _optional(tag: int, read: Reader) -> Reader:
    def read_optional(at: int) -> tuple[Any, int]:
        if byte_at(at) == tag:
            return None, at + 1
        return read(at)

    return read_optional


def _in_a_row(readers: Sequence[Reader]) -> Reader:
    """Gives a tuple."""
    if not readers:
        return lambda at: ((), at)
    read_first, read_last = _in_a_row(readers[:-1]), readers[-1]

    def read_all(at: int) -> tuple[Any, int]:
        first, at = read_first(at)
        last, at = read_last(at)
        return (*first, last), at

    return read_all


# Values


def value_reader(kind: ArgumentKind) -> Reader:
    parts = [*map(value_reader, kind.parts)]
    match kind.family:
        case "none" | "optional":
            return _optional(values.NONE, parts[0] if parts else lambda at: _misfit())
        case "number":
            return _number_reader(*(name in kind.names for name in ("bool", "int", "float")))
        case "text":
            return _read_text
        case "tuple":
            return _counted(values.TUPLE, len(parts), _in_a_row(parts), tuple)
        case "row":
            cells, make = [*map(_named, kind.names, parts)], FixedRow.maker(kind.names)
            return _counted(values.DICT, len(parts), _in_a_row(cells), lambda cells: make(*cells))
        case "mixed list":
            make = FixedRow.maker(range(len(parts)))
            return _counted(values.LIST, len(parts), _in_a_row(parts), lambda items: make(*items))
        case "list":
            return _list_reader(*parts)
    return _dict_reader(*parts)


def _number_reader(has_bools: bool, has_ints: bool, has_floats: bool) -> Reader:
    def read_number(at: int) -> tuple[Any, int]:
        tag = byte_at(at)
        if has_ints and tag == values.INT:
            return word_at(at + 1), at + values.NUMBER_BYTES
        if has_floats and tag == values.FLOAT:
            return _real_at(at + 1), at + values.NUMBER_BYTES
        if has_bools and values.FALSE <= tag <= values.TRUE:
            return tag == values.TRUE, at + 1
        return _misfit()

    return read_number


def _header(at: int, tag: int) -> tuple[int, int]:
    _expect(byte_at(at) == tag)
    return uint32_at(at + 1), at + values.HEADER_BYTES


def _read_text(at: int) -> tuple[str, int]:
    size, at = _header(at, values.TEXT)
    return _view(at, size), at + size


def _counted(tag: int, length: int, read_parts: Reader, make: Callable[[Any], Any]) -> Reader:
    def read_counted(at: int) -> tuple[Any, int]:
        count, at = _header(at, tag)
        _expect(count == length)
        parts, at = read_parts(at)
        return make(parts), at

    return read_counted


def _named(name: str, read: Reader) -> Reader:
    def read_named(at: int) -> tuple[Any, int]:
        found, at = _read_text(at)
        _expect(found == name)
        return read(at)

    return read_named


def _list_reader(read_item: Reader) -> Reader:
    def read_list(at: int) -> tuple[Any, int]:
        count, at = _header(at, values.LIST)
        items = []
        for _ in range(count):
            item, at = read_item(at)
            items.append(item)
        return items, at

    return read_list


def _dict_reader(read_key: Reader, read_value: Reader) -> Reader:
    def read_dict(at: int) -> tuple[Any, int]:
        count, at = _header(at, values.DICT)
        mapping = {}
        for _ in range(count):
            key, at = read_key(at)
            mapping[key], at = read_value(at)
        return mapping, at

    return read_dict


# Keys


def key_reader(kind: ArgumentKind) -> Reader:
    """For keys that have no original."""
    parts = [*map(key_reader, kind.parts)]
    match kind.family:
        case "none" | "optional":
            return _optional(keys.NONE, parts[0] if parts else lambda at: _misfit())
        case "number" if "int" in kind.names:
            return _read_int_key
        case "text":
            return _read_text_key
        case "tuple":
            return _tuple_key_reader(_in_a_row(parts))
    return lambda at: _misfit()


@trusted
def _read_int_key(at: int) -> tuple[int, int]:
    _expect(byte_at(at) == keys.NUMBER)
    return keys.read_int(at)


@trusted
def _read_text_key(at: int) -> tuple[str, int]:
    _expect(byte_at(at) == keys.TEXT)
    size = 0
    while byte_at(at + 1 + size):
        size += 1
    owner: Any = new_text(size + 16, 0)
    keys.read_text(at, owner._data)
    return text_in(owner, owner._data, size, characters_in(owner._data, size)), at + size + 2


def _tuple_key_reader(read_items: Reader) -> Reader:
    def read_tuple(at: int) -> tuple[Any, int]:
        _expect(byte_at(at) == keys.TUPLE)
        items, at = read_items(at + 1)
        _expect(byte_at(at) == keys.END)
        return items, at + 1

    return read_tuple


# A group's values


class GroupValues(Sealed):
    """Its purpose is the reader of one value, and its part the address of the state.

    It allows `next`, and then one iteration. Anything more goes to Python, which knows whether it is a
    second pass.
    """


def _iterate(read: Reader, state: int) -> Iterator[Any]:
    _expect(not get(state, IS_TAKEN))
    put(state, IS_TAKEN, 1)
    return _each(read, state, get(state, VALUE), get(state, REPEATS), get(state, RUN), get(state, RUNS_END))


@primitive
def _evict(start: Any) -> Operation:
    """The file keeps the bytes, so a string that is a view of them stays good."""

    def emit(code: Code, address: Any) -> None:
        integer = ir.IntType(32)
        code.call_c("madvise", integer, address, address.type(EVICTED_BYTES), integer(mmap.MADV_DONTNEED))

    return on_words(None, emit, 1)


@trusted
def _run_at(state: int, run: int) -> tuple[int, int, int]:
    """Its value's address, its repeats, and the address of the next run."""
    while 0 < get(state, RESIDENT) <= run - EVICTED_BYTES:
        _evict(get(state, RESIDENT))
        put(state, RESIDENT, get(state, RESIDENT) + EVICTED_BYTES)
    return run + RUN_HEADER, uint32_at(run), run + RUN_HEADER + uint32_at(run + 4)


def _each(read: Reader, state: int, value: int, repeats: int, run: int, end: int) -> Iterator[Any]:
    while repeats or run < end:
        if repeats:
            repeats -= 1
            yield read(value)[0]
        else:
            value, repeats, run = _run_at(state, run)


def _has_next(state: int) -> bool:
    _expect(not get(state, IS_TAKEN))
    while not get(state, REPEATS) and get(state, RUN) < get(state, RUNS_END):
        value, repeats, run = _run_at(state, get(state, RUN))
        put(state, VALUE, value)
        put(state, REPEATS, repeats)
        put(state, RUN, run)
    return get(state, REPEATS) > 0


def _next(read: Reader, state: int) -> Any:
    if not _has_next(state):
        raise StopIteration
    put(state, REPEATS, get(state, REPEATS) - 1)
    return read(get(state, VALUE))[0]


def _next_or_default(read: Reader, state: int, default: Any) -> Any:
    return _next(read, state) if _has_next(state) else default


def _of_values(function: Any, given: Any, *others: Any) -> Operation | None:
    if not isinstance(given, GroupValues):
        return None
    sources = [Fixed(given.purpose), Picked(0, (0,)), *(Picked(1 + at) for at in range(len(others)))]
    return routed(partial(calling, function), dict(enumerate((given, *others))), sources)


rule("getiter", iter)(lambda given: _of_values(_iterate, given))
rule(next)(lambda given: _of_values(_next, given))
rule(next)(lambda given, default: _of_values(_next_or_default, given, default))
rule(operator.contains)(
    lambda given, wanted: calling(scan_for, given, wanted) if isinstance(given, GroupValues) else None
)


@rule(isinstance)
def _is_instance(given: Any, wanted: Any) -> Operation | None:
    """Containers ask this of what they are made from."""
    is_container = isinstance(wanted, Known) and wanted.value in (str, *COLLECTIONS)
    return constant(False) if isinstance(given, GroupValues) and is_container else None


# Columns


def cells_reader(columns: Sequence[ArgumentKind]) -> Callable[[int, int], Any]:
    """Takes the state and a row's number, and gives a tuple."""
    if not columns:
        return lambda state, row: ()
    read_first, read_last = cells_reader(columns[:-1]), _cell_reader(columns[-1], len(columns) - 1)
    return lambda state, row: (*read_first(state, row), read_last(state, row))


def _cell_reader(column: ArgumentKind, place: int) -> Callable[[int, int], Any]:
    if column == UNREADABLE:
        return lambda state, row: unreadable
    read, field = _CELLS[column.names[0]], COLUMNS + COLUMN_WORDS * place

    def read_cell(state: int, row: int) -> Any:
        at, validity = row + get(state, field), get(state, field + 1)
        if validity and not _bit(validity, 0, at):
            return None
        return read(get(state, field + 2), get(state, field + 3), at)

    return read_cell


@trusted
def _bit(bits: int, _: int, at: int) -> bool:
    return byte_at(bits + (at >> 3)) >> (at & 7) & 1 != 0


def _integer_cell(size: int, *, is_signed: bool) -> Callable[[int, int, int], int]:
    spare = 64 - 8 * size

    @trusted
    def read_integer(numbers: int, _: int, at: int) -> int:
        number = 0
        for byte in range(size):
            number |= byte_at(numbers + size * at + byte) << 8 * byte
        return number << spare >> spare if is_signed else number

    return read_integer


_CELLS: dict[str, Callable[[int, int, int], Any]] = {
    "bool": _bit,
    "double": lambda numbers, _, at: _real_at(numbers + 8 * at),
    "string": lambda ends, data, at: _view(
        data + uint32_at(ends + 4 * at), uint32_at(ends + 4 * at + 4) - uint32_at(ends + 4 * at)
    ),
    "large_string": lambda ends, data, at: _view(
        data + word_at(ends + 8 * at), word_at(ends + 8 * at + 8) - word_at(ends + 8 * at)
    ),
    **{f"int{8 * size}": _integer_cell(size, is_signed=True) for size in (1, 2, 4, 8)},
    **{f"uint{8 * size}": _integer_cell(size, is_signed=False) for size in (1, 2, 4)},
}
