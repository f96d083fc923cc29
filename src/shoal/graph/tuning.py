"""Sizes that change speed and never answers. Tests force tiny ones."""

from contextvars import ContextVar
from typing import NamedTuple


class Tuning(NamedTuple):
    #: Edges plus vertices in a partition, unless that would make more than `max_partitions`.
    partition_size: int = 1 << 20
    max_partitions: int = 256
    #: The most edges plus vertices in one task, bar a single hub.
    block_size: int = 1 << 20
    #: Less work than this is not worth handing to another thread.
    grain: int = 1 << 15
    #: Broadcasts are pulled when they cover more than this share of the edges.
    pull_share: float = 0.125
    #: Pushed messages are combined once they take this many bytes.
    wave_bytes: int = 64 << 20
    #: A graph with at most this many edges may be copied to every worker, and read at random on disk.
    small_graph_edges: int = 1 << 20
    #: With fewer edges plus vertices than this, a program starts as unoptimised code.
    unoptimised_size: int = 100_000
    #: A run works for so many times what its last checkpoint cost before it keeps the next.
    checkpoint_spacing: float = 16
    #: On a cluster, parts move once a slow member has cost this many times what moving them would.
    move_patience: float = 1
    least_move_seconds: float = 0.5
    #: The first placement heeds the members' speeds if one took this many times as long as another.
    telling_ratio: float = 2
    #: The global index of a sharded graph's first vertex. Tests start above 2^32, so that all 64 bits count.
    first_index: int = 0

    def task_size(self, work: int) -> int:
        """How to cut up some work. It ignores the number of threads, so that float sums do too."""
        return max(min(work // 64, self.block_size), min(self.grain, self.block_size))


tuning: ContextVar[Tuning] = ContextVar("tuning", default=Tuning())  # noqa: B039
