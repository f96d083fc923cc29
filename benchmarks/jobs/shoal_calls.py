"""Shoal's forms and works, as benchmarks.peers defines them. They use only Shoal's public names."""

import math
import warnings
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import shoal
from benchmarks.harness.answers import (
    DAMPING,
    FEW_LABEL_ROUNDS,
    FOLLOWED_RELATIONS,
    GAS_THRESHOLD,
    KATZ_ALPHA,
    KEPT_VERTICES,
    LABEL_ROUNDS,
    MAX_SIZE,
    PAGERANK_ROUNDS,
    PAGERANK_TOLERANCE,
    SAMPLES,
    THRESHOLDS,
    WALK_STEPS,
    Fetch,
    beside_the_largest,
    modularity_of,
    one_number,
    quality_of_levels,
    sorted_pairs,
    steps_along_edges,
)
from benchmarks.harness.isolation import demand_isolation
from benchmarks.inputs.edges import Edges
from benchmarks.jobs import container_programs, programs, questions
from benchmarks.jobs.workloads import MEASURED, Dataset, grouped, measure, no_op, returned, written


def directed(edges: Edges) -> shoal.Graph:
    return shoal.read_graph(edges.file)


def undirected(edges: Edges) -> shoal.Graph:
    return shoal.read_graph(edges.file, directed=False)


def built(edges: Edges) -> shoal.Graph:
    """With all that PageRank's rounds use."""
    graph = directed(edges)
    graph.pagerank(iterations=2)
    return graph


def directed_rows(edges: Edges) -> shoal.Graph:
    return _with_rows(directed(edges))


def undirected_rows(edges: Edges) -> shoal.Graph:
    return _with_rows(undirected(edges))


def _with_rows(graph: shoal.Graph) -> shoal.Graph:
    """Make it build its in-edges and its out-edges."""
    graph.pagerank(iterations=2)
    graph.run(programs.CountEdges(), compile=True)
    return graph


def built_on_ray(edges: Edges) -> shoal.Graph:
    demand_isolation()
    _entered(shoal.Engine(cluster="auto"))
    return built(edges)


def file(edges: Edges) -> Path:
    return edges.file


def pagerank_rounds(graph: shoal.Graph, edges: Edges) -> Fetch:
    """The ranks stay where they are until the clock has stopped."""
    return graph.pagerank(damping=DAMPING, iterations=PAGERANK_ROUNDS).to_arrow


def pagerank_program(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.run(programs.PageRank(DAMPING, PAGERANK_ROUNDS), compile=True))


def pagerank(graph: shoal.Graph, edges: Edges, *, weighted: bool = False) -> Fetch:
    return _collect(graph.pagerank(DAMPING, iterations=PAGERANK_ROUNDS, weighted=weighted))


weighted_pagerank = partial(pagerank, weighted=True)


def converged_pagerank(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.pagerank(DAMPING, tolerance=PAGERANK_TOLERANCE))


def katz_program(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.run(programs.Katz(KATZ_ALPHA, PAGERANK_ROUNDS), compile=True))


def weighted_katz_program(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.run(programs.WeightedKatz(KATZ_ALPHA, PAGERANK_ROUNDS), compile=True))


def small_subgraph(graph: shoal.Graph, edges: Edges) -> Fetch:
    found = graph.subgraph(vertices=edges.ids[:KEPT_VERTICES].tolist()).edges.to_arrow()
    return lambda: found.sort_by([("source", "ascending"), ("target", "ascending")])


def bfs_program(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.run(programs.Hops(_start(edges)), compile=True))


def gas_rounds(graph: shoal.Graph, edges: Edges) -> Fetch:
    with warnings.catch_warnings(action="ignore", category=shoal.ShoalWarning):
        return _collect(graph.run(programs.Rank(GAS_THRESHOLD), max_supersteps=PAGERANK_ROUNDS, compile=True))


def _scheduled_paths(graph: shoal.Graph, edges: Edges, **options: Any) -> Fetch:
    start = _start(edges)
    return _counted(graph.run(programs.Distance(start), active={"id": [start]}, compile=True, **options))


def _scheduled_ranks(threshold: float, graph: shoal.Graph, edges: Edges, **options: Any) -> Fetch:
    return _counted(graph.run(programs.Rank(threshold), compile=True, **options))


paths_sync = _scheduled_paths
paths_priority = partial(_scheduled_paths, schedule="priority")
# The thresholds leave about the same error, which each row gives.
ranks_sync = partial(_scheduled_ranks, 5e-5)
ranks_fifo = partial(_scheduled_ranks, 1e-4, schedule="fifo")
ranks_fifo_vertex = partial(ranks_fifo, consistency="vertex")
ranks_fifo_full = partial(ranks_fifo, consistency="full")


def dict_labels(
    graph: shoal.Graph, edges: Edges, rounds: int = LABEL_ROUNDS, *, compile: bool = True
) -> Fetch:
    return _collect(graph.run(container_programs.Labels(rounds), compile=compile))


