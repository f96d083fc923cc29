"""The names that people give to the two ends of an edge, and to its other columns.

Two names are a pair if they differ only in a word that tells the sides apart, as `from_url` and `to_url`
do. Whether a pair holds the ends is decided in `graph/ingest/guess_ends.py`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from shoal.formats.arrow.column_names import folded

WEIGHT = "weight"
VERTEX = ("id", "vertex", "node", "vertexid", "nodeid")

_SOURCES = ("source", "src", "from", "origin", "orig")
_TARGETS = ("target", "destination", "dst", "dest", "tgt", "trg", "to")
#: Words that name an end even with nothing added, most telling first.
_USUAL_SIDES = list(product(_SOURCES, _TARGETS))
#: These show no direction, so the column that stands first is the source.
_UNORDERED = [("parent", "child"), ("head", "tail")]
_ROLES = [
    ("subject", "object"),
    ("sender", "receiver"),
    ("sender", "recipient"),
    ("payer", "payee"),
    ("caller", "callee"),
    ("citing", "cited"),
    ("follower", "followee"),
    ("follower", "followed"),
    *_UNORDERED,
]
#: Each with the word that would make it part of a series, such as V1, V2, V3, and so no pair.
_ORDINALS = {("a", "b"): "c", ("1", "2"): "3", ("0", "1"): "2", ("x", "y"): "z", ("", "1"): "2"}
_SIDES = [
    *_USUAL_SIDES,
    *_ROLES,
    *_ORDINALS,
    *[("start", "end"), ("left", "right"), ("l", "r"), ("ltable", "rtable"), ("u", "v"), ("i", "j")],
    ("", "right"),  # as a join in Polars names a repeated column
]
_SIDE_WORDS = {word for sides in _SIDES for word in sides} | set(_ORDINALS.values())

_WORD = re.compile(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_GLUED = re.compile(r"(source|src|from|start|left|target|dst|to|end|right)(node)?(id)?|(id)([lr])")
_NEO4J = re.compile(r"[^:]*:(START_ID|END_ID|ID)(?:\((.*)\))?(?:\{.*\})?", re.I)
_LONE_ENDS = (
    re.compile(r"(source|src|from)(node)?(id)?|(start|left)id|idl|(node|id)1"),
    re.compile(r"(target|destination|dest|dst|tgt|to)(node)?(id)?|(end|right)id|idr|(node|id)2"),
)
_ID_WORDS = {"id", "ids", "uid", "uuid", "key", "node", "vertex", "index", "idx"}
#: With only these words, a name says that it is an id, and not of what.
_PLAIN_ID_WORDS = _ID_WORDS | {"unique", "rec", "record", "row", "level", "unnamed"}
_WEIGHT_WORDS = (
    "weight|wt|score|rating|cost|distance|dist|length|km|mile|similarity|probability|prob|confidence"
)
_WEIGHT_WORD = re.compile(f"({_WEIGHT_WORDS})s?")
_MEASURE = re.compile(
    rf"({_WEIGHT_WORDS}|w|star|rank|count|n|num|freq|frequency|total|sum|amount|value|price|quantity|qty"
    r"|capacity|flow|size|strength|sign"
    r"|time|timestamp|ts|t|date|datetime|at|valid|year|month|day|hour|minute|second|duration|age"
    r"|lat|latitude|lon|lng|longitude|port)s?"
)


#: What pandas, Polars and R call a column of row labels, when folded.
_ROW_INDEX = re.compile(r"unnamed0\d*|(index)?level\d|rownames|rownr|")
#: Names that a tool makes up, such as column2, _c2 and V3, say no more than a position does.
_MADE_UP = re.compile(r"(column|col|c|v|x|f|field|)\d+|[a-z]")


class Pair(NamedTuple):
    source: str
    target: str
    #: The words that tell the two apart.
    sides: tuple[str, str]
    #: The words that they share.
    stem: tuple[str, ...]

    @property
    def names(self) -> tuple[str, str]:
        return self.source, self.target

    @property
    def is_usual(self) -> bool:
        """As `source` and `target` are, or Neo4j's `:START_ID` and `:END_ID`."""
        return (not self.stem and self.sides in _USUAL_SIDES) or neo4j_field(self.source) is not None

    @property
    def is_plain(self) -> bool:
        """The names say only that they are ends, as `unique_id_l` and `payer` do, unlike `city_l`."""
        return set(self.stem) <= _PLAIN_ID_WORDS if self.stem else self.sides in _ROLES


def words_of(name: str) -> tuple[str, ...]:
    """`FromNodeId`, `from_node_id` and `FROMNODEID` have the same three."""
    if field := neo4j_field(name):
        return tuple(field[0].split("_"))
    words: list[str] = []
    for word in map(str.casefold, _WORD.findall(name)):
        words += filter(None, glued.groups()) if (glued := _GLUED.fullmatch(word)) else [word]
    return tuple(words)


def neo4j_field(name: str) -> tuple[str, str | None] | None:
    """The field type and the id space of a name such as `:START_ID(Person)`."""
    found = _NEO4J.fullmatch(name)
    return (found[1].lower(), found[2]) if found else None


def pairs_in(names: Sequence[str]) -> list[Pair]:
    """With the most telling sides first, and then in the order of the columns."""
    by_stem: dict[tuple[tuple[str, ...], ...], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    positions = {name: position for position, name in enumerate(dict.fromkeys(names))}
    for name in positions:
        for before, side, after in _cuts(words_of(name)):
            by_stem[before, after][side].append(name)
    pairs = [
        Pair(target, source, sides, before + after)
        if sides in _UNORDERED and positions[target] < positions[source]
        else Pair(source, target, sides, before + after)
        for (before, after), found in by_stem.items()
        if len(found) > 1 and before != ("column",)  # these are made up for a file with no header
        for sides in _SIDES
        if _ORDINALS.get(sides) not in found and (sides != ("1", "2") or "0" not in found)
        if (before or after or sides != ("x", "y"))
        for source, target in product(found.get(sides[0], ()), found.get(sides[1], ()))
    ]
    return sorted(pairs, key=lambda pair: (_SIDES.index(pair.sides), positions[pair.source]))


def _cuts(words: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str, tuple[str, ...]]]:
    if words:
        yield words, "", ()
    for position, word in enumerate(words):
        if word in _SIDE_WORDS:
            yield words[:position], word, words[position + 1 :]


def end_named(name: str) -> int | None:
    """0 if the name alone marks a source, and 1 for a target."""
    return next((end for end, form in enumerate(_LONE_ENDS) if form.fullmatch(folded(name))), None)


def is_usual(name: str) -> bool:
    return end_named(name) is not None or folded(name) in (WEIGHT, *VERTEX) or neo4j_field(name) is not None


def names_id(words: Sequence[str]) -> bool:
    return bool(words) and words[-1] in _ID_WORDS


def names_weight(words: Sequence[str]) -> bool:
    """Whether the words name a length or a score, which an algorithm that needs weights is surely about."""
    return bool(words) and _WEIGHT_WORD.fullmatch(words[-1]) is not None


def names_measure(words: Sequence[str]) -> bool:
    """Whether the words name an amount, a score or a time, as `match_probability` does."""
    return bool(words) and _MEASURE.fullmatch(words[-1]) is not None


def is_row_index(name: str) -> bool:
    return _ROW_INDEX.fullmatch(folded(name)) is not None


def is_made_up(name: str) -> bool:
    return _MADE_UP.fullmatch(folded(name)) is not None
