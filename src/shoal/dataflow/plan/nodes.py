"""The graph of operators behind a Table.

Nodes never change: a rewrite makes new ones. No walk recurses, since a loop may build a very deep plan.
DuckDB is slow to import, so it is loaded only when types are asked for.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pyarrow as pa

from shoal.dataflow.sql.exchange import stands_for
from shoal.dataflow.sql.syntax import check_unique, listed
from shoal.formats.source import Comparison, Source
from shoal.runtime.lazy import cached_property

if TYPE_CHECKING:
    from shoal.dataflow.sql.expressions import Bound

Value = TypeVar("Value")

#: Makes a node from its inputs, and the columns that it needs of each.
Pruned = tuple[Callable[..., "Node"], list[Collection[str]]]


class derived(Generic[Value]):
    """A cached property that is first computed for the nodes beneath, from the leaves up."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, root: Node, owner: object = None) -> Value:
        for node in postorder(root, lambda node: self._name in vars(node) or not node.known):
            if self._name not in vars(node) and (node.known or node is root):
                vars(node)[self._name] = getattr(node, f"_{self._name}")()
        value: Value = vars(root)[self._name]
        return value


class Node:
    columns = derived[list[str]]("columns")
    #: DuckDB's type of each column. Arrow cannot tell all of them apart.
    types = derived[dict[str, str]]("types")
    #: The text columns that expressions compute with as doubles, and whether each holds codes.
    numerals = derived[dict[str, bool]]("numerals")
    #: The durations and zoned timestamps that it passes on, with the Arrow types that DuckDB has forgotten.
    time_types = derived[dict[str, pa.DataType]]("time_types")
    #: A rough estimate of the bytes.
    size = derived[int]("size")
    #: It is part of a DuckDB query.
    relational = True
    #: A column of its input that it gives under the same name is unchanged.
    keeps_values = True
    #: As in `Source`, for a node that has no inputs.
    read_from: frozenset[str] = frozenset()

    def __init__(self, title: str, *inputs: Node) -> None:
        self.title, self.inputs = title, inputs
        #: Its columns are known before anything runs.
        self.known: bool = all(node.known for node in inputs)

    def _columns(self) -> list[str]:
        return self.inputs[0].columns

    def _types(self) -> dict[str, str]:
        return self.inputs[0].types

    def _numerals(self) -> dict[str, bool]:
        found = self.carried(*(node.numerals for node in self.inputs)) if self.keeps_values else {}
        return {name: value for name, value in found.items() if self.types[name] == "VARCHAR"}

    def _time_types(self) -> dict[str, pa.DataType]:
        return self.carried(*(node.time_types for node in self.inputs))

    def carried(self, *marks: Mapping[str, Value]) -> dict[str, Value]:
        """Given marks on some columns of each input, the marks of the columns that are those, unchanged."""
        return {name: mark for name, mark in marks[0].items() if name in self.columns} if marks else {}

    def _size(self) -> int:
        return sum(node.size for node in self.inputs if node.known)

    @cached_property
    def schema(self) -> pa.Schema:
        from shoal.dataflow.sql.catalog import exported_schema

        return exported_schema(self.sql(*self.stand_ins()))

    @cached_property
    def output_schema(self) -> pa.Schema:
        """What a user gets. `schema` is what passes between queries."""
        schema = self.schema
        self.types  # noqa: B018 - it refuses a named expression that gives several columns
        for name, kind in self.time_types.items():
            position = schema.get_field_index(name)
            if stands_for(schema.field(position).type, kind):
                schema = schema.set(position, schema.field(position).with_type(kind))
        return schema

    def stand_ins(self) -> list[str]:
        from shoal.dataflow.sql.catalog import stand_in

        return [stand_in(node.types) for node in self.inputs]

    def described(self) -> list[tuple[str, str]]:
        from shoal.dataflow.sql.catalog import describe

        return describe(self.sql(*self.stand_ins()))

    def sql(self, *relations: str) -> str:
        """A query of this node's rows, given a name or a subquery for each input."""
        raise NotImplementedError

    def settings(self) -> tuple[Any, ...]:
        """The constructor's arguments after the inputs. They mean the same over any inputs of these types."""
        return ()

    def expressions(self) -> list[str]:
        """The user's SQL in it. Until it is `known`, that may include the names of columns."""
        return []

    def with_expressions(self, edit: Callable[[str, bool], str]) -> Node:
        """This node with each expression edited. `edit` is also told whether it names a column."""
        return self

    def over(self, *inputs: Node) -> Node:
        same = all(new is old for new, old in zip(inputs, self.inputs, strict=True))
        return self if same else type(self)(*inputs, *self.settings())  # type: ignore[arg-type]

    def pruned(self, wanted: Collection[str]) -> Pruned:
        """How to make at least the wanted columns from as few as may be."""
        return self.over, [node.columns for node in self.inputs]

    def only(self, columns: Sequence[str]) -> Node:
        return self if self.columns == columns else Project(self, columns)

    def handed_down(self, bound: Bound) -> list[tuple[int, Bound]]:
        """The inputs, by position, that may drop rows early if a filter above enforces this bound."""
        return []

    def outline(self, note: Callable[[Node], str] = lambda node: "") -> str:
        """A line for each operator, last first. `note` describes the way into an operator's inputs."""
        uses, labels, lines = use_counts(self), dict[Node, int](), []
        waiting = [(self, 0, "")]
        while waiting:
            node, depth, prefix = waiting.pop()
            if node in labels:
                lines.append(f"{'  ' * depth}{prefix}#{labels[node]} again")
                continue
            if uses[node] > 1 and node.inputs:
                labels[node] = len(labels) + 1
                prefix += f"#{labels[node]} "
            lines.append(f"{'  ' * depth}{prefix}{node.title}")
            waiting += [(child, depth + 1, note(node)) for child in reversed(node.inputs)]
        return "\n".join(lines)


