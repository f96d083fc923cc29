"""The examples of the pages about tables and commands."""

import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from manual import EDGES, run_python, run_shell

import shoal

pytestmark = pytest.mark.usefixtures("manual_folder")


def test_tables():
    linked = run_python("tables")["linked"].group_by("component").agg(names="list(name)").to_arrow()
    assert sorted(linked["names"].to_pylist()) == [["Ash", "Ash"], ["Birch"]]
    assert pq.read_table("out.parquet").sort_by("id")["component"].to_pylist() == list("aaade")
    assert pyarrow.csv.read_csv("sizes.csv")["size"].to_pylist() == [3, 1, 1]


def test_commands():
    _, hops, minutes, *_ = run_shell("commands")
    assert hops.split() == ["id,hops", "1,0", "2,1", "3,2"] and "Foghorn Rock,80" in minutes
    assert shoal.read_graph("web.shoal").edge_count == len(EDGES)
    assert pq.read_metadata("g.parquet").num_rows == 16 << 16
