"""FastRP, against dense matrices."""

import json
import re
import uuid

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from effort import examples
from graphs import ON_DISK, SMALL, TINY, answers, graph_of, samples, setups, under
from hypothesis import given
from hypothesis import strategies as st

import shoal

GAMMA, WORD = 0x9E3779B97F4A7C15, 2**64


def mix(word):
    word %= WORD
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % WORD
    word = (word ^ word >> 27) * 0x94D049BB133111EB % WORD
    return word ^ word >> 31


def plain_signs(id, dimensions, seed):
    """Users keep vectors from one release to the next, so the hash is written out here."""
    key = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
    for part in id if isinstance(id, tuple) else [id]:
        if isinstance(part, str) and re.fullmatch("0|-?[1-9][0-9]*", part) and -(2**63) <= int(part) < WORD:
            part = int(part)
        if not isinstance(part, int):
            text = part.encode() if isinstance(part, str) else getattr(part, "bytes", part)
            part = len(text) * GAMMA % WORD
            for done in range(0, len(text), 8):
                part = mix(part ^ int.from_bytes(text[done : done + 8], "little"))
        key = mix(key + part * GAMMA)
    return [1 if mix(key + column // 64 * GAMMA) >> column % 64 & 1 else -1 for column in range(dimensions)]


def plain_projection(ids, edges, dimensions, seed=0, hop_weights=(0, 1, 1)):
    """The rows before they are scaled."""
    steps = np.zeros((len(ids), len(ids)))
    for source, target, weight in edges:
        for row, column in {(source, target), (target, source)}:
            steps[ids.index(row), ids.index(column)] += weight
    steps /= np.maximum(steps.sum(1, keepdims=True), 1e-300)
    signs = np.array([plain_signs(id, dimensions, seed) for id in ids])
    return sum(
        weight * np.linalg.matrix_power(steps, hops) @ signs for hops, weight in enumerate(hop_weights, 1)
    )


def matrix(result):
    return np.stack(result.to_arrow()["embedding"].to_numpy())


def check(found, projection):
    lengths = np.linalg.norm(projection, axis=1, keepdims=True)
    assert found * lengths == pytest.approx(projection, abs=1e-5)
    assert np.linalg.norm(found[lengths[:, 0] > 1e-5], axis=1) == pytest.approx(1, abs=1e-6)


@examples(50)
@given(
    samples(),
    setups,
    st.sampled_from([1, 7, 16, 40, 80]),
    st.sampled_from([(0, 1, 1), (1,), (2.5, 0, -1, 0)]),
    st.booleans(),
    st.integers(0, 2**64 - 1),
)
def test_small_graphs(sample, setup, dimensions, hop_weights, weighted, seed):
    with under(setup):
        result = sample.graph().embeddings(dimensions, seed=seed, hop_weights=hop_weights, weighted=weighted)
        assert result.schema.field("embedding").type == pa.list_(pa.float32(), dimensions)
        found = matrix(result)
    edges = [(source, target, weight if weighted else 1) for source, target, weight in sample.edges]
    check(found, plain_projection(sorted(sample.vertices), edges, dimensions, seed, hop_weights))


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([3, 70, 100], pa.int8()),
        pa.array([3, 70, 2**64 - 1], pa.uint64()),
        pa.array(["", "a", "a longer name"], pa.large_string()),
        pa.array(["-", "-0", "007"]),
        pa.array(["+1", "1.0", "12a"]),
        pa.array([str(-(2**63)), "0", str(2**64 - 1)]).sort(),
        pa.array([str(-(2**63) - 1), str(2**64), "9" * 30]),
        pa.array([b"\x00", b"\x00\x00", b"\xff"]),
        pa.array([uuid.UUID(int=number).bytes for number in range(3)], pa.uuid()),
        pa.array([{"file": "a", "row": 1}, {"file": "a", "row": 2}, {"file": "b", "row": 1}]),
    ],
    ids=lambda ids: str(ids.type),
)
def test_every_type_of_id(ids):
    found = matrix(shoal.Graph(pa.table({"source": ids[:2], "target": ids[1:]})).embeddings(20))
    ids = [tuple(id.values()) if isinstance(id, dict) else id for id in ids.to_pylist()]
    check(found, plain_projection(ids, [(ids[0], ids[1], 1), (ids[1], ids[2], 1)], 20))


def test_vertices_of_two_kinds_with_one_id_differ():
    found = matrix(shoal.Graph([(7, 7)], kinds=("account", "device")).embeddings(hop_weights=[1]))
    ids = [("account", 7), ("device", 7)]
    check(found, plain_projection(ids, [(*ids, 1)], 128, hop_weights=[1]))


