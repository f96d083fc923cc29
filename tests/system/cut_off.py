"""A node is cut off in mid-run, and lives on. Too slow for CI, and it needs root: `make test-on-ray`.

Each node has a network namespace, joined to the tests' own by a bridge that leads nowhere else.
"""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pytest
from graphs import Setup, Tuning, answers, under
from mixing import Mix, random_edges
from processes import until

import shoal
from shoal.runtime.events import RECOVERING, RESUMING, listening

HEAD, NODES = "192.0.2.1", ["192.0.2.2", "192.0.2.3", "192.0.2.4"]
ADDRESS = f"{HEAD}:6379"
RAY = f"{Path(sys.executable).with_name('ray')} start --block --object-store-memory=200000000"


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


@pytest.fixture
def scratch(isolated, monkeypatch):
    """The same path on every node, and a file system of its own on each."""
    import ray

    def start(*command):
        process = subprocess.Popen(command, start_new_session=True, stdout=subprocess.DEVNULL)
        stack.callback(os.killpg, process.pid, signal.SIGKILL)
        return process.pid

    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True))
        monkeypatch.setenv("RAY_TMPDIR", folder)
        monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "1")
        ip("link add nodes type bridge")
        stack.callback(ip, "link delete nodes")
        ip(f"address add {HEAD}/24 dev nodes")
        ip("link set nodes up")
        head = f"{RAY} --head --node-ip-address={HEAD} --num-cpus=0 --include-dashboard=false"
        start("sh", "-c", f"exec {head}")
        until(lambda: list(Path(folder).glob("ray/session_latest/sockets/raylet*")))
        for number, node in enumerate(NODES):
            steps = (
                f"mount -t tmpfs none {folder}",
                "until ip link set wire up 2>/dev/null; do sleep 0.1; done",
                f"ip link set lo up && ip address add {node}/24 dev wire",
                f"exec {RAY} --address={ADDRESS} --node-ip-address={node} --num-cpus=1",
            )
            pid = start("unshare", "--net", "--mount", "sh", "-c", " && ".join(steps))
            until(lambda pid=pid: os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/self/ns/net"))
            ip(f"link add wire{number} type veth peer name wire netns {pid}")
            ip(f"link set wire{number} master nodes up")
        ray.init(ADDRESS, _node_ip_address=HEAD)
        stack.callback(ray.shutdown)
        until(lambda: ray.cluster_resources().get("CPU") == len(NODES))
        yield folder


def test_the_other_nodes_go_on_from_the_checkpoint(scratch, tmp_path):
    pa.csv.write_csv(random_edges(40_000), edges := tmp_path / "edges.csv")
    expected, heard = answers(shoal.read_graph(edges).run(Mix())), []

    def hear(progress):
        heard.append(progress[:2])
        if heard.count(("running", 4)) == 1 and heard[-1] == ("running", 4):
            ip("link set wire1 down")

    setup = Setup(1, Tuning(partition_size=1000, checkpoint_spacing=0))
    with under(setup, cluster=ADDRESS, scratch=scratch, checkpoints=tmp_path / "kept"), listening(hear):
        shoal.read_graph(edges).run(Mix()).write(tmp_path / "out.parquet")
    assert answers(shoal.read(tmp_path / "out.parquet")) == expected
    assert (RECOVERING, 1) in heard
    assert [done for stage, done in heard if stage == RESUMING] in ([3], [4])
