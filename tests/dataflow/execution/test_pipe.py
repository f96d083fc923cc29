"""Rows through other programs."""

import os
import signal
import sys

import numpy as np
import pyarrow as pa
import pytest
from processes import all_end, note, notes, signal_script, until

import shoal
from shoal.errors import InputError, ProgramError


def one_partition(**columns):
    return shoal.table(pa.table(columns)).repartition(1)


def lines(table):
    return table.to_arrow()["line"].to_pylist()


def shell(script, *arguments):
    return ["sh", "-c", script, *arguments]


def test_far_more_than_a_pipe_holds_passes_in_order(place):
    numbers = np.arange(1_000_000)
    piped = shoal.table(pa.table({"n": numbers})).repartition(3).pipe("cat").pipe("tr 0 o")
    assert lines(piped) == [str(number).replace("0", "o") for number in numbers.tolist()]


def test_a_program_that_does_not_read_holds_its_input_back(place, tmp_path):
    made, seen = tmp_path / "made", tmp_path / "seen"

    def plenty(rows):
        for _ in range(200):
            note(made)
            yield pa.table({"text": pa.repeat("x" * 9, 25_000)})

    script = 'read -r _; sleep 0.5; wc -l < "$0" > "$1"; wc -l'
    piped = one_partition(n=[1]).map_partitions(plenty, schema={"text": pa.string()})
    assert lines(piped.pipe(shell(script, made, seen))) == [str(200 * 25_000 - 1)]
    assert int(seen.read_text()) < 100


def test_a_program_may_stop_reading(place):
    assert lines(one_partition(n=np.arange(1_000_000)).pipe("head -n 2")) == ["0", "1"]


def test_an_endless_program_is_stopped_when_its_reader_has_enough(place, tmp_path):
    endless = one_partition(n=[1]).pipe(shell('echo $$ >> "$0"; exec yes', tmp_path / "pids"))
    assert lines(endless.pipe("head -n 2")) == ["y"] * 2
    assert lines(endless.limit(3)) == ["y"] * 3
    all_end(tmp_path / "pids")


def test_an_endless_program_is_stopped_when_its_reader_fails(place, tmp_path):
    endless = one_partition(n=[1]).pipe(shell('echo $$ >> "$0"; exec yes', tmp_path / "pids"))

    def breaks(batches):
        next(batches)
        raise KeyError("half way")

    # The errors are kept, with all that their tracebacks refer to.
    with pytest.raises(ProgramError, match="half way") as in_python:
        lines(endless.map_partitions(breaks, stream=True, schema={"line": pa.string()}))
    with pytest.raises(InputError, match="convert") as in_sql:
        lines(endless.select(line="line::INT"))
    all_end(tmp_path / "pids")
    del in_python, in_sql


def test_a_failing_status_shows_the_end_of_the_errors(place):
    failing = shell("seq 100000 >&2; echo no $((6 * 7)) >&2; echo partial; exit 3")
    with pytest.raises(ProgramError, match=r"(?s)ended with status 3:\n.{,2000}100000\nno 42$"):
        lines(one_partition(n=[1]).pipe(failing))
    assert lines(one_partition(n=[1]).pipe(failing, success=[0, 3])) == ["partial"]
    with pytest.raises(ProgramError, match="stopped by signal 9"):
        lines(one_partition(n=[1]).pipe(shell("echo partial; kill -9 $$")))


def test_a_failure_does_not_wait_for_a_silent_program_before_it(place, tmp_path):
    silent = one_partition(n=[1]).pipe(shell('echo $$ >> "$0"; exec sleep 900', tmp_path / "pids"))
    with pytest.raises(ProgramError, match="status 4"):
        lines(silent.pipe(shell('until [ -s "$0" ]; do sleep 0.02; done; exit 4', tmp_path / "pids")))
    all_end(tmp_path / "pids")


def test_a_failure_before_the_program_is_not_the_end_of_its_input(place):
    def breaks(rows):
        yield rows
        raise KeyError("half way")

    with pytest.raises(ProgramError, match="half way"):
        lines(one_partition(n=[1]).map_partitions(breaks, schema={"n": pa.int64()}).pipe("wc -l"))


