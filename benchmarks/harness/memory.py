"""The resident memory of this process, as Linux reports it."""

import re
from pathlib import Path


def reset_peak() -> int:
    """Start this process's peak again from its resident bytes, and return those."""
    Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


def peak_bytes() -> int:
    return _status("VmHWM")


def shared_bytes() -> int:
    """Of the resident bytes, those in shared memory: on Ray, the object store's pages that were touched."""
    return _status("RssShmem")


def _status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])
