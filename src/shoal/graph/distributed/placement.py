"""Which worker owns each vertex. Vertices belong to parts, of which there are several to a worker."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shoal.graph.distributed.replica import PACES, Replica
from shoal.graph.partition.methods import chosen_parts, degrees_by_index, hashed_parts, id_ranges
from shoal.graph.storage.forms import Forms
from shoal.graph.storage.layout import Layout, Ranges
from shoal.graph.tuning import tuning
from shoal.runtime.group.communicator import communicator
from shoal.runtime.lazy import cached_property
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import for_pieces, positions_where, tabulate

_PARTS_PER_WORKER = 32
# What it takes for the time of one piece of work to count as a sign of a worker's speed.
_TELLING_SECONDS = 0.05
# Workers this much slower than the fastest rest, if together they have no more than this share of the speed.
_RESTING_RATIO, _RESTING_SHARE = 3, 0.25


@dataclass(frozen=True)
class Placement:
    layout: Layout
    #: By number.
    part_of: np.ndarray
    #: The vertices plus edges of each part.
    weights: np.ndarray
    owner_of_part: np.ndarray
    #: Workers own ranges of ids, in order of rank.
    is_in_order: bool = False
    #: Every worker can read every edge, and the parts are these blocks of the in-edges.
    blocks: Sequence[slice] = ()
    #: What workers hold for the vertices that they own. It goes when those change.
    forms: Forms = field(default_factory=Forms)

    @cached_property
    def owner(self) -> np.ndarray:
        """By number."""
        return take(self.owner_of_part, self.part_of)

    @cached_property
    def owner_by_index(self) -> np.ndarray:
        return take(self.owner, self.layout.number_of)

    @cached_property
    def is_own(self) -> np.ndarray:
        rank = communicator().rank
        return tabulate(len(self.owner), np.bool_, lambda span: self.owner[span] == rank, is_table=True)

    def own_numbers(self) -> np.ndarray:
        return positions_where(len(self.is_own), self.is_own.__getitem__)

    def loads(self) -> np.ndarray:
        return np.bincount(self.owner_of_part, self.weights, communicator().size)

    def at_speeds(self, speeds: np.ndarray) -> "Placement":
        return replace(self, owner_of_part=assign_ranks(self.weights, _worth_using(speeds)), forms=Forms())

    def grown(self, layout: Layout) -> "Placement":
        """With vertices that a program added, which go to the workers in turn."""
        count, ranks = len(self.part_of), np.arange(communicator().size, dtype=np.uint16)
        added = len(self.weights) + np.arange(count, len(layout.index_of)) % len(ranks)
        return Placement(
            layout,
            np.append(self.part_of, added.astype(np.uint16)),
            self.weights,
            np.append(self.owner_of_part[: len(self.weights)], ranks),
        )


def assign_ranks(weights: np.ndarray, speeds: np.ndarray) -> np.ndarray:
    """A rank for each of some parts: runs of them, in order, in proportion to the workers' speeds."""
    middles = (np.cumsum(weights) - weights / 2) / max(1, weights.sum())
    return np.searchsorted(np.cumsum(speeds)[:-1] / speeds.sum(), middles, "right").astype(np.uint16)


def _worth_using(speeds: np.ndarray) -> np.ndarray:
    """However few its parts, a worker hears from most hubs, and a very slow one would hold up the rest."""
    is_slow = _RESTING_RATIO * speeds < speeds.max()
    return speeds * ~is_slow if speeds[is_slow].sum() <= _RESTING_SHARE * speeds.sum() else speeds


def placement_of(shard: Replica) -> Placement:
    """For the vertex cuts, which place edges, this is by ranges."""
    return shard.built.get_together("placement", lambda: _first_placement(shard), uses_weights=True)


def adopt(shard: Replica, placement: Placement) -> None:
    """Let later runs start from this one."""
    shard.built.ready["placement"] = placement


def windows_of(shard: Replica) -> Ranges:
    """Ranges of indexes that each hold little enough to be sorted."""
    layout = shard.layout
    count = max(len(layout.partitions.bounds) - 1, 4 * communicator().size)
    return shard.built.get("windows", lambda: id_ranges(layout, count))


def _first_placement(shard: Replica) -> Placement:
    layout, method, count = shard.layout, shard.partitioning, _PARTS_PER_WORKER * communicator().size
    blocks: Sequence[slice] = ()
    if is_by_id := not callable(method) and method != "hash":
        if is_shared := shard.saved is not None and method == "range":
            blocks = shard.saved.blocks("in")
        bounds = (
            np.array([block.start for block in blocks]) if is_shared else id_ranges(layout, count).bounds[:-1]
        )
        keys = np.arange if is_shared else lambda start, stop: layout.index_of[start:stop]
        count = max(1, len(bounds))
        part_of = tabulate(
            shard.vertex_count,
            np.uint16,
            lambda span: np.searchsorted(bounds, keys(span.start, span.stop), "right") - 1,
        )
    elif callable(method):
        part_of = take(
            communicator().all_gather_array(chosen_parts(method, shard.ids, shard.answered, count)),
            layout.index_of,
        )
    else:
        part_of = take(hashed_parts(slice(0, shard.vertex_count), count), layout.index_of)
    weights = weights_of(layout, part_of, count)
    return Placement(
        layout,
        part_of,
        weights,
        assign_ranks(weights, _worth_using(_speeds(shard))),
        is_by_id and not blocks,
        blocks,
    )


def weights_of(layout: Layout, part_of: np.ndarray, count: int) -> np.ndarray:
    def weigh(span: slice) -> np.ndarray:
        return np.bincount(part_of[layout.number_of[span]], degrees_by_index(layout, span) + 1, count)

    return sum(for_pieces(weigh, len(part_of)), np.zeros(count))


def _speeds(shard: Replica) -> np.ndarray:
    paces = np.array(shard.built.ready.get(PACES, [0.0] * communicator().size))
    is_telling = paces.min() > _TELLING_SECONDS and paces.max() > tuning.get().telling_ratio * paces.min()
    return 1 / paces if is_telling else np.ones(len(paces))
