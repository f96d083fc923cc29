"""Graphs over several in-process workers: what travels, who is slow, and losses at any moment.

The property tests of the other files draw such groups too, and `pytest --workers 3` puts every graph on one.
"""

import itertools
import os
from contextlib import contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from effort import examples
from graphs import PARTITIONINGS, SAVED, TINY, Setup, answers, graph_of, samples, under
from hypothesis import given
from hypothesis import strategies as st
from programs import Label

import shoal
from shoal.api.graph import describe
from shoal.graph.tuning import Tuning
from shoal.runtime.events import BALANCING, RECOVERING, RESUMING, listening
from shoal.runtime.group.communicator import Communicator, in_process_workers
from shoal.runtime.group.worker import Worker
from shoal.runtime.scheduler.calls import Lost

THREE = Setup(1, Tuning(), workers=3)


def rows(table):
    return table.to_arrow().to_pylist()


def random_edges(vertices, edges):
    sources, targets = (np.random.default_rng(0).random((2, edges)) ** 2 * vertices).astype(np.int64)
    return pa.table({"source": sources, "target": targets})


def traffic(graph, job):
    """The bytes that a job sends between workers, once the edges are where it needs them."""
    job()
    group = graph._handle.graph._distributed.group
    before = group.sent_bytes
    job()
    return group.sent_bytes - before


@dataclass
class Gossip(shoal.VertexProgram[int, int, int]):
    """It depends on the order of messages, on edges' values, and on a master that has a state."""

    steps: list = field(default_factory=list)
    aggregators = {"total": shoal.Sum(int, persistent=True)}
    salt = 1

    def initial(self, vertex):
        return vertex.index

    def compute(self, vertex, messages):
        digest = vertex.value + self.salt + vertex.aggregated("total")
        for message in messages:
            digest = (digest * 31 + message) % 10_007
        for edge in vertex.edges:
            edge.value = digest = (digest * 7 + edge.value) % 10_007
        vertex.value = digest
        vertex.aggregate("total", digest % 5)
        vertex.send_to_neighbors(digest)

    def master(self, control):
        self.steps.append(control.superstep)
        self.salt = self.salt * 3 % 17
        if control.superstep == 3:
            control.set("total", 2)
        if control.superstep == 9:
            control.halt()


def gossip(graph, compile):
    result = graph.run(program := Gossip(), compile=compile)
    return rows(result), rows(result.edges), result.aggregates, program.steps


JOBS = {
    "compiled": lambda graph: gossip(graph, True),
    "interpreted": lambda graph: gossip(graph, False),
    "pagerank": lambda graph: pytest.approx(answers(graph.pagerank(iterations=9))),
    "gas": lambda graph: rows(graph.run(Label(), compile=False)),
    "asynchronous": lambda graph: rows(graph.run(Label(), schedule="fifo", compile=False)),
}


def agree(job, found, expected):
    return found.expected == expected if job == "pagerank" else found == expected


@contextmanager
def losing_machines(moments):
    """At each of these reports a machine is lost, while there are several."""
    clock, heard = itertools.count(), []

    def hear(progress):
        heard.append(progress.stage)
        if progress.stage not in (RECOVERING, RESUMING) and next(clock) in moments:
            in_process_workers.set(max(1, in_process_workers.get() - 1))
            raise Lost("its machine was lost")

    with listening(hear):
        yield heard


@pytest.mark.parametrize("job", JOBS)
@given(
    samples(),
    st.sampled_from([*PARTITIONINGS, SAVED]),
    st.sets(st.integers(0, 25), min_size=1, max_size=3),
    st.booleans(),
)
@examples(5)
def test_losses_at_any_moment_change_no_answer(job, sample, partitioning, moments, keeps):
    with under((1, Tuning())):
        expected = JOBS[job](sample.graph())
    setup = Setup(1, Tuning(checkpoint_spacing=0), workers=4, partitioning=partitioning)
    with TemporaryDirectory() as folder:
        with under(setup, checkpoints=folder if keeps else None), losing_machines(moments | {2}) as heard:
            found = JOBS[job](sample.graph())
        assert not os.listdir(folder)
    assert RECOVERING in heard and agree(job, found, expected)


