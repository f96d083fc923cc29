"""Numbers from delimited text keep their digits: 1.10 is neither written as 1.1 nor united with it."""

from collections import defaultdict
from collections.abc import Collection

import pyarrow as pa

from shoal.dataflow.plan.nodes import Node, Scan, postorder, rebuilt, substituted
from shoal.dataflow.plan.operators import Broadcast, Cache, Repartition
from shoal.dataflow.plan.relational import Distinct, Filter, Join, Limit, Select, Sort, Union
from shoal.dataflow.sql.syntax import quoted

#: In such an expression, a name need not be a column, or a column need not be named.
_OPAQUE = ("SUBQUERY", "LAMBDA", "STAR", "POSITIONAL_REFERENCE")

_Columns = frozenset[tuple[Scan, str]]


def with_numerals_as_text(plan: Node) -> Node:
    """An equal plan whose scans give numerals as they are written, if all its operators allow that."""
    nodes = list(postorder(plan))
    has_numerals = plan.known and any(isinstance(node, Scan) and node.source.numerals for node in nodes)
    if not has_numerals or not all(map(_allows_text, nodes)):
        return plan

    def build(node: Node, inputs: list[Node]) -> Node:
        if isinstance(node, Scan):
            doubles = [
                name for name in node.source.numerals if node.source.schema.field(name).type == pa.float64()
            ]
            return Scan(node.source.as_text(doubles), node.columns) if doubles else node
        if isinstance(node, Union):
            # A column that is text on only one side goes back to being a double.
            (first, second), pairs = inputs, node.partners.items()
            odd = [pair for pair in pairs if first.numerals.get(pair[0]) != second.numerals.get(pair[1])]
            inputs = [_as_doubles(rows, [pair[side] for pair in odd]) for side, rows in enumerate(inputs)]
        return node.over(*inputs)

    return rebuilt(plan, build)


def with_codes_of_all_inputs(union: Union) -> Node:
    """The union with codes in each column that would hold them if its files were read as one table."""
    if (
        not union.known
        or sum(isinstance(node, Scan) and node.source.reading.untyped for node in postorder(union)) < 2
    ):
        return union
    from shoal.formats.text.untyped import inferred_type

    closed = {node: node for node in postorder(union) if not _can_pass_codes(node)}
    codes: dict[Scan, set[str]] = defaultdict(set)
    for columns in _origins(union, closed).values():
        doubles = [(scan, name) for scan, name in columns if scan.schema.field(name).type == pa.float64()]
        files = list(
            dict.fromkeys(column for scan, name in columns for column in scan.source.inferred_from(name))
        )
        if not doubles or len({(scan.source, name) for scan, name in columns}) < 2:
            continue
        if any(scan.numerals.get(name) for scan, name in columns) or inferred_type(files) == pa.string():
            for scan, name in doubles:
                codes[scan].add(name)
    scans: dict[Node, Node] = {
        scan: Scan(scan.source.as_codes(sorted(names)), scan.columns) for scan, names in codes.items()
    }
    return substituted(union, closed | scans) if scans else union


def _can_pass_codes(node: Node) -> bool:
    from shoal.dataflow.execution.digests import plan_may_vary

    # A cache would be filled again, which must not change its rows.
    return not plan_may_vary(node) if isinstance(node, Cache) else _allows_text(node)


def _origins(plan: Node, closed: Collection[Node]) -> dict[str, _Columns]:
    """For each column, the scans' numerals that it passes on unchanged."""
    found: dict[Node, dict[str, _Columns]] = {}
    for node in postorder(plan, closed.__contains__):
        if node in closed:
            found[node] = {}
        elif isinstance(node, Scan):
            numerals = [name for name in node.source.numerals if name in node.columns]
            found[node] = {
                name: frozenset([(node, name)]) for name in numerals if node.source.inferred_from(name)
            }
        elif isinstance(node, Union):
            first, second = (found[child] for child in node.inputs)
            found[node] = {
                name: first.get(name, frozenset()) | second.get(partner, frozenset())
                for name, partner in node.partners.items()
            }
        else:
            found[node] = node.carried(*(found[child] for child in node.inputs))
    return found[plan]


def _as_doubles(rows: Node, columns: list[str]) -> Node:
    casts = [
        f"CAST({quoted(column)} AS DOUBLE) AS {quoted(column)}"
        for column in columns
        if rows.numerals.get(column) is False
    ]
    return Select(rows, [f"* REPLACE ({', '.join(casts)})"], {}) if casts else rows


def _allows_text(node: Node) -> bool:
    if isinstance(node, Repartition):
        return node.how.partitioner is None
    if not isinstance(node, Select | Filter | Sort):
        return isinstance(node, Scan | Limit | Distinct | Join | Union | Broadcast)
    from shoal.dataflow.sql.expressions import has_class

    return not has_class([text for text in node.expressions() if text != "*"], *_OPAQUE)
