"""The input files, each made when it is first needed and kept in benchmarks/data/."""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness.answers import RELATIONS
from benchmarks.harness.interpreter import ROOT
from benchmarks.inputs import corpus, datasets, large, logs
from benchmarks.inputs.edges import Edges, save_numbered
from benchmarks.jobs import searches, solvers
from benchmarks.jobs.workloads import Dataset

SHOAL = str(Path(sys.executable).with_name("shoal"))
_ANSWERS = ".answers.parquet"
# Integer weights run from 1 to this, as in the GAP suite.
_HEAVIEST = 255
DATA = Path(__file__).parents[1] / "data"


@dataclass(frozen=True)
class Size:
    name: str
    rmat_scale: int
    grid_side: int
    linkage_pairs: int
    # Tables have their full number of rows divided by this.
    table_divisor: int
    disk_bytes: int


SIZES = {
    "small": Size(
        "small", rmat_scale=16, grid_side=200, linkage_pairs=250_000, table_divisor=50, disk_bytes=400 * 10**6
    ),
    "full": Size(
        "full",
        rmat_scale=22,
        grid_side=2000,
        linkage_pairs=16_000_000,
        table_divisor=1,
        disk_bytes=72 * 10**9,
    ),
}


class Inputs:
    def __init__(self, size: Size, gap: Path | None = None) -> None:
        """`gap` is the folder of the GAP suite's binaries."""
        self.size, self.gap = size, gap
        self.folder = DATA / size.name
        self.folder.mkdir(parents=True, exist_ok=True)

    def missing_disk_bytes(self) -> int:
        made = sum(file.stat().st_size for file in self.folder.rglob("*"))
        return max(0, self.size.disk_bytes - made - shutil.disk_usage(self.folder).free)

    def path(self, name: str, make: Callable[[Path], None] | None = None) -> Path:
        """`make` writes a file that has no recipe here, such as a peer's own form of a graph."""
        path = self.folder / name
        if not path.exists():
            print(f"  making {name}", file=sys.stderr)
            # An interrupted run must not leave half an input under the final name.
            with tempfile.TemporaryDirectory(dir=self.folder) as unfinished:
                if make:
                    make(Path(unfinished, name))
                elif name in _TABLES:
                    _TABLES[name].make(self._rows(name), Path(unfinished, name))
                elif name.endswith(_ANSWERS):
                    edges = self.path(name.removesuffix(_ANSWERS))
                    pq.write_table(large.answers(edges), Path(unfinished, name))
                else:
                    _RECIPES[name].make(self, Path(unfinished, name))
                Path(unfinished, name).rename(path)
        return path

    def edges(self, name: str) -> Edges:
        return Edges(self.path(name), self.path(f"{_RECIPES[name].graph}.numbered"))

    def source(self, name: str) -> Edges | Dataset:
        if name in _TABLES:
            return Dataset(self.path(name), sample=Inputs(SIZES["small"]).path(name))
        return self.edges(name)

    def answer(self, name: str) -> pa.Table | None:
        """The right answer, for an input that serves one job."""
        if name == "rmat-minor":
            return self.large_answer(name, "pagerank")
        return pq.read_table(self.path(name) / datasets.ANSWER) if name in _TABLES else None

    def large_answer(self, name: str, work: str) -> pa.Table:
        columns = {"pagerank": "value", "components": "component"}
        return pq.read_table(self.path(name + _ANSWERS), columns=["id", columns[work]])

    def edge_count(self, name: str) -> int:
        if _RECIPES[name].graph == name:
            return large.edge_count(self.path(name))
        return pq.read_metadata(self.path(f"{_RECIPES[name].graph}.parquet")).num_rows

    def stated_edge_count(self, name: str) -> int | None:
        """None for an input whose title already says how large it is."""
        return None if name in _TABLES or _RECIPES[name].graph == "few" else self.edge_count(name)

    def title(self, name: str) -> str:
        if name in _TABLES:
            rows = self._rows(name)
            return _TABLES[name].title.format(rows=rows, orders=rows // 4, megabytes=rows // 10**6)
        scales = {"large_scale": self.size.rmat_scale + 3, "huge_scale": self.size.rmat_scale + 4}
        scales["lesser_scale"] = self.size.rmat_scale - 2
        scales |= {name: self.size.rmat_scale - less for name, less in _LESS_SCALES.items()}
        return _RECIPES[name].title.format(**vars(self.size), **scales)

    def _rows(self, name: str) -> int:
        tables = _TABLES[name]
        return max(tables.rows // self.size.table_divisor, tables.least_rows)


def _shoal(*arguments: object) -> None:
    subprocess.run([SHOAL, *map(str, arguments)], check=True)


def _copy(query: str, source: Path, path: Path, options: str = "FORMAT parquet") -> None:
    with duckdb.connect(config={"temp_directory": str(path.parent)}) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.read_parquet(str(source)).create_view("edges")
        connection.execute(f"COPY ({query}) TO ? ({options})", [str(path)])


def _weighted_rmat(inputs: Inputs, path: Path, less_scale: int = 0) -> None:
    # Libraries treat loops and repeated edges differently, so nobody gets any.
    generated = path.with_name("generated.parquet")
    _shoal("generate", "rmat", "--scale", inputs.size.rmat_scale - less_scale, "--weighted", "-o", generated)
    query = """SELECT source, target, min(weight) AS weight FROM edges WHERE source <> target
               GROUP BY source, target ORDER BY hash(source, target)"""
    _copy(query, generated, path)


def _rmat(inputs: Inputs, path: Path) -> None:
    _copy("SELECT source, target FROM edges", inputs.path("rmat-weighted.parquet"), path)


def _scatter(source: Path, path: Path) -> None:
    query = "SELECT (hash(source) >> 1)::BIGINT AS source, (hash(target) >> 1)::BIGINT AS target FROM edges"
    _copy(query, source, path)


def _scattered_rmat(inputs: Inputs, path: Path) -> None:
    _scatter(inputs.path("rmat.parquet"), path)


def _scattered(inputs: Inputs, path: Path) -> None:
    _weighted_rmat(inputs, dense := path.with_name("dense.parquet"), less_scale=2)
    _scatter(dense, path)


def _integer_rmat(inputs: Inputs, path: Path) -> None:
    query = f"SELECT source, target, ceil({_HEAVIEST} * weight) AS weight FROM edges"
    _copy(query, inputs.path("rmat-weighted.parquet"), path)


def _numbered_integer_rmat(inputs: Inputs, path: Path) -> None:
    """Only the weights differ from R-MAT's, so the other arrays are links."""
    path.mkdir()
    for file in inputs.path("rmat.numbered").glob("*.npy"):
        if file.stem.endswith("-data"):
            np.save(path / file.name, np.ceil(_HEAVIEST * np.load(file)))
        else:
            os.link(file, path / file.name)


def _uniform(inputs: Inputs, path: Path) -> None:
    """Both ends of an edge are drawn evenly. Loops and repeated edges are dropped."""
    random, count = np.random.default_rng(0), 1 << inputs.size.rmat_scale - 1
    pairs = np.sort(random.integers(count * count, size=16 * count))
    pairs = pairs[(np.diff(pairs, prepend=-1) > 0) & (pairs // count != pairs % count)]
    sources, targets = np.divmod(random.permutation(pairs), count)
    weights = random.integers(1, _HEAVIEST + 1, len(pairs)).astype(np.float64)
    pq.write_table(pa.table({"source": sources, "target": targets, "weight": weights}), path)


def _roads(inputs: Inputs, path: Path) -> None:
    """70% of the grid's edges."""
    grid = pq.read_table(inputs.path("grid.parquet"))
    kept = grid.filter(np.random.default_rng(0).random(grid.num_rows) < 0.7)
    pq.write_table(kept.set_column(2, "weight", [np.ceil(_HEAVIEST * kept["weight"].to_numpy())]), path)


def _text_rmat(inputs: Inputs, path: Path) -> None:
    _copy("FROM edges", inputs.path("rmat.parquet"), path, "FORMAT csv, DELIMITER ' ', HEADER false")


def _rmat_parts(inputs: Inputs, path: Path) -> None:
    _copy("FROM edges", inputs.path("rmat.parquet"), path, "FORMAT parquet, FILE_SIZE_BYTES '32MB'")


def _delta_rmat(inputs: Inputs, path: Path) -> None:
    from deltalake import convert_to_deltalake

    shutil.copytree(inputs.path("rmat-parts"), path)
    convert_to_deltalake(path)


def _saved_rmat(inputs: Inputs, path: Path) -> None:
    _shoal("import", inputs.path("rmat.parquet"), path)


def _generated(more_scale: int, edge_factor: int) -> Callable[[Inputs, Path], None]:
    def make(inputs: Inputs, path: Path) -> None:
        scale = inputs.size.rmat_scale + more_scale
        _shoal("generate", "rmat", "--scale", scale, "--edge-factor", edge_factor, "-o", f"{path}/")

    return make


def _simple_rmat(less_scale: int, inputs: Inputs, path: Path) -> None:
    """No pair is joined both ways, so every library sees one undirected graph too."""
    _weighted_rmat(inputs, both_ways := path.with_name("both-ways.parquet"), less_scale)
    query = """FROM edges QUALIFY row_number() OVER (
                   PARTITION BY least(source, target), greatest(source, target) ORDER BY weight, source
               ) = 1 ORDER BY hash(source, target)"""
    _copy(query, both_ways, path)


def _social(inputs: Inputs, path: Path) -> None:
    """R-MAT with 4 edges for each vertex. Ids are shuffled, so their order says nothing of degree."""
    scale, generated = inputs.size.rmat_scale - _LESS_SCALES["medium"], path.with_name("generated.parquet")
    _shoal("generate", "rmat", "--scale", scale, "--edge-factor", 4, "-o", generated)
    ids = np.random.default_rng(0).permutation(1 << scale)
    _write_relations(*(ids[ends] for ends in pq.read_table(generated).columns), path)


def _ring(inputs: Inputs, path: Path, size: str = "medium") -> None:
    """Watts and Strogatz's small world: each vertex is joined to the next 4, bar a tenth that go anywhere."""
    random, count = np.random.default_rng(0), 1 << inputs.size.rmat_scale - _LESS_SCALES[size]
    sources, steps = np.divmod(np.arange(4 * count), 4)
    steps = np.where(random.random(len(steps)) < 0.1, random.integers(count, size=len(steps)), steps + 1)
    _write_relations(sources, (sources + steps) % count, path)


def _write_relations(sources: np.ndarray, targets: np.ndarray, path: Path) -> None:
    """The edges of a simple undirected graph, shuffled, each with a weight and a `relation` that is text."""
    random = np.random.default_rng(1)
    pairs = np.minimum(sources, targets) << 32 | np.maximum(sources, targets)
    kept = np.unique(pairs, return_index=True)[1]
    kept = random.permutation(kept[sources[kept] != targets[kept]])
    columns = {"weight": 1 + 9 * random.random(len(kept)), "relation": random.choice(RELATIONS, len(kept))}
    pq.write_table(pa.table({"source": sources[kept], "target": targets[kept], **columns}), path)


def _grid(inputs: Inputs, path: Path, divisor: int = 1) -> None:
    side = inputs.size.grid_side // divisor
    _shoal("generate", "grid", "--rows", side, "--columns", side, "-o", path)


def _linkage(inputs: Inputs, path: Path) -> None:
    """Scored pairs of records, such as crm-9f2c41d07be35a68, in shuffled clusters of mostly 2 to 6."""
    random = np.random.default_rng(0)
    pairs = inputs.size.linkage_pairs
    clusters = np.repeat(np.arange(pairs // 3), 1 + random.geometric(0.4, pairs // 3))
    # A record matches most of the next three in its cluster.
    window = np.lib.stride_tricks.sliding_window_view(clusters, 4)
    matches = (window[:, 1:] == window[:, :1]) & (random.random((len(window), 3), np.float32) < 0.8)
    left, gap = np.divmod(random.permutation(np.flatnonzero(matches)[:pairs]), 3)
    numbered = path.with_name("numbered.parquet")
    pq.write_table(pa.table({"a": left, "b": left + gap + 1, "score": random.random(pairs)}), numbered)
    record = "['crm', 'billing', 'web'][1 + {0} % 3] || '-' || printf('%016x', hash({0}))".format
    query = f"SELECT {record('a')} AS source, {record('b')} AS target, 0.5 + score / 2 AS score FROM edges"
    _copy(query, numbered, path)


def _payments(skew: float, inputs: Inputs, path: Path) -> None:
    generate = runpy.run_path(str(ROOT / "examples" / "payments.py"))["generate"]
    rows, _ = generate(2_000_000 // inputs.size.table_divisor, skew=skew)
    pq.write_table(rows.rename_columns({"payer": "source", "payee": "target"}), path)


def _few_edges() -> list[tuple[int, int, float]]:
    """400 weighted edges among the vertices 1 to 100, with no loop and no pair joined twice."""
    random = np.random.default_rng(0)
    pairs = random.permuted(random.permutation(np.transpose(np.triu_indices(100, 1)))[:400] + 1, axis=1)
    return [(source, target, random.integers(1, 100) / 4) for source, target in pairs]


def _few(inputs: Inputs, path: Path) -> None:
    path.write_text(
        "source,target,weight\n" + "".join(f"{a},{b},{weight}\n" for a, b, weight in _few_edges())
    )


def _few_as_dimacs(inputs: Inputs, path: Path) -> None:
    path.write_text("p edge 100 400\n" + "".join(f"e {a} {b}\n" for a, b, _ in _few_edges()))


def _numbered(name: str) -> Callable[[Inputs, Path], None]:
    def make(inputs: Inputs, path: Path) -> None:
        with duckdb.connect() as connection:
            edges = connection.sql("FROM query_table(?)", params=[str(inputs.path(name))]).to_arrow_table()
        save_numbered(path, edges)

    return make


@dataclass(frozen=True)
class _Recipe:
    make: Callable[[Inputs, Path], None]
    graph: str
    title: str = ""


_RECIPES = {
    "rmat.parquet": _Recipe(_rmat, "rmat", "R-MAT {rmat_scale}"),
    "rmat-weighted.parquet": _Recipe(_weighted_rmat, "rmat", "R-MAT {rmat_scale}, weighted"),
    "rmat-scattered.parquet": _Recipe(_scattered_rmat, "rmat", "R-MAT {rmat_scale}, 64-bit ids"),
    "rmat.txt": _Recipe(_text_rmat, "rmat", "R-MAT {rmat_scale} as text"),
    "rmat-parts": _Recipe(_rmat_parts, "rmat", "R-MAT {rmat_scale} in parts"),
    "rmat.delta": _Recipe(_delta_rmat, "rmat", "R-MAT {rmat_scale} as a Delta table"),
    "rmat.shoal": _Recipe(_saved_rmat, "rmat", "R-MAT {rmat_scale}, saved"),
    "rmat.numbered": _Recipe(_numbered("rmat-weighted.parquet"), "rmat"),
    "rmat-minor": _Recipe(_generated(-5, 16), "rmat-minor"),
    "rmat-large": _Recipe(_generated(3, 20), "rmat-large", "R-MAT {large_scale}"),
    "rmat-huge": _Recipe(_generated(4, 16), "rmat-huge", "R-MAT {huge_scale}"),
    "grid.parquet": _Recipe(_grid, "grid", "{grid_side} x {grid_side} grid"),
    "grid.numbered": _Recipe(_numbered("grid.parquet"), "grid"),
    "linkage.parquet": _Recipe(_linkage, "linkage", "Record linkage, string ids"),
    "linkage.numbered": _Recipe(_numbered("linkage.parquet"), "linkage"),
    "rmat-integer.parquet": _Recipe(_integer_rmat, "rmat-integer", "R-MAT {rmat_scale}"),
    "rmat-integer.numbered": _Recipe(_numbered_integer_rmat, "rmat-integer"),
    "few.csv": _Recipe(_few, "few", "400 edges as text"),
    "few.clq": _Recipe(_few_as_dimacs, "few"),
    "few.numbered": _Recipe(_numbered("few.csv"), "few"),
}
# Smaller graphs, for work that takes the peers long: what is taken off the scale, and what divides the side.
_LESS_SCALES, _DIVISORS = {"medium": 3, "million": 6, "modest": 7, "slight": 8}, {"medium": 4, "slight": 20}
_PLAIN_GRAPHS = {
    "uniform": (_uniform, "Uniform"),
    "roads": (_roads, "Road-like"),
    "social": (_social, "R-MAT {medium}, sparse"),
    "ring": (_ring, "Small world, degree 8"),
    **{f"ring-{size}": (partial(_ring, size=size), "Small world, degree 8") for size in ("modest", "slight")},
    "payments-even": (partial(_payments, 0), "Payments, no hubs"),
    "payments-skewed": (partial(_payments, 0.6), "Payments with hubs"),
    "scattered": (_scattered, "R-MAT {lesser_scale}, 64-bit ids"),
    **{
        f"rmat-{name}": (partial(_simple_rmat, less), f"R-MAT {{{name}}}")
        for name, less in _LESS_SCALES.items()
    },
    **{f"grid-{name}": (partial(_grid, divisor=it), "Square grid") for name, it in _DIVISORS.items()},
}
for _name, (_make, _title) in _PLAIN_GRAPHS.items():
    _RECIPES[f"{_name}.parquet"] = _Recipe(_make, _name, _title)
    _RECIPES[f"{_name}.numbered"] = _Recipe(_numbered(f"{_name}.parquet"), _name)


@dataclass(frozen=True)
class _Tables:
    make: Callable[[int, Path], None]
    rows: int
    title: str
    least_rows: int = 0


_TABLES = {
    "sales": _Tables(datasets.sales, 60_000_000, "{rows:,} lines of {orders:,} orders"),
    "records": _Tables(datasets.records, 20_000_000, "{rows:,} records of 100 bytes"),
    "posts": _Tables(datasets.posts, 30_000_000, "{rows:,} posts"),
}
_TABLES |= {f"{name}-quarter": replace(whole, rows=whole.rows // 4) for name, whole in _TABLES.items()}
_TABLES |= {
    "many-calls": _Tables(datasets.arguments, 10_000, "{rows:,} calls"),
    "few-calls": _Tables(datasets.arguments, 1000, "{rows:,} calls"),
}
_TABLES |= {
    f"{name}-{size}": _Tables(make, count, "{megabytes:,} MB of text")
    for name, make, size, count in (
        ("counted", corpus.counted, "100mb", 10**8),
        ("counted", corpus.counted, "1gb", 10**9),
        ("indexed", corpus.indexed, "1gb", 10**9),
        ("spectrum", corpus.spectrum, "3mb", 3 * 10**6),
        ("requests", logs.requests, "100mb", 10**8),
        ("requests", logs.requests, "1gb", 10**9),
        ("events", logs.events, "1gb", 10**9),
    )
}
_TABLES |= {
    f"{name}-tree": _Tables(searches.make, count, "Strongly correlated knapsack, {rows} items", least_rows=50)
    for name, count in searches.ITEM_COUNTS.items()
}
_TABLES |= {
    f"published-{kind}": _Tables(partial(solvers.make, kind), 0, f"{len(optima)} published instances")
    for kind, optima in solvers.OPTIMA.items()
}
