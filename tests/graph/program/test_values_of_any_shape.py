"""Strings, containers, dataclasses and None as values, messages, edge values and accumulators.

Each program runs compiled and interpreted, on threads, on disk and on workers, and across a checkpoint.
"""

import enum
import math
import operator
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from effort import examples
from graphs import SMALL, answers, as_networkx, graph_of, samples, setups, stops, under, with_a_break
from hypothesis import given

import shoal
from shoal import VertexId
from shoal.jit.lowering.packed import remembered
from shoal.jit.packed.heap import BlobHeap

BOTH_WAYS = pytest.mark.parametrize("compiled", [True, False])
TRIANGLE = ("a", "b", 1.0), ("a", "c", 2.0), ("b", "c", 4.0), ("d", "a", 8.0)


def agreed(job, stop=0, before=None, after=None):
    """The result of `job(compile)`, which must be the same table either way."""
    interpreted = job(False)
    compiled = with_a_break(lambda: job(True), stop, before, after) if before else job(True)
    assert compiled.to_arrow().to_pylist() == interpreted.to_arrow().to_pylist()
    return compiled


def senders_of(sample):
    """For each vertex, its in-neighbours in the order in which their messages arrive."""
    senders = {vertex: [] for vertex in sample.vertices}
    for source, target, _ in sorted(sample.arcs()):
        senders[target].append(source)
    return senders


class Route(NamedTuple):
    length: float
    path: list[VertexId]


@dataclass
class Routes(shoal.VertexProgram[Route, Route]):
    combiner = min

    def initial(self, vertex):
        return Route(math.inf, [])

    def compute(self, vertex, messages):
        best = min(messages, default=Route(math.inf if vertex.index else 0, []))
        best.path.append(vertex.id)
        if best.length < vertex.value.length:
            vertex.value = best
            for edge in vertex.edges:
                edge.send(Route(best.length + edge.weight + 1, best.path))
        vertex.vote_to_halt()


@examples(25)
@given(samples(), stops, setups, setups)
def test_shortest_paths_carry_their_paths(sample, stop, before, after):
    found = answers(agreed(lambda it: sample.graph().run(Routes(), compile=it), stop, before, after))
    peer, start = as_networkx(sample), min(sample.vertices)
    costs = nx.shortest_path_length(
        peer, start, weight=lambda _, __, it: min(e["weight"] for e in it.values()) + 1
    )
    for vertex, (length, path) in found.items():
        assert length == costs.get(vertex, math.inf)
        if vertex in costs:
            assert (path[0], path[-1]) == (start, vertex)
            assert nx.path_weight(peer, path, "weight") + len(path) - 1 == length


class SharedNeighbours(shoal.VertexProgram[set, set]):
    """The types of the items come from use."""

    def initial(self, vertex):
        return set()

    def compute(self, vertex, messages):
        mine = {edge.other for edge in vertex.edges}
        if vertex.superstep == 0:
            vertex.send_to_neighbors(mine)
        for theirs in messages:
            vertex.value.update(mine & theirs)
        vertex.vote_to_halt()


@examples(25)
@given(samples(), stops, setups, setups)
def test_sets_are_broadcast_and_come_back_sorted(sample, stop, before, after):
    result = agreed(lambda it: sample.graph().run(SharedNeighbours(), compile=it), stop, before, after)
    peer = as_networkx(sample)
    shared = {v: {w for u in peer.pred[v] for w in peer[u] if w in peer[v]} for v in peer}
    assert answers(result) == {vertex: sorted(found) for vertex, found in shared.items()}


class Hops(shoal.VertexProgram[dict[VertexId, int], dict[VertexId, int]]):
    def combiner(self, first, second):
        for source, hops in second.items():
            first[source] = min(first.get(source, math.inf), hops)
        return first

    def initial(self, vertex):
        return {}

    def compute(self, vertex, messages):
        if len(messages) > 1:
            raise ValueError("they were not combined")
        heard = messages[0] if messages else {vertex.id: 0}
        news = {source: hops + 1 for source, hops in heard.items() if source not in vertex.value}
        for source, hops in heard.items():
            vertex.value[source] = min(vertex.value.get(source, math.inf), hops)
        if news:
            vertex.send_to_neighbors(news)
        vertex.vote_to_halt()


