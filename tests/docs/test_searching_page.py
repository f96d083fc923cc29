"""The examples of the page about searches."""

import pyarrow.parquet as pq
import pytest
from manual import blocks, run_python, run_shell

pytestmark = pytest.mark.usefixtures("manual_folder")


def test_the_page_shows_what_its_examples_print(capsys):
    run_python("searching-graphs")
    assert capsys.readouterr().out == "".join(blocks("searching-graphs", "text"))


def test_the_commands():
    printed = run_shell("searching-graphs")
    near = pq.read_table("near.parquet").to_pydict()
    assert (near["id"], near["hops"]) == (["Anchorhead", "Brinewick", "Cockle Bay"], [0, 1, 2])
    assert printed[1] == "8\n"  # the sailings from Anchorhead, Brinewick and Cockle Bay
