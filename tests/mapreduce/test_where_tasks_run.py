"""Harmless functions run on the driver's threads, and all others in worker processes."""

import os
import re
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import all_end, notes, run_script, signal_script

import shoal
from shoal.jit.code_store import is_compiling, turn_to_compile
from shoal.mapreduce.compiled.policy import forcing
from shoal.mapreduce.self_contained import is_self_contained
from shoal.runtime import events
from shoal.runtime.executors import processes
from shoal.runtime.scheduler.stragglers import RunningTimes, Siblings

STOP_WORDS, SEEN, PATTERN, CALLS = frozenset({"a", "the"}), set(), re.compile("a"), 0


def cleaned(word):
    return word.strip(".,").lower()


def words(place, line):
    for word in map(cleaned, line.split()):
        if word not in STOP_WORDS and not any(letter.isdigit() for letter in word):
            yield word, 1


def ones(place, line):
    for word in line.split():
        yield word, 1


def total(word, counts):
    yield word, sum(counts)


def assigns(place, line):
    global CALLS
    CALLS += 1
    yield line, CALLS


def spins(place, line):
    while line:
        pass


def imports(place, line):
    import os

    yield os, 1


def recurses(place, line):
    return recurses(place, line)


def counter():
    calls = 0

    def mapper(place, line):
        nonlocal calls
        yield line, (calls := calls + 1)

    return mapper


@pytest.mark.parametrize("function", [words, ones, total, lambda key, values: [(key, max(values))]])
def test_functions_that_are_self_contained(function):
    assert is_self_contained(function)


@pytest.mark.parametrize(
    "function",
    [
        *(assigns, spins, imports, recurses, counter()),
        lambda place, line: print(line),
        lambda place, line: sys.exit(),
        lambda place, line: SEEN.add(line),
        lambda place, line: [SEEN.add(word) for word in line],
        lambda place, line, seen=SEEN: seen.add(line),
        lambda place, line: PATTERN.findall(line),
        lambda place, line: shoal.count("lines"),
        lambda place, line: [(line, sum(range(len(line))))],
        lambda place, line: [(line, 9 ** int(line))],
        lambda place, line: line.__class__,
        lambda place, line: undefined,  # noqa: F821
    ],
)
def test_functions_that_need_a_process(function):
    assert not is_self_contained(function)


@pytest.fixture
def borrowed(monkeypatch):
    """Has an item for each task that ran in a worker process."""
    tasks, borrow = [], processes.borrow
    monkeypatch.setattr(processes, "borrow", lambda: tasks.append(None) or borrow())
    return tasks


@pytest.fixture
def text(tmp_path):
    (path := tmp_path / "text").write_text("".join(f"w{n % 7} w{n % 11} é\n" for n in range(3000)))
    return path


def counted(path, mapper=ones, **options):
    result = shoal.map_reduce(path, mapper, total, combiner=total, **options)
    return dict(zip(*result.to_arrow().to_pydict().values(), strict=True))


def test_a_small_job_starts_no_process(tmp_path):
    script = """
    import os, pathlib, shoal, shoal.mapreduce.in_driver
    shoal.mapreduce.in_driver._FREE_SECONDS = 1000  # Shoal's own kernels may have to be compiled first.
    pathlib.Path("text").write_text("to be or not to be")
    def mapper(place, line):
        return [(word, 1) for word in line.split()]
    result = shoal.map_reduce("text", mapper, lambda word, counts: [(word, sum(counts))])
    print(result.to_arrow()["value"].to_pylist())
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        print("no children")
    """
    assert run_script(tmp_path, script) == "[2, 1, 1, 2]\nno children\n"


def test_tasks_that_need_much_python_move_to_processes_and_count_once(text, borrowed, monkeypatch):
    monkeypatch.setattr("shoal.mapreduce.in_driver._FREE_SECONDS", 0.0)
    monkeypatch.setattr("shoal.mapreduce.in_driver.time.process_time", lambda: 0.0)
    heard = []
    with shoal.Engine(workers=2), forcing(False), events.observing(lambda *note: heard.append(note)):
        assert counted(text, split_size=8000, partitions=1) == Counter(text.read_text().split())
    assert len(borrowed) == 5
    calls = {facts["role"]: facts["interpreted"] for kind, facts in heard if kind == "function"}
    assert (calls["mapper"], calls["reducer"]) == (3000, 12)


def test_code_is_compiled_in_a_worker_and_then_runs_in_the_driver(text, borrowed, tmp_path):
    def marked(place, line, mark=os.urandom(4).hex()):  # noqa: B008
        for word in line.split():
            yield word + mark[:0], 1

    with shoal.Engine(workers=2, report=tmp_path / "job.html"), forcing(True):
        first = counted(text, marked, split_size=8000)
        assert borrowed
        borrowed.clear()
        assert counted(text, marked, split_size=8000) == first == Counter(text.read_text().split())
        assert not borrowed
    page = (tmp_path / "job.html").read_text()
    assert "Compiled: the mapper marked() ran as native code on 6,000 records." in page


def test_the_report_counts_the_records_that_went_to_python(tmp_path):
    def number(place, line):
        yield "sum", int(line) % 10

    (tmp_path / "text").write_text(f"1\n2\n{10**30 + 3}\n4\n")
    with shoal.Engine(report=tmp_path / "job.html"), forcing(True):
        assert counted(tmp_path / "text", number) == {"sum": 10}
    assert "ran as native code on 3 records, and 1 went to Python." in (tmp_path / "job.html").read_text()


def test_a_task_that_compiles_is_not_late(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOAL_CACHE_DIR", str(tmp_path / "cache"))
    times, group = RunningTimes(), Siblings(is_compiling)
    times.expect(group)
    times.record(group, 0.1)
    with turn_to_compile():
        assert not times.is_late(group, 60)
    assert times.is_late(group, 60)


def test_a_small_job_cannot_change_the_drivers_globals(text):
    assert shoal.map_reduce(text, assigns).count() == 3000
    assert CALLS == 0


def test_jobs_on_two_threads_keep_their_own_answers(tmp_path):
    paths = [tmp_path / name for name in "abcdef"]
    for times, path in enumerate(paths, 1):
        path.write_text(f"{path.name} x\n" * 500 * times)
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda path: counted(path, split_size=1000), paths))
    assert found == [Counter(path.read_text().split()) for path in paths]


def test_ctrl_c_ends_a_small_job_that_never_would(tmp_path):
    script = """
    import os, pathlib, shoal
    def mapper(place, line):
        pathlib.Path("log").write_text(str(os.getpid()))
        while True:
            pass
    pathlib.Path("text").write_text("a")
    shoal.map_reduce("text", mapper)
    """
    status, _, errors = signal_script(tmp_path, script, signal.SIGINT, lambda: notes(tmp_path / "log"))
    assert status == -signal.SIGINT and "KeyboardInterrupt" in errors
    all_end(tmp_path / "log")
