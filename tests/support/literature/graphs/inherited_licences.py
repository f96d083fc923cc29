"""The licences that each package inherits from what it needs at run time, by GraphX's `pregel`."""

import networkx as nx
from literature.inputs import column, random_graph

import shoal

IGNORED = {"test", "docs"}


def pass_on(library, edge, user):
    if edge.data.scope in IGNORED or library.value <= user.value:
        return None
    return library.value - user.value


def check(compile):
    g = random_graph(40, 80)
    for v in g:
        g.nodes[v]["licence"] = ["MIT", "MIT OR Apache-2.0", "GPL-3.0", "BSD OR MIT", "MPL"][v % 5]
    for u, v, data in g.edges(data=True):
        data["scope"] = ["run", "test", "build", "docs"][(u + v) % 4]
    result = shoal.Graph(g).pregel(
        lambda vertex: set(vertex.data.licence.split(" OR ")),
        lambda vertex, more: vertex.value | more,
        pass_on,
        lambda first, second: first.union(second),
        direction="in",
        value_type=set[str],
        compile=compile,
    )
    needs = nx.subgraph_view(g, filter_edge=lambda u, v: (u + v) % 2 == 0)
    for v, licences in column(result).items():
        words = " ".join(g.nodes[u]["licence"] for u in nx.descendants(needs, v) | {v}).split()
        assert set(licences) == set(words) - {"OR"}
