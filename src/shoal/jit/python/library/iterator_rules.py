"""`itertools`, `functools` and `operator`. A tuple whose length is a constant has a type for each item."""

import functools
import itertools
import operator
from functools import cache, partial
from typing import Any

from numba import types

from shoal.jit.python.calls import when_starred
from shoal.jit.python.iteration import SEQUENCES, item_type
from shoal.jit.python.library import iterators
from shoal.jit.python.library.definitions import listed, stand_in, writer
from shoal.jit.python.routing import Fixed, Picked, as_given, by_key, routed
from shoal.jit.python.rules import Operation, calling, constant, resolve, rule
from shoal.jit.python.value_types import (
    Keywords,
    Known,
    TextLiteral,
    is_flavour,
    is_iterator,
    is_text,
    is_tuple,
)

#: A longer tuple is made as one of any length.
_LONGEST_FIXED = 8
_written = writer(globals())

stand_in(
    iterators,
    itertools,
    "count repeat cycle accumulate pairwise takewhile dropwhile filterfalse starmap compress groupby",
)


def _fixed_length(length: Any) -> int | None:
    is_fixed = isinstance(length, types.IntegerLiteral) and 0 <= length.literal_value <= _LONGEST_FIXED
    return length.literal_value if is_fixed else None


@rule(itertools.islice)
def _slice(items: Any, *limits: Any) -> Operation:
    return calling(iterators.islice if limits[1:] else iterators.islice_to, items, *limits)


@rule(functools.reduce)
def _reduce(function: Any, items: Any, *first: Any) -> Operation:
    return calling(iterators.reduce_from if first else iterators.reduce, function, items, *first)


@rule(itertools.chain)
def _chain(*iterables: Any) -> Operation:
    chained = "()"
    for at in range(len(iterables)):
        chained = f"iterators.chain_two({chained}, items{at})" if at else "items0"
    return calling(_written(listed("items{}", len(iterables)), f"iter({chained})"), *iterables)


def _on_second(function: Any, *operands: Any) -> Operation:
    return routed(partial(calling, function), by_key(operands, {}), [Picked(1)])


@rule(".from_iterable")
def _flatten(cls: Any, iterables: Any) -> Operation | None:
    return _on_second(iterators.from_iterable, cls, iterables) if cls == Known(itertools.chain) else None


@rule("call_starred")
def _of_any_number(callee: Any, iterables: Any, keywords: Any) -> Operation | None:
    own: dict[Any, Any] = {
        itertools.chain: iterators.from_iterable,
        itertools.product: iterators.product_of_any_number,
    }
    if callee == Known(zip) and isinstance(item_type(iterables), SEQUENCES):
        own[zip] = iterators.columns
    function = isinstance(callee, Known) and keywords == Keywords(()) and own.get(callee.value)
    return _on_second(function, callee, iterables, keywords) if function else None


when_starred(zip, iterators.zip_any_number)
when_starred(itertools.zip_longest, iterators.zip_longest_any_number)
rule(iter)(lambda function, sentinel: calling(iterators.until, function, sentinel))
rule(".__next__")(lambda source: resolve(next, source) if is_iterator(source) else None)
rule(operator.truth)(partial(resolve, bool))
rule(operator.countOf)(partial(calling, iterators.count_of))


@rule(operator.getitem)
def _slice_range(numbers: Any, place: Any) -> Operation | None:
    fits = isinstance(numbers, types.RangeType) and isinstance(place, types.SliceType)
    return calling(iterators.part_of_range, numbers, place) if fits else None


def _concatenate(function: Any, left: Any, right: Any) -> Operation | None:
    is_sequence = is_flavour(left, list) or is_tuple(left) or is_text(left)
    return resolve(function, left, right) if is_sequence else None


rule(operator.concat)(partial(_concatenate, operator.add))
rule(operator.iconcat)(partial(_concatenate, operator.iadd))


@rule("unzip")
def _unzip(callee: Any, rows: Any, keywords: Any) -> Operation:
    """`zip(*rows)`, for a statement that unpacks it. Rows of one length need no check for `strict`."""
    is_fixed = not isinstance(rows, types.BaseTuple) and isinstance(row := item_type(rows), types.BaseTuple)
    if not is_fixed or set(keywords.purpose) - {"strict"}:
        return resolve("call_starred", callee, rows, keywords)
    columns = listed("tuple([row[{}] for row in rows])", len(row))
    unzip = _written("rows", f"(lambda rows: ({columns}))(iterators.rows_to_unzip(rows))")
    return _on_second(unzip, callee, rows, keywords)


