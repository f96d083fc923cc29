"""`itertools`, and `functools.reduce`. Each reads no further into its source than Python's does."""

from collections.abc import Iterator
from operator import index
from typing import Any

from shoal.jit.python.comparisons import same
from shoal.jit.python.heap import item_at
from shoal.jit.python.library.heaps import keyed


def chain_two(first: Any, second: Any) -> Iterator[Any]:
    yield from first
    yield from second


def from_iterable(iterables: Any, /) -> Iterator[Any]:
    return (item for items in iterables for item in items)


def count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    number = start + 0 if isinstance(step, int) and step == 1 else start  # Python counts from 1, not True
    while True:
        yield number
        number = number + step


def repeat(object: Any, times: int | None = None) -> Iterator[Any]:
    if times is None:
        while True:
            yield object
    else:
        for _ in range(times):
            yield object


def cycle(items: Any, /) -> Iterator[Any]:
    seen = []
    for item in items:
        seen.append(item)
        yield item
    while seen:
        for item in seen:
            yield item


def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    items = iter(iterable) if initial is None else chain_two((initial,), iterable)
    for total in items:
        yield total
        for item in items:
            total = total + item if func is None else func(total, item)
            yield total
        break


def reduce_from(function: Any, items: Any, total: Any, /) -> Any:
    for item in items:
        total = function(total, item)
    return total


def reduce(function: Any, iterable: Any, /) -> Any:
    items = iter(iterable)
    for first in items:
        return reduce_from(function, items, first)
    raise TypeError("reduce() of empty iterable with no initial value")


def islice_to(items: Any, stop: int | None, /) -> Iterator[Any]:
    return islice(items, 0, stop)


def islice(items: Any, start: int | None, stop: int | None, step: int | None = None, /) -> Iterator[Any]:
    first, stride = 0 if start is None else index(start), 1 if step is None else index(step)
    if first < 0 or stride < 1 or (stop is not None and stop < 0):
        raise ValueError("the limits of islice() must not be negative, and its step must be positive")
    return _every(items, first, -1 if stop is None else max(index(stop), first), stride)


def _every(items: Any, wanted: int, stop: int, step: int) -> Iterator[Any]:
    position = 0
    if stop:
        for item in items:
            if position == wanted:
                yield item
                wanted += step
            position += 1
            if position == stop:
                break


def pairwise(iterable: Any, /) -> Iterator[Any]:
    items = iter(iterable)
    for last in items:
        for item in items:
            yield last, item
            last = item
        break


def takewhile(test: Any, items: Any, /) -> Iterator[Any]:
    for item in items:
        if not test(item):
            break
        yield item


def dropwhile(test: Any, items: Any, /) -> Iterator[Any]:
    has_begun = False
    for item in items:
        if has_begun or not test(item):
            has_begun = True
            yield item


def filterfalse(test: Any, items: Any, /) -> Iterator[Any]:
    return (item for item in items if not (item if test is None else test(item)))


def starmap(function: Any, items: Any, /) -> Iterator[Any]:
    return (function(*item) for item in items)


def compress(data: Any, selectors: Any) -> Iterator[Any]:
    return (item for item, is_kept in zip(data, selectors) if is_kept)  # noqa: B905


def _looks_ahead(ahead: list[Any], entries: Any) -> bool:
    if not ahead:
        for entry in entries:
            ahead.append(entry)
            break
    return bool(ahead)


def groupby(iterable: Any, key: Any = None) -> Iterator[Any]:
    entries, turn = keyed(iterable, key), [0]
    ahead = list(islice_to(entries, 1))
    while ahead:
        wanted = ahead[0][0]
        yield wanted, _group(wanted, ahead, entries, turn, turn[0])
        turn[0] += 1
        while _looks_ahead(ahead, entries) and same(wanted, ahead[0][0]):
            ahead.pop()


def _group(wanted: Any, ahead: list[Any], entries: Any, turn: list[int], own_turn: int) -> Iterator[Any]:
    while turn[0] == own_turn and _looks_ahead(ahead, entries) and same(wanted, ahead[0][0]):
        yield ahead.pop()[1]


def padded_out(items: Any, fill: Any, unfinished: list[int]) -> Iterator[Any]:
    """One column of `zip_longest`. The last column to finish stops them all."""
    yield from items
    unfinished[0] -= 1
    while unfinished[0]:
        yield fill


def selections(places: Any, pick: Any, iterable: Any, r: int | None = None) -> Iterator[Any]:
    """`places` yields lists of positions among the items, and `pick` makes a tuple of each."""
    pool = list(iterable)
    length = len(pool) if r is None else index(r)
    if length < 0:
        raise ValueError("the number of items to select must not be negative")
    return (pick(pool, chosen) for chosen in places(len(pool), length))


