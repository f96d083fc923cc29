"""`find`, against trying every binding of a pattern's vertices and edges."""

import math
import operator
from collections import Counter
from itertools import combinations, product
from typing import NamedTuple

import pyarrow as pa
import pytest
from effort import examples
from graphs import TINY, copies_allowed, setups, under
from hypothesis import given
from hypothesis import strategies as st

import shoal

IDS = {
    "integer": (pa.int64(), lambda number: 10 * number - 7),
    "text": (pa.string(), lambda number: "it's é" + "z" * number),
    "compound": (pa.struct({"file": pa.string(), "row": pa.int64()}), lambda n: {"file": "f", "row": n}),
}
SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, "=": operator.eq, "!=": operator.ne}


class Small(NamedTuple):
    ids: str
    ages: list
    #: Each is the source, the target, `t` and `w`.
    edges: list
    directed: bool

    def vertex(self, number):
        return {"id": IDS[self.ids][1](number), "age": self.ages[number]}

    def edge(self, position):
        source, target, t, w = self.edges[position]
        ends = {"source": self.vertex(source)["id"], "target": self.vertex(target)["id"]}
        return {**ends, "n": position, "t": t, "w": w}

    def graph(self):
        kind = IDS[self.ids][0]
        columns = {"source": kind, "target": kind, "n": pa.int64(), "t": pa.int32(), "w": pa.float64()}
        edges = pa.Table.from_pylist(list(map(self.edge, range(len(self.edges)))), pa.schema(columns))
        rows = list(map(self.vertex, range(len(self.ages))))
        vertices = pa.Table.from_pylist(rows, pa.schema({"id": kind, "age": pa.int64()}))
        return shoal.Graph(edges, vertices=vertices, directed=self.directed)


class Link(NamedTuple):
    left: str
    arrow: str
    right: str
    name: str = ""
    lengths: tuple = ()
    negated: bool = False

    def text(self):
        inside = self.name + "*" * bool(self.lengths) + "..".join(map(str, self.lengths))
        return f"{'<' * ('<' in self.arrow)}-[{inside}]-{'>' * ('>' in self.arrow)}({shown(self.right)})"


def shown(vertex):
    return "" if vertex.startswith("?") else vertex


def text_of(links, lone=()):
    text, last = "", None
    for link in links:
        if link.negated or link.left != last:
            text += f"; {'!' * link.negated}({shown(link.left)})"
        text, last = text + link.text(), None if link.negated else link.right
    return (text + "".join(f"; ({vertex})" for vertex in lone))[2:]


def walks(small, start, length):
    """Each as its edges and the vertices that it comes to."""
    if not length:
        yield (), ()
        return
    for position, (source, target, *_) in enumerate(small.edges):
        ways = {(source, target)} if small.directed else {(source, target), (target, source)}
        for head in (head for tail, head in ways if tail == start):
            for edges, vertices in walks(small, head, length - 1):
                yield (position, *edges), (head, *vertices)


def ways_to_match(small, link, left, right):
    """For each way, the columns that the link adds."""
    if link.arrow == "<>":
        there = ways_to_match(
            small, link._replace(arrow=">", name=link.name and link.name + "1"), left, right
        )
        back = ways_to_match(small, link._replace(arrow="<", name=link.name and link.name + "2"), left, right)
        return [one | other for one, other in product(there, back)]
    least, most = (link.lengths[0], link.lengths[-1]) if link.lengths else (1, 1)
    found = []
    for length in range(least, most + 1):
        ends = [(right, left)] if link.arrow == "<" else [(left, right)]
        if not link.arrow and small.directed and (length > 1 or left != right):
            ends.append((right, left))
        for start, end in ends:
            found += [walk for walk in walks(small, start, length) if walk[1][-1] == end]
    if not link.name:
        return [{}] * len(found)
    if not link.lengths:
        return [{link.name: small.edge(edges[0])} for edges, _ in found]
    pair = link.right + link.left if link.arrow == "<" else link.left + link.right
    rows = []
    for edges, vertices in found:
        row = {"_hop": len(edges)} if len(link.lengths) == 2 else {}
        for step in range(most):
            row[f"_{link.name}{step + 1}"] = small.edge(edges[step]) if step < len(edges) else None
            if step + 1 < most and "?" not in pair:
                row[f"_{pair}{step + 1}"] = small.vertex(vertices[step]) if step + 1 < len(edges) else None
        rows.append(row)
    return rows


