"""A stable sort: short runs by insertion, and then merges."""

from typing import Any

from shoal.jit.python.comparisons import check_orderable
from shoal.jit.python.heap import check_changeable, item_at, set_item
from shoal.jit.python.lists import make_writable
from shoal.jit.python.rules import Operation, calling, rarely, rule
from shoal.jit.python.value_types import is_flavour, is_text

_RUN = 16


def _sorted(items: Any, /, *, key: Any = None, reverse: bool = False) -> Any:
    listed = list(items)
    listed.sort(key=key, reverse=reverse)
    return listed


def _sort(items: Any, /, *, key: Any = None, reverse: bool = False) -> None:
    make_writable(items)
    if key is None:
        _sort_either_way(items, _itself, reverse)
    else:
        entries = [(key(item), item) for item in items]
        _sort_either_way(entries, _first, reverse)
        for position in range(min(len(items), len(entries))):
            set_item(items, position, item_at(entries, position)[1])


def _sort_either_way(items: Any, key: Any, reverse: bool) -> None:
    if reverse:
        items.reverse()
    _sort_stably(items, key)
    if reverse:
        items.reverse()


def _itself(item: Any) -> Any:
    return item


def _first(entry: Any) -> Any:
    return entry[0]


@rarely
def _sort_stably(items: Any, key: Any) -> None:
    count = len(items)
    if count < 2:
        return
    for position in range(count):
        item, place = item_at(items, position), position
        check_orderable(key(item))
        while place % _RUN and key(item) < key(item_at(items, place - 1)):
            set_item(items, place, item_at(items, place - 1))
            place -= 1
        set_item(items, place, item)
    width = _RUN
    while width < count:
        for start in range(0, count - width, 2 * width):
            right, stop = start + width, min(start + 2 * width, count)
            if not key(item_at(items, right)) < key(item_at(items, right - 1)):
                continue
            # Only the left run is copied, since the merge never overtakes the right one.
            run, left, position = items[start:right], 0, start
            while left < width:
                if right < stop and key(item_at(items, right)) < key(item_at(run, left)):
                    set_item(items, position, item_at(items, right))
                    right += 1
                else:
                    set_item(items, position, item_at(run, left))
                    left += 1
                position += 1
        width *= 2


@rule(sorted)
def _sorted_rule(items: Any, /, **named: Any) -> Operation | None:
    return None if is_text(items) and not named else calling(_sorted, items, **named)


@rule(".sort")
def _sort_rule(items: Any, /, **named: Any) -> Operation | None:
    return calling(_sort, items, **named) if is_flavour(items, list) and check_changeable(items) else None
