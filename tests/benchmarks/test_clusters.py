"""The references and the peers' answers of the groups `clusters` and `features`, on small cases."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.harness import linkage_references
from benchmarks.harness.answers import quality_of_levels
from benchmarks.harness.calls import GraphKey, Graphs
from benchmarks.inputs.edges import Edges, save_numbered
from benchmarks.peers import scipy

CHAINS = [("a", "b", 0.9), ("b", "c", 0.7), ("c", "d", 0.8), ("e", "f", 0.6), ("g", "h", 0.6)]


def graph_of(folder, rows, **companions):
    pairs = pa.table(list(zip(*rows, strict=True)), ["source", "target", "score"])
    pq.write_table(pairs, folder / "pairs.parquet")
    save_numbered(folder / "numbered", pairs)
    for name, columns in companions.items():
        pq.write_table(pa.table(columns), folder / "numbered" / f"{name}.parquet")
    return Edges(folder / "pairs.parquet", folder / "numbered")


@pytest.mark.parametrize(
    ("reference", "companion", "labels"),
    [
        ("with_unique", {"records": {"id": [*"abcdefgh"], "dataset": [*"12311123"]}}, "aaccefgg"),
        ("with_apart", {"apart": {"source": ["d", "e"], "target": ["a", "g"]}}, "aacceegg"),
        # The clusters x and z have merged, and e has split from z.
        ("with_previous", {"yesterday": {"id": [*"abcde"], "component": [*"xzzzz"]}}, "zzzzeegg"),
        # The label e has gone to another cluster, and y stays with the first of two equal parts.
        ("with_previous", {"yesterday": {"id": [*"abfg"], "component": [*"eeyy"]}}, "eeeeyygg"),
        # The first of the two equal parts of y prefers x, so the second keeps y.
        ("with_previous", {"yesterday": {"id": [*"abcg"], "component": [*"xxyy"]}}, "xxxxeeyy"),
    ],
)
def test_the_references_of_the_daily_job(tmp_path, reference, companion, labels):
    found = getattr(linkage_references, reference)(graph_of(tmp_path, CHAINS, **companion))
    assert found.to_pydict() == {"id": [*"abcdefgh"], "value": [*labels]}


@pytest.mark.parametrize("work", [scipy.jaccard, scipy.jaccard_in_blocks])
def test_scipys_top_ten_is_that_of_plain_sets(tmp_path, monkeypatch, work):
    monkeypatch.setattr(scipy, "_BLOCK_ENTRIES", 500)
    pairs = {tuple(sorted(pair)) for pair in np.random.default_rng(0).integers(60, size=(150, 2)).tolist()}
    edges = graph_of(tmp_path, [(a, b, 1.0) for a, b in pairs if a != b])
    near = {v: {a + b - v for a, b in pairs if a != b and v in (a, b)} for v in edges.ids.tolist()}
    expected = []
    for v, own in near.items():
        scores = sorted((-len(own & near[u]) / len(own | near[u]), u) for u in near if u != v)
        expected += [{"id": v, "other": u, "similarity": -score} for score, u in scores[:10] if score]
    assert work(scipy.ones(edges), edges)().to_pylist() == expected


def test_communities_that_stay_too_large_are_counted(tmp_path):
    edges = graph_of(tmp_path, [(v, v + 1, 1.0) for v in range(19)])
    [quality] = quality_of_levels(edges, [0] * 20, [0] * 11 + [1] * 9).to_pylist()
    finest = 18 / 19 - (21 / 38) ** 2 - (17 / 38) ** 2
    assert quality == pytest.approx({"modularity": 0, "finest_modularity": finest, "oversized_share": 0.55})


def test_a_calls_peak_is_that_of_its_own_process(tmp_path):
    edges, graphs = graph_of(tmp_path, [(0, 1, 1.0), (1, 2, 1.0)]), Graphs()
    ballast = np.ones(400 * 10**6, np.uint8)
    try:
        timing = graphs.time(GraphKey("SciPy", "ones", "pairs"), edges, "jaccard", weighs=True)
    finally:
        graphs.keep_only(())
    assert 10**7 < timing.peak_bytes < ballast.nbytes
