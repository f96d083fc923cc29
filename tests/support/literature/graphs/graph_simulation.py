"""Pattern matching by graph simulation: a vertex drops the roles that its children cannot support."""

from dataclasses import dataclass

from literature.inputs import column, random_graph

import shoal


@dataclass
class Roles:
    mine: set[int]
    children: dict[shoal.VertexId, set[int]]


@dataclass
class Simulation(shoal.VertexProgram[Roles, tuple[shoal.VertexId, set[int]]]):
    labels: list[str]
    pattern: dict[int, list[int]]

    def initial(self, vertex):
        return Roles({role for role, label in enumerate(self.labels) if label == vertex.data.job}, {})

    def compute(self, vertex, messages):
        roles = vertex.value
        changed = vertex.superstep == 0
        if not changed:
            for child, theirs in messages:
                roles.children[child] = theirs
            offered = set().union(*roles.children.values())
            kept = {role for role in roles.mine if offered.issuperset(self.pattern.get(role, []))}
            changed = kept != roles.mine
            vertex.value = roles = Roles(kept, roles.children)
            vertex.vote_to_halt()
        if changed:
            for edge in vertex.in_edges:
                edge.send((vertex.id, roles.mine))


def check(compile):
    g = random_graph(50, 220)
    labels, pattern = ["manager", "developer", "tester", "developer"], {0: [1, 2], 1: [2], 2: [3]}
    for v in g:
        g.nodes[v]["job"] = labels[v % 3]
    want = {(v, role) for v in g for role, label in enumerate(labels) if label == g.nodes[v]["job"]}
    while unsupported := {
        (v, role)
        for v, role in want
        for need in pattern.get(role, [])
        if all((u, need) not in want for u in g[v])
    }:
        want -= unsupported
    found = column(shoal.Graph(g).run(Simulation(labels, pattern), compile=compile), "mine")
    assert {(v, role) for v, roles in found.items() for role in roles} == want
