"""The nodes of a Ray cluster on this machine. Their workers run the interpreter that starts them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from multiprocessing.connection import Connection

from benchmarks.harness.isolation import demand_isolation

NODES = 2


def serve(connection: Connection) -> None:
    """Send the cluster's address, and keep it running until the connection closes."""
    demand_isolation()
    with _nodes(*connection.recv()) as address, suppress(EOFError):
        connection.send(address)
        connection.recv()


@contextmanager
def _nodes(memory: int, pinned: bool) -> Iterator[str]:
    import ray
    from ray.cluster_utils import Cluster

    share = memory * 8 // 10 // NODES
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
