"""The ways to partition a graph, and `shoal info --partitions`, against plain references."""

import math
import uuid
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner
from graphs import samples, setups, under
from hypothesis import given, settings
from hypothesis import strategies as st

import shoal
from shoal.cli.commands import app
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.partition.methods import METHODS, check_partitioning, chosen_parts, hashed_parts, id_ranges
from shoal.graph.partition.quality import compare_partitionings
from shoal.graph.partition.vertex_cuts import CUTS, Cut, masters

COUNT = 20_000
STEPS = np.arange(1, COUNT)
SHAPES = {
    "chain": (STEPS - 1, STEPS),
    "star": (0 * STEPS, STEPS),
    "breadth-first tree": ((STEPS - 1) // 3, STEPS),
    "sorted by source": (STEPS // 20, np.random.default_rng(1).integers(0, 1000, COUNT - 1)),
}


def store_of(sources, targets, **options):
    return shoal.Graph(pa.table({"source": sources, "target": targets}), **options)._handle.graph._store


def ends_of(store):
    return store.edges.column("sources"), store.edges.column("targets")


def placed(store, name, parts, runs=1):
    """Each edge's part, when so many machines each cut their own run of the edges."""
    shares = zip(*(np.array_split(ends, runs) for ends in ends_of(store)), strict=True)
    return np.concatenate([Cut(name, parts, store)(*share) for share in shares])


def plain_holders(store, name, parts, runs=1):
    """For each edge, its ends and the set of parts that hold it."""
    edges = list(zip(*(ends.tolist() for ends in ends_of(store)), strict=True))
    if name in CUTS:
        return [(edge, {part}) for edge, part in zip(edges, placed(store, name, parts, runs), strict=True)]
    if name == "hash":
        owners = hashed_parts(slice(0, store.vertex_count), parts).tolist()
    else:
        ranges = id_ranges(store.layout, parts).slices
        owners = [part for part, span in enumerate(ranges) for _ in range(span.start, span.stop)]
    return [(edge, {owners[end] for end in edge}) for edge in edges]


def plain_copies(holders):
    copies = defaultdict(set)
    for edge, parts in holders:
        for end in edge:
            copies[end] |= parts
    return [len(parts) for parts in copies.values()]


def plain_quality(store, name, parts, runs=1):
    holders = plain_holders(store, name, parts, runs)
    copies, loads = plain_copies(holders), Counter(part for _, held in holders for part in held)
    return sum(copies) / len(copies), max(loads.values()) / (loads.total() / parts)


def balance(parts, count):
    return np.bincount(parts).max() * count / len(parts)


@settings(max_examples=25)
@given(samples(), setups, st.sampled_from([1, 2, 3, 9, 33, 1024]))
def test_the_comparison_agrees_with_a_plain_count(sample, setup, parts):
    with under(setup._replace(workers=0)):
        lines = compare_partitionings(sample.graph()._handle.graph._store, parts)
    store = sample.graph()._handle.graph._store
    for name, (label, text) in zip(METHODS, lines, strict=True):
        assert label == f"{name} partitioning"
        if sample.edges:
            assert text == "replication {:.2f}, balance {:.2f}".format(*plain_quality(store, name, parts))
        else:
            assert text == "no edges"


@pytest.fixture(scope="module")
def dense():
    return store_of(*np.random.default_rng(2).integers(0, 100, (2, 5000)))


@settings(max_examples=40)
@given(st.sampled_from(CUTS), st.integers(1, 1024), st.lists(st.integers(0, 5000), max_size=5))
def test_every_edge_is_placed_and_chunks_change_nothing(dense, name, parts, breaks):
    whole, cut = placed(dense, name, parts), Cut(name, parts, dense)
    assert (whole.dtype, len(whole)) == (np.uint16, 5000)
    assert whole.max() < parts
    chunks = zip(*(np.split(ends, sorted(breaks)) for ends in ends_of(dense)), strict=True)
    assert np.array_equal(np.concatenate([cut(*chunk) for chunk in chunks]), whole)


@pytest.mark.parametrize("parts", [1, 2, 3, 7, 16, 30, 31, 101])
def test_the_grid_bounds_the_copies(dense, parts):
    assert max(plain_copies(plain_holders(dense, "grid", parts))) <= 2 * math.sqrt(parts)


@pytest.mark.parametrize("name", ["random", "grid"])
def test_hashed_cuts_are_balanced_for_any_count(name):
    store = store_of(np.arange(400_000), np.arange(400_000) + 1)
    for parts in (2, 3, 5, 7, 13, 30, 31, 101):
        assert balance(placed(store, name, parts), parts) < 1.07


@pytest.mark.parametrize("parts", [3, 40])
def test_greedy_takes_an_open_part_with_the_best_hdrf_score(parts):
    store = store_of(*np.random.default_rng(3).zipf(1.3, (2, 1500)) % 300)
    holders = plain_holders(store, "greedy", parts)
    degrees = Counter(end for edge, _ in holders for end in edge)
    copies, loads = defaultdict(set), [0] * parts
    for done, (edge, (chosen,)) in enumerate(holders):
        both, most, least = sum(degrees[end] for end in edge), max(loads), min(loads)
        scores = {
            part: sum(2 - degrees[end] / both for end in edge if part in copies[end])
            + (most - load) / (1 + most - least)
            for part, load in enumerate(loads)
            if load <= done * (1.03 / parts) + max(1, 0.03 * len(holders) / parts**2)
        }
        assert scores[chosen] == pytest.approx(max(scores.values()))
        loads[chosen] += 1
        for end in edge:
            copies[end].add(chosen)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
def test_greedy_is_balanced_in_any_order_and_on_many_machines(shape, directed):
    store = store_of(*SHAPES[shape], directed=directed)
    for parts, runs in [(2, 1), (2, 2), (7, 1), (7, 7), (30, 1), (30, 2), (30, 30), (70, 1)]:
        assert balance(placed(store, "greedy", parts, runs), parts) < 1.08


def test_greedy_keeps_a_chain_together():
    assert plain_quality(store_of(*SHAPES["chain"]), "greedy", 7)[0] < 1.05


def test_greedy_halves_the_copies_on_wiki_vote(shared_data):
    store = shoal.read_graph(shared_data / "graphs" / "wiki-Vote.txt")._handle.graph._store
    (random, _), (greedy, greedy_balance) = (plain_quality(store, name, 30) for name in ("random", "greedy"))
    assert greedy <= random / 2
    assert greedy_balance < 1.05


@pytest.mark.parametrize("parts", [1, 5, 30])
def test_masters_are_spread_evenly_among_holders(parts):
    holds = np.random.default_rng(parts).random((parts, 60_000)) < 0.3
    holds[:, :20_000] = False
    holds[:, 20_000:40_000] = True
    holders, vertices = np.nonzero(holds)
    store = store_of(vertices, vertices, vertices={"id": np.arange(60_000)})
    by_chunk = {chunk.span.start: holders[chunk.span].astype(np.uint16) for chunk in store.edges}
    chosen = masters(store, by_chunk, parts)
    assert chosen.dtype == np.uint16
    assert np.array_equal(holds[chosen, np.arange(60_000)], holds.any(axis=0))
    assert all(balance(third, parts) < 1.15 for third in np.split(chosen, 3))


@pytest.mark.parametrize("directed", [True, False])
def test_ranges_have_equal_work(directed):
    sources, targets = (STEPS**2 // COUNT, STEPS - 1)
    store = store_of(sources, targets, directed=directed)
    work = 1 + np.bincount(np.concatenate(ends_of(store)))
    shares = [work[span].sum() for span in id_ranges(store.layout, 7).slices]
    assert shares == pytest.approx([work.sum() / 7] * 7, rel=0.01)
    assert id_ranges(store_of([1], [2]).layout, 9).bounds.tolist() == [0, 1, 2]


def test_hashed_parts_mix_strided_indexes_and_ignore_the_span():
    parts = hashed_parts(slice(0, 160_000), 8)
    assert balance(parts[::8], 8) < 1.06
    assert np.array_equal(hashed_parts(slice(77, 999), 8), parts[77:999])


@pytest.mark.parametrize(
    "values",
    [
        pa.array([-5, 0, 7, 2**62]),
        pa.array([0, 1, 2**63, 2**64 - 1], pa.uint64()),
        pa.array(["", "a", "b", "é"]),
        pa.array([b"", b"a", b"b", b"\xff"]),
        pa.array([uuid.UUID(int=it).bytes for it in range(4)], pa.uuid()),
        pa.array([{"kind": "a", "number": it} for it in range(4)]),
    ],
    ids=lambda values: str(values.type),
)
def test_a_function_sees_the_users_ids(values):
    ids, seen, answers = IdDictionary(values), [], iter([-1, np.int64(7), 2**70])
    parts = chosen_parts(lambda vertex: seen.append(vertex) or next(answers), ids, slice(1, 4), 5)
    assert list(map(repr, seen)) == [repr(ids[index]) for index in (1, 2, 3)]
    assert (parts.dtype, parts.tolist()) == (np.uint16, [4, 2, 4])


def test_a_function_that_fails_is_blamed_with_the_id():
    ids = IdDictionary(pa.array(["1", "two"]))
    with pytest.raises(shoal.ProgramError, match=r"id 'two'.*ValueError.*test_partitioning.py") as caught:
        chosen_parts(lambda vertex: int(vertex), ids, slice(0, 2), 3)
    assert isinstance(caught.value.__cause__, ValueError)
    with pytest.raises(shoal.ProgramError, match=r"gave 1\.0 for the id '1', not a whole number"):
        chosen_parts(float, ids, slice(0, 2), 3)


def test_an_unknown_partitioning_is_refused_with_the_choices():
    for value in (*METHODS, len):
        check_partitioning(value)
    for value in ("metis", None, 3, ["hash"]):
        with pytest.raises(shoal.InputError, match="'range', 'hash', 'random', 'grid', 'greedy' or a func"):
            check_partitioning(value)


def info(*arguments):
    output = CliRunner().invoke(app, ["info", *map(str, arguments)], catch_exceptions=False).output
    return [tuple(map(str.strip, line.split(":", 1))) for line in output.splitlines()]


def test_the_command_adds_a_line_for_each_method(tmp_path):
    (path := tmp_path / "g.csv").write_text("source,target\na,b\nb,c\nc,d\n")
    lines = info(path, "--partitions", 2)
    assert lines[:-5] == info(path)
    assert [label for label, _ in lines[-5:]] == [f"{name} partitioning" for name in METHODS]
    assert dict(lines)["range partitioning"] == "replication 1.50, balance 1.00"


@pytest.mark.parametrize("count", [0, -1, 1025])
def test_a_bad_count_is_refused_before_the_graph_is_read(count):
    with pytest.raises(shoal.InputError, match=f"from 1 to 1024, not {count}"):
        info("missing.csv", "--partitions", count)
