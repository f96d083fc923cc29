"""From a plan to a flow. Stages run as connectors are reached, so later choices rest on measured sizes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

import pyarrow as pa

from shoal.dataflow.execution.flow import Distribution, Flow, Parts, Recipe, Settled, Work
from shoal.dataflow.execution.functions import applied
from shoal.dataflow.execution.pipe import line_of, piped
from shoal.dataflow.execution.stages import Stages
from shoal.dataflow.plan.nodes import Node, Project, Scan, SqlStep, postorder, use_counts
from shoal.dataflow.plan.operators import Broadcast, MapPartitions, Pipe, Repartition
from shoal.dataflow.plan.relational import Distinct, Filter, Join, Limit, Select, Sort, Union
from shoal.dataflow.shuffle.aggregates import grouped
from shoal.dataflow.shuffle.connectors import for_all, one_to_one, split_scan, spread, whole
from shoal.dataflow.shuffle.joins import joined
from shoal.dataflow.shuffle.ordering import limited, sorted_flow
from shoal.dataflow.shuffle.repartition import repartitioned
from shoal.dataflow.sql.syntax import quoted
from shoal.errors import InputError
from shoal.runtime.programs import files_named


def is_one_query(plan: Node, *, staged: bool) -> bool:
    return not staged and all(node.relational for node in postorder(plan))


def planned(stages: Stages, plan: Node) -> Flow:
    """The last stage of an optimised plan, once all earlier ones have run."""
    if is_one_query(plan, staged=stages.staged):
        return Flow(
            plan, steps=tuple(node.title for node in postorder(plan) if not isinstance(node, Project))
        )
    uses = use_counts(plan)
    flows: dict[Node, Flow] = {}
    for node in postorder(plan):
        # A flow is dropped at its last use, and the outputs of its stages with it.
        uses.subtract(node.inputs)
        inputs = [flows[child] for child in node.inputs]
        for child in node.inputs:
            if not uses[child]:
                flows.pop(child, None)
        flows[node] = flow_of(stages, node, inputs)
        if uses[node] > 1 and not flows[node].is_stored:
            flows[node] = one_to_one(stages.store(flows[node]))
    return flows[plan]


def flow_of(stages: Stages, node: Node, inputs: Sequence[Flow]) -> Flow:
    match node:
        case Settled():
            return node.flow
        case Scan():
            return split_scan(stages, node) if stages.staged else Flow(node, steps=(node.title,))
        case Project():
            return _row_wise(inputs[0], node, {name: name for name in node.columns})
        case Select(groups=None) | Filter() if not node.is_local:
            return whole(stages, inputs[0]).then(node)
        case Select(groups=None):
            return _row_wise(inputs[0], node, node.passed_on)
        case Filter():
            return inputs[0].then(node)
        case Select() | Distinct():
            return grouped(stages, node, inputs[0])
        case Sort():
            return sorted_flow(stages, node, inputs[0])
        case Limit():
            return limited(stages, node, inputs[0])
        case Join():
            return joined(stages, node, inputs)
        case Union():
            return _united(stages, node, inputs)
        case Repartition():
            return repartitioned(stages, node, inputs[0])
        case Broadcast():
            return replace(inputs[0], layout=replace(inputs[0].layout, broadcast=True))
        case MapPartitions():
            return _mapped(stages, node, inputs)
        case Pipe():
            return _piped(stages, node, inputs[0])
    raise AssertionError(node)


def _row_wise(flow: Flow, node: Node, passed_on: dict[str, str]) -> Flow:
    renamed = {old: new for new, old in passed_on.items()}
    keys = flow.layout.keys
    kept = tuple(renamed[key] for key in keys) if renamed.keys() >= set(keys) else ()
    return flow.then(node, layout=replace(flow.layout, keys=kept))


def _united(stages: Stages, union: Union, sides: Sequence[Flow]) -> Flow:
    """The partitions of one side, then those of the other."""
    steps = (*sides[0].steps, *sides[1].steps, union.title)
    if not stages.staged and all(
        side.count == 1 and not (side.work.own or side.layout.pinned) for side in sides
    ):
        return Flow(union.over(*(side.node for side in sides)), steps=steps)
    parts = []
    for side, values in zip(sides, union.values(), strict=True):
        pairs = zip(values, union.types.items(), strict=True)
        items = ", ".join(f"CAST({value} AS {kind}) AS {quoted(name)}" for value, (name, kind) in pairs)
        side = side if stages.staged else spread(stages, side)
        parts.append(side.then(SqlStep(side.node, "", (f"SELECT {items} FROM ", ""))).parts())
    first, second = parts
    recipes, owners = [*first.recipes, *second.recipes], [*first.owners, *second.owners]
    both = Parts(union.schema, union.types, recipes, first.size + second.size, [first, second], owners)
    layout = Distribution(pinned=any(side.layout.pinned for side in sides))
    return Flow.of(both, layout, sides[0].work | sides[1].work, *steps)


def _mapped(stages: Stages, node: MapPartitions, inputs: Sequence[Flow]) -> Flow:
    paired = {at: flow for at, flow in enumerate(inputs) if not flow.layout.broadcast}
    counts = [flow.count for flow in paired.values()]
    if len(paired) > 1 and not all(flow.layout.numbered for flow in paired.values()):
        raise InputError(
            f"{node.title}: its inputs' partitions are paired by number, so give each input "
            "repartition(n, by=...) with the same n, or broadcast()"
        )
    if len(set(counts)) > 1:
        raise InputError(f"{node.title}: its inputs have {' and '.join(map(str, counts))} partitions")
    paired = {at: spread(stages, flow) for at, flow in paired.items()}
    first = next(iter(paired.values()), None)
    count, layout = (first.count, replace(first.layout, keys=())) if first else (1, Distribution(True, True))
    flows = [paired.get(at) or for_all(stages, flow, count) for at, flow in enumerate(inputs)]

    schemas = [child.output_schema for child in node.inputs]
    arguments = (node.function, node.stream, node.declared, schemas)
    parts = [flow.parts() for flow in flows]
    recipes = [Recipe(applied, (*arguments, *(side.recipes[at] for side in parts))) for at in range(count)]
    owners = [owner for side in parts for owner in side.owners]
    origin = [arguments, *parts]
    rows = Parts(
        node.declared or pa.schema([]), None, recipes, sum(side.size for side in parts), origin, owners
    )
    work = reduce(or_, (flow.work for flow in flows), Work(True, True, node.needs, may_vary=True))
    return Flow.of(rows, layout, work, *(step for flow in flows for step in flow.steps), node.title)


def _piped(stages: Stages, node: Pipe, flow: Flow) -> Flow:
    flow = spread(stages, flow)
    lines = flow.then(Select(flow.node, [], {"line": line_of(flow.node.types)})).parts()
    recipes = [Recipe(piped, (node.command, node.success, recipe)) for recipe in lines.recipes]
    origin = [(node.command, node.success, files_named(node.command)), lines]
    rows = Parts(node.schema, None, recipes, lines.size, origin, lines.owners)
    work = flow.work | Work(own=True, needs=node.needs, may_vary=True)
    return Flow.of(rows, replace(flow.layout, keys=(), broadcast=False), work, *flow.steps, node.title)
