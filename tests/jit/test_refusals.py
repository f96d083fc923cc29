"""What does not compile is named in the user's terms, and what compiles is never stale."""

import copy
import functools
import inspect
import random
import re
import runpy
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from graphs import answers, graph_of
from jit.test_exact_programs import of_index

import shoal
from shoal.jit.faults import add_place
from shoal.jit.kernel import template
from shoal.jit.program import NativeProgram

MEMO = {}
COUNT = 0


@dataclass
class Link:
    rest: "Link | None"


class Pair(NamedTuple):
    left: int
    right: int


class Loop:
    def __init__(self):
        self.next, self.size = self, 3


LOOP = Loop()


@pytest.fixture(scope="module")
def graph():
    return graph_of((1, 2), (2, 3))


def mixes(index):
    return len([index, "a"])  # here


def memoises(index):
    MEMO[index] = 1  # here
    return 1


def counts(index):
    global COUNT
    COUNT += 1  # here
    return 1


def matches(index):
    return len(re.findall("1", str(index)))  # here


def draws(index):
    return random.randint(1, 1)  # here


def suppresses(index):
    with np.errstate(all="ignore"):  # here
        return index


def links(index):  # here
    chain = None
    for _ in range(index):
        chain = Link(chain)
    return chain is None


def follows(index):
    return LOOP.size  # here


def walk(depth):
    if depth:
        yield from walk(depth - 1)  # here
    yield depth


def reads_error(index):
    try:
        return 1 // index
    except ZeroDivisionError as error:
        return len(str(error))  # here


def partitions(index):
    return int(np.partition(np.arange(3), 1)[index])  # here


def encodes(index):
    return len(str(index).encode("utf-16"))  # here


def shows(index):
    return len(str(Pair(1, 2) if index else (1, 2)))  # here


def remembers(index):
    return cached(index)  # here


cached = functools.cache(abs)


def tallying():
    calls = 0

    def tallies(index):  # here
        nonlocal calls
        calls = max(calls, 10)
        return min(calls, index)

    return tallies


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (mixes, "cannot hold both int and str: give them one type.*a tuple or a dataclass"),
        (memoises, "this dict is read-only.*change a copy"),
        (counts, "assigning to a global.*aggregator"),
        (tallying(), "assigning to a variable outside the function.*aggregator"),
        (matches, "regular expressions.*methods of str"),
        (draws, r"use vertex.random\(\)"),
        (suppresses, "`with` does not compile"),
        (links, "nests without end.*list"),
        (follows, "holds itself.*by number"),
        (walk, "generator that calls itself.*return a list"),
        (reads_error, "inside an exception.*by its class"),
        (partitions, r"partition\(Array\[int64\], int\) does not compile.*compile=False"),
        (encodes, r"str.encode\(str\) does not compile.*compile=False"),
        (shows, "do not mix NamedTuples with other tuples"),
        (remembers, "cached function.*keep a dict"),
    ],
)
def test_a_refusal_names_the_line_and_what_to_write(graph, function, advice):
    lines, first = inspect.getsourcelines(function)
    line = first + next(at for at, text in enumerate(lines) if "# here" in text)
    program = of_index((lambda index: sum(walk(index))) if function is walk else function)
    with pytest.raises(shoal.CompileError, match=rf"test_refusals.py, line {line} \(.*{advice}") as caught:
        graph.run(program, compile=True)
    assert not re.search(r"(?i)numba|llvm|nopython|unicode_type|#[0-9a-f]{8}", str(caught.value))
    with pytest.warns(shoal.ShoalWarning, match="runs interpreted"):
        assert answers(graph.run(program)) == answers(graph.run(program, compile=False))


def test_an_error_keeps_its_message(graph):
    def checks(index):
        if index == 2:
            raise ValueError(f"{index} is more than {index / 4}")
        return 0

    with pytest.raises(shoal.ProgramError, match=r"ValueError: 2 is more than 0.5.*test_refusals.py"):
        graph.run(of_index(checks), compile=True)


def test_a_caught_error_keeps_its_line_and_is_not_blamed_for_a_later_one(graph):
    def divides(index):
        try:
            return 6 // (index - 1)
        except ZeroDivisionError:
            if index == rethrown:
                raise
            return 0

    rethrown, line = 1, divides.__code__.co_firstlineno + 2
    with pytest.raises(shoal.ProgramError, match=rf"ZeroDivisionError.*line {line}\)"):
        graph.run(of_index(divides), compile=True)
    rethrown = -1
    program = NativeProgram(type("Divides", (), {"divides": staticmethod(divides)})(), ["divides"])
    assert template(lambda it: it.divides(1))(program) == 0
    add_place(later := ValueError())
    assert later.__traceback__ is None


