"""Programs that several files of tests run, and those in examples/."""

import runpy
from functools import cache
from pathlib import Path

import shoal


@cache
def example(name):
    """What examples/NAME.py defines, by name."""
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


class Label(shoal.GASProgram[shoal.VertexId, shoal.VertexId]):
    """The least id in each vertex's component."""

    combiner = min
    gather_edges = scatter_edges = "all"

    def initial(self, vertex):
        return vertex.id

    def gather(self, vertex, edge, neighbor):
        return neighbor.value

    def apply(self, vertex, total):
        return vertex.value if total is None else min(total, vertex.value)

    def scatter(self, vertex, edge, neighbor):
        return vertex.value < neighbor.value
