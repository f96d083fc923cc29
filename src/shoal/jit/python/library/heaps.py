"""`heapq` and `bisect`. A heap's items lie in the list where Python's would."""

from collections.abc import Iterator
from itertools import islice
from operator import index, lt
from typing import Any


def _rise(heap: list[Any], item: Any, place: int, top: int, precedes: Any = lt) -> None:
    while place > top:
        parent = (place - 1) >> 1
        if not precedes(item, heap[parent]):
            break
        heap[place] = heap[parent]
        place = parent
    heap[place] = item


def _sink(heap: list[Any], item: Any, top: int, precedes: Any = lt) -> None:
    """The gap goes down to a leaf, and the item rises from there (Floyd's method)."""
    place, child = top, 2 * top + 1
    while child < len(heap):
        if child + 1 < len(heap) and not precedes(heap[child], heap[child + 1]):
            child += 1
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    _rise(heap, item, place, top, precedes)


def heappush(heap: list[Any], item: Any, /) -> None:
    heap.append(item)
    _rise(heap, heap[-1], len(heap) - 1, 0)


def heappop(heap: list[Any], /) -> Any:
    last = heap.pop()
    return heapreplace(heap, last) if heap else last


def heapreplace(heap: list[Any], item: Any, /) -> Any:
    least = heap[0]
    _sink(heap, item, 0)
    return least


def heappushpop(heap: list[Any], item: Any, /) -> Any:
    return heapreplace(heap, item) if heap and heap[0] < item else item


def heapify(heap: list[Any], /) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, heap[top], top)


def _first_in_order(count: int, items: Any, key: Any, reverse: bool) -> list[Any]:
    """It sorts whenever it holds twice the count, so that a long stream needs little memory."""
    kept = []
    if count > 0:
        for item in items:
            kept.append((_key_of(item, key), item))
            if len(kept) // 2 > count + 16:
                kept.sort(key=_first, reverse=reverse)
                del kept[count:]
        kept.sort(key=_first, reverse=reverse)
    return [entry[1] for entry in kept[:count]]


def _first(entry: Any) -> Any:
    return entry[0]


def nsmallest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return _first_in_order(index(n), iterable, key, False)


def nlargest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return _first_in_order(index(n), iterable, key, True)


def _key_of(item: Any, key: Any) -> Any:
    return item if key is None else key(item)


def keyed(items: Any, key: Any) -> Iterator[tuple[Any, Any]]:
    for item in items:
        yield _key_of(item, key), item


def merge_two(first: Any, second: Any, key: Any = None, reverse: bool = False) -> Iterator[Any]:
    others = keyed(second, key)
    ahead = list(islice(others, 1))
    for rank, item in keyed(first, key):
        while ahead and (rank < ahead[0][0] if reverse else ahead[0][0] < rank):
            yield ahead.pop()[1]
            ahead.extend(islice(others, 1))
        yield item
    for entry in ahead:
        yield entry[1]
    for entry in others:
        yield entry[1]


def merge_any_number(iterables: Any, *, key: Any = None, reverse: bool = False) -> Iterator[Any]:
    return _merged(list(iterables), key, reverse)


def _merged(iterables: list[Any], key: Any, reverse: bool) -> Iterator[Any]:
    """The heap is Python's, so that ties fall the same way. `heads` has the next item of each iterator."""

    def precedes(first: Any, second: Any) -> Any:
        return second < first if reverse else first < second

    direction = -1 if reverse else 1
    heap: list[Any] = []
    heads, iterators = [], []
    for items in iterables:
        iterators.append(iter(items))
        for item in iterators[-1]:
            heap.append((_key_of(item, key), len(heap) * direction))
            heads.append(item)
            break
        else:
            iterators.pop()
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, heap[top], top, precedes)
    while len(heap) > 1:
        at = heap[0][1] * direction
        yield heads[at]
        for item in iterators[at]:
            heads[at] = item
            entry = _key_of(item, key), at * direction
            break
        else:
            entry = heap.pop()
        _sink(heap, entry, 0, precedes)
    if heap:
        at = heap[0][1] * direction
        yield heads[at]
        yield from iterators[at]


def _limits(items: Any, low: int, high: int | None) -> tuple[int, int]:
    if low < 0:
        raise ValueError("lo must be non-negative")
    return index(low), len(items) if high is None or high == -1 else index(high)


def bisect_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    low, high = _limits(a, lo, hi)
    while low < high:
        middle = low + ((high - low) >> 1)
        if _key_of(a[middle], key) < x:
            low = middle + 1
        else:
            high = middle
    return low


def bisect_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    low, high = _limits(a, lo, hi)
    while low < high:
        middle = low + ((high - low) >> 1)
        if x < _key_of(a[middle], key):
            high = middle
        else:
            low = middle + 1
    return low


def insort_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    a.insert(bisect_left(a, _key_of(x, key), lo, hi, key=key), x)


def insort_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    a.insert(bisect_right(a, _key_of(x, key), lo, hi, key=key), x)
