"""What `Tasks` promises, on this machine and on Ray alike."""

import importlib
import os
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from clusters import this_node
from effort import scaled
from processes import alive, hang, note, notes, until

from shoal import Engine
from shoal.errors import CancelledError, ClusterError, InputError, ProgramError, ShoalWarning, warn
from shoal.runtime.engine import current_engine
from shoal.runtime.leftovers import sweep, temporary_folder
from shoal.runtime.scheduler.scheduler import MAX_RUNS
from shoal.runtime.scheduler.tasks import current_tasks


@pytest.fixture
def tasks(place):
    return current_tasks()


@pytest.fixture(params=[False, True], ids=["native", "python"])
def run(request, tasks):
    return lambda *call, **options: tasks.submit(*call, python=request.param, **options)[0]


def test_refs_arrive_as_values_wherever_they_are_nested(tasks, run):
    one, two = tasks.submit(lambda: (1, 2), outputs=2)
    nested = run(lambda *arguments: arguments, one, [two, (one, {"k": tasks.put(None)})], "text")
    assert nested.result() == (1, [2, (1, {"k": None})], "text")


@pytest.mark.parametrize("seed", range(3))
def test_a_random_graph_of_tasks_equals_plain_calls(tasks, seed):
    def mix(salt, values):
        return hash((salt, *values)), hash((*values, salt))

    choose = random.Random(seed)
    refs, expected = [tasks.put(seed)], [seed]
    for salt in range(60):
        picks = choose.choices(range(len(refs)), k=choose.randrange(4))
        refs += tasks.submit(mix, salt, [refs[i] for i in picks], outputs=2, python=choose.random() < 0.3)
        expected += mix(salt, [expected[i] for i in picks])
    assert [ref.result() for ref in refs] == expected


def test_arrays_and_tables_keep_their_contents(tasks, run):
    table = pa.table({"n": np.arange(100_000), "s": ["é", None] * 50_000}).slice(7)
    grid = np.arange(60_000.0).reshape(200, 300)
    sent = [table, pa.py_buffer(b"x" * 200_000), pa.py_buffer(b""), grid, grid.T, grid[::3, ::2]]
    received = run(lambda value: value, run(lambda value: value, tasks.put(sent))).result()
    assert received[:3] == sent[:3]
    assert all(map(np.array_equal, received[3:], sent[3:]))


def test_a_users_error_has_their_traceback_and_is_not_retried(run, tmp_path):
    def divide(log):
        note(log)
        return 1 / 0

    with pytest.raises(ProgramError, match=r"divide\(\) failed: ZeroDivisionError.*test_tasks.py") as raised:
        run(abs, run(divide, tmp_path / "runs")).result()
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert "return 1 / 0" in raised.value.__notes__[0]
    assert len(notes(tmp_path / "runs")) == 1


def test_shoals_errors_and_warnings_come_back_as_themselves(run):
    def refuse():
        warn("line 2 is odd")
        raise InputError("a.csv, line 3: no")

    with (
        pytest.warns(ShoalWarning, match="line 2 is odd"),
        pytest.raises(InputError, match=r"^a.csv, line 3: no$"),
    ):
        run(refuse).result()


def test_what_cannot_be_done_is_refused(tasks):
    with pytest.raises(InputError, match="asks for 999 CPUs"):
        tasks.submit(int, cpus=999)
    with pytest.raises(InputError, match=r"asks for .*900,000,000,000,000 bytes"):
        tasks.submit(int, memory="900TB")
    with pytest.raises(ProgramError, match="cannot be sent"):
        tasks.submit(id, threading.Lock(), python=True)
    with pytest.raises(ProgramError, match=r"result of .* cannot be sent"):
        tasks.submit(lambda: threading.Lock(), python=True)[0].result()
    with pytest.raises(ProgramError, match="returned 3 values, not 2"):
        tasks.submit(lambda: "abc", outputs=2)[1].result()


def test_a_task_runs_under_its_share_of_the_engine(place, tmp_path):
    def settings():
        engine = current_engine()
        return engine.workers, engine.memory, engine.scratch, engine.cluster

    with Engine(workers=2, memory="400MB", scratch=tmp_path):
        tasks = current_tasks()
        assert tasks.submit(settings)[0].result() == (1, 200_000_000, tmp_path, None)
        assert tasks.submit(settings, cpus=2, memory="1MB")[0].result() == (2, 1_000_000, tmp_path, None)


@pytest.mark.parametrize(
    ("limit", "asked"), [({"workers": 1}, None), ({"workers": 2, "memory": "100MB"}, "60MB")]
)
def test_limits_hold_on_each_machine(place, limit, asked):
    def span():
        began = time.monotonic()
        time.sleep(0.1)
        return this_node() if place == "ray" else place, began, time.monotonic()

    with Engine(**limit):
        refs = [current_tasks().submit(span, memory=asked)[0] for _ in range(8)]
        spans = sorted(ref.result() for ref in refs)
    for (machine, _, ended), (next_machine, began, _) in pairwise(spans):
        assert machine != next_machine or ended <= began


