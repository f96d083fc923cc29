import logging
from pathlib import Path

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from distributed import Client

from benchmarks.harness.answers import Fetch
from benchmarks.harness.isolation import demand_isolation
from benchmarks.jobs.workloads import (
    BATCH_ROWS,
    MEASURED,
    Dataset,
    grouped,
    measure,
    no_op,
    returned,
    written,
)
from shoal.runtime.machine import usable_cores, usable_memory


def local(dataset: Dataset) -> Client:
    demand_isolation()
    return Client(
        n_workers=usable_cores(),
        threads_per_worker=1,
        memory_limit=usable_memory() * 7 // 10 // usable_cores(),
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.ERROR,
    )


def threads(dataset: Dataset) -> None:
    # The default shuffle of this scheduler goes through the disk.
    dask.config.set(
        {"scheduler": "threads", "num_workers": usable_cores(), "dataframe.shuffle.method": "tasks"}
    )


def join(client: Client | None, dataset: Dataset, output: Path) -> Fetch:
    lines, orders = (dd.read_parquet(dataset.table(name)) for name in ("lines", "orders"))
    lines = lines.assign(revenue=lines.price * (1 - lines.discount))[["order_key", "revenue"]]
    return _collect(lines.merge(orders, on="order_key").groupby("day").revenue.agg(["sum", "count"]))


def sort(client: Client | None, dataset: Dataset, output: Path) -> Fetch:
    records = dd.read_parquet(dataset.table("records")).sort_values("key")
    records.to_parquet(output, write_index=False, compression="snappy", use_dictionary=False)
    return written(output)


def function(client: Client | None, dataset: Dataset, output: Path) -> Fetch:
    posts = dd.read_parquet(dataset.table("posts"))
    measured = posts.map_partitions(_measure_frame, meta=MEASURED.empty_table().to_pandas())
    return _collect(measured.groupby("city").sum())


def many_tasks(client: Client, dataset: Dataset, output: Path) -> Fetch:
    return returned(client.gather(client.map(no_op, dataset.arguments(), pure=False)))


def single_tasks(client: Client, dataset: Dataset, output: Path) -> Fetch:
    return returned([client.submit(no_op, number, pure=False).result() for number in dataset.arguments()])


def _measure_frame(posts: pd.DataFrame) -> pd.DataFrame:
    batches = pa.Table.from_pandas(posts, preserve_index=False).to_batches(BATCH_ROWS)
    return pa.Table.from_batches(map(measure, batches), MEASURED).to_pandas()


def _collect(groups: dd.DataFrame) -> Fetch:
    return grouped(pa.Table.from_pandas(groups.compute().reset_index()))
