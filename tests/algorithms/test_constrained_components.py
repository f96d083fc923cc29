"""`components(unique=, apart=)`, against a plain sequential Kruskal."""

import random
import subprocess
import sys
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shoal
from shoal.algorithms.components import constrained
from tests.support.graphs import TINY, answers, under

SETUPS = [TINY, TINY._replace(budget=2000), TINY._replace(workers=3)]
SETUPS.append(TINY._replace(workers=2, budget=2000, sizes=TINY.sizes._replace(first_index=2**40)))


def plain_links(values, edges, apart, threshold=-np.inf):
    clusters = {vertex: {vertex} for vertex in values}
    for one, other, weight in sorted(edges, key=lambda edge: (-edge[2], sorted(edge[:2]))):
        joined = clusters[one] | clusters[other]
        held = [values[vertex] for vertex in joined if values[vertex] is not None]
        if weight >= threshold and len(held) == len(set(held)) and not any({*it} <= joined for it in apart):
            clusters |= dict.fromkeys(joined, joined)
    return {vertex: min(cluster) for vertex, cluster in clusters.items()}


@pytest.mark.parametrize(("setup", "seed"), [*product(SETUPS[:3], range(6)), (SETUPS[3], 0)])
def test_answers_match_a_sequential_reference(setup, seed, monkeypatch):
    monkeypatch.setattr(constrained, "_BATCH_EDGES", 30)
    draw = random.Random(seed)
    ids = [f"v{it}" if seed % 2 else 3 * it for it in range(90)]
    values = {id: draw.choice([None, *map(str, range([3, 20, 400][seed % 3]))]) for id in ids}
    edges = [(*draw.choices(ids, k=2), draw.randint(-2, 5) / 2) for _ in range([50, 80, 200][seed % 3])]
    apart, free = [tuple(draw.sample(ids, 2)) for _ in range(12)], dict.fromkeys(ids)
    with under(setup):
        vertices = pa.table({"id": ids, "dataset": list(values.values())})
        graph = shoal.Graph(edges, vertices=vertices, directed=seed < 3)
        assert answers(graph.components(unique="dataset")) == plain_links(values, edges, [])
        assert answers(graph.components(apart=apart)) == plain_links(free, edges, apart)
        high, low = (plain_links(values, edges, apart, threshold) for threshold in (1.5, 0))
        found = answers(graph.components(unique="dataset", apart=apart, thresholds=[0, 1.5]))
        assert found == {id: (low[id], high[id]) for id in ids}
        found = answers(graph.with_weight(False).components(unique="dataset", apart=apart))
        assert found == plain_links(values, [(*edge[:2], 1) for edge in edges], apart)


@pytest.mark.parametrize("setup", [SETUPS[0], SETUPS[2]])
@pytest.mark.parametrize(
    "scores",
    [
        np.array([-np.inf, -1.5, -1e-300, -0.0, 0.0, 0.9, np.nextafter(0.9, 1), np.inf]),
        np.array([0.9, 0.95], np.float32),
        np.array([-(2**63), -1, 0, 2**60, 2**60 + 1, 2**63 - 1]),
    ],
)
def test_ties_go_by_id_in_any_order_of_rows_and_ends(setup, scores):
    random = np.random.default_rng(0)
    ends, weights = random.integers(0, 300, (900, 2)), random.choice(scores, 900)
    values = dict(enumerate(random.integers(0, 100, 300).tolist()))
    apart = [(it, it + 150) for it in range(100)]
    expected = plain_links(values, list(zip(*ends.T.tolist(), weights.tolist(), strict=True)), apart)
    for _ in range(2):
        order, ids = random.permutation(900), random.permutation(300)
        sources, targets = random.permuted(ends, axis=1)[order].T
        edges = pa.table({"source": sources, "target": targets, "weight": weights[order]})
        with under(setup):
            graph = shoal.Graph(edges, vertices=pa.table({"id": ids, "set": [values[id] for id in ids]}))
            assert answers(graph.components(unique="set", apart=apart)) == expected


def test_values_come_in_several_chunks_and_some_vertices_have_none():
    """The parallel edges are many, and all alike."""
    batches = [pa.record_batch({"id": [id], "set": [value]}) for id, value in [(4, "a"), (3, "b"), (2, "b")]]
    with under(TINY):
        graph = shoal.Graph([(0, 1), (1, 2), (3, 4)] + [(2, 3)] * 100)
        graph = graph.with_vertices(pa.Table.from_batches(batches))
        assert answers(graph.components(unique="set")) == {0: 0, 1: 0, 2: 0, 3: 3, 4: 3}


