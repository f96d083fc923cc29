"""The language of patterns, which is that of GraphFrames' motifs.

A pattern is read into *shapes*, in which every term is one edge. A range of lengths gives a shape for each
length, and the pattern's matches are those of all its shapes. Anonymous elements get names that start with
`#`, which no user's name can.
"""

import re
from itertools import count, pairwise, product
from math import prod
from typing import Literal, NamedTuple, NoReturn

from shoal.errors import InputError

ColumnKind = Literal["vertex", "edge", "length"]

_LONGEST, _MOST_SHAPES = 32, 128
_TOKEN = re.compile(r"\w+|<-|->|\.\.|\S")


class MotifTerm(NamedTuple):
    source: str
    edge: str
    target: str
    either_way: bool = False
    negated: bool = False


class MotifShape(NamedTuple):
    #: An anonymous end of a negated term is not among them, since it stands for all vertices at once.
    vertices: tuple[str, ...]
    terms: tuple[MotifTerm, ...]
    #: The values of the columns that give lengths.
    lengths: dict[str, int]

    @property
    def elements(self) -> set[str]:
        return {*self.vertices, *(term.edge for term in self.terms)}

    def kind_of(self, element: str) -> ColumnKind:
        return "vertex" if element in self.vertices else "edge"


class Motif(NamedTuple):
    #: The result's columns, in order.
    columns: dict[str, ColumnKind]
    #: The vertices that the user has named.
    named: tuple[str, ...]
    shapes: list[MotifShape]


class _Link(NamedTuple):
    """What stands between two vertices. `place` and `name_place` are offsets in the pattern."""

    place: int
    name: str
    name_place: int
    lengths: range | None
    is_range: bool
    points_left: bool
    points_right: bool


def parse(pattern: str, *, directed: bool) -> Motif:
    if not isinstance(pattern, str):
        raise InputError(f"the pattern must be text, such as '(a)-[e]->(b)', not {pattern!r}")
    return _PatternParser(pattern, directed).motif()


