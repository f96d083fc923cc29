"""GraphX's connected components, where each is labelled with its shortest name."""

import random

import networkx as nx
from literature.inputs import column, random_graph

import shoal


def shortlex(name):
    return len(name), name.lower(), name


def check(compile):
    g = random_graph(50, 40)
    rng = random.Random(1)
    for v in g:
        g.nodes[v]["name"] = "".join(rng.choices("abCDé", k=rng.randint(2, 5)))
    result = shoal.Graph(g).pregel(
        lambda vertex: vertex.data.name,
        lambda vertex, name: name,
        lambda a, edge, b: a.value if shortlex(a.value) < shortlex(b.value) else None,
        lambda first, second: min(first, second, key=shortlex),
        direction="all",
        value_type=str,
        compile=compile,
    )
    found = column(result)
    for part in nx.weakly_connected_components(g):
        assert {found[v] for v in part} == {min((g.nodes[v]["name"] for v in part), key=shortlex)}
