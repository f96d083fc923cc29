"""Compiled functions give Python's answer, or stop with an error that names the line."""

import ast
import math
import random
from collections import Counter
from itertools import product
from textwrap import indent

import drawn_objects
import pytest
from differential import DRAWERS, Comparison, compare_drawn
from drawn_programs import FLOATS, INTEGERS, PRELUDE
from effort import scaled
from snippets import FAMILIES

import shoal

SEEDS_TO_A_TEST = 6
#: LLVM takes more than twice as long over twice as many.
SNIPPETS_TO_A_KERNEL = 4


@pytest.mark.parametrize("batch", range(scaled(8)))
@pytest.mark.parametrize("kind", DRAWERS)
def test_drawn_functions(kind, batch):
    seeds = range(batch * SEEDS_TO_A_TEST, (batch + 1) * SEEDS_TO_A_TEST)
    endings = sum((compare_drawn(kind, seed) for seed in seeds), Counter())
    assert endings["same answer"] > 30, endings


def agree(name, lines, calls):
    """Each line is tried whatever the lines before it raised. All of them must compile."""
    body = "".join(f"    if i == {place}:\n        {line}\n" for place, line in enumerate(lines))
    source = f"def function(seen, a, b, i, j, x, y):\n{body}"
    arguments = [(a, b, place, j, x, y) for place in range(len(lines)) for a, b, j, x, y in calls]
    endings = Comparison(PRELUDE, source, name, arguments[0]).endings(arguments)
    assert endings["same answer"] > len(arguments) / 3, endings
    return endings


def at_the_limits(count):
    rng = random.Random(0)
    integers = [sign * it for it in INTEGERS for sign in (1, -1)] + [-(2**63)]
    floats = [sign * it for it in (*FLOATS, math.inf, 5e-324) for sign in (1, -1)] + [math.nan]
    pairs = [
        *product(integers, integers),
        *((rng.getrandbits(rng.randint(1, 63)) for _ in "ab") for _ in range(count)),
    ]
    reals = [
        *product(floats, floats),
        *((rng.uniform(-9, 9) * 10 ** rng.randint(-3, 3) for _ in "xy") for _ in range(count)),
    ]
    return [(*pair, rng.randint(-3, 8), *real) for pair, real in zip(pairs, reals, strict=False)]


OPERATORS = ["+", "-", "*", "/", "//", "%", "<", "<=", "==", "!="]
NUMBERS = {
    "integers": [f"a {it} b" for it in (*OPERATORS, "&", "|", "^", ">>", "<< j +", "** j +")],
    "floats": [*(f"x {it} y" for it in (*OPERATORS, "**")), "x ** 2", "round(x, j)", "round(x)", "int(x)"],
    "mixed": [f"{one} {it} {other}" for it in OPERATORS for one, other in ("ax", ("float(b)", "b + j"))],
    "remainders": [
        "(a * b + j) % 2305843009213693951",
        "(a * a * a - b) % b",
        "(a * b) % (j * 12345678901234567 + 1)",
        "(-a * b + (a << 70)) % -1000003",
        "a ** 5 % b",
        "(a * b + 1) % 2 ** (j + 3)",
        "(a * b ^ a << 9) & 0xFFFFFFFFFF",
        "(a * b ^ a) % 4294967296",
        "(a * b * 2654435761 >> 16) & 0xFFFF",
        "pow(a, j + 3, b)",
        "round(a, j)",
        "math.gcd(a, b)",
    ],
    "math": [
        *(
            f"math.{it}(x)"
            for it in ("sqrt", "exp", "expm1", "log", "log2", "log10", "log1p", "cbrt", "erf", "erfc")
        ),
        *(f"math.{it}(x)" for it in ("sin", "cos", "tan", "asin", "atan", "sinh", "acosh", "atanh")),
        *(f"math.{it}(x)" for it in ("degrees", "radians", "floor", "ceil", "trunc", "isinf", "isfinite")),
        *(f"math.{it}(x, y)" for it in ("hypot", "atan2", "fmod", "pow", "copysign", "log")),
        "math.log(a)",
        "math.ldexp(x, b)",
        "math.nextafter(x, y)",
        "np.iinfo(np.int32).max + np.finfo(float).eps * x",
        "math.frexp(x)[1]",
    ],
    "numpy": [
        *(f"np.float64(x) {it} y" for it in OPERATORS),
        *(f"np.uint64(np.int64(a)) {it} np.uint64(np.int64(b))" for it in (*OPERATORS, ">>", "<<", "^")),
        *(f"np.float32(x) {it} j" for it in ("+", "*", "/", "<")),
        "np.int64(a) < np.uint64(np.int64(b))",
        "np.int64(a) == float(b)",
        "np.uint8(np.int64(a)) * 3 + 200",
        "np.float32(np.int64(a))",
        "round(np.float64(x), j)",
    ],
}


