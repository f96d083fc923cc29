"""Files whose bytes can be read many times, and are the same each time."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.fs.paths import absolute, is_remote
from shoal.formats.fs.refusals import UNSHARED, refusal
from shoal.formats.fs.s3 import S3Place
from shoal.runtime import events
from shoal.runtime.memory.scratch import spooled
from shoal.runtime.working_dir import change_mark

_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}
_COMPRESSED_ENDING = re.compile(r"\.(gz|gzip|bz2|zst|zstd)$")
_OF_THIS_PROCESS = re.compile(r"/+(dev/(stdin|fd/)|proc/)")
_MAGIC_BYTES = 10
#: Enough to tell any format by, so that an object store is asked only once.
_KEPT_BYTES = 262


@contextmanager
def reporting_damage(label: str) -> Iterator[None]:
    """Turn the system's and Arrow's complaints about a file into errors that name it."""
    try:
        yield
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        if reason := refusal(error):
            raise InputError(f"cannot read {label}: {reason[0].lower()}{reason[1:]}") from None
        raise InputError(f"{label} is damaged or cut short: {str(error).strip()}") from None


class DeltaFile(NamedTuple):
    """What the log of a Delta table says of one of its files."""

    #: The table's columns, with those by which it is partitioned.
    schema: pa.Schema
    #: What the file calls each of the others.
    stored: Mapping[str, str]
    keys: Mapping[str, pa.Scalar]
    #: The positions of the rows that a deletion vector removes, in order.
    deleted: np.ndarray | None = None
    #: The Parquet file that stands in for a table with no files.
    contents: pa.Buffer | None = None


class InputFile:
    """A regular file, or the spooled `contents` of a pipe."""

    #: How much to ask for at a time.
    read_bytes = 1 << 20
    #: What the log says of it, if it is part of a Delta table.
    delta: DeltaFile | None = None

    def __init__(self, label: str, contents: pa.Buffer | None = None) -> None:
        self.label = label
        #: The last part of the path in lower case, without an ending such as ".gz".
        self.name = _COMPRESSED_ENDING.sub("", os.path.basename(label).lower())
        self._contents = contents
        #: The bytes in the files before this one, and in all the files of the same input.
        self.share = (0, 0)
        self.path = absolute(label)
        #: The folder by which the user named it, or else its path.
        self.named_by = self.path
        #: Other processes can open it too.
        self.is_shared = contents is None and not _OF_THIS_PROCESS.match(self.path)
        #: What tells this content from another at the same path, on any machine.
        self._version: tuple[object, ...] | None = None
        self._inode: int | None = None
        with self.reporting_damage(), self.open_raw() as raw:
            self.size: int = raw.size()
            self._start: bytes = raw.read(_KEPT_BYTES)
        self.compression = next(
            (name for name, sign in _COMPRESSIONS.items() if re.match(sign, self._start)), None
        )
        if _COMPRESSED_ENDING.search(label.lower()) and self.size < _MAGIC_BYTES:
            raise InputError(f"{label} is cut short: {self.size} bytes are too few for a compressed file")

    def __getstate__(self) -> dict[str, object]:
        """Another machine may number the same file differently."""
        return vars(self) | {"_inode": None}

    def identity(self) -> object | None:
        return (self.path, self._version) if self.is_shared else None

    @property
    def is_local(self) -> bool:
        """Its bytes are those at `path`, which another program on this machine can open."""
        return self.is_shared and self._contents is None and not is_remote(self.path)

    def place(self, unit: str, number: int) -> str:
        """How a message names a line or a row, counted from 1."""
        return f"{self.label}, {unit} {number}"

    def _expect(self, version: tuple[object, ...], inode: int | None = None) -> None:
        if self._version is None:
            self._version, self._inode = version, inode
        if version != self._version or self._inode not in (None, inode):
            raise InputError(f"{self.label} has changed since it was opened; read it again")

    def check_unchanged(self) -> None:
        if self._contents is None:
            if self._version and self._inode is None and not os.path.exists(self.path):
                raise InputError(f"a worker cannot see {self.label}: it was removed, or {UNSHARED}, or s3://")
            with self.reporting_damage():
                status = os.stat(self.path)
                mark = change_mark(self.path, status)
            self._expect((status.st_size, mark), status.st_ino)

    def reporting_damage(self) -> AbstractContextManager[None]:
        return reporting_damage(self.label)

    def open_raw(self) -> pa.NativeFile:
        """The bytes as they are stored."""
        self.check_unchanged()
        if self._contents is not None:
            return pa.BufferReader(self._contents)
        return pa.OSFile(os.fsencode(self.path))

    def decompressing(self, raw: pa.NativeFile) -> pa.NativeFile:
        return pa.CompressedInputStream(raw, self.compression) if self.compression else raw

    def head(self, size: int) -> bytes:
        if size <= _KEPT_BYTES and not self.compression:
            return self._start[:size]
        with self.reporting_damage(), self.open_raw() as raw:
            return self.decompressing(raw).read(size)

    def read(self) -> bytes:
        """All the bytes, unpacked."""
        with self.reporting_damage(), self.open_raw() as raw:
            return self.decompressing(raw).read()

    def seekable(self) -> "InputFile":
        """This file or, if it is compressed, a spooled copy that is not."""
        if not self.compression:
            return self
        with self.reporting_damage(), self.open_raw() as raw:
            unpacked = spool(self.label, self.decompressing(raw))
        self.check_unchanged()
        return unpacked

    def portion(self, span: range) -> "InputFile":
        """Some bytes as a file that brings them along to another process."""
        portion = copy(self)
        with self.reporting_damage(), self.open_raw() as raw:
            raw.seek(span.start)
            portion._contents, portion.size = raw.read_buffer(len(span)), len(span)
        return portion

    def report_progress(self, position: int) -> None:
        before, total = self.share
        events.report("reading", before + position, max(total, before + self.size), "bytes")

    @property
    def details(self) -> tuple[tuple[str, str], ...]:
        return (("compression", self.compression.replace("bz2", "bzip2")),) if self.compression else ()


class S3File(InputFile):
    read_bytes = 4 << 20

    def __init__(self, url: str) -> None:
        self._place = S3Place.at(url)
        super().__init__(url)

    def identity(self) -> object | None:
        return self._place.endpoint or "", super().identity()

    def check_unchanged(self) -> None:
        with self.reporting_damage():
            self.open_raw().close()

    def open_raw(self) -> pa.NativeFile:
        raw = self._place.open()
        self._expect((raw.size(), raw.metadata().get("ETag", b"").decode()))
        return raw

    def decompressing(self, raw: pa.NativeFile) -> pa.NativeFile:
        # Arrow unpacks 64 KiB at a time, and each read would be a request.
        return (
            super().decompressing(pa.BufferedInputStream(raw, self.read_bytes)) if self.compression else raw
        )


def spool(label: str, stream: BinaryIO) -> InputFile:
    def blocks() -> Iterator[bytes]:
        # A failure to read must not pass for one to write the copy.
        with reporting_damage(label):
            while block := stream.read(1 << 20):
                yield block

    return InputFile(label, pa.py_buffer(spooled(lambda copy: copy.writelines(blocks()))))
