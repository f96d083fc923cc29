"""An input graph with its vertices numbered, from which the peers build their own forms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.sparse import csr_array


@dataclass(frozen=True)
class Edges:
    """The graph in `file`. Vertex i is `ids[i]`, and the ids are sorted."""

    file: Path
    folder: Path

    @cached_property
    def ids(self) -> np.ndarray:
        return np.load(self.folder / "ids.npy")

    @cached_property
    def start(self) -> int:
        """The first vertex with the most out-edges: a hub of R-MAT, a corner of the grid."""
        return int(np.diff(np.load(self.folder / "directed-indptr.npy")).argmax())

    def matrix(self, *, directed: bool, weighted: bool = False) -> csr_array:
        """The adjacency matrix, float64 with int32 indices. Undirected, it is simple and symmetric."""
        direction = "directed" if directed else "undirected"
        indptr, indices = (np.load(self.folder / f"{direction}-{part}.npy") for part in ("indptr", "indices"))
        data = np.load(self.folder / f"{direction}-data.npy") if weighted else np.ones(len(indices))
        return csr_array((data, indices, indptr), shape=(len(self.ids), len(self.ids)))

    def kept(self, name: str, make: Callable[[], pa.Table]) -> Path:
        """The file of a table that follows from the graph, which is made when it is first needed."""
        file = self.folder / f"{name}.parquet"
        if not file.exists():
            pq.write_table(make(), unfinished := file.with_suffix(".unfinished"))
            unfinished.rename(file)
        return file


def save_numbered(folder: Path, edges: pa.Table) -> None:
    """Write what `Edges` reads. Parallel edges add up, and ids that are text become bytes."""
    count = edges.num_rows
    ends = pa.chunked_array(edges["source"].chunks + edges["target"].chunks).combine_chunks()
    encoded = ends.dictionary_encode()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    ids = encoded.dictionary.take(order).to_numpy(zero_copy_only=False)
    ids = ids.astype(bytes) if ids.dtype.hasobject else ids
    numbers = np.argsort(order).astype(np.int32)[encoded.indices.to_numpy()]
    weights = edges["weight"].to_numpy() if "weight" in edges.column_names else np.ones(count)
    directed = csr_array((weights, (numbers[:count], numbers[count:])), shape=(len(ids), len(ids)))
    folder.mkdir()
    np.save(folder / "ids.npy", ids)
    for direction, matrix in ("directed", directed), ("undirected", directed.maximum(directed.T)):
        for part in "indptr", "indices", "data":
            np.save(folder / f"{direction}-{part}.npy", getattr(matrix, part))
