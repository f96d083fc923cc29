"""Saved graphs: a folder of arrays that are mapped into memory as they are. See docs/saved-graphs.md."""

import json
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from shoal.errors import InputError
from shoal.formats.arrow.arrays import whole
from shoal.formats.fs.commit import check_folder, committing_folder, place_at
from shoal.formats.fs.drafts import OVERWRITE, OverwritePolicy, Staging
from shoal.formats.fs.listing import MANIFEST
from shoal.formats.fs.local_drafts import recover
from shoal.formats.fs.paths import PathName
from shoal.formats.fs.place import Place
from shoal.formats.fs.reads import note_read
from shoal.formats.fs.s3_drafts import DRAFT, INCOMPLETE
from shoal.formats.source import MemorySource
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.storage.checksums import SummingWriter, checksums
from shoal.graph.storage.columns import Column, load_columns
from shoal.graph.storage.edges import EdgeList
from shoal.graph.storage.layout import Layout, Ranges
from shoal.graph.storage.store import Origin, Store
from shoal.runtime.cancellation import interruptible
from shoal.runtime.events import report
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.pieces import tabulate

VERSION = 1
#: It marks a folder that has lost its manifest.
_MARK = "index_of.u4"
_TABLES = {"ids.arrow", "edges.arrow", "vertices.arrow"}
#: No user gives these names to files of their own.
_DISTINCT = {MANIFEST, _MARK, "sources.u4", "targets.u4", "out.weights.f8"} | {
    f"{direction}.{part}" for direction in ("out", "in") for part in ("offsets.i8", "neighbors.u4")
}


def _other_files(names: Collection[str]) -> Collection[str]:
    return names if _DISTINCT.isdisjoint(names) else set(names) - _DISTINCT - _TABLES


_ONLY_A_GRAPH = OverwritePolicy(
    _other_files, "overwrite=True (--overwrite) replaces other files than a saved graph's"
)


def is_saved_graph(path: object) -> bool:
    """A folder that has lost its manifest still counts, so that it is refused as damaged."""
    if not isinstance(path, str | PathLike) or path == "-":
        return False
    recover(path)
    return any((place_at(path) / name).is_file() for name in (MANIFEST, _MARK))


def check_destination(path: PathName, *, overwrite: bool) -> None:
    """Refuse a place where `save` may not write."""
    check_folder(path, OVERWRITE if overwrite else _ONLY_A_GRAPH)


def save(path: PathName, write: Callable[[Staging], list[str]], *, overwrite: bool) -> None:
    """`write` calls `write_drafts`, on the machine that holds the graph."""
    with committing_folder(path, OVERWRITE if overwrite else _ONLY_A_GRAPH, MANIFEST) as (staging, commit):
        commit([(name, name) for name in write(staging)])


def write_drafts(store: Store, staging: Staging) -> list[str]:
    """Returns the files' names. The manifest is written last, so drafts that have one are a whole graph."""
    arrays, tables = interruptible(lambda: _contents(store))
    contents = arrays | tables
    files = {}
    for done, (name, content) in enumerate(contents.items()):
        report("saving", done, len(contents), "files")
        files[name] = _write(staging, name, content)
    graph = {
        "directed": store.directed,
        "weight": store.weight,
        "origin": asdict(store.origin) | {"label": None},
        "partitions": store.layout.partitions.bounds.tolist(),
        "files": files,
    }
    manifest = {"version": VERSION, "graph": graph, "xxh3": _digest(graph)}
    with staging.create(MANIFEST) as file:
        file.write(json.dumps(manifest, indent=1).encode())
    return [*files, MANIFEST]


def _write(staging: Staging, name: str, content: Iterable[np.ndarray] | pa.Table) -> dict[str, object]:
    """Returns the file's entry in the manifest."""
    with staging.create(name) as raw, SummingWriter(raw) as file:
        if isinstance(content, pa.Table):
            with pa.ipc.new_file(file, content.schema) as writer:
                for batch in content.to_batches():
                    writer.write_batch(batch)
        else:
            for part in content:
                file.write(np.ascontiguousarray(part, _dtype(name)))
    return {"bytes": file.size, "xxh3": file.sums}


def _contents(store: Store) -> tuple[dict[str, Iterable[np.ndarray]], dict[str, pa.Table]]:
    layout = store.layout
    load_columns([*store.edge_columns.values(), *store.vertex_columns.values()])
    arrays: dict[str, Iterable[np.ndarray]] = {
        "sources.u4": [chunk.sources for chunk in store.edges.chunks],
        "targets.u4": [chunk.targets for chunk in store.edges.chunks],
        "index_of.u4": [layout.index_of],
    }
    for direction in store.stored_directions:
        offsets, _, neighbors, _ = store.adjacency(direction)
        arrays |= {f"{direction}.offsets.i8": [offsets], f"{direction}.neighbors.u4": [neighbors]}
    if _has_usable_weights(store):
        arrays["out.weights.f8"] = [store.weights("out")]
    tables = {"ids.arrow": pa.Table.from_arrays([store.ids.values], ["id"])}
    for name, columns in (("edges.arrow", store.edge_columns), ("vertices.arrow", store.vertex_columns)):
        tables[name] = pa.Table.from_arrays([column.values for column in columns.values()], list(columns))
    return arrays, tables


