"""The manifest of a saved graph, and its files checked against it. See docs/saved-graphs.md.

Version 1 of the format is read as a graph of one part.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

import numpy as np
import xxhash

from shoal.errors import InputError
from shoal.formats.fs.listing import MANIFEST
from shoal.formats.fs.place import Fetch, Place
from shoal.formats.fs.reads import note_read
from shoal.formats.fs.s3_drafts import DRAFT, INCOMPLETE
from shoal.graph.storage.checksums import block_checksum
from shoal.runtime.threads import parallel_map

VERSION = 2
_VERSION_1_BLOCK_BYTES = 64 << 20


class SavedPart(TypedDict):
    """What one worker has saved, as the manifest lists it."""

    prefix: str
    vertices: int
    edges: int
    block_bytes: int
    #: Each file's size and checksums, by its name without the prefix.
    files: dict[str, dict[str, Any]]
    #: Only a part that has rows has these.
    partitions: NotRequired[list[int]]


@dataclass(eq=False)
class SavedFile:
    name: str
    #: Only its checked blocks can be trusted.
    data: np.ndarray
    fetch: Fetch
    block_bytes: int
    sums: list[str]
    checked: set[int] = field(default_factory=set)

    def span_of(self, block: int) -> slice:
        return slice(block * self.block_bytes, min((block + 1) * self.block_bytes, len(self.data)))

    def unchecked_blocks(self, span: slice) -> list[int]:
        extent, size = range(len(self.data))[span], self.block_bytes
        blocks = range(extent[0] // size, extent[-1] // size + 1) if extent else ()
        return [block for block in blocks if block not in self.checked]

    def unchecked(self, span: slice) -> list[slice]:
        """What may be fetched of these bytes without writing over a checked block."""
        blocks = map(self.span_of, self.unchecked_blocks(span))
        return [slice(max(span.start, block.start), min(span.stop, block.stop)) for block in blocks]


class SavedFolder:
    def __init__(self, place: Place) -> None:
        self.place = place
        self.version, self.graph, self.checksum = _read_manifest(place)
        self.parts: list[SavedPart] = self.graph["parts"]
        self.vertex_count = sum(part["vertices"] for part in self.parts)
        self.edge_count = sum(part["edges"] for part in self.parts)

    def open(self, part: SavedPart, name: str, *, whole: bool) -> SavedFile:
        """Unless it is wanted `whole`, a file in a bucket is downloaded only as its blocks are checked."""
        entry, name = part["files"][name], part["prefix"] + name
        with self._reading(name):
            place = self.place / name
            data, fetch = (place.mapped(), lambda spans: None) if whole else place.mapped_lazily()
        if len(data) != entry["bytes"]:
            raise self.unsound(f"{name} has {len(data):,} bytes, not {entry['bytes']:,}")
        return SavedFile(name, data, self._reading(name)(fetch), part["block_bytes"], entry["xxh3"])

    def check(self, files: Iterable[SavedFile], spans: Iterable[slice] = (slice(None),)) -> None:
        """Check the blocks that hold these bytes of each file."""
        spans, blocks = list(spans), []
        for file in files:
            new = sorted({block for span in spans for block in file.unchecked_blocks(span)})
            file.fetch([file.span_of(block) for block in new])
            blocks += [(file, block) for block in new]
        sums = parallel_map(block_checksum, [file.data[file.span_of(block)] for file, block in blocks])
        for (file, block), found in zip(blocks, sums, strict=True):
            if found != file.sums[block]:
                raise self.unsound(f"{file.name} does not match its checksum")
            file.checked.add(block)

    def unsound(self, reason: str) -> InputError:
        if SavedFolder(self.place).checksum != self.checksum:
            return InputError(f"{self.place} has changed while it was opened; read it again")
        return _damaged(self.place, reason)

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self.unsound(f"{name} cannot be read ({error.strerror})") from None


def dtype_of(name: str) -> np.dtype:
    return np.dtype("<" + name.rpartition(".")[2])


def names_of_ends(part: SavedPart) -> list[str]:
    """The files of the sources and the targets, which hold indexes of 32 or 64 bits."""
    ending = "u4" if "sources.u4" in part["files"] else "i8"
    return [f"sources.{ending}", f"targets.{ending}"]


def manifest_of(graph: dict[str, Any]) -> bytes:
    return json.dumps({"version": VERSION, "graph": graph, "xxh3": _digest(graph)}, indent=1).encode()


def _read_manifest(folder: Place) -> tuple[int, dict[str, Any], str]:
    """The format's version, the graph's description, and a checksum that covers every file."""
    note_read(str(folder / MANIFEST))
    stored = b""
    with suppress(OSError):
        stored = (folder / MANIFEST).mapped().tobytes()
    try:
        manifest = json.loads(stored)
        if (version := manifest["version"]) > VERSION:
            raise InputError(
                f"{folder} was saved by a newer Shoal, in format version {version}; "
                f"this one reads up to version {VERSION}, so upgrade it"
            )
        if version >= 1 and manifest["xxh3"] == _digest(graph := manifest["graph"]):
            parts = [_only_part(graph)] if version == 1 else graph["parts"]
            return version, graph | {"parts": parts}, manifest["xxh3"]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise _damaged(folder, f"{MANIFEST} is missing or cannot be read") from None
    raise _damaged(folder, f"{MANIFEST} does not match its checksum")


def _only_part(graph: dict[str, Any]) -> SavedPart:
    files = graph["files"]
    return SavedPart(
        prefix="",
        vertices=files["index_of.u4"]["bytes"] // 4,
        edges=files["sources.u4"]["bytes"] // 4,
        block_bytes=_VERSION_1_BLOCK_BYTES,
        files=files,
        partitions=graph["partitions"],
    )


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


def _digest(graph: object) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(graph, sort_keys=True).encode())
