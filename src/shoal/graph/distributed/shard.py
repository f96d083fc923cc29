"""One member's part of a graph: every vertex, and one run of the edges in input order.

The runs follow each other by rank. Whatever is known by vertex, such as the ids and the layout, is the same
on every member, so an index or a number means the same everywhere.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields, replace
from itertools import accumulate
from typing import Any, TypeVar

from shoal.graph.ingest.choose_columns import Weight
from shoal.graph.partition.methods import Partitioning
from shoal.graph.storage.layout import Layout, lay_out
from shoal.graph.storage.store import Forms, Store
from shoal.runtime.group.communicator import Communicator, communicator

Built = TypeVar("Built")

#: The key of the form that holds how long each member took over the same work.
PACES = "paces"
#: The key of the form that holds a saved graph, all of which every member can read.
WHOLE = "whole"


@dataclass(frozen=True)
class Shard(Store):
    partitioning: Partitioning = "range"
    #: The position of each member's first edge, and then the number of all edges.
    starts: tuple[int, ...] = ()

    @property
    def communicator(self) -> Communicator:
        return communicator()

    @property
    def first_position(self) -> int:
        return self.starts[communicator().rank]

    @property
    def layout(self) -> Layout:
        """Of the whole graph. The first use is a meeting."""
        return built_together(self.built, "layout", self._lay_out)

    @property
    def answered(self) -> slice:
        return communicator().own_slice(self.vertex_count)

    def with_weight(self, weight: Weight) -> Store:
        changed = super().with_weight(weight)
        if changed.built is not self.built:
            ready = changed.built.ready
            # These hold edges that were sent here with the old weights.
            for key in [
                key for key in ready if key == "placement" or (isinstance(key, tuple) and key[0] == "cut")
            ]:
                del ready[key]
            if WHOLE in ready:
                ready[WHOLE] = ready[WHOLE].with_weight(weight)
        return changed

    def _lay_out(self) -> Layout:
        leaving, entering = map(communicator().all_reduce_counts, self.counted_ends())
        started = communicator().busy_seconds()
        layout = lay_out(leaving, entering, self.directed)
        layout.number_of  # noqa: B018
        self.built.ready[PACES] = communicator().all_gather(communicator().busy_seconds() - started)
        return layout


def built_together(forms: Forms, key: Hashable, build: Callable[[], Built]) -> Built:
    """A form that takes meetings to build. All members keep it or none does, so they stay in step."""
    if key not in forms.ready:
        form = build()
        communicator().all_gather(None)
        forms.ready[key] = form
    return forms.ready[key]


def as_shard(store: Store, partitioning: Partitioning) -> Shard:
    """For a store that has every vertex, and this member's run of the edges."""
    starts = tuple(accumulate(communicator().all_gather(len(store.edges)), initial=0))
    return Shard(**parts_of(store), partitioning=partitioning, starts=starts)


def parts_of(store: Store) -> dict[str, Any]:
    return {field.name: getattr(store, field.name) for field in fields(Store)}


def plain(share: Shard, **changes: Any) -> Store:
    """As a store that knows of no other member."""
    return replace(Store(**parts_of(share)), **changes)
