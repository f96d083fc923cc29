"""A graph as one file for Gephi and Cytoscape."""

import pyarrow as pa

from shoal.api.handle import GraphHandle
from shoal.api.interchange import exported_edge_columns
from shoal.formats.fs.apart import check_apart
from shoal.formats.fs.paths import PathName
from shoal.formats.source import Source
from shoal.formats.write.xml_graphs import graph_format, write_graph
from shoal.graph.storage.columns import ColumnSource
from shoal.graph.storage.store import Store
from shoal.graph.storage.tables import edges_with_ends, held
from shoal.runtime.monitor.watching import watched


@watched()
def write(handle: GraphHandle, path: PathName) -> None:
    check_apart(path, handle.read_from)
    graph_format(path)
    write_graph(path, handle.rows(_vertices, are_vertices=True), handle.rows(_edges), handle.facts.directed)


def _vertices(store: Store) -> Source:
    """The parts of an id of several columns are columns too, so that they can colour and label."""
    ids = store.ids.own.values
    columns = {"shoal:id": held(ids)}
    if pa.types.is_struct(ids.type):
        for field, part in zip(ids.type, ids.flatten(), strict=True):
            if (name := "label" if field.name == "id" else field.name) not in store.vertex_columns:
                columns[name] = held(part)
    return ColumnSource("the vertices", store.vertex_columns, columns)


def _edges(store: Store) -> Source:
    return edges_with_ends(
        store, ("shoal:source", "shoal:target"), exported_edge_columns(store, ignore_case=True)
    )