@pytest.mark.parametrize("shared", [0, 50_000, 99_999])
def test_two_long_chains_that_many_edges_would_join(shared):
    """Each vertex is kept apart from a leaf of its own, and only one pair lies across the chains."""
    half = 100_000
    left, chains = np.arange(half), np.arange(2 * half)
    links, leaves = chains[chains % half > 0], chains + 2 * half
    edges = {"source": np.r_[links - 1, left, chains], "target": np.r_[links, left + half, leaves]}
    edges["weight"] = np.repeat([3, 2, 1], [len(links), half, len(chains)])
    apart = {"source": np.r_[chains, shared], "target": np.r_[leaves, shared + half]}
    labels = shoal.Graph(pa.table(edges)).components(apart=pa.table(apart)).to_arrow()["component"]
    assert np.array_equal(labels, np.r_[chains // half * half, leaves])


@pytest.mark.parametrize("setup", [SETUPS[0], SETUPS[2]])
def test_compound_and_kinded_ids(setup):
    pairs = {"set_l": ["a", "a"], "n_l": [1, 2], "set_r": ["b", "b"], "n_r": [1, 1], "weight": [1, 2]}
    with under(setup):
        graph = shoal.Graph(pa.table(pairs), source=("set_l", "n_l"), target=("set_r", "n_r"))
        part = graph.vertices.to_arrow()["id"].type[0].name
        kinded = shoal.Graph([(1, 1, 1), (2, 1, 2)], kinds=("a", "b"))
        apart = {"source_kind": ["a"], "source_id": [1], "target_kind": ["a"], "target_id": [2]}
        for result in (
            graph.components(unique=part),
            graph.components(apart=pa.table(pairs).slice(0, 1)),
            kinded.components(unique="kind"),
            kinded.components(apart=pa.table(apart)),
        ):
            labels = [tuple(id.values()) for id in result.to_arrow()["component"].to_pylist()]
            assert labels == [("a", 1), ("a", 2), ("a", 2)]


@pytest.mark.parametrize("setup", [SETUPS[0], SETUPS[2]])
def test_corner_cases(setup):
    edges = [(1, 2, 2**60), (2, 3, 2**60 + 1)]
    columns = {"id": [1, 2, 3], "zero": [0.0, None, -0.0], "none": [None] * 3, "list": [[1]] * 3}
    columns["nan"] = np.full(3, np.nan)
    columns["coded"] = pa.array(["x", "y", "x"]).dictionary_encode()
    with under(setup):
        graph = shoal.Graph(edges, vertices=pa.table(columns))
        for name in "zero", "coded":
            assert answers(graph.components(unique=name)) == {1: 1, 2: 2, 3: 2}
        for name in "none", "nan":
            assert answers(graph.components(unique=name, apart=[])) == {1: 1, 2: 1, 3: 1}
        assert answers(graph.subgraph(vertices="id > 5").components(unique="zero")) == {}
        with pytest.warns(UserWarning, match="1 of the 2 pairs .* such as 9"):
            assert answers(graph.components(apart=[(1, 9), (3, 1)])) == {1: 1, 2: 2, 3: 2}
        for options, message in [
            ({"unique": "nope"}, "no such column; they have zero"),
            ({"unique": "list"}, "plain values"),
            ({"apart": pa.table({"1": [2], "3": [3]})}, "taken for a header"),
            ({"apart": [(2, 2)]}, "names 2 twice"),
        ]:
            with pytest.raises(shoal.InputError, match=message):
                graph.components(**options)
        with pytest.raises(shoal.InputError, match="weight nan"):
            shoal.Graph([(1, 2, np.nan)]).components(apart=[(1, 2)])


@pytest.mark.parametrize("flags", [["--apart", "apart.csv"], ["--unique", "set", "--vertices", "ids.csv"]])
def test_the_command_keeps_the_edges_that_close_a_cycle(flags, tmp_path):
    (tmp_path / "edges.csv").write_text("source,target,weight\n007,7,0.9\n7,x,0.1\nx,007,0.5\n")
    (tmp_path / "apart.csv").write_text("one,other\n007,7\n")
    (tmp_path / "ids.csv").write_text("id,set\n007,a\n7,a\nx,\n")
    command = [sys.executable, "-m", "shoal", "components", "edges.csv", *flags, "-o", "out.parquet"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert answers(shoal.read(tmp_path / "out.parquet")) == {"007": "007", "7": "7", "x": "007"}


@pytest.mark.parametrize("is_categorical", [False, True])
def test_a_parquet_column_of_few_values_counts_as_in_memory(tmp_path, is_categorical):
    random = np.random.default_rng(0)
    # Each row group meets the values in another order.
    datasets = pa.array(random.choice(["crm", "shop", "web", None], 3000).tolist())
    records = pa.table({"id": random.permutation(3000), "dataset": datasets})
    stored = records.set_column(1, "dataset", datasets.dictionary_encode()) if is_categorical else records
    pq.write_table(stored, tmp_path / "records.parquet", row_group_size=700)
    pairs = {"source": random.integers(3000, size=2500), "target": random.integers(3000, size=2500)}
    pairs["weight"] = random.random(2500)
    found, expected = (
        shoal.Graph(pairs, vertices=table).components(unique="dataset").to_arrow()
        for table in (shoal.read(tmp_path / "records.parquet"), records)
    )
    assert found == expected != shoal.Graph(pairs, vertices=records).components().to_arrow()
