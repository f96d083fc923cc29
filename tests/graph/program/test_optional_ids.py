"""An id that may be None names a vertex wherever it is not None."""

from dataclasses import dataclass

import pytest
from graphs import answers, graph_of

import shoal


@dataclass
class Link:
    parent: shoal.VertexId | None = None
    number: int | None = None
    children: int = 0


@dataclass
class Report(shoal.VertexProgram[Link, int]):
    checks: bool

    def initial(self, vertex):
        return Link(vertex.edges[0].other, 10 + vertex.index) if vertex.out_degree else Link()

    def compute(self, vertex, messages):
        link = vertex.value
        link.children += len(messages)
        if vertex.superstep == 0 and (link.parent is not None or not self.checks):
            vertex.send(link.parent, 1)
            vertex.add_vertex(link.number, Link())
            vertex.add_edge(link.parent, link.number)
        vertex.vote_to_halt()


@pytest.mark.parametrize("compile", [True, False])
def test_an_optional_id_is_sent_to_and_joined(compile):
    graph = graph_of((1, 0), (2, 0))
    result = graph.run(Report(checks=True), compile=compile)
    assert {id: link[2] for id, link in answers(result).items()} == {0: 2, 1: 0, 2: 0, 11: 0, 12: 0}
    assert result.graph.edges.to_arrow().to_pydict() == {"source": [1, 2, 0, 0], "target": [0, 0, 11, 12]}
    with pytest.raises(shoal.ProgramError, match=r"(?s)at vertex 0 in superstep 0.*TypeError"):
        graph.run(Report(checks=False), compile=compile)
