"""Draws small functions, such as a user might write and such as nobody would, as Python source."""

import random

LIMITS = [2**31, 2**32, 2**53, 2**62, 2**63 - 1]
INTEGERS = [0, 1, 2, 3, 7, 63, 64, 255, 10**9 + 7, 2**61 - 1, *LIMITS, *(it - 1 for it in LIMITS), 2**53 + 1]
FLOATS = [0.0, 0.1, 0.5, 1.0, 1.5, 2.0, 2.5, 2.675, 3.0, 1e-300, 1e16, 2.0**53, 2.0**63, 1e20, 1e308]
DTYPES = ["int8", "uint8", "int32", "uint32", "int64", "uint64", "float32", "float64", "bool_"]

# Each <kind> in a template is drawn in its turn.
FORMS = {
    "small": ["0", "1", "2", "3", "-1", "-2", "i", "j", "i", "j", "(<int> % 5)", "len(<list>)"],
    "int": [
        *(f"(<int> {it} <int>)" for it in ("+", "-", "*", "//", "%", "&", "|", "^")),
        *(f"(<int> {it} <small>)" for it in ("<<", ">>", "*", "+", "//", "%")),
        "(<int> << (<int> % 70))",
        "(<int> >> (<int> % 70))",
        "(<int> ** 2)",
        "(-<int>)",
        "(~<int>)",
        "(~<bool>)",
        "(<bool> + <bool>)",
        "abs(<int>)",
        "int(<number>)",
        "round(<number>)",
        "round(<int>, <small>)",
        "math.floor(<number>)",
        "math.ceil(<number>)",
        "math.gcd(<int>, <int>)",
        "((<int> * <int> + <int>) % <int>)",
        "((<int> * <int> * <int> - (<int> << 40)) % 2305843009213693951)",
        "((<int> ** 3 + -<int> * <int>) % 1000000007)",
        "((<int> * <int> + <int>) & 0xFFFFFFFF)",
        "(((<int> << 13) ^ <int>) & <int>)",
        "((<int> * <int> >> (<int> % 70)) & <int>)",
        "(((<int> * <int> >> 20) + <int>) % 65536)",
        "pow(<int>, <int> % 1000, <int>)",
        "divmod(<int>, <int>)[<small> % 2]",
        "len(<list>)",
        "len(table)",
        "<list>.count(<number>)",
        "<list>.index(<number>)",
        "(<int> if <bool> else <int>)",
        "triangle(<small>)",
    ],
    "float": [
        *(f"(<float> {it} <number>)" for it in ("+", "-", "*", "/", "//", "%", "**")),
        "(<number> / <number>)",
        "(<int> / <int>)",
        "(<float> ** 2)",
        "(-<float>)",
        "float(<number>)",
        "round(<float>, <small>)",
        *(f"math.{it}(<number>)" for it in ("sqrt", "log", "exp", "sin", "tanh", "log2", "fabs", "acos")),
        *(f"math.{it}(<number>, <number>)" for it in ("hypot", "fmod", "copysign", "pow", "atan2", "log")),
    ],
    "number": [
        *["<int>", "<float>"] * 4,
        *(f"(<number> {it} <number>)" for it in ("+", "-", "*", "//", "%", "or", "and")),
        "(<int> ** <small>)",
        "(<number> if <bool> else <number>)",
        "(-<number>)",
        "abs(<number>)",
        "min(<number>, <number>)",
        "max(<number>, <number>, <number>)",
        "sum(<list>)",
        "sum(<item> for v in <list> if <bool>)",
        "max(<list>, default=<number>)",
        "min(<list>, key=<key>)",
        "min(<pairs>)[1]",
        "max(<pairs>, key=lambda pair: pair[0])[1]",
        "<list>[<small>]",
        "<pair>[<small> % 3 - 1]",
        "Record(<number>, <number>).weight",
        "Record(<number>)._replace(count=<number>).count",
        "table.get(<number>, <number>)",
        "table[<small>]",
        "mixed(<number>, <number>)",
        "mixed(second=<number>, first=<number>)",
        "(maybe(<number>) or <number>)",
        "<bool>",
        "<scalar>",
    ],
    "item": ["v", "v * <number>", "v + <small>", "v / 3", "v % 2", "(v if v > <number> else <number>)"],
    "key": ["abs", "lambda v: v % 3", "lambda v: -v", "lambda v: (v // 2, v > 1)", "lambda v: 0"],
    "bool": [
        *(f"(<number> {it} <number>)" for it in ("<", "<=", "==", "!=", ">")),
        *(f"(<int> {it} <float>)" for it in ("<", "==", ">=")),
        *(f"(<{kind}> {it} <{kind}>)" for it in ("<", "==", ">=") for kind in ("pair", "list")),
        "(<small> < <number> <= <number>)",
        "(not <number>)",
        "(not <list>)",
        "(<bool> and <bool>)",
        "(<bool> | <bool>)",
        "(<number> in <list>)",
        "(<number> not in <pair>)",
        "(<number> in table)",
        "(<int> in range(<small>, 9, 2))",
        "(maybe(<number>) is None)",
        "(maybe(<number>) == maybe(<number>))",
        "any(v > <number> for v in <list>)",
        "all(<list>)",
        "isinstance(<number>, float)",
        "math.isnan(<number>)",
    ],
    "pair": ["(<number>, <number>)", "(<small>, <number>)", "Record(<number>, <small>)"],
    "list": [
        *["items", "more"] * 3,
        "[<number>, <number>]",
        "[<small>, <small>, <small>]",
        "([<number>] * <small>)",
        "(<list> + <list>)",
        "<list>[<small>:]",
        "<list>[<small>:<small>:-1]",
        "[<item> for v in <list>]",
        "[(v * <int>) % 4 + (0.0 if v % 2 else 0) for v in range(40)]",
        "[v + w for v, w in zip(<list>, <list>) if v != w]",
        "[v * w for w, v in enumerate(<list>, <small>)]",
        "sorted(<list>)",
        "sorted(<list>, key=<key>)",
        "sorted(<list>, key=<key>, reverse=<bool>)",
        "sorted([v for v in range(50)], key=<key>)",
        "[pair[1] for pair in sorted(<pairs>, key=lambda pair: pair[0])]",
        "list(table)",
        "list(table.values())",
        "list(range(<small>, <small>, <small>))",
        "<array>.tolist()",
    ],
    "pairs": ["pairs", "pairs", "[(v % 2, v) for v in <list>]", "list(table.items())"],
    "scalar": [
        *["vector[<small>]", "other[<small>]"] * 2,
        "np.<dtype>(<small> % 100)",
        "np.<dtype>(<int>)",
        "np.<dtype>(<scalar>)",
        *(f"(<scalar> {it} <number>)" for it in ("+", "-", "*", "/", "//", "%", "<")),
        *(f"(<small> {it} <scalar>)" for it in ("+", "-", "*")),
        *(f"(<scalar> {it} <scalar>)" for it in ("+", "-", "*", "==", "//")),
        "(np.uint64(<scalar>) * 0x9E3779B97F4A7C15 >> 7)",
        "(np.uint32(<scalar>) << (<int> % 40))",
        "(~np.int32(<small>))",
        "(~(<scalar> > 1))",
        "(-<scalar>)",
        "np.maximum(<scalar>, <number>)",
        *(f"<array>.{it}()" for it in ("sum", "max", "argmin", "mean", "prod", "any", "std")),
    ],
    "array": [
        *["vector", "other"] * 3,
        *(f"(<array> {it} <array>)" for it in ("+", "*", "<", "-")),
        *(f"(<array> {it} <small>)" for it in ("+", "*", "/", "//", "%", ">")),
        "(<array> * <float>)",
        "<array>[::-1]",
        "<array>[[<small>, <small>]]",
        "vector[other > <small>]",
        "<array>.astype(np.<dtype>)",
        "np.array([<float>, <number>, <small>, 1])",
        "np.where(vector > 1, other, <small>)",
        "np.cumsum(<array>)",
        "np.sort(<array>)",
        "np.abs(<array>)",
        'np.argsort(<array>, kind="stable")',
    ],
    "dtype": DTYPES,
}
STATEMENTS = [
    *["see(<number>)", "see(<int>)", "see(<float>)", "see(<bool>)", "see_all(<list>)"] * 2,
    *["m = <number>", "n = <number>", "a = <int>", "x = <float>"] * 2,
    "see(<scalar>)",
    "see_all(<array>)",
    *(f"m {it}= <number>" for it in ("+", "*", "-")),
    "m, n = n, m + <small>",
    "m, n = <pair>",
    "n = m + (m := <number>)",
    "if <bool>:\n    late = <number>",
    "if <bool>:\n    late = <small>\nif <bool>:\n    see(late)",
    "if <bool>:\n<block>\nelif <bool>:\n<block>\nelse:\n<block>",
    "if <bool>:\n<block>",
    "for i in range(<small>, 3):\n<block>",
    "for n in <list>[:3]:\n<block>\n    if <bool>:\n        break\nelse:\n    see(1)",
    "for j in range(3):\n    if <bool>:\n        continue\n<block>",
    "k = 0\nwhile k < 3 and <bool>:\n    k += 1\n    m = m * <small> + <number>",
    "best = math.inf\nfor v in <list>:\n    if v < best:\n        best = v\nsee(best)",
    "try:\n    m = <number>\n    see(<number>)\nexcept Exception:\n    see(-1)",
    *["try:\n<block>\nexcept Exception:\n<block>"] * 3,
    "if <bool> and <bool>:\n    return",
    "items.append(<number>)",
    "items += <list>",
    "more.extend(<list>)",
    "more[<small>] = <number>",
    "more[<small>] += <number>",
    "items.insert(<small>, <number>)",
    "items.sort(key=<key>, reverse=<bool>)",
    "items[<small>:<small>] = <list>",
    "del more[<small>::2]",
    "see(items.pop(<small>))",
    "more.remove(<number>)",
    "more.reverse()",
    "more *= <small> % 3",
    "see([[<number>], <list>].pop(<small>).count(<number>))",
    "alias = items\nalias.append(<number>)",
    "pairs.append(<pair>)",
    "pairs[0] = (<small>, <number>)",
    "table[<number>] = <number>",
    "table[<small>] = table.get(<small>, 0) + <number>",
    "see(table.pop(<number>, <number>))",
    "see(table.setdefault(<number>, <number>))",
    "for v in range(30):\n    table[v * <int> % 23] = v\n    table.pop(v % 7, 0)",
    "for key in table:\n    if <bool>:\n        table[<number>] = key",
    "vector[<small>] = <number>",
    "vector += <array>",
    "other[1:] += other[:-1]",
    "other[<small>:] = <number>",
    "vector[::-1] = vector",
    "vector[other > 1] = <small>",
]

