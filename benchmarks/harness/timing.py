"""What one timed run yields."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa

# In this file of its scratch folder, a process may give fields of its Timing that it has measured itself.
MEASURED = "measured.json"


@dataclass(frozen=True)
class Timing:
    seconds: float
    answer: pa.Table | None
    peak_bytes: int | None = None
    # What the page cache did not serve.
    read_bytes: int = 0
    # Of a GAS program.
    updates: int | None = None
    error: float = 0.0
    modularity: float = 0.0
    # Further figures for its record, under the names that table.py knows.
    details: Mapping[str, object] = field(default_factory=dict)