def test_a_deque_keeps_its_limit_and_notices_a_change_in_a_loop(graph):
    recent = deque([1, 2], maxlen=2)

    def changes(index):
        queue = recent.copy()
        queue.append(index)
        try:
            for _ in queue:
                queue.append(queue.pop())
        except RuntimeError:
            return len(queue)
        return -1

    assert answers(graph.run(of_index(changes), compile=True)) == {1: 2, 2: 2, 3: 2}


def test_a_deep_copy_that_would_have_to_share_is_an_error(graph):
    def copies(index):
        rows = copy.deepcopy([[0]] * (index + 1))
        rows[0].append(1)
        return len(rows[-1])

    with pytest.raises(shoal.ProgramError, match="one container twice"):
        graph.run(of_index(copies), compile=True)


class Scaler:
    def __init__(self, factor):
        self.factors = {"all": factor}

    def scaled(self, number):
        return number * self.factors["all"]


@dataclass
class Scales(shoal.VertexProgram[int, int]):
    scaler: Scaler
    choose: object = max
    changes_at: int = -1

    def initial(self, vertex):
        return self.choose(self.scaler.scaled(vertex.index), 1)

    def compute(self, vertex, messages):
        vertex.vote_to_halt()

    def master(self, control):
        self.scaler.factors["all"] += control.superstep == self.changes_at


def test_an_object_in_a_field_is_compiled_in_as_it_is_at_each_run(graph):
    program = Scales(Scaler(2))
    assert answers(graph.run(program, compile=True)) == {1: 1, 2: 2, 3: 4}
    program.scaler.factors["all"], program.choose = -3, min
    assert answers(graph.run(program, compile=True)) == {1: 0, 2: -3, 3: -6}
    program.changes_at = 0
    with pytest.raises(shoal.ProgramError, match=r"master\(\) changed self.scaler"):
        graph.run(program, compile=True)


def test_a_class_method_reads_the_class_and_not_the_field(graph):
    @dataclass
    class Limits(shoal.VertexProgram[int, int]):
        limit: int = 3

        @classmethod
        def default(cls):
            return cls.limit

        def initial(self, vertex):
            return 10 * self.default() + self.limit

        def compute(self, vertex, messages):
            vertex.vote_to_halt()

    assert answers(graph.run(Limits(7), compile=True))[1] == 37


def test_a_field_that_master_only_reorders_is_packed_again(graph):
    @dataclass
    class First(shoal.VertexProgram[int, int]):
        tables: dict

        def initial(self, vertex):
            return 0

        def compute(self, vertex, messages):
            vertex.value = 10 * vertex.value + next(iter(self.tables["all"]))
            if vertex.superstep == 3:
                vertex.vote_to_halt()

        def master(self, control):
            self.tables["all"] = dict(reversed(self.tables["all"].items()))

    assert answers(graph.run(First({"all": {1: 0, 2: 0}}), compile=True))[1] == 2121


EDITED = """
from dataclasses import dataclass, field
import shoal

@dataclass
class Settings:
    step: int = {}

SETTINGS, TABLE = Settings(), dict(k=[{}])

@dataclass
class State:
    total: int = field(default_factory=lambda: {})
    scale = {}

    def __post_init__(self):
        self.total += {}

    def more(self):
        return self.total + self.scale + {}

class Base(shoal.VertexProgram[State, int]):
    def initial(self, vertex):
        return State()

    def extra(self):
        return {}

class Program(Base):
    def extra(self):
        return super().extra() + SETTINGS.step + TABLE["k"][0]

    def compute(self, vertex, messages):
        vertex.value.total = vertex.value.more() + self.extra()
        vertex.vote_to_halt()
"""


def test_an_edit_to_anything_that_a_program_reaches_is_seen(graph, tmp_path):
    for edited in range(8):
        numbers = [100 * (place == edited) + place for place in range(7)]
        (file := tmp_path / f"program{edited}.py").write_text(EDITED.format(*numbers))
        result = graph.run(runpy.run_path(str(file), run_name="edited")["Program"](), compile=True)
        assert result.to_arrow()["total"].to_pylist() == [sum(numbers)] * 3
