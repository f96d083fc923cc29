"""The public Graph."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from shoal.api.built_in import BuiltIn
from shoal.api.handle import GraphHandle
from shoal.api.loading import build_graph, rows_of
from shoal.dataflow.result import Result
from shoal.dataflow.table import Table, from_source
from shoal.errors import InputError
from shoal.formats.fs.paths import PathName
from shoal.formats.source import Source
from shoal.graph import operations
from shoal.graph.ingest.build import Invalid
from shoal.graph.ingest.choose_columns import Key, Weight
from shoal.graph.partition.methods import Partitioning

if TYPE_CHECKING:
    from shoal.api.drawing.picture import Picture
    from shoal.graph.program.base import Program

Direction = Literal["out", "in", "all"]


class Graph(BuiltIn):
    """An immutable graph. Every answer is a Result with a row for each vertex, sorted by id.

    edges: anything that `shoal.table` takes, a list of (source, target) or (source, target, weight), a
        NetworkX graph, a SciPy sparse array or a NumPy array of rows.
    vertices: a list of all ids, or a table of them with any columns for programs; by default the edges' ends.
    source, target: a column, or several that make one id. By default a pair of names, such as
        `id_l` and `id_r`, else the first two columns. If that is in doubt, it is an error.
    weight: by default the column called weight, or the third of a file with no header. False ignores weights.
        If you name the column, algorithms with a `weighted` option use it by default.
    id: the id column, or columns, of `vertices`.
    kinds: the kind of vertex that the sources are, and the targets. An id is then the pair (kind, id).
    directed: by default what a NetworkX graph or a graph file says, else True.
    invalid: "drop" drops rows with a null or unlisted endpoint, and counts them in `result.counters`.
    partitioning: how a cluster's machines share the graph: by "range" or "hash" of the ids, by a function
        from an id to a whole number, or for GAS programs by the vertex cuts "random", "grid" and "greedy".
    """

    def __init__(
        self,
        edges: Any,
        *,
        vertices: Any = None,
        source: Key | None = None,
        target: Key | None = None,
        weight: Weight = None,
        id: Key = "id",
        kinds: tuple[str, str] | None = None,
        directed: bool | None = None,
        invalid: Invalid = "error",
        partitioning: Partitioning = "range",
    ) -> None:
        self._handle = build_graph(
            rows_of(edges, are_edges=True),
            None if vertices is None else rows_of(vertices),
            partitioning,
            source=source,
            target=target,
            weight=weight,
            id=id,
            kinds=kinds,
            directed=directed,
            invalid=invalid,
        )

    @property
    def vertex_count(self) -> int:
        return self._handle.facts.vertex_count

    @property
    def edge_count(self) -> int:
        return self._handle.facts.edge_count

    @property
    def directed(self) -> bool:
        return self._handle.facts.directed

    def __repr__(self) -> str:
        return (
            f"Graph(vertex_count={self.vertex_count}, edge_count={self.edge_count}, directed={self.directed})"
        )

    def _repr_html_(self) -> str:
        from shoal.api.preview import as_html

        return as_html(self._handle)

    @property
    def vertices(self) -> Table:
        """`id` and the vertices' columns, sorted by id."""
        from shoal.graph.storage.tables import vertex_table

        return from_source(self._handle.rows(partial(vertex_table, aliases=False), are_vertices=True))

    @property
    def edges(self) -> Table:
        """`source`, `target` and the edges' columns, in input order."""
        from shoal.graph.storage.tables import edge_table

        return from_source(self._handle.rows(partial(edge_table, aliases=False)))

    @property
    def triplets(self) -> Table:
        """The edges, with the columns of their ends as `source_NAME` and `target_NAME`."""
        from shoal.graph.storage.tables import triplet_table

        return from_source(self._handle.rows(triplet_table))

    def run(
        self,
        program: "Program[Any, Any, Any]",
        *,
        max_supersteps: int | None = None,
        seed: int = 0,
        compile: bool | None = None,
        schedule: Literal["sync", "fifo", "priority"] = "sync",
        consistency: Literal["vertex", "edge", "full"] | None = None,
        active: Any = None,
    ) -> "ProgramResult":
        """Run a vertex or GAS program, giving `id` and `value`, or a column for each field of a NamedTuple.

        A program that cannot be compiled is interpreted, with a warning; `compile=True` makes that an error,
        and `compile=False` always interprets, so that `print` and `pdb` work.

        schedule: "fifo" and "priority" run a GAS program asynchronously. A superstep is then as many updates
            as there are vertices.
        consistency: what an asynchronous update has to itself. "edge", the default, keeps neighbours apart.
        active: the vertices that start active, as an SQL condition or a table of ids. By default all do.
        """
        from shoal.graph.engine.run import Schedule

        options = max_supersteps, seed, compile, Schedule(schedule, consistency), self._selection(active)
        return ProgramResult(*self._handle.run(program, *options))

    def aggregate_messages(
        self,
        send: Callable[..., Any],
        merge: Any,
        *,
        direction: Direction = "out",
        message_type: Any = None,
        default: Any = None,
        compile: bool | None = None,
    ) -> Result:
        """`value`: what each vertex is sent by `send(sender, edge, receiver)`, merged, or else `default`.

        send: gives a message, or None for none. It is called for each edge, from its source if `direction` is
            "out", from its target if it is "in", and from both if it is "all".
        merge: `sum`, `min`, `max` or an associative function of two messages.
        """
        from shoal.graph.engine.gas.graphx import aggregate_messages
        from shoal.jit.kinds import AssumedFloat

        message_type = message_type or AssumedFloat
        return self._handle.result(aggregate_messages, send, merge, direction, message_type, default, compile)

    def pregel(
        self,
        initial: Any,
        update: Callable[..., Any],
        send: Callable[..., Any],
        merge: Any,
        *,
        direction: Direction = "out",
        value_type: Any = None,
        message_type: Any = None,
        max_supersteps: int | None = None,
        compile: bool | None = None,
    ) -> Result:
        """Rounds of `aggregate_messages`, in which `update(vertex, message)` gives a receiver's new value.

        All vertices send in the first round, and later only those that were just updated. It ends when
        nothing is sent. `initial` is a constant, SQL over `vertices`, or a function of the vertex.
        """
        from shoal.graph.engine.gas.graphx import pregel
        from shoal.jit.kinds import AssumedFloat

        types = value_type or AssumedFloat, message_type or value_type or AssumedFloat
        return self._handle.result(
            pregel, initial, update, send, merge, direction, types, max_supersteps, compile
        )

    def gimv(
        self,
        combine2: Callable[..., Any],
        combine_all: Any,
        assign: Callable[..., Any],
        *,
        initial: Any = 1,
        value_type: Any = None,
        iterations: int | None = None,
        tolerance: float = 0.0,
        max_iterations: int = 10_000,
        compile: bool | None = None,
    ) -> Result:
        """Repeat `value = assign(value, combine_all of combine2(weight, source's value) over in-edges)`.

        It stops after `iterations`, or once no value changes by more than `tolerance`.
        `initial` is as for `pregel`.
        """
        from shoal.graph.engine.gas.gimv import gimv
        from shoal.jit.kinds import AssumedFloat

        functions = combine2, combine_all, assign
        return self._handle.result(
            gimv,
            functions,
            initial,
            value_type or AssumedFloat,
            iterations,
            tolerance,
            max_iterations,
            compile,
        )

    def degrees(self) -> Result:
        """`degree`, `in_degree` and `out_degree`. Undirected, they are equal and a loop counts once."""
        return self._handle.result(operations.degrees)

    def with_vertices(self, table: Any, *, id: Key = "id") -> "Graph":
        """This graph with the table's columns as `vertex.data`, replacing any of the same name.

        Rows for other ids are ignored, and a vertex with no row gets nulls.
        """
        rows = self._handle.table_argument(rows_of(table))
        return Graph._from_handle(self._handle.derived(operations.with_vertices, rows, id))

    def subgraph(self, edges: str | None = None, vertices: Any = None) -> "Graph":
        """The edges that meet an SQL condition, among the vertices that meet one or that a table or list has.

        Vertices that lose their edges stay.
        """
        return Graph._from_handle(self._handle.derived(operations.subgraph, edges, self._selection(vertices)))

    def with_weight(self, column: str | Literal[False], /) -> "Graph":
        """The same graph with another edge column as its weight, or with none for False. Nothing is rebuilt.

        >>> graph = Graph({"source": ["a"], "target": ["b"], "weight": [1.0], "amount": [250.0]})
        >>> graph.with_weight("amount").shortest_paths("a").to_arrow()["distance"].to_pylist()
        [0.0, 250.0]
        """
        if column is not False and not isinstance(column, str):
            raise InputError(f"with_weight takes a column's name, or False, not {column!r}")
        return Graph._from_handle(self._handle.derived(operations.with_weight, column))

    def union(self, other: "Graph", /) -> "Graph":
        """The vertices, edges and columns of both graphs, with nulls where one lacks a column.

        Each edge keeps its weight. It is an error if only one graph is directed, if only one has kinds of
        vertex, or if they give a vertex different values in one column.

        >>> logins = Graph([(7, 7)], kinds=("account", "device"))
        >>> payments = Graph([(7, 8)], kinds=("account", "account"))
        >>> logins.union(payments).bfs(("account", 7)).to_arrow()["hops"].to_pylist()
        [0, 1, 1]
        """
        from shoal.api.union import union

        if not isinstance(other, Graph):
            raise InputError(f"union takes another Graph, not a {type(other).__name__}")
        return Graph._from_handle(union(self._handle, other._handle))

    def reverse(self) -> "Graph":
        """The graph with every edge turned round."""
        from shoal.graph.storage.derived import reversed_graph

        return Graph._from_handle(self._handle.derived(reversed_graph))

    def merge_edges(self, /, **aggregates: str) -> "Graph":
        """One edge in the place of each set of parallel ones, with SQL aggregates as its columns.

        By default its weight is the sum of theirs.
        """
        return Graph._from_handle(self._handle.derived(operations.merge_edges, aggregates))

    def save(self, path: PathName, *, overwrite: bool = False) -> None:
        """Write a folder that `read_graph` opens without rebuilding.

        It replaces a saved graph; a folder that holds any other file needs `overwrite=True`.
        """
        self._handle.save(path, overwrite)

    def write(self, path: PathName) -> None:
        """Write GraphML or GEXF, by the name's ending, with the columns of the vertices and edges.

        Gephi and Cytoscape open these. The weights are called `weight`, and an id of several parts is
        written as JSON. The file is replaced atomically, and may not be an input of the graph.

        >>> import shoal, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     shoal.Graph([("a", "b"), ("b", "c")]).write(f"{folder}/chain.gexf")
        ...     shoal.read_graph(f"{folder}/chain.gexf")
        Graph(vertex_count=3, edge_count=2, directed=True)
        """
        from shoal.api import export

        export.write(self._handle, path)

    def draw(self, *, color: Any = None, size: Any = None, label: Any = None) -> "Picture":
        """Draw the graph, as a picture that shows in a notebook and can be saved.

        A picture has room for 200 vertices, and for edges between 1,000 pairs of them. A larger graph is cut
        to its most connected part, and a caption says so. That part grows from the vertex of highest degree.
        Drawing needs the extra `draw`.

        Parameters
        ----------
        color : str or Table, optional
            The name of a vertex column, or a table of `id` and one value column. Of a Result with several
            value columns, the first is used. Numbers and times get a scale, other values get distinct
            colours, and nulls are grey. Integers get distinct colours too if the column's name ends with a
            word such as `component`, `community`, `cluster`, `label` or `id`. By default, a graph with kinds
            of vertex is coloured by kind.
        size : str or Table, optional
            Numbers, given in the same way. A vertex's area grows with its value.
        label : str, Table or False, optional
            The text below each vertex, given in the same way, or False for none. By default it is the id.

        Returns
        -------
        Picture
            Its method `save` writes SVG, PNG or PDF.

        Raises
        ------
        InputError
            If a column is missing, a table has two rows for a vertex, or `size` is not given numbers.
        ShoalError
            If the extra `draw` is not installed.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b"), ("b", "c"), ("x", "y")])
        >>> picture = graph.draw(color=graph.components(), size=graph.pagerank())
        >>> picture
        <Picture: 5 vertices and 3 edges>
        >>> picture.save("graph.svg")
        """
        from shoal.api.drawing.draw import draw

        return draw(self._handle, color, size, label)

    def to_networkx(self) -> Any:
        """A NetworkX graph with all columns as attributes: a multigraph if any edge is repeated."""
        from shoal.api.interchange import to_networkx

        return to_networkx(self._handle.collect())

    def to_scipy(self) -> Any:
        """The weighted adjacency matrix as a CSR array, in order of id, with repeated edges summed."""
        from shoal.api.interchange import to_scipy

        return to_scipy(self._handle.collect())

    def _selection(self, vertices: Any) -> Any:
        """An SQL condition or a table of ids, as an argument for the graph's handle."""
        is_plain = vertices is None or isinstance(vertices, str)
        return vertices if is_plain else self._handle.table_argument(rows_of(vertices))


class ProgramResult(Result):
    """What `Graph.run` returns.

    graph: the graph as the program left it.
    edges: a Table of that graph's `source`, `target` and the edges' values.
    """

    def __init__(self, result: Result, handle: GraphHandle, edges: Source) -> None:
        vars(self).update(vars(result))
        self.graph, self.edges = Graph._from_handle(handle), from_source(edges)


def describe(graph: Graph, partitions: int | None = None) -> list[tuple[str, str]]:
    return graph._handle.value(operations.describe, partitions)


def counters_of(graph: Graph) -> dict[str, int]:
    return dict(graph._handle.facts.counters)
