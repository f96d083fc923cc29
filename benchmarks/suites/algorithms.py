"""The further algorithms, each on a skewed graph and on a grid; and Shoal as NetworkX's backend."""

from typing import Any

import pyarrow as pa

from benchmarks.harness.answers import SAMPLES, THRESHOLDS, WALK_STEPS
from benchmarks.harness.calls import Call
from benchmarks.harness.row import Row
from benchmarks.inputs.edges import Edges

_ALL = ("NetworKit", "igraph", "rustworkx")
# Shoal's form of each of the peers'.
_FORMS = {"undirected": "unweighted", "connected": "unweighted", "weighted_undirected": "undirected"}


def _row(name: str, title: str, input: str, form: str, peers: tuple[str | Call, ...], **more: Any) -> Row:
    work = name.replace("-", "_")
    shoal = Call("Shoal", _FORMS.get(form, form), work)
    calls = tuple(Call(peer, form, work) if isinstance(peer, str) else peer for peer in peers)
    name += "-grid" * input.startswith("grid")
    speedup = 3 if name == "communities" else 1
    return Row(name, title, f"{input}.parquet", shoal, calls, speedup, one_thread=False, **more)


def _sampled_by_igraph(edges: Edges) -> pa.Table:
    from benchmarks.peers import igraph

    return igraph.sampled_betweenness(igraph.undirected(edges), edges)()


def _on(large: str, medium: str, slight: str) -> tuple[Row, ...]:
    is_grid = large == "grid"
    hits = (
        ("undirected", ("igraph", Call("rustworkx", "both_ways", "hits")))
        if is_grid
        else ("directed", _ALL[1:])
    )
    sampled, walks = (
        f"`betweenness`, {SAMPLES} samples",
        f"`random_walks`, {WALK_STEPS} steps from each vertex",
    )
    return (
        _row("strong-components", "`strong_components`", large, "directed", _ALL),
        _row("hits", "`hits`", slight if is_grid else large, *hits, tolerance=1e-5),
        _row("forest", "`minimum_spanning_forest`", large, "weighted_undirected", _ALL),
        _row("routes", "`shortest_paths` with predecessors", large, "weighted_undirected", _ALL[:1]),
        _row("core-numbers", "`core_numbers`", large, "undirected", _ALL),
        _row("communities", "`communities`, 2 iterations", medium, "undirected", _ALL[:2], quality=0.99),
        _row(
            "sampled-betweenness",
            sampled,
            medium,
            "undirected",
            _ALL[:2],
            reference=_sampled_by_igraph,
            most_rounds=1,
        ),
        _row("walks", walks, medium if is_grid else slight, "undirected", _ALL[:0:-1]),
        _row(
            "diameter",
            "`effective_diameter`",
            slight if is_grid else medium,
            "connected",
            _ALL[:1],
            tolerance=0.2,
        ),
        _row("betweenness", "`betweenness`, exact", slight, "undirected", _ALL[::-1], most_rounds=1),
        _row("harmonic", "`harmonic_centrality`, exact", slight, "undirected", _ALL[:2]),
    )


def _through_networkx(work: str, title: str, **more: Any) -> Row:
    shoal, peer = (
        Call("NetworkX", "undirected", f"{work}_on_shoal", "on Shoal"),
        Call("NetworkX", "undirected", work),
    )
    title += ", conversion included"
    return Row(
        f"networkx-{work}", title, "rmat-million.parquet", shoal, (peer,), 10, one_thread=False, **more
    )


ALGORITHM_ROWS = (
    *_on("rmat-medium", "rmat-medium", "rmat-slight"),
    *_on("grid", "grid-medium", "grid-slight"),
    Row(
        "thresholds",
        f"`components` at {len(THRESHOLDS)} thresholds",
        "rmat-medium.parquet",
        Call("Shoal", "directed", "thresholds"),
        (Call("Shoal", "directed", "thresholds_by_subgraphs", "by a subgraph for each"),),
        speedup=1,
        one_thread=False,
    ),
)

BACKEND_ROWS = (
    _through_networkx("triangles", "`nx.triangles`"),
    _through_networkx("betweenness", f"`nx.betweenness_centrality`, k={SAMPLES}"),
    _through_networkx("communities", "`leiden_communities` against `louvain_communities`", quality=0.99),
    _through_networkx("louvain", "`nx.community.louvain_communities`", quality=0.99, most_rounds=1),
)
