"""Dynamic tasks give what the same functions give as plain recursion, here and on Ray."""

import gc
import os
import random
import signal
import sys
import threading
import tracemalloc
import zlib
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest
from clusters import this_node
from processes import alive, all_end, hang, note, notes, run_script, until

import shoal
from shoal.errors import CancelledError
from shoal.runtime.engine import current_engine

Pair = namedtuple("Pair", "left right")


@dataclass
class Box:
    contents: object


@shoal.task
def same(value):
    return value


@shoal.task
def add(a, b):
    return a + b


def random_program(seed, task, cached):
    """Mutual recursion whose shape depends on its values, with every way to pass and return a future."""

    @task
    def mix(*values, weights):
        return zlib.crc32(repr((values, weights)).encode()), values[0]

    @task
    def choose(n, found):
        return walk(n - 1 - found[0] % 2)

    @cached
    def walk(n):
        draw = random.Random(f"{seed} {n}").random()
        if n <= 0:
            return n
        if draw < 0.2:
            return walk(n - 1)
        if draw < 0.4:
            return [walk(n - 2), {"n": n, "rest": Pair(walk(n - 3), None)}]
        shared = walk(n - 2)
        mixed = mix(shared, [shared, (walk(n - 3),)], weights={"n": n})
        return choose(n, found=mixed) if draw < 0.7 else mixed

    return walk


@pytest.mark.parametrize("seed", range(6))
def test_random_programs_equal_plain_recursion(place, seed):
    expected = random_program(seed, lambda plain: plain, lambda plain: plain)(8)
    found = random_program(seed, shoal.task, shoal.task(cache=seed % 2 == 0))(8)
    assert isinstance(found, shoal.Future)
    assert repr(found.result()) == repr(expected)
    assert found.done()


def test_the_drivers_futures_arrive_as_values(place):
    one = same(1)
    with shoal.Engine(workers=1):
        two = add(one, b=one)
        two.result()
    assert same({"a": [one, (two,)], "b": Pair(two, 3)}).result() == {"a": [1, (2,)], "b": Pair(2, 3)}


def test_lambdas_methods_builtins_and_tasks_made_in_tasks(place):
    class Scale:
        factor = 3

        @shoal.task
        def times(self, x):
            return x * self.factor

    @shoal.task
    def outer(function, x):
        first = function(x)
        return shoal.task(lambda y: add(first, y * x))(Scale().times(x))

    assert outer(shoal.task(abs), -2).result() == 2 + 12


def test_arguments_and_closures_are_as_they_were_at_the_call(place):
    def calls():
        seen, step = [], 0
        scaled = shoal.task(lambda: step * 10)
        futures = []
        for step in range(3):
            seen.append(step)
            futures.append((same(seen), scaled()))
        return futures

    expected = [([0], 0), ([0, 1], 10), ([0, 1, 2], 20)]
    assert same(calls()).result() == shoal.task(calls)().result() == expected


def test_a_call_whose_future_is_dropped_still_counts(place, tmp_path):
    @shoal.task
    def parent(divisor):
        shoal.task(note)(tmp_path / "log")
        shoal.task(divmod)(1, divisor)
        return "done"

    assert parent(1).result() == "done"
    assert len(notes(tmp_path / "log")) == 1
    with pytest.raises(shoal.ProgramError, match="ZeroDivisionError"):
        parent(0).result()


def test_a_future_in_a_closure_stays_a_future(place):
    held = same(5)
    assert shoal.task(lambda: (isinstance(held, shoal.Future), held))().result() == (True, 5)
    assert shoal.task(lambda: held)().result() == 5


def test_large_arguments_reach_only_their_own_calls(place):
    @shoal.task
    def scatter(count):
        common = np.arange(50_000)
        return [shoal.task(np.dot)(common, np.full(50_000, n)) for n in range(count)]

    assert scatter(1).result() == [0]
    assert scatter(5).result() == [n * sum(range(50_000)) for n in range(5)]
    assert shoal.task(len)(bytes(10**6)).result() == 10**6


def test_bulk_values_stay_off_the_driver(ray_cluster, monkeypatch):
    from shoal.runtime.ray.objects import Object

    fetched, fetch = [], Object.fetch
    monkeypatch.setattr(Object, "fetch", lambda self: fetched.append(self.size) or fetch(self))

    @shoal.task(cache=True)
    def halve(values):
        if len(values) <= 500_000:
            return values * 2
        middle = len(values) // 2
        return shoal.task(np.concatenate)([halve(values[:middle]), halve(values[middle:])])

    with shoal.Engine(cluster=ray_cluster.address):
        total = shoal.task(np.sum)(halve(shoal.task(np.arange)(2_000_000)))
        assert total.result() == 2 * sum(range(2_000_000))
    assert 0 < max(fetched) < 20_000


def test_a_task_runs_table_jobs_within_its_own_limits(place):
    @shoal.task(cpus=2, memory="200MB")
    def summarise(rows):
        table = shoal.table(pa.table({"x": range(rows)})).filter("x % 2 = 0")
        engine = current_engine()
        return add(table.to_arrow().num_rows, 1), engine.workers, engine.memory

    assert summarise(10).result() == (6, 2, 200_000_000)