def _has_usable_weights(store: Store) -> bool:
    if store.weight is None:
        return False
    values = store.edge_columns[store.weight].values
    return values.type == pa.float64() and not values.null_count


def checksum_of(path: PathName | Place) -> str:
    """It covers every file of the graph."""
    return _digest(_read_manifest(place_at(path)))


def open_saved(path: PathName | Place, checksum: str | None = None) -> Store:
    """With a `checksum`, it must still be the graph that had it."""
    memory.check_budget()
    folder = place_at(path)
    graph = _read_manifest(folder)
    if checksum not in (None, _digest(graph)):
        raise InputError(f"{path} has changed since it was opened; read it again")
    files = _checked_files(folder, graph)
    arrays = {name: data.view(_dtype(name)) for name, data in files.items() if not name.endswith(".arrow")}
    ids, edges, vertices = (
        pa.ipc.open_file(pa.py_buffer(files[f"{name}.arrow"])).read_all()
        for name in ("ids", "edges", "vertices")
    )
    stored = graph["origin"]
    keys = (tuple(stored[name]) for name in ("source", "target", "id"))
    details = (("format", f"saved graph, version {VERSION}"),)
    origin = Origin(str(path), *keys, untyped=stored["untyped"], details=details, counters=stored["counters"])  # type: ignore[arg-type, misc]
    origin = replace(origin, names_weight=stored.get("names_weight", False))
    store = Store(
        IdDictionary(whole(ids["id"])),
        EdgeList([(arrays["sources.u4"], arrays["targets.u4"])]),
        graph["directed"],
        origin,
        _columns(edges, f"the edges of {path}"),
        _columns(vertices, f"the vertices of {path}"),
        graph["weight"],
    )
    degrees = [_degrees(arrays[f"{direction}.offsets.i8"]) for direction in store.stored_directions]
    store.built.ready["layout"] = Layout(
        Ranges.at(np.array(graph["partitions"])), arrays["index_of.u4"], degrees[0], degrees[-1]
    )
    for name, array in arrays.items():
        if name.count(".") == 2:
            direction, part, _ = name.split(".")
            form = array if part == "offsets" else memory.reread(array)
            store.built.put((part, direction), form, uses_weights=part == "weights")
    return store


def _degrees(offsets: np.ndarray) -> np.ndarray:
    return tabulate(len(offsets) - 1, np.int64, lambda span: offsets[1:][span] - offsets[span])


def _checked_files(folder: Place, graph: dict[str, Any]) -> dict[str, np.ndarray]:
    def unsound(reason: str) -> InputError:
        if _read_manifest(folder) != graph:
            return InputError(f"{folder} has changed while it was opened; read it again")
        return _damaged(folder, reason)

    files: dict[str, np.ndarray] = {}
    for name, expected in graph["files"].items():
        if folder.is_downloaded:
            report("downloading", len(files), len(graph["files"]), "files")
        try:
            files[name] = (folder / name).mapped()
        except OSError as error:
            raise unsound(f"{name} cannot be read ({error.strerror})") from None
        if len(files[name]) != expected["bytes"]:
            raise unsound(f"{name} has {len(files[name]):,} bytes, not {expected['bytes']:,}")
    report("checking")
    for name, sums in checksums(files).items():
        if sums != graph["files"][name]["xxh3"]:
            raise unsound(f"{name} does not match its checksum")
    return files


def _read_manifest(folder: Place) -> dict[str, Any]:
    note_read(str(folder / MANIFEST))
    stored = b""
    with suppress(OSError):
        stored = (folder / MANIFEST).mapped().tobytes()
    try:
        manifest = json.loads(stored)
        if manifest["version"] > VERSION:
            raise InputError(
                f"{folder} was saved by a newer Shoal, in format version {manifest['version']}; "
                f"this one reads up to version {VERSION}, so upgrade it"
            )
        if manifest["version"] == VERSION and manifest["xxh3"] == _digest(manifest["graph"]):
            return manifest["graph"]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise _damaged(folder, f"{MANIFEST} is missing or cannot be read") from None
    raise _damaged(folder, f"{MANIFEST} does not match its checksum")


def _damaged(folder: Place, reason: str) -> InputError:
    with suppress(OSError):
        names = folder.names()
        whole = [
            folder / name for name in names if name.startswith(DRAFT) and (folder / name / MANIFEST).is_file()
        ]
        if whole or INCOMPLETE in names:
            return InputError(
                f"the saved graph {folder} is incomplete: a job is saving it, or stopped while it did"
                + "".join(f"; the new one is whole in {draft}" for draft in whole[:1])
            )
    return InputError(f"the saved graph {folder} is damaged: {reason}")


def _dtype(name: str) -> np.dtype:
    return np.dtype("<" + name.rpartition(".")[2])


def _columns(table: pa.Table, label: str) -> dict[str, Column]:
    source = MemorySource(table, label)
    return {name: Column(source, name) for name in table.column_names}


def _digest(graph: object) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(graph, sort_keys=True).encode())
