"""A join across partitions: broadcast or shuffled, as the measured sizes suggest."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from shoal.dataflow.execution.flow import Distribution, Flow
from shoal.dataflow.execution.stages import Stage, Stages
from shoal.dataflow.plan.relational import Join
from shoal.dataflow.shuffle.connectors import (
    Piece,
    assembled,
    coalesced,
    for_all,
    gather,
    one_to_one,
    pieces,
    received,
    whole,
)
from shoal.dataflow.shuffle.routing import ByHash
from shoal.dataflow.sql.catalog import describe, stand_in
from shoal.formats.source import even_runs

# A side may be copied to many tasks only if its unmatched rows are not in the result.
_COPIED = {"inner": (1, 0), "left": (1,), "semi": (1,), "anti": (1,), "right": (0,), "full": ()}
_PROBES_A_ROW = 3


def joined(stages: Stages, join: Join, sides: Sequence[Flow]) -> Flow:
    copied = _COPIED[join.how]
    for side in copied:
        if sides[side].layout.broadcast and sides[1 - side].count > 1:
            return _broadcast(stages, join, side, sides[side], sides[1 - side])
    if not stages.staged or all(side.count == 1 for side in sides):
        return _paired(join, [whole(stages, side) for side in sides], Distribution())

    # The side that looks smaller runs first. If it is small, the other is never shuffled.
    routes = _routes(join, sides)
    stored: dict[int, Stage] = {}
    for side in sorted((1, 0), key=lambda side: sides[side].node.size):
        stage = stored[side] = stages.store(sides[side], f"hash of {_keys(join, side)}", routes[side])
        other = one_to_one(stored[1 - side]) if len(stored) > 1 else sides[1 - side]
        if side in copied and (probing := _probing(stages, stage.bytes, other)):
            stage.note("broadcast, since it is small")
            return _broadcast(stages, join, side, gather(stage), probing)
    return _shuffled(stages, join, [stored[0], stored[1]])


def _probing(stages: Stages, copy_bytes: int, large: Flow) -> Flow | None:
    """The large side in partitions that each repay hashing a copy of the small one, if there are such."""
    if copy_bytes <= stages.target // 2:
        return large
    share, slots = _PROBES_A_ROW * copy_bytes, stages.tasks.slots
    count = large.node.size // share // slots * slots
    if not count or 2 * share > stages.largest or large.work.own or large.layout.pinned:
        return None
    return Flow.of(large.parts().merged(min(count, large.count)), large.layout, large.work, *large.steps)


def _keys(join: Join, side: int) -> str:
    return ", ".join(pair[side] for pair in join.on)


def _routes(join: Join, sides: Sequence[Flow]) -> list[ByHash]:
    """Equal keys hash alike only if they have one type."""
    items = ", ".join(f"coalesce({a}, {b})" for a, b in zip(*join.keys("l.", "r."), strict=True))
    left, right = (stand_in(side.node.types) for side in sides)
    kinds = [kind for _, kind in describe(f"SELECT {items} FROM {left} l, {right} r")]
    return [
        ByHash.of(side, [f"CAST({key} AS {kind})" for key, kind in zip(keys, kinds, strict=True)])
        for side, keys in zip(sides, join.keys(), strict=True)
    ]


def _paired(join: Join, sides: Sequence[Flow], layout: Distribution) -> Flow:
    left, right = sides
    steps = (*left.steps, *right.steps, join.title)
    return Flow(join.over(left.node, right.node), left.count, layout, left.work | right.work, steps)


def _broadcast(stages: Stages, join: Join, side: int, small: Flow, large: Flow) -> Flow:
    copies = for_all(stages, small, large.count)
    if side == 0:
        return _paired(join, [copies, large], Distribution())
    return _paired(join, [large, copies], Distribution(keys=large.layout.keys))


def _shuffled(stages: Stages, join: Join, sides: Sequence[Stage]) -> Flow:
    sizes = [side.bytes_by_bucket() for side in sides]
    total = sizes[0] + sizes[1]
    ranges = coalesced(stages, total)
    fair = total.sum() / stages.partitions_for(total.sum())
    # A bucket far above a fair share is dealt out by sender, and the other side's is copied to each share.
    heavy = {
        int(bucket): 1 - side
        for side in _COPIED[join.how]
        for bucket in np.flatnonzero((sizes[1 - side] > 2 * fair) & (sizes[1 - side] >= sizes[side]))
    }
    ends = {len(total), *(buckets.start for buckets in ranges), *heavy, *(bucket + 1 for bucket in heavy)}
    ranges = [range(*pair) for pair in pairwise(sorted(ends))]
    found = [pieces(stages, side, ranges) for side in sides]

    chosen: list[tuple[range, dict[int, Sequence[Piece]]]] = []
    for at, buckets in enumerate(ranges):
        dealt = heavy.get(buckets.start, 0)
        count = round(sizes[dealt][buckets.start] / fair) if buckets.start in heavy else 1
        shares = even_runs(found[dealt][at], [size for _, _, size in found[dealt][at]], count)
        if len(shares) > 1:
            sides[dealt].note(f"a skewed key is split among {len(shares)} tasks")
        chosen += [(buckets, {dealt: share, 1 - dealt: found[1 - dealt][at]}) for share in shares]
    sides[0].note(f"shuffled; partitions chosen from the measured sizes: {len(chosen)}")

    flows = []
    for side, stage in enumerate(sides):
        recipes = [assembled(stage, at, some[side]) for at, some in chosen]
        measured = [sum(size for _, _, size in some[side]) for _, some in chosen]
        flows.append(received(stage, recipes, "joined", sizes=measured))
    return _paired(join, flows, Distribution(keys=() if heavy else tuple(join.partners)))
