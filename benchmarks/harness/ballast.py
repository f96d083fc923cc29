"""Takes up memory, so that a larger machine's page cache cannot stand in for the disk."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np


@contextmanager
def leaving_free(size: int) -> Iterator[None]:
    """In the block, only about so many bytes are left for other processes and the page cache together."""
    available = 1024 * int(re.findall(r"MemAvailable: +(\d+)", Path("/proc/meminfo").read_text())[0])
    ballast = np.ones(max(0, available - size), np.uint8)
    yield
    del ballast