@examples(25)
@given(samples(), stops, setups, setups)
def test_dicts_combine_by_a_method(sample, stop, before, after):
    result = agreed(lambda it: sample.graph().run(Hops(), compile=it), stop, before, after)
    found = {v: {it["key"]: it["value"] for it in entries} for v, entries in answers(result).items()}
    assert found == dict(nx.shortest_path_length(as_networkx(sample).reverse()))


class Stage(enum.Enum):
    NEW = 1
    HEARD = 2


@dataclass
class Diary:
    stage: Stage = Stage.NEW
    first: VertexId | None = None
    total: float = 0
    words: list[tuple[str, VertexId]] = field(default_factory=list)
    latest: deque[int] = field(default_factory=lambda: deque(maxlen=2))


class Diarist(shoal.VertexProgram[Diary, list[tuple[str, VertexId]]]):
    combiner = sum

    def initial(self, vertex):
        return Diary()

    def compute(self, vertex, messages):
        diary = vertex.value
        for words in messages:
            diary.stage, diary.first = Stage.HEARD, words[0][1]
            diary.words += words
            diary.total = len(diary.words)
        diary.latest.append(vertex.superstep)
        if vertex.superstep < 2:
            for edge in vertex.edges:
                edge.send([("é" + str(vertex.superstep), vertex.id)])
        else:
            vertex.vote_to_halt()


@examples(25)
@given(samples(), stops, setups, setups)
def test_a_dataclass_changes_in_place_and_lists_are_summed_in_order_of_sender(sample, stop, before, after):
    result = agreed(lambda it: sample.graph().run(Diarist(), compile=it), stop, before, after)
    assert result.to_arrow().column_names == ["id", "stage", "first", "total", "words", "latest"]
    for vertex, senders in senders_of(sample).items():
        words = [{"value0": word, "value1": sender} for word in ("é0", "é1") for sender in senders]
        heard = ("HEARD", senders[0]) if senders else ("NEW", None)
        assert answers(result)[vertex] == (*heard, len(words), words, [1, 2])


class Signatures(shoal.VertexProgram[int, int, list[int]]):
    """In turn, the larger and the smaller end of each edge add to its list."""

    def initial(self, vertex):
        return 0

    def compute(self, vertex, messages):
        for edge in vertex.edges:
            if (vertex.id < edge.other) == (vertex.superstep % 2 == 1) and vertex.id != edge.other:
                edge.value = [*edge.value, vertex.index]
            vertex.value += len(edge.value)
        if vertex.superstep == 3:
            vertex.vote_to_halt()


@examples(20)
@given(samples(), stops, setups, setups)
def test_edges_hold_lists(sample, stop, before, after):
    sample = sample._replace(directed=False)
    result = agreed(lambda it: sample.graph().run(Signatures(), compile=it), stop, before, after)
    index = {vertex: position for position, vertex in enumerate(sorted(sample.vertices))}
    ends = [sorted({index[source], index[target]}, reverse=True) for source, target, _ in sample.edges]
    assert result.edges.to_arrow()["value"].to_pylist() == [2 * it if len(it) == 2 else [] for it in ends]


class Ancestors(shoal.GASProgram[frozenset[VertexId], set[VertexId]]):
    def combiner(self, first, second):
        first |= second
        return first

    def initial(self, vertex):
        return {vertex.id}

    def gather(self, vertex, edge, neighbor):
        return neighbor.value

    def apply(self, vertex, total):
        return vertex.value if total is None else vertex.value | total

    def scatter(self, vertex, edge, neighbor):
        return vertex.value != vertex.previous