def set_triangles(graph: shoal.Graph, edges: Edges, *, compile: bool = True) -> Fetch:
    return _collect(graph.run(container_programs.Triangles(), compile=compile))


def carried_paths(graph: shoal.Graph, edges: Edges, *, compile: bool = True) -> Fetch:
    return _collect(graph.run(container_programs.Routes(_start(edges)), compile=compile))


def filtered_hops(graph: shoal.Graph, edges: Edges, *, compile: bool = True) -> Fetch:
    program = container_programs.FilteredHops(_start(edges), FOLLOWED_RELATIONS)
    return _collect(graph.run(program, compile=compile))


few_dict_labels = partial(dict_labels, rounds=FEW_LABEL_ROUNDS)
interpreted_few_dict_labels = partial(few_dict_labels, compile=False)
interpreted_set_triangles = partial(set_triangles, compile=False)
interpreted_carried_paths = partial(carried_paths, compile=False)
interpreted_filtered_hops = partial(filtered_hops, compile=False)


def components(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.components())


def bfs(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.bfs(_start(edges)))


def shortest_paths(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.shortest_paths(_start(edges)))


def triangles(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.triangles())


def label_propagation(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.label_propagation(iterations=LABEL_ROUNDS))


def unweighted(edges: Edges) -> shoal.Graph:
    return shoal.read_graph(edges.file, directed=False, weight=False)


def communities(graph: shoal.Graph, edges: Edges) -> Fetch:
    found = graph.communities().to_arrow()
    return lambda: modularity_of(edges, found["community"])


def thresholds(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.components(thresholds=THRESHOLDS))


def thresholds_by_subgraphs(graph: shoal.Graph, edges: Edges) -> Fetch:
    found = [graph.subgraph(f"weight >= {it}").components().to_arrow() for it in THRESHOLDS]
    return lambda: pa.table(
        [found[0]["id"], *(it["component"] for it in found)], ["id", *map(str, THRESHOLDS)]
    )


def strong_components(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.strong_components())


def core_numbers(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.core_numbers())


def forest(graph: shoal.Graph, edges: Edges) -> Fetch:
    found = graph.minimum_spanning_forest().edges.to_arrow()
    return lambda: one_number("weight", found["weight"].to_numpy().sum())


def routes(graph: shoal.Graph, edges: Edges) -> Fetch:
    found = graph.shortest_paths(_start(edges), predecessor=True).to_arrow()
    return lambda: found.drop_columns("predecessor")


def hits(graph: shoal.Graph, edges: Edges) -> Fetch:
    found = graph.hits().to_arrow()
    return lambda: beside_the_largest(edges.ids, found["authority"])


def betweenness(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.betweenness())


def sampled_betweenness(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.betweenness(samples=SAMPLES))


def harmonic(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.harmonic_centrality(exact=True))


def diameter(graph: shoal.Graph, edges: Edges) -> Fetch:
    """This many registers have about the error of NetworKit's 64 sketches."""
    return partial(one_number, "hops", graph.effective_diameter(registers=128))


def walks(graph: shoal.Graph, edges: Edges) -> Fetch:
    visits = graph.random_walks(WALK_STEPS).to_arrow()["id"]
    return lambda: steps_along_edges(edges, edges.ids.searchsorted(visits).reshape(-1, WALK_STEPS + 1))


def bridges(graph: shoal.Graph, edges: Edges) -> Fetch:
    found = graph.bridges().to_arrow()
    return lambda: sorted_pairs(np.column_stack([found["source"], found["target"]]))


def articulation_points(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.articulation_points())


def hierarchy(graph: shoal.Graph, edges: Edges) -> Fetch:
    with warnings.catch_warnings(action="ignore", category=shoal.ShoalWarning):  # of oversized communities
        found = graph.communities(max_size=MAX_SIZE).to_arrow()
    return lambda: quality_of_levels(edges, pc.list_element(found["levels"], 0), found["community"])


def eigenvector(graph: shoal.Graph, edges: Edges) -> Fetch:
    found = graph.eigenvector_centrality().to_arrow()
    return lambda: beside_the_largest(edges.ids, found["eigenvector"])


def closeness(graph: shoal.Graph, edges: Edges) -> Fetch:
    return _collect(graph.closeness_centrality())


def jaccard(graph: shoal.Graph, edges: Edges) -> Fetch:
    found = graph.similarity(top=questions.MOST_SIMILAR).to_arrow()
    return lambda: found


def fastrp(graph: shoal.Graph, edges: Edges) -> Fetch:
    found = graph.embeddings(questions.DIMENSIONS).to_arrow()["embedding"]
    return lambda: questions.projected(edges, pc.list_flatten(found).to_numpy().reshape(len(found), -1))


def personalized(graph: shoal.Graph, edges: Edges) -> Fetch:
    starts = edges.ids[questions.starts(edges)].tolist()
    found = graph.personalized_pagerank(starts, top=questions.TOP_RANKS, damping=DAMPING).to_arrow()

    def fetch() -> pa.Table:
        each = found.group_by("start").aggregate([("id", "list"), ("rank", "list")]).sort_by("start")
        vertices = map(edges.ids.searchsorted, each["id_list"].to_pylist())
        return questions.top_ranks(edges, zip(vertices, each["rank_list"].to_numpy(), strict=True))

    return fetch


