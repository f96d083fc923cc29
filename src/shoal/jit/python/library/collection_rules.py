"""`collections`, `heapq` and `bisect`."""

import bisect
import heapq
import operator
from collections import Counter, deque
from functools import partial
from typing import Any

from numba import types

from shoal.jit.python.calls import when_starred
from shoal.jit.python.heap import check_changeable
from shoal.jit.python.library import counters, deques, heaps
from shoal.jit.python.library.definitions import listed, stand_in, writer
from shoal.jit.python.lists import storing
from shoal.jit.python.rules import Operation, calling, resolve, rule
from shoal.jit.python.tuples import is_inherited
from shoal.jit.python.value_types import Collection, Dict, TextLiteral, is_flavour

_written = writer(globals())

stand_in(heaps, heapq, "heappush heappop heapify heapreplace heappushpop nsmallest nlargest")
stand_in(heaps, bisect, "bisect_left bisect_right insort_left insort_right")
when_starred(heapq.merge, heaps.merge_any_number)


@rule(heapq.merge)
def _merge(*iterables: Any, **named: Any) -> Operation:
    merged = "()"
    for at in range(len(iterables)):
        merged = f"heaps.merge_two({merged}, items{at}, key, reverse)" if at else "items0"
    parameters = f"{listed('items{}', len(iterables))}*, key=None, reverse=False"
    return calling(_written(parameters, f"iter({merged})"), *iterables, **named)


def _method(flavour: type, find: Any, changes: bool, owner: Any, /, *operands: Any, **named: Any) -> Any:
    is_own = is_flavour(owner, flavour) and (not changes or check_changeable(owner))
    return find(owner, *operands, **named) if is_own else None


def _operator(flavour: type, function: Any, *operands: Any) -> Operation | None:
    return calling(function, *operands) if all(is_flavour(it, flavour) for it in operands) else None


def _special_method(function: Any, owner: Any, key: Any) -> Operation | None:
    return resolve(function, owner, key) if isinstance(owner, Collection) else None


def _define(flavour: type, module: Any, names: str, how: Any = calling, *, changes: bool = False) -> None:
    for name in names.split():
        rule(f".{name}")(partial(_method, flavour, partial(how, getattr(module, name)), changes))


def _by_keywords(cls: type, /, **named: Any) -> Operation | None:
    """As in `dict(a=1)`."""
    pairs = listed("{0!r}: {0}", named)
    source = f"{{{pairs}}}" if cls is dict else f"counters.counted({{{pairs}}})"
    return calling(_written(listed("{}", named), source), **named) if named else None


def _with_keywords(source: str, mapping: Any, /, **named: Any) -> Operation | None:
    """As in `dict(other, a=1)`. `source` has a place for the dict of the keywords."""
    if not named or not isinstance(mapping, Dict) or "_mapping" in named:
        return None
    pairs = listed("{0!r}: {0}", named)
    return calling(_written(f"_mapping, {listed('{}', named)}", source % f"{{{pairs}}}"), mapping, **named)


@rule("._asdict")
def _as_dict(record: Any) -> Operation | None:
    if not isinstance(record, types.BaseNamedTuple) or not is_inherited(record.instance_class, "_asdict"):
        return None
    return calling(_written("it", f"{{{listed('{0!r}: it.{0}', record.fields)}}}"), record)


rule(dict)(partial(_with_keywords, "{**_mapping, **%s}"))
rule(".update")(partial(_with_keywords, "_mapping.update(%s)"))
rule(Counter)(lambda *items: calling(counters.counted, *items))
rule(Counter)(partial(_by_keywords, Counter))
rule(dict)(partial(_by_keywords, dict))
_define(Counter, counters, "total most_common elements")
_define(Counter, counters, "update subtract", changes=True)
for _name in "pos neg add sub or_ and_ iadd isub ior iand lt le eq ne ge gt".split():  # noqa: SIM905
    rule(getattr(operator, _name))(partial(_operator, Counter, getattr(counters, _name)))

for _function in (operator.getitem, operator.contains):  # as in `key=scores.__getitem__`
    rule(f".__{_function.__name__}__")(partial(_special_method, _function))

rule(deque)(partial(calling, deques.made))
_define(deque, deques, "copy")
_define(deque, deques, "popleft extend extendleft rotate", changes=True)
_define(deque, deques, "append appendleft insert", storing, changes=True)
rule(operator.add)(partial(_operator, deque, deques.add))
rule("getiter", iter)(partial(_operator, deque, deques.iterate))


@rule(getattr)
def _max_length(queue: Any, name: Any) -> Operation | None:
    is_asked = is_flavour(queue, deque) and name == TextLiteral("maxlen")
    return calling(deques.max_length, queue, name) if is_asked else None
