"""Graphs from and to NetworkX, SciPy and NumPy. Neither NetworkX nor SciPy is imported unless it is used."""

from collections.abc import Iterator, Set
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.dataflow.foreign import foreign_source
from shoal.errors import InputError
from shoal.formats.arrow.arrays import from_numbers, to_numbers, whole
from shoal.formats.arrow.column_names import free_name
from shoal.formats.arrow.large_integers import EXACT_BELOW, holds_integers
from shoal.formats.extras import library
from shoal.formats.graphs.attributes import Attributes, column_of, with_attributes
from shoal.formats.source import MemorySource, Reading, Source
from shoal.graph.ids.table import check_vertex_count
from shoal.graph.storage.columns import ROUNDING_ADVICE, Column
from shoal.graph.storage.store import Store
from shoal.runtime.lazy import imported

_NETWORKX = "the NetworkX graph"


class _AttributeSource(MemorySource):
    def __init__(self, columns: Attributes, label: str, reading: Reading | None = None) -> None:
        super().__init__(pa.table(columns.arrays), label, reading)
        self.originals = columns.originals


class _GraphInMemory(_AttributeSource):
    def __init__(self, edges: Attributes, vertices: Attributes, library: str, directed: bool | None) -> None:
        label = f"the {library} graph"
        super().__init__(edges, label, Reading(library, directed=directed))
        self._vertices = _AttributeSource(vertices, label)

    def vertices(self) -> Source:
        return self._vertices


def foreign_graph(value: Any) -> Source | None:
    networkx, sparse = imported("networkx"), imported("scipy.sparse")
    if networkx and isinstance(value, networkx.Graph):
        return _from_networkx(value)
    if sparse and sparse.issparse(value):
        return _from_scipy(value)
    pandas = imported("pandas")
    if pandas and isinstance(value, pandas.DataFrame) and list(value.index.names) == [None, None]:
        # recordlinkage keeps its pairs in such an index, which a table would leave out.
        return foreign_source(value.rename_axis(["level_0", "level_1"]))
    if pandas and isinstance(value, pandas.MultiIndex):
        return foreign_source(value.to_frame(index=False))
    return _from_numpy(value) if isinstance(value, np.ndarray) else None


def plain_items(value: Any) -> list[Any] | None:
    """The items of a list, a set, an iterator or one of NetworkX's views."""
    if views := imported("networkx.classes.reportviews"):
        if isinstance(value, views.OutEdgeView):  # uncalled, a multigraph's would give keys for weights
            return list(value())
        if isinstance(value, views.OutEdgeDataView):
            return list(value)
    is_plain = isinstance(value, list | tuple | range | Set | Iterator)
    return list(value) if is_plain and not hasattr(value, "__arrow_c_stream__") else None


def from_edge_list(rows: list[Any]) -> Source:
    """Each is (source, target) or (source, target, weight)."""
    for position, row in enumerate(rows):
        is_edge = isinstance(row, tuple | list) and len(row) in (2, 3) and len(row) == len(rows[0])
        if not is_edge or (len(row) == 3 and isinstance(row[2], dict)):
            raise InputError(
                f"item {position} of the list of edges is {row!r}, but all must be (source, target), "
                "or all (source, target, weight); for more columns, pass a table or a NetworkX graph"
            )
    columns = {
        name: _list_column([row[at] for row in rows], f"{name}s", is_id=at < 2)
        for at, name in enumerate(("source", "target", "weight")[: len(rows[0]) if rows else 2])
    }
    return MemorySource(pa.table(columns), "the list of edges")


def from_id_list(ids: list[Any]) -> Source:
    return MemorySource(pa.table({"id": _list_column(ids, "ids", is_id=True)}), "the list of ids")


def _list_column(values: list[Any], name: str, *, is_id: bool) -> pa.Array:
    are_kinds = is_id and all(
        isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], str) for value in values
    )
    # One kind may have integers and another text.
    if are_kinds and {_id_class(id) for _, id in values} == {int, str}:
        values = [(kind, str(id)) for kind, id in values]
    present = [value for value in values if value is not None]
    if is_id and len(set(map(_id_class, present))) > 1:
        raise InputError(f"the list's {name} are of several types: give them one")
    if not present:
        return pa.nulls(len(values))
    return (_ids if is_id and len(present) == len(values) else column_of)(values, f"the list's {name}")


def _from_networkx(graph: Any) -> Source:
    nodes = list(graph)
    if len({_id_class(node) for node in nodes}) > 1:
        raise InputError("the NetworkX graph's nodes are of several types: relabel them to one")
    ids = _ids(nodes, f"{_NETWORKX}'s nodes")
    index = {node: position for position, node in enumerate(nodes)}
    edges = list(graph.edges(data=True))
    ends = {
        name: ids.take(from_numbers(np.fromiter((index[edge[end]] for edge in edges), np.int64, len(edges))))
        for end, name in enumerate(("source", "target"))
    }
    edge_columns = with_attributes(ends, [data for _, _, data in edges], _NETWORKX)
    vertex_columns = with_attributes({"id": ids}, [graph.nodes[node] for node in nodes], _NETWORKX)
    return _GraphInMemory(edge_columns, vertex_columns, "NetworkX", graph.is_directed())


def _id_class(node: Any) -> Any:
    if isinstance(node, tuple):
        return tuple(map(_id_class, node))
    return int if isinstance(node, np.integer) else str if isinstance(node, str) else type(node)


