"""What this process takes of memory and of scratch space."""

import os
from contextlib import suppress

from shoal.runtime.leftovers import live_folders
from shoal.runtime.memory.mapping import mappings, resident_bytes


def memory_bytes() -> int:
    return resident_bytes(mapped_only=False)


def spilled_bytes() -> int:
    total = sum(mapping.size for mapping in mappings() if mapping.is_scratch)
    for folder in live_folders.copy():
        with suppress(OSError), os.scandir(folder) as files:  # they come and go meanwhile
            total += sum(file.stat().st_size for file in files)
    return total
