"""Run the manual's examples as written, on small files with the names that they use."""

import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from graphs import answers
from processes import PATIENCE

import shoal

ROOT = Path(__file__).parents[2]
PAGES = {page.stem: page for page in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/*.md")]}
EDGES = pa.table({"source": [1, 2, 3, 4], "target": [2, 3, 1, 5]})
PAIRS = pa.table({"left_id": ["a", "b", "d"], "right_id": ["b", "c", "e"], "score": [0.99, 0.95, 0.5]})
FILES = {
    "edges.csv": "source,target\n1,2\n2,3\n3,1\n4,5\n",
    "roads.gr": "p sp 3 2\na 1 2 7\na 2 3 5\n",
    "people.csv": "id,name\na,Ash\nb,Birch\nc,Cedar\nd,Date\ne,Elm\n",
    "people/a.csv": "name\nAsh\nBirch\n",
    "people/b.csv": "name\nAsh\n",
    "matches.csv": "left_file,left_row,right_file,right_row\npeople/a.csv,1,people/b.csv,1\n",
    "books/one.txt": "to be or not to be\n",
    "map.py": "#!/usr/bin/env python3\nprint(*open(0).read().split(), sep='\\n')",
    "reduce.py": "#!/usr/bin/env python3\nprint(*open(0).read().split())",
    "job.py": "import shoal\nprint(*shoal.read_graph('edges.csv').components().to_arrow()['component'])",
}
#: These are the demo, the tests themselves and the benchmarks.
MAKES = "make "


def site_module(name):
    """One of the scripts in docs/site/, which import each other by their plain names."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "docs" / "site")
        return import_module(name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)


def commands(page, *, remote):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [it for it in lines if ("s3://" in it or "auto" in it) == remote and not it.startswith(MAKES)]


@pytest.fixture
def manual_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    Path("examples").symlink_to(ROOT / "examples")
    for name in ("people", "books", "pairs", "huge"):
        Path(name).mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)
        Path(name).chmod(0o755)
    pq.write_table(PAIRS, "pairs/0.parquet")
    pq.write_table(EDGES, "huge/0.parquet")


def run_python(page):
    scope = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(block, scope)
    return scope


def run_shell(page, *, remote=False):
    """What each command prints."""
    printed = []
    for line in commands(page, remote=remote):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line], capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == 0, f"{line}\n{done.stderr}"
        printed.append(done.stdout)
    return printed


def assert_ranked(path="ranks.parquet", **where):
    expected = answers(shoal.Graph(EDGES).pagerank())
    assert answers(shoal.table(pq.read_table(path, **where))) == pytest.approx(expected)
