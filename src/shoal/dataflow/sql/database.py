"""A private DuckDB database that lasts for one query and keeps to the Engine's limits."""

from __future__ import annotations

import errno
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self, TypeVar

import pyarrow as pa

from shoal.dataflow.execution.streams import arrow_reader
from shoal.dataflow.sql.common_type import family
from shoal.dataflow.sql.exchange import check_importable, exported
from shoal.dataflow.sql.messages import for_the_user
from shoal.dataflow.sql.syntax import quoted
from shoal.errors import InputError, ShoalError
from shoal.runtime.cancellation import check_cancelled, interruptible, stopping_on_cancel
from shoal.runtime.engine import current_engine
from shoal.runtime.lazy import LazyModule
from shoal.runtime.leftovers import sweep, temporary_folder
from shoal.runtime.memory.scratch import scratch_folder

if TYPE_CHECKING:
    import duckdb
else:
    duckdb = LazyModule("duckdb")

Outcome = TypeVar("Outcome")

BATCH_ROWS = 1 << 18
SAFE_SETTINGS: dict[str, Any] = {"python_enable_replacements": False, "autoinstall_known_extensions": False}


class OverBudgetError(ShoalError):
    """DuckDB could not spill enough."""


class Database:
    def __enter__(self) -> Self:
        engine = current_engine()
        self._busy = threading.Lock()
        # DuckDB keeps only the text of an error raised by a source, so the error itself waits here.
        self._failures: list[BaseException] = []
        with ExitStack() as stack:
            with scratch_folder() as scratch:
                sweep(scratch)  # what a killed job left
                spill = stack.enter_context(temporary_folder(scratch))
            self._connection = duckdb.connect(
                config={
                    "threads": engine.workers,
                    "async_threads": engine.workers,
                    "memory_limit": f"{engine.memory}B",
                    "enable_external_file_cache": False,  # a query reads its files once
                    "temp_directory": str(spill),
                    **SAFE_SETTINGS,
                }
            )
            stack.callback(self._close)
            stack.enter_context(stopping_on_cancel(self._connection.interrupt))
            self._run(lambda: hide_progress(self._connection))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def attach(self, name: str, schema: pa.Schema, batches: Callable[[], Iterator[pa.RecordBatch]]) -> None:
        feed = _Feed(schema, batches, self._failures)
        self._run(lambda: self._connection.register(name, feed))

    def execute(self, sql: str) -> list[tuple[Any, ...]]:
        return self._run(lambda: self._connection.execute(sql).fetchall())

    def read(self, sql: str) -> pa.RecordBatchReader:
        reader = self._run(lambda: relation_reader(self._connection.sql(sql)))
        return pa.RecordBatchReader.from_batches(
            reader.schema, iter(lambda: self._run(lambda: next(reader, None)), None)
        )

    def _run(self, work: Callable[[], Outcome]) -> Outcome:
        def exclusively() -> Outcome:
            with self._busy:
                check_cancelled()
                return work()

        try:
            return interruptible(exclusively)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            check_cancelled()
            if self._failures:
                raise self._failures[0] from self._failures[0].__cause__
            raise query_error(error) from error

    def _close(self) -> None:
        while not self._busy.acquire(timeout=0.02):
            self._connection.interrupt()
        self._connection.close()
        self._busy.release()


class _Feed:
    """Batches as a stream, which DuckDB opens anew each time that it binds or scans."""

    def __init__(
        self,
        schema: pa.Schema,
        batches: Callable[[], Iterator[pa.RecordBatch]],
        failures: list[BaseException],
    ) -> None:
        self.batches, self.failures = batches, failures
        self.open = arrow_reader(schema, self._batches)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        try:
            for batch in self.batches():
                check_cancelled()
                check_importable(batch)
                yield batch
        except GeneratorExit:
            raise
        except BaseException as error:
            self.failures.append(error)
            raise

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.open().__arrow_c_stream__(requested_schema)


def hide_progress(connection: duckdb.DuckDBPyConnection) -> None:
    """In a notebook that lacks ipywidgets the bar is off already, and setting it is an error."""
    if connection.execute("SELECT current_setting('enable_progress_bar')").fetchall()[0][0]:
        connection.execute("SET enable_progress_bar = false").fetchall()


def query_error(error: Exception) -> ShoalError:
    message = for_the_user(str(error))
    if "Out of Memory Error" in message:
        return OverBudgetError(f"the query needs more than the Engine's memory: {message.splitlines()[0]}")
    if "IO Error" not in message:
        return InputError(message)
    for reason in map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
        if reason in message:
            return ShoalError(f"cannot write the query's output or scratch files: {reason}")
    return ShoalError(message)


def relation_reader(relation: duckdb.DuckDBPyRelation) -> pa.RecordBatchReader:
    """A relation's rows, with each value as it is there."""
    kinds = [str(kind) for kind in relation.types]
    is_narrow = all(family(kind) in ("integer", "float", "time", "BOOLEAN") for kind in kinds)
    batch_rows = BATCH_ROWS if is_narrow else BATCH_ROWS // 16
    columns = [f"#{position + 1}" for position in range(len(kinds))]
    values = list(map(exported, columns, relation.types, relation.columns))
    if values == columns:
        return relation.to_arrow_reader(batch_rows)
    items = [f"{value} AS {quoted(name)}" for value, name in zip(values, relation.columns, strict=True)]
    reader = relation.project(", ".join(items)).to_arrow_reader(batch_rows)
    schema = pa.schema(
        field.with_type(pa.uuid()) if kind == "UUID" else field
        for field, kind in zip(reader.schema, kinds, strict=True)
    )
    return pa.RecordBatchReader.from_batches(schema, (batch.cast(schema) for batch in reader))
