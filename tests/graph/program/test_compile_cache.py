"""The cache of machine code, across processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import shoal
from shoal.jit.code_store import cache_folder

SCRIPT = """
import os, sys
from dataclasses import dataclass
from typing import NamedTuple
import numba.core.event
import shoal
import helpers

BONUS = 100

class Score(NamedTuple):
    points: int

def program_adding(amount):
    @dataclass
    class Scores(shoal.VertexProgram[Score, int]):
        factor: int

        def initial(self, vertex):
            return Score(0)

        def compute(self, vertex, messages):
            weight = int(sum(edge.weight for edge in vertex.edges))
            vertex.value = Score(helpers.shifted(weight) * self.factor + BONUS + amount)
            vertex.vote_to_halt()

    return Scores(int(sys.argv[1]))

def points(amount):
    graph = shoal.Graph({"source": [1], "target": [2], "weight": [3.0]})
    return graph.run(program_adding(amount), compile=True).to_arrow()["points"][0].as_py()

with numba.core.event.install_recorder("numba:compile") as compiles:
    found = [points(0), points(1000)]
if "fork" in sys.argv:
    if child := os.fork():
        found.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    else:
        os._exit(points(0))
print(*found, "compiled" if compiles.buffer else "cached")
"""


@pytest.fixture
def job(tmp_path):
    (tmp_path / "job.py").write_text(SCRIPT)
    (tmp_path / "helpers.py").write_text("SHIFT = 1\ndef shifted(number):\n    return number + SHIFT\n")

    def start(*arguments, **variables):
        variables = {"SHOAL_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"} | variables
        command = [sys.executable, tmp_path / "job.py", *arguments]
        return subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True)

    return start


@pytest.fixture
def warm(tmp_path):
    """The job's cache starts with Shoal's own kernels, as far as other tests have compiled them."""
    shoal.Graph({"source": [1], "target": [2], "weight": [3.0]}).degrees()
    shutil.copytree(cache_folder(), tmp_path / "cache", ignore=shutil.ignore_patterns("tmp*"))


def output(process):
    text = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return text.strip()


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_code_is_reused_until_anything_that_it_depends_on_changes(job, tmp_path):
    racing = [job("2") for _ in range(4)]
    assert {output(process).rpartition(" ")[0] for process in racing} == {"108 1108"}
    assert output(job("3", "fork")) == "112 1112 112 cached"
    edit(tmp_path / "job.py", "BONUS = 100", "BONUS = 200")
    assert output(job("2")) == "208 1208 compiled"
    edit(tmp_path / "helpers.py", "SHIFT = 1", "SHIFT = 2")
    assert output(job("2")) == "210 1210 compiled"
    edit(tmp_path / "helpers.py", "number + SHIFT", "number * SHIFT")
    assert output(job("2")) == "212 1212 compiled"
    for position, file in enumerate(sorted((tmp_path / "cache").iterdir())):
        file.write_bytes(file.read_bytes()[: position % 2 * 1000])
    assert output(job("2")) == "212 1212 compiled"


@pytest.mark.parametrize(
    "helper",
    [
        "def shifted(number):\n    return 1 if number < 1 else 1 + shifted(number - 1)",
        "def shifted(number):\n    return number + {str(number): 1}['3' if number else '0']",
    ],
    ids=["recursion", "string hashing"],
)
def test_code_that_needs_more_than_its_own_file_runs_twice(job, warm, tmp_path, helper):
    (tmp_path / "helpers.py").write_text(helper)
    for _ in range(2):
        assert output(job("2")).startswith("108 1108")


def test_nothing_needs_to_be_writable(job, tmp_path):
    # Permissions do not stop root, so the home is a file, and the install is checked for changes.
    install = shutil.copytree(Path(shoal.__file__).parent, tmp_path / "install" / "shoal")
    before = sorted(install.rglob("*"))
    nowhere = {"SHOAL_CACHE_DIR": "", "XDG_CACHE_HOME": "", "HOME": str(tmp_path / "job.py")}
    assert output(job("2", PYTHONPATH=str(install.parent), **nowhere)) == "108 1108 compiled"
    assert sorted(install.rglob("*")) == before