def pick_any_number(pool: list[Any], chosen: list[int]) -> tuple[Any, ...]:
    return tuple([pool[place] for place in chosen])


def _ascending(total: int, size: int, gap: int) -> Iterator[list[int]]:
    """Each position is at least `gap` above the one before."""
    chosen = [place * gap for place in range(size)]
    if size and chosen[-1] >= total:
        return
    while True:
        yield chosen
        place = size - 1
        while place >= 0 and chosen[place] == total - 1 - (size - 1 - place) * gap:
            place -= 1
        if place < 0:
            return
        chosen[place] += 1
        for later in range(place + 1, size):
            chosen[later] = chosen[later - 1] + gap


def combinations(total: int, size: int) -> Iterator[list[int]]:
    return _ascending(total, size, 1)


def combinations_with_replacement(total: int, size: int) -> Iterator[list[int]]:
    return _ascending(total, size, 0)


def permutations(total: int, size: int) -> Iterator[list[int]]:
    """A depth-first search, in which -1 is a place that is still open."""
    chosen, is_taken = [-1] * size, [False] * total
    depth = -1 if size > total else 0
    while depth >= 0:
        if depth == size:
            yield chosen
            depth -= 1
            continue
        position = chosen[depth] + 1
        if position:
            is_taken[position - 1] = False
        while position < total and is_taken[position]:
            position += 1
        if position < total:
            chosen[depth], is_taken[position] = position, True
            depth += 1
        else:
            chosen[depth] = -1
            depth -= 1


def columns(iterable: Any) -> Iterator[Any]:
    """`zip(*rows)`, of sequences."""
    rows = list(iterable)
    width = min([len(row) for row in rows], default=0)
    return (tuple([item_at(row, place) for row in rows]) for place in range(width))


def zip_any_number(iterables: Any, *, strict: bool = False) -> Iterator[Any]:
    return _in_step([iter(it) for it in list(iterables)], strict)


def _in_step(sources: list[Any], strict: bool) -> Iterator[Any]:
    while sources:
        row = []
        for place, source in enumerate(sources):
            for item in source:
                row.append(item)
                break
            if len(row) == place:
                if strict and (place or any(True for other in sources[1:] for _ in other)):
                    raise ValueError("the arguments of zip() differ in length")
                return
        yield tuple(row)


def zip_longest_any_number(iterables: Any, *, fillvalue: Any = None) -> Iterator[Any]:
    sources = [iter(it) for it in list(iterables)]
    unfinished = [len(sources)]
    return _in_step([padded_out(source, fillvalue, unfinished) for source in sources], False)


def until(function: Any, sentinel: Any, /) -> Iterator[Any]:
    """`iter(function, sentinel)`."""
    while True:
        try:
            item = function()
        except StopIteration:
            return
        if item in (sentinel,):
            return
        yield item


def count_of(items: Any, wanted: Any, /) -> int:
    return list(items).count(wanted)


def part_of_range(numbers: range, place: slice) -> range:
    size, step = len(numbers), place._step  # type: ignore[attr-defined]
    start, stop = _clipped(place._start, size, step), _clipped(place._stop, size, step)  # type: ignore[attr-defined]
    first = numbers.start
    return range(first + start * numbers.step, first + stop * numbers.step, step * numbers.step)


def _clipped(limit: int, size: int, step: int) -> int:
    lowest = -1 if step < 0 else 0
    return max(limit + size, lowest) if limit < 0 else min(limit, size + lowest)


def rows_to_unzip(iterable: Any) -> list[Any]:
    """Without rows, `zip(*rows)` gives no columns."""
    rows = list(iterable)
    if not rows:
        raise ValueError("the wrong number of values to unpack")
    return rows


def product_of_any_number(iterables: Any, repeat: int = 1) -> Iterator[Any]:
    if repeat < 0:
        raise ValueError("repeat argument cannot be negative")
    return _odometer([list(items) for items in iterables] * repeat)


def _odometer(pools: list[list[Any]]) -> Iterator[Any]:
    chosen, place = [0] * len(pools), 0 if all(pools) else -1
    while place >= 0:
        yield tuple([pool[position] for pool, position in zip(pools, chosen)])  # noqa: B905
        place = len(pools) - 1
        while place >= 0 and chosen[place] == len(pools[place]) - 1:
            chosen[place] = 0
            place -= 1
        if place >= 0:
            chosen[place] += 1
