"""Saved graphs: a folder of arrays that are mapped into memory as they are. See docs/saved-graphs.md.

Each worker saves a part. One machine saves a single part, which also has the rows.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.fs.commit import check_folder, committing_folder, place_at
from shoal.formats.fs.drafts import OVERWRITE, OverwritePolicy, Staging
from shoal.formats.fs.listing import MANIFEST
from shoal.formats.fs.local_drafts import recover
from shoal.formats.fs.paths import PathName
from shoal.formats.fs.place import Place
from shoal.formats.source import MemorySource
from shoal.graph.ids.dictionary import IdDictionary, as_given
from shoal.graph.storage.checksums import SummingWriter, block_bytes_for
from shoal.graph.storage.columns import Column, load_columns
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.layout import Layout, Ranges
from shoal.graph.storage.saved_folder import (
    SavedFile,
    SavedFolder,
    SavedPart,
    dtype_of,
    manifest_of,
    names_of_ends,
)
from shoal.graph.storage.store import Origin, Store
from shoal.jit.indexes import MAX_VERTICES, LocalIndex
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import concatenate, tabulate

#: Either file marks a folder that has lost its manifest. The second is empty, and is for one without rows.
_ROWS_MARK, _PARTS_MARK = "index_of.u4", "shoal-graph.parts"
_TABLES = {"ids.arrow", "edges.arrow", "vertices.arrow"}
#: No user gives these names to files of their own.
_DISTINCT = re.compile(
    r"shoal-graph\.(json|parts)|(index_of|sources|targets)\.u4|out\.weights\.f8"
    r"|(out|in)\.(offsets\.i8|neighbors\.u4)"
    r"|part-\d+-[0-9a-f]{8}\.((ids|edges|vertices)\.arrow|(sources|targets)\.(u4|i8))"
)
#: The ends of the edges take 64 bits in a graph of more vertices.
_MOST_NARROW_VERTICES = 1 << 32
_ORIGIN_FIELDS = ("source", "target", "id", "untyped", "counters", "names_weight")


def _other_files(names: Collection[str]) -> Collection[str]:
    others = {name for name in names if not _DISTINCT.fullmatch(name)}
    return others if len(others) == len(names) else others - _TABLES


_ONLY_A_GRAPH = OverwritePolicy(
    _other_files, "overwrite=True (--overwrite) replaces other files than a saved graph's"
)


def is_saved_graph(path: object) -> bool:
    """A folder that has lost its manifest still counts, so that it is refused as damaged."""
    if not isinstance(path, str | os.PathLike) or path == "-":
        return False
    recover(path)
    return any((place_at(path) / name).is_file() for name in (MANIFEST, _ROWS_MARK, _PARTS_MARK))


def check_destination(path: PathName, *, overwrite: bool) -> None:
    """Refuse a place where `save` may not write."""
    check_folder(path, OVERWRITE if overwrite else _ONLY_A_GRAPH)


def save(path: PathName, write: Callable[[Staging], dict[str, Any]], *, overwrite: bool) -> None:
    """`write` calls `write_part` on every worker.

    The manifest is written last, so drafts that have one are a whole graph.
    """
    with committing_folder(path, OVERWRITE if overwrite else _ONLY_A_GRAPH, MANIFEST) as (staging, commit):
        graph = write(staging)
        names = [part["prefix"] + name for part in graph["parts"] for name in part["files"]]
        last = ({} if _ROWS_MARK in names else {_PARTS_MARK: b""}) | {MANIFEST: manifest_of(graph)}
        for name, content in last.items():
            with staging.create(name) as file:
                file.write(content)
        commit([(name, name) for name in (*last, *names)])


def write_part(store: Store, staging: Staging) -> dict[str, Any]:
    """A collective. Returns what the manifest says of the graph."""
    group = store.communicator
    arrays, tables = interruptible(lambda: _contents(store))
    largest = max(8 * len(store.edges), *(table.nbytes for table in tables.values()))
    part = SavedPart(
        # A worker that was given up for lost may still write, so each attempt has names of its own.
        prefix=f"part-{group.rank:05}-{os.urandom(4).hex()}." if store.is_shard else "",
        vertices=len(store.ids.own),
        edges=len(store.edges),
        block_bytes=block_bytes_for(largest, group.size),
        files={},
    )
    if not store.is_shard:
        part["partitions"] = store.layout.partitions.bounds.tolist()
    contents = arrays | tables
    for done, (name, content) in enumerate(contents.items()):
        report("saving", done, len(contents), "files")
        part["files"][name] = _write(staging, part["prefix"] + name, content, part["block_bytes"])
    schemas = [table.schema for table in tables.values()]
    parts, all_schemas = zip(*group.all_gather((part, schemas)), strict=True)
    assert all(other == schemas for other in all_schemas), "the workers' columns differ"
    assert sum(other["vertices"] for other in parts) == store.vertex_count, "the workers' ids do not add up"
    origin = {name: getattr(store.origin, name) for name in _ORIGIN_FIELDS}
    return {"directed": store.directed, "weight": store.weight, "origin": origin, "parts": parts}


def _write(
    staging: Staging, name: str, content: Iterable[np.ndarray] | pa.Table, block_bytes: int
) -> dict[str, Any]:
    """Returns the file's entry in the manifest."""
    with staging.create(name) as raw, SummingWriter(raw, block_bytes) as file:
        if isinstance(content, pa.Table):
            with pa.ipc.new_file(file, content.schema) as writer:
                for batch in content.to_batches():
                    writer.write_batch(batch)
        else:
            for piece in content:
                file.write(np.ascontiguousarray(piece, dtype_of(name)))
    return {"bytes": file.size, "xxh3": file.sums}