@pytest.mark.parametrize("family", NUMBERS)
def test_numbers_at_their_limits(family):
    agree(family, [f"seen.add({it})" for it in NUMBERS[family]], at_the_limits(scaled(600)))


def test_a_remainder_or_mask_never_overflows():
    lines = [f"seen.add({it})" for it in NUMBERS["remainders"][:-2]]
    assert not agree("exact", lines, at_the_limits(50))["limit"]


REALS = "(np.arange(1, 12 * a + 1) / 7 * x)"
MATRIX = f"{REALS}.reshape(3, -1)"
WHOLE = "(np.arange(12 * a) * b % 5)"
ARRAYS = {
    "reductions": [
        *(f"seen.add({REALS}.{it}())" for it in ("sum", "mean", "var", "min", "argmax", "all")),
        *(
            f"seen.add(np.{it}({WHOLE}))"
            for it in ("sum", "mean", "max", "argmin", "count_nonzero", "median")
        ),
        *(f"seen.add_all({MATRIX}.{it}(axis=j % 2))" for it in ("sum", "mean", "max", "argmin")),
        f"seen.add({REALS}[::2].sum() + {MATRIX}.sum() + np.trace({MATRIX}))",
        f"seen.add({REALS}.astype(np.float32).sum())",
        "seen.add(np.sum([x, y, 0.1]) + np.max([a, b]))",
    ],
    "making": [
        "seen.add_all(np.zeros(a, int) + np.ones(a, dtype=np.uint8) * np.full(a, x))",
        "seen.add_all(np.full_like(np.zeros(2, 'int32'), y))",
        "seen.add_all(np.array([[a, x], [j, 2]]).flat)",
        "seen.add_all(np.array([[v, w] for v, w in enumerate([x, y])], dtype=float).T[1])",
        "seen.add_all(np.linspace(x, y, a))",
        "seen.add_all(np.eye(3).ravel())",
        "seen.add_all(np.arange(x, y * b, 0.7 / a))",
        f"seen.add_all({MATRIX}.T.ravel())",
        f"v = {WHOLE}; np.maximum(v, j, v); np.add(v, v[::-1], out=v); seen.add_all(np.take(v, [b, j]))",
        "v = np.eye(3); np.fill_diagonal(v, x); seen.add(np.average(v, weights=v + j))",
        f"seen.add_all(np.delete(np.isin({WHOLE}, np.arange(j)), b))",
        f"seen.add_all(np.concatenate([{WHOLE}, {REALS}]))",
        f"seen.add_all(np.outer({WHOLE}[:3], {REALS}[:2]).flatten())",
        *(
            f"seen.add_all(np.{it}({WHOLE}))"
            for it in ("unique", "diff", "bincount", "flatnonzero", "flip", "sign")
        ),
        f"seen.add_all(np.clip({REALS}, 1, y))",
        f"seen.add_all(np.round({REALS}, j))",
        f"seen.add_all(np.sqrt({WHOLE}) + np.floor({REALS}))",
        f"seen.add(np.searchsorted({REALS}, y))",
        f"seen.add(b in {WHOLE})",
    ],
    "indexing": [
        f"seen.add({MATRIX}[j, b] + {MATRIX}[j][-b])",
        f"seen.add_all({MATRIX}[:, b] + {MATRIX}[..., 0])",
        f"seen.add_all({MATRIX}[[0, j], 1])",
        f"seen.add_all({MATRIX}[:, [j, b]].flat)",
        f"seen.add_all({MATRIX}[{MATRIX} > y])",
        f"seen.add_all({REALS}[{WHOLE} * b])",
        f"seen.add_all({REALS}[np.arange(12) > j])",
        f"seen.add_all([row[0] for row in {MATRIX}])",
        f"v = {MATRIX}; v[j] = [1] * (4 * b); seen.add_all(v.flat)",
        f"v = {MATRIX}; v[v > y] = 0; v -= v[0]; v[:, :2] /= v[:, 1:3]; seen.add_all(v.flat)",
        f"v = {WHOLE}; v[[j, j, b]] += 2; v[:2] = x; v[3] = y; seen.add_all(v)",
        "v = np.zeros(3, np.int8); v[j:] = a * b; seen.add_all(v)",
        f"v = {WHOLE}; v += np.ones(12 * b, int); seen.add_all(v)",
        f"v = {REALS}; w = v; w *= 2; v = v + 1; w.fill(3); v.sort(); seen.add_all(v - w)",
        f"first, second, third = {MATRIX}[:j + 2, 0]; seen.add(first - third)",
    ],
}
MILD = [
    (a, b, j, x, y)
    for a, b, j in product((1, 2, 30), (1, 2, 7), (0, 1, 3))
    for x, y in ((0.3, 2.5), (7.0, 9.1))
]


