"""Bridges and articulation points."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shoal.nx_backend.converted import Converted, columns_of, decline_if


def bridges(G: Converted, root: Any = None) -> Iterator[tuple[Any, Any]]:
    decline_if(root is not None, "root")
    sources, targets = columns_of(G.graph().bridges(), skipped=0)
    return (pair for pair in zip(G.nodes_at(sources), G.nodes_at(targets), strict=True))


def has_bridges(G: Converted, root: Any = None) -> bool:
    return next(bridges(G, root), None) is not None


def articulation_points(G: Converted) -> Iterator[Any]:
    [flags] = columns_of(G.graph().articulation_points())
    yield from G.nodes_at(np.flatnonzero(flags))
