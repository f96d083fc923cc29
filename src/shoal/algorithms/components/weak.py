"""Weak components, each labelled by its smallest id.

Union-find needs no adjacency, and one pass where label spreading needs as many as the graph is wide.
"""

from shoal.dataflow.result import Result
from shoal.graph.primitives.giant import connect_all
from shoal.graph.primitives.sharded_forest import merge_forests
from shoal.graph.storage.answers import VertexIds
from shoal.graph.storage.store import Store


def components(store: Store) -> Result:
    return store.result({"component": VertexIds(merge_forests(store, connect_all(store)))})
