"""Sorts and limits across partitions, whose order is the order of the rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from shoal.dataflow.execution.flow import Distribution, Flow, Parts, Recipe, Work, chained
from shoal.dataflow.execution.functions import collected
from shoal.dataflow.execution.stages import Stages
from shoal.dataflow.plan.nodes import SqlStep
from shoal.dataflow.plan.relational import Limit, Sort
from shoal.dataflow.plan.rewrite import optimised
from shoal.dataflow.shuffle.bundles import conformed
from shoal.dataflow.shuffle.connectors import gather, one_to_one, shuffled, whole
from shoal.dataflow.shuffle.routing import FINE_BUCKETS, ByRange, Formula, framed, reordered, sort_key
from shoal.dataflow.sql.expressions import is_key, mentioned
from shoal.dataflow.sql.syntax import quoted
from shoal.formats.arrow.arrays import from_numbers, take, takeable, to_numbers
from shoal.formats.arrow.arrays import whole as one_array
from shoal.formats.source import BATCH_ROWS
from shoal.runtime.lazy import LazyModule

pc = LazyModule("pyarrow.compute")

_BUCKETS_A_PARTITION = 8
_WEIGHT = "shoal:weight"
_SAMPLED_KEYS = 32 * FINE_BUCKETS
# A longer key's start is enough for a boundary, and keeps the sample small.
_KEY_BYTES = 256


def sorted_flow(stages: Stages, sort: Sort, flow: Flow) -> Flow:
    if flow.count == 1 or sort.is_positional or not all(map(is_key, sort.operands)):
        return whole(stages, flow).then(sort)
    if sort.limit is not None:
        return whole(stages, flow.then(sort) if stages.staged or flow.work.own else flow).then(sort)
    if not stages.staged:
        return whole(stages, flow).then(sort)
    buckets = min(FINE_BUCKETS, _BUCKETS_A_PARTITION * stages.partitions_for(flow.node.size))
    flow, route = by_range(stages, flow, sort.operands, sort.descending, buckets)
    stage = stages.store(flow, "range of the keys", route)
    flow = shuffled(stages, stage, Distribution())
    if stage.bytes_by_bucket().max() > stages.target:
        return flow.then(sort)  # DuckDB can spill
    parts = flow.parts()
    columns, frame = framed(flow, sort.operands)
    numbered = f'(SELECT *, row_number() OVER () - 1 AS "shoal:row" FROM {frame})'
    order = Formula(f'SELECT "shoal:row" {sort.sql(numbered)}', columns)
    recipes = [Recipe(_sorted_by_keys, (parts.schema, order, recipe)) for recipe in parts.recipes]
    in_order = Parts(parts.schema, parts.types, recipes, parts.size, [order.sql, parts], parts.owners)
    return Flow.of(in_order, Distribution(), Work(), sort.title)


def _sorted_by_keys(schema: pa.Schema, order: Formula, recipe: Recipe) -> Iterator[pa.RecordBatch]:
    """Only the keys enter DuckDB, which halves the time for wide rows."""
    rows = takeable(collected(schema, recipe))
    for batch in reordered(rows, order(rows)).to_batches(BATCH_ROWS):
        yield conformed(batch, schema)


def by_range(
    stages: Stages, flow: Flow, keys: Sequence[str], descending: Sequence[bool], buckets: int
) -> tuple[Flow, ByRange]:
    """A route to buckets of about equal size, from a sample, and the flow to send along it."""
    # The rows are read twice, which is cheap only for a plain scan.
    if flow.work.own or (flow.owners() and not flow.is_stored):
        flow = one_to_one(stages.store(flow))
    key = sort_key(flow.node, keys, descending)
    columns = mentioned([key], flow.node.columns)
    parts = replace(flow, node=optimised(flow.node, columns, staged=False)).parts()
    size, schema = max(16, _SAMPLED_KEYS // flow.count), parts.schema.append(pa.field(_WEIGHT, pa.float64()))
    recipes = [Recipe(_sampled, (schema, size, recipe)) for recipe in parts.recipes]
    drawn = Parts(schema, parts.types | {_WEIGHT: "DOUBLE"}, recipes, 0, ["sample", parts], parts.owners)
    template = (f"SELECT {key}[:{_KEY_BYTES}] AS key, {quoted(_WEIGHT)} AS weight FROM ", "")
    sampling = Flow.of(drawn, Distribution(), Work(), *flow.steps).then(
        SqlStep(drawn, "sample the keys", template)
    )
    stored = gather(stages.store(sampling, "gather"))
    sample = pa.Table.from_batches(list(stages.read(stored)), stored.schema)
    order = to_numbers(pc.sort_indices(sample["key"]))
    reached = np.cumsum(to_numbers(one_array(sample["weight"]))[order])
    shares = np.arange(1, buckets if len(order) else 1) / buckets
    chosen = order[np.searchsorted(reached, shares * reached[-1:])] if len(shares) else order[:0]
    return flow, ByRange(buckets, Formula.over(flow, key), take(sample["key"], chosen))


def _sampled(schema: pa.Schema, size: int, recipe: Recipe) -> Iterator[pa.RecordBatch]:
    """The rows that draw the least random numbers, each with how many it stands for."""
    random, seen = np.random.default_rng(0), 0
    kept, draws = takeable(pa.Table.from_batches([], schema.remove(len(schema) - 1))), np.empty(0)
    for batch in recipe.batches():
        seen, new = seen + batch.num_rows, random.random(batch.num_rows)
        entering = np.flatnonzero(new < (draws.max() if len(draws) == size else 1))
        rows = reordered(takeable(pa.Table.from_batches([batch])), from_numbers(entering))
        draws = np.append(draws, new[entering])
        least = np.argsort(draws)[:size]
        kept, draws = pa.concat_tables([kept, rows.cast(kept.schema)]).take(from_numbers(least)), draws[least]
    weights = from_numbers(np.full(len(draws), seen / max(1, len(draws))))
    return (conformed(batch, schema) for batch in kept.append_column(_WEIGHT, weights).to_batches())


def limited(stages: Stages, limit: Limit, flow: Flow) -> Flow:
    """Partitions run in growing waves, until there are enough rows."""
    if flow.count == 1 and not flow.work.own:
        return whole(stages, flow).then(limit)
    parts = flow.then(limit).parts()
    waves: list[Parts] = []
    start, rows = 0, 0
    while not waves or (rows < limit.count and start < flow.count):
        wave = Parts(
            parts.schema, parts.types, parts.recipes[start : 4 * start + 1], parts.size, None, parts.owners
        )
        stage = stages.store(Flow.of(wave, Distribution(), flow.work, *flow.steps, limit.title), "gather")
        waves.append(gather(stage).parts())
        start, rows = 4 * start + 1, rows + stage.record.rows
    recipe = Recipe(chained, tuple(wave.recipes[0] for wave in waves))
    owners = [owner for wave in waves for owner in wave.owners]
    found = Parts(parts.schema, parts.types, [recipe], sum(wave.size for wave in waves), None, owners)
    return Flow.of(found).then(limit)
