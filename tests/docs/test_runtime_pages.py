"""The examples of the pages about files, clusters and the other models."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from manual import EDGES, ROOT, assert_ranked, run_python, run_shell

pytestmark = pytest.mark.usefixtures("manual_folder")


def test_dataflow():
    scope = run_python("dataflow")
    expected = scope["ferries"].group_by("from").agg(weight_max="max(weight)").sort("from")
    assert scope["longest"].to_arrow().to_pylist() == expected.to_arrow().to_pylist()


def test_tasks():
    assert run_python("tasks")["answer"] == 102_334_155


def test_search(shared_data):
    result = run_python("search")["result"]
    assert (result.objective, result.best.chosen.tolist()) == (14, [False, True, True, False])
    shutil.copy(shared_data / "search" / "tsp" / "berlin52.tsp", ".")
    assert [json.loads(it)["objective"] for it in run_shell("search")] == [7542, 7542]


def test_mapreduce():
    counts = run_python("mapreduce")["counts"].to_arrow().to_pydict()
    words = (ROOT / "examples" / "notices.csv").read_text().lower().split()
    assert dict(zip(*counts.values(), strict=True)) == Counter(words)
    run_shell("mapreduce")
    assert Path("counts/part-00000").read_text() == "be be not or to to\n"


HOPS = ["id,hops", "1,0", "2,1", "3,2", "4,", "5,"]


def test_saved_graphs():
    assert run_shell("saved-graphs")[-1].split() == HOPS


def test_buckets_and_clusters(ray_cluster, bucket, s3_client, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", ray_cluster.address)
    s3_client.create_dir("data")
    for name in ("links", "pairs"):
        pq.write_table(EDGES, f"data/{name}/0.parquet", filesystem=s3_client)
    assert run_shell("saved-graphs", remote=True)[-1].split() == HOPS
    run_shell("formats", remote=True)
    assert pq.read_table("data/clusters", filesystem=s3_client)["component"].to_pylist() == [1, 1, 1, 4, 4]
    assert run_shell("cluster", remote=True)[0] == "1 1 1 4 4\n"
    assert_ranked("data/ranks", filesystem=s3_client)
