"""A pattern's `where`, cut at each AND so that each part can be tested as soon as its columns are there."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import pyarrow as pa

from shoal.algorithms.patterns.elements import VERTEX_KEY, Elements, column_of, key_of
from shoal.algorithms.patterns.language import Motif, MotifShape
from shoal.dataflow.plan.nodes import Scan
from shoal.dataflow.plan.relational import Filter
from shoal.dataflow.sql.catalog import Tree, parsed, unparsed
from shoal.dataflow.sql.expressions import (
    COMPARISONS,
    check_syntax,
    draws,
    edited,
    has_class,
    names_in,
    parts_of,
    tree_of,
)
from shoal.dataflow.sql.syntax import enclosed, quoted, resolved
from shoal.errors import InputError
from shoal.formats.arrow.arrays import is_text
from shoal.formats.source import MemorySource, Reading


class FieldOf(NamedTuple):
    element: str
    #: None stands for a vertex's key.
    field: str | None

    @property
    def column(self) -> str:
        return key_of(self.element) if self.field is None else column_of(self.element, self.field)


class Conjunct(NamedTuple):
    #: Over a plan's flat columns.
    sql: str
    reads: frozenset[FieldOf]
    #: If it reads one element, the same over the columns of `graph.edges` or `graph.vertices`.
    own_sql: str | None = None
    #: If it only compares two fields, those and the operator.
    comparison: tuple[FieldOf, str, FieldOf] | None = None

    @property
    def columns(self) -> set[str]:
        return {read.column for read in self.reads}

    @property
    def element(self) -> str:
        """That of a conjunct that has `own_sql`."""
        return next(iter(self.reads)).element


def split(where: str, motif: Motif) -> tuple[list[str], list[str]]:
    """The parts that read only fields and may be tested early, and those that need whole matches."""
    if not isinstance(where, str):
        raise InputError(f"where must be an SQL condition as a string, not {where!r}")
    check_syntax(where)
    statement = parsed(enclosed(where))
    if (
        statement | {"select_list": []} != parsed("1") | {"select_list": []}
        or len(statement["select_list"]) > 1
    ):
        raise InputError(f"{where.strip()!r} is not one SQL condition")
    parts = list(map(unparsed, _conjuncts(statement["select_list"][0])))
    early = [part for part in parts if _reads_only_fields(part, motif)]
    return early, [part for part in parts if part not in early]


def conjunct(sql: str, motif: Motif, shape: MotifShape, elements: Elements) -> Conjunct:
    """One of the early parts, as it applies to a shape. The fields of an element that it lacks are null."""
    found: dict[str, FieldOf] = {}
    compares_vertices = _compares_vertices(tree_of(sql), motif, elements)

    def rewritten(is_flat: bool) -> str:
        def edit(part: Tree) -> Tree:
            if (name := element_of(part, motif)) is None:
                return part
            if name in shape.lengths:
                return tree_of(str(shape.lengths[name]))
            kind, (_, *path) = motif.columns[name], part["column_names"]
            field = resolved(path[0], elements.fields(kind), f"the {kind} {name}") if path else None
            if name not in shape.elements:
                null = (
                    f"CAST(NULL AS {elements.table(kind).types[field]})"
                    if field and not compares_vertices
                    else "NULL"
                )
                return tree_of(".".join([f"({null})", *map(quoted, path[1:])]))
            is_key = compares_vertices or (kind, field, elements.id_is_key) == ("vertex", "id", True)
            read = FieldOf(name, None if is_key else field)
            found[read.column] = read
            own = field or elements.vertex_fields[0]
            return part | {"column_names": [read.column if is_flat else own, *path[1:]]}

        return edited(sql, edit, keep_names=False)

    flat = rewritten(is_flat=True)
    # A lambda's parameter could hide a field's bare name.
    is_own = len({read.element for read in found.values()}) == 1 and not has_class([flat], "LAMBDA")
    own_sql = rewritten(is_flat=False) if is_own else None
    tree, comparison = tree_of(flat), None
    if tree["type"] in COMPARISONS:
        left, right = (found.get(".".join(tree[side].get("column_names", ()))) for side in ("left", "right"))
        comparison = (left, COMPARISONS[tree["type"]], right) if left and right else None
    return Conjunct(flat, frozenset(found.values()), own_sql, comparison)


def all_different(vertices: tuple[str, ...]) -> Iterator[Conjunct]:
    for one, other in combinations([FieldOf(vertex, None) for vertex in vertices], 2):
        sql = f"{quoted(one.column)} != {quoted(other.column)}"
        yield Conjunct(sql, frozenset([one, other]), None, (one, "!=", other))


def check_names(sql: str, motif: Motif, elements: Elements) -> None:
    """DuckDB's own messages would speak of structs and tables."""
    parts = _outer_parts(sql)
    if any(part.get("class") == "LAMBDA" for part in parts):
        return
    for part in parts:
        if not (path := part.get("column_names")):
            continue
        if (name := element_of(part, motif)) and len(path) > 1 and motif.columns[name] != "length":
            kind = motif.columns[name]
            resolved(path[1], elements.fields(kind), f"the {kind} {name}")
        elif not name and len(path) > 1:
            raise InputError(f"the pattern has no name {path[0]!r}; it has {', '.join(motif.columns)}")
        elif not name:
            for owner, kind in motif.columns.items():
                if kind != "length" and path[0].lower() in map(str.lower, elements.fields(kind)):
                    raise InputError(f"say whose {path[0]!r} the condition means, as in {owner}.{path[0]}")