@rule(itertools.zip_longest)
def _zip_longest(*iterables: Any, **named: Any) -> Operation:
    count = len(iterables)
    columns = listed("iterators.padded_out(items{}, fillvalue, unfinished)", count)
    source = f"(lambda unfinished: zip({columns}))([{count}])"
    return calling(_written(f"{listed('items{}', count)}*, fillvalue=None", source), *iterables, **named)


@rule(itertools.product)
def _product(*iterables: Any, **named: Any) -> Operation:
    count, repeat = len(iterables), _fixed_length(named["repeat"]) if "repeat" in named else 1
    pools = f"({listed('list(items{})', count)})"
    source = f"iterators.product_of_any_number({pools}, repeat)"
    if repeat and count:
        loops = "".join(f" for item{at} in pools[{at % count}]" for at in range(count * repeat))
        source = f"(lambda pools: (({listed('item{}', count * repeat)}){loops}))({pools})"
    return calling(_written(f"{listed('items{}', count)}*, repeat=1", source), *iterables, **named)


def _select(places: Any, *operands: Any, **named: Any) -> Operation:
    positional, keywords = as_given(given := by_key(operands, named))
    length = _fixed_length(given.get(1, named.get("r")))
    pick: Any = iterators.pick_any_number
    if length is not None:
        pick = _written("pool, chosen", f"({listed('pool[chosen[{}]]', length)})")
    sources = [Fixed(places), Fixed(pick), *positional]
    return routed(partial(calling, iterators.selections), given, sources, keywords)


for _name in ("combinations", "combinations_with_replacement", "permutations"):
    rule(getattr(itertools, _name))(partial(_select, getattr(iterators, _name)))


def _partial(function: Any, /, *first: Any, **named: Any) -> Any:
    return lambda *rest, **more: function(*first, *rest, **named, **more)


def _item_getter(key: Any, /) -> Any:
    return lambda items: items[key]


@cache
def _getter(cls: type, keys: tuple[Any, ...]) -> Any:
    """The keys stay constants, so that they can pick from a tuple whose items differ in type."""
    picks = [f"it[{key!r}]" if cls is operator.itemgetter else f"it.{key}" for key in keys]
    return _written("it", ", ".join(picks))


def _can_get(cls: type, keys: Any) -> bool:
    if cls is operator.itemgetter:
        return bool(keys) and all(type(key) in (int, str) for key in keys)
    return bool(keys) and all(type(key) is str and all(map(str.isidentifier, key.split("."))) for key in keys)


def _make_getter(cls: type, *keys: Any) -> Operation | None:
    values = tuple(
        it.literal_value if isinstance(it, types.IntegerLiteral | TextLiteral) else None for it in keys
    )
    if _can_get(cls, values):
        return constant(_getter(cls, values))
    return calling(_item_getter, *keys) if cls is operator.itemgetter and len(keys) == 1 else None


def _method_caller(name: str, /, *operands: Any, **named: Any) -> Any:
    return lambda owner: getattr(owner, name)(*operands, **named)


rule(operator.methodcaller)(partial(calling, _method_caller))
rule(partial)(partial(calling, _partial))
for _class in (operator.itemgetter, operator.attrgetter):
    rule(_class)(partial(_make_getter, _class))


@rule()
def _made_outside(callee: Any, /, *operands: Any, **named: Any) -> Operation | None:
    """A getter or a partial function that is a global."""
    cls: Any = type(callee)
    if cls is partial:
        positional, keywords = as_given(given := by_key(operands, named))
        keywords = {name: Fixed(it) for name, it in callee.keywords.items()} | keywords
        return routed(partial(resolve, callee.func), given, [*map(Fixed, callee.args), *positional], keywords)
    if cls in (operator.itemgetter, operator.attrgetter) and _can_get(cls, keys := callee.__reduce__()[1]):
        return calling(_getter(cls, keys), *operands, **named)
    return None
