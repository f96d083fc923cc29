"""Denoising of sensor readings, some missing: each becomes the median of its neighbourhood."""

import random
import statistics

import numpy as np
from literature.inputs import column, random_graph

import shoal


class MedianFilter(shoal.GASProgram[float | None, list[float]]):
    gather_edges = "all"
    scatter_edges = "none"

    def initial(self, vertex):
        return vertex.data.reading if vertex.data.reading is not None else None

    def gather(self, vertex, edge, neighbor):
        return [] if neighbor.value is None else [neighbor.value]

    def combiner(self, first, second):
        return first + second

    def apply(self, vertex, total):
        readings = list(total or [])
        if vertex.value is not None:
            readings.append(vertex.value)
        try:
            return statistics.median(readings)
        except statistics.StatisticsError:
            return None


def check(compile):
    g = random_graph(50, 70, directed=False)
    rng = random.Random(1)
    readings = [rng.uniform(10, 30) if rng.random() < 0.6 else None for _ in g]
    graph = shoal.Graph(list(g.edges), vertices={"id": list(g), "reading": readings}, directed=False)
    for v, value in column(graph.run(MedianFilter(), compile=compile)).items():
        near = [readings[u] for u in [v, *g[v]] if readings[u] is not None]
        assert value == (np.median(near) if near else None)
