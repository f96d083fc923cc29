"""GAS programs, with their schedules and consistency models."""

from benchmarks.harness import references
from benchmarks.harness.answers import PAGERANK_ROUNDS
from benchmarks.harness.calls import Call
from benchmarks.harness.row import Row


def _ranks(name: str, consistency: str, ours: str, theirs: str, variant: str) -> Row:
    work = f"PageRank until it settles, `fifo` with {consistency} consistency"
    shoal, peer = Call("Shoal", "directed", ours), Call("Shoal", "directed", theirs, variant)
    settled = references.settled_ranks
    return Row(
        name,
        work,
        "rmat.parquet",
        shoal,
        (peer,),
        None,
        reference=settled,
        tolerance=0.02,
        one_thread=False,
        most_rounds=1,
    )


MODEL_ROWS = (
    Row(
        "gas",
        f"PageRank, {PAGERANK_ROUNDS} rounds, as a synchronous GAS program",
        "rmat.parquet",
        Call("Shoal", "directed", "gas_rounds"),
        (Call("Numba", "by_degree", "gas_rounds", "by hand"),),
        speedup=1 / 1.3,
    ),
    Row(
        "gas-priority",
        "Shortest paths as a GAS program, by priority",
        "grid.parquet",
        Call("Shoal", "undirected", "paths_priority"),
        (Call("Shoal", "undirected", "paths_sync", "synchronous"),),
        speedup=1,
        update_saving=5,
        reference=references.grid_distances,
    ),
    _ranks("gas-fifo", "edge", "ranks_fifo", "ranks_sync", "synchronous"),
    _ranks("gas-edge-locks", "edge", "ranks_fifo", "ranks_fifo_vertex", "with vertex consistency"),
    _ranks("gas-full-locks", "full", "ranks_fifo_full", "ranks_fifo_vertex", "with vertex consistency"),
)
