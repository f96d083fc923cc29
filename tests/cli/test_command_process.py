"""What needs a process of its own: pipes, terminals, signals and imports."""

import os
import pty
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

SHOAL = [sys.executable, "-m", "shoal"]
EXAMPLES = Path(__file__).parents[2] / "examples"
ENDLESS_GRID = ["generate", "grid", "--rows", "100000", "--columns", "100000"]
PATIENCE = 120


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start():
    started = []

    def start(*arguments, **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        started.append(subprocess.Popen([*SHOAL, *arguments], **streams))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def shoal(*arguments, **options):
    return subprocess.run([*SHOAL, *arguments], capture_output=True, text=True, timeout=PATIENCE, **options)


def wait_for(condition, process):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert (process.poll() is None and time.monotonic() < deadline) or condition()
        time.sleep(0.01)


@pytest.fixture
def terminal(monkeypatch):
    """The end for a process to write to, and a function that returns all that it has written."""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    shown = bytearray()

    def screen():
        with suppress(BlockingIOError):
            while True:
                shown.extend(os.read(ours, 1 << 16))
        return shown.decode(errors="replace")

    yield theirs, screen
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("command", [[], ["pagerank"], ["generate", "rmat"]])
def test_help_imports_no_heavy_library(command):
    done = shoal(*command, "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "Usage" in done.stdout
    assert "click" in imported
    assert not imported & {"numba", "duckdb", "pyarrow", "numpy"}


def test_a_pipeline_gets_csv_and_imports_only_what_it_needs():
    done = shoal("components", "-", input="1 2\n3 4\n", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (done.returncode, done.stdout) == (0, "id,component\n1,1\n2,1\n3,3\n4,3\n")
    assert all(line.startswith("import time:") for line in done.stderr.splitlines())
    assert not {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()} & {
        "duckdb",
        "pandas",
        "rich",
    }


def test_the_example_program_runs():
    done = shoal(
        "run", EXAMPLES / "distance.py", EXAMPLES / "ferries.csv", "--param", "start=Anchorhead", "--compile"
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines()[-3:] == ["Eelgrass,55.0", "Foghorn Rock,80.0", "Gull Point,inf"]


def test_an_error_is_one_line():
    done = shoal("pagerank", "missing.csv")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("shoal: error: ") and "missing.csv" in done.stderr
    assert done.stderr.count("\n") == 1


def test_a_warning_is_one_line():
    Path("edges.csv").write_text("pear,fig\nkiwi,fig\n")
    done = shoal("components", "edges.csv")
    assert done.returncode == 0
    assert done.stderr.startswith("shoal: warning: ") and done.stderr.count("\n") == 1


def test_a_closed_pipe_ends_quietly(start):
    process = start(*ENDLESS_GRID)
    assert process.stdout.readline() == b"source,target,weight\n"
    process.stdout.close()
    assert (process.wait(PATIENCE), process.stderr.read()) == (0, b"")


def test_a_write_that_the_system_refuses_leaves_the_old_output(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    Path("out.parquet").write_text("old")
    done = shoal(*ENDLESS_GRID, "-o", "out.parquet", preexec_fn=limit_files)
    assert (done.returncode, done.stderr) == (1, "shoal: error: cannot write out.parquet: File too large\n")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.parquet": "old"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_writing_leaves_the_old_output(start, tmp_path, number):
    Path("out.csv").write_text("old")
    process = start(*ENDLESS_GRID, "-o", "out.csv")
    wait_for(lambda: any(path.stat().st_size > 100 for path in tmp_path.iterdir()), process)
    process.send_signal(number)
    assert process.communicate(timeout=PATIENCE) == (b"", b"")
    assert process.returncode == 128 + number
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "old"}


def test_ctrl_c_stops_a_program_stuck_in_native_code(start, tmp_path):
    Path("stuck.py").write_text("""
import pathlib, shoal

class Stuck(shoal.VertexProgram[int, int]):
    def initial(self, vertex):
        return 1

    def compute(self, vertex, messages):
        while vertex.superstep == 1 and vertex.value != 0:
            vertex.value = vertex.value * 3 % 7

    def master(self, control):
        if control.superstep == 1:
            pathlib.Path("started").touch()
""")
    process = start(
        "run", "stuck.py", EXAMPLES / "ferries.csv", "--compile", "--scratch", ".", "-o", "out.csv"
    )
    wait_for(Path("started").exists, process)
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == 130
    assert sorted(path.name for path in tmp_path.iterdir()) == ["started", "stuck.py"]


def test_a_terminal_gets_a_short_table_of_plain_text(start, terminal):
    device, screen = terminal
    rows = "".join(f"v{number:02},v00\n" for number in range(50))
    Path("edges.csv").write_text(f"source,target\n[red]a[/red],\x1b]0;title\x07\n{rows}")
    process = start("components", "edges.csv", stdout=device)
    wait_for(lambda: "52 rows" in screen(), process)
    assert process.wait(PATIENCE) == 0
    assert "[red]a[/red]" in screen() and r"\x1b]0;title\x07" in screen()
    assert "\x07" not in screen() and "v49" not in screen()


def test_progress_shows_on_a_terminal_which_gets_its_cursor_back(start, terminal):
    device, screen = terminal
    process = start(*ENDLESS_GRID, "-o", "out.csv", stderr=device)
    wait_for(lambda: "Writing out.csv" in screen(), process)
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == 130
    assert screen().rindex("\x1b[?25h") > screen().rindex("\x1b[?25l")
