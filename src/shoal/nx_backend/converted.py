"""A NetworkX graph as Shoal's algorithms see it. Nodes go by their positions, so any hashable will do."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, compress
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.api.graph import Graph
from shoal.dataflow.table import Table
from shoal.formats.arrow.arrays import from_numbers, null_flags, to_numbers, whole

#: No sum of such weights overflows.
_MAX_WEIGHT = np.float64(1e290)


def decline_if(condition: object, what: str) -> None:
    if condition:
        raise NotImplementedError(f"Shoal does not support {what}")


def is_plain_number(kind: type) -> bool:
    """Whether its arithmetic is that of Python's own numbers, as long as integers stay below 2^53."""
    return kind in (int, float, bool, np.int64, np.float64)


class Converted:
    """Each part is made when it is first needed.

    NetworkX keeps this object until a node or an edge comes or goes. It misses `G[u][v]["weight"] = x`, so
    each call reads the weights again, and keeps what was built from them only if they are the same.
    """

    __networkx_backend__ = "shoal"

    def __init__(self, original: Any) -> None:
        self.original = original
        #: By the name of the weight, the graph and the weights that it was built from.
        self._graphs: dict[Any, tuple[Graph, np.ndarray]] = {}
        #: As this call found them, with their types.
        self._weights: dict[Any, tuple[np.ndarray, set[type]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """It is pickled and copied with the graph that keeps it."""
        return Converted, (self.original,)

    def is_directed(self) -> bool:
        return self.original.is_directed()

    def is_multigraph(self) -> bool:
        return self.original.is_multigraph()

    @property
    def _viewed(self) -> list[Any]:
        """The graphs under a view."""
        graphs = [self.original]
        while hasattr(graphs[-1], "_graph"):
            graphs.append(graphs[-1]._graph)
        return graphs[1:]

    def current(self) -> "Converted":
        """For a new call. A view is not told when the graph under it changes, so nothing is kept of one."""
        self._weights = {}
        return Converted(self.original) if self._viewed else self

    @cached_property
    def nodes(self) -> list[Any]:
        return [node for node, _ in self.original.adjacency()]

    @cached_property
    def positions(self) -> dict[Any, int]:
        return {node: position for position, node in enumerate(self.nodes)}

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every node with each of its neighbours, and whether `original.edges` lists the pair that way."""
        rows = [row for _, row in self.original.adjacency()]
        if self._viewed:  # a view of a multigraph counts neighbours that it hides
            rows = list(map(list, rows))
        sources = np.repeat(np.arange(len(rows)), np.fromiter(map(len, rows), np.int64, len(rows)))
        targets = np.fromiter(map(self.positions.__getitem__, chain.from_iterable(rows)), np.int64)
        return sources, targets, (sources <= targets) | self.is_directed()

    def _entries(self) -> Iterator[Any]:
        entries = chain.from_iterable(row.values() for _, row in self.original.adjacency())
        return compress(entries, self._pairs[2].tobytes())

    @cached_property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """In the order of `original.edges`."""
        sources, targets, is_listed = self._pairs
        counts = np.fromiter(map(len, self._entries()), np.int64) if self.is_multigraph() else 1
        return np.repeat(sources[is_listed], counts), np.repeat(targets[is_listed], counts)

    def weights(self, name: Any, *, in_own_types: bool = False) -> np.ndarray:
        """Integers if all are. An edge without the attribute weighs 1.

        in_own_types: NetworkX adds or compares them as they are, so a narrow NumPy type would round or wrap.
        """
        decline_if(callable(name), "a function as the weight")
        if name is None:
            return np.ones(len(self.ends[0]), np.int64)
        weights, types = self._weights[name] = self._weights.get(name) or self._read_weights(name)
        decline_if(in_own_types and not all(map(is_plain_number, types)), "NumPy's other types as weights")
        return weights

    def _read_weights(self, name: Any) -> tuple[np.ndarray, set[type]]:
        is_one_sided = not self.is_directed() and any(graph.is_directed() for graph in self._viewed)
        decline_if(is_one_sided, "weights in an undirected view, where an edge's two ends may differ")
        rows = self._entries()
        if self.is_multigraph():
            rows = chain.from_iterable(parallel.values() for parallel in rows)
        values = [row.get(name, 1) for row in rows]
        types = {*map(type, values)}
        is_numeric = all(issubclass(kind, int | float | np.integer | np.floating) for kind in types)
        decline_if(not is_numeric, "weights that are neither integers nor floats")
        if types == {int}:
            integral = sum(map(abs, values))
        else:
            integers = tuple(kind for kind in types if issubclass(kind, int | np.integer))
            integral = sum(abs(int(value)) for value in values if type(value) in integers) if integers else 0
        decline_if(integral >= 2**53, "integer weights whose sum a float cannot hold")
        weights = np.array(values or np.empty(0, np.int64))
        decline_if(weights.itemsize > 8, "weights of over 64 bits")
        return weights, types

    @cached_property
    def _unweighted(self) -> Graph:
        return self.with_columns({})

    def graph(self, weight: Any = None, *, in_own_types: bool = False) -> Graph:
        """Its ids are the nodes' positions."""
        if weight is None or np.all((weights := self.weights(weight, in_own_types=in_own_types)) == 1):
            return self._unweighted
        if weight not in self._graphs or not np.array_equal(self._graphs[weight][1], weights):
            decline_if(not np.all((weights >= 0) & (weights < _MAX_WEIGHT)), "negative, huge or NaN weights")
            self._graphs[weight] = self.with_columns({"weight": weights.astype(np.float64)}), weights
        return self._graphs[weight][0]

    def with_columns(self, columns: dict[str, np.ndarray], kept: Any = slice(None)) -> Graph:
        edges = {"source": self.ends[0], "target": self.ends[1], **columns}
        return Graph(
            pa.table({name: from_numbers(values[kept]) for name, values in edges.items()}),
            vertices=pa.table({"id": from_numbers(np.arange(len(self.nodes)))}),
            directed=self.is_directed(),
            weight="weight" if "weight" in columns else False,
        )

    def by_node(self, values: np.ndarray) -> dict[Any, Any]:
        return dict(zip(self.nodes, values.tolist(), strict=True))

    def nodes_at(self, positions: np.ndarray) -> list[Any]:
        return list(map(self.nodes.__getitem__, positions.tolist()))


def columns_of(table: Table, *, skipped: int = 1) -> list[np.ndarray]:
    """Those after the first `skipped`, with -1 for null."""
    columns = map(whole, table.to_arrow().columns[skipped:])
    return [
        np.where(null_flags(it), -1, to_numbers(it)) if it.null_count else to_numbers(it) for it in columns
    ]
