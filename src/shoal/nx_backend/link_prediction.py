"""Scores of pairs of nodes, by the neighbours that they share."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal

import networkx as nx
import numpy as np
import pyarrow as pa

from shoal.formats.arrow.arrays import from_numbers
from shoal.nx_backend.converted import Converted, columns_of, decline_if

_Scores = Iterator[tuple[Any, Any, float]]
#: The missing edges may be too many to hold, so they are scored in batches.
_BATCH_PAIRS = 1 << 16


def jaccard_coefficient(G: Converted, ebunch: Any = None) -> _Scores:
    return _pair_scores(G, ebunch, "jaccard")


def adamic_adar_index(G: Converted, ebunch: Any = None) -> _Scores:
    return _pair_scores(G, ebunch, "adamic_adar")


def _pair_scores(G: Converted, ebunch: Any, measure: Literal["jaccard", "adamic_adar"]) -> _Scores:
    decline_if(
        np.equal(*G.ends).any(), "loops, which NetworkX counts in degrees but not as shared neighbours"
    )
    graph, positions = G.graph(), G.positions
    given = [] if ebunch is None else list(ebunch)
    for one, other in given:
        for node in (one, other):
            if node not in G.original:
                raise nx.NodeNotFound(f"Node {node} not in G.")
        decline_if(measure == "adamic_adar" and one == other, "a pair that names one node twice")

    def scores(pairs: Iterator[Any]) -> _Scores:
        while batch := list(islice(pairs, _BATCH_PAIRS)):
            ones, others = zip(*batch, strict=True)
            ends = [from_numbers(np.array([positions[node] for node in nodes])) for nodes in (ones, others)]
            table = graph.similarity(measure=measure, pairs=pa.table(ends, ["source", "target"]))
            yield from zip(ones, others, columns_of(table, skipped=2)[0].tolist(), strict=True)

    return scores(nx.non_edges(G.original) if ebunch is None else iter(given))
