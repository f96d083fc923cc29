"""Programs that are left half read."""

import gc
import threading

from processes import alive, notes, until

from shoal import Engine
from shoal.runtime.cancellation import check_cancelled
from shoal.runtime.programs import through_program


def half_read(log):
    output = through_program(["sh", "-c", 'echo $$ >> "$0"; exec yes', str(log)], [])
    next(output)
    return output


def test_a_program_ends_with_its_task_though_its_output_is_kept(tmp_path):
    with Engine():
        output = half_read(tmp_path / "pids")
        assert all(map(alive, notes(tmp_path / "pids")))
    assert not any(map(alive, notes(tmp_path / "pids")))
    output.close()


def test_a_cancelled_input_is_closed_without_the_collector(tmp_path):
    is_waiting = threading.Event()

    def stalled():
        with_no_owner = half_read(tmp_path / "pids")  # noqa: F841
        yield b"one\n"
        is_waiting.set()
        until(check_cancelled)

    gc.disable()
    try:
        assert list(through_program(["head", "-n", "1"], stalled())) == [b"one\n"]
        assert is_waiting.is_set() and not any(map(alive, notes(tmp_path / "pids")))
    finally:
        gc.enable()