def _ids(nodes: list[Any], what: str) -> pa.Array:
    if nodes and isinstance(nodes[0], tuple):
        parts = [_ids(list(part), what) for part in zip(*nodes, strict=True)]
        return pa.StructArray.from_arrays(parts, [f"part{position}" for position in range(len(parts))])
    if not nodes or (isinstance(nodes[0], int) and max(nodes) >= 2**63):
        return column_of(nodes, what, pa.uint64() if nodes else pa.int64())
    return column_of(nodes, what)


def _from_scipy(matrix: Any) -> Source:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "biuf":
        raise InputError(f"an adjacency matrix must be square and real, not {matrix.shape} of {matrix.dtype}")
    check_vertex_count(matrix.shape[0])
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()  # which is what they mean in SciPy
    if matrix.format in ("bsr", "dia"):  # these formats pad with zeros
        entries.eliminate_zeros()
    columns = {"source": entries.row.astype(np.int64), "target": entries.col.astype(np.int64)}
    weights = entries.data if entries.dtype.kind in "iu" else entries.data.astype(np.float64)
    edges = {name: from_numbers(values) for name, values in (columns | {"weight": weights}).items()}
    ids = from_numbers(np.arange(matrix.shape[0]))
    return _GraphInMemory(Attributes(edges, {}), Attributes({"id": ids}, {}), "SciPy", None)


def _from_numpy(array: np.ndarray) -> Source:
    if array.dtype.names:
        columns = {name: array[name] for name in array.dtype.names}
    elif array.ndim == 1 or (array.ndim == 2 and array.shape[1] in (1, 2, 3)):
        parts = (
            [array]
            if array.ndim == 1
            else list(np.asanyarray(array).view(np.ndarray).T if isinstance(array, np.matrix) else array.T)
        )
        columns = {f"column{position}": part for position, part in enumerate(parts)}
    else:
        raise InputError(
            f"a NumPy array of edges has a row for each, of source, target and perhaps weight, not the shape "
            f"{array.shape}; pass an adjacency matrix as scipy.sparse.csr_array(matrix)"
        )
    try:
        # Arrow would cut fixed-width bytes at their first zero.
        table = pa.table(
            {
                name: pa.array(column.tolist() if column.dtype.kind == "S" else column.copy())
                for name, column in columns.items()
            }
        )
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"the NumPy array cannot be read: {error}") from None
    return MemorySource(table, "the array", Reading("NumPy", named=bool(array.dtype.names)))


def exported_edge_columns(store: Store, *, ignore_case: bool) -> dict[str, Column]:
    """The edges' columns for another tool, which knows the weights only by the name `weight`.

    Any other column of that name gains a `_`, or the tool would take it for the weights.
    """
    columns = dict(store.edge_columns)
    if store.weight == "weight":
        return columns
    for name in store.edge_columns:
        if (name.lower() if ignore_case else name) == "weight":
            new_name = free_name(name, columns)
            columns[new_name] = columns.pop(name)
    if store.weight is not None:
        columns["weight"] = store.edge_columns[store.weight]
    return columns


def to_networkx(store: Store) -> Any:
    networkx = library("networkx", "this", is_in_extra=False)
    nodes = [tuple(id.values()) if isinstance(id, dict) else id for id in store.ids.values.to_pylist()]
    pairs = list(
        zip(store.edges.column("sources").tolist(), store.edges.column("targets").tolist(), strict=True)
    )
    is_multi = len({pair if store.directed else frozenset(pair) for pair in pairs}) < len(pairs)
    graph = getattr(networkx, f"{'Multi' * is_multi}{'Di' * store.directed}Graph")()
    # Attributes come back under their original names, unless the weights need the name.
    columns = store.edge_columns if store.weight is None else exported_edge_columns(store, ignore_case=False)
    graph.add_nodes_from(zip(nodes, _attribute_dicts(store.vertex_columns, len(nodes)), strict=True))
    rows = zip(pairs, _attribute_dicts(columns, len(pairs)), strict=True)
    graph.add_edges_from((nodes[source], nodes[target], data) for (source, target), data in rows)
    return graph


def _attribute_dicts(columns: dict[str, Column], count: int) -> list[dict[Any, Any]]:
    rows: list[dict[Any, Any]] = [{} for _ in range(count)]
    for name, column in columns.items():
        original = column.source.originals.get(name) if isinstance(column.source, _AttributeSource) else None
        if original and name == column.name:
            positions = range(count) if column.rows is None else column.rows.tolist()
            for row, position in zip(rows, positions, strict=True):
                if position in original.by_row:
                    row[original.key] = original.by_row[position]
        else:
            for row, value in zip(rows, column.values.to_pylist(), strict=True):
                if value is not None:
                    row[name] = value
    return rows


def to_scipy(store: Store) -> Any:
    """The entries are floats, or integers if floats might round them."""
    rows, columns = store.edges.column("sources"), store.edges.column("targets")
    mirrored = np.zeros(len(rows), np.bool_) if store.directed else rows != columns
    ends = np.concatenate([rows, columns[mirrored]]), np.concatenate([columns, rows[mirrored]])

    def matrix(weights: np.ndarray) -> Any:
        entries = np.concatenate([weights, weights[mirrored]]), ends
        sparse = library("scipy.sparse", "this", is_in_extra=False)
        return sparse.coo_array(entries, (store.vertex_count,) * 2).tocsr()

    if store.weight is None:
        return matrix(np.ones(len(rows)))
    if holds_integers((column := store.edge_columns[store.weight]).type):
        sizes = np.abs(store.edge_weights(rounds=True))
        if (largest := matrix(sizes).data.max(initial=0)) >= 2**63:
            raise InputError(f"the weights do not fit a matrix of 64-bit integers; {ROUNDING_ADVICE}")
        if largest >= EXACT_BELOW:
            return matrix(to_numbers(whole(column.values).cast(pa.int64())))
    return matrix(store.edge_weights())
