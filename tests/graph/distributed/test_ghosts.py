import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shoal.graph.distributed.ghosts import number_ends


@st.composite
def arrivals(draw):
    """Few vertices get a bitmap, and many are sorted."""
    first = draw(st.sampled_from([0, 2**32 - 2000, 2**40]))
    everyone = range(first, first + draw(st.sampled_from([1, 5, 64, 130, 1000])))
    start, stop = sorted(draw(st.tuples(*[st.integers(everyone.start, everyone.stop)] * 2)))
    end = st.integers(everyone.start, everyone.stop - 1)
    pieces = draw(st.lists(st.lists(st.tuples(end, end), min_size=1, max_size=30), max_size=4))
    return pieces, range(start, stop), everyone


@given(arrivals())
def test_own_vertices_come_first_and_then_the_ghosts_in_order(arrived):
    pieces, own, everyone = arrived
    dtype = np.uint32 if everyone.stop < 2**32 else np.int64
    edges, ghosts = number_ends([[*np.array(piece, dtype).T.copy()] for piece in pieces], own, everyone)

    sent = [edge for piece in pieces for edge in piece]
    assert ghosts.tolist() == sorted({end for edge in sent for end in edge if end not in own})
    named = [*own, *ghosts.tolist()]
    ends = zip(edges.column("sources"), edges.column("targets"), strict=True)
    assert [(named[source], named[target]) for source, target in ends] == sent
