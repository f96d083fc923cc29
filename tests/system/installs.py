"""A wheel, a source archive and a git URL each give a Shoal that works by itself, in every supported Python.

No compiler is on the path, and the installed files are read-only. It needs micromamba and a package index, so
it runs by `make test-install` and not in the tests' network. Arguments may name some of the Pythons.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
MISSING = {"ray": ["--cluster", "auto"], "report": ["--report", "job.html"]}
BUILT_IN = "pagerank", "betweenness", "communities", "harmonic-centrality", "core-numbers"
MAMBA = shutil.which("micromamba")


def run(*command, status=0, **variables):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def install(python, source):
    """Returns the seconds that it took."""
    run(python, "-m", "venv", "--clear", "venv")
    started = time.monotonic()
    # A cache for each Python: its first build compiles everything.
    run("venv/bin/pip", "install", "--no-compile", source, SHOAL_CACHE_DIR=f"{Path(python).absolute()}.cache")
    return time.monotonic() - started


def check():
    assert "No module named 'ray'" in run("venv/bin/python", "-c", "import ray", status=1)
    with tempfile.TemporaryDirectory() as cache:
        for command in BUILT_IN:
            imports = run(
                "venv/bin/shoal", command, "ferries.csv", PYTHONPROFILEIMPORTTIME="1", SHOAL_CACHE_DIR=cache
            )
            assert "Foghorn Rock," in imports and " numba\n" not in imports and not os.listdir(cache), command
    run("venv/bin/shoal", "components", "edges.csv", "-o", "clusters.csv")
    assert Path("clusters.csv").read_text().split() == ["id,component", "1,1", "2,1", "3,1", "4,4", "5,4"]
    assert "Foghorn Rock,80" in run(
        "venv/bin/shoal", "run", "distance.py", "ferries.csv", "--param", "start=Anchorhead", "--compile"
    )
    for extra, flags in MISSING.items():
        assert f"pip install '.[{extra}]'" in run("venv/bin/shoal", "pagerank", "edges.csv", *flags, status=1)
    run(
        sys.executable, "-m", "mypy", "--strict", "--python-executable", "venv/bin/python", "typed_program.py"
    )


def check_read_only():
    """Permissions do not hold root back, so the files are compared too."""
    (package,) = Path("venv/lib").glob("python3.*/site-packages/shoal")
    files = [package, *package.rglob("*")]
    for file in files:
        file.chmod(file.stat().st_mode & ~0o222)
    before = {file: file.stat().st_ctime_ns for file in files if file.is_file()}
    check()
    after = (file for file in package.rglob("*") if file.is_file() and file.suffix != ".pyc")
    assert {file: file.stat().st_ctime_ns for file in after} == before
    for file in files:
        file.chmod(file.stat().st_mode | 0o200)


def main(folder, versions):
    os.chdir(folder)
    for name in ("examples/distance.py", "examples/ferries.csv", "tests/support/typed_program.py"):
        shutil.copy(ROOT / name, ".")
    Path("edges.csv").write_text("source,target\n1,2\n3,2\n5,4\n")
    for version in versions:
        channel = "--override-channels", "--channel", "conda-forge"
        run(MAMBA, "create", "--yes", "--prefix", f"{folder}/{version}", *channel, f"python={version}")
    Path("tools").mkdir()
    for tool in ("git", "uname"):
        Path("tools", tool).symlink_to(shutil.which(tool))
    os.environ |= {"PATH": f"{folder}/tools", "SHOAL_CACHE_DIR": f"{folder}/cache"}
    run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
    (wheel,), (archive,) = Path("dist").glob("*.whl"), Path("dist").glob("*.tar.gz")
    for version in versions:
        for source in (wheel, archive, f"git+{ROOT.as_uri()}"):
            seconds = install(f"{version}/bin/python", source)
            check_read_only()
            print(f"Python {version}, {source}: passed, and took {seconds:.0f} s to install", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary, sys.argv[1:] or PYTHONS)
