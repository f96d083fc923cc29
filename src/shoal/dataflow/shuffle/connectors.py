"""The receiving ends of connectors: from a finished stage to the partitions of the next."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa

from shoal.dataflow.execution.flow import Distribution, Flow, Parts, Recipe, Work, scanned, sliced
from shoal.dataflow.execution.stages import Stage, Stages, tuning
from shoal.dataflow.execution.streams import spool
from shoal.dataflow.plan.nodes import Node, Project, Scan, rebuilt
from shoal.dataflow.plan.relational import Filter, Select
from shoal.dataflow.shuffle.bundles import CheckedBundle, cut, unbundled
from shoal.formats.source import BATCH_ROWS, MemorySource, even_runs
from shoal.runtime.scheduler.tasks import Ref

#: A bundle that holds some of a partition, with the rows and bytes that it has.
Piece = tuple[Ref | CheckedBundle, int, int]


def received(
    stage: Stage,
    recipes: Sequence[Recipe],
    how: object,
    layout: Distribution = Distribution(),  # noqa: B008
    sizes: Sequence[int] = (),
) -> Flow:
    origin = [stage.token, how] if stage.token else None
    return Flow.of(Parts(stage.schema, stage.types, recipes, stage.bytes, origin, [stage], sizes), layout)


def reading(stage: Stage, positions: Sequence[int]) -> Recipe:
    """Whole bundles, in order."""
    counts = [(stage.output(at), int(stage.summaries[at].rows.sum())) for at in positions]
    bundles = [bundle for bundle, rows in counts if rows]
    return Recipe(unbundled, (stage.schema, bundles, None, sum(rows for _, rows in counts)))


def one_to_one(stage: Stage) -> Flow:
    return received(stage, [reading(stage, [at]) for at in range(len(stage.bundles))], "each", stage.layout)


def gather(stage: Stage) -> Flow:
    return received(stage, [reading(stage, range(len(stage.bundles)))], "all")


def whole(stages: Stages, flow: Flow) -> Flow:
    """One partition. On one machine its query then has all the cores, so users' code stays out of it."""
    if flow.count == 1 and (stages.staged or not flow.work.own):
        return replace(flow, layout=Distribution())
    if flow.is_stored:
        return Flow.of(flow.parts().merged(1))
    return gather(stages.store(flow, "gather"))


def for_all(stages: Stages, flow: Flow, count: int) -> Flow:
    """The whole of a flow in each of `count` partitions, computed once."""
    parts = (whole(stages, flow) if flow.is_stored else gather(stages.store(flow, "broadcast"))).parts()
    return Flow.of(parts.with_recipes(list(parts.recipes) * count))


