"""Graphs that do not fit the budget. The property tests of the other files draw small budgets too."""

import errno
import gc
import os
import re
import subprocess
import sys
import uuid

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from effort import examples
from graphs import ON_DISK, Setup, Tuning, answers, setups, under, with_a_break
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.algorithms.generate import rmat
from shoal.api.graph import describe
from shoal.api.read_graph import read_graph
from shoal.dataflow.table import as_source
from shoal.formats.source import MemorySource
from shoal.graph.primitives.sieve import Forest
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.mapping import mapped_bytes, mapping_of

SPELLINGS = {
    "dense": lambda number: number,
    "sparse": lambda number: number * 10**7,
    "scattered": lambda number: (number * 0x9E3779B97F4A7C15) % 2**64 - 2**63,
    "text": lambda number: f"{'record-' * (number % 3)}{number}",
    "uuid": lambda number: uuid.UUID(int=number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128),
    "pair": lambda number: {"system": "abc"[number % 3], "key": number // 3},
}


def in_batches(pairs, size):
    table = pa.table({"source": [pair[0] for pair in pairs], "target": [pair[1] for pair in pairs]})
    return pa.Table.from_batches(table.to_batches(size))


def plain_components(pairs):
    return {it: min(part) for part in nx.connected_components(nx.Graph(pairs)) for it in part}


@pytest.mark.parametrize("spelling", SPELLINGS)
@examples(5)
@given(st.integers(0, 2**32), st.integers(1, 400), st.sampled_from([64, 3000, 40_000]))
def test_ids_are_numbered_in_runs(spelling, seed, count, budget):
    ends = np.random.default_rng(seed).integers(0, 400, (count, 2)).tolist()
    edges = in_batches([list(map(SPELLINGS[spelling], pair)) for pair in ends], 40)
    wanted = shoal.Graph(edges)
    with under(Setup(2, Tuning(), budget)):
        graph = shoal.Graph(edges)
        assert graph.edges.to_arrow() == edges
        assert graph.components().to_arrow() == wanted.components().to_arrow()
        listed = shoal.Graph(edges, vertices=graph.degrees())
        assert listed.vertices.to_arrow() == wanted.degrees().to_arrow()


def test_integers_that_turn_into_text_after_several_runs(tmp_path):
    pairs = [(str(7919 * it % 12_007 * 10**9), str(it * 10**9)) for it in range(12_000)] + [("007", "0")]
    (tmp_path / "edges.csv").write_text("".join(f"{one},{other}\n" for one, other in pairs))
    with shoal.Engine(memory="1MB"):
        assert answers(shoal.read_graph(tmp_path / "edges.csv").components()) == plain_components(pairs)


@pytest.mark.parametrize("spelling", ["dense", "sparse", "scattered", "text"])
@examples(5)
@given(st.integers(0, 2**32), st.integers(1, 300), setups)
def test_a_forest_has_the_same_components(tmp_path_factory, spelling, seed, vertices, setup):
    ends = np.random.default_rng(seed).integers(0, vertices, (200, 2)).tolist()
    pairs = [tuple(map(SPELLINGS[spelling], pair)) for pair in ends]
    folder = tmp_path_factory.mktemp("forest")
    for part in range(5):
        pq.write_table(in_batches(pairs[part::5], 100), folder / f"{part}.parquet")
    with under(setup), pytest.MonkeyPatch.context() as patch:
        patch.setattr("shoal.graph.ids.numbering._LEAST_SIEVED_REPEATS", 0)
        forest = read_graph(folder, _sieve=Forest())
        assert answers(forest.components()) == plain_components(pairs)
    if spelling != "sparse" and not memory.forced_budget.get() and not (setup.budget or setup.workers):
        loops = {source for source, target in pairs if source == target}  # kept if they bring a new vertex
        assert forest.edge_count < forest.vertex_count + len(loops)


@pytest.fixture(scope="module")
def skewed():
    edges = rmat(11, weighted=True).to_arrow()
    return edges.append_column("kind", pa.array(["road", "rail", "ferry", "air"] * (len(edges) // 4)))


@pytest.mark.parametrize("directed", [True, False])
def test_every_answer_is_that_of_memory(skewed, directed, tmp_path):
    start = skewed["source"][0].as_py()

    def all_answers():
        graph = shoal.Graph(skewed, directed=directed)
        graph.save(tmp_path / "saved")
        graph = shoal.read_graph(tmp_path / "saved").with_vertices(graph.degrees())
        part = graph.subgraph("kind <> 'air'", "degree > 2").merge_edges(weight="min(weight)").reverse()
        exact = (
            *(graph.components(), graph.label_propagation(4), graph.triangles(), graph.clustering()),
            *(graph.bfs(start), graph.shortest_paths(start), part.triplets, part.shortest_paths(start)),
        )
        ranks = [answers(graph.pagerank(iterations=3, weighted=weighted)) for weighted in (False, True)]
        facts = describe(graph), [getattr(it, "supersteps", 0) for it in exact]
        return [it.to_arrow() for it in exact], facts, ranks

    *wanted, wanted_ranks = all_answers()
    with under(ON_DISK):
        *found, ranks = all_answers()
    assert found == wanted
    assert ranks == [pytest.approx(it, rel=1e-12) for it in wanted_ranks]


class Chatter(shoal.VertexProgram[int, int]):
    """Messages that are not combined, many from one vertex, whose order shows in the answer."""

    def initial(self, vertex):
        return 0

    def compute(self, vertex, messages):
        for message in messages:
            vertex.value = (vertex.value * 31 + message) % 1_000_003
        if vertex.superstep < 2:
            for turn in range(3):
                vertex.send_to_neighbors(vertex.index + turn + vertex.value)
        vertex.vote_to_halt()


def test_a_hub_larger_than_a_block_a_log_and_the_budget():
    leaves = 40_000
    edges = {"source": np.zeros(leaves, np.int64), "target": np.random.default_rng(0).permutation(leaves) + 1}

    def heard(value, sent):
        for message in sent:
            for turn in range(3):
                value = (value * 31 + message + turn) % 1_000_003
        return value

    hub, leaf = heard(0, range(1, leaves + 1)), heard(0, [0])
    wanted = [heard(hub, range(1 + leaf, leaves + 1 + leaf))] + [heard(leaf, [hub])] * leaves
    with under(ON_DISK):
        assert shoal.Graph(edges, directed=False).run(Chatter()).to_arrow()["value"].to_pylist() == wanted


class Blend(shoal.GASProgram[shoal.Array[float], shoal.Array[float]]):
    """It reads all that a neighbour has."""

    combiner = sum
    gather_edges = scatter_edges = "all"

    def initial(self, vertex):
        return np.full(3, 1.0 * vertex.index)

    def gather(self, vertex, edge, neighbor):
        facts = neighbor.index + 2 * neighbor.in_degree + 3 * neighbor.out_degree + 5 * neighbor.updated_at
        return neighbor.value + facts + neighbor.data.degree + (neighbor.id == edge.other)

    def apply(self, vertex, total):
        return vertex.value if total is None else total % 1009

    def scatter(self, vertex, edge, neighbor):
        return vertex.superstep < 3 and (neighbor.value[0] + neighbor.index) % 50 == 0


def test_neighbours_are_shuffled_to_their_edges(skewed):
    graph = shoal.Graph(skewed)
    wanted = graph.with_vertices(graph.degrees()).run(Blend(), compile=True)
    with under(ON_DISK):
        graph = shoal.Graph(skewed)
        found = graph.with_vertices(graph.degrees()).run(Blend(), compile=True)
        assert mapping_of(graph._handle.collect().adjacency("in").neighbors)
    assert (found.to_arrow(), found.counters) == (wanted.to_arrow(), wanted.counters)


def test_scratch_files_have_no_names_and_outlast_the_engine(tmp_path):
    with shoal.Engine(memory="1MB", scratch=tmp_path / "new"):
        graph = shoal.Graph(rmat(17, edge_factor=2))
        labels = graph.components()
        assert mapping_of(graph._handle.collect().edges.chunks[-1].sources)
        assert not os.listdir(tmp_path / "new")
    (tmp_path / "new").rmdir()
    assert labels.to_arrow() == shoal.Graph(rmat(17, edge_factor=2)).components().to_arrow()


def test_a_budget_too_small_says_how_much_is_needed():
    with shoal.Engine(memory="20kB"), pytest.raises(shoal.InputError, match=r"20kB.*at least 1MB"):
        shoal.Graph(rmat(3))


@pytest.mark.parametrize("files", [0, 3, 12, 30, 45])
def test_a_full_disk_says_how_much_is_needed(monkeypatch, tmp_path, files):
    """The later of these fill it from inside a kernel, as messages arena up."""
    allocate, allowed = os.posix_fallocate, iter(range(files))

    def filling(*arguments):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, "full")
        allocate(*arguments)

    monkeypatch.setattr(os, "posix_fallocate", filling)
    edges = {"source": np.zeros(40_000, np.int64), "target": np.arange(40_000)}
    message = rf"scratch files in {re.escape(str(tmp_path))}: No space left.* needs at least [\d.]+[kM]B"
    with under(ON_DISK, scratch=tmp_path), pytest.raises(shoal.ShoalError, match=message):
        shoal.Graph(edges, directed=False).run(Chatter())
    assert not os.listdir(tmp_path)


def test_tables_that_cannot_be_streamed_are_named(monkeypatch, skewed):
    wanted = shoal.Graph(skewed).triangles().to_arrow()
    monkeypatch.setattr(memory, "_NEGLIGIBLE", 0)
    message = r"(counting triangles|parallel edges) take .* read at random.* \d+(\.\d+)?kB of memory"
    with under(ON_DISK._replace(budget=2000)), pytest.warns(shoal.ShoalWarning, match=message):
        assert shoal.Graph(skewed).triangles().to_arrow() == wanted


def test_a_forked_child_and_its_parent_keep_their_arrays():
    script = """
import os, shoal
from shoal.algorithms.generate import rmat
wanted = shoal.Graph(rmat(16)).components().to_arrow()
with shoal.Engine(memory="1MB"):
    graph, (gone, going) = shoal.Graph(rmat(16)), os.pipe()
    if child := os.fork():
        del graph
        os.write(going, b"x")
        raise SystemExit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    os.read(gone, 1)
    os._exit(graph.components().to_arrow() != wanted)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


class Tolls(shoal.VertexProgram[float, float, shoal.Array[float]]):
    """Both ends read and write each edge, and a loop is seen from both its sides."""

    def initial(self, vertex):
        return 0.0

    def initial_edge(self, edge):
        return np.full(2, edge.weight)

    def compute(self, vertex, messages):
        for edge in vertex.edges:
            vertex.value = (vertex.value * 3 + edge.value[0]) % 101
            if int(vertex.value) % 3:
                edge.value = edge.value[::-1] + vertex.index
        for edge in vertex.in_edges:
            vertex.value = (vertex.value * 3 + edge.value[1]) % 101
            if int(vertex.value) % 2:
                edge.value = edge.value * 0.5
        if vertex.superstep == 2:
            vertex.vote_to_halt()


@pytest.mark.parametrize("directed", [True, False])
def test_edge_values_are_copied_to_their_ends(monkeypatch, directed):
    graph = shoal.Graph(rmat(8, weighted=True), directed=directed)
    wanted = graph.run(Tolls(), compile=True)
    monkeypatch.setattr(memory, "_NEGLIGIBLE", 10_000)  # so that reading them at random would warn
    found = with_a_break(lambda: graph.run(Tolls(), compile=True), 1, ON_DISK, ON_DISK)
    assert (found.to_arrow(), found.edges.to_arrow()) == (wanted.to_arrow(), wanted.edges.to_arrow())


@pytest.mark.parametrize("program", [Chatter, Blend, Tolls])
def test_a_run_gives_back_its_space_without_the_collector(skewed, program):
    with under(ON_DISK):
        graph = shoal.Graph(skewed[:5000])
        graph = graph.with_vertices(graph.degrees())
        graph.run(program())
        gc.collect()
        gc.disable()
        try:
            before = mapped_bytes(), memory.room()
            graph.run(program())
            assert (mapped_bytes(), memory.room()) == before
        finally:
            gc.enable()


def test_long_ids_are_read_and_given_back_in_batches_that_the_budget_bounds():
    ids = [f"{number:2000}" for number in range(12_000)]
    with shoal.Engine(memory="32MB", workers=1):
        rows = MemorySource(pa.table({"source": ids[::2], "target": ids[1::2]}))
        result = as_source(shoal.Graph(rows.table).components())
        for source in rows, result:
            assert max(batch.nbytes for batch in source.batches()) < 8 << 20
        labels = [label for batch in result.batches() for label in batch["component"].to_pylist()]
    assert labels == [ids[number - number % 2] for number in range(len(ids))]
