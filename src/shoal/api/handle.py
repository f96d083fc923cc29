"""Where a graph lives: in this process or, if the Engine has a cluster, on its machines."""

import os
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from shoal.api import interchange
from shoal.dataflow.inputs import table
from shoal.dataflow.plan.nodes import Scan
from shoal.dataflow.result import Result
from shoal.dataflow.table import Table, as_source, read_from
from shoal.formats.fs.apart import check_apart
from shoal.formats.fs.commit import place_at
from shoal.formats.fs.paths import PathName, absolute
from shoal.formats.fs.trees import tree_of
from shoal.formats.source import Source
from shoal.graph import operations
from shoal.graph.distributed.inputs import in_runs, to_all
from shoal.graph.distributed.reading import open_shard, read_shard
from shoal.graph.distributed.remote import DistributedGraph
from shoal.graph.ingest.build import build
from shoal.graph.ingest.choose_columns import Weight
from shoal.graph.operations import Facts, LocalGraph
from shoal.graph.partition.methods import Partitioning, check_partitioning
from shoal.graph.storage import saved
from shoal.graph.storage.saved import checksum_of, open_saved
from shoal.graph.storage.store import Store
from shoal.runtime.events import is_observed, note, step_numbers
from shoal.runtime.group.driver import current_group
from shoal.runtime.monitor.watching import watched
from shoal.runtime.scheduler.futures import Future

Rows: TypeAlias = Source | Table


class _TableArgument(NamedTuple):
    rows: Any
    read_from: frozenset[str]


class GraphHandle:
    """A graph's place, whose every job is watched, and is a step of the job graph."""

    def __init__(
        self,
        place: LocalGraph | DistributedGraph,
        title: str,
        read_from: frozenset[str],
        inputs: Sequence[int] = (),
    ) -> None:
        self.place = place
        #: As in `Source`.
        self.read_from = read_from
        channel, edges = (
            f"the edges of a graph of {self.facts.vertex_count:,} vertices",
            self.facts.edge_count,
        )
        self._number = next(step_numbers)
        _step(self._number, title, inputs, channel, edges, 8 * edges)

    @property
    def facts(self) -> Facts:
        return self.place.facts

    def table_argument(self, rows: Rows) -> Any:
        """A table as an argument for `derived`, `result` or `run`."""
        return _TableArgument(self.place.table_argument(rows), read_from(rows))

    def _unwrapped(self, arguments: Sequence[Any]) -> tuple[list[Any], frozenset[str]]:
        """The arguments as the place takes them, and all that a job with them reads."""
        tables = [it.read_from for it in arguments if isinstance(it, _TableArgument)]
        return [it.rows if isinstance(it, _TableArgument) else it for it in arguments], self.read_from.union(
            *tables
        )

    def rows(self, function: Callable[[Store], Source], *, are_vertices: bool = False) -> Source:
        rows = self.place.rows(function, are_vertices=are_vertices)
        rows.read_from = self.read_from
        return rows

    @watched()
    def derived(self, function: Callable[..., Store], *arguments: Any) -> "GraphHandle":
        given, paths = self._unwrapped(arguments)
        return GraphHandle(self.place.derived(function, *given), function.__name__, paths, [self._number])

    @watched()
    def result(self, function: Callable[..., Result], *arguments: Any) -> Result:
        given, paths = self._unwrapped(arguments)
        end = self._begin(function.__name__, paths)
        return end(self.place.result(function, *given))

    @watched()
    def value(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.place.value(function, *arguments)

    @watched()
    def run(self, program: Any, *options: Any) -> tuple[Result, "GraphHandle", Source]:
        """`options` are those of `run_program`."""
        given, paths = self._unwrapped(options)
        end = self._begin(type(program).__name__, paths)
        result, place, edges = self.place.run(operations.run_program, program, *given)
        left = copy(self)
        left.place, left.read_from, edges.read_from = place, paths, paths
        return end(result), left, edges

    @watched()
    def here(self) -> Store:
        return self.place.here()

    def _begin(self, title: str, paths: frozenset[str]) -> Callable[[Result], Result]:
        """Tell of a step now, since it may never end. Gives what tells of its result."""
        tell = partial(_step, next(step_numbers), title, [self._number])
        tell("no result", None, 0)

        def end(result: Result) -> Result:
            result._node.read_from = paths
            if is_observed():
                tell(", ".join(result.columns), getattr(as_source(result), "row_count", None), 0)
            return result

        return end


def _step(number: int, title: str, inputs: Sequence[int], channel: str, rows: int | None, size: int) -> None:
    note("step", number=number, title=title, inputs=inputs, channel=channel, rows=rows, bytes=size)


def rows_of(given: Any, *, are_edges: bool = False) -> Rows:
    """A query stays a Table, since where it should run depends on who reads it."""
    if (items := interchange.plain_items(given)) is not None:
        given = items
        if items and all(isinstance(it, dict) for it in items):
            names = dict.fromkeys(name for it in items for name in it)
            given = {name: [it.get(name) for it in items] for name in names}
        elif not any(isinstance(it, Future) for it in items):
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
def built(edges: Rows, vertices: Rows | None, partitioning: Partitioning, **options: Any) -> GraphHandle:
    """`options` are those of `build`."""
    check_partitioning(partitioning)
    note("input", label=(label := edges.label if isinstance(edges, Source) else "a query"))
    files = read_from(edges) | read_from(vertices)
    return GraphHandle(_built(edges, vertices, partitioning, options), f"read {label}", files)


def _built(
    edges: Rows, vertices: Rows | None, partitioning: Partitioning, options: dict[str, Any]
) -> LocalGraph | DistributedGraph:
    if (group := current_group()) is None:
        listed = None if vertices is None else _here(vertices)
        return LocalGraph(build(_here(edges), listed, **options))
    if vertices is None:
        vertices = edges.vertices() if isinstance(edges, Source) else _declared_vertices(edges)
    listed_for_all = None if vertices is None else to_all(vertices)
    return DistributedGraph.built(group, read_shard, in_runs(edges), listed_for_all, partitioning, options)


@watched()
def opened(path: PathName, weight: Weight, partitioning: Partitioning) -> GraphHandle:
    check_partitioning(partitioning)
    note("input", label=str(path))
    return GraphHandle(_opened(path, weight, partitioning), f"open {path}", frozenset([absolute(path)]))


def _opened(path: PathName, weight: Weight, partitioning: Partitioning) -> LocalGraph | DistributedGraph:
    if (group := current_group()) is None:
        return LocalGraph(open_saved(path).with_weight(weight))
    place = place_at(absolute(path))
    return DistributedGraph.built(group, open_shard, place, checksum_of(place), weight, partitioning)


@watched()
def save(home: GraphHandle, path: PathName, overwrite: bool) -> None:
    # A graph may be saved over the saved graph that it came from.
    name = os.fsdecode(path)
    tree, inputs = tree_of(name), home.read_from
    if saved.is_saved_graph(name):
        inputs = frozenset(it for it in inputs if tree_of(it).identity(it) != tree.identity(name))
    check_apart(path, inputs)
    saved.save(path, partial(home.value, operations.write_drafts), overwrite=overwrite)


def _here(rows: Rows) -> Source:
    return as_source(rows) if isinstance(rows, Table) else rows


def _declared_vertices(edges: Table) -> Source | None:
    from shoal.dataflow.sources import declared_vertices

    return declared_vertices(edges._node)
