"""Draws functions over text, containers, records and generators. `show` logs a value's `repr`."""

import re

from drawn_programs import Drawer

PRELUDE = """\
import bisect
import enum
import functools
import hashlib
import heapq
import itertools
import math
import operator
import statistics
import sys
import typing
import zlib
from collections import Counter, defaultdict, deque
from dataclasses import asdict, astuple, dataclass, field, replace
from typing import NamedTuple

import numpy as np

TEXTS = (
    "", "a", "b", "ab", " a b  c ", "a,b,,c", "Hello World", "-12", "3.5e2", "x\\ny\\r\\n", "it's",
    "\\u00e9t\\u00e9", "Stra\\u00dfe", "\\u039f\\u0394\\u039f\\u03a3 \\u03a3",
    "\\U0001f600a", "\\u0663\\u2003", "\\u01c5\\u0130",
)


def show(seen, value):
    seen.add_text(repr(value))


def text(number):
    return TEXTS[number % len(TEXTS)]


class Colour(enum.Enum):
    RED = 1
    GREEN = 5
    BLUE = 2


class Level(enum.IntEnum):
    LOW = 0
    HIGH = 3


class Pair(NamedTuple):
    count: int
    name: str = "none"


class Edge(NamedTuple):
    tail: int
    head: int = 0


@dataclass(frozen=True, order=True)
class Point:
    x: int
    y: int = 0

    def moved(self, step):
        return Point(self.x + step, self.y - step)

    @property
    def size(self):
        return abs(self.x) + abs(self.y)


@dataclass
class Box:
    count: int
    items: list[int] = field(default_factory=list)
    label: str | None = None

    def put(self, item):
        self.items.append(item)
        self.count += 1
        return self


class Base:
    def __init__(self, start):
        self.total = start

    def add(self, number):
        self.total += number
        return self.total


class Doubler(Base):
    def __init__(self, start):
        super().__init__(start + 1)
        self.calls = 0

    def add(self, number):
        self.calls += 1
        return super().add(2 * number)


class Refusal(ValueError):
    pass


def checked(number):
    if number % 5 == 0:
        raise Refusal("a multiple of five")
    if number % 7 == 0:
        raise KeyError(number)
    return number


def maybe(number):
    return number if number % 3 else None


def evens(items):
    for item in items:
        if item % 2 == 0:
            yield item
        elif item > 30:
            return


def framed(items, trace):
    trace.append(-1)
    yield 0
    yield from items
    trace.append(-2)


def adder(step):
    return lambda number: number + step


def push(items, item):
    items.append(item)
    return items


def spread(first, *rest, scale=1):
    return first + scale * len(rest) + sum(rest)
"""

