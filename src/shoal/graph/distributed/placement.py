"""Which worker owns each vertex, and so runs it. Vertices belong to parts, several to a worker.

The owner of a vertex need not be the *keeper* of its id. Under "range" and "hash" any worker can compute a
vertex's part from its global index. Otherwise only the keeper knows it.

A vertex's *group number* counts through the workers in order of rank, and through each one's own vertices in
order of number. So it names both the owner and the number there.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from shoal.graph.distributed.shard import Shard
from shoal.graph.partition.methods import chosen_parts, parts_by_hash
from shoal.graph.primitives import by_index
from shoal.graph.primitives.shuffle import by_rank
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.forms import Forms
from shoal.graph.storage.layout import Ranges, lay_out
from shoal.graph.tuning import tuning
from shoal.jit.indexes import GlobalIndex, LocalIndex
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import arange, concatenate, for_pieces, pieces, prefix_sum, tabulate

#: Gives what is sent for some vertices, or for some places among them.
Payload = Callable[[np.ndarray], Any]

_PARTS_PER_WORKER = 32
_LEAST_WINDOWS_PER_WORKER = 4
# What it takes for the time of one piece of work to count as a sign of a worker's speed.
_TELLING_SECONDS = 0.05
# Workers this much slower than the fastest rest, if together they have no more than this share of the speed.
_RESTING_RATIO, _RESTING_SHARE = 3, 0.25
#: Vertices stay with their keepers unless moving them would make the largest load so many times smaller.
_WORTH_LEAVING_HOME = 1.15


class Degrees(NamedTuple):
    """As `Store.counted_ends` gives them, for the vertices that this worker keeps."""

    leaving: np.ndarray
    entering: np.ndarray
    #: How long this worker would take to count an even share of all edges.
    pace: float

    def work(self, span: slice) -> np.ndarray:
        return np.add(self.leaving[span], self.entering[span], dtype=np.int64) + 1


@dataclass(frozen=True)
class VertexParts:
    #: A function of global indexes, or an array over the kept vertices.
    part_of: Callable[[np.ndarray], np.ndarray] | np.ndarray
    #: The vertices plus edges of each part.
    weights: np.ndarray
    owner_of_part: np.ndarray
    #: Workers own ranges of ids, in order of rank.
    is_in_order: bool = False

    def loads(self) -> np.ndarray:
        return np.bincount(self.owner_of_part, self.weights, communicator().size)

    def at_speeds(self, speeds: np.ndarray) -> "VertexParts":
        return replace(self, owner_of_part=assign_ranks(self.weights, _worth_using(speeds)))


class Placement:
    def __init__(self, shard: Shard, parts: VertexParts, degrees: Degrees) -> None:
        """A collective, in which each worker learns its own vertices and their degrees."""
        self.parts, self.is_computed = parts, callable(parts.part_of)
        #: What workers hold for the vertices that they own. It goes when those change.
        self.forms = Forms()
        # The shard keeps its placement, which must not keep the shard.
        self._keepers = Shard(shard.ids, EdgeList([]), shard.directed, shard.origin)
        self.index_type = by_index.index_type(shard)
        group, kept = communicator(), shard.ids.kept
        owners = take(parts.owner_of_part, _kept_parts(parts.part_of, kept))
        stays = all(for_pieces(lambda span: (owners[span] == group.rank).all(), len(kept)))
        found = group.all_gather((stays, _cut(kept, degrees, _window_count(len(kept), degrees))))
        #: Every vertex is owned by its keeper.
        self.is_home = all(stays for stays, _ in found)
        #: The first global index of each of some ranges that hold little enough to be sorted.
        self.windows = np.concatenate([starts for _, starts in found])
        #: The global indexes of this worker's vertices, in order.
        self.own: range | np.ndarray = kept
        leaving, entering, _ = degrees
        if not self.is_home:
            self.own, leaving, entering = self._take_over(kept, owners, degrees)
        #: Of the own vertices, with their true degrees. Its indexes are places in `own`.
        self.layout = lay_out(leaving, entering, shard.directed)
        #: The first group number of each worker, and then the end. They start where the global indexes do.
        self.group_bounds = np.cumsum([int(shard.ids.bounds[0]), *group.all_gather(len(self.own))])

    @classmethod
    def chosen(cls, shard: Shard, kept_parts: np.ndarray, owner_of_part: np.ndarray) -> "Placement":
        """A collective, given the part of each vertex that this worker keeps."""
        degrees = kept_degrees(shard)
        weights = _weights(kept_parts, degrees, len(owner_of_part))
        return cls(shard, VertexParts(kept_parts, weights, owner_of_part), degrees)

    def _take_over(self, kept: range, owners: np.ndarray, degrees: Degrees) -> tuple[Any, Any, Any]:
        def rows(places: np.ndarray) -> list[np.ndarray]:
            indexes = (kept.start + places).astype(self.index_type)
            return [indexes, degrees.leaving.take(places), degrees.entering.take(places)]

        arrived = list(send_to(owners, rows))
        own = concatenate([part[0] for part in arrived], GlobalIndex)
        leaving, entering = (concatenate([part[side] for part in arrived], np.int64) for side in (1, 2))
        is_run = len(own) and own[-1] - own[0] == len(own) - 1
        return range(own[0], own[-1] + 1) if is_run else own, leaving, entering

    def owners(self, indexes: np.ndarray) -> np.ndarray:
        """The rank for each global index. It is a collective, unless the placement `is_computed`."""
        part_of, ranks = self.parts.part_of, self.parts.owner_of_part
        if callable(part_of):
            return tabulate(len(indexes), np.uint16, lambda span: ranks.take(part_of(indexes[span])))
        return take(ranks, by_index.take(self._keepers, part_of, indexes))

    def indexes_at(self, places: np.ndarray) -> np.ndarray:
        """The global indexes at some places in `own`."""
        own = self.own
        if isinstance(own, range):
            return tabulate(len(places), GlobalIndex, lambda span: places[span] + GlobalIndex(own.start))
        return take(own, places)

    def numbers_of(self, indexes: np.ndarray) -> np.ndarray:
        """For the global indexes of some of this worker's own vertices."""
        own = self.own

        def places(span: slice) -> np.ndarray:
            some = indexes[span].astype(GlobalIndex, copy=False)
            return some - own.start if isinstance(own, range) else np.searchsorted(own, some)

        return take(self.layout.number_of, tabulate(len(indexes), LocalIndex, places))

    def group_numbers(self, indexes: np.ndarray) -> np.ndarray:
        """A collective, for any global indexes."""
        first, number_of = self.index_type(self.group_bounds[communicator().rank]), self.layout.number_of
        kept = own = tabulate(
            len(number_of), self.index_type, lambda it: number_of[it] + first, is_table=True
        )
        if not self.is_home:
            kept = memory.table(len(self._keepers.ids.kept), self.index_type)
            by_index.put(self._keepers, kept, self.indexes_at(arange(len(own), LocalIndex)), own)
        return by_index.take(self._keepers, kept, indexes)

    def from_keepers(self, values: np.ndarray) -> np.ndarray:
        """A collective. From a value for each kept vertex, one for each in `own`."""
        if self.is_home:
            return values
        return by_index.take(self._keepers, values, self.indexes_at(np.arange(len(self.own))))

    def send(self, indexes: np.ndarray, payload: Payload) -> Iterator[tuple[np.ndarray, Any]]:
        """A collective. The owners of these global indexes get their numbers, and `payload(places)`."""
        arrived = send_to(
            self.owners(indexes),
            lambda places: (indexes.take(places).astype(self.index_type), payload(places)),
        )
        return ((self.numbers_of(some), carried) for some, carried in arrived)