def test_a_program_that_cannot_run(place, tmp_path):
    with pytest.raises(ProgramError, match="cannot run no-such-program -v: No such file"):
        lines(one_partition(n=[1]).pipe("no-such-program -v"))
    (tmp_path / "plain").write_text("echo")
    with pytest.raises(ProgramError, match="plain: Permission denied"):
        lines(one_partition(n=[1]).pipe([tmp_path / "plain"]))


def test_values_are_separated_by_tabs(place):
    rows = one_partition(name=["é\\n", None, " b "], size=[1.5, 2.0, None])
    assert lines(rows.pipe("cat")) == ["é\\n\t1.5", "\t2.0", " b \t"]
    assert lines(one_partition(text=["a\tb", "", None, "\0"]).pipe("cat")) == ["a\tb", "", "", "\0"]


def test_a_value_that_would_shift_rows_or_fields_is_refused(place):
    for columns in ({"text": ["a\nb"]}, {"text": ["a\rb"]}, {"n": [1], "text": ["a\tb"]}):
        with pytest.raises(InputError, match=r"cannot pipe column 'text': .*line break, as in \"a\\.b\""):
            lines(one_partition(**columns).pipe("cat"))


def test_output_that_is_not_utf8_is_located(place):
    with pytest.raises(ProgramError, match="not UTF-8, in line 400001"):
        lines(one_partition(n=[1]).pipe(shell(r"seq 400000; printf 'caf\351\n'")))


def test_line_ends(place):
    assert lines(one_partition(n=[1]).pipe(["printf", r"a\r\n\nb\rc"])) == ["a", "", "b", "c"]
    long_line = [sys.executable, "-c", "print('é' * 2_000_000, end='')"]
    assert lines(one_partition(n=[1]).pipe(long_line)) == ["é" * 2_000_000]


def test_no_rows(place):
    empty = shoal.table(pa.table({"n": pa.array([], pa.int64())}))
    assert empty.pipe("cat").to_arrow() == pa.table({"line": pa.array([], pa.string())})
    assert lines(empty.pipe("wc -l")) == ["0"]
    assert lines(empty.repartition(3).pipe("wc -l")) == ["0"] * 3


@pytest.mark.parametrize("fused", [False, True], ids=["alone", "in a function's process"])
def test_a_failure_stops_the_other_programs_and_their_children(place, tmp_path, fused):
    script = """
        read -r n
        if [ $n = 1 ]; then sleep 900 & echo $$ $! >> "$0"; wait; fi
        until [ -s "$0" ]; do sleep 0.02; done; exit 5
    """
    rows = shoal.table(pa.table({"n": [1, 2]})).repartition(2)
    rows = rows.map_partitions(lambda rows: rows, schema={"n": pa.int64()}) if fused else rows
    with pytest.raises(ProgramError, match="status 5"):
        lines(rows.pipe(shell(script, tmp_path / "pids")))
    all_end(tmp_path / "pids")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_programs_end_with_the_driver(place, tmp_path, number):
    script = """
        import shoal
        command = ["sh", "-c", "read -r _; sleep 900 & echo $$ $! >> pids; wait"]
        shoal.table({"n": [1]}).pipe(command).to_arrow()
    """
    _, _, errors = signal_script(tmp_path, script, number, once=lambda: notes(tmp_path / "pids"))
    assert errors.splitlines()[-1:] == (["KeyboardInterrupt"] if number == signal.SIGINT else []), errors
    all_end(tmp_path / "pids")


def test_no_handles_are_left_open():
    def run():
        assert lines(one_partition(n=[1]).pipe("cat")) == ["1"]
        with pytest.raises(ProgramError):
            lines(one_partition(n=[1]).pipe("false"))
        return len(os.listdir("/proc/self/fd"))

    before = run()
    for _ in range(5):
        run()
    until(lambda: len(os.listdir("/proc/self/fd")) <= before)
