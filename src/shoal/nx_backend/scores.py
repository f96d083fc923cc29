"""A number for each node."""

import math
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

import networkx as nx
import numpy as np

from shoal.algorithms.centrality.betweenness import dependencies
from shoal.algorithms.centrality.pagerank import pagerank as our_pagerank
from shoal.dataflow.result import Result
from shoal.errors import InputError, warning_sink
from shoal.nx_backend.converted import Converted, columns_of, decline_if

#: NetworkX counts ARPACK's restarts, each of which takes about this many steps.
_STEPS_PER_RESTART = 20


def _run_to_convergence(job: Callable[[], Result], max_iter: int) -> list[np.ndarray]:
    """NetworkX raises an error where Shoal warns."""
    (context := copy_context()).run(warning_sink.set, lambda _: None)
    if max_iter <= 0 or not (result := context.run(job)).converged:
        raise nx.PowerIterationFailedConvergence(max_iter)
    return columns_of(result)


def pagerank(
    G: Converted,
    alpha: float = 0.85,
    personalization: Any = None,
    max_iter: int = 100,
    tol: float = 1e-6,
    nstart: Any = None,
    weight: Any = "weight",
    dangling: Any = None,
) -> dict[Any, float]:
    decline_if(nstart is not None or dangling is not None, "nstart or dangling")
    decline_if(not 0 <= alpha <= 1 or not 0 < tol < math.inf, "this alpha or tol")
    if not G.nodes:
        return {}
    teleport = None
    if personalization is not None:
        teleport = {
            G.positions[node]: share for node, share in personalization.items() if node in G.positions
        }
        if sum(teleport.values()) == 0:
            raise ZeroDivisionError
        decline_if(not all(0 <= share < math.inf for share in teleport.values()), "this personalization")
    handle, weighted = G.graph(weight)._handle, weight is not None and bool(np.any(G.weights(weight) != 1))
    options = alpha, None, len(G.nodes) * tol, max_iter, weighted, teleport, True
    return G.by_node(*_run_to_convergence(lambda: handle.result(our_pagerank, *options), max_iter))


def hits(
    G: Converted, max_iter: int = 100, tol: float = 1e-8, nstart: Any = None, normalized: bool = True
) -> tuple[dict[Any, float], dict[Any, float]]:
    decline_if(nstart is not None or not normalized, "nstart or normalized=False")
    if not G.nodes:
        return {}, {}
    graph = G.graph("weight")
    options: dict[str, Any] = {
        "tolerance": max(tol / 100, 1e-14),
        "max_iterations": min(_STEPS_PER_RESTART * max_iter, 2**31),
    }
    hubs, authorities = _run_to_convergence(lambda: graph.hits(weighted=True, **options), max_iter)
    return G.by_node(hubs), G.by_node(authorities)


def betweenness_centrality(
    G: Converted,
    k: int | None = None,
    normalized: bool = True,
    weight: Any = None,
    endpoints: bool = False,
    seed: Any = None,
) -> dict[Any, float]:
    decline_if(endpoints, "endpoints=True")
    graph, count = G.graph(weight, in_own_types=True), len(G.nodes)
    sources = np.arange(count)
    if k is not None and k != count:
        decline_if(k == 0, "k=0")
        sources = np.array(nx.utils.create_py_random_state(seed).sample(range(count), k))
    if count < 3:
        return dict.fromkeys(G.nodes, 0.0)
    pairs = (count - 1) * (count - 2) if normalized else 1 if G.is_directed() else 2
    try:
        [sums] = columns_of(
            graph._handle.result(dependencies, sources, weight is not None, (count - 1) / pairs, True)
        )
    except InputError:
        raise NotImplementedError("Shoal does not support edges that make a path no longer") from None
    # A node is never on its own paths, so it has a sample of one source fewer if it is among them.
    samples = np.full(count, float(len(sources)))
    samples[sources] = len(sources) - 1 or math.nan
    return G.by_node(sums / samples)


def harmonic_centrality(
    G: Converted, nbunch: Any = None, distance: Any = None, sources: Any = None
) -> dict[Any, float]:
    decline_if(distance is not None or sources is not None, "distance or sources")
    scores = G.by_node(*columns_of(G.graph().harmonic_centrality(exact=True)))
    return {node: scores[node] for node in G.original.nbunch_iter(nbunch)}


def closeness_centrality(G: Converted, u: Any = None, distance: Any = None, wf_improved: bool = True) -> Any:
    decline_if(u is not None or distance is not None or not wf_improved, "u, distance or wf_improved=False")
    return G.by_node(*columns_of(G.graph().closeness_centrality()))


def eigenvector_centrality(
    G: Converted, max_iter: int = 100, tol: float = 1e-6, nstart: Any = None, weight: Any = None
) -> dict[Any, float]:
    if not G.nodes:
        raise nx.NetworkXPointlessConcept("cannot compute centrality for the null graph")
    decline_if(nstart is not None or not 0 < tol < math.inf, "nstart or this tol")
    graph = G.graph(weight or None)
    if max_iter <= 0:
        raise nx.PowerIterationFailedConvergence(max_iter)
    try:
        result = graph.eigenvector_centrality(tolerance=tol, max_iterations=max_iter, weighted=bool(weight))
    except InputError:  # NetworkX's looser test may still pass.
        decline_if(True, "scores that converge so slowly")
    return G.by_node(*columns_of(result))


def core_number(G: Converted) -> dict[Any, int]:
    sources, targets = G.ends
    if np.any(sources == targets):
        raise nx.NetworkXNotImplemented("Input graph has self loops, which is not permitted.")
    if G.is_directed():
        count = np.uint64(len(G.nodes))
        ones, others = sources.astype(np.uint64), targets.astype(np.uint64)
        decline_if(
            np.isin(ones * count + others, others * count + ones).any(), "edges both ways, which count twice"
        )
    return G.by_node(*columns_of(G.graph().core_numbers()))


def _values_for(graph: Converted, result: Result, nodes: Any) -> Any:
    """One node's value, or a dict for several or for all."""
    values = graph.by_node(*columns_of(result))
    if nodes is None:
        return values
    return (
        values[nodes]
        if nodes in graph.original
        else {node: values[node] for node in graph.original.nbunch_iter(nodes)}
    )


def _check_simple(graph: Converted) -> None:
    if graph.is_multigraph():
        raise nx.NetworkXNotImplemented("not implemented for multigraph type")
    decline_if(graph.is_directed(), "NetworkX's clustering of directed graphs")


def triangles(G: Converted, nodes: Any = None) -> Any:
    if nodes is not None:
        _check_simple(G)
    return _values_for(G, G.graph().triangles(), nodes)


def clustering(G: Converted, nodes: Any = None, weight: Any = None) -> Any:
    _check_simple(G)
    decline_if(weight is not None, "weighted clustering")
    return _values_for(G, G.graph().clustering(), nodes)


def average_clustering(
    G: Converted, nodes: Any = None, weight: Any = None, count_zeros: bool = True
) -> float:
    values = [value for value in clustering(G, nodes, weight).values() if count_zeros or value]
    return sum(values) / len(values)


def transitivity(G: Converted) -> float:
    _check_simple(G)
    [corners], (sources, targets) = columns_of(G.graph().triangles()), G.ends
    degrees = np.bincount(np.concatenate([end[sources != targets] for end in G.ends]))
    return 2 * int(corners.sum()) / int((degrees * (degrees - 1)).sum()) if corners.any() else 0
