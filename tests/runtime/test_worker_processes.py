"""Which worker process a task gets while others are still starting."""

from processes import run_script

# A worker that imports `gate` is not ready until the file "open" exists, unless it is the first to try.
GATE = """
import os, time
try:
    os.mkdir("first")
except FileExistsError:
    while not os.path.exists("open"):
        time.sleep(0.01)
"""
PRELUDE = """
    import os, pathlib, time, shoal
    from shoal.runtime.executors.processes import starting_early
    from shoal.runtime.scheduler.tasks import current_tasks

    def meet(name, other):
        pathlib.Path(name).touch()
        while not os.path.exists(other):
            time.sleep(0.01)
        return os.getpid()

    def run(*calls):
        refs = [current_tasks().submit(*call, python=True)[0] for call in calls]
        return {ref.result() for ref in refs}
"""


def test_tasks_do_not_wait_for_a_process_that_is_starting_but_use_it_once_it_is_ready(tmp_path):
    (tmp_path / "gate.py").write_text(GATE)
    script = """
    with shoal.Engine(workers=2), starting_early("gate"):
        print(len(run(*[(os.getpid,)] * 6)))
        pathlib.Path("open").touch()
        print(len(run((meet, "a", "b"), (meet, "b", "a"))))
    """
    assert run_script(tmp_path, PRELUDE + script).split() == ["1", "2"]


def test_processes_that_cannot_start_end_the_job(tmp_path):
    (tmp_path / "gate.py").write_text("import os; os._exit(7)")
    script = """
    with starting_early("gate"):
        try:
            run((os.getpid,))
        except shoal.ShoalError as error:
            print(error)
    """
    assert "was run 4 times, and at last its process exited with code 7" in run_script(
        tmp_path, PRELUDE + script
    )
