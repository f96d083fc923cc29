"""The public Graph."""

from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from shoal.api.built_in import BuiltIn
from shoal.api.handle import GraphHandle
from shoal.api.loading import build_graph, rows_of
from shoal.api.message_passing import MessagePassing
from shoal.api.outputs import Outputs
from shoal.dataflow.result import Result
from shoal.dataflow.table import Table, from_source
from shoal.errors import InputError
from shoal.formats.source import Source
from shoal.graph import operations
from shoal.graph.ingest.build import Invalid
from shoal.graph.ingest.choose_columns import Key, Weight
from shoal.graph.partition.methods import Partitioning

if TYPE_CHECKING:
    from shoal.graph.program.base import Program


class Graph(BuiltIn, MessagePassing, Outputs):
    """An immutable graph, made from edges that are in memory or in a Table.

    The edges are read at once, and parallel edges and loops are kept. Most algorithms return a `Result` with
    a row for each vertex, sorted by id. `read_graph` makes a graph from files.

    Parameters
    ----------
    edges : table, list, array or NetworkX graph
        Anything that `shoal.table` takes, a list of (source, target) or (source, target, weight), a NetworkX
        graph, a SciPy sparse array, or a NumPy array of rows.
    vertices : list or table, optional
        All the ids, or a table of them with any other columns. By default the vertices are the edges' ends.
    source, target : str or tuple of str, optional
        The column of each end, or several columns that make one id. By default they are a pair of names such
        as `id_l` and `id_r`, or else the first two columns. If that is in doubt, it is an error.
    weight : str or False, optional
        The column of weights, or False to ignore weights. By default it is the column called `weight`, or the
        third of a file with no header. If you name it, algorithms with a `weighted` option use it by default.
    id : str or tuple of str, default "id"
        The id column, or columns, of `vertices`.
    kinds : tuple of two str, optional
        The kind of vertex of the sources, and that of the targets. An id is then the pair (kind, id).
    directed : bool, optional
        By default it is what the input says, or else True.
    invalid : {"error", "drop"}, default "error"
        What to do with an edge whose end is null or is not in `vertices`. Results count the dropped edges in
        `counters["dropped_edges"]`.
    partitioning : str or function, default "range"
        How a cluster's machines share the graph: by "range" or "hash" of the ids, or by a function from an id
        to a whole number. GAS programs can also use the vertex cuts "random", "grid" and "greedy".

    Raises
    ------
    InputError
        If the ends' columns are missing or in doubt, or if an edge has an invalid end.

    Examples
    --------
    >>> shoal.Graph([("a", "b"), ("b", "c")])
    Graph(vertex_count=3, edge_count=2, directed=True)
    >>> pairs = {"id_l": [1, 2], "id_r": [2, 3], "score": [0.9, 0.4]}
    >>> shoal.Graph(pairs, vertices=[1, 2, 3, 4], weight="score", directed=False)
    Graph(vertex_count=4, edge_count=2, directed=False)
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
        """The number of vertices, including those with no edges.

        Examples
        --------
        >>> shoal.Graph([(1, 2)], vertices=[1, 2, 3]).vertex_count
        3
        """
        return self._handle.facts.vertex_count

    @property
    def edge_count(self) -> int:
        """The number of edges. Each parallel edge counts, and an undirected edge counts once.

        Examples
        --------
        >>> shoal.Graph([(1, 2), (1, 2), (2, 3)], directed=False).edge_count
        3
        """
        return self._handle.facts.edge_count

    @property
    def directed(self) -> bool:
        """Whether the edges have a direction. An undirected edge is seen from both of its ends.

        Examples
        --------
        >>> shoal.Graph([(1, 2)]).directed
        True
        """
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
        """A Table of `id` and the vertices' columns, sorted by id.

        Examples
        --------
        >>> graph = shoal.Graph([(2, 1)], vertices={"id": [2, 1], "name": ["Birch", "Ash"]})
        >>> graph.vertices.to_arrow().to_pydict()
        {'id': [1, 2], 'name': ['Ash', 'Birch']}
        """
        from shoal.graph.storage.tables import vertex_table

        return from_source(self._handle.rows(partial(vertex_table, aliases=False), are_vertices=True))

    @property
    def edges(self) -> Table:
        """A Table of `source`, `target` and the edges' columns, in input order.

        If another column is called `source` or `target`, the ends keep the names that they had in the input.

        Examples
        --------
        >>> graph = shoal.Graph({"payer": ["b", "a"], "payee": ["c", "b"], "amount": [5, 20]})
        >>> graph.edges.to_arrow().to_pydict()
        {'source': ['b', 'a'], 'target': ['c', 'b'], 'amount': [5, 20]}
        """
        from shoal.graph.storage.tables import edge_table

        return from_source(self._handle.rows(partial(edge_table, aliases=False)))

    @property
    def triplets(self) -> Table:
        """A Table of the edges, with each vertex column as `source_NAME` and `target_NAME`.

        Examples
        --------
        >>> graph = shoal.Graph([(1, 2)], vertices={"id": [1, 2], "age": [28, 65]})
        >>> graph.triplets.to_arrow().to_pylist()
        [{'source': 1, 'target': 2, 'source_age': 28, 'target_age': 65}]
        """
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
        """Run a vertex program or a GAS program.

        The program runs in supersteps, until no vertex is active and no message is waiting.

        Parameters
        ----------
        program : VertexProgram or GASProgram
            An instance of your program.
        max_supersteps : int, optional
            Stop after this many supersteps, with a warning if the program has not ended.
        seed : int, default 0
            The seed of the program's random numbers.
        compile : bool, optional
            By default, code that cannot be compiled is interpreted, with a warning. True makes that an error.
            False always interprets, so that `print` and `pdb` work.
        schedule : {"sync", "fifo", "priority"}, default "sync"
            The last two run a GAS program asynchronously. A superstep is then as many updates as there are
            vertices.
        consistency : {"vertex", "edge", "full"}, optional
            What an asynchronous update has to itself. The default, "edge", never updates two neighbours at
            once.
        active : str, list or table, optional
            The vertices that start active, as an SQL condition or as ids. By default all do.

        Returns
        -------
        ProgramResult
            `id` and `value`. If the value is a NamedTuple, there is a column for each of its fields.

        Raises
        ------
        ProgramError
            If the program raises an exception.
        CompileError
            If `compile` is True and the program cannot be compiled.

        Examples
        --------
        >>> class Followers(shoal.VertexProgram[int, int]):
        ...     def initial(self, vertex):
        ...         return 0
        ...     def compute(self, vertex, messages):
        ...         if vertex.superstep == 0:
        ...             vertex.send_to_neighbors(1)
        ...         vertex.value = sum(messages)
        ...         vertex.vote_to_halt()
        >>> graph = shoal.Graph([("a", "c"), ("b", "c")])
        >>> graph.run(Followers(), compile=False).to_arrow().to_pydict()
        {'id': ['a', 'b', 'c'], 'value': [0, 0, 2]}
        """
        from shoal.graph.engine.run import Schedule

        options = max_supersteps, seed, compile, Schedule(schedule, consistency), self._selection(active)
        return ProgramResult(*self._handle.run(program, *options))

    def with_vertices(self, table: Any, *, id: Key = "id") -> "Graph":
        """Add a table's columns to the vertices.

        The new columns replace any of the same name. Rows for other ids are ignored, and a vertex with no row
        gets nulls. Programs read the columns as `vertex.data.NAME`.

        Parameters
        ----------
        table : table
            Anything that `shoal.table` takes, such as the Result of an algorithm.
        id : str or tuple of str, default "id"
            The table's id column, or columns.

        Returns
        -------
        Graph
            A new graph with the same edges.

        Raises
        ------
        InputError
            If the id column is missing, or if two rows have the same vertex.

        Examples
        --------
        >>> graph = shoal.Graph([(1, 2)]).with_vertices({"id": [1, 9], "name": ["Ash", "Elm"]})
        >>> graph.vertices.to_arrow().to_pydict()
        {'id': [1, 2], 'name': ['Ash', None]}
        """
        rows = self._handle.table_argument(rows_of(table))
        return Graph._from_handle(self._handle.derived(operations.with_vertices, rows, id))

    def subgraph(self, edges: str | None = None, vertices: Any = None) -> "Graph":
        """Keep some of the edges, some of the vertices, or both.

        An edge stays if it meets its condition and both of its ends stay. A vertex that loses its edges
        stays.

        Parameters
        ----------
        edges : str, optional
            An SQL condition on `source`, `target` and the edges' columns.
        vertices : str, list or table, optional
            An SQL condition on `id` and the vertices' columns, or the ids to keep.

        Returns
        -------
        Graph
            A new graph with the same columns.

        Raises
        ------
        InputError
            If a condition is not valid SQL, or names a column that is missing.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b", 0.9), ("b", "c", 0.2), ("c", "d", 0.8)])
        >>> graph.subgraph(edges="weight > 0.5")
        Graph(vertex_count=4, edge_count=2, directed=True)
        >>> graph.subgraph(vertices=["a", "b"])
        Graph(vertex_count=2, edge_count=1, directed=True)
        """
        return Graph._from_handle(self._handle.derived(operations.subgraph, edges, self._selection(vertices)))

    def with_weight(self, column: str | Literal[False], /) -> "Graph":
        """Use another edge column as the weight.

        Parameters
        ----------
        column : str or False
            The column's name, or False for no weights.

        Returns
        -------
        Graph
            A new graph that shares this one's edges, so nothing is built again.

        Raises
        ------
        InputError
            If the edges have no such column.

        Examples
        --------
        >>> graph = shoal.Graph({"source": ["a"], "target": ["b"], "weight": [1.0], "amount": [250.0]})
        >>> graph.with_weight("amount").shortest_paths("a").to_arrow()["distance"].to_pylist()
        [0.0, 250.0]
        """
        if column is not False and not isinstance(column, str):
            raise InputError(f"with_weight takes a column's name, or False, not {column!r}")
        return Graph._from_handle(self._handle.derived(operations.with_weight, column))

    def union(self, other: "Graph", /) -> "Graph":
        """Combine the vertices, edges and columns of two graphs.

        Each edge keeps its weight. A column that one graph lacks is null for that graph's rows.

        Parameters
        ----------
        other : Graph
            The graph whose edges follow this one's.

        Returns
        -------
        Graph

        Raises
        ------
        InputError
            If only one graph is directed, or only one has kinds of vertex. It is also an error to read a
            column in which the graphs give one vertex different values.

        Examples
        --------
        >>> logins = shoal.Graph([(7, 7)], kinds=("account", "device"))
        >>> payments = shoal.Graph([(7, 8)], kinds=("account", "account"))
        >>> logins.union(payments).bfs(("account", 7)).to_arrow()["hops"].to_pylist()
        [0, 1, 1]
        """
        from shoal.api.union import union

        if not isinstance(other, Graph):
            raise InputError(f"union takes another Graph, not a {type(other).__name__}")
        return Graph._from_handle(union(self._handle, other._handle))

    def reverse(self) -> "Graph":
        """Swap the source and the target of every edge.

        Returns
        -------
        Graph
            A new graph with the same vertices and columns.

        Examples
        --------
        >>> shoal.Graph([("a", "b")]).reverse().edges.to_arrow().to_pylist()
        [{'source': 'b', 'target': 'a'}]
        """
        from shoal.graph.storage.derived import reversed_graph

        return Graph._from_handle(self._handle.derived(reversed_graph))

    def merge_edges(self, /, **aggregates: str) -> "Graph":
        """Replace each set of parallel edges with one edge.

        Parameters
        ----------
        **aggregates : str
            The new edges' columns, each an SQL aggregate over the old columns. By default there is only the
            weight, which is the sum of the old weights, or the number of edges if there are no weights.
            An aggregate that needs an order must state it, as in `first(note ORDER BY time)`.

        Returns
        -------
        Graph
            A new graph with the same vertices.

        Raises
        ------
        InputError
            If an aggregate is not valid SQL, or is called `source` or `target`.

        Examples
        --------
        >>> graph = shoal.Graph([("a", "b", 2.0), ("a", "b", 5.0)])
        >>> graph.merge_edges(weight="min(weight)", n="count(*)").edges.to_arrow().to_pylist()
        [{'source': 'a', 'target': 'b', 'weight': 2.0, 'n': 2}]
        """
        return Graph._from_handle(self._handle.derived(operations.merge_edges, aggregates))

    def _selection(self, vertices: Any) -> Any:
        """An SQL condition or a table of ids, as an argument for the graph's handle."""
        is_plain = vertices is None or isinstance(vertices, str)
        return vertices if is_plain else self._handle.table_argument(rows_of(vertices))


