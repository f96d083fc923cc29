"""Objects and folders in a bucket. Objects of any size move within the memory budget."""

import ctypes
import errno
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.fs.paths import SCHEME
from shoal.formats.fs.place import Fetch, Place
from shoal.formats.fs.refusals import is_denial, refusal
from shoal.runtime.cancellation import check_cancelled, interruptible
from shoal.runtime.leftovers import Unlock, try_lock_in_process
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.scratch import sparse_bytes
from shoal.runtime.threads import parallel_map, spans

if TYPE_CHECKING:
    from pyarrow.fs import FileInfo, FileSystem

_CONNECT_SECONDS = 3
_SILENT_SECONDS = 60
#: The pauses between them double from 50 ms, so a request outlasts 25 seconds of errors.
_RETRIES = 10
_LEAST_REQUEST, _MOST_REQUEST = 1 << 20, 16 << 20
#: The most bytes that Amazon copies in a request. PyArrow cannot copy by parts.
_MOST_COPIED = 5 * 10**9


@dataclass(frozen=True)
class S3Place(Place):
    """An object or folder, with the endpoint and region that were set where it was named.

    These travel with it to workers. Credentials do not: each process finds its own.
    """

    #: The bucket and the name in it, with no slash at the end.
    key: str
    endpoint: str | None
    region: str | None

    is_downloaded = True

    @classmethod
    def at(cls, url: str) -> "S3Place":
        key = url.removeprefix(SCHEME).removesuffix("/")
        if {"@", ":"} & set(key.partition("/")[0]):
            raise InputError(
                "an s3:// URL holds only a bucket and a key; set AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY for the rest"
            )
        steps = key.split("/")
        if {"", ".", ".."} & set(steps) or not key.isprintable() or not re.fullmatch(r"[\w.-]+", steps[0]):
            raise InputError(f"{url!r} is not of the form s3://bucket/key")
        setting = os.environ.get
        endpoint = setting("AWS_ENDPOINT_URL_S3") or setting("AWS_ENDPOINT_URL") or None
        return cls(key, endpoint, setting("AWS_REGION") or setting("AWS_DEFAULT_REGION") or None)

    @property
    def url(self) -> str:
        return SCHEME + self.key

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def bucket(self) -> "S3Place":
        return replace(self, key=self.key.partition("/")[0])

    @property
    def parent(self) -> "S3Place":
        return replace(self, key=self.key.rpartition("/")[0])

    def __truediv__(self, name: str) -> "S3Place":
        return replace(self, key=f"{self.key}/{name}")

    def __str__(self) -> str:
        return self.url

    @property
    def store(self) -> "FileSystem":
        return _connect(self.bucket, os.getpid())

    def info(self) -> "FileInfo | None":
        from pyarrow.fs import FileType

        found = interruptible(lambda: self.store.get_file_info(self.key))
        return None if found.type == FileType.NotFound else found

    def entries(self) -> "list[FileInfo]":
        """The objects and folders directly in this folder."""
        from pyarrow.fs import FileSelector

        return interruptible(lambda: self.store.get_file_info(FileSelector(self.key, allow_not_found=True)))

    def bucket_is_missing(self) -> bool:
        try:
            return self.bucket.info() is None
        except OSError:  # an account may be allowed only a part of the bucket
            return False

    def open(self) -> pa.NativeFile:
        return interruptible(lambda: self.store.open_input_file(self.key))

    def names(self) -> list[str]:
        return [entry.base_name for entry in self.entries()]

    def is_file(self) -> bool:
        """It takes one request. A denial counts as no, since some accounts get one for any absence."""
        try:
            self.open().close()
        except OSError as error:
            if isinstance(error, FileNotFoundError) or is_denial(error):
                return False
            raise self._unreadable(error) from error
        return True

    def mapped(self, *, private: bool = False) -> np.ndarray:
        """A copy in scratch. It can mix two versions of the object, so it needs a checksum.

        Raises FileNotFoundError if the object is not there or goes meanwhile. Any other failure says nothing
        about the object, and is an InputError.
        """
        with self._downloading() as file:
            return _downloaded(file)

    def mapped_lazily(self) -> tuple[np.ndarray, Fetch]:
        """Only what is fetched takes room in scratch. Fetching fails as `mapped` does."""
        with self._downloading() as file:
            size = file.size()
        copy, write = sparse_bytes(size)

        def fetch(spans: Sequence[slice]) -> None:
            if not spans:
                return
            requests = [
                slice(span.start + piece.start, span.start + piece.stop)
                for span in _joined(spans)
                for piece in _requests_for(span.stop - span.start)
            ]
            with self._downloading() as file:
                if file.size() != size:
                    raise FileNotFoundError
                parallel_map(lambda span: write(span.start, _read(file, span)), requests)

        return copy, fetch

    @contextmanager
    def _downloading(self) -> Iterator[pa.NativeFile]:
        try:
            with self.open() as file:
                try:
                    yield file
                except OSError:
                    with self.open() as now:
                        if now.metadata().get("ETag") != file.metadata().get("ETag"):
                            raise FileNotFoundError from None
                    raise
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.url) from None
        except OSError as error:
            raise self._unreadable(error) from error

    def _unreadable(self, error: OSError) -> InputError:
        return InputError(f"cannot read {self}: {refusal(error) or error}")

    def remove_file(self) -> None:
        with suppress(FileNotFoundError):
            interruptible(lambda: self.store.delete_file(self.key))

    def discard(self) -> None:
        """An object that stays is only litter, and no reason to hide the error that is on its way."""
        with suppress(OSError):
            self.remove_file()

    def remove_folder(self) -> None:
        with suppress(OSError):
            if self.info():
                interruptible(lambda: self.store.delete_dir(self.key))

    def storage_options(self) -> dict[str, str]:
        options = {"AWS_REGION": self.store.region}
        if endpoint := self.endpoint:
            url = endpoint if "://" in endpoint else f"https://{endpoint}"
            options |= {"AWS_ENDPOINT_URL": url, "AWS_ALLOW_HTTP": str(url.startswith("http:")).lower()}
        return options

    def check_private(self, below: str) -> None:
        """PyArrow cannot read a bucket's policy."""

    def make_private(self, below: str) -> None:
        """A bucket has no folders to make, but it must exist."""
        if self.bucket_is_missing():
            raise InputError(f"cannot write checkpoints in {self}: there is no bucket {self.bucket.key}")

    def read_private(self) -> bytes:
        with self.open() as file:
            return file.read()

    def writing_private(self) -> AbstractContextManager[pa.NativeFile]:
        return self.uploading()

    @contextmanager
    def uploading(self) -> Iterator[pa.NativeFile]:
        """What a failure leaves is removed, if the server can still be reached."""
        try:
            with self._upload() as file:
                yield file
        except BaseException:
            self.discard()
            raise

    def try_lock(self) -> Unlock | None:
        return try_lock_in_process(self)

    def _upload(self) -> pa.NativeFile:
        """The object appears when the stream is closed, as PyArrow does even after an error."""
        return self.store.open_output_stream(self.key, compression=None)

    def put(self, content: bytes = b"") -> None:
        """For a few bytes, which go in one request."""
        (file := self._upload()).write(content)
        interruptible(file.close)

    def copy_to(self, target: "S3Place", size: int) -> None:
        """The target is its old self or the whole copy, whatever fails."""
        if size <= _MOST_COPIED:
            self.store.copy_file(self.key, target.key)
            return
        with self.open() as source:
            upload = target._upload()
            # PyArrow cannot abort an upload, and completes one that is collected. So a failed one is leaked.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(upload))
            for span in _requests_for(size):
                check_cancelled()
                upload.write(_read(source, span))
            upload.close()
            ctypes.pythonapi.Py_DecRef(ctypes.py_object(upload))


