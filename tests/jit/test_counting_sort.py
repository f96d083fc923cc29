import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shoal.jit.counting_sort import sort_by_key

KEYS = st.integers(0, 255) | st.integers(0, 3)


@given(st.lists(KEYS), st.sampled_from([np.uint8, np.uint16, np.uint32, np.int64]))
def test_the_order_is_that_of_a_stable_sort(listed, dtype):
    keys = np.array(listed, dtype)
    order, starts = sort_by_key(keys, 256)
    assert order.tolist() == np.argsort(keys, kind="stable").tolist()
    assert starts.tolist() == np.searchsorted(keys[order], np.arange(257)).tolist()


@given(st.lists(st.tuples(KEYS, KEYS)))
def test_a_position_is_listed_once_under_each_of_its_keys(pairs):
    keys, more = np.array(pairs, np.uint16).reshape(-1, 2).T.copy()
    order, starts = sort_by_key(keys, 256, more)
    expected = [[position for position, pair in enumerate(pairs) if key in pair] for key in range(256)]
    assert [positions.tolist() for positions in np.split(order, starts[1:-1])] == expected
