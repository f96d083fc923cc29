"""What a user's SQL expression reads, and whether it can be computed a partition at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from shoal.dataflow.sql.catalog import Tree, parsed, rows_of, stand_in, unparsed, unparsed_list
from shoal.dataflow.sql.common_type import family, is_number
from shoal.dataflow.sql.syntax import enclosed, quoted
from shoal.errors import InputError
from shoal.formats.source import Comparison

_RANDOM = {"random", "uuid", "gen_random_uuid", "uuidv4", "uuidv7"}
_VOLATILE = _RANDOM | {"now", "get_current_timestamp", "today"}
_PICKING = {"first", "last", "any_value", "arbitrary"}
_UNNESTING = {"unnest", "unlist", "regexp_split_to_table", "generate_subscripts"}
OPERATORS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
}
COMPARISONS = OPERATORS | {"COMPARE_NOTEQUAL": "!="}
_MIRRORED = str.maketrans("<>", "><")


def parts_of(expressions: Sequence[str]) -> list[Tree]:
    parts: list[Tree] = []

    def note(part: Tree) -> Tree:
        parts.append(part)
        return part

    for expression in expressions:
        parsed(expression, note)
    return parts


def edited(sql: str, edit: Callable[[Tree], Tree], *, keep_names: bool) -> str:
    """The expressions with each part, innermost first, as `edit` returns it. It may change its argument.

    With `keep_names`, an expression that has changed still gives a column of its old name.
    """
    before, after = parsed(sql), parsed(sql, lambda part: edit(part) if "class" in part else part)
    if before == after:
        return sql
    for old, new in zip(before.get("select_list", ()), after.get("select_list", ()), strict=True):
        new["alias"] = old["alias"]
        if keep_names and old != new and not old["alias"] and not has_class([name := unparsed(old)], "STAR"):
            new["alias"] = old.get("column_names", [name])[-1]
    return unparsed_list(after)


def check_syntax(expression: str) -> None:
    """Checked before it becomes part of a longer text, so that an error quotes only what the user wrote."""
    if not expression.strip():
        raise InputError("expected a column name or SQL, but the text is empty")
    try:
        parsed(enclosed(expression))
    except InputError as error:
        problem = str(error).rpartition(" is not an SQL expression: ")[2]
        problem = problem.replace('at or near ")"', "at its end, or at a bracket")
        raise InputError(f"{expression.strip()!r} is not an SQL expression: {problem}") from None


def unnests(expression: str) -> bool:
    """Whether it may give a row several values, or none. A subquery's own rows do not count."""
    outer = edited(
        expression, lambda part: tree_of("1") if part["class"] == "SUBQUERY" else part, keep_names=False
    )
    return not _functions_in([outer]).isdisjoint(_UNNESTING)


def tree_of(expression: str) -> Tree:
    tree: Tree = parsed(expression)["select_list"][0]
    return tree


def has_class(expressions: Sequence[str], *classes: str) -> bool:
    return any(part.get("class") in classes for part in parts_of(expressions))


def mentioned(expressions: Sequence[str], columns: Sequence[str]) -> list[str]:
    """The columns that expressions may refer to."""
    parts = parts_of(expressions)
    references = [set(map(str.lower, part["column_names"])) for part in parts if "column_names" in part]
    # With every column in view, the error for a misspelt one suggests the right name.
    unknown = any(reference.isdisjoint(map(str.lower, columns)) for reference in references)
    if unknown or any(part.get("class") in ("STAR", "POSITIONAL_REFERENCE") for part in parts):
        return list(columns)
    names = names_in(parts)
    return [column for column in columns if column.lower() in names]


def names_in(parts: Sequence[Tree]) -> set[str]:
    """In lower case. In `name.upper()` the column is parsed as the start of the function's path."""
    paths = (part.get("column_names") or part.get("path", [])[:-1] for part in parts)
    return {name.lower() for path in paths for name in path}


def _functions_in(expressions: Sequence[str]) -> set[str]:
    return {part.get("function_name", "").lower() for part in parts_of(expressions)}


def arguments_of(call: Tree) -> list[str]:
    return [unparsed(argument["expression"]) for argument in call["arguments"]]


def aliases_in(items: Sequence[str]) -> dict[str, str | None]:
    """For each `AS name`, the column that it only renames, if any; all in lower case."""
    values = (value for item in items for value in parsed(item).get("select_list", ()))
    return {
        value["alias"].lower(): value.get("column_names", [""])[-1].lower() or None
        for value in values
        if value["alias"]
    }


def sources_of(items: Sequence[str], columns: Sequence[str]) -> dict[str, str]:
    """For the items' columns that are an input's column unchanged, its name there in lower case."""
    values = [value for item in items for value in parsed(item).get("select_list", ())]
    sources = {name.lower(): name.lower() for name in columns} | aliases_in(items)
    for value in values:
        for replaced in value.get("replace_list", ()):
            sources[replaced["key"].lower()] = None
    return {name: source for name in columns if (source := sources[name.lower()])}


