"""Clusters that are started as people start them, with `ray start`. Drivers run in processes of their own."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from processes import until

HEAD = "192.0.2.1"
PORT = 6390
_RAY = f"{sys.executable} -m ray.scripts.scripts start --block --object-store-memory=200000000"


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


class RayStart:
    def __init__(self, stack):
        self._stack = stack
        # Not tmp_path, which is too long for the names of Ray's sockets.
        self.folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True))
        self.patch = stack.enter_context(pytest.MonkeyPatch.context())
        self.patch.setenv("RAY_TMPDIR", self.folder)
        self.patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        self.patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        self.patch.setenv("RAY_worker_niceness", "0")
        self.patch.delenv("RAY_ADDRESS", raising=False)

    def head(self, options="", host="127.0.0.1", **variables):
        """It has no CPU."""
        self.address = f"{host}:{PORT}"
        self.patch.setenv("SHOAL_CLUSTER", self.address)
        head = f"{_RAY} --head --node-ip-address={host} --port={PORT} --num-cpus=0 --include-dashboard=false"
        self._start("sh", "-c", f"exec {head} {options}", env=os.environ | variables)
        until(lambda: Path(self.folder, "ray/ray_current_cluster").exists())

    def separate_nodes(self, count):
        """Each has a network namespace, joined to the head's by a bridge that leads nowhere else.

        `folder` is the same path on every node, and a file system of its own on each.
        """
        if os.getuid() or not shutil.which("ip"):
            pytest.skip("separate nodes need root and the command ip (iproute2)")
        self.patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "1")
        ip("link add nodes type bridge")
        self._stack.callback(ip, "link delete nodes")
        ip(f"address add {HEAD}/24 dev nodes")
        ip("link set nodes up")
        self.head(host=HEAD)
        for number in range(count):
            node = f"192.0.2.{number + 2}"
            steps = (
                f"mount -t tmpfs none {self.folder}",
                "until ip link set wire up 2>/dev/null; do sleep 0.1; done",
                f"ip link set lo up && ip address add {node}/24 dev wire",
                f"exec {_RAY} --address={self.address} --node-ip-address={node} --num-cpus=1",
            )
            pid = self._start("unshare", "--net", "--mount", "sh", "-c", " && ".join(steps))
            until(lambda pid=pid: os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/self/ns/net"))
            ip(f"link add wire{number} type veth peer name wire netns {pid}")
            self._stack.callback(ip, f"link delete wire{number}")
            ip(f"link set wire{number} master nodes up")
        self.patch.setenv("SHOAL_MACHINES", str(count))

    def _start(self, *command, **options):
        process = subprocess.Popen(command, start_new_session=True, stdout=subprocess.DEVNULL, **options)
        self._stack.callback(process.wait)
        self._stack.callback(os.killpg, process.pid, signal.SIGKILL)
        return process.pid


@pytest.fixture(scope="session")
def ray_start(isolated):
    """A context manager, whose end kills what it started."""

    @contextmanager
    def starting():
        with ExitStack() as stack:
            yield RayStart(stack)

    return starting
