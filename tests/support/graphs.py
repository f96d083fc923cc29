"""Small graphs, settings that force every code path, and plain references to compare with."""

import os
import warnings
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, NamedTuple

import networkx as nx
import pyarrow as pa
from hypothesis import strategies as st

import shoal
from shoal.graph.tuning import Tuning, tuning
from shoal.runtime.events import RESUMING, listening
from shoal.runtime.group.communicator import in_process_workers
from shoal.runtime.memory.manager import forced_budget

#: For the graphs that are made `under` a setup.
partitioning = ContextVar("partitioning", default="range")


def by_length(id):
    return len(str(id))


PARTITIONINGS = ["range", "hash", by_length, "random", "grid", "greedy"]
#: In the place of a partitioning: the graph is saved and opened, so that all workers can read all its edges.
SAVED = "saved"
PUBLIC_GRAPHS = [
    *("wiki-Vote.txt", "ca-GrQc.txt", "facebook_combined.txt", "karate.mtx", "west0067.mtx"),
    *("power.graph", "rome99.gr", "foodweb-baydry.konect"),
]
_saved_graphs = TemporaryDirectory()


class Sample(NamedTuple):
    vertices: list
    edges: list  # (source, target, weight)
    directed: bool

    def graph(self):
        id_type = pa.string() if isinstance(self.vertices[0], str) else pa.int64()
        columns = [[edge[part] for edge in self.edges] for part in range(3)]
        schema = pa.schema({"source": id_type, "target": id_type, "weight": pa.float64()})
        vertices = pa.table({"id": self.vertices})
        edges = pa.table(columns, schema=schema)
        if partitioning.get() != SAVED:
            return shoal.Graph(
                edges, vertices=vertices, directed=self.directed, partitioning=partitioning.get()
            )
        folder = mkdtemp(dir=_saved_graphs.name)
        shoal.Graph(edges, vertices=vertices, directed=self.directed).save(f"{folder}/g")
        return shoal.read_graph(f"{folder}/g")

    def arcs(self):
        """Every (source, target, weight) as vertices see them: an undirected edge both ways, a loop once."""
        for source, target, weight in self.edges:
            yield source, target, weight
            if not self.directed and source != target:
                yield target, source, weight


@st.composite
def samples(draw):
    ids = draw(
        st.sampled_from([st.integers(0, 60), st.integers(-(2**63), 2**63 - 1), st.text("ab7é", max_size=12)])
    )
    vertices = draw(st.lists(ids, min_size=1, max_size=24, unique=True))
    end = st.sampled_from(vertices)
    # Eighths add up exactly, in any order.
    edges = draw(st.lists(st.tuples(end, end, st.integers(0, 40).map(lambda it: it / 8)), max_size=90))
    return Sample(vertices, edges, draw(st.booleans()))


class Setup(NamedTuple):
    threads: int
    sizes: Tuning
    #: Bytes, far below what an Engine allows, so that the smallest graph goes to disk.
    budget: int | None = None
    #: So many workers in this process stand in for a cluster.
    workers: int = 0
    partitioning: Any = "range"


setups = st.builds(
    Setup,
    st.integers(1, 4),
    st.builds(
        Tuning,
        partition_size=st.sampled_from([1, 5, 20, 1 << 20]),
        max_partitions=st.sampled_from([2, 7, 256]),
        block_size=st.sampled_from([1, 4, 16, 1 << 20]),
        grain=st.sampled_from([1, 3, 1 << 15]),
        pull_share=st.sampled_from([0.0, 0.3, 2.0]),
        wave_bytes=st.sampled_from([1, 200, 1 << 26]),
        small_graph_edges=st.sampled_from([0, 1 << 20]),
        checkpoint_spacing=st.just(16),
        move_patience=st.sampled_from([1, 0]),
        least_move_seconds=st.sampled_from([0.5, 0]),
        telling_ratio=st.just(2),
        first_index=st.sampled_from([7, 2**32 - 3, 2**40]),
    ),
    st.sampled_from([None] * 6 + [64, 2000]),
    st.sampled_from([0] * 5 + [2, 3, 5]),
    st.sampled_from([*PARTITIONINGS, SAVED]),
)
stops = st.sampled_from([0] * 6 + [1, 2, 4])
TINY = Setup(3, Tuning(partition_size=9, block_size=5, grain=2, wave_bytes=100))
SMALL = Setup(3, Tuning(partition_size=3000, block_size=1000, grain=100, wave_bytes=10_000))
ON_DISK = Setup(2, Tuning(partition_size=20_000, block_size=10_000, grain=5000), budget=30_000)


