"""Equal cached calls run once, under one Engine and across runs. Unequal ones never share a value."""

import threading
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pytest
from processes import note, notes, run_script, start_script, until

import shoal


@dataclass
class Point:
    x: int


@shoal.task
def add(a, b):
    return a + b


@shoal.task
def same(value):
    return value


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


def fibonacci(log):
    @shoal.task(cache=True)
    def fib(n):
        note(log, n)
        return n if n < 2 else add(fib(n - 1), fib(n - 2))

    return fib


def test_fibonacci_runs_each_call_once(place, log):
    series = [0, 1]
    while len(series) <= 300:
        series.append(series[-1] + series[-2])
    fib = fibonacci(log)
    futures = {n: fib(n) for n in (40, 300, 299)}
    assert {n: future.result() for n, future in futures.items()} == {n: series[n] for n in futures}
    assert sorted(map(int, notes(log))) == list(range(301))


def test_values_that_python_calls_equal_are_kept_apart(place):
    show = shoal.task(cache=True)(repr)
    values = [1, 1.0, True, "1", 0.0, -0.0, (1,), [1], [True], {1: 2}, {1.0: 2}, np.int8(1), np.ones(1)]
    expected = [repr(value) for value in values]
    assert same([show(value) for value in values]).result() == expected
    assert shoal.task(lambda: [show([same(value)]) for value in values])().result() == [
        f"[{text}]" for text in expected
    ]


def test_a_call_is_the_same_however_it_is_written(place, log):
    @shoal.task(cache=True)
    def power(base, exponent=2):
        note(log)
        return base**exponent

    calls = [power(3), power(3, 2), power(exponent=2, base=3), power(add(1, 2))]
    calls.append(shoal.task(lambda: power(same(3)))())
    assert same(calls).result() == [9] * 5
    assert len(notes(log)) == 1
    assert power(2, 3).result() == 8


def test_plain_tasks_are_not_cached_and_futures_count_by_value(place, log):
    count, double = shoal.task(note), shoal.task(cache=True)(lambda x: 2 * x)
    assert [double(count(log)).result() for _ in range(2)] == [2, 4]

    def reading(future):
        return shoal.task(cache=True)(lambda: add(future, 10))

    assert [reading(count(log))().result() for _ in range(2)] == [13, 14]


def test_changed_code_is_run_again(place):
    scope = {"shoal": shoal, "__name__": "__main__"}
    cells = {
        "K = 1\ndef helper(): return K\ninner = shoal.task(lambda: helper())\n"
        "outer = shoal.task(cache=True)(lambda: inner())": "1",
        "K = 1.0": "1.0",
        "def helper(): return K + 1": "2.0",
        "inner = shoal.task(lambda: -helper())": "-2.0",
    }
    for cell, expected in cells.items():
        exec(cell, scope)
        assert repr(scope["outer"]().result()) == expected


def test_changing_a_result_does_not_change_the_cache(place):
    numbers = shoal.task(cache=True)(lambda: [np.zeros(2)])
    with suppress(ValueError):  # on a cluster it is read-only
        shoal.task(lambda: numbers())().result()[0][:] = 1
    numbers().result().append(None)
    assert [it.tolist() for it in numbers().result()] == [[0, 0]]


def test_a_failure_is_not_cached_and_spares_shared_work(place, log):
    @shoal.task(cache=True)
    def flaky():
        return 1 // (note(log) - 1)

    with pytest.raises(shoal.ProgramError, match="ZeroDivisionError"):
        flaky().result()
    assert flaky().result() == 1

    started, go = log.with_name("started"), log.with_name("go")
    slow = shoal.task(cache=True)(lambda: note(started) and until(go.exists))
    fail = shoal.task(lambda: until(lambda: notes(started)) / 0)
    wanted, failing = slow(), shoal.task(lambda: [slow(), fail()])()
    with pytest.raises(shoal.ProgramError, match="TypeError"):
        failing.result()
    go.touch()
    assert wanted.result() is True


@pytest.mark.parametrize(
    "body",
    [
        lambda again, n: again(n),
        lambda again, n: again((n + 1) % 3),
        lambda again, n: add(1, again((n + 1) % 3)),
        lambda again, n: [again(same(1 - n))],
    ],
)
def test_a_call_that_depends_on_itself_is_an_error(place, body):
    @shoal.task(cache=True)
    def again(n):
        return body(again, n)

    for future in (again(0), again(1), same(again(0))):
        with pytest.raises(shoal.ProgramError, match=r"again\(\) depends on itself"):
            future.result()


def test_what_cannot_be_compared_is_refused():
    class Opaque:
        def __shoal_identity__(self):
            return threading.Lock()

    with pytest.raises(shoal.ProgramError, match=r"id\(\) cannot have cache=True.*lock"):
        shoal.task(cache=True)(id)(Opaque())


def run_anew(folder, function, *arguments):
    with shoal.Engine(workers=2, checkpoints=folder):
        return function(*arguments).result()


def test_checkpoints_skip_finished_calls(place, tmp_path, log):
    @shoal.task(cache=True)
    def down(n):
        note(log, n)
        return down(n - 1) if n else same(Point(7))

    assert [run_anew(tmp_path / "kept", down, n) for n in (3, 3, 1, 4)] == [Point(7)] * 4
    assert notes(log) == ["3", "2", "1", "0", "4"]