class _PatternParser:
    def __init__(self, text: str, directed: bool) -> None:
        self._text, self._directed = text, directed
        self._tokens = [(token[0], token.start()) for token in _TOKEN.finditer(text)]
        self._tokens = [("", len(text.rstrip())), *reversed(self._tokens)]
        self._anonymous = (f"#{number}" for number in count(1))
        self._columns: dict[str, ColumnKind] = {}
        self._named: list[str] = []
        #: For each part of the pattern, the shapes that it may have.
        self._choices: list[list[MotifShape]] = []

    def motif(self) -> Motif:
        self._chain()
        while self._accept(";") and self._next:
            self._chain()
        if self._next:
            self._fail("expected ';' or an edge, such as -[e]->")
        shapes = [
            MotifShape(
                tuple(dict.fromkeys(vertex for part in parts for vertex in part.vertices)),
                tuple(term for part in parts for term in part.terms),
                {name: length for part in parts for name, length in part.lengths.items()},
            )
            for parts in product(*self._choices)
        ]
        return Motif(self._columns, tuple(self._named), shapes)

    def _chain(self) -> None:
        start, negated = self._place, self._accept("!")
        ends, links = [self._vertex()], list[_Link]()
        while self._next in ("-", "<-"):
            if negated and links:
                self._fail("a negated term has one edge; negate each edge in a term of its own")
            links.append(link := self._link())
            if negated:
                self._check_negated(link)
            known = len(self._named)
            ends.append(self._vertex())
            self._add(ends[-2], link, ends[-1], negated)
            if len(self._named) > known:  # its column follows those of the edge
                self._columns[ends[-1]] = self._columns.pop(ends[-1])
        if negated and not links:
            self._fail("only an edge can be negated, as in !(a)-[]->(b)", start)
        if all(map(is_anonymous, ends)) and not any(link.name for link in links):
            self._fail("a term must name a vertex or an edge", start)
        self._choices.append(
            [MotifShape(tuple(end for end in ends if not (negated and is_anonymous(end))), (), {})]
        )

    def _vertex(self) -> str:
        self._expect("(", "a vertex, such as (a) or ()")
        place, name = self._place, self._word()
        if name and name not in self._named:
            self._named.append(self._declare(name, "vertex", place))
        self._expect(")", "')'; conditions go in `where`" if self._next in (":", "{") else "')'")
        return name or self._hidden()

    def _link(self) -> _Link:
        place, points_left = self._place, self._take() == "<-"
        self._expect("[", "'[', as in -[e]-> or -[]->")
        name_place, name, lengths, is_range = self._place, self._word(), None, False
        if self._accept("*"):
            least = most = self._length()
            if is_range := self._accept(".."):
                end, most = self._place, self._length()
                if most < least:
                    self._fail("the shorter length comes first, as in [*1..3]", end)
            lengths = range(least, most + 1)
        self._expect("]", "']'; conditions go in `where`" if self._next in (":", "{") else "']'")
        if not (points_right := self._accept("->")):
            self._expect("-", "'->' or '-'")
        return _Link(place, name, name_place, lengths, is_range, points_left, points_right)

    def _length(self) -> int:
        if not re.fullmatch("[0-9]{1,9}", self._next) or not 1 <= int(self._next) <= _LONGEST:
            self._fail(f"expected a length from 1 to {_LONGEST}, as in [*2] or [*1..3]")
        return int(self._take())

    def _check_negated(self, link: _Link) -> None:
        if link.name:
            self._fail("a negated edge cannot have a name, since no match holds it", link.name_place)
        if link.lengths not in (None, range(1, 2)):
            self._fail("a negated term has one edge, so it cannot have a length", link.place)
        if link.points_left and link.points_right:
            self._fail("<-[]-> cannot be negated; !(a)-[]-(b) means no edge in either direction", link.place)

    def _add(self, left: str, link: _Link, right: str, negated: bool) -> None:
        if link.points_left and link.points_right:
            self._add_path(left, link._replace(name=link.name and f"{link.name}1"), right, negated)
            self._add_path(right, link._replace(name=link.name and f"{link.name}2"), left, negated)
        elif link.points_left:
            self._add_path(right, link, left, negated)
        else:
            self._add_path(left, link, right, negated)

    def _add_path(self, source: str, link: _Link, target: str, negated: bool) -> None:
        lengths = link.lengths or range(1, 2)
        edges, between = self._path_names(source, link, target)
        hop = self._derived("_hop", link, "length") if link.name and link.is_range else None
        has_no_arrow = not (link.points_left or link.points_right)
        shapes = []
        for length in lengths:
            # As in GraphFrames, a longer path with no arrow still follows all its edges the same way.
            is_split = has_no_arrow and length > 1 and self._directed
            either_way = not self._directed or (has_no_arrow and not is_split)
            for first, last in [(source, target), (target, source)][: 1 + is_split]:
                path = (first, *between[: length - 1], last)
                steps = zip(pairwise(path), edges, strict=False)
                terms = tuple(
                    MotifTerm(tail, edge, head, either_way, negated) for (tail, head), edge in steps
                )
                vertices = tuple(vertex for vertex in path if not (negated and is_anonymous(vertex)))
                shapes.append(MotifShape(vertices, terms, {hop: length} if hop else {}))
        self._choices.append(shapes)
        if prod(map(len, self._choices)) > _MOST_SHAPES:
            self._fail(f"the lengths make over {_MOST_SHAPES} combinations; narrow the ranges", link.place)

    def _path_names(self, source: str, link: _Link, target: str) -> tuple[list[str], list[str]]:
        """Names for the edges of the longest path, and for the vertices between them."""
        if link.lengths is None:
            return [self._declare(link.name, "edge", link.name_place) if link.name else self._hidden()], []
        shows_vertices = link.name and not (is_anonymous(source) or is_anonymous(target))
        edges, between = [], []
        for step in range(1, link.lengths.stop):
            name = f"_{link.name}{step}"
            edges.append(self._declare(name, "edge", link.name_place) if link.name else self._hidden())
            if step < link.lengths[-1]:
                name = f"_{source}{target}{step}"
                between.append(self._derived(name, link, "vertex") if shows_vertices else self._hidden())
        return edges, between

    def _hidden(self) -> str:
        return next(self._anonymous)

    def _derived(self, name: str, link: _Link, kind: ColumnKind) -> str:
        return self._declare(f"_{link.name}{name}" if name in self._columns else name, kind, link.name_place)

    def _declare(self, name: str, kind: ColumnKind, place: int) -> str:
        for other, its_kind in self._columns.items():
            if other == name:
                self._fail(
                    f"{name} is already the name of {'an' if its_kind == 'edge' else 'a'} {its_kind}", place
                )
            if other.lower() == name.lower():
                self._fail(f"{name} and {other} are one name in SQL, which ignores letter case", place)
        self._columns[name] = kind
        return name

    @property
    def _next(self) -> str:
        return self._tokens[-1][0]

    @property
    def _place(self) -> int:
        return self._tokens[-1][1]

    def _take(self) -> str:
        return self._tokens.pop()[0]

    def _word(self) -> str:
        return self._take() if re.match(r"\w", self._next) else ""

    def _accept(self, token: str) -> bool:
        return self._next == token and bool(self._take())

    def _expect(self, token: str, wanted: str) -> None:
        if not self._accept(token):
            self._fail(f"expected {wanted}")

    def _fail(self, problem: str, place: int | None = None) -> NoReturn:
        place = self._place if place is None else place
        *earlier, before = self._text[:place].split("\n")
        line = re.sub(r"\s", " ", self._text.split("\n")[len(earlier)])
        where = f"line {len(earlier) + 1}, " * ("\n" in self._text.strip()) + f"column {len(before) + 1}"
        raise InputError(f"the pattern, {where}: {problem}\n    {line}\n    {' ' * len(before)}^")


def is_anonymous(name: str) -> bool:
    return name.startswith("#")
