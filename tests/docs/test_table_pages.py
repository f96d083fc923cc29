"""The examples of the pages about tables and commands."""

import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from manual import EDGES, blocks, run_python, run_shell

import shoal

pytestmark = pytest.mark.usefixtures("manual_folder")


def test_tables(capsys):
    linked = run_python("tables")["linked"].group_by("component").agg(names="list(name)").to_arrow()
    assert sorted(linked["names"].to_pylist()) == [["Ash", "Ash"], ["Birch"]]
    assert capsys.readouterr().out == "".join(blocks("tables", "text"))
    assert pq.read_table("out.parquet").sort_by("id")["component"].to_pylist() == list("aaade")
    assert sorted(pyarrow.csv.read_csv("sizes.csv")["size"].to_pylist()) == [1, 1, 3]


def test_commands():
    _, top, named, hops, from_top, minutes, *_ = run_shell("commands")
    assert top == blocks("commands", "text")[0]
    assert named.split() == ["id,component,name", "a,a,Ash", "b,a,Birch", "c,a,Cedar", "d,d,Date", "e,e,Elm"]
    assert from_top.split() == ["id,hops", "1,0", "2,1", "3,2", "4,", "5,"]
    assert hops.split() == ["id,hops", "1,0", "2,1", "3,2"] and "Foghorn Rock,80" in minutes
    assert shoal.read_graph("web.shoal").edge_count == len(EDGES)
    assert pq.read_metadata("g.parquet").num_rows == 16 << 16