FORMS = {
    "small": ["0", "1", "2", "3", "-1", "-2", "i", "j", "i", "j", "(<int> % 4)"],
    "int": [
        *["(<int> + <int>)", "(<int> * <small> % 97)", "(<int> - <small>)", "(<int> * 8 % 1000)"],
        *(f"len(<{kind}>)" for kind in ("list", "set", "dict", "text", "row", "words", "counter")),
        *(f"<{kind}>[<small>]" for kind in ("list", "row", "dict", "counter")),
        *(f"<text>.{it}(<text>)" for it in ("find", "rfind", "count")),
        "(<int> // <small>)",
        "(<int> if <bool> else <int>)",
        "(<optional> or <int>)",
        "sum(<stream>)",
        "max(<stream>, key=<key>, default=<int>)",
        "min(<set>, default=<int>)",
        "next(iter(<stream>), <int>)",
        "next(iter(<set>))",
        "<dict>.get(<int>, <int>)",
        "<counter>.total()",
        "names.get(<text>, 0)",
        "len(groups[<small>])",
        "queue[<small>]",
        "grid[<small>][<small>]",
        "ord(<text>[<small>])",
        "<point>.size",
        "<point>.x",
        "box.count",
        "<colour>.value",
        "(Level.HIGH + <small>)",
        "Pair(<int>, <text>).count",
        "checked(<int>)",
        "adder(<int>)(<int>)",
        "(lambda v, w=<small>: v * w + n)(<int>)",
        "spread(<int>, <int>, <int>, scale=<small>)",
        "Doubler(<int>).add(<int>)",
        "functools.reduce(lambda v, w: (v * 3 + w) % 101, <stream>, <int>)",
        "bisect.bisect(sorted(<list>), <int>)",
        "(n := <int>)",
    ],
    "optional": [
        "maybe(<int>)",
        "<dict>.get(<int>)",
        "(<int> if <bool> else None)",
        "next(evens(<list>), None)",
    ],
    "key": [
        "abs",
        "lambda v: v % 3",
        "lambda v: -v",
        "lambda v: (v + n) % 4",
        "str",
        "adder(j)",
        "counts.__getitem__",
    ],
    "bool": [
        *(f"(<int> {it} <int>)" for it in ("<", "==", ">=")),
        *(
            f"(<{kind}> {it} <{kind}>)"
            for it in ("<", "==")
            for kind in ("text", "set", "row", "list", "point")
        ),
        *(f"(<int> in <{kind}>)" for kind in ("set", "dict", "row", "stream", "counter")),
        *(f"(not <{kind}>)" for kind in ("set", "dict", "text", "row", "optional")),
        *(f"<text>.{it}()" for it in ("isalpha", "isdigit", "islower", "isspace")),
        "(<dict> == <dict>)",
        "(<text> in <text>)",
        "(<text> in <words>)",
        "<text>.startswith(<text>)",
        "<set>.isdisjoint(<stream>)",
        "<set>.issubset(<list>)",
        "(<optional> is None)",
        "(<optional> == <optional>)",
        "(<colour> is <colour>)",
        "(<colour> in (Colour.RED, Colour.BLUE))",
        "(items is <list>)",
        "(<bool> and <bool>)",
        "any(v > <int> for v in <stream>)",
    ],
    "text": [
        *["word", "text(<int>)"] * 2,
        *(f"<text>.{it}()" for it in ("lower", "upper", "strip", "title")),
        "(<text> + <text>)",
        "(<text> * <small>)",
        "<text>[<small>:]",
        "<text>[::-1]",
        "<text>.replace(<text>, <text>)",
        "<text>.join(<words>)",
        "<text>.partition(',')[2]",
        "str(<int>)",
        "'{}:{:>4}'.format(<text>, <int>)",
        "('%s/%03d' % (<text>, <int>))",
        "f'{n}-{word!r}-{x:.2f}'",
        "<colour>.name",
        "max(<words>, key=len, default='')",
        "(box.label or <text>)",
    ],
    "words": [
        "list(names)",
        "<text>.split()",
        "<text>.split(',')",
        "[<text>, <text>]",
        "list(<text>)",
        "sorted(set(<words>))",
        "[text(v) for v in <stream>]",
        "sorted(<words>, key=str.lower)",
    ],
    "list": [
        *["items", "box.items", "groups[<small>]", "grid[<small>]"] * 2,
        "[<int>, <int>, <int>]",
        "list(<stream>)",
        "sorted(<stream>, key=<key>)",
        "[*<stream>, <int>, *<stream>]",
        "(<list> + <list>)",
        "<list>[<small>:]",
        "[w for v in <stream> if (w := v % 7) > <small>]",
        "[v + w for v in <list>[:3] for w in range(v % 3)]",
        "[v * w for v, w in <pairs>]",
        "push([], <int>)",
        "heapq.nsmallest(<small>, <stream>, key=<key>)",
    ],
    "row": [
        "row",
        "row",
        "tuple(<list>)",
        "(<row> + (<int>,))",
        "<row>[<small>:]",
        "(*<row>, <int>)",
        "tuple(sorted(<set>))",
    ],
    "stream": [
        *["<list>", "<set>", "<dict>", "<row>", "queue"] * 2,
        "range(<small>, <int> % 40, 3)",
        "<dict>.values()",
        "(v * 8 + j for v in <stream> if v != <small>)",
        "evens(<stream>)",
        "framed(<stream>, trace)",
        "map(adder(<small>), <stream>)",
        "filter(None, <stream>)",
        "filter(lambda v: v % 3 != j, <stream>)",
        "reversed(<list>)",
        "itertools.chain(<stream>, <stream>)",
        "itertools.islice(<stream>, 1, 4)",
        "itertools.accumulate(<stream>)",
        "itertools.chain.from_iterable(grid)",
        "<counter>.keys()",
    ],
    "pairs": [
        "<dict>.items()",
        "enumerate(<stream>, <small>)",
        "zip(<stream>, <stream>)",
        "<counter>.most_common(<small>)",
        "itertools.combinations(<list>[:4], 2)",
        "itertools.pairwise(<stream>)",
        "((v, len(list(w))) for v, w in itertools.groupby(<stream>))",
    ],
    "set": [
        *["members", "others"] * 3,
        *(f"(<set> {it} <set>)" for it in "|&-^"),
        *(f"<set>.{it}(<stream>)" for it in ("union", "intersection", "difference", "symmetric_difference")),
        "{<int>, <int>, <int>}",
        "{8, 16, 1, 24, 100}",
        "set(<stream>)",
        "{v * <small> for v in <stream>}",
        "{*<stream>, <int>}",
        "<set>.copy()",
        "(<dict>.keys() & <set>)",
    ],
    "dict": [
        *["table"] * 4,
        "{<int>: <int>, <small>: <int>}",
        "{v % 5: v for v in <stream>}",
        "dict(<pairs>)",
        "dict(<counter>)",
        "dict.fromkeys(<stream>, <int>)",
        "{**<dict>, <small>: <int>}",
        "(<dict> | <dict>)",
        "<dict>.copy()",
    ],
    "counter": ["counts", "counts", "Counter(<stream>)", *(f"(<counter> {it} <counter>)" for it in "+-&|")],
    "point": [
        "point",
        "Point(<int>, <small>)",
        "Point(x=<small>)",
        "<point>.moved(<small>)",
        "replace(<point>, y=<int>)",
    ],
    "colour": ["Colour.RED", "colour", "Colour(<small> % 2 + 1)", "(Colour.GREEN if <bool> else <colour>)"],
    "error": [
        "KeyError",
        "IndexError",
        "LookupError",
        "ValueError",
        "Refusal",
        "(ZeroDivisionError, StopIteration)",
    ],
}
LEAVES = {
    "int": ["a", "b", "n", "j", "8", "33"],
    "optional": ["maybe(a)", "maybe(n)"],
    "bool": ["(i < j)", "(a > b)", "(n % 2 == 0)"],
    "text": ["word", "text(a)", "text(b)", "'a'", "' '"],
    "list": ["items", "items", "box.items", "grid[0]"],
    "stream": ["items", "members", "row", "table", "queue"],
    "pairs": ["table.items()", "enumerate(items)"],
}
STATEMENTS = [
    *(f"show(<{kind}>)" for kind in FORMS if kind not in ("small", "key", "stream", "pairs", "error")),
    *(
        f"{name} = <{kind}>"
        for name, kind in [("n", "int"), ("word", "text"), ("items", "list"), ("row", "row")]
    ),
    *(f"{name} = <{kind}>" for name, kind in [("others", "set"), ("table", "dict"), ("point", "point")]),
    *(f"members {it}= <set>" for it in "|&-^"),
    *(f"members.{it}(<int>)" for it in ("add", "add", "discard", "remove")),
    *(f"others.{it}(<list>)" for it in ("update", "difference_update", "intersection_update")),
    *(f"counts.{it}(<list>)" for it in ("update", "subtract")),
    *(f"queue.{it}(<int>)" for it in ("append", "appendleft", "rotate")),
    *(f"show({it}())" for it in ("members.pop", "queue.pop", "queue.popleft", "table.popitem", "items.pop")),
    "show(list(<pairs>))",
    "colour = <colour>",
    "for v in range(<int> % 40):\n    members.add(v * <int> % 211)\n    members.discard(v * 7)",
    "<list>.append(<int>)",
    "<list>.sort(key=<key>, reverse=<bool>)",
    "grid.append(<list>)",
    "grid[<small>] = grid[<small>]",
    "grid = [<list>] * 2",
    "groups[<small>].append(<int>)",
    "groups[<int>] = <list>",
    "table[<int>] = <int>",
    "table.update(<dict>)",
    "del table[<small>]",
    "show(table.pop(<int>, None))",
    "show(table.setdefault(<int>, <int>))",
    "names[<text>] = names.get(<text>, 0) + <int>",
    "counts[<int>] += <small>",
    "counts += <counter>",
    "queue.extendleft(<list>)",
    "heapq.heappush(items, <int>)",
    "heapq.heapify(items)\nshow(heapq.heappop(items))",
    "box.put(<int>).label = <text>",
    "box.items = <list>",
    "box = Box(<int>, <list>)",
    "fresh<id> = []\nfor v in <stream>:\n    fresh<id>.append((v, <text>))\nshow(fresh<id>)",
    "fresh<id> = {}\nfor v in <stream>:\n    fresh<id>.setdefault(v % 3, set()).add(v)\nshow(fresh<id>)",
    "fresh<id> = {}\nfor v in <stream>:\n    fresh<id>[v, <point>] = x if v % 2 else v\nshow(fresh<id>)",
    "fresh<id> = defaultdict(Counter)\nfresh<id>[<text>][<colour>] += 1\nshow(dict(fresh<id>))",
    "best<id> = None\nfor v in <stream>:\n    if best<id> is None or v > best<id>:\n        best<id> = v\n"
    "show(best<id>)",
    "n, *items = <stream>",
    "*items, n, a = <list>",
    "(n, a), b = divmod(<int>, 7), <int>",
    "def bump<id>(step):\n    nonlocal n\n    n += step\n    items.append(n)\n    return n\n"
    "show(bump<id>(<int>) + n)",
    "late<id> = [lambda: v + n for v in <list>]\nn = <int>\nshow([call() for call in late<id>])",
    "source<id> = iter(<stream>)\nshow(next(source<id>, None))\nshow(list(zip(source<id>, source<id>)))",
    "if (found := <optional>) is not None:\n    n = found + 1\n<block>",
    "if <bool>:\n<block>\nelse:\n<block>",
    "if <bool> and <bool>:\n    return",
    "for a in list(<stream>)[:3]:\n<block>\n    if <bool>:\n        break\nelse:\n    show(0)",
    "for b in itertools.islice(evens(<list>), 3):\n<block>",
    *["try:\n<block>\n    show(checked(<int>))\nexcept <error>:\n<block>"] * 2,
    "try:\n<block>\nexcept <error>:\n    show(1)\nexcept Exception:\n<block>\nelse:\n<block>\nfinally:\n"
    "    show(n)",
    "try:\n    try:\n        n = checked(<int>)\n    except <error>:\n        show(2)\n        raise\n"
    "    finally:\n        trace.append(<int>)\nexcept (ValueError, KeyError):\n<block>",
    "for b in range(3):\n    try:\n        if <bool>:\n            continue\n        if <bool>:\n"
    "            break\n"
    "    finally:\n        trace.append(b)\n<block>",
    "match <int> % 5:\n    case 0 | 1:\n        show(1)\n    case n if <bool>:\n        show(<int>)\n"
    "    case _:\n        show(3)",
    "match <list>:\n    case []:\n        show(0)\n    case [a]:\n        show(a)\n"
    "    case [a, *items, n] if a < n:\n        show(1)",
    "match <point>:\n    case Point(0, n):\n        show(n)\n    case Point(x=a, y=0) as point:\n"
    "        show(a)",
    "match <colour>, <optional>, <text>:\n    case Colour.RED, None, _:\n        show(0)\n"
    "    case _, int(n), '' | 'a':\n        show(n)\n    case colour, _, word:\n        show(word)",
    "match <dict>:\n    case {1: n, 2: 0}:\n        show(n)\n    case {0: a}:\n        show(a)",
]
START = """\
n, word, row, point, colour = a + b, text(a), tuple(range(j, 4)), Point(a, j), Colour.BLUE
items, grid, trace, box = [a, b, 4, j], [[i, 2], [b], [8, 0, a]], [0], Box(0, [b, 2])
members, others, table, names = {a, b, 8, j}, {a * 8, 1, b}, {1: a, j: b, 0: 2, a: 0}, {"a": 1}
counts, groups, queue = Counter([a, j, 1, j]), defaultdict(list), deque([a, j, b])
groups[1].append(a)"""
END = """\
show((n, a, b, word, row, point, colour, box))
show((items, grid, trace, members, others))
show((table, names, dict(counts), dict(groups), list(queue)))"""


def logging(source):
    return source.replace("show(", "show(seen, ")


class ObjectDrawer(Drawer):
    prelude, start, end, all_forms, statements = PRELUDE, START, END, FORMS, STATEMENTS
    names_made = 0

    def function(self, name):
        return logging(super().function(name))

    def filled(self, template, size, depth=0):
        self.names_made += 1
        # Python allows no walrus in a comprehension's source, nor one that a lambda would keep to itself.
        while True:
            found = super().filled(template.replace("<id>", str(self.names_made)), size, depth)
            if "<block>" in template or not re.search(r"\b(for|lambda)\b", template) or ":=" not in found:
                return found
            if found.count(":=") == template.count(":="):
                return found

    def expression(self, kind, size):
        if size < 0 or self.random.random() < 0.2:
            return self.random.choice(LEAVES.get(kind) or [it for it in FORMS[kind] if "<" not in it])
        return self.filled(self.random.choice(self.forms[kind]), size)

    def arguments(self):
        draw = self.random.randint
        return draw(-3, 40), draw(0, 70), draw(-1, 2), draw(0, 2), draw(-99, 99) / 8, self.random.random()
