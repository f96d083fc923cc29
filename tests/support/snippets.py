"""Families of short statements, each of which must compile. They follow `drawn_objects.PRELUDE`.

Each has the integers `a`, `b` and `j`, the floats `x` and `y`, the texts `s` and `t`, and the list `items`.
A snippet that is one expression stands for showing it.
"""


def _each(template, words):
    return [template.replace("@", word) for word in words.split()]


TEXT = {
    "searching text": [
        *_each("s.@(t), s.@(t[:1], j - 1, a % 9 - 3)", "find rfind count startswith endswith"),
        *_each("s.@(t[:1], maybe(j))", "index rindex"),
        "s.startswith(('a', t)), s.endswith(tuple(t.split())), t in s, t not in s",
        "s[j], s[-j], s[j:], s[: -j], s[a % 5 : b % 7], s[:: j - 3], s[maybe(a) :]",
        "s * (j - 1), j * s, s + t, s < t, s >= t, min(s, t), len(s), bool(s)",
        "list(s), list(reversed(s)), sorted(s), [ord(c) for c in s], dict(enumerate(s))",
        "chr(a * b * b % 55000), chr(65536 + b), ord(s)",
        "first, *rest = s; show((first, rest))",
    ],
    "splitting text": [
        *_each("s.@(), s.@(None, j), s.@(maxsplit=1), s.@(t[:1], j - 1)", "split rsplit"),
        *_each("s.@(), s.@(t)", "strip lstrip rstrip"),
        *_each("s.@(t[:1])", "partition rpartition removeprefix removesuffix"),
        *_each("s.@(b % 12), s.@(b % 9, t[:1])", "ljust rjust center"),
        "s.splitlines(), s.splitlines(True), s.zfill(b % 9)",
        "s.replace(t[:1], t), s.replace('', '-', j), s.replace(' ', '', 1)",
        "s.join(t), s.join([]), ''.join((s, t)), ', '.join(str(v) for v in items), '-'.join(map(str, items))",
    ],
    "letter case": [
        *_each("(s + t).@()", "lower upper casefold title capitalize swapcase"),
        *_each(
            "s.is@()", "alpha alnum digit decimal numeric space lower upper title ascii printable identifier"
        ),
        "word = ''.join(map(chr, range(b * 128, b * 128 + 128))); show((word.title(), word.casefold()))",
        "sorted([s, t, 'B'], key=str.lower), list(map(str.strip, (s, t)))",
    ],
    "reading numbers": [
        "int(s)",
        "int(s, 16)",
        "int(f' {a}_{b} '), int(bin(a), 0), int(hex(b), base=16), int(oct(a), 8), "
        "int('-9223372036854775808')",
        "float(s)",
        "float(f'{a}.{b}e-{j}'), float(repr(x / 7)), float(f'{a}e{b * 9}'), float('-Inf' + ' ' * j)",
    ],
    "formats": [
        "str(x), str(x / 3), str(y * 10.0 ** (a - 12)), repr(2.0 ** (a * b % 2000 - 1074)), "
        "str(x * math.inf)",
        "str(a > b), str(None), str(maybe(a)), str(a if j else x), str(s), repr(s), str()",
        "str(np.float64(x)), str(np.int32(a)), f'{np.float64(y):.2f} {np.uint8(j):03d} {np.bool_(j)}'",
        "f'{a:5d}|{a:<+6}|{a * b * 999:,}|{b:#06x}|{a:_b}|{a:=+08,}|{b + 60:c}|{a:.1f}|{a > b:>5}'",
        "f'{x:.2f}|{y:10.3e}|{x * 1e5:,.1f}|{y:.0%}|{x:g}|{y:.3}|{x:*^12}|{-y / 99:z.1f}|{x:#.0F}'",
        "f'{s:>8}|{s:.2}|{s!r:^12}|{t!s}|{a=}|{items}|{(a, s)}'",
        "f'{x:{b % 12}.{j}f}|{a:0{j}d}|{s:{t[:1]}<{j}}'",
        "format(a, t[:1])",
        "format(maybe(a), '3')",
        "'%s %r %5d %-5d| %+.2f %e %g %x %05d %c %% %.2s' % (s, t, a, x, x, y, y, b, a, b + 60, s)",
        "'%s' % a, '%s' % items, '%d%%' % y, '%s' % (s,), '%6s|%-6s' % (a > b, None)",
        "'{} {}'.format(a, s), '{1:>{0}} {{}} {name!r} {0}'.format(j, x, name=t)",
        "'{0.x} {1[0]} {p.name}'.format(Point(a), items, p=Pair(b, s))",
        "f'{Colour(j % 2 + 1)} {Colour.RED!r} {Level.HIGH} {Level.LOW:2d} {Point(a)} {Pair(a)} {Box(a)}'",
        "(), (a,), [], {}, set(), frozenset(items), range(a), deque(items, 3), Counter(s), Counter()",
    ],
}
LIBRARY = {
    "heapq and bisect": [
        "heap = []\nfor v in items:\n    heapq.heappush(heap, (v % 3, x if v % 2 else v))\nshow(heap)\n"
        "show([heapq.heappop(heap) for _ in range(j + 5)])",
        "heapq.heapify(items); show((heapq.heapreplace(items, x), heapq.heappushpop(items, a), items))",
        "heap = [Point(v % 4, v) for v in items]; heapq.heapify(heap); show((heapq.heappop(heap), heap))",
        *_each(
            "heapq.@(j, items), heapq.@(3, range(b), key=lambda v: v % 7), heapq.@(a, s)",
            "nsmallest nlargest",
        ),
        "list(heapq.merge(sorted(items), range(j), [x])), "
        "list(heapq.merge(items, [a, b], key=abs, reverse=True))",
        *_each("bisect.@(sorted(items), a), bisect.@(items, b, j, 4, key=abs)", "bisect_left bisect_right"),
        "items.sort(); bisect.insort(items, x); bisect.insort_left(items, 4.0, lo=j); show(items)",
    ],
    "itertools": [
        "list(itertools.chain(items, {a}, (x,))), list(itertools.chain()), "
        "list(itertools.chain(*[items] * j))",
        "list(itertools.chain.from_iterable([s, t])), list(itertools.pairwise(s))",
        "list(itertools.product(s[:2], range(j), [x])), list(itertools.product((0, a), repeat=2))",
        "list(itertools.product(items[:2], repeat=j)), list(itertools.product(*[items[:2], [a]] * j))",
        *_each(
            "list(itertools.@(items[:4], 2)), list(itertools.@(s[:3], r=j))",
            "combinations combinations_with_replacement permutations",
        ),
        "list(itertools.permutations(range(j))), sum(v * w for v, w in itertools.combinations(set(items), "
        "2))",
        "list(itertools.accumulate(items)), list(itertools.accumulate(items, max, initial=x))",
        "source = iter(items); "
        "show((list(itertools.islice(source, j)), list(itertools.islice(source, 1, 4, 2))))\n"
        "show(list(source))",
        "[(key, list(group)) for key, group in itertools.groupby(items, lambda v: v % 2)]",
        "[key for key, _ in itertools.groupby(s)], [list(group) for _, group in list(itertools.groupby(s))]",
        "list(zip(itertools.count(a, x), itertools.cycle(s), itertools.repeat(t), range(9)))",
        "list(itertools.repeat(a, j)), next(v for v in itertools.count(b) if v % 7 == 0)",
        "list(itertools.zip_longest(s, items)), list(itertools.zip_longest(range(j), [a], fillvalue=x))",
        *_each("list(itertools.@(lambda v: v != 4, items))", "takewhile dropwhile filterfalse"),
        "list(itertools.starmap(spread, enumerate(items))), list(itertools.compress(s, items))",
    ],
    "functools and operator": [
        "functools.reduce(operator.mul, items[:j]), functools.reduce(lambda v, w: v + str(w), items, s)",
        "functools.reduce(operator.or_, [{v} for v in items], set())",
        "functools.partial(spread, a, scale=j)(b, 1), list(map(functools.partial(max, x), items))",
        "sorted(zip(s, items), key=operator.itemgetter(1)), operator.itemgetter(1, 0)((a, s))",
        "operator.itemgetter(j)(items), operator.itemgetter('a')({'a': x})",
        "max(map(Point, items), key=operator.attrgetter('size')), "
        "operator.attrgetter('name', 'count')(Pair(a))",
    ],
    "statistics": [
        *_each(
            "statistics.@([v / 7 for v in items]), statistics.@(items[j:]), statistics.@([a, x, y][:j])",
            "mean fmean variance pvariance stdev pstdev median median_low median_high",
        ),
        "statistics.mode(items), statistics.multimode(s), statistics.mean(v % 2 for v in items)",
        "try:\n    show(statistics.mode(s))\nexcept statistics.StatisticsError:\n    show(0)",
    ],
    "math": [
        "math.fsum(v / 10 for v in items), math.fsum([1e100, x, -1e100, y]), math.prod(items[:j], start=x)",
        "math.comb(b % 66, a), math.perm(b % 20, j), math.factorial(a % 21), math.isqrt(b**9)",
        "math.lcm(a, b, j), math.gcd(a, b, 12), math.isclose(x, x + y / 1e8), math.isclose(a, b, abs_tol=9)",
        "math.dist((a, x), [y, b]), math.hypot(x, y, a)",
        "a.bit_length(), (a * b).bit_count(), x.is_integer(), (a > b).bit_length()",
        "np.linalg.norm(np.arange(36).reshape(3, 12) * y, axis=j % 2).tolist()",
    ],
    "Counter": [
        "counts = Counter(items); counts.update([a, a]); counts.subtract({b: 3}); show((counts, counts[99]))",
        "counts = Counter(s); show((counts.most_common(), counts.most_common(j), counts.total(), "
        "list(counts.elements())))",
        *_each("Counter(s) @ Counter(t)", "+ - & | == <= >"),
        *_each("counts = Counter(s); counts @= Counter(t); show(counts)", "+ - & |"),
        "counts = Counter({a: x, b: -1}); del counts[99]; "
        "show((+counts, -counts, counts.copy(), counts.get(7)))",
        "counts = Counter(); counts[s] += 1; counts.update(Counter([t])); show((counts, Counter(a=j, b=2)))",
        "sum((Counter(text(v)) for v in items), Counter())",
    ],
    "deque": [
        "queue = deque(); queue.append(a); queue.appendleft(x); queue.extendleft(items); "
        "queue.rotate(b - 9)\n"
        "show((queue.popleft(), queue.pop(), queue[j], queue, queue.maxlen))",
        "queue = deque(items, maxlen=j); queue.append(a); show(queue); queue.appendleft(b); "
        "queue.extend(items)\n"
        "show((queue, queue.maxlen, queue.copy()))",
        "queue = deque(items, 9); queue.insert(j, a); queue += queue; queue.remove(a); queue.reverse(); "
        "show(queue)",
        "queue = deque([a])\nwhile queue and len(items) < 90:\n    items.append(queue.popleft())\n"
        "    queue.extend(range(items[-1] % 4))\nshow(items)",
        "queue = deque(items)\nfor v in queue:\n    if v == 4 + j:\n        queue.pop()\nshow(queue)",
        "deque(items[:j]).popleft(), deque(items) == deque(items, 4), a in deque(items)",
    ],
    "corners of the library": [
        "q = deque(items, 5); r = q + deque([x]); r.clear(); q[0] = y; del q[1]; "
        "show((q, r, q.count(4), q.index(y), list(reversed(q)), sorted(q), bool(r)))",
        "c = Counter(items); c.update(c); c.subtract(c); d = Counter(s); d -= d; "
        "show((c, d, c | c, c == Counter()))",
        "c = Counter(); c.update({a: 1}); c |= Counter({a: x}); c.update(v for v in items); "
        "show((c.most_common(-1), c.most_common(None), c.most_common(maybe(a)), c.pop(4), "
        "c.setdefault(1, 2)))",
        "h = []\nshow((heapq.nsmallest(2, h), heapq.heappushpop(h, a), list(heapq.merge()), "
        "list(heapq.merge(h, h)), bisect.bisect(h, a), ''.join(h), Counter(h), deque(h)))",
        "s.replace(t, s, -j), s.center(-a), s[-99:99], s[::-2], s.split(t) if t else [], s.split(None, 0), "
        "s.rsplit(None, 0), s.count('', 1), s.find('', 99), s.startswith(())",
        "'%5s|%-5d|%+d|% d|%#x|%#o|%10.3e|%-08.2f|%i|%5c' % (None, a > 3, a, a, -a, b, x, x, x, '\\u00e9'), "
        "'%(k)s %(k)5.1f' % {'k': x}, '%s' % {1: 2}, '%s %s' % Pair(a), '%s' % maybe(a), "
        "'%d' % Level.HIGH, '%s %r' % (Colour.RED, Level.LOW)",
        "'%s %s' % tuple(items[:j]), '%.1f' % np.float32(x), '%d' % np.int64(a)",
        "str(x * 1e-320), str(y * 1e308), "
        "f'{y * 1e308:,.3f}', f'{y:.400f}', f'{-0.0 * j}', f'{x * math.inf:08}', round(y, 2), str(1e22 * j), "
        "str(5e-324 * j), format(x), f'{np.uint64(b):x}'",
        "int('\\uff19' * j), float('\\u0661.\\u0665'[:j + 1]), int(True), int('z' * j, 36), "
        "float(s + '1') if j == 3 else 0",
        "list(itertools.islice(itertools.count(), "
        "maybe(j))) if maybe(j) else [], list(itertools.accumulate(s)), "
        "list(itertools.accumulate([[v] for v in items])), list(itertools.product([], repeat=0)), "
        "list(itertools.product()), list(itertools.combinations(items, 0)), "
        "list(itertools.permutations(s[:3], 3))",
        "[(k, [w for _, w in g]) for k, g in itertools.groupby(sorted(zip(s, items)), "
        "key=operator.itemgetter(0))], {k: sum(g) for k, g in itertools.groupby(items, key=lambda v: v > 4)}",
        "statistics.mean([2**62, 2**62 + 2 * j]), statistics.median(np.array(items)).item(), "
        "statistics.fmean(np.array(items)), statistics.mean([True, j > 1]), statistics.mean([math.inf, x])",
    ],
}
CONTAINERS = {
    "types from use": [
        "[v for v in (items if j else None) or ()], [v for v in {a: 1} or ()]",
        "[v for v in ({b} if j else ())]",
        "[v for v in ((a, b) if j else ())], [v for v in {1: [b]}.get(j, ())], b in {1: {a}}.get(j, ())",
        "counts = {}\nfor v in items:\n    counts[v] = counts.get(v, 0) + 1\n"
        "show(max(counts, key=counts.get))",
        "rows = []; alias = rows; push(alias, []); rows[0].append(x); push(rows[0], a); show(rows)",
        "table = {}; table.setdefault(s, {}).setdefault(a, []).append((t, None)); show(table)",
        "rows = [[]] * 2; rows[j % 2].append(s); rows.append(list(rows[0])); rows[0].clear(); show(rows)",
        "slots = [None] * 4; slots[j] = {a}; show(slots)",
        "never = []; show((len(never), sum(never), sorted(never), max(never, default=a), a in never))",
        "groups = defaultdict(set); groups[a % 2].add(s); groups[j]; show(dict(groups))",
        "table = defaultdict(lambda: defaultdict(float)); table[s][a] += x; "
        "show((dict(table[s]) | table[t])[b])",
        "table = defaultdict(lambda: math.inf); table[a] = min(table[a], b); show((table.get(j), table[j]))",
        "path = ()\nfor v in items:\n    path += (v,)\n"
        "show((path, path[::-2], {path: 1}, path < (a, b), hash(path)))",
    ],
    "sets": [
        *_each("set(items) @ set(range(0, b, 3))", "| & - ^ <= > =="),
        *_each("found = set(range(0, b * 8, 8)); found @= set(items); found.add(a); show(found)", "| & - ^"),
        *_each("set(items).@(range(b))", "union intersection difference symmetric_difference issuperset"),
        "{v / 4 for v in items}, {(v, v % 3) for v in items}, {a, float(a), True, 1, -1, -2, 2**61}",
        "found = set(range(b)); show([found.pop() for _ in range(j)]); found.update(items, [-a]); "
        "show(found)",
        "{frozenset(items[:v]) for v in range(4)}, {frozenset((a, b)): 1}[frozenset((b, a))]",
        "sorted(set(s) & set(t)), {Point(v % 3) for v in items}, len({Colour.RED, Colour(j % 2 + 1)})",
        "found = set(items)\nfor v in found:\n    found.add(v + j)\nshow(found)",
        "source = iter(items); show(({4, b}.intersection(source), list(source)))",
        "set().union(*[{v, v * 8} for v in items]), set.intersection(set(items), {a, 4})",
    ],
    "dicts": [
        "table = dict(zip(items, s)); show((table.pop(a, None), table.popitem(), list(reversed(table))))",
        "table = dict.fromkeys(items); table[a] = x; table |= {0: y}; show((table, table.keys() - {a}))",
        "table = dict(a=j, b=x); table.update([(s, 1)]); show((table, ('a', 1) in table.items()))",
        "table = {v: [v] for v in items}; other = table.copy(); other[a].append(0); del other[b]; "
        "show(table)",
        "table = {a: 1}; keys = table.keys(); table[b] = 2; "
        "show((list(keys), len(keys), 2 in table.values()))",
        "{a: 1, b: 2} == {b: 2, a: 1.0}, {1: s, 1.0: t, True: 'c'}, {None: 1, maybe(a): 2}",
    ],
}
SYNTAX = {
    "functions": [
        "sorted(items, key=lambda v: (v % 3, -v), reverse=j > 1), min(items, key=lambda v: abs(v - b))",
        "total = 0\ndef add(v):\n    nonlocal total\n    total += v\nadd(a); add(x); show(total)",
        "calls = [lambda: v for v in items]; own = [lambda v=v: v for v in items]\n"
        "show((calls[0](), own[0]()))",
        "def depth(v):\n    return 0 if v < 2 else 1 + depth(v // 2)\nshow(depth(b))",
        "seen_ = set()\ndef visit(v):\n    if v not in seen_:\n        seen_.add(v)\n"
        "        visit(v * 3 % 11)\n"
        "visit(a)\nshow(seen_)",
        "def orders(rest):\n    picks = [(v, rest[:k] + rest[k + 1 :]) for k, v in enumerate(rest)]\n"
        "    return [[v, *order] for v, left in picks for order in orders(left)] if rest else [[]]\n"
        "show(orders(items[:j]))",
        "sorted(range(j), key=items.__getitem__), list(filter({4, a}.__contains__, items))",
        "spread(a), spread(*(a, b), x, scale=2), adder(s)(t)",
    ],
    "generators": [
        "trace = []; source = framed(evens(items), trace); "
        "show((next(source), trace[:], list(source), trace))",
        "source = (v + a for v in items); a = 100; items.append(1); show((sum(source), sum(source)))",
        "source = map(checked, items)\ntry:\n    show(list(source))\nexcept (Refusal, KeyError):\n"
        "    show(-1)",
        "source = iter(items); show((j in source, next(source), next(source), list(source)))",
        "def parts():\n    try:\n        yield [a]\n        yield [checked(b)]\n    except KeyError:\n"
        "        yield []\n"
        "show(list(parts()))",
        "list(zip(items, s, strict=j > 1)), list(map(max, items, range(9))), list(zip(*[(a, x), "
        "(b, y)][:j]))",
    ],
    "unpacking and match": [
        "first, *middle, last = items[j * 2 :]; (v, w), *_ = enumerate(s); show((first, middle, last, v, w))",
        "v, w = items[:j]; show([*s, *t]); show((*items, v, w))",
        "[w for v in items if (w := v * j) > 4], (v := a + 1) * v",
        "match items[:j]:\n    case []:\n        show(0)\n    case [4, *rest] | [_, *rest]:\n"
        "        show(rest)",
        "match a if j else x:\n    case 0 | 1:\n        show(0)\n    case int(v) if v > 9:\n        show(v)\n"
        "    case float():\n        show(2)",
        "match Pair(j, s):\n    case Pair(0, v):\n        show(v)\n    case (v, 'a' | ''):\n        show(v)",
        "match {s: a, 'b': j}:\n    case {'a': v, **rest}:\n        show((v, rest))\n    case {'b': 1}:\n"
        "        show(1)",
    ],
    "exceptions": [
        "word = s if j else None\ntry:\n    show(word.upper())\n"
        "except TypeError:\n    show(1)\nexcept AttributeError:\n    show(2)",
        "number = a if j else None\ntry:\n    show(math.sqrt(abs(float(number)) + 1) - number)\n"
        "except TypeError:\n    show(1)",
        "try:\n    v = {1: [s]}[j][a % 2]\nexcept KeyError:\n    v = 'key'\nexcept LookupError:\n"
        "    v = 'index'\n"
        "else:\n    v += t\nfinally:\n    show(items)\nshow(v)",
        "def attempt():\n    try:\n        return [checked(a)]\n    finally:\n        items.append(0)\n"
        "try:\n    show(attempt())\nexcept ValueError as error:\n    show(isinstance(error, Refusal))\n"
        "show(items)",
        "try:\n    try:\n        checked(b)\n    except KeyError as error:\n"
        "        raise Refusal(f'{b}') from error\n"
        "except Refusal:\n    show(1)",
        "for v in (s, t, '7'):\n    try:\n        show(int(v))\n        break\n    except ValueError:\n"
        "        continue",
        "try:\n    show(math.exp(a * 30) + math.sqrt(x))\nexcept OverflowError:\n    show(1)\n"
        "except ValueError:\n    show(2)",
        "try:\n    assert a > b, s\nexcept AssertionError:\n    show(maybe(a) + 1)",
    ],
    "records, enums and None": [
        "box = Box(a); other = box; other.put(b).put(j); "
        "show((box, box == Box(a + 2, [b, j]), box is other))",
        "from copy import deepcopy; old = {a: [Box(b, items), Box(j, [a])]}, {8 * v for v in items}; "
        "new = deepcopy(old); new[0][a][0].put(1); new[1].add(j); show((old, new))",
        "box = Box(a, items); copy = replace(box, label=s); copy.put(1); show((box, copy))",
        "sorted(Point(v % 3, v) for v in items), Point(a).moved(j).size, {Point(j): 1}.get(Point(1, 0))",
        "counter = Doubler(a); counter.add(x); "
        "show((counter.add(b), counter.calls, isinstance(counter, Base)))",
        "Colour(j), Colour['RED'].value, [c.name for c in Colour], Colour(j) == Colour.BLUE, len(Colour)",
        "Level(j) + 1, Level(j) < Level.HIGH, items[Level.HIGH], Level(j) == 0, bool(Level(j))",
        "Pair(a)._replace(name=s), Pair(a, s) < (b, t), Pair(*(a, t))",
        "[maybe(v) for v in items], maybe(a) or x, maybe(a) == maybe(b), None in map(maybe, items)",
        "maybe(a) < b",
        "Box(a, label=s if j else None).label.upper(), (Point(a) if j > 1 else None).x",
    ],
    "idioms": [
        "best = (math.inf, ())\nfor v in items:\n    best = min(best, (v, best[1] + (v,)))\nshow(best)",
        "heap = [(0, a, [a])]\nout = []\nwhile heap and len(out) < 9:\n    c, v, path = heapq.heappop(heap)\n"
        "    out.append(path)\n    for w in (v + 1, v * 2):\n"
        "        heapq.heappush(heap, (c + y, w, path + [w]))\nshow(out)",
        "tick = itertools.count()\nheap = []\nfor v in items:\n"
        "    heapq.heappush(heap, (v, next(tick), Box(v)))\nshow(heapq.heappop(heap))",
        "its = [iter(items), iter([a, b])]\nshow([next(its[v % 2], None) for v in items])",
        "def gen(n):\n    for k in range(n):\n        row = [k]\n        yield row\n        row.append(a)\n"
        "show(list(gen(j)))",
        "m = [[0] * 3 for _ in range(2)]\nm[j % 2][1] += x\nn = [list(r) for r in zip(*m)]\n"
        "show((m, n, sum(m, []), [sum(r) for r in m]))",
        "def f(v):\n    try:\n        return str(checked(v))\n    except KeyError:\n        return 'k'\n"
        "    finally:\n        if v == 4: return s\ntry: show([f(v) for v in items])\n"
        "except ValueError: show(0)",
        "parent = {v: v for v in items}\ndef find(v):\n    while parent[v] != v:\n"
        "        parent[v] = parent[parent[v]]\n        v = parent[v]\n    return v\n"
        "for v, w in itertools.pairwise(items[j:]): parent[find(v)] = find(w)\nshow(parent)",
        "memo = {}\ndef fib(n):\n    if n not in memo:\n"
        "        memo[n] = n if n < 2 else fib(n - 1) + fib(n - 2)\n    return memo[n]\n"
        "show((fib(b % 30), len(memo)))",
        "def cliques(r, p):\n    if not p: return [r]\n    out = []\n    for v in sorted(p):\n"
        "        out += cliques(r | {v}, {w for w in p if w > v})\n    return out\n"
        "show(cliques(set(), set(items[:3])))",
        "box = Box(a)\nboxes = {s: box, t: Box(b)}\nfor k, o in boxes.items(): o.put(len(k))\nbox.label = t\n"
        "show((boxes, box in boxes.values()))",
        "q = deque([(a, 0)])\nd = {a: 0}\nwhile q:\n    v, n = q.popleft()\n"
        "    for w in (v * 2 % 17, (v + 5) % 17):\n        if w not in d:\n"
        "            d[w] = n + 1; q.append((w, n + 1))\nshow(d)",
        "d = {}\nfor v in items: d[v % 3] = d.get(v % 3, []) + [v]\ne = {}\n"
        "for v in items: e[v % 3] = e.get(v % 3, ()) + (v,)\nshow((d, e))",
    ],
}
IDIOMS = {
    "stable hashes": [
        *_each("zlib.@(s.encode()), zlib.@((s * b).encode('utf-8'), a * 9**8 - 7)", "crc32 adler32"),
        "data = s.encode(encoding='UTF8'); show((list(data), len(data), data[::-2].hex(), data[j]))",
        "int.from_bytes(s.encode()[:7], 'little', signed=j > 1), int.from_bytes(t.encode()[:j])",
        *_each("hashlib.@((s * j + 'x' * (b + 30 * j)).encode()).hexdigest()", "md5 sha1 sha256 blake2b"),
        "int.from_bytes(hashlib.blake2b(('x' * 64 * b).encode(), digest_size=j).digest(), 'big')",
        "int(hashlib.md5(s.encode(), usedforsecurity=False).hexdigest()[:8], 16)",
    ],
    "starred calls": [
        "Edge(*items[:j]), Point(*(v for v in items[:j])), checked(*items[: j % 2 + 1])",
        "def f(v, w=x): return v + w\ntry: show(f(*items[:j]))\nexcept TypeError: show(None)",
        "Edge._make(items[:j]), list(map(Pair._make, zip(items, s)))",
        "math.gcd(*items[:j]), math.lcm(*items[:j]), math.hypot(x, *items[:j])",
        "list(zip(*[iter(items)] * j)), list(zip(*[s, t, s][:j]))",
        "list(zip(*[items[: 3 + k * a % 2] for k in range(j)], strict=b > 2))",
        "list(itertools.zip_longest(*[items[:k] for k in range(j)], fillvalue=x))",
        "list(itertools.zip_longest(*[iter(items)] * j))",
    ],
    "a choice of functions": [
        "pick = min if j % 2 else max; show((pick(items), pick(a, x), pick(items, key=abs)))",
        "better = operator.lt if j else operator.gt\nif a % 2: better = operator.eq\nshow(better(a, b))",
        "[f(items) for f in (sum, min, max, len)], {'low': min, 'high': max}['low' if j else 'high'](a, b)",
        "steps = [abs]; steps.append(checked); steps.append(maybe); show([f(a) for f in steps])",
        "sorted(items, key=abs if j else operator.neg), sorted(items, key=(None, abs, operator.neg)[j % 3])",
        "rows = [a]; (heapq.heappush if j else bisect.insort)(rows, x); show(rows)",
    ],
    "further idioms": [
        "bool(s.encode()), type(Point(a)).__name__ == 'Point', Box.__name__, typing.cast(int, a)",
        "list(range(b % 9)[::-1]), range(a % 9, b, 2)[j:], range(b, 0, -3)[a % 7 - 3 : -j : j - 2]",
        "range(9)[: -j], range(9)[:: j - 3], range(j)[-5:5], range(j)[5:-5:-1]",
        "list(iter(items.pop, 4)), list(iter(iter(s).__next__, 'b'))",
        "ids = defaultdict(itertools.count().__next__); show([ids[v] for v in items])",
        "functools.reduce(operator.iconcat, [items, [x]], []), operator.concat(s, t), "
        "operator.countOf(items, a), operator.truth(j)",
        "list(map(operator.methodcaller('split', 'b'), [s, t]))",
        "math.modf(x), math.modf(-a), math.modf(y * math.inf), pow(a, j, mod=7), sys.float_info.epsilon",
        "astuple(Point(a, b)), asdict(Point(a)), Edge(a, b)._asdict()",
        "table = dict({s: 1}, a=x); table.update(b=j); c = Counter(s); c.update(a=2); show((table, c))",
    ],
}
FAMILIES = TEXT | LIBRARY | CONTAINERS | SYNTAX | IDIOMS
