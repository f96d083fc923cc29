"""The sending end of a connector: each row gets a bucket, and batches are sorted by it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.dataflow.execution.flow import Flow
from shoal.dataflow.plan.nodes import Node, selected
from shoal.dataflow.plan.operators import name_of
from shoal.dataflow.sql.catalog import describe, evaluate, stand_in, time_zone
from shoal.dataflow.sql.common_type import family, is_number
from shoal.dataflow.sql.expressions import mentioned
from shoal.dataflow.sql.query import restored
from shoal.errors import InputError, ProgramError
from shoal.formats.arrow.arrays import from_numbers, takeable, to_numbers, whole
from shoal.runtime.blame import user_code
from shoal.runtime.engine import current_engine
from shoal.runtime.lazy import LazyModule

pc = LazyModule("pyarrow.compute")

#: Rows are routed to this many buckets, which become partitions once their sizes are known.
FINE_BUCKETS = 1024
_CHUNK_BYTES = 32 << 20


@dataclass(frozen=True)
class Formula:
    """One SQL expression, computed for Arrow rows. Only the columns that it names enter DuckDB."""

    sql: str
    columns: Sequence[str]
    zone: str = field(default_factory=time_zone)

    @classmethod
    def over(cls, flow: Flow, expression: str) -> "Formula":
        columns, frame = framed(flow, [expression])
        return cls(f"SELECT {expression} FROM {frame}", columns)

    def __call__(self, rows: pa.Table) -> pa.Array:
        return whole(evaluate(self.sql, rows.select(self.columns), self.zone))


def framed(flow: Flow, expressions: Sequence[str]) -> tuple[list[str], str]:
    """The columns that a Formula of these expressions needs, and the relation that it reads them from."""
    columns = mentioned(expressions, flow.node.columns) or flow.node.columns[:1]
    return columns, f"({restored(selected(flow.schema, columns), flow.node.types, 'frame')})"


@dataclass(frozen=True)
class Router(ABC):
    buckets: int

    @abstractmethod
    def routed(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]: ...


@dataclass(frozen=True)
class AsSorted(Router):
    """For batches that come sorted by a bucket column of their own."""

    def routed(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return iter(batches)


@dataclass(frozen=True)
class _ByRow(Router):
    @abstractmethod
    def buckets_of(self, rows: pa.Table) -> np.ndarray: ...

    def routed(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Rows keep their order within a bucket."""
        for rows in chunks(batches):
            buckets = self.buckets_of(rows).astype(np.uint16, copy=False)
            order = np.argsort(buckets, kind="stable")
            rows = rows.append_column("shoal:bucket", from_numbers(buckets))
            yield from reordered(takeable(rows), from_numbers(order)).to_batches()


@dataclass(frozen=True)
class ByHash(_ByRow):
    formula: Formula

    @classmethod
    def of(cls, flow: Flow, keys: Sequence[str], buckets: int = FINE_BUCKETS) -> "ByHash":
        # Hashed twice, or a partition's keys would crowd a few slots of DuckDB's own hash tables.
        return cls(
            buckets, Formula.over(flow, f"CAST(hash(hash({', '.join(keys)})) % {buckets} AS USMALLINT)")
        )

    def buckets_of(self, rows: pa.Table) -> np.ndarray:
        return to_numbers(self.formula(rows))


@dataclass(frozen=True)
class ByRange(_ByRow):
    formula: Formula
    #: Each bucket's least sort key, from the second bucket on.
    boundaries: pa.Array

    def buckets_of(self, rows: pa.Table) -> np.ndarray:
        return to_numbers(pc.search_sorted(self.boundaries, self.formula(rows), side="right"))


@dataclass(frozen=True)
class ByFunction(_ByRow):
    partitioner: Callable[[pa.Table], Any]

    def buckets_of(self, rows: pa.Table) -> np.ndarray:
        name = name_of(self.partitioner)
        with user_code(name):
            chosen = np.asarray(self.partitioner(rows))
        if chosen.shape != (rows.num_rows,) or chosen.dtype.kind not in "iub":
            raise ProgramError(
                f"the partitioner {name} must return an integer for each of the {rows.num_rows} rows, "
                f"not {chosen.dtype} values of shape {chosen.shape}"
            )
        if len(outside := chosen[(chosen < 0) | (chosen >= self.buckets)]):
            raise ProgramError(f"the partitioner {name} chose {outside[0]}, outside 0 to {self.buckets - 1}")
        return chosen


def types_of(rows: Node, keys: Sequence[str]) -> list[str]:
    return [kind for _, kind in describe(f"SELECT {', '.join(keys)} FROM {stand_in(rows.types)}")]


def canonical(rows: Node, keys: Sequence[str]) -> list[str]:
    """Keys that hash alike in two tables, whatever the width of their numbers or the unit of their times."""
    common = {"text": "VARCHAR", "time": "TIMESTAMP"}

    def cast(key: str, kind: str) -> str:
        if family(kind) == "integer":
            key = f"CAST({key} AS HUGEINT)"
        return f"CAST({key} AS {'DOUBLE' if is_number(kind) else common.get(family(kind), kind)})"

    return list(map(cast, keys, types_of(rows, keys)))


def sort_key(rows: Node, keys: Sequence[str], descending: Sequence[bool]) -> str:
    """SQL for bytes that compare as the rows do."""
    parts = [
        (f"normalized_interval({key})" if kind == "INTERVAL" else key)
        + f", '{'DESC' if down else 'ASC'} NULLS LAST'"
        for key, kind, down in zip(keys, types_of(rows, keys), descending, strict=True)
    ]
    # Without the text, a short key would come as an integer.
    return f"create_sort_key({', '.join(parts)}, '', 'ASC NULLS LAST')"


def chunks(batches: Iterable[pa.RecordBatch], share: int = 1) -> Iterator[pa.Table]:
    """The rows again, in tables that are large enough to sort well and small enough for the budget."""
    most = min(_CHUNK_BYTES, current_engine().memory // 16) // share + 1
    held: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        step = max(1024, batch.num_rows * most // max(1, batch.nbytes))
        for start in range(0, batch.num_rows, step):
            held.append(batch.slice(start, step))
            size += held[-1].nbytes
            if size >= most // 2:
                yield pa.Table.from_batches(held)
                held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


def reordered(rows: pa.Table, order: pa.Array) -> pa.Table:
    try:
        return rows.take(order)
    except pa.ArrowNotImplementedError as error:
        raise InputError(f"a column cannot be shuffled, so cast it to a plainer type: {error}") from error
