"""The operators that are SQL."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from shoal.dataflow.plan.nodes import Node, Pruned, Value
from shoal.dataflow.sql.common_type import converted, family, is_number
from shoal.dataflow.sql.messages import without_own_columns
from shoal.dataflow.sql.syntax import check_unique, enclosed, listed, quoted, resolved, with_point
from shoal.errors import InputError
from shoal.runtime.engine import current_engine
from shoal.runtime.lazy import cached_property

if TYPE_CHECKING:
    from shoal.dataflow.sql.expressions import Bound

Hashed = Literal["left", "right", "distinct right"]

JOINS = ("inner", "left", "right", "full", "semi", "anti")
_MAX_LIMIT = 2**61
_SWAPPED = {"inner": "inner", "left": "right", "right": "left", "full": "full"}


def operand(text: str, rows: Node) -> str:
    """A column's exact name means that column; anything else is SQL."""
    return quoted(text) if text in rows.columns else enclosed(_explicit(text, rows))


def _explicit(text: str, rows: Node, keep_names: bool = False) -> str:
    """A column's name, or an expression with its casts written out."""
    if not rows.known or text in rows.columns:
        return text
    from shoal.dataflow.sql.expressions import check_syntax
    from shoal.dataflow.sql.operands import explicit

    if not keep_names:  # an item such as `a AS b` is never enclosed
        check_syntax(text)
    return explicit(text, rows.types, rows.numerals, keep_names=keep_names)


def _edited(text: str, rows: Node, edit: Callable[[str, bool], str], keep_names: bool = False) -> str:
    return text if text in rows.columns else edit(text, keep_names)


def read_by(expressions: Sequence[str], rows: Node) -> list[str]:
    from shoal.dataflow.sql.expressions import mentioned

    return mentioned(expressions, rows.columns)