def test_a_long_chain_on_one_worker_takes_no_more_memory():
    """Set SHOAL_TEST_CHAIN=100000 for the full length."""
    steps = int(os.environ.get("SHOAL_TEST_CHAIN", 3 * sys.getrecursionlimit()))

    @shoal.task
    def down(n, total):
        return down(n - 1, total + n) if n else total

    def peak(n):
        gc.collect()
        tracemalloc.start()
        try:
            assert down(n, 0).result() == n * (n + 1) // 2
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    with shoal.Engine(workers=1):
        down(1, 0).result()
        assert peak(steps) < peak(200) + 100_000


def test_deep_recursion_succeeds_and_fails_without_a_stack():
    @shoal.task
    def depth(n, last):
        return add(1, depth(n - 1, last)) if n else 0 // last

    deep = sys.getrecursionlimit() + 100
    with shoal.Engine(workers=1):
        assert depth(deep, 1).result() == deep
        with pytest.raises(shoal.ProgramError, match="ZeroDivisionError"):
            depth(deep, 0).result()


def test_an_exception_fails_the_job_at_once_and_stops_the_rest(place, tmp_path):
    log = tmp_path / "log"

    @shoal.task
    def faulty():
        until(lambda: notes(log))
        raise KeyError("the cause")

    with pytest.raises(shoal.ProgramError, match=r"faulty\(\) failed: KeyError") as caught:
        shoal.task(lambda: add(shoal.task(hang)(log), same(faulty())))().result()
    assert isinstance(caught.value.__cause__, KeyError)
    assert 'raise KeyError("the cause")' in caught.value.__notes__[0]
    until(lambda: not alive(notes(log)[0]))
    assert add(1, 2).result() == 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda: same(1).result(), "(?s)cannot wait.*return finish"),
        (lambda: same(1) + 1, "(?s)as if it were its value.*return finish"),
        (lambda: 1 if same(False) else 0, "as if it were its value"),
        (lambda: Box(same(1)), "hidden"),
        (lambda: same({same(1)}), "hidden"),
        (lambda: same(threading.Lock()), r"an argument of same\(\) cannot be sent"),
        (lambda: add(1), "missing 1 required positional argument"),
        (lambda: shoal.task(cpus=99)(abs)(1), "asks for 99 CPUs"),
    ],
)
def test_misuse_in_a_task_is_explained(place, body, message):
    with pytest.raises(shoal.ShoalError, match=message):
        shoal.task(body)().result()


@pytest.mark.parametrize("options", [{"cpus": 0}, {"cpus": 1.5}, {"memory": "lots"}, {"cache": "yes"}])
def test_bad_options_are_refused(options):
    with pytest.raises(shoal.InputError, match=next(iter(options))):
        shoal.task(**options)


def test_a_dead_worker_costs_only_its_task(place, tmp_path):
    @shoal.task
    def down(n):
        if note(tmp_path / "log", n) == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        return add(n, down(n - 1)) if n else 0

    assert down(4).result() == 10
    assert notes(tmp_path / "log") == ["4", "3", "2", "2", "1", "0"]


def test_values_lost_with_their_node_are_made_again(cluster_nodes, tmp_path):
    @shoal.task
    def double(values):
        note(tmp_path / "nodes", this_node())
        return values * 2

    with shoal.Engine(cluster=cluster_nodes.address):
        doubled = shoal.task(lambda: double(np.arange(500_000)))()
        until(doubled.done)
        cluster_nodes.kill(notes(tmp_path / "nodes")[0], wait=True)
        assert shoal.task(np.sum)(doubled).result() == 2 * sum(range(500_000))
    assert len(notes(tmp_path / "nodes")) == 2


def test_closing_the_engine_ends_an_endless_job(place, tmp_path):
    @shoal.task
    def spread():
        note(tmp_path / "log")
        return [spread() for _ in range(20)]

    with shoal.Engine(workers=2):
        finished, endless = same(1), spread()
        until(lambda: finished.done() and len(notes(tmp_path / "log")) > 30)
    with pytest.raises(CancelledError, match="Engine closed"):
        endless.result()
    assert finished.result() == 1


def test_a_script_and_a_notebook(place, tmp_path):
    script = """
        import shoal

        @shoal.task
        def even(n):
            return n == 0 or odd(n - 1)

        exec(compile("odd = shoal.task(lambda n: n != 0 and even(n - 1))", "<cell 1>", "exec"))
        print(even(10).result(), even(7).result())
    """
    assert run_script(tmp_path, script).split() == ["True", "False"]


def test_ctrl_c_stops_the_job_but_not_the_next(tmp_path):
    script = """
        import os, pathlib, signal, threading, time, shoal

        def interrupt():
            while not os.path.exists("log") or not os.path.getsize("log"):
                time.sleep(0.05)
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)  # the system may choose any thread

        @shoal.task(cache=True)
        def slow_once():
            if not os.path.exists("log"):
                pathlib.Path("log").write_text(str(os.getpid()))
                time.sleep(600)
            return "second"

        try:
            threading.Thread(target=interrupt).start()
            shoal.task(lambda: [slow_once()])().result()
        except KeyboardInterrupt:
            print(slow_once().result())
    """
    assert run_script(tmp_path, script) == "second\n"
    all_end(tmp_path / "log")
