"""A vector for each vertex, for models."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from shoal.api.built_in.declaration import Family, Flag, algorithm
from shoal.api.built_in.parameters import Seed, Weighted, sendable

if TYPE_CHECKING:
    from shoal.dataflow.result import Result


class Embeddings(Family):
    @algorithm("id", "embedding")
    def embeddings(
        self,
        dimensions: Annotated[int, "The length of each vector."] = 128,
        *,
        seed: Seed = 0,
        hop_weights: Annotated[
            Sequence[float] | None,
            "How much the vertices 1, 2, 3 and more steps away count. By default it is `[0, 1, 1]`.",
            Flag(
                "How much the vertices one step away count. Repeat it for further steps. Default: 0, 1, 1.",
                name="--hop-weight",
                repeats="number",
            ),
        ] = None,
        weighted: Weighted = None,
    ) -> "Result":
        """Give similar vectors to vertices with similar surroundings, by FastRP.

        The vectors are the rows of `w1 P R + w2 P^2 R + ...`, each scaled to a length of 1, where `w1`, `w2`
        and so on are `hop_weights`. `P` is the adjacency matrix with each row divided by its sum. Direction
        is ignored, parallel edges add up, and a loop counts once. `R` has a row of random signs, 1 or -1, for
        each vertex. That row depends only on the id and `seed`, so the vectors of two graphs can be compared.
        The id 12 and the id "12" have the same row. A vector is a fixed-size list of float32. It is all zeros
        for a vertex with no edge, and for one whose signs cancel, which is likely only with few `dimensions`.

        Raises
        ------
        InputError
            If `dimensions` is not from 1 to 4,096, `hop_weights` are not finite numbers or are all 0, or a
            weight that is used is negative, infinite or NaN.

        Examples
        --------
        >>> import numpy as np
        >>> graph = shoal.Graph([("ann", "tea"), ("bob", "tea"), ("cat", "wine")])
        >>> vectors = np.stack(graph.embeddings().to_arrow()["embedding"].to_numpy())
        >>> vectors.shape
        (5, 128)
        >>> ann, bob, cat, tea, wine = vectors
        >>> print(f"{ann @ bob:.1f} {abs(ann @ cat):.0f}")
        1.0 0
        """
        from shoal.algorithms.features.fastrp import embeddings

        return self._handle.result(embeddings, dimensions, seed, sendable(hop_weights), weighted)
