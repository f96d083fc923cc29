import os
import sys
import tempfile
from pathlib import Path

from pyspark.sql import SparkSession, functions

from benchmarks.harness.answers import Fetch
from benchmarks.harness.isolation import demand_isolation
from benchmarks.jobs.workloads import BATCH_ROWS, Dataset, grouped, measure, written
from shoal.runtime.machine import usable_cores, usable_memory


def local(dataset: Dataset) -> SparkSession:
    return session()


def session(more: dict[str, str] | None = None) -> SparkSession:
    demand_isolation()
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable
    )
    settings = {
        "spark.master": f"local[{usable_cores()}]",
        "spark.driver.memory": f"{usable_memory() * 4 // 10 // 2**20}m",
        "spark.driver.extraJavaOptions": f"-XX:+UseParallelGC -Djava.io.tmpdir={tempfile.gettempdir()}",
        "spark.sql.shuffle.partitions": 8 * usable_cores(),
        "spark.sql.execution.arrow.maxRecordsPerBatch": BATCH_ROWS,
        "spark.hadoop.parquet.enable.dictionary": False,
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.log.level": "ERROR",
    }
    return SparkSession.builder.config(map=settings | (more or {})).getOrCreate()


def join(spark: SparkSession, dataset: Dataset, output: Path) -> Fetch:
    lines, orders = (spark.read.parquet(dataset.table(name)) for name in ("lines", "orders"))
    # The default would sort both sides.
    joined = lines.join(orders.hint("shuffle_hash"), "order_key")
    revenue = functions.sum(lines.price * (1 - lines.discount))
    return grouped(joined.groupBy("day").agg(revenue, functions.count("*")).toArrow())


def sort(spark: SparkSession, dataset: Dataset, output: Path) -> Fetch:
    spark.read.parquet(dataset.table("records")).sort("key").write.parquet(str(output))
    return written(output)


def function(spark: SparkSession, dataset: Dataset, output: Path) -> Fetch:
    posts = spark.read.parquet(dataset.table("posts"))
    measured = posts.mapInArrow(
        lambda batches: map(measure, batches), "city int, distance double, words long"
    )
    return grouped(measured.groupBy("city").sum("distance", "words").toArrow())
