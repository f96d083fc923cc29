"""The handle through which a Graph runs jobs, whether its data is in this process or on a cluster."""

import os
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from shoal.dataflow.result import Result
from shoal.dataflow.table import Table, as_source, from_source, read_from
from shoal.formats.fs.apart import check_apart
from shoal.formats.fs.paths import PathName
from shoal.formats.fs.trees import tree_of
from shoal.formats.source import Source
from shoal.graph.operations import Facts, InProcessGraph
from shoal.graph.storage import saved
from shoal.graph.storage.store import Store
from shoal.runtime.events import is_observed, note, step_numbers
from shoal.runtime.monitor.watching import watched

if TYPE_CHECKING:
    from shoal.graph.distributed.remote import DistributedGraph
    from shoal.graph.primitives.enumeration import Enumeration

#: A query stays a Table, since where it should run depends on who reads it.
TableOrSource: TypeAlias = Source | Table


class _TableArgument(NamedTuple):
    rows: Any
    read_from: frozenset[str]


class GraphHandle:
    """Calls `function(store, *arguments)` where the graph is, and shows each call to the monitor."""

    def __init__(
        self,
        graph: "InProcessGraph | DistributedGraph",
        title: str,
        read_from: frozenset[str],
        inputs: Sequence[int] = (),
    ) -> None:
        self.graph = graph
        #: The paths that the graph came from, which no output may overwrite.
        self.read_from = read_from
        self._step_number = next(step_numbers)
        channel = f"the edges of a graph of {self.facts.vertex_count:,} vertices"
        edge_count = self.facts.edge_count
        _record_step(self._step_number, title, inputs, channel, edge_count, 8 * edge_count)

    @property
    def facts(self) -> Facts:
        return self.graph.facts

    def table_argument(self, rows: TableOrSource, *, is_replaceable: bool = False) -> Any:
        """A table as an argument for `derived`, `result`, `enumerated` or `run`.

        is_replaceable: it is an earlier answer, so the new one may be written over its files.
        """
        paths = frozenset[str]() if is_replaceable else read_from(rows)
        return _TableArgument(self.graph.table_argument(rows), paths)

    def _unwrap(self, arguments: Sequence[Any]) -> tuple[list[Any], frozenset[str]]:
        """The arguments as `self.graph` takes them, and every path that a job with them reads."""
        tables = [argument for argument in arguments if isinstance(argument, _TableArgument)]
        plain = [
            argument.rows if isinstance(argument, _TableArgument) else argument for argument in arguments
        ]
        return plain, self.read_from.union(*(table.read_from for table in tables))

    def rows(self, function: Callable[[Store], Source], *, are_vertices: bool = False) -> Source:
        rows = self.graph.rows(function, are_vertices=are_vertices)
        rows.read_from = self.read_from
        return rows

    @watched()
    def derived(self, function: Callable[..., Store], *arguments: Any) -> "GraphHandle":
        plain, paths = self._unwrap(arguments)
        return GraphHandle(
            self.graph.derived(function, *plain), function.__name__, paths, [self._step_number]
        )

    @watched()
    def result(self, function: Callable[..., Result], *arguments: Any) -> Result:
        plain, paths = self._unwrap(arguments)
        finish = self._start_step(function.__name__, paths)
        return finish(self.graph.result(function, *plain))

    @watched()
    def enumerated(self, function: Callable[..., "Enumeration"], *arguments: Any) -> Table:
        """A lazy table. The function runs now, and the search that it describes runs when rows are read."""
        plain, paths = self._unwrap(arguments)
        _record_step(next(step_numbers), function.__name__, [self._step_number], "a search", None, 0)
        rows = self.graph.enumerated(function, *plain)
        rows.read_from = paths
        return from_source(rows)

    @watched()
    def value(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.graph.value(function, *arguments)

    @watched()
    def run(self, program: Any, *options: Any) -> tuple[Result, "GraphHandle", Source]:
        """The result, the graph after the run, and its edges. `options` are those of `run_program`."""
        plain, paths = self._unwrap(options)
        finish = self._start_step(type(program).__name__, paths)
        result, graph, edges = self.graph.run(program, *plain)
        after = copy(self)
        after.graph, after.read_from, edges.read_from = graph, paths, paths
        return finish(result), after, edges

    @watched()
    def collect(self) -> Store:
        """Bring the whole graph into this process."""
        return self.graph.collect()

    @watched()
    def save(self, path: PathName, overwrite: bool) -> None:
        # A graph may be saved over the saved graph that it came from.
        name = os.fsdecode(path)
        tree, inputs = tree_of(name), self.read_from
        if saved.is_saved_graph(name):
            inputs = frozenset(
                other for other in inputs if tree_of(other).identity(other) != tree.identity(name)
            )
        check_apart(path, inputs)
        saved.save(path, partial(self.value, saved.write_part), overwrite=overwrite)

    def _start_step(self, title: str, paths: frozenset[str]) -> Callable[[Result], Result]:
        """Record a step before it runs, so that a failed step appears in the report.

        Returns a callback that records the result.
        """
        record = partial(_record_step, next(step_numbers), title, [self._step_number])
        record("no result", None, 0)

        def finish(result: Result) -> Result:
            result._node.read_from = paths
            if result.changes is not None:
                result.changes._node.read_from = paths
            if is_observed():
                record(", ".join(result.columns), as_source(result).row_count, 0)
            return result

        return finish


def _record_step(
    number: int, title: str, inputs: Sequence[int], channel: str, rows: int | None, size: int
) -> None:
    note("step", number=number, title=title, inputs=inputs, channel=channel, rows=rows, bytes=size)
