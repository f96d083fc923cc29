"""The cores, memory and disk that this process may really use, container limits included."""

import math
import os
import sys
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path

#: When NumPy loads, OpenBLAS starts a thread for each core, and each spins for 2^28 cycles before it sleeps.
#: With this in the environment they spin for 2^20, which leaves the cores to the processes that are starting.
QUIET_BLAS = {"OPENBLAS_THREAD_TIMEOUT": "20"}

_CGROUP = Path("/sys/fs/cgroup")
_MOUNTS = Path("/proc/self/mounts")
_MEMBERSHIP = Path("/proc/self/cgroup")


def import_numpy_quietly() -> None:
    """Import it under `QUIET_BLAS`, and leave the environment as it was."""
    added = (
        {} if "numpy" in sys.modules else {name: QUIET_BLAS[name] for name in QUIET_BLAS.keys() - os.environ}
    )
    os.environ.update(added)
    try:
        import_module("numpy")
    finally:
        for name in added:
            os.environ.pop(name, None)


def _limits(*files: str) -> list[int]:
    """The numbers in cgroup files; none where a file is absent or says "max" or -1."""
    try:
        numbers = [int(word) for name in files for word in (_CGROUP / name).read_text().split()]
    except (OSError, ValueError):
        return []
    return numbers if all(number > 0 for number in numbers) else []


@cache
def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [_limits(f"{group}/cpu.max") for group in _groups("")]
    quotas += [
        _limits(f"cpu/{group}/cpu.cfs_quota_us", f"cpu/{group}/cpu.cfs_period_us") for group in _groups("cpu")
    ]
    return min([cores, *(math.ceil(time / period) for time, period in filter(None, quotas))])


@cache
def usable_memory() -> int:
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    files = [f"{group}/memory.max" for group in _groups("")]
    files += [f"memory/{group}/memory.limit_in_bytes" for group in _groups("memory")]
    return min([physical, *(limit for file in files for limit in _limits(file))])


def usable_scratch() -> str:
    """The system's temporary folder, unless that is a /tmp which is itself kept in memory."""
    folder = tempfile.gettempdir()
    return "/var/tmp" if folder == "/tmp" and _is_tmp_in_memory() else folder


@cache
def _is_tmp_in_memory() -> bool:
    mounts = _MOUNTS.read_bytes() if _MOUNTS.exists() else b""
    return b" /tmp tmpfs " in mounts and os.access("/var/tmp", os.W_OK)


def _groups(controller: str) -> list[Path]:
    """This process's cgroup and those above it. Slurm and systemd set their limits below the root."""
    lines = _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []
    own = [line.split(":", 2) for line in lines]
    group = Path(next((path.lstrip("/") for _, names, path in own if controller in names.split(",")), ""))
    return [group, *group.parents]