def _requests_for(size: int) -> list[slice]:
    """The ranges in which to ask for an object's bytes."""
    return spans(size, min(max(memory.thread_window(), _LEAST_REQUEST), _MOST_REQUEST))


def _joined(ranges: Sequence[slice]) -> list[slice]:
    """Ranges that follow each other are asked for together."""
    joined: list[slice] = []
    for span in ranges:
        follows = joined and joined[-1].stop == span.start
        joined.append(slice(joined.pop().start, span.stop) if follows else span)
    return joined


def _read(file: pa.NativeFile, span: slice) -> bytes:
    piece = file.read_at(span.stop - span.start, span.start)
    if len(piece) < span.stop - span.start:
        raise OSError("the server sent too few bytes")
    return piece


def _downloaded(file: pa.NativeFile) -> np.ndarray:
    size = file.size()
    copy = memory.on_disk(size, np.uint8) if size else np.empty(0, np.uint8)

    def fetch(span: slice) -> None:
        copy[span] = np.frombuffer(_read(file, span), np.uint8)

    parallel_map(fetch, _requests_for(size))
    return copy


@lru_cache(maxsize=16)
def _connect(bucket: S3Place, process: int) -> "FileSystem":
    """One client to a process, so that connections are reused but not shared with a forked child."""
    from pyarrow.fs import AwsDefaultS3RetryStrategy, S3FileSystem, resolve_s3_region

    return S3FileSystem(
        endpoint_override=bucket.endpoint,
        region=bucket.region or ("us-east-1" if bucket.endpoint else resolve_s3_region(bucket.key)),
        connect_timeout=_CONNECT_SECONDS,
        request_timeout=_SILENT_SECONDS,
        # PyArrow's own choice has a quota of retries that is never refilled.
        retry_strategy=AwsDefaultS3RetryStrategy(_RETRIES),
        allow_delayed_open=True,
        # In the background, uploads would queue without limit behind a slow network.
        background_writes=False,
    )