class Select(Node):
    """Columns or expressions of each row, or with `groups`, of each group of the first so many."""

    def __init__(
        self, rows: Node, items: Sequence[str], named: Mapping[str, str], groups: int | None = None
    ) -> None:
        shown = [*items, *(name if name == text else f"{name}={text}" for name, text in named.items())]
        if not shown:
            raise InputError("give at least one column or expression")
        title = f"select {', '.join(shown)}"
        if groups is not None:
            title = f"group by ({', '.join(shown[:groups])}) aggregate {', '.join(shown[groups:])}"
        super().__init__(title, rows)
        self.items, self.named, self.groups = items, named, groups

    def settings(self) -> tuple[Any, ...]:
        return *self._explicit, self.groups

    @cached_property
    def _explicit(self) -> tuple[list[str], dict[str, str]]:
        (rows,) = self.inputs
        items = [_explicit(item, rows, keep_names=True) for item in self.items]
        return items, {name: _explicit(text, rows) for name, text in self.named.items()}

    def expressions(self) -> list[str]:
        columns = self.inputs[0].columns if self.known else ()
        return [text for text in (*self.items, *self.named.values()) if text not in columns]

    def with_expressions(self, edit: Callable[[str, bool], str]) -> Node:
        (rows,), (items, named) = self.inputs, self._explicit
        items = [_edited(item, rows, edit, keep_names=True) for item in items]
        return Select(
            rows,
            items,
            {name: _edited(expression, rows, edit) for name, expression in named.items()},
            self.groups,
        )

    def carried(self, *marks: Mapping[str, Value]) -> dict[str, Value]:
        from shoal.dataflow.sql.expressions import sources_of

        below = {name.lower(): mark for name, mark in marks[0].items()}
        sources = sources_of(self.select_list(), self.columns) if below else {}
        return {name: below[source] for name, source in sources.items() if source in below}

    def _columns(self) -> list[str]:
        if all(item in self.inputs[0].columns for item in self.items):
            columns = [*self.items, *self.named]
        else:
            columns = [name for name, _ in self.described()]
        check_unique(columns, without_own_columns(self.title))
        return columns

    @cached_property
    def _only_renames(self) -> bool:
        """Whether it has no SQL for DuckDB to parse and bind, which is most of the time spent on a plan."""
        texts = {*self.items, *self.named.values()}
        return self.groups is None and all(self.named) and texts <= {*self.inputs[0].columns}

    def _types(self) -> dict[str, str]:
        if self._only_renames:
            sources = zip(self.columns, [*self.items, *self.named.values()], strict=True)
            return _selected_types({name: self.inputs[0].types[source] for name, source in sources})
        described = self.described()
        if [name for name, _ in described] != self.columns:
            raise InputError(f"{without_own_columns(self.title)}: a named expression must give one column")
        return dict(described)

    def _size(self) -> int:
        return self.inputs[0].size // (1 if self.groups is None else 4)

    def select_list(self) -> list[str]:
        (rows,) = self.inputs
        items, named = self._explicit
        return [quoted(item) if item in rows.columns else f"{item}\n" for item in items] + [
            f"{quoted(text) if text in rows.columns else enclosed(text)} AS {quoted(name)}"
            for name, text in named.items()
        ]

    def _read(self) -> list[str]:
        (rows,) = self.inputs
        return (
            [*self.items, *self.named.values()] if self._only_renames else read_by(self.select_list(), rows)
        )

    def sql(self, *relations: str) -> str:
        self._read()  # refuses what is no expression, before it is run
        sql = f"SELECT {', '.join(self.select_list())} FROM {relations[0]}"
        if self.groups is None:
            return sql
        keys = self.items
        if not set(keys) <= set(self.inputs[0].columns):  # `id.*` is several keys
            keys = [name for name, _ in Select(self.inputs[0], keys, {}).described()]
        return f"{sql} GROUP BY {', '.join(str(key + 1) for key in range(len(keys))) or '()'}"

    @cached_property
    def is_local(self) -> bool:
        """Whether it works a row at a time, or a group at a time."""
        from shoal.dataflow.sql.expressions import is_local, is_row_wise

        if self.groups is None:
            return self._only_renames or is_row_wise(self.select_list(), self.inputs[0].types)
        return is_local(self.select_list())

    @cached_property
    def passed_on(self) -> dict[str, str]:
        """The columns that are an input's column unchanged, with its name there."""
        columns = self.inputs[0].columns
        kept = {item: item for item in self._expanded() if item in columns}
        if self.groups is None:
            kept |= {name: text for name, text in self.named.items() if text in columns}
        return kept

    def _expanded(self) -> list[str]:
        columns = self.inputs[0].columns
        is_star = self.groups is None and "*" not in columns
        return [
            expanded
            for item in self._explicit[0]
            for expanded in (columns if is_star and item == "*" else [item])
        ]

    def pruned(self, wanted: Collection[str]) -> Pruned:
        from shoal.dataflow.sql.expressions import is_plain_list, names_in, parts_of

        (rows,) = self.inputs
        if self.groups is not None or not (self._only_renames or is_plain_list(self.select_list())):
            return self.over, [self._read()]
        items = [item for item in self._expanded() if item in wanted or item not in rows.columns]
        named = self._explicit[1]
        # An expression may use the name of an earlier one.
        computed = [enclosed(text) for text in named.values() if text not in rows.columns]
        used = names_in(parts_of(computed))
        named = {
            name: text
            for name, text in named.items()
            if name in wanted or text not in rows.columns or name.lower() in used
        }
        if not items and not named:
            items = rows.columns[:1]
        narrower = Select(rows, items, named)
        return narrower.over, [narrower._read()]

    def handed_down(self, bound: Bound) -> list[tuple[int, Bound]]:
        source = self.passed_on.get(bound.column)
        return [(0, bound._replace(column=source))] if source and self.is_local else []