@pytest.mark.parametrize("family", ARRAYS)
def test_arrays(family):
    agree(family, ARRAYS[family], MILD)


def test_everyday_statements():
    lines = [
        "v = [[] for _ in range(3)]; v[j].append(a); v[0].append(x); seen.add_all(v[0] + v[1])",
        "v = [0] * a; v[0] += x; seen.add_all(v)",
        "v = {}; v[a] = v.get(a, 0) + 1; v[b] = v.get(b, 0) + x; seen.add_all(v.values())",
        "v = {}; v.setdefault((a, j), []).append(x); v.setdefault((b, 1), [2]); seen.add_all(v[b, 1])",
        "v = {w: x for w in range(a)}; del v[j]; u = dict(v); u.update({1: 1}); seen.add_all(u.popitem())",
        'v = {"a": 1, "b": x}; v["c" + str(a)] = b; seen.add(v["b"] + len(v) + v.get("c1", 0))',
        "v = w = a * 2; w += 1; seen.add_all((v, w, (u := v + w) * u))",
        "v = list(); v += (a, x); v.extend(range(j)); v += v; seen.add_all(v.copy())",
        "seen.add_all([k * n for k in range(a) if k % 3 for n in (1, y)])",
        "seen.add(max((a, x), (b, y), key=lambda pair: pair[1] * 0)[0] + min([], default=b))",
        "twice = lambda v: 2 * v + j; seen.add(twice(a) + twice(x))",
        "seen.add(mixed(*(a, x)) + mixed(second=b, first=y))",
        "try: seen.add(mixed(second=a, first=x) // j)\n        except Exception: seen.add(-1)",
        "try: seen.add(len([1 // (k - j) for k in range(a)]))\n        except Exception: seen.add(-1)",
        "for m in range(j): pass\n        seen.add_all([m for m in range(2)]); seen.add(m)",
        "assert a > 1, f'{a} and {x}'",
        "seen.add(hash((a, b)) + hash(-1))",
        "seen.add((a > 1) is True and maybe(x) is not None)",
    ]
    agree("statements", lines, MILD)


def as_function(place, snippet):
    is_value = len(body := ast.parse(snippet).body) == 1 and isinstance(body[0], ast.Expr)
    start = "s, t, items = text(a), text(b), [b, 4, a, j, 8 * b, 4, a - b]"
    lines = drawn_objects.logging(f"{start}\nshow(({snippet}))" if is_value else f"{start}\n{snippet}")
    return f"def snippet{place}(seen, a, b, j, x, y):\n{indent(lines, '    ')}\n"


def check_snippets(name, snippets, count):
    functions = "".join(as_function(*pair) for pair in enumerate(snippets))
    calls = "".join(
        f"    if i == {at}:\n        snippet{at}(seen, a, b, j, x, y)\n" for at in range(len(snippets))
    )
    source = f"{functions}def function(seen, a, b, i, j, x, y):\n{calls}"
    drawer = drawn_objects.ObjectDrawer(0)
    comparison = Comparison(drawn_objects.PRELUDE, source, name, drawer.arguments())
    for place, snippet in enumerate(snippets):
        drawn = (drawer.arguments() for _ in range(count))
        endings = comparison.endings(
            (a, b, place, drawer.random.randint(0, 3), x, y) for a, b, _, _, x, y in drawn
        )
        assert endings["same answer"], (snippet, endings)


