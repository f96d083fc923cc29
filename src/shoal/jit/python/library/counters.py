"""What a `Counter` does that a dict does not."""

from collections import Counter
from collections.abc import Iterator
from heapq import nlargest
from typing import Any

from shoal.jit.python.dicts import empty_dict, rebuild
from shoal.jit.python.heap import primitive
from shoal.jit.python.rules import constant
from shoal.jit.python.value_types import is_list

#: A Counter of a list starts with room for its items, within these limits.
_FEW, _MANY = 8, 32
_is_list = primitive(lambda items: constant(is_list(items)))


def counted(items: Any = None, /) -> Any:
    counts = empty_dict(None, Counter)
    if _is_list(items) and len(items) >= _FEW:
        rebuild(counts, min(len(items), _MANY))
    if items is not None:
        update(counts, items)
    return counts


def update(counts: Any, items: Any, /) -> None:
    if isinstance(items, dict):
        was_empty = not counts  # then the counts are taken as they are
        for item, count in items.items():
            counts[item] = count if was_empty else count + counts[item]
    else:
        for item in items:
            counts[item] += 1


def subtract(counts: Any, items: Any, /) -> None:
    if isinstance(items, dict):
        for item, count in items.items():
            counts[item] -= count
    else:
        for item in items:
            counts[item] -= 1


def total(counts: Any) -> Any:
    return sum(counts.values())


def _count_of(entry: Any) -> Any:
    return entry[1]


def most_common(counts: Any, n: int | None = None) -> list[Any]:
    if n is not None and n == 1 and counts:
        return [max(counts.items(), key=_count_of)]
    return nlargest(len(counts) if n is None else n, counts.items(), _count_of)


def elements(counts: Any) -> Iterator[Any]:
    return (item for item, count in counts.items() for _ in range(count))


def _positive(entries: Any) -> Any:
    counts: Any = Counter()
    for item, count in entries:
        if count > 0:
            counts[item] = count
    return counts


def pos(counts: Any) -> Any:
    return _positive(counts.items())


def neg(counts: Any) -> Any:
    return _positive((item, 0 - count) for item, count in counts.items())


def _combined(combine: Any, left: Any, right: Any) -> Any:
    counts = _positive((item, combine(count, right[item])) for item, count in left.items())
    for item, count in right.items():
        if item not in left and combine(0, count) > 0:
            counts[item] = combine(0, count)
    return counts


def add(left: Any, right: Any) -> Any:
    return _combined(lambda first, second: first + second, left, right)


def sub(left: Any, right: Any) -> Any:
    return _combined(lambda first, second: first - second, left, right)


def or_(left: Any, right: Any) -> Any:
    return _combined(max, left, right)


def and_(left: Any, right: Any) -> Any:
    return _positive((item, min(right[item], count)) for item, count in left.items())


def _keep_positive(counts: Any) -> Any:
    for item in [item for item, count in counts.items() if not count > 0]:
        del counts[item]
    return counts


def iadd(counts: Any, others: Any) -> Any:
    for item, count in others.items():
        counts[item] += count
    return _keep_positive(counts)


def isub(counts: Any, others: Any) -> Any:
    for item, count in others.items():
        counts[item] -= count
    return _keep_positive(counts)


def ior(counts: Any, others: Any) -> Any:
    for item, count in others.items():
        if count > counts[item]:
            counts[item] = count
    return _keep_positive(counts)


def iand(counts: Any, others: Any) -> Any:
    for item, count in counts.items():
        if others[item] < count:
            counts[item] = others[item]
    return _keep_positive(counts)


def le(left: Any, right: Any) -> bool:
    return all(left[item] <= right[item] for item in left) and all(
        left[item] <= right[item] for item in right
    )


def ge(left: Any, right: Any) -> bool:
    return le(right, left)


def eq(left: Any, right: Any) -> bool:
    """A missing item counts as zero."""
    return le(left, right) and le(right, left)


def ne(left: Any, right: Any) -> bool:
    return not eq(left, right)


def lt(left: Any, right: Any) -> bool:
    return le(left, right) and not le(right, left)


def gt(left: Any, right: Any) -> bool:
    return lt(right, left)
