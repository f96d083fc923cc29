"""A head with no CPU, under both versions of Ray's autoscaler, whose fake provider starts nodes here."""

import json
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from processes import run_script
from ray_start import PORT

from shoal import Engine
from shoal.errors import ClusterError, InputError, ShoalWarning

CONFIG = {
    "cluster_name": "fake",
    "max_workers": 3,
    "idle_timeout_minutes": 10,
    "upscaling_speed": 10,
    "provider": {
        # The type "fake_multinode" needs a file that Ray's wheels lack.
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "gcs_address": f"127.0.0.1:{PORT}",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "worker": {
            "resources": {"CPU": 2, "object_store_memory": 200_000_000},
            "node_config": {},
            "min_workers": 0,
            "max_workers": 3,
        },
    },
    **{name: {} for name in ("auth", "docker", "file_mounts")},
    **{f"{name}_commands": [] for name in ("initialization", "setup", "head_setup", "worker_setup")},
    **{f"{name}_start_ray_commands": [] for name in ("head", "worker")},
    "cluster_synced_files": [],
}

GROWING = """
    import json, os, ray, shoal
    from processes import until
    from ray.autoscaler.sdk import request_resources
    from ray.autoscaler.v2.sdk import get_cluster_resource_state
    from ray.experimental import internal_kv
    from shoal.runtime.events import listening

    def requests():
        state = get_cluster_resource_state(internal_kv.internal_kv_get_gcs_client())
        of_version_1 = internal_kv._internal_kv_get("autoscaler_resource_request")
        return of_version_1, [*state.cluster_resource_constraints]

    def machines():
        return sum("CPU" in node["Resources"] for node in ray.nodes())

    ray.init(os.environ["SHOAL_CLUSTER"])
    request_resources(bundles=[{"memory": 1}])  # another program's
    before, heard = requests(), []
    with listening(heard.append):
        assert shoal.read("numbers.csv").repartition(2).to_arrow().num_rows == 2
        assert machines() == 1
        os.environ["SHOAL_MACHINES"] = "2"
        assert shoal.Graph([(1, 2), (3, 4)]).components().to_arrow()["component"].to_pylist() == [1, 1, 3, 3]
    actors = lambda: [it for it in ray._private.state.actors().values() if it["State"] != "DEAD"]
    until(lambda: len(actors()) == len({it["Address"]["NodeID"] for it in actors()}) == 2)
    until(lambda: ray.available_resources().get("CPU") == 4)
    assert requests() == before and any(before)
    assert {("waiting for machines", 0, 1), ("waiting for machines", 1, 2)} <= {it[:3] for it in heard}
"""


@pytest.mark.parametrize("version", [1, 2])
def test_a_cluster_grows_from_no_cpu(ray_start, version, tmp_path, pytestconfig):
    from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID as HEAD

    config = CONFIG | {"provider": CONFIG["provider"] | {"head_node_id": HEAD}}
    (path := tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "numbers.csv").write_text("n\n1\n2\n")
    with ray_start() as cluster:
        cluster.head(
            f"--autoscaling-config={path}",
            AUTOSCALER_UPDATE_INTERVAL_S="1",
            RAY_FAKE_CLUSTER="1",
            RAY_enable_autoscaler_v2=str(version - 1),
            RAY_CLOUD_INSTANCE_ID=HEAD,
            RAY_NODE_TYPE_NAME=CONFIG["head_node_type"],
        )
        cluster.patch.setenv("PYTHONPATH", str(pytestconfig.rootpath / "tests" / "support"))
        run_script(tmp_path, GROWING)


@pytest.mark.parametrize("version", [1, 2])
def test_a_cluster_with_no_autoscaler(ray_start, version, tmp_path):
    script = """
        import shoal
        try:
            shoal.Graph([(1, 2)]).components()
        except shoal.ShoalError as error:
            print(error)
        """
    with ray_start() as cluster:
        cluster.head(RAY_enable_autoscaler_v2=str(version - 1), AUTOSCALER_UPDATE_INTERVAL_S="1")
        assert "has a CPU for the job, and it has no autoscaler" in run_script(tmp_path, script)


@pytest.fixture
def waiting(monkeypatch):
    """Waits by a simulated clock for machines that join at given times. Gives how many, and when."""
    from shoal.runtime.ray import autoscaling

    def wait(joining, **options):
        clock = SimpleNamespace(now=0)
        clock.monotonic, clock.sleep = lambda: clock.now, lambda _: setattr(clock, "now", clock.now + 1)
        limits = SimpleNamespace(machines=lambda: dict(enumerate(it for it in joining if it <= clock.now)))
        monkeypatch.setattr(autoscaling, "time", clock)
        monkeypatch.setattr(autoscaling, "_demanding", nullcontext)
        monkeypatch.setattr(
            autoscaling,
            "autoscaler",
            lambda: autoscaling.Autoscaler(True, sum(it > clock.now for it in joining)),
        )
        return len(autoscaling.await_machines(Engine(), limits, **options)), clock.now

    return wait


def test_a_graph_waits_for_the_machines_that_are_starting(waiting):
    assert waiting([200, 230, 280]) == (3, 280)
    assert waiting([200, 230, 280], takes_late_ones=True) == (1, 200)
    assert waiting([0, 30], after_loss=True) == (1, 0)
    assert waiting([0, 10, 5000]) == (2, 71)


def test_waiting_ends(waiting, monkeypatch):
    with pytest.raises(ClusterError, match="no autoscaler is starting one"):
        waiting([])
    with pytest.raises(ClusterError, match="did not join in 600 seconds"):
        waiting([5000])
    monkeypatch.setenv("SHOAL_MACHINES", "3")
    assert waiting([0, 300, 800]) == (3, 800)
    with pytest.warns(ShoalWarning, match="starts on 2 of the 3 machines"):
        assert waiting([0, 10]) == (2, 71)
    monkeypatch.setenv("SHOAL_MACHINES", "many")
    with pytest.raises(InputError, match="SHOAL_MACHINES must be a whole number"):
        waiting([0])
