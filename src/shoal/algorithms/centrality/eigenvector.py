"""Eigenvector centrality, scaled to a length of 1 as in NetworkX:

    eigenvector(v) ~ sum of weight * eigenvector(u) over the edges u -> v

The answer is the limit of repeating this from equal scores, where each round keeps a part of the old scores
so that they cannot swing for ever. If the matrix is symmetric, Lanczos's method reaches the same limit in far
fewer passes over the edges. That holds for an undirected graph, and for one that lists every edge both ways.
Any other graph on which the rounds are slow is left to `series`.
"""

import math
from contextlib import suppress

import numpy as np

from shoal.algorithms.arguments import check_positive, check_total_weight
from shoal.algorithms.centrality.arnoldi import KEPT, NotConvergedError, Rounds, advance, normalized
from shoal.algorithms.centrality.lanczos import Product, divided, dot, leading_vector, total_of
from shoal.algorithms.centrality.series import limit_by_components
from shoal.algorithms.weights import rounded
from shoal.dataflow.arguments import whole_number
from shoal.dataflow.result import Result
from shoal.errors import InputError
from shoal.graph.primitives.local_graph import LocalGraph, LocalRows, VertexArray
from shoal.graph.primitives.neighbor_reduce import neighbor_sum
from shoal.graph.primitives.random_access import kept_part, whole_graph
from shoal.graph.storage.store import Store
from shoal.runtime.cancellation import interruptible
from shoal.runtime.memory.lookups import take
from shoal.runtime.memory.pieces import fill

#: A directed graph that needs so many rounds is tested for symmetry.
_PATIENCE = 24
#: Plain rounds stream the edges and share them out, so they get a long try.
_MOST_PLAIN_ROUNDS = 500


def eigenvector_centrality(
    store: Store, tolerance: float, max_iterations: int, weighted: bool | None
) -> Result:
    tolerance = check_positive("tolerance", tolerance)
    whole_number(max_iterations, "max_iterations", 1)
    if is_weighted := store.uses_weights(weighted):
        store.check_weights("eigenvector centrality", allow_infinite=False)
    graph = LocalGraph(rounded(store) if is_weighted else store)
    rounds = Rounds(max_iterations)
    try:
        scores = interruptible(lambda: _scores(graph, tolerance, rounds, is_weighted))
    except NotConvergedError:
        raise InputError(
            f"eigenvector centrality had not converged after {max_iterations} iterations. It is slow on long "
            "chains and cycles, and on parts of nearly equal strength. Raise max_iterations or tolerance, or "
            "use pagerank or katz_centrality, which suit such graphs"
        ) from None
    return graph.result({"eigenvector": graph.column(normalized(graph, scores))}, supersteps=rounds.steps)


def _scores(graph: LocalGraph, tolerance: float, rounds: Rounds, weighted: bool) -> VertexArray:
    rows = graph.rows("in", weighted=weighted)
    scores = graph.vertex_map(np.float64, lambda _: 1 / math.sqrt(graph.vertex_count))
    if not (unit := total_of(graph, neighbor_sum(graph, rows, scores)) * math.sqrt(graph.vertex_count)):
        return scores
    check_total_weight("eigenvector centrality", unit)
    product, alive, is_draining = _product(graph, rows, unit), graph.vertex_count, True
    while graph.store.directed and not (rounds.steps == _PATIENCE and _is_symmetric(graph, product)):
        if rounds.steps == _MOST_PLAIN_ROUNDS < rounds.limit:
            own = Rounds(rounds.limit)  # If this fails, the plain rounds still have all of theirs.
            if (found := _by_components(graph, unit, tolerance, own, weighted)) is not None:
                rounds.steps += own.steps
                return found
        # While vertices run dry, nothing old is kept. Those that no cycle reaches then become exactly 0.
        change, left, _ = advance(graph, rounds.counting(product), scores, 0.0 if is_draining else KEPT)
        if change <= tolerance:
            return scores
        is_draining, alive = is_draining and left < alive, left
    if rounds.steps < rounds.limit:
        make, more, converged = leading_vector(graph, product, scores, tolerance, rounds.limit - rounds.steps)
        rounds.steps += more
        if converged:  # Only rounding makes a score negative.
            return fill(scores := make(), lambda span: np.maximum(scores[span], 0.0))
    raise NotConvergedError


def _product(graph: LocalGraph, rows: LocalRows, unit: float) -> Product:
    """The weights are scaled, since their squares might not fit a float."""
    return lambda vector: divided(neighbor_sum(graph, rows, vector), unit)


def _by_components(
    graph: LocalGraph, unit: float, tolerance: float, rounds: Rounds, weighted: bool
) -> VertexArray | None:
    name = f"eigenvector centrality of over {_MOST_PLAIN_ROUNDS} rounds"
    whole, scores = LocalGraph(whole_graph(graph.store, name, weighted=weighted)), None
    with suppress(NotConvergedError):
        scores = limit_by_components(
            whole, lambda rows: rounds.counting(_product(whole, rows, unit)), weighted, tolerance
        )
    # Processors may round differently, so all workers fail if one does.
    if any(graph.communicator.all_gather(scores is None)) or scores is None:
        return None
    return take(kept_part(graph.store, whole.by_index(scores)), graph.layout.index_of)


def _is_symmetric(graph: LocalGraph, product: Product) -> bool:
    """Freivalds's test: for any other matrix A, and nearly all x and y, x A y differs from y A x."""
    indexes = graph.indexes()

    def noise(key: int) -> VertexArray:
        return graph.vertex_map(np.float64, lambda span: np.sin(key * (indexes[span] + 0.5)) * 1e6 % 1 - 0.5)

    one, other = noise(1), noise(2)
    image = product(one)
    difference = dot(graph, other, image) - dot(graph, one, product(other))
    return abs(difference) <= 1e-12 * math.sqrt(dot(graph, image, image))
