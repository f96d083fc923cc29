"""A job for trials of recovery: its answer changes if any message or superstep is lost or repeated."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

import shoal

PRIME = 1_000_003
SUPERSTEPS = 8


@dataclass
class Mix(shoal.VertexProgram[int, int]):
    supersteps: int = SUPERSTEPS
    aggregators = {"total": shoal.Sum(int)}

    def initial(self, vertex):
        return vertex.index

    def compute(self, vertex, messages):
        value = vertex.value + vertex.aggregated("total")
        for message in messages:
            value = (31 * value + message) % PRIME
        vertex.value = value % PRIME
        vertex.aggregate("total", vertex.value)
        if vertex.superstep < self.supersteps:
            vertex.send_to_neighbors(vertex.value)
        else:
            vertex.vote_to_halt()


def random_edges(count, seed=0):
    ends = np.random.default_rng(seed).integers(0, count // 4, (2, count)) * 7
    return pa.table({"source": ends[0], "target": ends[1]})
