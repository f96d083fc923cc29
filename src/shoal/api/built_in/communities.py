"""Communities by the Leiden method."""

from typing import TYPE_CHECKING, Annotated

from shoal.api.built_in.declaration import Family, algorithm
from shoal.api.built_in.parameters import Seed

if TYPE_CHECKING:
    from shoal.dataflow.result import Result


class Communities(Family):
    @algorithm("id", "community", needs_weights=True)
    def communities(
        self,
        *,
        resolution: Annotated[float, "A higher one gives smaller communities."] = 1.0,
        seed: Seed = 0,
        iterations: Annotated[int, "More may find better communities."] = 2,
    ) -> "Result":
        """Find connected communities by the Leiden method.

        It seeks a high modularity, which is in `aggregates["modularity"]`. Weights count, parallel edges add
        up, and direction is ignored. Each community is labelled by its smallest id.

        Raises
        ------
        InputError
            If `resolution` is negative, or a weight is negative, infinite or NaN.

        Examples
        --------
        >>> graph = shoal.Graph([(1, 2), (2, 3), (3, 1), (3, 4), (4, 5), (5, 6), (6, 4)])
        >>> result = graph.communities()
        >>> result.to_arrow()["community"].to_pylist(), round(result.aggregates["modularity"], 2)
        ([1, 1, 1, 4, 4, 4], 0.36)
        """
        from shoal.algorithms.community.leiden import communities

        return self._handle.result(communities, resolution, seed, iterations)
