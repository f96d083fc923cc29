"""A member's side of checkpoints. Each writes its own part, and the driver then commits the list of parts."""

from collections.abc import Callable, Collection

import numpy as np
import pyarrow as pa
import xxhash

from shoal.errors import ShoalError
from shoal.formats.arrow.arrays import to_numbers, whole
from shoal.formats.fs.local import LocalPlace
from shoal.formats.fs.place import Place
from shoal.formats.fs.refusals import UNSHARED
from shoal.graph.checkpoint.checkpointer import unless_unstorable
from shoal.graph.checkpoint.digests import contents_of, digest_of
from shoal.graph.checkpoint.folder import key_of
from shoal.graph.checkpoint.snapshots import read_snapshot, write_snapshot
from shoal.graph.distributed.runner import DistributedRunner
from shoal.graph.distributed.shard import Shard, plain
from shoal.graph.program.aggregators import Aggregates
from shoal.graph.storage.edges import EdgeList
from shoal.jit.kept_values import UnusableError
from shoal.jit.kernel import kernel
from shoal.jit.random import mix
from shoal.jit.signatures import UInt64s
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory.pieces import for_pieces


class DistributedCheckpointer:
    def __init__(self, worker: Callable[[], DistributedRunner], aggregates: Aggregates, work: object) -> None:
        self._worker, self._aggregates, self._work = worker, aggregates, work
        self._folder: Place | None = None

    def open(self, columns: Collection[str] | None) -> None:
        """The run may read these `columns`, or all for None."""
        worker = self._worker()
        name, digest = worker.declaration.name, _digest(worker.site.share, columns)
        key = None if communicator().rank else key_of(name, self._work, worker.is_cut, digest)
        self._folder = communicator().ask("open", name, key)
        if isinstance(self._folder, LocalPlace) and not self._folder.path.is_dir():
            raise ShoalError(
                f"a worker cannot see the checkpoints in {self._folder.path.parent}: {UNSHARED}, or s3://"
            )

    def resume(self, limit: int | None) -> tuple[int, bool] | None:
        while self._folder and (found := communicator().ask("latest", limit)):
            (superstep, has_work, names), states, flaw = found, [], None
            try:
                states = [read_snapshot(self._folder, name, self._work) for name in names]
            except UnusableError as error:
                flaw = f"has a part that {error}"
            if flaw := next(filter(None, communicator().all_gather(flaw)), None):
                communicator().ask("discard", superstep, flaw)
                continue
            communicator().ask("resume")
            self._aggregates.restore(states[0]["aggregates"])
            self._worker().take_over(states)
            return superstep, has_work
        return None

    def at_barrier(self, superstep: int, has_work: bool) -> None:
        if not self._folder:
            return
        worker = self._worker()
        if not (
            stem := communicator().ask("stem_if_due", superstep, worker.state_bytes() // communicator().size)
        ):
            return
        state = worker.state() | {"aggregates": self._aggregates.snapshot()}
        names = tuple(f"{stem}-{rank}" for rank in range(communicator().size))
        flaws: list[str] = []
        with unless_unstorable(flaws.append):
            write_snapshot(self._folder, names[communicator().rank], state)
        flaw = next((flaw for found in communicator().all_gather(flaws) for flaw in found), None)
        communicator().ask("commit", superstep, has_work, names, flaw)


def _digest(share: Shard, columns: Collection[str] | None) -> object:
    """Edges count by a sum over their positions, so it does not matter who has which."""
    first = share.first_position

    def of_column(values: pa.ChunkedArray) -> int:
        return sum(for_pieces(lambda it: _sum(first + it.start, _words(whole(values[it]))), len(values)))

    names = sorted(it for it in share.edge_columns if columns is None or it in columns)
    sums = [
        sum(
            share.edges.scan(
                lambda it: _sum(first + it.span.start, it.sources.astype(np.uint64) << 32 | it.targets)
            )
        ),
        *(of_column(contents_of(share.edge_columns[name])) for name in names),
    ]
    totals = [sum(it) % 2**64 for it in zip(*communicator().all_gather(sums), strict=True)]
    types = [str(share.edge_columns[name].type) for name in names]
    vertices = (
        None if communicator().rank else digest_of(plain(share, edges=EdgeList([]), edge_columns={}), columns)
    )
    return names, types, totals, share.starts[-1], vertices


def _words(values: pa.Array) -> np.ndarray:
    if (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)) and not values.null_count:
        return to_numbers(values).view(f"u{values.type.byte_width}").astype(np.uint64)
    texts = (repr(it).encode() for it in values.to_pylist())
    return np.fromiter(map(xxhash.xxh3_64_intdigest, texts), np.uint64, len(values))


@kernel
def _sum(first: int, words: UInt64s) -> int:
    total = np.uint64(0)
    for place in range(len(words)):
        total += mix(words[place] ^ mix(np.uint64(first + place + 1)))
    return int(np.int64(total))