def test_survivors_go_on_from_the_last_checkpoint_or_the_one_before(tmp_path):
    edges, heard = random_edges(40, 200), []
    expected = gossip(shoal.Graph(edges), False)

    def lose_at_six(progress):
        heard.append(progress[:2])
        if progress[:2] == ("running", 6) and heard.count(progress[:2]) == 1:
            next(tmp_path.glob("*/part-6-*-1")).write_bytes(b"")
            in_process_workers.set(2)
            raise Lost("its machine was lost")

    setup = THREE._replace(sizes=Tuning(checkpoint_spacing=0))
    with under(setup, checkpoints=tmp_path), listening(lose_at_six):
        with pytest.warns(shoal.ShoalWarning, match="superstep-6 has a part that is damaged"):
            assert gossip(shoal.Graph(edges), False) == expected
        assert len(list(tmp_path.glob("*/part-*"))) == 2 * 2
    assert [step for stage, step in heard if stage == "running"] == [*range(7), *range(5, 9)]


def test_checkpoints_of_other_edges_are_not_used(tmp_path):
    class Stop(Exception):
        pass

    def stop(progress):
        if progress[:2] == ("running", 3):
            raise Stop

    setup = THREE._replace(sizes=Tuning(checkpoint_spacing=0))
    ring, other = [(0, 1, 1.0), (1, 2, 2.0), (2, 0, 3.0), (0, 2, 1.0)], (0, 2, 5.0)
    with pytest.raises(Stop), under(setup, checkpoints=tmp_path), listening(stop):
        graph_of(*ring).pagerank(weighted=True)
    with under(setup, checkpoints=tmp_path), pytest.warns(shoal.ShoalWarning, match="for other input"):
        found = answers(graph_of(*ring[:3], other).pagerank(weighted=True))
    assert found == pytest.approx(answers(graph_of(*ring[:3], other).pagerank(weighted=True)))


def test_workers_that_keep_dying_are_given_up():
    def lose(progress):
        if progress.stage == "running":
            raise Lost("a worker died")

    with under(THREE), listening(lose), pytest.raises(shoal.ShoalError, match=r"4 times.*a worker died"):
        graph_of((1, 2)).pagerank()


def test_a_graph_that_cannot_be_built_again_is_an_error():
    with under(THREE):
        graph = shoal.Graph(random_edges(3000, 3000)).subgraph("random() < 0.5", "random() < 0.5")
        with losing_machines({0}), pytest.raises(shoal.ShoalError, match="is not what it was"):
            graph.pagerank()


@pytest.mark.parametrize(
    "build",
    [
        lambda edges: shoal.Graph(edges.select("*", weight="random()")),
        lambda edges: shoal.Graph(edges.select("source", target="(random() * 2)::BIGINT")),
        lambda edges: shoal.Graph(edges).with_vertices(edges.select(id="source", x="random()").limit(1)),
        lambda edges: shoal.Graph(edges).merge_edges(weight="max(random())"),
    ],
    ids=["weights", "ends", "vertices", "aggregate"],
)
def test_random_values_that_differ_after_a_loss_are_an_error(build):
    with under(THREE):
        graph = build(shoal.table({"source": range(100), "target": [0] * 100}))
        with losing_machines({0}), pytest.raises(shoal.ShoalError, match="is not what it was"):
            graph.pagerank()


def test_a_query_that_gives_the_same_rows_after_a_loss_is_no_error():
    with under(THREE):
        edges = shoal.table(random_edges(50, 200)).repartition(3).map_partitions(lambda rows: rows)
        graph = shoal.Graph(edges.select("*", time="now()")).merge_edges(time="first(time)", later="now()")
        before = rows(graph.edges)
        with losing_machines({0}) as heard:
            graph.pagerank()
        assert RECOVERING in heard
        assert rows(graph.edges) == before
        assert len({it["later"] for it in before}) == 1


