"""Short cycles, and graphs that have none."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np

from shoal.dataflow.table import as_source
from shoal.errors import InputError
from shoal.formats.arrow.arrays import to_numbers
from shoal.nx_backend.components import number_strongly_connected_components
from shoal.nx_backend.converted import Converted, columns_of, decline_if


def simple_cycles(G: Converted, length_bound: int | None = None) -> Iterator[list[Any]]:
    decline_if(not isinstance(length_bound, int | np.integer), "cycles without an integer length_bound")
    assert length_bound is not None
    return _cycles(G, min(length_bound, len(G.nodes)))


def _cycles(graph: Converted, most: int) -> Iterator[list[Any]]:
    """NetworkX lists a cycle once, however many parallel edges it could take."""
    if most < 0:
        raise ValueError("length bound must be non-negative")
    if not most:
        return
    if graph.is_multigraph():
        sources, targets = graph.ends
        _, firsts, counts = np.unique(np.c_[sources, targets], return_index=True, return_counts=True, axis=0)
        simple = graph.with_columns({}, firsts)
        if most > 1 and not graph.is_directed():
            doubled = (edge for edge in firsts[counts > 1] if sources[edge] != targets[edge])
            yield from ([graph.nodes[sources[edge]], graph.nodes[targets[edge]]] for edge in doubled)
    else:
        simple = graph.graph()
    for batch in as_source(simple.cycles(most, min_length=1)).batches(["vertices"]):
        if batch.num_rows:
            nodes, bounds = graph.nodes_at(to_numbers(batch[0].values)), to_numbers(batch[0].offsets).tolist()
            yield from (nodes[start:stop] for start, stop in pairwise(bounds))


def is_directed_acyclic_graph(G: Converted) -> bool:
    has_no_loop = G.is_directed() and not np.equal(*G.ends).any()
    return has_no_loop and number_strongly_connected_components(G) == len(G.nodes)


def dag_longest_path_length(G: Converted, weight: Any = "weight", default_weight: Any = 1) -> int:
    weights = G.weights(weight)
    decline_if(
        default_weight != 1 or weights.dtype.kind == "f" or np.any(weights != 1), "weights other than 1"
    )
    try:
        [levels] = columns_of(G.graph().topological_order())
    except InputError:
        raise nx.NetworkXUnfeasible("Graph contains a cycle") from None
    return int(levels.max(initial=0))