def send_to(ranks: np.ndarray, payload: Payload) -> Iterator[Any]:
    """A collective. Each worker gets `payload(places)`, for the places that name it, in order of rank."""
    routes = ((rank, span.start + some) for span in pieces(len(ranks)) for rank, some in by_rank(ranks[span]))
    return chain(*communicator().all_to_all((rank, payload(places)) for rank, places in routes))


def assign_ranks(weights: np.ndarray, speeds: np.ndarray) -> np.ndarray:
    """A rank for each of some parts: runs of them, in order, in proportion to the workers' speeds."""
    middles = (np.cumsum(weights) - weights / 2) / max(1, weights.sum())
    return np.searchsorted(np.cumsum(speeds)[:-1] / speeds.sum(), middles, "right").astype(np.uint16)


def _worth_using(speeds: np.ndarray) -> np.ndarray:
    """However few its parts, a worker hears from most hubs, and a very slow one would hold up the rest."""
    is_slow = _RESTING_RATIO * speeds < speeds.max()
    return speeds * ~is_slow if speeds[is_slow].sum() <= _RESTING_SHARE * speeds.sum() else speeds


def placement_of(shard: Shard) -> Placement:
    """A collective. For the vertex cuts, which place edges, this is by ranges."""
    return shard.built.get_together("placement", lambda: _first_placement(shard), uses_weights=True)


