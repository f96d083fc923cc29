import gc
import math
import os
import re
import runpy
import signal
import sys
from functools import partialmethod
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from shoal.graph.tuning import Tuning, tuning
from shoal.jit.kernel import Template
from shoal.runtime.group.communicator import in_process_workers
from shoal.runtime.memory.manager import forced_budget

pytest_plugins = ["clusters", "compiling", "manual", "object_store", "ray_start"]

ROOT = Path(__file__).resolve().parent.parent
#: Sharded graphs start here, so that a global index that is cut to 32 bits gives a wrong answer.
FIRST_INDEX = 2**32 + 5
GRAPH_TESTS = ("tests/algorithms/", "tests/api/", "tests/graph/", "tests/system/")

_kernels = f"kernels{os.environ.get('NUMBA_OPT', '')}"
os.environ.setdefault("SHOAL_CACHE_DIR", str(ROOT / ".pytest_cache" / _kernels))

# The tests start hundreds of processes. Without bytecode, each would compile Numba, Ray and the rest anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
sys.pycache_prefix = os.environ.setdefault("PYTHONPYCACHEPREFIX", str(ROOT / ".pytest_cache" / "bytecode"))

# A shell's background job ignores Ctrl-C, and so would the processes that the tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# The first example of a test may compile kernels, so no example is timed.
settings.register_profile(
    "shoal", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("shoal")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests in slow.txt")
    parser.addoption("--budget", type=int, metavar="BYTES", help="give graphs only this much memory")
    parser.addoption("--workers", type=int, default=0, metavar="N", help="spread graphs over N workers")
    parser.addoption("--unoptimised", action="store_true", help="run every program's code unoptimised")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        lines = (ROOT / "tests" / "slow.txt").read_text().splitlines()
        slow = re.compile("|".join(line for line in lines if not line.startswith("#")))
        config.hook.pytest_deselected(items=[item for item in items if slow.search(item.nodeid)])
        items[:] = [item for item in items if not slow.search(item.nodeid)]
    # One xdist worker takes each file of graph tests, or several would compile its programs at once.
    for item in items:
        if item.nodeid.startswith(GRAPH_TESTS) and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


def pytest_collection_finish():
    """Compiling makes millions of objects, and each full collection would walk all that has been imported."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True, scope="session")
def _forced_budget(request):
    forced_budget.set(request.config.getoption("--budget"))
    tuning.set(Tuning(first_index=FIRST_INDEX))
    in_process_workers.set(request.config.getoption("--workers"))


@pytest.fixture(autouse=True, scope="session")
def _one_tier(request):
    """On the tests' small graphs, most programs would otherwise never reach their optimised code."""
    Template.hot_seconds = math.inf if request.config.getoption("--unoptimised") else 0
    if Template.hot_seconds:
        Template.compile = partialmethod(_compile_quickly, Template.compile)


def _compile_quickly(template, compile, types, quickly=False):
    return compile(template, types, quickly=True)


@pytest.fixture(scope="session")
def shared_data() -> Path:
    """Public graphs and their reference answers, kept beside the repository."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data is not in ../shared/data")
    return folder


@pytest.fixture
def script(monkeypatch):
    """Runs a file of the project as `python FILE ARGUMENTS` would, in this process."""

    def run(path, *arguments):
        monkeypatch.setattr("sys.argv", [path, *map(str, arguments)])
        runpy.run_path(str(ROOT / path), run_name="__main__")

    return run


def _forbid_skip(report):
    if os.environ.get("SHOAL_NO_SKIPS") == "1" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"SHOAL_NO_SKIPS=1 allows no skipped test. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))