class LeafNode(Node):
    """Arrow batches that a query reads."""

    def _columns(self) -> list[str]:
        return list(self.schema.names)

    def _types(self) -> dict[str, str]:
        from shoal.dataflow.sql.catalog import imported_types

        return imported_types(self.schema)

    def _time_types(self) -> dict[str, pa.DataType]:
        fields = (
            field
            for field in self.schema
            if pa.types.is_duration(field.type) or getattr(field.type, "tz", None)
        )
        return {field.name: field.type for field in fields}


class Scan(LeafNode):
    """Some of a source's columns. Rows that fail a comparison may be left out."""

    def __init__(
        self, source: Source, columns: Sequence[str] | None = None, comparisons: Sequence[Comparison] = ()
    ) -> None:
        self.source, self.comparisons, self.read_from = source, tuple(comparisons), source.read_from
        self.columns = list(source.names if columns is None else columns)
        tests = " and ".join(f"{column} {operator} {value!r}" for column, operator, value in comparisons)
        super().__init__(f"scan {source.label} ({', '.join(self.columns)}){tests and f' where {tests}'}")

    @cached_property
    def schema(self) -> pa.Schema:
        check_unique(self.source.names, self.source.label)
        return selected(self.source.schema, self.columns)

    @cached_property
    def narrowed(self) -> Source:
        return self.source.narrowed(self.comparisons) if self.comparisons else self.source

    def _numerals(self) -> dict[str, bool]:
        texts = [name for name in self.source.numerals if self.types.get(name) == "VARCHAR"]
        return {name: name not in self.source.kept_as_text for name in texts}

    def _size(self) -> int:
        return self.narrowed.size(self.columns)

    def only(self, columns: Sequence[str]) -> Node:
        # Each use of a scan reads by itself: reading again is cheaper than keeping the rows.
        return Scan(self.source, columns, self.comparisons)


class Project(Node):
    """Some columns, as they are."""

    def __init__(self, rows: Node, columns: Sequence[str]) -> None:
        super().__init__(f"keep {', '.join(columns)}", rows)
        self.columns = list(columns)

    def settings(self) -> tuple[Any, ...]:
        return (self.columns,)

    def _types(self) -> dict[str, str]:
        return {name: self.inputs[0].types[name] for name in self.columns}

    def _size(self) -> int:
        return self.inputs[0].size * len(self.columns) // len(self.inputs[0].columns)

    def sql(self, *relations: str) -> str:
        return f"SELECT {listed(self.columns)} FROM {relations[0]}"

    def pruned(self, wanted: Collection[str]) -> Pruned:
        return lambda rows: rows, [wanted]


class SqlStep(Node):
    """A query that the planner writes. `template` has its input's place between its two halves."""

    def __init__(self, rows: Node, title: str, template: tuple[str, str]) -> None:
        super().__init__(title, rows)
        self.template = template

    def settings(self) -> tuple[Any, ...]:
        return self.title, self.template

    def sql(self, *relations: str) -> str:
        return relations[0].join(self.template)

    def _columns(self) -> list[str]:
        return list(self.types)

    def _types(self) -> dict[str, str]:
        return dict(self.described())


def selected(schema: pa.Schema, columns: Sequence[str]) -> pa.Schema:
    return pa.schema([schema.field(name) for name in columns])


def postorder(root: Node, stop: Callable[[Node], bool] = lambda node: False) -> Iterator[Node]:
    """Each node once, after its inputs. The walk goes no deeper than a node where `stop` holds."""
    seen = set()
    waiting = [(root, False)]
    while waiting:
        node, expanded = waiting.pop()
        if expanded:
            yield node
        elif node not in seen:
            seen.add(node)
            waiting.append((node, True))
            if not stop(node):
                waiting += [(child, False) for child in reversed(node.inputs)]


def use_counts(root: Node) -> Counter[Node]:
    return Counter(child for node in postorder(root) for child in node.inputs)


def rebuilt(root: Node, build: Callable[[Node, list[Node]], Node]) -> Node:
    """The plan with `build(node, its new inputs)` in the place of each node."""
    new: dict[Node, Node] = {}
    for node in postorder(root):
        new[node] = build(node, [new[child] for child in node.inputs])
    return new[root]


def substituted(root: Node, substitutes: Mapping[Node, Node]) -> Node:
    new: dict[Node, Node] = {}
    for node in postorder(root, substitutes.__contains__):
        new[node] = substitutes.get(node) or node.over(*(new[child] for child in node.inputs))
    return new[root]
