"""A network namespace with only loopback, and a Ray cluster in it.

Ray, Spark and Dask open ports and reach for other hosts by default, so none starts anywhere else.
"""

import os
import secrets
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

from shoal.runtime.machine import usable_memory

NODES = 2


def isolate() -> None:
    """Start this command again inside a namespace, unless it is in one."""
    if _isolated():
        return
    if not (shutil.which("unshare") and shutil.which("ip")):
        sys.exit("error: these rows run in a network namespace, which needs Linux's unshare and ip")
    # Checked there, because an interface that every namespace has would start the command without end.
    script = '[ "$(ip -o link | wc -l)" = 1 ] && ip link set lo up && exec "$@"; echo "$0" >&2; exit 1'
    failure = "error: cannot make a network namespace that has only loopback"
    options = ["--net", *(["--map-root-user"] if os.getuid() else [])]
    os.execvp(
        "unshare", ["unshare", *options, "sh", "-c", script, failure, sys.executable, *sys.orig_argv[1:]]
    )


def demand_isolation() -> None:
    if not _isolated():
        raise ChildProcessError("Ray, Spark and Dask start only in a network namespace with just loopback")


def _isolated() -> bool:
    return [name for _, name in socket.if_nameindex()] == ["lo"]


@contextmanager
def ray_cluster(*, pinned: bool = False) -> Iterator[None]:
    """A head that runs no tasks, and nodes of one CPU. Processes started meanwhile find it by RAY_ADDRESS.

    If `pinned`, each node's processes keep to a core of their own.
    """
    demand_isolation()
    # Under /tmp, since the names of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as folder:
        settings = {
            "RAY_TMPDIR": folder,
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            # Ray then takes loopback for this machine's address.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        with patch.dict(os.environ, settings), _nodes(pinned) as address:
            os.environ["RAY_ADDRESS"] = address
            yield


@contextmanager
def _nodes(pinned: bool) -> Iterator[str]:
    import ray
    from ray.cluster_utils import Cluster

    share = usable_memory() * 8 // 10 // NODES
    cluster = Cluster()
    try:
        cluster.add_node(
            node_ip_address="127.0.0.1",
            num_cpus=0,
            memory=0,
            object_store_memory=2**28,
            include_dashboard=False,
            # Or each contender's turn would end the other's warm workers.
            _system_config={"kill_idle_workers_interval_ms": 0},
        )
        for node in range(NODES):
            with on_core(_node_cores()[node]) if pinned else nullcontext():
                cluster.add_node(
                    node_ip_address="127.0.0.1",
                    num_cpus=1,
                    memory=share * 6 // 10,
                    object_store_memory=share * 4 // 10,
                )
        yield cluster.address
    finally:
        ray.shutdown()
        cluster.shutdown()


def _node_cores() -> list[int]:
    if len(cores := sorted(os.sched_getaffinity(0))) < NODES:
        raise ChildProcessError(f"{NODES} nodes need a core each")
    return cores


@contextmanager
def on_core(core: int) -> Iterator[None]:
    """Processes that the block starts keep to this core, and so do their children."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
