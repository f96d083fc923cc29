"""Rewrites that move less data: bounds and columns are pushed toward the scans."""

from collections import defaultdict
from collections.abc import Callable, Collection

from shoal.dataflow.plan.nodes import Node, Scan, postorder, rebuilt, use_counts
from shoal.dataflow.plan.postponed import Postponed
from shoal.dataflow.plan.relational import Filter, Limit, Select, Sort
from shoal.dataflow.sql.expressions import Bound, bounds_in


def optimised(plan: Node, columns: Collection[str] | None = None, *, staged: bool) -> Node:
    """An equal plan of just these columns. Within one query DuckDB moves filters itself; not so `staged`."""
    plan = _with_bounds_pushed(_with_limits_in_sorts(plan), staged)
    return _pruned(plan, plan.columns if columns is None else columns)


def expanded(plan: Node, columns: Collection[str] | None = None) -> Node:
    """The plan with its `Postponed` parts planned, for the columns of theirs that these columns need."""
    if not any(isinstance(node, Postponed) for node in postorder(plan)):
        return plan
    return rebuilt(
        _pruned(plan, plan.columns if columns is None else columns),
        lambda node, inputs: node.plan(node.columns) if isinstance(node, Postponed) else node.over(*inputs),
    )


def _with_limits_in_sorts(plan: Node) -> Node:
    uses = use_counts(plan)

    def build(node: Node, inputs: list[Node]) -> Node:
        if isinstance(node, Limit) and uses[node.inputs[0]] == 1:
            (rows,) = inputs
            if isinstance(rows, Sort) and rows.limit is None:
                return Sort(rows.inputs[0], rows.keys, rows.descending, node.count)
        return node.over(*inputs)

    return rebuilt(plan, build)


def _with_bounds_pushed(plan: Node, staged: bool) -> Node:
    """Every filter stays, and copies of its bounds are tested as early as they can be."""
    uses = use_counts(plan)
    # A bound is marked once it has passed an operator that may move rows, since only then does a copy pay.
    arriving: dict[Node, dict[Bound, bool]] = defaultdict(dict)
    leaving: dict[tuple[Node, int], dict[Bound, bool]] = defaultdict(dict)
    stopped: dict[Node, list[Bound]] = defaultdict(list)
    for node in reversed(list(postorder(plan))):
        bounds = arriving[node]
        if isinstance(node, Filter):
            bounds |= dict.fromkeys(bounds_in(node.test, node.types), False)
        moves = not (isinstance(node, Filter) or (isinstance(node, Select) and node.groups is None))
        for bound, has_moved in bounds.items():
            ways = node.handed_down(bound)
            for position, lower in ways:
                child = node.inputs[position]
                is_edge = uses[child] > 1 or isinstance(child, Scan)
                (leaving[node, position] if is_edge else arriving[child])[lower] = has_moved or moves
            if has_moved and not ways:
                stopped[node].append(bound)

    def filtered(rows: Node, bounds: list[Bound]) -> Node:
        return Filter(rows, " AND ".join(map(Bound.sql, bounds))) if bounds and staged else rows

    def narrowed(rows: Node, bounds: dict[Bound, bool]) -> Node:
        if isinstance(rows, Scan) and bounds:
            rows = Scan(
                rows.source,
                rows.columns,
                [comparison for bound in bounds for comparison in bound.comparisons()],
            )
        return filtered(rows, [bound for bound, has_moved in bounds.items() if has_moved])

    def build(node: Node, inputs: list[Node]) -> Node:
        inputs = [narrowed(rows, leaving[node, position]) for position, rows in enumerate(inputs)]
        return filtered(node.over(*inputs), stopped[node])

    return rebuilt(plan, build)


def _pruned(plan: Node, columns: Collection[str]) -> Node:
    wanted: dict[Node, set[str]] = defaultdict(set, {plan: {*_kept(plan, columns)}})
    makers: dict[Node, tuple[Callable[..., Node], list[list[str]]]] = {}
    for node in reversed(list(postorder(plan))):
        make, needed = node.pruned(wanted[node])
        makers[node] = make, list(map(_kept, node.inputs, needed))
        for child, kept in zip(node.inputs, makers[node][1], strict=True):
            wanted[child].update(kept)

    def build(node: Node, inputs: list[Node]) -> Node:
        make, kept = makers[node]
        return make(*(rows.only(columns) for rows, columns in zip(inputs, kept, strict=True)))

    return rebuilt(plan, build).only(_kept(plan, columns))


def _kept(rows: Node, columns: Collection[str]) -> list[str]:
    """In the node's order. If none is needed, one stands for the rows."""
    return [name for name in rows.columns if name in columns] or rows.columns[:1]
