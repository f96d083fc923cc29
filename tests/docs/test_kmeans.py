"""The k-means example agrees with SciPy's Lloyd iterations."""

import runpy
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from scipy.cluster.vq import kmeans2

import shoal

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "kmeans.py")


@pytest.fixture
def points():
    random = np.random.default_rng(4)
    return random.normal(size=(600, 2)) + random.choice([0, 4], size=(600, 2))


def table_of(points):
    return pa.table({"x": points[:, 0], "y": points[:, 1]})


def test_it_converges_where_scipy_does(place, points):
    table = shoal.table(table_of(points)).repartition(3)
    centres, rounds = runpy.run_path(EXAMPLE)["kmeans"](table, points[:4]).result()

    def scipy_after(iterations):
        return kmeans2(points, points[:4].copy(), iterations, minit="matrix")[0]

    assert centres == pytest.approx(scipy_after(100))
    # The last round only finds that nothing moves.
    assert centres == pytest.approx(scipy_after(rounds - 1))
    assert centres != pytest.approx(scipy_after(rounds - 2))