@pytest.mark.parametrize("kinds", [None, ("user", "item")])
def test_vectors_stay_when_integer_ids_become_text(kinds):
    edges = [(-5, 0), (0, 12), (12, 3)]
    as_text = [(str(source), str(target)) for source, target in [*edges, ("x", "y")]]
    before, after = (matrix(shoal.Graph(rows, kinds=kinds).embeddings()) for rows in (edges, as_text))
    assert {tuple(row) for row in before} < {tuple(row) for row in after}


def test_a_vector_changes_only_if_an_edge_nearby_does():
    chain = [(f"v{number}", f"v{number + 1}") for number in range(9)]
    before, after = (answers(shoal.Graph(edges).embeddings()) for edges in (chain, [("a", "v0"), *chain]))
    assert [id for id in before if before[id] != after[id]] == ["v0", "v1", "v2"]


def test_planted_communities_are_separated():
    peer = nx.planted_partition_graph(6, 50, 0.25, 0.01, seed=1)
    vectors = matrix(shoal.Graph(list(peer.edges)).embeddings())
    cosines, groups = vectors @ vectors.T, np.arange(300) // 50
    nearest = np.argsort(-cosines, axis=1)[:, 1:11]
    assert (groups[nearest] == groups[:, np.newaxis]).mean() > 0.99


@pytest.mark.parametrize("setup", [SMALL, ON_DISK, SMALL._replace(workers=3)])
def test_the_bits_are_the_same_everywhere(setup):
    draw = np.random.default_rng(0)
    ends = (2000 * draw.random((2, 8000)) ** 3).astype(int)
    edges = pa.table({"source": ends[0], "target": ends[1], "amount": draw.random(8000)})
    expected = matrix(shoal.Graph(edges, weight="amount").embeddings(24))
    with under(setup):
        assert np.array_equal(matrix(shoal.Graph(edges, weight="amount").embeddings(24)), expected)


def test_a_hub_loses_no_precision():
    leaves = np.arange(1, 1_000_000)
    star = shoal.Graph(pa.table({"source": 0 * leaves, "target": leaves}))
    # Every walk of two steps from the hub comes back to it.
    hub = star.embeddings(4, hop_weights=(0, 1)).head(1).to_arrow()["embedding"][0].as_py()
    assert hub == [sign / 2 for sign in plain_signs(0, 4, 0)]


def test_no_edges():
    edges = pa.table({"source": [1], "target": [2]})[:0]
    assert shoal.Graph(edges).embeddings().count() == 0
    assert answers(shoal.Graph(edges, vertices=pa.table({"id": [5]})).embeddings(2)) == {5: [0, 0]}


def test_the_vectors_reach_pandas_and_files(tmp_path):
    result = shoal.Graph([("a", "b"), ("b", "c")]).embeddings(5)
    result.write(tmp_path / "vectors.parquet")
    result.write(tmp_path / "vectors.csv")
    for frame in result.to_pandas(), pd.read_parquet(tmp_path / "vectors.parquet"):
        assert np.array_equal(np.stack(frame["embedding"]), matrix(result))
    lists = pd.read_csv(tmp_path / "vectors.csv")["embedding"].map(json.loads)
    assert np.array_equal(np.array(lists.tolist(), np.float32), matrix(result))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_only_the_ratios_of_weights_matter(scale):
    def vectors(scale):
        graph = graph_of((1, 2, scale), (2, 3, 4 * scale), weight="weight")
        return matrix(graph.embeddings(hop_weights=(scale, 2 * scale)))

    assert vectors(scale) == pytest.approx(vectors(1.0), abs=1e-6)


@pytest.mark.parametrize(
    ("weight", "options", "message"),
    [
        (1.0, {"dimensions": 0}, "dimensions must be a whole number from 1 to 4096"),
        (1.0, {"seed": -1}, "seed must be"),
        *((1.0, {"hop_weights": bad}, "hop_weights must be") for bad in ([], [0], 3, "011", [1, np.nan])),
        *((bad, {}, "which embeddings cannot use") for bad in (-1.0, np.inf, np.nan)),
        *((bad, {}, "scale them") for bad in (1e308, 1e-320)),
    ],
)
def test_wrong_arguments(weight, options, message):
    with under(TINY._replace(workers=2)), pytest.raises(shoal.InputError, match=message):
        graph_of((1, 2, weight), (2, 3, weight), weight="weight").embeddings(**options)