def test_a_saved_graph_that_was_replaced_is_not_taken_for_the_old_one(tmp_path):
    graph_of((1, 2), (2, 3)).save(path := tmp_path / "saved.shoal")
    other = graph_of((3, 2), (2, 1))
    with under(THREE):
        graph = shoal.read_graph(path)
        other.save(path)
        with losing_machines({0}), pytest.raises(shoal.InputError, match="has changed since it was opened"):
            graph.pagerank()


def test_an_asynchronous_run_that_is_repeated_says_so():
    with under(THREE):
        graph = graph_of((1, 2), (2, 3))
        result = graph.run(Label(), schedule="fifo", compile=False)
        with losing_machines({0}):
            graph.pagerank()
        with pytest.warns(shoal.ShoalWarning, match="an asynchronous run was repeated"):
            assert answers(result) == {1: 1, 2: 1, 3: 1}


class Drawing(shoal.GASProgram[float, float]):
    combiner = max
    gather_edges = "all"

    def initial(self, vertex):
        return 0.0

    def gather(self, vertex, edge, neighbor):
        return vertex.random()

    def apply(self, vertex, total):
        return total


class DrawingByItsParent(Drawing):
    def gather(self, vertex, edge, neighbor):
        return super().gather(vertex, edge, neighbor)


class Listing(shoal.GASProgram[str, str]):
    combiner = sum
    gather_edges = "all"

    def initial(self, vertex):
        return f"{vertex.index} "

    def gather(self, vertex, edge, neighbor):
        return neighbor.value

    def apply(self, vertex, total):
        return total


@pytest.mark.parametrize("program", [Drawing, DrawingByItsParent, Listing])
def test_a_vertex_cut_is_not_used_where_it_would_change_the_answer(program):
    expected = answers(shoal.Graph(random_edges(20, 200)).run(program(), compile=False))
    with under(THREE):
        graph = shoal.Graph(random_edges(20, 200), partitioning="random")
        assert answers(graph.run(program(), compile=False)) == expected


def test_workers_do_not_read_from_each_other_while_they_serve_a_reader(monkeypatch):
    """On Ray each has few threads to serve with, and all of them could be waiting for another's."""
    with under(THREE):
        graph = shoal.Graph(random_edges(20, 200))
        vertices, read, depth = graph.with_vertices(graph.components()).vertices, Worker.read, []

        def read_alone(*arguments):
            assert not depth
            depth.append(1)
            return read(*arguments), depth.pop()

        monkeypatch.setattr(Worker, "read", lambda *arguments: read_alone(*arguments)[0])
        assert set(vertices.to_arrow()["component"].to_pylist()) == {0}


@pytest.mark.parametrize("workers", [0, 3])
def test_a_graph_of_another_graphs_edges(workers):
    edges = pa.table({"source": [1, 2], "target": [2, 3], "kind": ["a", "b"]})
    with under(THREE._replace(workers=workers)):
        graph = shoal.Graph(shoal.Graph(edges).edges)
        assert graph.edges.to_arrow().to_pydict() == edges.to_pydict()
        assert answers(graph.pagerank(personalize=iter([3]))) == pytest.approx({1: 0, 2: 0, 3: 1}, abs=1e-5)


@pytest.fixture
def slow_first_worker(monkeypatch):
    """Its clock runs eight times as fast as the others', which count readings."""

    def busy_seconds(peers):
        peers.readings = getattr(peers, "readings", 0) + 1
        return peers.readings * (0.008 if peers.rank == 0 else 0.001)

    monkeypatch.setattr(Communicator, "busy_seconds", busy_seconds)


@pytest.mark.parametrize("partitioning", ["range", "hash"])
@pytest.mark.parametrize("job", JOBS)
def test_parts_move_off_a_slow_worker(slow_first_worker, job, partitioning):
    edges, heard = pa.table({"source": range(1, 60), "target": range(59)}), []
    expected = JOBS[job](shoal.Graph(edges))
    with under(THREE._replace(sizes=Tuning(move_patience=0))), listening(heard.append):
        graph = shoal.Graph(edges, partitioning=partitioning)
        assert agree(job, JOBS[job](graph), expected)
        loads = graph._handle.value(lambda share: share.built.ready["placement"].parts.loads())
    is_too_brief = (job, partitioning) == ("asynchronous", "range")
    assert is_too_brief or (BALANCING in [it.stage for it in heard] and loads[0] < loads.sum() / 8)


