"""Files mapped into memory, and which of their pages stay there.

An array on disk is a shared mapping, so kernels address it as they do any other. Releasing its pages loses
nothing: they are read again when next touched. No answer can therefore depend on when that is done.
"""

import ctypes
import mmap
import os
import sys
import weakref
from collections.abc import Iterable, Iterator
from functools import cache
from typing import IO, Any

import numpy as np

#: A range of addresses.
Extent = tuple[int, int]

_LEAST_READ_AHEAD = 1 << 15
# MAP_NORESERVE. Without it, Linux refuses a copy-on-write mapping that is larger than its memory.
_UNRESERVED = 0x4000 if sys.platform == "linux" else 0

# Python's own mmap keeps a file descriptor for each mapping, and holds the GIL while the disk is asked.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
# It keeps the GIL. A finalizer that took it back on a daemon thread, while Python exits, would abort.
_munmap = ctypes.PyDLL(None).munmap
_munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
# A release is many brief calls, and giving up the GIL for each would cost more than they do.
_advise_briefly = ctypes.PyDLL(None).madvise
_libc.madvise.argtypes = _advise_briefly.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class Mapping:
    """All of a file, which is not empty. `np.asarray` gives its bytes."""

    def __init__(self, file: IO[bytes], *, is_scratch: bool, keeps_file: bool) -> None:
        """`keeps_file` is for an array that `read_into` will read in scattered pieces."""
        self.size, self.is_scratch = os.fstat(file.fileno()).st_size, is_scratch
        # Another file is copy-on-write, since kernels are compiled anew for read-only arrays.
        sharing = mmap.MAP_SHARED if is_scratch else mmap.MAP_PRIVATE | _UNRESERVED
        self.start = _libc.mmap(None, self.size, mmap.PROT_READ | mmap.PROT_WRITE, sharing, file.fileno(), 0)
        if self.start == -1:
            raise OSError(code := ctypes.get_errno(), os.strerror(code))
        #: It is read in every superstep, so it is worth any memory that is spare.
        self.is_reread = False
        self.__array_interface__ = {"shape": (self.size,), "typestr": "|u1", "data": (self.start, False)}
        _live[self.start], _sizes[self.start] = weakref.ref(self), self.size
        weakref.finalize(self, _unmap, self.start, self.size).atexit = False  # threads may still be in it
        self.handle = os.dup(file.fileno()) if keeps_file else None
        if self.handle is not None:
            weakref.finalize(self, os.close, self.handle).atexit = False

    def release(self, kept: Iterable[Extent]) -> None:
        """Take its pages out of this process's memory, bar those in `kept`, which is sorted."""
        start, end = self.start, self.start + self.size
        for first, last in (*kept, (end, end)):
            if start < first and start < end:
                _advise_briefly(*_pages(start, min(first, end)), mmap.MADV_DONTNEED)
            start = max(start, last)


_live: dict[int, weakref.ref[Mapping]] = {}
_sizes: dict[int, int] = {}


def _unmap(start: int, size: int) -> None:
    del _live[start], _sizes[start]
    _munmap(start, size)


def _pages(start: int, end: int) -> tuple[int, int]:
    start -= start % mmap.PAGESIZE
    return start, end - start


def mappings() -> Iterator[Mapping]:
    """Oldest first. None of them is unmapped while the caller holds it."""
    return filter(None, [reference() for reference in [*_live.values()]])


def mapped_bytes() -> int:
    return sum([*_sizes.values()])


def extent_of(array: Any) -> Extent:
    """Of a contiguous NumPy array or an Arrow buffer."""
    if hasattr(array, "address"):
        return array.address, array.address + array.size
    return array.ctypes.data, array.ctypes.data + array.nbytes


def mapping_of(array: Any) -> Mapping | None:
    """None for an array that is in memory."""
    if not _live:
        return None
    owner = array
    while isinstance(owner, np.ndarray) and owner.base is not None:
        owner = owner.base
    if isinstance(owner, np.ndarray | Mapping):
        return owner if isinstance(owner, Mapping) and array.nbytes else None
    start, end = extent_of(array)
    return next(
        (mapping for mapping in mappings() if mapping.start <= start < end <= mapping.start + mapping.size),
        None,
    )


def read_into(buffer: np.ndarray, piece: np.ndarray) -> None:
    """`buffer[:] = piece`. It reads the file if it can, since a touch maps far more than it needs."""
    mapping = mapping_of(piece)
    if mapping is None or mapping.handle is None:
        buffer[:] = piece
        return
    unread, offset = buffer.data.cast("B"), piece.ctypes.data - mapping.start
    while unread:
        count = os.preadv(mapping.handle, [unread], offset)
        unread, offset = unread[count:], offset + count


def read_ahead(*arrays: Any) -> None:
    """Have the system start to read those of the arrays that are on disk, and return at once."""
    for array in arrays if _live else ():
        if array.nbytes >= _LEAST_READ_AHEAD:
            _libc.madvise(*_pages(*extent_of(array)), mmap.MADV_WILLNEED)


def resident_bytes(*, mapped_only: bool = True) -> int:
    """Of all files that this process has mapped, libraries included. 0 where the system does not say."""
    statm = _statm(os.getpid())
    return 0 if statm is None else int(os.pread(statm, 256, 0).split()[1 + mapped_only]) * mmap.PAGESIZE


@cache
def _statm(process: int) -> int | None:
    return os.open("/proc/self/statm", os.O_RDONLY) if sys.platform == "linux" else None
