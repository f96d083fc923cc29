"""Whole programs: signals, forks and commands."""

import os
import signal
import subprocess
import sys

import pytest
from processes import PATIENCE, alive, notes, run_script, start_script, until

STUCK = """
    import os, subprocess
    from shoal.runtime.scheduler.tasks import current_tasks

    def stuck():
        program = subprocess.Popen(["sleep", "900"])
        with open("pids", "a") as file:
            file.write(f"{os.getpid()} {program.pid} ")
        program.wait()

    try:
        current_tasks().wait([current_tasks().submit(stuck, python=True)[0] for _ in range(6)])
    except KeyboardInterrupt:
        print("interrupted, then", current_tasks().submit(int, "7", python=True)[0].result())
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_a_stopped_driver_leaves_no_processes(place, tmp_path, number):
    with start_script(tmp_path, STUCK) as driver:
        until(lambda: notes(tmp_path / "pids"))
        os.killpg(driver.pid, number)
        printed, errors = driver.communicate(timeout=PATIENCE)
    if number == signal.SIGINT:
        assert (printed, errors, driver.returncode) == ("interrupted, then 7\n", "", 0)
    until(lambda: not any(map(alive, notes(tmp_path / "pids"))))


def test_a_job_in_a_forked_child(place, tmp_path):
    printed = run_script(
        tmp_path,
        """
        import os, signal, sys
        from shoal import Engine
        from shoal.errors import ClusterError
        from shoal.runtime.scheduler.tasks import current_tasks

        def job(number):
            [half] = current_tasks().submit(lambda: number / 2, python=True)
            return current_tasks().submit(int, half)[0].result()

        print(job(2), flush=True)
        if child := os.fork():
            print(os.waitpid(child, 0)[1], job(8))
        else:
            signal.alarm(60)
            try:
                print(job(4))
            except ClusterError as error:
                print("forked" in str(error))
            with Engine(cluster=""):
                print(job(6), flush=True)
            os._exit(0)
        """,
    )
    assert printed.split() == ["1", "2" if place == "local" else "True", "3", "0", "4"]


def test_a_graph_command_takes_the_flags_and_runs_on_the_driver(ray_cluster, tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\n1,2\n3,4\n")
    flags = ["--cluster", ray_cluster.address, "--checkpoints", "kept"]
    command = [sys.executable, "-m", "shoal", "components", "edges.csv", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.split()[1:] == ["1,1", "2,1", "3,3", "4,3"]


HEAVY = """
    import sys, shoal

    def show(returned):
        names = ("duckdb", "numba", "numpy", "pyarrow", "pyarrow.compute")
        print("imported:", *(name for name in names if name in sys.modules))
        return returned
"""


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ("shoal.task(show)(1).result()", []),
        ("shoal.table({'n': [1]}).map_partitions(show).to_arrow()", ["numpy", "pyarrow"]),
        ("shoal.map_reduce('job.py', lambda *_: [(1, 1)], lambda *_: show([(1, 1)]))", ["numpy", "pyarrow"]),
    ],
    ids=["task", "map_partitions", "map_reduce"],
)
def test_a_worker_process_imports_only_what_its_task_uses(tmp_path, job, expected):
    assert run_script(tmp_path, f"{HEAVY}\n    {job}").split() == ["imported:", *expected]


def test_a_task_finds_the_drivers_arguments_and_can_use_its_managers(tmp_path):
    printed = run_script(
        tmp_path,
        """
        import multiprocessing, sys, shoal

        sys.argv.append("added")
        with multiprocessing.get_context("fork").Manager() as manager:
            shoal.task(lambda seen: seen.extend(sys.argv))(seen := manager.list()).result()
            print(*seen)
        """,
    )
    assert printed == "job.py added\n"


def test_a_worker_leaves_the_drivers_shared_memory_to_the_driver(tmp_path):
    """A tracker of the worker's own would remove the memory when the worker ended."""
    printed = run_script(
        tmp_path,
        """
        import shoal
        from multiprocessing import resource_tracker, shared_memory

        def peek(name):
            opened = shared_memory.SharedMemory(name)
            return opened.buf[0], resource_tracker._resource_tracker._pid

        made = shared_memory.SharedMemory(create=True, size=1)
        made.buf[0] = 7
        print(*shoal.task(peek)(made.name).result())
        made.unlink()
        """,
    )
    assert printed == "7 None\n"
