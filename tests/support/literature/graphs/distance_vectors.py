"""Distance-vector routing: each router keeps a table of costs and next hops."""

from dataclasses import dataclass

import networkx as nx
from literature.inputs import as_dict, column, random_graph

import shoal


@dataclass
class Entry:
    cost: float
    next_hop: shoal.VertexId | None = None


class Routing(
    shoal.VertexProgram[dict[shoal.VertexId, Entry], tuple[shoal.VertexId, dict[shoal.VertexId, float]]]
):
    def initial(self, vertex):
        return {vertex.id: Entry(0.0)}

    def compute(self, vertex, messages):
        table = vertex.value
        links = {edge.other: edge.weight for edge in vertex.edges}
        changed = set(table) if vertex.superstep == 0 else set()
        for neighbor, costs in messages:
            for destination, cost in costs.items():
                offer = cost + links[neighbor]
                entry = table.get(destination)
                if entry is None or offer < entry.cost:
                    table[destination] = Entry(offer, neighbor)
                    changed.add(destination)
        if changed:
            vertex.send_to_neighbors((vertex.id, {to: table[to].cost for to in changed}))
        vertex.vote_to_halt()


def check(compile):
    g = random_graph(20, 35, directed=False)
    want = dict(nx.all_pairs_dijkstra_path_length(g))
    for v, table in column(shoal.Graph(g).run(Routing(), compile=compile)).items():
        assert as_dict(table).keys() == want[v].keys()
        for to, entry in as_dict(table).items():
            hop = entry["next_hop"]
            assert entry["cost"] == want[v][to] == (0 if hop is None else g[v][hop]["weight"] + want[hop][to])