@pytest.mark.parametrize("schedule", ["sync", "fifo"])
@examples(20)
@given(samples(), stops, setups, setups)
def test_gas_accumulates_sets(schedule, sample, stop, before, after):
    def job(compiled):
        return sample.graph().run(Ancestors(), schedule=schedule, compile=compiled)

    peer = as_networkx(sample)
    assert answers(agreed(job, stop, before, after)) == {v: sorted({v, *nx.ancestors(peer, v)}) for v in peer}


@examples(15)
@given(samples(), setups)
def test_aggregate_messages_sums_lists_and_is_null_where_none_came(sample, setup):
    def job(compiled):
        return sample.graph().aggregate_messages(
            lambda source, edge, target: [source.id], operator.add, message_type=list, compile=compiled
        )

    found = answers(agreed(job, 0, setup, setup))
    assert {v: it and sorted(it) for v, it in found.items()} == {
        vertex: senders or None for vertex, senders in senders_of(sample).items()
    }


@BOTH_WAYS
def test_aggregate_messages_takes_an_empty_list_as_its_default(compiled):
    result = graph_of(*TRIANGLE).aggregate_messages(
        lambda source, edge, target: [str(source.index)],
        sum,
        message_type=list[str],
        default=[],
        compile=compiled,
    )
    assert answers(result) == {"a": ["3"], "b": ["0"], "c": ["0", "1"], "d": []}


@examples(15)
@given(samples(), setups)
def test_pregel_spreads_the_least_string(sample, setup):
    def job(compiled):
        return sample.graph().pregel(
            lambda vertex: str(99 - vertex.index),
            lambda vertex, message: min(vertex.value, message),
            lambda source, edge, target: source.value if source.value < target.value else None,
            min,
            value_type=str,
            compile=compiled,
        )

    peer, names = as_networkx(sample), {v: str(99 - it) for it, v in enumerate(sorted(sample.vertices))}
    least = {v: min(names[u] for u in {v, *nx.ancestors(peer, v)}) for v in peer}
    assert answers(agreed(job, 0, setup, setup)) == least


def once(value_type, initial, step, message_type=int):
    """A program whose vertices call `step` in two supersteps."""

    class Twice(shoal.VertexProgram[value_type, message_type]):
        def initial(self, vertex):
            return initial(vertex)

        def compute(self, vertex, messages):
            step(vertex, messages)
            if vertex.superstep:
                vertex.vote_to_halt()

    return Twice()


def _aliases(vertex, messages):
    old, new = vertex.value, [[vertex.superstep]]
    vertex.value = new
    new[0].append(7)
    old.append([8])
    vertex.value[0].append(len(old))


def _changes_messages(vertex, messages):
    sent = [1]
    if vertex.superstep == 0:
        vertex.send_to_neighbors(sent)
    sent.append(2)
    if messages:
        messages[0].append(5)
        vertex.value = [len(message) for message in messages]


def _changes_a_set_between_sends(vertex, messages):
    sent = set(range(20))
    for step in range(4 * (vertex.superstep == 0)):
        vertex.send(vertex.id, sent)
        if step == 1:
            sent.discard(3)
        if step == 2:
            sent.clear()
    vertex.value = {len(message) + 100 * position for position, message in enumerate(messages)}


def _counts(vertex, messages):
    vertex.value["seen"] += 1


def _grows(vertex, messages):
    vertex.value.append(np.full((2, vertex.superstep), 3.0))


def _grows_a_tuple(vertex, messages):
    vertex.value += (vertex.superstep,)


def _maybe(vertex, messages):
    vertex.value = 2 if vertex.value is None else None if vertex.index else vertex.value / 4


class Level(enum.IntEnum):
    LOW = 5
    HIGH = 9


def _levels(vertex, messages):
    vertex.value = Level.HIGH if vertex.index else Level.LOW


def _sends_sorted_pairs(vertex, messages):
    if vertex.superstep == 0:
        vertex.send_to_neighbors(tuple(sorted([5, vertex.index + 1])))
    vertex.value = [10 * low + high for low, high in messages]


def _converts(vertex, messages):
    vertex.value = [3, 1, 3]


