"""Scores and features for models, each on a graph with hubs and on one of low degrees."""

from typing import Any

from benchmarks.harness.calls import Call
from benchmarks.harness.row import Row
from benchmarks.jobs.questions import DIMENSIONS, MOST_SIMILAR, STARTS
from benchmarks.suites.shared import row_of_calls


def _scores(work: str, title: str, input: str, peers: tuple[str, ...], speedup: float, **more: Any) -> Row:
    name, calls = f"{work}-{input.partition('-')[0]}", [Call(peer, "undirected", work) for peer in peers]
    return row_of_calls(name, title, input, Call("Shoal", "unweighted", work), calls, speedup, **more)


def _products(name: str, title: str, input: str, work: str, peer: Call, **more: Any) -> Row:
    name, shoal = f"{name}-{input.partition('-')[0]}", Call("Shoal", "unweighted", work)
    return row_of_calls(name, title, input, shoal, [peer], 3, weighs_calls=True, **more)


def _eigenvector(input: str) -> Row:
    peers = "igraph", "NetworKit", "rustworkx"
    return _scores("eigenvector", "`eigenvector_centrality`", input, peers, 2, tolerance=1e-3)


def _closeness(input: str, **more: Any) -> Row:
    return _scores(
        "closeness", "`closeness_centrality`", input, ("NetworKit", "igraph", "rustworkx"), 2, **more
    )


def _personalized(input: str) -> Row:
    title = f"`personalized_pagerank` of {STARTS:,} starts"
    return _scores("personalized", title, input, ("igraph",), 10, tolerance=2e-2, most_rounds=1)


def _jaccard(input: str) -> tuple[Row, Row]:
    title = f"`similarity`, top {MOST_SIMILAR} by Jaccard"
    whole, blocks = Call("SciPy", "ones", "jaccard"), Call("SciPy", "ones", "jaccard_in_blocks", "in blocks")
    return (
        _products("jaccard", title, input, "jaccard", whole, memory_saving=3),
        _products("jaccard-blocks", title, input, "jaccard", blocks, most_rounds=1),
    )


def _fastrp(input: str) -> Row:
    title, peer = f"`embeddings`, {DIMENSIONS} dimensions", Call("SciPy", "ones", "fastrp")
    return _products("fastrp", title, input, "fastrp", peer, memory_saving=3, tolerance=1e-3)


FEATURE_ROWS = (
    *map(_eigenvector, ("social", "ring")),
    _closeness("rmat-slight", most_rounds=1),
    _closeness("grid-slight"),
    *map(_personalized, ("rmat-modest", "ring-modest")),
    *_jaccard("rmat-modest"),
    *_jaccard("ring"),
    *map(_fastrp, ("rmat-medium", "ring")),
)
