"""What the libraries' table jobs share: their files, the Python function, and the digest of a sort."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from benchmarks.harness.answers import Fetch

BATCH_ROWS = 65_536
MEASURED = pa.schema({"city": pa.int32(), "distance": pa.float64(), "words": pa.int64()})


@dataclass(frozen=True)
class Dataset:
    folder: Path
    # Files of the same shape with few rows, on which a new session warms up.
    sample: Path | None = None

    def table(self, name: str) -> str:
        return str(self.folder / name)

    def arguments(self) -> list[int]:
        return pq.read_table(self.table("arguments"))["number"].to_pylist()


def measure(posts: pa.RecordBatch | pa.Table) -> pa.RecordBatch:
    """A post's angle from (0, 0) in NumPy, which lets the GIL go, and its words in Python, which holds it."""
    latitude, longitude = (np.radians(posts[name].to_numpy()) for name in ("latitude", "longitude"))
    distance = np.arccos(np.cos(latitude) * np.cos(longitude))
    texts = posts["text"].to_numpy(zero_copy_only=False)
    words = np.fromiter(map(len, map(str.split, texts)), np.int64, len(texts))
    return pa.record_batch([posts["city"].to_numpy(), distance, words], schema=MEASURED)


def no_op(number: int) -> int:
    return number


def grouped(table: pa.Table) -> Fetch:
    return lambda: table.sort_by(table.column_names[0])


def returned(numbers: list[int]) -> Fetch:
    return lambda: pa.table({"number": numbers})


def written(output: Path) -> Fetch:
    """The digest of the Parquet files in a folder. Libraries name parts differently, so keys order them."""

    def fetch() -> pa.Table:
        files = [pq.ParquetFile(path) for path in output.glob("*.parquet")]
        files = [file for file in files if file.metadata.num_rows]
        files.sort(key=lambda file: next(file.iter_batches(1, columns=["key"]))["key"][0].as_py())
        return digest(batch for file in files for batch in file.iter_batches())

    return fetch


def digest(records: Iterable[pa.RecordBatch]) -> pa.Table:
    """Depends on every byte of the records and on their order, but not on where batches end."""
    hashes = {"key": xxhash.xxh3_128(), "payload": xxhash.xxh3_128()}
    for batch in records:
        for name, state in hashes.items():
            column = batch[name].cast(pa.large_binary())
            _, offsets, characters = column.buffers()
            ends = np.frombuffer(offsets, np.int64)[column.offset :]
            state.update(characters[ends[0] : ends[len(column)]])
    return pa.table({"column": list(hashes), "digest": [state.hexdigest() for state in hashes.values()]})
