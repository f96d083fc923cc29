"""Every built-in algorithm at n and 10n on awkward shapes: `python -m benchmarks.studies.growth`.

Ten times the input should cost about ten times as much. A run has a process to itself, so it can be cut off.
"""

import argparse
import inspect
import math
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import shoal
from benchmarks.harness import interpreter
from shoal.api.built_in import ALGORITHMS
from shoal.api.built_in.declaration import Algorithm

# A run shorter than this is never flagged, since its ratio is mostly noise.
LEAST_SECONDS = 0.1
COMPILING_SECONDS = 120
# For the parameters that have no default.
REQUIRED = {"start": 0, "length": 10, "starts": [0, 1], "target": 1, "max_hops": 2, "max_length": 4}
REQUIRED |= {"time": "weight", "pattern": "(a)-[]->(b)-[]->(c)-[]->(a)"}
# Exact betweenness is quadratic by definition, and Katz's sum diverges around a hub unless alpha is small.
CHOSEN = {"samples": 8, "alpha": 1e-4}
# Growth that is in the nature of the problem. It is flagged, but is no error.
EXPECTED = {("hits", "shuffled_chain"): "its rounds grow with the path's length, up to max_iterations"}


def _graph(*runs: tuple[Any, Any, Any], directed: bool = True) -> shoal.Graph:
    """From runs of sources, targets and weights, where one number stands for a whole run."""
    columns = zip(*(np.broadcast_arrays(*run) for run in runs), strict=True)
    sources, targets, weights = map(np.concatenate, columns)
    edges = pa.table({"source": sources, "target": targets, "weight": weights.astype(np.float64)})
    return shoal.Graph(edges, directed=directed)


def chain(n: int) -> shoal.Graph:
    return _graph((np.arange(n), np.arange(n) + 1, 1))


def shuffled_chain(n: int) -> shoal.Graph:
    """Undirected, and its ids tell nothing of its order."""
    ids = np.random.default_rng(0).permutation(n + 1)
    return _graph((ids[:-1], ids[1:], 1), directed=False)


