"""A real Ray cluster, in a network namespace that has only loopback.

A Ray head contacts cloud metadata addresses when it starts, so no test starts one anywhere else.
"""

import ctypes
import fcntl
import os
import secrets
import shutil
import signal
import socket
import struct
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import tripwire

from shoal import Engine

# Ray then takes loopback for this machine's address, and does not look for a route to a public one.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

NODE_CPUS = 2
NODE_MEMORY = 2 * 2**30
NODE_STORE = 400 * 2**20

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_exposure = pytest.StashKey[str | None]()


def _enter_loopback_namespace():
    """Returns why it cannot be done, or None. Threads and processes that start later are inside too."""
    if sys.platform != "linux":
        return "network namespaces need Linux"
    if [name for _, name in socket.if_nameindex()] == ["lo"]:
        return None
    unshare = ctypes.CDLL(None, use_errno=True).unshare
    user, group = os.getuid(), os.getgid()
    if unshare(_CLONE_NEWNET | (_CLONE_NEWUSER if user else 0)):
        return f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}"
    try:
        if user:
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
            Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        with socket.socket() as handle:
            fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    except OSError as error:
        return f"cannot set up a network namespace: {error}"
    return None


def pytest_configure(config):
    config.stash[_exposure] = _enter_loopback_namespace()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One xdist worker takes all tests that need the cluster, so that it starts once."""
    for item in items:
        place = item.callspec.params.get("place") if hasattr(item, "callspec") else None
        if place == "ray" or {"ray_cluster", "ray_start"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("ray"))


@pytest.fixture(scope="session")
def isolated(pytestconfig):
    if reason := pytestconfig.stash[_exposure]:
        pytest.skip(reason)


class RayCluster:
    """A head, where the driver is, and the nodes that run all tasks."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._nodes = {}
        self.address = cluster.address

    @property
    def ids(self):
        """Of the living nodes, as `this_node` gives them inside a task."""
        return list(self._nodes)

    def add(self, cpus=NODE_CPUS, memory=NODE_MEMORY):
        node = self._cluster.add_node(
            node_ip_address="127.0.0.1", num_cpus=cpus, memory=memory, object_store_memory=NODE_STORE
        )
        self._nodes[node.node_id] = node
        return node.node_id

    def kill(self, node_id=None, *, wait=False):
        """End a node as a power cut would. With `wait`, return only once Ray has noticed."""
        node_id = node_id or self.ids[0]
        workers = self.workers(node_id)
        self._cluster.remove_node(self._nodes.pop(node_id), allow_graceful=False)
        _kill_all(workers)  # they would outlive it for a moment
        while wait and node_id in self._cluster.global_state._live_node_ids():
            time.sleep(0.05)

    def workers(self, node_id=None):
        """The ids of the processes that hold graphs, on one node or on all."""
        actors = self._cluster.global_state.actor_table(None).values()
        living = (it for it in actors if it["State"] == "ALIVE")
        return [it["Pid"] for it in living if node_id in (None, it["Address"]["NodeID"])]

    def kill_workers(self, node_id):
        """Much cheaper than killing the node, and the same loss to a graph."""
        _kill_all(self.workers(node_id))

    def restore(self):
        for node_id, node in list(self._nodes.items()):
            size = node._ray_params.num_cpus, node._ray_params.memory
            if size != (NODE_CPUS, NODE_MEMORY) or len(self._nodes) > 2:
                self.kill(node_id)
        while len(self._nodes) < 2:
            self.add()
        self._cluster.wait_for_nodes()


def _kill_all(processes):
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)


def this_node():
    import ray

    return ray.get_runtime_context().get_node_id()


@contextmanager
def _running_cluster():
    import ray
    from ray.cluster_utils import Cluster

    quick_to_notice = {
        "health_check_initial_delay_ms": 0,
        "health_check_period_ms": 200,
        "health_check_failure_threshold": 5,
    }
    # Ray's workers are nice by default, so they would get almost no CPU beside the other tests.
    prompt = {"worker_niceness": 0}
    cluster = Cluster()
    try:
        cluster.add_node(
            node_ip_address="127.0.0.1",
            num_cpus=0,
            object_store_memory=400 * 2**20,
            include_dashboard=False,
            no_monitor=True,  # the autoscaler
            _system_config=quick_to_notice | prompt | {"preload_python_modules": ["tripwire"]},
        )
        yield cluster
    finally:
        ray.shutdown()
        for node in reversed(cluster.list_all_nodes()):
            cluster.remove_node(node, allow_graceful=False)
        cluster.shutdown()


@pytest.fixture(scope="session")
def ray_cluster(isolated):
    """Use it as `Engine(cluster=ray_cluster.address)`."""
    # Not tmp_path, which is too long for the names of Ray's sockets.
    with (
        tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))  # or Ray would write one in the home folder
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.delenv("RAY_ADDRESS", raising=False)
        # The workers can import this one module of the tests. The others must reach them by value.
        (wires := Path(folder, "tripwire")).mkdir()
        shutil.copy(tripwire.__file__, wires)
        patch.setenv("PYTHONPATH", str(wires), prepend=os.pathsep)
        patch.setenv(tripwire.FOLDER, str(wires))
        with _running_cluster() as cluster:
            shared = RayCluster(cluster)
            shared.restore()
            yield shared


@pytest.fixture
def cluster_nodes(ray_cluster):
    """The cluster, for a test that kills or adds nodes. It has its usual two again afterwards."""
    yield ray_cluster
    ray_cluster.restore()


@pytest.fixture(params=["local", "ray"])
def place(request, monkeypatch):
    """Runs the test under an Engine in each place. Engines and commands that it starts are there too."""
    if request.param == "ray":
        monkeypatch.setenv("SHOAL_CLUSTER", request.getfixturevalue("ray_cluster").address)
    with Engine(workers=NODE_CPUS if request.param == "local" else None):
        yield request.param
