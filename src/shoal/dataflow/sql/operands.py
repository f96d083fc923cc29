"""How a user's expression reads text that stands beside numbers.

An integer meets text as text, as it does in a join, where DuckDB alone would match 7 with "007". A column of
numerals, such as 1.10, is text that is cast to a double wherever it is computed with.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from shoal.dataflow.sql.catalog import Tree, describe, rows_of, stand_in, unparsed
from shoal.dataflow.sql.common_type import family, is_number
from shoal.dataflow.sql.expressions import edited, tree_of
from shoal.dataflow.sql.syntax import with_point
from shoal.errors import InputError

_EQUALITIES = {
    f"COMPARE_{name}" for name in ("EQUAL", "NOTEQUAL", "DISTINCT_FROM", "NOT_DISTINCT_FROM", "IN", "NOT_IN")
}
#: They take text too, but would put "10.5" before "9.5".
_ORDERING = {"min", "max", "least", "greatest", "median", "quantile", "quantile_disc", "list_sort"}
#: These order by their second argument.
_ORDERING_BY = ("arg_m", "argm", "min_by", "max_by")


def explicit(sql: str, types: Mapping[str, str], numerals: Mapping[str, bool], *, keep_names: bool) -> str:
    """The expressions with the casts that make DuckDB read them as described above.

    `numerals` tells for each such column whether it holds codes, which stay text wherever text will do.
    """
    are_codes = {name.lower(): is_code for name, is_code in numerals.items()}
    has_text = any("VARCHAR" in kind or "ENUM" in kind for kind in types.values())

    def edit(part: Tree) -> Tree:
        for holder, key, role in _children(part) if numerals else ():
            is_code = are_codes.get(_column_name(holder[key]))
            if is_code is None:
                continue
            if is_code and _casts_to_number(part):
                holder[key] = _pointed(holder[key])
            elif not _casts_to_double(part) and not (
                is_code and _takes_text(part, role, holder[key], types, are_codes)
            ):
                holder[key] = _cast(_pointed(holder[key]) if is_code else holder[key], "DOUBLE")
        return _compared_as_text(part, types)

    try:
        return edited(sql, edit, keep_names=keep_names) if has_text else sql
    except InputError:
        return sql  # the query that holds it says what is wrong


def _children(part: Any, role: tuple[Any, ...] = ()) -> Iterator[tuple[Any, Any, tuple[Any, ...]]]:
    """Each expression directly within a part, as its container, its key there, and the keys on the way."""
    for key, child in list(part.items() if isinstance(part, dict) else enumerate(part)):
        if isinstance(child, dict) and "class" in child:
            yield part, key, (*role, key)
        elif isinstance(child, dict | list):
            yield from _children(child, (*role, key))


def _column_name(part: Tree) -> str:
    names = part.get("column_names", ())
    return str(names[0]).lower() if len(names) == 1 else ""


def _casts_to_double(part: Tree) -> bool:
    return part["class"] == "CAST" and part.get("type_expr", {}).get("type_name", "").lower() == "double"


def _casts_to_number(part: Tree) -> bool:
    if part["class"] != "CAST":
        return False
    try:
        return is_number(describe(f"SELECT {unparsed(part | {'child': tree_of('NULL')})}")[0][1])
    except InputError:
        return False


def _pointed(codes: Tree) -> Tree:
    return tree_of(with_point(unparsed(codes | {"alias": ""}))) | {"alias": codes["alias"]}


def _cast(part: Tree, kind: str) -> Tree:
    return tree_of(f"CAST(0 AS {kind})") | {"child": part | {"alias": ""}, "alias": part["alias"]}


def _takes_text(
    part: Tree, role: tuple[Any, ...], codes: Tree, types: Mapping[str, str], numerals: Mapping[str, bool]
) -> bool:
    if part["class"] in ("CAST", "STAR", "COLLATE") or role[0] == "partitions":
        return True
    if role[0] in ("order_bys", "orders", "arg_orders"):
        return False
    if function := part.get("function_name", "").lower():
        is_ordered = function in _ORDERING or (function.startswith(_ORDERING_BY) and role[1] == 1)
        return function in _text_functions() and not is_ordered
    others = [holder[key] for holder, key, _ in _children(part) if holder[key] is not codes]
    if part["type"] not in _EQUALITIES:
        others = [other for other in others if _column_name(other) not in numerals]
    return any(_family(other, types) == "text" for other in others)


@cache
def _text_functions() -> frozenset[str]:
    takes_text = "list_has_any([parameter_types[1], varargs], ['VARCHAR', 'ANY', 'T'])"
    found = rows_of(f"SELECT function_name FROM duckdb_functions() WHERE {takes_text}")
    return frozenset(name for (name,) in found)


def _family(part: Tree, types: Mapping[str, str]) -> str | None:
    """None for a part that has no meaning by itself, as one in a lambda may not."""
    if part["class"] == "CONSTANT":
        return {"INTEGER": "integer", "STRING": "text"}.get(part.get("literal", {}).get("kind"))
    if known := [kind for name, kind in types.items() if name.lower() == _column_name(part)]:
        return family(known[0])
    try:
        return family(describe(f"SELECT {unparsed(part)} FROM {stand_in(types)}")[0][1])
    except InputError:
        return None


def _compared_as_text(part: Tree, types: Mapping[str, str]) -> Tree:
    if part["class"] == "SUBQUERY" and part["comparison_type"] == "COMPARE_EQUAL":
        listed = part | {"subquery_type": "SCALAR", "comparison_type": "INVALID", "child": None}
        families = _family(part["child"], types), _family(listed, types)
        if families == ("text", "integer"):
            part["subquery"] = tree_of(f"(SELECT CAST(#1 AS VARCHAR) FROM {unparsed(listed)})")["subquery"]
        elif families == ("integer", "text"):
            part["child"] = _cast(part["child"], "VARCHAR")
    elif part["type"] in _EQUALITIES or part.get("function_name", "").lower() == "nullif":
        sides = [(holder, key, _family(holder[key], types)) for holder, key, _ in _children(part)]
        # A quoted constant takes the type of what it meets, as SQL has it.
        if any(kind == "text" and holder[key]["class"] != "CONSTANT" for holder, key, kind in sides):
            for holder, key, kind in sides:
                holder[key] = _cast(holder[key], "VARCHAR") if kind == "integer" else holder[key]
    return part
