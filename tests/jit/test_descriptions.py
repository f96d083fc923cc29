"""Precompiled code is chosen by `type_name`, so two types that shared one would give a wrong answer."""

import dis
import enum
import os
import subprocess
import sys
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from types import FunctionType
from typing import NamedTuple

import numpy as np
import pytest

import shoal
from shoal.algorithms.centrality.hyperball import Ball, HyperBall
from shoal.algorithms.centrality.pagerank import PageRank, WeightedPageRank
from shoal.graph.engine.pregel.edge_formulas import EdgeLoops
from shoal.graph.program.declaration import EdgeFormula
from shoal.graph.program.parameters import with_fields
from shoal.jit.frames import frame
from shoal.jit.kinds import AssumedFloat, declared_kind
from shoal.jit.program import NativeProgram
from shoal.jit.slots import SlotFamily
from shoal.jit.walk import globals_of

ENTRIES = "initial", "compute"


def slots(annotation, merge=None, dimensions=1):
    kind = declared_kind(annotation).with_dimensions(iter([dimensions]))
    return SlotFamily(kind, native=True, merge=merge).new(1)


def native(program, **options):
    return NativeProgram(with_fields(program, {}), ENTRIES, **options)


def ranking(cls=PageRank, damping=0.85, teleports=np.float64):
    return cls(damping, 10, 1e-6, np.ones(3, teleports), np.empty(0, np.int64))


def shoals_own():
    """Objects of many different types, which involve no class of a user's."""
    annotations = [int, float, bool, AssumedFloat, shoal.VertexId, Ball, tuple[int, float], tuple[float, int]]
    annotations += [shoal.Array[np.uint8], shoal.Array[np.int8], str, list[int], set[int], list[float], list]
    writable = [slots(*case) for case in product(annotations, (None, "min", "max"))]
    writable += [slots(shoal.Array[np.uint8], dimensions=2)]
    made = [it for each in writable for it in (each, each.read_only(), each.constant())]
    programs = [ranking(), ranking(WeightedPageRank), ranking(teleports=np.float32), HyperBall(np.ones(3))]
    made += map(native, programs)
    inner = [frame(fields, native=True) for fields in ({}, {"a": 1}, {"a": 1, "b": 1}, {"b": 1, "a": 1})]
    arrays = [np.zeros(1, dtype) for dtype in ("i8", "u8", "f8", "i4", "u1", "?")]
    values = [None, 1, lambda: 0, *arrays, *inner, *made[:6], made[-1]]
    for name, value, mutable in product(("x", "y", "x','int'),('y"), values, (False, True)):
        made.append(frame({name: value}, native=True, mutable=mutable))
    return [*made, *inner, frame({"x": 1, "y": 1}, native=True)]


def test_different_types_have_different_names():
    made = shoals_own()
    assert len({it.type_name for it in made}) == len({it._numba_type_ for it in made}) == len(made)


def test_names_are_the_same_in_another_process_and_need_no_numba():
    script = """
import sys, test_descriptions
print(*(it.type_name for it in test_descriptions.shoals_own()))
assert not [name for name in sys.modules if name.startswith(("numba", "llvmlite.ir", "shoal.jit.python"))]
"""
    variables = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": str(Path(__file__).parent)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert printed.split() == [it.type_name for it in shoals_own()]


def test_values_and_lengths_are_no_part_of_a_name():
    assert native(ranking(damping=0.5)).type_name == native(ranking()).type_name
    assert len({frame({"a": np.zeros(n), "b": n}, native=True).type_name for n in (0, 5)}) == 1


def test_a_users_classes_of_one_name_are_told_apart():
    def pair():
        return NamedTuple("Ball", Ball.__annotations__.items())

    def colour(names):
        return enum.Enum("Colour", names)

    (twin := pair()).__module__ = Ball.__module__
    annotations = Ball, twin, pair(), colour("RED BLUE"), colour("BLUE RED")
    assert len({slots(annotation).type_name for annotation in annotations}) == len(annotations)


def test_a_changed_built_in_program_is_the_users(monkeypatch):
    def teleport(self, vertex):
        return 0.0

    own = native(ranking())
    heir = type("PageRank", (PageRank,), {"__module__": PageRank.__module__})
    (given := ranking()).teleport = lambda vertex: 0.0
    others = [native(ranking(heir)), native(given)]
    monkeypatch.setattr(PageRank, "teleport", teleport)
    others.append(native(ranking()))
    assert own.is_built_in and not any(it.is_built_in or it.type_name == own.type_name for it in others)


@pytest.mark.parametrize("stated", [None, EdgeFormula(("add", 0, "weight"), 1)])
def test_compiling_checks_the_formula_that_a_built_in_program_states(monkeypatch, stated):
    monkeypatch.setattr(WeightedPageRank, "_shoal_formula", stated)
    loops = EdgeLoops(sends_floats=True)
    program = native(ranking(WeightedPageRank), edit=loops.rewrite)
    assert loops.formula_of(program) == stated
    with pytest.raises(AssertionError, match="multiply"):
        program._numba_type_  # noqa: B018


def test_fields_and_columns_may_have_the_names_of_a_frames_own_attributes():
    @dataclass
    class Adds(shoal.VertexProgram[int, int]):
        address: int
        type_name: int
        aggregators = {"address": shoal.Sum(int)}

        def initial(self, vertex):
            return self.address + self.type_name + vertex.data.address + vertex.data.type_name

        def compute(self, vertex, messages):
            vertex.aggregate("address", vertex.value)
            vertex.vote_to_halt()

    columns = {"id": [1, 2], "address": [100, 200], "type_name": [1000, 2000]}
    result = shoal.Graph({"source": [1], "target": [2]}).with_vertices(columns).run(Adds(1, 10), compile=True)
    assert result.to_arrow()["value"].to_pylist() == [1111, 2211] and result.aggregates == {"address": 3322}


def test_the_globals_of_a_function_are_those_that_dis_finds():
    names = [f"name{number}" for number in range(600)]
    body = ", ".join(f"{name}()" if number % 3 else f"it.{name}" for number, name in enumerate(names))
    function: FunctionType = eval(f"lambda it: ({body})", dict.fromkeys(names))
    expected = [step.argval for step in dis.get_instructions(function) if step.opname == "LOAD_GLOBAL"]
    assert list(globals_of(function)) == expected and len(expected) == 400
