"""Graphs on real Ray nodes: answers, files, errors and interruptions. test_kills.py has the deaths."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from algorithms import test_published_answers as published
from effort import examples, scaled
from graph.engine import test_models_agree as models
from graphs import TINY, Setup, Tuning, answers, resumed, samples, stopped, under
from hypothesis import given
from hypothesis import strategies as st
from mixing import Mix, random_edges
from processes import PATIENCE, alive, notes, until

import shoal
from shoal.errors import ClusterError

# Engines with the same limits share their workers, which take seconds to start.
WORKERS = 2
OFTEN = Setup(WORKERS, Tuning(partition_size=100, checkpoint_spacing=0))


@pytest.fixture(autouse=True)
def _on_the_cluster(ray_cluster, monkeypatch):
    monkeypatch.setenv("SHOAL_CLUSTER", ray_cluster.address)
    monkeypatch.setenv("SHOAL_WORKERS", str(WORKERS))


@pytest.fixture
def edges(tmp_path):
    pa.csv.write_csv(random_edges(400), path := tmp_path / "edges.csv")
    return path


def here(job):
    with shoal.Engine(cluster=""):
        return answers(job())


def mixed(path, **options):
    return shoal.read_graph(path, **options).run(Mix(), compile=False)


def drivers_alone(path):
    """A name for the file that means nothing to other processes."""
    return Path(f"/proc/self/task/{os.getpid()}/root{path}")


# Six is one for each algorithm.
@pytest.mark.parametrize(
    ("name", "algorithm"),
    [published.CASES[4 * (it % 6) + (it + it // 6) % 4] for it in range(min(24, scaled(6)))],
)
def test_graphalytics(shared_data, name, algorithm):
    published.test_graphalytics(shared_data, name, algorithm, TINY._replace(threads=WORKERS))


@pytest.mark.parametrize(
    ("partitioning", "program"),
    [
        *((it, Mix()) for it in ("range", "hash", lambda id: len(str(id)))),
        *((it, models.Label()) for it in ("random", "grid", "greedy")),
    ],
    ids=["range", "hash", "function", "random", "grid", "greedy"],
)
@examples(3)
@given(sample=samples(), size=st.sampled_from([1, 5, 20]))
def test_any_graph_gives_the_answers_of_one_machine(partitioning, program, sample, size):
    with shoal.Engine(cluster=""):
        local = sample.graph()
        rows, vertices = local.edges.to_arrow(), local.vertices.to_arrow()
    with under((WORKERS, Tuning(partition_size=size, block_size=4))):
        graph = shoal.Graph(rows, vertices=vertices, directed=sample.directed, partitioning=partitioning)
        for job in (
            lambda it: it.run(program, compile=False),
            shoal.Graph.components,
            shoal.Graph.triangles,
            lambda it: it.shortest_paths(sample.vertices[0]),
        ):
            assert answers(job(graph)) == here(lambda job=job: job(local))


def test_values_of_any_length_cross_the_cluster(edges):
    class Reaches(shoal.VertexProgram[dict[shoal.VertexId, list[str]], set[shoal.VertexId]]):
        def initial(self, vertex):
            return {vertex.id: ["own"]}

        def compute(self, vertex, messages):
            for others in messages:
                for other in sorted(others):
                    vertex.value.setdefault(other, []).append(f"step {vertex.superstep}")
            if vertex.superstep < 2:
                vertex.send_to_neighbors(set(vertex.value))
            vertex.vote_to_halt()

    expected = here(lambda: shoal.read_graph(edges).run(Reaches(), compile=False))
    assert max(map(len, expected.values())) > 3
    assert answers(shoal.read_graph(edges).run(Reaches(), compile=True)) == expected


def test_algorithms_that_pool_their_workers_arrays(edges):
    def rows():
        graph = shoal.read_graph(edges)
        tables = graph.strong_components(), graph.minimum_spanning_forest().edges, graph.random_walks(3)
        scores = graph.hits().to_arrow()["hub"].to_pylist()
        return [it.to_arrow().to_pylist() for it in tables], scores

    with pytest.warns(shoal.ShoalWarning, match="random_walks cannot share out the edges"):
        found, scores = rows()
    with shoal.Engine(cluster=""):
        assert (found, pytest.approx(scores)) == rows()


def test_tables_lead_into_a_graph_and_out_of_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("people.csv").write_text("id,name\n" + "".join(f"{it},{'abcdef'[it]}\n" for it in range(6)))
    Path("pairs").mkdir()
    for part, rows in enumerate([([0, 1], [1, 2], [0.95, 0.99]), ([2, 4], [3, 5], [0.5, 0.91])]):
        pq.write_table(pa.table(list(rows), ["left_id", "right_id", "score"]), f"pairs/{part}.parquet")

    people = shoal.read("people.csv")
    pairs = shoal.read("pairs/*.parquet").filter("score > 0.9")
    clusters = shoal.Graph(pairs, vertices=people, source="left_id", target="right_id").components()
    sizes = clusters.group_by("component").agg(size="count(*)").sort("size", descending=True)
    people.join(clusters, on="id").write("out.parquet")

    assert sizes.to_arrow().to_pydict() == {"component": [0, 4, 3], "size": [3, 2, 1]}
    written = pq.read_table("out.parquet").sort_by("id").to_pydict()
    assert (written["name"], written["component"]) == (list("abcdef"), [0, 0, 0, 3, 4, 4])


def test_everything_in_a_bucket(bucket, s3_client, edges):
    expected, key = here(lambda: mixed(edges)), bucket.removeprefix("s3://")
    with s3_client.open_output_stream(f"{key}/edges.csv") as file:
        file.write(edges.read_bytes())
    shoal.read_graph(f"{bucket}/edges.csv").save(f"{bucket}/saved.shoal")

    stopped(lambda: mixed(f"{bucket}/saved.shoal"), 2, OFTEN, f"{bucket}/kept")
    result, start = resumed(lambda: mixed(f"{bucket}/saved.shoal"), (WORKERS, Tuning(100)), f"{bucket}/kept")
    assert start == 2
    for name in ("one.parquet", "parts/"):
        result.write(f"{bucket}/{name}")
        assert here(lambda name=name: shoal.read(f"{bucket}/{name}")) == expected


def test_bulk_data_stays_off_the_driver(tmp_path, monkeypatch):
    import ray

    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    def weighed(value):
        carried.append(len(ray.cloudpickle.dumps(without_tickets(value))))
        return value

    def without_tickets(value):
        if isinstance(value, list | tuple):
            return list(map(without_tickets, value))
        if type(value).__name__ == "SubBuffer":
            return bytes(value)
        return None if isinstance(value, ray.ObjectRef) else value

    def job(path):
        graph = shoal.read_graph(path, partitioning="hash")
        graph.save(tmp_path / "saved.shoal")
        ranks = graph.pagerank(iterations=2)
        ranks.write(tmp_path / "ranks.parquet")
        ranks.write(f"{tmp_path}/ranks/", overwrite=True)
        return ranks

    pq.write_table(random_edges(2_000_000), large := tmp_path / "large.parquet", row_group_size=250_000)
    pq.write_table(random_edges(40), small := tmp_path / "small.parquet")
    carried, get = [], ray.get
    with under((WORKERS, Tuning(checkpoint_spacing=0)), checkpoints=tmp_path / "kept"):
        job(small)  # what this imports is read too
        before = bytes_read()
        monkeypatch.setattr(ray, "get", lambda *refs, **options: weighed(get(*refs, **options)))
        ranks = job(large)
    # The ids alone are 4 MB.
    assert sum(carried) < 300_000
    assert bytes_read() - before < 1_000_000
    assert ranks.to_arrow() == pq.read_table(tmp_path / "ranks.parquet")
    assert sum(carried) > 4_000_000


PROGRAM = """
from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from shoal import VertexId, VertexProgram


