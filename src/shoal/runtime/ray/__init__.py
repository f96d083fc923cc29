"""Tasks and groups on a Ray cluster. Nothing outside this package imports Ray."""

from importlib.util import find_spec

from shoal.errors import ClusterError
from shoal.runtime.engine import Engine
from shoal.runtime.group.workers import WorkerSet
from shoal.runtime.scheduler.scheduler import Executor


def executor_for(engine: Engine) -> Executor:
    _connect(engine)
    from shoal.runtime.ray.executor import RayExecutor

    return RayExecutor(engine)


def members_for(engine: Engine, is_patient: bool) -> WorkerSet:
    _connect(engine)
    from shoal.runtime.ray.actors import RayWorkers

    return RayWorkers(engine, is_patient)


def _connect(engine: Engine) -> None:
    if find_spec("ray") is None:
        raise ClusterError("a cluster needs Ray: in a checkout of Shoal, run pip install '.[ray]'")
    from shoal.runtime.ray.connection import connect

    connect(str(engine.cluster))
