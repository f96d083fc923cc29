"""A stable counting sort, as three steps that a kernel inlines around its own keys and items.

`cursors` starts with a zero for each key. Call `count_key` for each item, `start_cursors` once,
and `next_place` for each item again. Each cursor then stands at the end of its key's items. So if `cursors`
is `starts[1:]`, the items of key k lie from `starts[k]` to `starts[k + 1]`.
"""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from shoal.jit.intrinsics import to_word
from shoal.jit.kernel import inline, kernel
from shoal.jit.signatures import Int64s

_Key = TypeVar("_Key", np.uint8, np.uint16, np.uint32, np.int64)


@inline
def count_key(cursors: np.ndarray, key: Any) -> None:
    cursors[to_word(key)] += 1  # an unsigned index is not checked for counting from the end


@inline
def start_cursors(cursors: np.ndarray, first: int) -> None:
    """Turn the counts into the place of each key's first item. The lowest key's is `first`."""
    for key in range(len(cursors)):
        cursors[key], first = first, first + cursors[key]


@inline
def next_place(cursors: np.ndarray, key: Any) -> Any:
    """Where the next item with this key goes, as an unsigned index."""
    place = cursors[to_word(key)]
    cursors[to_word(key)] = place + 1
    return to_word(place)


def sort_by_key(keys: np.ndarray, key_count: int, more: np.ndarray | None = None) -> tuple[Int64s, Int64s]:
    """The positions of `keys`, which are below `key_count`, in stable order, and where each key's start.

    The starts end with the total. A position is also listed under its key in `more`, if that is another.
    """
    starts = np.zeros(key_count + 1, np.int64)
    order = np.empty(len(keys) * (1 if more is None else 2), np.int64)
    _sort(keys, keys[:0] if more is None else more, starts[1:], order)
    return order[: starts[-1]], starts


@kernel
def _sort(keys: NDArray[_Key], more: NDArray[_Key], cursors: Int64s, order: Int64s) -> None:
    for position in range(len(keys)):
        count_key(cursors, keys[position])
        if len(more) and more[position] != keys[position]:
            count_key(cursors, more[position])
    start_cursors(cursors, 0)
    for position in range(len(keys)):
        order[next_place(cursors, keys[position])] = position
        if len(more) and more[position] != keys[position]:
            order[next_place(cursors, more[position])] = position
