"""A graph from tables or from a saved graph: in this process, or on the Engine's cluster if it has one."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from shoal.api.handle import GraphHandle, TableOrSource
from shoal.dataflow.plan.nodes import Scan
from shoal.dataflow.table import Table, as_source, read_from
from shoal.formats.fs.commit import place_at
from shoal.formats.fs.paths import PathName, absolute
from shoal.formats.source import Source
from shoal.graph.ingest.build import build
from shoal.graph.ingest.choose_columns import Weight
from shoal.graph.operations import InProcessGraph
from shoal.graph.partition.methods import Partitioning, check_partitioning
from shoal.graph.storage.saved import checksum_of, open_saved
from shoal.runtime.events import note
from shoal.runtime.group.communicator import has_group
from shoal.runtime.monitor.watching import watched

if TYPE_CHECKING:
    from shoal.graph.distributed.remote import DistributedGraph


def rows_of(given: Any, *, are_edges: bool = False) -> TableOrSource:
    """The rows of anything that Graph takes as its edges or as a table of vertices."""
    from shoal.api import interchange
    from shoal.dataflow.inputs import table
    from shoal.runtime.scheduler.futures import Future

    if (items := interchange.plain_items(given)) is not None:
        given = items
        if items and all(isinstance(item, dict) for item in items):
            names = dict.fromkeys(name for item in items for name in item)
            given = {name: [item.get(name) for item in items] for name in names}
        elif not any(isinstance(item, Future) for item in items):
            return (interchange.from_edge_list if are_edges else interchange.from_id_list)(items)
    elif not are_edges and hasattr(type(given), "to_frame"):  # a Series
        given = given.to_frame("id")
    rows = interchange.foreign_graph(given) or table(given)
    if not isinstance(rows, Table) or not isinstance(rows._node, Scan):
        return rows
    source = as_source(rows)
    source.read_from |= read_from(rows)
    return source


@watched()
def build_graph(
    edges: TableOrSource, vertices: TableOrSource | None, partitioning: Partitioning, **options: Any
) -> GraphHandle:
    """`options` are those of `build`."""
    check_partitioning(partitioning)
    note("input", label=(label := edges.label if isinstance(edges, Source) else "a query"))
    files = read_from(edges) | read_from(vertices)
    return GraphHandle(_build(edges, vertices, partitioning, options), f"read {label}", files)


def _build(
    edges: TableOrSource, vertices: TableOrSource | None, partitioning: Partitioning, options: dict[str, Any]
) -> "InProcessGraph | DistributedGraph":
    if not has_group():
        listed = None if vertices is None else _local_source(vertices)
        return InProcessGraph(build(_local_source(edges), listed, **options))
    from shoal.graph.distributed.inputs import scatter_rows
    from shoal.graph.distributed.reading import read_shard

    if vertices is None:
        vertices = edges.vertices() if isinstance(edges, Source) else _declared_vertices(edges)
    scattered = None if vertices is None else scatter_rows(vertices)
    return _distributed(read_shard, scatter_rows(edges), scattered, partitioning, options)


@watched()
def open_graph(path: PathName, weight: Weight, partitioning: Partitioning) -> GraphHandle:
    check_partitioning(partitioning)
    note("input", label=str(path))
    return GraphHandle(_open(path, weight, partitioning), f"open {path}", frozenset([absolute(path)]))


def _open(path: PathName, weight: Weight, partitioning: Partitioning) -> "InProcessGraph | DistributedGraph":
    if not has_group():
        return InProcessGraph(open_saved(path).with_weight(weight))
    from shoal.graph.distributed.opening import open_shard

    place = place_at(absolute(path))
    return _distributed(open_shard, place, checksum_of(place), weight, partitioning)


def _distributed(make_shard: Callable[..., Any], *arguments: Any) -> "DistributedGraph":
    from shoal.graph.distributed.remote import DistributedGraph
    from shoal.runtime.group.driver import current_group

    return DistributedGraph.built(current_group(), make_shard, *arguments)


def _local_source(rows: TableOrSource) -> Source:
    return as_source(rows) if isinstance(rows, Table) else rows


def _declared_vertices(edges: Table) -> Source | None:
    from shoal.dataflow.sources import declared_vertices

    return declared_vertices(edges._node)
