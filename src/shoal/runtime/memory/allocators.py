"""Makes the allocators give back the pages that they keep for reuse."""

import ctypes

import pyarrow as pa

#: Only glibc has it.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def release_freed() -> None:
    """For the end of a stage whose buffers would otherwise add to the next stage's peak."""
    pa.default_memory_pool().release_unused()
    if _trim:
        _trim(ctypes.c_size_t(0))
