"""A node is cut off in mid-run, and lives on. Too slow for CI, and it needs root: `make test-on-ray`."""

import pyarrow as pa
import pyarrow.csv
import pytest
from graphs import Setup, Tuning, answers, under
from mixing import Mix, random_edges
from processes import until
from ray_start import HEAD, ip

import shoal
from shoal.runtime.events import RECOVERING, RESUMING, listening
from shoal.runtime.scheduler.tasks import current_tasks


@pytest.fixture(scope="module")
def cluster(ray_start):
    """Each test cuts off one of its nodes. They share it, since Ray reads one token in a process."""
    import ray

    with ray_start() as cluster:
        cluster.separate_nodes(3)
        cluster.patch.delenv("SHOAL_CLUSTER")
        cluster.patch.delenv("SHOAL_MACHINES")
        ray.init(cluster.address, _node_ip_address=HEAD)
        until(lambda: ray.cluster_resources().get("CPU") == 3)
        yield cluster
        ray.shutdown()


def test_the_other_nodes_go_on_from_the_checkpoint(cluster, tmp_path):
    pa.csv.write_csv(random_edges(40_000), edges := tmp_path / "edges.csv")
    expected, heard = answers(shoal.read_graph(edges).run(Mix())), []

    def hear(progress):
        heard.append(progress[:2])
        if heard.count(("running", 4)) == 1 and heard[-1] == ("running", 4):
            ip("link set wire1 down")

    setup = Setup(1, Tuning(partition_size=1000, checkpoint_spacing=0))
    places = {"cluster": cluster.address, "scratch": cluster.folder, "checkpoints": tmp_path / "kept"}
    with under(setup, **places), listening(hear):
        shoal.read_graph(edges).run(Mix()).write(tmp_path / "out.parquet")
    assert answers(shoal.read(tmp_path / "out.parquet")) == expected
    assert (RECOVERING, 1) in heard
    assert [done for stage, done in heard if stage == RESUMING] in ([3], [4])


def test_a_task_that_was_running_on_the_node_runs_elsewhere(cluster, tmp_path):
    def hold(number):
        import time

        (tmp_path / f"started-{number}").touch()
        while not (tmp_path / "cut").exists():
            time.sleep(0.1)
        return number

    with shoal.Engine(cluster=cluster.address):
        tasks = current_tasks()
        numbers = list(range(tasks.slots))
        held = [tasks.submit(hold, number)[0] for number in numbers]
        until(lambda: len(list(tmp_path.glob("started-*"))) == len(numbers))
        ip("link set wire2 down")
        (tmp_path / "cut").touch()
        assert [ref.result() for ref in held] == numbers