class Filter(Node):
    """`share` estimates the share of the rows that it keeps."""

    def __init__(self, rows: Node, condition: str, share: float = 0.75) -> None:
        super().__init__(f"filter {condition}", rows)
        self.condition, self.share = condition, share

    def settings(self) -> tuple[Any, ...]:
        return self._explicit, self.share

    @cached_property
    def _explicit(self) -> str:
        return _explicit(self.condition, self.inputs[0])

    def expressions(self) -> list[str]:
        return [self.test if self.known else self.condition]

    def with_expressions(self, edit: Callable[[str, bool], str]) -> Node:
        return Filter(self.inputs[0], _edited(self._explicit, self.inputs[0], edit), self.share)

    def _size(self) -> int:
        return int(self.inputs[0].size * self.share)

    def sql(self, *relations: str) -> str:
        read_by([self.test], self.inputs[0])  # refuses what is no expression, before it is run
        return f"FROM {relations[0]} WHERE {self.test}"

    @cached_property
    def test(self) -> str:
        return operand(self.condition, self.inputs[0])

    @cached_property
    def is_local(self) -> bool:
        from shoal.dataflow.sql.expressions import has_class

        return not has_class([self.test], "SUBQUERY")

    def pruned(self, wanted: Collection[str]) -> Pruned:
        return self.over, [{*wanted, *read_by([self.test], self.inputs[0])}]

    def handed_down(self, bound: Bound) -> list[tuple[int, Bound]]:
        return [(0, bound)]


class Sort(Node):
    def __init__(
        self, rows: Node, keys: Sequence[str], descending: Sequence[bool], limit: int | None = None
    ) -> None:
        self._given, self.limit = list(zip(keys, descending, strict=True)), limit
        order = ", ".join(key + " DESC" * down for key, down in self._given)
        super().__init__(f"sort {order}" if limit is None else f"first {limit} by {order}", rows)

    def settings(self) -> tuple[Any, ...]:
        return self.keys, self.descending, self.limit

    @cached_property
    def _order(self) -> list[tuple[str, bool]]:
        """Numerals sort as numbers. Codes of one value, such as 1.1 and 1.10, then sort as text."""
        (rows,) = self.inputs
        numerals = {name.lower(): name for name in rows.numerals} if rows.known else {}
        order, ties = [], []
        for key, down in self._given:
            name = key if rows.known and key in rows.columns else key.strip().strip('"')
            if column := numerals.get(name.lower()):
                ties += [(f"CAST({quoted(column)} AS VARCHAR)", down)] * rows.numerals[column]
                number = with_point(quoted(column)) if rows.numerals[column] else quoted(column)
                order.append((f"CAST({number} AS DOUBLE)", down))
            else:
                order.append((_explicit(key, rows), down))
        return order + ties

    @property
    def keys(self) -> list[str]:
        return [key for key, _ in self._order]

    @property
    def descending(self) -> list[bool]:
        return [down for _, down in self._order]

    def expressions(self) -> list[str]:
        return self.operands if self.known else self.keys

    def with_expressions(self, edit: Callable[[str, bool], str]) -> Node:
        (rows,) = self.inputs
        return Sort(rows, [_edited(key, rows, edit) for key in self.keys], self.descending, self.limit)

    def _size(self) -> int:
        return self.inputs[0].size if self.limit is None else _size_of_first(self.limit, self.inputs[0])

    @cached_property
    def operands(self) -> list[str]:
        operands = [operand(key, self.inputs[0]) for key in self.keys]
        read_by(operands, self.inputs[0])
        return operands

    def sql(self, *relations: str) -> str:
        keys = zip(self.operands, self.descending, strict=True)
        sql = f"FROM {relations[0]} ORDER BY {', '.join(key + ' DESC' * down for key, down in keys)}"
        return sql if self.limit is None else f"{sql} LIMIT {min(self.limit, _MAX_LIMIT)}"

    @property
    def is_positional(self) -> bool:
        """ORDER BY takes a bare number for a column's position."""
        from shoal.dataflow.sql.catalog import parsed

        return any(parsed(key)["select_list"][0]["class"] == "CONSTANT" for key in self.operands)

    def pruned(self, wanted: Collection[str]) -> Pruned:
        if self.is_positional:
            return super().pruned(wanted)
        return self.over, [{*wanted, *read_by(self.operands, self.inputs[0])}]

    def handed_down(self, bound: Bound) -> list[tuple[int, Bound]]:
        return [(0, bound)] if self.limit is None else []


class Distinct(Node):
    def __init__(self, rows: Node) -> None:
        super().__init__("distinct", rows)

    def sql(self, *relations: str) -> str:
        return f"SELECT DISTINCT * FROM {relations[0]}"

    def handed_down(self, bound: Bound) -> list[tuple[int, Bound]]:
        return [(0, bound)]


