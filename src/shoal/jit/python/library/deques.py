"""What a `deque` does that a list does not.

Its `_limit` is `maxlen` plus one, or zero if it has none. An iterator sees a change by its `_additions`.
"""

from collections import deque
from collections.abc import Iterator
from operator import index
from typing import Any

from shoal.jit.python import lists
from shoal.jit.python.heap import item_at, relabelled


def made(iterable: Any = (), maxlen: int | None = None) -> Any:
    queue = relabelled([], deque)
    if maxlen is not None:
        if maxlen < 0:
            raise ValueError("maxlen must be non-negative")
        queue._limit = index(maxlen) + 1
    for item in iterable:
        queue.append(item)
    return queue


def max_length(queue: Any, _: str) -> int | None:
    return queue._limit - 1 if queue._limit else None


def copy(queue: Any) -> Any:
    return made(queue, queue.maxlen)


def add(left: Any, right: Any) -> Any:
    both = copy(left)
    both.extend(right)
    return both


def append(queue: Any, item: Any) -> None:
    lists.append(queue, item)
    queue._additions += 1
    if len(queue) == queue._limit:
        popleft(queue)


def appendleft(queue: Any, item: Any) -> None:
    lists.insert(queue, 0, item)
    queue._additions += 1
    if len(queue) == queue._limit:
        queue.pop()


def insert(queue: Any, place: int, item: Any) -> None:
    if len(queue) + 1 == queue._limit:
        raise IndexError("deque already at its maximum size")
    lists.insert(queue, place, item)
    queue._additions += 1


def popleft(queue: Any) -> Any:
    return lists.pop(queue, 0)


def extend(queue: Any, items: Any, /) -> None:
    for item in list(items) if isinstance(items, deque) else items:  # they may be one deque
        queue.append(item)


def extendleft(queue: Any, items: Any, /) -> None:
    for item in list(items) if isinstance(items, deque) else items:
        queue.appendleft(item)


def rotate(queue: Any, count: int = 1, /) -> None:
    steps = index(count) % max(len(queue), 1)
    if steps <= len(queue) // 2:
        for _ in range(steps):
            queue.appendleft(queue.pop())
    else:
        for _ in range(len(queue) - steps):
            queue.append(popleft(queue))


def iterate(queue: Any) -> Iterator[Any]:
    return _items(queue, queue._additions, len(queue))


def _items(queue: Any, additions: int, length: int) -> Iterator[Any]:
    for position in range(length + 1):
        if queue._additions != additions or len(queue) != length:
            raise RuntimeError("deque mutated during iteration")
        if position < length:
            yield item_at(queue, position)
