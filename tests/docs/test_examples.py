"""The dataflow examples, run as commands, give answers that are known without them."""

import shlex
from itertools import combinations
from pathlib import Path
from random import Random
from string import ascii_lowercase

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from scipy.cluster.vq import kmeans2

import shoal
from shoal.dataflow.execution.stages import tuning

ROOT = Path(__file__).parents[2]


@pytest.fixture
def example(script, tmp_path, monkeypatch):
    """Runs an example on rows, in several partitions, and returns the rows that it wrote."""
    monkeypatch.setattr(tuning, "least_bytes", 8 << 10)

    def run(name, rows, *arguments):
        pq.write_table(rows, tmp_path / "in.parquet", row_group_size=50)
        script(f"examples/{name}.py", tmp_path / "in.parquet", tmp_path / "out.parquet", *arguments)
        return pq.read_table(tmp_path / "out.parquet")

    return run


def planted_listings(random):
    """Each listing has two more typos than the last, so only a chain of matches joins a product's ends."""
    names = ["".join(random.choices(ascii_lowercase, k=20)) for _ in range(40)]
    ids = iter(random.sample(range(10_000), 1000))
    listings = []
    for brand in ("Anchorhead", "Cockle Bay", "Île Verte"):
        for name in names:
            letters, own_ids = list(name), [next(ids) for _ in range(random.randint(1, 4))]
            for listing in own_ids:
                for at in random.sample(range(20), 2):
                    letters[at] = random.choice(ascii_lowercase)
                spelling = random.choice([brand, brand.upper(), brand.replace(" ", "-").replace("Î", "I")])
                listings.append((listing, spelling, "".join(letters), min(own_ids)))
    for brand, name in 2 * [(None, names[0]), ("Anchorhead", None), ("Anchorhead", "?")]:
        listings.append((alone := next(ids), brand, name, alone))
    random.shuffle(listings)
    return pa.table(list(zip(*listings, strict=True)), names=["id", "brand", "name", "product"])


def test_linkage_finds_the_planted_products(place, example):
    truth = planted_listings(Random(1))
    linked = example("linkage", truth.drop_columns("product"))
    assert linked.to_pylist() == sorted(truth.to_pylist(), key=lambda it: (it["product"], it["id"]))


def test_minhash_keeps_what_exact_jaccard_would(place, example):
    random = Random(2)
    texts = []
    for _ in range(60):
        words = [f"w{random.randrange(500)}" for _ in range(40)]
        for _ in range(random.randint(1, 5)):
            texts.append(words := words.copy())
            for at in random.sample(range(40), random.randint(0, 4)):
                words[at] = f"w{random.randrange(500)}"
    random.shuffle(texts)
    runs = [set(zip(words, words[1:], words[2:], strict=False)) for words in texts]
    jaccard = {(i, j): len(a & b) / len(a | b) for (i, a), (j, b) in combinations(enumerate(runs), 2)}
    for low, high in [(0.6, 0.7), (0.7, 0.8), (1, 2)]:
        assert sum(low <= it < high for it in jaccard.values()) > 10
    similar = nx.empty_graph(len(texts))
    similar.add_edges_from(pair for pair, score in jaccard.items() if score >= 0.7)

    documents = pa.table({"id": range(len(texts)), "text": [" ".join(words) for words in texts]})
    firsts = sorted(map(min, nx.connected_components(similar)))
    assert example("minhash", documents).to_pylist() == documents.take(firsts).to_pylist()


@pytest.mark.parametrize(
    ("texts", "kept"),
    [([], ""), (["north pier", "south pier"], "ab"), (["Fog", None, "fog!", "", "rain"], "abe")],
    ids=["no rows", "no pairs", "short"],
)
def test_minhash_with_little_to_compare(place, example, texts, kept):
    schema = pa.schema({"id": pa.string(), "text": pa.string()})
    documents = pa.table([list("abcde"[: len(texts)]), texts], schema=schema)
    assert example("minhash", documents)["id"].to_pylist() == list(kept)


def test_kmeans_writes_a_fixed_point_of_scipys(place, example):
    points = np.random.default_rng(3).normal(size=(600, 3))
    found = example("kmeans", pa.table(list(points.T), names=["x", "y", "z"]), 4)
    centres = np.column_stack([found[name] for name in "xyz"])
    assert centres.shape == (4, 3)
    assert centres == pytest.approx(kmeans2(points, centres.copy(), 1, minit="matrix", missing="raise")[0])


@pytest.mark.parametrize(("values", "message"), [([1, 1, 1], "fewer than 2"), ([1, 2, None], "missing")])
def test_kmeans_refuses_bad_points(example, values, message):
    with pytest.raises(shoal.InputError, match=message):
        example("kmeans", pa.table({"x": values}), 2)


@pytest.mark.parametrize(
    ("name", "column", "expected"),
    [
        ("linkage", "product", [1, 1, 1, 2, 2, 4, 4, 5, 9, 10]),
        ("minhash", "id", [1, 2, 4, 7]),
        ("kmeans", "east", [1, 6, 11]),
    ],
)
def test_the_command_in_the_docstring(script, tmp_path, monkeypatch, name, column, expected):
    usage = (ROOT / "examples" / f"{name}.py").read_text().splitlines()[2]
    _, path, source, output, *rest = shlex.split(usage)
    monkeypatch.chdir(tmp_path)
    script(path, ROOT / source, output, *rest)
    assert sorted(pyarrow.csv.read_csv(output)[column].to_pylist()) == expected