def star(n: int) -> shoal.Graph:
    """Half of the edges leave the hub, and half enter it."""
    leaves = np.arange(n // 2) + 1
    return _graph((0, leaves, 1), (leaves + n // 2, 0, 1))


def hubs_on_chain(n: int) -> shoal.Graph:
    """Undirected. Half of the edges are a chain, and the others join ten of its vertices to leaves."""
    steps, half = np.arange(n // 2), n // 2
    return _graph((steps, steps + 1, 1), (steps % 10 * (half // 10), half + 1 + steps, 1), directed=False)


def tiny_components(n: int) -> shoal.Graph:
    """Directed triangles."""
    sources = np.arange(n // 3 * 3)
    return _graph((sources, sources // 3 * 3 + (sources + 1) % 3, 1))


def shortcuts(n: int) -> shoal.Graph:
    """Each step along a chain finds a shorter way to a hub, while 64 far vertices wait."""
    steps, k = np.arange(n // 3), n // 3
    hub = k + 1
    return _graph(
        (steps, steps + 1, 1),
        (steps, hub, 2 * (k - steps)),
        (hub, hub + 1 + steps, 1),
        (0, hub + 1 + k + np.arange(64), 10 * k),
    )


def fan(n: int) -> shoal.Graph:
    """Undirected. A hub is joined to each vertex of a chain, by ever heavier edges."""
    rim = np.arange(n // 2) + 1
    return _graph((0, rim, 2 * rim), (rim, rim + 1, 1), directed=False)


def scrambled(n: int) -> shoal.Graph:
    """An ordinary graph, on which an algorithm compiles before it is timed."""
    return _graph((np.arange(n) // 2, np.random.default_rng(0).integers(n // 2, size=n), 1))


SHAPES: dict[str, Callable[[int], shoal.Graph]] = {
    shape.__name__: shape
    for shape in (chain, shuffled_chain, star, hubs_on_chain, tiny_components, shortcuts, fan)
}
EXPECTED |= {("closeness_centrality", shape): "it searches from every vertex" for shape in SHAPES}


def _in_tens(graph: shoal.Graph) -> pa.Table:
    return graph.vertices.select("id", label="id // 10").to_arrow()


# A function stands for what it makes of the graph.
REQUIRED["labels"] = _in_tens


def arguments_of(algorithm: Algorithm) -> dict[str, Any]:
    return {
        name: CHOSEN[name] if name in CHOSEN else REQUIRED[name]
        for name, _, default, *_ in algorithm.parameters
        if name in CHOSEN or default is inspect.Parameter.empty
    }


def _serve(connection: Connection) -> None:
    warnings.simplefilter("ignore", shoal.ShoalWarning)
    while True:
        method, arguments, shape, size = connection.recv()
        graph = SHAPES.get(shape, scrambled)(size)
        arguments = {name: value(graph) if callable(value) else value for name, value in arguments.items()}
        connection.send("ready")
        started = time.perf_counter()
        try:
            answer = getattr(graph, method)(**arguments)
        except shoal.ShoalError:
            connection.send(math.nan)
            continue
        if not isinstance(answer, float):
            getattr(answer, "edges", answer).to_arrow()
        connection.send(time.perf_counter() - started)


class Timer:
    """Times algorithms in a process, which it replaces when a run is cut off."""

    def __init__(self) -> None:
        self._process, self._connection = interpreter.start(sys.executable, _serve, {})

    def seconds(self, algorithm: Algorithm, shape: str, size: int, limit: float) -> float:
        """Infinity if the run passed the limit, and NaN if the algorithm refused the graph."""
        self._connection.send((algorithm.name, arguments_of(algorithm), shape, size))
        self._connection.recv()
        if self._connection.poll(limit):
            return self._connection.recv()
        self.close()
        self._process, self._connection = interpreter.start(sys.executable, _serve, {})
        return math.inf

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()


def most_ratio(size: int) -> int:
    """The growth allowed from `size` edges to ten times as many. Quadratic work gives 100.

    Beyond a million edges a graph falls out of the caches, which alone can give 40 on a shuffled path.
    """
    return 25 if size <= 100_000 else 50


class Growth(NamedTuple):
    # The seconds at `size` edges, and at ten times as many.
    size: int
    small: float
    large: float

    @property
    def is_flagged(self) -> bool:
        return self.large == math.inf or self.large > max(most_ratio(self.size) * self.small, LEAST_SECONDS)

    def __str__(self) -> str:
        if math.isnan(self.small + self.large):
            return "refused"
        if self.small == math.inf:
            return f"cut off at {self.size:,} edges"
        then = "cut off" if self.large == math.inf else f"{self.large:.2g} s ({self.large / self.small:.1f}x)"
        return f"{self.small:.2g} s at {self.size:,} edges, then {then}"


def measure(seconds: Callable[[int, float], float], size: int, limit: float) -> Growth:
    """The last tenfold step on the way up to 10 * `size`. `seconds(size, limit)` times one run.

    It climbs only while a run that is cut off would have grown by over `most_ratio`.
    """
    steps = [*(size // part for part in (1000, 100, 10) if size >= 10 * part), size]
    seconds(steps[0], COMPILING_SECONDS)
    small = seconds(steps[0], limit)
    for step in steps:
        growth = Growth(step, small, seconds(10 * step, limit))
        if growth.is_flagged and math.isfinite(growth.large):  # it may have been disturbed
            growth = growth._replace(large=min(growth.large, seconds(10 * step, limit)))
        if growth.is_flagged or not growth.large * most_ratio(10 * step) <= limit:
            break
        small = growth.large
    return growth


def run(algorithms: Sequence[Algorithm], shapes: Sequence[str], size: int, limit: float) -> list[str]:
    """Prints a line for each algorithm and shape, and returns those that are flagged unexpectedly."""
    timer, flagged = Timer(), []
    try:
        for algorithm in algorithms:
            # Some kernels are used only on a large graph.
            timer.seconds(algorithm, scrambled.__name__, 10 * size, COMPILING_SECONDS)
            for shape in shapes:
                growth = measure(partial(timer.seconds, algorithm, shape), size, limit)
                line = f"{algorithm.name:24} {shape:16} {growth}"
                reason = EXPECTED.get((algorithm.name, shape))
                mark = f"  FLAGGED, as expected: {reason}" if reason else "  FLAGGED"
                print(line + mark * growth.is_flagged, flush=True)
                flagged += [line] * (growth.is_flagged and not reason)
    finally:
        timer.close()
    return flagged


def main() -> None:
    named = {algorithm.name: algorithm for algorithm in ALGORITHMS}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.studies.growth", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=named, default=named, metavar="NAME", help="%(choices)s")
    parser.add_argument(
        "--shapes", nargs="+", choices=SHAPES, default=SHAPES, metavar="NAME", help="%(choices)s"
    )
    parser.add_argument("--edges", type=int, default=300_000, metavar="N", help="n (default %(default)s)")
    parser.add_argument("--limit", type=float, default=30, help="the seconds for a run (default %(default)s)")
    arguments = parser.parse_args()
    flagged = run(
        [named[name] for name in arguments.only], arguments.shapes, arguments.edges, arguments.limit
    )
    if flagged:
        sys.exit("\n".join(["These grew too fast:", *flagged]))


if __name__ == "__main__":
    # The timed process imports `_serve` by its module's name, which must not be `__main__`.
    import_module("benchmarks.studies.growth").main()
