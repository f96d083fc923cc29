"""GAS programs on workers that each hold their own vertices and those vertices' ghosts."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from effort import examples
from graphs import PARTITIONINGS, Setup, answers, samples, setups, stops, under, with_a_break
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.graph.distributed.gas import DistributedGASRunner
from shoal.graph.partition.vertex_cuts import CUTS
from shoal.graph.tuning import Tuning

both_ways = pytest.mark.parametrize("compile", [True, False])
sides = st.sampled_from(["in", "out", "all", "none"])


def groups(partitionings=PARTITIONINGS):
    return st.builds(
        lambda setup, workers, method: setup._replace(workers=workers, partitioning=method),
        setups,
        st.integers(2, 4),
        st.sampled_from(partitionings),
    )


class Seen(NamedTuple):
    digest: int
    who: shoal.VertexId


@dataclass
class Inspect(shoal.GASProgram[Seen, Seen, int]):
    """It reads all that a ghost has, and its combiner allows a vertex cut."""

    gather_edges: str
    scatter_edges: str
    combiner = max

    def initial(self, vertex):
        return Seen(vertex.index + vertex.vertex_count, vertex.id)

    def initial_edge(self, edge):
        return int(edge.source < edge.target)

    def gather(self, vertex, edge, neighbor):
        facts = 3 * neighbor.index + 5 * neighbor.in_degree + 7 * neighbor.out_degree + 11 * neighbor.data.age
        changing = neighbor.value.digest + 13 * neighbor.updated_at + edge.value + vertex.value.digest
        return Seen((facts + changing + vertex.data.age) % 101, neighbor.id)

    def apply(self, vertex, total):
        if vertex.superstep < 3 and vertex.value.digest % 3 == 0:
            vertex.activate()
        if total is None:
            return Seen(vertex.value.digest + 1, shoal.NO_VERTEX)
        return total

    def scatter(self, vertex, edge, neighbor):
        if vertex.value.digest % 3:
            edge.value = (edge.value + vertex.previous.digest + neighbor.value.digest) % 53
        return vertex.superstep < 4 and (vertex.out_degree + edge.value) % 2 == 0


@both_ways
@pytest.mark.parametrize("partitionings", [CUTS, PARTITIONINGS[:3]], ids=["cut", "whole"])
@given(data=st.data(), sample=samples(), stop=stops, later=groups(), gather_edges=sides, scatter_edges=sides)
@examples(20)
def test_ghosts_show_what_one_machine_would(
    compile, partitionings, data, sample, stop, later, gather_edges, scatter_edges
):
    def job():
        ages = {"id": sample.vertices, "age": [len(str(id)) + at for at, id in enumerate(sample.vertices)]}
        graph = sample.graph().with_vertices(ages)
        return graph.run(Inspect(gather_edges, scatter_edges), compile=compile)

    found, expected = with_a_break(job, stop, data.draw(groups(partitionings)), later), job()
    assert found.to_arrow() == expected.to_arrow()
    assert found.edges.to_arrow() == expected.edges.to_arrow()
    assert (found.supersteps, found.counters) == (expected.supersteps, expected.counters)


class Marks(NamedTuple):
    given: int
    runs: int


class MarkNeighbors(shoal.GASProgram[Marks, None, int]):
    """Each vertex runs three times, and each time adds one to its other neighbours and to its edges."""

    scatter_edges = "all"

    def initial(self, vertex):
        return Marks(0, 0)

    def apply(self, vertex, total):
        if vertex.value.runs < 2:
            vertex.activate()
        return Marks(vertex.value.given, vertex.value.runs + 1)

    def scatter(self, vertex, edge, neighbor):
        if neighbor.id != vertex.id:
            neighbor.value = Marks(neighbor.value.given + 1, neighbor.value.runs)
            edge.value += 1


@both_ways
@given(
    sample=samples(),
    stop=stops,
    setup=groups(),
    later=groups(),
    schedule=st.sampled_from(["fifo", "priority"]),
)
@examples(25)
def test_no_write_to_a_ghost_is_lost(compile, sample, stop, setup, later, schedule):
    def job():
        return sample.graph().run(MarkNeighbors(), schedule=schedule, consistency="full", compile=compile)

    result = with_a_break(job, stop, setup, later)
    degrees = Counter(end for edge in sample.edges if edge[0] != edge[1] for end in edge[:2])
    assert answers(result) == {id: (3 * degrees[id], 3) for id in sample.vertices}
    assert result.edges.to_arrow()["value"].to_pylist() == [6 * (s != t) for s, t, _ in sample.edges]


@pytest.mark.parametrize(
    ("partitioning", "schedule"), [("range", "sync"), ("range", "fifo"), ("greedy", "sync")]
)
def test_a_worker_holds_a_part_of_the_vertices(partitioning, schedule, monkeypatch):
    held, join = [], DistributedGASRunner.join

    def note_size(runner, local):
        held.append(runner.values.capacity)
        join(runner, local)

    monkeypatch.setattr(DistributedGASRunner, "join", note_size)

    class Index(shoal.GASProgram[int, int]):
        combiner = sum

        def initial(self, vertex):
            return 0

        def gather(self, vertex, edge, neighbor):
            return neighbor.index

        def apply(self, vertex, total):
            return -1 if total is None else total

    # Each edge is there many times, since the greedy cut goes on to another part after a few edges.
    sources = np.repeat(np.arange(399), 10)
    with under(Setup(1, Tuning(), workers=4, partitioning=partitioning)):
        graph = shoal.Graph({"source": sources, "target": sources + 1})
        found = answers(graph.run(Index(), schedule=schedule, compile=False))
    assert found == {0: -1} | {id: 10 * (id - 1) for id in range(1, 400)}
    assert len(held) == 4
    assert max(held) < 300


@pytest.mark.parametrize("partitioning", ["range", "hash", "grid"])
def test_initial_sql_may_look_at_all_vertices(partitioning):
    with under(Setup(1, Tuning(), workers=3, partitioning=partitioning)):
        graph = shoal.Graph({"source": range(20), "target": range(1, 21)})
        result = graph.gimv(
            lambda weight, value: value,
            sum,
            lambda old, total: old + total,
            initial="max(id) OVER () - id",
            iterations=1,
            compile=False,
        )
    assert answers(result) == {0: 20} | {id: 41 - 2 * id for id in range(1, 21)}
