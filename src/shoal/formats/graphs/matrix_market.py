"""Matrix Market: a banner, `rows columns entries`, then an entry a line."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shoal.errors import InputError
from shoal.formats.graphs.numbered import OTHER_FORMAT_ADVICE, EdgePerLine, ParsedEdges
from shoal.formats.options import Role
from shoal.formats.text.decoding import Text
from shoal.formats.text.rows import Dialect, TextRows, sample_lines

_VALUES = {
    "pattern": None,
    "integer": pa.int64(),
    "unsigned-integer": pa.uint64(),
    "real": pa.float64(),
    "double": pa.float64(),
}
_SYMMETRIES = ("general", "symmetric", "skew-symmetric")


class MatrixMarketSource(EdgePerLine):
    def __init__(self, text: Text, role: Role) -> None:
        super().__init__(text, role)
        banner = next(sample_lines(text, Dialect(marks="")), None)
        words = " ".join(banner.cells).lower().lstrip("% ").split() if banner else []
        if len(words) != 5 or words[:2] != ["matrixmarket", "matrix"]:
            raise InputError(
                f"{self.label} does not start with a line such as "
                f"`%%MatrixMarket matrix coordinate real general`; {OTHER_FORMAT_ADVICE}"
            )
        storage, values, self._symmetry = words[2:]
        if storage != "coordinate" or values not in _VALUES or self._symmetry not in _SYMMETRIES:
            raise InputError(
                f"{self.label} is a matrix of the kind {' '.join(words[2:])!r}; a graph needs `coordinate`, "
                f"then one of {', '.join(_VALUES)}, then one of {', '.join(_SYMMETRIES)}"
            )
        if (values, self._symmetry) == ("unsigned-integer", "skew-symmetric"):
            raise InputError(f"{self.label} is skew-symmetric, so its values cannot be unsigned")
        sizes = next(sample_lines(text, self.dialect), None)
        if sizes is None:
            raise InputError(f"{self.label} is cut short: it has no line `rows columns entries`")
        *self._shape, self.edge_count = self.counts(sizes, sizes.cells, "rows columns entries", 3, 3)
        self.vertex_count = max(self._shape)
        if len(set(self._shape)) > 1 and (role == "edges" or self._symmetry != "general"):
            raise text.error(
                sizes.offset,
                f"the matrix is {self._shape[0]} by {self._shape[1]}, so its rows and columns are not the "
                "same vertices; shoal.read gives its entries as a table",
            )
        weight = [] if _VALUES[values] is None else [("weight", _VALUES[values])]
        self.declare("mtx", sizes, directed=self._symmetry != "symmetric", values=weight)

    def ends(self, rows: TextRows) -> list[NDArray[np.int64]]:
        return [self.vertex_numbers(rows.column(end), self.names[end], self._shape[end]) for end in (0, 1)]

    def edges(self) -> Iterator[ParsedEdges]:
        for edges in super().edges():
            yield edges
            if self._symmetry == "skew-symmetric":
                source, target, *weight = edges.columns
                yield ParsedEdges([target, source, *map(pc.negate, weight)], edges.offsets)
