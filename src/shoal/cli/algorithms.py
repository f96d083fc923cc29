"""The commands that run built-in algorithms. Each imports what it needs when it runs."""

from collections.abc import Callable
from functools import wraps
from inspect import Signature, signature
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from shoal.cli.destination import Destination, standard_output, tell_dropped
from shoal.cli.graph_input import GraphInput
from shoal.errors import InputError
from shoal.runtime.monitor.watching import watched

if TYPE_CHECKING:
    from shoal.api.graph import Graph
    from shoal.dataflow.table import Table
    from shoal.graph.ids.dictionary import IdText


def _number(text: str) -> float:
    """An integer stays one, since a float may not hold it."""
    return int(text) if text.strip().lstrip("+-").isdecimal() else float(text)


def _switch(name: str, text: str) -> Any:
    return Option(name, metavar="", help=text)


Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same random numbers.")]
Starts = Annotated[list[str], Option(metavar="ID", help="The vertex to start from. May be repeated.")]
Way = Annotated[Literal["out", "in", "both"], Option(help="Along the edges, against them, or either way.")]
Predecessor = Annotated[bool, _switch("--predecessor", "Add the vertex before each on its path.")]
Weighted = Annotated[
    bool | None,
    _switch("--weighted/--unweighted", "Whether to use the weights. Default: if --weight names them."),
]
MaxIterations = Annotated[int, Option(metavar="N", help="Stop here, with a warning.")]
Registers = Annotated[int, Option(metavar="N", help="Bytes in a sketch. The error is about 1.04 / sqrt(N).")]
Exact = Annotated[bool, _switch("--exact", "Search from every vertex instead of estimating.")]

ALGORITHMS: list[Callable[..., None]] = []


def _listed(command: Callable[..., None]) -> Callable[..., None]:
    ALGORITHMS.append(command)
    return command


def _algorithm(job: Callable[..., "Table"]) -> Callable[..., None]:
    """A command with the job's flags and those of a Destination, to which its rows go."""

    @wraps(job)
    def command(graph: GraphInput, destination: Destination, **flags: Any) -> None:
        destination.deliver(lambda: job(graph, **flags), graph.files)

    first, *rest = signature(job).parameters.values()
    added = first.replace(name="destination", annotation=Destination)
    command.__signature__ = Signature([first, added, *rest])  # type: ignore[attr-defined]
    return _listed(command)


@_algorithm
def pagerank(
    graph: GraphInput,
    damping: Annotated[float, Option(metavar="X", help="The chance of following an edge.")] = 0.85,
    iterations: Annotated[int | None, Option(metavar="N", help="Run exactly this many rounds.")] = None,
    tolerance: Annotated[float, Option(metavar="X", help="Stop when the total change is less.")] = 1e-6,
    max_iterations: MaxIterations = 1000,
    weighted: Weighted = None,
    personalize: Annotated[
        list[str] | None, Option(metavar="ID[=SHARE]", help="Restart only at this vertex. May be repeated.")
    ] = None,
) -> "Table":
    """Rank vertices by PageRank, summing to 1: id, rank."""
    return graph.open(weighted=weighted).pagerank(
        damping=damping,
        iterations=iterations,
        tolerance=tolerance,
        max_iterations=max_iterations,
        weighted=weighted,
        personalize=_shares(personalize) if personalize else None,
    )


@_algorithm
def components(
    graph: GraphInput,
    threshold: Annotated[
        list[float] | None,
        Option(
            metavar="X",
            parser=_number,
            help="Use only edges that weigh at least this. Repeat it for a column each.",
        ),
    ] = None,
) -> "Table":
    """Label each weakly connected component by its smallest id: id, component."""
    from shoal.algorithms.components.weak import Forest

    if threshold:
        return graph.open(weighted=True).components(thresholds=threshold)
    return graph.open(sieve=Forest()).components()


@_algorithm
def strong_components(graph: GraphInput) -> "Table":
    """Label each strongly connected component by its smallest id: id, component."""
    return graph.open().strong_components()


@_algorithm
def communities(
    graph: GraphInput,
    resolution: Annotated[float, Option(metavar="X", help="Higher gives smaller communities.")] = 1.0,
    seed: Seed = 0,
    iterations: Annotated[int, Option(metavar="N", help="More may find better communities.")] = 2,
) -> "Table":
    """Find connected communities by the Leiden method: id, community."""
    return graph.open(weighted=True).communities(resolution=resolution, seed=seed, iterations=iterations)


@_algorithm
def core_numbers(graph: GraphInput) -> "Table":
    """Find the largest k-core that each vertex is in: id, core."""
    return graph.open().core_numbers()


@_algorithm
def minimum_spanning_forest(graph: GraphInput) -> "Table":
    """Keep the lightest edges that connect each component: source, target and their columns."""
    return _told(graph.open(weighted=True)).minimum_spanning_forest().edges


