"""Opens each worker's shard of a saved graph, whatever number of workers saved it.

A worker takes an even run of the edges, and a range of the ids that balances edges plus vertices. It reads
and checks only the blocks that hold those, and never the rows that one machine has saved.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.arrow.ipc_extents import TRAILER, extents_of, footer_of, headers_in
from shoal.formats.arrow.long_columns import collected, slices
from shoal.formats.fs.place import Place
from shoal.formats.fs.refusals import UNSHARED
from shoal.graph.distributed.shard import Shard, as_shard
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.ids.directory import directory_of
from shoal.graph.ingest.choose_columns import Weight
from shoal.graph.partition.methods import Partitioning
from shoal.graph.primitives.localise import localise
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.saved import SavedRows, joined_ids, read_table, store_of
from shoal.graph.storage.saved_folder import SavedFile, SavedFolder, SavedPart, dtype_of, names_of_ends
from shoal.jit.indexes import GlobalIndex, GlobalIndexes
from shoal.runtime.events import report
from shoal.runtime.group.communicator import communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import pieces, tabulate

#: Of each worker's edges. The ranges are then even to about 2%.
_SAMPLES = 2048

_Counted = Literal["vertices", "edges"]


def open_shard(path: Place, checksum: str, weight: Weight, partitioning: Partitioning) -> Shard:
    """A collective. It must still be the graph that had the `checksum`."""
    memory.check_budget()
    if path.is_unshared():
        raise InputError(f"a worker cannot see {path}: it was removed, or {UNSHARED}, or s3://")
    folder = SavedFolder(path)
    if folder.checksum != checksum:
        raise InputError(f"{path} has changed since it was opened; read it again")
    report("downloading" if path.is_downloaded else "checking")
    run = communicator().own_slice(folder.edge_count)
    edges, indexes = localise(_ends(folder, run))
    kept = _kept_range(folder.vertex_count, edges, indexes)
    own = joined_ids(_table(folder, "ids.arrow", "vertices", kept)["id"])
    ids = directory_of(IdDictionary(own))
    store = store_of(
        folder,
        str(path),
        ids,
        edges,
        SavedRows(_table(folder, "edges.arrow", "edges", run), f"the edges of {path}", run.start),
        SavedRows(_table(folder, "vertices.arrow", "vertices", kept), f"the vertices of {path}", kept.start),
    )
    end_indexes = tabulate(len(indexes), GlobalIndex, lambda span: indexes[span] + ids.bounds[0])
    return as_shard(store.with_weight(weight), end_indexes, partitioning)


def _kept_range(vertex_count: int, edges: EdgeList, indexes: GlobalIndexes) -> slice:
    """A collective. Each vertex counts as one, and so does each end of an edge."""
    group, count = communicator(), min(len(edges), _SAMPLES)
    own = indexes[edges.take(np.arange(count) * len(edges) // max(1, count)).reshape(-1)]
    gathered = group.all_gather((own, np.full(len(own), len(edges) / max(1, count))))
    samples, weights = map(np.concatenate, zip(*gathered, strict=True))
    order = np.argsort(samples, kind="stable")
    samples, ends_before = samples[order], np.append(0, np.cumsum(weights[order]))

    def work_before(index: int) -> float:
        return index + ends_before[np.searchsorted(samples, index)]

    shares = (work_before(vertex_count) * rank / group.size for rank in range(group.size))
    cuts = [*(bisect_left(range(vertex_count), share, key=work_before) for share in shares), vertex_count]
    return slice(cuts[group.rank], cuts[group.rank + 1])


def _overlaps(sizes: list[int], rows: slice) -> Iterator[tuple[int, slice]]:
    """Of runs that follow each other, those that have some of the `rows`, and which of their own."""
    for place, (first, last) in enumerate(pairwise(accumulate(sizes, initial=0))):
        if (start := max(rows.start, first)) < (stop := min(rows.stop, last)):
            yield place, slice(start - first, stop - first)


def _parts_with(folder: SavedFolder, counted: _Counted, rows: slice) -> list[tuple[SavedPart, slice]]:
    sizes = [part[counted] for part in folder.parts]
    return [(folder.parts[place], own) for place, own in _overlaps(sizes, rows)]


def _ends(folder: SavedFolder, run: slice) -> Iterator[list[np.ndarray]]:
    for part, rows in _parts_with(folder, "edges", run):
        files = [folder.open(part, name, whole=False) for name in names_of_ends(part)]
        dtype = dtype_of(files[0].name)
        folder.check(files, [slice(rows.start * dtype.itemsize, rows.stop * dtype.itemsize)])
        for span in pieces(rows.stop - rows.start):
            yield [file.data.view(dtype)[rows][span].astype(GlobalIndex) for file in files]


def _table(folder: SavedFolder, name: str, counted: _Counted, rows: slice) -> pa.Table:
    """Some of the whole graph's rows. A worker that gets none still needs the columns' types."""
    parts = _parts_with(folder, counted, rows) or [(folder.parts[0], slice(0, 0))]
    return pa.concat_tables([_rows_of(folder, part, name, part[counted], own) for part, own in parts])


def _rows_of(folder: SavedFolder, part: SavedPart, name: str, count: int, rows: slice) -> pa.Table:
    """Some of a file's `count` rows. Unless they are all, they are copied, so that the file can go."""
    is_whole = rows == slice(0, count)
    file = folder.open(part, name, whole=is_whole)
    if is_whole:
        folder.check([file])
        return read_table(file)
    _check_headers(folder, file, count, rows)
    table = read_table(file)[rows]
    for extents in extents_of([chunk for column in table.columns for chunk in column.chunks], file.data):
        folder.check([file], extents)
    copies = [
        collected((pa.concat_arrays([piece]) for piece in slices(column)), column.type)
        for column in table.columns
    ]
    return pa.Table.from_arrays(copies, schema=table.schema)


def _check_headers(folder: SavedFolder, file: SavedFile, count: int, rows: slice) -> None:
    """Check the metadata that `rows` need.

    Of the other batches only the lengths are used. Their sum is checked, and their blocks are not read.
    """
    folder.check([file], [TRAILER])
    folder.check([file], [footer := footer_of(file.data)])
    dictionaries, batches = headers_in(file.data[footer].tobytes())
    file.fetch([extent for header in batches for extent in file.unchecked(header)])
    folder.check([file], dictionaries)
    try:
        reader = pa.ipc.open_file(pa.py_buffer(file.data))
        lengths = [reader.get_batch(place).num_rows for place in range(len(batches))]
        is_sound = sum(lengths) == count or not reader.schema.names
    except (pa.ArrowException, OSError):
        is_sound = False
    if not is_sound:
        raise folder.unsound(f"{file.name} does not match its checksum")
    folder.check([file], [batches[place] for place, _ in _overlaps(lengths, rows)])