SMALL_CASES = {
    "storing copies": (list[list[int]], lambda _: [], _aliases, int, [[1, 2]]),
    "a changed message": (list, lambda _: [], _changes_messages, list, [2, 1]),
    "a set sent again": (set[int], lambda _: (), _changes_a_set_between_sends, set[int], [20, 120, 219, 300]),
    "a Counter stays one": (dict, lambda _: Counter(), _counts, int, [{"key": "seen", "value": 2}]),
    "a defaultdict": (
        dict[str, float],
        lambda _: defaultdict(int),
        _counts,
        int,
        [{"key": "seen", "value": 2.0}],
    ),
    "arrays of any shape": (list[shoal.Array[float]], lambda _: [], _grows, int, [[[], []], [[3.0], [3.0]]]),
    "a bare tuple": (tuple, lambda _: (), _grows_a_tuple, int, [0, 1]),
    "an IntEnum": (Level, lambda _: Level.LOW, _levels, int, 9),
    "an IntEnum as an int": (int, lambda _: Level.LOW, _levels, int, 9),
    "a tuple of the right length": (list, lambda _: [], _sends_sorted_pairs, tuple[int, int], [15, 25]),
    "None": (float | None, lambda _: None, _maybe, int, None),
    "the declared class": (set[float], lambda _: (), _converts, int, [1.0, 3.0]),
}


@pytest.mark.parametrize("case", SMALL_CASES)
def test_values_behave_as_they_do_in_python(case):
    *parts, expected = SMALL_CASES[case]
    tables = [graph_of(*TRIANGLE).run(once(*parts), compile=it).to_arrow() for it in (True, False)]
    assert tables[0].equals(tables[1])
    assert repr(tables[0]["value"][2].as_py()) == repr(expected)


@BOTH_WAYS
@pytest.mark.parametrize(
    ("value_type", "value", "message"),
    [
        (list[int], lambda vertex: [vertex.index / 2], "expected"),
        (list[str], lambda vertex: [vertex.index], "expected"),
        (set[VertexId], lambda vertex: {vertex.index}, "VertexId"),
        (list[float], lambda vertex: [2**53 + 1 + 2 * vertex.index], "would round"),
        (list[int], lambda vertex: [None if vertex.index else 1], "None"),
        (float, lambda vertex: None if vertex.index else 1, "expected float, not (the NoneType )?None"),
    ],
)
def test_what_does_not_fit_the_declared_type_is_an_error(value_type, value, message, compiled):
    with pytest.raises((shoal.ProgramError, shoal.CompileError), match=message):
        graph_of(*TRIANGLE).run(once(value_type, value, lambda vertex, messages: None), compile=compiled)


def test_a_second_run_recalls_what_the_first_learned(monkeypatch):
    @dataclass(frozen=True)
    class Local:
        index: int

    program = once(list, lambda vertex: [Local(vertex.index)], lambda vertex, messages: None)
    first = answers(graph_of(*TRIANGLE).run(program, compile=True))
    monkeypatch.setattr(remembered, "_compile", lambda *_: pytest.fail("it compiled again"))
    assert answers(graph_of(*TRIANGLE).run(program, compile=True)) == first
    assert first["c"] == [{"index": 2}]


def test_a_typed_dict_runs_interpreted_and_comes_back_as_a_struct():
    class Visits(TypedDict):
        who: VertexId
        count: int

    def visit(vertex, messages):
        vertex.value["count"] += 1

    with pytest.warns(shoal.ShoalWarning, match="type Visits do not compile"):
        result = graph_of(*TRIANGLE).run(once(Visits, lambda vertex: {"who": vertex.id, "count": 0}, visit))
    assert answers(result)["c"] == {"who": "c", "count": 2}


def test_mixed_items_run_interpreted():
    class Mixed(shoal.VertexProgram[int, list]):
        def initial(self, vertex):
            return 0

        def compute(self, vertex, messages):
            if vertex.superstep == 0:
                vertex.send_to_neighbors([1])
                vertex.send_to_neighbors(["a"])
            vertex.value = len(messages)
            vertex.vote_to_halt()

    with pytest.warns(shoal.ShoalWarning, match=r"line \d+.*both int and str"):
        assert answers(graph_of(*TRIANGLE).run(Mixed())) == {"a": 2, "b": 2, "c": 4, "d": 0}


