"""Looks inside a distributed graph and its workers. No other benchmark module knows how Shoal holds one."""

import math
import os
from typing import NamedTuple

import numpy as np
import pyarrow as pa

import shoal
from shoal.graph.distributed.placement import placement_of
from shoal.graph.distributed.shard import Shard
from shoal.graph.tuning import Tuning
from shoal.runtime.group.communicator import communicator
from shoal.runtime.group.driver import WorkerGroup

BALANCINGS = {"on": Tuning(), "off": Tuning(move_patience=math.inf, telling_ratio=math.inf)}


class ShardSize(NamedTuple):
    """What one worker has after PageRank."""

    # Its run of the input.
    read_edges: int
    # The edges into its vertices, which it walks in each round.
    held_edges: int
    # The vertices of other workers that those edges leave.
    mirrors: int


def warmed_up() -> shoal.Graph:
    """A tiny graph, after jobs that start the workers and load their compiled code."""
    ids = np.arange(1000)
    graph = shoal.Graph(pa.table({"source": ids, "target": ids * ids % len(ids)}))
    graph.pagerank(iterations=3).to_arrow()
    graph.components().to_arrow()
    return graph


def group_of(graph: shoal.Graph) -> WorkerGroup:
    return graph._handle.graph._distributed.group


def shard_sizes(graph: shoal.Graph) -> list[ShardSize]:
    return graph._handle.value(_shard_sizes)


def _shard_sizes(shard: Shard) -> list[ShardSize]:
    ((store, _),) = placement_of(shard).forms.ready.values()
    ghosts = store.local_count - store.own_count
    return communicator().all_gather(ShardSize(len(shard.edges), int(store.offsets("in")[-1]), ghosts))


def own_core() -> int:
    (core,) = os.sched_getaffinity(0)
    return core
