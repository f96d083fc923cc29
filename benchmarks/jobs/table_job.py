"""One of Shoal's table jobs as a whole process.

Run it as `python -m benchmarks.jobs.table_job FORM WORK INPUT SCRATCH`.
"""

import pickle
import sys
from pathlib import Path

import cloudpickle
import pyarrow as pa

from benchmarks.jobs import shoal_calls
from benchmarks.jobs.workloads import Dataset


def fetched_answer(scratch: Path) -> pa.Table:
    """Runs in the harness, so that reading the output adds nothing to the job's time and memory."""
    return pickle.loads((scratch / "fetch").read_bytes())()


if __name__ == "__main__":
    form, work, folder, scratch = sys.argv[1:]
    dataset = Dataset(Path(folder))
    fetch = getattr(shoal_calls, work)(getattr(shoal_calls, form)(dataset), dataset, Path(scratch, "out"))
    Path(scratch, "fetch").write_bytes(cloudpickle.dumps(fetch))
