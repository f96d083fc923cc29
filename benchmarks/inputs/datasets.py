"""The inputs of the table and task rows. Each is a folder of tables, with the answer that plain SQL gives."""

from collections.abc import Callable
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.jobs.workloads import digest

ANSWER = "answer.parquet"
_PARTS = 16
_ROW_GROUP = 250_000


def sales(rows: int, folder: Path) -> None:
    """TPC-H's lineitem and orders in outline. Keys are sparse, and the lines are in no order."""
    orders = rows // 4

    def order_key(numbers: np.ndarray) -> np.ndarray:
        return numbers // 8 * 32 + numbers % 8

    def some_lines(numbers: np.ndarray, random: np.random.Generator) -> dict[str, object]:
        return {
            "order_key": order_key(random.integers(orders, size=len(numbers))),
            "price": random.integers(90_000, 10_000_000, len(numbers)) / 100,
            "discount": random.integers(11, size=len(numbers)) / 100,
        }

    def some_orders(numbers: np.ndarray, random: np.random.Generator) -> dict[str, object]:
        return {
            "order_key": order_key(numbers),
            "day": random.integers(2406, size=len(numbers), dtype=np.int32),
        }

    _write(folder / "lines", rows, some_lines)
    _write(folder / "orders", orders, some_orders)
    query = """SELECT day, sum(price * (1 - discount)) AS revenue, count(*) AS lines
               FROM lines JOIN orders USING (order_key) GROUP BY day ORDER BY day"""
    _answer(folder, query)


def records(rows: int, folder: Path) -> None:
    """As gensort's: a key of 10 printable characters and a payload of 90. Both are random."""

    def some(numbers: np.ndarray, random: np.random.Generator) -> dict[str, object]:
        def text(width: int) -> pa.Array:
            characters = pa.py_buffer(random.integers(32, 127, len(numbers) * width, np.uint8))
            return pa.Array.from_buffers(pa.binary(width), len(numbers), [None, characters]).cast(pa.string())

        return {"key": text(10), "payload": text(90)}

    _write(folder / "records", rows, some)
    _answer(folder, "FROM records ORDER BY key", digest)


def posts(rows: int, folder: Path) -> None:
    def some(numbers: np.ndarray, random: np.random.Generator) -> dict[str, object]:
        texts = [" ".join(f"w{word}" for word in random.integers(999, size=1 + n % 6)) for n in range(20_000)]
        return {
            "city": random.integers(1000, size=len(numbers), dtype=np.int32),
            "latitude": random.uniform(-90, 90, len(numbers)),
            "longitude": random.uniform(-180, 180, len(numbers)),
            "text": pa.array(texts).take(random.integers(len(texts), size=len(numbers))),
        }

    _write(folder / "posts", rows, some)
    query = """SELECT city, sum(acos(cos(radians(latitude)) * cos(radians(longitude)))) AS distance,
                      sum(len(string_split(text, ' ')))::BIGINT AS words
               FROM posts GROUP BY city ORDER BY city"""
    _answer(folder, query)


def arguments(rows: int, folder: Path) -> None:
    _write(folder / "arguments", rows, lambda numbers, random: {"number": numbers})
    _answer(folder, "FROM arguments ORDER BY number")


def _write(
    folder: Path, rows: int, columns: Callable[[np.ndarray, np.random.Generator], dict[str, object]]
) -> None:
    folder.mkdir(parents=True)
    random = np.random.default_rng(list(folder.name.encode()))
    for part in range(_PARTS):
        numbers = np.arange(rows * part // _PARTS, rows * (part + 1) // _PARTS)
        table = pa.table(columns(numbers, random))
        pq.write_table(table, folder / f"part-{part:02}.parquet", row_group_size=_ROW_GROUP)


def _answer(
    folder: Path,
    query: str,
    reduce: Callable[[pa.RecordBatchReader], pa.Table] = pa.RecordBatchReader.read_all,
) -> None:
    with duckdb.connect(config={"temp_directory": str(folder.parent)}) as connection:
        connection.execute("SET enable_progress_bar = false")
        for table in folder.iterdir():
            connection.read_parquet(f"{table}/*.parquet").create_view(table.name)
        pq.write_table(reduce(connection.sql(query).to_arrow_reader()), folder / ANSWER)