def is_local(expressions: Sequence[str]) -> bool:
    """Whether each value comes from its own row or group alone."""
    # A subquery may sample, and Arrow would drop a column's collation at the next connector.
    return not has_class(expressions, "WINDOW", "SUBQUERY", "COLLATE") and is_plain_list(expressions)


def is_plain_list(expressions: Sequence[str]) -> bool:
    """Whether none is more than a value, as `DISTINCT a` is."""
    statements = map(parsed, expressions)
    return not any(
        statement.get("modifiers") or statement["type"] != "SELECT_NODE" for statement in statements
    )


def is_key(expression: str) -> bool:
    """Whether a row's value can be computed once to route the row and again where it arrives."""
    return (
        is_local([expression])
        and _functions_in([expression]).isdisjoint(_VOLATILE | _UNNESTING)
        and not has_class([expression], "STAR")
        and len(parsed(expression)["select_list"]) == 1
    )


def draws(expressions: Sequence[str]) -> bool:
    """Whether they draw random values."""
    return not _functions_in(expressions).isdisjoint(_RANDOM)


def may_vary(expressions: Sequence[str]) -> bool:
    """Whether they draw random values, or pick among rows whose order is not settled."""
    functions = _functions_in(expressions)
    return not functions.isdisjoint(_VOLATILE | _PICKING) or has_class(expressions, "SUBQUERY", "WINDOW")


def paths_in(expressions: Sequence[str]) -> list[str]:
    """The files and globs that subqueries may read, as in `FROM 'a.csv'` or `FROM read_csv('a.csv')`."""
    paths = []
    for part in parts_of(expressions):
        if part.get("type") == "BASE_TABLE":
            paths.append(".".join(part["qualified_name"]["path"]))
        elif part.get("type") == "TABLE_FUNCTION" and part["function"].get("arguments"):
            with suppress(InputError):  # it is no constant, so it is no path
                ((first,),) = rows_of(f"SELECT {arguments_of(part['function'])[0]}")
                paths += [
                    item for item in (first if isinstance(first, list) else [first]) if isinstance(item, str)
                ]
    return paths


def aggregates(items: Sequence[str], relation: str) -> bool:
    """Whether the items hold an aggregate. Only then do no rows give a row."""
    return bool(rows_of(f"SELECT 1 FROM (SELECT {', '.join(items)} FROM {relation})"))


def is_row_wise(items: Sequence[str], types: Mapping[str, str]) -> bool:
    if not is_local(items):
        return False
    if _functions_in(items) & _UNNESTING:
        # An unnested aggregate may give no row too, but it cannot stand beside a bare column.
        return _binds([*items, quoted(next(iter(types)))], types)
    return not aggregates(items, stand_in(types))


def _binds(items: Sequence[str], types: Mapping[str, str]) -> bool:
    try:
        aggregates(items, stand_in(types))
    except InputError:
        return False
    return True


class Bound(NamedTuple):
    """A column against a constant. It cannot fail and is false of null, so it can be tested early."""

    column: str
    operator: str
    constant: str
    value: int | float | str | None

    def sql(self) -> str:
        return f"{quoted(self.column)} {self.operator} {self.constant}"

    def comparisons(self) -> list[Comparison]:
        return [] if self.value is None else [Comparison(self.column, self.operator, self.value)]


def bounds_in(condition: str, types: Mapping[str, str]) -> list[Bound]:
    """Bounds that hold for every row that passes the condition."""
    columns = {name.lower(): name for name in types}
    bounds = []
    for left, operator, right in _comparisons(parsed(condition)["select_list"][0]):
        if right["class"] == "COLUMN_REF":
            left, operator, right = right, operator.translate(_MIRRORED), left
        names = left.get("column_names", [])
        if len(names) != 1 or not (column := columns.get(names[0].lower())):
            continue
        kind, is_cast = types[column], right["class"] == "CAST"
        constant = (right["child"] if is_cast else right).get("literal", {})
        form, text = constant.get("kind"), constant.get("text", "")
        if form == "STRING" and (family(kind) == "time" or (kind == "VARCHAR" and not is_cast)):
            value = text if kind in ("VARCHAR", "DATE") else None
            bounds.append(Bound(column, operator, unparsed(right), value))
        elif form in ("INTEGER", "NUMERIC") and is_number(kind) and not is_cast:
            bounds.append(Bound(column, operator, text, _number(text)))
    return bounds


def _number(text: str) -> int | float | None:
    try:
        return int(text) if text.lstrip("-").isdigit() else float(text)
    except ValueError:
        return None


def _comparisons(condition: Tree) -> Iterator[tuple[Tree, str, Tree]]:
    if condition["type"] == "CONJUNCTION_AND":
        for child in condition["children"]:
            yield from _comparisons(child)
    elif condition["class"] == "BETWEEN":
        yield condition["input"], ">=", condition["lower"]
        yield condition["input"], "<=", condition["upper"]
    elif condition["class"] == "COMPARISON" and condition["type"] in OPERATORS:
        yield condition["left"], OPERATORS[condition["type"]], condition["right"]