@pytest.mark.filterwarnings("ignore:.*runs interpreted")
@pytest.mark.parametrize("compiled", [None, False])
def test_a_change_to_an_edges_value_in_place_is_not_silently_lost(compiled):
    class Appends(shoal.VertexProgram[int, int, list[int]]):
        def initial(self, vertex):
            return 0

        def compute(self, vertex, messages):
            for edge in vertex.edges:
                edge.value.append(1)
            vertex.vote_to_halt()

    with pytest.raises(shoal.ProgramError, match="read-only"):
        graph_of(*TRIANGLE).run(Appends(), compile=compiled)


class Buds(shoal.VertexProgram[list[str], list[int], str]):
    combiner = sum

    def initial(self, vertex):
        return ["old"]

    def compute(self, vertex, messages):
        if vertex.superstep == 0:
            vertex.add_vertex(10 + vertex.index, [*vertex.value, "new"])
            vertex.add_edge(vertex.id, 10 + vertex.index, value="stem" + str(vertex.index))
            vertex.send_to_neighbors([1])
            if not vertex.out_degree:
                vertex.remove_vertex(vertex.id)
        vertex.vote_to_halt()


@BOTH_WAYS
def test_new_vertices_and_edges_bring_their_values(compiled):
    result = graph_of((1, 2), (1, 3), (2, 3)).run(Buds(), compile=compiled)
    assert answers(result) == {1: ["old"], 2: ["old"]} | {new: ["old", "new"] for new in (10, 11, 12)}
    assert result.edges.to_arrow()["value"].to_pylist() == ["", "stem0", "stem1"]
    assert result.counters["dropped_messages"] == 1


@BOTH_WAYS
def test_a_failing_combiner_is_named(compiled):
    class Divides(Hops):
        def combiner(self, first, second):
            return {key: 1 // (len(first) - len(second)) for key in first}

    with pytest.raises(shoal.ProgramError, match=r"Divides.combiner\(\) failed at vertex 'c'"):
        graph_of(*TRIANGLE).run(Divides(), compile=compiled)


@pytest.mark.parametrize("budget", [None, 200_000])
def test_a_long_run_frees_old_values_and_messages(budget, monkeypatch):
    class Churns(shoal.VertexProgram[list[int], list[int]]):
        def initial(self, vertex):
            return [vertex.index] * 1000

        def compute(self, vertex, messages):
            for message in messages:
                vertex.value = [item + 1 for item in message]
            if vertex.superstep < 100:
                vertex.send_to_neighbors(vertex.value)
            vertex.vote_to_halt()

    sizes, new_chunk = [], BlobHeap._new_chunk
    monkeypatch.setattr(
        BlobHeap, "_new_chunk", lambda heap, size: sizes.append(heap.nbytes) or new_chunk(heap, size)
    )
    with under(SMALL._replace(budget=budget)):
        ring = shoal.Graph(pa.table({"source": range(50), "target": [*range(1, 50), 0]}))
        assert answers(ring.run(Churns(), compile=True)) == {
            vertex: [vertex + 100] * 1000 for vertex in range(50)
        }
    assert max(sizes) < 100 * 50 * 8000 / 4


def test_a_set_of_text_is_listed_in_the_order_of_its_characters():
    class Words(shoal.VertexProgram[set[str], int]):
        def initial(self, vertex):
            return {"b\U0001f41f", "é", "", "b\uffff", "Z", str(vertex.index)}

        def compute(self, vertex, messages):
            vertex.vote_to_halt()

    listed = shoal.Graph([(5, 6)]).run(Words()).to_arrow()["value"].to_pylist()
    assert listed == [["", index, "Z", "b\uffff", "b\U0001f41f", "é"] for index in "01"]
