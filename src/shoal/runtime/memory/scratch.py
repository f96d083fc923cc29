"""Temporary files, in the Engine's scratch folder.

They have no name, so the system takes each back when its last array goes, however the process ends.
"""

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from shoal.errors import InputError, ShoalError
from shoal.runtime.engine import current_engine
from shoal.runtime.memory.mapping import Mapping, mapping_of, mappings
from shoal.runtime.sizes import size_text


@contextmanager
def scratch_folder() -> Iterator[Path]:
    scratch = current_engine().scratch
    if "s3:" in scratch.parts:  # what Path leaves of a URL
        raise InputError("scratch must be a local folder, not an s3:// URL")
    try:
        scratch.mkdir(parents=True, exist_ok=True)
        yield scratch
    except OSError as error:
        raise ShoalError(
            f"cannot write scratch files in {scratch}: {os.strerror(error.errno) if error.errno else error}"
        ) from error


def check_space(wanted: int) -> None:
    """Refuse a step that is sure to fill the disk, before it starts."""
    with scratch_folder() as scratch:
        if wanted > shutil.disk_usage(scratch).free:
            raise _shortage(errno.ENOSPC, wanted)


@contextmanager
def _scratch_file(wanted: Callable[[], int]) -> Iterator[IO[bytes]]:
    with scratch_folder() as scratch:
        try:
            with TemporaryFile(dir=scratch) as file:
                yield file
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise _shortage(error.errno, wanted()) from error
            raise


def _shortage(code: int, wanted: int) -> ShoalError:
    scratch, used = (
        current_engine().scratch,
        sum(mapping.size for mapping in mappings() if mapping.is_scratch),
    )
    free = size_text(used + shutil.disk_usage(scratch).free)
    advice = f"{free} is free; make room" if code == errno.ENOSPC else "a limit forbids that; raise it"
    return ShoalError(
        f"cannot write scratch files in {scratch}: {os.strerror(code)}. The job needs at least "
        f"{size_text(used + wanted)} there, and {advice}, choose another folder with scratch= (--scratch), "
        "or allow more memory"
    )


def scratch_bytes(size: int, later: int = 0, *, keeps_file: bool = False) -> np.ndarray:
    """Zeros, on disk. The job expects to need `later` bytes after these."""
    with _scratch_file(lambda: size + later) as file:
        # A write to a mapping cannot fail gracefully, so the space is taken first.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        file.truncate(size)
        return mapped(file, is_scratch=True, keeps_file=keeps_file)


def sparse_bytes(size: int) -> tuple[np.ndarray, Callable[[int, bytes], None]]:
    """Zeros that take no room on disk, and a function that writes bytes at a place among them."""
    with _scratch_file(lambda: 1) as file:
        file.truncate(size)
        zeros = mapped(file, is_scratch=True, keeps_file=True)

    def write(start: int, content: bytes) -> None:
        mapping, done = mapping_of(zeros), 0
        assert mapping and mapping.handle is not None
        with scratch_folder():
            while done < len(content):
                done += os.pwrite(mapping.handle, memoryview(content)[done:], start + done)

    return zeros, write


def spooled(write: Callable[[IO[bytes]], None]) -> np.ndarray:
    """The bytes that `write` puts in a file."""
    written = 0
    with _scratch_file(lambda: written + 1) as file:
        try:
            write(file)
            file.flush()
        finally:
            written = os.fstat(file.fileno()).st_size
        return mapped(file, is_scratch=True)


def mapped(file: IO[bytes], *, is_scratch: bool = False, keeps_file: bool = False) -> np.ndarray:
    """A file's bytes. Only those of a scratch file may be changed."""
    if not os.fstat(file.fileno()).st_size:
        return np.empty(0, np.uint8)
    return np.asarray(Mapping(file, is_scratch=is_scratch, keeps_file=keeps_file))
