"""The connectors that a user asks for by name."""

from dataclasses import replace

from shoal.dataflow.execution.flow import Distribution, Flow, Recipe, Work
from shoal.dataflow.execution.stages import Stages
from shoal.dataflow.plan.operators import MAX_PARTITIONS, Repartition
from shoal.dataflow.plan.relational import Sort, operand
from shoal.dataflow.shuffle.connectors import (
    assembled,
    evenly,
    one_to_one,
    pieces,
    received,
    shuffled,
    spread,
)
from shoal.dataflow.shuffle.merge import merged
from shoal.dataflow.shuffle.ordering import by_range
from shoal.dataflow.shuffle.routing import (
    FINE_BUCKETS,
    ByFunction,
    ByHash,
    Formula,
    Router,
    canonical,
    sort_key,
)
from shoal.dataflow.sql.expressions import is_key, is_row_wise
from shoal.errors import InputError


def repartitioned(stages: Stages, node: Repartition, flow: Flow) -> Flow:
    how, (rows,) = node.how, node.inputs
    sort = Sort(rows, how.sort_by, how.descending)
    ranged = sort if how.by == how.sort_by else Sort(rows, how.by, [False] * len(how.by))
    keys, order = ranged.operands if how.ranges else [operand(key, rows) for key in how.by], sort.operands
    if odd := [key for key in (*keys, *order) if not (is_key(key) and is_row_wise([key], rows.types))]:
        raise InputError(f"cannot repartition by {odd[0]}; make it a column with select first")
    columns = tuple(how.by) if set(how.by) <= set(rows.columns) else ()
    layout = Distribution(
        pinned=True, numbered=bool(how.count) and (not how.ranges or how.count == 1), keys=columns
    )
    is_routed = bool(keys or how.partitioner or (order and how.count))

    if not is_routed and how.count:
        return evenly(stages.store(flow, how.connector, channel=how.channel), how.count, layout)
    flow = spread(stages, flow)
    if not is_routed:
        flow = flow.then(sort) if order else flow
        return (
            flow if how.channel in (None, "memory") else one_to_one(stages.store(flow, channel=how.channel))
        )

    # A merge needs each sender's rows for a partition to be one sorted run, so its buckets cannot be joined.
    count = how.count or (min(MAX_PARTITIONS, max(flow.count, stages.tasks.slots)) if order else None)
    route: Router
    if how.ranges:
        flow, route = by_range(stages, flow, keys, ranged.descending, count or FINE_BUCKETS)
    elif how.partitioner:
        route = ByFunction(count or 1, how.partitioner)
        flow = replace(flow, work=flow.work | Work(own=True, python=True, may_vary=True))
    else:
        route = ByHash.of(flow, canonical(rows, keys) if keys else ["0"], count or FINE_BUCKETS)
    if order:
        flow = flow.then(sort)
    stage = stages.store(flow, how.connector, route, how.channel)
    ranges = [range(at, at + 1) for at in range(count)] if count else None
    if not (order and ranges):
        return shuffled(stages, stage, layout, ranges)

    key = Formula.over(flow, sort_key(rows, order, sort.descending))
    recipes = [
        Recipe(merged, (stage.schema, key, *(assembled(stage, buckets, [run]) for run in runs)))
        for buckets, runs in zip(ranges, pieces(stages, stage, ranges, apart=True), strict=True)
    ]
    return replace(received(stage, recipes, "merged", layout), steps=("sorted merge",))