def test_checkpoints_in_a_bucket(bucket, log):
    assert [run_anew(bucket, fibonacci(log), n) for n in (3, 4)] == [2, 3]
    assert sorted(notes(log)) == ["0", "1", "2", "3", "4"]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda own, other: b"", "is damaged"),
        (lambda own, other: own[:-1], "is damaged"),
        (lambda own, other: own.replace(b"value", b"valve"), "is damaged"),
        (lambda own, other: other, "is damaged"),
        (lambda own, other: own.replace(b"checkpoint 4", b"checkpoint 5"), "another version"),
        (lambda own, other: b"shoal task checkpoint 3\n" + own, "another version"),
    ],
)
def test_a_spoiled_checkpoint_is_made_again(tmp_path, spoil, reason):
    label = shoal.task(cache=True)(lambda n: f"value {n}")
    run_anew(tmp_path, label, 1)
    (own,) = tmp_path.glob("tasks/*/*/*")
    run_anew(tmp_path, label, 2)
    (other,) = set(tmp_path.glob("tasks/*/*/*")) - {own}
    own.write_bytes(spoil(own.read_bytes(), other.read_bytes()))
    with pytest.warns(shoal.ShoalWarning, match=reason):
        assert run_anew(tmp_path, label, 1) == "value 1"
    assert run_anew(tmp_path, label, 1) == "value 1"


def test_a_place_that_cannot_hold_checkpoints(log):
    log.touch()
    with pytest.raises(shoal.ShoalError, match=f"cannot write {log}"):
        run_anew(log, shoal.task(cache=True)(abs), 1)


JOB = """
    import dataclasses, os, time, warnings, shoal

    @dataclasses.dataclass
    class Square:
        area: int

    @shoal.task(cache=True)
    def square(n):
        with open("log", "a") as log:
            print(n, file=log)
        while n == 3 and not os.path.exists("go"):
            time.sleep(0.05)
        return Square(n ** 2)

    @shoal.task
    def total(n, so_far, last):
        assert isinstance(last, Square)
        return so_far + last.area if n == 4 else total(n + 1, so_far + last.area, square(n + 1))

    with shoal.Engine(checkpoints="kept"), warnings.catch_warnings(record=True) as heard:
        print(total(1, 0, square(1)).result(), square(1).result() == Square(1), *(w.message for w in heard))
"""


def test_a_killed_driver_resumes_unless_its_code_changed(place, tmp_path, log):
    with start_script(tmp_path, JOB) as driver:
        until(lambda: "3" in notes(log) or driver.poll())
        driver.kill()
    (tmp_path / "go").touch()
    assert run_script(tmp_path, JOB) == "30 True\n"
    assert notes(log) == ["1", "2", "3", "3", "4"]
    printed = run_script(tmp_path, JOB.replace("n ** 2", "n ** 3"))
    assert printed.startswith("100 True square(), or something that it reads, has changed")


def edges_in(path, count):
    path.write_text("source,target\n" + "".join(f"{n},{n + 1}\n" for n in range(count)))


def count_rows(path):
    return len(shoal.read(path).to_arrow())


READERS = {
    "read": lambda folder: count_rows(folder / "e.csv"),
    "glob": lambda folder: count_rows(folder / "*.csv"),
    "read_graph": lambda folder: len(shoal.read_graph(folder / "e.csv").edges.to_arrow()),
    "saved graph": lambda folder: len(shoal.read_graph(folder / "saved").edges.to_arrow()),
    "subquery": lambda folder: len(
        shoal.table({"n": range(9)}).filter(f"n IN (SELECT source FROM '{folder}/e.csv')").to_arrow()
    ),
    "delegated": lambda folder: add(0, same(shoal.task(count_rows)(folder / "e.csv"))),
    "cached inside": lambda folder: shoal.task(cache=True)(count_rows)(folder / "e.csv"),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_call_runs_again_once_a_file_that_it_read_has_changed(tmp_path, log, reader):
    read = READERS[reader]

    @shoal.task(cache=True)
    def size():
        note(log)
        return read(tmp_path)

    def write(count):
        edges_in(tmp_path / "e.csv", count)
        shoal.read_graph(tmp_path / "e.csv").save(tmp_path / "saved")

    write(1)
    with shoal.Engine(workers=1, checkpoints=tmp_path / "kept"):
        assert [size().result(), size().result()] == [1, 1]
        write(2)
        assert same([size(), size()]).result() == [2, 2]
    with shoal.Engine(workers=1, checkpoints=tmp_path / "kept"):
        assert (size().result(), len(notes(log))) == (2, 2)
        write(3)
        assert size().result() == 3
    write(4)
    with shoal.Engine(workers=1, checkpoints=tmp_path / "kept"):
        assert (size().result(), len(notes(log))) == (4, 4)


def test_a_call_runs_again_once_a_file_joins_a_folder_that_it_read(tmp_path):
    size = shoal.task(cache=True)(count_rows)
    with shoal.Engine(workers=1):
        for parts in (1, 2):
            edges_in(tmp_path / f"{parts}.csv", 3)
            assert size(tmp_path).result() == 3 * parts


def test_a_call_runs_again_once_an_object_that_it_read_has_changed(bucket):
    total = shoal.task(cache=True)(lambda: shoal.read(f"{bucket}/in.csv").to_arrow()["n"].to_pylist())
    with shoal.Engine(workers=1):
        for n in (1, 2):
            shoal.table({"n": [n]}).write(f"{bucket}/in.csv")
            assert total().result() == [n]
