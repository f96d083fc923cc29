"""The examples of the pages that a new user reads first."""

import subprocess
import sys
from pathlib import Path

import pyarrow.csv
import pytest
from manual import ROOT, assert_ranked, run_shell

pytestmark = pytest.mark.usefixtures("manual_folder")


def test_the_readmes_commands():
    run_shell("README")
    assert_ranked()
    assert pyarrow.csv.read_csv("clusters.csv")["component_0_9"].to_pylist() == list("aaade")


def test_make_demo():
    as_installed = ["--assume-old=.venv/.installed", f"BIN={Path(sys.executable).parent}"]
    demo = subprocess.check_output(["make", "demo", *as_installed], cwd=ROOT, text=True)
    assert "id,rank" in demo and "Foghorn Rock,80" in demo