@contextmanager
def under(setup, **settings):
    threads, sizes, budget, workers, method = Setup(*setup)
    tokens = (
        tuning.set(sizes._replace(first_index=sizes.first_index or tuning.get().first_index)),
        forced_budget.set(budget or forced_budget.get()),
        in_process_workers.set(workers or in_process_workers.get()),
        partitioning.set(method),
    )
    try:
        with shoal.Engine(workers=threads, **settings):
            yield
    finally:
        for token in tokens:
            token.var.reset(token)


class Stopped(Exception):
    pass


def stopped(job, superstep, setup, folder):
    """Run a job, with a checkpoint at every barrier, and stop it after that of `superstep` or at its end."""

    def stop(progress):
        if progress.stage == "running" and progress.done == superstep:
            raise Stopped

    always = setup._replace(sizes=setup.sizes._replace(checkpoint_spacing=0))
    with suppress(Stopped), under(always, checkpoints=folder), listening(stop):
        job()
        raise Stopped


def resumed(job, setup, folder):
    """A job's result, and the superstep that it went on from."""
    heard = []
    with under(setup, checkpoints=folder), listening(heard.append):
        result = job()
    return result, next((it.done for it in heard if it.stage == RESUMING), 0)


def with_a_break(job, superstep, before, after):
    """The result of a job that is stopped, and that goes on under other threads, sizes and budget.

    It is not stopped if `superstep` is 0.
    """
    cuts = {name: getattr(before.sizes, name) for name in ("partition_size", "max_partitions", "first_index")}
    if not superstep:
        with under(before):
            return job()
    with TemporaryDirectory() as folder:
        stopped(job, superstep, before, folder)
        workers = before.workers and (after.workers or 1)  # a cluster's checkpoints are for clusters
        after = after._replace(sizes=after.sizes._replace(**cuts), workers=workers)
        result, start = resumed(job, after._replace(partitioning=before.partitioning), folder)
        assert (start, os.listdir(folder)) == (min(superstep, result.supersteps), [])
    return result


def graph_of(*edges, **options):
    names = ["source", "target", "weight"][: len(edges[0])]
    return shoal.Graph(pa.table([list(column) for column in zip(*edges, strict=True)], names), **options)


def as_networkx(sample):
    peer = nx.MultiDiGraph()
    peer.add_nodes_from(sample.vertices)
    peer.add_weighted_edges_from(sample.arcs())
    return peer


def as_igraph(graph):
    """With a weight on every edge; and the ids, in the order of its vertices."""
    import igraph

    ids, edges = graph.vertices.to_arrow()["id"].to_pylist(), graph.edges.to_arrow().to_pydict()
    index = {id: position for position, id in enumerate(ids)}
    pairs = [
        (index[source], index[target])
        for source, target in zip(edges["source"], edges["target"], strict=True)
    ]
    weights = edges.get("weight", [1] * len(pairs))
    return igraph.Graph(len(ids), pairs, graph.directed, edge_attrs={"weight": weights}), ids


@contextmanager
def copies_allowed():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* cannot share out the edges")
        yield


def answers(result):
    """A result as {id: value}, with a tuple where it has several columns."""
    columns = [column.to_pylist() for column in result.to_arrow().columns]
    return {
        vertex: rest[0] if len(rest) == 1 else tuple(rest) for vertex, *rest in zip(*columns, strict=True)
    }


def plain_label_propagation(sample, rounds):
    neighbors = defaultdict(list)
    for source, target, _ in sample.arcs():
        neighbors[source].append(target)
        if sample.directed:
            neighbors[target].append(source)
    labels = {vertex: vertex for vertex in sample.vertices}
    for _ in range(rounds):
        counts = {vertex: Counter(labels[it] for it in around) for vertex, around in neighbors.items()}
        labels |= {vertex: min(seen, key=lambda it: (-seen[it], it)) for vertex, seen in counts.items()}
    return labels


def plain_clustering(sample):
    arcs = {(source, target) for source, target, _ in sample.arcs() if source != target}
    coefficients = {}
    for vertex in sample.vertices:
        around = {end for arc in arcs if vertex in arc for end in arc} - {vertex}
        closed = sum((one, other) in arcs for one in around for other in around)
        coefficients[vertex] = closed / max(len(around) * (len(around) - 1), 1)
    return coefficients