def _contents(store: Store) -> tuple[dict[str, Iterable[np.ndarray]], dict[str, pa.Table]]:
    load_columns([*store.edge_columns.values(), *store.vertex_columns.values()])
    ending = "i8" if store.vertex_count > _MOST_NARROW_VERTICES else "u4"
    arrays = {f"{end}.{ending}": _ends(store, end) for end in ("sources", "targets")}
    tables = {"ids.arrow": pa.Table.from_arrays([store.ids.own.values], ["id"])}
    for name, columns in (("edges.arrow", store.edge_columns), ("vertices.arrow", store.vertex_columns)):
        tables[name] = pa.Table.from_arrays([column.values for column in columns.values()], list(columns))
    return arrays | ({} if store.is_shard else _rows(store)), tables


def _ends(store: Store, end: str) -> Iterable[np.ndarray]:
    first = int(store.ids.bounds[0])
    for chunk in store.edges:
        indexes = store.global_indexes(getattr(chunk, end))
        yield indexes - first if first else indexes


def _rows(store: Store) -> dict[str, Iterable[np.ndarray]]:
    arrays: dict[str, Iterable[np.ndarray]] = {_ROWS_MARK: [store.layout.index_of]}
    for direction in store.stored_directions:
        offsets, _, neighbors, _ = store.adjacency(direction)
        arrays |= {f"{direction}.offsets.i8": [offsets], f"{direction}.neighbors.u4": [neighbors]}
    if _has_usable_weights(store):
        arrays["out.weights.f8"] = [store.weights("out")]
    return arrays


def _has_usable_weights(store: Store) -> bool:
    if store.weight is None:
        return False
    values = store.edge_columns[store.weight].values
    return values.type == pa.float64() and not values.null_count


def checksum_of(path: PathName | Place) -> str:
    """It covers every file of the graph."""
    return SavedFolder(place_at(path)).checksum