class ProgramResult(Result):
    """What `Graph.run` returns: a `Result` of the vertices' values, with the graph that the program left.

    Attributes
    ----------
    graph : Graph
        The graph after the run, with any vertices and edges that the program added or removed.
    edges : Table
        That graph's `source` and `target`, and the edges' values.

    Examples
    --------
    >>> class Degree(shoal.VertexProgram[int, int]):
    ...     def initial(self, vertex):
    ...         return 0
    ...     def compute(self, vertex, messages):
    ...         vertex.value = vertex.out_degree
    ...         vertex.vote_to_halt()
    >>> result = shoal.Graph([("a", "b")]).run(Degree(), compile=False)
    >>> result.to_arrow().to_pydict()
    {'id': ['a', 'b'], 'value': [1, 0]}
    >>> result.graph
    Graph(vertex_count=2, edge_count=1, directed=True)
    """

    def __init__(self, result: Result, handle: GraphHandle, edges: Source) -> None:
        vars(self).update(vars(result))
        self.graph, self.edges = Graph._from_handle(handle), from_source(edges)


def describe(graph: Graph, partitions: int | None = None) -> list[tuple[str, str]]:
    return graph._handle.value(operations.describe, partitions)


def counters_of(graph: Graph) -> dict[str, int]:
    return dict(graph._handle.facts.counters)