class Limit(Node):
    def __init__(self, rows: Node, count: int) -> None:
        super().__init__(f"limit {count}", rows)
        self.count = count

    def settings(self) -> tuple[Any, ...]:
        return (self.count,)

    def _size(self) -> int:
        return _size_of_first(self.count, self.inputs[0])

    def sql(self, *relations: str) -> str:
        return f"FROM {relations[0]} LIMIT {min(self.count, _MAX_LIMIT)}"

    def pruned(self, wanted: Collection[str]) -> Pruned:
        return self.over, [wanted]


class Union(Node):
    def __init__(self, first: Node, second: Node) -> None:
        super().__init__("union", first, second)
        if self.known and sorted(map(str.lower, first.columns)) != sorted(map(str.lower, second.columns)):
            raise InputError(
                f"a union needs the same columns in both tables, not ({', '.join(first.columns)}) "
                f"and ({', '.join(second.columns)})"
            )

    def _types(self) -> dict[str, str]:
        return dict(self.described())

    def carried(self, *marks: Mapping[str, Value]) -> dict[str, Value]:
        first, second = marks
        return {name: mark for name, mark in first.items() if second.get(self.partners[name]) == mark}

    def _numerals(self) -> dict[str, bool]:
        return super()._numerals() | dict.fromkeys(self._codes_among_numbers, True)

    @cached_property
    def _codes_among_numbers(self) -> list[str]:
        """The numbers become codes too, since as numbers two of the codes might be one."""
        first, second = self.inputs

        def fits(kind: str) -> bool:
            return is_number(kind) or family(kind) == "null"

        return [
            name
            for name, partner in self.partners.items()
            if (first.numerals.get(name) and fits(second.types[partner]))
            or (second.numerals.get(partner) and fits(first.types[name]))
        ]

    @cached_property
    def partners(self) -> dict[str, str]:
        return {name: resolved(name, self.inputs[1].columns, "the second table") for name in self.columns}

    def values(self) -> tuple[list[str], list[str]]:
        """SQL for the columns of each side."""
        return _comparable(self, self.partners, "", "", self._codes_among_numbers)

    def sql(self, *relations: str) -> str:
        lefts, rights = self.values()
        named = ", ".join(f"{left} AS {quoted(name)}" for left, name in zip(lefts, self.columns, strict=True))
        return f"SELECT {named} FROM {relations[0]} UNION ALL SELECT {', '.join(rights)} FROM {relations[1]}"

    def pruned(self, wanted: Collection[str]) -> Pruned:
        return self.over, [wanted, [self.partners[name] for name in wanted]]

    def handed_down(self, bound: Bound) -> list[tuple[int, Bound]]:
        return _to_both(self, bound, self.partners[bound.column])


