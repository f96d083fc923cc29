"""Vertex programs on workers that hold only their own vertices and the ghosts of those."""

import numpy as np
import pyarrow as pa
import pytest
from effort import examples
from graphs import PARTITIONINGS, Setup, answers, samples, setups, stops, under, with_a_break
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.graph.distributed.pregel import DistributedPregelRunner
from shoal.graph.tuning import Tuning

THREE = Setup(1, Tuning(), workers=3)
PLACEMENTS = PARTITIONINGS[:3]


class Chase(shoal.VertexProgram[tuple[int, shoal.VertexId], tuple[int, shoal.VertexId]]):
    """Vertices pass on the ids that they hear of, and so send to some that they have no edge to."""

    def initial(self, vertex):
        return vertex.index, vertex.id

    def compute(self, vertex, messages):
        digest, known = vertex.value
        for number, heard in messages:
            digest, known = (digest * 31 + number) % 10_007, heard
        vertex.value = digest, known
        if vertex.superstep < 5:
            vertex.send(known, (digest, vertex.id))
            for edge in vertex.edges:
                edge.send((digest + 1, known))
            if digest % 3:
                vertex.send_to_neighbors((digest + 2, known))
            vertex.send(known, (digest + 3, known))
        vertex.vote_to_halt()


class ChaseTheLeast(Chase):
    combiner = min


class ChaseTheLast(Chase):
    def combiner(self, first, second):
        return second


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("program", [Chase, ChaseTheLeast, ChaseTheLast])
@examples(15)
@given(samples(), st.integers(2, 4), setups, stops, setups)
def test_messages_reach_any_id_in_the_order_of_one_machine(
    program, compile, sample, workers, setup, stop, later
):
    expected = sample.graph().run(program(), compile=False).to_arrow()

    def job():
        return sample.graph().run(program(), compile=compile)

    assert with_a_break(job, stop, setup._replace(workers=workers), later).to_arrow() == expected


def ring(count, **options):
    ids = np.arange(count)
    vertices = {"id": ids, "age": ids * 7 % 11, "name": [f"n{id}" for id in ids]}
    return shoal.Graph({"source": ids, "target": (ids + 1) % count}, vertices=pa.table(vertices), **options)


class PassTheAge(shoal.VertexProgram[int, int]):
    combiner = sum

    def initial(self, vertex):
        return -1

    def compute(self, vertex, messages):
        if vertex.superstep == 0:
            vertex.send_to_neighbors(vertex.data.age + len(vertex.data.name))
        else:
            vertex.value = sum(messages)
        vertex.vote_to_halt()


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("partitioning", PLACEMENTS)
def test_owners_get_the_columns_and_the_first_flags_of_their_vertices(partitioning, compile):
    with under(THREE):
        found = answers(
            ring(120, partitioning=partitioning).run(PassTheAge(), active="age > 5", compile=compile)
        )
    sent = {(id + 1) % 120: id * 7 % 11 + len(f"n{id}") for id in range(120) if id * 7 % 11 > 5}
    assert found == {id: sent.get(id, -1) for id in range(120)}


class FailsAt77(shoal.VertexProgram[int, int]):
    def initial(self, vertex):
        return 0

    def compute(self, vertex, messages):
        vertex.value = 1 // (vertex.index - 77)
        vertex.vote_to_halt()


@pytest.mark.parametrize("partitioning", PLACEMENTS)
def test_an_error_names_its_vertex(partitioning):
    with under(THREE), pytest.raises(shoal.ShoalError, match="at vertex 77 in superstep 0"):
        ring(120, partitioning=partitioning).run(FailsAt77(), compile=False)


class BroadcastsEarly(FailsAt77):
    def initial(self, vertex):
        vertex.send_to_neighbors(1)
        return 0


class CombinesEarly(BroadcastsEarly):
    combiner = sum


class SendsEarly(FailsAt77):
    def initial(self, vertex):
        vertex.send(vertex.id, 1)
        return 0


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("program", [BroadcastsEarly, CombinesEarly, SendsEarly])
def test_initial_may_not_send(program, compile):
    with under(THREE), pytest.raises(shoal.ProgramError, match="may not send"):
        ring(120, partitioning="hash").run(program(), compile=compile)


@pytest.mark.parametrize("partitioning", PLACEMENTS)
def test_personalised_ranks_fall_off_round_a_ring(partitioning):
    shares = {3: 1.0, 40: 2.0, 119: 1.0}
    with under(THREE):
        found = answers(ring(120, partitioning=partitioning).pagerank(personalize=shares, tolerance=1e-12))
    expected = {
        id: sum(share / 4 * 0.15 * 0.85 ** ((id - seed) % 120) for seed, share in shares.items())
        / (1 - 0.85**120)
        for id in range(120)
    }
    assert found == pytest.approx(expected, abs=1e-9)


def test_a_ghost_has_only_a_slot_for_its_broadcast(monkeypatch):
    join, sizes = DistributedPregelRunner.join, []

    def measure(runner, local):
        join(runner, local)
        per_own = (
            runner.values.capacity,
            len(runner._messages.incoming.counts),
            len(local.store.global_of),
        )
        per_local = local.store.local_count, runner._messages.broadcasts.messages.capacity
        sizes.append((local.store.own_count, per_own, per_local))

    monkeypatch.setattr(DistributedPregelRunner, "join", measure)
    with under(THREE):
        ring(3000).pagerank()
    assert sum(own for own, _, _ in sizes) == 3000
    assert sizes == [(own, (own,) * 3, (own + 1,) * 2) for own, _, _ in sizes]