@pytest.mark.parametrize("family", FAMILIES)
def test_snippets(family):
    snippets = FAMILIES[family]
    for start in range(0, len(snippets), SNIPPETS_TO_A_KERNEL):
        check_snippets(family, snippets[start : start + SNIPPETS_TO_A_KERNEL], 100 + scaled(100))


def test_unzipped_columns_keep_their_types():
    snippets = [
        "p, q, r = zip(*[(k, text(k), x) for k in items[:j]])\nshow((p, q, r))",
        "p, q = zip(*(Pair(k, s) for k in range(j)), strict=True)\nshow((p, q))",
        "rows = [(s, [a]), (t, [])]\np, q = zip(*rows)\nq[1].append(x)\nshow((p, rows))",
        "p, q = zip(*[items[:j], items])\nshow((p, q))",
        "p, q = zip(*((a, b), (s, t)))\nshow((p, q))",
        "p, *q = zip(*[(k, a, b) for k in range(j)])\nshow((p, q))",
        "if j:\n    p, q = zip(*[(k, s, t) for k in items])\nshow(j)",
    ]
    check_snippets("unzipped", snippets, 100)


def test_any_number_of_starred_arguments():
    snippets = [
        "max(a, *items[:j]), min(x, y, *map(abs, items))",
        "min(*items[:j], key=abs)",
        "max(s, t, *map(text, items), key=len), min(*[(k % 3, text(k)) for k in items])",
        "max(*(k % 5 for k in items[:j]))",
        "list(heapq.merge(items, *[sorted(items[k:]) for k in range(j)], [], reverse=a > b))",
        "list(heapq.merge(*[[(k % 3, n) for k in items[n:]] for n in range(3 * j)], "
        "key=lambda it: it[0], reverse=a > b))",
        "rows = [iter(items[k:]) for k in range(j)]\n"
        "show((next(heapq.merge(*rows), None), [list(row) for row in rows]))",
        "list(heapq.merge(*[s, t, s][:j]))",
    ]
    check_snippets("starred", snippets, 100)


def test_nested_functions_that_call_each_other_are_refused():
    snippet = "def even(n): return n == 0 or odd(n - 1)\ndef odd(n): return n and even(n - 1)\nshow(even(j))"
    with pytest.raises(shoal.CompileError, match="define it at the top level"):
        check_snippets("mutual", [snippet], 1)


def test_translated_text():
    snippets = [
        "(s + t).translate(str.maketrans('aeé ', 'é😀a_')), s.translate(str.maketrans('a', 'b', t))",
        "s.translate({ord(c): t if j else None for c in s[:2]}), s.translate({97: 'xy'})",
        "str.maketrans(s[:j], t[:j], s[-1:])",
        "'abc'.translate({97: j - 1, 98: 0x10FFFE + j}), s.translate({})",
    ]
    check_snippets("translated", snippets, 100)


@pytest.mark.parametrize(
    ("snippet", "reason"),
    [
        ("','.join(items)", "join() takes texts, not int: write `map(str, ...)`"),
        ("divmod(*items)", "the number of arguments after `*` varies"),
        ("s.encode('ascii')[0]", "str.encode(str) does not compile"),
        ("s.encode() == t.encode()", "does not compile"),
        ("s.encode() == s", "does not compile"),
        ("(min if j else max) is min", "does not compile"),
        ("(min if j else max) == min", "does not compile"),
        ("s.encode() is t.encode()", "does not compile"),
        ("ids = defaultdict(lambda: len(ids)); ids[s]", "define it at the top level"),
        ("isinstance(s.encode(), bytes)", "does not compile"),
        ("len({s.encode()})", "does not compile"),
        ("s.find(a)", "str.find(int) does not compile"),
        ("s.translate(Counter(items))", "str.translate(Counter["),
        ("s % a", "a template must be a constant: write an f-string"),
        ("'%.3d' % a", "%.3d does not compile: write an f-string"),
        ("'{} {}'.format(a)", "format() has no argument for {}"),
        ("repr(np.float64(x))", "take `.item()` first"),
        ("statistics.mean(np.arange(a))", "of NumPy's numbers does not compile"),
        ("heapq.heapify([Box(a)])", "Box < Box does not compile"),
    ],
)
def test_what_the_library_refuses(snippet, reason):
    with pytest.raises(shoal.CompileError) as caught:
        check_snippets("refused", [snippet], 1)
    assert snippet in str(caught.value) and reason in str(caught.value)