@_algorithm
def bfs(
    graph: GraphInput, start: Starts, direction: Way = "out", predecessor: Predecessor = False
) -> "Table":
    """Count the edges from a vertex to each other, null if unreachable: id, hops."""
    return graph.open().bfs(map(_vertex, start), direction=direction, predecessor=predecessor)


@_algorithm
def shortest_paths(
    graph: GraphInput, start: Starts, direction: Way = "out", predecessor: Predecessor = False
) -> "Table":
    """Find the least total weight from a vertex to each other: id, distance."""
    return graph.open(weighted=True).shortest_paths(
        map(_vertex, start), direction=direction, predecessor=predecessor
    )


@_algorithm
def label_propagation(
    graph: GraphInput, iterations: Annotated[int, Option(metavar="N", help="Rounds to run.")] = 10
) -> "Table":
    """Find communities by taking the neighbours' commonest label: id, label."""
    return graph.open().label_propagation(iterations=iterations)


@_algorithm
def triangles(graph: GraphInput) -> "Table":
    """Count each vertex's triangles in the simple undirected graph: id, triangles."""
    return graph.open().triangles()


@_algorithm
def clustering(graph: GraphInput) -> "Table":
    """Find each vertex's local clustering coefficient: id, clustering."""
    return graph.open().clustering()


@_algorithm
def hits(
    graph: GraphInput,
    tolerance: Annotated[float, Option(metavar="X", help="Stop when the relative change is less.")] = 1e-10,
    max_iterations: MaxIterations = 5000,
    weighted: Weighted = None,
) -> "Table":
    """Score vertices as hubs and as authorities, each summing to 1: id, hub, authority."""
    return graph.open(weighted=weighted).hits(
        tolerance=tolerance, max_iterations=max_iterations, weighted=weighted
    )


@_algorithm
def betweenness(
    graph: GraphInput,
    samples: Annotated[int | None, Option(metavar="N", help="Estimate it from so many sources.")] = None,
    seed: Seed = 0,
    weighted: Weighted = None,
) -> "Table":
    """Count the shortest paths through each vertex: id, betweenness."""
    return graph.open(weighted=weighted).betweenness(samples=samples, seed=seed, weighted=weighted)


@_algorithm
def harmonic_centrality(
    graph: GraphInput, registers: Registers = 256, seed: Seed = 0, exact: Exact = False
) -> "Table":
    """Estimate the sum of 1 / hops from every other vertex: id, harmonic."""
    return graph.open().harmonic_centrality(registers=registers, seed=seed, exact=exact)


@_listed
def effective_diameter(
    graph: GraphInput,
    fraction: Annotated[float, Option(metavar="X", help="The share of the connected pairs.")] = 0.9,
    registers: Registers = 256,
    seed: Seed = 0,
    exact: Exact = False,
) -> None:
    """Estimate the hops within which most connected pairs lie, and print that number."""
    with watched():
        hops = _told(graph.open()).effective_diameter(fraction, registers=registers, seed=seed, exact=exact)
    with standard_output():
        print(hops)


@_algorithm
def random_walks(
    graph: GraphInput,
    length: Annotated[int, Option(metavar="N", help="The steps in a walk.")],
    walks: Annotated[int, Option(metavar="N", help="How many begin at each start.")] = 1,
    start: Annotated[
        list[str] | None, Option(metavar="ID", help="May be repeated. Default: every vertex.")
    ] = None,
    seed: Seed = 0,
    weighted: Weighted = None,
) -> "Table":
    """Walk along out-edges at random: walk, step, id."""
    return graph.open(weighted=weighted).random_walks(
        length, walks=walks, start=map(_vertex, start) if start else None, seed=seed, weighted=weighted
    )


@_algorithm
def factorize(
    graph: GraphInput,
    rank: Annotated[int, Option(metavar="N", help="The length of each vector.")] = 8,
    iterations: Annotated[int, Option(metavar="N", help="Rounds to run.")] = 20,
    penalty: Annotated[float, Option(metavar="X", help="For long vectors, against overfitting.")] = 0.05,
    seed: Seed = 0,
) -> "Table":
    """Fit vectors whose dot products predict the weights: id, source_factors, target_factors."""
    return graph.open(weighted=True).factorize(rank, iterations=iterations, penalty=penalty, seed=seed)


def _told(graph: "Graph") -> "Graph":
    """For an answer that is no Result, and so does not count the rows that were dropped."""
    from shoal.api.graph import counters_of

    tell_dropped(counters_of(graph))
    return graph


def _vertex(text: str) -> "IdText":
    from shoal.graph.ids.dictionary import IdText

    return IdText(text)


def _shares(texts: list[str]) -> dict[Any, float]:
    shares: dict[str, float] = {}
    for text in texts:
        vertex, equals, share = text.rpartition("=")
        if not equals:
            vertex, share = text, "1"
        try:
            shares[vertex] = shares.get(vertex, 0.0) + float(share)
        except ValueError:
            raise InputError(
                f"--personalize takes ID or ID=SHARE; for the id {text!r}, write {text + '=1'!r}"
            ) from None
    return {_vertex(vertex): share for vertex, share in shares.items()}
