"""What each side of the patterns, searches and features is asked, and the digests that check its answer."""

import tempfile
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.harness.answers import Fetch, by_id
from benchmarks.inputs.edges import Edges

STARTS = 1000
ROAD_PAIRS, SOCIAL_PAIRS = 5, 200
LONGEST_CYCLE = 5
MOST_SIMILAR, TOP_RANKS = 10, 100
DIMENSIONS = 128
# Both conditions are SQL over the payments x, y and z, for Shoal and for DuckDB alike.
PASSED_ON = """x.amount > 50 AND y.amount BETWEEN 0.8 * x.amount AND x.amount
               AND y.time > x.time AND y.time <= x.time + INTERVAL 1 DAY"""
LARGE_CHAIN = "x.amount > 700 AND y.amount > 700 AND z.amount > 700 AND x.time < y.time AND y.time < z.time"
CYPHER_SCHEMA = (
    "CREATE NODE TABLE Account(id INT64, PRIMARY KEY(id))",
    "CREATE REL TABLE Pays(FROM Account TO Account)",
)


@cache
def starts(edges: Edges) -> np.ndarray:
    return np.sort(
        np.random.default_rng(0).choice(len(edges.ids), min(STARTS, len(edges.ids)), replace=False)
    )


def pairs(edges: Edges, count: int) -> list[list[int]]:
    return np.random.default_rng(0).integers(len(edges.ids), size=(count, 2)).tolist()


def closed_walks_in_cypher(length: int) -> str:
    steps = "".join(f"-[e{step}:Pays]->(v{step}:Account)" for step in range(1, length))
    return f"MATCH (v0:Account){steps}-[e0:Pays]->(v0) RETURN count(*)"


def numbered_files(edges: Edges) -> dict[str, Path]:
    """A CSV file for each table of CYPHER_SCHEMA. An account is the number in its name."""
    payments, folder = pq.read_table(edges.file), Path(tempfile.mkdtemp())
    ends = {end: pc.utf8_slice_codeunits(payments[end], 2).cast(pa.int64()) for end in ("source", "target")}
    tables = {"Account": {"id": np.unique(np.concatenate(list(ends.values())))}, "Pays": ends}
    for name, columns in tables.items():
        pyarrow.csv.write_csv(pa.table(columns), folder / f"{name}.csv")
    return {name: folder / f"{name}.csv" for name in tables}


def counted(matches: int) -> Fetch:
    return lambda: pa.table({"matches": [int(matches)]})


def new_file() -> Path:
    return Path(tempfile.mkdtemp(), "matches.parquet")


def matches_in(file: Path) -> Fetch:
    """Every field of every row, in a fixed order."""

    def fetch() -> pa.Table:
        rows = pq.read_table(file).flatten()
        file.unlink()
        names = sorted(rows.column_names)
        return rows.select(names).sort_by([(name, "ascending") for name in names])

    return fetch


def cycles_in(accounts: pa.ChunkedArray, times: pa.ChunkedArray) -> pa.Table:
    """From a list of accounts for each cycle, and one of the times of its payments."""
    texts = {"accounts": accounts, "times": times.cast(pa.list_(pa.int64()))}
    rows = {name: pc.binary_join(lists.cast(pa.list_(pa.string())), " ") for name, lists in texts.items()}
    return pa.table(rows).sort_by([(name, "ascending") for name in rows])


def reached(edges: Edges, found: Sequence[Iterable[int]]) -> Fetch:
    """From the vertices that each start reaches."""

    def fetch() -> pa.Table:
        each = [edges.ids[np.fromiter(vertices, np.int64)] for vertices in found]
        sizes, sums = [len(ids) for ids in each], [ids.sum() for ids in each]
        return pa.table({"start": edges.ids[starts(edges)], "size": sizes, "sum": sums})

    return fetch


def lengths(distances: Iterable[float]) -> pa.Table:
    return pa.table({"distance": np.fromiter(distances, np.float64)})


def projected(edges: Edges, vectors: np.ndarray) -> pa.Table:
    """Each unit vector along one random direction, plus 2, so that a relative tolerance suits all."""
    direction = np.random.default_rng(0).standard_normal(DIMENSIONS, np.float32)
    return by_id(edges.ids, 2 + vectors @ (direction / np.linalg.norm(direction)))


def top_ranks(edges: Edges, found: Iterable[tuple[np.ndarray, np.ndarray]]) -> pa.Table:
    """From each start's top vertices and their ranks: the ranks' sum, and a sum that depends on the vertices.

    In the second, only a rank's excess over the last place counts, so a tie for that place changes nothing.
    """
    weights, sums, mixes = np.random.default_rng(0).random(len(edges.ids)), [], []
    for vertices, ranks in found:
        last = ranks.min() if len(ranks) == TOP_RANKS else 0
        sums.append(ranks.sum())
        mixes.append((ranks - last) @ weights[vertices])
    return pa.table({"start": edges.ids[starts(edges)], "sum": sums, "mix": mixes})
