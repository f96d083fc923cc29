"""One comparison: what is measured, against whom, and the target."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from benchmarks.harness.calls import Call
from benchmarks.harness.commands import Command
from benchmarks.inputs.edges import Edges
from benchmarks.peers.gap import Gap
from benchmarks.peers.graphx import GraphX

Contender: TypeAlias = Call | Command | Gap | GraphX

MEMORY_SLACK = 400 * 10**6


class Mean(NamedTuple):
    """A target for the geometric mean of the speed-ups of so many `rows`."""

    name: str
    rows: int
    bound: float


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    input: str
    shoal: Contender
    # The likely winner comes first, since it sets the time limit for the others.
    peers: tuple[Contender, ...]
    # The least that the peer's time, and its peak memory, divided by Shoal's may be.
    speedup: float | None
    memory_saving: float | None = None
    # The same for the number of a GAS program's updates.
    update_saving: float | None = None
    # Each call gets a new process, whose peak memory is taken when its first call ends.
    weighs_calls: bool = False
    # What Shoal's answer is checked against, where the peers do not compute the same thing.
    reference: Callable[[Edges], pa.Table] | None = None
    # The same for the peers' answers.
    peer_reference: Callable[[Edges], pa.Table] | None = None
    tolerance: float = 1e-9
    # Shoal stops short of the reference, by at most this relative L1 distance.
    most_error: float | None = None
    one_thread: bool = True
    most_rounds: int | None = None
    # The seconds after which the first peer is cut off.
    limit: float | None = None
    # The contenders are sessions, which need a network namespace and end with the row.
    sessions: bool = False
    on_ray: bool = False
    # Each of Ray's nodes has a core of its own.
    pinned: bool = False
    # Shoal first runs once untimed.
    warms_up: bool = True
    # Shoal's `--memory`, which its peak may exceed by MEMORY_SLACK.
    budget: str | None = None
    # The peer has a smaller input, so times are compared for each edge. This work's answer is known.
    large_work: str | None = None
    # Both sides have a slowed worker, and this run has none. Shoal must save at least the share `recovery`
    # of the peer's time above the ideal.
    unslowed: Contender | None = None
    recovery: float | None = None
    # Answers differ by nature. Shoal's modularity must be at least this share of the peer's.
    quality: float | None = None
    # Shoal has two threads and the peer is Shoal on one. At most this share of the work may be serial.
    serial_share: float | None = None
    mean: Mean | None = None

    @property
    def needs_gap(self) -> bool:
        return any(isinstance(peer, Gap) for peer in self.peers)