class Best(NamedTuple):
    start: VertexId
    weight: float


@dataclass
class Weigh(VertexProgram[Best, float]):
    start: VertexId

    def initial(self, vertex) -> Best:
        return Best(self.start, 0)

    def compute(self, vertex, messages):
        vertex.value = Best(self.start, sum(edge.weight for edge in vertex.edges))
        vertex.vote_to_halt()
"""


def test_a_program_whose_file_only_the_driver_has(tmp_path, monkeypatch):
    from shoal.cli.program_file import load_program

    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    (path := tmp_path / "weigh.py").write_text(PROGRAM)
    program = load_program(drivers_alone(path), None, {"start": "b"})
    graph = shoal.Graph(pa.table({"source": ["a", "a"], "target": ["b", "c"], "weight": [0.5, 2.0]}))
    assert answers(graph.run(program, compile=True)) == {"a": ("b", 2.5), "b": ("b", 0), "c": ("b", 0)}


def test_files_that_only_the_driver_has(edges, tmp_path):
    with pytest.raises(shoal.ShoalError, match=r"a worker cannot see .*edges\.csv.* shared storage"):
        shoal.read_graph(drivers_alone(edges))
    shoal.read_graph(edges).save(saved := tmp_path / "saved.shoal")
    with pytest.raises(shoal.ShoalError, match=r"a worker cannot see .*saved\.shoal.* shared storage"):
        shoal.read_graph(drivers_alone(saved))
    with (
        pytest.raises(shoal.ShoalError, match="a worker cannot see the checkpoints"),
        shoal.Engine(checkpoints=drivers_alone(tmp_path / "kept")),
    ):
        mixed(edges)


def test_a_cluster_that_does_not_answer(edges, monkeypatch):
    monkeypatch.setattr("ray.is_initialized", lambda: False)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SHOAL_CLUSTER", f"127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(ClusterError, match="no Ray cluster answers"):
            shoal.read_graph(edges)


def test_a_result_outlives_its_engine_and_a_worker(ray_cluster, edges):
    expected = here(lambda: mixed(edges))
    with under(OFTEN):
        result = mixed(edges)
    batches = pa.RecordBatchReader.from_stream(result)
    first = batches.read_next_batch()
    assert 0 < len(first) < len(expected)
    ray_cluster.kill_workers(None)
    rows = pa.Table.from_batches([first, *batches])
    assert list(zip(*rows.to_pydict().values(), strict=True)) == list(expected.items())


def test_ctrl_c_ends_workers_in_mid_superstep(edges, tmp_path):
    class Stuck(Mix):
        def compute(self, vertex, messages):
            with open(tmp_path / "pids", "a") as file:
                file.write(f"{os.getpid()}\n")
            if vertex.index == 0:
                os.kill(driver, signal.SIGINT)
            time.sleep(PATIENCE)

    driver, graph = os.getpid(), shoal.read_graph(edges)
    with pytest.raises(KeyboardInterrupt):
        graph.run(Stuck(), compile=False)
    until(lambda: not any(map(alive, notes(tmp_path / "pids"))))
    assert answers(graph.components()) == here(lambda: shoal.read_graph(edges).components())


DYING = """
import os
import shoal