def evenly(stage: Stage, count: int, layout: Distribution) -> Flow:
    """Runs of rows of equal length, in order."""
    starts = [0, *accumulate(int(summary.rows.sum()) for summary in stage.summaries)]
    recipes = []
    for start, stop in pairwise(starts[-1] * at // count for at in range(count + 1)):
        first, last = np.searchsorted(starts, start, "right") - 1, np.searchsorted(starts, stop, "left")
        rows = reading(stage, range(first, last))
        recipes.append(Recipe(sliced, (rows, start - starts[first], stop - starts[first])))
    return received(stage, recipes, "evenly", layout)


def coalesced(stages: Stages, sizes: np.ndarray) -> list[range]:
    """Runs of buckets that make partitions of a good size."""
    runs = even_runs(range(len(sizes)), sizes.astype(np.int64).tolist(), stages.partitions_for(sizes.sum()))
    return [range(run[0], run[-1] + 1) for run in runs]


def pieces(
    stages: Stages, stage: Stage, ranges: Sequence[range], *, apart: bool = False
) -> list[list[Piece]]:
    """For each range of buckets, the bundles that hold its rows. `apart` keeps each sender's to itself."""
    needs_cut = (
        stages.tasks.remote and len(ranges) > 1 and not any(summary.file for summary in stage.summaries)
    )
    groups = [[at] for at in range(len(stage.bundles))]
    if needs_cut and not apart:
        # Ray keeps small results in the driver, so small bundles are cut together.
        count = min(len(groups), stage.bytes // (len(ranges) * tuning.least_bytes))
        groups = even_runs(range(len(groups)), [summary.bytes for summary in stage.summaries], count)
    starts = [buckets.start for buckets in ranges]
    found: list[list[Piece]] = [[] for _ in ranges]
    for group in groups:
        rows = np.add.reduceat(sum(stage.summaries[at].rows for at in group), starts)
        sizes = np.add.reduceat(sum(stage.summaries[at].bytes_by_bucket() for at in group), starts)
        filled = np.flatnonzero(rows).tolist()
        bundles = [stage.output(at) for at in group]
        refs: Sequence[Ref | CheckedBundle] = bundles * len(filled)
        if needs_cut and filled:
            wanted = [ranges[at] for at in filled]
            refs = stages.submit(cut, bundles, wanted, outputs=len(filled), name="a shuffle")
        for at, ref in zip(filled, refs, strict=True):
            found[at].append((ref, int(rows[at]), int(sizes[at])))
    return found


def assembled(stage: Stage, buckets: range, some: Sequence[Piece]) -> Recipe:
    return Recipe(
        unbundled, (stage.schema, [piece[0] for piece in some], buckets, sum(piece[1] for piece in some))
    )


def shuffled(
    stages: Stages, stage: Stage, layout: Distribution, ranges: Sequence[range] | None = None
) -> Flow:
    """A partition for each range of buckets, which by default follow the measured sizes."""
    if ranges is None:
        ranges = coalesced(stages, stage.bytes_by_bucket())
        stage.note(f"partitions chosen from the measured size: {len(ranges)}")
    recipes = [
        assembled(stage, *partition) for partition in zip(ranges, pieces(stages, stage, ranges), strict=True)
    ]
    return received(stage, recipes, "shuffled", layout)


def split_scan(stages: Stages, scan: Scan) -> Flow:
    """A partition for each share of the files. Rows that only this process has are handed out from here."""
    source, columns = scan.narrowed, scan.columns
    if splits := source.splits(stages.partitions_for(scan.size)):
        recipes = [Recipe(scanned, (split, columns)) for split in splits]
        return Flow.of(Parts(scan.schema, None, recipes, scan.size, scan), Distribution(), Work(), scan.title)
    is_held = isinstance(source, MemorySource)
    rows = source.table.select(columns) if is_held else spool(scan.schema, source.batches(columns))  # type: ignore[attr-defined]
    count = max(1, min(stages.partitions_for(rows.nbytes), rows.num_rows))
    ends = pairwise(rows.num_rows * at // count for at in range(count + 1))
    recipes = [Recipe(_held, (stages.tasks.put(rows[start:stop]),)) for start, stop in ends]
    return Flow.of(Parts(scan.schema, None, recipes, rows.nbytes, scan))


def _held(rows: pa.Table) -> Iterator[pa.RecordBatch]:
    return iter(rows.to_batches(BATCH_ROWS))


def spread(stages: Stages, flow: Flow) -> Flow:
    """A flow in partitions that suit a user's operator, and that can be sent to another process."""
    scans = [leaf for leaf in flow.leaves() if isinstance(leaf, Scan)]
    if not scans and (flow.layout.pinned or flow.count > 1 or flow.work.own):
        return flow
    if scans and _is_row_wise(flow.node):
        split = split_scan(stages, scans[0])
        node = rebuilt(flow.node, lambda node, inputs: node.over(*inputs) if inputs else split.node)
        return replace(flow, node=node, count=split.count)
    stage = stages.store(flow, "even split")
    rows = stage.record.rows
    return evenly(
        stage, 1 if flow.layout.pinned else max(1, min(rows, stages.partitions_for(stage.bytes))), flow.layout
    )


def _is_row_wise(node: Node) -> bool:
    while node.inputs:
        match node:
            case Project() | Select(groups=None, is_local=True) | Filter(is_local=True):
                node = node.inputs[0]
            case _:
                return False
    return True
