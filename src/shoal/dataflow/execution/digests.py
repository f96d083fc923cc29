"""Telling whether work that was repeated after a loss gave the same rows as before."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import xxhash

from shoal.dataflow.plan.nodes import Node, postorder
from shoal.dataflow.plan.operators import Operator
from shoal.dataflow.plan.relational import Limit
from shoal.dataflow.sql.catalog import row_hashes
from shoal.dataflow.sql.expressions import may_vary
from shoal.errors import InputError
from shoal.formats.arrow.arrays import to_numbers


class Digest:
    """A sum of the rows' hashes, so it does not depend on how they are cut into batches or partitions."""

    def __init__(self, *, is_ordered: bool = False) -> None:
        self.value = self._rows = 0
        self._is_ordered = is_ordered

    def passing(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            if batch.num_rows:
                hashes = _hashes(batch)
                if self._is_ordered:
                    hashes = hashes * (
                        2 * np.arange(self._rows, self._rows + len(hashes), dtype=np.uint64) + 1
                    )
                self.value, self._rows = total([self.value, int(hashes.sum())]), self._rows + len(hashes)
            yield batch


def digest_of(batches: Iterable[pa.RecordBatch]) -> int:
    digest = Digest()
    for _ in digest.passing(batches):
        pass
    return digest.value


def total(digests: Sequence[int]) -> int:
    return sum(digests) % 2**64


def plan_may_vary(plan: Node) -> bool:
    """Whether a second run could give other rows, and not only another order."""
    return any(
        isinstance(node, Operator | Limit) or not node.known or may_vary(node.expressions())
        for node in postorder(plan)
    )


def _hashes(batch: pa.RecordBatch) -> np.ndarray:
    try:
        return to_numbers(row_hashes(batch))
    except InputError:  # DuckDB lacks one of the types
        return np.array(
            [xxhash.xxh3_64_intdigest(ascii(row).encode()) for row in batch.to_pylist()], np.uint64
        )
