"""A graph, in memory or on disk: its ids and edges, and the forms that are built when first needed."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pyarrow as pa

from shoal.dataflow.result import Result
from shoal.errors import InputError, warn
from shoal.formats.arrow.arrays import read_only, whole
from shoal.formats.arrow.long_columns import collected, taken
from shoal.formats.name_pairs import names_weight, words_of
from shoal.graph.ids.dictionary import IdDictionary
from shoal.graph.ingest.choose_columns import Weight, likely_weights
from shoal.graph.storage.answers import Answer, AnswerSource, PatchedIds
from shoal.graph.storage.columns import Column, all_program_values, program_dtype, program_values, weights_of
from shoal.graph.storage.csr import Csr, blocks, sorted_by_index
from shoal.graph.storage.edges import EdgeChunk, EdgeList
from shoal.graph.storage.forms import Forms
from shoal.graph.storage.grouping import Arcs, group
from shoal.graph.storage.layout import Layout, count_degrees, lay_out
from shoal.graph.tuning import tuning
from shoal.runtime.events import report
from shoal.runtime.group.communicator import ALONE, Communicator
from shoal.runtime.memory import manager as memory
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import first_where, prefix_sum, tabulate

if TYPE_CHECKING:
    from shoal.jit.packed.schemas import Schema

Direction = Literal["out", "in"]


@dataclass(frozen=True)
class Origin:
    """Where a graph came from, for messages, filters and `shoal info`."""

    label: str
    source: tuple[str, ...] = ("source",)
    target: tuple[str, ...] = ("target",)
    id: tuple[str, ...] = ("id",)
    untyped: bool = False
    details: tuple[tuple[str, str], ...] = ()
    counters: dict[str, int] = field(default_factory=dict)
    #: The user named the weight column, and so means it to be used.
    names_weight: bool = False


@dataclass(frozen=True)
class Store:
    ids: IdDictionary
    edges: EdgeList
    directed: bool
    origin: Origin
    edge_columns: dict[str, Column] = field(default_factory=dict)
    vertex_columns: dict[str, Column] = field(default_factory=dict)
    #: The edge column that holds the weights. Without one, every edge weighs 1.
    weight: str | None = None
    ignores_weights: bool = False
    built: Forms = field(default_factory=Forms)
    #: Whether it is one worker's part of a graph. Asking this imports none of the cluster's code.
    is_shard: ClassVar[bool] = False

    @property
    def vertex_count(self) -> int:
        return len(self.ids)

    @property
    def local_count(self) -> int:
        """The ends of `edges` are local indexes below this."""
        return self.vertex_count

    def global_indexes(self, local: np.ndarray) -> np.ndarray:
        """On one machine the two are the same, and keep their 32 bits."""
        return local

    def at_ends(self, values: np.ndarray) -> np.ndarray:
        """A collective. From values for the vertices that this worker keeps, those for its local indexes."""
        return values

    def vertex_reader(self) -> Callable[[str, np.ndarray], pa.ChunkedArray]:
        """A collective. Gives a function for the values of a vertex column at any global indexes."""
        columns = self.vertex_columns
        return lambda name, indexes: collected(taken(columns[name].values, indexes), columns[name].type)

    def sum_at_keepers(self, counts: np.ndarray) -> np.ndarray:
        """A collective. From counts by local index, all workers' sums for the vertices kept here."""
        return counts

    def among(self, rows: np.ndarray, ids: IdDictionary) -> tuple["Store", np.ndarray]:
        """A collective. This with `ids` that are some `rows` of its own, and the local indexes left."""
        return replace(self, ids=ids), rows

    def with_run(self, edges: EdgeList, columns: dict[str, Column]) -> "Store":
        """A collective. This with other edges between the same local indexes."""
        return replace(self, edges=edges, edge_columns=columns, built=Forms())

    @property
    def communicator(self) -> Communicator:
        """The workers that have the rest of the graph's edges."""
        return ALONE

    @property
    def first_position(self) -> int:
        """The position of this worker's first edge among all the edges."""
        return 0

    @property
    def layout(self) -> Layout:

        def build() -> Layout:
            leaving, entering = self.counted_ends()
            return lay_out(leaving, entering, self.directed)

        return self.built.get("layout", build)

    def with_edges(self, edges: EdgeList) -> "Store":
        """The directed graph of the same vertices and other edges, which have no columns."""
        return replace(self, edges=edges, directed=True, edge_columns={}, weight=None, built=Forms())

    def counted_ends(self, ends: tuple[int, ...] = (0, 1)) -> list[np.ndarray]:
        """By local index, how many of these edges leave and enter. An undirected loop only leaves."""
        return count_degrees(self.edges, self.local_count, (True, self.directed), ends)

    def row_lengths(self, direction: Direction) -> np.ndarray:
        """By number, how many edges `adjacency` has."""
        return self.layout.out_degree if direction == "out" else self.layout.in_degree

    def stored_direction(self, direction: Direction) -> Direction:
        return direction if self.directed else "out"

    @property
    def stored_directions(self) -> tuple[Direction, ...]:
        return ("out", "in") if self.directed else ("out",)

    def has_built(self, direction: Direction) -> bool:
        return ("neighbors", self.stored_direction(direction)) in self.built.ready

    def offsets(self, direction: Direction) -> np.ndarray:
        direction, count = self.stored_direction(direction), self.vertex_count
        return self.built.get(
            ("offsets", direction), lambda: prefix_sum(count, self.row_lengths(direction).__getitem__)
        )

    def blocks(self, direction: Direction) -> list[slice]:
        key = ("blocks", self.stored_direction(direction), tuning.get())
        return self.built.get(key, lambda: blocks(self.offsets(direction)))

    def adjacency(self, direction: Direction, *, weighted: bool = False) -> Csr:
        """Each row is in input order."""
        key = ("neighbors", self.stored_direction(direction))
        neighbors = self.built.get(key, lambda: self._group(key[1], None))
        weights = self.weights(direction) if weighted and self.is_weighted else None
        return Csr.of(self.offsets(direction), neighbors, weights)

    def senders(self) -> Csr:
        """The in-edges, with each row in order of id, which is the order in which messages arrive."""
        return self.built.get(
            ("senders", "in"), lambda: sorted_by_index(self.adjacency("in"), self.blocks("in"), self.layout)
        )

    @property
    def has_built_senders(self) -> bool:
        return ("senders", "in") in self.built.ready

    def edge_positions(self, direction: Direction) -> np.ndarray:
        """Each edge's place in the input, in the order of `adjacency(direction).neighbors`."""
        key = ("positions", self.stored_direction(direction))
        return self.built.get(key, lambda: self._group(key[1], lambda span: np.arange(span.start, span.stop)))

    @property
    def is_weighted(self) -> bool:
        return self.weight is not None

    def with_weight(self, weight: Weight) -> "Store":
        """The graph weighted by another edge column, or by none for False. None changes nothing."""
        if weight is None:
            return self
        origin = replace(self.origin, names_weight=weight is not False)
        if weight == self.weight:
            return replace(self, origin=origin)
        if weight is not False:
            _named(self.edge_columns, weight, "edges")
        forms = self.built.without_weights()
        return replace(
            self, weight=weight or None, ignores_weights=weight is False, origin=origin, built=forms
        )

    def uses_weights(self, weighted: bool | None) -> bool:
        """What an algorithm's `weighted` means. None leaves it to whether the weight column was named."""
        return self.is_weighted and self.origin.names_weight if weighted is None else bool(weighted)

    def edge_weights(self, *, rounds: bool = False) -> np.ndarray:
        """In input order. The graph must have a weight column."""
        return tabulate(len(self.edges), np.float64, self.weights_reader(rounds=rounds))

    def weights_reader(self, *, rounds: bool = False) -> Callable[[slice], np.ndarray]:
        """Gives the weights of a span of the edges, or none at all if every edge weighs 1.

        rounds: an integer that no float holds becomes the nearest, and is no error.
        """
        if self.weight is None:
            return lambda _: read_only(np.empty(0))
        column = self.edge_columns[self.weight]
        column.complete(self.describe_edge)  # loaded here, or each thread would load it
        return partial(weights_of, column, self.describe_edge, rounds)

    def check_unnamed_weights(self, algorithm: str, *, optional: bool) -> None:
        """Refuse a graph whose weights may be in a column of another name.

        optional: the answer without weights is a usual one too. Such a graph then gets only a warning, as
            does one whose columns have no telling name.
        """
        if self.weight is None and not self.ignores_weights:
            likely = likely_weights({name: column.type for name, column in self.edge_columns.items()})
            if likely:
                advice = (
                    f"since no column is called weight. To use one of {', '.join(likely)}, name it, as in "
                    f"--weight {shlex.quote(likely[0])} (weight={likely[0]!r} in Python)"
                )
                if not optional and names_weight(words_of(likely[0])):
                    raise InputError(
                        f"every edge would weigh 1 in {algorithm}, {advice}. If that is meant, read the "
                        "graph with weight=False; bfs counts hops"
                    )
                warn(f"every edge weighs 1 in {algorithm}, {advice}")

    def check_weights(
        self, algorithm: str, *, allow_infinite: bool, allow_negative: bool = False, optional: bool = False
    ) -> None:
        """Refuse weights that cannot be used. `optional` is as in `check_unnamed_weights`."""
        self.check_unnamed_weights(algorithm, optional=optional)

        def check() -> None:
            weights = self.weights_reader(rounds=True)

            def is_unusable(span: slice) -> np.ndarray:
                some = weights(span)
                is_allowed = some >= (-np.inf if allow_negative else 0)
                return ~(is_allowed & (allow_infinite or np.isfinite(some)))

            if (position := first_where(len(self.edges), is_unusable)) is not None:
                place = self.edge_columns[self.weight or ""].locate(position)
                raise InputError(
                    f"{place}: {self.describe_edge(position)} has "
                    f"the weight {weights(slice(position, position + 1))[0]:g}, which {algorithm} cannot use"
                )

        if self.weight is not None:
            self.built.get(("checked weights", allow_infinite, allow_negative), check, uses_weights=True)

    def weights(self, direction: Direction) -> np.ndarray:
        """In the order of `adjacency(direction).neighbors`."""
        key = ("weights", self.stored_direction(direction))
        return self.built.get(key, lambda: self._group(key[1], self.weights_reader()), uses_weights=True)

    def edge_data(self, name: str, direction: Direction, schema: "Schema | None" = None) -> np.ndarray:
        """As `edge_values`, in the order of `adjacency(direction).neighbors`."""
        direction = self.stored_direction(direction)

        def build() -> np.ndarray:
            values = _named(self.edge_columns, name, "edges").values
            dtype, dimensions = program_dtype(values.type)
            if schema:
                return self._group(direction, self.edge_values(name, schema).__getitem__)
            if not (dimensions or dtype.hasobject or values.null_count):
                return self._group(direction, lambda span: program_values(whole(values[span]), name))
            return take(self.edge_values(name), self.edge_positions(direction))

        return self.built.get(("column", name, direction, schema), build)

    def edge_values(self, name: str, schema: "Schema | None" = None) -> np.ndarray:
        """A column as programs see it, in input order. With a schema, the addresses of packed values."""
        values = _named(self.edge_columns, name, "edges").values
        if schema:
            return self.built.get(("packed", name, schema), lambda: _packed(schema, values, name)).addresses
        return all_program_values(values, name)

    def vertex_data(self, name: str, schema: "Schema | None" = None) -> np.ndarray:
        """As `edge_values`, for a column of the vertices, by number."""
        values = _named(self.vertex_columns, name, "vertices").values
        if schema:
            return _packed(schema, values, name).take(self.layout.index_of)
        return take(all_program_values(values, name), self.layout.index_of)

    def describe_vertex(self, row: int) -> str:
        """Of a row of the vertices' columns."""
        return f"vertex {self.ids.own[row]!r}"

    def describe_edge(self, position: int) -> str:
        source, target = self.global_indexes(np.array(self.edges[position])).tolist()
        return f"the edge {self.ids[source]!r} {'->' if self.directed else '-'} {self.ids[target]!r}"

    def result(self, columns: Mapping[str, Answer | PatchedIds], **facts: Any) -> Result:
        """An answer for each vertex, from columns in the order of the ids that this worker keeps."""
        return self.listing({"id": self.ids.own.values, **columns}, slice(0, len(self.ids.own)), **facts)

    def listing(self, columns: Mapping[str, Answer | PatchedIds], rows: slice, **facts: Any) -> Result:
        """Some rows of any columns. On a cluster, the members' rows follow each other."""
        return Result(AnswerSource(self.ids, columns, rows), counters=dict(self.origin.counters), **facts)

    def _group(self, direction: Direction, column: Callable[[slice], np.ndarray] | None) -> np.ndarray:
        """A column of the edges or, by default, their far ends' numbers, grouped by vertex."""
        report("grouping edges")
        layout = self.layout

        def arcs(chunk: EdgeChunk) -> Arcs:
            rows, others = chunk.ends if direction == "out" else chunk.ends[::-1]
            if column is None:
                return Arcs(rows, others, not self.directed, lambda: (others, rows))
            return Arcs(rows, others, not self.directed, lambda: (items := column(chunk.span), items))

        dtype, recoding = (
            (column(slice(0, 0)).dtype, None) if column else (np.dtype(np.uint32), layout.number_of)
        )
        places = layout.partitions, self.offsets(direction), layout.number_of
        return memory.reread(group(list(map(arcs, self.edges.chunks)), dtype, *places, recoding))


def _packed(schema: "Schema", values: Any, name: str) -> Any:
    from shoal.graph.storage.packed_columns import PackedColumn

    return PackedColumn(schema, values, name)


def _named(columns: dict[str, Column], name: str, owners: str) -> Column:
    if name not in columns:
        raise InputError(f"the {owners} have no column {name!r}; they have {', '.join(columns) or 'none'}")
    return columns[name]