def open_saved(path: PathName | Place) -> Store:
    """All parts, on one machine."""
    memory.check_budget()
    folder = SavedFolder(place_at(path))
    if folder.vertex_count > MAX_VERTICES:
        raise InputError(
            f"{path} has {folder.vertex_count:,} vertices, and one machine holds at most {MAX_VERTICES:,}; "
            "open it on a cluster"
        )
    parts = _checked_files(folder)
    ids, edges, vertices = (
        pa.concat_tables([read_table(files[f"{name}.arrow"]) for files in parts])
        for name in ("ids", "edges", "vertices")
    )
    ends = [
        [_narrow(_array(files[name])) for name in names_of_ends(part)]
        for part, files in zip(folder.parts, parts, strict=True)
    ]
    store = store_of(
        folder,
        str(path),
        IdDictionary(joined_ids(ids["id"])),
        EdgeList(ends),
        SavedRows(edges, f"the edges of {path}"),
        SavedRows(vertices, f"the vertices of {path}"),
    )
    if partitions := folder.parts[0].get("partitions"):
        _use_rows(store, partitions, parts[0])
    return store


def _checked_files(folder: SavedFolder) -> list[dict[str, SavedFile]]:
    parts: list[dict[str, SavedFile]] = [{} for _ in folder.parts]
    wanted = [(place, name) for place, part in enumerate(folder.parts) for name in part["files"]]
    for done, (place, name) in enumerate(wanted):
        if folder.place.is_downloaded:
            report("downloading", done, len(wanted), "files")
        parts[place][name] = folder.open(folder.parts[place], name, whole=True)
    report("checking")
    folder.check(file for files in parts for file in files.values())
    return parts


def _use_rows(store: Store, partitions: list[int], files: dict[str, SavedFile]) -> None:
    degrees = [_degrees(_array(files[f"{direction}.offsets.i8"])) for direction in store.stored_directions]
    store.built.ready["layout"] = Layout(
        Ranges.at(np.array(partitions)), _array(files[_ROWS_MARK]), degrees[0], degrees[-1]
    )
    for name, file in files.items():
        if name.count(".") == 2:
            direction, kind, _ = name.split(".")
            form = _array(file) if kind == "offsets" else memory.reread(_array(file))
            store.built.put((kind, direction), form, uses_weights=kind == "weights")


def _degrees(offsets: np.ndarray) -> np.ndarray:
    return tabulate(len(offsets) - 1, np.int64, lambda span: offsets[1:][span] - offsets[span])


def _array(file: SavedFile) -> np.ndarray:
    return file.data.view(dtype_of(file.name))


def _narrow(indexes: np.ndarray) -> np.ndarray:
    return indexes if indexes.dtype == LocalIndex else concatenate([indexes], LocalIndex)


def read_table(file: SavedFile) -> pa.Table:
    return pa.ipc.open_file(pa.py_buffer(file.data)).read_all()


def joined_ids(ids: pa.ChunkedArray) -> pa.Array:
    """As one array. Text from several parts may need offsets of 64 bits."""
    if ids.num_chunks == 1:
        return ids.chunk(0)
    if pa.types.is_struct(ids.type):
        return pa.StructArray.from_arrays([*map(joined_ids, ids.flatten())], ids.type.names)
    return as_given(ids, ids.type)


class SavedRows(MemorySource):
    """The columns of some edges or vertices, which start at the row `first` of the whole graph."""

    def __init__(self, table: pa.Table, label: str, first: int = 0) -> None:
        super().__init__(table, label)
        self._first = first

    def locate(self, row: int) -> str:
        return super().locate(self._first + row)


def store_of(folder: SavedFolder, label: str, ids: IdDictionary, edges: EdgeList, *rows: SavedRows) -> Store:
    """`rows` are those of the edges, and those of the vertices."""
    graph, stored = folder.graph, folder.graph["origin"]
    origin = Origin(
        label,
        tuple(stored["source"]),
        tuple(stored["target"]),
        tuple(stored["id"]),
        untyped=stored["untyped"],
        details=(("format", f"saved graph, version {folder.version}"),),
        counters=stored["counters"],
        names_weight=stored.get("names_weight", False),
    )
    by_edge, by_vertex = ({name: Column(source, name) for name in source.names} for source in rows)
    return Store(ids, edges, graph["directed"], origin, by_edge, by_vertex, graph["weight"])