PRELUDE = """\
import math
from typing import NamedTuple

import numpy as np


class Record(NamedTuple):
    weight: float
    count: int = 1


def triangle(n):
    return 0 if n <= 0 else n + triangle(n - 1)


def mixed(first, second):
    if first < second:
        return first
    return second + 1


def maybe(number):
    return number if number > 1 else None
"""
START = """\
m, n = a, x
items, more, pairs, table = [a, b], [i, j, 1], [(1, b)], {1: 2, i: j}
vector, other = np.array([1, 100, i % 4, 3], np.<dtype>), np.array([2, j % 3, 127, 0], np.<dtype>)"""
END = """\
see_all([m, n])
see_all(items + more)
see_all(list(table) + list(table.values()) + [pair[1] for pair in pairs])
see_all(vector)
see_all(other)"""


class Drawer:
    prelude, start, end, all_forms, statements = PRELUDE, START, END, FORMS, STATEMENTS

    def __init__(self, seed):
        self.random = random.Random(seed)
        # A function keeps to a few forms of each kind, so that they meet each other.
        self.forms = {
            kind: self.random.sample(it, max(3, len(it) // 3)) for kind, it in self.all_forms.items()
        }

    def function(self, name):
        body = "\n".join([self.filled(self.start, 0), *(self.statement(2) for _ in range(5)), self.end])
        return f"def {name}(seen, a, b, i, j, x, y):\n{_indented(body)}\n".replace(
            "see(", "seen.add("
        ).replace("see_all(", "seen.add_all(")

    def statement(self, depth):
        choices = self.statements if depth else [it for it in self.statements if "<block>" not in it]
        return self.filled(self.random.choice(choices), self.random.choice([1, 2, 2, 3]), depth)

    def filled(self, template, size, depth=0):
        head, mark, rest = template.partition("<block>")
        if mark:
            block = "\n".join(self.statement(depth - 1) for _ in range(self.random.randint(1, 2)))
            return self.filled(head, size) + _indented(block) + self.filled(rest, size, depth)
        for kind in self.all_forms:
            while f"<{kind}>" in template:
                template = template.replace(f"<{kind}>", self.expression(kind, size - 1), 1)
        return template

    def expression(self, kind, size):
        choose = self.random.choice
        if size < 0 or (kind in ("int", "float") and self.random.random() < 0.3):
            sign = choose(["", "", "-"])
            leaves = {
                "int": ["a", "b", "a", "b", "i", f"({sign}{choose(INTEGERS)})"],
                "float": ["x", "y", "x", f"({sign}{choose(FLOATS)})", choose(["math.inf", "0.25"])],
                "number": ["m", "n", "m", "n", "a", "x", "j"],
                "bool": ["(i < j)", "(a > x)", "(m == n)"],
                "pair": ["(m, a)", "(i, x)"],
                "scalar": ["vector[i]", "other[j]", "vector[1]"],
            }
            return choose(leaves.get(kind) or [it for it in FORMS[kind] if "<" not in it])
        return self.filled(choose(self.forms[kind]), size)

    def arguments(self):
        """Mostly mild, or few functions would reach their end."""
        choose, is_mild = self.random.choice, self.random.random() < 0.4
        integers = [
            self.random.randint(1, 40),
            self.random.getrandbits(62),
            choose(INTEGERS),
            -choose(INTEGERS),
            -(2**63),
        ]
        floats = [self.random.uniform(0, 9), choose(FLOATS), -choose(FLOATS), float(choose(INTEGERS))]
        floats += [choose([float("inf"), float("-inf"), float("nan")])]
        a, b = (self.random.randint(1, 9) if is_mild else choose(integers) for _ in range(2))
        x, y = (self.random.uniform(0, 9) if is_mild else choose(floats) for _ in range(2))
        return a, b, self.random.randint(-1, 2), self.random.randint(0, 2), x, y


def _indented(text):
    return "\n".join(f"    {line}" for line in text.splitlines())