class Join(Node):
    """`rows` estimates its number of rows, where the caller knows more than the sizes of the inputs."""

    def __init__(
        self, left: Node, right: Node, on: Sequence[tuple[str, str]], how: str, rows: int | None = None
    ) -> None:
        if how not in JOINS:
            raise InputError(f"how must be one of {', '.join(JOINS)}, not {how!r}")
        if not on:
            raise InputError("a join needs at least one column to join on")
        self.on, self.how, self.rows = on, how, rows
        shown = ", ".join(ours if ours == theirs else f"{ours} = {theirs}" for ours, theirs in on)
        super().__init__(f"{how} join on {shown}", left, right)
        if self.known:
            self.partners = {
                resolved(ours, left.columns, "the left table"): resolved(
                    theirs, right.columns, "the right table"
                )
                for ours, theirs in on
            }
            if len(self.partners) < len({(ours.lower(), theirs.lower()) for ours, theirs in on}):
                raise InputError(f"the join names one column twice: {shown}")
            others = [] if how in ("semi", "anti") else right.columns
            self.added = [column for column in others if column not in self.partners.values()]
            self.columns = [*left.columns, *self.added]
            ours = {name.lower() for name in left.columns}
            if shared := [name for name in self.added if name.lower() in ours]:
                raise InputError(
                    f"the join has two columns called {shared[0]!r}; rename or drop one of them, "
                    "or give join a suffix for the right table's"
                )
            check_unique(self.columns, "the join")

    def settings(self) -> tuple[Any, ...]:
        return self.on, self.how, self.rows

    def _size(self) -> int:
        return super()._size() if self.rows is None else 8 * len(self.columns) * self.rows

    def _types(self) -> dict[str, str]:
        left, right = (side.types for side in self.inputs)
        if self.how == "full" or any(left[ours] != right[theirs] for ours, theirs in self.partners.items()):
            return dict(self.described())
        return _selected_types(left | {name: right[name] for name in self.added})

    def carried(self, *marks: Mapping[str, Value]) -> dict[str, Value]:
        left, right = marks
        # In these joins a key may come from either side.
        shared = self.partners if self.how in ("right", "full") else {}
        kept = {
            name: value
            for name, value in left.items()
            if name not in shared or right.get(shared[name]) == value
        }
        return kept | {name: mark for name, mark in right.items() if name in self.added}

    def keys(self, left: str = "", right: str = "") -> tuple[list[str], list[str]]:
        """SQL for the keys of each side, given a prefix for its columns."""
        return _comparable(self, self.partners, left, right)

    def hashed(self, left_bytes: int, right_bytes: int) -> Hashed:
        """What to hold in the hash table. DuckDB cannot spill the rows of one key."""
        if self.how in _SWAPPED:
            return "left" if left_bytes < right_bytes else "right"
        return "distinct right" if right_bytes > current_engine().memory // 16 else "right"

    def sql(self, *relations: str, hashed: Hashed = "right") -> str:
        lefts, rights = self.keys("l.", "r.")
        values = {name: f"{'r' if name in self.added else 'l'}.{quoted(name)}" for name in self.columns}
        for (key, partner), ours, theirs in zip(self.partners.items(), lefts, rights, strict=True):
            if self.how == "right":
                values[key] = f"r.{quoted(partner)}"
            elif self.how == "full":
                values[key] = f"coalesce({ours}, {theirs})"
        items = ", ".join(f"{value} AS {quoted(name)}" for name, value in values.items())
        condition = " AND ".join(f"{ours} = {theirs}" for ours, theirs in zip(lefts, rights, strict=True))
        first, how, second = f"{relations[0]} l", self.how, f"{relations[1]} r"
        if hashed == "left":
            first, how, second = second, _SWAPPED[how], first
        elif hashed == "distinct right":
            second = (
                f"(SELECT DISTINCT {listed(dict.fromkeys(self.partners.values()))} FROM {relations[1]}) r"
            )
        return f"SELECT {items} FROM {first} {how.upper()} JOIN {second} ON {condition}"

    def pruned(self, wanted: Collection[str]) -> Pruned:
        added = [column for column in self.added if column in wanted]
        return self.over, [{*wanted, *self.partners} - {*added}, [*added, *self.partners.values()]]

    def handed_down(self, bound: Bound) -> list[tuple[int, Bound]]:
        # A row that loses its partner this way gets nulls, which the filter above then drops.
        if bound.column in self.partners:
            return _to_both(self, bound, self.partners[bound.column])
        return [(int(bound.column in self.added), bound)]


def _selected_types(types: Mapping[str, str]) -> dict[str, str]:
    from shoal.dataflow.sql.catalog import selected_type

    return {name: selected_type(kind) for name, kind in types.items()}


def _size_of_first(count: int, rows: Node) -> int:
    return min(rows.size, 16 * count * len(rows.columns))


def _to_both(node: Node, bound: Bound, partner: str) -> list[tuple[int, Bound]]:
    left, right = node.inputs
    alike = left.types[bound.column] == right.types[partner]
    return [(0, bound), (1, bound._replace(column=partner))] if alike else []


def _comparable(
    node: Node, partners: Mapping[str, str], left: str, right: str, as_text: Collection[str] = ()
) -> tuple[list[str], list[str]]:
    ours, theirs = (side.types for side in node.inputs)
    pairs = partners.items()

    def value(sql: str, kind: str, other: str, name: str) -> str:
        return f"CAST({sql} AS VARCHAR)" if name in as_text else converted(sql, kind, other, name)

    return (
        [value(left + quoted(name), ours[name], theirs[partner], name) for name, partner in pairs],
        [value(right + quoted(partner), theirs[partner], ours[name], name) for name, partner in pairs],
    )
