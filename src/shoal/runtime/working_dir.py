"""The folder of `ray job submit --working-dir`. Ray unpacks a copy on each machine, and later deletes it."""

import os
from functools import lru_cache

from shoal.errors import warn


def is_in_working_dir(path: str | os.PathLike[str]) -> bool:
    """`path` is absolute."""
    return "/runtime_resources/working_dir_files/" in os.path.normpath(path)


def change_mark(path: str, status: os.stat_result) -> int:
    """A number that changes with a file's content, and is the same on every machine.

    Ray's copies have the time at which they were unpacked, so their bytes are hashed instead.
    """
    return _digest(path, status.st_ctime_ns) if is_in_working_dir(path) else status.st_mtime_ns


@lru_cache(4096)
def _digest(path: str, changed_at: int) -> int:
    from hashlib import file_digest

    from xxhash import xxh3_64

    with open(path, "rb") as file:
        return int(file_digest(file, xxh3_64).hexdigest(), 16)


def warn_if_temporary(label: str, path: str | os.PathLike[str]) -> None:
    if is_in_working_dir(path):
        warn(
            f"{label} is in the job's working folder, which machines do not share and Ray deletes after the "
            "job; write to shared storage by an absolute path, or to s3://"
        )