def adopt(shard: Shard, parts: VertexParts) -> None:
    """A collective. Let this run go on, and later ones start, with other owners."""
    placement = Placement(shard, parts, kept_degrees(shard))
    communicator().all_gather(None)  # All workers keep it or none does.
    shard.built.put("placement", placement, uses_weights=True)


def kept_degrees(shard: Shard) -> Degrees:
    """A collective."""
    started = communicator().busy_seconds()
    counts = shard.counted_ends()
    seconds = communicator().busy_seconds() - started
    share = shard.starts[-1] / communicator().size
    is_typical = share / 2 < len(shard.edges) < 2 * share
    leaving, entering = map(shard.sum_at_keepers, counts)
    return Degrees(leaving, entering, seconds * share / len(shard.edges) if is_typical else 0.0)


def _first_placement(shard: Shard) -> Placement:
    method, kept, degrees = shard.partitioning, shard.ids.kept, kept_degrees(shard)
    speeds = _worth_using(_speeds(degrees.pace))
    if not callable(method) and method != "hash":
        return Placement(shard, _ranges(kept, degrees, speeds), degrees)
    count = _PARTS_PER_WORKER * communicator().size
    part_of: Any = (
        chosen_parts(method, shard.ids.own, slice(0, len(kept)), count)
        if callable(method)
        else partial(parts_by_hash, first=int(shard.ids.bounds[0]), count=count)
    )
    weights = _weights(_kept_parts(part_of, kept), degrees, count)
    return Placement(shard, VertexParts(part_of, weights, assign_ranks(weights, speeds)), degrees)


def _ranges(kept: range, degrees: Degrees, speeds: np.ndarray) -> VertexParts:
    """Each keeper cuts its own range, so the parts can stay where their ids and columns are."""
    found = communicator().all_gather(_cut(kept, degrees, _PARTS_PER_WORKER))
    starts = np.concatenate(found)
    keepers = np.repeat(np.arange(len(found), dtype=np.uint16), list(map(len, found)))

    def part_of(indexes: np.ndarray) -> np.ndarray:
        return np.searchsorted(starts, indexes, "right") - 1

    home = VertexParts(part_of, _weights(_kept_parts(part_of, kept), degrees, len(starts)), keepers, True)
    even = home.at_speeds(speeds)
    at_home, moved = ((parts.loads() / np.maximum(speeds, 1e-9)).max() for parts in (home, even))
    return even if at_home > _WORTH_LEAVING_HOME * moved else home


def _cut(kept: range, degrees: Degrees, count: int) -> np.ndarray:
    """The first global indexes of at most `count` ranges of the kept vertices, of about equal work."""
    return kept.start + Ranges.of_equal_work(prefix_sum(len(kept), degrees.work), count).bounds[:-1]


def _window_count(kept_count: int, degrees: Degrees) -> int:
    settings, work = tuning.get(), sum(for_pieces(lambda span: int(degrees.work(span).sum()), kept_count))
    return max(_LEAST_WINDOWS_PER_WORKER, min(settings.max_partitions, work // settings.partition_size))


def _kept_parts(part_of: Callable[[np.ndarray], np.ndarray] | np.ndarray, kept: range) -> np.ndarray:
    if not callable(part_of):
        return part_of
    return tabulate(len(kept), np.uint16, lambda span: part_of(kept.start + np.arange(span.start, span.stop)))


def _weights(kept_parts: np.ndarray, degrees: Degrees, count: int) -> np.ndarray:
    def weigh(span: slice) -> np.ndarray:
        return np.bincount(kept_parts[span], degrees.work(span), count)

    own = sum(for_pieces(weigh, len(kept_parts)), np.zeros(count))
    return np.sum(communicator().all_gather(own), 0)


def _speeds(pace: float) -> np.ndarray:
    paces = np.array(communicator().all_gather(pace))
    is_telling = paces.min() > _TELLING_SECONDS and paces.max() > tuning.get().telling_ratio * paces.min()
    return 1 / paces if is_telling else np.ones(len(paces))
