"""Compiled operations on text give Python's answers, on texts that lie against pages which cannot be read."""

import csv
import ctypes
import math
import mmap
import random
import string
import sys
from collections import Counter

import numpy as np
import pytest
from effort import scaled

from shoal.jit.kernel import template
from shoal.jit.mode import Mode
from shoal.jit.program import NativeProgram
from shoal.jit.python.library.characters import SPACES, is_wide_space
from shoal.jit.python.texts import text_in

ROOM = 4 * mmap.PAGESIZE
LENGTHS = [*range(12), *(width + step for width in (16, 32, 64, 96, 128, 192) for step in range(-3, 3)), 700]
ALPHABETS = [
    "ab ",
    "a,",
    "aab,, \t",
    "abcdefghijklmnopqrstuvwxyzAZ@[`{ ",
    "a" * 70 + " ,",
    " " * 40 + "a,",
    "0123456789",
    string.printable + "\0\x1c\x1f\x7f",
    "ab" * 9 + ", é",
    "ab,é€😀" + SPACES + "\u200b\u180e\u2027\u3001\xa1\x84",
    "€" * 40 + "\u2003\x85a",
    "ΣΣ\u03c3Aa'.\u0301\u02b0 İßŉΐǅﬃ\U00010400ᾷ",
]
NUMERAL_PARTS = [
    *"0123456789" * 5,
    *"..--++__eE xXbo\t\n\0\x1c\x85\u2003٣\uff15²/:a",
    *("00", "123456", "99999999", "inf", "Infinity", "nAn", "e-", "e+3", "0x", "0b1", "0_"),
]
NUMERALS = [
    *(str(sign * (2**63 + step)) for sign in (1, -1) for step in (-2, -1, 0, 1)),
    *(
        "",
        "-",
        ".",
        "-.",
        "-0",
        "-0.0",
        "0" * 5000,
        "9" * 400,
        "1e999",
        "1e-999",
        "1e" + "9" * 30,
        "0.5",
        "2.675",
    ),
    *("9007199254740993", "0.000000000000001", "123456789012345.", ".123456789012345", "1" * 32 + ".5"),
]
GLOBALS = {
    "Counter": Counter,
    "csv": csv,
    "string": string,
    "TABLE": str.maketrans("ab", "b\0", ", "),
    "WIDE_TABLE": {ord("a"): "xyz", ord("é"): None, ord(","): "€"},
    "WORDS": ["a", "b", "ab", "", "é", "aa", "ba"],
    "SCORES": {
        "é" * (number % 2) + "a" * (number % 5) + "b" * (number // 5): number for number in range(200)
    },
    "MANY": {"a", "€", *map(str, range(6000))},
}


def flatten(value, found):
    """Numbers that tell any two values apart, and a text's length from its characters."""
    if isinstance(value, str):
        found.append(len(value))
        for character in value:
            found.append(ord(character))
    elif isinstance(value, (list, tuple)):
        found.append(len(value))
        flatten_items(value, found)
    elif isinstance(value, float):
        found += [value, math.copysign(1, value)] if value == value else [0.5]
    else:
        found += [int(value) >> 32, int(value) & 0xFFFFFFFF]


def flatten_items(items, found):
    if isinstance(items, list):
        for item in items:
            flatten(item, found)
    elif items:
        flatten(items[0], found)
        flatten_items(items[1:], found)


@template
def _call(program, numbers, out):
    program.call(numbers, out)


class Guarded:
    """Memory between two pages that cannot be read."""

    def __init__(self):
        self.memory = mmap.mmap(-1, ROOM + 2 * mmap.PAGESIZE)
        self.address = np.frombuffer(self.memory, np.uint8).ctypes.data
        protect = ctypes.CDLL(None).mprotect
        for start in (0, mmap.PAGESIZE + ROOM):
            assert protect(ctypes.c_void_p(self.address + start), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0

    def place(self, text, rng):
        """At either end or between them, with bytes around it that must not be taken for its own."""
        data = text.encode()
        before = rng.choice([0, min(100, ROOM - len(data)), ROOM - len(data)])
        noise = rng.choice([b"a", b" ", b",", b"1", b"A", b"\x80", b"\xe2", b"-", b".", b'"'])
        self.memory[mmap.PAGESIZE : -mmap.PAGESIZE] = (noise * before + data).ljust(ROOM, noise)
        return self.address + mmap.PAGESIZE + before, len(data), len(text)


def check(lines, cases):
    """Each line is any statements and then an expression, of the texts `s` and `t` and the integer `n`."""
    source = "def answer(line, s, t, n):\n found = [0.0]\n try:\n"
    for number, line in enumerate(lines):
        *statements, expression = line.split("\n")
        body = "".join(f"   {it}\n" for it in (*statements, f"flatten(({expression}), found)"))
        source += f"  if line == {number}:\n{body}"
    source += " except ValueError:\n  return [-1.0]\n except IndexError:\n  return [-2.0]\n"
    source += " except csv.Error:\n  return [-3.0]\n return found"
    scope = {"__name__": __name__, "flatten": flatten, **GLOBALS}
    exec(compile(source, "/drawn/text.py", "exec"), scope)
    answer = scope["answer"]

    def call(self, numbers, out):
        line, n, *rest = [int(number) for number in numbers]
        s, t = text_in("", rest[0], rest[1], rest[2]), text_in("", rest[3], rest[4], rest[5])
        found = answer(line, s, t, n)
        out[0] = len(found)
        for place, number in enumerate(found):
            out[place + 1] = number

    program, out = NativeProgram(type("Caller", (), {"call": call})(), ["call"]), np.zeros(100_000)
    program.compile(_call, program, np.zeros(8, np.int64), out)
    rng, first, second, endings = random.Random(0), Guarded(), Guarded(), Counter()
    for s, t, n in cases:
        places = [*first.place(s, rng), *second.place(t, rng)]
        for number, line in enumerate(lines):
            try:
                Mode(native=True).call(_call, program, np.array([number, n, *places]), out)
            except (OverflowError, ValueError):  # No `except` has caught it, so Python would take over.
                assert "int(" in line
                assert len(s) > 640 or not -(2**63) <= int(s, n if "int(s, n)" in line else 10) < 2**63, s
                continue
            assert out[1 : int(out[0]) + 1].tolist() == answer(number, s, t, n), (line, s, t, n)
            endings[line] += out[1] == 0
    assert all(endings[line] > 10 for line in lines), endings


def drawn_texts():
    rng = random.Random(1)
    for _ in range(scaled(2500)):
        alphabet = rng.choice(ALPHABETS)
        s = "".join(rng.choices(alphabet, k=rng.choice(LENGTHS)))
        start, size = rng.randint(0, len(s)), rng.choice([0, 1, 1, 1, 2, 2, 3, 5, 40])
        t = s[start : start + size] if rng.random() < 0.7 else "".join(rng.choices(alphabet, k=size))
        yield s, t, rng.choice([-1, -1, 0, 1, 2, 3, 7, 70, -5])


TEXT_LINES = {
    "split": [
        "s.split(), s.split(None, n)",
        "s.split(t, n), s.split(',')",
        "s.rsplit(t, n), s.rsplit(None, n)",
    ],
    "split that is iterated": [
        "[w for w in s.split()], [w for w in s.split(maxsplit=n)]",
        "[w for w in s.split(t, n)], '|'.join(s.split(sep=', '))",
        "list(map(len, s.split())), list(enumerate(s.split(','))), list(filter(None, s.split(' ')))",
        "f = s.split(t or None)\n[w for w in f]",
    ],
    "split that is indexed": [
        "f = s.split()\nf[0], f[2], len(f)",
        "f = s.split(',')\nf[-1], f[-3], f[1], [w for w in f]",
        "f = s.split('a')\nf[63], f[-64]",
        "f = s.split()\nf[1] if f and len(f) > 3 else '', len(f) == 2, not f",
        "a, b = s.split(t, n)\nb, a",
        "a, b, c = s.split()\na, b, c",
    ],
    "split that needs its list": [
        "f = s.split()\nf.pop()\nf[-1], len(f)",
        "f = s.split()\nif n > 0: f = t.split(',')\nf[0], len(f)",
        "f = s.split() or ['none']\nf[0]",
        "f = s.split()\nf[n], f[1:n], f[::-2]",
        "a, *b = s.split(',')\na, b",
    ],
    "search": [
        "s.find(t), s.rfind(t), t in s, s.count(t), s.find(t, n), s.rfind(t, 0, n), s.find('a,a')",
        "s.partition(t), s.rpartition(t), s.startswith(t), s.endswith((t, 'a')), s == t, s < t",
        "s[n:], s[:n], s[::-1], s[n], list(s)",
    ],
    "strip": [
        "s.strip(), s.lstrip(), s.rstrip(), s.strip(t), s.rstrip(t or None)",
        "s.strip(string.punctuation), s.lstrip('a '), s.rstrip('a'), s.strip('a€ '), s.strip('')",
    ],
    "replace": [
        "s.replace(t, 'é-', n), s.replace(',', ''), s.replace('a', t), s.replace(' ', '_')",
        "s.translate(str.maketrans(string.digits + ',', ' ' * len(string.digits) + '.'))",
        "s.translate(TABLE), s.translate(WIDE_TABLE), s.translate(str.maketrans('', '', string.punctuation))",
    ],
    "case": [
        "s.lower(), s.upper(), s.casefold()",
        "s.title(), s.capitalize(), s.swapcase()",
        "s.isdigit(), s.isalpha(), s.isalnum(), s.isspace(), t.isalpha()",
        "t.isupper(), s.islower(), t.istitle()",
    ],
    "join": [
        "f'{s}-{n}{t}', s + t, '%s:%d' % (t, n), '{}é{}'.format(s, t), f'{n:03d}{len(s):02}{n:4}'",
        "t.join(c for c in s if c != 'a'), t.join(s.split(',')), ''.join(sorted(s)), t * n",
    ],
    "collections": [
        "sorted(set(s.split())), len(set(s.split('a'))), sorted([w for w in set(s.split(','))])",
        "list(Counter(s.split()).items()), [(w in WORDS, w in MANY, SCORES.get(w, -1)) for w in s.split()]",
    ],
}


@pytest.mark.parametrize("family", TEXT_LINES)
def test_text(family):
    check(TEXT_LINES[family], drawn_texts())


def test_csv_rows():
    rng, pieces = random.Random(3), [*'aaab,,,"""\t é\0', '","', '""', "a" * 40]
    cases = [("", "", 0), ('"', "", 0), ("a" * 9, "\n", 0)]
    for _ in range(scaled(4000)):
        s, t = (
            "".join(rng.choices(pieces + ["\n", "\r"] * rng.randint(0, 1), k=rng.randint(0, 9))) for _ in "st"
        )
        cases.append((s, t, 0))
    lines = [
        "next(csv.reader([s]))",
        "list(csv.reader([s, t, s]))",
        "[row for row in csv.reader((s + t).splitlines(True), delimiter='\\t', quotechar='é')]",
    ]
    check(lines, cases)


def drawn_numerals():
    rng = random.Random(2)
    yield from ((numeral, "", 10) for numeral in NUMERALS)
    for _ in range(scaled(6000)):
        digits = "".join(rng.choices(string.digits, k=rng.randint(1, 20)))
        point = rng.randint(0, len(digits))
        decimal = rng.choice(["", "-"]) + digits[:point] + rng.choice(["", "."]) + digits[point:]
        odd = "".join(rng.choices(NUMERAL_PARTS, k=rng.randint(1, 6)))
        yield rng.choice([decimal, odd]), "", rng.choice([0, 0, 1, 2, 8, 10, 16, 36, 37, -1])


def test_numbers_are_read_as_python_reads_them():
    check(["int(s)", "int(s, n)", "float(s)"], drawn_numerals())


def test_numbers_are_written_as_python_writes_them():
    lines = [
        "x = float(s)\nf'{x:.2f} {x:.0f} {x / 8:.2f} {x:.17f} {x:9.3f}', str(x), str(x / 3)",
        "f'{int(s):05d} {int(s)}'",
    ]
    check(lines, drawn_numerals())


def test_every_character():
    everything = "".join(chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000)
    assert {*filter(str.isspace, everything)} == {*SPACES}
    assert [it for it in everything[128:] if is_wide_space(ord(it)) != it.isspace()] == []
    used = everything[:0x20000] + everything[0xDF800:0xE0800] + everything[0x20000::97]
    lines = [
        "s.lower(), s.upper(), s.casefold(), s.split(), [c.isalnum() for c in s]",
        "[f'a{c}Σ {c}Σ aΣ{c}'.lower() for c in s], [int(c) for c in s if c.isdecimal()]",
    ]
    check(lines, ((used[start : start + 1000], "", 0) for start in range(0, len(used), 1000)))
