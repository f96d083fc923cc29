"""Operators that rename, drop, add and spread columns. Each is a `Select` over its input."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import pyarrow as pa

from shoal.dataflow.plan.nodes import Node, Scan
from shoal.dataflow.plan.relational import Select
from shoal.dataflow.sql.syntax import check_unique, quoted, resolved
from shoal.errors import InputError
from shoal.formats.renamed import RenamedSource


class Deferred(Node):
    """Holds an operator's place until the columns of its inputs are known."""

    def __init__(
        self, title: str, build: Callable[..., Node], inputs: Sequence[Node], sql: Sequence[str]
    ) -> None:
        super().__init__(title, *inputs)
        self._build, self._sql = build, sql

    def expressions(self) -> list[str]:
        return list(self._sql)

    def over(self, *inputs: Node) -> Node:
        return once_known(self.title, self._build, *inputs, sql=self._sql)


def once_known(title: str, build: Callable[..., Node], *inputs: Node, sql: Sequence[str] = ()) -> Node:
    """`build(*inputs)`, now or when the job has found their columns. `sql` is the user's SQL in it."""
    return build(*inputs) if all(node.known for node in inputs) else Deferred(title, build, inputs, sql)


def renamed(new_to_old: Mapping[str, str], rows: Node) -> Node:
    names: dict[str, str] = {}
    for new, given in new_to_old.items():
        if new in rows.columns and given.lower() not in map(str.lower, rows.columns):
            raise InputError(
                f"the table has no column {given!r}; the new name comes first, as in rename({given}={new!r})"
            )
        if (old := resolved(given, rows.columns, "the table")) in names:
            raise InputError(f"rename gives {old!r} two names; with_columns copies a column")
        names[old] = new
    return _kept(rows, [(names.get(old, old), old) for old in rows.columns], "the renamed table")


def without(names: Sequence[str], rows: Node) -> Node:
    dropped = {resolved(name, rows.columns, "the table") for name in names}
    if len(dropped) == len(rows.columns):
        raise InputError("drop would leave the table with no columns")
    return _kept(rows, [(name, name) for name in rows.columns if name not in dropped], "the table")


def with_columns(expressions: Mapping[str, str], rows: Node) -> Node:
    check_unique(list(expressions), "with_columns")
    check_unique(rows.columns, "the table")
    columns = {name.lower(): (name, name) for name in rows.columns}
    columns |= {name.lower(): (name, sql) for name, sql in expressions.items()}
    return Select(rows, [], dict(columns.values()))


def suffixed(suffix: str, keys: Sequence[str], left: Node, right: Node) -> Node:
    """The right side of a join, with the suffix on each name that the left has too, except for its keys."""
    shared = {name.lower() for name in left.columns} - {key.lower() for key in keys}
    pairs = [(name + suffix * (name.lower() in shared), name) for name in right.columns]
    return _kept(right, pairs, f"with the suffix {suffix!r}, the right table")


def flattened(rows: Node) -> Node:
    if not any(map(_has_fields, rows.schema.types)):
        return rows
    pairs = [
        pair
        for field in rows.schema
        for pair in (
            _fields(field.name, quoted(field.name), field.type)
            if _has_fields(field.type)
            else [(field.name, field.name)]
        )
    ]
    check_unique([name for name, _ in pairs], "the flattened table")
    return Select(rows, [], dict(pairs))


def _has_fields(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and kind.num_fields > 0


def _fields(name: str, sql: str, kind: pa.DataType) -> Iterator[tuple[str, str]]:
    if not _has_fields(kind):
        yield name, sql
        return
    for position, field in enumerate(kind, 1):
        yield from _fields(
            f"{name}_{field.name or position}", f"struct_extract_at({sql}, {position})", field.type
        )


def _kept(rows: Node, pairs: Sequence[tuple[str, str]], where: str) -> Node:
    """Each pair is a name and the column that gets it."""
    check_unique([new for new, _ in pairs], where)
    if list(pairs) == [(name, name) for name in rows.columns]:
        return rows
    if isinstance(rows, Scan) and len({name.lower() for name in rows.columns}) < len(rows.columns):
        # SQL cannot tell these columns apart, so they must change before it sees them.
        scan = Scan(RenamedSource(rows.source, dict(pairs)))
        scan.read_from = scan.source.read_from = rows.read_from
        return scan
    return Select(rows, [], dict(pairs))
