"""Opens each worker's part of a saved graph."""

from dataclasses import replace
from typing import Any

import numpy as np

from shoal.errors import InputError
from shoal.formats.fs.place import Place
from shoal.formats.fs.refusals import UNSHARED
from shoal.graph.distributed.replica import as_replica, sharded
from shoal.graph.distributed.shard import Shard
from shoal.graph.partition.methods import Partitioning
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.forms import Forms
from shoal.graph.storage.saved import open_saved
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.pieces import tabulate


def open_shard(path: Place, checksum: str, weight: Any, partitioning: Partitioning) -> Shard:
    """Of a saved graph."""
    if path.is_unshared():
        raise InputError(f"a worker cannot see {path}: it was removed, or {UNSHARED}, or s3://")
    whole = open_saved(path, checksum).with_weight(weight)
    run = communicator().own_slice(len(whole.edges))
    pairs = [
        [ends[max(0, run.start - span.start) : max(0, run.stop - span.start)] for ends in (sources, targets)]
        for span, sources, targets in whole.edges.chunks
    ]
    rows = tabulate(
        (run.stop - run.start) * bool(whole.edge_columns),
        np.int64,
        lambda span: np.arange(run.start + span.start, run.start + span.stop),
    )
    columns = {name: column.subset(rows) for name, column in whole.edge_columns.items()}
    forms = Forms()
    forms.ready |= {"layout": whole.layout, "saved": whole}
    return sharded(
        as_replica(replace(whole, edges=EdgeList(pairs), edge_columns=columns, built=forms), partitioning)
    )