def count_triangles(graph: shoal.Graph, edges: Edges) -> Fetch:
    return questions.counted(graph.find("(a)-[]->(b)-[]->(c)-[]->(a)").count())


def count_squares(graph: shoal.Graph, edges: Edges) -> Fetch:
    return questions.counted(graph.find("(a)-[]->(b)-[]->(c)-[]->(d)-[]->(a)").count())


def passed_on(graph: shoal.Graph, edges: Edges) -> Fetch:
    graph.find("(a)-[x]->(b)-[y]->(c)", where=questions.PASSED_ON).write(file := questions.new_file())
    return questions.matches_in(file)


def large_chains(graph: shoal.Graph, edges: Edges) -> Fetch:
    chains = graph.find("(a)-[x]->(b)-[y]->(c)-[z]->(d)", where=questions.LARGE_CHAIN)
    chains.write(file := questions.new_file())
    return questions.matches_in(file)


def timed_cycles(graph: shoal.Graph, edges: Edges) -> Fetch:
    found = graph.cycles(questions.LONGEST_CYCLE, increasing="time", within=timedelta(days=1)).to_arrow()

    def fetch() -> pa.Table:
        rows = shoal.table(found).select("vertices", times="[edge.time FOR edge IN edges]")
        return questions.cycles_in(*rows.to_arrow().columns)

    return fetch


def two_hops(graph: shoal.Graph, edges: Edges) -> Fetch:
    found = graph.neighborhoods(edges.ids[questions.starts(edges)].tolist(), 2).to_arrow()
    return lambda: (
        found.group_by("start")
        .aggregate([("id", "count"), ("id", "sum")])
        .sort_by("start")
        .select(["start", "id_count", "id_sum"])
    )


def _between_pairs(graph: shoal.Graph, edges: Edges, count: int) -> Fetch:
    pairs = edges.ids[questions.pairs(edges, count)].tolist()
    found = [graph.route(start, target).to_arrow() for start, target in pairs]
    return lambda: questions.lengths(
        path["distance"][-1].as_py() if len(path) else math.inf for path in found
    )


fewest_hops = partial(_between_pairs, count=questions.SOCIAL_PAIRS)
lightest_routes = partial(_between_pairs, count=questions.ROAD_PAIRS)


def read(path: Path, edges: Edges) -> Fetch:
    return _collect(shoal.read_graph(path).run(programs.CountEdges(), compile=True))


def read_and_bfs(path: Path, edges: Edges) -> Fetch:
    return bfs(shoal.read_graph(path), edges)


def local(dataset: Dataset) -> shoal.Engine:
    return _entered(shoal.Engine())


def in_256mb(dataset: Dataset) -> shoal.Engine:
    return _entered(shoal.Engine(memory="256MB"))


def on_ray(dataset: Dataset) -> shoal.Engine:
    demand_isolation()
    return _entered(shoal.Engine(cluster="auto"))


def join(engine: shoal.Engine, dataset: Dataset, output: Path) -> Fetch:
    joined = shoal.read(dataset.table("lines")).join(shoal.read(dataset.table("orders")), on="order_key")
    return grouped(
        joined.group_by("day").agg(revenue="sum(price * (1 - discount))", lines="count(*)").to_arrow()
    )


def sort(engine: shoal.Engine, dataset: Dataset, output: Path) -> Fetch:
    shoal.read(dataset.table("records")).sort("key").write(f"{output}/", format="parquet")
    return written(output)


def sort_to_file(engine: shoal.Engine, dataset: Dataset, output: Path) -> Fetch:
    output.mkdir()
    shoal.read(dataset.table("records")).sort("key").write(output / "sorted.parquet")
    return written(output)


def function(engine: shoal.Engine, dataset: Dataset, output: Path) -> Fetch:
    posts = shoal.read(dataset.table("posts"))
    measured = posts.map_partitions(lambda batches: map(measure, batches), schema=MEASURED, stream=True)
    return grouped(measured.group_by("city").agg(distance="sum(distance)", words="sum(words)").to_arrow())


def many_tasks(engine: shoal.Engine, dataset: Dataset, output: Path) -> Fetch:
    futures = list(map(shoal.task(no_op), dataset.arguments()))
    return returned([future.result() for future in futures])


def single_tasks(engine: shoal.Engine, dataset: Dataset, output: Path) -> Fetch:
    task = shoal.task(no_op)
    return returned([task(number).result() for number in dataset.arguments()])


def _entered(engine: shoal.Engine) -> shoal.Engine:
    """A session lasts as long as its process."""
    return engine.__enter__()


def _start(edges: Edges) -> int:
    return int(edges.ids[edges.start])


def _counted(result: shoal.Result) -> Fetch:
    table = result.to_arrow().replace_schema_metadata({"updates": str(result.counters["updates"])})
    return lambda: table


def _collect(result: shoal.Result) -> Fetch:
    table = result.to_arrow()
    return lambda: table
