import logging
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import ray
import ray.data

from benchmarks.harness.answers import Fetch
from benchmarks.harness.isolation import demand_isolation
from benchmarks.harness.nodes import NODES
from benchmarks.jobs.workloads import BATCH_ROWS, Dataset, grouped, measure, written

_PARTITIONS = 8 * NODES


def on_ray(dataset: Dataset) -> None:
    demand_isolation()
    ray.init(address="auto", logging_level=logging.ERROR, log_to_driver=False)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    # Their default of 200 suits a far larger cluster.
    context.default_hash_shuffle_parallelism = context.read_op_min_num_blocks = _PARTITIONS
    logging.getLogger("ray.data").setLevel(logging.ERROR)


def join(session: None, dataset: Dataset, output: Path) -> Fetch:
    lines, orders = (ray.data.read_parquet(dataset.table(name)) for name in ("lines", "orders"))
    lines = lines.map_batches(_revenue, batch_format="pyarrow", batch_size=None)
    joined = lines.join(orders, "inner", num_partitions=_PARTITIONS, on=("order_key",))
    return _totals(joined, "day", [("revenue", "sum"), ("revenue", "count")])


def sort(session: None, dataset: Dataset, output: Path) -> Fetch:
    records = ray.data.read_parquet(dataset.table("records")).sort("key")
    records.write_parquet(str(output), compression="snappy", use_dictionary=False)
    return written(output)


def function(session: None, dataset: Dataset, output: Path) -> Fetch:
    measured = ray.data.read_parquet(dataset.table("posts")).map_batches(
        lambda posts: pa.Table.from_batches(map(measure, posts.to_batches(BATCH_ROWS))),
        batch_format="pyarrow",
        batch_size=None,
    )
    return _totals(measured, "city", [("distance", "sum"), ("words", "sum")])


def _revenue(lines: pa.Table) -> pa.Table:
    revenue = pc.multiply(lines["price"], pc.subtract(1, lines["discount"]))
    return pa.table({"order_key": lines["order_key"], "revenue": revenue})


def _totals(rows: ray.data.Dataset, key: str, aggregates: list[tuple[str, str]]) -> Fetch:
    """Arrow aggregates each block and the driver adds them up, which spares `groupby` its shuffle."""
    partial = rows.map_batches(
        lambda block: block.group_by(key).aggregate(aggregates), batch_format="pyarrow", batch_size=None
    )
    blocks = pa.concat_tables(partial.iter_batches(batch_format="pyarrow", batch_size=None))
    return grouped(blocks.group_by(key).aggregate([(f"{name}_{how}", "sum") for name, how in aggregates]))