@dataclass
class Shout(shoal.VertexProgram[int, int]):
    rounds: int

    def initial(self, vertex):
        return 0

    def compute(self, vertex, messages):
        vertex.value += len(messages)
        if vertex.superstep < self.rounds:
            vertex.send_to_neighbors(1)
        else:
            vertex.vote_to_halt()


@pytest.mark.parametrize("job", ["pagerank", "in order"])
def test_a_hub_sends_one_message_to_each_machine(job):
    with under(THREE):
        star = shoal.Graph({"source": np.zeros(30_000, int), "target": np.arange(30_000)})
        run = (
            (lambda it: star.pagerank(iterations=it)) if job == "pagerank" else lambda it: star.run(Shout(it))
        )
        assert traffic(star, lambda: run(3)) - traffic(star, lambda: run(2)) < 2000


def test_messages_are_combined_before_they_leave():
    with under(THREE):
        star = graph_of(*((leaf, 0, 1.0) for leaf in range(30_000)))
        more, fewer = (
            traffic(star, lambda it=it: star.pagerank(iterations=it, weighted=True)) for it in (3, 2)
        )
    assert more - fewer < 2000


def test_a_function_keeps_its_parts_together():
    with under(THREE._replace(workers=2)):
        graph = shoal.Graph(random_edges(50, 400), partitioning=lambda id: id % 2)
        graph.pagerank()
        owners = graph._handle.value(
            lambda share: share.built.ready["placement"].owners(np.arange(*share.ids.bounds[[0, -1]]))
        )
        assert list(owners) == [id % 2 for id in answers(graph.degrees())]
        with pytest.raises(shoal.ShoalError, match="gave 'a' for the id 1"):
            graph_of((1, 2), partitioning=lambda id: "a").pagerank()
    with pytest.raises(shoal.ShoalError, match="partitioning must be"):
        graph_of((1, 2), partitioning="metis")


@pytest.mark.parametrize("name", ["edges.csv", "edges.parquet"])
def test_every_operator_gives_the_local_answer(tmp_path, name):
    edges = random_edges(60, 500).to_pydict()
    edges["target"][-1], edges["weight"] = None, [it % 7 / 2 for it in range(500)]
    edges["source"] = [*map(str, edges["source"][:-2]), "007", "7"]  # the last worker alone sees text
    edges["target"] = [it if it is None else str(it) for it in edges["target"]]
    pq.write_table(pa.table(edges), tmp_path / "edges.parquet", row_group_size=70)
    shoal.table(edges).write(tmp_path / "edges.csv")

    def everything(folder):
        with pytest.raises(shoal.ShoalError) as refusal:
            shoal.read_graph(tmp_path / name)
        graph = shoal.read_graph(tmp_path / name, invalid="drop")
        graph = graph.with_vertices(graph.degrees())
        graph.save(tmp_path / folder)
        graph.triangles().write(tmp_path / f"{folder}.csv")
        graphs = [
            graph.subgraph("weight > 1", "degree > 5"),
            graph.subgraph("weight = max(weight) OVER (PARTITION BY source)"),
            graph.merge_edges(weight="min(weight)", n="count(*)").reverse(),
            shoal.read_graph(tmp_path / folder),
            shoal.Graph(graph.edges.filter("weight > 0").sort("source", "target", "weight"), directed=False),
        ]
        tables = [
            it for one in graphs for it in (one.vertices, one.triplets, one.components(), one.clustering())
        ]
        facts = describe(graph, 3), graph.bfs("7").counters, list(graph.to_networkx().edges(data=True))
        return str(refusal.value), list(map(rows, tables)), facts, (tmp_path / f"{folder}.csv").read_text()

    expected = everything("local")
    with under(TINY._replace(workers=3, sizes=Tuning(block_size=50))):
        assert everything("spread") == expected
