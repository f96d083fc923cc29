"""Earliest arrival in a timetable, with a least time to change trains."""

import random
from dataclasses import dataclass
from datetime import datetime, timedelta

from literature.inputs import column

import shoal

MICROSECOND = timedelta(microseconds=1)


@dataclass
class EarliestArrival(shoal.VertexProgram[int | None, int]):
    """Times in columns arrive as microseconds."""

    start: shoal.VertexId
    change: timedelta
    combiner = min

    def initial(self, vertex):
        return None

    def compute(self, vertex, messages):
        arrival = 0 if vertex.id == self.start else min(messages, default=None)
        if arrival is not None and (vertex.value is None or arrival < vertex.value):
            vertex.value = arrival
            ready = arrival + int(self.change.total_seconds()) * 1_000_000
            for edge in vertex.edges:
                if edge.data.leaves >= ready and edge.data.cancelled is None:
                    edge.send(edge.data.arrives)
        vertex.vote_to_halt()


def check(compile):
    rng = random.Random(1)
    change, epoch = timedelta(minutes=10), datetime(1970, 1, 1)
    trains = []
    for number in range(120):
        source, target = rng.sample(range(30), 2)
        leaves = datetime(2024, 5, 1, 6) + timedelta(minutes=5 * number)
        arrives = leaves + timedelta(minutes=rng.randint(5, 60))
        cancelled = "strike" if rng.random() < 0.2 else None
        trains.append(dict(source=source, target=target, leaves=leaves, arrives=arrives, cancelled=cancelled))
    start = trains[0]["source"]
    want = {start: epoch}
    for train in trains:
        if (
            not train["cancelled"]
            and train["source"] in want
            and want[train["source"]] + change <= train["leaves"]
        ):
            want[train["target"]] = min(train["arrives"], want.get(train["target"], datetime.max))
    found = column(shoal.Graph(trains).run(EarliestArrival(start, change), compile=compile))
    assert {v: epoch + at * MICROSECOND for v, at in found.items() if at is not None} == want
