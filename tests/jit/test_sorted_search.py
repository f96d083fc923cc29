import bisect
from itertools import combinations_with_replacement

import numpy as np
import pytest

from shoal.jit import sorted_search
from shoal.jit.kernel import generic_kernel


@generic_kernel
def both(items, low, high, wanted):
    return sorted_search.bisect(items, low, high, wanted), sorted_search.gallop(items, low, high, wanted)


@pytest.mark.parametrize("function", [both, both.py_func], ids=["compiled", "interpreted"])
def test_every_range_agrees_with_the_standard_library(function):
    items = np.sort(np.random.default_rng(0).integers(1, 12, 20)).astype(np.uint32)
    for low, high in combinations_with_replacement(range(len(items) + 1), 2):
        for wanted in range(13):
            assert function(items, low, high, wanted) == (bisect.bisect_left(items, wanted, low, high),) * 2