def brute_force(small, links, lone=(), distinct=False):
    ends = [end for link in links for end in (link.left, link.right) if shown(end) or not link.negated]
    names, everyone = list(dict.fromkeys([*ends, *lone])), range(len(small.ages))
    for numbers in product(everyone, repeat=len(names)):
        at = dict(zip(names, numbers, strict=True))
        named = {name: small.vertex(number) for name, number in at.items() if shown(name)}
        if distinct and any(one == other for one, other in combinations(named.values(), 2)):
            continue
        choices = []
        for link in links:
            pairs = product(*([at[end]] if end in at else everyone for end in (link.left, link.right)))
            ways = [way for pair in pairs for way in ways_to_match(small, link, *pair)]
            choices.append([{}] * (not ways) if link.negated else ways)
        for parts in product(*choices):
            yield named | {name: value for part in parts for name, value in part.items()}


def value_of(row, operand):
    if not isinstance(operand, str):
        return operand
    name, _, field = operand.partition(".")
    value = row[name][field] if field and row[name] else row[name]
    if isinstance(value, dict):
        return tuple(value.values())
    return math.inf if isinstance(value, float) and math.isnan(value) else value


def holds(row, alternatives):
    sides = [(value_of(row, left), sign, value_of(row, right)) for left, sign, right in alternatives]
    return any(None not in (left, right) and SIGNS[sign](left, right) for left, sign, right in sides)


def as_bag(rows):
    return Counter(repr(sorted(row.items())) for row in rows)


def check(small, links, lone=(), conditions=(), distinct=False):
    where = " AND ".join(
        "(" + " OR ".join(" ".join(map(str, test)) for test in condition) + ")" for condition in conditions
    )
    everything = brute_force(small, links, lone, distinct)
    expected = [row for row in everything if all(holds(row, condition) for condition in conditions)]
    with copies_allowed():
        found = small.graph().find(text_of(links, lone), where=where or None, distinct=distinct)
        rows = found.to_arrow()
        assert as_bag(rows.to_pylist()) == as_bag(expected)
        assert found.count() == len(expected)
        assert rows.schema == found.schema


@st.composite
def small_graphs(draw):
    ages = draw(st.lists(st.sampled_from([1, 2, 3, None]), min_size=2, max_size=4))
    end, t = st.integers(0, len(ages) - 1), st.sampled_from([-1, 0, 1, 2, None])
    w = st.sampled_from([-1.5, -0.5, -0.0, 0.0, 2.0, math.nan, None])
    size = draw(st.sampled_from([0, 3, 5, 6, 7, 7, 8, 8]))
    edges = draw(st.lists(st.tuples(end, end, t, w), min_size=size, max_size=size))
    return Small(draw(st.sampled_from(list(IDS))), ages, edges, draw(st.sampled_from([True, True, False])))


@st.composite
def questions(draw, outlines):
    """A pattern's links and lone vertices, conditions on it, and `distinct`."""
    pairs = draw(outlines)
    links, edges, others, may_be_long = [], [], [], len(pairs) < 4
    for name, (left, right) in zip("xyzuv", pairs, strict=False):
        lengths = draw(st.sampled_from([()] * 6 + [(1,), (2,), (1, 2), (2, 3)])) if may_be_long else ()
        arrow = draw(st.sampled_from([">", ">", ">", "<", ""] + ["<>"] * (may_be_long and not lengths)))
        may_be_long &= not lengths and arrow != "<>"
        name = name if draw(st.integers(0, 3)) or not (shown(left) or shown(right)) else ""
        links.append(Link(left, arrow, right, name, lengths))
        edges += [f"_{name}{lengths[-1]}" if lengths else name + "2" * (arrow == "<>")] * bool(name)
        others += ["_hop"] * (bool(name) and len(lengths) == 2)
    for number in range(draw(st.sampled_from([0, 0, 1, 2]))):
        ends = draw(st.sampled_from("abc")), draw(st.sampled_from(["a", "b", "c", f"?not{number}"]))
        links.append(Link(ends[0], draw(st.sampled_from([">", "<", ""])), ends[1], negated=True))
    lone = draw(st.sampled_from(["", "", "", "a", "d"])) if links else "a"
    vertices = sorted({end for link in links for end in (link.left, link.right) if shown(end)} | {*lone})

    def tests(names, fields):
        def between(field):
            operands = st.sampled_from([f"{name}.{field}" for name in names])
            constants = st.nothing() if field in ("id", "source") else st.integers(0, 2)
            return st.tuples(operands, st.sampled_from(list(SIGNS)), operands | constants)

        return st.one_of(*map(between, fields)) if names else st.nothing()

    test = tests(vertices, ["id", "age"]) | tests(edges, ["t", "w", "n", "source"])
    test |= st.tuples(st.just("_hop"), st.just("="), st.just(2)) if others else st.nothing()
    conditions = draw(st.lists(st.tuples(test) | st.tuples(test) | st.tuples(test, test), max_size=3))
    return links, lone, conditions, draw(st.sampled_from([False, False, True]))