def test_a_users_module_travels_and_an_edit_is_seen(tasks, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for factor in (2, 3):
        source = tmp_path / "own_module.py"
        source.write_text(f"FACTOR = {factor}\ndef scale(x): return FACTOR * x\n")
        with monkeypatch.context() as patch:
            patch.syspath_prepend(tmp_path)
            module = importlib.import_module("own_module")
            source.unlink()  # as on a machine that never had it
            product = tasks.submit(lambda x, module=module: module.scale(x), 7, python=True)
            del sys.modules["own_module"]
        assert product[0].result() == 7 * factor


def test_a_notebook_function_and_class_work(tasks):
    cell = {"__name__": "__main__"}
    exec(
        "import math\nclass Box: pass\ndef grow(box):\n box.size = math.isqrt(50)\n return box",
        cell,
    )
    box = tasks.submit(cell["grow"], cell["Box"](), python=True)[0].result()
    assert (type(box), box.size) == (cell["Box"], 7)


def test_a_killed_workers_task_runs_again(tasks, tmp_path):
    def die_at_first(log, value):
        if note(log) == 1:
            os.kill(os.getpid(), 9)
        return value + 1

    assert tasks.submit(die_at_first, tmp_path / "runs", tasks.put(1), python=True)[0].result() == 2
    assert len(set(notes(tmp_path / "runs"))) == 2


def test_a_killed_workers_scratch_files_go_and_others_stay(place, tmp_path):
    def spill_and_hang():
        with temporary_folder(current_engine().scratch) as folder:
            (folder / "spill").touch()
            hang(tmp_path / "stuck")

    scratch = tmp_path / "scratch"
    (scratch / "shoal-mine").mkdir(parents=True)
    with temporary_folder(scratch) as in_use:
        with Engine(scratch=scratch):
            current_tasks().submit(spill_and_hang, python=True)
            [pid] = until(lambda: notes(tmp_path / "stuck"))
            sweep(scratch)
            assert len(list(scratch.iterdir())) == 3
        if place == "ray":  # there it is left to the machine's next task
            until(lambda: not alive(pid))
            with Engine(scratch=scratch):
                until(lambda: current_tasks().submit(lambda: len(os.listdir(scratch)))[0].result() == 2)
        assert set(scratch.iterdir()) == {in_use, scratch / "shoal-mine"}
    assert not in_use.exists()


def test_a_task_that_always_kills_its_worker_is_given_up(tasks, tmp_path):
    with pytest.raises(ClusterError, match=f"crash was run {MAX_RUNS} times"):
        tasks.submit(lambda log: os._exit(note(log)), tmp_path / "runs", python=True, name="crash")[
            0
        ].result()
    assert len(notes(tmp_path / "runs")) == MAX_RUNS


def test_a_straggler_is_overtaken_by_its_backup_and_stopped(tasks, tmp_path):
    log = tmp_path / "stuck"

    def square(number):
        if number == 5 and not notes(log):
            hang(log)
        return number * number

    refs = [tasks.submit(square, number, python=True, group="squares")[0] for number in range(8)]
    assert [ref.result() for ref in refs] == [number * number for number in range(8)]
    until(lambda: not alive(notes(log)[0]))


def test_an_error_does_not_wait_for_other_tasks_and_leaving_stops_them(place, tmp_path):
    log = tmp_path / "stuck"
    with Engine(workers=2):
        tasks = current_tasks()
        [finished] = tasks.submit(int, "7")
        [stuck] = tasks.submit(hang, log, python=True)
        [dependent] = tasks.submit(abs, stuck)
        until(lambda: notes(log) and finished.done())
        with pytest.raises(ProgramError, match="ValueError"):
            tasks.wait([stuck, *tasks.submit(int, "seven")])
    assert finished.result() == 7
    with pytest.raises(CancelledError):
        dependent.result()
    until(lambda: not alive(notes(log)[0]))


def test_cancelling_one_task_leaves_the_others(tasks, tmp_path):
    [stuck] = tasks.submit(hang, tmp_path / "stuck", python=True)
    [other] = tasks.submit(lambda: until((tmp_path / "go").exists), python=True)
    [pid] = until(lambda: notes(tmp_path / "stuck"))
    tasks.cancel([stuck])
    assert isinstance(stuck.error(), CancelledError)
    until(lambda: not alive(pid))
    (tmp_path / "go").touch()
    assert other.result() is True


def test_two_jobs_in_two_threads(place):
    def job(step):
        with Engine():
            total = current_tasks().put(0)
            for _ in range(40):
                [total] = current_tasks().submit(lambda value: value + step, total, python=True)
            return total.result()

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(job, [1, 1000])) == [40, 40_000]


def test_a_long_chain_needs_no_recursion(place, tasks, tmp_path):
    length = scaled(10_000) if place == "local" else sys.getrecursionlimit() + 100
    for start in ("0", "not a number"):
        [gate] = tasks.submit(lambda start=start: until((tmp_path / start).exists) and int(start))
        last = gate
        for _ in range(length):
            [last] = tasks.submit(int.__add__, last, 1)
        (tmp_path / start).touch()
        if start == "0":
            assert last.result() == length
        else:
            with pytest.raises(ProgramError, match="not a number"):
                last.result()


def test_callbacks_may_submit(tasks):
    later = []
    tasks.submit(int, "3")[0].on_done(lambda ref: later.extend(current_tasks().submit(int.__neg__, ref)))
    assert until(lambda: later)[0].result() == -3