class Dying(shoal.VertexProgram[int, int]):
    seen = set()  # so that it is interpreted

    def initial(self, vertex):
        return vertex.index

    def compute(self, vertex, messages):
        if vertex.index == 0 and not os.path.exists("died"):
            open("died", "w").close()
            os.kill(os.getpid(), 9)
        vertex.vote_to_halt()
"""


def test_a_commands_output_is_clean_after_a_death(ray_cluster, tmp_path, monkeypatch):
    monkeypatch.delenv("SHOAL_CLUSTER")
    (tmp_path / "edges.csv").write_text("source,target\n1,2\n3,4\n")
    (tmp_path / "dying.py").write_text(DYING)
    command = [
        sys.executable,
        "-m",
        "shoal",
        "run",
        "dying.py",
        "edges.csv",
        "--cluster",
        ray_cluster.address,
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.stdout, done.returncode) == ("id,value\n1,0\n2,1\n3,2\n4,3\n", 0), done.stderr
    assert (tmp_path / "died").exists()


def test_libraries_must_agree(edges, monkeypatch):
    from shoal.runtime.ray import actors

    older = tuple("pyarrow 1.0" if name.startswith("pyarrow") else name for name in actors.versions())
    monkeypatch.setattr(actors, "versions", lambda: older)
    with pytest.raises(ClusterError, match=r"but the driver has pyarrow 1\.0$"), shoal.Engine(workers=1):
        shoal.read_graph(edges)
