"""What only a cluster has: addresses, placement and machines that die."""

import gc
import socket
import sys

import numpy as np
import pyarrow as pa
import pytest
from clusters import NODE_CPUS, NODE_MEMORY, NODE_STORE, this_node
from processes import note, notes, run_script, until

from shoal import Engine
from shoal.errors import ClusterError, InputError
from shoal.runtime.machine import usable_memory
from shoal.runtime.scheduler.tasks import current_tasks

LARGE = 50_000  # numbers; Ray leaves an array of so many on the machine that made it


@pytest.fixture
def tasks(ray_cluster):
    with Engine(cluster=ray_cluster.address):
        yield current_tasks()


def connect(address):
    with Engine(cluster=address):
        return current_tasks()


def test_without_ray_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ClusterError, match=r"pip install '.\[ray\]'"):
        connect("auto")


@pytest.mark.parametrize("address", ["local", "ray://127.0.0.1:1", "127.0.0.1", "127.0.0.1:99999"])
def test_only_an_address_is_taken(isolated, address):
    with pytest.raises(InputError, match="HOST:PORT"):
        connect(address)


def test_an_address_that_does_not_answer(isolated, monkeypatch):
    monkeypatch.setattr("ray.is_initialized", lambda: False)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(ClusterError, match=f"no Ray cluster answers at {address}"):
            connect(address)
        monkeypatch.setenv("RAY_ADDRESS", address)
        with pytest.raises(ClusterError, match=f"no Ray cluster answers at {address}"):
            connect("auto")
    monkeypatch.setenv("RAY_ADDRESS", "local")
    with pytest.raises(InputError, match="HOST:PORT"):
        connect("auto")


def test_a_port_that_is_not_rays(isolated, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "unheard")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        script = f"""
            from shoal.runtime.ray import connection
            connection._JOIN_SECONDS = 0.5
            for _ in range(2):
                try:
                    connection.connect("127.0.0.1:{silent.getsockname()[1]}")
                except connection.ClusterError as error:
                    print(error)
            """
        first, *_, second = run_script(tmp_path, script).splitlines()
    assert "no reply in 0.5 seconds" in first
    assert "earlier attempt" in second


def test_a_process_joins_one_cluster(tasks):
    assert connect("auto").slots == tasks.slots == 2 * NODE_CPUS
    with pytest.raises(ClusterError, match="has joined the cluster at"):
        connect("127.0.0.1:1")


def test_libraries_must_agree(ray_cluster, monkeypatch):
    from shoal.runtime.ray import executor

    older = tuple("pyarrow 1.0" if name.startswith("pyarrow") else name for name in executor.versions())
    monkeypatch.setattr(executor, "versions", lambda: older)
    with pytest.raises(ClusterError, match=f"has pyarrow {pa.__version__}, but the driver has pyarrow 1.0$"):
        connect(ray_cluster.address).submit(int)[0].result()


def test_a_task_runs_beside_its_input_and_reads_it_in_place(tasks, tmp_path):
    import ray

    def make():
        note(tmp_path / "nodes", this_node())
        until(lambda: len(set(notes(tmp_path / "nodes"))) == 2)
        return this_node(), pa.py_buffer(np.ones(20 * LARGE))

    def inspect(nested):
        maker, buffer = nested[0]
        with open("/proc/self/maps") as maps:
            shared = [line.split()[0].split("-") for line in maps if "plasma" in line]
        return maker == this_node(), any(int(a, 16) <= buffer.address < int(b, 16) for a, b in shared)

    made = [tasks.submit(make)[0] for _ in range(tasks.slots)]
    tasks.wait(made)
    verdicts = [tasks.submit(inspect, [ref])[0].result() for ref in made]
    assert verdicts == [(True, True)] * len(made)
    places = ray.experimental.get_object_locations([ref.value.ref for ref in made])
    assert all(this_node() not in place["node_ids"] for place in places.values())


def test_native_threads_follow_the_tasks_cpus(tasks):
    def threads():
        import os

        return pa.cpu_count(), int(os.environ["OMP_NUM_THREADS"])

    for cpus in (1, 2, 1):
        assert tasks.submit(threads, cpus=cpus)[0].result() == (cpus, cpus)


def test_refs_pass_between_this_machine_and_the_cluster(tasks):
    with Engine(cluster=""):
        [here] = current_tasks().submit(np.arange, LARGE)
        [there] = tasks.submit(np.negative, here)
        assert current_tasks().submit(np.sum, there)[0].result() == -sum(range(LARGE))


def test_the_default_budget_leaves_room_on_a_node_that_offers_all_its_memory(cluster_nodes):
    from shoal.runtime.engine import current_engine
    from shoal.runtime.group.driver import current_group

    gc.collect()  # while an earlier graph is held, a new node gets no worker
    whole = usable_memory()
    cluster_nodes.add(memory=whole)
    with Engine(cluster=cluster_nodes.address, workers=1):
        *others, budget = sorted(current_group().evaluate(lambda: current_engine().memory))
    assert others == [min(NODE_MEMORY, budget)] * 2
    assert whole / 2 < budget + NODE_STORE < 0.85 * whole
    with Engine(cluster=cluster_nodes.address):
        assert current_tasks().submit(int, memory=whole)[0].result() == 0


def test_a_node_dies_in_mid_shuffle(cluster_nodes, tasks, tmp_path):
    parts = 6

    def scan(part):
        note(tmp_path / "scans", this_node())
        return np.arange(parts * LARGE) + part

    def gather(part, pieces):
        if part == 0:
            note(tmp_path / "gathers", this_node())
            until((tmp_path / "killed").exists)
        return np.sum(pieces, axis=0)

    # The scans' Refs are dropped, so only lineage can bring their values back.
    pieces = [
        tasks.submit(np.split, *tasks.submit(scan, part), parts, outputs=parts) for part in range(parts)
    ]
    tasks.wait(ref for row in pieces for ref in row)
    sums = tasks.submit(gather, 0, [row[0] for row in pieces])
    [victim] = until(lambda: notes(tmp_path / "gathers"))
    cluster_nodes.kill(victim)
    (tmp_path / "killed").touch()
    sums += [tasks.submit(gather, part, [row[part] for row in pieces])[0] for part in range(1, parts)]
    expected = parts * np.arange(parts * LARGE) + sum(range(parts))
    assert np.array_equal(np.concatenate([ref.result() for ref in sums]), expected)
    assert len(notes(tmp_path / "scans")) > parts


def test_a_cluster_that_shrinks_to_one_cpu(cluster_nodes, tasks, monkeypatch):
    [kept] = tasks.submit(np.arange, LARGE)
    tasks.wait([kept])
    doomed = cluster_nodes.ids
    cluster_nodes.add(cpus=1)
    for node in doomed:
        cluster_nodes.kill(node, wait=True)
    assert kept.result().sum() == sum(range(LARGE))

    halves = tasks.submit(np.split, kept, 2, outputs=2)
    for _ in range(20):
        [whole] = tasks.submit(np.concatenate, [tasks.submit(np.add, half, 1)[0] for half in halves])
        halves = tasks.submit(np.split, whole, 2, outputs=2)
    assert halves[0].result()[0] == 20

    monkeypatch.setattr("shoal.runtime.ray.executor.PLACEMENT_SECONDS", 0.5)
    with pytest.raises(ClusterError, match=r"needs 2 CPUs .* no such machine"):
        tasks.submit(int, cpus=2)[0].result()
