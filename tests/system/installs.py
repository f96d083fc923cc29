"""A wheel and a git URL each give a Shoal that works by itself, in the oldest Python and a recent one.

It needs micromamba and a package index, so it runs by `make test-install` and not in the tests' network.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PYTHONS = ("3.11", "3.13")
MISSING = {"ray": ["--cluster", "auto"], "report": ["--report", "job.html"]}


def run(*command, status=0):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def check(python, source):
    run(python, "-m", "venv", "--clear", "venv")
    run("venv/bin/pip", "install", "--no-compile", source, "mypy")
    assert "No module named 'ray'" in run("venv/bin/python", "-c", "import ray", status=1)
    run("venv/bin/shoal", "components", "edges.csv", "-o", "clusters.csv")
    assert Path("clusters.csv").read_text().split() == ["id,component", "1,1", "2,1", "3,1", "4,4", "5,4"]
    assert "Foghorn Rock,80" in run(
        "venv/bin/shoal", "run", "distance.py", "ferries.csv", "--param", "start=Anchorhead"
    )
    for extra, flags in MISSING.items():
        assert f"pip install '.[{extra}]'" in run("venv/bin/shoal", "pagerank", "edges.csv", *flags, status=1)
    run("venv/bin/mypy", "--strict", "typed_program.py")


def main(folder):
    os.chdir(folder)
    os.environ["SHOAL_CACHE_DIR"] = folder
    for name in ("examples/distance.py", "examples/ferries.csv", "tests/support/typed_program.py"):
        shutil.copy(ROOT / name, ".")
    Path("edges.csv").write_text("source,target\n1,2\n3,2\n5,4\n")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
    (wheel,) = Path().glob("*.whl")
    for version in PYTHONS:
        channel = "--override-channels", "--channel", "conda-forge"
        run("micromamba", "create", "--yes", "--prefix", f"{folder}/{version}", *channel, f"python={version}")
        for source in (wheel, f"git+{ROOT.as_uri()}"):
            check(f"{version}/bin/python", source)
            print(f"Python {version}, {source}: passed", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary)
