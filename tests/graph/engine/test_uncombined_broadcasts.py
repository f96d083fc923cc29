"""With no combiner, messages arrive in order of sender, whether they are pushed or pulled."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from effort import examples
from graphs import TINY, Sample, Setup, answers, samples, setups, stops, under, with_a_break
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.graph.engine.pregel.message_store import MessageStore
from shoal.runtime.memory.manager import forced_budget

SILENT, ONCE, TWICE, SEND_FIRST, SEND_LAST, LEAVE = range(6)
STEPS, PLACES, PRIME = 4, 7, 1_000_003


class Note(NamedTuple):
    number: int
    pair: shoal.Array[int]


@dataclass
class Scripted(shoal.VertexProgram[int, Note]):
    """The value is a digest of all the messages in order. The script says what each vertex sends."""

    script: np.ndarray

    def initial(self, vertex):
        return vertex.index + 1

    def compute(self, vertex, messages):
        for note in messages:
            vertex.value = (31 * vertex.value + note.number + int(note.pair[0])) % PRIME
            note.pair[0] = -1  # Other receivers must not see it.
        action = self.script[vertex.superstep, vertex.index % PLACES] if vertex.superstep < STEPS else SILENT
        pair = np.full(2, vertex.index)
        if action == SEND_FIRST:
            for edge in vertex.edges:
                edge.send(Note(1, pair))
        if action != SILENT:
            vertex.send_to_neighbors(Note(vertex.value, pair))
            pair[0] += 100
        if action == TWICE:
            vertex.send_to_neighbors(Note(2, pair))
        if action == SEND_LAST:
            vertex.send(vertex.id, Note(3, pair))
        if action == LEAVE:
            vertex.remove_vertex(vertex.id)
        if vertex.index % 2 or vertex.superstep >= STEPS:
            vertex.vote_to_halt()


def plain_run(sample, script):
    index = {vertex: place for place, vertex in enumerate(sorted(sample.vertices))}
    values, inboxes = {vertex: place + 1 for vertex, place in index.items()}, {}
    for step, actions in enumerate([*script, [SILENT] * PLACES]):
        sent, leaving = defaultdict(list), []
        for vertex in values:
            place = index[vertex]
            if step and place % 2 and vertex not in inboxes:
                continue
            for message in inboxes.get(vertex, []):
                values[vertex] = (31 * values[vertex] + message) % PRIME
            action, own = actions[place % PLACES], values[vertex] + place
            along = {SILENT: [], TWICE: [own, 102 + place], SEND_FIRST: [1 + place, own]}.get(action, [own])
            for message in along:
                for source, target, _ in sample.arcs():
                    if source == vertex:
                        sent[target].append(message)
            if action == SEND_LAST:
                sent[vertex].append(103 + place)
            leaving += [vertex] * (action == LEAVE)
        values, inboxes = {vertex: value for vertex, value in values.items() if vertex not in leaving}, sent
    return values


def rows_of(*actions):
    return st.lists(st.sampled_from(actions), min_size=PLACES, max_size=PLACES)


rows = st.one_of(
    rows_of(ONCE),
    rows_of(ONCE, SILENT),
    rows_of(ONCE, ONCE, SILENT, TWICE, SEND_FIRST, SEND_LAST),
    rows_of(ONCE, ONCE, ONCE, LEAVE),
)
#: In memory on one machine, with several tasks, which is where broadcasts are stored.
pulling = st.builds(
    lambda share: Setup(2, TINY.sizes._replace(pull_share=share)), st.sampled_from([0.0, 0.6])
)


@pytest.mark.parametrize("compile", [True, False])
@examples(150)
@given(samples(), st.lists(rows, min_size=STEPS, max_size=STEPS), st.booleans(), pulling, setups, stops)
def test_messages_arrive_in_order_of_sender(compile, sample, script, pulls, dense, any_setup, stop):
    def job():
        return sample.graph().run(Scripted(np.array(script)), compile=compile)

    found = with_a_break(job, stop, dense if pulls else any_setup, any_setup)
    assert answers(found) == plain_run(sample, script)


@pytest.mark.parametrize("directed", [True, False])
def test_only_supersteps_of_many_broadcasts_and_nothing_else_are_pulled(directed, monkeypatch):
    pulls, pull = [], MessageStore.pull_uncombined
    monkeypatch.setattr(
        MessageStore, "pull_uncombined", lambda *given: pulls.append(given[-1]) or pull(*given)
    )
    ends = np.random.default_rng(1).integers(0, 40, (300, 2)).tolist()
    sample = Sample(list(range(40)), [(source, target, 1.0) for source, target in ends], directed)
    script = [[ONCE] * 7, [ONCE] * 6 + [TWICE], [SILENT] + [ONCE] * 6, [SILENT] * 6 + [ONCE]]
    with under(Setup(2, TINY.sizes._replace(pull_share=0.4))):
        found = sample.graph().run(Scripted(np.array(script)), compile=True)
    assert answers(found) == plain_run(sample, script)
    # Each says whether every vertex had posted. Nothing is pulled from disk.
    assert pulls == ([] if forced_budget.get() else [True, False])
