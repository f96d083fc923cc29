"""Communities by the Leiden method."""

from typing import TYPE_CHECKING, Annotated, Literal

from shoal.api.built_in.declaration import Family, Flag, algorithm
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
        objective: Annotated[
            Literal["modularity", "cpm"],
            "What to raise. In the constant Potts model, `cpm`, each pair of vertices in a community costs "
            "`resolution`, which must therefore be below the edges' weights.",
            Flag("Raise the modularity, or the constant Potts model."),
        ] = "modularity",
        max_size: Annotated[
            int | None,
            "Larger communities are split again and again, each as a graph by itself. Communities then have "
            "numbers that no two share, `levels` lists each vertex's from coarse to fine, and `community` is "
            "the finest. One that no split improves, such as a clique, stays whole, with a warning.",
            Flag("Split larger communities again, and add the column `levels`."),
        ] = None,
    ) -> "Result":
        """Find connected communities by the Leiden method.

        It seeks a high modularity, which is in `aggregates["modularity"]`. Weights count, parallel edges add
        up, and direction is ignored. Without `max_size`, each community is labelled by its smallest id.

        Raises
        ------
        InputError
            If `resolution` is negative, `max_size` is below 1, or a weight is negative, infinite or NaN.

        Examples
        --------
        >>> graph = shoal.Graph([(1, 2), (2, 3), (3, 1), (3, 4), (4, 5), (5, 6), (6, 4)])
        >>> result = graph.communities()
        >>> result.to_arrow()["community"].to_pylist(), round(result.aggregates["modularity"], 2)
        ([1, 1, 1, 4, 4, 4], 0.36)
        >>> graph.communities(objective="cpm", resolution=0.05, max_size=3).to_arrow()["levels"].to_pylist()
        [[0, 1], [0, 1], [0, 1], [0, 2], [0, 2], [0, 2]]
        """
        from shoal.algorithms.community.communities import communities

        return self._handle.result(communities, resolution, seed, iterations, objective, max_size)
