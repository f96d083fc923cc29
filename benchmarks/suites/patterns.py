"""Patterns and cycles in payments, with hubs and without; and searches from many starts."""

from typing import Any

from benchmarks.harness.calls import Call
from benchmarks.harness.row import Row
from benchmarks.jobs.questions import LONGEST_CYCLE, ROAD_PAIRS, SOCIAL_PAIRS, STARTS
from benchmarks.suites.shared import row_of_calls


def _on_payments(shape: str) -> tuple[Row, ...]:
    def row(name: str, title: str, work: str, peers: tuple[str, ...], speedup: float, **more: Any) -> Row:
        shoal, calls = Call("Shoal", "directed", work), [Call(peer, "payments", work) for peer in peers]
        return row_of_calls(f"{name}-{shape}", title, f"payments-{shape}", shoal, calls, speedup, **more)

    triangles = "`find`, counting directed triangles", "count_triangles"
    squares = "`find`, counting directed 4-cycles", "count_squares"
    passed_on = "`find`, two payments with conditions, to Parquet", "passed_on"
    chains = "`find`, three payments with conditions, to Parquet", "large_chains"
    cycles = f"`cycles` of up to {LONGEST_CYCLE} payments, in order and within a day", "timed_cycles"
    slow: dict[str, Any] = {"most_rounds": 1} if shape == "skewed" else {}
    # Among hubs, neug would fill the memory with paths before it was cut off.
    engines = ("ladybug",) if shape == "skewed" else ("ladybug", "neug")
    return (
        row("find-triangles", *triangles, ("DuckDB",), 5),
        row("find-squares", *squares, ("DuckDB",), 5, limit=40, **slow),
        row("find-pairs", *passed_on, ("DuckDB",), 1),
        row("find-chains", *chains, ("DuckDB",), 1),
        row("cycles", *cycles, ("DuckDB",), 10, limit=40, **slow),
        row("cypher-triangles", *triangles, ("neug", "ladybug"), 2, limit=20, most_rounds=1),
        row("cypher-squares", *squares, engines, 2, limit=20, most_rounds=1),
    )


def _searches(shape: str, ours: str, theirs: str, route: str, pair_count: int) -> tuple[Row, ...]:
    def row(name: str, title: str, work: str, peers: tuple[str, ...], **more: Any) -> Row:
        calls = [Call(peer, theirs, work) for peer in peers]
        return row_of_calls(f"{name}-{shape}", title, shape, Call("Shoal", ours, work), calls, 2, **more)

    near = f"`neighborhoods`, two hops from {STARTS:,} starts"
    between = f"`route` between {pair_count} random pairs"
    return (
        row("two-hops", near, "two_hops", ("igraph", "NetworKit")),
        row("route", between, route, ("NetworKit", "igraph"), most_rounds=1 if shape == "roads" else None),
    )


PATTERN_ROWS = (
    *_on_payments("even"),
    *_on_payments("skewed"),
    *_searches("social", "unweighted", "undirected", "fewest_hops", SOCIAL_PAIRS),
    *_searches("roads", "undirected", "weighted_undirected", "lightest_routes", ROAD_PAIRS),
)