ACYCLIC = st.sampled_from(
    [
        *([], ["ab"], ["aa"], ["ab", "bc"], ["ab", "ba"], ["ab", "cd"], ["ab", "bb"], ["ab", "ac", "ad"]),
        *(["ab", "bc", "cd"], ["ab", "ba", "bc"], [("a", "?1"), ("?1", "b")], [("a", "?1"), ("?2", "a")]),
        [("?1", "?2"), "ab"],
    ]
)
CYCLIC = st.sampled_from(
    [
        *(["ab", "bc", "ca"], ["ab", "bc", "cd", "da"], ["ab", "bc", "ca", "cd"], ["ab", "bc", "ca", "aa"]),
        *(["ab", "bc", "ca", "ab"], ["ab", "bc", "ca", "dd"], [("a", "?1"), ("?1", "b"), "ba"]),
    ]
)


@given(small_graphs(), questions(ACYCLIC), setups)
@examples(40)
def test_patterns_without_cycles(small, question, setup):
    with under(setup):
        check(small, *question)


@given(small_graphs(), questions(CYCLIC), setups)
@examples(40)
def test_patterns_with_cycles(small, question, setup):
    with under(setup):
        check(small, *question)


KNOT = Small(
    "text",
    [1, 2, None, 3, 2],
    [
        *((0, 1, 0, 2.0), (0, 1, 1, None), (1, 2, 1, -0.0), (2, 0, 2, 0.0), (1, 0, None, math.nan)),
        *((2, 2, 0, -1.5), (2, 3, 2, -0.5)),
    ],
    directed=True,
)
CHAIN = [Link("a", ">", "b", "x"), Link("b", ">", "c", "y")]
RING = [*CHAIN, Link("c", ">", "a", "z")]
CONSTRUCTS = {
    "a lone vertex": ([], "a", [[("a.age", ">", 1)]]),
    "anonymous": ([Link("a", ">", "?1"), Link("?1", "<", "?2")],),
    "either way": ([Link("a", "", "b", "x")],),
    "both ways": ([Link("a", "<>", "b", "x")],),
    "a loop": ([Link("a", "", "a", "x")],),
    "apart": ([Link("a", ">", "b"), Link("c", ">", "d")], "", [[("b.age", "=", "c.age")]]),
    "negated": ([*CHAIN, Link("a", ">", "c", negated=True)],),
    "negated to anyone": ([*CHAIN, Link("c", ">", "?1", negated=True)],),
    "only negated": ([Link("a", "", "b", negated=True)],),
    "a length": ([Link("a", "<", "b", "x", (2,))],),
    "a range": ([Link("a", "", "b", "x", (1, 3))], "", [[("_x2.t", ">", 0), ("_hop", "=", 1)]]),
    "a closed range": ([Link("a", ">", "a", "x", (1, 3))],),
    "distinct": (CHAIN, "", [[("x.t", "<=", "y.t")]], True),
    "a ring in order": (RING, "", [[("x.t", "<=", "y.t")], [("y.w", "<=", "z.w")]]),
    "a distinct ring": (RING, "", [[("a.id", "<", "b.id")], [("c.age", ">", 0)]], True),
    "a ring and a dead end": ([*RING, Link("c", ">", "d"), Link("d", ">", "?1", negated=True)],),
}


@pytest.mark.parametrize("question", CONSTRUCTS.values(), ids=CONSTRUCTS)
@pytest.mark.parametrize(
    ("ids", "directed", "setup"),
    [
        ("integer", True, TINY),
        ("text", False, TINY._replace(budget=64)),
        ("text", True, TINY._replace(workers=3)),
    ],
    ids=["in memory", "undirected on disk", "on workers"],
)
def test_each_construct(question, ids, directed, setup):
    with under(setup):
        check(KNOT._replace(ids=ids, directed=directed), *question)


@pytest.mark.parametrize("name", ["apart", "negated", "a range", "distinct", "a distinct ring"])
@pytest.mark.usefixtures("place")
def test_on_a_cluster(name):
    check(KNOT, *CONSTRUCTS[name])