def check_types(conjuncts: Sequence[Conjunct], shape: MotifShape, elements: Elements) -> None:
    """Bind the conditions as a job would, so that a wrong one is refused before anything runs."""
    keys = elements.vertices.schema.field(VERTEX_KEY)
    fields, numerals = {VERTEX_KEY: keys}, []
    for read in (read for conjunct in conjuncts for read in conjunct.reads):
        table = elements.table(shape.kind_of(read.element))
        fields[read.column] = (keys if read.field is None else table.schema.field(read.field)).with_name(
            read.column
        )
        numerals += [read.column] * (read.field in table.source.numerals)
    rows = pa.Table.from_batches([], pa.schema(fields.values()))
    source = MemorySource(rows, reading=Reading("arrow", numerals=tuple(numerals)))
    Filter(Scan(source), all_of(conjunct.sql for conjunct in conjuncts)).described()


def all_of(conditions: Iterable[str]) -> str:
    return " AND ".join(map(enclosed, conditions))


def _conjuncts(tree: Tree) -> Iterator[Tree]:
    if tree["type"] == "CONJUNCTION_AND":
        for child in tree["children"]:
            yield from _conjuncts(child)
    else:
        yield tree


def element_of(part: Tree, motif: Motif) -> str | None:
    """The name in the pattern with which a reference to a column starts."""
    first = part.get("column_names", [""])[0].lower()
    return next((name for name in motif.columns if name.lower() == first), None)


def _compares_vertices(tree: Tree, motif: Motif, elements: Elements | None) -> bool:
    """Whether it is like `a != b` or, given `elements`, `a.id < b.id`. Keys answer it with no ids fetched."""

    def is_vertex(side: Tree) -> bool:
        name = element_of(side, motif)
        return name is not None and motif.columns[name] == "vertex"

    if tree["type"] not in COMPARISONS or not all(map(is_vertex, sides := (tree["left"], tree["right"]))):
        return False
    left, right = ([name.lower() for name in side["column_names"][1:]] for side in sides)
    is_equality = tree["type"] in ("COMPARE_EQUAL", "COMPARE_NOTEQUAL")
    if elements and elements.has_id and left == right == ["id"]:
        # Indexes are in the order of the text's bytes, as SQL compares it.
        return is_equality or is_text(elements.vertices.schema.field("id").type)
    return is_equality and not left and not right


def _reads_only_fields(sql: str, motif: Motif) -> bool:
    if _compares_vertices(tree_of(sql), motif, None):
        return True
    names, parts = {name.lower() for name in motif.columns}, parts_of([sql])
    for part in parts:
        name = element_of(part, motif)
        if name and (len(part["column_names"]) == 1) != (motif.columns[name] == "length"):
            return False  # a whole element, or a lambda's parameter of the same name
        if part.get("class") == "POSITIONAL_REFERENCE" or ("path" in part and names & names_in([part])):
            return False
        if part.get("class") == "SUBQUERY" and names & names_in(parts_of([unparsed(_without_operand(part))])):
            return False  # the name may be the subquery's own
    return not draws([sql]) and not any(part.get("class") == "STAR" for part in _outer_parts(sql))


def _without_operand(subquery: Tree) -> Tree:
    return subquery | {"child": tree_of("1")} if subquery.get("child") else subquery


def _outer_parts(sql: str) -> list[Tree]:
    """Those that are not within a subquery."""

    def edit(part: Tree) -> Tree:
        return (part.get("child") or tree_of("1")) if part["class"] == "SUBQUERY" else part

    return parts_of([edited(sql, edit, keep_names=False)])
