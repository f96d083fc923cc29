import pytest

from shoal.dataflow.execution.stages import tuning


@pytest.fixture
def staged(monkeypatch):
    """Call it to have plans cut into stages as on a cluster, with partitions of a few rows."""

    def apply(**settings):
        for name, value in {"always_staged": True, "least_bytes": 100, **settings}.items():
            monkeypatch.setattr(tuning, name, value)

    return apply
