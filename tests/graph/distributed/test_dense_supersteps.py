"""Workers that pull broadcasts as they compute, and that send only values when every vertex broadcasts."""

import pytest
from effort import examples
from graph.engine.test_broadcasts import Roots
from graphs import Setup, answers, samples, setups, stops, under, with_a_break
from hypothesis import given
from hypothesis import strategies as st

import shoal
from shoal.algorithms.generate import rmat
from shoal.graph.distributed.pregel import DistributedPregelRunner
from shoal.graph.tuning import Tuning


class Tides(shoal.VertexProgram[int, int]):
    """In each superstep one vertex in `sparseness[superstep]` broadcasts, so that all kinds can alternate."""

    combiner = sum

    def __init__(self, sparseness):
        self.sparseness = sparseness

    def initial(self, vertex):
        return vertex.index

    def compute(self, vertex, messages):
        vertex.value = (3 * vertex.value + sum(messages) + len(messages)) % 1009
        if vertex.superstep >= len(self.sparseness):
            vertex.vote_to_halt()
        elif vertex.value % self.sparseness[vertex.superstep] == 0:
            vertex.send_to_neighbors(vertex.value)
        elif vertex.value % 5 == 0:
            vertex.vote_to_halt()


@examples(60)
@given(
    sample=samples(),
    sparseness=st.lists(st.sampled_from([1, 1, 2, 7]), min_size=4, max_size=7),
    workers=st.integers(2, 4),
    setup=setups,
    stop=stops,
    later=setups,
)
def test_they_give_what_the_interpreter_gives(sample, sparseness, workers, setup, stop, later):
    with under(Setup(1, Tuning(pull_share=2.0))):
        expected = answers(sample.graph().run(Tides(sparseness), compile=False))

    def job():
        return sample.graph().run(Tides(sparseness), compile=True)

    assert answers(with_a_break(job, stop, setup._replace(workers=workers), later)) == expected


@pytest.mark.parametrize("directed", [True, False])
def test_a_checkpoint_changes_no_digit_of_an_aggregator(directed, monkeypatch):
    edges, setup = rmat(9).to_arrow(), Setup(2, Tuning(block_size=200, grain=50), 1 << 30, workers=3)
    begin, were_dense = DistributedPregelRunner._begin_dense, []
    monkeypatch.setattr(
        DistributedPregelRunner, "_begin_dense", lambda self: were_dense.append(dense := begin(self)) or dense
    )

    def job():
        return shoal.Graph(edges, directed=directed).run(Roots(), compile=True)

    with under(setup):
        plain = job()
    assert were_dense == [True] * 3 * 6
    stopped = with_a_break(job, 3, setup, setup)
    assert (answers(stopped), stopped.aggregates) == (answers(plain), plain.aggregates)
